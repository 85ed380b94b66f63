//! Pads, shortens and wraps text.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::prelude::*;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::domain::text::sanitize;
use crate::tui::theme::{self, DIM};
use crate::view;

/// The width of the column that shows the time of an event.
const TIME_WIDTH: u16 = 10;
/// The length of the longest label, such as `Cause:`, after which wrapped text is indented.
const MAX_LABEL_LENGTH: usize = 6;

/// Pads or shortens `text` to exactly `width` columns.
///
/// Long text is cut in the middle, because names usually differ at the start or at the end.
pub fn fit(text: &str, width: usize) -> String {
    let mut text = sanitize(text);
    if text.width() > width {
        let kept_width = width.saturating_sub(1);
        let head_width = kept_width / 3;
        let head = take_columns(text.chars(), head_width);
        let reversed_tail = take_columns(text.chars().rev(), kept_width - head_width);
        text = head;
        if width > 0 {
            text.push('…');
        }
        text.extend(reversed_tail.chars().rev());
    }
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

/// Returns as many of the first `characters` as fit in `width` columns.
fn take_columns(characters: impl Iterator<Item = char>, width: usize) -> String {
    let mut taken = String::new();
    let mut used = 0;
    for character in characters {
        used += character.width().unwrap_or(0);
        if used > width {
            break;
        }
        taken.push(character);
    }
    taken
}

/// Styles `lines` and wraps them to `width` columns.
///
/// A continuation row is indented to where the text starts, after any symbol or label.
pub fn wrap(lines: &[view::Line], width: u16) -> Vec<Line<'static>> {
    lines.iter().flat_map(|line| wrap_line(line, width)).collect()
}

fn wrap_line(line: &view::Line, width: u16) -> Vec<Line<'static>> {
    let (symbol, style) = theme::for_tone(line.tone);
    let text = format!("{symbol}{}", sanitize(&line.text));

    let unindented = text.trim_start();
    let first_word = unindented.split(' ').next().unwrap_or_default();
    let has_prefix = !symbol.is_empty()
        || matches!(first_word, "-" | "+" | "|")
        || (first_word.ends_with(':') && first_word.len() <= MAX_LABEL_LENGTH);
    let body = if has_prefix { unindented[first_word.len()..].trim_start() } else { unindented };
    let indent = " ".repeat((text.width() - body.width()).min(usize::from(width) / 2));

    let options = textwrap::Options::new(width.max(1).into())
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let rows = textwrap::wrap(&text, options);
    rows.into_iter().map(|row| Line::styled(row.into_owned(), style)).collect()
}

/// Returns the words of `line` that fit in `width` columns, followed by `…` if any were left out.
pub fn truncate_line(line: &view::Line, width: u16) -> Line<'static> {
    let mut rows = wrap_line(line, width).into_iter();
    let mut first = rows.next().unwrap_or_default();
    if rows.next().is_some() {
        first.push_span("…");
    }
    first
}

/// Wraps `lines` like [`wrap`], and shows the time of each in a column on the left.
pub fn wrap_with_times(
    lines: &[(Timestamp, view::Line)],
    width: u16,
    time_zone: &TimeZone,
) -> Vec<Line<'static>> {
    let time_width = usize::from(TIME_WIDTH);
    let mut rows = Vec::new();
    for (timestamp, line) in lines {
        let mut time = time_zone.to_datetime(*timestamp).strftime("%H:%M:%S").to_string();
        for row in wrap_line(line, width - TIME_WIDTH) {
            rows.push(Line::from(vec![
                Span::styled(format!("{time:<time_width$}"), DIM),
                Span::styled(row.to_string(), row.style),
            ]));
            // Only the first row of a line shows the time.
            time.clear();
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fit_keeps_both_ends_and_returns_the_exact_width() {
        assert_eq!(fit("/legacy/api/db_password", 13), "/leg…password");
        for width in 0..12 {
            assert_eq!(fit("名前/が/とても/長い\x1b", width).width(), width);
        }
    }
}
