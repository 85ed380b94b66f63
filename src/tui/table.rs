//! A table over a panel that says more about the chosen row.

use ratatui::layout::Spacing;
use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::dialog::Dialog;
use super::theme;
use super::widgets::{Cursor, Scroll, fit, panel, wrap};
use crate::view::{self, Row, Table};

/// A column is not squeezed below this; the last ones are dropped instead.
const NARROWEST: usize = 20;

/// `first` goes above the row's details.
pub fn draw(
    frame: &mut Frame,
    area: Rect,
    table: &Table,
    cursor: &mut Cursor,
    first: &[view::Line],
) {
    let lines = |row: Option<&Row>| {
        let details = row.map_or(&[][..], |row| &row.details);
        wrap(&[first, details, &table.notes].concat(), area.width - 4)
    };
    let below = lines(table.rows.get(cursor.row));
    // The table keeps a few rows, and its height does not jump as the cursor moves.
    let wanted = (table.rows.len() + 3).min(area.height.into()) as u16;
    let least_below = (lines(None).len() + 4).min(area.height.into()) as u16;
    let upper = wanted.min(area.height.saturating_sub(least_below - 1)).max(wanted.min(6));
    let layout = Layout::vertical([Constraint::Length(upper), Constraint::Fill(1)]);
    let [upper, lower] = area.layout(&layout.spacing(Spacing::Overlap(1)));
    let (rows, details) = (panel(frame, upper, &table.title), panel(frame, lower, "Details"));
    Scroll::default().draw(frame, details, below);

    let widths = widths(table, usize::from(rows.width) - 4);
    let aligned = |cells: &mut dyn Iterator<Item = &str>| {
        Vec::from_iter(cells.zip(&widths).map(|(cell, width)| fit(cell, *width))).join("  ")
    };
    let heading = format!("  {}", aligned(&mut table.heading.iter().copied()));
    cursor.draw(frame, rows, heading, table.rows.len(), |index| {
        let Row { tone, cells, .. } = &table.rows[index];
        let (glyph, style) = theme::of_tone(*tone);
        vec![Span::styled(
            format!("{glyph:<2}{}", aligned(&mut cells.iter().map(String::as_str))),
            style,
        )]
    });
}

/// All that the panel has, for when it does not fit.
pub fn details<Q: Clone>(table: &Table, cursor: &Cursor, first: &[view::Line]) -> Dialog<Q> {
    let details = table.rows.get(cursor.row).map_or(&[][..], |row| &row.details);
    Dialog::notice("Details", [first, details, &table.notes].concat())
}

fn widths(table: &Table, room: usize) -> Vec<usize> {
    let natural = |(column, title): (usize, &&str)| {
        let cells = table.rows.iter().filter_map(|row| row.cells.get(column));
        cells.map(|cell| cell.width()).fold(title.len(), usize::max)
    };
    let mut widths: Vec<_> = table.heading.iter().enumerate().map(natural).collect();
    let total =
        |widths: &[usize], most| widths.iter().map(|it| it.min(&most) + 2).sum::<usize>() - 2;
    while widths.len() > 1 && total(&widths, NARROWEST) > room {
        widths.pop();
    }
    let most = (NARROWEST..=room).rev().find(|most| total(&widths, *most) <= room);
    widths.into_iter().map(|width| width.min(most.unwrap_or(room))).collect()
}
