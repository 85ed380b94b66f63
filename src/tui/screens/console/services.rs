//! The Services view: every service of the region, from which the editor opens.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Action, ConsoleScreen};
use crate::context::Context;
use crate::domain::text::count;
use crate::domain::{Controller, Problem, Service};
use crate::tui::feed::Feed;
use crate::tui::keys::{Bindings, Key, NOT_IN_FOOTER};
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::editor::EditorScreen;
use crate::tui::screens::reports::open_inspection;
use crate::tui::widgets::Filter;
use crate::view::{Line, Row, Table, Tone};

const POLL_INTERVAL: Duration = Duration::from_secs(15);
/// How many clusters are listed at the same time.
const CONCURRENT_CLUSTERS: usize = 4;
/// How many of a service's latest events its details show.
const EVENT_COUNT: usize = 3;

/// Starts to list the services of every cluster, again and again.
pub fn poll(context: &Context) -> Feed<Result<Vec<Service>, Problem>> {
    let context = context.clone();
    Feed::every(POLL_INTERVAL, move || list_services(context.clone()))
}

async fn list_services(context: Context) -> Result<Vec<Service>, Problem> {
    let in_cluster = |cluster: String| {
        let context = context.clone();
        async move { context.active_services(&cluster).await }
    };
    let clusters = stream::iter(context.clusters().await?);
    let mut services: Vec<_> =
        clusters.map(in_cluster).buffered(CONCURRENT_CLUSTERS).try_concat().await?;
    services.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(services)
}

impl ConsoleScreen {
    /// Replaces the rows of the Services view.
    pub(super) fn show_services(&mut self, services: Vec<Service>, context: &Context) {
        let table = Table {
            title: format!("Services: {}", services.len()),
            heading: &["SERVICE", "RUNNING", "REVISION"],
            rows: services.iter().map(|service| service_row(service, context)).collect(),
            notes: Vec::new(),
        };
        self.services.replace(table, services);
    }

    /// Binds the keys that currently work in the Services view.
    pub(super) fn bind_service_keys(&self, keys: &mut Bindings<Action>) {
        if !self.services.chosen().is_empty() {
            let description = "Rotate, rename, add or remove the secrets of these services";
            keys.bind(Key::Enter, Self::edit_services, "edit secrets", description);
            let description = "Select this row, to change several services in one rotation";
            keys.bind(Key::Select, Self::select_service, "select", description);
            let description = "Show this service's secrets and what else uses them";
            keys.bind(Key::Inspect, Self::inspect_service, "inspect", description);
            let description = "Select all listed rows";
            keys.bind(Key::SelectAll, Self::select_all_services, NOT_IN_FOOTER, description);
        }
        keys.list([Filter::KEY_HELP]);
    }

    fn edit_services(&mut self, cx: &ScreenContext) -> AppRequest {
        let chosen = self.services.chosen().into_iter().map(|service| service.id.clone());
        EditorScreen::open(cx.context, chosen.collect())
    }

    fn inspect_service(&mut self, cx: &ScreenContext) -> AppRequest {
        let current = self.services.current();
        current.map_or(AppRequest::Nothing, |it| open_inspection(it.id.clone(), cx.context))
    }

    fn select_service(&mut self, _cx: &ScreenContext) -> AppRequest {
        self.services.toggle_selection();
        AppRequest::Nothing
    }

    fn select_all_services(&mut self, _cx: &ScreenContext) -> AppRequest {
        self.services.toggle_all();
        AppRequest::Nothing
    }

    /// Returns the first line of advice in the Services view.
    pub(super) fn service_advice(&self) -> Line {
        match (self.services.items(), self.services.chosen().len()) {
            (None, _) => Tone::Plain.line("Listing the services of every cluster…"),
            (Some([]), _) => Tone::Warning
                .line("No services were found. Check the account and region in the header."),
            (_, 0) => Tone::Warning.line("No service matches the filter."),
            (_, 1) => Tone::Plain.line("Choose the services whose secrets you want to change."),
            (_, selected) => {
                let services = count(selected, "service");
                Tone::Plain.line(format!("{services} selected. They are changed in one rotation."))
            }
        }
    }
}

fn service_row(service: &Service, context: &Context) -> Row {
    let revision = match (&service.controller, service.primary()) {
        (Controller::Other(controller), _) => format!("cannot be rotated: {controller}"),
        (_, Some(primary)) if service.is_deploying() => format!("{} (deploying)", primary.revision),
        (_, Some(primary)) => primary.revision.to_string(),
        (_, None) => String::new(),
    };
    let tone = match service.running {
        running if running >= service.desired => Tone::Plain,
        0 => Tone::Bad,
        _ => Tone::Warning,
    };
    let tasks = count(service.desired, "task");
    let mut details =
        vec![tone.line(format!("{}: {} of {tasks} running", service.id, service.running))];
    for event in service.events.iter().take(EVENT_COUNT) {
        let time = event.at.strftime("%Y-%m-%d %H:%M UTC");
        details
            .push(Tone::Quiet.line(format!("{time} {}", context.aws.mask.apply(&event.message))));
    }
    let running = format!("{}/{}", service.running, service.desired);
    Row { tone, cells: vec![service.id.to_string(), running, revision], details }
}
