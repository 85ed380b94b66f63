//! The workloads that are not services: standalone tasks, managed daemons, triggers, and the
//! resources of other AWS services that use secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::resources::Resources;
use super::role::RolePermissions;
use super::secret::SECRETS_MANAGER_PREFIX;
use super::task::Task;
use super::time::Millis;

/// Everything in a region that uses secrets or can start a task, apart from ECS services.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OtherWorkloads {
    /// Standalone tasks, each with the name of its cluster.
    pub tasks: Vec<(String, Task)>,
    /// The ARN of each managed daemon's task definition, by `cluster/name`.
    pub daemons: BTreeMap<String, String>,
    /// Daemon task definitions by ARN.
    pub daemon_definitions: BTreeMap<String, Value>,
    /// The names of the EventBridge event buses, apart from the default bus.
    pub buses: BTreeSet<String>,
    /// The targets of each EventBridge rule, by `bus/name`.
    pub rules: BTreeMap<String, Vec<Value>>,
    /// The CreateSchedule input of each schedule, by `group/name`.
    pub schedules: BTreeMap<String, Value>,
    /// The client token of every UpdateSchedule request that was applied.
    pub schedule_tokens: BTreeSet<String>,
    /// When each schedule was first due after it was last written, if it is an enabled `rate()`.
    pub first_runs: BTreeMap<String, Millis>,
    /// When each schedule was last written.
    pub modified_at: BTreeMap<String, Millis>,
    /// Step Functions state machines by name.
    pub state_machines: BTreeMap<String, Value>,
    /// Batch job definitions by `name:revision`, including the INACTIVE ones.
    pub job_definitions: BTreeMap<String, Value>,
    /// CodeBuild projects by name.
    pub projects: BTreeMap<String, Value>,
    /// EventBridge pipes by name.
    pub pipes: BTreeMap<String, Value>,
    /// Lambda functions by name.
    pub functions: BTreeMap<String, Value>,
}

impl OtherWorkloads {
    /// Advances the standalone tasks by one simulation step. Their role may read every secret.
    pub fn tick(&mut self, resources: &mut Resources, now: Millis) {
        for (_, task) in &mut self.tasks {
            task.tick(&RolePermissions::default(), resources, now);
        }
    }

    /// Returns the ARNs of the revisions that rules and schedules would start now, and of those
    /// that standalone tasks are running.
    pub fn revisions<'a>(&'a self, resources: &'a Resources) -> impl Iterator<Item = String> + 'a {
        let rule_targets = self.rules.values().flatten();
        let schedule_targets = self.schedules.values().map(|schedule| &schedule["Target"]);
        let triggered = rule_targets.chain(schedule_targets).filter_map(|target| {
            let reference = target["EcsParameters"]["TaskDefinitionArn"].as_str()?;
            let (arn, _) = resources.resolve_revision(reference).ok()?;
            Some(arn)
        });
        let running = self.tasks.iter().filter(|(_, task)| task.stop.is_none());
        triggered.chain(running.map(|(_, task)| task.revision.clone()))
    }

    /// Returns the keys of the secrets without which a state machine, a pipe, a Batch job or a
    /// build would fail.
    pub fn keys_needed_outside_ecs(&self, resources: &Resources) -> Vec<String> {
        let definitions = self.state_machines.values().filter_map(|it| it["definition"].as_str());
        let definitions: Vec<Value> = definitions.flat_map(serde_json::from_str).collect();
        let states = definitions.iter().filter_map(|it| it["States"].as_object());
        let arguments = states.flat_map(|states| states.values()).map(|state| &state["Parameters"]);
        let of_pipes = self.pipes.values().map(|it| &it["TargetParameters"]["EcsTaskParameters"]);
        let variables = self
            .projects
            .values()
            .filter_map(|it| it["environment"]["environmentVariables"].as_array());

        let mut keys = Vec::new();
        for settings in arguments.chain(of_pipes).chain(variables.flatten()) {
            let text = |field| settings[field].as_str();
            let task_definition = text("TaskDefinition").or(text("TaskDefinitionArn"));
            if let Some(Ok((arn, _))) = task_definition.map(|it| resources.resolve_revision(it)) {
                keys.extend(resources.keys_referenced_by(&arn));
            }
            let value_of_type = |kind| text("value").filter(|_| settings["type"] == kind);
            let parameter = text("Name").or(value_of_type("PARAMETER_STORE"));
            keys.extend(parameter.and_then(|name| resources.parameter_key(name)));
            let secret = text("SecretId").or(value_of_type("SECRETS_MANAGER"));
            keys.extend(
                secret.map(|id| format!("{SECRETS_MANAGER_PREFIX}{}", resources.secret_name(id))),
            );
        }
        let active_jobs = self.job_definitions.values().filter(|it| it["status"] == "ACTIVE");
        keys.extend(active_jobs.flat_map(|definition| resources.keys_in(definition)));
        keys
    }
}
