//! What will happen, said before it does.

use super::readers::describe_coverage;
use super::remedies::describe_remedy;
use super::{Line, Surface, Tone, describe_check_fix};
use crate::domain::text::{all_of, count, list, span};
use crate::domain::verdict::{CheckStatus, TaskCounts, Topic};
use crate::domain::{
    CodeDeployWait, DiffLine, Plan, PreflightCheck, ReferenceChange, Scope, SecretChange,
    SecretValue, ValueOrigin,
};
use crate::exec::WatchView;
use crate::machine::{Rotation, Step};
use crate::plan::{EnteredValues, Proposal};

pub fn describe_proposal(proposal: &Proposal, surface: Surface) -> Vec<Line> {
    let Proposal { plan, scope, .. } = proposal;
    let in_effect = proposal
        .in_effect
        .iter()
        .map(|part| Tone::Quiet.says(format!("In effect already: {part}.")));
    let remedies = proposal.remedies.iter().filter_map(|remedy| describe_remedy(*remedy, surface));
    let remedies = remedies.map(|sentence| Tone::Quiet.says(sentence));
    if proposal.changes_nothing() {
        return [Tone::Good.says("The plan is in effect already, so nothing is changed.")]
            .into_iter()
            .chain(in_effect)
            .chain(proposal.warnings.iter().map(|warning| Tone::Warning.says(warning)))
            .chain(remedies)
            .collect();
    } else if scope.is_sweep() {
        return describe_sweep(proposal);
    }
    let mut lines =
        Vec::from_iter(proposal.held.iter().flat_map(|it| Line::of_problem(it, surface)));
    let (passed, others): (Vec<_>, Vec<_>) =
        proposal.checks.iter().partition(|it| it.mark == CheckStatus::Passed);
    lines.extend(others.into_iter().flat_map(|check| describe_check(check, surface)));
    if !passed.is_empty() {
        let names = Vec::from_iter(passed.iter().map(|check| check.name.word()));
        lines.push(Tone::Good.says(format!("Passed: {}", names.join(", "))));
    }
    lines.extend(proposal.warnings.iter().map(|warning| Tone::Warning.says(warning)));
    lines.extend(in_effect.chain(remedies).chain([Line::blank()]));
    for step in Step::ALL {
        lines.push(Tone::Heading.says(format!(
            "{}. {}",
            step.number(),
            headline(step, plan, scope)
        )));
        lines.extend(particulars(step, scope, &proposal.values));
    }
    if !plan.commands().is_empty() {
        lines.extend([Line::blank(), Tone::Heading.says("Commands that this plan runs")]);
        lines.extend(
            plan.commands()
                .iter()
                .map(|it| Tone::Plain.says(format!("   {}: {}", it.when, it.command))),
        );
    }
    lines.extend([
        Line::blank(),
        Tone::Heading.says("Task definition (all but names and references is masked)"),
    ]);
    lines.extend(proposal.diff.iter().map(|line| match line {
        DiffLine::Same(text) => Tone::Quiet.says(format!("  {text}")),
        DiffLine::Removed(text) => Tone::Removed.says(format!("- {text}")),
        DiffLine::Added(text) => Tone::Added.says(format!("+ {text}")),
        DiffLine::Of(revision) => Tone::Plain.says(revision.short()),
        DiffLine::Gap => Tone::Quiet.says(" ..."),
    }));
    lines
}

/// A check that did not pass.
pub fn describe_check(check: &PreflightCheck, surface: Surface) -> Vec<Line> {
    let (tone, result) = match check.mark {
        CheckStatus::Failed if check.overridden => (Tone::Unknown, "Failed, and overridden"),
        CheckStatus::Failed => (Tone::Bad, "Failed"),
        _ => (Tone::Unknown, "Unknown"),
    };
    let said = check
        .detail
        .lines()
        .map(|detail| tone.says(format!("{result} ({}): {detail}", check.name)));
    let fix = describe_check_fix(check, surface);
    let fixes = fix.iter().filter(|_| !check.overridden).flat_map(|fix| fix.lines());
    let fixes =
        Line::labelled("Fix", fixes).map(|line| Tone::Plain.says(format!("  {}", line.text)));
    said.chain(fixes).collect()
}

fn describe_sweep(Proposal { plan, scope, other_readers, .. }: &Proposal) -> Vec<Line> {
    let mut lines = vec![Tone::Heading.says(format!("Delete {}, once confirmed", scope.subject()))];
    lines.extend(scope.retire.iter().map(|name| Tone::Plain.says(format!("   {name}"))));
    lines.extend(plan.cleanup.trash.iter().map(|trash| {
        Tone::Plain
            .says(format!("Each value goes to {trash} first, and a rollback brings it back."))
    }));
    lines.extend(describe_coverage(&other_readers.coverage));
    lines
}

fn headline(step: Step, plan: &Plan, scope: &Scope) -> String {
    let new = count(scope.changes.len(), "new parameter");
    match step {
        Step::Create if plan.use_existing => format!("Compare the values of {new}, made elsewhere"),
        Step::Create if plan.in_place => {
            format!("Write a new version of {}", count(scope.changes.len(), "parameter"))
        }
        Step::Create => format!("Create {new}"),
        Step::Register if plan.in_place => format!("Register a copy of {}", list(scope.sources())),
        Step::Register => {
            format!("Register a copy of {} with the new names", list(scope.sources()))
        }
        Step::Update => match &scope.targets[..] {
            [_, .., last] => format!(
                "Point {} at their copies, in {}",
                count(scope.targets.len(), "service"),
                count(last.wave + 1, "wave")
            ),
            _ => format!("Point {} at the copy", scope.subject()),
        },
        Step::Watch => format!(
            "Watch the new tasks take over, then soak for {}",
            span(plan.watch.soak.unsigned_abs())
        ),
        Step::Delete => {
            let retained = scope.retire.iter().filter(|name| plan.cleanup.retains(name)).count();
            let old = |n| count(n, "old parameter");
            match (scope.retire.len() - retained, retained) {
                (0, 0) => "Finish; every old parameter is kept".into(),
                (0, _) => format!("Retain {}, tagged with what replaced them", old(retained)),
                (deleted, 0) => format!("Delete {}, once confirmed", old(deleted)),
                (deleted, _) => {
                    format!("Delete {} and retain {retained}, once confirmed", old(deleted))
                }
            }
        }
    }
}

/// What a step does, resource by resource. Of a value, only its length and line count are shown.
fn particulars(step: Step, scope: &Scope, values: &EnteredValues) -> Vec<Line> {
    let from = |change: &SecretChange| {
        change.old.as_ref().map_or_else(|| change.label(), ToString::to_string)
    };
    let width = scope.changes.iter().map(|change| from(change).len()).max().unwrap_or(0).min(48);
    let change = |change: &SecretChange| {
        let origin =
            (change.origin != ValueOrigin::Copy).then(|| change.origin.describe().to_owned());
        let (shape, key) = (
            values.get(&change.label()).map(SecretValue::shape),
            change.key.as_ref().map(|key| format!("key {key}")),
        );
        let is_added = change.old.is_none() && change.origin != ValueOrigin::Environment;
        let notes = [
            is_added.then(|| "added".into()),
            origin,
            shape,
            key,
            change.container.as_ref().map(|it| format!("only in {it}")),
        ];
        let notes = Some(Vec::from_iter(notes.into_iter().flatten()).join(", "))
            .filter(|it| !it.is_empty());
        let field = |it: &SecretChange| {
            let shape =
                values.get(&it.label()).map(|it| format!(", {}", it.shape())).unwrap_or_default();
            format!("  key {} of {}: {}{shape}", list(&it.field), it.label(), it.origin.describe())
        };
        let line = format!(
            "{:width$} -> {}{}",
            from(change),
            change.new,
            notes.map(|it| format!(" ({it})")).unwrap_or_default()
        );
        Vec::from_iter([line].into_iter().chain(change.fields.iter().map(field)))
    };
    let rewire = |rewire: &ReferenceChange| match (&rewire.old, &rewire.to) {
        (_, None) => format!("{} is removed", rewire.label()),
        (None, Some(to)) => format!("{} is added, from {to}", rewire.label()),
        (Some(old), Some(to)) => format!("{} comes from {to}, not from {old}", rewire.label()),
    };
    let waves = scope.targets.chunk_by(|a, b| a.wave == b.wave).filter(|_| scope.targets.len() > 1);
    let waves = waves.map(|wave| {
        format!("wave {}: {}", wave[0].wave + 1, all_of(wave.iter().map(|it| &it.service)))
    });
    let triggers = scope
        .triggers
        .iter()
        .map(|it| format!("once all are healthy: {} (from {})", it.id, it.revision));
    let texts: Vec<_> = match step {
        Step::Create => scope.changes.iter().flat_map(change).collect(),
        Step::Register => scope.rewires.iter().map(rewire).collect(),
        Step::Update => {
            let groups = scope.targets.iter().filter_map(|it| {
                Some(format!(
                    "{} through CodeDeploy ({}), with its last AppSpec if any",
                    it.service,
                    it.group.as_ref()?
                ))
            });
            waves.chain(groups).chain(triggers).collect()
        }
        Step::Watch | Step::Delete => Vec::new(),
    };
    texts.into_iter().map(|text| Tone::Plain.says(format!("   {text}"))).collect()
}

/// A heading, then what the step does and what it risks.
pub fn describe_step(rotation: &Rotation, step: Step) -> Vec<Line> {
    let plan = Plan {
        watch: rotation.watch_rules().clone(),
        cleanup: rotation.cleanup().clone(),
        ..rotation.header.plan.clone()
    };
    let scope = &rotation.header.scope;
    let mut lines = vec![Tone::Heading.says(format!(
        "Step {}: {}",
        step.number(),
        headline(step, &plan, scope)
    ))];
    let mut say = |text: &str| lines.push(Tone::Plain.says(text));
    match step {
        Step::Create if plan.use_existing => say("Nothing is written."),
        Step::Create if plan.in_place => say(
            "From this moment, every task that starts gets the new value. An undo writes the earlier one again.",
        ),
        Step::Update if plan.in_place => say(
            "ECS replaces every task, so that each has the new value. The watch begins by itself.",
        ),
        Step::Create => say(
            "Each keeps the old one's type, key, tier and tags. Nothing is overwritten, and the service does not notice.",
        ),
        Step::Register => say(
            "Only the references change. The service stays where it is, but whatever runs the family without a revision number takes up the copy at once.",
        ),
        Step::Update => say(
            "ECS replaces every task. Old and new parameters both exist, so tasks of either revision can start. The watch begins by itself.",
        ),
        Step::Watch => say(
            "Nothing is written. The verdict needs the new tasks healthy and every old one stopped.",
        ),
        Step::Delete if scope.retire.is_empty() => {}
        Step::Delete => say(
            "Health is checked again, and readers are searched for again. Whatever has one is held.",
        ),
    }
    lines.extend(particulars(step, scope, &EnteredValues::new()));
    let hooks = step.moments().into_iter().flat_map(|moment| plan.hooks_at(moment));
    lines.extend(hooks.filter_map(|id| {
        Some(Tone::Plain.says(format!("   {}: {}", id.moment, plan.hook(id)?.run)))
    }));
    lines
}

/// What going back to just before `to` does, in the order in which it happens.
pub fn describe_undo(rotation: &Rotation, to: Step) -> Vec<Line> {
    let undone =
        Step::ALL.into_iter().rev().filter(|step| *step >= to && rotation.progress(*step).touched);
    // Forgetting the verdict is worth a line only if the services stay where they are.
    let undone = undone.filter(|step| *step != Step::Watch || to == Step::Watch);
    let target = || {
        let moved = rotation
            .targets()
            .iter()
            .filter(|it| rotation.live(&Step::Update.service(&it.service)).is_some());
        let moved = list(moved.map(|it| format!("{} back at {}", it.service, it.revision)));
        if moved.is_empty() { "the service back".into() } else { moved }
    };
    let lines = undone.map(|step| match step {
        Step::Delete if rotation.undeleted().count() == rotation.header.scope.retire.len() => {
            "Undo what step 5 has tagged or written so far".into()
        }
        Step::Delete if !rotation.header.scope.retire.iter().any(|it| it.is_in_ssm()) => "Restore the deleted secrets".into(),
        Step::Delete => "Bring back the deleted parameters (SSM asks for a 30 s wait)".into(),
        Step::Watch => "Drop the verdict: nothing in AWS changes, but step 4 must run again".into(),
        Step::Update if rotation.was_overtaken() => "Leave the service on their deployment".into(),
        Step::Update => format!("Point {}, and watch it converge", target()),
        Step::Register => "Deregister the new revision".into(),
        Step::Create if rotation.header.plan.in_place => "First of all, write the earlier values again; then redeploy whatever may have read the new ones".into(),
 Step::Create if rotation.header.plan.use_existing => {
            "Leave the new parameters, which were made elsewhere".into()
        }
        Step::Create if rotation.header.plan.cleanup.trash.is_none() => {
            "Delete the new parameters; a new value is LOST".into()
        }
        Step::Create => {
            "Delete the new parameters; a value with no other copy goes to the trash".to_owned()
        }
    });
    let mut lines: Vec<_> = lines.map(|text| Tone::Plain.says(format!("- {text}"))).collect();
    for (id, hook) in rotation.hooks_that_ran(to) {
        lines.extend(match hook.undo.as_deref() {
            Some("") => None,
            Some(undo) => Some(Tone::Plain.says(format!("- Run `{undo}`, to undo {}", id.moment))),
            None => {
                Some(Tone::Warning.says(format!("`{}` ({}) has no undo.", hook.run, id.moment)))
            }
        });
    }
    if rotation.header.plan.emergency
        && to <= Step::Update
        && rotation.progress(Step::Update).touched
    {
        lines.push(
            Tone::Warning.says("This was an emergency: the service goes back to the old value."),
        );
    }
    lines
}

/// What the watch is waiting for. It changes when the situation does, not with every second.
pub fn describe_wait(view: &WatchView) -> String {
    let TaskCounts { desired, healthy, old_running, old_draining, .. } = view.assessment.tally;
    let (missing, old) = (desired.saturating_sub(healthy), old_running + old_draining);
    let mut blocking = view.assessment.checklist.iter().filter(|item| item.mark.blocks());
    let [new, old_side] = view.sides();
    let (new_tasks, old_tasks) =
        (count(missing, &format!("{new} task")), count(old, &format!("{old_side} task")));
    match (missing, old, blocking.next()) {
        _ if view.seen.wait() == Some(CodeDeployWait::Reroute) => {
            "CodeDeploy waits for someone to move the traffic.".into()
        }
        _ if view.is_paused() => {
            "A lifecycle hook has paused the deployment; the events say how to go on.".into()
        }
        (0, 0, None) => "All holds.".into(),
        (0, 0, Some(item)) if item.topic == Topic::Soak => "All holds so far; soaking.".into(),
        (0, 1.., _) if old_running == 0 => {
            format!("The {new} tasks are healthy. Waiting for {old_tasks} to drain.")
        }
        (0, _, Some(item)) => format!(
            "The {new} tasks are healthy. Waiting for {} ({}).",
            view.label(item.topic),
            item.detail
        ),
        (_, 0, _) => format!("Waiting for {new_tasks} to be healthy."),
        _ => format!("Waiting for {new_tasks} to be healthy and {old_tasks} to stop."),
    }
}
