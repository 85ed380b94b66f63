//! The actions that the state machine asks the executor to perform.

use super::Step;
use crate::domain::{HookId, RevisionArn, SecretChange, SecretName, TargetService, TargetTrigger};

/// One unit of work for the executor. Each action is listed next to its undo.
///
/// Every action is idempotent: it works whether none, part or all of it has already been done.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Creates the new secrets.
    Create(Vec<SecretChange>),
    /// Deletes the new secrets, to undo `Create`.
    Remove(Vec<SecretChange>),
    /// Writes new values to existing secrets, in an in-place rotation.
    Overwrite(Vec<SecretChange>),
    /// Writes the previous values again, to undo `Overwrite`.
    Restore(Vec<SecretChange>),
    /// Makes the new credential of the rotator with this name valid. `Create` and `Overwrite` do
    /// that themselves if they need its value.
    EnableCredential(String),
    /// Disables the new credential, to undo `EnableCredential`.
    DisableCredential(String),

    /// Registers a copy of this task definition revision with the new references.
    Register(RevisionArn),
    /// Deregisters the copy of this revision, to undo `Register`.
    Deregister(RevisionArn),

    /// Deploys the new revisions to these services.
    Update(Vec<TargetService>),
    /// Reverts services and triggers to their old revisions. They are reverted in one action, so
    /// that one that cannot be reverted does not block the others.
    Revert {
        /// The services to revert, last wave first.
        services: Vec<TargetService>,
        /// The EventBridge rules and schedules to revert.
        triggers: Vec<TargetTrigger>,
    },
    /// Deregisters the copy of this revision that a rebase registered but no service uses.
    DiscardRebase(RevisionArn),
    /// Watches reverted services until they are healthy on their old revisions.
    WatchRollback(Vec<TargetService>),
    /// Points an EventBridge rule or schedule at the new revision.
    Repoint(TargetTrigger),

    /// Watches these services until they are healthy on their new revisions.
    Watch(Vec<TargetService>),
    /// Discards a service's health check result, to undo `Watch`. Nothing changes in AWS.
    DropVerdict(TargetService),

    /// Disables the old credential of the rotator with this name.
    RevokeCredential(String),
    /// Makes the old credential valid again, to undo `RevokeCredential`.
    RestoreCredential(String),

    /// Deletes the old secrets.
    Delete(Vec<SecretName>),
    /// Restores the old secrets, to undo `Delete`.
    Undelete(Vec<SecretName>),
    /// Reverts the new secrets to which step 5 copied a newer value of the old secret.
    UndoNewerValueCopy(Vec<SecretChange>),

    /// Keeps the old secrets, and tags each with its replacement.
    Retain(Vec<SecretName>),
    /// Removes those tags, to undo `Retain`.
    UndoRetain(Vec<SecretName>),

    /// Deletes this step's trash copies whose values have been restored.
    ClearTrash(Step),

    /// Runs a hook.
    RunHook(HookId),
    /// Runs the undo command of a hook.
    UndoHook(HookId),
    /// Checks that the services still run the new values, before the rotation counts as done.
    Finish,
}

impl Action {
    /// Returns the step that this action performs or undoes.
    pub fn step(&self) -> Step {
        match self {
            Self::Create(_)
            | Self::Remove(_)
            | Self::Overwrite(_)
            | Self::Restore(_)
            | Self::EnableCredential(_)
            | Self::DisableCredential(_) => Step::Create,
            Self::Register(_) | Self::Deregister(_) | Self::DiscardRebase(_) => Step::Register,
            Self::Update(_) | Self::Revert { .. } | Self::WatchRollback(_) | Self::Repoint(_) => {
                Step::Update
            }
            Self::Watch(_) | Self::DropVerdict(_) => Step::Watch,
            Self::Delete(_)
            | Self::Undelete(_)
            | Self::RevokeCredential(_)
            | Self::RestoreCredential(_)
            | Self::UndoNewerValueCopy(_)
            | Self::Retain(_)
            | Self::UndoRetain(_)
            | Self::Finish => Step::Delete,
            Self::ClearTrash(step) => *step,
            Self::RunHook(id) | Self::UndoHook(id) => Step::of_hook_point(id.point),
        }
    }
}
