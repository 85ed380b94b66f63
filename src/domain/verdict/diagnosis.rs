//! Turns ECS's stop reasons into a cause and a fix.
//!
//! The wording of a reason is used here only to choose the advice, so a reason that is not
//! recognized is shown as it is.

use std::sync::Arc;

use regex_lite::Regex;
use serde_json::{Value, json};

use super::task_failure::{TaskFailure, clean_exit, crashed_container, is_essential, was_signaled};
use crate::domain::{Container, Health, Mask, Remedy, Task};

/// The advice for a failure that a wrong secret value could have caused.
pub(super) const CHECK_LOG_AND_VALUES: &str = "Read the task's log. If a secret's value changed, \
     check that the database or API that it is for accepts the new value.";

/// Why a deployment is failing, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// What went wrong.
    pub cause: String,
    /// What the operator can do about it.
    pub fix: String,
    /// What the operator can ask the tool to do about it.
    pub remedy: Option<Remedy>,
    /// The task ID and the name of the container whose log may have more details.
    pub log_source: Option<(String, String)>,
}

/// The task execution role, and the new secrets that it has to read.
#[derive(Clone, Debug, Default)]
pub struct ExecutionRole {
    pub arn: Option<String>,
    /// The ARNs of the new secrets.
    pub secret_arns: Arc<[String]>,
}

impl ExecutionRole {
    /// Returns `role NAME`, or `the execution role` if its ARN is not known.
    pub fn display_name(&self) -> String {
        match self.arn.as_deref().and_then(|arn| arn.rsplit('/').next()) {
            Some(name) => format!("role {name}"),
            None => "the execution role".into(),
        }
    }

    /// Returns an IAM policy statement that allows `action`, which was denied on `denied_arn`.
    pub fn allow_statement(&self, action: &str, denied_arn: &str) -> String {
        let resource = self.resource_to_allow(denied_arn);
        let statement = json!({"Effect": "Allow", "Action": action, "Resource": resource});
        // With spaces in it, a narrow screen wraps the line between words and not inside the ARN.
        format!("{statement:#}").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Returns the `Resource` for the statement. ECS reports only the first secret that was denied,
    /// but the fix has to cover all of the new secrets.
    fn resource_to_allow(&self, denied_arn: &str) -> Value {
        if self.secret_arns.len() < 2 || self.secret_arns.iter().all(|arn| arn != denied_arn) {
            return denied_arn.into();
        }
        if let Some((parent, _)) = denied_arn.rsplit_once('/') {
            let path = format!("{parent}/");
            let is_root = path.ends_with(":parameter/");
            if !is_root && self.secret_arns.iter().all(|arn| arn.starts_with(&path)) {
                return format!("{path}*").into();
            }
        }
        self.secret_arns.to_vec().into()
    }
}

impl Diagnosis {
    /// Creates a diagnosis that refers to no log.
    pub(super) fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), remedy: None, log_source: None }
    }

    /// Refers to the log of `container` in `task`.
    pub(super) fn with_log(self, task: &Task, container: Option<&str>) -> Self {
        Self { log_source: container.map(|name| (task.id.clone(), name.to_owned())), ..self }
    }

    /// Explains why `task` failed. Returns `None` if it did not fail.
    pub fn from_task(task: &Task, role: &ExecutionRole, mask: &Mask) -> Option<Self> {
        let suspect = main_container(task).map(|container| container.name.as_str());
        let is_failed_init = |container: &Container| {
            !is_essential(container) && container.exit_code.is_some() && !was_signaled(container)
        };
        let diagnosis = match TaskFailure::from_task(task)? {
            // ECS's reason does not say that an init container failed.
            TaskFailure::FailedToStart if crashed_container(task).is_some_and(is_failed_init) => {
                Self::from_crash(task, mask)
            }
            TaskFailure::FailedToStart => {
                let reason = task.stop_reason.as_deref().unwrap_or("ECS gave no reason");
                Self::from_start_failure(reason, role, mask)
            }
            TaskFailure::Crashed => Self::from_crash(task, mask),
            TaskFailure::FailedHealthCheck => {
                Self::new("the container's health check is failing", CHECK_LOG_AND_VALUES)
                    .with_log(task, suspect)
            }
            TaskFailure::FailedTargetCheck => {
                Self::new("the load balancer's health check is failing", CHECK_LOG_AND_VALUES)
                    .with_log(task, suspect)
            }
        };
        Some(diagnosis)
    }

    fn from_start_failure(reason: &str, role: &ExecutionRole, mask: &Mask) -> Self {
        const MISSING_PARAMETERS: &str = r"invalid (?:ssm )?parameters: ([\w./:, -]+)";
        const ACCESS_DENIED: &str = r"perform: ([\w-]+:\w+) on resource: (arn:[\w./:+=@-]+)";
        const MISSING_JSON_KEY: &str = r"did not contain json key (\S+)";
        const SECRET_ARN: &str = r"(arn:\S+:secret:[\w/+=.@-]+)";

        if let Some([names]) = capture(MISSING_PARAMETERS, reason) {
            Self::new(
                format!("parameter {} does not exist", names.trim()),
                "Create it, or remove it from the task definition.",
            )
        } else if let Some([action, arn]) = capture(ACCESS_DENIED, reason) {
            let mut fix = format!(
                "Add this statement to the role's policy: {}",
                role.allow_statement(action, arn)
            );
            if action.starts_with("kms:") {
                fix.push_str(" The KMS key policy must allow it too.");
            }
            Self::new(format!("{} is denied {action} on {arn}", role.display_name()), fix)
        } else if reason.contains("connection issue") && reason.contains("Systems Manager") {
            Self::new(
                "the task cannot connect to SSM",
                "Give its subnets a NAT gateway or a VPC endpoint for SSM, and allow outbound \
                 traffic on port 443.",
            )
        } else if let Some([key]) = capture(MISSING_JSON_KEY, reason) {
            Self::new(
                format!("a secret has no JSON key {key}"),
                "Add the key to the secret, or correct the reference.",
            )
        } else if reason.contains("Secrets Manager can't find")
            || reason.contains("marked for deletion")
        {
            let secret = match capture(SECRET_ARN, reason) {
                Some([arn]) => format!("secret {arn}"),
                None => "a secret that the task references".into(),
            };
            Self::new(
                format!("{secret} is missing or deleted"),
                "Restore it, or remove it from the task definition.",
            )
        } else if reason.contains("connection issue") && reason.contains("Secrets Manager") {
            Self::new(
                "the task cannot connect to Secrets Manager",
                "Give its subnets a NAT gateway or a VPC endpoint for Secrets Manager, and allow \
                 outbound traffic on port 443.",
            )
        } else if reason.contains("CannotPullContainer") {
            Self::new(
                format!("the image cannot be pulled: {}", mask.apply(reason)),
                "Check that the image tag exists, that the execution role can pull it, and that \
                 the task can reach the registry.",
            )
        } else {
            Self::new(mask.apply(reason), "Fix the problem that ECS reports, then try again.")
        }
    }

    fn from_crash(task: &Task, mask: &Mask) -> Self {
        if let Some(diagnosis) = Self::from_clean_exit(task) {
            return diagnosis;
        }
        let container = crashed_container(task).or(main_container(task));
        let container_name = container.map(|container| container.name.as_str());
        let name = container_name.unwrap_or("?");
        let reason = container.and_then(|container| container.reason.as_deref()).unwrap_or("");
        let diagnosis = if reason.contains("OutOfMemory") {
            Self::new(
                format!("container {name} ran out of memory"),
                "Raise its memory limit in the task definition, or find out why it needs more.",
            )
        } else if let Some(code) = container.and_then(|container| container.exit_code) {
            Self::new(format!("container {name} exited with code {code}"), CHECK_LOG_AND_VALUES)
        } else {
            let cause = format!("container {name} stopped: {}", mask.apply(reason));
            Self::new(cause, CHECK_LOG_AND_VALUES)
        };
        diagnosis.with_log(task, container_name)
    }

    /// Explains a task that may have stopped only because a container exited with code 0.
    fn from_clean_exit(task: &Task) -> Option<Self> {
        clean_exit(task)?;
        let essential = task.containers.iter().filter(|container| is_essential(container));
        let mut exits =
            essential.filter_map(|container| Some((&container.name, container.exit_code?)));
        let (name, code) = exits.next()?;
        let mut cause = format!("container {name} exited with code {code}");
        cause.extend(exits.map(|(name, code)| format!(", and {name} with code {code}")));
        let fix = format!("No old task was seen to end like that. {CHECK_LOG_AND_VALUES}");
        let diagnosis = Self { remedy: Some(Remedy::AllowExitZero), ..Self::new(cause, fix) };
        Some(diagnosis.with_log(task, Some(name)))
    }
}

/// Returns the first essential container of `task`, preferring one that is unhealthy.
fn main_container(task: &Task) -> Option<&Container> {
    let containers = task.containers.iter();
    containers
        .min_by_key(|container| (!is_essential(container), container.health != Health::Unhealthy))
}

/// Returns the `N` capture groups of the first match of `pattern` in `text`.
fn capture<'t, const N: usize>(pattern: &str, text: &'t str) -> Option<[&'t str; N]> {
    Some(Regex::new(pattern).ok()?.captures(text)?.extract().1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_start_failure_is_diagnosed() {
        let arn = "arn:aws:ssm:eu-west-1:123456789012:parameter/new/db";
        let denied = format!(
            "AccessDeniedException: User: arn:aws:sts::1:assumed-role/exec/t is not authorized to \
             perform: ssm:GetParameters on resource: {arn} because no identity-based policy allows"
        );
        let role = ExecutionRole {
            arn: Some("arn:aws:iam::1:role/path/exec".into()),
            secret_arns: Arc::default(),
        };
        for (reason, cause) in [
            ("time(s): invalid ssm parameters: /a/b", "parameter /a/b does not exist"),
            ("Parameter Store in eu-west-1: invalid parameters: k", "parameter k does not exist"),
            (&denied, &format!("role exec is denied ssm:GetParameters on {arn}")),
            (
                "a connection issue between the task and AWS Systems Manager",
                "the task cannot connect to SSM",
            ),
            (
                "CannotPullContainerError: x",
                "the image cannot be pulled: CannotPullContainerError: x",
            ),
            ("Something \x1b[2Jnew", "Something �[2Jnew"),
        ] {
            assert_eq!(Diagnosis::from_start_failure(reason, &role, &Mask::default()).cause, cause);
        }
    }

    #[test]
    fn the_suggested_statement_covers_every_new_secret() {
        let resource = |secret_arns: &[&str], denied_arn| {
            let arns = secret_arns.iter().map(|&arn| arn.into()).collect();
            ExecutionRole { arn: None, secret_arns: arns }.resource_to_allow(denied_arn)
        };
        assert_eq!(
            resource(&[":parameter/new/a", ":parameter/new/b"], ":parameter/new/a"),
            ":parameter/new/*"
        );
        assert_eq!(
            resource(&[":parameter/a", ":parameter/b"], ":parameter/a"),
            json!([":parameter/a", ":parameter/b"])
        );
        assert_eq!(resource(&[":parameter/a", ":parameter/b"], ":key/k"), ":key/k");
    }
}
