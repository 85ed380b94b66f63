//! Translates the fixes that an audit suggests into command-line arguments.

use std::collections::BTreeSet;

use crate::domain::SecretName;
use crate::query::FixCommand;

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
        FixCommand::ListReaders { names } => {
            let mut arguments = to_strings(&["readers"]);
            arguments.extend(names.iter().map(SecretName::to_string));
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
