//! A Secrets Manager secret and its versions.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::time::Millis;

/// The staging label of the version that a read returns by default.
pub const CURRENT_STAGE: &str = "AWSCURRENT";
/// The prefix that distinguishes a Secrets Manager secret from a parameter, in scenarios and keys.
pub const SECRETS_MANAGER_PREFIX: &str = "secretsmanager:";
/// AWS's error message for a secret or version that does not exist.
pub const NOT_FOUND: &str = "Secrets Manager can't find the specified secret.";
/// AWS's error message for a secret that is scheduled for deletion.
pub const MARKED_FOR_DELETION: &str =
    "You can't perform this operation on the secret because it was marked for deletion.";

/// A Secrets Manager secret with all of its versions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub arn: String,
    /// Fields such as `KmsKeyId` and `Description`, as DescribeSecret returns them.
    pub settings: Value,
    /// The versions, oldest first.
    pub versions: Vec<Version>,
    pub tags: BTreeMap<String, String>,
    /// The resource policy, as JSON text.
    pub policy: Option<String>,
    /// Set while the secret is scheduled for deletion.
    pub deletion: Option<ScheduledDeletion>,
}

/// One version of a Secrets Manager secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub id: String,
    pub value: String,
    /// The staging labels that are attached to this version.
    pub stages: BTreeSet<String>,
    pub created_at: Millis,
}

/// A deletion that has been requested but is not complete.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduledDeletion {
    #[serde(rename = "asked_at")]
    pub requested_at: Millis,
    /// When the secret is permanently deleted. Its name cannot be reused until then.
    #[serde(rename = "gone_at")]
    pub completes_at: Millis,
    /// Whether RestoreSecret can cancel the deletion.
    pub recoverable: bool,
}

impl Secret {
    /// Returns the version that matches both `stage` and `id`, or the current version if neither
    /// is given.
    pub fn version(&self, stage: Option<&str>, id: Option<&str>) -> Option<&Version> {
        let stage = if stage.is_none() && id.is_none() { Some(CURRENT_STAGE) } else { stage };
        self.versions.iter().find(|version| {
            id.is_none_or(|id| version.id == id)
                && stage.is_none_or(|stage| version.stages.contains(stage))
        })
    }

    /// Moves a staging label to the version with this ID. The version that loses `AWSCURRENT`
    /// becomes `AWSPREVIOUS`.
    pub fn move_stage(&mut self, stage: &str, version_id: &str) {
        let previous_id = self.version(Some(stage), None).map(|version| version.id.clone());
        for version in &mut self.versions {
            version.stages.remove(stage);
            if version.id == version_id {
                version.stages.insert(stage.into());
            }
        }
        if stage == CURRENT_STAGE
            && let Some(previous_id) = previous_id
            && previous_id != version_id
        {
            self.move_stage("AWSPREVIOUS", &previous_id);
        }
    }
}
