//! Saves a list or a report as a CSV file.

use std::fs::File;
use std::io::Write;

use crate::domain::text::{count, sanitize};
use crate::domain::{ErrorKind, Problem};
use crate::tui::dialog::Dialog;
use crate::tui::screen::AppRequest;
use crate::view::Tone;

/// Returns the dialog that asks for the name of the file.
pub fn csv_dialog<P: Clone>(suggested_name: &str, prompt: P) -> Dialog<P> {
    let text = "Enter a file name. The file contains no secret values.";
    Dialog::ask("Save as CSV", text, suggested_name, prompt)
}

/// Writes `lines`, the first of which is the heading, to a new file. Returns the notice of that.
pub fn save_csv(path: &str, lines: &[String]) -> Result<AppRequest, Problem> {
    let text: String = lines.iter().map(|line| sanitize(line) + "\n").collect();
    File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| {
            let problem = ErrorKind::Input.problem(format!("cannot write {path}"));
            problem.because(error.to_string()).next("Enter another name.").with_source(error)
        },
    )?;
    let rows = count(lines.len().saturating_sub(1), "row");
    let message = Tone::Good.line(format!("Saved {rows} to {path}."));
    Ok(AppRequest::show_notice(Dialog::copyable("Saved", vec![message], path.into())))
}
