//! Audit findings about orphans, and about secrets that nothing uses. Secrets are in no cluster, so
//! an audit of one cluster reports these too.

use std::collections::{BTreeMap, BTreeSet};

use super::references::unchecked_finding;
use super::{Auditor, Finding, FindingKind, FixCommand};
use crate::aws::{AwsError, SecretFilter};
use crate::domain::text::{count, list};
use crate::domain::{
    Metadata, Problem, SecretListing, SecretName, SecretReaders, TRASH_DESCRIPTION_PREFIX,
    UnsupportedReason,
};
use crate::query::Unchecked;
use crate::query::orphans::{KeepReason, Orphan, find_orphans, find_rotation_needing};

impl Auditor<'_> {
    /// Finds orphans, and secrets under the audited paths that have no reader.
    pub(super) async fn find_unused_secrets(&self) -> Result<Vec<Finding>, Problem> {
        let search = find_orphans(self.context, &self.inventory, &self.journals).await?;
        let mut findings: Vec<_> =
            search.orphans.iter().filter_map(unused_orphan_finding).collect();
        if let Some(denial) = &search.secrets_manager_denial {
            findings.push(Finding {
                kind: FindingKind::NotChecked,
                needs_action: false,
                subject: "Secrets Manager".into(),
                detail: format!("It could not be searched for orphans: {}.", denial.short_reason()),
                fix: FixCommand::PrintIamPolicy,
            });
        }
        findings.extend(used_orphan_findings(&search.orphans));

        let mut denied = search.denied;
        let mut listings = BTreeMap::new();
        for path in &self.scope.paths {
            let lookup = self.context.look_up_matching(SecretFilter::UnderPath(path)).await?;
            listings.extend(lookup.listed);
            denied.extend(lookup.denied);
        }
        for orphan in &search.orphans {
            listings.remove(&orphan.name);
        }
        findings.extend(self.denial_findings(denied));
        findings.extend(self.find_secrets_without_readers(listings).await?);
        Ok(findings)
    }

    /// Returns a finding for each permission that is missing for some secrets. A secret that is
    /// referenced, and has been reported for that reason, is left out.
    fn denial_findings(&self, mut denied: BTreeMap<SecretName, AwsError>) -> Vec<Finding> {
        for state in self.states.values() {
            if state.unchecked().is_some() && state.address.account == *self.context.account() {
                denied.remove(&state.address.name);
            }
        }
        let mut by_reason: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (name, error) in &denied {
            by_reason.entry(Unchecked::from(error)).or_default().insert(name.to_string());
        }
        by_reason.iter().map(|(reason, names)| unchecked_finding(names, reason)).collect()
    }

    /// Finds those of `listings` that have no reader. The trash needs none, and a secret that an
    /// AWS service manages is used by that service.
    async fn find_secrets_without_readers(
        &self,
        mut listings: BTreeMap<SecretName, SecretListing>,
    ) -> Result<Vec<Finding>, Problem> {
        listings.retain(|_, SecretListing { metadata, .. }| {
            let description = metadata.description.as_deref().unwrap_or_default();
            !description.starts_with(TRASH_DESCRIPTION_PREFIX)
                && !matches!(metadata.unsupported_reason, Some(UnsupportedReason::ManagedBy(_)))
        });
        let names: Vec<_> = listings.keys().cloned().collect();
        let read_window = self.context.defaults.cleanup.read_window;
        let search = self.context.find_readers_in(&self.inventory, &names, read_window).await?;
        let findings = search
            .secrets
            .into_iter()
            .zip(listings.values())
            .filter(|(secret, _)| secret.readers.is_empty())
            .map(|(secret, listing)| self.no_readers_finding(secret, &listing.metadata));
        Ok(findings.collect())
    }

    fn no_readers_finding(&self, secret: SecretReaders, metadata: &Metadata) -> Finding {
        const NO_READER: &str = "No reader was found, but application code may still read it.";

        let name = secret.name;
        let subject = name.to_string();
        let finding = |detail, fix| Finding {
            kind: FindingKind::NoReaders,
            needs_action: false,
            subject,
            detail,
            fix,
        };
        if let Some(rotation) = find_rotation_needing(&name, self.context.account(), &self.journals)
        {
            let id = rotation.id();
            finding(
                format!("Rotation {id} replaced it, and needs it to roll back."),
                FixCommand::DeleteOldSecrets { rotation_id: id.into() },
            )
        } else if !secret.hints.is_empty() {
            finding(
                format!(
                    "No task definition references it, but {} mentions it.",
                    list(secret.hints)
                ),
                FixCommand::ListReaders { secrets: vec![name.to_string()] },
            )
        } else if metadata.unsupported_reason == Some(UnsupportedReason::Replicated) {
            finding(
                format!("{NO_READER} It is replicated, and its replicas may have readers."),
                FixCommand::ListReaders { secrets: vec![name.to_string()] },
            )
        } else if name.is_in_ssm() {
            finding(
                format!("{NO_READER} Deleting it manually cannot be undone."),
                FixCommand::DeleteParameter { name },
            )
        } else {
            finding(NO_READER.into(), FixCommand::DeleteSecret { name })
        }
    }
}

/// Returns the finding for an orphan, or `None` if the orphan is in use.
fn unused_orphan_finding(orphan: &Orphan) -> Option<Finding> {
    let name = orphan.name.clone();
    let rotation_id = &orphan.rotation_id;
    let fix = match &orphan.keep_reason {
        None => FixCommand::Sweep { name },
        Some(KeepReason::UsedByNewerRevision(revision)) => {
            FixCommand::DeregisterRevision { revision: revision.clone() }
        }
        Some(KeepReason::TooRecent | KeepReason::Unsupported(_)) => {
            FixCommand::ListReaders { secrets: vec![name.to_string()] }
        }
        Some(KeepReason::Trash) => FixCommand::PurgeTrash { rotation_id: rotation_id.clone() },
        Some(KeepReason::InUse(_)) => return None,
    };
    let status = match &orphan.keep_reason {
        Some(reason) => reason.to_string(),
        None => "no reader was found".into(),
    };
    Some(Finding {
        kind: FindingKind::Orphan,
        needs_action: matches!(orphan.keep_reason, None | Some(KeepReason::UsedByNewerRevision(_))),
        subject: orphan.name.to_string(),
        detail: format!(
            "It was created by rotation {rotation_id}, which is not in this state store; {status}."
        ),
        fix,
    })
}

/// Returns one finding for each rotation that created orphans which are in use.
fn used_orphan_findings(orphans: &[Orphan]) -> Vec<Finding> {
    let mut names_by_rotation: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for orphan in orphans {
        if let Some(KeepReason::InUse(_)) = orphan.keep_reason {
            names_by_rotation.entry(&orphan.rotation_id).or_default().push(orphan.name.to_string());
        }
    }
    let mut findings = Vec::new();
    for (rotation_id, names) in names_by_rotation {
        findings.push(Finding {
            kind: FindingKind::Orphan,
            needs_action: false,
            subject: rotation_id.clone(),
            detail: format!(
                "This rotation is not in this state store. It left {} in use: {}.",
                count(names.len(), "secret"),
                list(&names)
            ),
            fix: FixCommand::ListReaders { secrets: names },
        });
    }
    findings
}
