//! The console: four lists of what is in the account, from which every job starts.
//!
//! Each list has a module with its rows and its keys. `commands` has the palette's commands, and
//! `new_rotation` the dialogs that lead from a secret to the review of a plan.

mod commands;
mod findings;
mod new_rotation;
mod rotations;
mod secret_details;
mod secret_list;
mod secrets;
mod services;
mod tabs;

use crossterm::event::KeyEvent;
use futures::future::BoxFuture;
use ratatui::prelude::*;

use self::commands::ConsoleCommand;
use self::new_rotation::SecretPrompt;
use self::secret_list::SecretList;
use self::tabs::{Tabs, View};
use super::NOTHING_CHANGES_YET;
use super::files::save_csv;
use crate::context::Context;
use crate::domain::{Problem, Service};
use crate::query::{Audit, Finding};
use crate::store::JournalSummary;
use crate::tui::dialog::{Dialog, HasDialog, Reply};
use crate::tui::feed::Feed;
use crate::tui::keys::{Bindings, InputMode, Key, KeyHelp, NOT_IN_FOOTER};
use crate::tui::live_impact::LiveImpact;
use crate::tui::palette::Command;
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext};
use crate::tui::table_view::TableView;
use crate::view::{self, Tone};

/// Shows the secrets, the services, the rotations or the findings of an audit.
pub struct ConsoleScreen {
    tabs: Tabs,
    secrets: SecretList,
    services: TableView<Service>,
    rotations: TableView<JournalSummary>,
    findings: TableView<Finding>,
    service_polls: Feed<Result<Vec<Service>, Problem>>,
    journal_polls: Feed<Result<Vec<JournalSummary>, Problem>>,
    audit: Feed<Result<Audit, Problem>>,
    /// The ID of the rotation that the banner is about, and the health of its services.
    impact: Option<(String, LiveImpact)>,
    dialog: Option<Dialog<ConsolePrompt>>,
}

/// What a key does in the console.
type Action = fn(&mut ConsoleScreen, &ScreenContext) -> AppRequest;

/// What a dialog in the console asks for.
#[derive(Clone)]
pub enum ConsolePrompt {
    /// A detail of a new rotation.
    Secret(SecretPrompt),
    /// The argument of a command.
    Argument(ConsoleCommand),
    /// The name of the file for the listed secrets.
    CsvPath,
}

impl ConsoleScreen {
    /// Returns the request that opens the console. It shows the rotations if one is unfinished, or
    /// if the operator comes from the one called `last_rotation`.
    pub fn open(context: &Context, last_rotation: Option<String>) -> AppRequest {
        let context = context.clone();
        AppRequest::load("Loading rotations", async move {
            // A rotation that was just closed would otherwise still be listed as locked.
            context.store.close().await;
            let journals = context.store.list().await?;
            let needs_attention = journals.iter().any(JournalSummary::is_unfinished);
            let mut console = Self::new();
            console.show_journals(journals, &context);
            if let Some(id) = &last_rotation {
                console.rotations.move_to(id);
            }
            let shows_rotations = needs_attention || last_rotation.is_some();
            console.show(if shows_rotations { View::Rotations } else { View::Secrets }, &context);
            Ok(AppRequest::ReplaceAll(Box::new(console)))
        })
    }

    fn new() -> Self {
        Self {
            tabs: Tabs::default(),
            secrets: SecretList::default(),
            services: TableView::new("Services"),
            rotations: TableView::new("Rotations"),
            findings: TableView::new("Audit"),
            service_polls: Feed::default(),
            journal_polls: Feed::default(),
            audit: Feed::default(),
            impact: None,
            dialog: None,
        }
    }

    /// Switches to `view`, and polls only what that view shows.
    fn show(&mut self, view: View, context: &Context) {
        self.tabs.current = view;
        self.service_polls = Feed::default();
        self.journal_polls = Feed::default();
        match view {
            View::Secrets if !self.secrets.has_started() => self.secrets.load(context),
            // The details of a secret say how many tasks its services run.
            View::Secrets if self.secrets.is_loading() => {}
            View::Secrets | View::Services => self.service_polls = services::poll(context),
            View::Rotations => self.journal_polls = rotations::poll(context),
            View::Findings => {}
        }
        self.follow_current_rotation(context);
    }

    fn switch_to(&mut self, view: View, cx: &ScreenContext) -> AppRequest {
        self.show(view, cx.context);
        if view == View::Findings && self.findings.items().is_none() && !self.audit.is_running() {
            self.start_audit(cx);
        }
        AppRequest::Nothing
    }

    fn refresh(&mut self, cx: &ScreenContext) -> AppRequest {
        match self.tabs.current {
            View::Secrets => self.secrets.load(cx.context),
            View::Findings => self.start_audit(cx),
            View::Services | View::Rotations => {}
        }
        self.switch_to(self.tabs.current, cx)
    }

    fn bindings(&self, cx: &ScreenContext) -> Bindings<Action> {
        let mut keys = Bindings::<Action>::default();
        match self.tabs.current {
            View::Secrets => self.bind_secret_keys(&mut keys),
            View::Services => self.bind_service_keys(&mut keys),
            View::Rotations => self.bind_rotation_keys(&mut keys, cx),
            View::Findings => self.bind_finding_keys(&mut keys),
        }
        let next: Action = |console, cx| console.switch_to(console.tabs.current.next(), cx);
        keys.bind(Key::Next, next, "views", "Show the next view (or press 1 to 4)");
        keys.bind(Key::Refresh, Self::refresh, NOT_IN_FOOTER, "Read this list again");
        keys
    }

    fn ask(&mut self, dialog: Dialog<ConsolePrompt>) -> AppRequest {
        self.dialog = Some(dialog);
        AppRequest::Nothing
    }

    /// Returns the number beside each view's name, if it has things that need attention.
    fn attention_counts(&self) -> [usize; 4] {
        let journals = self.rotations.items().unwrap_or_default().iter();
        let findings = self.findings.items().unwrap_or_default().iter();
        let unfinished = journals.filter(|journal| journal.is_unfinished()).count();
        [0, 0, unfinished, findings.filter(|finding| finding.needs_action).count()]
    }
}

impl HasDialog for ConsoleScreen {
    type Prompt = ConsolePrompt;

    fn dialog(&mut self) -> &mut Option<Dialog<ConsolePrompt>> {
        &mut self.dialog
    }

    fn handle_reply(
        &mut self,
        reply: Reply<ConsolePrompt>,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        match reply {
            Reply::Chose(ConsolePrompt::Secret(prompt)) => {
                Ok(self.handle_secret_choice(prompt, cx))
            }
            Reply::Typed(ConsolePrompt::Secret(prompt), text) => {
                self.handle_secret_text(prompt, &text, cx)
            }
            Reply::TypedSecret(ConsolePrompt::Secret(prompt), value) => {
                self.handle_typed_value(prompt, value, cx)
            }
            Reply::Typed(ConsolePrompt::Argument(command), text) => self.run(command, &text, cx),
            Reply::Typed(ConsolePrompt::CsvPath, path) => save_csv(&path, &self.secrets.csv(cx)),
            Reply::Dismissed | Reply::Chose(_) | Reply::TypedSecret(..) => Ok(AppRequest::Nothing),
        }
    }
}

impl Screen for ConsoleScreen {
    fn title(&self) -> String {
        self.tabs.current.name().into()
    }

    fn banner(&self, cx: &ScreenContext) -> Option<(view::Line, Option<Hint>)> {
        self.rotation_banner(cx)
    }

    fn advice(&self, cx: &ScreenContext) -> [view::Line; 2] {
        let first = match self.tabs.current {
            View::Secrets => self.secret_advice(cx),
            View::Services => self.service_advice(),
            View::Rotations => return self.rotation_advice(cx),
            View::Findings => self.finding_advice(cx),
        };
        let is_read_only = cx.settings.read_only;
        let safety =
            if is_read_only { "Read-only: nothing can be changed." } else { NOTHING_CHANGES_YET };
        [first, Tone::Quiet.line(safety)]
    }

    fn hints(&self, cx: &ScreenContext) -> [Option<Hint>; 2] {
        [None, self.rotation_hint(cx).filter(|_| self.tabs.current == View::Rotations)]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let [tabs, body] =
            area.layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]));
        self.tabs.draw(frame, tabs, self.attention_counts());
        match self.tabs.current {
            View::Secrets => {
                self.secrets.draw(frame, body, self.services.items().unwrap_or_default(), cx);
            }
            View::Services => self.services.draw(frame, body),
            View::Rotations => self.rotations.draw(frame, body),
            View::Findings => self.findings.draw(frame, body),
        }
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, area);
        }
    }

    fn key_help(&self, cx: &ScreenContext) -> Vec<KeyHelp> {
        self.bindings(cx).help()
    }

    fn commands(&self) -> Vec<Command> {
        ConsoleCommand::ALL.iter().map(|command| command.help()).collect()
    }

    fn run_command(&mut self, name: &str, argument: &str, cx: &ScreenContext) -> AppRequest {
        self.run_or_ask(name, argument, cx)
    }

    fn text_to_copy(&self) -> Option<String> {
        let lines: Vec<_> = match self.tabs.current {
            View::Secrets => self.secrets.chosen().iter().map(ToString::to_string).collect(),
            View::Services => self.services.chosen().iter().map(|it| it.id.to_string()).collect(),
            View::Rotations => vec![self.rotations.current()?.id.clone()],
            View::Findings => vec![self.findings.current()?.subject.clone()],
        };
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn input_mode(&self) -> InputMode {
        match (&self.dialog, self.tabs.current) {
            (Some(dialog), _) => dialog.input_mode(),
            (None, View::Secrets) => self.secrets.filter.input_mode(),
            (None, View::Services) => self.services.input_mode(),
            (None, View::Rotations) => self.rotations.input_mode(),
            (None, View::Findings) => self.findings.input_mode(),
        }
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(request) = self.pass_key_to_dialog(key, cx) {
            return request;
        }
        let is_handled = match self.tabs.current {
            View::Secrets => self.secrets.handle_key(key, cx.settings.clock.now()),
            View::Services => self.services.handle_key(key),
            View::Rotations => self.rotations.handle_key(key),
            View::Findings => self.findings.handle_key(key),
        };
        if is_handled {
            self.follow_current_rotation(cx.context);
            AppRequest::Nothing
        } else if let Some(view) = View::for_key(key) {
            self.switch_to(view, cx)
        } else {
            let action = self.bindings(cx).action_for(key);
            action.map_or(AppRequest::Nothing, |action| action(self, cx))
        }
    }

    fn handle_paste(&mut self, text: &str, cx: &ScreenContext) {
        match (&mut self.dialog, self.tabs.current) {
            (Some(dialog), _) => dialog.handle_paste(text),
            (None, View::Secrets) => self.secrets.handle_paste(text, cx.settings.clock.now()),
            (None, View::Services) => self.services.handle_paste(text),
            (None, View::Rotations) => self.rotations.handle_paste(text),
            (None, View::Findings) => self.findings.handle_paste(text),
        }
        self.follow_current_rotation(cx.context);
    }

    fn handle_click(&mut self, position: Position, cx: &ScreenContext) {
        if let Some(view) = self.tabs.view_at(position) {
            self.switch_to(view, cx);
            return;
        }
        match self.tabs.current {
            View::Secrets => self.secrets.handle_click(position),
            View::Services => self.services.handle_click(position),
            View::Rotations => self.rotations.handle_click(position),
            View::Findings => self.findings.handle_click(position),
        }
        self.follow_current_rotation(cx.context);
    }

    fn wait_for_update<'a>(&'a mut self, cx: &'a ScreenContext) -> BoxFuture<'a, AppRequest> {
        Box::pin(async move {
            let health_update = async {
                match &mut self.impact {
                    Some((_, impact)) => impact.wait_for_update().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                request = health_update => return request,
                () = self.secrets.wait_for_update(&cx.settings.clock) => {
                    if self.tabs.current == View::Secrets && !self.secrets.is_loading() {
                        self.show(View::Secrets, cx.context);
                    }
                }
                services = self.service_polls.next() => match services {
                    Ok(services) => self.show_services(services, cx.context),
                    Err(problem) => self.services.show_problem(&problem),
                },
                journals = self.journal_polls.next() => match journals {
                    Ok(journals) => self.show_journals(journals, cx.context),
                    Err(problem) => self.rotations.show_problem(&problem),
                },
                audit = self.audit.next() => self.show_audit(audit, cx),
            }
            AppRequest::Nothing
        })
    }

    fn is_animated(&self) -> bool {
        self.secrets.is_loading() || self.audit.is_running() || self.impact.is_some()
    }
}
