//! The list of secrets, which fills in while the catalog is read.
//!
//! A region can have 100,000 secrets, so only the visible rows are turned into text.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crossterm::event::KeyEvent;
use futures::FutureExt;
use futures::channel::mpsc;
use jiff::Timestamp;
use ratatui::prelude::*;

use super::secret_details::describe_secret;
use crate::aws::Clock;
use crate::context::Context;
use crate::domain::{Problem, SecretName, Service};
use crate::query::{Catalog, CatalogFilter, CatalogSecret, CatalogUpdate};
use crate::report::csv;
use crate::tui::feed::Feed;
use crate::tui::keys::Motion;
use crate::tui::screen::ScreenContext;
use crate::tui::table::draw_details;
use crate::tui::table_view::describe_selection;
use crate::tui::theme::{ACCENT, DIM, PLAIN, WARNING};
use crate::tui::widgets::{
    Cursor, Filter, WIDE_SCREEN, fit, panel, panels_side_by_side, stack_panels,
};
use crate::view::{self, CatalogView, Surface};

/// The width of the column that shows the age of each value.
const AGE_WIDTH: usize = 11;
/// The width of the cursor, the selection marker and the gap after the name.
const DECORATION_WIDTH: usize = 6;

/// The secrets that match the filter, with a cursor and a selection.
#[derive(Default)]
pub struct SecretList {
    pub filter: Filter,
    pub catalog: Catalog,
    updates: Feed<LoadUpdate>,
    state: LoadState,
    /// The names of the secrets that match the filter, in display order.
    visible: Vec<SecretName>,
    selected: BTreeSet<SecretName>,
    sort_order: SortOrder,
    cursor: Cursor,
    /// The secret under the cursor. New rows must not push another one under the operator's key.
    current: Option<SecretName>,
}

enum LoadUpdate {
    Part(CatalogUpdate),
    End(Result<(), Problem>),
}

#[derive(Default)]
enum LoadState {
    #[default]
    NotStarted,
    Loading,
    Complete,
    Failed(Problem),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum SortOrder {
    #[default]
    Name,
    /// The oldest value first.
    Age,
    /// The secret with the most references first.
    Uses,
}

impl SecretList {
    /// Starts to read the catalog, and discards any earlier one.
    pub fn load(&mut self, context: &Context) {
        let context = context.clone();
        let (sender, receiver) = mpsc::unbounded();
        self.updates = Feed::spawn(receiver, async move {
            let emit = |part| drop(sender.unbounded_send(LoadUpdate::Part(part)));
            let result = context.load_catalog(&context.defaults.cleanup.regions, &emit).await;
            sender.unbounded_send(LoadUpdate::End(result)).ok();
        });
        self.state = LoadState::Loading;
        self.catalog = Catalog::default();
        self.visible.clear();
    }

    /// Returns whether [`SecretList::load`] has been called.
    pub fn has_started(&self) -> bool {
        !matches!(self.state, LoadState::NotStarted)
    }

    /// Returns whether rows or their readers are still missing, but on their way.
    pub fn is_loading(&self) -> bool {
        matches!(self.state, LoadState::Loading)
    }

    /// Returns whether the whole catalog has been read.
    pub fn is_complete(&self) -> bool {
        matches!(self.state, LoadState::Complete)
    }

    /// Waits for more of the catalog, and adds all that has arrived. It is safe to cancel.
    pub async fn wait_for_update(&mut self, clock: &Clock) {
        let mut next = Some(self.updates.next().await);
        while let Some(update) = next {
            match update {
                LoadUpdate::Part(part) => self.catalog.apply(part),
                LoadUpdate::End(Ok(())) => self.state = LoadState::Complete,
                LoadUpdate::End(Err(problem)) => self.state = LoadState::Failed(problem),
            }
            next = self.updates.next().now_or_never();
        }
        self.arrange(clock.now());
    }

    /// Filters and sorts the rows. The cursor stays on its secret if that is still listed.
    fn arrange(&mut self, now: Timestamp) {
        let catalog = &self.catalog;
        let mut secrets = CatalogFilter::parse(self.filter.text()).select(catalog, now);
        match self.sort_order {
            SortOrder::Name => {}
            SortOrder::Age => secrets.sort_by_key(|secret| secret.value_changed_at),
            SortOrder::Uses => secrets
                .sort_by_cached_key(|secret| Reverse(catalog.uses(&secret.name).map(<[_]>::len))),
        }
        self.visible = secrets.into_iter().map(|secret| secret.name.clone()).collect();
        let position = self.visible.iter().position(|name| Some(name) == self.current.as_ref());
        self.cursor.row = position.unwrap_or_else(|| self.exact_match().unwrap_or(0));
        if self.is_complete() {
            self.selected.retain(|name| self.catalog.get(name).is_some());
        }
    }

    /// Returns the row whose name is exactly the filter's text.
    fn exact_match(&self) -> Option<usize> {
        let typed = SecretName::parse(self.filter.text().trim()).ok()?;
        self.visible.iter().position(|name| *name == typed)
    }

    /// Filters by `text`.
    pub fn set_filter(&mut self, text: &str, now: Timestamp) {
        self.filter = Filter::new(text);
        self.start_from_the_top(now);
    }

    /// Switches to the next sort order.
    pub fn cycle_sort_order(&mut self, now: Timestamp) {
        self.sort_order = match self.sort_order {
            SortOrder::Name => SortOrder::Age,
            SortOrder::Age => SortOrder::Uses,
            SortOrder::Uses => SortOrder::Name,
        };
        self.start_from_the_top(now);
    }

    fn start_from_the_top(&mut self, now: Timestamp) {
        self.current = None;
        self.arrange(now);
    }

    fn move_cursor(&mut self, motion: Motion) {
        self.cursor.move_by(motion, self.visible.len());
        self.current = self.visible.get(self.cursor.row).cloned();
    }

    /// Handles a key that filters or moves, and returns whether `key` was one.
    pub fn handle_key(&mut self, key: KeyEvent, now: Timestamp) -> bool {
        let old_text = self.filter.text().to_owned();
        if !self.filter.handle_key(key) {
            return Motion::of(key).map(|motion| self.move_cursor(motion)).is_some();
        }
        if self.filter.text() != old_text {
            self.start_from_the_top(now);
        }
        true
    }

    /// Inserts pasted text, if the filter is being typed.
    pub fn handle_paste(&mut self, text: &str, now: Timestamp) {
        if self.filter.is_typing() {
            self.filter.handle_paste(text);
            self.start_from_the_top(now);
        }
    }

    /// Moves the cursor to the row at `position`.
    pub fn handle_click(&mut self, position: Position) {
        self.cursor.click(position);
        self.move_cursor(Motion::Rows(0));
    }

    /// Returns the secret under the cursor.
    pub fn current(&self) -> Option<&CatalogSecret> {
        self.catalog.get(self.visible.get(self.cursor.row)?)
    }

    /// Returns the selected secrets, or the current one if the filter shows none of those.
    pub fn chosen(&self) -> Vec<&SecretName> {
        if self.hidden_count() == self.selected.len() {
            self.visible.get(self.cursor.row).into_iter().collect()
        } else {
            self.selected.iter().collect()
        }
    }

    /// Returns how many of the selected secrets the filter hides.
    fn hidden_count(&self) -> usize {
        self.selected.len()
            - self.visible.iter().filter(|name| self.selected.contains(name)).count()
    }

    /// Returns how many secrets are selected.
    pub fn selected_count(&self) -> usize {
        self.selected.len()
    }

    /// Selects or deselects the current row, and moves to the next one.
    pub fn toggle_selection(&mut self) {
        if let Some(name) = self.visible.get(self.cursor.row)
            && !self.selected.remove(name)
        {
            self.selected.insert(name.clone());
        }
        self.move_cursor(Motion::Rows(1));
    }

    /// Selects exactly the visible rows, or nothing if those are selected already.
    pub fn toggle_all(&mut self) {
        let all: BTreeSet<_> = self.visible.iter().cloned().collect();
        self.selected = if self.selected == all { BTreeSet::new() } else { all };
    }

    /// Deselects every secret.
    pub fn clear_selection(&mut self) {
        self.selected.clear();
    }

    /// Returns the rows that match the filter, as lines of CSV.
    pub fn csv(&self, cx: &ScreenContext) -> Vec<String> {
        csv::secrets(self.view(cx), &self.visible_secrets().collect::<Vec<_>>())
    }

    fn visible_secrets(&self) -> impl Iterator<Item = &CatalogSecret> {
        self.visible.iter().filter_map(|name| self.catalog.get(name))
    }

    fn view(&self, cx: &ScreenContext) -> CatalogView<'_> {
        let now = cx.settings.clock.now();
        CatalogView { catalog: &self.catalog, now, max_age: cx.settings.max_age }
    }

    /// Describes the current secret, and what could not be read or searched.
    pub fn details(&self, services: &[Service], cx: &ScreenContext) -> Vec<view::Line> {
        let view = self.view(cx);
        let mut lines = Vec::new();
        if let LoadState::Failed(problem) = &self.state {
            lines.extend(view::Line::from_problem(problem, Surface::Tui));
        }
        if let Some(secret) = self.current() {
            lines.extend(describe_secret(view, secret, services));
            lines.push(view::Line::blank());
        }
        lines.extend(view.notes());
        lines
    }

    /// Draws the list, and the details of the current secret beside or under it.
    pub fn draw(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        services: &[Service],
        cx: &ScreenContext,
    ) {
        let [list, details] = if area.width >= WIDE_SCREEN {
            panels_side_by_side(area, area.width * 3 / 5)
        } else {
            stack_panels(area, area.height - area.height / 3)
        };
        let view = self.view(cx);
        let mut title = format!("Secrets: {}", view.describe_counts(self.visible_secrets()));
        title += &describe_selection(self.selected.len(), self.hidden_count());
        let inside = panel(frame, list, &self.filter.append_to_title(&title));
        let details_title = self.current().map_or("Details", |secret| secret.name.as_str());
        draw_details(frame, details, details_title, &self.details(services, cx));

        let available = usize::from(inside.width) - DECORATION_WIDTH - AGE_WIDTH;
        let name_width = available * 11 / 20;
        let column = |title: &str, order| {
            if self.sort_order == order { format!("{title}↓") } else { title.into() }
        };
        let heading = format!(
            "  {}  {}{}",
            fit(&column("NAME", SortOrder::Name), name_width),
            fit(&column("VALUE AGE", SortOrder::Age), AGE_WIDTH),
            column("USED BY", SortOrder::Uses),
        );
        let view = CatalogView { catalog: &self.catalog, now: view.now, max_age: view.max_age };
        let is_searching = self.is_loading() && self.catalog.coverage().is_none();
        self.cursor.draw(frame, inside, &heading, self.visible.len(), |row| {
            let name = &self.visible[row];
            let Some(secret) = view.catalog.get(name) else { return Vec::new() };
            let marker = if self.selected.contains(name) { "● " } else { "  " };
            let age_style = if view.is_too_old(secret) { WARNING } else { PLAIN };
            let readers_width = available - name_width;
            let used_by =
                if is_searching { "…".into() } else { used_by(view, secret, readers_width) };
            let has_readers = view.catalog.uses(name).is_some_and(|uses| !uses.is_empty());
            let readers_style = if has_readers { PLAIN } else { DIM };
            vec![
                Span::styled(marker, ACCENT),
                Span::raw(fit(name.as_str(), name_width) + "  "),
                Span::styled(fit(&view.age(secret), AGE_WIDTH), age_style),
                Span::styled(fit(&used_by, readers_width), readers_style),
            ]
        });
    }
}

/// Says what uses `secret`. If that needs more than `width` columns, only one reader is named.
fn used_by(view: CatalogView, secret: &CatalogSecret, width: usize) -> String {
    let text = view.used_by(secret);
    let readers = view.reader_names(secret);
    match readers.first() {
        Some(first) if readers.len() > 1 && text.len() > width => {
            format!("{first} and {} more", readers.len() - 1)
        }
        Some(_) | None => text,
    }
}
