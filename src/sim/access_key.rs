//! The access keys of IAM users, and what IAM records about their use.

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::resources::{Resources, Timing};
use super::task::TaskStatus;
use super::time::{MINUTE, Millis, from_seconds};

/// The start of every access key ID that the simulator issues. It does not check other keys.
pub const KEY_ID_PREFIX: &str = "AKIASIM";

/// An access key. A deleted one is kept, so that a task which has it can fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessKey {
    pub user: String,
    pub id: String,
    pub secret: String,
    pub status: KeyStatus,
    /// The status before the last change, which a stale read returns.
    pub previous_status: KeyStatus,
    pub created_at: Millis,
    pub changed_at: Millis,
    /// The last uses that IAM has recorded, oldest first.
    pub recorded_uses: Vec<Millis>,
    /// Whether a program that is not in ECS uses the key all the time.
    pub is_used_elsewhere: bool,
}

/// The state of an access key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyStatus {
    Active,
    Inactive,
    /// The key has been deleted, or did not exist yet.
    Absent,
}

impl AccessKey {
    /// Changes the status. Reads may show the previous one for a moment.
    pub fn set_status(&mut self, status: KeyStatus, now: Millis) {
        self.previous_status = std::mem::replace(&mut self.status, status);
        self.changed_at = now;
    }

    /// Notes a use of the key. IAM records only the first one in each span.
    pub fn note_use(&mut self, timing: &Timing, now: Millis) {
        let span = from_seconds(timing.key_use_span);
        if self.recorded_uses.last().is_none_or(|last| now >= last + span) {
            self.recorded_uses.drain(..self.recorded_uses.len().saturating_sub(3));
            self.recorded_uses.push(now);
        }
    }

    /// Returns the last use that IAM shows.
    pub fn shown_use(&self, timing: &Timing, now: Millis) -> Option<Millis> {
        let lag = from_seconds(timing.key_use_lag);
        self.recorded_uses.iter().copied().rfind(|at| now >= at + lag)
    }

    /// Returns whether one of a task's `values` has the key's ID.
    pub fn is_in(&self, values: &[String]) -> bool {
        values.iter().any(|value| value.contains(&self.id))
    }
}

impl Resources {
    /// Returns whether a task's `values` name a key that is not active, or lack its secret.
    pub fn has_unusable_key(&self, values: &[String]) -> bool {
        self.access_keys.iter().filter(|key| key.is_in(values)).any(|key| {
            key.status != KeyStatus::Active || !values.iter().any(|it| it.contains(&key.secret))
        })
    }
}

impl Account {
    /// Keeps the keys in use during a time that is not simulated. Only its last hour matters.
    pub(super) fn use_access_keys_between(&mut self, start: Millis, end: Millis) {
        for time in (start.max(end - 60 * MINUTE)..end).step_by(MINUTE as usize) {
            self.use_access_keys(time);
        }
    }

    /// Lets the running tasks of the services, and programs elsewhere, use their active keys.
    pub(super) fn use_access_keys(&mut self, now: Millis) {
        let Resources { access_keys, timing, .. } = &mut self.resources;
        for key in access_keys.iter_mut().filter(|key| key.status == KeyStatus::Active) {
            let mut tasks = self.services.iter().flat_map(|service| &service.tasks);
            if key.is_used_elsewhere
                || tasks.any(|task| task.status != TaskStatus::Stopped && key.is_in(&task.values))
            {
                key.note_use(timing, now);
            }
        }
    }
}
