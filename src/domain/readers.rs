//! Readers: the workloads and resource shares that reference a secret.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Account, RevisionArn, ServiceRef, Workload};

/// Identifies a trigger: an EventBridge rule or schedule that runs an ECS task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TriggerRef {
    /// One target of an EventBridge rule.
    Rule { bus: String, name: String, target: String },
    /// An EventBridge Scheduler schedule.
    Schedule { group: String, name: String },
}

impl TriggerRef {
    /// Returns `rule` or `schedule`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Rule { .. } => "rule",
            Self::Schedule { .. } => "schedule",
        }
    }

    /// Returns the ARN of the rule or schedule.
    pub fn arn(&self, account: &Account) -> String {
        match self {
            Self::Rule { .. } => account.arn("events", &format!("rule/{}", self.name())),
            Self::Schedule { group, name } => {
                account.arn("scheduler", &format!("schedule/{group}/{name}"))
            }
        }
    }

    /// Returns the name, preceded by its event bus or schedule group unless that is the default.
    pub fn name(&self) -> String {
        let (Self::Rule { bus: parent, name, .. } | Self::Schedule { group: parent, name }) = self;
        if parent == "default" { name.clone() } else { format!("{parent}/{name}") }
    }
}

impl fmt::Display for TriggerRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

/// Identifies something that can start a task, or that lets other accounts read a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReaderKind {
    /// An ECS service, through its task definition.
    Service(ServiceRef),
    /// An ECS service, through its Service Connect configuration.
    ServiceConnect(ServiceRef),
    /// An ECS service, through its Express Mode configuration.
    Express(ServiceRef),
    /// An ECS daemon.
    Daemon { cluster: String, name: String },
    /// A standalone task. It represents every standalone task of its revision in that cluster.
    Task { cluster: String, id: String },
    /// An EventBridge rule or schedule.
    Trigger { id: TriggerRef, cluster: String },
    /// A task definition family with no service. Something else probably runs it.
    Family(String),
    /// A family whose latest revision is newer than the deployed ones, and may soon be deployed.
    Undeployed(String),
    /// A resource share, with the principal that the secret is shared with.
    Share(String),
}

impl ReaderKind {
    /// Returns the stable name that JSON output uses for this kind of reader.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Service(_) => "service",
            Self::ServiceConnect(_) => "service-connect",
            Self::Express(_) => "express-service",
            Self::Daemon { .. } => "daemon",
            Self::Task { .. } => "task",
            Self::Trigger { id, .. } => id.kind(),
            Self::Family(_) | Self::Undeployed(_) => "family",
            Self::Share(_) => "share",
        }
    }

    /// Returns the reader's name, such as `CLUSTER/SERVICE`.
    pub fn name(&self) -> String {
        match self {
            Self::Service(service) | Self::ServiceConnect(service) | Self::Express(service) => {
                service.to_string()
            }
            Self::Daemon { cluster, name } | Self::Task { cluster, id: name } => {
                format!("{cluster}/{name}")
            }
            Self::Trigger { id, .. } => id.name(),
            Self::Family(name) | Self::Undeployed(name) | Self::Share(name) => name.clone(),
        }
    }

    /// Returns the cluster that the reader runs tasks in, if it has one.
    pub fn cluster(&self) -> Option<&str> {
        match self {
            Self::Service(service) | Self::ServiceConnect(service) | Self::Express(service) => {
                Some(&service.cluster)
            }
            Self::Daemon { cluster, .. }
            | Self::Task { cluster, .. }
            | Self::Trigger { cluster, .. } => Some(cluster),
            Self::Family(_) | Self::Undeployed(_) | Self::Share(_) => None,
        }
    }

    /// Returns the part of a search that finds this kind of reader.
    pub fn search_area(&self) -> SearchArea {
        match self {
            Self::Service(_) | Self::ServiceConnect(_) | Self::Express(_) => SearchArea::Services,
            Self::Daemon { .. } => SearchArea::Daemons,
            Self::Task { .. } => SearchArea::Tasks,
            Self::Trigger { id: TriggerRef::Rule { .. }, .. } => SearchArea::Rules,
            Self::Trigger { id: TriggerRef::Schedule { .. }, .. } => SearchArea::Schedules,
            Self::Family(_) | Self::Undeployed(_) => SearchArea::Families,
            Self::Share(_) => SearchArea::Shares,
        }
    }
}

/// Something that references a secret, and the task definition revision through which it does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reader {
    #[serde(rename = "launcher")]
    pub kind: ReaderKind,
    /// The task definition revision that it runs, if it has one.
    pub revision: Option<RevisionArn>,
    /// Whether it specifies only a family, and so always runs the latest revision.
    #[serde(rename = "floating")]
    pub uses_latest_revision: bool,
    /// Whether this is an old deployment of a service, which a newer deployment is replacing.
    #[serde(rename = "outgoing")]
    pub is_being_replaced: bool,
    /// The reader's region, or `None` if it is in the same region as the secret.
    pub region: Option<String>,
}

impl From<ReaderKind> for Reader {
    fn from(kind: ReaderKind) -> Self {
        Self {
            kind,
            revision: None,
            uses_latest_revision: false,
            is_being_replaced: false,
            region: None,
        }
    }
}

impl Reader {
    /// Returns whether a rotation can update this reader: it is a service or a trigger in the
    /// secret's own region, and it references a specific revision.
    pub fn can_be_updated(&self) -> bool {
        self.workload().is_some() && !self.uses_latest_revision
    }

    /// Returns the service, rule or schedule that this is, if it is in the secret's own region.
    pub fn workload(&self) -> Option<Workload> {
        match &self.kind {
            _ if self.region.is_some() => None,
            ReaderKind::Service(service) => Some(Workload::Service(service.clone())),
            ReaderKind::Trigger { id, .. } => Some(Workload::Trigger(id.clone())),
            _ => None,
        }
    }

    /// Returns the service, if this is a service in the secret's own region that references the
    /// secret through its task definition.
    pub fn service(&self) -> Option<&ServiceRef> {
        match &self.kind {
            ReaderKind::Service(service) if self.region.is_none() => Some(service),
            _ => None,
        }
    }
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.kind.name();
        match &self.kind {
            ReaderKind::Service(_) => write!(f, "{name}")?,
            ReaderKind::ServiceConnect(_) => write!(f, "{name} (Service Connect)")?,
            ReaderKind::Express(_) => write!(f, "{name} (Express Mode)")?,
            ReaderKind::Family(_) => write!(f, "task definition {name}")?,
            ReaderKind::Undeployed(_) => write!(f, "undeployed task definition {name}")?,
            ReaderKind::Share(_) => write!(f, "a resource share with {name}")?,
            ReaderKind::Daemon { .. } | ReaderKind::Task { .. } | ReaderKind::Trigger { .. } => {
                write!(f, "{} {name}", self.kind.type_name())?;
            }
        }
        if let Some(revision) = &self.revision {
            let prefix = if self.uses_latest_revision { "latest: " } else { "" };
            write!(f, " ({prefix}{revision})")?;
        }
        if let Some(region) = &self.region {
            write!(f, " in {region}")?;
        }
        Ok(())
    }
}

/// A type of resource that is searched for readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchArea {
    /// ECS services.
    Services,
    /// ECS daemons.
    Daemons,
    /// Standalone ECS tasks.
    Tasks,
    /// EventBridge rules.
    Rules,
    /// EventBridge Scheduler schedules.
    Schedules,
    /// Task definitions that no service runs.
    Families,
    /// Resource shares with other accounts.
    Shares,
}

impl SearchArea {
    /// The areas that may fail to be searched without blocking a deletion, except in strict mode.
    pub const OPTIONAL: [Self; 4] = [Self::Daemons, Self::Rules, Self::Schedules, Self::Shares];

    /// Returns the singular and the plural noun for the resources in this area.
    pub fn nouns(self) -> [&'static str; 2] {
        match self {
            Self::Services => ["service", "services"],
            Self::Daemons => ["daemon", "daemons"],
            Self::Tasks => ["standalone task", "standalone tasks"],
            Self::Rules => ["EventBridge rule", "EventBridge rules"],
            Self::Schedules => ["schedule", "schedules"],
            Self::Families => {
                ["task definition with no service", "task definitions with no service"]
            }
            Self::Shares => ["resource share", "resource shares"],
        }
    }
}
