//! The few parts that screens are built from.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use ratatui::prelude::*;
use ratatui::symbols::merge::MergeStrategy;
use ratatui::widgets::{Block, Padding, Paragraph};
use tui_input::{Input, InputRequest};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::theme::{self, QUIET, SELECTED, STRONG};
use crate::domain::text::inert;
use crate::view;

/// Draws a titled box, and gives its inside. Boxes that overlap by a row share that border.
pub fn panel(frame: &mut Frame, area: Rect, title: &str) -> Rect {
    let title = Span::styled(format!(" {} ", inert(title)), STRONG.not_dim());
    let block = Block::bordered()
        .border_style(QUIET)
        .merge_borders(MergeStrategy::Exact)
        .padding(Padding::horizontal(1))
        .title(title);
    let inner = block.inner(area);
    frame.render_widget(block, area);
    inner
}

/// `text` in exactly `width` columns. The middle gives way, since names differ at their ends.
pub fn fit(text: &str, width: usize) -> String {
    let mut text = inert(text);
    if text.width() > width {
        let within = |chars: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
            chars
                .take_while(|c| {
                    room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some()
                })
                .collect()
        };
        let room = width.saturating_sub(1);
        let (head, tail) =
            (within(&mut text.chars(), room / 3), within(&mut text.chars().rev(), room - room / 3));
        text = head
            .into_iter()
            .chain((width > 0).then_some('…'))
            .chain(tail.into_iter().rev())
            .collect();
    }
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Wraps lines so that a continuation hangs under its own beginning, after any glyph or label.
pub fn wrap(lines: &[view::Line], width: u16) -> Vec<Line<'static>> {
    let wrap_one = |line: &view::Line| {
        let (glyph, style) = theme::of_tone(line.tone);
        let text = format!("{glyph}{}", inert(&line.text));
        let first_word = text.trim_start().split(' ').next().unwrap_or_default();
        let is_label = !glyph.is_empty()
            || matches!(first_word, "-" | "+" | "|")
            || (first_word.ends_with(':') && first_word.len() < 7);
        let body = if is_label {
            text.trim_start()[first_word.len()..].trim_start()
        } else {
            text.trim_start()
        };
        let hang = " ".repeat((text.width() - body.width()).min(usize::from(width) / 2));
        let options = textwrap::Options::new(width.max(1).into())
            .subsequent_indent(&hang)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        Vec::from_iter(
            textwrap::wrap(&text, options)
                .into_iter()
                .map(|row| Line::styled(row.into_owned(), style)),
        )
    };
    lines.iter().flat_map(wrap_one).collect()
}

/// How far a text is scrolled. Past its end, it stays at the end as the text grows.
#[derive(Default)]
pub struct Scroll {
    top: usize,
    most: usize,
}

impl Scroll {
    pub const fn at_end() -> Self {
        Self { top: usize::MAX, most: 0 }
    }

    pub fn by(&mut self, rows: isize) {
        let top = self.top.min(self.most).saturating_add_signed(rows);
        self.top = if top >= self.most && rows > 0 { usize::MAX } else { top };
    }

    /// Fills the inside of a [`panel`], and says beside its title how much more there is.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, rows: Vec<Line>) {
        self.most = rows.len().saturating_sub(area.height.into());
        let top = self.top.min(self.most);
        frame.render_widget(
            Paragraph::new(Vec::from_iter(rows.into_iter().skip(top).take(area.height.into()))),
            area,
        );
        if top < self.most {
            note(
                frame,
                Rect { y: area.y.saturating_sub(1), ..area },
                format!("↓ {} more", self.most - top),
            );
        }
    }
}

/// At the right end of the first row of `area`. A lower border may be another panel's upper one.
fn note(frame: &mut Frame, area: Rect, note: String) {
    let note = Line::from(Span::styled(format!(" {note} "), Style::new().not_dim()));
    frame.render_widget(note.right_aligned(), Rect { height: 1, ..area });
}

/// The chosen row of a list. Only the rows in view are ever rendered.
#[derive(Default)]
pub struct Cursor {
    pub row: usize,
    top: usize,
}

impl Cursor {
    pub fn by(&mut self, rows: isize, length: usize) {
        self.row = self.row.saturating_add_signed(rows).min(length.saturating_sub(1));
    }

    fn window(&mut self, length: usize, height: usize) -> Range<usize> {
        self.by(0, length);
        self.top = self
            .top
            .min(length.saturating_sub(height))
            .clamp((self.row + 1).saturating_sub(height.max(1)), self.row);
        self.top..length.min(self.top + height)
    }

    pub fn draw<'a>(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        heading: String,
        length: usize,
        row: impl Fn(usize) -> Vec<Span<'a>>,
    ) {
        let window = self.window(length, usize::from(area.height).saturating_sub(1));
        let partial = window.len() < length;
        let rows = window.map(|index| match index == self.row {
            true => Line::from_iter(
                [Span::raw("▸ ")]
                    .into_iter()
                    .chain(row(index).into_iter().map(|it| it.style(SELECTED))),
            ),
            false => Line::from_iter([Span::raw("  ")].into_iter().chain(row(index))),
        });
        let position = format!("{} of {length}", self.row + 1);
        let crowded = heading.trim_end().width() + position.len() + 4 > area.width.into();
        let heading = Line::styled(format!("  {heading}"), QUIET);
        frame
            .render_widget(Paragraph::new(Vec::from_iter([heading].into_iter().chain(rows))), area);
        if partial {
            note(frame, Rect { y: area.y.saturating_sub(crowded.into()), ..area }, position);
        }
    }
}

/// A line of text that is not secret.
#[derive(Default)]
pub struct TextField(Input);

impl TextField {
    pub fn new(text: &str) -> Self {
        Self(Input::new(text.into()))
    }

    pub fn text(&self) -> &str {
        self.0.value()
    }

    pub fn press(&mut self, key: KeyEvent) {
        self.0.handle(match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('u'), true) => InputRequest::DeleteLine,
            (KeyCode::Char('w'), true) => InputRequest::DeletePrevWord,
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => InputRequest::GoToStart,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => InputRequest::GoToEnd,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => InputRequest::DeletePrevChar,
            (KeyCode::Delete, _) => InputRequest::DeleteNextChar,
            (KeyCode::Left, _) => InputRequest::GoToPrevChar,
            (KeyCode::Right, _) => InputRequest::GoToNextChar,
            (KeyCode::Char(c), false) => InputRequest::InsertChar(c),
            _ => return,
        });
    }

    pub fn paste(&mut self, text: &str) {
        for c in inert(text.trim()).chars().take(2048) {
            self.0.handle(InputRequest::InsertChar(c));
        }
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        let scroll = self.0.visual_scroll(usize::from(area.width).saturating_sub(1));
        frame.render_widget(Paragraph::new(self.text()).scroll((0, scroll as u16)), area);
        frame.set_cursor_position((
            area.x + self.0.visual_cursor().saturating_sub(scroll) as u16,
            area.y,
        ));
    }
}

/// The `/` filter of a list.
#[derive(Default)]
pub struct Filter {
    field: TextField,
    pub typing: bool,
}

impl Filter {
    /// Whether the filter took the key. While it is being typed, letters are text.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Esc if self.typing || !self.text().is_empty() => *self = Self::default(),
            KeyCode::Char('/') if !self.typing => self.typing = true,
            KeyCode::Enter | KeyCode::Tab => {
                self.typing = false;
                return false;
            }
            KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown => return false,
            _ if self.typing => self.field.press(key),
            _ => return false,
        }
        true
    }

    pub fn paste(&mut self, text: &str) {
        if self.typing {
            self.field.paste(text);
        }
    }

    pub fn text(&self) -> &str {
        self.field.text()
    }

    /// The indices of the names that match fuzzily, best first.
    pub fn rank<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let pattern = Pattern::parse(self.text(), CaseMatching::Ignore, Normalization::Smart);
        let (mut matcher, mut buffer) = (Matcher::default(), Vec::new());
        let score = |(index, name)| {
            Some((
                std::cmp::Reverse(pattern.score(Utf32Str::new(name, &mut buffer), &mut matcher)?),
                index,
            ))
        };
        let mut scored: Vec<_> = names.enumerate().filter_map(score).collect();
        scored.sort();
        scored.into_iter().map(|(_, index)| index).collect()
    }

    pub fn title(&self, title: &str) -> String {
        match self.text() {
            "" if !self.typing => title.into(),
            text => format!("{title}  /{text}{}", if self.typing { "█" } else { "" }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fitting_keeps_both_ends_and_the_exact_width() {
        assert_eq!(fit("/legacy/api/db_password", 13), "/leg…password");
        for width in 0..12 {
            assert_eq!(fit("名前/が/とても/長い\x1b", width).width(), width);
        }
    }
}
