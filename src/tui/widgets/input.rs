//! Text input: a one-line field, and the filter of a list.

use std::cmp::Reverse;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use ratatui::prelude::*;
use ratatui::widgets::Paragraph;
use tui_input::{Input, InputRequest};

use crate::domain::text::sanitize;
use crate::tui::keys::InputMode;

const MAX_PASTED_CHARACTERS: usize = 2048;

/// An editable line of text. It must not be used for secret values.
#[derive(Default)]
pub struct TextField(Input);

impl TextField {
    /// Creates a field that contains `text`.
    pub fn new(text: &str) -> Self {
        Self(Input::new(text.into()))
    }

    /// Returns the text in the field.
    pub fn text(&self) -> &str {
        self.0.value()
    }

    /// Edits the text. The usual shell shortcuts, such as Ctrl-U and Ctrl-W, work too.
    pub fn handle_key(&mut self, key: KeyEvent) {
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let request = match key.code {
            KeyCode::Char(character) if !has_control => InputRequest::InsertChar(character),
            KeyCode::Char('u') => InputRequest::DeleteLine,
            KeyCode::Char('w') => InputRequest::DeletePrevWord,
            KeyCode::Char('a') | KeyCode::Home => InputRequest::GoToStart,
            KeyCode::Char('e') | KeyCode::End => InputRequest::GoToEnd,
            KeyCode::Char('h') | KeyCode::Backspace => InputRequest::DeletePrevChar,
            KeyCode::Delete => InputRequest::DeleteNextChar,
            KeyCode::Left => InputRequest::GoToPrevChar,
            KeyCode::Right => InputRequest::GoToNextChar,
            _ => return,
        };
        self.0.handle(request);
    }

    /// Inserts pasted text at the cursor, without the whitespace around it.
    pub fn handle_paste(&mut self, text: &str) {
        for character in sanitize(text.trim()).chars().take(MAX_PASTED_CHARACTERS) {
            self.0.handle(InputRequest::InsertChar(character));
        }
    }

    /// Draws the text, and places the terminal's cursor in it.
    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        let scroll = self.0.visual_scroll(usize::from(area.width).saturating_sub(1));
        frame.render_widget(Paragraph::new(self.text()).scroll((0, scroll as u16)), area);
        let column = self.0.visual_cursor().saturating_sub(scroll) as u16;
        frame.set_cursor_position((area.x + column, area.y));
    }
}

/// The filter of a list. The `/` key starts typing it, and Esc clears it.
#[derive(Default)]
pub struct Filter {
    field: TextField,
    is_typing: bool,
}

impl Filter {
    /// Handles a key press, and returns whether the filter consumed it.
    ///
    /// Enter and Tab end the typing but are not consumed, so they act on the screen too.
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Esc if self.is_typing || !self.text().is_empty() => *self = Self::default(),
            KeyCode::Char('/') if !self.is_typing => self.is_typing = true,
            KeyCode::Enter | KeyCode::Tab => {
                self.is_typing = false;
                return false;
            }
            KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown => return false,
            _ => {
                if !self.is_typing {
                    return false;
                }
                self.field.handle_key(key);
            }
        }
        true
    }

    /// Inserts pasted text, if the filter is being typed.
    pub fn handle_paste(&mut self, text: &str) {
        if self.is_typing {
            self.field.handle_paste(text);
        }
    }

    /// Returns whether the operator is typing the filter.
    pub fn is_typing(&self) -> bool {
        self.is_typing
    }

    /// Returns the input mode of a screen that has this filter and no open dialog.
    pub fn input_mode(&self) -> InputMode {
        if self.is_typing { InputMode::Filter } else { InputMode::Bindings }
    }

    /// Returns the text to filter by.
    pub fn text(&self) -> &str {
        self.field.text()
    }

    /// Returns the indices of the `names` that fuzzily match the filter, the best match first.
    pub fn matching_indices<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let pattern = Pattern::parse(self.text(), CaseMatching::Ignore, Normalization::Smart);
        let mut matcher = Matcher::default();
        let mut buffer = Vec::new();
        let mut matches = Vec::new();
        for (index, name) in names.enumerate() {
            if let Some(score) = pattern.score(Utf32Str::new(name, &mut buffer), &mut matcher) {
                matches.push((Reverse(score), index));
            }
        }
        matches.sort();
        matches.into_iter().map(|(_, index)| index).collect()
    }

    /// Returns `title` followed by the filter's text, if the filter is in use.
    pub fn append_to_title(&self, title: &str) -> String {
        if self.text().is_empty() && !self.is_typing {
            return title.into();
        }
        let cursor = if self.is_typing { "█" } else { "" };
        format!("{title}  /{}{cursor}", self.text())
    }
}
