//! Effects: the changes that a rotation makes to AWS, tracked from their intent to their undo.
//!
//! The serializable types here are part of the journal format. Their stored names must not change.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Step;
use crate::domain::verdict::Verdict;
use crate::domain::{
    DeploymentId, HookId, Metadata, Problem, RevisionArn, RevocationEvidence, SecretName,
    SecretVersion, ServiceRef, TriggerRef,
};

/// The thing that an effect acts on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    /// A new secret in step 1, or an old secret in step 5.
    Secret(SecretName),
    /// A copy of a value in the trash, identified by the name of the copy.
    Trash(SecretName),
    /// The permanent deletion of a copy in the trash. It cannot be undone.
    Purge(SecretName),
    /// The tag on an old secret that is retained.
    Retained(SecretName),
    /// A new secret that receives the value which its old secret was given after step 1.
    #[serde(rename = "carry")]
    NewerValueCopy(SecretName),
    /// A copy of this task definition revision.
    ///
    /// Step 2 registers a copy with the new references. Undoing step 3 registers an exact copy if
    /// the original has become INACTIVE. A rebase registers a copy of someone else's revision with
    /// the old references.
    Revision(RevisionArn),
    /// A service: its deployment in step 3, or its watch in step 4.
    Service(ServiceRef),
    /// An EventBridge rule or schedule.
    Trigger(TriggerRef),
    /// One run of a hook.
    Hook(HookId),
    /// The credential of the rotator with this name: the new one in step 1, the old one in step 5.
    Credential(String),
    /// The permanent deletion of the access key with this ID. It cannot be undone.
    KeyDeletion(String),
    /// The watch of a service that was reverted when step 3 was undone.
    ///
    /// Step 5 reuses this variant to record the final check, so that the check needs no kind of
    /// record that journal format 1 lacks. Its outcome is `Ran`, never a health check result.
    #[serde(rename = "return")]
    RollbackWatch(ServiceRef),
    /// The final check of a rotation that has no service. Journal format 1 has no such rotation.
    FinalCheck,
}

/// Identifies an effect: what one step does to one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EffectId {
    /// The step that the effect belongs to.
    pub step: Step,
    /// The thing that the effect acts on.
    pub resource: Resource,
}

impl From<HookId> for EffectId {
    fn from(hook: HookId) -> Self {
        Step::of_hook_point(hook.point).on(Resource::Hook(hook))
    }
}

impl Step {
    /// Returns the ID of this step's effect on `resource`.
    pub fn on(self, resource: Resource) -> EffectId {
        EffectId { step: self, resource }
    }

    /// Returns the ID of this step's effect on a secret.
    pub fn secret(self, name: &SecretName) -> EffectId {
        self.on(Resource::Secret(name.clone()))
    }

    /// Returns the ID of the effect that tags the old secret `name` as retained.
    pub fn retained(self, name: &SecretName) -> EffectId {
        self.on(Resource::Retained(name.clone()))
    }

    /// Returns the ID of the effect that copies an old secret's newer value to `new`.
    pub fn newer_value_copy(self, new: &SecretName) -> EffectId {
        self.on(Resource::NewerValueCopy(new.clone()))
    }

    /// Returns the ID of this step's effect on an EventBridge rule or schedule.
    pub fn trigger(self, trigger: &TriggerRef) -> EffectId {
        self.on(Resource::Trigger(trigger.clone()))
    }

    /// Returns the ID of the effect that registers a copy of the revision `source`.
    pub fn revision(self, source: &RevisionArn) -> EffectId {
        self.on(Resource::Revision(source.clone()))
    }

    /// Returns the ID of this step's effect on a service.
    pub fn service(self, service: &ServiceRef) -> EffectId {
        self.on(Resource::Service(service.clone()))
    }
}

/// Identifies one attempt at an effect. A new attempt starts when the rotation goes forward again
/// after an undo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectKey {
    /// The effect that is attempted.
    #[serde(flatten)]
    pub id: EffectId,
    /// The number of the attempt, starting at 1.
    pub attempt: u32,
}

/// What an effect is about to do. It is journaled before the write, and includes the facts that
/// can no longer be read from AWS afterwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "kebab-case")]
pub enum Intent {
    /// Create a new secret.
    Create {
        /// The version that the old secret had at that time, if there is an old secret.
        old: Option<SecretVersion>,
    },
    /// Copy a value to the trash.
    Trash {
        /// The secret whose value is copied.
        #[serde(rename = "of")]
        original: SecretName,
    },
    /// Permanently delete a copy in the trash, or an access key.
    Purge,
    /// Tag an old secret as retained.
    Retain {
        /// The previous value of the tag, if the secret had it.
        #[serde(rename = "former")]
        previous_tag: Option<String>,
    },
    /// Write a new value to an existing secret.
    Overwrite {
        /// The version that is replaced. AWS keeps it, and an undo reads the value from it.
        #[serde(rename = "former")]
        previous: SecretVersion,
    },
    /// Register a task definition revision.
    Register,
    /// Start a deployment of a service.
    Deploy {
        /// The deployment that was current before.
        replacing: DeploymentId,
    },
    /// Point an EventBridge rule or schedule at another revision.
    Repoint,
    /// Run a hook.
    Run,
    /// Make a new credential valid beside the old one.
    EnableCredential {
        /// The user name or access key ID that the services have.
        old: String,
        /// The new user name or access key ID. The ID of a key is journaled once IAM has chosen it.
        new: Option<String>,
    },
    /// Disable an old credential.
    RevokeCredential,
    /// Check the health of a service.
    Watch,
    /// Delete an old secret.
    Delete {
        /// What is needed to restore the secret. `None` if it already did not exist.
        tombstone: Option<Box<Tombstone>>,
    },
}

/// Everything that is needed to restore a deleted secret, except its value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tombstone {
    /// The secret's type, KMS key, tags and other settings.
    pub metadata: Metadata,
    /// The labels of its current version.
    pub labels: Vec<String>,
    /// Where a copy of the value is stored. `None` if no copy is kept.
    pub survivor: Option<SurvivingCopy>,
    /// The deleted version, if AWS keeps it for a recovery window, as Secrets Manager does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recoverable: Option<SecretVersion>,
    /// Whether its value had changed since step 1.
    #[serde(default)]
    pub edited: bool,
    /// When its value had last changed, so that restoring it does not make the value look new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_changed_at: Option<Timestamp>,
}

/// A copy of a deleted secret's value: either the new secret, or a copy in the trash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SurvivingCopy {
    /// The secret that stores the copy.
    pub name: SecretName,
    /// The version of that secret which contains the value.
    #[serde(flatten)]
    pub version: SecretVersion,
}

/// The result of an effect or of its undo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "was", rename_all = "kebab-case")]
pub enum Outcome {
    /// This version of a secret was written.
    Written(SecretVersion),
    /// A task definition revision was registered.
    Registered {
        /// The new revision.
        revision: RevisionArn,
    },
    /// A deployment was started or adopted.
    Deployed(TrackedDeployment),
    /// A watch ended with this result.
    #[serde(rename = "judged")]
    Watched(Verdict),
    /// An EventBridge rule or schedule was updated.
    Repointed {
        /// The revision that it now runs.
        revision: RevisionArn,
    },
    /// A hook ran successfully, or a credential was enabled or disabled.
    Ran,
    /// An old credential was disabled.
    Revoked {
        /// What was known about its use.
        evidence: RevocationEvidence,
    },
    /// A hook failed. It may have done part of its work.
    Failed(Problem),
    /// The resource was deleted, deregistered or otherwise removed.
    Removed,
    /// There was nothing to do.
    Unneeded,
    /// The resource was left in place: it is someone else's, it is the only copy of a value, or it
    /// is an old secret that the operator chose to retain.
    LeftAlone,
}

/// A deployment that a rotation started or adopted, and must watch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedDeployment {
    /// The ID of the deployment.
    pub deployment: DeploymentId,
    /// The revision that it deploys.
    pub revision: RevisionArn,
    /// The deployment that it replaced, if that is known.
    pub replaced: Option<DeploymentId>,
    /// When the rotation began to track the deployment, if the deployment started earlier.
    pub watched_from: Option<Timestamp>,
    /// Whether someone else started it. An adopted deployment is never undone.
    pub adopted: bool,
}

/// How far an effect, or its undo, has progressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectPhase {
    /// The write has started. Only AWS knows whether it was applied.
    Doing,
    /// The write has finished.
    Done,
    /// The undo has started. Only AWS knows whether it was applied.
    Undoing,
    /// The effect was undone, or was never applied.
    Undone,
}

/// The state of the latest attempt at one change to AWS.
#[derive(Clone, Debug)]
pub struct Effect {
    /// The number of the attempt, starting at 1.
    pub attempt: u32,
    /// How far the attempt has progressed.
    pub phase: EffectPhase,
    /// What was journaled before the write.
    pub intent: Intent,
    /// The result of the write, once it has finished.
    pub outcome: Option<Outcome>,
    /// The result of the undo, once it has finished.
    pub undo_outcome: Option<Outcome>,
    /// Whether the effect is applied, but must be done again before the rotation can go forward.
    /// An example is a deployment that failed its watch.
    pub needs_redo: bool,
    /// Whether an undo was started and is known not to have succeeded.
    pub undo_failed: bool,
    /// The time of the last record that changed this effect.
    pub changed_at: Timestamp,
    /// The effect's position among the rotation's effects, oldest first.
    pub(super) position: usize,
}

impl Effect {
    /// Returns whether the effect has started and is not fully undone, so that some or all of it
    /// may be applied in AWS.
    pub fn is_active(&self) -> bool {
        self.phase != EffectPhase::Undone
    }

    /// Returns whether the write or its undo has started but not finished.
    pub fn is_in_progress(&self) -> bool {
        matches!(self.phase, EffectPhase::Doing | EffectPhase::Undoing)
    }

    /// Returns whether the write has finished and does not need to be done again.
    pub fn is_done(&self) -> bool {
        self.phase == EffectPhase::Done && !self.needs_redo
    }

    /// Returns the version of a secret that this effect wrote.
    pub fn written_version(&self) -> Option<SecretVersion> {
        match self.outcome {
            Some(Outcome::Written(version)) => Some(version),
            _ => None,
        }
    }

    /// Returns the version of a secret that this effect replaced.
    pub fn overwritten_version(&self) -> Option<SecretVersion> {
        match self.intent {
            Intent::Overwrite { previous } => Some(previous),
            _ => None,
        }
    }

    /// Returns what is needed to restore the secret, if this effect deletes one that existed.
    pub fn tombstone(&self) -> Option<&Tombstone> {
        match &self.intent {
            Intent::Delete { tombstone } => tombstone.as_deref(),
            _ => None,
        }
    }
}
