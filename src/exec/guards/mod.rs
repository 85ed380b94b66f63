//! The safety rules: what must be true before each kind of write.
//!
//! [`guards`] is the whole table. `verify` checks guards and keeps their results recent, and each
//! of the other files checks the guards on one subject.

mod blocked;
mod credentials;
mod evidence;
mod readers;
mod rotations;
mod services;
mod values;
mod verify;

use std::slice::from_ref;

pub(super) use blocked::{Blocked, Blocker};
pub(super) use evidence::{EvidenceCache, LOCK_AGE, Reuse, SUPPORTING_AGE, search};
pub(super) use readers::{accept_gaps, find_readers};
pub(super) use services::check_startable;
#[cfg(test)]
pub use verify::DISABLED;
pub(super) use verify::{authorize, check, check_ahead};

use crate::domain::{
    DeploymentId, HookId, HookPoint, RevisionArn, SecretName, SecretVersion, ServiceRef,
};
use crate::machine::{Rotation, Step, SurvivingCopy};

/// Everything that must be true before `write` is sent.
pub fn guards(write: &Write, rotation: &Rotation) -> Vec<Guard> {
    use Direction::{Back, Forward};
    use Guard::*;
    let runs_our_values =
        || vec![ServicesUseNewReferences, NewSecretsExist, NoValueReverted, ServicesHealthy];
    let unneeded = |names: &[SecretName]| {
        vec![NoReaders(names.into(), GapPolicy::Block), NoRotationNeeds(names.into())]
    };
    let unchanged = |expected: &[ExpectedVersion]| vec![SecretsUnchanged(expected.into())];
    let ours = |names: &[SecretName]| vec![SecretsAreOurs(names.into())];

    match write {
        // These only add something, or complete a write whose guards have passed.
        Write::CreateSecret | Write::RecoverSecret | Write::Annotate | Write::Register => vec![],
        Write::FreeName | Write::ContinueDeployment => vec![],

        Write::Overwrite(secret) => unchanged(from_ref(secret)),
        Write::Carry(secret) => {
            [ours(from_ref(&secret.name)), unchanged(from_ref(secret))].concat()
        }
        Write::RestoreValue(secret) if rotation.may_have_switched() => {
            let hook_can_be_undone = vec![NoLaterWrite, NewValueNotInUse(HookPoint::AfterUpdate)];
            [hook_can_be_undone, unchanged(from_ref(secret))].concat()
        }
        Write::RestoreValue(secret) => [vec![NoLaterWrite], unchanged(from_ref(secret))].concat(),

        Write::Deploy { from, to } => {
            vec![
                NewValuesIntact,
                RevisionCanStart(to.clone(), Forward),
                ServiceUnchanged(from.clone()),
            ]
        }
        Write::DeployBack { from, to } => {
            vec![RevisionCanStart(to.clone(), Back), ServiceUnchanged(from.clone())]
        }
        Write::Repoint(to) => vec![NewValuesIntact, RevisionCanStart(to.clone(), Forward)],
        Write::RepointBack(to) => vec![RevisionCanStart(to.clone(), Back)],
        Write::Deregister(revision) => vec![RevisionUnused(revision.clone())],

        Write::DeleteOld(Batch { names, expected }) => {
            [runs_our_values(), unneeded(names), unchanged(expected)].concat()
        }
        Write::DeleteNew(Batch { names, expected }) => {
            [ours(names), unneeded(names), unchanged(expected)].concat()
        }
        Write::DeleteTrash(Batch { names, expected }) => {
            let unread = vec![NoReaders(names.clone(), GapPolicy::Ignore)];
            [ours(names), unread, unchanged(expected)].concat()
        }

        Write::RunHook(id) => match Step::of(id.moment) {
            Step::Create | Step::Register | Step::Update | Step::Watch => vec![],
            // It may revoke the old value, whether or not there is a secret left to delete.
            Step::Delete => {
                let may_revoke = vec![ValuesVerified, OldValueNotInUse];
                [runs_our_values(), unneeded(&revocable(rotation)), may_revoke].concat()
            }
        },
        Write::UndoHook(id) if id.moment == HookPoint::OnFailure => vec![],
        Write::UndoHook(id) => match Step::of(id.moment) {
            // It may revoke the new value.
            Step::Create | Step::Register | Step::Update | Step::Watch => {
                vec![NoLaterWrite, NewValueNotInUse(id.moment)]
            }
            // It makes the old value valid again, which must come before all else.
            Step::Delete => vec![],
        },

        Write::Finish => runs_our_values(),
    }
}

/// A change to AWS or to the world outside, with what its guards need to know.
#[derive(Clone, Debug)]
pub enum Write {
    /// Creates a secret. AWS refuses this if the name is taken.
    CreateSecret,
    /// Restores a secret that is scheduled for deletion.
    RecoverSecret,
    /// Sets a secret's tag, labels, resource policy or pinned versions.
    Annotate,
    /// Ends the recovery window of a new secret that a rollback has just deleted.
    FreeName,
    /// Gives a secret its new value in place.
    Overwrite(ExpectedVersion),
    /// Gives a new secret the value that its old one got after step 1, or takes that back.
    Carry(ExpectedVersion),
    /// Gives a secret that was overwritten in place its earlier value.
    RestoreValue(ExpectedVersion),
    Register,
    Deregister(RevisionArn),
    Deploy {
        from: ExpectedDeployment,
        to: RevisionArn,
    },
    DeployBack {
        from: ExpectedDeployment,
        to: RevisionArn,
    },
    /// Tells CodeDeploy to continue our deployment, which the watch has just seen to be healthy.
    ContinueDeployment,
    /// Points a rule or a schedule at this revision. The call itself compares what it runs now.
    Repoint(RevisionArn),
    RepointBack(RevisionArn),
    DeleteOld(Batch),
    /// Deletes the secrets that step 1 created, in a rollback.
    DeleteNew(Batch),
    DeleteTrash(Batch),
    RunHook(HookId),
    UndoHook(HookId),
    /// Journals that the rotation is done.
    Finish,
}

impl Write {
    /// Whether a search for readers from before it is out of date afterwards.
    pub(super) fn changes_readers(&self) -> bool {
        match self {
            Self::Register
            | Self::Deregister(_)
            | Self::Deploy { .. }
            | Self::DeployBack { .. }
            | Self::ContinueDeployment
            | Self::Repoint(_)
            | Self::RepointBack(_) => true,
            Self::CreateSecret
            | Self::RecoverSecret
            | Self::Annotate
            | Self::FreeName
            | Self::Overwrite(_)
            | Self::Carry(_)
            | Self::RestoreValue(_)
            | Self::DeleteOld(_)
            | Self::DeleteNew(_)
            | Self::DeleteTrash(_)
            | Self::RunHook(_)
            | Self::UndoHook(_)
            | Self::Finish => false,
        }
    }
}

/// Something that must be true before a write.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    /// The service is still on the deployment that the step saw.
    ServiceUnchanged(ExpectedDeployment),
    /// The secrets, and the copies of their values, are still the versions that the step saw.
    SecretsUnchanged(Vec<ExpectedVersion>),
    /// This rotation created the secrets, as their tags or their journaled versions show.
    SecretsAreOurs(Vec<SecretName>),
    /// Every secret that the revision references exists. Going forward, this leaves the new
    /// secrets to `NewValuesIntact`.
    RevisionCanStart(RevisionArn, Direction),
    /// No service, rule or schedule runs the revision.
    RevisionUnused(RevisionArn),
    /// The new secrets have the values that this rotation wrote.
    NewValuesIntact,
    /// No new secret has been deleted, unless a later rotation replaced it.
    NewSecretsExist,
    /// No new secret has gone back to its old value.
    NoValueReverted,
    /// Every running task has the value that its new secret has now.
    ValuesVerified,
    /// Every service references the new secrets, or what a later rotation replaced them with.
    ServicesUseNewReferences,
    ServicesHealthy,
    /// Nothing references the secrets.
    NoReaders(Vec<SecretName>, GapPolicy),
    /// No unverified rotation in the same store needs the secrets in order to roll back.
    NoRotationNeeds(Vec<SecretName>),
    /// No later rotation has overwritten a secret that this one wrote.
    NoLaterWrite,
    /// Nothing is known to use an old value, under its own name or another.
    OldValueNotInUse,
    /// Every task that has a new value will be replaced, if a hook of this moment is undone now.
    NewValueNotInUse(HookPoint),
}

/// What it means for a write if some place could not be searched for readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapPolicy {
    /// The write waits for the operator's consent, and in strict mode for the permission.
    Block,
    /// Nothing is meant to read the trash, so a gap does not matter.
    Ignore,
}

/// Whether a deployment is part of step 3 or of its undo. This can differ from the rotation's goal,
/// because an undo that has begun is finished before the rotation goes forward again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Back,
}

/// The deployment that a service was on when a step decided what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedDeployment {
    pub service: ServiceRef,
    pub deployment: DeploymentId,
}

/// The version that a secret had when a step decided what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedVersion {
    pub name: SecretName,
    pub edition: SecretVersion,
    /// Where its value will live on.
    pub survivor: Option<SurvivingCopy>,
}

/// Secrets that are deleted together.
#[derive(Clone, Debug)]
pub struct Batch {
    names: Vec<SecretName>,
    expected: Vec<ExpectedVersion>,
}

impl Batch {
    pub fn new(expected: Vec<ExpectedVersion>) -> Self {
        Self { names: expected.iter().map(|it| it.name.clone()).collect(), expected }
    }

    /// For a check ahead of time, before their values have been read.
    pub fn named(names: Vec<SecretName>) -> Self {
        Self { names, expected: Vec::new() }
    }
}

/// The old secrets whose values a hook of step 5 may revoke: all but those that are retained and
/// were only renamed.
fn revocable(rotation: &Rotation) -> Vec<SecretName> {
    let scope = &rotation.header.scope;
    let is_kept = |old: &SecretName| {
        rotation.cleanup().retains(old) && !scope.successors(old).any(|it| it.changes_value())
    };
    scope.retire.iter().filter(|old| !is_kept(old)).cloned().collect()
}
