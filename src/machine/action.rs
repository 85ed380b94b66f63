//! What a rotation wants done next. Each step stands beside its undo.

use super::Step;
use crate::domain::{HookId, RevisionArn, SecretChange, SecretName, TargetService, TargetTrigger};

/// Every action is safe to repeat, and copes with none, part or all of itself being done.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Vec<SecretChange>),
    Remove(Vec<SecretChange>),
    Overwrite(Vec<SecretChange>),
    Restore(Vec<SecretChange>),

    Register(RevisionArn),
    Deregister(RevisionArn),

    Update(Vec<TargetService>),
    /// Takes these back together, so that one which cannot return does not keep the others.
    PointBack {
        services: Vec<TargetService>,
        triggers: Vec<TargetTrigger>,
    },
    /// Deregisters the copy of this revision that a rebase made and no service returned to.
    DiscardRebase(RevisionArn),
    WatchReturn(Vec<TargetService>),
    Repoint(TargetTrigger),

    Watch(Vec<TargetService>),
    DropVerdict(TargetService),

    Delete(Vec<SecretName>),
    Undelete(Vec<SecretName>),
    /// Takes back the values that step 5 carried over to these new parameters.
    Uncarry(Vec<SecretChange>),

    Retain(Vec<SecretName>),
    Release(Vec<SecretName>),

    /// Removes the trash copies of this step whose values are back in place.
    ClearTrash(Step),

    RunHook(HookId),
    UndoHook(HookId),
    /// Checks that the services still run our values, before the rotation counts as done.
    Finish,
}

impl Action {
    pub fn step(&self) -> Step {
        match self {
            Self::Create(_) | Self::Remove(_) | Self::Overwrite(_) | Self::Restore(_) => {
                Step::Create
            }
            Self::Register(_) | Self::Deregister(_) | Self::DiscardRebase(_) => Step::Register,
            Self::Update(_) | Self::PointBack { .. } | Self::WatchReturn(_) | Self::Repoint(_) => {
                Step::Update
            }
            Self::Watch(_) | Self::DropVerdict(_) => Step::Watch,
            Self::Delete(_)
            | Self::Undelete(_)
            | Self::Uncarry(_)
            | Self::Retain(_)
            | Self::Release(_)
            | Self::Finish => Step::Delete,
            Self::ClearTrash(step) => *step,
            Self::RunHook(id) | Self::UndoHook(id) => Step::of(id.moment),
        }
    }
}
