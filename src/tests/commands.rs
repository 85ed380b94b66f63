//! What each command prints, and how it exits.

use serde_json::json;

use super::world::{LOOK, RENAME, ROTATE, World};
use crate::sim::Scenario;

#[tokio::test(start_paused = true)]
async fn plan_shows_the_change_and_writes_nothing() {
    let world = World::small();
    let plan = "plan --cluster prod --service api --rename /old/=/new/ --set DB=generate";
    insta::assert_snapshot!(world.run(plan).await.transcript());
    insta::assert_snapshot!(
        "plan_as_json",
        format!("{:#}", world.run(&format!("{plan} --json")).await.exits(0).json())
    );
    assert_eq!(
        (world.tap.wiring().writes.len(), world.folder.path().read_dir().unwrap().count()),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn mistakes_get_a_cause_and_a_next_step_before_any_write() {
    let world = World::of(&Scenario::demo());
    world.call("CreateService", json!({"cluster": "prod", "serviceName": "mesh", "taskDefinition": "web", "deploymentController": {"type": "EXTERNAL"}}));
    let mut transcript = String::new();
    for line in [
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
        "run --service arn:aws:ecs:us-east-1:123456789012:service/prod/api --set DB_URL=generate --yes",
        "resume --yes",
        "status zz",
    ] {
        let ran = world.run(line).await;
        transcript +=
            &format!("$ changeover {line}\n{}[exit {}]\n\n", ran.all(), ran.exit.unwrap());
    }
    insta::assert_snapshot!(transcript);
    assert_eq!(world.tap.wiring().writes.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn cluster_and_service_may_be_arns() {
    let (world, arn) = (World::small(), "arn:aws:ecs:eu-west-1:123456789012");
    for target in [
        format!("--cluster {arn}:cluster/prod --service api"),
        format!("--service {arn}:service/prod/api"),
    ] {
        world
            .run(&format!("plan {target} --set DB=generate"))
            .await
            .exits(0)
            .says("Plan for prod/api");
    }
}

#[tokio::test(start_paused = true)]
async fn status_and_list_tell_a_killed_rotation_as_paused() {
    let world = World::small();
    world.kill_at(ROTATE, LOOK, 2).await;
    let (status, list) =
        (world.run("status").await.transcript(), world.run("list").await.transcript());
    insta::assert_snapshot!(format!(
        "{status}\n{list}\n{:#}",
        world.run("status --json").await.json()
    ));
}

#[tokio::test(start_paused = true)]
async fn an_id_is_any_unique_prefix_and_only_status_falls_back_to_a_finished_one() {
    let world = World::small();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let done = world.id().await;
    assert_eq!(world.run("status --json").await.json()["id"], done);
    world.run("rollback --yes").await.exits(1).says(&done);

    for _ in 0..2 {
        world.run("run --service prod/api --set DB=generate --soak 0 --yes").await.exits(0);
    }
    world.run("resume --yes").await.exits(2).says(&world.id().await).says("Which one?");
    assert_eq!(
        world.run(&format!("status --json {}", done[..4].to_uppercase())).await.json()["state"],
        "done"
    );
}

#[tokio::test(start_paused = true)]
async fn json_is_one_event_a_line_and_ends_with_the_status() {
    let ran = World::small().run(&format!("{RENAME} --delete-old --json")).await.exits(0);
    let (events, mut kinds) = (ran.events(), Vec::new());
    for event in &events {
        assert!(
            ["event", "at", "id", "step", "state"].iter().all(|field| event[field].is_string()),
            "{event}"
        );
        kinds.push(event["event"].as_str().unwrap());
    }
    kinds.retain(|kind| *kind != "waiting");
    kinds.dedup();
    assert_eq!(kinds, ["state", "done", "state", "watch", "verdict", "searched", "done", "end"]);
    let end = events.last().unwrap();
    assert_eq!((&end["state"], &end["exit"], ran.err.as_str()), (&json!("done"), &json!(0), ""));
}

#[tokio::test(start_paused = true)]
async fn a_torn_journal_resumes_and_a_damaged_or_newer_one_is_left_alone() {
    let world = World::small();
    world.kill_at(RENAME, LOOK, 1).await;
    let path = world.folder.path().join(format!("{}.jsonl", world.id().await));
    let whole = std::fs::read_to_string(&path).unwrap();
    for (from, to, says) in [
        ("\"seq\":2,", "\"seq\":9,", "line 3 is damaged"),
        ("\"format\":1", "\"format\":2", "Upgrade changeover"),
    ] {
        let changed = whole.replacen(from, to, 1);
        std::fs::write(&path, &changed).unwrap();
        for command in ["resume --yes", "rollback --yes", "abandon", "status"] {
            world.run(command).await.exits(1).says(says);
        }
        world.run("list").await.exits(0).says("unreadable");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), changed);
    }
    std::fs::write(&path, &whole[..whole.len() - 20]).unwrap();
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(world.status().await["state"], "done");
}

/// It was cut off while undoing step 1, after a rotation that went through step 5.
#[tokio::test(start_paused = true)]
async fn a_journal_of_format_1_opens_whole() {
    let world = World::small();
    let journal = include_str!("journals/format-1.jsonl");
    std::fs::write(world.folder.path().join("f25b35nj.jsonl"), journal).unwrap();
    let status = world.run("status --json").await.exits(0).json();
    assert_eq!((&status["state"], &status["step"]), (&"paused".into(), &"create".into()));
    assert_eq!(status["created"], serde_json::json!(["/new/key", "/new/url"]));
    assert_eq!(status["trash"], serde_json::json!(["/changeover/trash/f25b35nj/2"]));
    let entries = world.host.store.list().await.unwrap();
    assert_eq!(
        entries[0].rotation.as_ref().unwrap().record_count() + 1,
        journal.lines().count() as u64
    );
}

#[tokio::test(start_paused = true)]
async fn running_the_same_command_again_names_the_rotation_that_it_began() {
    let world = World::small();
    world.kill_at(RENAME, LOOK, 2).await;
    world.run(RENAME).await.exits(3).says(&format!("is held by rotation {}", world.id().await));
    world.run("rollback --yes --to delete").await.exits(2).says("nothing to undo");
}
