//! Readers: the workloads, resource shares and principals that use a secret.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Account, RevisionArn, SearchArea, ServiceRef, Workload};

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

/// Identifies something that reads secrets, can start a task, or lets other accounts read a secret.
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
    /// A resource of another AWS service, such as a state machine or a CodeBuild project.
    Resource { area: SearchArea, name: String },
    /// An IAM principal that CloudTrail has seen reading the secret, such as `role/billing`.
    Principal(String),
}

impl ReaderKind {
    /// Returns the stable name that JSON output uses for this kind of reader.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::ServiceConnect(_) => "service-connect",
            Self::Express(_) => "express-service",
            _ => self.search_area().reader_type(),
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
            Self::Family(name)
            | Self::Undeployed(name)
            | Self::Share(name)
            | Self::Resource { name, .. }
            | Self::Principal(name) => name.clone(),
        }
    }

    /// Returns `TYPE:NAME`, which differs between readers that have the same name.
    pub fn qualified_name(&self) -> String {
        format!("{}:{}", self.type_name(), self.name())
    }

    /// Returns whether `typed` is the reader's name or qualified name. A principal may also be
    /// given without its `role/` or `user/`.
    pub fn is_named(&self, typed: &str) -> bool {
        let is_principal_name =
            matches!(self, Self::Principal(name) if name.rsplit('/').next() == Some(typed));
        typed == self.name() || typed == self.qualified_name() || is_principal_name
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
            Self::Family(_)
            | Self::Undeployed(_)
            | Self::Share(_)
            | Self::Resource { .. }
            | Self::Principal(_) => None,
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
            Self::Resource { area, .. } => *area,
            Self::Principal(_) => SearchArea::CloudTrail,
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

    /// Returns whether this starts tasks of a task definition without being a service: a rule, a
    /// schedule, a pipe or a state machine.
    pub fn launches_tasks(&self) -> bool {
        matches!(self.kind, ReaderKind::Trigger { .. } | ReaderKind::Resource { .. })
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

    /// Returns whether this is one of `workloads`, or the settings of one.
    pub fn is_one_of(&self, workloads: &[Workload]) -> bool {
        let owner = match &self.kind {
            ReaderKind::ServiceConnect(id) | ReaderKind::Express(id) if self.region.is_none() => {
                Some(Workload::Service(id.clone()))
            }
            _ => self.workload(),
        };
        owner.is_some_and(|workload| workloads.contains(&workload))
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
            ReaderKind::Resource { area, .. } => write!(f, "{} {name}", area.singular())?,
            ReaderKind::Principal(_) => write!(f, "{name} (a recent read in CloudTrail)")?,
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
