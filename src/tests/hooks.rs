//! Tests hooks: the shell commands that a plan runs before and after each step.

use serde_json::{Value, json};

use super::fault_injector::InjectedFault;
use super::readers::{create_nightly_schedule, register_one_container};
use super::secrecy::{SECRET_MARKER, world_with_marked_secrets};
use super::waves::world_with_readers;
use super::world::World;
use crate::domain::HookPoint;

const UNDO_MAY_REVOKE: &str = "may revoke a new value that is still in use";

/// Writes a plan that generates a new `DB` for `prod/api` with `hooks`, and returns its path.
fn write_plan(world: &World, hooks: &str) -> String {
    let plan = format!(
        "services = ['prod/api']\n\
         [secrets]\nDB = 'generate'\n\
         [watch]\nsoak = '0s'\n\
         [hooks]\n{hooks}"
    );
    world.file("plan.toml", plan)
}

/// Returns the command that runs a plan with `hooks`, passing `flags`.
fn command_with_flags(world: &World, hooks: &str, flags: &str) -> String {
    format!("run {} --yes {flags}", write_plan(world, hooks))
}

/// Returns the command that runs all five steps of a plan with `hooks`.
fn command_with_hooks(world: &World, hooks: &str) -> String {
    command_with_flags(world, hooks, "--delete-old")
}

/// Returns TOML for a hook at each of `hook_points`. Each hook appends `+POINT` to the file `log`,
/// and its undo appends `-POINT`. `extra_keys` is added to each hook's inline table.
pub fn logging_hooks(hook_points: &[&str], extra_keys: &str) -> String {
    let hook = |point| {
        let commands = format!("run = 'echo +{point} >>log', undo = 'echo -{point} >>log'");
        format!("{point} = [{{ {commands}{extra_keys} }}]\n")
    };
    hook_points.iter().map(hook).collect()
}

/// Returns a world in which the tasks of a new revision crash.
fn world_with_crashing_tasks() -> World {
    let service = json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}});
    World::small_with(&json!({}), &service)
}

/// Registers a revision of the task definition `job`, with no service, that references `secret`.
fn add_reader(world: &World, secret: &str) {
    let container = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": secret}]});
    world.account(|account| register_one_container(account, "job", container));
}

#[tokio::test(start_paused = true)]
async fn hooks_run_once_in_order_and_are_undone_in_reverse() {
    let world = World::small();
    let hook_points = HookPoint::ALL.map(|(_, name)| name);
    let plan = write_plan(&world, &logging_hooks(&hook_points, ""));
    let preview = world.run(&format!("plan {plan}")).await;
    preview.exits(0).says("undo of after_watch: echo -after_watch");
    assert_eq!(world.lines_of("log"), [""; 0]);

    world.kill_after(&format!("run {plan} --yes --delete-old"), "UpdateService").await;
    world.run("resume --yes --delete-old").await.exits(0);
    world.on_latest("rollback --yes").await.exits(0);
    // The first ten hook points are those before and after each of the five steps.
    let step_points = &hook_points[..10];
    let runs = step_points.iter().map(|point| format!("+{point}"));
    let undos = step_points.iter().rev().map(|point| format!("-{point}"));
    assert_eq!(world.lines_of("log"), runs.chain(undos).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn every_hook_gets_the_names_but_only_hooks_that_ask_get_the_values() {
    let world = world_with_marked_secrets(json!({}));
    let hooks = "\
        after_create = [{ run = 'env >env; cp $CHANGEOVER_CONTEXT context; cat >unasked' }]\n\
        after_delete = [{ run = 'tee asked', values = true }]";
    let output = world.run(&command_with_hooks(&world, hooks)).await.exits(0).says("********");
    let old_value = format!("{SECRET_MARKER}\"-in-a-parameter");
    let new_value = world.value("/old/db-v2").unwrap();
    let read_json = |file| serde_json::from_str::<Value>(&world.lines_of(file)[0]).unwrap();
    assert_eq!(read_json("asked"), json!({"DB": {"old": old_value, "new": new_value}}));
    assert_eq!(
        read_json("context")["secrets"]["DB"]["new"]["arn"],
        "arn:aws:ssm:eu-west-1:123456789012:parameter/old/db-v2"
    );

    let environment = world.lines_of("env");
    for variable in [
        "CHANGEOVER_NEW_NAME_DB=/old/db-v2".into(),
        format!("CHANGEOVER_ROTATION={}", world.id().await),
    ] {
        assert!(environment.contains(&variable), "{variable}");
    }

    let context = world.lines_of("context").concat();
    let visible_text =
        [output.combined(), world.journals(), environment.concat(), context].concat();
    assert!(!visible_text.contains(SECRET_MARKER));
    assert!(!visible_text.contains(&new_value));
    assert!(world.lines_of("unasked").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failing_hook_fails_its_step_and_is_undone_after_the_on_failure_hooks() {
    let world = World::small();
    let hooks = "before_update = [{ run = 'echo no; exit 7', undo = 'echo undone >>log' }]\n\
                 on_failure = ['echo $CHANGEOVER_FAILURE >>log; exit 1', 'echo notified >>log']";
    let output = world.run(&command_with_hooks(&world, hooks)).await;
    output.exits(4).says("exited with code 7").says("| no");
    let log = world.lines_of("log");
    assert!(log[0].contains("before_update"));
    assert_eq!(log[1..], ["notified", "undone"]);
    assert!(world.inputs("UpdateService").is_empty());
}

#[tokio::test(start_paused = true)]
async fn rolling_back_past_a_hook_without_an_undo_needs_allow_irreversible() {
    let world = world_with_crashing_tasks();
    let command = command_with_hooks(&world, "after_create = ['true']");
    world.run(&command).await.exits(5).says("It is not rolled back automatically");
    world.run("rollback --yes").await.exits(3).says("after_create: `true`");
    world.run("rollback --yes --to register").await.exits(0);
    let rollback = world.run("rollback --yes --allow-irreversible").await;
    rollback.exits(0).says("Did not undo the after_create hook `true`");

    // An empty undo declares that there is nothing to undo, so the rollback is automatic.
    let world = world_with_crashing_tasks();
    let command = command_with_hooks(&world, "after_create = [{ run = 'true', undo = '' }]");
    world.run(&command).await.exits(4);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_hook_runs_again_only_on_request_or_if_it_is_idempotent() {
    for (extra_keys, flag, expected_runs) in [
        ("", "--cut-off-hook rerun", 2),
        ("", "--cut-off-hook skip", 1),
        (", idempotent = true", "", 2),
    ] {
        let world = World::small();
        // Write 3 is the hook's outcome. It follows the header, the approval and the hook's intent.
        world.injector.state().fault_at_write = Some((3, InjectedFault::KilledBefore));
        let command = command_with_hooks(&world, &logging_hooks(&["before_create"], extra_keys));
        assert_eq!(world.run(&command).await.exit, None);
        if !flag.is_empty() {
            world.run("resume --yes").await.exits(5).says("a hook was interrupted");
        }
        world.run(&format!("resume --yes {flag}")).await.exits(0);
        assert_eq!(world.lines_of("log").len(), expected_runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_times_out_is_stopped_and_counts_as_interrupted() {
    let world = World::small();
    let hooks = "before_create = [{ run = 'sleep 600', timeout = '0s' }]";
    let command = command_with_flags(&world, hooks, "--delete-old --on-failure stop");
    world.run(&command).await.exits(5).says("timed out");
    world.run("resume --yes").await.exits(5).says("--interrupted-hook");
}

#[tokio::test(start_paused = true)]
async fn no_hook_revokes_a_value_while_a_reader_may_still_use_it() {
    let world = World::small();
    add_reader(&world, "/old/db");
    let hooks = logging_hooks(&["after_create", "after_delete"], "");
    world.run(&command_with_hooks(&world, &hooks)).await.exits(3);
    world.run("resume --yes --retain-old").await.exits(0).says("after_delete hook did not run");
    assert_eq!(world.lines_of("log"), ["+after_create"]);

    add_reader(&world, "/old/db-v2");
    world.on_latest("resume --yes --delete-old --no-retain").await.exits(0);
    world.on_latest("rollback --yes").await.exits(6).says("still used by task definition job");
    assert_eq!(world.lines_of("log"), ["+after_create", "+after_delete", "-after_delete"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_of_a_later_step_is_not_undone_while_the_new_secret_has_other_readers() {
    let world = World::small();
    world.run(&command_with_hooks(&world, &logging_hooks(&["before_update"], ""))).await.exits(0);
    add_reader(&world, "/old/db-v2");
    world.on_latest("rollback --yes").await.exits(6).says("the before_update hook is not undone");
    assert_eq!(world.lines_of("log"), ["+before_update"]);
}

#[tokio::test(start_paused = true)]
async fn an_in_place_rollback_revokes_the_new_value_only_once_no_task_has_it() {
    let world = world_with_readers(1, None);
    let hooks = "\
        after_create = [{ run = 'cat >>log', undo = 'echo >>log; cat >>log', values = true }]\n\
        after_watch = [{ run = 'exit 1', undo = '' }]";
    let command = command_with_flags(&world, hooks, "--delete-old --in-place --on-failure stop");
    world.run(&command).await.exits(5).says("Failed in step 4").says("has its previous value");
    assert_eq!(world.lines_of("log").len(), 1, "the tasks still have the new value");
    world.run("rollback --yes").await.exits(0);
    let log = world.lines_of("log");
    assert_eq!(log.len(), 2);
    assert_eq!(log[0], log[1], "the undo gets the same values");

    // Here another service starts a task, which reads the new value.
    let world = world_with_readers(1, None);
    let command = command_with_flags(&world, &logging_hooks(&["after_create"], ""), "--in-place");
    world.run(&command).await.exits(0);
    world.call("UpdateService", json!({"cluster": "prod", "service": "s02", "desiredCount": 2}));
    world.run("rollback --yes").await.exits(6).says(UNDO_MAY_REVOKE).says("prod/s02");
    world.run("rollback --yes --allow-stale").await.exits(0);
    assert_eq!(world.lines_of("log"), ["+after_create", "-after_create"]);
}

#[tokio::test(start_paused = true)]
async fn retaining_in_an_in_place_rotation_postpones_the_after_delete_hook() {
    let world = World::small();
    let hooks = logging_hooks(&["after_delete"], "");
    let command = command_with_flags(&world, &hooks, "--in-place --retain-old");
    world.run(&command).await.exits(0).says("after_delete hook did not run");
    assert_eq!(world.lines_of("log"), [""; 0]);
    world.on_latest("resume --yes --delete-old --no-retain").await.exits(0);
    assert_eq!(world.lines_of("log"), ["+after_delete"]);
}

#[tokio::test(start_paused = true)]
async fn a_partial_rollback_does_not_revoke_a_value_that_it_leaves_in_use() {
    for (flag, message) in [("--in-place", UNDO_MAY_REVOKE), ("", "schedule nightly")] {
        let world = World::small();
        world.account(|account| create_nightly_schedule(account, "api"));
        let command = command_with_flags(&world, &logging_hooks(&["before_update"], ""), flag);
        world.run(&command).await.exits(0);
        world.run("rollback --yes --to update").await.exits(6).says(message);
        assert_eq!(world.lines_of("log"), ["+before_update"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_of_a_json_value_is_masked_in_hook_output_even_when_it_is_encoded() {
    let value = json!({"user": "api", "login": {"password": "p@ss wörd/1"}}).to_string();
    let account = json!({"parameters": {"/old/db": {"Value": value}}});
    let world = World::small_with(&account, &json!({}));
    let encodings =
        ["p@ss wörd/1", "p%40ss%20w%C3%B6rd%2F1", "p%40ss+w%c3%b6rd/1", r"p@ss w\u00f6rd\/1"];
    world.file("encodings", encodings.map(|encoded| format!("<{encoded}>\n")).concat());
    let command = command_with_hooks(&world, "after_create = ['cat encodings']");
    let output = world.run(&command).await.exits(0);
    assert_eq!(output.stderr.matches("<********>").count(), encodings.len(), "{}", output.stderr);
}
