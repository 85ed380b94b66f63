//! The building blocks of screens: panels, text layout, scrolling and input fields.

mod input;
mod scroll;
mod text;

use jiff::Timestamp;
use ratatui::layout::Spacing;
use ratatui::prelude::*;
use ratatui::symbols::merge::MergeStrategy;
use ratatui::widgets::{Block, Padding};

pub use self::input::{Filter, TextField};
pub use self::scroll::{Cursor, Scroll};
pub use self::text::{fit, truncate_line, wrap, wrap_with_times};
use super::theme::{BOLD, DIM};
use crate::domain::text::sanitize;

/// The number of columns that a panel's borders and padding take up.
pub const PANEL_MARGIN: u16 = 4;

/// Draws a box with a title, and returns the area inside it. Overlapping borders are merged.
pub fn panel(frame: &mut Frame, area: Rect, title: &str) -> Rect {
    let title = Span::styled(format!(" {} ", sanitize(title)), BOLD.not_dim());
    let block = Block::bordered()
        .border_style(DIM)
        .merge_borders(MergeStrategy::Exact)
        .padding(Padding::horizontal(1))
        .title(title);
    let inside = block.inner(area);
    frame.render_widget(block, area);
    inside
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
