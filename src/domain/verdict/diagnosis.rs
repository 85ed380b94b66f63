//! Turns ECS's stop reasons into a cause and a fix. The wording of a reason only ever chooses the
//! advice, so one that is not recognised is passed on as it is.

use regex_lite::Regex;
use serde_json::{Value, json};

use super::task_failure::{TaskFailure, crashed_container};
use crate::domain::{Mask, Task};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub cause: String,
    pub fix: String,
    /// The task and container whose log would tell more.
    pub log_of: Option<(String, String)>,
}

/// The tasks' execution role, and the ARNs of the new parameters that it has to read.
#[derive(Clone, Debug, Default)]
pub struct ExecutionRole {
    pub arn: Option<String>,
    pub reads: Vec<String>,
}

impl ExecutionRole {
    pub fn name(&self) -> String {
        let name = self.arn.as_deref().and_then(|arn| arn.rsplit('/').next());
        name.map_or("the execution role".into(), |name| format!("role {name}"))
    }

    /// The policy statement that would allow `action`, which was denied on one resource.
    pub fn statement(&self, action: &str, denied: &str) -> String {
        let resource = self.resource_for(denied);
        let text =
            format!("{:#}", json!({"Effect": "Allow", "Action": action, "Resource": resource}));
        // With spaces, a narrow screen breaks it between words and not inside the ARN.
        Vec::from_iter(text.split_whitespace()).join(" ")
    }

    /// ECS names only the first parameter that was denied, but a fix has to cover them all.
    fn resource_for(&self, denied: &str) -> Value {
        let path = denied
            .rsplit_once('/')
            .map(|(path, _)| format!("{path}/"))
            .filter(|path| !path.ends_with(":parameter/"));
        match path {
            _ if self.reads.len() < 2 || self.reads.iter().all(|arn| arn != denied) => {
                denied.into()
            }
            Some(path) if self.reads.iter().all(|arn| arn.starts_with(&path)) => {
                format!("{path}*").into()
            }
            _ => self.reads.clone().into(),
        }
    }
}

impl Diagnosis {
    pub(super) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), log_of: None }
    }

    /// Why `task` went wrong, if it did.
    pub fn of(task: &Task, role: &ExecutionRole, mask: &Mask) -> Option<Self> {
        let reason = task.stop_reason.as_deref().unwrap_or("ECS gave no reason");
        let with_log = |diagnosis, container: Option<&str>| Self {
            log_of: container.map(|name| (task.id.clone(), name.to_owned())),
            ..diagnosis
        };
        let first = task.containers.first().map(|container| container.name.as_str());
        Some(match TaskFailure::of(task)? {
            TaskFailure::FailedToStart => Self::of_start(reason, role, mask),
            TaskFailure::Crashed => {
                let container = crashed_container(task).or(task.containers.first());
                let name = container.map(|container| container.name.as_str());
                let why = container.and_then(|it| it.reason.as_deref()).unwrap_or_default();
                let code = container.and_then(|container| container.exit_code);
                with_log(Self::of_exit(name.unwrap_or("?"), code, why, mask), name)
            }
            TaskFailure::FailedHealthCheck => {
                with_log(Self::new("the container's health check fails", DOUBT_THE_VALUES), first)
            }
            TaskFailure::FailedTargetCheck => with_log(
                Self::new("the load balancer's health check fails", DOUBT_THE_VALUES),
                first,
            ),
        })
    }

    fn of_start(reason: &str, role: &ExecutionRole, mask: &Mask) -> Self {
        if let Some([names]) = capture(r"invalid (?:ssm )?parameters: ([\w./:, -]+)", reason) {
            Self::new(
                format!("parameter {} does not exist", names.trim()),
                "Create it, or take it out of the task definition.",
            )
        } else if let Some([action, arn]) =
            capture(r"perform: ([\w-]+:\w+) on resource: (arn:[\w./:+=@-]+)", reason)
        {
            let statement = role.statement(action, arn);
            let also = if action.starts_with("kms:") {
                " The key's policy must allow it too."
            } else {
                ""
            };
            Self::new(
                format!("{} lacks {action} on {arn}", role.name()),
                format!("Add this statement to its policy: {statement}{also}"),
            )
        } else if reason.contains("connection issue") && reason.contains("Systems Manager") {
            Self::new(
                "the task has no route to SSM",
                "Give its subnets a NAT gateway or an SSM VPC endpoint, and allow port 443 out.",
            )
        } else if let Some([key]) = capture(r"did not contain json key (\S+)", reason) {
            Self::new(
                format!("a secret has no JSON key {key}"),
                "Add the key, or correct the reference.",
            )
        } else if reason.contains("Secrets Manager can't find")
            || reason.contains("marked for deletion")
        {
            let arn = capture(r"(arn:\S+:secret:[\w/+=.@-]+)", reason)
                .map_or("that it names", |[arn]| arn);
            Self::new(
                format!("secret {arn} is missing or deleted"),
                "Restore it, or take it out of the task definition.",
            )
        } else if reason.contains("connection issue") && reason.contains("Secrets Manager") {
            Self::new(
                "the task has no route to Secrets Manager",
                "Give its subnets a NAT gateway or a VPC endpoint for it, and allow port 443 out.",
            )
        } else if reason.contains("CannotPullContainer") {
            Self::new(
                format!("the image cannot be pulled: {}", mask.apply(reason)),
                "Check that the tag still exists, and that the role and the network reach it.",
            )
        } else {
            Self::new(mask.apply(reason), "Mend what ECS names, then try again.")
        }
    }

    fn of_exit(container: &str, code: Option<i32>, reason: &str, mask: &Mask) -> Self {
        match code {
            _ if reason.contains("OutOfMemory") => Self::new(
                format!("container {container} ran out of memory"),
                "Raise its memory limit in the task definition, or find what grew.",
            ),
            Some(code) => Self::new(
                format!("container {container} exited with code {code}"),
                DOUBT_THE_VALUES,
            ),
            None => Self::new(
                format!("container {container} stopped: {}", mask.apply(reason)),
                DOUBT_THE_VALUES,
            ),
        }
    }
}

pub(super) const DOUBT_THE_VALUES: &str =
    "Read the task's log. If a value changed, check that the system behind it accepts the new one.";

fn capture<'t, const N: usize>(pattern: &str, text: &'t str) -> Option<[&'t str; N]> {
    Some(Regex::new(pattern).ok()?.captures(text)?.extract().1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_start_failure_names_its_cause() {
        let arn = "arn:aws:ssm:eu-west-1:123456789012:parameter/new/db";
        let denied = format!(
            "AccessDeniedException: User: arn:aws:sts::1:assumed-role/exec/t is not authorized to \
             perform: ssm:GetParameters on resource: {arn} because no identity-based policy allows"
        );
        for (reason, cause) in [
            ("time(s): invalid ssm parameters: /a/b", "parameter /a/b does not exist"),
            ("Parameter Store in eu-west-1: invalid parameters: k", "parameter k does not exist"),
            (&denied, &format!("role exec lacks ssm:GetParameters on {arn}")),
            (
                "a connection issue between the task and AWS Systems Manager",
                "the task has no route to SSM",
            ),
            (
                "CannotPullContainerError: x",
                "the image cannot be pulled: CannotPullContainerError: x",
            ),
            ("Something \x1b[2Jnew", "Something �[2Jnew"),
        ] {
            let role = ExecutionRole {
                arn: Some("arn:aws:iam::1:role/path/exec".into()),
                reads: Vec::new(),
            };
            assert_eq!(Diagnosis::of_start(reason, &role, &Mask::default()).cause, cause);
        }
    }

    #[test]
    fn the_statement_covers_every_new_parameter() {
        let covering = |reads: &[&str], denied| {
            ExecutionRole { arn: None, reads: reads.iter().map(|&it| it.into()).collect() }
                .resource_for(denied)
        };
        assert_eq!(
            covering(&[":parameter/new/a", ":parameter/new/b"], ":parameter/new/a"),
            ":parameter/new/*"
        );
        assert_eq!(
            covering(&[":parameter/a", ":parameter/b"], ":parameter/a"),
            json!([":parameter/a", ":parameter/b"])
        );
        assert_eq!(covering(&[":parameter/a", ":parameter/b"], ":key/k"), ":key/k");
    }
}
