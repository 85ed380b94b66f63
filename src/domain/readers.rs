//! Who reads a parameter, as far as a search could tell.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Account, RevisionArn, SecretName, ServiceRef};

/// What no search covers.
pub const UNSEEN: [&str; 5] =
    ["Step Functions", "Batch", "CodeBuild", "Pipes", "code that reads secrets itself"];

/// An EventBridge target or a Scheduler schedule that runs an ECS task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TriggerRef {
    Rule { bus: String, name: String, target: String },
    Schedule { group: String, name: String },
}

impl TriggerRef {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Rule { .. } => "rule",
            Self::Schedule { .. } => "schedule",
        }
    }

    pub fn arn(&self, here: &Account) -> String {
        match self {
            Self::Rule { .. } => here.arn("events", &format!("rule/{}", self.name())),
            Self::Schedule { group, name } => {
                here.arn("scheduler", &format!("schedule/{group}/{name}"))
            }
        }
    }

    /// With its bus or group, unless that is the default one.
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

/// Something that can start a task, or that lets others read a parameter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReaderKind {
    Service(ServiceRef),
    ServiceConnect(ServiceRef),
    Express(ServiceRef),
    Daemon {
        cluster: String,
        name: String,
    },
    /// It stands for every standalone task of its revision in that cluster.
    Task {
        cluster: String,
        id: String,
    },
    Trigger {
        id: TriggerRef,
        cluster: String,
    },
    /// No service runs it, so something else is meant to.
    Family(String),
    /// Its latest revision is newer than those in service, and may be about to be deployed.
    Undeployed(String),
    /// With whom the parameter is shared.
    Share(String),
}

impl ReaderKind {
    /// One stable word, for programs.
    pub fn kind(&self) -> &'static str {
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

    pub fn name(&self) -> String {
        match self {
            Self::Service(it) | Self::ServiceConnect(it) | Self::Express(it) => it.to_string(),
            Self::Daemon { cluster, name } | Self::Task { cluster, id: name } => {
                format!("{cluster}/{name}")
            }
            Self::Trigger { id, .. } => id.name(),
            Self::Family(name) | Self::Undeployed(name) | Self::Share(name) => name.clone(),
        }
    }

    pub fn cluster(&self) -> Option<&str> {
        match self {
            Self::Service(it) | Self::ServiceConnect(it) | Self::Express(it) => Some(&it.cluster),
            Self::Daemon { cluster, .. }
            | Self::Task { cluster, .. }
            | Self::Trigger { cluster, .. } => Some(cluster),
            Self::Family(_) | Self::Undeployed(_) | Self::Share(_) => None,
        }
    }

    pub fn place(&self) -> SearchArea {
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reader {
    pub launcher: ReaderKind,
    pub revision: Option<RevisionArn>,
    /// It names the bare family, so it runs whichever revision is the latest.
    pub floating: bool,
    /// The service has moved on, and this deployment is only winding down.
    pub outgoing: bool,
    /// `None` in the parameter's own region.
    pub region: Option<String>,
}

impl From<ReaderKind> for Reader {
    fn from(launcher: ReaderKind) -> Self {
        Self { launcher, revision: None, floating: false, outgoing: false, region: None }
    }
}

impl Reader {
    /// The service of this region whose revision does the reading.
    pub fn service(&self) -> Option<&ServiceRef> {
        match (&self.launcher, &self.region) {
            (ReaderKind::Service(service), None) => Some(service),
            _ => None,
        }
    }
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.launcher.name();
        match &self.launcher {
            ReaderKind::Service(_) => write!(f, "{name}"),
            ReaderKind::ServiceConnect(_) => write!(f, "{name} (Service Connect)"),
            ReaderKind::Express(_) => write!(f, "{name} (Express Mode)"),
            ReaderKind::Family(_) => write!(f, "idle family {name}"),
            ReaderKind::Share(_) => write!(f, "a share with {name}"),
            other => write!(f, "{} {name}", other.kind()),
        }?;
        if let Some(revision) = &self.revision {
            write!(f, " ({}{revision})", if self.floating { "latest: " } else { "" })?;
        }
        self.region.iter().try_for_each(|region| write!(f, " in {region}"))
    }
}

/// Where readers are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchArea {
    Services,
    Daemons,
    Tasks,
    Rules,
    Schedules,
    Families,
    Shares,
}

impl SearchArea {
    /// Those whose search may fail without holding everything.
    pub const OPTIONAL: [Self; 4] = [Self::Daemons, Self::Rules, Self::Schedules, Self::Shares];

    /// For one, and for several.
    pub fn nouns(self) -> [&'static str; 2] {
        match self {
            Self::Services => ["service", "services"],
            Self::Daemons => ["daemon", "daemons"],
            Self::Tasks => ["standalone task", "standalone tasks"],
            Self::Rules => ["rule", "rules"],
            Self::Schedules => ["schedule", "schedules"],
            Self::Families => ["idle family", "idle families"],
            Self::Shares => ["share", "shares"],
        }
    }
}

/// A place that could not be searched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SearchGap {
    pub place: SearchArea,
    pub region: Option<String>,
    pub why: String,
}

impl fmt::Display for SearchGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.place.nouns()[1])?;
        self.region.iter().try_for_each(|region| write!(f, " in {region}"))?;
        write!(f, " ({})", self.why)
    }
}

/// A reference that a search could not interpret, so it may read any secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnrecognizedReference {
    pub reader: Reader,
    pub variable: Option<String>,
}

impl fmt::Display for UnrecognizedReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.variable.as_deref().unwrap_or("a credential");
        write!(f, "{what} of {} (its reference is not recognized)", self.reader)
    }
}

/// How far a search went.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    pub regions: Vec<String>,
    /// How many there are, in each place that was searched.
    pub counts: BTreeMap<SearchArea, usize>,
    pub gaps: Vec<SearchGap>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unrecognized: BTreeSet<UnrecognizedReference>,
}

impl Coverage {
    /// Everything that may hide a reader: the gaps, then the unrecognized references.
    pub fn unchecked(&self) -> Vec<String> {
        let gaps = self.gaps.iter().map(ToString::to_string);
        gaps.chain(self.unrecognized.iter().map(ToString::to_string)).collect()
    }
    pub fn count(&mut self, place: SearchArea, more: usize) {
        *self.counts.entry(place).or_default() += more;
    }
}

/// What was found for one parameter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretReaders {
    pub name: SecretName,
    pub readers: BTreeSet<Reader>,
    /// Their `environment` or `command` has the name, or a path above it. That holds nothing.
    pub hints: BTreeSet<Reader>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReaderSearch {
    /// Sorted by name.
    pub parameters: Vec<SecretReaders>,
    pub coverage: Coverage,
}

impl ReaderSearch {
    pub fn of(&self, name: &SecretName) -> Option<&SecretReaders> {
        let index = self.parameters.binary_search_by(|it| it.name.cmp(name)).ok()?;
        self.parameters.get(index)
    }

    pub fn add(&mut self, name: &SecretName, reader: Reader) {
        if let Ok(index) = self.parameters.binary_search_by(|it| it.name.cmp(name)) {
            self.parameters[index].readers.insert(reader);
        }
    }

    /// A reader that was seen before is not gone just because its place can no longer be searched.
    pub fn remembering(mut self, earlier: Option<&Self>) -> Self {
        for SecretReaders { name, readers, .. } in earlier.iter().flat_map(|it| &it.parameters) {
            for reader in readers {
                let hides = |gap: &SearchGap| {
                    gap.place == reader.launcher.place() && gap.region == reader.region
                };
                if self.coverage.gaps.iter().any(hides) {
                    self.add(name, reader.clone());
                }
            }
        }
        self
    }

    /// The parameters that have a reader.
    pub fn read(&self) -> impl Iterator<Item = &SecretReaders> {
        self.parameters.iter().filter(|it| !it.readers.is_empty())
    }

    pub fn readers(&self) -> impl Iterator<Item = &Reader> {
        self.parameters.iter().flat_map(|it| &it.readers)
    }

    pub fn without(mut self, ignored: impl Fn(&Reader) -> bool) -> Self {
        for parameter in &mut self.parameters {
            parameter.readers.retain(|reader| !ignored(reader));
        }
        self
    }
}
