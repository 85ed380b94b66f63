//! A table that can be filtered, and whose rows each stand for an item.

use std::collections::BTreeSet;

use crossterm::event::KeyEvent;
use ratatui::prelude::*;

use super::dialog::Dialog;
use super::keys::{InputMode, Motion};
use super::table;
use super::widgets::{Cursor, Filter};
use crate::domain::Problem;
use crate::view::{self, Row, Surface, Table, Tone};

/// A table with a filter, a cursor and a selection. A row is identified by its first cell.
pub struct TableView<T> {
    table: Table,
    /// The item of each row of `table`.
    items: Vec<T>,
    /// The indices of the rows that match the filter.
    visible: Vec<usize>,
    /// The first cell of each selected row.
    selected: BTreeSet<String>,
    /// Says that the rows are being read, or why they could not be.
    alerts: Vec<view::Line>,
    is_loaded: bool,
    filter: Filter,
    cursor: Cursor,
}

impl<T> TableView<T> {
    /// Creates a table whose rows have yet to be read.
    pub fn new(title: &str) -> Self {
        Self {
            table: Table { title: title.into(), heading: &[""], rows: vec![], notes: vec![] },
            items: Vec::new(),
            visible: Vec::new(),
            selected: BTreeSet::new(),
            alerts: vec![Tone::Quiet.line("Reading…")],
            is_loaded: false,
            filter: Filter::default(),
            cursor: Cursor::default(),
        }
    }

    /// Shows `table`, whose rows stand for `items`. The cursor stays on its row if that remains.
    pub fn replace(&mut self, table: Table, items: impl IntoIterator<Item = T>) {
        let current = self.current_cells().map(|cells| cells[0].clone());
        self.items = items.into_iter().take(table.rows.len()).collect();
        self.table = table;
        self.alerts.clear();
        self.is_loaded = true;
        self.apply_filter();
        if let Some(id) = current {
            self.move_to(&id);
        }
    }

    /// Says why the rows could not be read. Any earlier rows stay, marked as out of date.
    pub fn show_problem(&mut self, problem: &Problem) {
        self.alerts = view::Line::from_problem(problem, Surface::Tui);
        if self.is_loaded {
            self.alerts.insert(0, Tone::Warning.line("This list is out of date."));
        }
    }

    /// Moves the cursor to the row whose first cell is `id`, if it is visible.
    pub fn move_to(&mut self, id: &str) {
        let position = self.visible.iter().position(|&index| self.id_of(index) == id);
        self.cursor.row = position.unwrap_or(self.cursor.row);
    }

    fn id_of(&self, index: usize) -> &String {
        &self.table.rows[index].cells[0]
    }

    fn apply_filter(&mut self) {
        let matches = |index: &usize| self.filter.matches(&self.table.rows[*index].cells.join(" "));
        self.visible = (0..self.table.rows.len()).filter(matches).collect();
        self.cursor.keep_within(self.visible.len());
    }

    /// Returns all items, or `None` if they have not been read yet.
    pub fn items(&self) -> Option<&[T]> {
        self.is_loaded.then_some(&self.items)
    }

    /// Returns the item under the cursor.
    pub fn current(&self) -> Option<&T> {
        Some(&self.items[*self.visible.get(self.cursor.row)?])
    }

    /// Returns the cells of the row under the cursor.
    pub fn current_cells(&self) -> Option<&[String]> {
        Some(&self.table.rows[*self.visible.get(self.cursor.row)?].cells)
    }

    /// Returns the selected items, or the current one if the filter shows none of those.
    pub fn chosen(&self) -> Vec<&T> {
        if self.hidden_count() == self.selected.len() {
            return self.current().into_iter().collect();
        }
        let selected = (0..self.items.len()).filter(|index| self.is_selected(*index));
        selected.map(|index| &self.items[index]).collect()
    }

    fn is_selected(&self, index: usize) -> bool {
        self.selected.contains(self.id_of(index))
    }

    /// Returns how many of the selected rows the filter hides.
    fn hidden_count(&self) -> usize {
        let shown = self.visible.iter().filter(|index| self.is_selected(**index)).count();
        self.selected.len().saturating_sub(shown)
    }

    /// Selects or deselects the current row, and moves to the next one.
    pub fn toggle_selection(&mut self) {
        if let Some(id) = self.current_cells().map(|cells| cells[0].clone())
            && !self.selected.remove(&id)
        {
            self.selected.insert(id);
        }
        self.cursor.move_by(Motion::Rows(1), self.visible.len());
    }

    /// Selects exactly the visible rows, or nothing if those are selected already.
    pub fn toggle_all(&mut self) {
        let all: BTreeSet<_> =
            self.visible.iter().map(|&index| self.id_of(index).clone()).collect();
        self.selected = if self.selected == all { BTreeSet::new() } else { all };
    }

    /// Returns what receives the next key, if no dialog is open.
    pub fn input_mode(&self) -> InputMode {
        self.filter.input_mode()
    }

    /// Handles a key that filters or moves, and returns whether `key` was one.
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        let old_text = self.filter.text().to_owned();
        if self.filter.handle_key(key) {
            if self.filter.text() != old_text {
                self.cursor.row = 0;
                self.apply_filter();
            }
            return true;
        }
        Motion::of(key).map(|motion| self.cursor.move_by(motion, self.visible.len())).is_some()
    }

    /// Inserts pasted text, if the filter is being typed.
    pub fn handle_paste(&mut self, text: &str) {
        self.filter.handle_paste(text);
        self.apply_filter();
    }

    /// Moves the cursor to the row at `position`.
    pub fn handle_click(&mut self, position: Position) {
        self.cursor.click(position);
    }

    /// Returns a dialog with all details of the current row.
    pub fn details_dialog<P: Clone>(&self) -> Dialog<P> {
        table::details_dialog(&self.shown_table(), &self.cursor, &self.alerts)
    }

    /// Draws the table and the details of its current row.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        table::draw(frame, area, &self.shown_table(), &mut self.cursor, &self.alerts);
    }

    fn shown_table(&self) -> Table {
        let shown_row = |&index: &usize| {
            let row = self.table.rows[index].clone();
            Row { tone: if self.is_selected(index) { Tone::Selected } else { row.tone }, ..row }
        };
        let selection = describe_selection(self.selected.len(), self.hidden_count());
        let title = format!("{}{selection}", self.table.title);
        Table {
            title: self.filter.append_to_title(&title),
            heading: self.table.heading,
            rows: self.visible.iter().map(shown_row).collect(),
            notes: self.table.notes.clone(),
        }
    }
}

/// Returns what a list's title says about its `selected` rows, some of which may be `hidden`.
pub fn describe_selection(selected: usize, hidden: usize) -> String {
    match (selected, hidden) {
        (0, _) => String::new(),
        (_, 0) => format!(", {selected} selected"),
        _ => format!(", {selected} selected ({hidden} hidden)"),
    }
}
