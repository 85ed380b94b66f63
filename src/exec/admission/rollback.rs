//! Checks a rollback before its first write, service by service.

use std::collections::BTreeSet;

use crate::aws::{AwsErrorKind, SecretFilter};
use crate::domain::text::list;
use crate::domain::verdict::Verdict;
use crate::domain::{
    Deployment, ErrorKind, Problem, Remedy, SecretChange, SecretName, ServiceRef, TargetService,
    ValueOrigin,
};
use crate::exec::deployment_owner::{check_no_later_rotation, original_definition, stuck};
use crate::exec::guards::{self, Guard, check_startable};
use crate::exec::history::{copies_of, last_value, old_value, surviving_value};
use crate::exec::rollback_route::{RollbackRoute, way_back};
use crate::exec::{Question, ReadContext, StepError, StepResult};
use crate::machine::{Consent, Effect, EffectPhase, Rotation, Step, TrackedDeployment};

/// What a rollback would have to do about the services, rules and schedules as they are now.
#[derive(Default)]
pub struct RollbackPlan {
    /// Something can go back by itself.
    has_returns: bool,
    /// The services that can go back only by a rebase, with the deployments that they are on.
    rebases: Vec<(TargetService, Deployment)>,
    /// Why some cannot go back at all.
    obstacles: Vec<Problem>,
    /// The undo of a hook may switch the only password back, for all the services at once.
    is_all_or_nothing: bool,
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
        plan.is_all_or_nothing = rotation.may_have_switched();
        for target in rotation.targets() {
            match way_back(cx, target, to, &restored, &others).await? {
                RollbackRoute::Unneeded => {}
                RollbackRoute::Direct => plan.has_returns = true,
                RollbackRoute::Rebase(theirs) => plan.rebases.push((target.clone(), theirs)),
                RollbackRoute::Blocked(problem) => plan.obstacles.push(problem),
            }
        }
        for pinned in &rotation.header.scope.triggers {
            if rotation.live(&Step::Update.trigger(&pinned.id)).is_some() {
                let original = original_definition(cx, &pinned.revision).await?;
                match check_startable(cx, &original, &restored, &others).await {
                    Err(problem) if problem.kind == ErrorKind::Refused => {
                        plan.obstacles.push(problem)
                    }
                    result => result?,
                }
            }
        }
        Ok(plan)
    }

    pub fn needs_rebase(&self) -> bool {
        !self.rebases.is_empty()
    }

    /// `consent`, with the revisions that it allows to be rebased. A rollback that is resumed may
    /// rebase those, but not with one that has been deployed since.
    pub fn narrow(&self, mut consent: Consent) -> Consent {
        let revisions: BTreeSet<_> =
            self.rebases.iter().map(|(_, it)| it.revision.clone()).collect();
        if consent.rebase || (self.needs_rebase() && revisions.is_subset(&consent.rebase_of)) {
            consent.rebase = true;
            consent.rebase_of = revisions;
        }
        consent
    }

    /// A rollback is refused if something cannot go back, and nothing can or all must.
    pub fn accept(&self, consent: &Consent) -> StepResult {
        let moves_something = self.has_returns || (consent.rebase && self.needs_rebase());
        if moves_something && (!self.is_all_or_nothing || consent.stale) {
            return Ok(());
        }
        let error = match (self.rebases.first().filter(|_| !consent.rebase), self.obstacles.first())
        {
            (Some((target, theirs)), _) => {
                StepError::asking(Question::Rebase, stuck(target, theirs))
            }
            (None, Some(problem)) => problem.clone().into(),
            (None, None) => return Ok(()),
        };
        if !moves_something {
            return Err(error);
        }
        let mut problem = error.into_problem();
        problem.cause = Some(format!(
            "{}\nthe others do not go back without it, because the undo of a hook may revoke the value that it uses",
            problem.cause.unwrap_or_default()
        ));
        let question = if problem.offers(Remedy::Rebase) {
            Question::Rebase
        } else {
            Question::RevokeValueInUse
        };
        Err(StepError::asking(question, problem.offering(Remedy::AllowStale)))
    }
}

/// Checks a rollback to before `to`, and narrows `consent` to what it finds. Returns the deployments that a rebase has to adopt first,
/// because step 3 never moved their services.
pub async fn check(
    cx: &ReadContext,
    to: Step,
    consent: &mut Consent,
) -> StepResult<Vec<(ServiceRef, TrackedDeployment)>> {
    if to != Step::Create && cx.rotation.undoable().is_none_or(|last| last < to) {
        let problem =
            ErrorKind::Input.problem(format!("{to} has not begun, so there is nothing to undo"));
        return Err(problem.next("Name an earlier step.").into());
    }
    cx.let_reads_catch_up(Step::Delete).await;
    cx.let_reads_catch_up(Step::Update).await;
    cx.doing("Checking that the rollback can work");
    let plan = RollbackPlan::read(cx, to).await?;
    *consent = plan.narrow(consent.clone());
    plan.accept(consent)?;
    check_hooks(cx, to, consent)?;
    check_freshness(cx, to, consent).await?;
    check_not_revoked(cx, to, consent).await?;

    let is_unmoved =
        |target: &TargetService| cx.rotation.live(&Step::Update.service(&target.service)).is_none();
    let adopted =
        plan.rebases.into_iter().filter(|(target, _)| consent.rebase && is_unmoved(target));
    let adopted = adopted.map(|(target, Deployment { id, revision, .. })| {
        (
            target.service,
            TrackedDeployment {
                deployment: id,
                revision,
                replaced: None,
                watched_from: None,
                adopted: true,
            },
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
    let problem = ErrorKind::Refused
        .problem("the rollback cannot take back these hooks, which have no undo")
        .because(hooks)
        .next("Take them back by hand, or make sure that the old values still work.");
    Err(StepError::asking(Question::PassIrreversibleHooks, problem))
}

/// A renamed value may have been rotated since, and the one that was copied revoked.
async fn check_freshness(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let proved = |it: &TargetService| {
        matches!(cx.rotation.verdict(&it.service), Some(Verdict::Healthy { .. }))
    };
    if to > Step::Update || consent.stale || !cx.rotation.targets().iter().any(proved) {
        return Ok(());
    }
    let changes = cx.rotation.header.scope.changes.iter();
    let renames: Vec<_> = changes
        .filter(|it| it.origin == ValueOrigin::Copy)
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
    let problem = ErrorKind::Refused
        .problem("the service would go back to an older value, which may be revoked")
        .because(format!("changed since the rename: {}", list(newer)))
        .next("Unless the older value still works, rename back in a new rotation.");
    Err(StepError::asking(Question::AcceptOlderValue, problem))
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
                let lingering = cx
                    .context
                    .aws
                    .secrets
                    .list(SecretFilter::Deleted(std::slice::from_ref(name)))
                    .await?;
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
            (Some(now), Some(then)) if now.value != then && phase != EffectPhase::Doing => (
                "someone has made it again, with another value",
                "Nothing is ever overwritten. Delete or correct theirs, then roll back.",
            ),
            _ => continue,
        };
        return Err(ErrorKind::Refused
            .problem(format!("{name} cannot be brought back"))
            .because(cause)
            .next(next));
    }
    Ok(names.into_iter().collect())
}

/// Another rotation of a shared secret may have revoked the value that this one would go back to.
async fn check_not_revoked(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let goes_back =
        cx.rotation.progress(Step::Update).touched || cx.rotation.overwritten().is_some();
    if to > Step::Update || consent.stale || !goes_back {
        return Ok(());
    }
    let others = cx.other_rotations().await?;
    for other in others.iter().filter(|it| it.hooks_that_ran(Step::Delete).next().is_some()) {
        for theirs in other.header.scope.changes.iter().filter(|it| it.changes_value()) {
            for ours in &cx.rotation.header.scope.changes {
                if goes_back_to_what_was_replaced(cx, ours, other, theirs, &others).await? {
                    let problem = ErrorKind::Refused
                        .problem(
                            "the service would go back to an older value, which may be revoked",
                        )
                        .because(format!(
                            "rotation {} has replaced the value of {}, and run the hooks of step 5",
                            other.id(),
                            list(&ours.old)
                        ))
                        .next(format!("Roll back step 5 of {} first.", other.id()));
                    return Err(StepError::asking(Question::AcceptOlderValue, problem));
                }
            }
        }
    }
    Ok(())
}

/// Whether the old value of `ours` is the one that the change `theirs` of rotation `other` replaced.
async fn goes_back_to_what_was_replaced(
    cx: &ReadContext,
    ours: &SecretChange,
    other: &Rotation,
    theirs: &SecretChange,
    others: &[Rotation],
) -> StepResult<bool> {
    let Some((our_old, their_old)) = ours.old.as_ref().zip(theirs.old.as_ref()) else {
        return Ok(false);
    };
    if our_old != their_old && !copies_of(their_old, theirs, others.iter()).contains(our_old) {
        return Ok(false);
    }
    let as_other = ReadContext::new(cx.context.clone(), other.clone(), None);
    let replaced = match old_value(&as_other, theirs).await {
        Err(error) if error.fault == AwsErrorKind::Denied => None,
        replaced => replaced?,
    };
    let returning = if ours.is_in_place() {
        old_value(cx, ours).await?
    } else {
        last_value(cx, our_old).await?
    };
    if let Some((replaced, returning)) = replaced.zip(returning) {
        return Ok(theirs
            .old_parts_of(&replaced)
            .iter()
            .flatten()
            .any(|part| part.overlaps(&returning)));
    }
    // Without the values, a name that was written since their rotation is taken to have a newer one.
    let seen_at = cx.rotation.known_editions(our_old).next().and_then(|it| it.written_at);
    let is_newer =
        our_old == their_old && seen_at > other.written(&theirs.new).and_then(|it| it.written_at);
    Ok(!theirs.is_in_place() && !is_newer)
}
