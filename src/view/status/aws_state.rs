//! The "Live" part of a rotation's status: the state of its services and secrets in AWS.

use std::collections::BTreeMap;

use super::{ChangedResources, StatusSummary};
use crate::domain::text::{capitalize, count, format_time, list};
use crate::domain::verdict::{Failure, Verdict};
use crate::domain::{
    ErrorKind, HookPoint, RevisionArn, SecretName, ServiceRef, TargetService, TargetTrigger,
};
use crate::exec::DeploymentOwner;
use crate::machine::{Effect, EffectId, Outcome, Resource, State, Step};
use crate::view::rotators::describe_credentials;

const ON_SOMEONE_ELSES_REVISION: &str = "on a revision that someone else deployed";

impl StatusSummary<'_> {
    /// Describes the state of the rotation's resources in AWS, as a list of sentences. If the
    /// rotation is not in progress, the last sentence says how current the information is.
    pub fn describe_aws_state(&self) -> Vec<String> {
        let resources = self.resources();
        let mut sentences = self.describe_services();
        sentences.extend(self.describe_triggers());
        sentences.push(self.describe_secrets(&resources));
        sentences.extend(describe_credentials(self.rotation));
        match self.state {
            State::Done => {
                if self.rotation.has_unverified_triggers() {
                    sentences.push("No task was watched, so none has verified the secrets.".into());
                }
                sentences.extend(self.describe_skipped_hooks());
            }
            State::Failed => sentences.extend(self.describe_irreversible_hooks()),
            _ => {}
        }
        if !self.state.is_in_progress() {
            sentences.extend(self.describe_interrupted_work());
        }
        if !resources.trash.is_empty() {
            sentences.push(format!("In the trash: {}.", list(&resources.trash)));
        }
        for refusal in self.aws.iter().flat_map(|aws| &aws.refusals) {
            if self.problem() != Some(refusal) {
                sentences.push(format!(
                    "Some actions are unavailable: {}.",
                    refusal.summary_and_cause()
                ));
            }
        }
        if !self.state.is_in_progress() && !self.rotation.header.scope.is_sweep() {
            sentences.push(self.describe_freshness());
        }
        sentences
    }

    /// Describes which revision a service is on, as a phrase that follows "SERVICE is".
    pub fn describe_service(&self, target: &TargetService) -> String {
        self.difference_from_journal(target).unwrap_or_else(|| self.service_in_journal(target))
    }

    /// Describes a service if AWS was checked and shows something that the journal does not.
    fn difference_from_journal(&self, target: &TargetService) -> Option<String> {
        let service = &target.service;
        let Some((revision, owner)) = self.aws?.services.get(service) else {
            return Some("no longer in ECS".into());
        };
        match owner {
            DeploymentOwner::BuiltOnOurs => {
                Some(format!("on {revision}, which someone else deployed with the new secrets"))
            }
            DeploymentOwner::Theirs => Some(format!("on {revision}, which someone else deployed")),
            DeploymentOwner::Original | DeploymentOwner::Ours | DeploymentOwner::Rebased => {
                let rotation = self.rotation;
                let deployment =
                    rotation.deployment(service).or(rotation.rollback_deployment(service));
                let expected = deployment.map_or(&target.revision, |latest| &latest.revision);
                if revision == expected || self.was_rolled_back_by_aws(service) {
                    return None;
                }
                Some(format!("on {revision}"))
            }
        }
    }

    /// Describes a service from the journal alone.
    fn service_in_journal(&self, target: &TargetService) -> String {
        let rotation = self.rotation;
        let service = &target.service;
        let is_only_service = rotation.targets().len() == 1;
        // With several services the revisions are left out, so that services can share a sentence.
        let label = |revision: &RevisionArn, age: &str| {
            if is_only_service { revision.to_string() } else { format!("the {age} revision") }
        };

        let someone_else_deployed =
            self.problem().is_some_and(|problem| problem.kind == ErrorKind::ExternalDeployment)
                && (is_only_service
                    || matches!(self.watch_failure(service), Some(Failure::ExternalDeployment)));
        if self.aws.is_none() && someone_else_deployed {
            return ON_SOMEONE_ELSES_REVISION.into();
        }

        let update = rotation.effect(&Step::Update.service(service));
        let rollback = rotation.rollback_deployment(service);
        if let Some(rollback) = rollback
            && rotation.rollback_watch_failed(service)
        {
            return format!("reverted to {}, but not healthy", label(&rollback.revision, "old"));
        }
        if update.is_some_and(Effect::is_in_progress) {
            return "on either the old or the new revision".into();
        }
        if let Some(deployment) = rotation.deployment(service) {
            if self.was_rolled_back_by_aws(service) {
                let controller = if target.group.is_some() { "CodeDeploy" } else { "ECS" };
                return format!(
                    "rolled back to {} by {controller}",
                    label(&target.revision, "old")
                );
            }
            return format!("set to {}", label(&deployment.revision, "new"));
        }
        if let Some(rollback) = rollback {
            if rollback.revision != target.revision {
                return format!("reverted to {}", rollback.revision);
            }
            return format!("reverted to {}", label(&rollback.revision, "old"));
        }
        if update.is_some_and(|update| update.undo_outcome == Some(Outcome::LeftAlone)) {
            return ON_SOMEONE_ELSES_REVISION.into();
        }
        "not changed by this rotation".into()
    }

    fn watch_failure(&self, service: &ServiceRef) -> Option<&Failure> {
        match self.rotation.verdict(service)? {
            Verdict::Failed { failure, .. } => Some(failure),
            Verdict::Healthy { .. } | Verdict::NotVerified => None,
        }
    }

    fn was_rolled_back_by_aws(&self, service: &ServiceRef) -> bool {
        matches!(self.watch_failure(service), Some(Failure::RolledBack))
    }

    /// Returns one sentence for each group of services that are in the same state.
    fn describe_services(&self) -> Vec<String> {
        let mut services_by_state: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for target in self.rotation.targets() {
            services_by_state
                .entry(self.describe_service(target))
                .or_default()
                .push(&target.service);
        }
        let mut sentences = Vec::new();
        for (state, services) in services_by_state {
            let verb = if services.len() == 1 { "is" } else { "are" };
            sentences.push(format!("{} {verb} {state}.", list(&services)));
        }
        sentences
    }

    fn describe_triggers(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let mut updated = Vec::new();
        for trigger in &self.rotation.header.scope.triggers {
            let update = self.rotation.active_effect(&Step::Update.trigger(&trigger.id));
            if update.is_none_or(|update| update.outcome == Some(Outcome::LeftAlone)) {
                continue;
            }
            match self.change_since_update(trigger) {
                Some(change) => sentences.push(capitalize(&format!("{} {change}.", trigger.id))),
                None => updated.push(&trigger.id),
            }
        }
        if !updated.is_empty() {
            let has_services = !self.rotation.targets().is_empty();
            let heading = if has_services { "Also updated" } else { "Set to the new revision" };
            sentences.push(format!("{heading}: {}.", list(updated)));
        }
        sentences
    }

    /// Describes a trigger if AWS was checked and shows that it does not run the new revision.
    fn change_since_update(&self, trigger: &TargetTrigger) -> Option<String> {
        let Some(revision) = self.aws?.triggers.get(&trigger.id)? else {
            return Some("was deleted, or no longer runs an ECS task".into());
        };
        let copy = self.rotation.copy_of(Step::Register, &trigger.revision)?;
        (revision.short() != copy.short()).then(|| format!("now runs {revision}"))
    }

    fn describe_secrets(&self, resources: &ChangedResources) -> String {
        let header = &self.rotation.header;
        if !header.plan.in_place {
            return format!(
                "Secrets now: {} new, {} old ({} old deleted).",
                resources.created.len(),
                resources.remaining_old.len(),
                resources.deleted.len()
            );
        }
        if !resources.created.is_empty() {
            return format!("The new value is stored in {}.", list(&resources.created));
        }
        let was_not_restored = |name: &&SecretName| {
            let overwrite = self.rotation.effect(&Step::Create.secret(name));
            overwrite.is_some_and(|effect| effect.undo_outcome == Some(Outcome::LeftAlone))
        };
        let secrets = header.scope.changes.iter().map(|change| &change.new);
        let not_restored = list(secrets.filter(was_not_restored));
        if not_restored.is_empty() {
            "Every secret has its previous value.".into()
        } else {
            format!("Someone else wrote a later value to {not_restored}, and it was kept.")
        }
    }

    /// Explains why a finished rotation did not run some of step 5's hooks.
    fn describe_skipped_hooks(&self) -> Vec<String> {
        let rotation = self.rotation;
        let plan = &rotation.header.plan;
        let mut sentences = Vec::new();
        let external =
            rotation.header.scope.external_old_references().into_iter().map(String::from);
        let kept = list(rotation.kept_old().map(ToString::to_string).chain(external));
        if !kept.is_empty() && plan.hooks_at(HookPoint::AfterDelete).next().is_some() {
            sentences.push(format!(
                "The after_delete hook did not run, because the rotation kept {kept}."
            ));
        }
        let mut before_delete = plan.hooks_at(HookPoint::BeforeDelete);
        if rotation.skips_hooks_at(HookPoint::BeforeDelete)
            && before_delete.any(|hook| rotation.active_effect(&hook.into()).is_none())
        {
            sentences.push(
                "The before_delete hook did not run, because the old value may be in use.".into(),
            );
        }
        sentences
    }

    fn describe_irreversible_hooks(&self) -> Option<String> {
        let hooks = self.rotation.irreversible_hooks(Step::Create);
        let hooks = list(hooks.map(|(_, hook)| format!("`{}`", hook.run)));
        if hooks.is_empty() {
            return None;
        }
        Some(format!("It is not rolled back automatically: there is no undo command for {hooks}."))
    }

    fn describe_interrupted_work(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let effects = self.rotation.effects();
        let writes = effects.filter(|(id, effect)| self.is_interrupted_write(id, effect)).count();
        if writes > 0 {
            sentences.push(format!(
                "{} may or may not have been applied. Resuming or rolling back will check.",
                count(writes, "interrupted change")
            ));
        }
        if let Some(point) = self.unfinished_hook() {
            sentences.push(format!(
                "The {point} hook was interrupted, and may have done part of its work."
            ));
        }
        sentences
    }

    /// Returns whether an effect is a write to AWS whose result is not known.
    fn is_interrupted_write(&self, id: &EffectId, effect: &Effect) -> bool {
        if id.step == Step::Watch || !effect.is_in_progress() {
            return false;
        }
        match &id.resource {
            Resource::Purge(_)
            | Resource::KeyDeletion(_)
            | Resource::Hook(_)
            | Resource::RollbackWatch(_)
            | Resource::FinalCheck => false,
            // A revert whose watch failed is unfinished too, but it is known to be applied.
            Resource::Service(service) => !self.rotation.rollback_watch_failed(service),
            Resource::Secret(_)
            | Resource::Trash(_)
            | Resource::Retained(_)
            | Resource::NewerValueCopy(_)
            | Resource::Revision(_)
            | Resource::Credential(_)
            | Resource::Trigger(_) => true,
        }
    }

    fn describe_freshness(&self) -> String {
        let source = if self.rotation.targets().is_empty() { "AWS" } else { "ECS" };
        match self.aws {
            Some(aws) => {
                format!("{source} was checked at {}.", aws.checked_at.strftime("%H:%M:%SZ"))
            }
            None => format!(
                "This is the last known state, as of {}.",
                format_time(self.rotation.changed_at())
            ),
        }
    }
}
