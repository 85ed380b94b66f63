//! One change to AWS, from its intent to its undo.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Step;
use crate::domain::verdict::Verdict;
use crate::domain::{
    DeploymentId, HookId, Metadata, Problem, RevisionArn, SecretName, SecretVersion, ServiceRef,
    TriggerRef,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Secret(SecretName),
    /// A copy in the trash, by its name there.
    Trash(SecretName),
    /// The deletion for good of a copy in the trash. It has no undo.
    Purge(SecretName),
    /// The tag on an old parameter that is kept.
    Retained(SecretName),
    /// A new parameter that gets the value which its old one was given after step 1.
    Carry(SecretName),
    /// A copy of this revision: rewritten in step 2, or exact when step 3 is undone and the
    /// original has become INACTIVE. In a rebase it is someone else's, with the old references.
    Revision(RevisionArn),
    Service(ServiceRef),
    Trigger(TriggerRef),
    Hook(HookId),
    /// A service on its way back, after step 3 was undone. In step 5 it stands for the final
    /// check, which so needs no kind of record that journal format 1 lacks.
    Return(ServiceRef),
}

/// What a step does to one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub step: Step,
    pub resource: Resource,
}

impl From<HookId> for Slot {
    fn from(id: HookId) -> Self {
        Step::of(id.moment).on(Resource::Hook(id))
    }
}

impl Step {
    pub fn on(self, resource: Resource) -> Slot {
        Slot { step: self, resource }
    }

    pub fn secret(self, name: &SecretName) -> Slot {
        self.on(Resource::Secret(name.clone()))
    }

    pub fn retained(self, name: &SecretName) -> Slot {
        self.on(Resource::Retained(name.clone()))
    }

    pub fn carry(self, new: &SecretName) -> Slot {
        self.on(Resource::Carry(new.clone()))
    }

    pub fn trigger(self, id: &TriggerRef) -> Slot {
        self.on(Resource::Trigger(id.clone()))
    }

    pub fn revision(self, source: &RevisionArn) -> Slot {
        self.on(Resource::Revision(source.clone()))
    }

    pub fn service(self, service: &ServiceRef) -> Slot {
        self.on(Resource::Service(service.clone()))
    }
}

/// A slot is attempted again when the rotation goes forward after an undo.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EffectKey {
    #[serde(flatten)]
    pub slot: Slot,
    pub attempt: u32,
}

/// What must be on disk before a write, because afterwards AWS can no longer tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "kebab-case")]
pub enum Intent {
    Create {
        /// The old parameter as it was at that moment.
        old: Option<SecretVersion>,
    },
    Trash {
        of: SecretName,
    },
    Purge,
    Retain {
        /// What the tag said before.
        former: Option<String>,
    },
    Overwrite {
        /// SSM keeps it as an earlier version, from which an undo takes it back.
        former: SecretVersion,
    },
    Register,
    Deploy {
        replacing: DeploymentId,
    },
    Repoint,
    Run,
    Watch,
    Delete {
        /// `None` if the parameter was already gone.
        tombstone: Option<Box<Tombstone>>,
    },
}

/// All that undeleting needs, apart from the value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tombstone {
    pub metadata: Metadata,
    pub labels: Vec<String>,
    /// `None` if the operator gave up the undo.
    pub survivor: Option<SurvivingCopy>,
    /// Set if its store keeps it for a while, as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recoverable: Option<SecretVersion>,
    /// Its value had changed since step 1.
    #[serde(default)]
    pub edited: bool,
}

/// Where a deleted value lives on: under its new name, or in the trash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SurvivingCopy {
    pub name: SecretName,
    #[serde(flatten)]
    pub edition: SecretVersion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "was", rename_all = "kebab-case")]
pub enum Outcome {
    Written(SecretVersion),
    Registered {
        revision: RevisionArn,
    },
    Deployed(TrackedDeployment),
    Judged(Verdict),
    Repointed {
        revision: RevisionArn,
    },
    Ran,
    /// A hook ended badly. Part of it may have taken effect.
    Failed(Problem),
    Removed,
    /// There was nothing to do.
    Unneeded,
    /// It is someone else's, or the only copy of a value, and stays as it is.
    LeftAlone,
}

/// A deployment that a rotation answers for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedDeployment {
    pub deployment: DeploymentId,
    pub revision: RevisionArn,
    pub replaced: Option<DeploymentId>,
    /// Set when the deployment is older than our interest in it.
    pub watched_from: Option<Timestamp>,
    /// Someone else made it, so it is never undone.
    pub adopted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectPhase {
    /// The write may or may not have landed; only AWS knows.
    Doing,
    Done,
    Undoing,
    Undone,
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub attempt: u32,
    pub phase: EffectPhase,
    pub intent: Intent,
    pub outcome: Option<Outcome>,
    pub undo_outcome: Option<Outcome>,
    /// It is in place, but going on means doing it again: a deployment that failed its watch, say.
    pub doubted: bool,
    pub undo_failed: bool,
    pub changed_at: Timestamp,
    /// Its place among the rotation's effects, oldest first.
    pub(super) order: usize,
}

impl Effect {
    /// Whether some of it may be in place in AWS.
    pub fn is_live(&self) -> bool {
        self.phase != EffectPhase::Undone
    }

    pub fn is_unsettled(&self) -> bool {
        matches!(self.phase, EffectPhase::Doing | EffectPhase::Undoing)
    }

    pub fn is_done(&self) -> bool {
        self.phase == EffectPhase::Done && !self.doubted
    }

    /// The version of a secret that it wrote.
    pub fn written(&self) -> Option<SecretVersion> {
        match self.outcome {
            Some(Outcome::Written(edition)) => Some(edition),
            _ => None,
        }
    }

    /// The version of a secret that it wrote over.
    pub fn overwritten(&self) -> Option<SecretVersion> {
        match self.intent {
            Intent::Overwrite { former } => Some(former),
            _ => None,
        }
    }

    pub fn tombstone(&self) -> Option<&Tombstone> {
        match &self.intent {
            Intent::Delete { tombstone } => tombstone.as_deref(),
            _ => None,
        }
    }
}
