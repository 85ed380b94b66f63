//! How each front end words what the operator can do about a problem.

use crate::domain::{Problem, Remedy};

/// Where a text is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    /// Plain text and JSON, whose reader passes flags.
    Cli,
    /// A screen of the TUI, whose reader presses keys.
    Tui,
    /// A dialog of the TUI. The screen's keys do not work there, so no remedy is named.
    Dialog,
}

/// What to do about `problem`: its own advice, then a line for each remedy.
pub fn describe_fix(problem: &Problem, surface: Surface) -> Option<String> {
    let remedies = problem.remedies.iter().filter_map(|remedy| match surface {
        Surface::Cli => Some(as_flag(*remedy)),
        Surface::Tui => as_key(*remedy),
        Surface::Dialog => None,
    });
    let lines: Vec<_> = problem.next.as_deref().into_iter().chain(remedies).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn as_flag(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::Adopt => "To watch their deployment in place of ours, resume with --adopt.",
        Remedy::Rebase => {
            "To deploy their revision with the old references, roll back with --rebase."
        }
        Remedy::ApproveCommands => "To approve them, pass --approve-commands.",
        Remedy::AllowStale => {
            "If you know that no value in use is revoked, roll back with --allow-stale."
        }
        Remedy::AllowIrreversible => "Then roll back with --allow-irreversible.",
        Remedy::AllowUnproven => "To delete all the same, pass --allow-unproven.",
        Remedy::RerunOrSkipHook => {
            "Then resume with --cut-off-hook rerun, or with --cut-off-hook skip if it is done."
        }
        Remedy::CarryNewerValue => {
            "To copy the newer value to the new name, pass --newer-value carry."
        }
        Remedy::DiscardNewerValue => "To discard the newer value, pass --newer-value trash.",
        Remedy::RetainOld => "To keep the old parameters and finish, pass --retain-old.",
        Remedy::TurnStrictOff => "To continue without that search, pass --no-strict.",
    }
}

/// `None` where the step 5 screen has the choice itself.
fn as_key(remedy: Remedy) -> Option<&'static str> {
    Some(match remedy {
        Remedy::Adopt => "To watch their deployment in place of ours, press A.",
        Remedy::Rebase => "To deploy their revision with the old references, press B.",
        Remedy::ApproveCommands
        | Remedy::AllowStale
        | Remedy::AllowIrreversible
        | Remedy::RerunOrSkipHook => "Press Enter to be asked again.",
        Remedy::TurnStrictOff => {
            "To continue without that search, quit and resume with --no-strict."
        }
        Remedy::AllowUnproven
        | Remedy::CarryNewerValue
        | Remedy::DiscardNewerValue
        | Remedy::RetainOld => return None,
    })
}
