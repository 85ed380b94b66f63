//! The Rotations view: the unfinished rotations of the state store, and then the finished ones.

use std::time::Duration;

use jiff::Timestamp;

use super::tabs::View;
use super::{Action, ConsoleScreen};
use crate::context::Context;
use crate::domain::text::{format_age, list};
use crate::domain::{Problem, SecretName};
use crate::exec::GoalRequest;
use crate::machine::{Goal, Rotation, Step};
use crate::store::JournalSummary;
use crate::tui::dialog::Dialog;
use crate::tui::feed::Feed;
use crate::tui::keys::{Bindings, Key};
use crate::tui::live_impact::LiveImpact;
use crate::tui::screen::{AppRequest, Hint, ScreenContext};
use crate::tui::screens::follow::FollowScreen;
use crate::tui::screens::lock_and_open;
use crate::tui::screens::reports::open_report;
use crate::tui::screens::rotation::RotationScreen;
use crate::tui::widgets::Filter;
use crate::view::{Line, Row, StatusSummary, Surface, Table, Tone};

const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Starts to list the rotations, again and again.
pub fn poll(context: &Context) -> Feed<Result<Vec<JournalSummary>, Problem>> {
    let store = context.store.clone();
    Feed::every(POLL_INTERVAL, move || {
        let store = store.clone();
        async move { store.list().await }
    })
}

/// Returns the request that opens `journal`: read-only if it cannot be locked, and otherwise with
/// the dialog that confirms `request`.
pub fn open_journal(
    journal: &JournalSummary,
    request: Option<GoalRequest>,
    cx: &ScreenContext,
) -> AppRequest {
    match &journal.rotation {
        Err(problem) => AppRequest::show_notice(Dialog::problem(problem)),
        Ok(rotation) if journal.lock_holder.is_some() || cx.settings.read_only => {
            let screen = FollowScreen::new(rotation, journal.lock_holder.clone(), cx.context);
            AppRequest::ReplaceAll(Box::new(screen))
        }
        Ok(_) => lock_and_open(&journal.id, cx.context, |session, context| {
            RotationScreen::open(session, request, context)
        }),
    }
}

impl ConsoleScreen {
    /// Replaces the rows of the Rotations view.
    pub(super) fn show_journals(&mut self, mut journals: Vec<JournalSummary>, context: &Context) {
        journals.sort_by_key(|journal| !journal.is_unfinished());
        let now = context.clock.now();
        let table = Table {
            title: format!("Rotations: {}", journals.len()),
            heading: &["ID", "STATE", "SECRETS", "NOTE", "SERVICES", "CHANGED"],
            rows: journals.iter().map(|journal| journal_row(journal, now)).collect(),
            notes: Vec::new(),
        };
        self.rotations.replace(table, journals);
        self.follow_current_rotation(context);
    }

    /// Returns the rotation under the cursor, if its journal can be read.
    pub(super) fn current_rotation(&self) -> Option<&Rotation> {
        self.rotations.current()?.rotation.as_ref().ok()
    }

    /// Returns the rotation that the banner is about: the current one if it is unfinished, or else
    /// the first that is.
    fn rotation_in_banner(&self) -> Option<&Rotation> {
        let journals = self.rotations.current().into_iter().chain(self.rotations.items()?);
        let mut unfinished = journals.filter(|journal| journal.is_unfinished());
        let rotation = unfinished.find_map(|journal| journal.rotation.as_ref().ok());
        rotation.filter(|_| self.tabs.current == View::Rotations)
    }

    /// Polls the services of the rotation that the banner is about, and no others.
    pub(super) fn follow_current_rotation(&mut self, context: &Context) {
        let rotation = self.rotation_in_banner();
        let is_followed = |(id, impact): &(String, LiveImpact)| {
            rotation.is_some_and(|rotation| rotation.id() == id && impact.covers(rotation))
        };
        if !self.impact.as_ref().is_some_and(is_followed) {
            self.impact = rotation.map(|it| (it.id().into(), LiveImpact::new(context, it)));
        }
    }

    /// Returns the banner, which names its rotation.
    pub(super) fn rotation_banner(&self, cx: &ScreenContext) -> Option<(Line, Option<Hint>)> {
        let (rotation, (_, impact)) = (self.rotation_in_banner()?, self.impact.as_ref()?);
        let (mut line, hint) = impact.banner(rotation, cx.settings.clock.now())?;
        line.text = format!("{}: {}", rotation.id(), line.text);
        let is_current = self.current_rotation().is_some_and(|it| it.id() == rotation.id());
        Some((line, hint.filter(|_| is_current)))
    }

    /// Binds the keys that currently work in the Rotations view.
    pub(super) fn bind_rotation_keys(&self, keys: &mut Bindings<Action>, cx: &ScreenContext) {
        if let Some(journal) = self.rotations.current() {
            keys.bind(Key::Enter, Self::open_rotation, "open", "Open this rotation");
            let can_change = !cx.settings.read_only && journal.lock_holder.is_none();
            if let Ok(rotation) = &journal.rotation {
                if can_change && rotation.next_step_to_undo().is_some() {
                    let description = "Roll back this rotation (asks first)";
                    keys.bind(Key::RollBack, Self::roll_back, "roll back", description);
                }
                keys.bind(Key::Report, Self::show_report, "report", "Read this rotation's report");
                if can_change && rotation.has_something_to_purge() {
                    let description = "Permanently delete this rotation's trash (asks first)";
                    keys.bind(Key::Purge, Self::purge, "purge trash", description);
                }
            }
        }
        if self.rotation_banner(cx).is_some_and(|(_, hint)| hint.is_some()) {
            keys.put_first(Key::RollBack);
        }
        keys.list([Filter::KEY_HELP]);
    }

    fn open_rotation(&mut self, cx: &ScreenContext) -> AppRequest {
        self.rotations.current().map_or(AppRequest::Nothing, |it| open_journal(it, None, cx))
    }

    fn roll_back(&mut self, cx: &ScreenContext) -> AppRequest {
        let request = Some(Goal::roll_back_to(Step::Create).into());
        self.rotations.current().map_or(AppRequest::Nothing, |it| open_journal(it, request, cx))
    }

    fn purge(&mut self, cx: &ScreenContext) -> AppRequest {
        let Some(journal) = self.rotations.current() else { return AppRequest::Nothing };
        lock_and_open(&journal.id, cx.context, RotationScreen::open_for_purge)
    }

    fn show_report(&mut self, cx: &ScreenContext) -> AppRequest {
        let Some(journal) = self.rotations.current() else { return AppRequest::Nothing };
        open_report(&journal.id, journal.lock_holder.is_some(), cx)
    }

    /// Returns the status of the current rotation, and the most important other fact about it.
    pub(super) fn rotation_advice(&self, cx: &ScreenContext) -> [Line; 2] {
        let Some(journal) = self.rotations.current() else {
            let is_empty = self.rotations.items().is_some_and(<[_]>::is_empty);
            let text =
                if is_empty { "There are no rotations yet." } else { "No rotation matches." };
            return [
                Tone::Plain.line(text),
                Tone::Quiet.line("Start one from Secrets or Services."),
            ];
        };
        let rotation = match &journal.rotation {
            Ok(rotation) => rotation,
            Err(problem) => {
                let cause = Tone::Quiet.line(problem.cause.clone().unwrap_or_default());
                return [Tone::Bad.line("This rotation's journal cannot be read."), cause];
            }
        };
        let impact = self.impact.as_ref().filter(|(id, _)| id == rotation.id());
        let status = StatusSummary::new(rotation, journal.lock_holder.is_some())
            .with_health(impact.and_then(|(_, impact)| impact.health()));
        let account = &rotation.header.account;
        let detail = if let Some(holder) = &journal.lock_holder {
            Tone::Warning.line(format!("Locked by {holder} (process {}).", holder.pid))
        } else if account != cx.context.account() {
            Tone::Warning.line(format!("This rotation belongs to account {account}."))
        } else if rotation.has_overdue_trash(cx.settings.clock.now()) {
            Tone::Warning.line("Its trash is older than the retention period.")
        } else {
            Tone::Quiet.line(status.safety())
        };
        [status.headline(), detail]
    }

    /// Returns the hint for the second line of [`ConsoleScreen::rotation_advice`].
    pub(super) fn rotation_hint(&self, cx: &ScreenContext) -> Option<Hint> {
        let rotation = self.current_rotation()?;
        if self.rotations.current()?.lock_holder.is_some() {
            return Some(Hint { key: Key::Enter, text: "Press Enter to view it." });
        }
        let should_purge = rotation.header.account == *cx.context.account()
            && rotation.has_overdue_trash(cx.settings.clock.now());
        should_purge.then_some(Hint { key: Key::Purge, text: "Press P to purge it." })
    }
}

fn journal_row(journal: &JournalSummary, now: Timestamp) -> Row {
    let id = journal.id.clone();
    let rotation = match &journal.rotation {
        Ok(rotation) => rotation,
        Err(problem) => {
            let details = Line::from_problem(problem, Surface::Dialog);
            return Row { tone: Tone::Bad, cells: vec![id, "unreadable".into()], details };
        }
    };
    let status = StatusSummary::new(rotation, journal.lock_holder.is_some());
    let scope = &rotation.header.scope;
    let changed = scope.changes.iter().map(|change| change.old.as_ref().unwrap_or(&change.new));
    let mut secrets: Vec<_> = changed.chain(&scope.to_clean_up).map(SecretName::as_str).collect();
    secrets.sort_unstable();
    secrets.dedup();
    let latest_note = rotation.note().map(|(_, text)| text);
    let note = latest_note.or(rotation.header.plan.note.as_ref()).cloned().unwrap_or_default();

    let waiting = status.waiting_for(now);
    let summary =
        if waiting.is_empty() { scope.title() } else { format!("{}: {waiting}", scope.title()) };
    let mut details = vec![Tone::Heading.line(summary)];
    details.extend(status.lines(Surface::Dialog).into_iter().skip(1));
    details
        .push(Tone::Quiet.line(status.describe_last_activity(journal.lock_holder.as_ref(), now)));
    details.extend(Line::labelled("Names", secrets.iter().copied()));

    let age = format!("{} ago", format_age(rotation.changed_at(), now));
    let cells = vec![id, status.state.as_str().into(), list(secrets), note, scope.title(), age];
    Row { tone: status.headline().tone, cells, details }
}
