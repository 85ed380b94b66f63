//! CodeDeploy, for the services that it controls.

mod groups;
mod stage;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_codedeploy::Client;
use aws_sdk_codedeploy::types::{
    AppSpecContent, BundleType, DeploymentGroupInfo, DeploymentInfo, DeploymentStatus,
    DeploymentWaitType, RevisionLocation, RevisionLocationType,
};
use jiff::Timestamp;

use super::call::{Caller, Operation};
use super::convert::timestamp;
use super::rate_limit::Quota;
use super::writers::DeploymentWriter;
use super::{AwsError, AwsErrorKind, AwsResult, Bucket, Deployer};
use crate::domain::verdict::DeploymentStage;
use crate::domain::{
    AppSpec, CodeDeployDeployment, CodeDeployWait, DeploymentGroup, DeploymentId, RevisionArn,
    Rollout, Service, ServiceRef,
};

const fn read(action: &'static str) -> Operation {
    Operation::read(action, Quota::CodeDeploy)
}

const APPLICATIONS: Operation = read("codedeploy:ListApplications");
const GROUPS: Operation = read("codedeploy:ListDeploymentGroups");
const GROUP: Operation = read("codedeploy:GetDeploymentGroup");
const CONFIG: Operation = read("codedeploy:GetDeploymentConfig");
const DEPLOYMENT: Operation = read("codedeploy:GetDeployment");
const TARGET: Operation = read("codedeploy:GetDeploymentTarget");
const REVISION: Operation = read("codedeploy:GetApplicationRevision");
const CREATE: Operation =
    Operation::write_after_a_look("codedeploy:CreateDeployment", Quota::CodeDeploy);
const STOP: Operation =
    Operation::write_after_a_look("codedeploy:StopDeployment", Quota::CodeDeploy);
const CONTINUE: Operation = Operation::write("codedeploy:ContinueDeployment", Quota::CodeDeploy);

/// The slowest of CodeDeploy's own ways to shift traffic.
const USUAL_SHIFT_MINUTES: i32 = 30;

pub struct CodeDeploy {
    client: Client,
    config: SdkConfig,
    caller: Caller,
    known: Mutex<Known>,
}

/// What does not change while we watch, or only moves on.
#[derive(Default)]
struct Known {
    groups: BTreeMap<ServiceRef, (DeploymentGroup, Duration)>,
    revisions: BTreeMap<String, Option<RevisionArn>>,
    /// The newest deployment that each group has listed. A stale read may list the one before again.
    newest: BTreeMap<ServiceRef, Option<(Option<Timestamp>, String)>>,
}

impl CodeDeploy {
    pub fn new(config: &SdkConfig, caller: &Caller) -> Self {
        Self {
            client: Client::new(config),
            config: config.clone(),
            caller: caller.clone(),
            known: Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn group(&self, group: &DeploymentGroup) -> AwsResult<DeploymentGroupInfo> {
        let request = self
            .client
            .get_deployment_group()
            .application_name(&group.application)
            .deployment_group_name(&group.name);
        let reply = self.caller.call(GROUP, group, || request.clone().send()).await?;
        reply.deployment_group_info.ok_or_else(|| AwsError::malformed(GROUP.action, group))
    }

    async fn deployment(&self, id: &str) -> AwsResult<DeploymentInfo> {
        let reply = self
            .caller
            .call(DEPLOYMENT, id, || self.client.get_deployment().deployment_id(id).send())
            .await?;
        reply.deployment_info.ok_or_else(|| AwsError::malformed(DEPLOYMENT.action, id))
    }

    #[expect(deprecated, reason = "CodePipeline still deploys with a raw string")]
    async fn spec_of(&self, deployment: &DeploymentInfo) -> AwsResult<AppSpec> {
        let id = deployment.deployment_id().unwrap_or_default();
        let unusable = |why| AwsError::unusable(REVISION.action, id, why);
        let inline = |it: &RevisionLocation| {
            it.app_spec_content()
                .and_then(|it| it.content.clone())
                .or_else(|| it.string()?.content.clone())
        };
        let location =
            deployment.revision().ok_or_else(|| unusable("the deployment has no AppSpec"))?;
        let text = match (inline(location), location.s3_location()) {
            (Some(text), _) => Some(text),
            (None, Some(file))
                if matches!(file.bundle_type(), Some(BundleType::Yaml | BundleType::Json)) =>
            {
                let bucket = Bucket::new(
                    self.config.clone(),
                    file.bucket().unwrap_or_default(),
                    self.caller.clock.clone(),
                );
                let object =
                    bucket.get_version(file.key().unwrap_or_default(), file.version()).await?;
                let object = object.filter(|it| file.e_tag().is_none_or(|tag| it.tag.is(tag)));
                String::from_utf8(
                    object
                        .ok_or_else(|| unusable("its AppSpec in S3 is gone or has changed"))?
                        .bytes,
                )
                .ok()
            }
            (None, Some(_)) => return Err(unusable("its AppSpec is inside an archive")),
            // A deployment may give only the hash.
            (None, None) => {
                let request = self
                    .client
                    .get_application_revision()
                    .set_application_name(deployment.application_name.clone());
                let send = || request.clone().revision(location.clone()).send();
                self.caller.call(REVISION, id, send).await?.revision().and_then(inline)
            }
        };
        text.as_deref()
            .and_then(AppSpec::parse)
            .ok_or_else(|| unusable("its AppSpec does not name exactly one task definition"))
    }

    async fn attempt(&self, id: &str, service: &Service) -> AwsResult<CodeDeployDeployment> {
        let mut deployment = self.deployment(id).await?;
        let error = |it: &DeploymentInfo| {
            it.error_information().and_then(|it| it.message()).map(|it| self.caller.mask.apply(it))
        };
        let mut reason = error(&deployment);
        // The group may not list the rollback yet.
        if let Some(rollback) =
            deployment.rollback_info().and_then(|it| it.rollback_deployment_id.clone())
        {
            deployment = self.deployment(&rollback).await?;
        }
        let undoes =
            deployment.rollback_info().and_then(|it| it.rollback_triggering_deployment_id.clone());
        if let Some(undone) = undoes.as_ref().filter(|it| *it != id) {
            reason = error(&self.deployment(undone).await?);
        }
        let rollout = match deployment.status() {
            Some(DeploymentStatus::Succeeded) => Rollout::Completed,
            Some(DeploymentStatus::Failed | DeploymentStatus::Stopped) => Rollout::Failed,
            _ => Rollout::InProgress,
        };
        let id = DeploymentId(
            deployment
                .deployment_id
                .clone()
                .ok_or_else(|| AwsError::malformed(DEPLOYMENT.action, id))?,
        );
        let lacks_a_set =
            rollout == Rollout::InProgress && undoes.is_none() && service.deployment(&id).is_none();
        if lacks_a_set && !self.known().revisions.contains_key(&id.0) {
            let revision = match self.spec_of(&deployment).await {
                Err(error)
                    if matches!(error.fault, AwsErrorKind::Rejected | AwsErrorKind::Denied) =>
                {
                    None
                }
                spec => Some(spec?.revision()),
            };
            self.known().revisions.insert(id.0.clone(), revision);
        }
        let revision = self.known().revisions.get(&id.0).cloned().flatten();
        let reason =
            reason.or(undoes.as_ref().map(|undone| format!("deployment {undone} was stopped")));
        Ok(CodeDeployDeployment {
            id,
            rollout,
            revision,
            created_at: timestamp(deployment.create_time),
            reason,
            undoes: undoes.map(DeploymentId),
        })
    }
}

#[async_trait]
impl Deployer for CodeDeploy {
    async fn steer(&self, service: &mut Service) -> AwsResult<()> {
        let known = self.known().groups.get(&service.id).cloned();
        let Some((group, bake)) =
            (if known.is_some() { known } else { self.find_group(service).await? })
        else {
            return Ok(());
        };
        self.known().groups.insert(service.id.clone(), (group.clone(), bake));
        let info = self.group(&group).await?;
        let listed = info
            .last_attempted_deployment()
            .and_then(|it| Some((timestamp(it.create_time), it.deployment_id.clone()?)));
        let newest = {
            let mut known = self.known();
            let newest = known.newest.entry(service.id.clone()).or_default();
            *newest = [newest.take(), listed].into_iter().flatten().max_by_key(|(at, _)| *at);
            newest.clone()
        };
        let latest = match newest {
            Some((_, id)) => Some(self.attempt(&id, service).await?),
            None => None,
        };
        let alarms = info
            .alarm_configuration()
            .filter(|it| it.enabled)
            .into_iter()
            .flat_map(|it| it.alarms());
        (service.bake, service.alarms) = (bake, alarms.filter_map(|it| it.name.clone()).collect());
        service.steer(group, latest);
        Ok(())
    }

    async fn app_spec(&self, service: &Service, group: &DeploymentGroup) -> AwsResult<AppSpec> {
        match self
            .group(group)
            .await?
            .last_successful_deployment()
            .and_then(|it| it.deployment_id())
        {
            Some(id) => self.spec_of(&self.deployment(id).await?).await,
            None => service.balancers.first().and_then(AppSpec::first).ok_or_else(|| {
                AwsError::unusable(
                    GROUP.action,
                    group,
                    "it has never deployed, and the service has no load balancer",
                )
            }),
        }
    }

    async fn stage(&self, service: &ServiceRef, id: &str) -> AwsResult<DeploymentStage> {
        let deployment = self.deployment(id).await?;
        let request = self
            .client
            .get_deployment_target()
            .deployment_id(id)
            .target_id(format!("{}:{}", service.cluster, service.name));
        let target = match self.caller.call(TARGET, id, || request.clone().send()).await {
            // It has no target until it has started.
            Err(error) if matches!(error.fault, AwsErrorKind::Rejected | AwsErrorKind::Denied) => {
                None
            }
            reply => reply?.deployment_target.and_then(|it| it.ecs_target),
        };
        Ok(stage::stage(&deployment, target.as_ref()))
    }
}

#[async_trait]
impl DeploymentWriter for CodeDeploy {
    async fn start(
        &self,
        group: &DeploymentGroup,
        spec: String,
        description: &str,
    ) -> AwsResult<DeploymentId> {
        let content = AppSpecContent::builder().content(spec).build();
        let revision = RevisionLocation::builder()
            .revision_type(RevisionLocationType::AppSpecContent)
            .app_spec_content(content);
        let request = self
            .client
            .create_deployment()
            .application_name(&group.application)
            .deployment_group_name(&group.name);
        let request = request.revision(revision.build()).description(description);
        let reply = self.caller.call(CREATE, group, || request.clone().send()).await?;
        reply
            .deployment_id
            .map(DeploymentId)
            .ok_or_else(|| AwsError::malformed(CREATE.action, group))
    }

    async fn take_back(&self, DeploymentId(id): &DeploymentId) -> AwsResult<()> {
        let send =
            || self.client.stop_deployment().deployment_id(id).auto_rollback_enabled(true).send();
        self.caller.call(STOP, id, send).await.map(drop)
    }

    async fn proceed(&self, id: &str, wait: CodeDeployWait) -> AwsResult<()> {
        let kind = match wait {
            CodeDeployWait::Reroute => DeploymentWaitType::ReadyWait,
            CodeDeployWait::Termination => DeploymentWaitType::TerminationWait,
        };
        let send = || {
            self.client
                .continue_deployment()
                .deployment_id(id)
                .deployment_wait_type(kind.clone())
                .send()
        };
        self.caller.call(CONTINUE, id, send).await.map(drop)
    }
}

fn minutes(count: i32) -> Duration {
    Duration::from_mins(count.try_into().unwrap_or(0))
}

fn termination_wait(
    config: Option<&aws_sdk_codedeploy::types::BlueGreenDeploymentConfiguration>,
) -> Duration {
    minutes(
        config
            .and_then(|it| it.terminate_blue_instances_on_deployment_success())
            .map_or(0, |it| it.termination_wait_time_in_minutes),
    )
}
