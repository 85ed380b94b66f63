//! Reads that change nothing, with a plain message when something is not there.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Context;
use crate::aws::{AwsError, AwsErrorKind, SecretFilter};
use crate::domain::text::{list, suggestion};
use crate::domain::{
    Controller, Deployment, ErrorKind, Problem, Reference, Remedy, RevisionArn, SecretBackend,
    SecretListing, SecretName, Service, ServiceRef, TaskDefinition, Usage, parse_path,
};

/// How long a read may still show the state from before a write. AWS names no bound; this is
/// several times what its users report.
pub const READ_LAG: Duration = Duration::from_secs(5);

/// Asks until `read` finds what was just written, or reads have had ample time to catch up.
pub async fn eventually<T, F>(read: impl Fn() -> F) -> Result<Option<T>, AwsError>
where
    F: Future<Output = Result<Option<T>, AwsError>>,
{
    let deadline = Instant::now() + 2 * READ_LAG;
    loop {
        match read().await? {
            None if Instant::now() < deadline => {}
            found => return Ok(found),
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// A service that can be rotated, with the secrets that it names.
#[derive(Clone, Debug)]
pub struct ServiceSecrets {
    pub service: Service,
    pub primary: Deployment,
    pub definition: TaskDefinition,
    pub usages: Vec<Usage>,
}

#[derive(Default)]
pub struct SecretLookup {
    pub listed: BTreeMap<SecretName, SecretListing>,
    pub hidden: BTreeMap<SecretName, AwsError>,
    /// Whole ARNs of secrets that were deleted and made again, as the aliases of their references.
    replaced: BTreeSet<SecretName>,
}

impl SecretLookup {
    pub fn is_replaced(&self, alias: Option<&SecretName>) -> bool {
        alias.is_some_and(|it| self.replaced.contains(it))
    }

    pub fn is_missing(&self, name: &SecretName) -> bool {
        !self.listed.contains_key(name) && !self.hidden.contains_key(name)
    }
}

impl Context {
    pub async fn clusters(&self) -> Result<Vec<String>, Problem> {
        Ok(self.aws.services.clusters().await?)
    }

    pub async fn services(&self, cluster: &str) -> Result<Vec<Service>, Problem> {
        match self.aws.services.in_cluster(cluster).await? {
            Some(services) => Ok(services.into_iter().filter(|service| service.active).collect()),
            None => {
                let missing = ErrorKind::Error.problem(format!(
                    "there is no cluster {cluster} in account {}",
                    self.account()
                ));
                let known = self.clusters().await.unwrap_or_default();
                Err(missing
                    .next(alternatives(cluster, &known, "Check the account and the region."))
                    .offering(Remedy::ChooseProfile)
                    .offering(Remedy::ChooseRegion))
            }
        }
    }

    /// With all that its controller has to say.
    pub async fn find_service(&self, id: &ServiceRef) -> Result<Option<Service>, Problem> {
        let mut service = self.aws.services.describe(id).await?;
        if let Some(service) = service.as_mut().filter(|it| it.controller == Controller::CodeDeploy)
        {
            self.aws.deployer.steer(service).await?;
        }
        Ok(service)
    }

    /// As ECS alone sees it.
    pub async fn service(&self, id: &ServiceRef) -> Result<Service, Problem> {
        if let Some(service) = self.aws.services.describe(id).await? {
            return Ok(service);
        }
        let others = self.services(&id.cluster).await?;
        let known: Vec<_> = others.into_iter().map(|service| service.id.name).collect();
        Err(no_service(id).next(alternatives(&id.name, &known, "Check the cluster.")))
    }

    /// Whatever its controller, since looking is always possible.
    pub async fn current_revision(&self, id: &ServiceRef) -> Result<RevisionArn, Problem> {
        let service = self.service(id).await?;
        let revision = service.primary().or(service.deployments.first()).map(|it| &it.revision);
        revision.cloned().ok_or_else(|| {
            ErrorKind::Error
                .problem(format!("{id} runs no task definition"))
                .next("Deploy it first.")
        })
    }

    /// The names that `words` stand for: names, ARNs with or without a selector, and whole paths.
    pub async fn names(&self, words: &[String]) -> Result<Vec<SecretName>, Problem> {
        let mut names = BTreeSet::new();
        for word in words.iter().map(|word| word.trim()) {
            match Reference::parse(word, self.account()) {
                _ if word.ends_with('/') => {
                    let under =
                        self.aws.secrets.list(SecretFilter::Under(&parse_path(word)?)).await?;
                    if under.is_empty() {
                        let problem =
                            ErrorKind::Input.problem(format!("there is no parameter under {word}"));
                        return Err(problem
                            .next("Check the path, the account and the region.")
                            .offering(Remedy::ChooseProfile)
                            .offering(Remedy::ChooseRegion));
                    }
                    names.extend(under.into_keys());
                }
                _ if SecretBackend::of(word) == SecretBackend::SecretsManager => {
                    names.extend([SecretName::parse(word)?])
                }
                Reference::Parameter { name, .. } => names.extend([name]),
                Reference::Other(what) if word.starts_with("arn:") => {
                    let problem = ErrorKind::Input.problem(format!("{word} is {what}"));
                    return Err(
                        problem.next(format!("Name a parameter of account {}.", self.account()))
                    );
                }
                Reference::Other(_) | Reference::Unrecognized => {
                    names.extend([SecretName::parse(word)?])
                }
            }
        }
        Ok(names.into_iter().collect())
    }

    pub async fn subject(&self, id: &ServiceRef) -> Result<ServiceSecrets, Problem> {
        let mut service = self.service(id).await?;
        if service.controller == Controller::CodeDeploy {
            self.aws.deployer.steer(&mut service).await?;
        }
        if let Some(steering) = &service.steering {
            self.aws.deployer.app_spec(&service, &steering.group).await?;
        }
        let primary = primary_of(&service)?;
        let definition = self.definition(&primary.revision).await?;
        Ok(ServiceSecrets {
            usages: definition.usages(self.account()),
            service,
            primary,
            definition,
        })
    }

    /// Those of `names` that exist, and the secrets that the operator may not look at. Whoever
    /// rotates only parameters needs no permission in Secrets Manager.
    pub async fn look_up(
        &self,
        names: impl IntoIterator<Item = SecretName>,
    ) -> Result<SecretLookup, AwsError> {
        let (parameters, secrets): (Vec<_>, Vec<_>) =
            names.into_iter().partition(SecretName::is_in_ssm);
        let mut lookup = SecretLookup {
            listed: self.aws.secrets.list(SecretFilter::Named(&parameters)).await?,
            ..SecretLookup::default()
        };
        for name in secrets.chunks(1) {
            match self.aws.secrets.list(SecretFilter::Named(name)).await {
                Err(error) if error.fault == AwsErrorKind::Denied => {
                    lookup.hidden.extend([(name[0].clone(), error)])
                }
                listed => lookup.listed.extend(listed?),
            }
        }
        Ok(lookup)
    }

    /// The same for references, each as its name and its alias.
    pub async fn look_up_named(
        &self,
        named: BTreeSet<(SecretName, Option<SecretName>)>,
    ) -> Result<SecretLookup, AwsError> {
        let names = BTreeSet::from_iter(named.iter().map(|(name, _)| name.clone()));
        self.try_aliases(self.look_up(names).await?, named).await
    }

    async fn try_aliases(
        &self,
        mut found: SecretLookup,
        named: BTreeSet<(SecretName, Option<SecretName>)>,
    ) -> Result<SecretLookup, AwsError> {
        for (name, alias) in named.into_iter().filter_map(|(name, alias)| Some((name, alias?))) {
            let suffix = found.listed.get(&name).and_then(|it| it.edition.suffix);
            if suffix.is_some_and(|it| alias.bare().ends_with(&*it))
                || found.hidden.contains_key(&name)
            {
                continue;
            }
            // A partial ARN whose end looks like a suffix means its alias.
            match self.look_up([alias.clone()]).await?.listed.pop_first() {
                Some((_, listing)) => _ = found.listed.entry(name).or_insert(listing),
                None => found.replaced.extend(suffix.map(|_| alias)),
            }
        }
        Ok(found)
    }

    /// The secrets that `definition` names by an ARN which they no longer have.
    pub async fn replaced_in(
        &self,
        definition: &TaskDefinition,
    ) -> Result<BTreeSet<SecretName>, AwsError> {
        let usages = definition.usages(self.account());
        let by_arn = usages.iter().filter_map(|it| {
            Some((it.reference.name()?.clone(), Some(it.reference.alias()?.clone())))
        });
        let mut by_arn = BTreeSet::from_iter(by_arn);
        let found = self.look_up(by_arn.iter().map(|(name, _)| name.clone())).await?;
        by_arn.retain(|(name, _)| found.listed.contains_key(name));
        let found = self.try_aliases(found, by_arn.clone()).await?;
        Ok(by_arn
            .into_iter()
            .filter(|(_, alias)| found.is_replaced(alias.as_ref()))
            .map(|(name, _)| name)
            .collect())
    }

    pub async fn live_service(&self, id: &ServiceRef) -> Result<(Service, Deployment), Problem> {
        let service = self.find_service(id).await?.ok_or_else(|| no_service(id))?;
        primary_of(&service).map(|primary| (service, primary))
    }

    /// A revision that was just registered can be missing from one read, even after another had it.
    pub async fn find_revision(
        &self,
        revision: &RevisionArn,
    ) -> Result<Option<TaskDefinition>, AwsError> {
        eventually(|| self.aws.revisions.describe(revision)).await
    }

    /// From here on, its `environment` values are masked, except those that are on screen anyway
    /// as part of a name.
    pub async fn definition(&self, revision: &RevisionArn) -> Result<TaskDefinition, Problem> {
        let definition = self.find_revision(revision).await?.ok_or_else(|| {
            ErrorKind::Error
                .problem(format!("ECS cannot describe task definition {revision}"))
                .next("If it has been deleted, deploy the service from one that exists.")
        })?;
        let names = definition.usages(self.account()).into_iter().map(|usage| usage.text);
        let public: Vec<_> = names.chain([revision.0.clone()]).collect();
        let private = |value: &&str| !public.iter().any(|name| name.contains(value));
        definition
            .expose_environment()
            .filter(private)
            .for_each(|value| self.aws.mask.learn(value));
        Ok(definition)
    }
}

pub fn no_service(id: &ServiceRef) -> Problem {
    ErrorKind::Error
        .problem(format!("there is no active service {} in cluster {}", id.name, id.cluster))
        .next("If it was deleted, roll back to remove what this rotation made, or abandon it.")
}

fn primary_of(service: &Service) -> Result<Deployment, Problem> {
    if let Controller::Other(controller) = &service.controller {
        return Err(ErrorKind::Refused
            .problem(format!("{} uses the {controller} deployment controller", service.id))
            .because("another system makes its task sets, and would not know of ours")
            .next("Rotate it through its own pipeline."));
    }
    if service.controller == Controller::CodeDeploy && service.steering.is_none() {
        return Err(ErrorKind::Refused
            .problem(format!("no CodeDeploy deployment group deploys {}", service.id))
            .next("Its task definition can change only through one. Create the group first."));
    }
    service.primary().cloned().ok_or_else(|| {
        ErrorKind::Error
            .problem(format!("ECS lists no primary deployment for {}", service.id))
            .next("Try again.")
    })
}

fn alternatives(typed: &str, known: &[String], otherwise: &str) -> String {
    match suggestion(typed, known.iter().map(String::as_str)) {
        _ if known.is_empty() => otherwise.into(),
        none if none.is_empty() => format!("There is {}. {otherwise}", list(known)),
        nearest => nearest.trim().into(),
    }
}
