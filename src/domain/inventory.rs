//! Everything in some regions that can start a task, with what each names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Coverage, Mentions, Reader, ReaderSearch, RevisionArn, SearchArea, SecretName, SecretReaders,
    ServiceRef, Task, UnrecognizedReference, hinting_words,
};

#[derive(Default)]
pub struct Inventory {
    pub launchers: Vec<(Reader, Arc<Mentions>)>,
    /// The running tasks of each service of the home region.
    pub tasks: BTreeMap<ServiceRef, Vec<Task>>,
    /// Those of them that ECS itself will not redeploy.
    pub by_code_deploy: BTreeSet<ServiceRef>,
    /// When a deployment of each revision was made.
    pub deployed_at: BTreeMap<RevisionArn, Timestamp>,
    pub coverage: Coverage,
}

impl Inventory {
    /// Takes in the census of another region.
    pub fn absorb(&mut self, Self { launchers, deployed_at, coverage, .. }: Self) {
        self.deployed_at.extend(deployed_at);
        self.launchers.extend(launchers);
        self.coverage.regions.extend(coverage.regions);
        self.coverage.gaps.extend(coverage.gaps);
        coverage.counts.into_iter().for_each(|(place, more)| self.coverage.count(place, more));
    }

    /// This census with the services and running tasks of `scan`, which is more recent.
    pub fn updated_by(&self, scan: Self) -> Self {
        let is_slow = |reader: &Reader| match reader.launcher.place() {
            SearchArea::Services | SearchArea::Tasks => false,
            SearchArea::Daemons
            | SearchArea::Rules
            | SearchArea::Schedules
            | SearchArea::Families
            | SearchArea::Shares => true,
        };
        let slow = self.launchers.iter().filter(|(reader, _)| is_slow(reader)).cloned();
        let launchers = scan.launchers.into_iter().chain(slow).collect();
        Self { launchers, coverage: self.coverage.clone(), ..scan }
    }

    pub fn evidence<'a>(&self, names: impl IntoIterator<Item = &'a SecretName>) -> ReaderSearch {
        let blank = |name: &SecretName| {
            let (readers, hints) = Default::default();
            SecretReaders { name: name.clone(), readers, hints }
        };
        let mut found: BTreeMap<_, _> = names.into_iter().map(|it| (it, blank(it))).collect();
        let mut hinted: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for &name in found.keys() {
            for word in hinting_words(name) {
                hinted.entry(word).or_default().insert(name);
            }
        }
        for (reader, mentions) in &self.launchers {
            for name in mentions.parameters.iter().flat_map(|it| it.alias.iter().chain([&it.name]))
            {
                if let Some(found) = found.get_mut(name) {
                    found.readers.insert(reader.clone());
                }
            }
            for reference in &mentions.unrecognized {
                let resembled = found.values_mut().filter(|it| reference.resembles(&it.name));
                resembled.for_each(|it| _ = it.readers.insert(reader.clone()));
            }
            for &name in mentions.expose_words().filter_map(|word| hinted.get(word)).flatten() {
                if let Some(found) = found.get_mut(name).filter(|_| !mentions.names(name)) {
                    found.hints.insert(reader.clone());
                }
            }
        }
        ReaderSearch { parameters: found.into_values().collect(), coverage: self.coverage() }
    }

    /// How far the search went, and what it could not interpret.
    pub fn coverage(&self) -> Coverage {
        let unrecognized = self.launchers.iter().flat_map(|(reader, mentions)| {
            let variables = mentions.unrecognized.iter().map(|it| it.variable.clone());
            variables.map(|variable| UnrecognizedReference { reader: reader.clone(), variable })
        });
        Coverage { unrecognized: unrecognized.collect(), ..self.coverage.clone() }
    }
}
