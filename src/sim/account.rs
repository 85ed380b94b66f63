//! Everything that the simulated account holds, and the passing of its time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Millis;
use super::launchers::Launchers;
use super::secret::Secret;
use super::service::Service;
use super::timed_event::Scheduled;

const TICK: Millis = 100;
/// After a long absence, only this much is played out; the rest passes without an event.
const LONGEST_CATCH_UP: Millis = 10 * 60_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    pub now: Millis,
    pub world: World,
    pub clusters: BTreeSet<String>,
    pub services: Vec<Service>,
    pub launchers: Launchers,
    /// The same account in other regions, each made when it is first called.
    pub abroad: BTreeMap<String, Account>,
    /// S3 is not split by region here.
    #[serde(default)]
    pub storage: BTreeMap<String, Bucket>,
    /// CodeDeploy's ways to shift traffic, by name.
    #[serde(default)]
    pub deployment_configs: BTreeMap<String, Value>,
    pub reads: Reads,
    pub outages: Outages,
    /// IAM actions that the caller lacks: `ACTION`, or `ACTION on PATH` for some parameters.
    pub denied: BTreeSet<String>,
    pub happenings: Vec<Scheduled>,
    /// Happenings count from the first UpdateService.
    pub first_update: Option<Millis>,
    /// For each quota, its tokens and when they were counted.
    #[serde(skip)]
    pub buckets: BTreeMap<&'static str, (f64, Millis)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Bucket {
    pub region: String,
    /// Each one's text, and when it was written.
    pub objects: BTreeMap<String, (String, Millis)>,
}

/// What a service's scheduler needs from the rest of the account.
#[derive(Default, Serialize, Deserialize)]
pub struct World {
    pub id: String,
    pub region: String,
    pub timing: Timing,
    /// By name without its leading slash, since `foo` and `/foo` are one parameter.
    pub parameters: BTreeMap<String, Parameter>,
    /// By name.
    #[serde(default)]
    pub secrets: BTreeMap<String, Secret>,
    /// By ARN.
    pub revisions: BTreeMap<String, Revision>,
    /// By their ids.
    pub disabled_keys: BTreeSet<String>,
    /// Passwords that the database no longer accepts. A task that holds one crashes.
    #[serde(default)]
    pub revoked: BTreeSet<String>,
    pub ids: Dice,
    pub tally: Tally,
}

/// What tests hold the product to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub failed_for_a_missing_parameter: u32,
    pub deleted_while_named: u32,
    pub reused_within_30_seconds: u32,
    pub throttled: u32,
}

/// In seconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    pub start: f64,
    pub health_check: f64,
    pub drain: f64,
    pub stop: f64,
}

impl Default for Timing {
    fn default() -> Self {
        Self { start: 6.0, health_check: 4.0, drain: 6.0, stop: 2.0 }
    }
}

pub fn seconds(seconds: f64) -> Millis {
    (seconds * 1000.0) as Millis
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// Oldest first; version 1 is at index 0.
    pub values: Vec<String>,
    /// `Type`, `KeyId`, `Tier`, `Description`, `AllowedPattern`, `DataType` and `Policies`.
    pub settings: serde_json::Map<String, Value>,
    pub tags: BTreeMap<String, String>,
    /// The version that each label is on.
    pub labels: BTreeMap<String, usize>,
    /// Its resource policies.
    pub shares: Vec<String>,
    /// When each version was written.
    pub written_at: Vec<Millis>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Revision {
    pub family: String,
    pub number: u32,
    /// Without the read-only fields.
    pub body: Value,
    pub tags: Vec<Value>,
    pub registered_at: Millis,
    pub deregistered_at: Option<Millis>,
}

/// How reads misbehave.
#[derive(Default, Serialize, Deserialize)]
pub struct Reads {
    /// For this long after a write, a read may or may not show it.
    pub lag: Millis,
    /// Each filtered SSM listing starts with this many empty pages.
    pub empty_pages: usize,
    pub dice: Dice,
    /// When each parameter last changed, and what it was before.
    pub former_parameters: BTreeMap<String, (Millis, Option<Parameter>)>,
    #[serde(default)]
    pub former_secrets: BTreeMap<String, (Millis, Option<Secret>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outages {
    pub network_until: Millis,
    pub credentials_until: Millis,
    pub throttling_until: Millis,
}

/// SplitMix64, whose whole state is one number that can be saved.
#[derive(Default, Serialize, Deserialize)]
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn hex(&mut self) -> String {
        format!("{:016x}{:016x}", self.roll(), self.roll())
    }
}

impl Account {
    pub fn advance_to(&mut self, now: Millis) {
        let played_until = now.min(self.now + LONGEST_CATCH_UP);
        let mut tick = self.now - self.now.rem_euclid(TICK) + TICK;
        while tick <= played_until {
            self.now = tick;
            self.play_happenings();
            self.services.iter_mut().for_each(|service| service.tick(&mut self.world, tick));
            self.launchers.tick(&mut self.world, tick);
            tick += TICK;
        }
        self.now = self.now.max(now);
        self.world.secrets.retain(|_, it| it.deletion.is_none_or(|it| self.now < it.gone_at));
        self.abroad.values_mut().for_each(|region| region.advance_to(now));
    }

    pub fn region(&mut self, region: &str) -> &mut Self {
        if region == self.world.region {
            return self;
        }
        let (now, id, timing) = (self.now, self.world.id.clone(), self.world.timing);
        let world = World { id, timing, region: region.into(), ..World::default() };
        self.abroad.entry(region.into()).or_insert(Self { now, world, ..Self::default() })
    }

    /// Whether anything in this region that can start a task names the parameter.
    pub fn is_named(&self, key: &str) -> bool {
        let deployed =
            self.services.iter().flat_map(|it| &it.deployments).map(|it| it.revision.clone());
        let mut revisions = deployed.chain(self.launchers.revisions(&self.world));
        let settings = self.services.iter().map(|service| &service.settings);
        let mut others = settings.chain(
            self.launchers
                .daemons
                .values()
                .filter_map(|it| self.launchers.daemon_definitions.get(it)),
        );
        revisions.any(|it| self.world.keys_named_by(&it).iter().any(|other| other == key))
            || others.any(|it| self.world.keys_in(it).iter().any(|other| other == key))
    }

    /// Whether this read misses a write that was made at `written_at`.
    pub fn read_misses(&mut self, written_at: Millis) -> bool {
        self.now < written_at + self.reads.lag && !self.reads.dice.roll().is_multiple_of(3)
    }
}

impl World {
    pub fn partition(&self) -> &'static str {
        match &self.region {
            region if region.starts_with("us-gov-") => "aws-us-gov",
            region if region.starts_with("cn-") => "aws-cn",
            _ => "aws",
        }
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        let region = if matches!(service, "iam" | "sts") { "" } else { &self.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition(), self.id)
    }

    /// Every alias leads to a key of the same name.
    pub fn key_id<'a>(&self, key: &'a str) -> &'a str {
        key.rsplit('/').next().unwrap_or(key)
    }

    /// The key of the parameter that `reference` names, if it names one of this account and region.
    pub fn key_of(&self, reference: &str) -> Option<String> {
        let name = match reference.starts_with("arn:") {
            true => reference.strip_prefix(&self.arn("ssm", "parameter/"))?,
            false => reference,
        };
        name.trim().trim_start_matches('/').split(':').next().map(String::from)
    }

    /// The keys of the parameters and secrets that a task of `revision` reads when it starts.
    pub fn keys_named_by(&self, revision: &str) -> Vec<String> {
        self.revisions.get(revision).map(|it| self.keys_in(&it.body)).unwrap_or_default()
    }

    pub fn references_of(&self, revision: &str) -> Vec<String> {
        self.revisions.get(revision).map(|it| self.references_in(&it.body, "")).unwrap_or_default()
    }

    /// The values that a task of `revision` would get if it started now.
    pub fn values_read_by(&self, revision: &str) -> Vec<String> {
        let read = |reference: &String| match self.inject(reference) {
            Some(secret) => secret.ok(),
            None => self.parameters.get(&self.key_of(reference)?)?.values.last().cloned(),
        };
        self.references_of(revision).iter().filter_map(read).collect()
    }

    fn keys_in(&self, body: &Value) -> Vec<String> {
        let key =
            |reference: &String| self.secret_key_of(reference).or_else(|| self.key_of(reference));
        self.references_in(body, "").iter().filter_map(key).collect()
    }

    /// Goes by field name rather than by place, unlike the product, so that a place which the
    /// product forgets shows up as a failed task.
    fn references_in(&self, value: &Value, field: &str) -> Vec<String> {
        match value {
            Value::Object(_) if field == "repositoryCredentials" => {
                let id = value["credentialsParameter"].as_str().unwrap_or_default();
                vec![if id.starts_with("arn:") {
                    id.into()
                } else {
                    self.arn("secretsmanager", &format!("secret:{id}"))
                }]
            }
            Value::Object(fields) => {
                fields.iter().flat_map(|(field, it)| self.references_in(it, field)).collect()
            }
            Value::Array(items) => {
                items.iter().flat_map(|it| self.references_in(it, field)).collect()
            }
            Value::String(text) if matches!(field, "valueFrom" | "credentialsParameter") => {
                vec![text.clone()]
            }
            Value::String(text) if text.starts_with("credentialspec") => {
                let arn =
                    text.split_once(':').map(|(_, arn)| arn).filter(|arn| arn.starts_with("arn:"));
                arn.map(String::from).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }
}
