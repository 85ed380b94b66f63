//! A text that can be scrolled and searched.

use crossterm::event::KeyEvent;
use ratatui::prelude::*;
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::{Filter, draw_position, row_above};
use crate::tui::keys::{InputMode, Key, KeyHelp, Motion, NOT_IN_FOOTER};
use crate::tui::theme::SELECTED;

/// The scroll position of a text, and the search in it. Once scrolled to the end, it stays there as
/// the text grows.
#[derive(Default)]
pub struct Scroll {
    /// The first visible row, or `usize::MAX` to stay at the end.
    top: usize,
    /// The highest useful value of `top`, as of the last draw.
    max_top: usize,
    /// The number of visible rows, as of the last draw.
    height: u16,
    search: Filter,
    /// Which of the matching rows is current, counted from the first. It wraps around.
    current_match: isize,
    /// Whether the next draw scrolls to the current match.
    should_show_match: bool,
}

impl Scroll {
    /// Returns a position at the end of the text.
    pub fn at_end() -> Self {
        Self { top: usize::MAX, ..Self::default() }
    }

    /// Scrolls by `motion`.
    pub fn move_by(&mut self, motion: Motion) {
        let rows = motion.rows(self.height);
        let top = self.top.min(self.max_top).saturating_add_signed(rows);
        self.top = if top >= self.max_top && rows > 0 { usize::MAX } else { top };
    }

    /// Handles a key that scrolls or searches, and returns whether `key` was one.
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        let has_search = !self.search.text().is_empty();
        if self.search.handle_key(key) {
            self.current_match = 0;
        } else if has_search && Key::NextMatch.is(key) {
            self.current_match += 1;
        } else if has_search && Key::PreviousMatch.is(key) {
            self.current_match -= 1;
        } else {
            return Motion::of(key).map(|motion| self.move_by(motion)).is_some();
        }
        self.should_show_match = true;
        true
    }

    /// Inserts pasted text, if the search is being typed.
    pub fn handle_paste(&mut self, text: &str) {
        self.search.handle_paste(text);
        self.should_show_match = true;
    }

    /// Returns whether the operator is typing the search.
    pub fn is_typing(&self) -> bool {
        self.search.is_typing()
    }

    /// Returns the input mode of a screen that shows this text and has no open dialog.
    pub fn input_mode(&self) -> InputMode {
        self.search.input_mode()
    }

    /// Describes the keys of the search. The footer shows them only if the text does not fit.
    pub fn key_help(&self) -> Vec<KeyHelp> {
        let label = if self.max_top > 0 { "search" } else { NOT_IN_FOOTER };
        let mut keys = vec![KeyHelp::new(Key::Search, label, "Search this text")];
        if !self.search.text().is_empty() {
            keys.push(KeyHelp::new(Key::NextMatch, "next", "Go to the next match"));
            keys.push(KeyHelp::new(Key::PreviousMatch, "previous", "Go to the previous match"));
        }
        keys
    }

    /// Draws the visible `rows` in `area`, which is the inside of a panel. The panel's top border
    /// shows the search, or how many more rows there are below.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, rows: Vec<Line>) {
        self.height = area.height;
        let height = usize::from(area.height);
        self.max_top = rows.len().saturating_sub(height);
        let needle = self.search.text().to_ascii_lowercase();
        let search_status = self.follow_search(&rows, &needle);

        let top = self.top.min(self.max_top);
        let visible: Vec<_> = rows.into_iter().skip(top).take(height).collect();
        let highlights: Vec<_> = visible
            .iter()
            .zip(area.rows())
            .flat_map(|(row, row_area)| match_areas(row, &needle, row_area))
            .collect();
        frame.render_widget(Paragraph::new(visible), area);
        for highlight in highlights {
            frame.buffer_mut().set_style(highlight, SELECTED.not_dim());
        }
        // The bottom border is not used, because it may be the top border of another panel.
        if let Some(status) = search_status {
            draw_position(frame, row_above(area), &status);
        } else if top < self.max_top {
            draw_position(frame, row_above(area), &format!("↓ {} more", self.max_top - top));
        }
    }

    /// Scrolls to the current match if that is due. Returns the search and its position as text, or
    /// `None` if there is no search.
    fn follow_search(&mut self, rows: &[Line], needle: &str) -> Option<String> {
        let typed = self.search.shown_text()?;
        if needle.is_empty() {
            return Some(typed);
        }
        let has_match = |row: &Line| row.to_string().to_ascii_lowercase().contains(needle);
        let matches: Vec<_> = (0..rows.len()).filter(|index| has_match(&rows[*index])).collect();
        let Some(current) = self.current_match.checked_rem_euclid(matches.len() as isize) else {
            return Some(format!("{typed}  no match"));
        };
        if std::mem::take(&mut self.should_show_match) {
            self.top = matches[current as usize].saturating_sub(usize::from(self.height / 3));
        }
        Some(format!("{typed}  {} of {}", current + 1, matches.len()))
    }
}

/// Returns the cells in which `row`, drawn in `area`, contains `needle`.
fn match_areas(row: &Line, needle: &str, area: Rect) -> Vec<Rect> {
    if needle.is_empty() {
        return Vec::new();
    }
    let text = row.to_string().to_ascii_lowercase();
    let to_area = |(offset, _)| {
        let x = area.x.saturating_add(text[..offset].width() as u16);
        Rect::new(x, area.y, needle.width() as u16, 1).intersection(area)
    };
    text.match_indices(needle).map(to_area).collect()
}
