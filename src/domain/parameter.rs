//! What is kept about a parameter or a secret, and the tags that mark one as ours.

use std::collections::BTreeMap;
use std::fmt;

use arrayvec::ArrayString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Account, SecretName, SecretValue};

pub type Tags = BTreeMap<String, String>;

/// Without AWS's own, which nobody else may write.
pub fn copyable(mut tags: Tags) -> Tags {
    tags.retain(|key, _| !key.to_ascii_lowercase().starts_with("aws:"));
    tags
}

/// The tag on a parameter that was retained, which names its successors.
pub const REPLACED_BY: &str = "changeover:replaced-by";

const DEFAULT_KEYS: [&str; 2] = ["alias/aws/ssm", "alias/aws/secretsmanager"];
const SECRET: &str = "Secret";
const SECURE_STRING: &str = "SecureString";

/// A value as it was read.
#[derive(Clone, Debug)]
pub struct StoredValue {
    pub value: SecretValue,
    pub edition: SecretVersion,
}

/// A parameter as it is listed, without its value.
#[derive(Clone, Debug)]
pub struct SecretListing {
    pub metadata: Metadata,
    pub edition: SecretVersion,
}

/// One write to a parameter. The version alone does not tell: a name that is deleted and made again
/// starts over at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretVersion {
    pub version: VersionId,
    /// By AWS's clock.
    pub written_at: Option<Timestamp>,
    /// The end of a secret's ARN.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suffix: Option<ArrayString<6>>,
}

impl SecretVersion {
    pub fn is(self, other: Self) -> bool {
        let times = self
            .written_at
            .zip(other.written_at)
            .filter(|_| matches!(self.version, VersionId::Number(_)));
        (self.version, self.suffix) == (other.version, other.suffix)
            && times.is_none_or(|(one, other)| one == other)
    }

    /// Whether it can be a later version of what `other` is a version of.
    pub fn may_follow(self, other: Self) -> bool {
        match (self.version, other.version) {
            (VersionId::Number(one), VersionId::Number(other)) => one > other,
            (one, other) => one != other,
        }
    }

    pub fn arn(self, name: &SecretName, here: &Account) -> String {
        name.arn_with(self.suffix.as_deref(), here)
    }
}

/// SSM counts its versions. Secrets Manager names each by the request token that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum VersionId {
    Number(i64),
    Id(ArrayString<64>),
}

impl VersionId {
    /// The one that a write with `token` makes next.
    pub fn after(self, token: &str) -> Self {
        match self {
            Self::Number(number) => Self::Number(number.saturating_add(1)),
            Self::Id(_) => Self::Id(token.parse().unwrap_or_default()),
        }
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Id(id) => id.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tier {
    #[default]
    Standard,
    Advanced,
    /// Secrets Manager has only one.
    Secret,
}

impl Tier {
    /// The longest value, in characters.
    pub fn capacity(self) -> usize {
        match self {
            Self::Standard => 4096,
            Self::Advanced => 8192,
            Self::Secret => 65536,
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Everything about a parameter but its value, so it may be journaled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    #[serde(rename = "type")]
    pub kind: String,
    pub key: Option<String>,
    pub tier: Tier,
    pub description: Option<String>,
    pub pattern: Option<String>,
    pub data_type: Option<String>,
    /// The JSON text of each policy.
    pub policies: Vec<String>,
    pub tags: Tags,
    /// A secret's, which its name does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arn: Option<String>,
    /// Why it cannot be replaced or deleted, if it cannot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
    /// It is a secret in its recovery window, which still occupies its name.
    #[serde(skip)]
    pub is_deleted: bool,
}

impl Metadata {
    /// Encrypted, under the default key of the store that `name` is in.
    pub fn plain_for(name: &SecretName) -> Self {
        let (kind, tier) =
            if name.is_in_ssm() { (SECURE_STRING, Tier::Standard) } else { (SECRET, Tier::Secret) };
        Self {
            kind: kind.into(),
            key: None,
            tier,
            arn: None,
            obstacle: None,
            is_deleted: false,
            description: None,
            pattern: None,
            data_type: None,
            policies: Vec::new(),
            tags: Tags::new(),
        }
    }

    pub fn is_secure(&self) -> bool {
        [SECURE_STRING, SECRET].contains(&&*self.kind)
    }

    /// For a copy under `name`. Only the key, the description and the tags mean the same in both stores.
    pub fn carried_to(&self, name: &SecretName) -> Self {
        if (self.tier == Tier::Secret) != name.is_in_ssm() {
            return Self { arn: None, obstacle: None, ..self.clone() };
        }
        let (key, description) = (self.customer_key().map(String::from), self.description.clone());
        Self { key, description, tags: self.tags.clone(), ..Self::plain_for(name) }
    }

    /// A value is only ever this long if the operator has allowed the paid tier.
    pub fn with_room_for(self, value: &SecretValue) -> Self {
        let tier = if self.tier == Tier::Standard && value.length() > self.tier.capacity() {
            Tier::Advanced
        } else {
            self.tier
        };
        Self { tier, ..self }
    }

    /// Only such a key needs a permission of its own.
    pub fn customer_key(&self) -> Option<&str> {
        self.key
            .as_deref()
            .filter(|key| self.is_secure() && !DEFAULT_KEYS.iter().any(|it| key.ends_with(it)))
    }

    /// When a policy will make SSM delete the parameter.
    pub fn expiry(&self) -> Option<Timestamp> {
        self.policies.iter().filter_map(|policy| expiry_of(policy)).min()
    }

    /// Without an expiration that has passed, which would delete a restored parameter at once.
    pub fn unexpired(mut self, now: Timestamp) -> Self {
        self.policies.retain(|policy| expiry_of(policy).is_none_or(|expiry| expiry > now));
        self
    }
}

fn expiry_of(policy: &str) -> Option<Timestamp> {
    let policy: serde_json::Value = serde_json::from_str(policy).ok()?;
    let time = policy["Attributes"]["Timestamp"].as_str();
    time.filter(|_| policy["Type"] == "Expiration")?.parse().ok()
}

/// The mark on all that a rotation creates. SSM and ECS take no idempotency token, so this is
/// how a write whose reply was lost is told from someone else's.
#[derive(Clone, Debug)]
pub struct OwnerTag {
    rotation: String,
    attempt: String,
}

impl OwnerTag {
    pub const ROTATION: &str = "changeover:rotation";
    const ATTEMPT: &str = "changeover:attempt";
    /// AWS allows 50 tags on a resource.
    pub const MOST_TAGS: usize = 50;

    const STAND_IN: &str = "undo-";

    pub fn new(rotation: &str, attempt: u32) -> Self {
        Self { rotation: rotation.into(), attempt: attempt.to_string() }
    }

    /// For the exact copy that a rollback registers in place of an INACTIVE revision.
    pub fn for_stand_in(self) -> Self {
        Self { attempt: format!("{}{}", Self::STAND_IN, self.attempt), ..self }
    }

    /// For the copy of someone else's revision that a rollback registers with the old references.
    pub fn for_rebase_of(self, revision: u64) -> Self {
        Self { attempt: format!("rebase-{}-of-{revision}", self.attempt), ..self }
    }

    /// Tells apart the copies of several revisions of one family.
    pub fn for_copy_of(self, revision: u64) -> Self {
        Self { attempt: format!("{}-of-{revision}", self.attempt), ..self }
    }

    /// A request token, which has to be 32 to 64 characters long.
    pub fn token(&self) -> String {
        format!("changeover-{}-{:0>20}", self.rotation, self.attempt)
    }

    pub fn marks_stand_in(tags: &Tags) -> bool {
        tags.get(Self::ATTEMPT).is_some_and(|attempt| attempt.starts_with(Self::STAND_IN))
    }

    /// `tags` with this stamp in place of any earlier one.
    pub fn onto(&self, tags: &Tags) -> Tags {
        let mut tags = tags.clone();
        tags.remove(REPLACED_BY);
        tags.insert(Self::ROTATION.into(), self.rotation.clone());
        tags.insert(Self::ATTEMPT.into(), self.attempt.clone());
        tags
    }

    /// The rotation whose stamp is among `tags`.
    pub fn rotation_in(tags: &Tags) -> Option<&str> {
        tags.get(Self::ROTATION).map(String::as_str)
    }

    pub fn is_on(&self, tags: &Tags) -> bool {
        tags.get(Self::ROTATION) == Some(&self.rotation)
            && tags.get(Self::ATTEMPT) == Some(&self.attempt)
    }

    pub fn fits(tags: &Tags) -> bool {
        let others = tags.keys().filter(|key| *key != Self::ROTATION && *key != Self::ATTEMPT);
        others.count() + 2 <= Self::MOST_TAGS
    }
}
