//! Scrolling text, and scrolling lists with a cursor.

use std::ops::Range;

use ratatui::prelude::*;
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use crate::tui::theme::{DIM, SELECTED};

/// The scroll position of a text. Once scrolled to the end, it stays there as the text grows.
#[derive(Default)]
pub struct Scroll {
    /// The first visible row, or `usize::MAX` to stay at the end.
    top: usize,
    /// The highest useful value of `top`, as of the last draw.
    max_top: usize,
}

impl Scroll {
    /// Returns a position at the end of the text.
    pub const fn at_end() -> Self {
        Self { top: usize::MAX, max_top: 0 }
    }

    /// Scrolls down by `rows`, or up if it is negative.
    pub fn move_by(&mut self, rows: isize) {
        let top = self.top.min(self.max_top).saturating_add_signed(rows);
        self.top = if top >= self.max_top && rows > 0 { usize::MAX } else { top };
    }

    /// Draws the visible `rows` in `area`, which is the inside of a panel. The panel's top border
    /// shows how many more rows there are below.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, rows: Vec<Line>) {
        let height = usize::from(area.height);
        self.max_top = rows.len().saturating_sub(height);
        let top = self.top.min(self.max_top);
        let visible: Vec<_> = rows.into_iter().skip(top).take(height).collect();
        frame.render_widget(Paragraph::new(visible), area);
        if top < self.max_top {
            // The bottom border is not used, because it may be the top border of another panel.
            draw_position(frame, row_above(area), &format!("↓ {} more", self.max_top - top));
        }
    }
}

/// The current row of a list, and how far the list is scrolled.
#[derive(Default)]
pub struct Cursor {
    /// The index of the current row.
    pub row: usize,
    /// The index of the first visible row.
    top: usize,
}

impl Cursor {
    /// Moves down by `rows`, or up if it is negative, within a list of `row_count` rows.
    pub fn move_by(&mut self, rows: isize, row_count: usize) {
        self.row = self.row.saturating_add_signed(rows);
        self.keep_within(row_count);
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

fn row_above(area: Rect) -> Rect {
    Rect { y: area.y.saturating_sub(1), height: 1, ..area }
}

/// Draws `position` at the right end of the first row of `area`.
fn draw_position(frame: &mut Frame, area: Rect, position: &str) {
    let line = Line::from(Span::styled(format!(" {position} "), Style::new().not_dim()));
    frame.render_widget(line.right_aligned(), Rect { height: 1, ..area });
}
