//! The safety rules: what must be true before each kind of write.
//!
//! [`guards`] is the whole table, and reads nothing from AWS. The code that checks each guard is
//! in `exec::guard_checks`.

mod credentials;

use std::slice::from_ref;

pub use self::credentials::{Conflicting, CredentialWrite};
use crate::domain::{
    DeploymentId, Generation, HookId, HookPoint, RevisionArn, SecretName, SecretVersion, ServiceRef,
};
use crate::machine::{Rotation, Step, SurvivingCopy};

/// Returns everything that must be true before `write` is sent.
pub fn guards(write: &Write, rotation: &Rotation) -> Vec<Guard> {
    use Direction::{Forward, Rollback};
    use Guard::*;
    let credentials_work =
        || if rotation.header.plan.rotators.is_empty() { vec![] } else { vec![NewCredentialsWork] };
    let unneeded = |names: &[SecretName]| {
        vec![NoReaders(names.into(), GapPolicy::Block), NoRotationNeeds(names.into())]
    };
    let unchanged = |expected: &[ExpectedVersion]| vec![SecretsUnchanged(expected.into())];
    let ours = |names: &[SecretName]| vec![SecretsAreOurs(names.into())];

    match write {
        // These only add something, or complete a write whose guards have already passed.
        Write::CreateSecret | Write::RecoverSecret | Write::Annotate | Write::Register => vec![],
        Write::FreeName | Write::ContinueDeployment => vec![],

        Write::Overwrite(secret) => unchanged(from_ref(secret)),
        Write::CopyNewerValue(secret) => {
            [ours(from_ref(&secret.name)), unchanged(from_ref(secret))].concat()
        }
        Write::RestoreValue(secret) if rotation.may_have_switched_credential() => {
            // A hook may have switched the password, so this is as risky as undoing that hook.
            let hook_can_be_undone = vec![NoLaterWrite, NewValueNotInUse(HookPoint::AfterUpdate)];
            [hook_can_be_undone, unchanged(from_ref(secret))].concat()
        }
        Write::RestoreValue(secret) => [vec![NoLaterWrite], unchanged(from_ref(secret))].concat(),

        Write::Deploy { from, to } => {
            let can_start = RevisionCanStart(to.clone(), Forward);
            [vec![NewValuesIntact, can_start, ServiceUnchanged(from.clone())], credentials_work()]
                .concat()
        }
        Write::DeployRollback { from, to } => {
            let mut guards =
                vec![RevisionCanStart(to.clone(), Rollback), ServiceUnchanged(from.clone())];
            // Resuming forward first finishes an interrupted undo. In place, that deploys the new
            // values, just as step 3 does.
            if rotation.header.plan.in_place && !rotation.has_rollback_goal() {
                guards.insert(0, NewValuesIntact);
                guards.extend(credentials_work());
            }
            guards
        }
        Write::Repoint(to) => {
            [vec![NewValuesIntact, RevisionCanStart(to.clone(), Forward)], credentials_work()]
                .concat()
        }
        Write::RepointRollback(to) => vec![RevisionCanStart(to.clone(), Rollback)],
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

        Write::RunHook(id) => match Step::of_hook_point(id.point) {
            Step::Create | Step::Register | Step::Update | Step::Watch => vec![],
            // It may revoke the old value, whether or not there is a secret left to delete.
            Step::Delete => {
                let may_revoke = vec![ValuesVerified, OldValueNotInUse];
                [runs_our_values(), unneeded(&revocable_secrets(rotation)), may_revoke].concat()
            }
        },
        Write::UndoHook(id) if id.point == HookPoint::OnFailure => vec![],
        Write::UndoHook(id) => match Step::of_hook_point(id.point) {
            // It may revoke the new value.
            Step::Create | Step::Register | Step::Update | Step::Watch => {
                vec![NoLaterWrite, NewValueNotInUse(id.point)]
            }
            // It makes the old value valid again, which nothing may delay.
            Step::Delete => vec![],
        },

        Write::Credential(rotator, write) => credentials::guards(write, rotator, rotation),

        // "Done" must not be said of an emergency while something may have the leaked value.
        Write::Finish if rotation.header.plan.emergency => {
            [runs_our_values(), vec![OldValueNotInUse], credentials_work()].concat()
        }
        Write::Finish => [runs_our_values(), credentials_work()].concat(),
    }
}

/// Returns the guards that show that the services run, and are healthy with, the new values.
fn runs_our_values() -> Vec<Guard> {
    use Guard::*;
    vec![ServicesUseNewReferences, NewSecretsExist, NoValueReverted, ServicesHealthy]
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
    /// Copies the value that an old secret was given after step 1 to its new secret, or undoes
    /// that.
    CopyNewerValue(ExpectedVersion),
    /// Gives a secret that was overwritten in place its earlier value.
    RestoreValue(ExpectedVersion),
    /// Registers a task definition revision.
    Register,
    /// Deregisters this revision.
    Deregister(RevisionArn),
    /// Deploys revision `to` in step 3.
    Deploy { from: ExpectedDeployment, to: RevisionArn },
    /// Deploys revision `to` in a rollback.
    DeployRollback { from: ExpectedDeployment, to: RevisionArn },
    /// Tells CodeDeploy to continue our deployment, which the watch has just seen to be healthy.
    ContinueDeployment,
    /// Points a trigger at this revision in step 3. The call itself checks what the trigger runs
    /// now.
    Repoint(RevisionArn),
    /// Points a trigger at this revision in a rollback.
    RepointRollback(RevisionArn),
    /// Deletes old secrets, in step 5.
    DeleteOld(Batch),
    /// Deletes the secrets that step 1 created, in a rollback.
    DeleteNew(Batch),
    /// Deletes copies in the trash permanently.
    DeleteTrash(Batch),
    /// Runs a hook's command.
    RunHook(HookId),
    /// Runs a hook's undo command.
    UndoHook(HookId),
    /// Changes a credential of the rotator with this name.
    Credential(String, CredentialWrite),
    /// Journals that the rotation is done.
    Finish,
}

impl Write {
    /// Whether the write leaves the tags and labels of every existing secret as they are.
    pub(super) fn keeps_metadata(&self) -> bool {
        matches!(self, Self::CreateSecret | Self::Register | Self::Deploy { .. } | Self::Repoint(_))
    }

    /// Whether the write makes earlier searches for readers out of date.
    pub(super) fn changes_readers(&self) -> bool {
        match self {
            Self::Register
            | Self::Deregister(_)
            | Self::Deploy { .. }
            | Self::DeployRollback { .. }
            | Self::ContinueDeployment
            | Self::Repoint(_)
            | Self::RepointRollback(_) => true,
            Self::CreateSecret
            | Self::RecoverSecret
            | Self::Annotate
            | Self::FreeName
            | Self::Overwrite(_)
            | Self::CopyNewerValue(_)
            | Self::RestoreValue(_)
            | Self::DeleteOld(_)
            | Self::DeleteNew(_)
            | Self::DeleteTrash(_)
            | Self::RunHook(_)
            | Self::UndoHook(_)
            | Self::Credential(..)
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
    /// No service, rule, schedule, pipe or state machine runs the revision.
    RevisionUnused(RevisionArn),
    /// The new secrets have the values that this rotation wrote.
    NewValuesIntact,
    /// No new secret has been deleted, unless a later rotation replaced it.
    NewSecretsExist,
    /// No new secret has been reverted to its old value.
    NoValueReverted,
    /// Every running task has the value that its new secret has now.
    ValuesVerified,
    /// Every service references the new secrets, or what a later rotation replaced them with. In a
    /// rotation of scheduled tasks, so does every rule and schedule.
    ServicesUseNewReferences,
    /// Every service passes the health check. Where no task can, the operator has accepted that.
    ServicesHealthy,
    /// Nothing references the secrets, and no workload has read them recently.
    NoReaders(Vec<SecretName>, GapPolicy),
    /// No unverified rotation in the same state store needs the secrets in order to roll back.
    NoRotationNeeds(Vec<SecretName>),
    /// No later rotation has overwritten a secret that this one wrote.
    NoLaterWrite,
    /// Nothing is known to use an old value, under its own name or another.
    OldValueNotInUse,
    /// Every task that has a new value will be replaced, if a hook at this point is undone now.
    NewValueNotInUse(HookPoint),
    /// The credentials that rotators gave the new secrets can log in.
    NewCredentialsWork,
    /// The credential that the old secrets give the rotator with this name can log in.
    OldCredentialWorks(String),
    /// The system of the rotator with this name shows no use of one of its credentials.
    CredentialUnused(String, Generation),
    /// In the system of the rotator with this name, this user or access key is disabled.
    CredentialDisabled(String, String),
    /// No other rotation in the same state store has changed the credential of this rotator.
    NoOtherRotationOfCredential(String, Conflicting),
}

/// Where a guard gets its facts, which decides how old they may be.
#[derive(PartialEq, Eq)]
enum FactSource {
    /// The resource that is about to be written. It is read last, and again for every write.
    WrittenResource,
    /// The search for readers.
    Search,
    /// Any other read of AWS or of the state store.
    OtherReads,
}

impl Guard {
    /// Returns the name of the variant, as the log and the documentation spell it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ServiceUnchanged(_) => "ServiceUnchanged",
            Self::SecretsUnchanged(_) => "SecretsUnchanged",
            Self::SecretsAreOurs(_) => "SecretsAreOurs",
            Self::RevisionCanStart(..) => "RevisionCanStart",
            Self::RevisionUnused(_) => "RevisionUnused",
            Self::NewValuesIntact => "NewValuesIntact",
            Self::NewSecretsExist => "NewSecretsExist",
            Self::NoValueReverted => "NoValueReverted",
            Self::ValuesVerified => "ValuesVerified",
            Self::ServicesUseNewReferences => "ServicesUseNewReferences",
            Self::ServicesHealthy => "ServicesHealthy",
            Self::NoReaders(..) => "NoReaders",
            Self::NoRotationNeeds(_) => "NoRotationNeeds",
            Self::NoLaterWrite => "NoLaterWrite",
            Self::OldValueNotInUse => "OldValueNotInUse",
            Self::NewValueNotInUse(_) => "NewValueNotInUse",
            Self::NewCredentialsWork => "NewCredentialsWork",
            Self::OldCredentialWorks(_) => "OldCredentialWorks",
            Self::CredentialUnused(..) => "CredentialUnused",
            Self::CredentialDisabled(..) => "CredentialDisabled",
            Self::NoOtherRotationOfCredential(..) => "NoOtherRotationOfCredential",
        }
    }

    /// Whether the guard reads the very resource that is about to be written.
    pub(super) fn reads_written_resource(&self) -> bool {
        self.fact_source() == FactSource::WrittenResource
    }

    /// Whether the guard relies on the search for readers.
    pub(super) fn uses_search(&self) -> bool {
        self.fact_source() == FactSource::Search
    }

    /// Returns the secrets whose recent reads the guard needs to know, if any.
    pub(super) fn needs_recent_reads(&self) -> Option<&[SecretName]> {
        match self {
            Self::NoReaders(names, GapPolicy::Block) => Some(names),
            _ => None,
        }
    }

    fn fact_source(&self) -> FactSource {
        match self {
            Self::ServiceUnchanged(_) | Self::SecretsUnchanged(_) => FactSource::WrittenResource,
            Self::NoReaders(..)
            | Self::RevisionUnused(_)
            | Self::OldValueNotInUse
            | Self::NewValueNotInUse(_) => FactSource::Search,
            Self::SecretsAreOurs(_)
            | Self::RevisionCanStart(..)
            | Self::NewValuesIntact
            | Self::NewSecretsExist
            | Self::NoValueReverted
            | Self::ValuesVerified
            | Self::ServicesUseNewReferences
            | Self::ServicesHealthy
            | Self::NoRotationNeeds(_)
            | Self::NewCredentialsWork
            | Self::OldCredentialWorks(_)
            | Self::CredentialUnused(..)
            | Self::CredentialDisabled(..)
            | Self::NoOtherRotationOfCredential(..)
            | Self::NoLaterWrite => FactSource::OtherReads,
        }
    }
}

/// What it means for a write if there is a possible reader, or a place could not be searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapPolicy {
    /// The write needs the operator's consent. In strict mode, it is refused.
    Block,
    /// Nothing is meant to read the trash, so only a reference to it matters.
    Ignore,
}

/// Whether a deployment is part of step 3 or of its undo. This can differ from the rotation's goal,
/// because an undo that has begun is finished before the rotation goes forward again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Step 3 itself.
    Forward,
    /// The undo of step 3.
    Rollback,
}

/// The deployment that a service was on when a step decided what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedDeployment {
    /// The service that is about to be deployed.
    pub service: ServiceRef,
    /// The deployment that must still be its primary one.
    pub deployment: DeploymentId,
}

/// The version that a secret had when a step decided what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedVersion {
    /// The secret that is about to be written or deleted.
    pub name: SecretName,
    /// The version that the secret must still have.
    pub version: SecretVersion,
    /// The other secret that will still store its value afterwards.
    pub survivor: Option<SurvivingCopy>,
}

/// Secrets that are deleted together.
#[derive(Clone, Debug)]
pub struct Batch {
    names: Vec<SecretName>,
    expected: Vec<ExpectedVersion>,
}

impl Batch {
    /// Creates a batch of secrets that must still have the `expected` versions when they are
    /// deleted.
    pub fn new(expected: Vec<ExpectedVersion>) -> Self {
        Self { names: expected.iter().map(|secret| secret.name.clone()).collect(), expected }
    }

    /// Creates a batch for a check ahead of time, before the secrets' values have been read.
    pub fn named(names: Vec<SecretName>) -> Self {
        Self { names, expected: Vec::new() }
    }
}

/// Returns the old secrets whose values a hook of step 5 may revoke: all except those that are
/// retained and were only renamed.
fn revocable_secrets(rotation: &Rotation) -> Vec<SecretName> {
    let scope = &rotation.header.scope;
    let is_kept = |old: &SecretName| rotation.cleanup().retains(old) && !scope.gives_up_value(old);
    scope.to_clean_up.iter().filter(|old| !is_kept(old)).cloned().collect()
}
