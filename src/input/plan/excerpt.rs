//! Shows one line of a file with a mistake underlined.
//!
//! The values on the line are masked, because the file may be a `.env` file given by mistake.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::keys::{HOOK_KEYS, SECRET_KEYS};

/// The characters that separate words. They are never masked.
const PUNCTUATION: &[char] = &[' ', '=', '"', '\'', '[', ']', '{', '}', ','];

/// The most characters that are shown before, in and after the underlined text.
const MAX_PART_CHARS: usize = 50;

/// Whether the underlined text is shown, or is masked like the rest of its line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    /// The text is shown as written.
    Shown,
    /// The text may be a secret, so only keys and punctuation are shown.
    Masked,
}

/// Returns two lines: the line of `text` on which `span` starts, and an underline for `span`.
pub fn underline(text: &str, span: Range<usize>, visibility: Visibility) -> String {
    let (before, from_span) = text.split_at_checked(span.start).unwrap_or_default();
    let before = before.rsplit('\n').next().unwrap_or(before);
    let from_span = from_span.lines().next().unwrap_or(from_span);
    let (underlined, after) = from_span.split_at_checked(span.len()).unwrap_or((from_span, ""));

    // A line that is neither an assignment nor a table header may be all secret.
    let starts_with_key = before.contains('=') || after.contains('=') || before.starts_with('[');
    let mut masker = LineMasker { in_value: visibility == Visibility::Masked && !starts_with_key };
    let before = masker.render(before, Visibility::Masked);
    let underlined = masker.render(underlined, visibility);
    let after = masker.render(after, Visibility::Masked);

    let excess = before.chars().count().saturating_sub(MAX_PART_CHARS);
    let before: String = before.chars().skip(excess).collect();
    let underlined: String = underlined.chars().take(MAX_PART_CHARS).collect();
    let after: String = after.chars().take(MAX_PART_CHARS).collect();
    let indent = " ".repeat(before.width());
    let carets = "^".repeat(underlined.width().max(1));
    format!("| {before}{underlined}{after}\n| {indent}{carets}")
}

/// Masks the parts of one line, from left to right.
struct LineMasker {
    /// Whether the words from here on may be values. That is so after the line's first `=`.
    in_value: bool,
}

impl LineMasker {
    /// Returns the next part of the line. If it is to be masked, asterisks replace each word that
    /// may be a value.
    fn render(&mut self, part: &str, visibility: Visibility) -> String {
        let mut rendered = String::new();
        for piece in part.replace('\t', " ").split_inclusive(PUNCTUATION) {
            let word = piece.trim_end_matches(PUNCTUATION);
            let is_known_key = SECRET_KEYS.contains(&word) || HOOK_KEYS.contains(&word);
            if visibility == Visibility::Shown || !self.in_value || is_known_key {
                rendered.push_str(piece);
            } else {
                rendered.push_str(&"*".repeat(word.width()));
                rendered.push_str(&piece[word.len()..]);
            }
            self.in_value |= piece.ends_with('=');
        }
        rendered
    }
}
