//! Injects each kind of fault into each AWS write and journal write of a rotation and of its
//! rollback. After every fault, both `resume` and `rollback` must leave the account correct.

use std::collections::BTreeSet;

use serde_json::json;

use super::code_deploy::code_deploy_world;
use super::fault_injector::InjectedFault::{
    AppliedLate, KilledAfter, KilledBefore, ReplyLost, RequestLost,
};
use super::hooks::logging_hooks;
use super::in_place::{in_place_command, values_in_running_tasks};
use super::secrets_manager::{ROTATE_IN_BOTH_STORES, world_with_both_stores};
use super::waves::{ROTATE_WITH_READERS, world_with_readers};
use super::world::{ROTATE, Snapshot, World};
use crate::sim::{ExternalEvent, IncidentCounters};

const RESUME_FORWARD: &str = "resume --forward --yes --delete-old";
const ROLL_BACK: &str = "rollback --yes";

/// What the command that gets the fault is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// Running a new rotation.
    Rotation,
    /// Rolling back a finished rotation.
    Rollback,
    /// Rolling back after the old revision was deregistered, so a copy of it must be registered.
    RollbackToInactive,
    /// Going forward again after a rollback, which takes the generated value out of the trash.
    ForwardAfterRollback,
}

/// What the operator does after the fault.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Recovery {
    /// Finishes the rotation.
    Finish,
    /// Rolls the rotation back.
    RollBack,
}

/// An account that is ready for one command to run with one fault.
struct Trial {
    world: World,
    /// The account before the rotation.
    before: Snapshot,
    phase: Phase,
    /// The command that gets the fault.
    command: String,
}

impl Trial {
    /// Creates an account, and runs the commands that come before `phase`.
    async fn prepare(phase: Phase) -> Self {
        let scaling = json!({"behaviour": {"autoscaling": {"least": 1, "most": 2, "every": 2}}});
        let world = World::small_with(&json!({}), &scaling);
        world.call("LabelParameterVersion", json!({"Name": "/old/key", "Labels": ["live"]}));
        let before = world.snapshot();
        let mut command = format!("{ROTATE} --delete-old");
        if phase != Phase::Rotation {
            world.run(&command).await.exits(0);
            command = format!("{ROLL_BACK} {}", world.id().await);
        }
        if phase == Phase::RollbackToInactive {
            world.account(|account| account.apply_event(ExternalEvent::DeregisterFirstRevision));
        } else if phase == Phase::ForwardAfterRollback {
            world.run(&command).await.exits(0);
            command = format!("{RESUME_FORWARD} {}", world.id().await);
        }
        world.injector.state().writes.clear();
        Self { world, before, phase, command }
    }

    /// Frees the disk, and finishes or rolls back the rotation with one command.
    async fn recover(&self, recovery: Recovery) {
        let world = &self.world;
        world.injector.state().disk_is_full = false;
        let status = world.status().await;
        let has_journal = !status.is_null();
        if !has_journal && recovery == Recovery::RollBack {
            return;
        }
        let output = if has_journal {
            let is_rolling_back = status["direction"] == "back";
            let command = match recovery {
                Recovery::Finish if is_rolling_back => RESUME_FORWARD,
                Recovery::Finish => "resume --yes --delete-old",
                Recovery::RollBack if is_rolling_back => "resume --yes",
                Recovery::RollBack => ROLL_BACK,
            };
            world.on_latest(command).await
        } else {
            world.run(&self.command).await
        };
        output.exits(0);
        let expected_state = match recovery {
            Recovery::Finish => "done",
            Recovery::RollBack => "rolled-back",
        };
        assert_eq!(world.status().await["state"], expected_state);
    }

    /// Returns the values that were generated for `/new/db`. Only those that SSM accepted count,
    /// because a value that never reached it may be generated again.
    fn generated_values(&self) -> BTreeSet<String> {
        self.world.account(|account| {
            let current = account.resources.parameters.get("new/db");
            let previous = account.consistency.previous_parameters.get("new/db");
            let previous = previous.and_then(|(_, parameter)| parameter.as_ref());
            let parameters = current.into_iter().chain(previous);
            parameters.map(|parameter| parameter.values[0].clone()).collect()
        })
    }

    /// Asserts that the account is in the state that `recovery` should have left it in.
    fn assert_recovered(&self, recovery: Recovery) {
        let Self { world, before, .. } = self;
        assert_eq!(world.incidents(), IncidentCounters::default());
        let mut after = world.snapshot();
        let trash = after.take_trash();

        let generated = self.generated_values();
        assert!(generated.len() <= 1, "a value was generated twice");
        let [deployed] = &after.deployed[..] else {
            panic!("the service does not have exactly one deployment: {after:?}")
        };

        if recovery == Recovery::Finish {
            let names: Vec<_> = after.parameters.keys().collect();
            assert_eq!(names, ["/new/db", "/new/key", "/new/url"]);
            for name in ["key", "url"] {
                assert_eq!(
                    after.parameters[&format!("/new/{name}")]["value"],
                    before.parameters[&format!("/old/{name}")]["value"]
                );
            }
            assert_eq!(trash, [before.parameters["/old/db"]["value"].clone()]);
            let referenced = world.account(|account| {
                account.resources.keys_referenced_by(&account.services[0].primary().revision)
            });
            assert_eq!(referenced, ["new/db", "new/key", "new/url"]);
            // The only other active revision is the old one, or a single copy of it.
            after.active_revisions.remove(deployed);
            assert!(after.active_revisions.len() <= 1, "orphans: {:?}", after.active_revisions);
        } else {
            assert_eq!(after.parameters, before.parameters);
            assert_eq!(trash, generated.into_iter().collect::<Vec<_>>());
            assert_eq!(after.active_revisions, BTreeSet::from([deployed.clone()]));
            assert_eq!(deployed == "api:1", self.phase != Phase::RollbackToInactive);
        }
    }
}

/// Prints a description of the current trial if the test panics while this is in scope.
struct PrintOnPanic(String);

impl Drop for PrintOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in this trial: {}", self.0);
        }
    }
}

/// Runs one [`Trial`] for each kind of fault at each write in `phase` that `is_selected`.
async fn fail_each_write(phase: Phase, recovery: Recovery, is_selected: fn(&str) -> bool) {
    let baseline = Trial::prepare(phase).await;
    baseline.world.run(&baseline.command).await.exits(0);
    let writes = baseline.world.injector.state().writes.clone();
    assert!(writes.iter().filter(|write| *write != "journal").count() >= 7, "{writes:?}");

    for (index, write) in writes.iter().enumerate().filter(|(_, write)| is_selected(write)) {
        let faults: &[_] = if write == "journal" {
            &[KilledBefore, KilledAfter, ReplyLost]
        } else {
            &[KilledBefore, KilledAfter, ReplyLost, RequestLost, AppliedLate]
        };
        for &fault in faults {
            let _trial =
                PrintOnPanic(format!("{fault:?} at write {index} ({write}) of {writes:?}"));
            let trial = Trial::prepare(phase).await;
            trial.world.injector.state().fault_at_write = Some((index, fault));
            let output = trial.world.run(&trial.command).await;
            if matches!(fault, KilledBefore | KilledAfter) {
                assert_eq!(output.exit, None);
            } else if write == "journal" {
                assert!(matches!(output.exit, Some(1 | 5)), "{}", output.combined());
                let later_writes = trial.world.injector.state().writes[index..].to_vec();
                assert!(
                    later_writes.iter().all(|write| write == "journal"),
                    "the command wrote to AWS while the disk was full"
                );
            } else {
                output.exits(0);
            }
            trial.recover(recovery).await;
            trial.assert_recovered(recovery);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotation_resumes() {
    fail_each_write(Phase::Rotation, Recovery::Finish, |_| true).await;
}

#[tokio::test(start_paused = true)]
async fn a_rotation_rolls_back() {
    fail_each_write(Phase::Rotation, Recovery::RollBack, |_| true).await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_resumes() {
    fail_each_write(Phase::Rollback, Recovery::RollBack, |_| true).await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_can_be_resumed_forward() {
    fail_each_write(Phase::Rollback, Recovery::Finish, |_| true).await;
}

#[tokio::test(start_paused = true)]
async fn a_rollback_to_an_inactive_revision_resumes() {
    let is_ecs_write = |write: &str| write.contains("TaskDefinition") || write == "UpdateService";
    fail_each_write(Phase::RollbackToInactive, Recovery::RollBack, is_ecs_write).await;
}

#[tokio::test(start_paused = true)]
async fn going_forward_after_a_rollback_resumes() {
    let is_ssm_write = |write: &str| write.contains("Parameter");
    fail_each_write(Phase::ForwardAfterRollback, Recovery::Finish, is_ssm_write).await;
}

#[tokio::test(start_paused = true)]
async fn going_forward_after_a_rollback_rolls_back() {
    let is_ssm_write = |write: &str| write.contains("Parameter");
    fail_each_write(Phase::ForwardAfterRollback, Recovery::RollBack, is_ssm_write).await;
}

/// The parts of an account that must not depend on whether a fault occurred.
#[derive(Debug, PartialEq)]
struct AccountSummary {
    /// The secrets that each service references.
    service_references: Vec<Vec<String>>,
    /// The secrets that each rule and schedule references.
    trigger_references: Vec<Vec<String>>,
    /// The names of all secrets outside the trash.
    secret_names: Vec<String>,
    active_revision_count: usize,
}

impl AccountSummary {
    fn of(world: &World) -> Self {
        let mut snapshot = world.snapshot();
        snapshot.take_trash();
        world.account(|account| {
            let resources = &account.resources;
            let services = account.services.iter();
            let trigger_revisions = account.other_workloads.revisions(resources);
            Self {
                service_references: services
                    .map(|service| resources.keys_referenced_by(&service.primary().revision))
                    .collect(),
                trigger_references: trigger_revisions
                    .map(|revision| resources.keys_referenced_by(&revision))
                    .collect(),
                secret_names: snapshot.parameters.into_keys().collect(),
                active_revision_count: snapshot.active_revisions.len(),
            }
        })
    }
}

/// Which writes get faults.
#[derive(Clone, Copy, PartialEq)]
enum FaultTargets {
    AwsWrites,
    AwsAndJournalWrites,
}

/// Injects faults into each write of a rotation and of its rollback, and recovers in both
/// directions. The account must end up the same as without a fault.
///
/// `prepare` returns a new account and the command that starts the rotation. `assert_more` makes
/// the test's own assertions after each recovery.
async fn assert_faults_leave_no_trace(
    prepare: fn() -> (World, String),
    targets: FaultTargets,
    assert_more: fn(&World, Recovery),
) {
    let (baseline, command) = prepare();
    let before = AccountSummary::of(&baseline);
    baseline.run(&command).await.exits(0);
    let after = AccountSummary::of(&baseline);
    let first_rollback_write = baseline.injector.state().writes.len();
    baseline.on_latest(ROLL_BACK).await.exits(0);
    let writes = baseline.injector.state().writes.clone();

    // The first write creates the journal. Without it there is nothing to recover.
    for (index, write) in writes.iter().enumerate().skip(1) {
        let faults: &[_] = if write != "journal" {
            &[KilledBefore, KilledAfter, AppliedLate]
        } else if targets == FaultTargets::AwsAndJournalWrites {
            &[KilledBefore]
        } else {
            &[]
        };
        for &fault in faults {
            for recovery in [Recovery::Finish, Recovery::RollBack] {
                let _trial =
                    PrintOnPanic(format!("{fault:?} at write {index} ({write}), {recovery:?}"));
                let (world, command) = prepare();
                world.injector.state().fault_at_write = Some((index, fault));
                world.run(&command).await;
                if index >= first_rollback_write {
                    world.on_latest(ROLL_BACK).await;
                }
                let (recovery_command, expected) = match recovery {
                    Recovery::Finish => (RESUME_FORWARD, &after),
                    Recovery::RollBack => (ROLL_BACK, &before),
                };
                world.on_latest(recovery_command).await.exits(0);
                assert_eq!(&AccountSummary::of(&world), expected);
                assert_eq!(world.incidents(), IncidentCounters::default());
                assert_more(&world, recovery);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rotation_with_waves_and_a_schedule_recovers() {
    let prepare = || (world_with_readers(2, None), ROTATE_WITH_READERS.into());
    assert_faults_leave_no_trace(prepare, FaultTargets::AwsWrites, |_, _| ()).await;
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rotation_of_a_parameter_recovers() {
    let prepare = || {
        let scaling = json!({"behaviour": {"autoscaling": {"least": 1, "most": 2, "every": 2}}});
        let world =
            World::small_with(&json!({"parameters": {"/old/db": {"Value": "earlier"}}}), &scaling);
        let command = format!("{} --delete-old", in_place_command(&world, "fresh"));
        (world, command)
    };
    let assert_value = |world: &World, recovery| {
        let expected = if recovery == Recovery::Finish { "fresh" } else { "earlier" };
        assert_eq!(world.value("/old/db").unwrap(), expected);
        let task_values = values_in_running_tasks(world);
        assert!(task_values.iter().all(|value| value == expected), "{task_values:?}");
    };
    assert_faults_leave_no_trace(prepare, FaultTargets::AwsAndJournalWrites, assert_value).await;
}

#[tokio::test(start_paused = true)]
async fn a_rotation_with_hooks_recovers() {
    const HOOK_POINTS: [&str; 3] = ["after_create", "before_update", "after_delete"];
    let prepare = || {
        let world = World::small();
        let plan = format!(
            "services = 'prod/api'\n[secrets]\nDB = 'generate'\n[hooks]\n{}",
            logging_hooks(&HOOK_POINTS, ", idempotent = true")
        );
        let command = format!("run {} --soak 0 --yes --delete-old", world.file("plan.toml", plan));
        (world, command)
    };
    let assert_hooks = |world: &World, recovery| {
        let log = world.lines_of("log");
        for point in HOOK_POINTS {
            let last_entry = log.iter().rfind(|line| line.ends_with(point));
            let is_applied = last_entry.is_some_and(|line| line.starts_with('+'));
            assert_eq!(is_applied, recovery == Recovery::Finish, "{log:?}");
        }
        let repeats = log.windows(2).filter(|pair| pair[0] == pair[1]).count();
        assert!(repeats <= 1, "{log:?}");
    };
    assert_faults_leave_no_trace(prepare, FaultTargets::AwsAndJournalWrites, assert_hooks).await;
}

#[tokio::test(start_paused = true)]
async fn a_rotation_in_secrets_manager_recovers() {
    let prepare = || (world_with_both_stores(), ROTATE_IN_BOTH_STORES.into());
    let assert_secrets = |world: &World, recovery| {
        let created_values: BTreeSet<_> = world
            .inputs("CreateSecret")
            .into_iter()
            .filter(|input| input["Name"] == "new/broker")
            .map(|input| input["SecretString"].to_string())
            .collect();
        assert!(created_values.len() <= 1, "a value was generated twice");
        let (existing, deleted) = match recovery {
            Recovery::Finish => ("secretsmanager:new/broker", "secretsmanager:old/broker"),
            Recovery::RollBack => ("secretsmanager:old/broker", "secretsmanager:new/broker"),
        };
        let has_old_password = world.value(existing).unwrap().contains("first-password");
        assert_eq!(has_old_password, recovery == Recovery::RollBack);
        assert_eq!(world.value(deleted), None);
    };
    assert_faults_leave_no_trace(prepare, FaultTargets::AwsAndJournalWrites, assert_secrets).await;
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rotation_of_a_json_key_recovers() {
    let prepare = || {
        let world = world_with_both_stores();
        let command =
            in_place_command(&world, "fresh").replace("DB=", "PASSWORD=") + " --delete-old";
        (world, command)
    };
    let assert_password = |world: &World, recovery| {
        let expected = if recovery == Recovery::Finish { "fresh" } else { "first-password" };
        assert!(world.value("secretsmanager:old/broker").unwrap().contains(expected));
        let tasks = world.account(|account| account.services[0].tasks.clone());
        for task in tasks.iter().filter(|task| task.stop.is_none()) {
            assert!(task.values.get(2).is_none_or(|password| password == expected));
        }
    };
    assert_faults_leave_no_trace(prepare, FaultTargets::AwsWrites, assert_password).await;
}

#[tokio::test(start_paused = true)]
async fn a_rotation_with_code_deploy_recovers() {
    let prepare = || {
        let world =
            code_deploy_world(&json!({"app_spec_hooks": ["AfterInstall", "AfterAllowTraffic"]}));
        let command = "run --service prod/api --rename /old/db=/new/db --soak 0 --yes --delete-old";
        (world, command.into())
    };
    let assert_no_repeat = |world: &World, _| {
        let revisions: Vec<_> = world.account(|account| {
            account.services[0]
                .deployment_group
                .iter()
                .flat_map(|group| &group.deployments)
                .map(|deployment| deployment.revision.clone())
                .collect()
        });
        assert!(
            revisions.windows(2).all(|pair| pair[0] != pair[1]),
            "deployed twice: {revisions:?}"
        );
    };
    assert_faults_leave_no_trace(prepare, FaultTargets::AwsAndJournalWrites, assert_no_repeat)
        .await;
}
