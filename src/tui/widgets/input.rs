//! Text input: a one-line field, and the filter of a list.

use std::cmp::Reverse;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Matcher, Utf32Str};
use ratatui::prelude::*;
use ratatui::widgets::Paragraph;
use tui_input::{Input, InputRequest};

use crate::domain::text::sanitize;
use crate::tui::keys::{InputMode, Key, KeyHelp};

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
    /// The description of the key that starts typing a filter.
    pub const KEY_HELP: KeyHelp = KeyHelp::new(Key::Search, "filter", "Filter the rows");

    /// Creates a filter that is already set to `text`.
    pub fn new(text: &str) -> Self {
        Self { field: TextField::new(text), is_typing: false }
    }

    /// Handles a key press, and returns whether the filter consumed it.
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Esc if self.is_typing || !self.text().is_empty() => *self = Self::default(),
            _ if !self.is_typing => {
                self.is_typing = Key::Search.is(key);
                return self.is_typing;
            }
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown => return false,
            _ => self.field.handle_key(key),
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

    /// Returns whether `row` contains every word of the filter, in any case.
    pub fn matches(&self, row: &str) -> bool {
        let row = row.to_lowercase();
        self.text().to_lowercase().split_whitespace().all(|word| row.contains(word))
    }

    /// Returns the filter as it is shown, such as `/api`, or `None` if it is not in use.
    pub fn shown_text(&self) -> Option<String> {
        let cursor = if self.is_typing { "█" } else { "" };
        (self.is_typing || !self.text().is_empty()).then(|| format!("/{}{cursor}", self.text()))
    }

    /// Returns `title` followed by the filter's text, if the filter is in use.
    pub fn append_to_title(&self, title: &str) -> String {
        self.shown_text().map_or(title.into(), |filter| format!("{title}  {filter}"))
    }
}

/// Returns the indices of the `texts` that fuzzily match `pattern`, the best match first.
pub fn fuzzy_matches<'a>(pattern: &str, texts: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let pattern = Pattern::parse(pattern, CaseMatching::Ignore, Normalization::Smart);
    let mut matcher = Matcher::default();
    let mut buffer = Vec::new();
    let mut matches = Vec::new();
    for (index, text) in texts.enumerate() {
        if let Some(score) = pattern.score(Utf32Str::new(text, &mut buffer), &mut matcher) {
            matches.push((Reverse(score), index));
        }
    }
    matches.sort();
    matches.into_iter().map(|(_, index)| index).collect()
}
