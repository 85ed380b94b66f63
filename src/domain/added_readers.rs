//! The readers that join a rotation after it has started.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{IacTool, RevisionArn, Scope, TargetService, TargetTrigger, Workload};

/// Services, rules and schedules that join a rotation whose plan left them out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddedReaders {
    /// The services, whose waves follow those that the rotation already has.
    pub targets: Vec<TargetService>,
    pub triggers: Vec<TargetTrigger>,
    /// The revisions that they run, other than those that the rotation already copies.
    pub revisions: BTreeSet<RevisionArn>,
    /// Those of their resources that an infrastructure tool manages.
    pub managed_by: BTreeMap<String, IacTool>,
}

impl AddedReaders {
    /// Returns what the workloads of `added` add to the scope `existing`.
    pub fn new(added: Scope, existing: &Scope) -> Self {
        let Scope { mut targets, triggers, included_readers: mut revisions, managed_by, .. } =
            added;
        let next_wave = existing.targets.last().map_or(0, |last| last.wave + 1);
        for target in &mut targets {
            target.wave += next_wave;
        }
        let already_copied = existing.source_revisions();
        revisions.retain(|revision| !already_copied.contains(&revision));
        Self { targets, triggers, revisions, managed_by }
    }

    /// Returns the services, followed by the rules and schedules.
    pub fn workloads(&self) -> Vec<Workload> {
        let mut scope = Scope::default();
        self.add_to(&mut scope);
        scope.workloads()
    }

    /// Adds these readers to `scope`.
    pub fn add_to(&self, scope: &mut Scope) {
        scope.targets.extend(self.targets.iter().cloned());
        scope.triggers.extend(self.triggers.iter().cloned());
        scope.included_readers.extend(self.revisions.iter().cloned());
        scope.managed_by.extend(self.managed_by.clone());
    }
}
