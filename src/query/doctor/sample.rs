//! Reads a small part of the account, to learn which reads work and which resources exist.
//!
//! No call here returns a secret value.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use crate::aws::{AwsError, AwsErrorKind, SecretFilter};
use crate::context::Context;
use crate::domain::{
    Account, Controller, RevisionArn, SearchArea, SecretName, Service, TaskDefinition,
};
use crate::plan::{Feature, ResourceKind};
use crate::readers::SOURCES;

/// The name of a resource that is not expected to exist.
pub const UNUSED_NAME: &str = "changeover-doctor";

// These limits keep the check short in a large account.
const MAX_CLUSTERS: usize = 10;
const ENOUGH_LISTED_SERVICES: usize = 200;
const MAX_SERVICES: usize = 20;
const MAX_RESOURCES_PER_KIND: usize = 40;
const MAX_DESCRIBED_SECRETS: usize = 3;
const MAX_SCAN_TIME: Duration = Duration::from_secs(15);

/// How the real calls of one action ended. Both are false if no call was answered either way.
#[derive(Clone, Copy, Default)]
pub struct Outcomes {
    pub was_allowed: bool,
    pub was_denied: bool,
}

/// What the reads have shown.
#[derive(Default)]
pub struct Sample {
    outcomes: BTreeMap<&'static str, Outcomes>,
    /// The ARNs of some existing resources, on which a narrow policy may grant an action.
    resources: BTreeMap<ResourceKind, BTreeSet<String>>,
    /// The first error of each action whose call got no usable reply.
    pub unanswered: BTreeMap<&'static str, AwsError>,
    /// The secret stores and deployment controllers that the services use.
    pub features: BTreeSet<Feature>,
}

impl Sample {
    /// Makes the reads. A read that fails is recorded, and does not stop the others.
    pub async fn take(context: &Context) -> Self {
        let mut sample = Self::default();
        let clusters = sample.record("ecs:ListClusters", context.aws.services.clusters().await);
        let mut clusters = clusters.unwrap_or_default();
        clusters.truncate(MAX_CLUSTERS);

        let services = sample.read_services(context, &clusters).await;
        sample.try_service_reads(context, &services).await;
        sample.read_deployments(context, &services).await;
        let definitions = sample.read_definitions(context, &services).await;
        sample.read_secrets(context, &definitions).await;
        sample.try_searches(context, &clusters).await;
        sample
    }

    /// Returns how the real calls of `action` ended.
    pub fn outcomes(&self, action: &str) -> Outcomes {
        self.outcomes.get(action).copied().unwrap_or_default()
    }

    /// Returns the ARNs of the resources of this kind that were seen.
    pub fn resources(&self, kind: ResourceKind) -> impl Iterator<Item = &String> {
        self.resources.get(&kind).into_iter().flatten().take(MAX_RESOURCES_PER_KIND)
    }

    /// Records that a call of `action` succeeded.
    pub fn record_success(&mut self, action: &'static str) {
        self.outcomes.entry(action).or_default().was_allowed = true;
    }

    /// Records `error` if it is a denial, or shows that the API cannot be reached.
    pub fn record_failure(&mut self, error: &AwsError) {
        if error.kind == AwsErrorKind::Denied {
            self.outcomes.entry(error.action).or_default().was_denied = true;
        } else if error.kind == AwsErrorKind::NoReply {
            self.unanswered.entry(error.action).or_insert_with(|| error.clone());
        }
    }

    /// Records the result of a read that starts with a call of `action`, and returns its value.
    fn record<T>(&mut self, action: &'static str, result: Result<T, AwsError>) -> Option<T> {
        match &result {
            Err(error) if error.action == action => self.record_failure(error),
            // The first call worked, and led to another.
            Err(error) => {
                self.record_success(action);
                self.record_failure(error);
            }
            Ok(_) => self.record_success(action),
        }
        result.ok()
    }

    fn add_resource(&mut self, kind: ResourceKind, arn: String) {
        self.resources.entry(kind).or_default().insert(arn);
    }

    /// Returns some active services, taking one from each cluster in turn.
    async fn read_services(&mut self, context: &Context, clusters: &[String]) -> Vec<Service> {
        let mut services = Vec::new();
        for cluster in clusters {
            let listing = context.aws.services.in_cluster(cluster).await;
            let listed = self.record("ecs:ListServices", listing).flatten().into_iter().flatten();
            services.extend(listed.filter(|service| service.active).enumerate());
            if services.len() >= ENOUGH_LISTED_SERVICES {
                break;
            }
        }
        if !services.is_empty() {
            self.record_success("ecs:DescribeServices");
        }
        services.sort_by_key(|(position, _)| *position);
        services.into_iter().take(MAX_SERVICES).map(|(_, service)| service).collect()
    }

    /// Tries the reads of step 4, each on one service that has something to read.
    async fn try_service_reads(&mut self, context: &Context, services: &[Service]) {
        let aws = &context.aws;
        if let Some(service) = services.iter().max_by_key(|service| service.running.min(1)) {
            self.record("ecs:ListTagsForResource", aws.services.tags(&service.arn).await);
            let ids =
                self.record("ecs:ListTasks", aws.services.running_task_ids(&service.id).await);
            if let Some(first) = ids.as_ref().and_then(|ids| ids.get(..1)) {
                self.record("ecs:DescribeTasks", aws.services.tasks(&service.id, first).await);
            }
        }
        let mut ports = services.iter().flat_map(|service| &service.load_balancers);
        if let Some(group) = ports.find_map(|port| port.target_groups.first()) {
            let health = aws.monitoring.target_health(group).await;
            self.record("elasticloadbalancing:DescribeTargetHealth", health);
            let delay = aws.monitoring.deregistration_delay(group).await;
            self.record("elasticloadbalancing:DescribeTargetGroupAttributes", delay);
        }
        if let Some(service) = services.iter().find(|service| !service.alarms.is_empty()) {
            self.record("cloudwatch:DescribeAlarms", aws.monitoring.alarms(&service.alarms).await);
        }
    }

    /// Notes what deploying each service would update: the service, or its deployment group.
    async fn read_deployments(&mut self, context: &Context, services: &[Service]) {
        let account = context.account();
        for service in services {
            match service.controller {
                Controller::Ecs => {
                    self.features.insert(Feature::EcsController);
                    self.add_resource(ResourceKind::Service, service.arn.clone());
                }
                Controller::CodeDeploy => {
                    self.features.insert(Feature::CodeDeploy);
                    let mut service = service.clone();
                    if let Err(error) =
                        context.aws.code_deploy.add_deployment_state(&mut service).await
                    {
                        self.record_failure(&error);
                    }
                    if let Some(group) = service.code_deploy.map(|state| state.group) {
                        self.record_success("codedeploy:GetDeploymentGroup");
                        self.add_resource(ResourceKind::DeploymentGroup, group.arn(account));
                        self.add_resource(
                            ResourceKind::Application,
                            group.application_arn(account),
                        );
                    }
                }
                Controller::Other(_) => {}
            }
        }
    }

    async fn read_definitions(
        &mut self,
        context: &Context,
        services: &[Service],
    ) -> Vec<TaskDefinition> {
        let revisions: BTreeSet<_> =
            services.iter().filter_map(|service| service.revisions().next()).collect();
        let lookups = revisions.into_iter().map(|arn| context.aws.revisions.describe(arn));
        let mut definitions = Vec::new();
        for lookup in join_all(lookups).await {
            definitions.extend(self.record("ecs:DescribeTaskDefinition", lookup).flatten());
        }
        for definition in &definitions {
            self.add_resource(ResourceKind::TaskDefinition, definition.arn.0.clone());
            for role in definition.roles() {
                self.add_resource(ResourceKind::Role, context.account().role_arn(role));
            }
        }
        definitions
    }

    /// Notes the secrets that `definitions` reference, and reads the tags of a few.
    async fn read_secrets(&mut self, context: &Context, definitions: &[TaskDefinition]) {
        let account = context.account();
        let (parameters, secrets): (Vec<_>, Vec<_>) =
            referenced_in_turn(definitions, account).into_iter().partition(SecretName::is_in_ssm);
        for (names, feature, kind, action) in [
            (
                parameters,
                Feature::ParameterStore,
                ResourceKind::Parameter,
                "ssm:ListTagsForResource",
            ),
            (
                secrets,
                Feature::SecretsManager,
                ResourceKind::Secret,
                "secretsmanager:DescribeSecret",
            ),
        ] {
            for name in names.iter().take(MAX_RESOURCES_PER_KIND) {
                self.features.insert(feature);
                self.add_resource(kind, name.arn(account));
            }
            for name in names.iter().take(MAX_DESCRIBED_SECRETS) {
                self.record(action, context.aws.secrets.all_tags(name).await);
            }
        }
    }

    /// Tries the listings that the search for readers and the planner depend on.
    async fn try_searches(&mut self, context: &Context, clusters: &[String]) {
        let aws = &context.aws;
        let to_arn = |cluster| context.account().arn("ecs", &format!("cluster/{cluster}"));
        let first_cluster: Vec<_> = clusters.iter().take(1).map(to_arn).collect();
        for cluster in &first_cluster {
            self.record("ecs:ListDaemons", aws.managed.daemons(cluster).await);
        }
        let revisions = aws.revisions.newer_than(&RevisionArn(UNUSED_NAME.into())).await;
        self.record("ecs:ListTaskDefinitions", revisions);
        if let Ok(name) = SecretName::parse(UNUSED_NAME) {
            self.record("ssm:DescribeParameters", aws.secrets.describe(&[name]).await);
        }
        let path = format!("secretsmanager:{UNUSED_NAME}/");
        let secrets = aws.secrets.list(SecretFilter::UnderPath(&path)).await;
        self.record("secretsmanager:ListSecrets", secrets);

        // A scan that is still running at the time limit has not been denied, but proves no more.
        let optional: Vec<_> = SOURCES.into_iter().filter(|it| !it.is_required()).collect();
        let scans = optional.iter().map(|source| {
            timeout(MAX_SCAN_TIME, context.try_source(*source, &clusters[..first_cluster.len()]))
        });
        for (source, result) in optional.iter().zip(join_all(scans).await) {
            // The scan for shares makes no call of its own unless a secret exists.
            if let (Ok(result), Some(action)) = (result, source.actions().first())
                && source.area() != SearchArea::Shares
            {
                self.record(action, result);
            }
        }
    }
}

/// Returns the secrets that `definitions` reference, taking one from each in turn.
fn referenced_in_turn(definitions: &[TaskDefinition], account: &Account) -> Vec<SecretName> {
    let mut names = Vec::new();
    for definition in definitions {
        names.extend(definition.referenced_secrets(account).into_iter().enumerate());
    }
    names.sort();
    names.into_iter().map(|(_, name)| name).collect()
}
