//! The demo account and the drills, which are built into the binary from `assets/`.

use serde::Deserialize;
use serde_json::Value;

use super::merge::merge;
use super::scenario::Scenario;

const DEMO_ACCOUNT: &str = include_str!("../../assets/account.toml");

macro_rules! drills {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../assets/drills/", $name, ".toml")))),*]
    };
}

/// The name and TOML text of each drill, in the order in which they are listed.
const DRILLS: &[(&str, &str)] = drills![
    "rolled-back",
    "cannot-start",
    "kms-denied",
    "no-route",
    "image-pull",
    "crash-loop",
    "outage",
    "sidecar-crash",
    "out-of-memory",
    "turns-unhealthy",
    "unhealthy-targets",
    "alarm",
    "check-fails",
    "no-capacity",
    "timeout",
    "someone-else-deploys",
    "zero-tasks",
    "expired-credentials",
    "rough-weather",
    "moved-tag",
    "inactive-revision",
    "rollback-fails",
    "preflight-refuses",
    "schedule-holds",
    "schedules-unseen",
    "value-changed",
    "blue-green",
    "linear",
    "canary",
    "pause-hook",
    "daemon",
    "injected-sidecar",
    "worker-exits",
    "init-container",
    "tight-cluster",
    "slow-batches",
    "single-task",
    "secrets-manager",
    "access-key",
    "code-deploy",
    "code-deploy-hook-fails",
];

/// A variation of the demo account for practicing one situation, such as a crash loop.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drill {
    /// The name of the drill's file, without the extension.
    #[serde(skip)]
    pub name: &'static str,
    /// One line that says what happens in the drill.
    pub summary: String,
    /// Extra command-line arguments for the drill's rotation.
    #[serde(default)]
    pub args: Vec<String>,
    /// The text of a plan file for the drill's rotation, for what no flag can say.
    pub plan: Option<String>,
    /// Settings that are merged into the demo account.
    #[serde(default, rename = "account")]
    account_overrides: Value,
    /// Settings that are merged into the demo account's first service.
    #[serde(default, rename = "service")]
    service_overrides: Value,
    /// The outcome that the tests expect from the drill.
    #[cfg_attr(not(test), expect(dead_code))]
    pub expect: Value,
}

impl Drill {
    /// Returns every drill.
    pub fn all() -> impl Iterator<Item = Self> {
        DRILLS.iter().map(|(name, text)| Self {
            name,
            ..toml::from_str(text).expect("every built-in drill is valid TOML")
        })
    }

    /// Returns the demo scenario with this drill's changes applied.
    pub fn scenario(&self) -> Scenario {
        Scenario::demo_with(&self.account_overrides, &self.service_overrides)
    }
}

impl Scenario {
    /// Returns the scenario of the unmodified demo account.
    pub fn demo() -> Self {
        Self::demo_with(&Value::Null, &Value::Null)
    }

    /// Returns the demo scenario with overrides merged into the account and its first service.
    pub fn demo_with(account: &Value, first_service: &Value) -> Self {
        let mut scenario: Value =
            toml::from_str(DEMO_ACCOUNT).expect("the built-in demo account is valid TOML");
        merge(&mut scenario, account);
        merge(&mut scenario["services"][0], first_service);
        serde_json::from_value(scenario).expect("the merged settings are a valid scenario")
    }
}
