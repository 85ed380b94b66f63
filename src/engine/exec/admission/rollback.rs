//! Checks a rollback before its first write, service by service.

use std::collections::BTreeSet;

use crate::aws::Which;
use crate::domain::text::list;
use crate::domain::verdict::Verdict;
use crate::domain::{Deployment, Kind, Origin, Problem, SecretName, ServiceRef, Target};
use crate::engine::exec::guards::{self, Guard, check_startable};
use crate::engine::exec::history::{copies_of, surviving_value};
use crate::engine::exec::standing::{
    Standing, check_no_later_rotation, needs_rebase_from, original_definition, rebased, standing,
    stuck,
};
use crate::engine::exec::{Question, ReadContext, StepError, StepResult};
use crate::machine::{Consent, Effect, Launch, Phase, Rotation, Step};

/// What a rollback would have to do about the services, rules and schedules as they are now.
#[derive(Default)]
pub struct RollbackPlan {
    /// Something can go back by itself.
    has_returns: bool,
    /// The services that can go back only by a rebase, with the deployments that they are on.
    rebases: Vec<(Target, Deployment)>,
    /// Why some cannot go back at all.
    obstacles: Vec<Problem>,
}

impl RollbackPlan {
    /// Looks at everything that going back to before `to` would move.
    pub async fn read(cx: &ReadContext, to: Step) -> StepResult<Self> {
        let rotation = &cx.rotation;
        let others = cx.other_rotations().await?;
        let restored = check_undeletion(cx).await.map_err(|problem| {
            let mut targets = rotation.targets().iter();
            targets.find_map(|it| check_no_later_rotation(cx, it, &others).err()).unwrap_or(problem)
        })?;
        let undoes_a_hook = rotation
            .hooks_that_ran(to)
            .any(|(id, hook)| hook.has_undo() && Step::of(id.moment) < Step::Delete);
        if undoes_a_hook || (to == Step::Create && rotation.overwritten().is_some()) {
            guards::check(cx, &Guard::NoLaterWrite).await?;
        }

        let mut plan = Self::default();
        if to > Step::Update {
            return Ok(plan);
        }
        plan.has_returns = rotation.returning().is_some();
        for target in rotation.targets() {
            let added = plan.add_service(cx, target, to, &restored, &others).await;
            plan.note_obstacle(added)?;
        }
        for pinned in &rotation.header.scope.triggers {
            if rotation.live(&Step::Update.trigger(&pinned.id)).is_some() {
                let original = original_definition(cx, &pinned.revision).await?;
                plan.note_obstacle(
                    check_startable(cx, &original, &restored, &others).await.map_err(Into::into),
                )?;
            }
        }
        Ok(plan)
    }

    async fn add_service(
        &mut self,
        cx: &ReadContext,
        target: &Target,
        to: Step,
        restored: &BTreeSet<SecretName>,
        others: &[Rotation],
    ) -> StepResult {
        let is_updated = cx.rotation.live(&Step::Update.service(&target.service)).is_some();
        let loses_something = to < Step::Update && cx.rotation.progress(to).touched;
        if !is_updated && !loses_something {
            return Ok(());
        }
        if is_updated {
            check_no_later_rotation(cx, target, others)?;
        }
        let service = cx.context.find_service(&target.service).await?;
        let Some(primary) = service.as_ref().and_then(|it| it.primary()) else { return Ok(()) };
        let standing = standing(cx, target, primary).await?;
        if needs_rebase_from(cx, target, primary, standing, to).await? {
            check_no_later_rotation(cx, target, others)?;
            let theirs = cx.context.definition(&primary.revision).await?;
            check_startable(cx, &rebased(cx, target, &theirs).await?, restored, others).await?;
            self.rebases.push((target.clone(), primary.clone()));
            return Ok(());
        }
        match standing {
            Standing::Ours => {
                check_startable(
                    cx,
                    &original_definition(cx, &target.revision).await?,
                    restored,
                    others,
                )
                .await?;
                self.has_returns = true;
            }
            // ECS may have rolled it back, or it may need restarting. Either is watched.
            Standing::Original | Standing::Rebased => {
                self.has_returns |= is_updated || cx.rotation.overwritten().is_some()
            }
            Standing::BuiltOnOurs | Standing::Theirs => {}
        }
        Ok(())
    }

    fn note_obstacle(&mut self, result: StepResult) -> StepResult {
        match result {
            Err(error) if error.is_refusal() => self.obstacles.push(error.into_problem()),
            result => result?,
        }
        Ok(())
    }

    pub fn needs_rebase(&self) -> bool {
        !self.rebases.is_empty()
    }

    /// A rollback is refused if something cannot go back and nothing can.
    pub fn accept(&self, consent: &Consent) -> StepResult {
        if self.has_returns || (consent.rebase && self.needs_rebase()) {
            return Ok(());
        }
        if let Some((target, theirs)) = self.rebases.first() {
            return Err(StepError::asking(Question::Rebase, stuck(target, theirs)));
        }
        self.obstacles.first().map_or(Ok(()), |problem| Err(problem.clone().into()))
    }
}

/// Checks a rollback to before `to`. Returns the deployments that a rebase has to adopt first,
/// because step 3 never moved their services.
pub async fn check(
    cx: &ReadContext,
    to: Step,
    consent: &Consent,
) -> StepResult<Vec<(ServiceRef, Launch)>> {
    if to != Step::Create && cx.rotation.undoable().is_none_or(|last| last < to) {
        let problem =
            Kind::Input.problem(format!("{to} has not begun, so there is nothing to undo"));
        return Err(problem.next("Name an earlier step.").into());
    }
    cx.let_reads_catch_up(Step::Delete).await;
    cx.let_reads_catch_up(Step::Update).await;
    cx.doing("Checking that the rollback can work");
    let plan = RollbackPlan::read(cx, to).await?;
    plan.accept(consent)?;
    check_hooks(cx, to, consent)?;
    check_freshness(cx, to, consent).await?;
    check_not_revoked(cx, to, consent).await?;

    let is_unmoved =
        |target: &Target| cx.rotation.live(&Step::Update.service(&target.service)).is_none();
    let adopted =
        plan.rebases.into_iter().filter(|(target, _)| consent.rebase && is_unmoved(target));
    let adopted = adopted.map(|(target, Deployment { id, revision, .. })| {
        (
            target.service,
            Launch { deployment: id, revision, replaced: None, watched_from: None, adopted: true },
        )
    });
    Ok(adopted.collect())
}

/// Going back to a password that a hook has revoked is an outage.
fn check_hooks(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let hooks = cx
        .rotation
        .irreversible_hooks(to)
        .map(|(id, hook)| format!("{}: `{}`", id.moment, hook.run));
    let hooks = Vec::from_iter(hooks).join("\n");
    if hooks.is_empty() || consent.irreversible {
        return Ok(());
    }
    let problem = Kind::Refused
        .problem("the rollback cannot take back these hooks, which have no undo")
        .because(hooks)
        .next("Take them back by hand, or make sure that the old values still work.");
    Err(StepError::asking(Question::PassIrreversibleHooks, problem))
}

/// A renamed value may have been rotated since, and the one that was copied revoked.
async fn check_freshness(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let proved =
        |it: &Target| matches!(cx.rotation.verdict(&it.service), Some(Verdict::Healthy { .. }));
    if to > Step::Update || consent.stale || !cx.rotation.targets().iter().any(proved) {
        return Ok(());
    }
    let changes = cx.rotation.header.scope.changes.iter();
    let renames: Vec<_> = changes
        .filter(|it| it.origin == Origin::Copy)
        .filter_map(|it| Some((it.old.as_ref()?, &it.new)))
        .collect();
    let names = renames.iter().flat_map(|&(old, new)| [old.clone(), new.clone()]);
    let live = cx.context.aws.secrets.read(&Vec::from_iter(names)).await?;
    let mut newer = Vec::new();
    for (old, new) in renames {
        let Some(now) = live.get(new) else { continue };
        let deleted = cx.rotation.live(&Step::Delete.secret(old)).and_then(Effect::tombstone);
        let then = match (live.get(old), deleted) {
            (Some(old), _) if old.edition.written_at > now.edition.written_at => None,
            (None, Some(tombstone)) => surviving_value(cx, tombstone).await?,
            (old, _) => old.map(|old| old.value.clone()),
        };
        newer.extend(then.is_some_and(|then| then != now.value).then_some(new));
    }
    if newer.is_empty() {
        return Ok(());
    }
    let problem = Kind::Refused
        .problem("the service would go back to an older value, which may be revoked")
        .because(format!("changed since the rename: {}", list(newer)))
        .next("Unless the older value still works, rename back in a new rotation.");
    Err(StepError::asking(Question::AcceptOlderValue, problem))
}

/// Another rotation of a shared secret may have revoked the value that this one would go back to.
async fn check_not_revoked(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let goes_back =
        cx.rotation.progress(Step::Update).touched || cx.rotation.overwritten().is_some();
    if to > Step::Update || consent.stale || !goes_back {
        return Ok(());
    }
    let others = cx.other_rotations().await?;
    let olds = cx.rotation.header.scope.changes.iter().filter_map(|it| it.old.as_ref());
    for old in olds.chain(cx.rotation.header.scope.olds()) {
        let copies = copies_of(old, others.iter());
        let rotates_it = |other: &Rotation| {
            let changes = other.header.scope.changes.iter().filter(|it| it.changes_value());
            // After a rotation in place, the name itself has a valid value.
            let is_revoked = |name: &SecretName, in_place: bool| {
                copies.contains(name) || (name == old && !in_place)
            };
            changes
                .filter_map(|it| Some((it.old.as_ref()?, it.is_in_place())))
                .any(|(name, in_place)| is_revoked(name, in_place))
        };
        if let Some(other) = others
            .iter()
            .find(|it| it.hooks_that_ran(Step::Delete).next().is_some() && rotates_it(it))
        {
            let problem = Kind::Refused
                .problem("the service would go back to an older value, which may be revoked")
                .because(format!(
                    "rotation {} has replaced the value of {old}, and run the hooks of step 5",
                    other.id()
                ))
                .next(format!("Roll back step 5 of {} first.", other.id()));
            return Err(StepError::asking(Question::AcceptOlderValue, problem));
        }
    }
    Ok(())
}

/// Gives the names that undoing step 5 will bring back.
async fn check_undeletion(cx: &ReadContext) -> Result<BTreeSet<SecretName>, Problem> {
    let deleted = cx.rotation.header.scope.retire.iter().filter_map(|name| {
        let effect = cx.rotation.live(&Step::Delete.secret(name))?;
        Some((name, effect.phase, effect.tombstone()?))
    });
    let deleted: Vec<_> = deleted.collect();
    let names: Vec<_> = deleted.iter().map(|&(name, ..)| name.clone()).collect();
    let present = cx.context.aws.secrets.read(&names).await?;
    for (name, phase, tombstone) in deleted {
        let (cause, next) = match (present.get(name), surviving_value(cx, tombstone).await?) {
            (now, _) if let Some(then) = tombstone.recoverable => {
                let lingering =
                    cx.context.aws.secrets.list(Which::Deleted(std::slice::from_ref(name))).await?;
                if now
                    .map(|it| it.edition)
                    .or(lingering.get(name).map(|it| it.edition))
                    .is_some_and(|it| it.suffix == then.suffix)
                {
                    continue;
                }
                (
                    "its recovery window is over, and a namesake has another ARN than the old revision names",
                    "Rotate forward to a new secret instead.",
                )
            }
            (None, None) if tombstone.survivor.is_none() => (
                "no trash was kept",
                "Create it by hand, then roll back; or rotate forward to a new value.",
            ),
            (None, None) => (
                "the copy of its value was purged, deleted or replaced",
                "Create it by hand, then roll back.",
            ),
            (Some(now), Some(then)) if now.value != then && phase != Phase::Doing => (
                "someone has made it again, with another value",
                "Nothing is ever overwritten. Delete or correct theirs, then roll back.",
            ),
            _ => continue,
        };
        return Err(Kind::Refused
            .problem(format!("{name} cannot be brought back"))
            .because(cause)
            .next(next));
    }
    Ok(names.into_iter().collect())
}
