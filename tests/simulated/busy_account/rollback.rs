//! Rolling back after other people's deployments, and after other rotations.

use super::*;
use crate::simulated::in_place::in_tasks;
use crate::simulated::tap::Mishap;
use crate::simulated::world::{RENAME, ROTATE};

/// A hook for a database that has one password at a time.
const SWITCH: &str =
    "after_update = [{ run = 'echo new >>password', undo = 'echo old >>password' }]";

/// The containers that `api` would have if the pipeline had shipped its image before the rotation.
fn with_new_image(mut containers: Value) -> Value {
    containers[0]["image"] = json!("pipeline:2");
    containers
}

/// A pipeline ships a new image on the healthy canary, just before the next wave is updated.
fn canary_is_redeployed(world: &World) {
    world.on_call("UpdateService", 2, |account| ship_new_image(account, "api"));
}

#[tokio::test(start_paused = true)]
async fn a_failing_service_goes_back_although_the_canary_cannot() {
    for automatic in [true, false] {
        let world = api_and_worker(crashes());
        let before = world.containers(0);
        canary_is_redeployed(&world);
        let run = format!("{} --include-readers", rotate(&world, ""));
        let ran = if automatic {
            world.run(&run).await
        } else {
            world.run(&format!("{run} --on-failure stop")).await.exits(5);
            world.run("rollback --yes").await
        };
        ran.exits(6).says("prod/worker is healthy").says("prod/api").says("--rebase");
        assert_eq!([revision_of(&world, 0), revision_of(&world, 1)], ["api:3", "worker:1"]);
        assert!(world.value("/old/db-v2").is_some());

        world.run("rollback --yes --rebase").await.exits(0);
        assert_eq!(
            (world.containers(0), world.value("/old/db-v2")),
            (with_new_image(before), None)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn in_place_too_the_failing_service_goes_back() {
    let mut always_crashes = crashes();
    always_crashes["trouble_everywhere"] = json!(true);
    let world = api_and_worker(always_crashes);
    canary_is_redeployed(&world);
    let run = format!("{} --include-readers --in-place --on-failure stop", rotate(&world, ""));
    world.run(&run).await.exits(5);
    world.account(|account| account.services[1].behaviour.trouble = None);
    world.run("rollback --yes").await.exits(6);
    assert_eq!([revision_of(&world, 0), revision_of(&world, 1)], ["api:3", "worker:1"]);
    assert_eq!(world.value("/old/db").unwrap(), OLD_VALUE);
    world.run("rollback --yes --rebase").await.exits(0);
    assert_eq!(in_tasks(&world), [OLD_VALUE.into()].into());
}

#[tokio::test(start_paused = true)]
async fn a_service_goes_back_although_another_has_lost_an_old_secret() {
    let world = api_and_worker(crashes());
    let run = format!("{} --include-readers --on-failure stop", rotate(&world, ""));
    world.run(&run).await.exits(5);
    world.call("DeleteParameter", json!({"Name": "/old/url"}));
    settle().await;
    world.run("rollback --yes").await.exits(6).says("/old/url");
    assert_eq!([revision_of(&world, 0), revision_of(&world, 1)], ["api:2", "worker:1"]);
}

#[tokio::test(start_paused = true)]
async fn after_step_five_a_rebase_keeps_their_image_and_brings_back_the_old_references() {
    let world = api();
    let (before, containers) = (world.snapshot(), world.containers(0));
    world.run(&format!("{ROTATE} --delete-old")).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    settle().await;

    let writes = world.aws_writes();
    let refusal = world.on_latest("rollback --yes").await.exits(3).says("--rebase");
    assert!(!refusal.all().contains("--adopt"));
    assert_eq!(world.aws_writes(), writes, "a rebase is never automatic");

    world.on_latest("rollback --yes --rebase").await.exits(0).says("prod/api is healthy");
    let mut after = world.snapshot();
    after.take_trash();
    assert_eq!(
        (world.containers(0), after.parameters),
        (with_new_image(containers), before.parameters)
    );
    assert_eq!(world.tally(), Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_rebase_takes_back_every_kind_of_change() {
    let service = json!({
        "secrets": {"USER": "secretsmanager:old/login:user::", "PASSWORD": "secretsmanager:old/login:password::"},
        "environment": {"TOKEN": "plain-text"},
    });
    for change in [
        "--set PASSWORD=generate",
        "--rename /old/db=secretsmanager:new/db",
        "--set TOKEN=environment --name TOKEN=/new/token",
        "--set ADDED=generate --name ADDED=/new/added",
        "--remove URL",
        "--refer DB=/old/url",
    ] {
        let world = World::small_with(&json!({}), &service);
        let sorted = |mut containers: Value| {
            containers[0]["secrets"]
                .as_array_mut()
                .unwrap()
                .sort_by_key(|it| it["name"].to_string());
            containers
        };
        let expected = sorted(with_new_image(world.containers(0)));
        world
            .run(&format!("run --service prod/api {change} --soak 0 --yes --delete-old"))
            .await
            .exits(0);
        world.account(|account| ship_new_image(account, "api"));
        settle().await;
        world.on_latest("rollback --yes").await.exits(3);
        world.on_latest("rollback --yes --rebase").await.exits(0);
        assert_eq!(sorted(world.containers(0)), expected, "{change}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebase_that_is_killed_at_any_write_resumes_with_one_copy() {
    let prepare = async || {
        let world = api();
        world.run(RENAME).await.exits(0);
        world.account(|account| ship_new_image(account, "api"));
        settle().await;
        world.tap.wiring().writes.clear();
        world
    };
    let clean = prepare().await;
    clean.run("rollback --yes --rebase").await.exits(0);
    let writes = clean.tap.wiring().writes.len();
    for index in 0..writes - 1 {
        let world = prepare().await;
        world.tap.wiring().mishap = Some((index, Mishap::KilledAfter));
        assert_eq!(world.run("rollback --yes --rebase").await.exit, None);
        world.run("resume --yes").await.exits(0);
        assert_eq!(world.snapshot(), clean.snapshot(), "killed after write {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebase_starts_over_if_they_deploy_again_and_leaves_no_unused_copy() {
    let world = api();
    world.run(RENAME).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    settle().await;
    world.on_call("RegisterTaskDefinition", 1, |account| ship_new_image(account, "api"));
    world.run("rollback --yes --rebase").await.exits(0);
    let active = world.snapshot().active_revisions;
    assert_eq!(Vec::from_iter(active), ["api:1", "api:3", "api:4", "api:6"]);
    assert_eq!(revision_of(&world, 0), "api:6");
}

#[tokio::test(start_paused = true)]
async fn the_only_password_is_not_switched_back_under_tasks_that_stay() {
    for flags in ["--in-place", ""] {
        let world = api();
        world.run(&format!("{} {flags}", rotate(&world, SWITCH))).await.exits(0);
        world.account(|account| ship_new_image(account, "api"));
        settle().await;
        world.run("rollback --yes").await.exits(3).says("--rebase");
        assert_eq!(world.lines_of("password"), ["new"]);

        world.run("rollback --yes --rebase").await.exits(0);
        assert_eq!(world.lines_of("password"), ["new", "old"]);
        assert_eq!(in_tasks(&world), [OLD_VALUE.into()].into());
    }
}

#[tokio::test(start_paused = true)]
async fn nor_under_another_service_that_has_started_with_the_new_one() {
    let world = api_and_worker(json!({}));
    world.run(&format!("{} --in-place", rotate(&world, SWITCH))).await.exits(0);
    world.account(|account| ship_new_image(account, "worker"));
    settle().await;
    world.run("rollback --yes").await.exits(6).says("prod/worker");
    assert_eq!(world.lines_of("password"), ["new"]);
    assert_ne!(world.value("/old/db").unwrap(), OLD_VALUE);
}

#[tokio::test(start_paused = true)]
async fn rotations_in_place_go_back_in_the_order_of_their_versions_not_of_the_clocks() {
    let first = api_and_worker(json!({}));
    first.call("s3:CreateBucket", json!({"Bucket": "team", "Region": "eu-west-1"}));
    let second = first.colleague("second", 0).sharing("team");
    let first = first.colleague("first", 3600).sharing("team");
    let run = async |world: &World, service| {
        let line = format!(
            "run --service prod/{service} --set DB=generate --in-place --soak 0 --yes --json"
        );
        world.run(&line).await.exits(0).events().pop().unwrap()["id"].as_str().unwrap().to_owned()
    };
    let (earlier, later) = (run(&first, "api").await, run(&second, "worker").await);

    first.run(&format!("rollback --yes {earlier}")).await.exits(3).says(&later);
    second.run(&format!("rollback --yes {later}")).await.exits(0);
    first.run(&format!("rollback --yes {earlier}")).await.exits(0);
    assert_eq!(first.value("/old/db").unwrap(), OLD_VALUE);
}

#[tokio::test(start_paused = true)]
async fn going_back_to_a_value_that_another_rotation_may_have_revoked_needs_consent() {
    let world = api_and_worker(json!({}));
    world.run(&rotate(&world, REVOKE)).await.exits(0);
    let revoking = world.id().await;
    world
        .run("run --service prod/worker --set DB=generate --soak 0 --yes --delete-old")
        .await
        .exits(0);
    let other = world.id().await;
    world.run(&format!("{FINISH} {revoking}")).await.exits(0);
    world
        .run(&format!("rollback --yes {other}"))
        .await
        .exits(3)
        .says(&revoking)
        .says("--allow-stale");
}

#[tokio::test(start_paused = true)]
async fn our_revision_is_not_deregistered_while_our_own_service_runs_it() {
    let world = api();
    world.run(&format!("{RENAME} --until register")).await.exits(0);
    world.account(|account| deploy(account, "api", "api"));
    settle().await;
    world.run("rollback --yes --to register").await.exits(3).says("api:2");
    assert!(world.snapshot().active_revisions.contains("api:2"));

    world.run("rollback --yes --rebase").await.exits(0);
    assert_eq!((revision_of(&world, 0), world.names().len()), ("api:1".into(), 3));
}

#[tokio::test(start_paused = true)]
async fn our_secrets_are_known_by_their_versions_once_our_tags_are_gone() {
    let world =
        World::small_with(&json!({}), &json!({"secrets": {"TOKEN": "secretsmanager:old/token"}}));
    let names = |world: &World| Vec::from_iter(world.snapshot().parameters.into_keys());
    let before = names(&world);
    world.run(&format!("{ROTATE} --rename secretsmanager:old/=secretsmanager:new/")).await.exits(0);
    let strip_tags = |account: &mut Account| {
        account.world.parameters.values_mut().for_each(|it| it.tags.clear());
        account.world.secrets.values_mut().for_each(|it| it.tags.clear());
    };
    world.account(strip_tags);
    world.put("/new/key", &world.value("/new/key").unwrap());
    world.run("rollback --yes").await.exits(0);
    world.account(strip_tags);
    world.run("purge --yes").await.exits(0);
    assert_eq!(names(&world), before);
}
