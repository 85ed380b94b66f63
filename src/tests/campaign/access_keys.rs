//! The seeds that rotate an access key: their account and plan, and what other people do to keys.

use serde_json::{Value, json};

use super::checker::{Activity, FIRST};
use super::other_actors::{ExternalChange, OtherActor, change};
use super::scenario::{
    PlanKind, Scenario, ScenarioOptions, VARIABLES, Variable, draw_service, draw_world, secret_name,
};
use crate::sim::{AccessKey, Account, KeyStatus};
use crate::tests::readers::create_nightly_schedule;
use crate::tests::rng::Rng;
use crate::tests::world::World;

/// The IAM user that has the keys.
const USER: &str = "app";

/// How quickly IAM shows that a key was used.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyTiming {
    /// Within seconds, so that a seed is short.
    Quick,
    /// As slowly as in AWS.
    Real,
}

/// Draws a scenario in which a rotator replaces an access key.
pub fn draw_with_access_key(options: &ScenarioOptions, rng: &mut Rng) -> Scenario {
    let is_in_place = options.plan == PlanKind::InPlace;
    // A key can be changed in place only if both of its parts are in one secret.
    let is_in_one_secret = is_in_place || rng.one_in(3);
    let variables = if is_in_one_secret { [4, 5] } else { [0, 2] }.map(|at| VARIABLES[at]);
    let service_count = options.service_count.max(1 + options.second_plan.iter().len());
    let mut services: Vec<_> =
        (0..service_count).map(|index| draw_service(index, &VARIABLES, rng)).collect();
    if options.second_plan.is_some() {
        let (name, reference) = variables[0];
        services[1]["secrets"][name] = reference.into();
    }
    share_variables(&mut services, variables);
    let world = draw_world(&services, options, rng);
    let plan_file = create_key(&world, variables, options.key_timing);
    if options.has_schedule {
        world.account(|account| create_nightly_schedule(account, "s0:1"));
    }

    let in_place = if is_in_place { "--in-place" } else { "" };
    let rename = |to: &str| {
        let old_name = secret_name(variables[1].1);
        format!("--rename {old_name}={}", old_name.replace("old/", to))
    };
    let flags = [
        in_place.into(),
        if options.plan == PlanKind::RenameAndNewValue { rename("new/") } else { "".into() },
        if options.includes_readers { "--include-readers" } else { "" }.into(),
        options.no_undo_flag.unwrap_or_default().into(),
    ];
    let second_plan_args = options.second_plan.map(|plan| {
        let change = match plan {
            PlanKind::Rename => rename("second/"),
            _ => format!("{plan_file} {in_place}"),
        };
        format!("{change} --service prod/s1 --timeout 60s")
    });
    let has_other_workloads = options.has_schedule || service_count > 1;
    Scenario {
        world,
        start_command: format!(
            "run {plan_file} --service prod/s0 {} --soak 2s --timeout 60s",
            flags.join(" ")
        ),
        second_plan_args,
        uses_s3: options.uses_s3,
        subject: options.subject,
        has_hooks: false,
        may_have_outside_readers: has_other_workloads && !options.includes_readers,
    }
}

/// Makes the first service read both `variables`, and every other service both or neither.
fn share_variables(services: &mut [Value], variables: [Variable; 2]) {
    for (index, service) in services.iter_mut().enumerate() {
        let secrets = &mut service["secrets"];
        if index == 0 || variables.iter().any(|(name, _)| !secrets[name].is_null()) {
            for (name, reference) in variables {
                secrets[name] = reference.into();
            }
        }
    }
}

/// Creates a key whose ID and secret are the values that the first service has in `variables`.
/// Returns the path of a plan file that rotates it.
fn create_key(world: &World, variables: [Variable; 2], timing: KeyTiming) -> String {
    world.call("CreateUser", json!({"UserName": USER}));
    let key = world.call("CreateAccessKey", json!({"UserName": USER}))["AccessKey"].take();
    for ((_, reference), field) in variables.into_iter().zip(["AccessKeyId", "SecretAccessKey"]) {
        let value = match reference.split(':').collect::<Vec<_>>()[..] {
            [store, name, json_key, ..] => {
                let secret = world.value(&format!("{store}:{name}")).unwrap();
                serde_json::from_str::<Value>(&secret).unwrap()[json_key].as_str().unwrap().into()
            }
            _ => world.value(reference).unwrap(),
        };
        world.account(|account| replace_everywhere(account, &value, key[field].as_str().unwrap()));
    }
    let [(key_id, _), (secret_key, _)] = variables;
    let mut plan = format!(
        "[rotators.app]\ntype = 'aws-access-key'\nuser = '{USER}'\n\
         key_id = '{key_id}'\nsecret_key = '{secret_key}'\n"
    );
    world.account(|account| {
        let key = &mut account.resources.access_keys[0];
        key.created_at -= 24 * 3_600_000;
        key.changed_at = key.created_at;
        if timing == KeyTiming::Quick {
            account.resources.timing.key_use_span = 10.0;
            account.resources.timing.key_use_lag = 3.0;
            plan += "unused_for = '15s'\n";
        }
    });
    world.file("plan.toml", plan)
}

/// Changes a value in the secrets and in the running tasks, as if it had always been `new`.
fn replace_everywhere(account: &mut Account, old: &str, new: &str) {
    let Account { resources, services, .. } = account;
    let parameters = resources.parameters.values_mut().flat_map(|it| &mut it.values);
    let versions = resources.secrets.values_mut().flat_map(|it| &mut it.versions);
    let tasks = services.iter_mut().flat_map(|it| &mut it.tasks).flat_map(|it| &mut it.values);
    for value in parameters.chain(versions.map(|it| &mut it.value)).chain(tasks) {
        *value = value.replace(old, new);
    }
}

/// A program outside ECS starts to use the original key.
pub const USE_OLD_KEY: ExternalChange = change("a program uses the old key", |actor| {
    let key = &mut actor.account.resources.access_keys[0];
    let can_start = key.status == KeyStatus::Active && !key.is_used_elsewhere;
    key.is_used_elsewhere |= can_start;
    can_start.then(|| key.id.clone())
});
/// Activates the original key after step 5 has deactivated it.
pub const ACTIVATE_OLD_KEY: ExternalChange = change("someone activates the old key", |actor| {
    actor.set_key_status(0, KeyStatus::Inactive, KeyStatus::Active)
});
/// Deactivates the original key, as if it had leaked.
pub const DEACTIVATE_OLD_KEY: ExternalChange = change("someone deactivates the old key", |actor| {
    actor.set_key_status(0, KeyStatus::Active, KeyStatus::Inactive)
});
/// Deactivates the key that the first rotation created.
pub const DEACTIVATE_NEW_KEY: ExternalChange = change("someone deactivates the new key", |actor| {
    let is_new = |key: &AccessKey| actor.checker.has_created_key(FIRST, &key.id);
    let index = actor.account.resources.access_keys.iter().rposition(is_new)?;
    actor.set_key_status(index, KeyStatus::Active, KeyStatus::Inactive)
});
/// Creates a key, which a program outside ECS uses from then on.
const CREATE_KEY: ExternalChange = change("someone creates a key", |actor| {
    actor.account.call("CreateAccessKey", &json!({"UserName": USER})).ok()?;
    let key = actor.account.resources.access_keys.last_mut()?;
    key.is_used_elsewhere = true;
    let id = key.id.clone();
    actor.record(Activity::ChangedKey(id.clone()));
    Some(id)
});

/// The changes that are possible only in a seed with an access key.
pub const KEY_CHANGES: [ExternalChange; 4] =
    [USE_OLD_KEY, ACTIVATE_OLD_KEY, DEACTIVATE_NEW_KEY, CREATE_KEY];

impl OtherActor<'_> {
    fn set_key_status(&mut self, index: usize, from: KeyStatus, to: KeyStatus) -> Option<String> {
        let key = &self.account.resources.access_keys[index];
        let id = (key.status == from).then(|| key.id.clone())?;
        let input = json!({"UserName": USER, "AccessKeyId": id, "Status": to});
        self.account.call("UpdateAccessKey", &input).unwrap();
        self.record(Activity::ChangedKey(id.clone()));
        Some(id)
    }
}
