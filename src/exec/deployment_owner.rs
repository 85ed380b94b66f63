//! Whose deployment a service is on, and what that means for its way back.

use std::collections::BTreeSet;

use super::history::{exposure, has_exposed_tasks, is_fresh};
use super::{ReadContext, StepResult};
use crate::domain::{
    Deployment, ErrorKind, OwnerTag, Problem, Remedy, RevisionArn, SecretChange, SecretName,
    ServiceRef, TargetService, TaskDefinition,
};
use crate::machine::{Rotation, Step};

/// Whose revision a service is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeploymentOwner {
    /// The revision that we copied, or our stand-in for it.
    Original,
    /// Our copy, or a later rotation's stand-in for it.
    Ours,
    /// Our copy of someone else's revision, with the old references.
    Rebased,
    /// Someone else's, with our changes in it.
    BuiltOnOurs,
    /// Someone else's, without our changes. In place, no revision shows them.
    Theirs,
}

impl DeploymentOwner {
    /// Adds to `problem` what to do now that someone else's deployment has replaced ours.
    pub fn advise(self, problem: Problem) -> Problem {
        match self {
            Self::Ours | Self::BuiltOnOurs => problem.next("It names the new parameters, and their work is never undone.").offering(Remedy::Adopt).offering(Remedy::Rebase),
            Self::Original | Self::Rebased | Self::Theirs => problem.next("It has the old names, so roll back: that leaves their work alone, and removes what this rotation made."),
        }
    }
}

pub async fn standing(
    cx: &ReadContext,
    target: &TargetService,
    primary: &Deployment,
) -> Result<DeploymentOwner, Problem> {
    let rotation = &cx.rotation;
    let is_copy_of = |step, source| rotation.copy_of(step, source) == Some(&primary.revision);
    if primary.revision == target.revision || is_copy_of(Step::Update, &target.revision) {
        return Ok(DeploymentOwner::Original);
    }
    if is_copy_of(Step::Register, &target.revision) {
        return Ok(DeploymentOwner::Ours);
    }
    if rebased_from(rotation, &primary.revision).is_some() {
        return Ok(DeploymentOwner::Rebased);
    }
    let theirs = cx.context.definition(&primary.revision).await?;
    if let Some(copy) = rotation.copy_of(Step::Register, &target.revision)
        && OwnerTag::marks_stand_in(&theirs.tags)
        && theirs.difference(&cx.context.definition(copy).await?).is_none()
    {
        return Ok(DeploymentOwner::Ours);
    }
    let referenced = theirs.parameters(cx.context.account());
    let names_ours =
        !rotation.header.plan.in_place && cx.new_names().any(|name| referenced.contains(name));
    // A variable that was removed, or referred to an existing secret, shows in no new name.
    let may_have_rewires = !rotation.header.scope.rewires.is_empty()
        && rotation.effect(&Step::Register.revision(&target.revision)).is_some();
    if names_ours
        || (may_have_rewires && rebased(cx, target, &theirs).await?.difference(&theirs).is_some())
    {
        return Ok(DeploymentOwner::BuiltOnOurs);
    }
    Ok(DeploymentOwner::Theirs)
}

/// Whether going back to before `to` would leave the service with the new values, unless someone
/// else's deployment is replaced.
pub async fn needs_rebase_from(
    cx: &ReadContext,
    target: &TargetService,
    primary: &Deployment,
    standing: DeploymentOwner,
    to: Step,
) -> StepResult<bool> {
    let is_restored = cx.rotation.overwritten().is_none();
    let loses_value_in_place =
        cx.rotation.header.plan.in_place && (to == Step::Create || is_restored);
    match standing {
        DeploymentOwner::Original | DeploymentOwner::Rebased => Ok(false),
        DeploymentOwner::Ours => {
            let is_restarted_anyway = loses_value_in_place
                && exposure(cx).is_some()
                && cx.rotation.is_exposed(&target.service);
            Ok(!is_restarted_anyway
                && cx.rotation.live(&Step::Update.service(&target.service)).is_none())
        }
        DeploymentOwner::BuiltOnOurs => Ok(true),
        DeploymentOwner::Theirs if !loses_value_in_place => Ok(false),
        DeploymentOwner::Theirs => {
            let replaces_them =
                is_restored && !primary.has_failed() && is_fresh(cx, primary).await?;
            Ok(!replaces_them && has_exposed_tasks(cx, &target.service).await?)
        }
    }
}

/// `theirs` with the references that the service had before the rotation.
pub async fn rebased(
    cx: &ReadContext,
    target: &TargetService,
    theirs: &TaskDefinition,
) -> Result<TaskDefinition, Problem> {
    let here = cx.context.account();
    let original = original_definition(cx, &target.revision).await?;
    Ok(theirs.rebased(&original, &cx.rotation.header.scope.rewrite(&original, here), here))
}

/// The secrets that the rotation makes `target` reference.
pub async fn new_references(
    cx: &ReadContext,
    target: &TargetService,
) -> Result<BTreeSet<SecretName>, Problem> {
    let here = cx.context.account();
    let scope = &cx.rotation.header.scope;
    let copy = match cx.rotation.copy_of(Step::Register, &target.revision) {
        Some(copy) => cx.context.find_revision(copy).await?,
        None => None,
    };
    let copy = match copy {
        Some(copy) => copy,
        None => scope.rewrite(&original_definition(cx, &target.revision).await?, here),
    };
    let referenced = copy.parameters(here);
    Ok(scope.needed().filter(|name| referenced.contains(name)).cloned().collect())
}

/// The revision that we copied. If it has been deleted for good, our copy gives it back.
pub async fn original_definition(
    cx: &ReadContext,
    source: &RevisionArn,
) -> Result<TaskDefinition, Problem> {
    let copy = cx.rotation.copy_of(Step::Register, source);
    let scope = &cx.rotation.header.scope;
    let reversed: Option<Vec<_>> = scope.changes.iter().map(SecretChange::reversed).collect();
    match (cx.context.find_revision(source).await?, copy, reversed) {
        (None, Some(copy), Some(changes)) if scope.rewires.is_empty() => {
            let mut original =
                cx.context.definition(copy).await?.rewritten(&changes, cx.context.account());
            original.arn = source.clone();
            original.active = false;
            Ok(original)
        }
        _ => cx.context.definition(source).await,
    }
}

/// Says that someone else has deployed `theirs`.
pub fn overtaken(target: &TargetService, theirs: &Deployment) -> Problem {
    ErrorKind::Overtaken
        .problem(format!("someone else deployed {} to {}", theirs.revision, target.service))
}

/// Says that a service cannot go back without a rebase.
pub fn stuck(target: &TargetService, theirs: &Deployment) -> Problem {
    overtaken(target, theirs)
        .because("its tasks have the new values, and their work is never undone")
        .offering(Remedy::Rebase)
}

/// Whether `one` came after `other`, with which it shares a service.
pub fn began_later(one: &Rotation, other: &Rotation) -> bool {
    let copy_for = |rotation: &Rotation, service: &ServiceRef| {
        let target = rotation.targets().iter().find(|it| it.service == *service)?;
        rotation.copy_of(Step::Register, &target.revision).cloned()
    };
    let mut copies = one
        .targets()
        .iter()
        .filter_map(|it| copy_for(one, &it.service).zip(copy_for(other, &it.service)));
    // ECS numbers revisions in order, while two machines' clocks may disagree.
    match copies.find(|(one, other)| one.family() == other.family()) {
        Some((one, other)) => one.number() > other.number(),
        None => one.header.started_at >= other.header.started_at,
    }
}

/// The revision of someone else's that `copy` is this rotation's rebase of.
pub fn rebased_from<'a>(rotation: &'a Rotation, copy: &RevisionArn) -> Option<&'a RevisionArn> {
    rotation.rebased().find(|source| rotation.copy_of(Step::Update, source) == Some(copy))
}

/// Checks that no later rotation has moved `target` on from where this one left it.
pub fn check_no_later_rotation(
    cx: &ReadContext,
    target: &TargetService,
    others: &[Rotation],
) -> Result<(), Problem> {
    let has_moved_it =
        |other: &Rotation| other.live(&Step::Update.service(&target.service)).is_some();
    let is_later = |other: &&Rotation| has_moved_it(other) && began_later(other, &cx.rotation);
    others.iter().find(is_later).map_or(Ok(()), |later| {
        Err(ErrorKind::Refused
            .problem(format!("the later rotation {} builds on this one", later.id()))
            .next(format!("Roll back {} first.", later.id())))
    })
}
