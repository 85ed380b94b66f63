//! A line for each record that is worth one.

use jiff::Timestamp;

use super::readers::searched;
use super::{Line, Tone};
use crate::aws::RECOVERY_DAYS;
use crate::domain::text::{all_of, list};
use crate::domain::verdict::{CheckStatus, Verdict};
use crate::machine::{
    EffectKey, Event, Goal, Header, Intent, Outcome, Record, Resource, Rotation, Step, StopReason,
};

/// `rotation` has the record applied.
pub fn narrate(rotation: &Rotation, event: &Event) -> Option<Line> {
    Some(match event {
        Event::Aimed { goal: Goal::Forward { through: Step::Watch, .. }, .. }
            if rotation.header.scope.is_sweep() =>
        {
            return None;
        }
        Event::Aimed { goal: Goal::Forward { through, .. }, by, .. } => {
            Tone::Heading.says(format!("{by} approved everything up to {through}"))
        }
        Event::Aimed { goal: Goal::Back { to: Step::Create, .. }, .. } => {
            Tone::Heading.says("Rolling back everything")
        }
        Event::Aimed { goal: Goal::Back { to, .. }, .. } => {
            Tone::Heading.says(format!("Rolling back to just before {to}"))
        }
        Event::Began { key, intent: Intent::Watch } if key.slot.step == Step::Watch => match &key
            .slot
            .resource
        {
            Resource::Service(service) => Tone::Plain
                .says(format!("Watching {service} move to {}", rotation.launch(service)?.revision)),
            Resource::Return(service) => Tone::Plain.says(format!(
                "Watching {service} return to {}",
                rotation.return_launch(service)?.revision
            )),
            _ => return None,
        },
        Event::Finished { key, outcome } => finished(rotation, key, outcome)?,
        Event::Undone { key, outcome } => Tone::Undone.says(undone(rotation, key, outcome)?),
        Event::Stopped(StopReason::Interrupted) => Tone::Warning.says("Interrupted"),
        Event::Stopped(StopReason::Paused(problem)) => {
            Tone::Warning.says(format!("Paused: {}", problem.summary))
        }
        Event::Stopped(StopReason::Held(problem)) => {
            Tone::Warning.says(format!("Held: {}", problem.summary))
        }
        Event::Stopped(StopReason::Failed(problem)) => {
            Tone::Bad.says(format!("Failed: {}", problem.summary))
        }
        Event::Searched { evidence } => match all_of(evidence.coverage.unchecked()) {
            none if none.is_empty() => Tone::Plain.says(searched(&evidence.coverage)),
            gaps => {
                Tone::Warning.says(format!("{}. Not checked: {gaps}", searched(&evidence.coverage)))
            }
        },
        Event::Abandoned { by } => Tone::Warning.says(format!("{by} abandoned the rotation")),
        Event::Noted { by, text } => Tone::Plain.says(format!("Note from {by}: {text}")),
        Event::Purging { by } => Tone::Heading.says(format!("{by} asked to empty the trash")),
        Event::Exported { by } => Tone::Heading.says(format!("{by} exported the rotation")),
        Event::Imported { by } => Tone::Heading.says(format!("{by} imported the rotation")),
        Event::Began { .. }
        | Event::UndoBegan { .. }
        | Event::Withdrawn { .. }
        | Event::Retuned { .. }
        | Event::Reconsidered { .. } => return None,
    })
}

fn finished(rotation: &Rotation, key: &EffectKey, outcome: &Outcome) -> Option<Line> {
    Some(Tone::Good.says(match (&key.slot.resource, outcome) {
        (Resource::Hook(id), Outcome::Ran) => format!("Ran `{}` ({})", rotation.header.plan.hook(*id)?.run, id.moment),
        (Resource::Hook(id), Outcome::Unneeded) => format!("Took `{}` ({}) as done", rotation.header.plan.hook(*id)?.run, id.moment),
        (Resource::Trigger(id), Outcome::Repointed { revision }) => format!("Pointed {id} at {revision}"),
        (Resource::Trigger(id), _) => return Some(Tone::Warning.says(format!("Left {id} alone: someone has changed it"))),
        (Resource::Secret(name), Outcome::Written(now)) if rotation.header.plan.in_place => format!("Wrote version {} of {name}", now.version),
        (Resource::Secret(name), Outcome::Written(_)) => format!("Created {name}"),
        (Resource::Secret(name), Outcome::LeftAlone) => {
            format!("Accepted {name}, which was made elsewhere")
        }
        (Resource::Secret(name), Outcome::Removed) if !name.is_in_ssm() => format!("Scheduled {name} for deletion in {RECOVERY_DAYS} days"),
 (Resource::Secret(name), Outcome::Removed) => format!("Deleted {name}"),
        (Resource::Secret(name), _) => format!("{name} was already gone"),
        (Resource::Retained(name), _) => format!("Retained {name}"),
        (Resource::Carry(new), _) => {
            format!("Carried the newer value over to {new}; running tasks keep the earlier one until they are replaced")
        }
        (Resource::Purge(copy), Outcome::LeftAlone) => format!("Left {copy} alone: this rotation did not make it"),
        (Resource::Purge(copy), _) => format!("Purged {copy}"),
        (Resource::Trash(copy), _) => match &rotation.effect(&key.slot)?.intent {
            Intent::Trash { of } => format!("Kept the value of {of} in {copy}"),
            _ => return None,
        },
        (Resource::Revision(source), Outcome::Registered { revision }) if rotation.rebased().any(|it| it == source) => {
            format!("Registered {revision}, a copy of {source} with the old references")
        }
        (Resource::Revision(source), Outcome::Registered { revision }) if key.slot.step == Step::Update =>
        {
            format!("Registered {revision}, an exact copy of {source}, which is no longer ACTIVE")
        }
        (Resource::Revision(source), Outcome::Registered { revision }) => {
            format!("Registered {revision}, a copy of {source}")
        }
        (Resource::Service(service), Outcome::Deployed(launch)) if launch.adopted => {
            format!("Adopted the deployment of {} to {service}", launch.revision)
        }
        (Resource::Service(service), Outcome::Deployed(launch)) => {
            format!("Pointed {service} at {}", launch.revision)
        }
        (Resource::Service(service) | Resource::Return(service), Outcome::Judged(verdict)) => {
            match verdict {
                Verdict::Healthy { evidence } => {
                    let unknown = evidence.iter().filter(|item| item.mark == CheckStatus::Unknown);
                    match list(
                        unknown.map(|item| format!("{} ({})", item.topic.label(), item.detail)),
                    ) {
                        none if none.is_empty() => format!("{service} is healthy"),
                        unknown => format!(
                            "{service} is healthy, as far as could be checked; unknown: {unknown}"
                        ),
                    }
                }
                Verdict::Unproven => return Some(
                    Tone::Warning.says(format!("{service} wants no tasks, so nothing was proved")),
                ),
                Verdict::Failed { problem, .. } => {
                    return Some(Tone::Bad.says(format!("Failed: {}", problem.summary)));
                }
            }
        }
        _ => return None,
    }))
}

fn undone(rotation: &Rotation, key: &EffectKey, outcome: &Outcome) -> Option<String> {
    Some(match (&key.slot.resource, outcome) {
        (_, Outcome::Unneeded) => return None,
        (Resource::Hook(id), Outcome::Ran) => format!(
            "Ran `{}` (undo of {})",
            rotation.header.plan.hook(*id)?.undo.as_ref()?,
            id.moment
        ),
        (Resource::Hook(id), _) => format!(
            "Went past `{}` ({}), which has no undo",
            rotation.header.plan.hook(*id)?.run,
            id.moment
        ),
        (Resource::Trigger(id), Outcome::Repointed { revision }) => {
            format!("{id} is pointed back at {revision}")
        }
        (Resource::Trigger(id), _) => format!("Left {id} alone: someone has changed it"),
        (Resource::Secret(name), Outcome::LeftAlone) if rotation.header.plan.in_place => {
            format!("Left {name} as it is: someone has changed it since")
        }
        (Resource::Secret(name), _) if rotation.header.plan.in_place => {
            format!("Gave {name} its earlier value back")
        }
        (Resource::Secret(name), Outcome::Written(_)) => format!("Brought back {name}"),
        (Resource::Secret(name), Outcome::LeftAlone) => {
            format!("Left {name} alone: this rotation did not make it")
        }
        (Resource::Secret(name), _) => format!("Removed {name}"),
        (Resource::Trash(copy), Outcome::LeftAlone) => {
            format!("Left {copy} in the trash: it is still needed")
        }
        (Resource::Trash(copy), _) => format!("Removed {copy} from the trash"),
        (Resource::Retained(name), _) => format!("Took the tag off {name}"),
        (Resource::Carry(new), Outcome::LeftAlone) => {
            format!("Left {new} as it is: its value has changed again")
        }
        (Resource::Carry(new), _) => format!("Gave {new} its earlier value back"),
        (Resource::Revision(source), Outcome::LeftAlone) => {
            format!("Left the copy of {source} alone: it is in use")
        }
        (Resource::Revision(source), _) => format!("Deregistered the copy of {source}"),
        (Resource::Service(service), Outcome::Deployed(launch)) => {
            format!("{service} is pointed back at {}", launch.revision)
        }
        (Resource::Service(service), Outcome::LeftAlone) => {
            format!("Left {service} alone: it is no longer on our revision")
        }
        (Resource::Service(_) | Resource::Return(_) | Resource::Purge(_), _) => return None,
    })
}

/// Replays `records` from the start of a rotation, and returns the timeline line of each.
pub fn narrate_history(header: &Header, records: &[Record]) -> Vec<(Timestamp, Line)> {
    let mut replayed = Rotation::new(header.clone());
    let narrate_record = |record: &Record| {
        replayed.apply(record).ok()?;
        Some((record.at, narrate(&replayed, &record.event)?))
    };
    records.iter().filter_map(narrate_record).collect()
}
