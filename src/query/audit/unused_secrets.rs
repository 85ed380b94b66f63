//! Findings about parameters that belong to nothing. They are in no cluster, so every audit has them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Auditor, Finding, FixCommand};
use crate::aws::SecretFilter;
use crate::domain::text::{count, list};
use crate::domain::{Problem, SecretName, SecretReaders, TRASH_OF};
use crate::query::orphans::{KeepReason, Orphan};

impl Auditor<'_> {
    pub(super) async fn strays(&self) -> Result<Vec<Finding>, Problem> {
        let (orphans, denial) = self.context.orphans(&self.census, &self.entries).await?;
        let mut findings: Vec<_> = orphans.iter().filter_map(orphan_finding).collect();
        findings.extend(denial.map(|why| Finding {
            kind: "unchecked",
            needs_action: false,
            subject: "Secrets Manager".into(),
            detail: format!("Orphans there were not looked for: {why}."),
            mend: FixCommand::changeover(&["iam-policy"]),
        }));

        let mut in_use: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for orphan in orphans.iter().filter(|it| matches!(it.keep, Some(KeepReason::Read(_)))) {
            in_use.entry(&orphan.rotation).or_default().push(orphan.name.to_string());
        }
        findings.extend(in_use.into_iter().map(|(rotation, names)| Finding {
            kind: "orphan",
            needs_action: false,
            subject: rotation.clone(),
            detail: format!(
                "No journal here knows this rotation, which made {} in use: {}.",
                count(names.len(), "parameter"),
                list(&names)
            ),
            mend: FixCommand::Changeover(["readers".into()].into_iter().chain(names).collect()),
        }));

        let reported = orphans.iter().map(|orphan| &orphan.name).collect();
        findings.extend(self.unread(&reported).await?);
        Ok(findings)
    }

    async fn unread(&self, reported: &BTreeSet<&SecretName>) -> Result<Vec<Finding>, Problem> {
        let mut listed = BTreeMap::new();
        for path in &self.scope.paths {
            listed.extend(self.context.aws.secrets.list(SecretFilter::Under(path)).await?);
        }
        listed.retain(|name, listing| {
            let description = listing.metadata.description.as_deref().unwrap_or_default();
            !reported.contains(name) && !description.starts_with(TRASH_OF)
        });
        let evidence =
            self.context.evidence(&self.census, &Vec::from_iter(listed.into_keys())).await?;
        let finding = |SecretReaders { name, hints, .. }| {
            let (detail, mend) = match self.context.claimant(&self.entries, &name) {
                Some(by) => (
                    format!("Rotation {} replaced it, and needs it to go back.", by.id()),
                    FixCommand::changeover(&["resume", by.id(), "--no-retain"]),
                ),
                None if hints.is_empty() && !name.is_in_ssm() => (
                    "Nothing is seen to read it, but code may.".into(),
                    FixCommand::aws(&[
                        "secretsmanager",
                        "delete-secret",
                        "--secret-id",
                        name.bare(),
                    ]),
                ),
                None if hints.is_empty() => (
                    "Nothing is seen to read it, but code may. Deleting it by hand has no undo."
                        .into(),
                    FixCommand::aws(&["ssm", "delete-parameter", "--name", name.as_str()]),
                ),
                None => (
                    format!("No task definition refers to it, but {} hints at it.", list(hints)),
                    FixCommand::changeover(&["readers", name.as_str()]),
                ),
            };
            Finding { kind: "unread", needs_action: false, subject: name.to_string(), detail, mend }
        };
        Ok(evidence
            .parameters
            .into_iter()
            .filter(|it| it.readers.is_empty())
            .map(finding)
            .collect())
    }
}

fn orphan_finding(Orphan { name, rotation, keep }: &Orphan) -> Option<Finding> {
    let (needs_action, mend) = match keep {
        None => (true, FixCommand::changeover(&["sweep", name.as_str()])),
        Some(KeepReason::Registered(revision)) => (
            true,
            FixCommand::aws(&[
                "ecs",
                "deregister-task-definition",
                "--task-definition",
                revision.short(),
            ]),
        ),
        Some(KeepReason::Young) => (false, FixCommand::changeover(&["readers", name.as_str()])),
        Some(KeepReason::Trash) => (false, FixCommand::changeover(&["purge", rotation])),
        Some(KeepReason::Read(_)) => return None,
    };
    let state = keep.as_ref().map_or("nothing is seen to read it".into(), KeepReason::reason);
    let detail = format!("Rotation {rotation} made it, and no journal here knows that; {state}.");
    Some(Finding { kind: "orphan", needs_action, subject: name.to_string(), detail, mend })
}
