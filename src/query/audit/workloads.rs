//! Audit findings about workloads: the services, triggers and anything else that can start a task.

use std::collections::BTreeSet;

use super::{Auditor, Finding, FindingKind, FixCommand};
use crate::domain::text::{count, list_all};
use crate::domain::{Mentions, Reader, ReaderKind, SecretMention, SecretName};
use crate::machine::{Effect, Rotation, Step};
use crate::query::inspect::count_stale_tasks;

impl Auditor<'_> {
    /// Finds references to secrets that do not exist.
    pub(super) fn find_missing_secrets(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (reader, mentions) in self.workloads() {
            // As far as is known, nothing will start another task from a standalone task, or from
            // a task definition that has no service.
            let starts_tasks =
                !matches!(reader.kind, ReaderKind::Family(_) | ReaderKind::Task { .. });
            let mut reported = BTreeSet::new();
            for mention in &mentions.secrets {
                if !self.is_broken(mention) || !reported.insert(&mention.name) {
                    continue;
                }
                let cause = if self.secrets.is_missing(&mention.name) {
                    "It does not exist"
                } else {
                    "It was deleted and created again with a new ARN"
                };
                findings.push(Finding {
                    kind: FindingKind::MissingSecret,
                    needs_action: starts_tasks,
                    subject: mention.name.to_string(),
                    detail: format!("{cause}, so {reader} cannot start a task."),
                    fix: self.fix_for_missing_secret(reader, mention, mentions),
                });
            }
        }
        findings
    }

    /// Returns whether `mention` refers to a secret that does not exist, or to an outdated ARN.
    fn is_broken(&self, mention: &SecretMention) -> bool {
        self.secrets.is_missing(&mention.name) || self.secrets.is_recreated(mention.alias.as_ref())
    }

    fn fix_for_missing_secret(
        &self,
        reader: &Reader,
        missing: &SecretMention,
        all_mentions: &Mentions,
    ) -> FixCommand {
        let name = missing.name.clone();
        if let Some((_, rotation)) =
            self.rotations().find(|(_, rotation)| can_restore(rotation, &name))
        {
            return FixCommand::RestoreDeletedSecrets { rotation_id: rotation.id().into() };
        }
        if !name.is_in_ssm() && self.secrets.is_missing(&name) {
            return FixCommand::RestoreSecret { name };
        }
        if let Some(service) = reader.service()
            && missing.variable.is_some()
        {
            // No task starts until all of the service's secrets exist, so one fix covers them all.
            let variables = all_mentions
                .secrets
                .iter()
                .filter(|mention| self.is_broken(mention))
                .filter_map(|mention| mention.variable.clone())
                .collect();
            return FixCommand::ReplaceMissingSecrets { service: service.clone(), variables };
        }
        if name.is_in_ssm() {
            FixCommand::CreateParameter { name: Some(name) }
        } else {
            FixCommand::ListReaders { names: vec![name] }
        }
    }

    /// Finds services with tasks that started before one of their secrets last changed.
    pub(super) fn find_stale_tasks(&self) -> Vec<Finding> {
        self.workloads()
            .filter(|(reader, _)| !reader.is_being_replaced)
            .filter_map(|(reader, mentions)| self.stale_tasks_finding(reader, mentions))
            .collect()
    }

    fn stale_tasks_finding(&self, reader: &Reader, mentions: &Mentions) -> Option<Finding> {
        let service = reader.service()?;
        let all_tasks = self.inventory.tasks.get(service)?;
        let tasks =
            all_tasks.iter().filter(|task| Some(&task.revision) == reader.revision.as_ref());

        let mut changed_secrets = BTreeSet::new();
        let mut most_stale_tasks = 0;
        for mention in &mentions.secrets {
            if mention.pinned || self.is_broken(mention) {
                continue;
            }
            let Some(listing) = self.secrets.listed.get(&mention.name) else { continue };
            let stale_tasks = count_stale_tasks(tasks.clone(), listing);
            if stale_tasks > 0 {
                changed_secrets.insert(&mention.name);
                most_stale_tasks = most_stale_tasks.max(stale_tasks);
            }
        }
        if changed_secrets.is_empty() {
            return None;
        }

        let fix = if self.inventory.code_deploy_services.contains(service) {
            FixCommand::CreateCodeDeployDeployment
        } else {
            FixCommand::ForceNewDeployment { service: service.clone() }
        };
        Some(Finding {
            kind: FindingKind::StaleTasks,
            needs_action: true,
            subject: service.to_string(),
            detail: format!(
                "{} started before the last change to {}.",
                count(most_stale_tasks, "running task"),
                list_all(changed_secrets)
            ),
            fix,
        })
    }

    /// Finds plain-text environment variables that look like secrets.
    pub(super) fn find_plain_text_secrets(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (reader, mentions) in self.workloads().filter(|(reader, _)| !reader.is_being_replaced) {
            for variable in &mentions.plain_secrets {
                let fix = match reader.service() {
                    Some(service) => FixCommand::MoveToSecret {
                        service: service.clone(),
                        variable: variable.clone(),
                    },
                    None => FixCommand::CreateParameter { name: None },
                };
                findings.push(Finding {
                    kind: FindingKind::PlainTextSecret,
                    needs_action: false,
                    subject: variable.clone(),
                    detail: format!("It looks like a secret, but {reader} sets it in plain text."),
                    fix,
                });
            }
        }
        findings
    }
}

/// Returns whether `rotation` deleted the secret `name`, and can still restore it.
fn can_restore(rotation: &Rotation, name: &SecretName) -> bool {
    let tombstone = rotation.active_effect(&Step::Delete.secret(name)).and_then(Effect::tombstone);
    tombstone
        .is_some_and(|tombstone| tombstone.survivor.is_some() || tombstone.recoverable.is_some())
}
