//! The state machine: records in, state and wanted action out. No I/O and no clock.
//!
//! A rotation is a set of *effects* on AWS, each keyed by step, resource and attempt. Nothing
//! else is stored: the current step, the next action and the rollback are all derived from them.

mod action;
mod effect;
mod event;
mod next;
mod queries;
mod rotation;
mod state;
mod step;

pub use action::Action;
pub use effect::{
    Effect, EffectKey, EffectPhase, Intent, Outcome, Resource, Slot, SurvivingCopy, Tombstone,
    TrackedDeployment,
};
pub use event::{Consent, Event, Goal, Header, Record, StopReason};
pub use rotation::Rotation;
pub use state::State;
pub use step::Step;

#[cfg(test)]
pub mod tests;
