//! The choices of how far to run a rotation, and of what to do if it fails.

use crate::domain::{HookPoint, Plan};
use crate::machine::Step;
use crate::tui::dialog::Choice;

/// How the operator wants a rotation to run.
#[derive(Clone, Copy)]
pub struct Run {
    pub last_step: Step,
    /// Whether a failure starts the rollback without a question.
    pub rolls_back_on_failure: bool,
}

/// Returns whether `plan` lets a failure before step 5 be rolled back without a question.
pub fn allows_automatic_rollback(plan: &Plan) -> bool {
    let can_be_undone =
        plan.first_irreversible_hook_point().is_none_or(|point| point >= HookPoint::BeforeDelete);
    can_be_undone && !plan.emergency && !plan.stop_on_failure
}

/// Returns the ways to run a rotation from the step `first`, which comes before step 5. Automatic
/// rollback is offered, on `y`, only if `is_allowed` is set.
pub fn run_choices<P>(first: Step, is_allowed: bool, answer: impl Fn(Run) -> P) -> Vec<Choice<P>> {
    let steps = match first {
        Step::Create | Step::Register => format!("Run steps {} to 4", first.number()),
        Step::Update => "Run steps 3 and 4".into(),
        Step::Watch | Step::Delete => "Run step 4".into(),
    };
    let run = |last_step, rolls_back_on_failure| answer(Run { last_step, rolls_back_on_failure });
    let asking = format!("{steps}, and stop on a failure");
    let mut choices = if is_allowed {
        let automatic = format!("{steps}, and roll back automatically on a failure");
        vec![
            Choice::yes(automatic, run(Step::Watch, true)),
            Choice::numbered(1, asking, run(Step::Watch, false)),
        ]
    } else {
        vec![Choice::yes(asking, run(Step::Watch, false))]
    };
    if first < Step::Update {
        let label = format!("Run step {} only", first.number());
        choices.push(Choice::numbered(2, label, run(first, false)));
    }
    choices
}
