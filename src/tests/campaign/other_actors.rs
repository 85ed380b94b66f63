//! What other people do meanwhile. None of them deploys a revision whose secrets are missing.

use serde_json::json;

use super::checker::{
    Act, Actor, FIRST, Referee, SECOND, can_start, contents, current_revision, new_keys, old_keys,
    targets,
};
use crate::machine::Rotation;
use crate::sim::{Account, TaskFault, TaskStatus};
use crate::tests::readers::schedule;
use crate::tests::rng::Rng;

/// Its name, and a function that returns the details if it could be done.
pub type Interference = (&'static str, fn(&mut Stranger) -> Option<String>);

pub const DEPLOY: Interference = ("someone deploys", |it| it.deploy_from_any());
pub const BUILD_ON_LATEST: Interference =
    ("someone builds on the latest revision", |it| it.build_on_latest());
pub const DEPLOY_OURS: Interference = ("someone deploys our revision", |it| it.deploy_ours());
pub const DEPLOY_ORIGINAL: Interference =
    ("someone redeploys the original", |it| it.deploy_original());
pub const ADD_READER: Interference = ("someone adds a reader", |it| it.add_a_reader());
pub const EDIT_OLD: Interference = ("someone edits an old secret", |it| it.edit_one(old_keys));
pub const EDIT_NEW: Interference = ("someone edits a new secret", |it| it.edit_one(new_keys));
pub const WRITE_BACK: Interference = ("someone writes the old value back", |it| it.write_back());
pub const DELETE_OLD: Interference =
    ("someone deletes an old secret", |it| it.delete_one(old_keys));
pub const DELETE_NEW: Interference = ("someone deletes a new secret", |it| it.delete_one(new_keys));
pub const REPLACE_NEW: Interference = ("someone replaces a new secret", |it| it.replace_new());
pub const STRIP_TAGS: Interference = ("someone strips tags", |it| it.strip_tags());
pub const BREAK_SERVICE: Interference = ("a service begins to crash", |it| it.break_service());

pub const INTERFERENCES: [Interference; 17] = [
    DEPLOY,
    BUILD_ON_LATEST,
    DEPLOY_OURS,
    DEPLOY_ORIGINAL,
    ADD_READER,
    EDIT_OLD,
    EDIT_NEW,
    WRITE_BACK,
    DELETE_OLD,
    DELETE_NEW,
    REPLACE_NEW,
    STRIP_TAGS,
    BREAK_SERVICE,
    ("someone edits", |it| it.edit_any()),
    ("someone takes a name", |it| it.take_a_name()),
    ("someone adds a schedule", |it| it.add_a_schedule()),
    ("someone deregisters", |it| it.deregister()),
];

pub struct Stranger<'a> {
    pub account: &'a mut Account,
    pub referee: &'a mut Referee,
    pub luck: &'a mut Rng,
}

/// Deployments.
impl Stranger<'_> {
    fn note(&mut self, act: Act) {
        self.referee.note(Actor::Stranger, act, self.account);
    }

    /// A service of the first rotation, and its original revision.
    fn pick_target(&mut self) -> Option<(usize, String)> {
        Some(self.luck.pick(&targets(self.referee.rotation(FIRST)?, self.account)))
    }

    /// Every revision of the service's family, oldest first.
    fn revisions_of(&self, service: usize) -> Vec<String> {
        let revisions = &self.account.resources.revisions;
        let family = &revisions[&self.account.services[service].first_revision].family;
        let mut kin = Vec::from_iter(revisions.iter().filter(|(_, it)| it.family == *family));
        kin.sort_by_key(|(_, it)| it.number);
        kin.into_iter().map(|(arn, _)| arn.clone()).collect()
    }

    /// Registers a copy of `from` with another image.
    fn build(&mut self, from: &str, family: Option<&str>) -> Option<String> {
        can_start(self.account, from).then_some(())?;
        let revision = &self.account.resources.revisions[from];
        let mut body = revision.body.clone();
        body["family"] = json!(family.unwrap_or(&revision.family));
        body["containerDefinitions"][0]["image"] =
            json!(format!("theirs:{}", self.luck.below(1 << 30)));
        let registered = self.account.call("RegisterTaskDefinition", &body).unwrap();
        registered["taskDefinition"]["taskDefinitionArn"].as_str().map(String::from)
    }

    /// It starts from any revision, as a pipeline with an old checkout does.
    fn build_from_any(&mut self, service: usize, family: Option<&str>) -> Option<String> {
        let from = self.luck.pick(&self.revisions_of(service));
        self.build(&from, family)
    }

    fn deploy(&mut self, service: usize, revision: &str) -> Option<String> {
        let is_new = current_revision(self.account, service) != revision;
        (is_new && can_start(self.account, revision)).then_some(())?;
        let name = self.account.services[service].name.clone();
        let content = format!("TaskDefinition: {revision}");
        let reply = if self.account.services[service].deployment_group.is_some() {
            let app_spec = json!({"appSpecContent": {"content": content}});
            let input = json!({"applicationName": name, "deploymentGroupName": "prod", "revision": app_spec});
            self.account.call("CreateDeployment", &input)
        } else {
            let input = json!({"cluster": "prod", "service": name, "taskDefinition": revision});
            self.account.call("UpdateService", &input)
        };
        if reply.is_err() {
            return Some(format!("{revision}, refused"));
        }
        self.note(Act::Deployed(service));
        Some(self.launched(revision))
    }

    fn launched(&mut self, revision: &str) -> String {
        self.note(Act::Launched(revision.into()));
        format!("{revision} {:?}", self.account.resources.keys_referenced_by(revision))
    }

    fn deploy_from_any(&mut self) -> Option<String> {
        let service = self.luck.below(self.account.services.len());
        let revision = self.build_from_any(service, None)?;
        self.deploy(service, &revision)
    }

    fn build_on_latest(&mut self) -> Option<String> {
        let (service, _) = self.pick_target()?;
        let latest = self.revisions_of(service).pop()?;
        let revision = self.build(&latest, None)?;
        self.deploy(service, &revision)
    }

    fn deploy_ours(&mut self) -> Option<String> {
        let (service, _) = self.pick_target()?;
        let ours = &self.referee.work[FIRST].revisions;
        let revision = self.revisions_of(service).into_iter().rfind(|it| ours.contains(it))?;
        self.deploy(service, &revision)
    }

    fn deploy_original(&mut self) -> Option<String> {
        let (service, original) = self.pick_target()?;
        self.deploy(service, &original)
    }

    fn add_a_reader(&mut self) -> Option<String> {
        let name = format!("theirs{}", self.account.services.len());
        let revision = self.build_from_any(0, Some(&name))?;
        let service = json!({"cluster": "prod", "serviceName": name, "taskDefinition": revision, "desiredCount": 1});
        self.account.call("CreateService", &service).unwrap();
        Some(self.launched(&revision))
    }

    fn add_a_schedule(&mut self) -> Option<String> {
        self.account.other_workloads.schedules.is_empty().then_some(())?;
        let revision = self.build_from_any(0, Some("job"))?;
        schedule(self.account, &revision);
        Some(self.launched(&revision))
    }

    fn deregister(&mut self) -> Option<String> {
        let first = self.account.services[0].first_revision.clone();
        let input = json!({"taskDefinition": first});
        self.account.call("DeregisterTaskDefinition", &input).ok().map(|_| first)
    }

    /// The new references prove wrong: every task that has them crashes from now on.
    fn break_service(&mut self) -> Option<String> {
        let (index, _) = self.pick_target()?;
        let Account { services, resources, .. } = &mut *self.account;
        let service = &mut services[index];
        let revision = service.primary().revision.clone();
        service.has_changed_references(&revision, resources).then_some(())?;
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

/// Parameters and secrets.
impl Stranger<'_> {
    /// Those of the first rotation's `keys` that exist.
    fn existing(&self, keys: fn(&Rotation) -> Vec<String>) -> Vec<String> {
        let present = contents(self.account);
        let mut keys = self.referee.rotation(FIRST).map(keys).unwrap_or_default();
        keys.retain(|key| present.contains_key(key));
        keys
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| self.luck.pick(items))
    }

    fn write(&mut self, key: &str, value: &str) -> Option<String> {
        let reply = match key.strip_prefix("secretsmanager:") {
            Some(name) => self
                .account
                .call("PutSecretValue", &json!({"SecretId": name, "SecretString": value})),
            None => self.account.call(
                "PutParameter",
                &json!({"Name": format!("/{key}"), "Value": value, "Overwrite": true}),
            ),
        };
        reply.unwrap();
        self.note(Act::Wrote(key.into()));
        Some(key.into())
    }

    fn edit(&mut self, keys: &[String]) -> Option<String> {
        let key = self.pick(keys)?;
        let value = if key.contains("login") {
            json!({"user": self.luck.word(), "password": self.luck.word()}).to_string()
        } else {
            self.luck.word()
        };
        self.write(&key, &value)
    }

    fn edit_any(&mut self) -> Option<String> {
        let keys = contents(self.account).into_keys().filter(|key| !key.contains("trash"));
        self.edit(&Vec::from_iter(keys))
    }

    fn edit_one(&mut self, keys: fn(&Rotation) -> Vec<String>) -> Option<String> {
        self.edit(&self.existing(keys))
    }

    fn write_back(&mut self) -> Option<String> {
        let (key, old) = self.referee.work[FIRST].replaced.clone().pop_first()?;
        self.existing(new_keys).contains(&key).then_some(())?;
        self.write(&key, &old)
    }

    fn delete(&mut self, key: &str) {
        let reply = match key.strip_prefix("secretsmanager:") {
            Some(name) => self.account.call("DeleteSecret", &json!({"SecretId": name})),
            None => self.account.call("DeleteParameter", &json!({"Name": format!("/{key}")})),
        };
        reply.unwrap();
        self.note(Act::Deleted(key.into()));
        self.referee.excused_missing.insert(key.into());
    }

    fn delete_one(&mut self, keys: fn(&Rotation) -> Vec<String>) -> Option<String> {
        let key = self.pick(&self.existing(keys))?;
        self.delete(&key);
        Some(key)
    }

    fn create(&mut self, key: &str) -> Option<String> {
        let input = json!({"Name": format!("/{key}"), "Value": self.luck.word(), "Type": "String"});
        self.account.call("PutParameter", &input).ok()?;
        self.note(Act::Wrote(key.into()));
        self.referee.creators.insert(key.into(), Actor::Stranger);
        Some(key.into())
    }

    fn take_a_name(&mut self) -> Option<String> {
        let key = self.luck.pick(&["new/a", "new/b", "new/c", "old/a-v2", "old/b-v2"]);
        self.create(key)
    }

    /// The new keys that the first rotation has made.
    fn made(&self) -> Vec<String> {
        let mut keys = self.existing(new_keys);
        keys.retain(|key| self.referee.creators.get(key) == Some(&Actor::Operator(FIRST)));
        keys
    }

    /// Deletes a new parameter, and makes one of their own under its name.
    fn replace_new(&mut self) -> Option<String> {
        let mut keys = self.made();
        keys.retain(|key| !key.starts_with("secretsmanager:"));
        let key = self.pick(&keys)?;
        self.delete(&key);
        self.create(&key)
    }

    /// Nothing but its tags identifies a write whose outcome is not journaled, so those are spared.
    fn strip_tags(&mut self) -> Option<String> {
        let rotations = [FIRST, SECOND].into_iter().filter_map(|it| self.referee.rotation(it));
        let is_settled = rotations.flat_map(Rotation::effects).all(|(_, it)| !it.is_in_progress());
        let keys = Some(self.made()).filter(|keys| is_settled && !keys.is_empty())?;
        for key in &keys {
            let world = &mut self.account.resources;
            let tags = match key.strip_prefix("secretsmanager:") {
                Some(name) => &mut world.secrets.get_mut(name)?.tags,
                None => &mut world.parameters.get_mut(key)?.tags,
            };
            tags.retain(|tag, _| !tag.starts_with("changeover:"));
            self.note(Act::StrippedTags(key.clone()));
        }
        Some(keys.join(" "))
    }
}
