//! A secret of Secrets Manager, and what a task gets when it asks for one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Millis;
use super::account::World;

pub const CURRENT: &str = "AWSCURRENT";
/// Sets a secret apart from a parameter, in scenarios and among keys.
pub const PREFIX: &str = "secretsmanager:";
pub const NOT_FOUND: &str = "Secrets Manager can't find the specified secret.";
pub const MARKED: &str =
    "You can't perform this operation on the secret because it was marked for deletion.";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    pub arn: String,
    /// `KmsKeyId`, `Description` and the like, as DescribeSecret gives them.
    pub settings: Value,
    /// Oldest first.
    pub versions: Vec<Version>,
    pub tags: BTreeMap<String, String>,
    pub policy: Option<String>,
    pub deletion: Option<Deletion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub id: String,
    pub value: String,
    pub stages: BTreeSet<String>,
    pub created_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deletion {
    pub asked_at: Millis,
    /// It keeps its name until then.
    pub gone_at: Millis,
    pub recoverable: bool,
}

impl Secret {
    pub fn version(&self, stage: Option<&str>, id: Option<&str>) -> Option<&Version> {
        let stage = stage.or(id.is_none().then_some(CURRENT));
        self.versions.iter().find(|it| {
            id.is_none_or(|id| it.id == id) && stage.is_none_or(|stage| it.stages.contains(stage))
        })
    }

    pub fn move_stage(&mut self, stage: &str, to: &str) {
        let left = self.version(Some(stage), None).map(|it| it.id.clone()).filter(|id| id != to);
        for version in &mut self.versions {
            version.stages.remove(stage);
            version.stages.extend((version.id == to).then(|| stage.into()));
        }
        if let Some(left) = left.filter(|_| stage == CURRENT) {
            self.move_stage("AWSPREVIOUS", &left);
        }
    }
}

impl World {
    /// From a name, a whole ARN, or one without its suffix.
    pub fn secret_name<'a>(&'a self, id: &'a str) -> &'a str {
        let by_arn = self.secrets.iter().find(|(_, it)| it.arn == id).map(|(name, _)| &**name);
        by_arn.or(id.strip_prefix(&self.arn("secretsmanager", "secret:"))).unwrap_or(id)
    }

    /// The secret that a reference names, and its JSON key, stage and version.
    fn selection<'a>(&'a self, reference: &'a str) -> Option<(&'a str, [Option<&'a str>; 3])> {
        if let Some((_, id)) = reference.split_once("/aws/reference/secretsmanager/") {
            return Some((self.secret_name(id), [None; 3]));
        }
        let rest = reference.strip_prefix(&self.arn("secretsmanager", "secret:"))?;
        let (id, selectors) =
            reference.split_at(reference.len() - rest.len() + rest.find(':').unwrap_or(rest.len()));
        let selected = [1, 2, 3].map(|n| selectors.split(':').nth(n).filter(|it| !it.is_empty()));
        Some((self.secret_name(id), selected))
    }

    pub fn secret_key_of(&self, reference: &str) -> Option<String> {
        self.selection(reference).map(|(name, _)| format!("{PREFIX}{name}"))
    }

    /// `None` unless `reference` is to a secret here. The error is in the agent's words.
    pub fn inject(&self, reference: &str) -> Option<Result<String, String>> {
        let (name, [key, stage, id]) = self.selection(reference)?;
        let failed = |why: String| {
            Some(Err(format!("failed to fetch secret {reference} from secrets manager: {why}")))
        };
        let secret = self.secrets.get(name);
        if secret.is_some_and(|it| it.deletion.is_some()) {
            return failed(format!("InvalidRequestException: {MARKED}"));
        }
        let Some(Version { value, .. }) = secret.and_then(|it| it.version(stage, id)) else {
            return failed(format!("ResourceNotFoundException: {NOT_FOUND}"));
        };
        let Some(key) = key else { return Some(Ok(value.clone())) };
        Some(match &serde_json::from_str::<Value>(value).unwrap_or_default()[key] {
            Value::Null => {
                Err(format!("retrieved secret from Secrets Manager did not contain json key {key}"))
            }
            Value::String(text) => Ok(text.clone()),
            other => Ok(other.to_string()),
        })
    }
}
