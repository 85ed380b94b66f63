//! Audit findings that come from the journals of this account's rotations.

use std::sync::Arc;

use super::{Auditor, Finding, FindingKind, FixCommand};
use crate::domain::text::{count, format_age, list};
use crate::domain::{SecretChange, SecretMention, ServiceRef, TargetService};
use crate::machine::{Rotation, State};
use crate::query::SecretState;

impl Auditor<'_> {
    /// Returns the readable rotations of this account and region, newest first.
    pub(super) fn rotations(&self) -> impl Iterator<Item = (State, &Rotation)> {
        self.journals
            .iter()
            .filter_map(|journal| Some((journal.state()?, journal.rotation.as_ref().ok()?)))
            .filter(|(_, rotation)| rotation.header.account == *self.context.account())
    }

    fn rotations_in_scope(&self) -> impl Iterator<Item = (State, &Rotation)> {
        self.rotations().filter(|(_, rotation)| {
            self.scope.cluster.is_none()
                || rotation.header.scope.all_triggers().any(|own| own.cluster == self.scope.cluster)
                || rotation.targets().iter().any(|target| self.covers_service(&target.service))
        })
    }

    fn covers_service(&self, service: &ServiceRef) -> bool {
        self.covers_cluster(Some(&service.cluster))
    }

    /// Finds rotations that are unfinished, have overdue trash, or cannot be read.
    pub(super) fn find_rotations_needing_attention(&self) -> Vec<Finding> {
        let now = self.context.clock.now();
        let mut findings = Vec::new();
        for (state, rotation) in self.rotations_in_scope() {
            let id = rotation.id();
            let title = rotation.header.scope.title();
            if !state.is_finished() {
                let fix = if state.is_in_progress() {
                    FixCommand::ShowStatus { rotation_id: id.into() }
                } else {
                    FixCommand::Resume { rotation_id: id.into() }
                };
                findings.push(Finding {
                    kind: FindingKind::UnfinishedRotation,
                    // A rotation in progress has an operator, and step 5 may be left for later.
                    needs_action: !state.is_in_progress() && state != State::AwaitingDeletion,
                    subject: id.into(),
                    detail: format!(
                        "The rotation of {title} has been {} for {}.",
                        state.as_str(),
                        format_age(rotation.changed_at(), now)
                    ),
                    fix,
                });
            }
            if rotation.has_overdue_trash(now) {
                findings.push(Finding {
                    kind: FindingKind::OldTrash,
                    needs_action: false,
                    subject: id.into(),
                    detail: format!(
                        "The rotation of {title} has {} in the trash, past the retention period.",
                        count(rotation.in_trash().len(), "value")
                    ),
                    fix: FixCommand::PurgeTrash { rotation_id: id.into() },
                });
            }
        }
        for journal in &self.journals {
            if let Err(problem) = &journal.rotation {
                let cause = problem.cause.as_deref().unwrap_or_default();
                findings.push(Finding {
                    kind: FindingKind::UnfinishedRotation,
                    needs_action: true,
                    subject: journal.id.clone(),
                    detail: format!("Its journal cannot be read: {cause}."),
                    fix: FixCommand::ShowStatus { rotation_id: journal.id.clone() },
                });
            }
        }
        findings
    }

    /// Finds services that use an old secret again after a rotation verified its replacement.
    pub(super) fn find_drift(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (state, rotation) in self.rotations_in_scope() {
            if !matches!(state, State::Done | State::AwaitingDeletion) {
                continue;
            }
            for target in rotation.targets() {
                if self.covers_service(&target.service) {
                    findings.extend(self.drift_of_service(rotation, target));
                }
            }
        }
        findings
    }

    fn drift_of_service(&self, rotation: &Rotation, target: &TargetService) -> Option<Finding> {
        let service = &target.service;
        let mut old_names = Vec::new();
        let mut references = Vec::new();
        let mut is_emergency = false;
        for change in rotation.header.scope.changes_for(&target.revision) {
            if change.is_in_place() || self.later_rotation_uses_old_secret(rotation, change) {
                continue;
            }
            for mention in self.references_to_old_secret(service, change) {
                old_names.push(&mention.name);
                is_emergency |= self.state_of(mention).and_then(SecretState::absence).is_some();
                if let Some(variable) = &mention.variable {
                    references.push((variable.clone(), change.new.clone()));
                }
            }
        }
        if old_names.is_empty() {
            return None;
        }
        Some(Finding {
            kind: FindingKind::Drift,
            needs_action: true,
            subject: service.to_string(),
            detail: format!(
                "It uses {} again, which rotation {} replaced. Also correct the code that \
                 deploys it.",
                list(old_names),
                rotation.id()
            ),
            fix: FixCommand::UpdateReferences {
                service: service.clone(),
                references,
                is_emergency,
            },
        })
    }

    /// Returns the references of the current deployment of `service` that `change` had replaced.
    fn references_to_old_secret<'a>(
        &'a self,
        service: &'a ServiceRef,
        change: &'a SecretChange,
    ) -> impl Iterator<Item = &'a Arc<SecretMention>> {
        self.workloads()
            .filter(move |(reader, _)| {
                reader.service() == Some(service) && !reader.is_being_replaced
            })
            .flat_map(|(_, mentions)| &mentions.secrets)
            .filter(|mention| Some(&mention.name) == change.old.as_ref())
            .filter(|mention| change.variable.is_none() || change.variable == mention.variable)
    }

    /// Returns whether a rotation after `rotation` deliberately switched to the old secret of
    /// `change`. Using that secret is then not drift.
    fn later_rotation_uses_old_secret(&self, rotation: &Rotation, change: &SecretChange) -> bool {
        let Some(old) = &change.old else { return false };
        self.rotations()
            .take_while(|(_, other)| other.id() != rotation.id())
            .filter(|(state, _)| *state != State::RolledBack)
            .any(|(_, later)| later.header.scope.required_secrets().any(|name| name == old))
    }
}
