//! The reads of secrets that CloudTrail has recorded, and who made them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SecretName;

/// How many principals that only need to be shown are kept for each secret. Every execution role
/// of a shared secret would otherwise be journaled with it.
const MAX_HARMLESS_READS: usize = 10;

/// The kind of program or person that read a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadBy {
    /// Code that runs with a role, or an AWS service. It blocks the secret's deletion.
    Workload,
    /// An SDK with an IAM user's access key. It is a possible reader: a workload, or a script.
    Program,
    /// ECS, when it started a task. The search finds such readers by their task definitions.
    Ecs,
    /// Someone in the console or the AWS CLI.
    Person,
    /// Terraform, OpenTofu, Pulumi or CloudFormation.
    InfrastructureTool,
    /// This tool.
    Changeover,
}

impl ReadBy {
    /// Returns whether such a read suggests that something still needs the secret.
    pub fn suggests_use(self) -> bool {
        matches!(self, Self::Workload | Self::Program)
    }
}

impl fmt::Display for ReadBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Workload => "a workload",
            Self::Program => "a program with an access key",
            Self::Ecs => "ECS, to start a task",
            Self::Person => "a person",
            Self::InfrastructureTool => "an infrastructure tool",
            Self::Changeover => "changeover",
        })
    }
}

/// The last time that one principal read a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecentRead {
    /// The role, user or AWS service, such as `role/billing`.
    pub principal: String,
    pub by: ReadBy,
    pub at: Timestamp,
}

impl fmt::Display for RecentRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}) at {}", self.principal, self.by, format_minute(self.at))
    }
}

/// The period in which CloudTrail was searched for reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadPeriod {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl fmt::Display for ReadPeriod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", format_minute(self.from), format_minute(self.to))
    }
}

fn format_minute(time: Timestamp) -> impl fmt::Display {
    time.strftime("%Y-%m-%d %H:%MZ")
}

/// What one call asked for.
#[derive(Clone, Debug)]
pub enum ReadTarget {
    /// These secrets.
    Names(BTreeSet<SecretName>),
    /// The parameters in a path, which ends with `/`, and perhaps those in the paths below it.
    Path { path: String, is_recursive: bool },
}

impl ReadTarget {
    /// Returns whether the call read `name`.
    pub fn includes(&self, name: &SecretName) -> bool {
        match self {
            Self::Names(names) => names.contains(name),
            Self::Path { path, is_recursive } => {
                let full_name = name.path();
                let rest = full_name.strip_prefix(path).filter(|_| name.is_in_ssm());
                rest.is_some_and(|rest| *is_recursive || !rest.contains('/'))
            }
        }
    }
}

/// How much a call resembles those with which the ECS agent fetches a task's secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AgentResemblance {
    /// The agent would not have made it.
    None,
    /// The agent uses this operation.
    Operation,
    /// The operation, the session's name and the SDK are all the agent's.
    Complete,
}

/// One call that read secrets.
#[derive(Clone, Debug)]
pub struct ReadEvent {
    /// Who made the call, as far as the event alone shows.
    pub read: RecentRead,
    pub target: ReadTarget,
    pub resemblance: AgentResemblance,
}

/// The roles that task definitions have, as principals such as `role/api`.
#[derive(Default)]
pub struct TaskRoles<'a> {
    /// The roles with which ECS starts tasks.
    pub execution: BTreeSet<&'a str>,
    /// The roles with which the code in tasks calls AWS.
    pub task: BTreeSet<&'a str>,
}

impl ReadEvent {
    /// Returns who made the call. A role that is both an execution role and a task role says
    /// nothing, so such a call is put down to ECS only if everything else points there.
    fn read_by(&self, roles: &TaskRoles) -> ReadBy {
        let principal = self.read.principal.as_str();
        let required = if roles.task.contains(principal) {
            AgentResemblance::Complete
        } else {
            AgentResemblance::Operation
        };
        let is_agent = roles.execution.contains(principal) && self.resemblance >= required;
        if self.read.by == ReadBy::Workload && is_agent { ReadBy::Ecs } else { self.read.by }
    }
}

/// Returns each principal's last read of `name`. Those that suggest use come first.
pub fn last_reads(events: &[ReadEvent], name: &SecretName, roles: &TaskRoles) -> Vec<RecentRead> {
    let mut latest = BTreeMap::new();
    for event in events.iter().filter(|event| event.target.includes(name)) {
        let RecentRead { principal, at, .. } = &event.read;
        let last = latest.entry((principal, event.read_by(roles))).or_insert(at);
        *last = at.max(last);
    }
    let reads = latest.into_iter().map(|((principal, by), at)| RecentRead {
        principal: principal.clone(),
        by,
        at: *at,
    });
    let (mut reads, mut harmless): (Vec<_>, Vec<_>) =
        reads.partition(|read| read.by.suggests_use());
    harmless.sort_by_key(|read| (read.by == ReadBy::Ecs, Reverse(read.at)));
    reads.extend(harmless.into_iter().take(MAX_HARMLESS_READS));
    reads
}

/// Returns the principal for the name or ARN of a role, without the role's path.
pub fn role_principal(role: &str) -> String {
    format!("role/{}", role.rsplit('/').next().unwrap_or(role))
}
