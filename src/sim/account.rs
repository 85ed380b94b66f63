//! The complete state of a simulated account, and how it advances over time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::external_event::ScheduledEvent;
use super::other_workloads::OtherWorkloads;
use super::resources::{Parameter, Resources};
use super::rng::SplitMix64;
use super::secret::Secret;
use super::service::Service;
use super::time::{MINUTE, Millis};

/// The length of one simulation step.
const TICK: Millis = 100;
/// The most time that one call to `advance_to` simulates. Any time beyond this is skipped.
const MAX_CATCH_UP: Millis = 10 * MINUTE;

/// The state of a simulated AWS account in one region. The demo saves it as JSON.
#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    /// The time that the simulation has reached.
    pub now: Millis,
    /// Secrets, task definitions and keys.
    #[serde(rename = "world")]
    pub resources: Resources,
    /// The account's alias in IAM.
    #[serde(default)]
    pub alias: Option<String>,
    /// The names of the ECS clusters.
    pub clusters: BTreeSet<String>,
    /// The tags of each cluster that has any, by the cluster's name.
    #[serde(default)]
    pub cluster_tags: BTreeMap<String, Vec<Value>>,
    pub services: Vec<Service>,
    /// The last description of each service that was deleted, by `CLUSTER/NAME`.
    #[serde(default)]
    pub deleted_services: BTreeMap<String, Value>,
    /// Standalone tasks, managed daemons, rules and schedules.
    #[serde(rename = "launchers")]
    pub other_workloads: OtherWorkloads,
    /// The same account in other regions, by region. Each is created by the first request to it.
    #[serde(rename = "abroad")]
    pub other_regions: BTreeMap<String, Account>,
    /// S3 buckets by name. The buckets of all regions are stored in the home region's `Account`.
    #[serde(default, rename = "storage")]
    pub s3_buckets: BTreeMap<String, Bucket>,
    /// The `trafficRoutingConfig` of each CodeDeploy deployment configuration, by name.
    #[serde(default)]
    pub deployment_configs: BTreeMap<String, Value>,
    /// Settings and state for eventually consistent reads.
    #[serde(rename = "reads")]
    pub consistency: ReadConsistency,
    pub outages: Outages,
    /// The IAM actions that the caller is denied: `ACTION`, or `ACTION on PREFIX` to deny it only
    /// for secrets whose names start with the prefix, or `ACTION except PREFIX` for all the others.
    pub denied: BTreeSet<String>,
    /// The starts of the actions that the IAM policy simulator wrongly reports as denied by a
    /// service control policy. The calls themselves work.
    #[serde(default)]
    pub simulated_scp_denials: Vec<String>,
    /// The external events that have not happened yet.
    #[serde(rename = "happenings")]
    pub pending_events: Vec<ScheduledEvent>,
    /// When a client first started a deployment. `pending_events` are timed from this.
    #[serde(rename = "first_update")]
    pub first_deployment_at: Option<Millis>,
    /// The state of each API rate limit, by the quota's name.
    #[serde(skip)]
    pub token_buckets: BTreeMap<&'static str, TokenBucket>,
}

/// The remaining capacity of one API rate limit.
pub struct TokenBucket {
    /// The number of requests that were available at `refilled_at`.
    pub tokens: f64,
    pub refilled_at: Millis,
}

/// An S3 bucket that contains text objects.
#[derive(Default, Serialize, Deserialize)]
pub struct Bucket {
    pub region: String,
    /// Each object's content and the time it was written, by key.
    pub objects: BTreeMap<String, (String, Millis)>,
    /// Whether Object Lock retains new objects. S3 then requires a checksum with each write.
    #[serde(default)]
    pub has_object_lock: bool,
    /// The encryption that the bucket's policy makes each write ask for: a method or a KMS key.
    #[serde(default)]
    pub required_encryption: Option<String>,
}

/// Settings and state that make reads eventually consistent, as they are in AWS.
#[derive(Default, Serialize, Deserialize)]
pub struct ReadConsistency {
    /// For this long after a write, a read may return the previous state.
    pub lag: Millis,
    /// The number of empty pages that each filtered DescribeParameters listing starts with.
    pub empty_pages: usize,
    /// Decides which reads are stale.
    #[serde(rename = "dice")]
    pub rng: SplitMix64,
    /// When each parameter last changed, and its previous state (`None` if it did not exist).
    #[serde(rename = "former_parameters")]
    pub previous_parameters: BTreeMap<String, (Millis, Option<Parameter>)>,
    /// When each Secrets Manager secret last changed, and its previous state.
    #[serde(default, rename = "former_secrets")]
    pub previous_secrets: BTreeMap<String, (Millis, Option<Secret>)>,
}

/// The end time of each kind of simulated outage. A time in the past means no outage.
#[derive(Default, Serialize, Deserialize)]
pub struct Outages {
    /// Until this time, requests get no response.
    pub network_until: Millis,
    /// Until this time, requests fail because the credentials have expired.
    pub credentials_until: Millis,
    /// Until this time, every request is throttled.
    pub throttling_until: Millis,
}

impl Account {
    /// Runs the simulation up to `now`, in this region and all others.
    pub fn advance_to(&mut self, now: Millis) {
        let simulate_until = now.min(self.now + MAX_CATCH_UP);
        let mut tick = self.now - self.now.rem_euclid(TICK) + TICK;
        while tick <= simulate_until {
            self.now = tick;
            self.apply_due_events();
            for service in &mut self.services {
                service.tick(&mut self.resources, tick);
            }
            self.other_workloads.tick(&mut self.resources, tick);
            self.use_access_keys(tick);
            tick += TICK;
        }
        self.use_access_keys_between(simulate_until, now);
        self.now = self.now.max(now);
        self.resources.secrets.retain(|_, secret| {
            secret.deletion.is_none_or(|deletion| self.now < deletion.completes_at)
        });
        for other_region in self.other_regions.values_mut() {
            other_region.advance_to(now);
        }
    }

    /// Returns the account's state in `region`, which starts empty on first use.
    pub fn in_region(&mut self, region: &str) -> &mut Self {
        if region == self.resources.region {
            return self;
        }
        let resources = Resources {
            account_id: self.resources.account_id.clone(),
            timing: self.resources.timing,
            region: region.into(),
            ..Resources::default()
        };
        let empty = Self { now: self.now, resources, ..Self::default() };
        self.other_regions.entry(region.into()).or_insert(empty)
    }

    /// Returns whether any workload in this region references the secret with this key.
    pub fn is_referenced(&self, key: &str) -> bool {
        let resources = &self.resources;
        let others = &self.other_workloads;
        let contains_key = |keys: Vec<String>| keys.iter().any(|other| other == key);

        let deployments = self.services.iter().flat_map(|service| &service.deployments);
        let deployed = deployments.map(|deployment| deployment.revision.clone());
        let mut revisions = deployed.chain(others.revisions(resources));

        // A service's own settings and a daemon's definition can also reference secrets.
        let service_settings = self.services.iter().map(|service| &service.settings);
        let daemon_definitions =
            others.daemons.values().filter_map(|arn| others.daemon_definitions.get(arn));
        let mut documents = service_settings.chain(daemon_definitions);

        revisions.any(|revision| contains_key(resources.keys_referenced_by(&revision)))
            || documents.any(|document| contains_key(resources.keys_in(document)))
            || contains_key(others.keys_needed_outside_ecs(resources))
    }

    /// Decides whether a read misses the write at `written_at`. Within the lag, two reads in three
    /// do, chosen at random.
    pub fn next_read_is_stale(&mut self, written_at: Millis) -> bool {
        self.now < written_at + self.consistency.lag
            && !self.consistency.rng.next_u64().is_multiple_of(3)
    }
}
