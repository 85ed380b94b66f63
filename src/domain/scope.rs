//! What a plan comes to in an account: the exact resources of one rotation, fixed when it starts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::text::{count, list, suggestion};
use super::{
    Account, Cleanup, DeploymentGroup, DeploymentId, ErrorKind, IacTool, Problem, ReferenceChange,
    RevisionArn, SecretChange, SecretName, ServiceRef, TaskDefinition, TriggerRef,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// In the order of their waves. A sweep of orphans has none: it is a step 5 by itself.
    pub targets: Vec<TargetService>,
    pub triggers: Vec<TargetTrigger>,
    pub changes: Vec<SecretChange>,
    pub rewires: Vec<ReferenceChange>,
    /// Revisions that are here only because they read an old parameter. They follow it to its new
    /// name, and nothing else about them changes.
    pub followers: BTreeSet<RevisionArn>,
    /// The old parameters that step 5 deletes or retains.
    pub retire: Vec<SecretName>,
    /// The services, revisions and parameters whose tags show that a tool owns them.
    pub owners: BTreeMap<String, IacTool>,
}

impl Scope {
    pub fn is_sweep(&self) -> bool {
        self.targets.is_empty()
    }

    pub fn services(&self) -> Vec<ServiceRef> {
        self.targets.iter().map(|target| target.service.clone()).collect()
    }

    /// What it is about, in a few words.
    pub fn subject(&self) -> String {
        match &self.targets[..] {
            [] => count(self.retire.len(), "orphan"),
            [first, others @ ..] if others.len() > 1 => {
                format!("{} and {} more", first.service, others.len())
            }
            targets => list(targets.iter().map(|target| &target.service)),
        }
    }

    /// Each revision that is copied, oldest first, so that a family's latest stays its latest.
    pub fn sources(&self) -> Vec<&RevisionArn> {
        let pinned = self.triggers.iter().map(|trigger| &trigger.revision);
        let mut sources: Vec<_> =
            self.targets.iter().map(|it| &it.revision).chain(pinned).collect();
        sources.sort_by_key(|source| (source.family(), source.number()));
        sources.dedup();
        sources
    }

    pub fn rewrite(&self, definition: &TaskDefinition, here: &Account) -> TaskDefinition {
        match self.followers.contains(&definition.arn) {
            true => definition.rewritten(&self.moves(), here),
            false => definition.rewritten(&self.changes, here).rewired(
                &self.changes,
                &self.rewires,
                here,
            ),
        }
    }

    /// Each change, or key of one, that needs a value from outside.
    pub fn inputs(&self) -> impl Iterator<Item = &SecretChange> {
        self.changes.iter().flat_map(SecretChange::inputs)
    }

    /// What a follower follows: the changes, and the references that move to a parameter which exists.
    pub fn moves(&self) -> Vec<SecretChange> {
        let referred = self.rewires.iter().filter_map(|it| {
            let (variable, container) = (Some(it.variable.clone()), it.container.clone());
            Some(SecretChange {
                variable,
                container,
                ..SecretChange::rename(it.old.clone()?, it.to.clone()?)
            })
        });
        self.changes.iter().cloned().chain(referred).collect()
    }

    /// Each parameter that loses a reference, whether or not it keeps another.
    pub fn olds(&self) -> BTreeSet<&SecretName> {
        let rewired = self.rewires.iter().filter_map(|rewire| rewire.old.as_ref());
        self.changes
            .iter()
            .filter(|it| !it.is_in_place())
            .filter_map(|it| it.old.as_ref())
            .chain(rewired)
            .collect()
    }

    /// The changes that take references over from `old`.
    pub fn successors(&self, old: &SecretName) -> impl Iterator<Item = &SecretChange> {
        self.changes.iter().filter(move |change| change.old.as_ref() == Some(old))
    }

    /// What its readers name instead: new parameters, and those that were there already.
    pub fn replacements(&self, old: &SecretName) -> impl Iterator<Item = &SecretName> {
        let rewires = self.rewires.iter().filter(move |rewire| rewire.old.as_ref() == Some(old));
        self.successors(old).map(|it| &it.new).chain(rewires.filter_map(|it| it.to.as_ref()))
    }

    /// The parameters that the copies name and their sources did not.
    pub fn needed(&self) -> impl Iterator<Item = &SecretName> {
        self.changes
            .iter()
            .map(|it| &it.new)
            .chain(self.rewires.iter().filter_map(|it| it.to.as_ref()))
    }

    /// A name that is misspelt would be deleted, although the operator meant to keep it.
    pub fn check_retained(&self, cleanup: &Cleanup) -> Result<(), Problem> {
        let olds = BTreeSet::from_iter(
            self.olds().into_iter().chain(self.changes.iter().flat_map(|it| &it.old)),
        );
        let stranger =
            cleanup.retain.iter().find(|it| !self.retire.contains(it) && !olds.contains(it));
        stranger.map_or(Ok(()), |name| {
            let nearest = suggestion(name.as_str(), self.retire.iter().map(SecretName::as_str));
            Err(ErrorKind::Input
                .problem(format!(
                    "{name} is not among the old parameters, so it cannot be retained"
                ))
                .next(format!("They are {}.{nearest}", list(&self.retire))))
        })
    }
}

/// A service, and what it ran when the rotation was planned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetService {
    pub service: ServiceRef,
    pub revision: RevisionArn,
    pub deployment: DeploymentId,
    #[serde(default)]
    pub faults: ExistingFaults,
    #[serde(default)]
    pub wave: usize,
    /// If CodeDeploy deploys it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<DeploymentGroup>,
}

/// A rule or a schedule, and the revision that it was pinned to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetTrigger {
    pub id: TriggerRef,
    pub revision: RevisionArn,
    /// The same, as the trigger spells it.
    pub spelled: RevisionArn,
}

impl TargetTrigger {
    pub fn spell(&self, other: &RevisionArn) -> RevisionArn {
        if self.spelled.0.starts_with("arn:") {
            other.clone()
        } else {
            RevisionArn(other.short().into())
        }
    }
}

/// What was wrong with a service before the rotation, and so says nothing about it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExistingFaults {
    /// Containers that had crashed in tasks which ran on without them.
    pub containers: BTreeSet<String>,
    pub alarms: BTreeSet<String>,
}
