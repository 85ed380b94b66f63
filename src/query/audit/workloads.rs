//! Findings about what can start a task.

use std::collections::BTreeSet;

use super::{Auditor, Finding, FixCommand};
use crate::domain::text::{all_of, count};
use crate::domain::{Mentions, Reader, ReaderKind, SecretMention};
use crate::machine::{Effect, Step};
use crate::query::inspect::stale;

impl Auditor<'_> {
    pub(super) fn missing(&self) -> impl Iterator<Item = Finding> {
        self.launchers().flat_map(move |(reader, mentions)| {
            let (mut seen, named) = (BTreeSet::new(), mentions.parameters.iter());
            let gone = named.filter(move |it| self.is_gone(it) && seen.insert(&it.name));
            gone.map(move |mention| Finding {
                kind: "missing",
                // Nothing is known to start a task of these two again.
                needs_action: !matches!(
                    reader.launcher,
                    ReaderKind::Family(_) | ReaderKind::Task { .. }
                ),
                subject: mention.name.to_string(),
                detail: match self.found.is_missing(&mention.name) {
                    true => format!("It does not exist, so {reader} cannot start a task."),
                    false => format!(
                        "It was made again under another ARN, so {reader} cannot start a task."
                    ),
                },
                mend: self.bring_back(reader, mention, mentions),
            })
        })
    }

    fn is_gone(&self, mention: &SecretMention) -> bool {
        self.found.is_missing(&mention.name) || self.found.is_replaced(mention.alias.as_ref())
    }

    fn bring_back(
        &self,
        reader: &Reader,
        SecretMention { name, variable, .. }: &SecretMention,
        all: &Mentions,
    ) -> FixCommand {
        let deleter = self.journals().find(|(_, rotation)| {
            let deletion = rotation.live(&Step::Delete.secret(name));
            deletion
                .and_then(Effect::tombstone)
                .is_some_and(|it| it.survivor.is_some() || it.recoverable.is_some())
        });
        match (deleter, reader.service(), variable) {
            (Some((_, rotation)), ..) => {
                FixCommand::changeover(&["rollback", rotation.id(), "--to", "delete"])
            }
            _ if !name.is_in_ssm() && self.found.is_missing(name) => {
                FixCommand::aws(&["secretsmanager", "restore-secret", "--secret-id", name.bare()])
            }
            // No task starts until every one of them exists.
            (None, Some(service), Some(_)) => {
                let gone = all.parameters.iter().filter(|it| self.is_gone(it));
                let sets =
                    gone.filter_map(|it| Some(format!("--set={}=prompt", it.variable.as_ref()?)));
                let words =
                    ["run", "--service", &service.to_string(), "--emergency"].map(String::from);
                FixCommand::Changeover(words.into_iter().chain(BTreeSet::from_iter(sets)).collect())
            }
            _ if !name.is_in_ssm() => FixCommand::changeover(&["readers", name.as_str()]),
            _ => FixCommand::aws(&[
                "ssm",
                "put-parameter",
                "--name",
                name.as_str(),
                "--type",
                "SecureString",
                "--value",
                "file://VALUE",
            ]),
        }
    }

    pub(super) fn stale(&self) -> impl Iterator<Item = Finding> {
        self.launchers().filter(|(reader, _)| !reader.outgoing).filter_map(|(reader, mentions)| {
            let service = reader.service()?;
            let tasks = self.census.tasks.get(service)?.iter();
            let tasks = tasks.filter(|task| Some(&task.revision) == reader.revision.as_ref());
            let changed =
                mentions.parameters.iter().filter(|it| !it.pinned && !self.is_gone(it)).filter_map(
                    |mention| {
                        let behind = stale(tasks.clone(), self.found.listed.get(&mention.name)?);
                        (behind > 0).then_some((&mention.name, behind))
                    },
                );
            let (names, behind): (BTreeSet<_>, Vec<_>) = changed.unzip();
            Some(Finding {
                kind: "stale",
                needs_action: true,
                subject: service.to_string(),
                detail: format!(
                    "{} started before the last change to {}.",
                    count(behind.into_iter().max()?, "running task"),
                    all_of(names)
                ),
                mend: match self.census.by_code_deploy.contains(service) {
                    true => FixCommand::aws(&[
                        "deploy",
                        "create-deployment",
                        "--cli-input-json",
                        "file://DEPLOYMENT",
                    ]),
                    false => FixCommand::aws(&[
                        "ecs",
                        "update-service",
                        "--cluster",
                        &service.cluster,
                        "--service",
                        &service.name,
                        "--force-new-deployment",
                    ]),
                },
            })
        })
    }

    pub(super) fn plain_text(&self) -> impl Iterator<Item = Finding> {
        let current = self.launchers().filter(|(reader, _)| !reader.outgoing);
        current.flat_map(|(reader, mentions)| {
            mentions.plain_secrets.iter().map(move |variable| Finding {
                kind: "plain-text",
                needs_action: false,
                subject: variable.clone(),
                detail: format!("It looks like a secret, and {reader} has it in its environment."),
                mend: match reader.service() {
                    Some(service) => FixCommand::changeover(&[
                        "run",
                        "--service",
                        &service.to_string(),
                        "--set",
                        &format!("{variable}=environment"),
                    ]),
                    None => FixCommand::aws(&[
                        "ssm",
                        "put-parameter",
                        "--name",
                        "NAME",
                        "--type",
                        "SecureString",
                        "--value",
                        "file://VALUE",
                    ]),
                },
            })
        })
    }
}
