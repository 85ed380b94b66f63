//! The changes that other people make to the account during a rotation. None of them deploys a
//! revision whose secrets are missing.

use serde_json::json;

use super::checker::{
    Activity, Actor, Checker, FIRST, SECOND, can_start, current_revision, new_keys, old_keys,
    secret_versions, target_services,
};
use super::other_readers;
use crate::machine::Rotation;
use crate::sim::{Account, TaskFault, TaskStatus};
use crate::tests::readers::create_nightly_schedule;
use crate::tests::rng::Rng;

/// Makes a change and returns its details for the trace, or `None` if it is not possible now.
type ApplyFn = fn(&mut OtherActor) -> Option<String>;

/// A change to the account that the product does not make.
#[derive(Clone, Copy)]
pub struct ExternalChange {
    /// The name of the change in the trace and in the totals.
    pub label: &'static str,
    /// Makes the change.
    pub apply: ApplyFn,
}

/// Defines a change.
pub const fn change(label: &'static str, apply: ApplyFn) -> ExternalChange {
    ExternalChange { label, apply }
}

/// Deploys a new image to any service, based on any of its revisions.
pub const DEPLOY: ExternalChange = change("someone deploys", |actor| actor.deploy_from_any());
/// Deploys a new image to one of the rotation's services, based on its latest revision.
pub const BUILD_ON_LATEST: ExternalChange =
    change("someone builds on the latest revision", |actor| actor.build_on_latest());
/// Deploys a revision that the rotation registered.
pub const DEPLOY_OURS: ExternalChange =
    change("someone deploys our revision", |actor| actor.deploy_ours());
/// Deploys the revision that a service had before the rotation.
pub const DEPLOY_ORIGINAL: ExternalChange =
    change("someone redeploys the original", |actor| actor.deploy_original());
/// Creates a service that references the secrets of some revision of the first service.
pub const ADD_READER: ExternalChange = change("someone adds a reader", |actor| actor.add_reader());
/// Overwrites one of the rotation's old secrets.
pub const EDIT_OLD: ExternalChange =
    change("someone edits an old secret", |actor| actor.edit_one(old_keys));
/// Overwrites one of the rotation's new secrets.
pub const EDIT_NEW: ExternalChange =
    change("someone edits a new secret", |actor| actor.edit_one(new_keys));
/// Writes the old value to a secret that the rotation gave a new value.
pub const RESTORE_OLD_VALUE: ExternalChange =
    change("someone writes the old value back", |actor| actor.restore_old_value());
/// Deletes one of the rotation's old secrets.
pub const DELETE_OLD: ExternalChange =
    change("someone deletes an old secret", |actor| actor.delete_one(old_keys));
/// Deletes one of the rotation's new secrets.
pub const DELETE_NEW: ExternalChange =
    change("someone deletes a new secret", |actor| actor.delete_one(new_keys));
/// Deletes a parameter that the rotation created, and creates another with the same name.
pub const REPLACE_NEW: ExternalChange =
    change("someone replaces a new secret", |actor| actor.replace_new());
/// Removes the product's tags from the secrets that the rotation created.
pub const REMOVE_TAGS: ExternalChange = change("someone removes tags", |actor| actor.remove_tags());
/// Makes every task of a service crash, if it has the new references.
pub const BREAK_SERVICE: ExternalChange =
    change("a service begins to crash", |actor| actor.break_service());

/// Every change. Changing the order changes what each seed does.
pub const EXTERNAL_CHANGES: [ExternalChange; 23] = [
    DEPLOY,
    BUILD_ON_LATEST,
    DEPLOY_OURS,
    DEPLOY_ORIGINAL,
    ADD_READER,
    EDIT_OLD,
    EDIT_NEW,
    RESTORE_OLD_VALUE,
    DELETE_OLD,
    DELETE_NEW,
    REPLACE_NEW,
    REMOVE_TAGS,
    BREAK_SERVICE,
    change("someone edits", |actor| actor.edit_any()),
    change("someone takes a name", |actor| actor.take_planned_name()),
    change("someone adds a schedule", |actor| actor.add_schedule()),
    change("someone deregisters", |actor| actor.deregister_original()),
    other_readers::ADD_STATE_MACHINE,
    other_readers::ADD_PIPE,
    other_readers::ADD_JOB,
    other_readers::ADD_PROJECT,
    other_readers::ADD_FUNCTION,
    other_readers::READ_DIRECTLY,
];

/// A workload of the first rotation.
#[derive(Clone, Copy)]
enum Target {
    /// The service with this index.
    Service(usize),
    /// The account's only schedule.
    Schedule,
}

/// Someone who changes the account directly, and tells the checker what they did.
pub struct OtherActor<'a> {
    /// The account to change.
    pub account: &'a mut Account,
    /// Records the changes, and knows the rotations.
    pub checker: &'a mut Checker,
    /// The seed's generator.
    pub rng: &'a mut Rng,
}

/// Changes to services, task definitions and schedules.
impl OtherActor<'_> {
    pub fn record(&mut self, activity: Activity) {
        self.checker.record(Actor::Other, activity, self.account);
    }

    /// Picks a service of the first rotation, or its schedule if it has none. Also returns the
    /// original revision.
    fn pick_target(&mut self) -> Option<(Target, String)> {
        let rotation = self.checker.rotation(FIRST)?;
        if rotation.targets().is_empty() {
            let schedule = rotation.header.scope.all_triggers().next()?;
            return Some((Target::Schedule, schedule.revision.0.clone()));
        }
        let (service, original) = self.rng.pick(&target_services(rotation, self.account));
        Some((Target::Service(service), original))
    }

    /// Returns every revision in the family of `revision`, oldest first.
    fn family_of(&self, revision: &str) -> Vec<String> {
        let revisions = &self.account.resources.revisions;
        let family = &revisions[revision].family;
        let mut in_family: Vec<_> =
            revisions.iter().filter(|(_, revision)| revision.family == *family).collect();
        in_family.sort_by_key(|(_, revision)| revision.number);
        in_family.into_iter().map(|(arn, _)| arn.clone()).collect()
    }

    /// Registers a copy of `base` with another image, in `family` if given. Returns its ARN.
    fn register_copy(&mut self, base: &str, family: Option<&str>) -> Option<String> {
        if !can_start(self.account, base) {
            return None;
        }
        let revision = &self.account.resources.revisions[base];
        let mut body = revision.body.clone();
        body["family"] = json!(family.unwrap_or(&revision.family));
        body["containerDefinitions"][0]["image"] =
            json!(format!("theirs:{}", self.rng.below(1 << 30)));
        let reply = self.account.call("RegisterTaskDefinition", &body).unwrap();
        reply["taskDefinition"]["taskDefinitionArn"].as_str().map(String::from)
    }

    /// Copies a random revision of the service, as a pipeline with an old checkout does.
    pub fn register_copy_of_any(&mut self, service: usize, family: Option<&str>) -> Option<String> {
        let base = self.rng.pick(&self.family_of(&self.account.services[service].first_revision));
        self.register_copy(&base, family)
    }

    /// Deploys `revision` through ECS or CodeDeploy, whichever the service uses.
    fn deploy(&mut self, service: usize, revision: &str) -> Option<String> {
        let is_current = current_revision(self.account, service) == revision;
        if is_current || !can_start(self.account, revision) {
            return None;
        }
        let name = self.account.services[service].name.clone();
        let reply = if self.account.services[service].deployment_group.is_some() {
            let input = json!({
                "applicationName": name,
                "deploymentGroupName": "prod",
                "revision": {"appSpecContent": {"content": format!("TaskDefinition: {revision}")}},
            });
            self.account.call("CreateDeployment", &input)
        } else {
            let input = json!({"cluster": "prod", "service": name, "taskDefinition": revision});
            self.account.call("UpdateService", &input)
        };
        if reply.is_err() {
            return Some(format!("{revision}, refused"));
        }
        self.record(Activity::Deployed(service));
        Some(self.record_launch(revision))
    }

    /// Makes `target` run `revision`.
    fn deploy_to(&mut self, target: Target, revision: &str) -> Option<String> {
        if let Target::Service(service) = target {
            return self.deploy(service, revision);
        }
        let is_active = self.account.resources.revisions[revision].deregistered_at.is_none();
        if !is_active || !can_start(self.account, revision) {
            return None;
        }
        let (key, schedule) = self.account.other_workloads.schedules.iter_mut().next()?;
        self.account.other_workloads.modified_at.insert(key.clone(), self.account.now);
        let short_name = revision.rsplit('/').next()?;
        schedule["Target"]["EcsParameters"]["TaskDefinitionArn"] = short_name.into();
        Some(self.record_launch(revision))
    }

    /// Records that a workload now uses `revision`, and returns the details for the trace.
    pub fn record_launch(&mut self, revision: &str) -> String {
        self.record(Activity::Launched(revision.into()));
        format!("{revision} {:?}", self.account.resources.keys_referenced_by(revision))
    }

    fn deploy_from_any(&mut self) -> Option<String> {
        let service = self.rng.below(self.account.services.len());
        let revision = self.register_copy_of_any(service, None)?;
        self.deploy(service, &revision)
    }

    fn build_on_latest(&mut self) -> Option<String> {
        let (target, original) = self.pick_target()?;
        let latest = self.family_of(&original).pop()?;
        let revision = self.register_copy(&latest, None)?;
        self.deploy_to(target, &revision)
    }

    fn deploy_ours(&mut self) -> Option<String> {
        let (target, original) = self.pick_target()?;
        let ours = &self.checker.tracked[FIRST].revisions;
        let revision = self.family_of(&original).into_iter().rfind(|arn| ours.contains(arn))?;
        self.deploy_to(target, &revision)
    }

    fn deploy_original(&mut self) -> Option<String> {
        let (target, original) = self.pick_target()?;
        self.deploy_to(target, &original)
    }

    fn add_reader(&mut self) -> Option<String> {
        let name = format!("theirs{}", self.account.services.len());
        let revision = self.register_copy_of_any(0, Some(&name))?;
        let input = json!({
            "cluster": "prod", "serviceName": name, "taskDefinition": revision, "desiredCount": 1,
        });
        self.account.call("CreateService", &input).unwrap();
        Some(self.record_launch(&revision))
    }

    /// Adds a schedule that references the first service's secrets, unless a schedule exists.
    fn add_schedule(&mut self) -> Option<String> {
        if !self.account.other_workloads.schedules.is_empty() {
            return None;
        }
        let revision = self.register_copy_of_any(0, Some("job"))?;
        create_nightly_schedule(self.account, &revision);
        Some(self.record_launch(&revision))
    }

    fn deregister_original(&mut self) -> Option<String> {
        let original = self.account.services[0].first_revision.clone();
        self.account.call("DeregisterTaskDefinition", &json!({"taskDefinition": original})).ok()?;
        Some(original)
    }

    fn break_service(&mut self) -> Option<String> {
        let (Target::Service(index), _) = self.pick_target()? else { return None };
        let Account { services, resources, .. } = &mut *self.account;
        let service = &mut services[index];
        let revision = service.primary().revision.clone();
        if !service.has_changed_references(&revision, resources) {
            return None;
        }
        let crash = Some(TaskFault::Crash { after: 0.2 });
        service.simulation.fault = crash;
        for task in &mut service.tasks {
            if task.revision == revision && task.status <= TaskStatus::Running {
                task.fault = crash;
            }
        }
        Some(service.name.clone())
    }
}

/// Selects some of a rotation's secrets: [`old_keys`] or [`new_keys`].
type KeySelector = fn(&Rotation) -> Vec<String>;

/// Changes to secrets.
impl OtherActor<'_> {
    /// Returns the selected keys of the first rotation that exist.
    pub fn existing_keys(&self, select: KeySelector) -> Vec<String> {
        let existing = secret_versions(self.account);
        let mut keys = self.checker.rotation(FIRST).map(select).unwrap_or_default();
        keys.retain(|key| existing.contains_key(key));
        keys
    }

    /// Returns the existing new secrets that the first rotation created.
    fn keys_created_by_rotation(&self) -> Vec<String> {
        let mut keys = self.existing_keys(new_keys);
        keys.retain(|key| self.checker.creators.get(key) == Some(&Actor::Operator(FIRST)));
        keys
    }

    pub fn pick_key(&mut self, keys: &[String]) -> Option<String> {
        if keys.is_empty() { None } else { Some(self.rng.pick(keys)) }
    }

    fn overwrite(&mut self, key: &str, value: &str) {
        let reply = if let Some(name) = key.strip_prefix("secretsmanager:") {
            self.account.call("PutSecretValue", &json!({"SecretId": name, "SecretString": value}))
        } else {
            let input = json!({"Name": format!("/{key}"), "Value": value, "Overwrite": true});
            self.account.call("PutParameter", &input)
        };
        reply.unwrap();
        self.record(Activity::Wrote(key.into()));
    }

    /// Gives one of `keys` a random value. The `login` secret stays a JSON object.
    fn edit(&mut self, keys: &[String]) -> Option<String> {
        let key = self.pick_key(keys)?;
        let value = if key.contains("login") {
            json!({"user": self.rng.hex_string(), "password": self.rng.hex_string()}).to_string()
        } else {
            self.rng.hex_string()
        };
        self.overwrite(&key, &value);
        Some(key)
    }

    fn edit_any(&mut self) -> Option<String> {
        let mut keys: Vec<_> = secret_versions(self.account).into_keys().collect();
        keys.retain(|key| !key.contains("trash"));
        self.edit(&keys)
    }

    fn edit_one(&mut self, select: KeySelector) -> Option<String> {
        self.edit(&self.existing_keys(select))
    }

    fn restore_old_value(&mut self) -> Option<String> {
        let (key, old_value) = self.checker.tracked[FIRST].replaced_values.clone().pop_first()?;
        if !self.existing_keys(new_keys).contains(&key) {
            return None;
        }
        self.overwrite(&key, &old_value);
        Some(key)
    }

    fn delete(&mut self, key: &str) {
        let reply = match key.strip_prefix("secretsmanager:") {
            Some(name) => self.account.call("DeleteSecret", &json!({"SecretId": name})),
            None => self.account.call("DeleteParameter", &json!({"Name": format!("/{key}")})),
        };
        reply.unwrap();
        self.record(Activity::Deleted(key.into()));
        self.checker.excused_missing.insert(key.into());
    }

    fn delete_one(&mut self, select: KeySelector) -> Option<String> {
        let key = self.pick_key(&self.existing_keys(select))?;
        self.delete(&key);
        Some(key)
    }

    /// Creates a parameter with a random value, unless the name is taken.
    fn create(&mut self, key: &str) -> Option<String> {
        let value = self.rng.hex_string();
        let input = json!({"Name": format!("/{key}"), "Value": value, "Type": "String"});
        self.account.call("PutParameter", &input).ok()?;
        self.record(Activity::Wrote(key.into()));
        self.checker.creators.insert(key.into(), Actor::Other);
        Some(key.into())
    }

    /// Creates a parameter under a name that a rotation is likely to want.
    fn take_planned_name(&mut self) -> Option<String> {
        let key = self.rng.pick(&["new/a", "new/b", "new/c", "old/a-v2", "old/b-v2"]);
        self.create(key)
    }

    fn replace_new(&mut self) -> Option<String> {
        let mut keys = self.keys_created_by_rotation();
        keys.retain(|key| !key.starts_with("secretsmanager:"));
        let key = self.pick_key(&keys)?;
        self.delete(&key);
        self.create(&key)
    }

    /// Does nothing while a write is in progress: until its outcome is journaled, the product can
    /// recognize that write only by its tags.
    fn remove_tags(&mut self) -> Option<String> {
        let has_write_in_progress = [FIRST, SECOND]
            .into_iter()
            .filter_map(|operator| self.checker.rotation(operator))
            .flat_map(Rotation::effects)
            .any(|(_, effect)| effect.is_in_progress());
        let keys = self.keys_created_by_rotation();
        if has_write_in_progress || keys.is_empty() {
            return None;
        }
        for key in &keys {
            let resources = &mut self.account.resources;
            let tags = match key.strip_prefix("secretsmanager:") {
                Some(name) => &mut resources.secrets.get_mut(name)?.tags,
                None => &mut resources.parameters.get_mut(key)?.tags,
            };
            tags.retain(|tag, _| !tag.starts_with("changeover:"));
            self.record(Activity::RemovedTags(key.clone()));
        }
        Some(keys.join(" "))
    }
}
