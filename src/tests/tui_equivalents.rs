//! Tests the commands that do, without a terminal, what the TUI's screens do.

use serde_json::json;

use super::secrecy::{SECRET_MARKER, world_with_marked_secrets};

#[tokio::test(start_paused = true)]
async fn commands_can_save_a_plan_and_show_aws_calls_services_tasks_and_logs() {
    let world = world_with_marked_secrets(
        json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}}),
    );
    let unused_path = world.file("saved", "") + ".toml";
    let save = format!("plan --service prod/api --rename /old/=/new/ --save {unused_path}");
    world.run(&save).await.exits(0);
    let run_saved_plan = format!("run {unused_path} --yes --on-failure stop --show-calls");
    world.run(&run_saved_plan).await.exits(5).says("ecs:UpdateService");

    assert_eq!(world.run("services --json").await.json()[0]["service"], "api");

    let tasks = world.run("tasks --service prod/api --json").await.json();
    let crashed = tasks.as_array().unwrap().iter().find(|task| task["reason"].is_string()).unwrap();
    let show_logs = format!("tasks --service prod/api --logs {}", crashed["id"]);
    let logs = world.run(&show_logs).await.exits(0).says("********");
    assert!(!logs.combined().contains(SECRET_MARKER));
}
