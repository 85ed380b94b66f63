//! Builds a simulated account from a description, using the same API operations that clients call.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::account::Account;
use super::api::ApiResult;
use super::deployment_group::{CodeDeployDeployment, Outcome};
use super::external_event::ScheduledEvent;
use super::merge::merge;
use super::references::PASS_THROUGH_PATH;
use super::resources::{Resources, Timing};
use super::rng::SplitMix64;
use super::secret::SECRETS_MANAGER_PREFIX;
use super::service::{Service, SimulationSettings};
use super::task::TaskStatus;
use super::time::{DAY, Millis, from_seconds};

/// How long ago the resources of a newly built account appear to have been created.
const INITIAL_AGE: Millis = 3 * DAY;
/// The number of services that `add_fleet` puts in each cluster.
const FLEET_SERVICES_PER_CLUSTER: usize = 250;

/// The description of an account to simulate, in the format of `assets/account.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// The 12-digit AWS account ID.
    pub account: String,
    /// The account's alias in IAM.
    pub alias: Option<String>,
    pub region: String,
    /// The seed for all of the simulator's random numbers.
    pub seed: u64,
    /// The number of seconds after a write during which reads may be stale.
    pub read_lag: f64,
    pub timing: Timing,
    /// The IAM actions that the caller is denied, in the format of `Account::denied`.
    pub denied: BTreeSet<String>,
    /// PutParameter fields for every parameter that `services` reference. The `Tags` also apply to
    /// Secrets Manager secrets.
    pub parameter_defaults: Value,
    /// PutParameter or CreateSecret fields for individual secrets, by name.
    pub parameters: BTreeMap<String, Value>,
    /// Parameters that are created this many days ago, by name. Nothing needs to reference them.
    pub days_old: BTreeMap<String, u16>,
    /// The IAM users to create, each with one access key.
    pub access_keys: Vec<AccessKeySpec>,
    /// The services to create. External events and a drill's overrides apply to the first one.
    pub services: Vec<ServiceSpec>,
    /// API calls to make after the services are created, each as an operation and its input.
    pub calls: Vec<(String, Value)>,
    /// The external events that will happen after the first deployment starts.
    #[serde(rename = "happenings")]
    pub events: Vec<ScheduledEvent>,
}

/// An IAM user, and the parameters that are created with its access key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccessKeySpec {
    pub user: String,
    /// The parameter for the key's ID.
    pub key_id: String,
    /// The parameter for the secret access key.
    pub secret_key: String,
}

/// The description of one service in a scenario, with its task definition and secrets.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServiceSpec {
    pub cluster: String,
    pub name: String,
    /// The number of task definition revisions to register. The service runs the last one.
    pub revision: u32,
    /// The desired count.
    pub desired: usize,
    /// Whether the service is behind a load balancer.
    #[serde(rename = "balanced")]
    pub load_balanced: bool,
    /// Whether each task has a second, non-essential container.
    pub sidecar: bool,
    /// Extra fields for the definition of the main container.
    #[serde(rename = "container")]
    pub container_settings: Value,
    /// The definitions of further containers.
    pub extra_containers: Vec<Value>,
    /// The secret for each environment variable. Each secret is created with a random value.
    ///
    /// `/a/b` references a parameter by name, `arn:/a/b` references it by ARN, and
    /// `secretsmanager:a/b:key::` references one key of a JSON secret.
    pub secrets: BTreeMap<String, String>,
    /// Plain-text environment variables.
    pub environment: BTreeMap<String, String>,
    /// Extra fields for CreateService.
    #[serde(rename = "ecs")]
    pub service_settings: Value,
    /// With the CODE_DEPLOY controller, extra fields for CreateDeploymentGroup.
    #[serde(rename = "group")]
    pub deployment_group_settings: Value,
    /// With the CODE_DEPLOY controller, the lifecycle events that have a hook in the AppSpec of
    /// the last deployment.
    pub app_spec_hooks: Vec<String>,
    /// Injected faults, autoscaling and role permissions.
    #[serde(rename = "behaviour")]
    pub simulation: SimulationSettings,
}

impl Scenario {
    /// Adds many similar services, to simulate a large account. Each references one parameter of
    /// its own and all of the shared parameters.
    pub fn add_fleet(&mut self, services: usize, tasks_each: usize, shared_parameters: usize) {
        let shared: BTreeMap<_, _> = (0..shared_parameters)
            .map(|index| (format!("SHARED_{index}"), format!("/fleet/shared/p{index}")))
            .collect();
        if services == 0 {
            // No service would cause them to be created. Their ages vary, as in a real account.
            self.days_old.extend(shared.values().cloned().zip((1..400).cycle()));
        }
        for index in 0..services {
            let mut secrets = shared.clone();
            secrets.insert("TOKEN".into(), format!("/fleet/service-{index}/token"));
            self.services.push(ServiceSpec {
                cluster: format!("fleet-{}", index / FLEET_SERVICES_PER_CLUSTER + 1),
                name: format!("service-{index}"),
                desired: tasks_each,
                secrets,
                environment: [("LOG_LEVEL".into(), "info".into())].into(),
                ..ServiceSpec::default()
            });
        }
    }

    /// Adds task definition `families` that no service runs, and `schedules` that all run one more.
    /// Each family references a parameter of its own.
    pub fn add_jobs(&mut self, families: usize, schedules: usize) {
        let names = (0..families).map(|index| format!("job-{index}"));
        for family in names.chain((schedules > 0).then(|| "scheduled".into())) {
            let parameter = format!("/jobs/{family}/token");
            let container = json!({
                "name": "job",
                "image": "registry.example.com/job:1",
                "environment": [{"name": "LOG_LEVEL", "value": "info"}],
                "secrets": [{"name": "TOKEN", "valueFrom": parameter}],
            });
            let definition = json!({"family": family, "executionRoleArn": "jobs", "containerDefinitions": [container]});
            let value = json!({"Name": parameter, "Value": "token", "Type": "SecureString"});
            self.calls.push(("PutParameter".into(), value));
            self.calls.push(("RegisterTaskDefinition".into(), definition));
        }
        let target = json!({
            "Arn": format!("arn:aws:ecs:{}:{}:cluster/jobs", self.region, self.account),
            "RoleArn": format!("arn:aws:iam::{}:role/scheduler", self.account),
            "EcsParameters": {"TaskDefinitionArn": "scheduled:1"},
        });
        for name in (0..schedules).map(|index| format!("job-{index}")) {
            let schedule =
                json!({"Name": name, "ScheduleExpression": "cron(0 3 * * ? *)", "Target": target});
            self.calls.push(("CreateSchedule".into(), schedule));
        }
    }

    /// Builds the account, with every service in a steady state at `now`.
    pub(super) fn build(&self, now: Millis) -> ApiResult<Account> {
        let resources = Resources {
            account_id: self.account.clone(),
            region: self.region.clone(),
            timing: self.timing,
            rng: SplitMix64(self.seed),
            ..Resources::default()
        };
        let mut account = Account { alias: self.alias.clone(), resources, ..Account::default() };
        for (name, days) in &self.days_old {
            account.now = now - Millis::from(*days) * DAY;
            self.create_parameter(&mut account, name)?;
        }
        account.now = now - INITIAL_AGE;
        for spec in &self.access_keys {
            let user = json!({"UserName": spec.user});
            account.call("CreateUser", &user)?;
            let key = &account.call("CreateAccessKey", &user)?["AccessKey"];
            self.put_parameter(&mut account, &spec.key_id, &key["AccessKeyId"])?;
            self.put_parameter(&mut account, &spec.secret_key, &key["SecretAccessKey"])?;
        }
        for spec in &self.services {
            self.create_parameters(&mut account, spec)?;
            self.create_secrets(&mut account, spec)?;
            spec.create_service(&mut account)?;
        }
        for (operation, input) in &self.calls {
            account.call(operation, input)?;
        }
        account.use_access_keys_between(account.now, now);
        account.now = now;
        account.consistency.lag = from_seconds(self.read_lag);
        account.consistency.rng = SplitMix64(!self.seed);
        account.denied = self.denied.clone();
        account.pending_events = self.events.clone();
        Ok(account)
    }

    /// Creates the SSM parameters that `spec` references and that do not exist yet.
    fn create_parameters(&self, account: &mut Account, spec: &ServiceSpec) -> ApiResult<()> {
        for reference in spec.secrets.values() {
            let name = reference.trim_start_matches("arn:");
            let is_plain_name = !name.contains(':') && !name.starts_with("/aws/");
            let key = name.trim_start_matches('/');
            if is_plain_name && !account.resources.parameters.contains_key(key) {
                self.create_parameter(account, name)?;
            }
        }
        Ok(())
    }

    /// Creates an SSM parameter with a random value.
    fn create_parameter(&self, account: &mut Account, name: &str) -> ApiResult<()> {
        let value = json!(account.resources.rng.hex());
        self.put_parameter(account, name, &value)
    }

    fn put_parameter(&self, account: &mut Account, name: &str, value: &Value) -> ApiResult<()> {
        let mut input = json!({"Name": name, "Value": value, "Type": "SecureString"});
        merge(&mut input, &self.parameter_defaults);
        merge(&mut input, self.parameters.get(name).unwrap_or(&Value::Null));
        account.call("PutParameter", &input).map(drop)
    }

    /// Creates the Secrets Manager secrets that `spec` references and that do not exist yet.
    fn create_secrets(&self, account: &mut Account, spec: &ServiceSpec) -> ApiResult<()> {
        // Several variables can reference different JSON keys of one secret.
        let mut values = BTreeMap::<_, Value>::new();
        for reference in spec.secrets.values() {
            let passed_through = reference.split_once(PASS_THROUGH_PATH).map(|(_, name)| name);
            let direct = reference.strip_prefix(SECRETS_MANAGER_PREFIX);
            let Some(reference) = passed_through.or(direct) else { continue };
            let mut parts = reference.split(':');
            let name = parts.next().unwrap_or_default();
            let json_key = parts.next().unwrap_or_default();
            let random = account.resources.rng.hex();
            let value = if json_key.is_empty() { json!(random) } else { json!({json_key: random}) };
            merge(values.entry(name).or_default(), &value);
        }
        values.retain(|name, _| !account.resources.secrets.contains_key(*name));
        for (name, value) in values {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            let tags = &self.parameter_defaults["Tags"];
            let mut input = json!({"Name": name, "SecretString": text, "Tags": tags});
            let overrides = self.parameters.get(&format!("{SECRETS_MANAGER_PREFIX}{name}"));
            merge(&mut input, overrides.unwrap_or(&Value::Null));
            account.call("CreateSecret", &input)?;
        }
        Ok(())
    }
}

impl ServiceSpec {
    /// Creates the task definition, the cluster and the service. The secrets must already exist.
    fn create_service(&self, account: &mut Account) -> ApiResult<()> {
        let definition = self.task_definition(&account.resources);
        for _ in 0..self.revision.max(1) {
            account.call("RegisterTaskDefinition", &definition)?;
        }
        let mut input = json!({
            "cluster": self.cluster,
            "serviceName": self.name,
            "taskDefinition": definition["family"],
            "desiredCount": self.desired,
        });
        if self.load_balanced {
            let id = account.resources.rng.next_u64();
            let target_group = format!("targetgroup/{}-{}/{id:016x}", self.cluster, self.name);
            input["loadBalancers"] = json!([{
                "targetGroupArn": account.resources.arn("elasticloadbalancing", &target_group),
                "containerName": self.name,
                "containerPort": 8080,
            }]);
        }
        merge(&mut input, &self.service_settings);
        account.call("CreateCluster", &json!({"clusterName": self.cluster}))?;
        account.call("CreateService", &input)?;

        let service = account.services.last_mut().expect("the service was just created");
        service.simulation = self.simulation.clone();
        for _ in 0..self.desired {
            add_running_task(service, &mut account.resources, account.now);
        }
        service.complete_deployment(&mut account.resources, account.now);
        if service.controller() == "CODE_DEPLOY" {
            self.create_deployment_group(account)?;
        }
        Ok(())
    }

    /// Creates the deployment group of the newest service, with one successful deployment.
    fn create_deployment_group(&self, account: &mut Account) -> ApiResult<()> {
        let mut input = json!({
            "applicationName": self.name,
            "deploymentGroupName": self.cluster,
            "ecsServices": [{"clusterName": self.cluster, "serviceName": self.name}],
        });
        merge(&mut input, &self.deployment_group_settings);
        account.call("CreateDeploymentGroup", &input)?;

        let service = account.services.last_mut().expect("the service was just created");
        let revision = service.primary().revision.clone();
        let app_spec = self.app_spec(&revision);
        let mut deployment =
            CodeDeployDeployment::new(&app_spec, &revision, &mut account.resources, account.now);
        deployment.outcome = Some(Outcome::Succeeded);
        service.deployments[0].code_deploy_id = Some(deployment.id.clone());
        service.start_code_deploy(deployment);
        Ok(())
    }

    fn app_spec(&self, revision: &str) -> String {
        let name = &self.name;
        let mut yaml = format!(
            r#"version: 0.0
Resources:
  - TargetService:
      Type: AWS::ECS::Service
      Properties:
        TaskDefinition: "{revision}"
        LoadBalancerInfo: {{ContainerName: {name}, ContainerPort: 8080}}
Hooks:
"#
        );
        for event in &self.app_spec_hooks {
            yaml.push_str(&format!("  - {event}: validate-{name}\n"));
        }
        yaml
    }

    /// Returns the input for RegisterTaskDefinition.
    fn task_definition(&self, resources: &Resources) -> Value {
        let family = if self.cluster == "prod" {
            self.name.clone()
        } else {
            format!("{}-{}", self.cluster, self.name)
        };
        let secrets: Vec<_> = self
            .secrets
            .iter()
            .map(|(name, secret)| json!({"name": name, "valueFrom": value_from(secret, resources)}))
            .collect();
        let environment: Vec<_> = self
            .environment
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let logging = json!({
            "logDriver": "awslogs",
            "options": {
                "awslogs-group": format!("/ecs/{family}"),
                "awslogs-region": resources.region,
                "awslogs-stream-prefix": "ecs",
            },
        });
        let mut containers = vec![json!({
            "name": self.name,
            "image": format!("registry.example.com/{}:2026.12.3", self.name),
            "portMappings": [{"containerPort": 8080}],
            "healthCheck": {"command": ["CMD", "/healthcheck"]},
            "logConfiguration": logging,
            "secrets": secrets,
            "environment": environment,
        })];
        merge(&mut containers[0], &self.container_settings);
        if self.sidecar {
            containers.push(json!({
                "name": "metrics",
                "image": "registry.example.com/metrics:7",
                "essential": false,
                "logConfiguration": logging,
            }));
        }
        containers.extend(self.extra_containers.iter().cloned());
        json!({
            "family": family,
            "networkMode": "awsvpc",
            "cpu": "512",
            "memory": "1024",
            "requiresCompatibilities": ["FARGATE"],
            "executionRoleArn": resources.arn("iam", &format!("role/{family}-execution")),
            "containerDefinitions": containers,
            "tags": [{"key": "team", "value": "platform"}],
        })
    }
}

/// Converts an entry of `ServiceSpec::secrets` to a task definition's `valueFrom`.
fn value_from(reference: &str, resources: &Resources) -> String {
    if let Some(key) = reference.strip_prefix("arn:/") {
        resources.parameter_arn(key)
    } else if let Some(secret) = reference.strip_prefix(SECRETS_MANAGER_PREFIX) {
        let (name, selectors) = secret.split_at(secret.find(':').unwrap_or(secret.len()));
        format!("{}{selectors}", resources.secrets[name].arn)
    } else {
        reference.into()
    }
}

/// Adds a task that is already RUNNING to the service's primary deployment.
fn add_running_task(service: &mut Service, resources: &mut Resources, now: Millis) {
    let mut task = service.new_task(0, resources, now);
    task.status = TaskStatus::Running;
    task.started_at = Some(now);
    task.was_healthy = true;
    task.values = resources.values_read_by(&task.revision);
    service.tasks.push(task);
}
