//! The life of one task, from PROVISIONING to STOPPED.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Millis;
use super::account::{World, seconds};
use super::secret::PREFIX;
use super::service::Grant;

/// With no check of any kind, ECS calls a task healthy this long after RUNNING.
const UNCHECKED_GRACE: Millis = 40_000;
/// A task that reads this crashes, as it would with a wrong password.
const BAD_VALUE: &str = "wrong-password";
const PULL_FAILED: &str = "ResourceInitializationError: unable to pull secrets or registry auth: ";
const RETRIEVAL_FAILED: &str = "execution resource retrieval failed: unable to retrieve secrets from ssm: \
                                service call has been retried 1 time(s): ";

/// What goes wrong with a task. `after` is in seconds from RUNNING.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Trouble {
    Crash { after: f64 },
    OutOfMemory { after: f64 },
    SidecarCrash { after: f64 },
    Unhealthy { after: f64 },
    UnhealthyTarget,
    RaisesAlarm { after: f64 },
    NoCapacity,
    NoImage,
    NoRoute,
    MovedTag,
    NeverStarts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Provisioning,
    Pending,
    Running,
    Deactivating,
    Stopping,
    Stopped,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub deployment: String,
    pub revision: String,
    pub address: String,
    pub status: Status,
    pub since: Millis,
    pub created_at: Millis,
    pub started_at: Option<Millis>,
    pub trouble: Option<Trouble>,
    pub health_checked: bool,
    pub balanced: bool,
    pub was_healthy: bool,
    pub stop: Option<Stop>,
    pub log: Vec<(Millis, String)>,
    /// The values that it read when it started.
    pub values: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stop {
    pub at: Millis,
    pub code: String,
    pub reason: String,
}

/// What the scheduler needs to hear about.
pub enum News {
    BecameHealthy,
    FailedToStart(String),
    FailedHealthCheck,
    Exited,
}

impl Task {
    pub fn launch(
        started_by: &str,
        revision: &str,
        trouble: Option<Trouble>,
        balanced: bool,
        world: &mut World,
        now: Millis,
    ) -> Self {
        let [a, b, c, ..] = world.ids.roll().to_le_bytes();
        let checked = |container: &Value| {
            container["healthCheck"].is_object() && container["essential"] != false
        };
        Self {
            id: world.ids.hex(),
            deployment: started_by.into(),
            revision: revision.into(),
            address: format!("10.{a}.{b}.{c}"),
            status: Status::Provisioning,
            since: now,
            created_at: now,
            started_at: None,
            trouble,
            health_checked: containers(world, revision).iter().any(checked),
            balanced,
            was_healthy: false,
            stop: None,
            log: Vec::new(),
            values: Vec::new(),
        }
    }

    pub fn has_run_for(&self, duration: f64, now: Millis) -> bool {
        let until = self.stop.as_ref().map_or(now, |stop| stop.at);
        self.started_at.is_some_and(|started| until >= started + seconds(duration))
    }

    /// What its container health check says: `None` until it has said anything.
    pub fn passes_health_check(&self, world: &World, now: Millis) -> Option<bool> {
        match self.trouble {
            _ if !self.health_checked => None,
            Some(Trouble::Unhealthy { after }) if self.has_run_for(after, now) => Some(false),
            _ => self.has_run_for(world.timing.health_check, now).then_some(true),
        }
    }

    /// What the load balancer says: `None` while the target is `initial`.
    pub fn passes_target_check(&self, world: &World, now: Millis) -> Option<bool> {
        self.has_run_for(world.timing.health_check, now)
            .then_some(self.trouble != Some(Trouble::UnhealthyTarget))
    }

    pub fn is_healthy(&self, world: &World, now: Millis) -> bool {
        self.stop.is_none()
            && (!self.health_checked || self.passes_health_check(world, now) == Some(true))
            && (!self.balanced || self.passes_target_check(world, now) == Some(true))
            && (self.health_checked
                || self.balanced
                || self.started_at.is_some_and(|at| now >= at + UNCHECKED_GRACE))
    }

    pub fn stop(&mut self, code: &str, reason: impl Into<String>, now: Millis) {
        self.stop = Some(Stop { at: now, code: code.into(), reason: reason.into() });
        self.enter(
            match self.status {
                Status::Running if self.balanced => Status::Deactivating,
                Status::Running => Status::Stopping,
                _ => Status::Stopped,
            },
            now,
        );
    }

    fn enter(&mut self, status: Status, now: Millis) {
        (self.status, self.since) = (status, now);
    }

    pub fn tick(&mut self, role: &Grant, world: &mut World, now: Millis) -> Option<News> {
        let (timing, waited) = (world.timing, now - self.since);
        match self.status {
            Status::Provisioning if self.trouble == Some(Trouble::NeverStarts) => {}
            Status::Provisioning if waited >= seconds(timing.start / 3.0) => {
                self.enter(Status::Pending, now)
            }
            Status::Pending if waited >= seconds(timing.start * 2.0 / 3.0) => {
                return self.start(role, world, now);
            }
            Status::Running => return self.run(world, now),
            Status::Deactivating if waited >= seconds(timing.drain) => {
                self.enter(Status::Stopping, now)
            }
            Status::Stopping if waited >= seconds(timing.stop) => self.enter(Status::Stopped, now),
            _ => {}
        }
        None
    }

    /// Secrets are read here and never again.
    fn start(&mut self, role: &Grant, world: &mut World, now: Millis) -> Option<News> {
        if let Some(reason) = self.obstacle(role, world) {
            self.stop("TaskFailedToStart", &reason, now);
            return Some(News::FailedToStart(reason));
        }
        self.enter(Status::Running, now);
        self.started_at = Some(now);
        self.values = world.values_read_by(&self.revision);
        // Like too many applications, this one logs a secret.
        self.log.push((now, format!("loaded {} secrets", self.values.len())));
        self.log.extend(
            self.values.first().map(|secret| (now, format!("connecting with credential {secret}"))),
        );
        self.log.push((now, "listening on :8080".into()));
        if self.values.iter().any(|value| value == BAD_VALUE) {
            self.trouble = Some(Trouble::Crash { after: 0.2 });
        }
        None
    }

    fn obstacle(&self, role: &Grant, world: &mut World) -> Option<String> {
        let keys = world.keys_named_by(&self.revision);
        let denied = |action: &str, resource: String| {
            let user =
                world.arn("sts", &format!("assumed-role/{}/{}", self.role_name(world), self.id));
            format!(
                "{PULL_FAILED}{RETRIEVAL_FAILED}AccessDeniedException: User: {user} is not authorized to perform: \
                 {action} on resource: {resource} because no identity-based policy allows the {action} action \
                 status code: 400, request id: {}",
                self.id
            )
        };
        match self.trouble {
            Some(Trouble::NoImage) => {
                return Some("CannotPullContainerError: pull image manifest has been retried 1 time(s): not found".into());
            }
            Some(Trouble::NoRoute) => {
                return Some(format!(
                    "{PULL_FAILED}unable to retrieve secrets from ssm: The task cannot pull secrets from AWS \
                     Systems Manager. There is a connection issue between the task and AWS Systems Manager \
                     Parameter Store. Check your task network configuration."
                ));
            }
            _ => {}
        }
        for (key, parameter) in keys.iter().filter_map(|key| world.parameters.get_key_value(key)) {
            let under = |paths: &Option<Vec<String>>| {
                paths
                    .as_ref()
                    .is_none_or(|paths| paths.iter().any(|it| format!("/{key}").starts_with(it)))
            };
            if !under(&role.paths)
                || role.tags.iter().any(|(tag, value)| parameter.tags.get(tag) != Some(value))
            {
                return Some(denied(
                    "ssm:GetParameters",
                    world.arn("ssm", &format!("parameter/{key}")),
                ));
            }
            let kms = parameter
                .settings
                .get("KeyId")
                .and_then(Value::as_str)
                .filter(|kms| *kms != "alias/aws/ssm");
            if let Some(kms) = kms.filter(|kms| {
                !under(&role.decrypt_paths)
                    || role.keys.as_ref().is_some_and(|keys| keys.iter().all(|it| it != kms))
            }) {
                return Some(denied(
                    "kms:Decrypt",
                    world.arn("kms", &format!("key/{}", kms.trim_start_matches("alias/"))),
                ));
            }
        }
        let barred = |name: &&str| {
            role.paths.as_ref().is_some_and(|it| {
                it.iter().all(|path| !format!("{PREFIX}{name}").starts_with(path))
            })
        };
        if let Some(secret) = keys
            .iter()
            .filter_map(|it| it.strip_prefix(PREFIX))
            .filter(barred)
            .find_map(|it| world.secrets.get(it))
        {
            return Some(
                denied("secretsmanager:GetSecretValue", secret.arn.clone())
                    .replace("secrets from ssm", "secret from asm"),
            );
        }
        if let Some(why) =
            world.references_of(&self.revision).iter().find_map(|it| world.inject(it)?.err())
        {
            world.tally.failed_for_a_missing_parameter += 1;
            return Some(format!(
                "{PULL_FAILED}{}{why}",
                RETRIEVAL_FAILED.replace("secrets from ssm", "secret from asm")
            ));
        }
        let missing: Vec<_> = keys
            .iter()
            .filter(|key| !key.starts_with(PREFIX) && !world.parameters.contains_key(*key))
            .map(|key| format!("/{key}"))
            .collect();
        world.tally.failed_for_a_missing_parameter += u32::from(!missing.is_empty());
        (!missing.is_empty()).then(|| {
            format!("{PULL_FAILED}{RETRIEVAL_FAILED}invalid ssm parameters: {}", missing.join(","))
        })
    }

    fn role_name<'a>(&self, world: &'a World) -> &'a str {
        let arn =
            world.revisions.get(&self.revision).and_then(|it| it.body["executionRoleArn"].as_str());
        arn.and_then(|arn| arn.rsplit('/').next()).unwrap_or_default()
    }

    fn run(&mut self, world: &World, now: Millis) -> Option<News> {
        if self.values.iter().any(|value| world.revoked.contains(value)) {
            self.trouble = Some(Trouble::Crash { after: 0.2 });
        }
        // ECS takes a moment to act on a failed check.
        let noticed = now - 2000;
        match self.trouble {
            Some(Trouble::Crash { after } | Trouble::OutOfMemory { after })
                if self.has_run_for(after, now) =>
            {
                if matches!(self.trouble, Some(Trouble::Crash { .. })) {
                    self.log.push((
                        now,
                        "FATAL: password authentication failed for user \"api\"".into(),
                    ));
                }
                self.stop("EssentialContainerExited", "Essential container in task exited", now);
                Some(News::Exited)
            }
            _ if self.passes_health_check(world, noticed) == Some(false) => {
                self.stop("ServiceSchedulerInitiated", "Task failed container health checks", now);
                Some(News::FailedHealthCheck)
            }
            _ if self.balanced && self.passes_target_check(world, noticed) == Some(false) => {
                self.stop(
                    "ServiceSchedulerInitiated",
                    "Task failed ELB health checks in (target-group)",
                    now,
                );
                Some(News::FailedHealthCheck)
            }
            _ if !self.was_healthy && self.is_healthy(world, now) => {
                self.was_healthy = true;
                Some(News::BecameHealthy)
            }
            _ => None,
        }
    }
}

pub fn containers<'a>(world: &'a World, revision: &str) -> &'a [Value] {
    let containers =
        world.revisions.get(revision).and_then(|it| it.body["containerDefinitions"].as_array());
    containers.map_or(&[], Vec::as_slice)
}
