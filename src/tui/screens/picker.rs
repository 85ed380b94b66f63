//! The screen for choosing a cluster, and then for choosing one of its services.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::prelude::*;

use super::editor::EditorScreen;
use super::{NOTHING_CHANGES_YET, findings};
use crate::context::Context;
use crate::domain::{Controller, Problem, Service, ServiceRef};
use crate::tui::keys::{self, Bindings, InputMode, KeyHelp};
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext};
use crate::tui::theme::DIM;
use crate::tui::widgets::{Cursor, Filter, fit, panel};
use crate::view::{self, Tone};

const MIN_NAME_WIDTH: usize = 16;

/// A filterable list of clusters, or of the services in one cluster.
pub struct PickerScreen {
    /// The cluster whose services are listed, or `None` if clusters are listed.
    cluster: Option<String>,
    items: Vec<PickerItem>,
    /// The indices of the items that match the filter, in display order.
    visible: Vec<usize>,
    filter: Filter,
    cursor: Cursor,
}

struct PickerItem {
    name: String,
    /// The text of the columns after the name.
    details: String,
}

#[derive(Clone)]
enum PickerAction {
    Choose,
    /// Audits the current cluster, or inspects the current service.
    Examine,
    /// Only listed for the footer and the help. The filter handles its key itself.
    Filter,
    Back,
}

impl PickerScreen {
    /// Lists the clusters in the region.
    pub async fn clusters(context: &Context) -> Result<Self, Problem> {
        let names = context.clusters().await?;
        let items = names.into_iter().map(|name| PickerItem { name, details: String::new() });
        Ok(Self::new(None, items.collect()))
    }

    async fn services(context: &Context, cluster: String) -> Result<Self, Problem> {
        let services = context.active_services(&cluster).await?;
        let items = services.iter().map(service_item).collect();
        Ok(Self::new(Some(cluster), items))
    }

    fn new(cluster: Option<String>, items: Vec<PickerItem>) -> Self {
        let visible = (0..items.len()).collect();
        Self { cluster, items, visible, filter: Filter::default(), cursor: Cursor::default() }
    }

    fn current_name(&self) -> Option<String> {
        let index = *self.visible.get(self.cursor.row)?;
        Some(self.items[index].name.clone())
    }

    fn apply_filter(&mut self) {
        let names = self.items.iter().map(|item| item.name.as_str());
        self.visible = self.filter.matching_indices(names);
        self.cursor = Cursor::default();
    }

    fn bindings(&self) -> Bindings<PickerAction> {
        let mut keys = Bindings::default();
        keys.key(KeyCode::Enter, PickerAction::Choose, "choose", "Choose the current row");
        if self.cluster.is_some() {
            let description = "Show this service's secrets and what else uses them";
            keys.letter('i', PickerAction::Examine, "inspect", description);
        } else {
            let description = "Audit this cluster's secrets (read-only)";
            keys.letter('a', PickerAction::Examine, "audit", description);
        }
        keys.letter('/', PickerAction::Filter, "filter", "Filter by name (fuzzy match)");
        keys.back(PickerAction::Back);
        keys
    }

    fn run_action(&self, action: PickerAction, cx: &ScreenContext) -> AppRequest {
        match action {
            PickerAction::Choose => self.choose_current_row(cx.context.clone()),
            PickerAction::Examine => match (self.cluster.clone(), self.current_name()) {
                (None, cluster) => findings::open_audit(cluster, cx),
                (Some(cluster), Some(name)) => {
                    findings::open_inspection(ServiceRef { cluster, name }, cx)
                }
                (Some(_), None) => AppRequest::Nothing,
            },
            PickerAction::Filter => AppRequest::Nothing,
            PickerAction::Back => AppRequest::Back,
        }
    }

    fn choose_current_row(&self, context: Context) -> AppRequest {
        let Some(name) = self.current_name() else {
            return AppRequest::Nothing;
        };
        match self.cluster.clone() {
            None => AppRequest::load("Listing services", async move {
                Ok(AppRequest::Push(Box::new(Self::services(&context, name).await?)))
            }),
            Some(cluster) => AppRequest::load("Listing the service's secrets", async move {
                let editor = EditorScreen::open(&context, &ServiceRef { cluster, name }).await?;
                Ok(AppRequest::Push(Box::new(editor)))
            }),
        }
    }
}

fn service_item(service: &Service) -> PickerItem {
    let revision = match (&service.controller, service.primary()) {
        (Controller::Other(controller), _) => format!("cannot be rotated: {controller}"),
        (_, Some(primary)) if service.is_deploying() => format!("{} (deploying)", primary.revision),
        (_, Some(primary)) => primary.revision.to_string(),
        (_, None) => String::new(),
    };
    let tasks = format!("{}/{}", service.running, service.desired);
    PickerItem { name: service.id.name.clone(), details: format!("{tasks:<10}{revision}") }
}

impl Screen for PickerScreen {
    fn title(&self) -> String {
        self.cluster.clone().unwrap_or_else(|| "New rotation".into())
    }

    fn advice(&self, _cx: &ScreenContext) -> [view::Line; 2] {
        let noun = if self.cluster.is_some() { "service" } else { "cluster" };
        let next = if self.items.is_empty() {
            Tone::Warning
                .line(format!("No {noun}s were found. Check the account and region in the header."))
        } else if self.visible.is_empty() {
            Tone::Warning.line(format!("No {noun} matches the filter."))
        } else {
            Tone::Plain
                .line(format!("Choose the {noun} whose secrets you want to rotate or rename."))
        };
        [next, Tone::Quiet.line(NOTHING_CHANGES_YET)]
    }

    fn hints(&self, _cx: &ScreenContext) -> [Option<Hint>; 2] {
        if self.visible.is_empty() && !self.items.is_empty() {
            [Some(Hint { key: KeyCode::Esc, text: "Press Esc to clear it." }), None]
        } else {
            [None, None]
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _cx: &ScreenContext) {
        let lists_services = self.cluster.is_some();
        let title = if lists_services { "Services" } else { "Clusters" };
        let details_heading = if lists_services { "TASKS     REVISION" } else { "" };
        let reserved_width = if lists_services { 42 } else { 4 };

        let inside = panel(frame, area, &self.filter.append_to_title(title));
        let longest_name = self.items.iter().map(|item| item.name.len()).max().unwrap_or(0);
        let name_width =
            longest_name.max(MIN_NAME_WIDTH).min(usize::from(inside.width) - reserved_width);
        let heading = format!("{}  {details_heading}", fit("NAME", name_width));
        self.cursor.draw(frame, inside, &heading, self.visible.len(), |row| {
            let item = &self.items[self.visible[row]];
            vec![Span::raw(fit(&item.name, name_width) + "  "), Span::styled(&item.details, DIM)]
        });
    }

    fn key_help(&self) -> Vec<KeyHelp> {
        self.bindings().help()
    }

    fn input_mode(&self) -> InputMode {
        self.filter.input_mode()
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if self.filter.handle_key(key) {
            self.apply_filter();
        } else if let Some(rows) = keys::scroll_distance(key) {
            self.cursor.move_by(rows, self.visible.len());
        } else if let Some(action) = self.bindings().action_for(key) {
            return self.run_action(action, cx);
        }
        AppRequest::Nothing
    }

    fn handle_paste(&mut self, text: &str) {
        self.filter.handle_paste(text);
        self.apply_filter();
    }
}
