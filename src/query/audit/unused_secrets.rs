//! Audit findings about orphans, and about secrets that nothing uses. Secrets are in no cluster, so
//! an audit of one cluster reports these too.

use std::collections::{BTreeMap, BTreeSet};

use super::{Auditor, Finding, FindingKind, FixCommand};
use crate::aws::SecretFilter;
use crate::domain::text::{count, list};
use crate::domain::{Problem, SecretName, SecretReaders, TRASH_DESCRIPTION_PREFIX};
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

        let reported = search.orphans.iter().map(|orphan| &orphan.name).collect();
        findings.extend(self.find_secrets_without_readers(&reported).await?);
        Ok(findings)
    }

    /// Finds the secrets under the audited paths that have no reader, apart from the trash and
    /// those that are already `reported`.
    async fn find_secrets_without_readers(
        &self,
        reported: &BTreeSet<&SecretName>,
    ) -> Result<Vec<Finding>, Problem> {
        let mut listings = BTreeMap::new();
        for path in &self.scope.paths {
            listings.extend(self.context.aws.secrets.list(SecretFilter::UnderPath(path)).await?);
        }
        listings.retain(|name, listing| {
            let description = listing.metadata.description.as_deref().unwrap_or_default();
            !reported.contains(name) && !description.starts_with(TRASH_DESCRIPTION_PREFIX)
        });
        let names: Vec<_> = listings.into_keys().collect();
        let search = self.context.find_readers_in(&self.inventory, &names).await?;
        let without_readers = search.secrets.into_iter().filter(|secret| secret.readers.is_empty());
        Ok(without_readers.map(|secret| self.no_readers_finding(secret)).collect())
    }

    fn no_readers_finding(&self, secret: SecretReaders) -> Finding {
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
                FixCommand::ListReaders { names: vec![name] },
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
        Some(KeepReason::TooRecent) => FixCommand::ListReaders { names: vec![name] },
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
            names_by_rotation.entry(&orphan.rotation_id).or_default().push(orphan.name.clone());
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
            fix: FixCommand::ListReaders { names },
        });
    }
    findings
}
