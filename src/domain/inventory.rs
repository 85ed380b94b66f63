//! Every workload in the searched regions, and the secrets that each one references.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::recent_reads::{TaskRoles, last_reads};
use super::{
    Account, Coverage, Mentions, Problem, ReadEvent, Reader, ReaderSearch, SearchArea,
    SecretAddress, SecretName, SecretReaders, ServiceRef, Task, UnrecognizedReference, hint_words,
};

/// The result of scanning one or more regions for workloads.
#[derive(Clone, Default)]
pub struct Inventory {
    /// Each workload, with the secrets that it references.
    pub workloads: Vec<(Reader, Arc<Mentions>)>,
    /// The running tasks of each service in the rotation's own region.
    pub tasks: BTreeMap<ServiceRef, Arc<[Task]>>,
    /// The services in that region that CodeDeploy deploys, and that ECS itself cannot redeploy.
    pub code_deploy_services: BTreeSet<ServiceRef>,
    /// The reads of secrets that CloudTrail shows.
    pub read_events: Vec<ReadEvent>,
    /// When each standalone task that is a reader was created, by its ID.
    pub task_created_at: BTreeMap<String, Timestamp>,
    /// What was searched, and what could not be.
    pub coverage: Coverage,
    /// The denial that kept the daemons from being searched, if any. It forbids every deletion.
    pub daemons_denial: Option<Problem>,
}

impl Inventory {
    /// Returns this inventory together with that of another region, or of other areas.
    pub fn merge(mut self, other: Self) -> Self {
        self.workloads.extend(other.workloads);
        self.tasks.extend(other.tasks);
        self.code_deploy_services.extend(other.code_deploy_services);
        self.read_events.extend(other.read_events);
        self.task_created_at.extend(other.task_created_at);
        self.coverage.merge(other.coverage);
        self.daemons_denial = self.daemons_denial.or(other.daemons_denial);
        self
    }

    /// Returns this inventory with its services and running tasks replaced by those of `scan`,
    /// which is more recent.
    pub fn updated_by(&self, scan: Self) -> Self {
        let is_rescanned = |reader: &Reader| {
            matches!(reader.kind.search_area(), SearchArea::Services | SearchArea::Tasks)
        };
        let kept = self.workloads.iter().filter(|(reader, _)| !is_rescanned(reader)).cloned();
        let workloads = scan.workloads.into_iter().chain(kept).collect();
        Self { workloads, coverage: self.coverage.clone(), ..scan }
    }

    /// Returns the readers of each of `names`.
    pub fn find_readers<'a>(
        &self,
        names: impl IntoIterator<Item = &'a SecretName>,
    ) -> ReaderSearch {
        self.find_readers_except(names, |_| false)
    }

    /// Returns the readers that each of `names` will have once the workloads for which `is_updated`
    /// returns true no longer reference it. Those may still be possible readers.
    pub fn find_readers_except<'a>(
        &self,
        names: impl IntoIterator<Item = &'a SecretName>,
        is_updated: impl Fn(&Reader) -> bool,
    ) -> ReaderSearch {
        let mut results: BTreeMap<_, _> =
            names.into_iter().map(|name| (name, SecretReaders::none(name.clone()))).collect();
        let mut names_by_word: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for &name in results.keys() {
            for word in hint_words(name) {
                names_by_word.entry(word).or_default().insert(name);
            }
        }
        for (reader, mentions) in &self.workloads {
            let mut referenced = BTreeSet::new();
            if !is_updated(reader) {
                let names =
                    mentions.secrets.iter().flat_map(|it| it.alias.iter().chain([&it.name]));
                referenced.extend(names.filter_map(|name| Some(*results.get_key_value(name)?.0)));
                for reference in &mentions.unrecognized {
                    referenced.extend(results.keys().filter(|name| reference.contains_name(name)));
                }
            }
            let hinted = mentions.expose_words().filter_map(|word| names_by_word.get(word));
            for name in hinted.flatten().chain(&referenced) {
                let Some(SecretReaders { readers, hints, .. }) = results.get_mut(name) else {
                    continue;
                };
                if referenced.contains(name) { readers } else { hints }.insert(reader.clone());
            }
        }
        let roles = self.task_roles();
        for result in results.values_mut() {
            for read in last_reads(&self.read_events, &result.name, &roles) {
                result.add_read(read);
            }
        }
        ReaderSearch { secrets: results.into_values().collect(), coverage: self.coverage() }
    }

    fn task_roles(&self) -> TaskRoles<'_> {
        let mut roles = TaskRoles::default();
        for (_, mentions) in &self.workloads {
            roles.execution.extend(mentions.execution_role.as_deref());
            roles.task.extend(mentions.task_role.as_deref());
        }
        roles
    }

    /// Returns the readers of a secret that is not in `home`, the account and region of the search.
    pub fn find_external_readers(&self, address: &SecretAddress, home: &Account) -> SecretReaders {
        let readers = self.workloads.iter().filter(|(_, mentions)| {
            mentions.external.iter().any(|mention| mention.address(home).may_be(address))
        });
        let readers = readers.map(|(reader, _)| reader.clone()).collect();
        SecretReaders { readers, ..SecretReaders::none(address.name.clone()) }
    }

    /// Returns what was searched, including the references that could not be parsed.
    pub fn coverage(&self) -> Coverage {
        let unrecognized = self.workloads.iter().flat_map(|(reader, mentions)| {
            mentions.unrecognized.iter().map(|reference| UnrecognizedReference {
                reader: reader.clone(),
                variable: reference.variable.clone(),
            })
        });
        Coverage { unrecognized: unrecognized.collect(), ..self.coverage.clone() }
    }
}
