//! Draws a table, with a panel under or beside it that shows the details of the current row.

use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::dialog::Dialog;
use super::theme;
use super::widgets::{
    Cursor, PANEL_MARGIN, Scroll, WIDE_SCREEN, fit, panel, panels_side_by_side, stack_panels, wrap,
};
use crate::view::{self, Row, Table};

/// Columns are not narrowed below this width. The rightmost columns are dropped instead.
const MIN_COLUMN_WIDTH: usize = 20;
const COLUMN_GAP: &str = "  ";
/// The width of the cursor and the status symbol at the start of each row.
const ROW_PREFIX_WIDTH: usize = 4;
/// The height below which the table's panel is not shrunk to make room for the details.
const MIN_TABLE_HEIGHT: u16 = 6;

/// Draws `table` and the details of its current row. `alerts` are shown above the details.
pub fn draw(
    frame: &mut Frame,
    area: Rect,
    table: &Table,
    cursor: &mut Cursor,
    alerts: &[view::Line],
) {
    let current = table.rows.get(cursor.row);
    let [list, details] = split(area, table, &detail_lines(table, None, alerts));
    let rows_area = panel(frame, list, &table.title);
    draw_details(frame, details, "Details", &detail_lines(table, current, alerts));

    let widths = column_widths(table, usize::from(rows_area.width) - ROW_PREFIX_WIDTH);
    let heading = format!("  {}", align(table.heading, &widths));
    cursor.draw(frame, rows_area, &heading, table.rows.len(), |index| {
        let row = &table.rows[index];
        let (symbol, style) = theme::for_tone(row.tone);
        vec![Span::styled(format!("{symbol:<2}{}", align(&row.cells, &widths)), style)]
    });
}

/// Draws a panel that shows as many of `lines` as fit.
pub fn draw_details(frame: &mut Frame, area: Rect, title: &str, lines: &[view::Line]) {
    let inside = panel(frame, area, title);
    Scroll::default().draw(frame, inside, wrap(lines, inside.width));
}

/// Returns the areas for `table` and for its details, which always include `common_lines`.
///
/// They do not depend on the current row, so they do not jump as the cursor moves.
fn split(area: Rect, table: &Table, common_lines: &[view::Line]) -> [Rect; 2] {
    let cells_width = total_width(&column_widths(table, usize::from(area.width)), usize::MAX);
    let table_width = (cells_width + ROW_PREFIX_WIDTH) as u16 + PANEL_MARGIN;
    if area.width >= WIDE_SCREEN && table_width <= area.width * 2 / 3 {
        return panels_side_by_side(area, table_width.max(area.width / 2));
    }
    let full_height = (table.rows.len() + 3).min(area.height.into()) as u16;
    let common_height = wrap(common_lines, area.width - PANEL_MARGIN).len();
    let details_height = (common_height + 4).min(area.height.into()) as u16;
    let available_height = area.height.saturating_sub(details_height.max(area.height / 3) - 1);
    stack_panels(area, full_height.min(available_height.max(MIN_TABLE_HEIGHT)))
}

/// Returns a dialog with the full text of the details panel, which may not fit on the screen.
pub fn details_dialog<P: Clone>(
    table: &Table,
    cursor: &Cursor,
    alerts: &[view::Line],
) -> Dialog<P> {
    Dialog::notice("Details", detail_lines(table, table.rows.get(cursor.row), alerts))
}

fn detail_lines(table: &Table, row: Option<&Row>, alerts: &[view::Line]) -> Vec<view::Line> {
    let details = row.map(|row| row.details.as_slice()).unwrap_or_default();
    [alerts, details, &table.notes].concat()
}

/// Joins `cells` into one row. Cells that have no entry in `widths` are left out.
fn align(cells: &[impl AsRef<str>], widths: &[usize]) -> String {
    let cells: Vec<_> =
        cells.iter().zip(widths).map(|(cell, width)| fit(cell.as_ref(), *width)).collect();
    cells.join(COLUMN_GAP)
}

/// Returns the width of each column that fits in `available` columns of the terminal.
fn column_widths(table: &Table, available: usize) -> Vec<usize> {
    let mut widths = Vec::new();
    for (column, title) in table.heading.iter().enumerate() {
        let cells = table.rows.iter().filter_map(|row| row.cells.get(column));
        widths.push(cells.map(|cell| cell.width()).fold(title.len(), usize::max));
    }
    while widths.len() > 1 && total_width(&widths, MIN_COLUMN_WIDTH) > available {
        widths.pop();
    }
    let limit = (MIN_COLUMN_WIDTH..=available)
        .rev()
        .find(|limit| total_width(&widths, *limit) <= available)
        .unwrap_or(available);
    widths.into_iter().map(|width| width.min(limit)).collect()
}

/// Returns the width of a row if no column is wider than `limit`.
fn total_width(widths: &[usize], limit: usize) -> usize {
    let cells: usize = widths.iter().map(|&width| width.min(limit)).sum();
    cells + COLUMN_GAP.len() * (widths.len() - 1)
}
