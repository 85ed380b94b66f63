//! Commands that run around the steps.

use std::fmt;
use std::path::PathBuf;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub run: String,
    /// Empty if there is nothing to undo, and `None` if it cannot be undone.
    pub undo: Option<String>,
    pub dir: PathBuf,
    pub timeout: SignedDuration,
    /// It gets the old and the new values on standard input.
    pub values: bool,
    /// It, and its undo, may run again after being cut off.
    pub idempotent: bool,
}

impl Hook {
    pub const TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

    /// Whether undoing it runs a command.
    pub fn has_undo(&self) -> bool {
        self.undo.as_ref().is_some_and(|undo| !undo.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    BeforeCreate,
    AfterCreate,
    BeforeRegister,
    AfterRegister,
    BeforeUpdate,
    AfterUpdate,
    BeforeWatch,
    AfterWatch,
    BeforeDelete,
    AfterDelete,
    OnFailure,
}

impl HookPoint {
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

    /// Whether it comes after the update and before step 5. A rollback undoes such hooks first,
    /// while the services still have the new value.
    pub fn may_switch(self) -> bool {
        (Self::AfterUpdate..=Self::AfterWatch).contains(&self)
    }
}

impl fmt::Display for HookPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::ALL[*self as usize].1)
    }
}

/// One hook of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HookId {
    pub moment: HookPoint,
    pub index: usize,
}
