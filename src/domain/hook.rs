//! Hooks: the operator's commands that run before and after the steps.

use std::fmt;
use std::path::PathBuf;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

/// A command that runs at one [`HookPoint`], and the command that undoes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    /// The shell command to run.
    pub run: String,
    /// The shell command that a rollback runs. It is empty if there is nothing to undo, and `None`
    /// if the hook cannot be undone.
    pub undo: Option<String>,
    /// The directory that both commands run in.
    pub dir: PathBuf,
    /// How long one run of the command may take.
    pub timeout: SignedDuration,
    /// Whether the hook receives the old and new secret values on standard input.
    #[serde(rename = "values")]
    pub receives_values: bool,
    /// Whether the hook and its undo can safely run again after being interrupted.
    pub idempotent: bool,
}

impl Hook {
    /// The timeout of a hook that does not set one.
    pub const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

    /// Returns whether undoing this hook runs a command.
    pub fn has_undo(&self) -> bool {
        self.undo.as_ref().is_some_and(|undo| !undo.is_empty())
    }
}

/// A point in a rotation at which hooks run. The variants are in chronological order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    /// Before step 1 creates the new secrets.
    BeforeCreate,
    /// After step 1 has created the new secrets.
    AfterCreate,
    /// Before step 2 registers the task definitions.
    BeforeRegister,
    /// After step 2 has registered the task definitions.
    AfterRegister,
    /// Before step 3 updates the services.
    BeforeUpdate,
    /// After step 3 has updated the services.
    AfterUpdate,
    /// Before step 4 watches the deployments.
    BeforeWatch,
    /// After step 4 has watched the deployments.
    AfterWatch,
    /// Before step 5 deletes the old secrets.
    BeforeDelete,
    /// After step 5 has deleted the old secrets.
    AfterDelete,
    /// When the rotation fails.
    OnFailure,
}

impl HookPoint {
    /// Every hook point and its name in a plan file, in the order of the variants.
    pub const ALL: [(Self, &str); 11] = [
        (Self::BeforeCreate, "before_create"),
        (Self::AfterCreate, "after_create"),
        (Self::BeforeRegister, "before_register"),
        (Self::AfterRegister, "after_register"),
        (Self::BeforeUpdate, "before_update"),
        (Self::AfterUpdate, "after_update"),
        (Self::BeforeWatch, "before_watch"),
        (Self::AfterWatch, "after_watch"),
        (Self::BeforeDelete, "before_delete"),
        (Self::AfterDelete, "after_delete"),
        (Self::OnFailure, "on_failure"),
    ];

    /// Returns whether this point is after the update and before step 5. A rollback undoes the
    /// hooks at these points first, while the services still have the new value.
    pub fn is_between_update_and_delete(self) -> bool {
        (Self::AfterUpdate..=Self::AfterWatch).contains(&self)
    }
}

impl fmt::Display for HookPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name) = Self::ALL[*self as usize];
        f.pad(name)
    }
}

/// Identifies one hook of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HookId {
    #[serde(rename = "moment")]
    pub point: HookPoint,
    /// The hook's position among those at the same point, counting from 0.
    pub index: usize,
}
