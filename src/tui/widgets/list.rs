//! A scrolling list with a cursor.

use std::ops::Range;

use ratatui::prelude::*;
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::{draw_position, row_above};
use crate::tui::keys::Motion;
use crate::tui::theme::{DIM, SELECTED};

/// The current row of a list, and how far the list is scrolled.
#[derive(Default)]
pub struct Cursor {
    /// The index of the current row.
    pub row: usize,
    /// The index of the first visible row.
    top: usize,
    /// Where the rows were last drawn.
    rows_area: Rect,
}

impl Cursor {
    /// Moves by `motion` within a list of `row_count` rows.
    pub fn move_by(&mut self, motion: Motion, row_count: usize) {
        self.row = self.row.saturating_add_signed(motion.rows(self.rows_area.height));
        self.keep_within(row_count);
    }

    /// Moves to the row that is drawn at `position`, if one is.
    pub fn click(&mut self, position: Position) {
        if self.rows_area.contains(position) {
            self.row = self.top + usize::from(position.y - self.rows_area.y);
        }
    }

    /// Moves to the last row if the cursor is past the end of a list of `row_count` rows.
    pub fn keep_within(&mut self, row_count: usize) {
        self.row = self.row.min(row_count.saturating_sub(1));
    }

    /// Scrolls so that the current row is visible, and returns the indices of the visible rows.
    fn scroll_into_view(&mut self, row_count: usize, height: usize) -> Range<usize> {
        self.keep_within(row_count);
        let min_top = (self.row + 1).saturating_sub(height.max(1));
        self.top = self.top.min(row_count.saturating_sub(height)).clamp(min_top, self.row);
        self.top..row_count.min(self.top + height)
    }

    /// Draws a list under `heading`. `render_row` is called only for the rows that are visible.
    pub fn draw<'a>(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        heading: &str,
        row_count: usize,
        render_row: impl Fn(usize) -> Vec<Span<'a>>,
    ) {
        let visible = self.scroll_into_view(row_count, usize::from(area.height).saturating_sub(1));
        self.rows_area = Rect { y: area.y + 1, height: visible.len() as u16, ..area };
        let has_hidden_rows = visible.len() < row_count;

        let mut lines = vec![Line::styled(format!("  {heading}"), DIM)];
        for index in visible {
            let is_current = index == self.row;
            let mut line = Line::from(if is_current { "▸ " } else { "  " });
            for span in render_row(index) {
                line.push_span(if is_current { span.style(SELECTED) } else { span });
            }
            lines.push(line);
        }
        frame.render_widget(Paragraph::new(lines), area);

        if has_hidden_rows {
            let position = format!("{} of {row_count}", self.row + 1);
            let needed_width = heading.trim_end().width() + position.len() + 4;
            let fits_beside_heading = needed_width <= usize::from(area.width);
            let area = if fits_beside_heading { area } else { row_above(area) };
            draw_position(frame, area, &position);
        }
    }
}
