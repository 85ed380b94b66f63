//! The five steps.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::domain::HookPoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Create = 1,
    Register,
    Update,
    Watch,
    Delete,
}

impl Step {
    pub const ALL: [Self; 5] =
        [Self::Create, Self::Register, Self::Update, Self::Watch, Self::Delete];

    /// The hooks before it, and those after it.
    pub fn moments(self) -> [HookPoint; 2] {
        [0, 1].map(|side| HookPoint::ALL[2 * (self.number() - 1) + side].0)
    }

    /// `on_failure` counts as part of the first step, so it is undone last.
    pub fn of(moment: HookPoint) -> Self {
        Self::ALL.into_iter().find(|step| step.moments().contains(&moment)).unwrap_or(Self::Create)
    }

    pub fn number(self) -> usize {
        self as usize
    }

    pub fn word(self) -> &'static str {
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
        write!(f, "step {} ({})", self.number(), self.word())
    }
}
