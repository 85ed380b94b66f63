//! Moves the other readers of the old secrets to the new ones, when they block the deletion.

use super::RotationScreen;
use super::actions::RotationPrompt;
use crate::context::Context;
use crate::domain::text::{count, list};
use crate::domain::verdict::CheckStatus;
use crate::domain::{CheckName, Problem, Remedy};
use crate::exec::GoalRequest;
use crate::machine::{Goal, Step};
use crate::plan::{ReaderProposal, check_readers_can_join};
use crate::tui::dialog::{Choice, Dialog};
use crate::tui::feed::Feed;
use crate::tui::screen::AppRequest;
use crate::view::{Line, Surface, Tone, describe_check};

/// The result of searching for readers to add, and of their preflight checks.
pub struct ReaderPlanning {
    result: Result<Option<ReaderProposal>, Problem>,
    /// The checks that the operator had overridden.
    overrides: Vec<CheckName>,
}

impl RotationScreen {
    /// Returns whether the search before step 5 found readers that could join the rotation.
    pub(super) fn can_add_readers(&self) -> bool {
        let rotation = self.rotation();
        let included = rotation.header.scope.workloads();
        self.is_at_deletion()
            && check_readers_can_join(rotation).is_ok()
            && self.deletion.preview().is_some_and(|preview| {
                !preview.reader_search.movable_workloads(&included).is_empty()
            })
    }

    /// Starts to search for the readers, and to run their preflight checks.
    pub(super) fn plan_readers(&mut self, overrides: Vec<CheckName>, context: &Context) {
        let (context, rotation) = (context.clone(), self.rotation().clone());
        self.reader_planning = Feed::once(async move {
            let result = context.propose_readers(&rotation, &overrides).await;
            ReaderPlanning { result, overrides }
        });
    }

    /// Asks whether to move the readers that were found, or says why none can be moved.
    pub(super) fn handle_planned_readers(&mut self, planning: ReaderPlanning) -> AppRequest {
        self.reader_planning = Feed::default();
        // The operator has moved on, and the next key is meant for the dialog that is open.
        if self.dialog.is_some() || self.is_quitting {
            return AppRequest::Nothing;
        }
        self.dialog = Some(match planning.result {
            Ok(Some(readers)) => self.added_readers_dialog(readers),
            Ok(None) => {
                let text = "No other service, rule or schedule can be moved.";
                Dialog::notice("Nothing to move", vec![Tone::Plain.line(text)])
            }
            Err(problem) => refusal_dialog(&problem, planning.overrides),
        });
        AppRequest::Nothing
    }

    /// Returns the dialog that confirms deploying `proposal`'s readers with the new secrets.
    pub(super) fn added_readers_dialog(&self, proposal: ReaderProposal) -> Dialog<RotationPrompt> {
        let workloads = proposal.readers.workloads();
        let mut lines = vec![Tone::Plain.line(
            "These join the rotation. Each gets a new revision with the same new secrets, and each \
             service is deployed and watched. A rollback undoes them too.",
        )];
        lines.extend(workloads.iter().map(|workload| Tone::Heading.line(format!("- {workload}"))));
        let doubtful = proposal.checks.iter().filter(|check| check.status != CheckStatus::Passed);
        lines.extend(doubtful.flat_map(|check| describe_check(check, Surface::Dialog)));
        lines.extend(proposal.warnings.iter().map(|warning| Tone::Warning.line(warning)));

        let title = format!("Move {} to the new secrets?", count(workloads.len(), "reader"));
        let goal = Goal::through(Step::Watch);
        let request = GoalRequest { added_readers: Some(proposal), ..goal.into() };
        let label = format!("Deploy {}, and stop if that fails", list(&workloads));
        let choices = vec![Choice::yes(label, RotationPrompt::send_goal(request))];
        self.confirmation(title, lines, choices).dangerous()
    }
}

/// Returns the dialog that shows `problem`, and offers to override a check if one has failed.
fn refusal_dialog(problem: &Problem, mut overrides: Vec<CheckName>) -> Dialog<RotationPrompt> {
    let failed_check = problem.remedies.iter().find_map(|remedy| match remedy {
        Remedy::OverrideCheck(name) => Some(*name),
        _ => None,
    });
    let Some(name) = failed_check else { return Dialog::problem(problem) };
    overrides.push(name);
    let label = format!("The \"{name}\" check is wrong: override it");
    let choices = vec![Choice::numbered(1, label, RotationPrompt::OverrideChecks(overrides))];
    Dialog::choice("Override the check?", Line::from_problem(problem, Surface::Dialog), choices)
}
