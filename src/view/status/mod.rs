//! Where a rotation stands, for someone who has just been woken up.

mod next_steps;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Line, Surface, Tone};
use crate::domain::text::{age, count, list};
use crate::domain::verdict::Verdict;
use crate::domain::{
    ErrorKind, HookPoint, Operator, Problem, Remedy, RevisionArn, SecretName, TargetService,
};
use crate::exec::{DeploymentOwner, LiveState, NextAction};
use crate::machine::{Outcome, Resource, Rotation, State, Step, StopReason};

pub struct StatusSummary<'a> {
    pub rotation: &'a Rotation,
    /// The journal's state, or `Paused` if it says "running" and nobody is running it.
    pub state: State,
    /// What AWS shows, if it was checked.
    pub aws: Option<&'a LiveState>,
}

/// What the journal says that a rotation has in AWS. An unsettled write counts as made.
#[derive(Default)]
pub struct ResourceCounts<'a> {
    pub created: Vec<&'a SecretName>,
    pub deleted: Vec<&'a SecretName>,
    pub old_left: Vec<&'a SecretName>,
    /// Those of `old_left` that step 5 has tagged and kept.
    pub retained: Vec<&'a SecretName>,
    pub revisions: Vec<&'a RevisionArn>,
    pub trash: Vec<&'a SecretName>,
}

impl<'a> StatusSummary<'a> {
    pub fn of(rotation: &'a Rotation, attended: bool) -> Self {
        let state = rotation.state();
        let state = if state.is_moving() && !attended { State::Paused } else { state };
        Self { rotation, state, aws: None }
    }

    /// The same, with what AWS shows.
    pub fn checked(self, aws: Option<&'a LiveState>) -> Self {
        Self { aws, ..self }
    }

    pub fn headline(&self) -> Line {
        let step = self.rotation.step();
        let cut_off = self.rotation.outstanding().is_some();
        match self.state {
            State::Running => Tone::Heading.says(format!("Running {step}")),
            State::RollingBack => Tone::Heading.says(format!("Undoing {step}")),
            State::Paused if self.rotation.is_returning() => {
                Tone::Warning.says(format!("Paused while undoing {step}"))
            }
            State::Paused if cut_off => Tone::Warning.says(format!("Paused in {step}")),
            State::Paused => Tone::Heading.says(format!("Paused before {step}")),
            State::Failed => Tone::Bad.says(format!("Failed in {step}")),
            State::AwaitingDeletion if self.is_unproven() => {
                Tone::Warning.says("Awaiting deletion, but no task has proved the new parameters")
            }
            State::AwaitingDeletion if self.rotation.stop().is_some() => {
                Tone::Warning.says("Awaiting deletion, which is held")
            }
            State::AwaitingDeletion if !self.actions().contains(&NextAction::ReviewDeletion) => {
                Tone::Warning.says("Awaiting deletion, which would be refused now")
            }
            State::AwaitingDeletion if self.rotation.header.scope.is_sweep() => {
                Tone::Heading.says("The orphans await deletion")
            }
            State::AwaitingDeletion => {
                Tone::Good.says("Healthy on the new parameters; the old ones await deletion")
            }
            State::Done => Tone::Good.says("Done"),
            State::RolledBack if self.rotation.failure().is_some() => {
                Tone::Undone.says("Failed, and was rolled back")
            }
            State::RolledBack => Tone::Undone.says("Rolled back"),
            State::RollbackFailed => {
                Tone::Bad.says(format!("The rollback stopped in {step}: a person must look"))
            }
            State::Closed if self.rotation.is_exported() => {
                Tone::Warning.says("Exported: it goes on wherever the file is imported")
            }
            State::Closed => Tone::Warning.says("Abandoned as it stood"),
        }
    }

    /// The one that it began with, and the latest.
    pub fn notes(&self) -> Vec<String> {
        let header = &self.rotation.header;
        let first = header.plan.note.iter().map(|text| (&header.by, text));
        let all = first.chain(self.rotation.note().map(|(by, text)| (by, text)));
        let mut notes = Vec::from_iter(all.map(|(by, text)| format!("\"{text}\" ({by})")));
        notes.dedup();
        notes
    }

    /// Who has it, or had it last.
    pub fn people(&self, holder: Option<&Operator>, now: Timestamp) -> String {
        let (rotation, ago) = (self.rotation, age(self.rotation.changed_at(), now));
        let who = match holder {
            Some(holder) => {
                format!("{holder} has it open (process {}); it last changed {ago} ago.", holder.pid)
            }
            None => format!("{} ran it last, {ago} ago.", rotation.driver()),
        };
        let overdue = rotation
            .has_overdue_trash(now)
            .then(|| "Its trash is past the time to keep it.".into());
        Vec::from_iter([who].into_iter().chain(overdue)).join(" ")
    }

    pub fn is_unproven(&self) -> bool {
        self.rotation
            .targets()
            .iter()
            .any(|it| self.rotation.verdict(&it.service) == Some(&Verdict::Unproven))
    }

    /// Why it is stopped, or else why it went back.
    pub fn problem(&self) -> Option<&'a Problem> {
        self.rotation.stop().and_then(StopReason::problem).or(self.rotation.failure())
    }

    pub fn footprint(&self) -> ResourceCounts<'a> {
        let trash = self.rotation.in_trash().into_iter().map(|it| it.copy).collect();
        let mut footprint = ResourceCounts { trash, ..ResourceCounts::default() };
        for (slot, effect) in self.rotation.effects() {
            let made_elsewhere = self.rotation.header.plan.use_existing;
            match (&slot.resource, &effect.outcome) {
                _ if !effect.is_live() => {}
                (Resource::Secret(name), _) if slot.step == Step::Delete => {
                    footprint.deleted.push(name)
                }
                (Resource::Secret(name), _) if !made_elsewhere => footprint.created.push(name),
                (Resource::Revision(_), Some(Outcome::Registered { revision })) => {
                    footprint.revisions.push(revision)
                }
                _ => {}
            }
        }
        let scope = &self.rotation.header.scope;
        let olds = BTreeSet::from_iter(scope.olds().into_iter().chain(&scope.retire));
        let has = |slot| self.rotation.live(&slot).is_some();
        footprint.old_left =
            olds.into_iter().filter(|old| !has(Step::Delete.secret(old))).collect();
        footprint.retained = footprint.old_left.clone();
        footprint.retained.retain(|old| has(Step::Delete.retained(old)));
        footprint
    }

    /// What it waits for someone to do, in a few words.
    pub fn waiting(&self, now: Timestamp) -> String {
        let rotation = self.rotation;
        let doomed = rotation.undeleted().filter(|name| !rotation.cleanup().retains(name)).count();
        match self.state {
            _ if rotation.is_exported() => "exported".into(),
            State::AwaitingDeletion if doomed == 0 => "to finish".into(),
            State::AwaitingDeletion if rotation.stop().is_some() => format!("{doomed} held"),
            State::AwaitingDeletion => format!("{doomed} to delete"),
            state if !state.is_finished() && self.rotation.is_returning() => {
                format!("undoing {}", rotation.step().word())
            }
            state if !state.is_finished() => format!("at {}", rotation.step().word()),
            _ if rotation.has_overdue_trash(now) => "old trash".into(),
            _ => String::new(),
        }
    }

    /// A revision is named only while there is one service, so that many can share a line.
    pub fn whereabouts(&self, target: &TargetService) -> String {
        let (rotation, name) = (self.rotation, &target.service);
        let alone = rotation.targets().len() == 1;
        let named = |revision: &RevisionArn, otherwise: &str| {
            if alone { revision.to_string() } else { otherwise.into() }
        };
        let verdict = rotation.verdict(name).map(Verdict::word);
        let expected = rotation
            .launch(name)
            .or(rotation.return_launch(name))
            .map_or(&target.revision, |it| &it.revision);
        match self.aws.map(|aws| aws.services.get(name)) {
            Some(None) => return "not in ECS any more".into(),
            Some(Some((revision, DeploymentOwner::BuiltOnOurs))) => {
                return format!(
                    "on {revision}, which someone else deployed with the new parameters"
                );
            }
            Some(Some((revision, DeploymentOwner::Theirs))) => {
                return format!("on {revision}, which someone else deployed");
            }
            Some(Some((revision, _))) if revision != expected && verdict != Some("rolled-back") => {
                return format!("on {revision}");
            }
            Some(Some(_)) | None => {}
        }
        let overtaken = self.aws.is_none()
            && self.problem().is_some_and(|it| {
                it.kind == ErrorKind::Overtaken && (alone || verdict == Some("overtaken"))
            });
        match (
            rotation.effect(&Step::Update.service(name)),
            rotation.launch(name),
            rotation.return_launch(name),
        ) {
            _ if overtaken => "on someone else's deployment".into(),
            (.., Some(back)) if rotation.return_failed(name) => {
                format!(
                    "pointed back at {}, but not healthy",
                    named(&back.revision, "the old revision")
                )
            }
            (Some(effect), ..) if effect.is_unsettled() => "on either revision".into(),
            (_, Some(_), _) if verdict == Some("rolled-back") => {
                let by = if target.group.is_some() { "CodeDeploy" } else { "ECS" };
                format!("taken back to {} by {by}", named(&target.revision, "the old revision"))
            }
            (_, Some(launch), _) => {
                format!("pointed at {}", named(&launch.revision, "the new revision"))
            }
            (_, _, Some(back)) if back.revision != target.revision => {
                format!("pointed back at {}", back.revision)
            }
            (_, _, Some(back)) => {
                format!("pointed back at {}", named(&back.revision, "the old revision"))
            }
            (Some(effect), ..) if effect.undo_outcome == Some(Outcome::LeftAlone) => {
                "on someone else's deployment".into()
            }
            _ => "untouched by this rotation".into(),
        }
    }

    /// What is in AWS. The last sentence says how that is known, and as of when.
    pub fn live(&self) -> Vec<String> {
        let (rotation, mut live) = (self.rotation, Vec::new());
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for target in rotation.targets() {
            groups.entry(self.whereabouts(target)).or_default().push(&target.service);
        }
        live.extend(groups.into_iter().map(|(state, services)| {
            format!(
                "{} {} {state}.",
                list(&services),
                if services.len() == 1 { "is" } else { "are" }
            )
        }));
        let moved = rotation
            .header
            .scope
            .triggers
            .iter()
            .filter(|it| rotation.live(&Step::Update.trigger(&it.id)).is_some());
        live.extend(
            Some(list(moved.map(|it| &it.id)))
                .filter(|it| !it.is_empty())
                .map(|it| format!("Repointed: {it}.")),
        );
        let ResourceCounts { created, deleted, old_left, trash, .. } = self.footprint();
        let is_theirs = |name: &&SecretName| {
            rotation
                .effect(&Step::Create.secret(name))
                .is_some_and(|it| it.undo_outcome == Some(Outcome::LeftAlone))
        };
        let edited = list(rotation.header.scope.changes.iter().map(|it| &it.new).filter(is_theirs));
        live.push(match rotation.header.plan.in_place {
            true if created.is_empty() && !edited.is_empty() => {
                format!("Someone else's later value stays in {edited}.")
            }
            true if created.is_empty() => "Every parameter has its earlier value.".into(),
            true => format!("The new value is live in {}.", list(created)),
            false => format!(
                "Parameters: {} new in place, {} old kept, {} old deleted.",
                created.len(),
                old_left.len(),
                deleted.len()
            ),
        });
        let spared = list(rotation.spared());
        if self.state == State::Done
            && !spared.is_empty()
            && rotation.header.plan.hooks_at(HookPoint::AfterDelete).count() > 0
        {
            live.push(format!("after_delete has not run, because {spared} is kept."));
        }
        if self.state == State::Done
            && rotation.skips_hooks_at(HookPoint::BeforeDelete)
            && rotation
                .header
                .plan
                .hooks_at(HookPoint::BeforeDelete)
                .any(|id| rotation.live(&id.into()).is_none())
        {
            live.push(
                "before_delete has not run, because the old value still has a reader.".into(),
            );
        }
        let irreversible = list(
            rotation.irreversible_hooks(Step::Create).map(|(_, hook)| format!("`{}`", hook.run)),
        );
        if self.state == State::Failed && !irreversible.is_empty() {
            live.push(format!("No rollback is automatic, because {irreversible} has no undo."));
        }
        let unsure = rotation
            .effects()
            .filter(|(slot, it)| slot.step != Step::Watch && it.is_unsettled())
.filter(|(slot, _)| !matches!(slot.resource, Resource::Purge(_) | Resource::Hook(_) | Resource::Return(_)))
.filter(|(slot, _)| !matches!(&slot.resource, Resource::Service(it) if rotation.return_failed(it)))
            .count();
        if unsure > 0 && !self.state.is_moving() {
            live.push(format!(
                "{} may or may not have landed; going on or back finds out.",
                count(unsure, "write")
            ));
        }
        let cut_off = self.unfinished_hook().filter(|_| !self.state.is_moving());
        live.extend(cut_off.map(|moment| {
            format!("A hook at {moment} was cut off, and may have done part of its work.")
        }));
        if !trash.is_empty() {
            live.push(format!("In the trash: {}.", list(trash)));
        }
        let refusals = self.aws.iter().flat_map(|aws| &aws.refusals);
        let refusals = refusals.filter(|it| self.problem() != Some(it));
        live.extend(
            refusals.map(|it| format!("Not every command would work now: {}.", it.in_brief())),
        );
        if !self.state.is_moving() && !rotation.header.scope.is_sweep() {
            live.push(match self.aws {
                Some(aws) => {
                    format!("ECS was checked at {}.", aws.checked_at.strftime("%H:%M:%SZ"))
                }
                None => format!(
                    "AWS was not checked: this was true at {}.",
                    rotation.changed_at().strftime("%F %H:%M:%SZ")
                ),
            });
        }
        live
    }

    /// The headline, the problem and what is live.
    pub fn lines(&self, surface: Surface) -> Vec<Line> {
        let mut lines = vec![self.headline()];
        if let Some(mut problem) = self.problem().cloned() {
            if problem.kind == ErrorKind::Overtaken && self.state.is_finished() {
                problem.next = None;
            }
            let actions = self.actions();
            problem.remedies.retain(|remedy| match remedy {
                Remedy::Adopt => actions.contains(&NextAction::Adopt),
                Remedy::Rebase => actions.contains(&NextAction::Rebase),
                _ => !self.state.is_finished(),
            });
            lines.extend(Line::of_problem(&problem, surface));
        }
        lines.extend(Line::labelled("Live", self.live().iter().map(String::as_str)));
        lines.extend(Line::labelled("Note", self.notes().iter().map(String::as_str)));
        if self.state == State::Closed && !self.rotation.is_exported() {
            let ResourceCounts { created, old_left, revisions, trash, .. } = self.footprint();
            let named = |what, names: Vec<&SecretName>| {
                Vec::from_iter(names.iter().map(|name| format!("{what} {name}")))
            };
            let revisions =
                revisions.iter().map(|revision| format!("revision {revision}")).collect();
            let left =
                [named("new", created), named("old", old_left), named("trash", trash), revisions]
                    .concat();
            lines.extend(Line::labelled("Left", left.iter().map(String::as_str)));
        }
        lines
    }
}
