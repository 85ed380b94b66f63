//! Looks up clusters, services and task definitions.

use std::collections::BTreeSet;

use super::Context;
use super::consistency::retry_until_found;
use super::error::LookupError;
use crate::aws::{AwsError, concurrently};
use crate::domain::{
    Controller, Deployment, Problem, RevisionArn, Scope, SecretChange, SecretValue, Service,
    ServiceRef, TaskDefinition,
};

/// A service that can be rotated, with the secrets that it references.
#[derive(Clone, Debug)]
pub struct ServiceSecrets {
    /// The service, including its CodeDeploy state if it has one.
    pub service: Service,
    /// The service's primary deployment.
    pub primary: Deployment,
    /// The task definition of the primary deployment.
    pub definition: TaskDefinition,
}

impl Context {
    /// Returns the names of all clusters, sorted.
    pub async fn clusters(&self) -> Result<Vec<String>, Problem> {
        Ok(self.aws.services.clusters().await?)
    }

    /// Returns the plain-text value that the variable of `change` has in the plan's own workloads.
    pub async fn plain_value(
        &self,
        scope: &Scope,
        change: &SecretChange,
    ) -> Result<SecretValue, Problem> {
        let sources = scope.source_revisions().into_iter();
        let own: BTreeSet<_> =
            sources.filter(|revision| !scope.included_readers.contains(revision)).collect();
        let definitions =
            concurrently(own.into_iter().map(|revision| self.task_definition(revision)));
        Ok(change.plain_value(&definitions.await?)?)
    }

    /// Returns the active services of a cluster. Fails if the cluster does not exist.
    pub async fn active_services(&self, cluster: &str) -> Result<Vec<Service>, Problem> {
        let Some(services) = self.aws.services.in_cluster(cluster).await? else {
            let existing = self.clusters().await.unwrap_or_default();
            let account = self.account().clone();
            let error = LookupError::NoSuchCluster { cluster: cluster.into(), account, existing };
            return Err(error.into());
        };
        Ok(services.into_iter().filter(|service| service.active).collect())
    }

    /// Returns a service including its CodeDeploy state, or `None` if it is not an active service.
    pub async fn find_service(&self, id: &ServiceRef) -> Result<Option<Service>, Problem> {
        let Some(mut service) = self.aws.services.describe(id).await? else { return Ok(None) };
        self.add_code_deploy_state(&mut service).await?;
        Ok(Some(service))
    }

    /// Adds the CodeDeploy state to a service that CodeDeploy deploys, and leaves others unchanged.
    async fn add_code_deploy_state(&self, service: &mut Service) -> Result<(), AwsError> {
        if service.controller == Controller::CodeDeploy {
            self.aws.code_deploy.add_deployment_state(service).await?;
        }
        Ok(())
    }

    /// Returns a service as ECS describes it, without its CodeDeploy state. If it does not exist,
    /// the error suggests other services in the cluster.
    pub async fn ecs_service(&self, id: &ServiceRef) -> Result<Service, Problem> {
        if let Some(service) = self.aws.services.describe(id).await? {
            return Ok(service);
        }
        let others = self.active_services(&id.cluster).await?;
        let existing = others.into_iter().map(|service| service.id.name).collect();
        Err(LookupError::NoSuchService { id: id.clone(), existing }.into())
    }

    /// Returns the revision that a service runs. This works with any deployment controller, even
    /// one that changeover cannot deploy with.
    pub async fn current_revision(&self, id: &ServiceRef) -> Result<RevisionArn, Problem> {
        let (_, revision) = self.service_and_revision(id).await?;
        Ok(revision)
    }

    /// Returns a service as ECS describes it, and the revision that it runs.
    pub async fn service_and_revision(
        &self,
        id: &ServiceRef,
    ) -> Result<(Service, RevisionArn), Problem> {
        let service = self.ecs_service(id).await?;
        let Some(deployment) = service.primary().or(service.deployments.first()) else {
            return Err(LookupError::NothingDeployed(id.clone()).into());
        };
        let revision = deployment.revision.clone();
        Ok((service, revision))
    }

    /// Returns a service with the secrets that it references. Fails if changeover could not deploy
    /// the service.
    pub async fn service_secrets(&self, id: &ServiceRef) -> Result<ServiceSecrets, Problem> {
        let mut service = self.ecs_service(id).await?;
        self.add_code_deploy_state(&mut service).await?;
        if let Some(code_deploy) = &service.code_deploy {
            // An AppSpec that cannot be used must be reported now, and not at the deployment.
            self.aws.code_deploy.app_spec(&service, &code_deploy.group).await?;
        }
        let primary = primary_deployment(&service)?;
        let definition = self.task_definition(&primary.revision).await?;
        Ok(ServiceSecrets { service, primary, definition })
    }

    /// Returns a service of a rotation and its primary deployment. Fails if the service no longer
    /// exists, or if changeover cannot deploy it.
    pub async fn service_and_primary(
        &self,
        id: &ServiceRef,
    ) -> Result<(Service, Deployment), Problem> {
        let Some(service) = self.find_service(id).await? else {
            return Err(LookupError::ServiceDeleted(id.clone()).into());
        };
        let primary = primary_deployment(&service)?;
        Ok((service, primary))
    }

    /// Does the same for several services, in fewer calls.
    pub async fn services_and_primaries(
        &self,
        ids: &[ServiceRef],
    ) -> Result<Vec<(Service, Deployment)>, Problem> {
        let described = &self.aws.services.describe_all(ids).await?;
        let complete = async |id: &ServiceRef| {
            let found = described.iter().find(|service| service.id == *id).cloned();
            let mut service = found.ok_or_else(|| LookupError::ServiceDeleted(id.clone()))?;
            self.add_code_deploy_state(&mut service).await?;
            let primary = primary_deployment(&service)?;
            Ok((service, primary))
        };
        concurrently(ids.iter().map(complete)).await
    }

    /// Returns a task definition, or `None` if ECS cannot describe it.
    ///
    /// The read is retried, because a revision that was just registered can be missing from one
    /// read even after an earlier read returned it.
    pub async fn find_task_definition(
        &self,
        revision: &RevisionArn,
    ) -> Result<Option<TaskDefinition>, AwsError> {
        retry_until_found(|| self.aws.revisions.describe(revision)).await
    }

    /// Returns a task definition, and adds its `environment` values to the mask.
    ///
    /// A value that is part of a secret's reference or of the revision's ARN is not masked, because
    /// those are shown anyway.
    pub async fn task_definition(&self, revision: &RevisionArn) -> Result<TaskDefinition, Problem> {
        let Some(definition) = self.find_task_definition(revision).await? else {
            return Err(LookupError::NoSuchTaskDefinition(revision.clone()).into());
        };
        let references = definition.usages(self.account()).into_iter().map(|usage| usage.text);
        let shown_names: Vec<_> = references.chain([revision.0.clone()]).collect();
        for value in definition.expose_environment() {
            if !shown_names.iter().any(|name| name.contains(value)) {
                self.aws.mask.add_value(value);
            }
        }
        Ok(definition)
    }
}

/// Returns the primary deployment of a service that changeover can deploy.
fn primary_deployment(service: &Service) -> Result<Deployment, LookupError> {
    let id = service.id.clone();
    match &service.controller {
        Controller::Other(controller) => {
            Err(LookupError::UnsupportedController { id, controller: controller.clone() })
        }
        Controller::CodeDeploy if service.code_deploy.is_none() => {
            Err(LookupError::NoDeploymentGroup(id))
        }
        Controller::Ecs | Controller::CodeDeploy => {
            service.primary().cloned().ok_or(LookupError::NoPrimaryDeployment(id))
        }
    }
}
