//! The true state of the account over time. The checker uses it to tell an unavoidable race from a
//! check that was too old.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::SecretName;
use crate::sim::{Account, KeyStatus, TaskStatus};

/// Returns the simulator's key for a secret, which is its name without a leading slash.
pub fn key_of(name: &SecretName) -> String {
    name.as_str().trim_start_matches('/').into()
}

/// Returns the values of all versions of each readable secret, by key. The current value is last.
pub fn secret_versions(account: &Account) -> BTreeMap<String, Vec<String>> {
    let mut values_by_key = BTreeMap::new();
    for (key, parameter) in &account.resources.parameters {
        values_by_key.insert(key.clone(), parameter.values.clone());
    }
    for (name, secret) in &account.resources.secrets {
        if secret.deletion.is_none() {
            let versions = secret.versions.iter().chain(secret.version(None, None));
            let values = versions.map(|version| version.value.clone()).collect();
            values_by_key.insert(format!("secretsmanager:{name}"), values);
        }
    }
    values_by_key
}

/// Returns the revision that a service runs, or that a deployment in progress is moving it to.
pub fn current_revision(account: &Account, service_index: usize) -> &String {
    let service = &account.services[service_index];
    let latest = service.deployment_group.as_ref().and_then(|group| group.deployments.last());
    let Some(in_progress) = latest.filter(|deployment| deployment.outcome.is_none()) else {
        return &service.primary().revision;
    };
    if in_progress.rollback_of.is_none() {
        return &in_progress.revision;
    }
    let mut task_sets = service.deployments.iter();
    let original = task_sets.find(|task_set| task_set.id == in_progress.original_task_set);
    &original.unwrap_or(service.primary()).revision
}

/// Returns whether `revision` references the secret with `key`.
pub fn references(account: &Account, revision: &str, key: &str) -> bool {
    account.resources.keys_referenced_by(revision).iter().any(|referenced| referenced == key)
}

/// Returns whether any workload, or any deployment in progress, references the secret with `key`.
pub fn is_needed(account: &Account, key: &str) -> bool {
    let mut indexes = 0..account.services.len();
    account.is_referenced(key)
        || indexes.any(|index| references(account, current_revision(account, index), key))
}

/// Returns whether every secret that `revision` references exists.
pub fn can_start(account: &Account, revision: &str) -> bool {
    account.resources.values_read_by(revision).len()
        == account.resources.references_of(revision).len()
}

/// The state of one service at one time.
#[derive(Clone, Default, PartialEq)]
pub struct ServiceFacts {
    /// The service's [`current_revision`].
    pub revision: String,
    /// The id of its latest deployment, by ECS or by CodeDeploy.
    pub deployment_id: String,
    /// The revisions of all its deployments, including the current revision.
    pub deployed_revisions: BTreeSet<String>,
    /// The revisions of its running tasks.
    pub running_revisions: BTreeSet<String>,
    /// The secret values that its running tasks were started with.
    pub running_values: BTreeSet<String>,
    /// The secret values that a new task would get. Empty unless a value may be revoked.
    pub new_task_values: Vec<String>,
    /// The service has no task that is healthy and will stay healthy.
    pub is_down: bool,
}

/// The state of one access key at one time.
#[derive(Clone, Copy, PartialEq)]
pub struct KeyFacts {
    pub status: KeyStatus,
    /// A program outside ECS uses the key.
    pub is_used_elsewhere: bool,
}

impl KeyFacts {
    pub fn is_active(self) -> bool {
        self.status == KeyStatus::Active
    }
}

/// The state of the account at one time.
#[derive(Clone, Default, PartialEq)]
pub struct Facts {
    /// The current value of each secret, by key.
    pub values: BTreeMap<String, String>,
    /// The services, in the same order as in the account.
    pub services: Vec<ServiceFacts>,
    /// The revisions that rules and schedules run.
    pub trigger_revisions: Vec<String>,
    /// The secret values that their next tasks would get. Empty unless a value may be revoked.
    pub trigger_values: Vec<String>,
    /// The secrets that state machines, pipes, Batch jobs and CodeBuild projects need.
    pub needed_outside_ecs: Vec<String>,
    /// Every access key that has ever existed, by its ID.
    pub access_keys: BTreeMap<String, KeyFacts>,
    /// For each operator, the secrets that their unverified rotation needs in order to roll back.
    pub rollback_needs: [BTreeSet<String>; 2],
}

impl Facts {
    /// Reads the account's current state. `rollback_needs` and the values that new tasks would
    /// get are left empty.
    pub fn of(account: &Account) -> Self {
        let values = secret_versions(account)
            .into_iter()
            .filter_map(|(key, mut versions)| Some((key, versions.pop()?)));
        let services = (0..account.services.len()).map(|index| service_facts(account, index));
        let access_keys = account.resources.access_keys.iter().map(|key| {
            let facts = KeyFacts { status: key.status, is_used_elsewhere: key.is_used_elsewhere };
            (key.id.clone(), facts)
        });
        Self {
            access_keys: access_keys.collect(),
            values: values.collect(),
            services: services.collect(),
            trigger_revisions: account.other_workloads.revisions(&account.resources).collect(),
            trigger_values: Vec::new(),
            needed_outside_ecs: account.other_workloads.keys_needed_outside_ecs(&account.resources),
            rollback_needs: Default::default(),
        }
    }

    /// Returns whether the service with `index` existed at this time and satisfied `test`.
    pub fn service_matches(&self, index: usize, test: impl FnOnce(&ServiceFacts) -> bool) -> bool {
        self.services.get(index).is_some_and(test)
    }

    /// Returns whether the access key `id` had been created at this time and satisfied `test`.
    pub fn key_matches(&self, id: &str, test: impl FnOnce(KeyFacts) -> bool) -> bool {
        self.access_keys.get(id).copied().is_some_and(test)
    }
}

fn service_facts(account: &Account, index: usize) -> ServiceFacts {
    let service = &account.services[index];
    let revision = current_revision(account, index);
    let code_deploy = service.deployment_group.as_ref().and_then(|group| group.deployments.last());
    let deployment_id = code_deploy.map_or(&service.primary().id, |deployment| &deployment.id);
    let deployed = service.deployments.iter().map(|deployment| &deployment.revision);
    let running_tasks = || service.tasks.iter().filter(|task| task.status == TaskStatus::Running);
    let has_working_task = running_tasks()
        .any(|task| task.fault.is_none() && task.is_healthy(&account.resources, account.now));
    ServiceFacts {
        revision: revision.clone(),
        deployment_id: deployment_id.clone(),
        deployed_revisions: deployed.chain([revision]).cloned().collect(),
        running_revisions: running_tasks().map(|task| task.revision.clone()).collect(),
        running_values: running_tasks().flat_map(|task| &task.values).cloned().collect(),
        new_task_values: Vec::new(),
        is_down: !has_working_task,
    }
}

/// Each state of the account, with the time at which it was first observed.
#[derive(Default)]
pub struct History(Vec<(i64, Facts)>);

impl History {
    /// Adds `facts`, unless nothing has changed.
    pub fn record(&mut self, now: i64, facts: Facts) {
        if self.0.last().is_none_or(|(_, last)| *last != facts) {
            self.0.push((now, facts));
        }
    }

    /// Returns the most recently observed state.
    pub fn latest(&self) -> &Facts {
        &self.0.last().expect("the account is observed before the first command").1
    }

    /// Returns the state that the account was in at `time`, and every later one.
    pub fn since(&self, time: i64) -> impl Iterator<Item = &Facts> {
        let first = self.0.partition_point(|(at, _)| *at < time).saturating_sub(1);
        self.0[first..].iter().map(|(_, facts)| facts)
    }
}
