//! The exact resources that one rotation changes. They are determined from the plan when it starts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::text::{count, did_you_mean, list};
use super::verdict::Baseline;
use super::{
    Account, Cleanup, DeploymentGroup, DeploymentId, ErrorKind, IacTool, Problem, ReferenceChange,
    RevisionArn, SecretChange, SecretName, ServiceRef, TaskDefinition, TriggerRef, Workload,
};

/// The services, triggers and secrets that one rotation changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// The services to update, in the order of their waves. A rotation of scheduled tasks may
    /// have none, and a sweep never has any.
    pub targets: Vec<TargetService>,
    /// The EventBridge rules and schedules to point at a new revision.
    pub triggers: Vec<TargetTrigger>,
    /// The rules and schedules of an in-place rotation of scheduled tasks. They are not updated,
    /// because their next tasks read the new values anyway.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub in_place_triggers: Vec<TargetTrigger>,
    /// The secrets to write.
    pub changes: Vec<SecretChange>,
    /// The variables to remove, or to point at existing secrets.
    #[serde(rename = "rewires")]
    pub reference_changes: Vec<ReferenceChange>,
    /// The revisions that are included only because they reference an old secret. Those references
    /// are updated, but no variable is added to them or removed from them.
    #[serde(rename = "followers")]
    pub included_readers: BTreeSet<RevisionArn>,
    /// The old secrets that step 5 deletes or retains.
    #[serde(rename = "retire")]
    pub to_clean_up: Vec<SecretName>,
    /// The services, revisions and secrets that an infrastructure tool manages (per their tags).
    #[serde(rename = "owners")]
    pub managed_by: BTreeMap<String, IacTool>,
}

impl Scope {
    /// Returns whether this is a sweep, which deletes orphans and moves no workload.
    pub fn is_sweep(&self) -> bool {
        self.targets.is_empty() && self.all_triggers().next().is_none()
    }

    /// Returns the rules and schedules that get new secrets, whether or not they are updated.
    pub fn all_triggers(&self) -> impl Iterator<Item = &TargetTrigger> {
        self.triggers.iter().chain(&self.in_place_triggers)
    }

    /// Returns the services, followed by the rules and schedules.
    pub fn workloads(&self) -> Vec<Workload> {
        let services = self.services().into_iter().map(Workload::Service);
        let triggers = self.all_triggers().map(|trigger| Workload::Trigger(trigger.id.clone()));
        services.chain(triggers).collect()
    }

    /// Returns the services to update.
    pub fn services(&self) -> Vec<ServiceRef> {
        self.targets.iter().map(|target| target.service.clone()).collect()
    }

    /// Describes the scope in a few words, such as `prod/api and 2 more` or `3 unused secrets`.
    pub fn title(&self) -> String {
        let mut workloads = self.workloads();
        workloads.retain(|workload| workload.is_service() || self.targets.is_empty());
        workloads.dedup_by_key(|workload| workload.full_name());
        match &workloads[..] {
            [] => count(self.to_clean_up.len(), "unused secret"),
            [first, others @ ..] if others.len() > 1 => {
                format!("{first} and {} more", others.len())
            }
            few => list(few),
        }
    }

    /// Returns the revisions to copy. They are ordered oldest first, so that the copy of a family's
    /// latest revision becomes its new latest revision.
    pub fn source_revisions(&self) -> Vec<&RevisionArn> {
        let of_services = self.targets.iter().map(|target| &target.revision);
        let of_triggers = self.triggers.iter().map(|trigger| &trigger.revision);
        let mut revisions: Vec<_> = of_services.chain(of_triggers).collect();
        revisions.sort_by_key(|revision| (revision.family(), revision.number()));
        revisions.dedup();
        revisions
    }

    /// Returns the copy of `definition` that the rotation registers.
    pub fn rewrite(&self, definition: &TaskDefinition, account: &Account) -> TaskDefinition {
        if self.included_readers.contains(&definition.arn) {
            return definition.with_new_secrets(&self.changes_for_readers(), account);
        }
        let copy = definition.with_new_secrets(&self.changes, account);
        copy.with_variable_changes(&self.changes, &self.reference_changes, account)
    }

    /// Returns the changes that may apply to `revision`.
    pub fn changes_for(&self, revision: &RevisionArn) -> Vec<&SecretChange> {
        let is_reader = self.included_readers.contains(revision);
        let applies = |change: &&SecretChange| is_reader || change.services.includes(revision);
        self.changes.iter().filter(applies).collect()
    }

    /// Returns each change, or JSON key of a change, that needs a value to be supplied.
    pub fn inputs(&self) -> impl Iterator<Item = &SecretChange> {
        self.changes.iter().flat_map(SecretChange::inputs)
    }

    /// Returns the changes to apply to an included reader: the secret changes, plus a rename for
    /// each variable that is pointed at an existing secret.
    pub fn changes_for_readers(&self) -> Vec<SecretChange> {
        let repointed = self.reference_changes.iter().filter_map(|change| {
            Some(SecretChange {
                variable: Some(change.variable.clone()),
                container: change.container.clone(),
                ..SecretChange::rename(change.old.clone()?, change.to.clone()?)
            })
        });
        self.changes.iter().map(SecretChange::for_any_service).chain(repointed).collect()
    }

    /// Returns each secret that loses a reference, even if other references to it remain.
    pub fn old_secrets(&self) -> BTreeSet<&SecretName> {
        let renamed = self.changes.iter().filter(|change| !change.is_in_place());
        let replaced = renamed.filter_map(|change| change.old.as_ref());
        replaced
            .chain(self.reference_changes.iter().filter_map(|change| change.old.as_ref()))
            .collect()
    }

    /// Returns the old references that lead to no secret of this account and region. The rotation
    /// can neither delete such a secret nor find all its readers.
    pub fn external_old_references(&self) -> BTreeSet<&str> {
        let changes = self.reference_changes.iter().filter(|change| change.old.is_none());
        changes.filter_map(|change| change.old_reference.as_deref()).collect()
    }

    /// Returns whether step 5 leaves out a secret that loses a reference.
    pub fn keeps_old_secret(&self) -> bool {
        !self.external_old_references().is_empty()
            || self.old_secrets().iter().any(|old| !self.to_clean_up.contains(old))
    }

    /// Returns whether step 5 leaves out a secret whose value a hook might revoke.
    pub fn keeps_revocable_secret(&self) -> bool {
        let is_kept = |old: &SecretName| !self.to_clean_up.contains(old);
        !self.external_old_references().is_empty()
            || self.old_secrets().into_iter().any(|old| is_kept(old) && self.gives_up_value(old))
    }

    /// Returns whether some variable stops getting the value of `old`, which is not so in a rename.
    pub fn gives_up_value(&self, old: &SecretName) -> bool {
        self.changes_replacing(old).any(SecretChange::changes_value)
            || self.reference_changes.iter().any(|change| change.old.as_ref() == Some(old))
    }

    /// Returns the changes that replace the secret `old`.
    pub fn changes_replacing(&self, old: &SecretName) -> impl Iterator<Item = &SecretChange> {
        self.changes.iter().filter(move |change| change.old.as_ref() == Some(old))
    }

    /// Returns the secrets, new or existing, that are referenced instead of `old`.
    pub fn replacements(&self, old: &SecretName) -> impl Iterator<Item = &SecretName> {
        let repointed =
            self.reference_changes.iter().filter(move |change| change.old.as_ref() == Some(old));
        let existing = repointed.filter_map(|change| change.to.as_ref());
        self.changes_replacing(old).map(|change| &change.new).chain(existing)
    }

    /// Returns the secrets that the rotation writes, and the existing ones that it points
    /// variables at. The new revisions need all of them.
    pub fn required_secrets(&self) -> impl Iterator<Item = &SecretName> {
        let existing = self.reference_changes.iter().filter_map(|change| change.to.as_ref());
        self.changes.iter().map(|change| &change.new).chain(existing)
    }

    /// Returns whether the rotation replaces, writes or starts to reference the secret `name`.
    pub fn involves(&self, name: &SecretName) -> bool {
        self.required_secrets().any(|new| new == name) || self.old_secrets().contains(name)
    }

    /// Checks that every secret that `cleanup` retains is one of the old secrets. Otherwise a
    /// misspelled name would cause the deletion of a secret that the operator meant to keep.
    pub fn check_retained(&self, cleanup: &Cleanup) -> Result<(), RetainError> {
        let mut old_secrets = self.old_secrets();
        old_secrets.extend(self.changes.iter().flat_map(|change| &change.old));
        for name in &cleanup.retain {
            if !self.to_clean_up.contains(name) && !old_secrets.contains(name) {
                return Err(RetainError {
                    name: name.clone(),
                    old_secrets: self.to_clean_up.clone(),
                });
            }
        }
        Ok(())
    }
}

/// A request to retain a secret that is not one of the rotation's old secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} cannot be retained, because it is not one of the old secrets")]
pub struct RetainError {
    pub name: SecretName,
    /// The secrets that can be retained.
    pub old_secrets: Vec<SecretName>,
}

impl From<RetainError> for Problem {
    fn from(error: RetainError) -> Self {
        let RetainError { name, old_secrets } = &error;
        let hint = did_you_mean(name.as_str(), old_secrets.iter().map(SecretName::as_str));
        let next = if old_secrets.is_empty() {
            "This rotation deletes no secrets.".into()
        } else {
            format!("The old secrets are {}.{hint}", list(old_secrets))
        };
        ErrorKind::Input.problem(error.to_string()).next(next).with_source(error)
    }
}

/// A service that a rotation updates, as it was when the rotation was planned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetService {
    pub service: ServiceRef,
    /// The revision that it was running.
    pub revision: RevisionArn,
    /// Its primary deployment.
    pub deployment: DeploymentId,
    /// What was already failing.
    #[serde(default)]
    pub faults: ExistingFaults,
    /// What was normal for its tasks.
    #[serde(default, skip_serializing_if = "Baseline::is_empty")]
    pub baseline: Baseline,
    /// The wave in which it is updated, counting from 0.
    #[serde(default)]
    pub wave: usize,
    /// Its deployment group, if CodeDeploy deploys it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<DeploymentGroup>,
}

/// An EventBridge rule or schedule that a rotation points at a new revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetTrigger {
    pub id: TriggerRef,
    /// The revision that it ran when the rotation was planned.
    pub revision: RevisionArn,
    /// The same revision as it is written in the trigger: an ARN, or `family:revision`.
    #[serde(rename = "spelled")]
    pub revision_as_written: RevisionArn,
    /// The cluster that its tasks run in. It is recorded only in a rotation of scheduled tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
}

impl TargetTrigger {
    /// Returns `revision` in the form that this trigger uses: an ARN, or `family:revision`.
    pub fn format_revision(&self, revision: &RevisionArn) -> RevisionArn {
        if self.revision_as_written.0.starts_with("arn:") {
            revision.clone()
        } else {
            RevisionArn(revision.short().into())
        }
    }
}

/// What was already failing in a service before the rotation, and so does not count against it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExistingFaults {
    /// The containers that had crashed in tasks that kept running.
    pub containers: BTreeSet<String>,
    /// The deployment alarms that were in ALARM.
    pub alarms: BTreeSet<String>,
}
