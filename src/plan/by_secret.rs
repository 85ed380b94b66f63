//! Builds a plan from the names of secrets, for everything that uses them.

use std::collections::BTreeSet;

use thiserror::Error;

use crate::aws::concurrently;
use crate::context::Context;
use crate::domain::text::{list, list_all, similar_names};
use crate::domain::{
    ErrorKind, Inventory, Plan, Problem, Reader, ReaderKind, SecretBackend, SecretEntry,
    SecretName, SecretSelector, ServiceRef, TriggerRef,
};
use crate::readers::SearchRequest;

/// Why no plan can be built for a secret.
#[derive(Debug, Error)]
enum SecretChoiceError {
    /// Nothing has or references this name. `similar` are names that may have been meant.
    #[error("there is no secret {name} in this account and region")]
    Unknown { name: String, similar: Vec<String> },
    /// The secret exists, but only `readers` use it, and none of them can be updated.
    #[error("no service, rule or schedule that can be updated uses {name}")]
    NoWorkload { name: SecretName, readers: Vec<Reader> },
    /// Only scheduled tasks use this secret, while services use the others.
    #[error("{0} cannot be changed together with the other secrets")]
    OnlyScheduled(SecretName),
}

impl From<SecretChoiceError> for Problem {
    fn from(error: SecretChoiceError) -> Self {
        let summary = error.to_string();
        let problem = match &error {
            SecretChoiceError::Unknown { similar, .. } if similar.is_empty() => ErrorKind::Input
                .problem(summary)
                .next("Check its name, the account and the region."),
            SecretChoiceError::Unknown { similar, .. } => ErrorKind::Input
                .problem(summary)
                .next(format!("Did you mean {}?", similar.join(" or "))),
            SecretChoiceError::NoWorkload { readers, .. } if readers.is_empty() => {
                ErrorKind::Refused.problem(summary).because("no reader was found").next(
                    "If code reads it directly, overwrite it with the AWS CLI. If nothing needs \
                     it, delete it.",
                )
            }
            SecretChoiceError::NoWorkload { readers, .. } => ErrorKind::Refused
                .problem(summary)
                .because(format!("it is used by {}", list(readers)))
                .next("Overwrite it with the AWS CLI, and then restart whatever is running."),
            SecretChoiceError::OnlyScheduled(_) => ErrorKind::Refused
                .problem(summary)
                .because("only scheduled tasks use it, so no watched service would verify it")
                .next("Change it in a rotation of its own."),
        };
        problem.with_source(error)
    }
}

impl Context {
    /// Converts what the operator typed to secrets: each argument is a name, an ARN, a path that
    /// ends with `/`, or `secretsmanager:NAME:KEY`. The error for an invalid name has suggestions.
    pub async fn resolve_selectors(
        &self,
        arguments: &[String],
    ) -> Result<BTreeSet<SecretSelector>, Problem> {
        let mut selectors = BTreeSet::new();
        for argument in arguments.iter().map(|argument| argument.trim()) {
            if argument.ends_with('/') || argument.starts_with("arn:") {
                let names = self.resolve_secret_names(&[argument.into()]).await?;
                selectors.extend(names.into_iter().map(SecretSelector::from));
            } else if let Ok(selector) = SecretSelector::parse(argument) {
                selectors.insert(selector);
            } else {
                let inventory = self.scan_updatable_workloads().await?;
                return Err(unknown_secret(argument, &inventory).into());
            }
        }
        Ok(selectors)
    }

    /// Makes `plan`, whose entries and renames name secrets, apply to every service, rule and
    /// schedule that uses one of those secrets.
    pub async fn add_users_of_secrets(&self, mut plan: Plan) -> Result<Plan, Problem> {
        let with_new_value = plan.secrets.iter().filter_map(SecretEntry::secret);
        let mut names: BTreeSet<_> = with_new_value.map(|selector| selector.name).collect();
        for rename in &plan.renames {
            names.insert(SecretName::parse(rename.old_side())?);
        }
        let inventory = self.scan_updatable_workloads().await?;
        let search = inventory.find_readers(&names);

        let current = search.readers().filter(|reader| !reader.is_being_replaced);
        let services = self.deployable(current.filter_map(Reader::service).collect()).await?;
        let mut only_scheduled = None;
        for found in &search.secrets {
            let is_deployable = |id: &ServiceRef| services.contains(id);
            if found.readers.iter().filter_map(Reader::service).any(is_deployable) {
                continue;
            }
            let name = found.name.clone();
            let triggers: Vec<_> =
                found.readers.iter().filter_map(|reader| trigger_of(reader, &plan)).collect();
            if triggers.is_empty() {
                return Err(self.no_workload(name).await?.into());
            }
            for trigger in triggers {
                match trigger {
                    TriggerRef::Rule { .. } => plan.rules.insert(trigger.name()),
                    TriggerRef::Schedule { .. } => plan.schedules.insert(trigger.name()),
                };
            }
            only_scheduled = Some(name);
        }
        if let Some(name) = only_scheduled.filter(|_| !services.is_empty()) {
            return Err(SecretChoiceError::OnlyScheduled(name).into());
        }
        Ok(Plan { services, include_readers: true, ..plan })
    }

    /// Returns those of `services` that a rotation can deploy. The plan warns about the others.
    async fn deployable(
        &self,
        services: BTreeSet<&ServiceRef>,
    ) -> Result<Vec<ServiceRef>, Problem> {
        let mut lookups = Vec::new();
        for id in services {
            lookups.push(async move {
                match self.service_and_primary(id).await {
                    Ok(_) => Ok(Some(id.clone())),
                    Err(problem) if problem.kind == ErrorKind::Refused => Ok(None),
                    Err(problem) => Err(problem),
                }
            });
        }
        Ok(concurrently(lookups).await?.into_iter().flatten().collect())
    }

    /// Returns the error for a secret that has no reader which can be updated. It lists the others.
    async fn no_workload(&self, name: SecretName) -> Result<SecretChoiceError, Problem> {
        let inventory = &self.take_inventory(&SearchRequest::default()).await?;
        let readers: Vec<_> = inventory.find_readers([&name]).readers().cloned().collect();
        if readers.is_empty() && self.look_up_secrets([name.clone()]).await?.is_missing(&name) {
            let typed = name.as_str().trim_start_matches('/');
            let typed = if typed.contains('/') { name.as_str() } else { typed };
            return Ok(unknown_secret(typed, inventory));
        }
        Ok(SecretChoiceError::NoWorkload { name, readers })
    }
}

/// Returns the rule or schedule that `reader` is, if `plan` can give it the new secrets.
fn trigger_of<'a>(reader: &'a Reader, plan: &Plan) -> Option<&'a TriggerRef> {
    match &reader.kind {
        ReaderKind::Trigger { id, .. } if plan.in_place || reader.can_be_updated() => Some(id),
        _ => None,
    }
}

/// Returns the error for the unknown name `typed`. It suggests the secrets that a variable of that
/// name uses, or else the secrets in use that have a similar name.
fn unknown_secret(typed: &str, inventory: &Inventory) -> SecretChoiceError {
    let mentions = || inventory.workloads.iter().flat_map(|(_, mentions)| &mentions.secrets);
    let of_variable: BTreeSet<_> = mentions()
        .filter(|mention| mention.variable.as_ref().is_some_and(|name| name == typed))
        .map(|mention| mention.name.to_string())
        .collect();
    let similar = if of_variable.is_empty() {
        let known: BTreeSet<_> = mentions().map(|mention| mention.name.as_str()).collect();
        similar_names(typed.trim_start_matches(SecretBackend::PREFIX), known)
    } else {
        vec![format!("the secret of that variable ({})", list_all(of_variable))]
    };
    SecretChoiceError::Unknown { name: typed.into(), similar }
}
