//! The state machine of a rotation. It does no I/O and reads no clock.
//!
//! A [`Rotation`] is built by applying journal records. It tracks a set of *effects*: changes to
//! AWS, each identified by its step, resource and attempt. The current step, the next action and
//! the rollback are not stored. They are derived from the effects and the goal.

mod action;
mod credentials;
mod effect;
mod event;
mod next;
mod next_undo;
mod queries;
mod rotation;
mod secrets;
mod select;
mod state;
mod step;
mod value_history;

pub use action::Action;
pub use effect::{
    Effect, EffectId, EffectKey, EffectPhase, Intent, Outcome, Resource, SurvivingCopy, Tombstone,
    TrackedDeployment,
};
pub use event::{Consent, Event, Goal, Header, Record, StopReason};
pub use rotation::Rotation;
pub use state::State;
pub use step::Step;
pub use value_history::first_written_at;

#[cfg(test)]
pub mod tests;
