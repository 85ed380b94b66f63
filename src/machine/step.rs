//! The five steps of a rotation.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::HookPoint;

/// A step of a rotation. Steps are ordered as they run, and numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Create the new secrets.
    Create = 1,
    /// Register task definitions that reference the new secrets.
    Register,
    /// Update the services to the new task definitions.
    Update,
    /// Watch the deployments until the services are healthy.
    Watch,
    /// Delete or retain the old secrets.
    Delete,
}

impl Step {
    /// Every step, in order.
    pub const ALL: [Self; 5] =
        [Self::Create, Self::Register, Self::Update, Self::Watch, Self::Delete];

    /// Returns the hook point before this step and the hook point after it.
    pub fn hook_points(self) -> [HookPoint; 2] {
        match self {
            Self::Create => [HookPoint::BeforeCreate, HookPoint::AfterCreate],
            Self::Register => [HookPoint::BeforeRegister, HookPoint::AfterRegister],
            Self::Update => [HookPoint::BeforeUpdate, HookPoint::AfterUpdate],
            Self::Watch => [HookPoint::BeforeWatch, HookPoint::AfterWatch],
            Self::Delete => [HookPoint::BeforeDelete, HookPoint::AfterDelete],
        }
    }

    /// Returns the step that a hook point belongs to. `on_failure` counts as part of the first
    /// step, so that its hooks are undone last.
    pub fn of_hook_point(point: HookPoint) -> Self {
        Self::ALL
            .into_iter()
            .find(|step| step.hook_points().contains(&point))
            .unwrap_or(Self::Create)
    }

    /// Returns the step's number, from 1 to 5.
    pub fn number(self) -> usize {
        self as usize
    }

    /// Returns the step's name as it appears in JSON and on the command line.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Register => "register",
            Self::Update => "update",
            Self::Watch => "watch",
            Self::Delete => "delete",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {} ({})", self.number(), self.as_str())
    }
}
