//! Commands from a journal run only once this user has written or approved them.

use crate::context::Context;
use crate::domain::{ErrorKind, Plan, Problem, ValueSource, WatchRules};
use crate::input::{folder_here, is_standard_input};
use crate::machine::{Consent, Rotation};
use crate::store::Approvals;

/// All that `plan` would run or read on this machine.
fn reach(plan: &Plan, watch: &WatchRules) -> Vec<String> {
    let plan = Plan { watch: watch.clone(), ..plan.clone() };
    let runs = plan.commands().into_iter().map(|it| match it.dir {
        Some(dir) => {
            format!("{}: {}  (in {})", it.when, it.command, folder_here(dir, &plan).display())
        }
        None => format!("{}: {}", it.when, it.command),
    });
    let reads = plan.secrets.iter().filter_map(|entry| match &entry.value {
        Some(source @ (ValueSource::File(_) | ValueSource::Env(_))) => {
            Some(format!("value of {}: {source}", entry.label()))
        }
        _ => None,
    });
    let values = plan.values_file.iter().filter(|it| !is_standard_input(it));
    runs.chain(reads).chain(values.map(|it| format!("values: {}", it.display()))).collect()
}

impl Context {
    pub(super) fn vouch_for(&self, id: &str, plan: &Plan, watch: &WatchRules) {
        self.trust.grant(id, &self.operator.user, &reach(plan, watch));
    }
}

pub fn needs_approval(trust: &Approvals, user: &str, rotation: &Rotation) -> bool {
    !trust.covers(rotation.id(), user, &reach(&rotation.header.plan, rotation.watch_rules()))
}

/// Found out now, and not after the deletion that `after_delete` is meant to follow.
pub(super) fn check_scripts_are_here(plan: &Plan) -> Result<(), Problem> {
    let missing = plan.commands().into_iter().filter(|it| !it.is_check).find_map(|it| {
        let dir = it.dir.filter(|dir| !dir.is_dir())?;
        let script = it.command.split_whitespace().next().filter(|word| word.starts_with("./"))?;
        Some(folder_here(dir, plan).join(&script[2..])).filter(|path| !path.exists())
    });
    missing.map_or(Ok(()), |path| {
        let problem = ErrorKind::Refused
            .problem(format!("the plan runs {}, which does not exist", path.display()));
        let cause = format!(
            "{} is not on this machine, so the current folder stands in for it",
            plan.folder.display()
        );
        Err(problem.because(cause).next("Resume from your checkout of that folder."))
    })
}

/// Checks that the order brings, and the journal does not have, are the operator's own.
pub(super) fn check_commands(
    context: &Context,
    rotation: &Rotation,
    watch: Option<&WatchRules>,
    consent: &Consent,
) -> Result<(), Problem> {
    let Context { trust, operator, .. } = context;
    let (plan, watch) = (&rotation.header.plan, watch.unwrap_or(rotation.watch_rules()));
    let mut inherited = watch.clone();
    inherited.checks.retain(|check| {
        rotation.watch_rules().checks.contains(check) && rotation.watch_rules().dir == watch.dir
    });
    let foreign = reach(plan, &inherited);
    if consent.commands || trust.covers(rotation.id(), &operator.user, &foreign) {
        context.vouch_for(rotation.id(), plan, watch);
        return Ok(());
    }
    let problem = ErrorKind::Refused
        .problem("this journal has commands that you have not approved on this machine")
        // A line break inside a command must not pass for the start of another.
        .because(Vec::from_iter(foreign.iter().map(|it| it.replace('\n', "\\n"))).join("\n"))
        .next("Read them: they run as you.");
    Err(problem)
}
