//! Writes CSV that is safe to open in a spreadsheet: no cell can become a formula.

use csv::{QuoteStyle, WriterBuilder};

use crate::domain::text::sanitize;
use crate::query::CatalogSecret;
use crate::view::CatalogView;

/// The characters with which a formula can start, and their full-width forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Returns the lines of a CSV file that has the header `columns`, and then `rows`.
pub(super) fn table<const N: usize>(
    columns: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let mut writer = WriterBuilder::new().quote_style(QuoteStyle::Always).from_writer(Vec::new());
    for row in [columns.map(String::from)].into_iter().chain(rows) {
        writer.write_record(row.map(|cell| as_text(&cell))).expect("writing to memory succeeds");
    }
    let bytes = writer.into_inner().expect("writing to memory succeeds");
    String::from_utf8_lossy(&bytes).lines().map(String::from).collect()
}

/// Returns `cell` on one line, with an apostrophe wherever a formula could start.
///
/// A spreadsheet that expects semicolons ignores the quotes, and starts a cell after each one.
fn as_text(cell: &str) -> String {
    let escape = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(FORMULA_STARTS) { format!("'{part}") } else { part.into() }
    };
    sanitize(cell).split(';').map(escape).collect::<Vec<_>>().join(";")
}

/// Returns the CSV of the `secrets` command.
pub fn secrets(view: CatalogView, secrets: &[&CatalogSecret]) -> Vec<String> {
    let rows = secrets.iter().map(|secret| {
        let readers: Vec<_> = view.reader_names(secret).into_iter().collect();
        [
            secret.name.to_string(),
            secret.name.backend().as_str().into(),
            secret.value_changed_at.map(|time| format!("{time:.0}")).unwrap_or_default(),
            secret
                .age(view.now)
                .map(|age| (age.as_secs() / 86_400).to_string())
                .unwrap_or_default(),
            if readers.is_empty() { view.used_by(secret) } else { readers.join(", ") },
        ]
    });
    table(["name", "store", "value_changed_at", "age_days", "used_by"], rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_start_a_formula_with_either_separator() {
        let cells =
            ["=1+1", " +A1", "-2", "@SUM(A1)", "\t=1", "\r\n=1", "＝1", "a;=1", "a;\"=1", "\"=1"];
        for cell in cells {
            let lines = table(["note"], [[cell.to_owned()]]);
            assert_eq!(lines.len(), 2, "{cell:?}");
            for part in lines[1].split(';') {
                let start = part.trim_start_matches([' ', '"']);
                assert!(!start.starts_with(FORMULA_STARTS), "{cell:?} became {lines:?}");
            }
        }
    }

    #[test]
    fn ordinary_text_is_read_back_unchanged() {
        let note = "OPS-7: \"leaked\", see a=b; later";
        let text = table(["note", "name"], [[note.into(), "/prod/a".into()]]).join("\n");
        let record = csv::Reader::from_reader(text.as_bytes()).records().next().unwrap().unwrap();
        assert_eq!(record, vec![note, "/prod/a"]);
    }
}
