//! The building blocks of screens: panels, text layout, scrolling and input fields.

mod input;
mod list;
mod scroll;
mod text;

use jiff::Timestamp;
use ratatui::layout::Spacing;
use ratatui::prelude::*;
use ratatui::symbols::merge::MergeStrategy;
use ratatui::widgets::{Block, Padding};

pub use self::input::{Filter, TextField, fuzzy_matches};
pub use self::list::Cursor;
pub use self::scroll::Scroll;
pub use self::text::{fit, truncate_line, wrap, wrap_with_times};
use super::theme::{BOLD, DIM};
use crate::domain::text::sanitize;

/// The number of columns that a panel's borders and padding take up.
pub const PANEL_MARGIN: u16 = 4;
/// The width from which a screen shows its details beside its main panel.
pub const WIDE_SCREEN: u16 = 120;

/// Returns a box with a title.
pub fn panel_block(title: &str) -> Block<'static> {
    let title = Span::styled(format!(" {} ", sanitize(title)), BOLD.not_dim());
    Block::bordered().border_style(DIM).padding(Padding::horizontal(1)).title(title)
}

/// Draws a box with a title, and returns the area inside it. Overlapping borders are merged.
pub fn panel(frame: &mut Frame, area: Rect, title: &str) -> Rect {
    let block = panel_block(title).merge_borders(MergeStrategy::Exact);
    let inside = block.inner(area);
    frame.render_widget(block, area);
    inside
}

/// Splits `area` into areas for a left and a right panel, which share a border.
pub fn panels_side_by_side(area: Rect, left_width: u16) -> [Rect; 2] {
    let layout = Layout::horizontal([Constraint::Length(left_width), Constraint::Fill(1)]);
    area.layout(&layout.spacing(Spacing::Overlap(1)))
}

/// Splits `area` into areas for an upper and a lower panel, which share a border.
pub fn stack_panels(area: Rect, upper_height: u16) -> [Rect; 2] {
    let layout = Layout::vertical([Constraint::Length(upper_height), Constraint::Fill(1)]);
    area.layout(&layout.spacing(Spacing::Overlap(1)))
}

/// Returns the symbol that a spinner shows at the time `now`.
pub fn spinner(now: Timestamp) -> &'static str {
    const SYMBOLS: [&str; 4] = ["◐", "◓", "◑", "◒"];
    const MILLISECONDS_PER_SYMBOL: i64 = 250;
    let ticks = now.as_millisecond() / MILLISECONDS_PER_SYMBOL;
    SYMBOLS[ticks.rem_euclid(SYMBOLS.len() as i64) as usize]
}

fn row_above(area: Rect) -> Rect {
    Rect { y: area.y.saturating_sub(1), height: 1, ..area }
}

/// Draws `position` at the right end of the first row of `area`.
fn draw_position(frame: &mut Frame, area: Rect, position: &str) {
    let line = Line::from(Span::styled(format!(" {position} "), Style::new().not_dim()));
    frame.render_widget(line.right_aligned(), Rect { height: 1, ..area });
}
