//! Runs every command in `docs/runbook.md`, in the situation that its section describes.

use std::time::Duration;

use serde_json::json;

use super::live_health::world_with_outage;
use super::readers::register_one_container;
use super::rotators::{rotate_key, world_with_key};
use super::waves::world_with_readers;
use super::world::{ROTATE, WATCH_POLL, World};
use crate::sim::ExternalEvent;

const RUNBOOK: &str = include_str!("../../docs/runbook.md");

/// Returns the heading and the text of each section of the runbook.
fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    RUNBOOK.split("\n## ").skip(1).filter_map(|section| section.split_once('\n'))
}

/// Returns the arguments of each `changeover` command in a line of the runbook.
fn commands_in(line: &str) -> impl Iterator<Item = &str> {
    line.split("`changeover ").skip(1).filter_map(|rest| rest.split('`').next())
}

/// Returns the account that the section with this heading starts from.
fn initial_world(heading: &str, row: &str) -> World {
    let mut crashing = json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}});
    match heading {
        "`failed`, exit 5" | "`rolled-back`, exit 4" => World::small_with(&json!({}), &crashing),
        "`rollback-failed`, exit 6" => {
            // The old revision's tasks crash too.
            crashing["behaviour"]["trouble_everywhere"] = json!(true);
            World::small_with(&json!({}), &crashing)
        }
        "The service is down" => world_with_outage(),
        "A secret has leaked" => world_with_readers(2, None),
        "The deletion is blocked" if row.contains("--include-readers") => {
            world_with_readers(2, None)
        }
        "CodeDeploy is waiting" => super::code_deploy::code_deploy_world_with_waits(),
        "The old password or access key may still be in use" => world_with_key(),
        _ => World::small(),
    }
}

/// Writes a plan with one `after_create` hook, given as TOML. Returns the command that runs it.
fn command_with_hook(world: &World, hook: &str) -> String {
    let plan = format!(
        "services = 'prod/api'\n\
         [secrets]\n\
         DB = 'generate'\n\
         [watch]\n\
         soak = '0s'\n\
         [hooks]\n\
         after_create = [{hook}]"
    );
    format!("run {} --yes --on-failure stop", world.file("plan.toml", plan))
}

/// Returns an account in the situation that a runbook heading describes. The cause of any failure
/// has already been fixed. Where the table rows of a section need different situations, `row`
/// selects one.
async fn set_up_situation(heading: &str, row: &str) -> World {
    let mut world = initial_world(heading, row);
    match heading {
        "Exit 1 or 2" | "Exit 3 before the rotation starts" | "A secret has leaked" => {}
        "Anything else"
        | "`running` or `rolling-back`"
        | "`paused`, exit 5 or 130"
        | "The journal is on someone else's laptop" => world.kill_at(ROTATE, WATCH_POLL, 1).await,
        "The service is down" | "`failed`, exit 5" => {
            world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
        }
        "`rolled-back`, exit 4" => {
            world.run(ROTATE).await.exits(4);
        }
        "`rollback-failed`, exit 6" => {
            world.run(ROTATE).await.exits(6);
        }
        "`awaiting-deletion`, exit 0" => {
            world.run(ROTATE).await.exits(0);
        }
        "`done`, exit 0" => {
            world.run(&format!("{ROTATE} --delete-old")).await.exits(0);
        }
        "The deletion is blocked" => {
            let reader = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}]});
            world.account(|account| register_one_container(account, "job", reader));
            world.run(&format!("{ROTATE} --delete-old")).await.exits(3);
            world.call("DeregisterTaskDefinition", json!({"taskDefinition": "job:1"}));
        }
        "CodeDeploy is waiting" => world.kill_at(ROTATE, "GetDeploymentTarget", 30).await,
        "`closed`" => {
            world.kill_at(ROTATE, WATCH_POLL, 1).await;
            world.run("abandon").await.exits(0);
        }
        "Someone else deployed" => {
            let from_current = !row.contains("Their revision uses the old secrets");
            world.on_call(WATCH_POLL, 1, move |account| {
                account.apply_event(ExternalEvent::SomeoneDeploys { from_current });
            });
            world.run(ROTATE).await.exits(5);
        }
        "The old password or access key may still be in use" => {
            let set_used = |is_used| {
                world.account(|account| {
                    account.resources.access_keys[0].is_used_elsewhere = is_used
                });
            };
            set_used(true);
            world.run(&format!("{} --delete-old", rotate_key(&world))).await.exits(3);
            if !row.contains("--revoke-in-use") {
                set_used(false);
                world.skip(Duration::from_hours(1)).await;
            }
        }
        "A hook was interrupted" => {
            // The hook kills itself the first time that it runs.
            let hook = "{ run = 'test -e seen || { touch seen; kill -9 $$; }', undo = '' }";
            world.run(&command_with_hook(&world, hook)).await.exits(5);
        }
        "A hook or a rotator needs approval, or a hook has no undo command" => {
            world.run(&command_with_hook(&world, "'true'")).await.exits(0);
            std::fs::remove_dir_all(world.folder.path().join("trusted")).unwrap();
            world = world.restarted();
        }
        other => panic!("the runbook has a section that no test sets up: {other}"),
    }
    world.account(|account| account.services[0].simulation.fault = None);
    world
}

/// Replaces the runbook's placeholders in `command` with values that exist in `world`.
fn fill_placeholders(command: &str, world: &World, rotation_id: &str, file: &str) -> String {
    let task_id = world.account(|account| account.services[0].tasks[0].id.clone());
    command
        .replace("ID", rotation_id)
        .replace("CLUSTER/SERVICE", "prod/api")
        .replace("NAME", "/old/db")
        .replace("TASK", &task_id)
        .replace("VAR", "DB")
        // These are last, because a random path could contain another placeholder.
        .replace("FILE", file)
        .replace("file:VALUE", &format!("file:{}", world.file("value", "new value")))
}

#[tokio::test(start_paused = true)]
async fn each_runbook_command_works_in_the_situation_that_it_is_for() {
    let mut commands_run = 0;
    for (heading, text) in sections() {
        for row in text.lines().filter(|line| line.contains("`changeover ")) {
            // Each table row gets a new account, in which its commands run in order.
            let world = set_up_situation(heading, row).await;
            let status = world.status().await;
            let rotation_id = status["id"].as_str().unwrap_or_default();
            let unused_path = world.file("export", "") + ".jsonl";
            for command in commands_in(row) {
                let arguments = fill_placeholders(command, &world, rotation_id, &unused_path);
                let output = world.run(&arguments).await;
                // Finishing the rollback of a failed rotation still reports that failure.
                let finishes_rollback = heading.contains("exit 6") && command == "resume ID --yes";
                let exit_code = if finishes_rollback { 4 } else { 0 };
                assert_eq!(
                    output.exit,
                    Some(exit_code),
                    "{heading}: {command}\n{}",
                    output.combined()
                );
                commands_run += 1;
            }
        }
    }
    assert_eq!(commands_run, RUNBOOK.matches("changeover ").count());
}

#[test]
fn the_runbook_has_a_section_for_every_state() {
    for state in [
        "running",
        "rolling-back",
        "paused",
        "failed",
        "awaiting-deletion",
        "done",
        "rolled-back",
        "rollback-failed",
        "closed",
    ] {
        let quoted = format!("`{state}`");
        assert!(sections().any(|(heading, _)| heading.contains(&quoted)), "{state}");
    }
}

#[tokio::test(start_paused = true)]
async fn status_has_six_lines_in_every_state() {
    let mut transcript = String::new();
    // The headings that are about a state start with its name in backticks.
    for (heading, _) in sections().filter(|(heading, _)| heading.starts_with('`')) {
        let output = set_up_situation(heading, "").await.run("status").await.exits(0);
        assert_eq!(output.stdout.lines().count(), 6, "{}", output.stdout);
        transcript += &format!("{}\n", output.stdout);
    }
    insta::assert_snapshot!(transcript);
}
