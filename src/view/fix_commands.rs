//! Translates the fixes that an audit or a refusal suggests into command-line arguments.

use std::collections::BTreeSet;
use std::error::Error;

use super::CommandBuilder;
use crate::domain::text::shell_quote;
use crate::domain::{Problem, SecretName};
use crate::iac::{UnpairedSecret, UnpairedSecrets};
use crate::plan::UnsupportedSecret;
use crate::query::FixCommand;

/// The most new names that are suggested for one secret.
const MAX_CHOICES: usize = 4;

impl CommandBuilder {
    /// Returns `problem` with the commands or flags that settle it, if it is of a kind whose advice
    /// depends on the names of resources.
    pub fn complete_advice(&self, problem: Problem) -> Problem {
        self.add_pairing_flags(self.add_redeployments(problem))
    }

    /// Adds the flags that say what replaces each secret, if a plan does not show that.
    fn add_pairing_flags(&self, problem: Problem) -> Problem {
        let refusal = problem.source().and_then(|source| source.downcast_ref::<UnpairedSecrets>());
        let Some(UnpairedSecrets(secrets)) = refusal else { return problem };
        let command = self.line(["run", "--from-plan", "FILE"]);
        let mut lines = vec![format!("Add one choice from each line to `{command}`:")];
        for UnpairedSecret { old, candidates, variables } in secrets {
            let renames = candidates.iter().take(MAX_CHOICES);
            let mut choices: Vec<_> = renames.map(|new| format!("--rename {old}={new}")).collect();
            if candidates.is_empty() {
                choices.push(format!("--use-existing --rename {old}=NEW"));
            }
            let flags = variables.iter().map(|name| format!("--remove {}", shell_quote(name)));
            choices.push(Vec::from_iter(flags).join(" "));
            choices.retain(|choice| !choice.is_empty());
            lines.push(choices.join("  or  "));
        }
        problem.next(lines.join("\n"))
    }

    /// Returns `problem` with the commands that redeploy its services added to its advice, if it
    /// refuses to rotate a secret that something else is in charge of.
    fn add_redeployments(&self, problem: Problem) -> Problem {
        let refusal =
            problem.source().and_then(|source| source.downcast_ref::<UnsupportedSecret>());
        let Some(UnsupportedSecret { account, services, .. }) = refusal else { return problem };
        let mut lines: Vec<_> = problem.next.iter().cloned().collect();
        for target in services {
            let fix = match target.group {
                Some(_) => FixCommand::CreateCodeDeployDeployment,
                None => FixCommand::ForceNewDeployment { service: target.service.clone() },
            };
            let command = self.for_fix(&fix, account);
            lines.push(format!("To redeploy {}, run: {command}", target.service));
        }
        problem.next(lines.join("\n"))
    }
}

/// The program that carries out a fix, and its arguments.
pub enum FixArguments {
    /// The arguments of `changeover`.
    Changeover(Vec<String>),
    /// The arguments of the AWS CLI.
    Aws(Vec<String>),
}

/// Returns the command that carries out `fix`, without the flags that choose the account, region
/// and state store. Words in capitals are placeholders for the operator to fill in.
pub fn fix_arguments(fix: &FixCommand) -> FixArguments {
    match fix {
        FixCommand::ShowStatus { rotation_id } => changeover(&["status", rotation_id]),
        FixCommand::Resume { rotation_id } => changeover(&["resume", rotation_id]),
        FixCommand::DeleteOldSecrets { rotation_id } => {
            changeover(&["resume", rotation_id, "--no-retain"])
        }
        FixCommand::RestoreDeletedSecrets { rotation_id } => {
            changeover(&["rollback", rotation_id, "--to", "delete"])
        }
        FixCommand::PurgeTrash { rotation_id } => changeover(&["purge", rotation_id]),
        FixCommand::UpdateReferences { service, references, is_emergency } => {
            let mut arguments = to_strings(&["run", "--service", &service.to_string()]);
            if *is_emergency {
                arguments.push("--emergency".into());
            }
            for (variable, name) in references {
                arguments.push(format!("--refer={variable}={name}"));
            }
            FixArguments::Changeover(arguments)
        }
        FixCommand::ReplaceMissingSecrets { service, variables } => {
            let mut arguments =
                to_strings(&["run", "--service", &service.to_string(), "--emergency"]);
            let set_flags: BTreeSet<_> =
                variables.iter().map(|variable| format!("--set={variable}=prompt")).collect();
            arguments.extend(set_flags);
            FixArguments::Changeover(arguments)
        }
        FixCommand::MoveToSecret { service, variable } => {
            let setting = format!("{variable}=environment");
            changeover(&["run", "--service", &service.to_string(), "--set", &setting])
        }
        FixCommand::Rotate { name } => changeover(&["rotate", name.as_str(), "--value", "prompt"]),
        FixCommand::ListReaders { secrets } => {
            let mut arguments = to_strings(&["readers"]);
            arguments.extend(secrets.iter().cloned());
            FixArguments::Changeover(arguments)
        }
        FixCommand::Sweep { name } => changeover(&["sweep", name.as_str()]),
        FixCommand::PrintIamPolicy => changeover(&["iam-policy"]),

        FixCommand::CreateParameter { name } => {
            let name = name.as_ref().map_or("NAME", SecretName::as_str);
            aws(&[
                "ssm",
                "put-parameter",
                "--name",
                name,
                "--type",
                "SecureString",
                "--value",
                "file://VALUE",
            ])
        }
        FixCommand::DeleteParameter { name } => {
            aws(&["ssm", "delete-parameter", "--name", name.as_str()])
        }
        FixCommand::DeleteSecret { name } => {
            aws(&["secretsmanager", "delete-secret", "--secret-id", name.without_prefix()])
        }
        FixCommand::RestoreSecret { name } => {
            aws(&["secretsmanager", "restore-secret", "--secret-id", name.without_prefix()])
        }
        FixCommand::ListVersions { name } if name.is_in_ssm() => aws(&[
            "ssm",
            "get-parameter-history",
            "--name",
            name.as_str(),
            "--query",
            "Parameters[].[Version,Labels]",
        ]),
        FixCommand::ListVersions { name } => aws(&[
            "secretsmanager",
            "list-secret-version-ids",
            "--secret-id",
            name.without_prefix(),
        ]),
        FixCommand::DescribeSecret { address } if address.name.is_in_ssm() => aws(&[
            "ssm",
            "get-parameter",
            "--name",
            &address.arn(),
            "--query",
            "Parameter.LastModifiedDate",
        ]),
        FixCommand::DescribeSecret { address } => {
            aws(&["secretsmanager", "describe-secret", "--secret-id", &address.arn()])
        }
        FixCommand::DeregisterRevision { revision } => {
            aws(&["ecs", "deregister-task-definition", "--task-definition", revision.short()])
        }
        FixCommand::ForceNewDeployment { service } => aws(&[
            "ecs",
            "update-service",
            "--cluster",
            &service.cluster,
            "--service",
            &service.name,
            "--force-new-deployment",
        ]),
        FixCommand::CreateCodeDeployDeployment => {
            aws(&["deploy", "create-deployment", "--cli-input-json", "file://DEPLOYMENT"])
        }
        FixCommand::InRegion { fix, .. } => fix_arguments(fix),
    }
}

fn changeover(arguments: &[&str]) -> FixArguments {
    FixArguments::Changeover(to_strings(arguments))
}

fn aws(arguments: &[&str]) -> FixArguments {
    FixArguments::Aws(to_strings(arguments))
}

fn to_strings(arguments: &[&str]) -> Vec<String> {
    arguments.iter().map(|&argument| argument.into()).collect()
}
