//! The secrets, task definitions and keys of one region, which tasks need in order to start.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access_key::AccessKey;
use super::rng::SplitMix64;
use super::secret::Secret;
use super::time::Millis;
use super::trail::Trail;

/// The part of an account that the service scheduler and tasks use.
///
/// It is separate from `Account` so that it can be borrowed at the same time as a service.
#[derive(Default, Serialize, Deserialize)]
pub struct Resources {
    /// The 12-digit AWS account ID.
    #[serde(rename = "id")]
    pub account_id: String,
    pub region: String,
    /// How long tasks take to start and stop.
    pub timing: Timing,
    /// SSM parameters by key. The key is the name without its leading slash, because SSM treats
    /// `foo` and `/foo` as the same parameter.
    pub parameters: BTreeMap<String, Parameter>,
    /// Secrets Manager secrets by name.
    #[serde(default)]
    pub secrets: BTreeMap<String, Secret>,
    /// Task definition revisions by ARN.
    pub revisions: BTreeMap<String, Revision>,
    /// The IDs of the KMS keys that are disabled.
    pub disabled_keys: BTreeSet<String>,
    /// Passwords that the simulated database no longer accepts. A task that has one crashes.
    #[serde(default, rename = "revoked")]
    pub revoked_passwords: BTreeSet<String>,
    /// The names of the IAM users. IAM is global, so only the home region has any.
    #[serde(default)]
    pub iam_users: BTreeSet<String>,
    /// The access keys of those users, oldest first.
    #[serde(default)]
    pub access_keys: Vec<AccessKey>,
    /// Generates resource IDs, IP addresses and the initial values of secrets.
    #[serde(rename = "ids")]
    pub rng: SplitMix64,
    /// The reads of secrets that CloudTrail has recorded.
    #[serde(default)]
    pub trail: Trail,
    /// Counts of unwanted events, for tests.
    #[serde(rename = "tally")]
    pub counters: IncidentCounters,
}

/// Counts the unwanted events that a client has caused. Tests expect most of these to be zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncidentCounters {
    /// Tasks that could not start because a secret that they reference was missing.
    #[serde(rename = "failed_for_a_missing_parameter")]
    pub tasks_missing_a_secret: u32,
    /// Secrets that were deleted while a workload still referenced them.
    #[serde(rename = "deleted_while_named")]
    pub deleted_while_referenced: u32,
    /// Parameters created less than 30 seconds after one with the same name was deleted, which AWS
    /// advises against.
    pub reused_within_30_seconds: u32,
    /// Requests that were throttled.
    pub throttled: u32,
}

/// How long each part of a task's lifecycle takes, and how slow IAM's records are, in seconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    /// From launch to RUNNING.
    pub start: f64,
    /// From RUNNING to the first health check result.
    pub health_check: f64,
    /// The load balancer's deregistration delay.
    pub drain: f64,
    /// From STOPPING to STOPPED.
    pub stop: f64,
    /// The span in which IAM records only the first use of an access key.
    pub key_use_span: f64,
    /// From a recorded use of an access key until IAM shows it.
    pub key_use_lag: f64,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            start: 6.0,
            health_check: 4.0,
            drain: 6.0,
            stop: 2.0,
            key_use_span: 900.0,
            key_use_lag: 300.0,
        }
    }
}

/// An SSM parameter with all of its versions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// The value of each version, oldest first. Version 1 is at index 0.
    pub values: Vec<String>,
    /// `Type`, `KeyId`, `Tier`, `Description`, `AllowedPattern`, `DataType` and `Policies`.
    pub settings: serde_json::Map<String, Value>,
    pub tags: BTreeMap<String, String>,
    /// The version number that each label is attached to.
    pub labels: BTreeMap<String, usize>,
    /// The resource policies that share the parameter with other accounts.
    #[serde(rename = "shares")]
    pub resource_policies: Vec<String>,
    /// When each version was written, in the same order as `values`.
    pub written_at: Vec<Millis>,
}

impl Parameter {
    /// Returns the ID or alias of the KMS key that encrypts the parameter, if it is encrypted.
    pub fn kms_key(&self) -> Option<&str> {
        self.settings.get("KeyId").and_then(Value::as_str)
    }
}

/// One revision of an ECS task definition.
#[derive(Clone, Serialize, Deserialize)]
pub struct Revision {
    pub family: String,
    pub number: u32,
    /// The task definition's JSON, without the read-only fields that ECS adds.
    pub body: Value,
    pub tags: Vec<Value>,
    pub registered_at: Millis,
    /// When the revision became INACTIVE, or `None` while it is ACTIVE.
    pub deregistered_at: Option<Millis>,
}

impl Resources {
    fn partition(&self) -> &'static str {
        if self.region.starts_with("us-gov-") {
            "aws-us-gov"
        } else if self.region.starts_with("cn-") {
            "aws-cn"
        } else {
            "aws"
        }
    }

    /// Returns the ARN of `resource` in this account and region. `service` is the AWS service's
    /// prefix, such as `ecs`.
    pub fn arn(&self, service: &str, resource: &str) -> String {
        let region = if matches!(service, "iam" | "sts") { "" } else { &self.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition(), self.account_id)
    }

    /// Returns the ARN of the SSM parameter with this key.
    pub fn parameter_arn(&self, key: &str) -> String {
        self.arn("ssm", &format!("parameter/{key}"))
    }

    /// Returns whether the KMS key with this ID, ARN or alias is disabled.
    pub fn is_kms_key_disabled(&self, key: &str) -> bool {
        self.disabled_keys.contains(kms_key_id(key))
    }

    /// Returns the container definitions of the revision with this ARN, or none if it is unknown.
    pub fn containers(&self, revision_arn: &str) -> &[Value] {
        let Some(revision) = self.revisions.get(revision_arn) else { return &[] };
        revision.body["containerDefinitions"].as_array().map_or(&[], Vec::as_slice)
    }
}

/// Returns the ID of a KMS key, given its ID, ARN or alias.
///
/// In the simulator, every alias exists and points to a key whose ID is the alias's last segment.
pub fn kms_key_id(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}
