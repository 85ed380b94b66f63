//! A random account, and a random plan for it.

use serde_json::{Value, json};

use super::database::{Database, Passwords};
use crate::sim::merge;
use crate::tests::readers::schedule;
use crate::tests::rng::Rng;
use crate::tests::secrecy::CANARY;
use crate::tests::world::World;

const VARIABLES: [(&str, &str); 7] = [
    ("A", "/old/a"),
    ("B", "arn:/old/b"),
    ("C", "/old/c"),
    ("TOKEN", "secretsmanager:old/token"),
    ("USER", "secretsmanager:old/login:user::"),
    ("PASSWORD", "secretsmanager:old/login:password::"),
    ("UNTOUCHED", "/other/untouched"),
];

/// The keys that no plan is about. Every service names the first, and none the second.
pub const BYSTANDERS: [&str; 2] = ["other/untouched", "old/idle"];

pub const BUCKET: &str = "ops";

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    NewValue,
    InPlace,
    OtherStore,
    Rename,
    RenameAndNewValue,
    /// A plain-text variable gets a secret, so there is nothing to delete.
    PlainText,
}

/// The choices that an opening may fix before the rest is drawn.
pub struct Setup {
    pub change: Change,
    pub services: usize,
    pub has_a_schedule: bool,
    pub includes_readers: bool,
    /// They only apply to a plan that gives a secret a new value.
    pub hooks: Option<Passwords>,
    /// What a second rotation, of the second service, does to the same secret.
    pub second: Option<Change>,
    /// A flag that discards the last copy of a value, if any.
    pub risk: &'static str,
    pub is_in_s3: bool,
    pub idle_families: usize,
}

impl Setup {
    pub fn draw(luck: &mut Rng) -> Self {
        use Change::*;
        let second = luck.one_in(5).then(|| luck.pick(&[Rename, NewValue, InPlace]));
        let after = Passwords::Dual { revoke_at: "after_delete" };
        let before = Passwords::Dual { revoke_at: "before_delete" };
        let changes = [NewValue, InPlace, OtherStore, Rename, RenameAndNewValue, RenameAndNewValue];
        Self {
            change: if luck.one_in(20) { PlainText } else { luck.pick(&changes) },
            services: luck.pick(&[1, 1, 2, 3]),
            has_a_schedule: luck.one_in(4),
            includes_readers: luck.one_in(4) == second.is_some(),
            hooks: luck.one_in(2).then(|| luck.pick(&[after, after, before, Passwords::Single])),
            second,
            risk: if luck.one_in(8) { luck.pick(&["--no-trash", "--emergency"]) } else { "" },
            is_in_s3: luck.one_in(if second.is_some() { 3 } else { 12 }),
            idle_families: if luck.one_in(100) { 150 + luck.below(200) } else { 0 },
        }
    }
}

pub struct Plot {
    pub world: World,
    /// The arguments that say what to rotate.
    pub plan: String,
    pub second_plan: Option<String>,
    pub is_in_s3: bool,
    pub has_hooks: bool,
    /// Readers that the plan may leave out, which then hold step 5.
    pub has_outsiders: bool,
}

impl Plot {
    pub fn draw(setup: &Setup, luck: &mut Rng) -> (Self, Option<Database>) {
        let pool = if luck.one_in(3) { &VARIABLES[..6] } else { &VARIABLES[..3] };
        let count = setup.services.max(if setup.second.is_some() { 2 } else { 1 });
        let mut services = Vec::from_iter((0..count).map(|index| service(index, pool, luck)));
        let own = Vec::from_iter(
            pool.iter().filter(|(name, _)| !services[0]["secrets"][name].is_null()).copied(),
        );
        let (variable, reference) = luck.pick(&own);
        if setup.second.is_some() {
            services[1]["secrets"][variable] = reference.into();
        }
        let world = world(&services, setup, luck);
        if setup.has_a_schedule {
            world.account(|account| schedule(account, "s0:1"));
        }

        let change = change_flags(setup.change, variable, reference, &own);
        let sets_a_secret = change.contains(&format!("--set {variable}="));
        let hooks = setup.hooks.filter(|_| sets_a_secret);
        let database = hooks.map(|passwords| Database::new(passwords, variable, &world));
        let file = database.as_ref().map_or("", |it| &it.plan);
        let readers = if setup.includes_readers {
            format!("--include-readers --canary {}", luck.below(2))
        } else {
            String::new()
        };
        let second_plan = setup.second.map(|second| {
            let change = if second == Change::Rename {
                let old = name_of(reference);
                format!("--rename {old}={}", old.replace("old/", "second/"))
            } else {
                change_flags(second, variable, reference, &own)
            };
            format!("--service prod/s1 {change} --timeout 60s")
        });
        let plot = Self {
            world,
            plan: format!(
                "{file} --service prod/s0 {change} {readers} {} --soak 2s --timeout 60s",
                setup.risk
            ),
            second_plan,
            is_in_s3: setup.is_in_s3,
            has_hooks: database.is_some(),
            has_outsiders: !setup.includes_readers && (setup.has_a_schedule || count > 1),
        };
        (plot, database)
    }
}

fn world(services: &[Value], setup: &Setup, luck: &mut Rng) -> World {
    let scenario = json!({
        "account": "123456789012", "region": "eu-west-1", "seed": luck.below(1 << 30),
        "read_lag": luck.pick(&[0.0, 0.5, 2.5]), "services": services,
        "timing": {"start": 0.6, "health_check": 0.3, "drain": luck.pick(&[0.3, 2.0]), "stop": 0.3},
        "parameters": {"secretsmanager:old/login": {"SecretString": json!({"user": luck.word(), "password": luck.word()}).to_string()}},
        "parameter_defaults": {"Tags": [{"Key": "team", "Value": "platform"}]},
    });
    let world = World::of(&serde_json::from_value(scenario).unwrap());
    world.put("/old/idle", &luck.word());
    if setup.is_in_s3 {
        world.call("CreateBucket", json!({"Bucket": BUCKET, "Region": "eu-west-1"}));
    }
    for index in 0..setup.idle_families {
        let containers = json!([{"name": "job", "image": "job:1", "memory": 128}]);
        let family = json!({"family": format!("idle{index}"), "containerDefinitions": containers});
        world.call("RegisterTaskDefinition", family);
    }
    world
}

fn change_flags(change: Change, variable: &str, reference: &str, own: &[(&str, &str)]) -> String {
    let mut paths =
        Vec::from_iter(own.iter().map(|(_, it)| match it.starts_with("secretsmanager:") {
            true => "--rename secretsmanager:old/=secretsmanager:new/",
            false => "--rename /old/=/new/",
        }));
    paths.dedup();
    match change {
        Change::NewValue => format!("--set {variable}=generate"),
        Change::InPlace => format!("--set {variable}=generate --in-place"),
        Change::OtherStore if reference.starts_with('/') => {
            format!("--rename {reference}=secretsmanager:new/moved")
        }
        Change::OtherStore if variable == "TOKEN" => format!("--rename {reference}=/new/moved"),
        Change::Rename => paths.join(" "),
        Change::OtherStore | Change::RenameAndNewValue => {
            format!("{} --set {variable}=generate", paths.join(" "))
        }
        Change::PlainText => "--set PLAIN=generate --name PLAIN=/new/plain".into(),
    }
}

/// The name of the parameter or secret, as a flag takes it.
fn name_of(reference: &str) -> String {
    match reference.strip_prefix("secretsmanager:") {
        Some(rest) => format!("secretsmanager:{}", rest.split(':').next().unwrap()),
        None => reference.trim_start_matches("arn:").into(),
    }
}

fn service(index: usize, pool: &[(&str, &str)], luck: &mut Rng) -> Value {
    let secrets = luck.some(pool).into_iter().chain([luck.pick(pool), VARIABLES[6]]);
    let mut service = json!({
        "cluster": "prod", "name": format!("s{index}"), "desired": 1 + luck.below(3), "sidecar": true,
        "balanced": true, "secrets": Value::from_iter(secrets), "environment": {"PLAIN": CANARY},
    });
    let scaling = json!({"behaviour": {"autoscaling": {"least": 1, "most": 3, "every": 3}}});
    let config = |config| json!({"ecs": {"deploymentConfiguration": config}});
    let controller = luck.pick(&[
        json!({"balanced": false}),
        json!({}),
        config(json!({"deploymentCircuitBreaker": {"enable": true, "rollback": true}})),
        config(json!({"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 0})),
        json!({"ecs": {"deploymentController": {"type": "CODE_DEPLOY"}}, "app_spec_hooks": ["AfterAllowTraffic"]}),
    ]);
    let trouble = luck.pick(&[
        json!({"kind": "crash", "after": 0.2}),
        json!({"kind": "crash", "after": 1.5}),
        json!({"kind": "sidecar-crash", "after": 0.2}),
        json!({"kind": "unhealthy", "after": 0.5}),
        json!({"kind": "no-image"}),
    ]);
    for (layer, odds) in
        [(controller, 1), (scaling, 3), (json!({"behaviour": {"trouble": trouble}}), 7)]
    {
        if luck.one_in(odds) {
            merge(&mut service, &layer);
        }
    }
    service
}
