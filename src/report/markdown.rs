//! Builds Markdown documents. All text is escaped, so names and notes cannot add markup.

use crate::domain::text::sanitize;

/// The shortest code fence that Markdown allows, in backticks.
const MIN_FENCE_LENGTH: usize = 3;

/// A Markdown document that is built one block at a time.
#[derive(Default)]
pub struct Markdown {
    lines: Vec<String>,
}

impl Markdown {
    /// Adds a heading. Level 1 is the title of the document.
    pub fn heading(&mut self, level: usize, title: &str) {
        self.push_block([format!("{} {}", "#".repeat(level), escape(title))]);
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: &str) {
        self.push_block([escape(text)]);
    }

    /// Adds a bulleted list.
    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        self.push_block(items.into_iter().map(|item| format!("- {}", escape(&item))));
    }

    /// Adds a table with `N` columns.
    pub fn table<const N: usize>(
        &mut self,
        columns: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let format_row =
            |cells: [String; N]| format!("| {} |", cells.map(|cell| escape(&cell)).join(" | "));
        let separator = format!("|{}", "---|".repeat(N));
        let mut block = vec![format_row(columns.map(String::from)), separator];
        block.extend(rows.into_iter().map(format_row));
        self.push_block(block);
    }

    /// Adds a code block, with a fence that is longer than any run of backticks in `lines`.
    pub fn code(&mut self, language: &str, lines: impl IntoIterator<Item = String>) {
        let lines: Vec<_> = lines.into_iter().map(|line| sanitize(&line)).collect();
        let backtick_runs = lines.iter().flat_map(|line| line.split(|character| character != '`'));
        let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(MIN_FENCE_LENGTH.max(longest_run + 1));
        let mut block = vec![format!("{fence}{language}")];
        block.extend(lines);
        block.push(fence);
        self.push_block(block);
    }

    /// Returns the lines of the document.
    pub fn into_lines(self) -> Vec<String> {
        self.lines
    }

    fn push_block(&mut self, block: impl IntoIterator<Item = String>) {
        if !self.lines.is_empty() {
            self.lines.push(String::new());
        }
        self.lines.extend(block);
    }
}

/// Escapes the characters that Markdown would read as markup.
///
/// It escapes as little as possible, because ticket systems often show the Markdown source.
fn escape(text: &str) -> String {
    let characters: Vec<char> = sanitize(text).trim().chars().collect();
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        if is_markup(character, &characters[..index], characters.get(index + 1)) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Returns whether `character` has a meaning in Markdown when it is between `before` and `next`.
fn is_markup(character: char, before: &[char], next: Option<&char>) -> bool {
    let is_alphanumeric = |neighbor: Option<&char>| neighbor.is_some_and(|c| c.is_alphanumeric());
    match character {
        '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '#' | '$' | '@' => true,
        // An underscore inside a word does not start emphasis.
        '_' => !is_alphanumeric(before.last()) || !is_alphanumeric(next),
        '-' | '+' | '=' => before.is_empty(),
        // `https://` and `www.` become links.
        ':' => next == Some(&'/'),
        '.' | ')' => {
            let is_list_number = !before.is_empty() && before.iter().all(char::is_ascii_digit);
            is_list_number || before.ends_with(&['w'; 3])
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser};

    use super::*;

    /// Puts `input` in each kind of block and parses the document. Returns the text that the
    /// parser finds, and the number of other parser events, such as the start of an element.
    fn write_and_parse(input: &str) -> (String, usize) {
        let mut page = Markdown::default();
        page.paragraph(input);
        page.list([input.into()]);
        page.table(["a"], [[input.into()]]);
        page.code("", [input.into()]);
        let source = page.into_lines().join("\n");

        let mut text = String::new();
        let mut markup_events = 0;
        for event in Parser::new_ext(&source, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
            match event {
                Event::Text(piece) => text += &piece,
                _ => markup_events += 1,
            }
        }
        (text, markup_events)
    }

    #[test]
    fn escaped_text_parses_to_the_same_text_and_adds_no_markup() {
        let (_, expected_markup_events) = write_and_parse("plain");
        for input in [
            "# a",
            "1. a",
            "- a",
            "a|b",
            "_a_ *b* ~c~",
            "[a](b) ![c](d)",
            "<b>&amp;",
            "```",
            "a\\|b",
            "$x$",
            "> a",
            "a_b_c",
            "---",
        ] {
            let (text, markup_events) = write_and_parse(input);
            assert_eq!(text, format!("{input}{input}a{input}{input}\n"));
            assert_eq!(markup_events, expected_markup_events, "{input}");
        }
    }
}
