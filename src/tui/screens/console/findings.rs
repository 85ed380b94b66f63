//! The Findings view: the results of an audit, each of which Enter starts to fix.

use super::new_rotation::Urgency;
use super::rotations::open_journal;
use super::tabs::View;
use super::{Action, ConsoleScreen};
use crate::context::Context;
use crate::domain::{Cleanup, Plan, Problem, SecretName, ServiceRef, ValueSource};
use crate::exec::GoalRequest;
use crate::machine::{Goal, Step};
use crate::plan::EnteredValues;
use crate::query::{Audit, AuditScope, FixCommand};
use crate::tui::dialog::Dialog;
use crate::tui::feed::Feed;
use crate::tui::keys::{Bindings, Key};
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::lock_and_open;
use crate::tui::screens::review::ReviewScreen;
use crate::tui::screens::rotation::RotationScreen;
use crate::tui::widgets::{Filter, spinner};
use crate::view::{Line, Tone, describe_audit, progress_bar};

impl ConsoleScreen {
    /// Starts an audit of the whole region.
    pub(super) fn start_audit(&mut self, cx: &ScreenContext) {
        let context = cx.context.clone();
        let regions = context.defaults.cleanup.regions.clone();
        let scope = AuditScope { regions, max_age: cx.settings.max_age, ..AuditScope::default() };
        self.audit = Feed::once(async move { context.audit(&scope).await });
    }

    /// Replaces the rows of the Findings view.
    pub(super) fn show_audit(&mut self, result: Result<Audit, Problem>, cx: &ScreenContext) {
        self.audit = Feed::default();
        match result {
            Ok(audit) => {
                let table = describe_audit(&audit, cx.context.account(), &cx.settings.commands);
                self.findings.replace(table, audit.findings);
            }
            Err(problem) => self.findings.show_problem(&problem),
        }
    }

    /// Binds the keys that currently work in the Findings view.
    pub(super) fn bind_finding_keys(&self, keys: &mut Bindings<Action>) {
        if self.findings.current().is_some() {
            let description = "Start to fix this finding (asks before any change)";
            keys.bind(Key::Enter, Self::fix_finding, "fix", description);
            let details: Action = |console, _| console.ask(console.findings.details_dialog());
            keys.bind(Key::Inspect, details, "details", "Show all details of this finding");
        }
        keys.list([Filter::KEY_HELP]);
    }

    /// Returns the first line of advice in the Findings view.
    pub(super) fn finding_advice(&self, cx: &ScreenContext) -> Line {
        if self.audit.is_running() {
            let spinner = spinner(cx.settings.clock.now());
            let progress = progress_bar(&cx.context.progress);
            return Tone::Plain.line(format!("{spinner} Auditing the region…{progress}"));
        }
        match self.findings.items() {
            None => Tone::Bad.line("The audit failed. To run it again, press Ctrl-R."),
            Some([]) => Tone::Good.line("The audit found nothing."),
            Some(_) => Tone::Plain.line("Choose a finding to fix. The audit reads no values."),
        }
    }

    fn fix_finding(&mut self, cx: &ScreenContext) -> AppRequest {
        let Some(finding) = self.findings.current() else { return AppRequest::Nothing };
        match &finding.fix {
            FixCommand::ShowStatus { rotation_id } | FixCommand::Resume { rotation_id } => {
                self.open_by_id(rotation_id, None, cx)
            }
            FixCommand::RestoreDeletedSecrets { rotation_id } => {
                self.open_by_id(rotation_id, Some(Goal::roll_back_to(Step::Delete).into()), cx)
            }
            FixCommand::DeleteOldSecrets { rotation_id } if !cx.settings.read_only => {
                lock_and_open(rotation_id, cx.context, |session, context| {
                    let retained = session.rotation().cleanup().clone();
                    let cleanup = Cleanup { retain_all: false, retain: [].into(), ..retained };
                    let goal = Goal::through(Step::Watch);
                    let request = GoalRequest { cleanup: Some(cleanup), ..goal.into() };
                    RotationScreen::open(session, Some(request), context)
                })
            }
            FixCommand::PurgeTrash { rotation_id } if !cx.settings.read_only => {
                lock_and_open(rotation_id, cx.context, RotationScreen::open_for_purge)
            }
            FixCommand::UpdateReferences { service, references, is_emergency } => {
                review_fix(service, cx, |plan| {
                    plan.emergency |= is_emergency;
                    for (variable, name) in references {
                        plan.entry(variable).existing_secret = Some(name.clone());
                    }
                })
            }
            FixCommand::ReplaceMissingSecrets { service, variables } => {
                review_fix(service, cx, |plan| {
                    plan.emergency = true;
                    for variable in variables {
                        plan.entry(variable).value = Some(ValueSource::Prompt);
                    }
                })
            }
            FixCommand::MoveToSecret { service, variable } => review_fix(service, cx, |plan| {
                plan.entry(variable).value = Some(ValueSource::PlainText);
            }),
            FixCommand::Rotate { name } => {
                self.ask_how_to_rotate(vec![name.clone().into()], Urgency::Routine, cx)
            }
            FixCommand::Sweep { name } => open_sweep(vec![name.clone()], cx.context),
            FixCommand::ListReaders { secrets }
                if !secrets.iter().any(|it| it.starts_with("arn:")) =>
            {
                self.secrets.set_filter(&secrets.join(","), cx.settings.clock.now());
                self.switch_to(View::Secrets, cx)
            }
            fix => {
                let command = cx.settings.commands.for_fix(fix, cx.context.account());
                let lines = vec![
                    Tone::Plain.line(&finding.detail),
                    Line::blank(),
                    Tone::Plain.line("Run this in a shell. Words in capitals are placeholders:"),
                    Tone::Heading.line(&command),
                ];
                AppRequest::show_notice(Dialog::copyable(&finding.subject, lines, command))
            }
        }
    }

    fn open_by_id(&self, id: &str, request: Option<GoalRequest>, cx: &ScreenContext) -> AppRequest {
        let mut journals = self.rotations.items().unwrap_or_default().iter();
        match journals.find(|journal| journal.id == id) {
            Some(journal) => open_journal(journal, request, cx),
            // It was started after the list of rotations was read.
            None => Self::open(cx.context, Some(id.into())),
        }
    }
}

/// Returns the request that reviews the plan for `service` that `edit` makes from the defaults.
fn review_fix(
    service: &ServiceRef,
    cx: &ScreenContext,
    edit: impl FnOnce(&mut Plan),
) -> AppRequest {
    let mut plan = Plan { services: vec![service.clone()], ..Plan::clone(&cx.context.defaults) };
    edit(&mut plan);
    ReviewScreen::open_plan(plan, EnteredValues::new(), cx)
}

/// Returns the request that reviews deleting the orphans called `names`, or all of them if none is.
pub fn open_sweep(names: Vec<SecretName>, context: &Context) -> AppRequest {
    let context = context.clone();
    AppRequest::load("Searching for orphans", async move {
        let cleanup = context.defaults.cleanup.for_sweep();
        Ok(match context.propose_sweep(&names, cleanup).await? {
            Some(proposal) => AppRequest::Push(Box::new(ReviewScreen::new(proposal))),
            None => {
                let lines = vec![Tone::Plain.line("There is no orphan that can be deleted yet.")];
                AppRequest::show_notice(Dialog::notice("Nothing to sweep", lines))
            }
        })
    })
}
