//! `inspect`, `audit`, and the sweep of orphans.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::readers::{register, schedule};
use super::secrecy::CANARY;
use super::world::{RENAME, ROTATE, World};
use crate::sim::{ExternalEvent, IncidentCounters, Scenario};

const WEEK: Duration = Duration::from_hours(7 * 24 + 1);

/// Each as `kind subject`, with `!` if it needs action. It checks the exit code too.
async fn findings(world: &World, flags: &str) -> Vec<String> {
    let writes = world.tap.wiring().writes.len();
    let ran = world.run(&format!("audit --json {flags}")).await;
    let all = ran.json()["findings"].as_array().unwrap().clone();
    assert_eq!(ran.exit, Some(if all.iter().any(|it| it["needs_action"] == true) { 3 } else { 0 }));
    assert_eq!(world.tap.wiring().writes.len(), writes);
    let shown = |it: &Value| {
        let mark = if it["needs_action"] == true { "!" } else { "" };
        format!("{}{mark} {}", it["kind"].as_str().unwrap(), it["subject"].as_str().unwrap())
    };
    all.iter().map(shown).collect()
}

/// Runs the command that the first finding names.
async fn mend(world: &World, flags: &str) {
    let command = world.run("audit --json").await.json()["findings"][0]["command"].take();
    let command = command.as_str().unwrap().strip_prefix("changeover ").unwrap();
    world.run(&format!("{command} {flags}")).await.exits(0);
}

pub fn lose_journals(world: &World) {
    let files = world.folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.is_file()).for_each(|path| std::fs::remove_file(path).unwrap());
}

/// Three parameters of a rotation that was lost after step 1.
pub async fn orphaned() -> World {
    let world = World::small();
    world.deny_unseen("ecs:RegisterTaskDefinition");
    world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
    world.allow_all();
    lose_journals(&world);
    world.skip(WEEK).await;
    world
}

#[tokio::test(start_paused = true)]
async fn inspect_shows_each_variable_and_reads_no_value() {
    let world = World::of(&Scenario::demo());
    world.put("/prod/shared/sentry_dsn", CANARY);
    world.call("DeleteParameter", json!({"Name": "/prod/web/cookie_secret"}));
    sleep(Duration::from_secs(90)).await;
    let table = world.run("inspect --cluster prod --service web").await.transcript();
    let json = world.run("inspect --service prod/web --json").await.exits(0).json();
    insta::assert_snapshot!(format!("{table}\n{:#}", json["variables"]));
    world.run("inspect --service prod/checkout").await.exits(0).says("PAYMENTS_KEY");

    world.deny("ecs:ListClusters");
    world.run("inspect --service prod/web").await.exits(0).says("Other readers are unknown");
    assert!(world.inputs("GetParameters").is_empty() && world.tap.wiring().writes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_audit_names_a_command_for_each_finding() {
    let world = World::of(&Scenario::demo());
    assert_eq!(findings(&world, "").await, ["plain-text ADMIN_PASSWORD"]);
    world.put("/prod/worker/db_password", CANARY);
    world.put("/prod/worker/forgotten", CANARY);
    for name in ["/prod/reports/warehouse_url", "/staging/api/stripe_key"] {
        world.call("DeleteParameter", json!({"Name": name}));
    }
    sleep(Duration::from_secs(1)).await;
    let transcript = world.run("audit --path /prod").await.transcript();
    assert!(!transcript.contains(CANARY) && !transcript.contains("left-in-plain-text"));
    insta::assert_snapshot!(transcript);
    assert_eq!(findings(&world, "--cluster staging").await, ["missing! /staging/api/stripe_key"]);
    assert_eq!(findings(&world, "--cluster tools").await, [""; 0]);
    world.run("audit --cluster stagin").await.exits(1).says("Did you mean staging?");
}

#[tokio::test(start_paused = true)]
async fn a_rotation_is_a_finding_until_it_is_finished() {
    let world = World::small();
    world.kill_after(ROTATE, "RegisterTaskDefinition").await;
    let id = world.id().await;
    assert_eq!(findings(&world, "").await, [format!("unfinished! {id}")]);
    mend(&world, "--yes").await;
    assert_eq!(findings(&world, "").await, [format!("unfinished {id}")]);
    mend(&world, "--yes --delete-old").await;
    assert_eq!(findings(&world, "").await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn drift_is_found_and_its_command_mends_it() {
    let world = World::small();
    world.run(&format!("{RENAME} --retain-old")).await.exits(0);
    world.account(|account| {
        account.apply_event(ExternalEvent::SomeoneDeploys { from_current: false })
    });
    sleep(Duration::from_secs(10)).await;
    assert_eq!(findings(&world, "").await, ["drift! prod/api"]);
    mend(&world, "--yes --delete-old --soak 0").await;
    assert_eq!(findings(&world, "").await, [""; 0]);

    world
        .run("run --service prod/api --rename /new/=/old/ --soak 0 --yes --delete-old")
        .await
        .exits(0);
    assert_eq!(findings(&world, "").await, [""; 0], "a later rotation chose those names");
}

#[tokio::test(start_paused = true)]
async fn what_a_rotation_deleted_is_brought_back_by_its_undo() {
    let world = World::small();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    world.account(|account| schedule(account, "api:1"));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(
        findings(&world, "").await,
        ["db", "key", "url"].map(|it| format!("missing! /old/{it}"))
    );
    mend(&world, "--yes").await;
    assert_eq!(world.names().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn orphans_go_through_the_gate_into_the_trash_and_can_come_back() {
    let world = orphaned().await;
    let before = world.snapshot();
    assert_eq!(
        findings(&world, "").await,
        ["db", "key", "url"].map(|it| format!("orphan! /new/{it}"))
    );
    world.run("sweep").await.exits(2);
    world.on_call("GetParameterHistory", 1, |account| {
        register(
            account,
            "job",
            json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/new/url"}]}),
        );
    });
    world.run("sweep --yes").await.exits(3).says("/new/url: still named by idle family job");
    assert_eq!(world.names()[3..], ["/new/url", "/old/db", "/old/key", "/old/url"]);

    world.run("rollback --yes").await.exits(0);
    assert_eq!(
        (world.snapshot().parameters, world.tally()),
        (before.parameters, IncidentCounters::default())
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_young_trash_in_use_or_known_is_never_swept() {
    let world = World::small();
    world.run(&format!("{ROTATE} --delete-old")).await.exits(0);
    let id = world.id().await;
    world.skip(WEEK).await;
    world.run("sweep /new/db --yes").await.exits(3).says("a journal here knows it");
    world.kill_after("run --service prod/api --set URL=generate --yes", "PutParameter").await;
    lose_journals(&world);
    sleep(Duration::from_secs(1)).await;

    let trash = format!("/changeover/trash/{id}/1");
    assert_eq!(
        findings(&world, "").await,
        [&*trash, "/new/url-v2", &id].map(|it| format!("orphan {it}"))
    );
    for (name, why) in [
        (&*trash, "it is trash"),
        ("/new/url-v2", "under a week old"),
        ("/new/db", "named by prod/api"),
    ] {
        world.run(&format!("sweep {name} --yes")).await.exits(3).says(why);
    }
    world.run("sweep --yes").await.exits(0).says("no orphan that may be deleted");
    assert_eq!(world.names().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn an_orphan_revision_has_to_go_before_its_parameters() {
    let world = World::small();
    world
        .kill_after("run --service prod/api --set DB=generate --yes", "RegisterTaskDefinition")
        .await;
    lose_journals(&world);
    world.skip(WEEK).await;
    world
        .run("audit")
        .await
        .exits(3)
        .says("aws ecs deregister-task-definition --task-definition api:2");
    world.run("sweep /old/db-v2 --yes").await.exits(3).says("api:2 names it");
    world.call("DeregisterTaskDefinition", json!({"taskDefinition": "api:2"}));
    mend(&world, "--yes").await;
    assert_eq!((world.value("/old/db-v2"), findings(&world, "").await.len()), (None, 0));
}

#[tokio::test(start_paused = true)]
async fn what_a_rotation_needs_to_go_back_is_neither_orphan_nor_offered_for_deletion() {
    let world = World::small();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    lose_journals(&world);
    world.skip(WEEK).await;
    world.run("run --service prod/api --set DB=generate --soak 0 --yes").await.exits(0);
    world.run("audit --path /new").await.exits(0).says("needs it to go back");
    world.run("sweep /new/db --yes").await.exits(3);
    world.run("resume --yes --retain-old").await.exits(0);
    lose_journals(&world);
    world.run("sweep /new/db --yes").await.exits(3).says("was retained");
}
