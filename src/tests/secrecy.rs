//! Secret values never appear in output, journals or logs, and no reply from AWS can control the
//! terminal or cause an unsafe deletion.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use super::world::{RENAME, ROTATE, RunOutput, World};
use crate::cli::logging::file_subscriber;

/// The text that tests put in secret values, and then search for wherever a value could leak.
pub const SECRET_MARKER: &str = "c4nary";

/// What a secret value is replaced with in output.
const MASK: &str = "********";

/// A shell command that prints the value of `PLAIN`. The command itself does not contain the
/// marker, because commands are shown and journaled.
const PRINT_VALUE: &str = r#"printf "c4%s\n" nary-in-the-environment"#;

/// Returns the small account with the marker in every parameter and in the plain-text variable
/// `PLAIN`. `service` is merged into the settings of its service.
pub fn world_with_marked_secrets(service: Value) -> World {
    let mut api = json!({"environment": {"PLAIN": format!("{SECRET_MARKER}-in-the-environment")}});
    crate::sim::merge(&mut api, &service);
    let account =
        json!({"parameter_defaults": {"Value": format!("{SECRET_MARKER}\"-in-a-parameter")}});
    World::small_with(&account, &api)
}

/// Returns the settings of a service whose new tasks log a secret value and then crash.
fn crashing_service() -> Value {
    json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}})
}

/// Asserts that neither `output` nor any journal contains the marker or a value that was written
/// to SSM, and that `output` contains no terminal escape.
#[track_caller]
fn assert_no_leak(world: &World, output: &str) {
    let mut secrets = vec![SECRET_MARKER.to_owned()];
    for input in world.inputs("PutParameter") {
        secrets.push(input["Value"].as_str().unwrap().to_owned());
    }
    for secret in secrets {
        assert!(!output.contains(&secret), "a secret leaked into:\n{output}");
        assert!(!world.journals().contains(&secret), "a secret leaked into a journal");
    }
    assert!(!output.contains(['\x1b', '\u{9b}']), "a terminal escape is in:\n{output}");
}

/// Returns the command that prints the logs of a task of `prod/api` that has crashed.
async fn crashed_task_logs_command(world: &World) -> String {
    let tasks = world.run("tasks --service prod/api --json").await.json();
    let crashed = tasks.as_array().unwrap().iter().find(|task| task["reason"].is_string()).unwrap();
    format!("tasks --service prod/api --logs {}", crashed["id"])
}

/// Runs `command`, and returns its output and the debug log that `--log-file` would write.
async fn run_with_debug_log(world: &World, command: &str) -> (RunOutput, String) {
    // tracing caches for the whole process whether each call site is enabled. While there is only
    // one dispatcher, it asks just the thread that reaches a call site first, so a parallel test
    // with no subscriber could disable it. While there are two, it asks every dispatcher.
    let _second_dispatcher = Dispatch::new(NoSubscriber::default());
    let file = tempfile::NamedTempFile::new().unwrap();
    let _guard = tracing::subscriber::set_default(file_subscriber(file.path()).unwrap());
    tracing::callsite::rebuild_interest_cache();

    let output = world.run(command).await;
    (output, std::fs::read_to_string(file.path()).unwrap())
}

#[tokio::test(start_paused = true)]
async fn no_command_shows_or_stores_a_value() {
    for format_flag in ["", "--json"] {
        let world = world_with_marked_secrets(json!({}));
        let plan = format!("plan --service prod/api --rename /old/=/new/ {format_flag}");
        let mut output = world.run(&plan).await.exits(0).combined();
        output +=
            &world.run(&format!("{ROTATE} --delete-old {format_flag}")).await.exits(0).combined();
        for command in ["status", "rollback --yes", "resume --forward --yes", "abandon"] {
            output +=
                &world.on_latest(&format!("{command} {format_flag}")).await.exits(0).combined();
        }
        assert_no_leak(&world, &output);
    }
}

#[tokio::test(start_paused = true)]
async fn task_logs_and_check_commands_that_print_a_value_are_masked() {
    let world = world_with_marked_secrets(crashing_service());
    let output = world.run(ROTATE).await.exits(4).says("credential ********");
    assert_no_leak(&world, &output.combined());

    let world = world_with_marked_secrets(json!({}));
    let check = r#"--check 'printf "c4%s \033[2J\n" nary-in-the-environment'"#;
    let output = world.run(&format!("{RENAME} {check}")).await.exits(0).says("| ********");
    assert_no_leak(&world, &output.combined());
}

#[tokio::test(start_paused = true)]
async fn the_debug_log_has_no_value_even_if_hooks_and_check_commands_print_one() {
    // How the service behaves, the exit codes of the hook and the check command, and our own.
    let succeeds = (json!({}), 0, 0, 0);
    let tasks_crash = (crashing_service(), 0, 0, 4);
    let hook_fails = (json!({}), 1, 0, 4);
    // This check command also fails during the rollback.
    let check_fails = (json!({}), 0, 1, 6);

    for (service, hook_exit, check_exit, exit) in [succeeds, tasks_crash, hook_fails, check_fails] {
        let world = world_with_marked_secrets(service);
        // With `values = true`, a hook gets the old and the new value on its standard input.
        let plan = format!(
            "services = ['prod/api']
             [secrets]
             DB = 'generate'
             [hooks]
             after_create = [{{ run = 'cat', undo = 'cat >&2', values = true }}]
             after_watch = [{{ run = 'cat >&2; exit {hook_exit}', undo = '', values = true }}]"
        );
        let plan_path = world.file("plan.toml", plan);
        let check = format!("--check '{PRINT_VALUE}; exit {check_exit}'");
        let command = format!("run {plan_path} {check} --soak 1s --timeout 1m --yes --delete-old");

        let (output, log) = run_with_debug_log(&world, &command).await;
        let output = output.exits(exit).says(MASK);
        assert_no_leak(&world, &output.combined());
        assert_no_leak(&world, &log);

        let events =
            ["AWS call", "action started", "guard checked", "hook ended", "check command ended"];
        for event in events {
            assert!(log.contains(event), "{event:?} is not in the log:\n{log}");
        }
        assert_eq!(log.contains("command failed"), exit != 0, "{log}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_log_never_shows_a_value_that_has_since_been_replaced_or_deleted() {
    let world = world_with_marked_secrets(crashing_service());
    world.run(&format!("{RENAME} --on-failure stop")).await.exits(5);
    let show_logs = crashed_task_logs_command(&world).await;
    let mut new_names = world.parameter_names();
    new_names.retain(|name| name.starts_with("/new/"));

    for value in ["a-second-value", "a-third-value"] {
        for name in &new_names {
            world.put(name, value);
        }
        world.skip(Duration::from_secs(6)).await;
        let output = world.run(&show_logs).await.exits(0).says(MASK);
        assert!(!output.combined().contains(SECRET_MARKER));
    }

    world.call("DeleteParameters", json!({"Names": new_names}));
    world.skip(Duration::from_secs(6)).await;
    let output = world.run(&show_logs).await.exits(0).says("cannot be masked");
    assert!(!output.combined().contains(SECRET_MARKER));
}

#[tokio::test(start_paused = true)]
async fn a_task_log_is_masked_after_a_version_older_than_the_task_has_become_current() {
    let secret =
        json!({"secretsmanager:token": {"SecretString": format!("{SECRET_MARKER}-in-a-secret")}});
    let mut service = crashing_service();
    service["secrets"] = json!({"DB": "secretsmanager:token"});
    let world = World::small_with(&json!({"parameters": secret}), &service);

    // The pending version is created before the task starts, and becomes current after it crashes.
    let pending_version = "1".repeat(32);
    let current = world.call("GetSecretValue", json!({"SecretId": "token"}));
    let create_pending = json!({
        "SecretId": "token",
        "SecretString": "pending",
        "ClientRequestToken": pending_version,
        "VersionStages": ["AWSPENDING"],
    });
    world.call("PutSecretValue", create_pending);
    world.run(&format!("{RENAME} --on-failure stop")).await.exits(5);
    let make_current = json!({
        "SecretId": "token",
        "VersionStage": "AWSCURRENT",
        "MoveToVersionId": pending_version,
        "RemoveFromVersionId": current["VersionId"],
    });
    world.call("UpdateSecretVersionStage", make_current);
    world.skip(Duration::from_secs(6)).await;

    let show_logs = crashed_task_logs_command(&world).await;
    let output = world.run(&show_logs).await.exits(0).says(MASK);
    assert!(!output.combined().contains(SECRET_MARKER));
}

#[tokio::test(start_paused = true)]
async fn an_aws_error_that_quotes_the_request_leaks_no_value() {
    let replies = [
        (400, "ValidationException"),
        (400, "AccessDeniedException"),
        (400, "ClientException"),
        (500, "InternalServerError"),
        (200, ""),
    ];
    for operation in ["PutParameter", "RegisterTaskDefinition"] {
        for (status, code) in replies {
            let world = world_with_marked_secrets(json!({}));
            world.injector.state().fake_response = Some(Box::new(move |call| {
                if call.operation != operation {
                    return None;
                }
                let message = format!("\x1b[2J\u{9b} {} failed to satisfy constraint", call.input);
                let body = if status == 200 {
                    json!([message])
                } else {
                    json!({"__type": code, "message": message})
                };
                Some((status, body))
            }));
            let mut output =
                world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5).combined();
            output += &world.run("status --json").await.combined();
            assert_no_leak(&world, &output);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_ssm_rejects_is_not_shown() {
    let parameters = json!({"/old/db": {"Value": "1234", "AllowedPattern": "\\d+"}});
    let world = World::small_with(&json!({"parameters": parameters}), &json!({}));
    let output = world.run(&format!("{ROTATE} --override values")).await;
    let output = output.exits(1).says("does not match the parameter's AllowedPattern");
    assert_no_leak(&world, &output.combined());
}

#[tokio::test(start_paused = true)]
async fn a_value_given_as_an_argument_is_not_shown() {
    for argument in
        [format!("DB={SECRET_MARKER}"), SECRET_MARKER.into(), format!("{SECRET_MARKER}==")]
    {
        let world = World::small();
        let output = world.run(&format!("plan --service prod/api --set {argument}")).await.exits(2);
        assert_no_leak(&world, &output.combined());
    }
}

/// An empty successful reply is the most dangerous one, because it could be mistaken for "no
/// readers" or "no old tasks".
#[tokio::test(start_paused = true)]
async fn no_empty_or_malformed_reply_causes_a_panic_or_an_unsafe_deletion() {
    let new_world = || World::small_with(&json!({}), &json!({"balanced": true}));
    let normal = new_world();
    normal.run(&format!("{ROTATE} --delete-old")).await.exits(0);
    let operations: BTreeSet<_> =
        normal.injector.state().calls.iter().map(|call| call.operation.clone()).collect();

    let empty_objects = json!({
        "services": [{}],
        "tasks": [{}],
        "taskDefinition": {},
        "service": {},
        "Parameters": [{}],
    });
    let command = format!("{ROTATE} --delete-old --timeout 5s --on-failure stop");
    for operation in operations {
        for reply in [json!({}), empty_objects.clone(), json!("text")] {
            let world = new_world();
            let faulty_operation = operation.clone();
            world.injector.state().fake_response = Some(Box::new(move |call| {
                if call.operation == faulty_operation { Some((200, reply.clone())) } else { None }
            }));
            let output = world.run(&command).await;
            assert_ne!(
                world.status().await["state"],
                "running",
                "{operation}: {}",
                output.combined()
            );
            let incidents = world.incidents();
            assert_eq!(incidents.deleted_while_referenced, 0, "{operation}");
            assert_eq!(incidents.tasks_missing_a_secret, 0, "{operation}");
        }
    }
}

/// A stale read fails with `ClientException`, which must be retried even if the words in that error
/// code are values that get masked.
#[tokio::test(start_paused = true)]
async fn masking_a_value_does_not_change_what_an_error_means() {
    let environment = json!({"environment": {"MODE": "Client", "KIND": "Exception"}});
    let world = World::small_with(&json!({"read_lag": 3}), &environment);
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let reads = world.inputs("DescribeTaskDefinition");
    assert!(reads.windows(2).any(|pair| pair[0] == pair[1]), "no read was retried");
}
