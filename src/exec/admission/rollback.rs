//! Checks a rollback before its first write, service by service.

use std::collections::BTreeSet;
use std::slice;

use super::credentials::{check_can_be_undone, check_old_credentials_work};
use super::error::RollbackError;
use crate::aws::{AwsErrorKind, SecretFilter};
use crate::domain::text::list;

use crate::domain::{
    Deployment, ErrorKind, Problem, Remedy, SecretChange, SecretName, ServiceRef, TargetService,
    ValueOrigin,
};
use crate::exec::deployment_error::{Conflict, DeploymentError};
use crate::exec::deployments::{check_no_later_rotation, original_definition};
use crate::exec::guards::Guard;
use crate::exec::history::{copies_of, last_value, old_value, surviving_value};
use crate::exec::rollback_route::{RollbackRoute, find_rollback_route};
use crate::exec::startable::check_startable;
use crate::exec::{Question, ReadContext, StepError, StepResult, guard_checks};
use crate::machine::{Consent, EffectPhase, Rotation, Step, TrackedDeployment};

/// What a rollback would have to do about the services, rules and schedules as they are now.
#[derive(Default)]
pub struct RollbackPlan {
    /// At least one service can be rolled back without a rebase.
    has_direct_rollbacks: bool,
    /// The services that can be rolled back only by a rebase, with their current deployments.
    rebases: Vec<(TargetService, Deployment)>,
    /// Why some services or triggers cannot be rolled back at all.
    blockers: Vec<Problem>,
    /// Undoing a hook may switch a single shared password back, which affects all services at once.
    is_all_or_nothing: bool,
}

impl RollbackPlan {
    /// Reads everything that a rollback to before step `to` would change.
    pub async fn read(cx: &ReadContext, to: Step) -> StepResult<Self> {
        let rotation = &cx.rotation;
        let others = cx.other_rotations().await?;
        Box::pin(check_can_be_undone(cx, to)).await?;
        let restored = check_restorable(cx).await.map_err(|problem| {
            // A later rotation is the likelier cause, so it is reported in preference.
            let mut targets = rotation.targets().iter();
            targets
                .find_map(|target| check_no_later_rotation(cx, target, &others).err())
                .unwrap_or(problem)
        })?;
        let undoes_a_hook = rotation
            .hooks_that_ran(to)
            .any(|(id, hook)| hook.has_undo() && Step::of_hook_point(id.point) < Step::Delete);
        if undoes_a_hook || (to == Step::Create && rotation.overwritten_secrets().is_some()) {
            guard_checks::check(cx, &Guard::NoLaterWrite).await?;
        }

        let mut plan = Self::default();
        if to > Step::Update {
            return Ok(plan);
        }
        plan.has_direct_rollbacks = rotation.awaiting_rollback_watch().is_some();
        plan.is_all_or_nothing = rotation.may_have_switched_credential();
        for target in rotation.targets() {
            match find_rollback_route(cx, target, to, &restored, &others).await? {
                RollbackRoute::Unneeded => {}
                RollbackRoute::Direct => plan.has_direct_rollbacks = true,
                RollbackRoute::Rebase(theirs) => plan.rebases.push((target.clone(), theirs)),
                RollbackRoute::Blocked(problem) => plan.blockers.push(problem),
            }
        }
        for trigger in &rotation.header.scope.triggers {
            if rotation.active_effect(&Step::Update.trigger(&trigger.id)).is_some() {
                let original = original_definition(cx, &trigger.revision).await?;
                let is_latest = guard_checks::check_no_later_repoint(cx, trigger, &others).await;
                match is_latest.and(check_startable(cx, &original, &restored, &others).await) {
                    Err(problem) if problem.kind == ErrorKind::Refused => {
                        plan.blockers.push(problem)
                    }
                    result => result?,
                }
            }
        }
        Ok(plan)
    }

    /// Whether some service can be rolled back only by a rebase.
    pub fn needs_rebase(&self) -> bool {
        !self.rebases.is_empty()
    }

    /// Returns `consent` with the list of revisions that it allows to be rebased. A resumed
    /// rollback may rebase those, but not one that has been deployed since.
    pub fn with_rebase_revisions(&self, mut consent: Consent) -> Consent {
        let revisions: BTreeSet<_> =
            self.rebases.iter().map(|(_, theirs)| theirs.revision.clone()).collect();
        if consent.rebase || (self.needs_rebase() && revisions.is_subset(&consent.rebase_revisions))
        {
            consent.rebase = true;
            consent.rebase_revisions = revisions;
        }
        consent
    }

    /// Refuses the rollback if some part of it is not possible, and either no part is possible or
    /// all services have to be rolled back together.
    pub fn check_allowed(&self, consent: &Consent) -> StepResult {
        let can_roll_back_some =
            self.has_direct_rollbacks || (consent.rebase && self.needs_rebase());
        if can_roll_back_some && (!self.is_all_or_nothing || consent.allow_outdated_values) {
            return Ok(());
        }
        let error = if !consent.rebase
            && let Some((target, theirs)) = self.rebases.first()
        {
            let error = DeploymentError::NeedsRebase(Conflict::new(target, theirs));
            StepError::needs_consent(Question::Rebase, error)
        } else if let Some(problem) = self.blockers.first() {
            problem.clone().into()
        } else {
            return Ok(());
        };
        if !can_roll_back_some {
            return Err(error);
        }
        let mut problem = error.into_problem();
        problem.cause = Some(format!(
            "{}\nthe other services are not rolled back without it, because undoing a hook may \
             revoke the value that it uses",
            problem.cause.unwrap_or_default()
        ));
        let question = if problem.offers(Remedy::Rebase) {
            Question::Rebase
        } else {
            Question::RevokeValueInUse
        };
        Err(StepError::needs_consent(question, problem.offering(Remedy::AllowOutdatedValues)))
    }
}

/// Checks a rollback to before step `to`, and adds to `consent` the revisions that it may rebase.
/// Returns the deployments that a rebase has to adopt first, because step 3 never updated their
/// services.
pub async fn check(
    cx: &ReadContext,
    to: Step,
    consent: &mut Consent,
) -> StepResult<Vec<(ServiceRef, TrackedDeployment)>> {
    if to != Step::Create && cx.rotation.next_step_to_undo().is_none_or(|last| last < to) {
        return Err(RollbackError::StepNotStarted(to).into());
    }
    cx.wait_for_step_writes(Step::Delete).await;
    cx.wait_for_step_writes(Step::Update).await;
    cx.set_activity("Checking that the rollback is possible");
    let plan = RollbackPlan::read(cx, to).await?;
    *consent = plan.with_rebase_revisions(consent.clone());
    plan.check_allowed(consent)?;
    check_hooks(cx, to, consent)?;
    check_renamed_values(cx, to, consent).await?;
    check_not_revoked(cx, to, consent).await?;
    Box::pin(check_old_credentials_work(cx, to, consent)).await?;

    let mut adoptions = Vec::new();
    for (target, theirs) in plan.rebases {
        let was_updated =
            cx.rotation.active_effect(&Step::Update.service(&target.service)).is_some();
        if consent.rebase && !was_updated {
            let tracked = TrackedDeployment {
                deployment: theirs.id,
                revision: theirs.revision,
                replaced: None,
                watched_from: None,
                adopted: true,
            };
            adoptions.push((target.service, tracked));
        }
    }
    Ok(adoptions)
}

/// Asks for consent if a hook that has run has no undo. Rolling back to a password that such a hook
/// has revoked causes an outage.
fn check_hooks(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let hooks = cx.rotation.irreversible_hooks(to);
    let hooks: Vec<_> = hooks.map(|(id, hook)| format!("{}: `{}`", id.point, hook.run)).collect();
    if hooks.is_empty() || consent.allow_irreversible {
        return Ok(());
    }
    Err(StepError::needs_consent(
        Question::PassIrreversibleHooks,
        RollbackError::IrreversibleHooks(hooks),
    ))
}

/// Asks for consent if a renamed secret has been given a newer value since, because the value that
/// was copied may then have been revoked.
async fn check_renamed_values(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let is_verified = |target: &TargetService| cx.rotation.passed_watch(&target.service);
    if to > Step::Update
        || consent.allow_outdated_values
        || !(cx.rotation.targets().iter().any(is_verified) || cx.rotation.has_unverified_triggers())
    {
        return Ok(());
    }
    let changes = cx.rotation.header.scope.changes.iter();
    let renames: Vec<_> = changes
        .filter(|change| change.origin == ValueOrigin::Copy)
        .filter_map(|change| Some((change.old.as_ref()?, &change.new)))
        .collect();
    let names: Vec<_> = renames.iter().flat_map(|&(old, new)| [old.clone(), new.clone()]).collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    let mut changed = Vec::new();
    for (old, new) in renames {
        let Some(renamed) = current.get(new) else { continue };
        let deleted = cx.rotation.tombstone(old);
        let older_value = match (current.get(old), deleted) {
            (Some(old), _) if old.version.written_at > renamed.version.written_at => None,
            (None, Some(tombstone)) => surviving_value(cx, tombstone).await?,
            (old, _) => old.map(|old| old.value.clone()),
        };
        if older_value.is_some_and(|value| value != renamed.value) {
            changed.push(new);
        }
    }
    if changed.is_empty() {
        return Ok(());
    }
    Err(StepError::needs_consent(
        Question::AcceptOlderValue,
        RollbackError::ChangedSinceRename(list(changed)),
    ))
}

/// Checks that the secrets which step 5 deleted can be restored, and returns their names.
async fn check_restorable(cx: &ReadContext) -> Result<BTreeSet<SecretName>, Problem> {
    let deleted = cx.rotation.header.scope.to_clean_up.iter().filter_map(|name| {
        let effect = cx.rotation.active_effect(&Step::Delete.secret(name))?;
        Some((name, effect.phase, effect.tombstone()?))
    });
    let deleted: Vec<_> = deleted.collect();
    let names: Vec<_> = deleted.iter().map(|&(name, ..)| name.clone()).collect();
    let present = cx.context.aws.secrets.read(&names).await?;
    for (name, phase, tombstone) in deleted {
        let existing = present.get(name);
        let kept_value = surviving_value(cx, tombstone).await?;
        if let Some(recoverable) = tombstone.recoverable {
            let filter = SecretFilter::Deleted(slice::from_ref(name));
            let scheduled = cx.context.aws.secrets.list(filter).await?;
            let scheduled = scheduled.get(name).map(|listing| listing.version);
            let found = existing.map(|stored| stored.version).or(scheduled);
            if found.is_some_and(|found| found.arn_suffix == recoverable.arn_suffix) {
                continue;
            }
            return Err(RollbackError::RecoveryWindowEnded(name.clone()).into());
        }
        let error = match (existing, kept_value) {
            (None, None) if tombstone.survivor.is_none() => RollbackError::NoCopyKept(name.clone()),
            (None, None) => RollbackError::CopyLost(name.clone()),
            (Some(existing), Some(kept))
                if existing.value != kept && phase != EffectPhase::Doing =>
            {
                RollbackError::Recreated(name.clone())
            }
            (Some(_), _) | (None, Some(_)) => continue,
        };
        return Err(error.into());
    }
    Ok(names.into_iter().collect())
}

/// Asks for consent if another rotation of a shared secret may have revoked the value that this one
/// would roll back to.
async fn check_not_revoked(cx: &ReadContext, to: Step, consent: &Consent) -> StepResult {
    let restores_old_values = cx.rotation.progress(Step::Update).has_changes
        || cx.rotation.overwritten_secrets().is_some();
    if to > Step::Update || consent.allow_outdated_values || !restores_old_values {
        return Ok(());
    }
    let others = cx.other_rotations().await?;
    let may_have_revoked = |other: &&Rotation| {
        other.hooks_that_ran(Step::Delete).next().is_some() || other.has_revoked_a_credential()
    };
    for other in others.iter().filter(may_have_revoked) {
        for theirs in other.header.scope.changes.iter().filter(|change| change.changes_value()) {
            for ours in &cx.rotation.header.scope.changes {
                if restores_replaced_value(cx, ours, other, theirs, &others).await? {
                    let error = RollbackError::RevokedByOtherRotation {
                        rotation: other.id().into(),
                        secret: list(&ours.old),
                    };
                    return Err(StepError::needs_consent(Question::AcceptOlderValue, error));
                }
            }
        }
    }
    Ok(())
}

/// Whether the old value of `ours` is the one that change `theirs` of rotation `other` replaced.
async fn restores_replaced_value(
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
        Err(error) if error.kind == AwsErrorKind::Denied => None,
        replaced => replaced?,
    };
    let restored = if ours.is_in_place() {
        old_value(cx, ours).await?
    } else {
        last_value(cx, our_old).await?
    };
    if let Some((replaced, restored)) = replaced.zip(restored) {
        let parts = theirs.affected_old_parts(&replaced);
        return Ok(parts.iter().flatten().any(|part| part.overlaps(&restored)));
    }
    // If the values cannot be read, a secret that was written after their rotation is assumed to
    // have a newer value.
    let seen_at =
        cx.rotation.original_versions(our_old).next().and_then(|version| version.written_at);
    let is_newer = our_old == their_old
        && seen_at > other.last_written_version(&theirs.new).and_then(|version| version.written_at);
    Ok(!theirs.is_in_place() && !is_newer)
}
