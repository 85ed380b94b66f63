//! The true state of the account over time, which tells a race from a check that was too old.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::SecretName;
use crate::sim::{Account, TaskStatus};

/// The simulator's key for a parameter or a secret.
pub fn key_of(name: &SecretName) -> String {
    name.as_str().trim_start_matches('/').into()
}

/// The versions of each parameter and secret that can be read, the current one last.
pub fn contents(account: &Account) -> BTreeMap<String, Vec<String>> {
    let parameters =
        account.resources.parameters.iter().map(|(key, it)| (key.clone(), it.values.clone()));
    let secrets = account.resources.secrets.iter().filter(|(_, it)| it.deletion.is_none()).map(
        |(name, it)| {
            let values =
                it.versions.iter().chain(it.version(None, None)).map(|it| it.value.clone());
            (format!("secretsmanager:{name}"), values.collect())
        },
    );
    parameters.chain(secrets).collect()
}

/// The revision that a service is on, or on its way to.
pub fn current_revision(account: &Account, service: usize) -> &String {
    let service = &account.services[service];
    match service
        .deployment_group
        .iter()
        .flat_map(|it| it.deployments.last())
        .find(|run| run.outcome.is_none())
    {
        Some(run) if run.rollback_of.is_none() => &run.revision,
        Some(run) => {
            let original = service.deployments.iter().find(|it| it.id == run.original_task_set);
            &original.unwrap_or(service.primary()).revision
        }
        None => &service.primary().revision,
    }
}

pub fn references(account: &Account, revision: &str, key: &str) -> bool {
    account.resources.keys_referenced_by(revision).iter().any(|it| it == key)
}

pub fn is_needed(account: &Account, key: &str) -> bool {
    let mut services = 0..account.services.len();
    account.is_referenced(key)
        || services.any(|service| references(account, current_revision(account, service), key))
}

/// Whether every secret that `revision` references exists.
pub fn can_start(account: &Account, revision: &str) -> bool {
    account.resources.values_read_by(revision).len()
        == account.resources.references_of(revision).len()
}

#[derive(Clone, Default, PartialEq)]
pub struct ServiceFacts {
    /// See [`current_revision`].
    pub revision: String,
    /// The id of its latest deployment, by ECS or by CodeDeploy.
    pub deployment: String,
    /// The revisions of all its deployments, and the current one.
    pub deployed: BTreeSet<String>,
    /// The revisions of its running tasks, and the values that those tasks hold.
    pub running: BTreeSet<String>,
    pub held: BTreeSet<String>,
    /// What a new task would get. It is only filled in when a hook may revoke a value.
    pub would_read: Vec<String>,
    /// It has no task that is healthy and will stay so.
    pub is_down: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    /// The current value of each parameter and secret.
    pub values: BTreeMap<String, String>,
    pub services: Vec<ServiceFacts>,
    /// The revisions that rules and schedules run.
    pub scheduled: Vec<String>,
    /// For each operator, the keys that their unverified rotation needs in order to roll back.
    pub rollback_needs: [BTreeSet<String>; 2],
}

impl Facts {
    pub fn of(account: &Account) -> Self {
        let current = |(key, mut versions): (String, Vec<String>)| Some((key, versions.pop()?));
        let services = (0..account.services.len()).map(|index| service_facts(account, index));
        Self {
            values: contents(account).into_iter().filter_map(current).collect(),
            services: services.collect(),
            scheduled: account.other_workloads.revisions(&account.resources).collect(),
            rollback_needs: Default::default(),
        }
    }

    /// False for a service that did not exist yet.
    pub fn service_is(&self, index: usize, test: impl FnOnce(&ServiceFacts) -> bool) -> bool {
        self.services.get(index).is_some_and(test)
    }
}

fn service_facts(account: &Account, index: usize) -> ServiceFacts {
    let service = &account.services[index];
    let revision = current_revision(account, index);
    let latest_run = service.deployment_group.as_ref().and_then(|it| it.deployments.last());
    let running = || service.tasks.iter().filter(|it| it.status == TaskStatus::Running);
    let deployed = service.deployments.iter().map(|it| &it.revision).chain([revision]);
    ServiceFacts {
        revision: revision.clone(),
        deployment: latest_run.map_or(&service.primary().id, |run| &run.id).clone(),
        deployed: deployed.cloned().collect(),
        running: running().map(|it| it.revision.clone()).collect(),
        held: running().flat_map(|it| &it.values).cloned().collect(),
        would_read: Vec::new(),
        is_down: !running()
            .any(|it| it.fault.is_none() && it.is_healthy(&account.resources, account.now)),
    }
}

/// Each state of the account, with the time at which it was first seen.
#[derive(Default)]
pub struct History(Vec<(i64, Facts)>);

impl History {
    pub fn note(&mut self, now: i64, facts: Facts) {
        if self.0.last().is_none_or(|(_, last)| *last != facts) {
            self.0.push((now, facts));
        }
    }

    pub fn latest(&self) -> &Facts {
        &self.0.last().expect("the account is observed before the first command").1
    }

    /// Every state from the one that was in force at `time`.
    pub fn since(&self, time: i64) -> impl Iterator<Item = &Facts> {
        let first = self.0.partition_point(|(at, _)| *at < time).saturating_sub(1);
        self.0[first..].iter().map(|(_, facts)| facts)
    }
}
