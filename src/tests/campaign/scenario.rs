//! Generates a random account, and random plans for it.

use serde_json::{Value, json};

use super::access_keys::{KeyTiming, draw_with_access_key};
use super::database::{Database, Passwords};
use super::iac::save_plan;
use crate::sim::merge;
use crate::tests::readers::{create_nightly_schedule, register_one_container};
use crate::tests::rng::Rng;
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::world::World;

/// The name of an environment variable, and the secret that it references.
pub type Variable = (&'static str, &'static str);

/// The variables that a plan may change: three in SSM, then three in Secrets Manager.
pub const VARIABLES: [Variable; 6] = [
    ("A", "/old/a"),
    ("B", "arn:/old/b"),
    ("C", "/old/c"),
    ("TOKEN", "secretsmanager:old/token"),
    ("USER", "secretsmanager:old/login:user::"),
    ("PASSWORD", "secretsmanager:old/login:password::"),
];
/// A variable that every service has and that no plan changes.
const UNTOUCHED_VARIABLE: Variable = ("UNTOUCHED", "/other/untouched");

/// The variables of the task of [`Subject::Schedule`].
const JOB_VARIABLES: [Variable; 2] = [("JOB", "/old/job"), ("JOB_KEY", "/old/job-key")];

/// The secrets that no plan changes. Every service references the first, and none the second.
pub const UNRELATED_KEYS: [&str; 2] = ["other/untouched", "old/idle"];

/// The S3 bucket of the state store, in seeds that use one.
pub const BUCKET: &str = "ops";

/// What a plan changes.
#[derive(Clone, Copy, PartialEq)]
pub enum PlanKind {
    /// Gives a secret a new value under a new name.
    NewValue,
    /// Gives a secret a new value under the same name.
    InPlace,
    /// Moves a secret between SSM and Secrets Manager. Where the secret's kind of reference does
    /// not allow that, this is the same as `RenameAndNewValue`.
    OtherStore,
    /// Renames every secret under `old/`.
    Rename,
    /// Renames every secret under `old/`, and gives one a new value.
    RenameAndNewValue,
    /// Moves a plain-text variable into a secret, so there is nothing to delete.
    PlainText,
}

/// What the first rotation is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// The first service, and perhaps the other readers of its secrets.
    Service,
    /// A schedule that has its own secrets, and no service.
    Schedule,
    /// Two services, in which one variable references different secrets.
    SeparateSecrets,
    /// The first service. Another one shares its secret, and joins when the rotation is resumed.
    LateReaders,
    /// A secret, which `rotate` changes in everything that uses it.
    NamedSecret,
    /// The renames in a Terraform plan for the first service.
    TerraformPlan,
    /// An access key that the first service has, and perhaps others.
    AccessKey,
}

impl Subject {
    /// Returns the subject of `seed`. It is not drawn, so that the other seeds keep their draws.
    ///
    /// The script of a starting situation may rely on which services are in the rotation.
    pub fn of_seed(seed: u64, has_script: bool) -> Self {
        match seed % 20 {
            5 | 17 => Self::Schedule,
            9 => Self::SeparateSecrets,
            8 | 15 => Self::AccessKey,
            1 | 7 | 12 if !has_script => Self::LateReaders,
            10 | 19 if !has_script => Self::NamedSecret,
            3 | 14 if !has_script => Self::TerraformPlan,
            _ => Self::Service,
        }
    }
}

/// The main choices of a scenario. A starting situation may override them before the rest is drawn.
pub struct ScenarioOptions {
    /// What the first rotation is for.
    pub subject: Subject,
    /// What the first rotation changes.
    pub plan: PlanKind,
    /// The number of services. It is raised to two if there is a second rotation.
    pub service_count: usize,
    /// A schedule runs the first service's original revision.
    pub has_schedule: bool,
    /// The first rotation also updates the other readers of its secrets.
    pub includes_readers: bool,
    /// The database hooks. They are used only if the plan gives an existing secret a new value.
    pub hooks: Option<Passwords>,
    /// What a second rotation, of the second service, does to the same secret.
    pub second_plan: Option<PlanKind>,
    /// A flag that makes the first rotation keep no copy of the old value.
    pub no_undo_flag: Option<&'static str>,
    /// The state store is in S3, not in a folder.
    pub uses_s3: bool,
    /// The number of task definitions with no service, which make a search for readers slow.
    pub unused_families: usize,
    /// How quickly IAM shows the use of a key, if the subject is one.
    pub key_timing: KeyTiming,
}

impl ScenarioOptions {
    /// Draws random options.
    pub fn draw(rng: &mut Rng) -> Self {
        use PlanKind::*;
        let plans = [NewValue, InPlace, OtherStore, Rename, RenameAndNewValue, RenameAndNewValue];
        let revoke_after = Passwords::Dual { revoke_at: "after_delete" };
        let revoke_before = Passwords::Dual { revoke_at: "before_delete" };
        let hooks = [revoke_after, revoke_after, revoke_before, Passwords::Single];

        let second_plan = maybe_pick(rng, 5, &[Rename, NewValue, InPlace]);
        Self {
            subject: Subject::Service,
            plan: if rng.one_in(20) { PlainText } else { rng.pick(&plans) },
            service_count: rng.pick(&[1, 1, 2, 3]),
            has_schedule: rng.one_in(4),
            // A second rotation is most interesting if the first one leaves its service alone.
            includes_readers: if second_plan.is_some() { rng.one_in(4) } else { !rng.one_in(4) },
            hooks: maybe_pick(rng, 2, &hooks),
            second_plan,
            no_undo_flag: maybe_pick(rng, 8, &["--no-trash", "--emergency"]),
            uses_s3: rng.one_in(if second_plan.is_some() { 3 } else { 12 }),
            unused_families: if rng.one_in(100) { 150 + rng.below(200) } else { 0 },
            key_timing: KeyTiming::Quick,
        }
    }
}

/// Returns one of `items` with a probability of 1 in `odds`.
fn maybe_pick<T: Clone>(rng: &mut Rng, odds: usize, items: &[T]) -> Option<T> {
    if rng.one_in(odds) { Some(rng.pick(items)) } else { None }
}

/// The account and the plans of one seed.
pub struct Scenario {
    /// The simulated account and the state folder.
    pub world: World,
    /// The command that starts the first rotation, without its approval.
    pub start_command: String,
    /// The arguments of `run` that describe the second rotation, if there is one.
    pub second_plan_args: Option<String>,
    /// The state store is in S3, not in a folder.
    pub uses_s3: bool,
    /// What the first rotation is for.
    pub subject: Subject,
    /// The first rotation has hooks that change a database password.
    pub has_hooks: bool,
    /// There may be readers that the first rotation does not update, which then block step 5.
    pub may_have_outside_readers: bool,
}

impl Scenario {
    /// Draws a scenario. Also returns the database, if the plan has hooks.
    pub fn draw(options: &ScenarioOptions, rng: &mut Rng) -> (Self, Option<Database>) {
        if options.subject == Subject::AccessKey {
            return (draw_with_access_key(options, rng), None);
        }
        let uses_secrets_manager = rng.one_in(3);
        let candidates = if uses_secrets_manager { &VARIABLES[..] } else { &VARIABLES[..3] };
        let has_separate_secrets = options.subject == Subject::SeparateSecrets;
        let shares_secret = matches!(options.subject, Subject::LateReaders | Subject::NamedSecret)
            || (options.second_plan.is_some()
                && matches!(options.subject, Subject::Service | Subject::TerraformPlan));
        let needs_two = options.second_plan.is_some() || has_separate_secrets || shares_secret;
        let min_services = if needs_two { 2 } else { 1 };
        let service_count = options.service_count.max(min_services);
        let mut services: Vec<_> =
            (0..service_count).map(|index| draw_service(index, candidates, rng)).collect();
        let mut service_variables = candidates.to_vec();
        service_variables.retain(|(name, _)| !services[0]["secrets"][name].is_null());
        if options.subject == Subject::Schedule {
            service_variables = JOB_VARIABLES.into();
        }
        let (variable, reference) = rng.pick(&service_variables);
        let (first_workloads, second_workload) = match options.subject {
            Subject::Service | Subject::LateReaders | Subject::NamedSecret | Subject::AccessKey => {
                ("--service prod/s0", "--service prod/s1")
            }
            Subject::TerraformPlan => ("", "--service prod/s1"),
            Subject::Schedule => ("--schedule nightly", "--schedule nightly"),
            Subject::SeparateSecrets => {
                ("--service prod/s0 --service prod/s1", "--service prod/s1")
            }
        };
        if has_separate_secrets {
            services[1]["secrets"][variable] = "/old/separate".into();
        } else if shares_secret {
            services[1]["secrets"][variable] = reference.into();
        }
        let world = draw_world(&services, options, rng);
        if options.subject == Subject::Schedule {
            add_scheduled_job(&world, rng);
        } else if options.has_schedule {
            world.account(|account| create_nightly_schedule(account, "s0:1"));
        }

        let change = if options.subject == Subject::TerraformPlan {
            let names = service_variables.iter().map(|(_, reference)| secret_name(reference));
            let from_plan = format!("--from-plan {}", save_plan(&world, &names.collect()));
            match options.plan {
                PlanKind::Rename => from_plan,
                _ => format!("{from_plan} --set {variable}=generate"),
            }
        } else {
            change_flags(options.plan, (variable, reference), &service_variables)
        };
        let sets_new_value = change.contains(&format!("--set {variable}="));
        // The database knows the password under only one label.
        let is_named = options.subject == Subject::NamedSecret;
        let hooks = options.hooks.filter(|_| sets_new_value && !has_separate_secrets && !is_named);
        let database = hooks.map(|passwords| Database::new(passwords, variable, &world));
        let plan_file = database.as_ref().map_or("", |database| &database.plan_path);
        let includes_readers = options.includes_readers && options.subject != Subject::LateReaders;
        let readers = if includes_readers {
            format!("--include-readers --canary {}", rng.below(2))
        } else {
            String::new()
        };
        let no_undo = options.no_undo_flag.unwrap_or_default();
        let changes = if is_named {
            let in_place = if options.plan == PlanKind::InPlace { "--in-place" } else { "" };
            let secret = reference.trim_start_matches("arn:").trim_end_matches(':');
            format!("rotate {secret} --value generate {in_place}")
        } else {
            format!("run {plan_file} {first_workloads} {change} {readers}")
        };
        let start_command = format!("{changes} {no_undo} --soak 2s --timeout 60s");
        let second_plan_args = options.second_plan.map(|plan| {
            let change = if plan == PlanKind::Rename {
                let old_name = secret_name(reference);
                format!("--rename {old_name}={}", old_name.replace("old/", "second/"))
            } else {
                change_flags(plan, (variable, reference), &service_variables)
            };
            format!("{second_workload} {change} --timeout 60s")
        });
        let has_other_workloads = options.has_schedule || service_count > 1;
        let scenario = Self {
            world,
            start_command,
            second_plan_args,
            uses_s3: options.uses_s3,
            subject: options.subject,
            has_hooks: database.is_some(),
            may_have_outside_readers: has_other_workloads && !includes_readers && !is_named,
        };
        (scenario, database)
    }
}

/// Creates an account that has `services`, with random timing and secret values.
pub fn draw_world(services: &[Value], options: &ScenarioOptions, rng: &mut Rng) -> World {
    let simulator_seed = rng.below(1 << 30);
    let read_lag = rng.pick(&[0.0, 0.5, 2.5]);
    let drain_time = rng.pick(&[0.3, 2.0]);
    // Two services in three read `TOKEN` through Parameter Store, by name or by ARN.
    let mut services = services.to_vec();
    for (index, service) in services.iter_mut().enumerate() {
        if let Some(prefix) = ["", "arn:"].get((simulator_seed + index) % 3)
            && let Some(token) = service["secrets"].get_mut("TOKEN")
        {
            *token = format!("{prefix}/aws/reference/secretsmanager/old/token").into();
        }
    }
    let login = json!({"user": rng.hex_string(), "password": rng.hex_string()});
    let account = json!({
        "account": "123456789012", "region": "eu-west-1", "seed": simulator_seed,
        "read_lag": read_lag, "services": services,
        "timing": {"start": 0.6, "health_check": 0.3, "drain": drain_time, "stop": 0.3},
        "parameters": {"secretsmanager:old/login": {"SecretString": login.to_string()}},
        "parameter_defaults": {"Tags": [{"Key": "team", "Value": "platform"}]},
    });
    let world = World::from_scenario(&serde_json::from_value(account).unwrap());
    world.put("/old/idle", &rng.hex_string());
    if options.uses_s3 {
        world.call("CreateBucket", json!({"Bucket": BUCKET, "Region": "eu-west-1"}));
    }
    for index in 0..options.unused_families {
        let containers = json!([{"name": "job", "image": "job:1", "memory": 128}]);
        let input = json!({"family": format!("idle{index}"), "containerDefinitions": containers});
        world.call("RegisterTaskDefinition", input);
    }
    world
}

/// Adds the schedule `nightly`, whose task reads [`JOB_VARIABLES`].
fn add_scheduled_job(world: &World, rng: &mut Rng) {
    for (_, name) in JOB_VARIABLES {
        world.put(name, &rng.hex_string());
    }
    let container = json!({
        "name": "job",
        "secrets": JOB_VARIABLES.map(|(name, from)| json!({"name": name, "valueFrom": from})),
        "environment": [{"name": "PLAIN", "value": SECRET_MARKER}],
    });
    world.account(|account| {
        register_one_container(account, "nightly", container);
        create_nightly_schedule(account, "nightly:1");
    });
}

/// Returns the flags of `run` for a plan that changes one of the service's variables.
fn change_flags(
    plan: PlanKind,
    (variable, reference): Variable,
    service_variables: &[Variable],
) -> String {
    let mut renames = Vec::new();
    for (_, reference) in service_variables {
        renames.push(if reference.starts_with("secretsmanager:") {
            "--rename secretsmanager:old/=secretsmanager:new/"
        } else {
            "--rename /old/=/new/"
        });
    }
    renames.dedup();
    let rename_all = renames.join(" ");
    match plan {
        PlanKind::NewValue => format!("--set {variable}=generate"),
        PlanKind::InPlace => format!("--set {variable}=generate --in-place"),
        PlanKind::OtherStore if reference.starts_with('/') => {
            format!("--rename {reference}=secretsmanager:new/moved")
        }
        PlanKind::OtherStore if variable == "TOKEN" => format!("--rename {reference}=/new/moved"),
        PlanKind::Rename => rename_all,
        PlanKind::OtherStore | PlanKind::RenameAndNewValue => {
            format!("{rename_all} --set {variable}=generate")
        }
        PlanKind::PlainText => "--set PLAIN=generate --name PLAIN=/new/plain".into(),
    }
}

/// Returns the name of the secret in `reference`, in the form that `--rename` takes.
pub fn secret_name(reference: &str) -> String {
    match reference.strip_prefix("secretsmanager:") {
        Some(rest) => format!("secretsmanager:{}", rest.split(':').next().unwrap()),
        None => reference.trim_start_matches("arn:").into(),
    }
}

/// Returns the simulator's description of a random service that has at least one of `candidates`.
pub fn draw_service(index: usize, candidates: &[Variable], rng: &mut Rng) -> Value {
    let mut variables = rng.subset(candidates);
    variables.extend([rng.pick(candidates), UNTOUCHED_VARIABLE]);
    let secrets: Value = variables.into_iter().collect();
    let mut service = json!({
        "cluster": "prod", "name": format!("s{index}"), "desired": 1 + rng.below(3),
        "sidecar": true, "balanced": true, "secrets": secrets,
        "environment": {"PLAIN": SECRET_MARKER},
    });
    let configured = |configuration| json!({"ecs": {"deploymentConfiguration": configuration}});
    let alarm = json!({"name": format!("s{index}-5xx")});
    let deployment_type = rng.pick(&[
        json!({"balanced": false}),
        json!({}),
        configured(json!({"deploymentCircuitBreaker": {"enable": true, "rollback": true}})),
        configured(json!({"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 0})),
        json!({
            "ecs": {"deploymentController": {"type": "CODE_DEPLOY"}},
            "app_spec_hooks": ["AfterAllowTraffic"],
            "group": {"alarmConfiguration": {"enabled": true, "alarms": [alarm]}},
        }),
    ]);
    let mut task_faults = vec![
        json!({"kind": "crash", "after": 0.2}),
        json!({"kind": "crash", "after": 1.5}),
        json!({"kind": "sidecar-crash", "after": 0.2}),
        json!({"kind": "unhealthy", "after": 0.5}),
        json!({"kind": "no-image"}),
    ];
    // Only a deployment group has an alarm here, and nothing else shows this fault.
    if deployment_type["group"].is_object() {
        task_faults.push(json!({"kind": "raises-alarm", "after": 1.5}));
    }
    let task_fault = rng.pick(&task_faults);
    let autoscaling = json!({"behaviour": {"autoscaling": {"least": 1, "most": 3, "every": 3}}});
    let failing_tasks = json!({"behaviour": {"trouble": task_fault}});
    for (settings, odds) in [(deployment_type, 1), (autoscaling, 3), (failing_tasks, 7)] {
        if rng.one_in(odds) {
            merge(&mut service, &settings);
        }
    }
    service
}
