//! Describes journal records as the lines of a rotation's timeline.

use jiff::Timestamp;

use std::collections::BTreeSet;

use super::readers::{describe_limits, describe_searched};
use super::{Line, Tone, rotators};
use crate::aws::RECOVERY_DAYS;
use crate::domain::text::{list, list_all};
use crate::domain::verdict::{CheckStatus, Verdict};
use crate::domain::{Operator, ReaderSearch, RevisionArn, SecretName, ServiceRef};
use crate::machine::{
    EffectId, EffectKey, Event, Goal, Header, Intent, Outcome, Record, Resource, Rotation, Step,
    StopReason,
};

/// Replays `records` from the start of a rotation, and returns the timeline line of each.
pub fn describe_history(header: &Header, records: &[Record]) -> Vec<(Timestamp, Line)> {
    let mut rotation = Rotation::new(header.clone());
    let mut timeline = Vec::new();
    for record in records {
        if rotation.apply(record).is_ok()
            && let Some(line) = describe_event(&rotation, &record.event)
        {
            timeline.push((record.at, line));
        }
    }
    timeline
}

/// Returns the timeline line for `event`, or `None` if the event is not shown. The event must
/// already have been applied to `rotation`.
pub fn describe_event(rotation: &Rotation, event: &Event) -> Option<Line> {
    let line = match event {
        Event::GoalSet { goal, by, .. } => Tone::Heading.line(describe_goal(rotation, *goal, by)?),
        Event::EffectStarted { key, intent: Intent::Watch } if key.id.step == Step::Watch => {
            Tone::Plain.line(describe_watch_start(rotation, &key.id.resource)?)
        }
        Event::EffectFinished { key, outcome } => describe_finished(rotation, key, outcome)?,
        Event::UndoFinished { key, outcome } => {
            Tone::Undone.line(describe_undone(rotation, &key.id, outcome)?)
        }
        Event::Stopped(reason) => describe_stop(reason),
        Event::ReadersSearched { evidence } => describe_search(evidence),
        Event::ReadersAdded { by, readers, .. } => {
            Tone::Heading.line(format!("{by} added {} to the rotation", list(readers.workloads())))
        }
        Event::Abandoned { by } => Tone::Warning.line(format!("{by} abandoned the rotation")),
        Event::NoteAdded { by, text } => Tone::Plain.line(format!("Note from {by}: {text}")),
        Event::PurgeRequested { by } => {
            Tone::Heading.line(format!("{by} asked to empty the trash"))
        }
        Event::Exported { by } => Tone::Heading.line(format!("{by} exported the rotation")),
        Event::Imported { by } => Tone::Heading.line(format!("{by} imported the rotation")),
        Event::EffectStarted { .. }
        | Event::UndoStarted { .. }
        | Event::NotApplied { .. }
        | Event::WatchRulesChanged { .. }
        | Event::CleanupChanged { .. } => return None,
    };
    Some(line)
}

fn describe_goal(rotation: &Rotation, goal: Goal, by: &Operator) -> Option<String> {
    match goal {
        // A sweep does nothing in steps 1 to 4.
        Goal::Forward { through: Step::Watch, .. } if rotation.header.scope.is_sweep() => None,
        Goal::Forward { through, .. } => Some(format!("{by} approved everything up to {through}")),
        Goal::Rollback { to: Step::Create, .. } => Some("Rolling back all steps".into()),
        Goal::Rollback { to, .. } => Some(format!("Rolling back {to} and all later steps")),
    }
}

fn describe_watch_start(rotation: &Rotation, resource: &Resource) -> Option<String> {
    match resource {
        Resource::Service(service) => {
            let revision = &rotation.deployment(service)?.revision;
            Some(format!("Watching the deployment of {revision} to {service}"))
        }
        Resource::RollbackWatch(service) => {
            let revision = &rotation.rollback_deployment(service)?.revision;
            Some(format!("Watching the rollback of {service} to {revision}"))
        }
        _ => None,
    }
}

fn describe_stop(reason: &StopReason) -> Line {
    match reason {
        StopReason::Interrupted => Tone::Warning.line("Interrupted"),
        StopReason::Paused(problem) => Tone::Warning.line(format!("Paused: {}", problem.summary)),
        StopReason::Blocked(problem) => Tone::Warning.line(format!("Stopped: {}", problem.summary)),
        StopReason::Failed(problem) => Tone::Bad.line(format!("Failed: {}", problem.summary)),
    }
}

/// Describes what a search covered and what it did not, and the readers that do not block.
fn describe_search(search: &ReaderSearch) -> Line {
    let ignored: BTreeSet<_> = search.secrets.iter().flat_map(|it| &it.ignored).collect();
    let warnings = [
        ("Possible readers", list_all(search.possible_readers())),
        ("Ignored on request", list_all(ignored)),
        ("Could not be searched", list_all(search.coverage.unsearched())),
    ];
    let warnings = warnings.iter().filter(|(_, items)| !items.is_empty());
    let mut sentences: Vec<_> =
        warnings.map(|(label, items)| format!("{label}: {items}")).collect();
    let tone = if sentences.is_empty() { Tone::Plain } else { Tone::Warning };
    sentences.push(describe_searched(&search.coverage));
    sentences.extend(describe_limits(&search.coverage));
    tone.line(sentences.join(". "))
}

fn describe_finished(rotation: &Rotation, key: &EffectKey, outcome: &Outcome) -> Option<Line> {
    let plan = &rotation.header.plan;
    let text = match (&key.id.resource, outcome) {
        (Resource::Hook(id), Outcome::Ran) => {
            format!("Ran the {} hook `{}`", id.point, plan.hook(*id)?.run)
        }
        (Resource::Hook(id), Outcome::Unneeded) => {
            format!("Marked the {} hook `{}` as done", id.point, plan.hook(*id)?.run)
        }
        (Resource::Trigger(trigger), Outcome::Repointed { revision }) => {
            format!("Updated {trigger} to {revision}")
        }
        (Resource::Trigger(trigger), _) => {
            let warning = format!("Did not update {trigger}: someone else has changed it");
            return Some(Tone::Warning.line(warning));
        }
        (Resource::Secret(name), _) => describe_secret_change(rotation, name, outcome),
        (Resource::Credential(name), _) => {
            return Some(rotators::describe_finished(rotation, name, key.id.step, outcome));
        }
        (Resource::KeyDeletion(id), _) => format!("Permanently deleted the access key {id}"),
        (Resource::Retained(name), _) => format!("Retained {name}"),
        (Resource::NewerValueCopy(new), _) => format!(
            "Copied the newer value to {new}; running tasks keep the previous value until they \
             are replaced"
        ),
        (Resource::Purge(copy), Outcome::LeftAlone) => {
            format!("Did not delete {copy}: this rotation did not create it")
        }
        (Resource::Purge(copy), _) => format!("Permanently deleted {copy}"),
        (Resource::Trash(copy), _) => match &rotation.effect(&key.id)?.intent {
            Intent::Trash { original } => format!("Copied the value of {original} to {copy}"),
            _ => return None,
        },
        (Resource::Revision(source), Outcome::Registered { revision }) => {
            describe_registration(rotation, key.id.step, source, revision)
        }
        (Resource::Service(service), Outcome::Deployed(deployment)) if deployment.adopted => {
            format!("Adopted the deployment of {} to {service}", deployment.revision)
        }
        (Resource::Service(service), Outcome::Deployed(deployment)) => {
            format!("Updated {service} to {}", deployment.revision)
        }
        (
            Resource::Service(service) | Resource::RollbackWatch(service),
            Outcome::Watched(verdict),
        ) => {
            return Some(describe_verdict(service, verdict));
        }
        _ => return None,
    };
    Some(Tone::Good.line(text))
}

fn describe_secret_change(rotation: &Rotation, name: &SecretName, outcome: &Outcome) -> String {
    match outcome {
        Outcome::Written(written) if rotation.header.plan.in_place => {
            format!("Wrote version {} of {name}", written.id)
        }
        Outcome::Written(_) => format!("Created {name}"),
        Outcome::LeftAlone => format!("Using the existing secret {name}"),
        Outcome::Removed if name.is_in_ssm() => format!("Deleted {name}"),
        Outcome::Removed => format!("Scheduled {name} for deletion in {RECOVERY_DAYS} days"),
        _ => format!("{name} was already deleted"),
    }
}

fn describe_registration(
    rotation: &Rotation,
    step: Step,
    source: &RevisionArn,
    copy: &RevisionArn,
) -> String {
    if rotation.rebased_revisions().any(|rebased| rebased == source) {
        format!("Registered {copy}, a copy of {source} with the old references")
    } else if step == Step::Update {
        format!("Registered {copy}, an exact copy of {source}, which is no longer ACTIVE")
    } else {
        format!("Registered {copy}, a copy of {source}")
    }
}

fn describe_verdict(service: &ServiceRef, verdict: &Verdict) -> Line {
    match verdict {
        Verdict::Healthy { evidence } => {
            let unknown = evidence.iter().filter(|item| item.status == CheckStatus::Unknown);
            let unknown =
                list(unknown.map(|item| format!("{} ({})", item.topic.label(), item.detail)));
            if unknown.is_empty() {
                Tone::Good.line(format!("{service} is healthy"))
            } else {
                Tone::Good.line(format!("{service} appears healthy. Could not check: {unknown}"))
            }
        }
        Verdict::NotVerified => {
            Tone::Warning.line(format!("Not verified: the desired count of {service} is 0"))
        }
        Verdict::Failed { problem, .. } => Tone::Bad.line(format!("Failed: {}", problem.summary)),
    }
}

fn describe_undone(rotation: &Rotation, id: &EffectId, outcome: &Outcome) -> Option<String> {
    let plan = &rotation.header.plan;
    let text = match (&id.resource, outcome) {
        (_, Outcome::Unneeded) => return None,
        (Resource::Credential(name), _) => rotators::describe_undone(rotation, name, id.step),
        (Resource::Hook(id), Outcome::Ran) => {
            format!("Ran `{}` to undo the {} hook", plan.hook(*id)?.undo.as_ref()?, id.point)
        }
        (Resource::Hook(id), _) => format!(
            "Did not undo the {} hook `{}`: it has no undo command",
            id.point,
            plan.hook(*id)?.run
        ),
        (Resource::Trigger(trigger), Outcome::Repointed { revision }) => {
            format!("Reverted {trigger} to {revision}")
        }
        (Resource::Trigger(trigger), _) => {
            format!("Did not revert {trigger}: someone else has changed it")
        }
        (Resource::Secret(name), Outcome::LeftAlone) if plan.in_place => {
            format!("Did not restore {name}: someone else has changed it")
        }
        (Resource::Secret(name), _) if plan.in_place => {
            format!("Restored the previous value of {name}")
        }
        (Resource::Secret(name), Outcome::Written(_)) => format!("Restored {name}"),
        (Resource::Secret(name), Outcome::LeftAlone) => {
            format!("Did not change {name}: this rotation did not create it")
        }
        (Resource::Secret(name), _) => format!("Deleted {name}"),
        (Resource::Trash(copy), Outcome::LeftAlone) => {
            format!("Kept {copy} in the trash: it is still needed")
        }
        (Resource::Trash(copy), _) => format!("Deleted {copy} from the trash"),
        (Resource::Retained(name), _) => format!("Removed the tag that marked {name} as retained"),
        (Resource::NewerValueCopy(new), Outcome::LeftAlone) => {
            format!("Did not restore {new}: its value has changed again")
        }
        (Resource::NewerValueCopy(new), _) => format!("Restored the previous value of {new}"),
        (Resource::Revision(source), Outcome::LeftAlone) => {
            format!("Did not deregister the copy of {source}: it is in use")
        }
        (Resource::Revision(source), _) => format!("Deregistered the copy of {source}"),
        (Resource::Service(service), Outcome::Deployed(deployment)) => {
            format!("Reverted {service} to {}", deployment.revision)
        }
        (Resource::Service(service), Outcome::LeftAlone) => {
            format!("Did not revert {service}: it is no longer on this rotation's revision")
        }
        (Resource::Service(_) | Resource::RollbackWatch(_) | Resource::Purge(_), _) => return None,
        (Resource::FinalCheck | Resource::KeyDeletion(_), _) => return None,
    };
    Some(text)
}
