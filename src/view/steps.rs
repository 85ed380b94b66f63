//! Describes what each of the five steps will do.

use super::rotators::{describe_enabling, describe_revocation};
use super::{Line, Tone};
use crate::domain::text::{count, format_duration, list, list_all};
use crate::domain::{
    Plan, ReferenceChange, Scope, SecretChange, SecretValue, ValueOrigin, Workload,
};
use crate::machine::{Rotation, Step};
use crate::plan::EnteredValues;

/// The most that the column of old names is padded to, in the details of step 1.
const MAX_OLD_NAME_WIDTH: usize = 48;

/// Describes one step of a rotation: its title, its effect on the service, its resources and its
/// hooks.
pub fn describe_step(rotation: &Rotation, step: Step) -> Vec<Line> {
    let plan = Plan {
        watch: rotation.watch_rules().clone(),
        cleanup: rotation.cleanup().clone(),
        ..rotation.header.plan.clone()
    };
    let scope = &rotation.header.scope;
    let title = format!("Step {}: {}", step.number(), step_title(step, &plan, scope));
    let mut lines = vec![Tone::Heading.line(title)];
    let is_updated = |workload: &Workload| match workload {
        Workload::Service(id) => rotation.active_effect(&Step::Update.service(id)).is_some(),
        Workload::Trigger(id) => rotation.active_effect(&Step::Update.trigger(id)).is_some(),
    };
    let later = list(scope.workloads().iter().filter(|workload| !is_updated(workload)));
    if step == Step::Watch && !later.is_empty() && !rotation.progress(Step::Update).complete {
        let text = format!("Once this wave is healthy, step 3 goes on to update {later}.");
        lines.push(Tone::Plain.line(text));
    } else if let Some(explanation) = step_explanation(step, &plan, scope) {
        lines.push(Tone::Plain.line(explanation));
    }
    lines.extend(step_rotators(step, &plan, scope));
    lines.extend(step_details(step, scope, &EnteredValues::new()));
    for id in step.hook_points().into_iter().flat_map(|point| plan.hooks_at(point)) {
        if let Some(hook) = plan.hook(id) {
            lines.push(Tone::Plain.line(format!("   {} hook: {}", id.point, hook.run)));
        }
    }
    lines
}

/// Returns an indented line for what each rotator does in a step.
pub(super) fn step_rotators(step: Step, plan: &Plan, scope: &Scope) -> Vec<Line> {
    let rotators = plan.active_rotators(scope);
    let texts = rotators.iter().filter_map(|rotator| match step {
        Step::Create => Some(describe_enabling(rotator)),
        Step::Delete => Some(describe_revocation(rotator, &plan.cleanup, scope)),
        Step::Register | Step::Update | Step::Watch => None,
    });
    texts.map(|text| Tone::Plain.line(format!("   {text}"))).collect()
}

/// Returns what a step does, in one line.
pub(super) fn step_title(step: Step, plan: &Plan, scope: &Scope) -> String {
    let secrets = |noun| count(scope.changes.len(), noun);
    match step {
        Step::Create if plan.use_existing => {
            format!("Check the values of {}", secrets("existing secret"))
        }
        Step::Create if plan.in_place => format!("Write a new version of {}", secrets("secret")),
        Step::Create => format!("Create {}", secrets("new secret")),
        Step::Register if scope.source_revisions().is_empty() => "No revision is registered".into(),
        Step::Update if scope.source_revisions().is_empty() => {
            format!("Nothing is updated: the next task of {} gets the new value", scope.title())
        }
        Step::Watch if scope.targets.is_empty() => {
            "Nothing is watched, because there is no service".into()
        }
        Step::Register => registration_title(plan, scope),
        Step::Update => match &scope.targets[..] {
            [_, .., last] => format!(
                "Update {} to their new revisions, in {}",
                count(scope.targets.len(), "service"),
                count(last.wave + 1, "wave")
            ),
            _ => format!("Update {} to the new revision", scope.title()),
        },
        Step::Watch => format!(
            "Watch the deployment until it has been healthy for {}",
            format_duration(plan.watch.stability_period.unsigned_abs())
        ),
        Step::Delete => deletion_title(plan, scope),
    }
}

fn registration_title(plan: &Plan, scope: &Scope) -> String {
    let revisions = scope.source_revisions();
    let (copies, verb) = if revisions.len() > 1 { ("copies", "use") } else { ("a copy", "uses") };
    let title = format!("Register {copies} of {}", list(revisions));
    if plan.in_place { title } else { format!("{title} that {verb} the new secrets") }
}

fn deletion_title(plan: &Plan, scope: &Scope) -> String {
    let retained = scope.to_clean_up.iter().filter(|name| plan.cleanup.retains(name)).count();
    let deleted = scope.to_clean_up.len() - retained;
    let old_secrets = |number| count(number, "old secret");
    match (deleted, retained) {
        (0, 0) => "Finish without deleting any secret".into(),
        (0, _) => format!("Retain {}, and tag each with its replacement", old_secrets(retained)),
        (_, 0) => format!("Delete {}, after confirmation", old_secrets(deleted)),
        _ => format!("Delete {} and retain {retained}, after confirmation", old_secrets(deleted)),
    }
}

/// Returns how a step affects the service.
fn step_explanation(step: Step, plan: &Plan, scope: &Scope) -> Option<&'static str> {
    let explanation = match step {
        Step::Create if plan.use_existing => "This step changes nothing in AWS.",
        Step::Create if plan.in_place => {
            "After this step, every task that starts gets the new value. Undoing the step \
             restores the previous value."
        }
        Step::Update | Step::Register if scope.source_revisions().is_empty() => return None,
        Step::Update if scope.targets.is_empty() => {
            "Only the revision changes. The next task that starts gets the new secrets, and \
             nothing watches it."
        }
        Step::Watch if scope.targets.is_empty() => return None,
        Step::Create => {
            "Each new secret gets the type, KMS key, tier and tags of the old one. Nothing is \
             overwritten, and the service is not affected."
        }
        Step::Register => {
            "Only the secret references change. The service is not updated yet, but anything that \
             runs the family's latest revision uses the copy immediately."
        }
        Step::Update if plan.in_place => {
            "ECS replaces every task, so that each has the new value. Step 4 (watch) then starts \
             automatically."
        }
        Step::Update => {
            "ECS replaces every task. The old and new secrets both exist, so tasks of either \
             revision can start. Step 4 (watch) then starts automatically."
        }
        Step::Watch => {
            "This step changes nothing in AWS. It passes when the new tasks are healthy and every \
             old task has stopped."
        }
        Step::Delete if scope.to_clean_up.is_empty() => return None,
        Step::Delete => {
            "This step first checks health and searches for readers again. A secret that is still \
             in use is not deleted."
        }
    };
    Some(explanation)
}

/// Returns an indented line for each resource that a step changes. For a secret value, only its
/// length and number of lines are shown.
pub(super) fn step_details(step: Step, scope: &Scope, values: &EnteredValues) -> Vec<Line> {
    let details = match step {
        Step::Create => describe_new_secrets(scope, values),
        Step::Register => scope.reference_changes.iter().map(describe_reference_change).collect(),
        Step::Update => describe_rollout(scope),
        Step::Watch | Step::Delete => Vec::new(),
    };
    details.into_iter().map(|detail| Tone::Plain.line(format!("   {detail}"))).collect()
}

fn describe_new_secrets(scope: &Scope, values: &EnteredValues) -> Vec<String> {
    let old_name = |change: &SecretChange| match &change.old {
        Some(old) => old.to_string(),
        None => change.label(),
    };
    let longest = scope.changes.iter().map(|change| old_name(change).len()).max().unwrap_or(0);
    let width = longest.min(MAX_OLD_NAME_WIDTH);

    let mut lines = Vec::new();
    for change in &scope.changes {
        let mut line = format!("{:width$} -> {}", old_name(change), change.new);
        let notes = change_notes(change, values);
        if !notes.is_empty() {
            line += &format!(" ({})", notes.join(", "));
        }
        lines.push(line);
        lines.extend(change.json_key_changes.iter().map(|key| describe_json_key(key, values)));
    }
    lines
}

/// Returns the ways in which a new secret differs from a plain copy of the old one.
fn change_notes(change: &SecretChange, values: &EnteredValues) -> Vec<String> {
    let mut notes = Vec::new();
    if change.old.is_none() && change.origin != ValueOrigin::PlainText {
        notes.push("added".into());
    }
    if change.origin != ValueOrigin::Copy {
        notes.push(change.origin.describe().into());
    }
    notes.extend(values.get(&change.label()).map(SecretValue::describe_size));
    if let Some(key) = &change.kms_key {
        notes.push(format!("KMS key {key}"));
    }
    if let Some(services) = &change.services.names {
        notes.push(format!("only for {services}"));
    }
    if let Some(container) = &change.container {
        notes.push(format!("only in container {container}"));
    }
    notes
}

/// Describes the new value of one key of a JSON secret.
fn describe_json_key(change: &SecretChange, values: &EnteredValues) -> String {
    let variable = change.label();
    let origin = change.origin.describe();
    let reader = if change.variable.is_some() { format!(" for {variable}") } else { String::new() };
    let mut line = format!("  JSON key {}{reader}: {origin}", list(&change.json_key));
    if let Some(value) = values.get(&variable) {
        line += &format!(", {}", value.describe_size());
    }
    line
}

fn describe_reference_change(change: &ReferenceChange) -> String {
    let variable = change.label();
    match (&change.old, &change.to) {
        (_, None) => format!("{variable} is removed"),
        (None, Some(new)) => format!("{variable} is added, and references {new}"),
        (Some(old), Some(new)) => format!("{variable} references {new} instead of {old}"),
    }
}

/// Describes the waves, the services that CodeDeploy deploys, and the triggers.
fn describe_rollout(scope: &Scope) -> Vec<String> {
    let mut lines = Vec::new();
    if scope.targets.len() > 1 {
        for wave in scope.targets.chunk_by(|first, second| first.wave == second.wave) {
            let services = list_all(wave.iter().map(|target| &target.service));
            lines.push(format!("wave {}: {services}", wave[0].wave + 1));
        }
    }
    for target in &scope.targets {
        if let Some(group) = &target.group {
            lines.push(format!(
                "{} is deployed by CodeDeploy ({group}), reusing its last AppSpec if it has one",
                target.service
            ));
        }
    }
    let when = if scope.targets.is_empty() { "" } else { "after all services are healthy: " };
    for trigger in &scope.triggers {
        let cluster = trigger.cluster.as_ref().map(|name| format!(" in cluster {name}"));
        let cluster = cluster.unwrap_or_default();
        lines.push(format!("{when}{}{cluster} (now on {})", trigger.id, trigger.revision));
    }
    lines
}
