//! Tests the output and exit code of each command.

use serde_json::json;

use super::world::{RENAME, ROTATE, WATCH_POLL, World};
use crate::sim::Scenario;

#[tokio::test(start_paused = true)]
async fn plan_shows_the_change_and_writes_nothing() {
    let world = World::small();
    let plan = "plan --cluster prod --service api --rename /old/=/new/ --set DB=generate";
    insta::assert_snapshot!(world.run(plan).await.transcript());
    let json = world.run(&format!("{plan} --json")).await.exits(0).json();
    insta::assert_snapshot!("plan_as_json", format!("{json:#}"));
    assert_eq!(world.injector.state().writes.len(), 0);
    let entries = world.folder.path().read_dir().unwrap();
    assert_eq!(entries.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["cache"]);
}

#[tokio::test(start_paused = true)]
async fn mistakes_get_a_cause_and_a_next_step_before_any_write() {
    let world = World::from_scenario(&Scenario::demo());
    let external_service = json!({
        "cluster": "prod",
        "serviceName": "mesh",
        "taskDefinition": "web",
        "deploymentController": {"type": "EXTERNAL"},
    });
    world.call("CreateService", external_service);
    let mut transcript = String::new();
    for command in [
        "",
        "run --service prod/api --set DB_URL=generate",
        "run --service prod/api --set DB_URL=prompt --yes",
        "run --cluster prd --service api --set DB_URL=generate --yes",
        "run --cluster prod --service apii --set DB_URL=generate --yes",
        "run --service api --set DB_URL=generate --yes",
        "run --service prod/api --yes",
        "run --service prod/api --set db_url=generate --yes",
        "run --service prod/api --rename /legacy/api/=/prod//api/ --yes",
        "run --service prod/api --rename /legacy/api/=/prod/api --yes",
        "run --service prod/api --rename /legacy/api/db_url=/prod/shared/queue_url --yes",
        "run --service prod/web --rename secretsmanager:prod/web/cdn=secretsmanager:cdn:key --yes",
        "run --service prod/mesh --set SENTRY_DSN=generate --yes --json",
        "run --service arn:aws:ecs:us-east-1:123456789012:service/prod/api \
         --set DB_URL=generate --yes",
        "resume --yes",
        "status zz",
    ] {
        let output = world.run(command).await;
        let exit = output.exit.unwrap();
        transcript += &format!("$ changeover {command}\n{}[exit {exit}]\n\n", output.combined());
    }
    insta::assert_snapshot!(transcript);
    assert_eq!(world.injector.state().writes.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn cluster_and_service_may_be_arns() {
    let world = World::small();
    let arn_prefix = "arn:aws:ecs:eu-west-1:123456789012";
    for target in [
        format!("--cluster {arn_prefix}:cluster/prod --service api"),
        format!("--service {arn_prefix}:service/prod/api"),
    ] {
        let plan = format!("plan {target} --set DB=generate");
        world.run(&plan).await.exits(0).says("Plan for prod/api");
    }
}

#[tokio::test(start_paused = true)]
async fn status_and_list_show_a_killed_rotation_as_paused() {
    let world = World::small();
    world.kill_at(ROTATE, WATCH_POLL, 2).await;
    let status = world.run("status").await.transcript();
    let list = world.run("list").await.transcript();
    let json = world.run("status --json").await.json();
    insta::assert_snapshot!(format!("{status}\n{list}\n{json:#}"));
}

#[tokio::test(start_paused = true)]
async fn an_id_can_be_any_unique_prefix_and_only_status_defaults_to_a_finished_rotation() {
    let world = World::small();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let finished_id = world.id().await;
    assert_eq!(world.run("status --json").await.json()["id"], finished_id);
    world.run("rollback --yes").await.exits(1).says(&finished_id);

    for _ in 0..2 {
        world.run("run --service prod/api --set DB=generate --soak 0 --yes").await.exits(0);
    }
    let ambiguous = world.run("resume --yes").await.exits(2);
    ambiguous.says(&world.id().await).says("Add the ID of the one that you mean");
    let prefix = finished_id[..4].to_uppercase();
    assert_eq!(world.run(&format!("status --json {prefix}")).await.json()["state"], "done");
}

#[tokio::test(start_paused = true)]
async fn json_output_has_one_event_per_line_and_ends_with_the_status() {
    let output = World::small().run(&format!("{RENAME} --delete-old --json")).await.exits(0);
    let events = output.events();
    let mut kinds = Vec::new();
    for event in &events {
        for field in ["event", "at", "id", "step", "state"] {
            assert!(event[field].is_string(), "no {field} in {event}");
        }
        kinds.push(event["event"].as_str().unwrap());
    }
    kinds.retain(|kind| *kind != "waiting");
    kinds.dedup();
    assert_eq!(kinds, ["state", "done", "state", "watch", "verdict", "searched", "done", "end"]);

    let last_event = events.last().unwrap();
    assert_eq!(last_event["state"], "done");
    assert_eq!(last_event["exit"], 0);
    assert_eq!(output.stderr, "");
}

#[tokio::test(start_paused = true)]
async fn a_truncated_journal_can_be_resumed_but_a_damaged_or_newer_one_is_not_touched() {
    let world = World::small();
    world.kill_at(RENAME, WATCH_POLL, 1).await;
    let path = world.folder.path().join(format!("{}.jsonl", world.id().await));
    let intact = std::fs::read_to_string(&path).unwrap();
    for (from, to, message) in [
        ("\"seq\":2,", "\"seq\":9,", "line 3 is damaged"),
        ("\"format\":2", "\"format\":3", "Upgrade changeover"),
    ] {
        let edited = intact.replacen(from, to, 1);
        std::fs::write(&path, &edited).unwrap();
        for command in ["resume --yes", "rollback --yes", "abandon", "status"] {
            world.run(command).await.exits(1).says(message);
        }
        world.run("list").await.exits(0).says("unreadable");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), edited);
    }

    std::fs::write(&path, &intact[..intact.len() - 20]).unwrap();
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(world.status().await["state"], "done");
}

/// The stored rotation finished step 5, and its rollback was interrupted while undoing step 1.
#[tokio::test(start_paused = true)]
async fn every_record_of_a_format_1_journal_is_read() {
    let world = World::small();
    let journal = include_str!("journals/format-1.jsonl");
    std::fs::write(world.folder.path().join("f25b35nj.jsonl"), journal).unwrap();
    let status = world.run("status --json").await.exits(0).json();
    assert_eq!(status["state"], "paused");
    assert_eq!(status["step"], "create");
    assert_eq!(status["created"], json!(["/new/key", "/new/url"]));
    assert_eq!(status["trash"], json!(["/changeover/trash/f25b35nj/2"]));

    let entries = world.host.store.list().await.unwrap();
    let record_count = entries[0].rotation.as_ref().unwrap().record_count();
    // The extra line is the header.
    assert_eq!(record_count + 1, journal.lines().count() as u64);
}

#[tokio::test(start_paused = true)]
async fn repeating_an_interrupted_command_reports_the_rotation_that_it_started() {
    let world = World::small();
    world.kill_at(RENAME, WATCH_POLL, 2).await;
    let refusal = world.run(RENAME).await.exits(3);
    refusal.says(&format!("is locked by rotation {}", world.id().await));
    world.run("rollback --yes --to delete").await.exits(2).says("nothing to undo");
}
