//! The description from which an account is built, through the same API that clients call.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Millis;
use super::account::{Account, Dice, Timing, World, seconds};
use super::api::Refusal;
use super::blue_green::{End, Run};
use super::secret::PREFIX;
use super::service::Behaviour;
use super::task::{Status, Task};
use super::timed_event::Scheduled;

const AGE: Millis = 3 * 24 * 60 * 60_000;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub account: String,
    pub region: String,
    pub seed: u64,
    /// In seconds.
    pub read_lag: f64,
    pub timing: Timing,
    pub denied: BTreeSet<String>,
    /// Settings for every parameter, as PutParameter takes them.
    pub parameter_defaults: Value,
    /// Settings for single parameters and secrets, by name.
    pub parameters: BTreeMap<String, Value>,
    /// Happenings, and a drill's changes, are about the first.
    pub services: Vec<ServiceSketch>,
    /// Further calls that build the account: each an operation and its input.
    pub calls: Vec<(String, Value)>,
    pub happenings: Vec<Scheduled>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSketch {
    pub cluster: String,
    pub name: String,
    pub revision: u32,
    pub desired: usize,
    pub balanced: bool,
    pub sidecar: bool,
    /// By variable. Each parameter is made, with a random value. `arn:/a/b` stands for its ARN,
    /// and `secretsmanager:a/b:key::` for a key of a JSON secret.
    pub secrets: BTreeMap<String, String>,
    pub environment: BTreeMap<String, String>,
    /// More of what CreateService takes.
    pub ecs: Value,
    /// With the CODE_DEPLOY controller: more of what CreateDeploymentGroup takes, and the events
    /// that have a hook in the AppSpec of its last deployment.
    pub group: Value,
    pub app_spec_hooks: Vec<String>,
    pub behaviour: Behaviour,
}

impl Scenario {
    /// Each has a parameter of its own, and names the `shared` ones too.
    pub fn add_fleet(&mut self, services: usize, tasks: usize, shared: usize) {
        let shared = (0..shared).map(|n| (format!("SHARED_{n}"), format!("/fleet/shared/p{n}")));
        self.services.extend((0..services).map(|n| {
            ServiceSketch {
                cluster: format!("fleet-{}", n / 250 + 1),
                name: format!("service-{n}"),
                desired: tasks,
                secrets: shared
                    .clone()
                    .chain([("TOKEN".into(), format!("/fleet/service-{n}/token"))])
                    .collect(),
                environment: [("LOG_LEVEL".into(), "info".into())].into(),
                ..ServiceSketch::default()
            }
        }));
    }

    pub(super) fn build(&self, now: Millis) -> Result<Account, Refusal> {
        let (id, region) = (self.account.clone(), self.region.clone());
        let world =
            World { id, region, timing: self.timing, ids: Dice(self.seed), ..World::default() };
        let mut account = Account { now: now - AGE, world, ..Account::default() };
        for sketch in &self.services {
            self.add_service(&mut account, sketch)?;
        }
        for (operation, input) in &self.calls {
            account.call(operation, input)?;
        }
        account.now = now;
        (account.reads.lag, account.reads.dice) = (seconds(self.read_lag), Dice(!self.seed));
        (account.denied, account.happenings) = (self.denied.clone(), self.happenings.clone());
        Ok(account)
    }

    fn add_service(&self, account: &mut Account, sketch: &ServiceSketch) -> Result<(), Refusal> {
        for name in sketch
            .secrets
            .values()
            .filter_map(|it| Some(it.trim_start_matches("arn:")).filter(|it| !it.contains(':')))
        {
            if !account.world.parameters.contains_key(name.trim_start_matches('/')) {
                let mut input =
                    json!({"Name": name, "Value": account.world.ids.hex(), "Type": "SecureString"});
                merge(&mut input, &self.parameter_defaults);
                merge(&mut input, self.parameters.get(name).unwrap_or(&Value::Null));
                account.call("PutParameter", &input)?;
            }
        }

        self.add_secrets(account, sketch)?;

        let definition = sketch.definition(&account.world);
        let family = definition["family"].clone();
        for _ in 0..sketch.revision.max(1) {
            account.call("RegisterTaskDefinition", &definition)?;
        }
        let mut input = json!({
            "cluster": sketch.cluster, "serviceName": sketch.name, "taskDefinition": family, "desiredCount": sketch.desired,
        });
        if sketch.balanced {
            let group = format!(
                "targetgroup/{}-{}/{:016x}",
                sketch.cluster,
                sketch.name,
                account.world.ids.roll()
            );
            let group = account.world.arn("elasticloadbalancing", &group);
            input["loadBalancers"] = json!([{"targetGroupArn": group, "containerName": sketch.name, "containerPort": 8080}]);
        }
        merge(&mut input, &sketch.ecs);
        account.call("CreateCluster", &json!({"clusterName": sketch.cluster}))?;
        account.call("CreateService", &input)?;

        let (world, now) = (&mut account.world, account.now);
        let service = account.services.last_mut().expect("it was just created");
        for _ in 0..sketch.desired {
            let task = Task::launch(
                &service.primary().id,
                &service.primary().revision,
                None,
                service.balancer().is_some(),
                world,
                now,
            );
            service.tasks.push(Task {
                status: Status::Running,
                started_at: Some(now),
                was_healthy: true,
                values: world.values_read_by(&task.revision),
                ..task
            });
        }
        service.complete(world, now);
        service.behaviour = sketch.behaviour.clone();
        if service.controller() == "CODE_DEPLOY" {
            sketch.add_group(account)?;
        }
        Ok(())
    }

    fn add_secrets(&self, account: &mut Account, sketch: &ServiceSketch) -> Result<(), Refusal> {
        let mut values = BTreeMap::<_, Value>::new();
        for reference in sketch.secrets.values().filter_map(|it| it.strip_prefix(PREFIX)) {
            let mut parts = reference.split(':');
            let (value, random) = (
                values.entry(parts.next().unwrap_or_default()).or_default(),
                account.world.ids.hex(),
            );
            merge(
                value,
                &parts
                    .next()
                    .filter(|key| !key.is_empty())
                    .map_or(json!(random), |key| json!({key: random})),
            );
        }
        values.retain(|name, _| !account.world.secrets.contains_key(*name));
        for (name, value) in values {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            let mut input = json!({"Name": name, "SecretString": text, "Tags": self.parameter_defaults["Tags"]});
            merge(
                &mut input,
                self.parameters.get(&format!("{PREFIX}{name}")).unwrap_or(&Value::Null),
            );
            account.call("CreateSecret", &input)?;
        }
        Ok(())
    }
}

impl ServiceSketch {
    fn add_group(&self, account: &mut Account) -> Result<(), Refusal> {
        let mut input = json!({
            "applicationName": self.name, "deploymentGroupName": self.cluster,
            "ecsServices": [{"clusterName": self.cluster, "serviceName": self.name}],
        });
        merge(&mut input, &self.group);
        account.call("CreateDeploymentGroup", &input)?;
        let service = account.services.last_mut().expect("it was just created");
        let (name, revision) = (&self.name, service.primary().revision.clone());
        let hooks = String::from_iter(
            self.app_spec_hooks.iter().map(|event| format!("  - {event}: validate-{name}\n")),
        );
        let app_spec = format!(
            "version: 0.0\nResources:\n  - TargetService:\n      Type: AWS::ECS::Service\n      Properties:\n        \
         TaskDefinition: \"{revision}\"\n        LoadBalancerInfo: {{ContainerName: {name}, ContainerPort: 8080}}\nHooks:\n{hooks}"
        );
        let run = Run::new(&app_spec, &revision, &mut account.world, account.now);
        service.deployments[0].made_by = Some(run.id.clone());
        service.start_run(Run { end: Some(End::Succeeded), ..run });
        Ok(())
    }

    fn definition(&self, world: &World) -> Value {
        let family = if self.cluster == "prod" {
            self.name.clone()
        } else {
            format!("{}-{}", self.cluster, self.name)
        };
        let secret = |(variable, from): (&String, &String)| match from.strip_prefix("arn:/") {
            Some(path) => {
                json!({"name": variable, "valueFrom": world.arn("ssm", &format!("parameter/{path}"))})
            }
            None if let Some(secret) = from.strip_prefix(PREFIX) => {
                let (name, selectors) = secret.split_at(secret.find(':').unwrap_or(secret.len()));
                json!({"name": variable, "valueFrom": format!("{}{selectors}", world.secrets[name].arn)})
            }
            None => json!({"name": variable, "valueFrom": from}),
        };
        let logging = json!({"logDriver": "awslogs", "options": {
            "awslogs-group": format!("/ecs/{family}"), "awslogs-region": world.region, "awslogs-stream-prefix": "ecs",
        }});
        let mut containers = vec![json!({
            "name": self.name,
            "image": format!("registry.example.com/{}:2026.12.3", self.name),
            "portMappings": [{"containerPort": 8080}],
            "healthCheck": {"command": ["CMD", "/healthcheck"]},
            "logConfiguration": logging,
            "secrets": Vec::from_iter(self.secrets.iter().map(secret)),
            "environment": Vec::from_iter(self.environment.iter().map(|(name, value)| json!({"name": name, "value": value}))),
        })];
        containers.extend(self.sidecar.then(|| {
            json!({"name": "metrics", "image": "registry.example.com/metrics:7", "essential": false, "logConfiguration": logging})
        }));
        json!({
            "family": family, "networkMode": "awsvpc", "cpu": "512", "memory": "1024",
            "requiresCompatibilities": ["FARGATE"],
            "executionRoleArn": world.arn("iam", &format!("role/{family}-execution")),
            "containerDefinitions": containers,
            "tags": [{"key": "team", "value": "platform"}],
        })
    }
}

/// Lays `over` on `base`, table by table. `false` in place of a table removes it.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
            base.retain(|_, value| !value.is_null());
        }
        (_, Value::Null) => {}
        (base @ Value::Object(_), Value::Bool(false)) => *base = Value::Null,
        (base, over) => *base = over.clone(),
    }
}
