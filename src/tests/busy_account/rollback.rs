//! Rolling back after other people's deployments, and after other rotations.

use super::*;
use crate::tests::in_place::in_tasks;
use crate::tests::world::{RENAME, ROTATE};

/// A hook for a database that has one password at a time.
const SWITCH: &str =
    "after_update = [{ run = 'echo new >>password', undo = 'echo old >>password' }]";

/// The containers that `api` would have if the pipeline had shipped its image before the rotation.
pub fn with_new_image(mut containers: Value) -> Value {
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
    world.account(|account| account.services[1].simulation.fault = None);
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
async fn what_an_earlier_rotation_revoked_does_not_keep_a_later_one_from_going_back() {
    let login = json!({"secrets": {"DB": "secretsmanager:old/login:password::"}});
    for (service, first) in [(&login, "--no-trash"), (&login, ""), (&json!({}), "--in-place")] {
        let world = World::small_with(&json!({}), service);
        world.run(&format!("{} {first} --delete-old", rotate(&world, REVOKE))).await.exits(0);
        for _ in 0..2 {
            world
                .run("run --service prod/api --set DB=generate --soak 0 --yes --delete-old")
                .await
                .exits(0);
        }
        world.on_latest("rollback --yes").await.exits(0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_only_password_is_not_switched_back_under_a_service_that_cannot_return() {
    let world = api_and_worker(json!({}));
    world.run(&format!("{} --include-readers", rotate(&world, SWITCH))).await.exits(0);
    world.call("DeleteParameter", json!({"Name": "/old/url"}));
    settle().await;
    world.run("rollback --yes").await.exits(3).says("/old/url").says("--allow-stale");
    assert_eq!(world.lines_of("password"), ["new"]);
}

#[tokio::test(start_paused = true)]
async fn a_partial_rollback_lets_the_later_rotation_that_it_waits_for_go_back() {
    let world = api_and_worker(json!({}));
    world.run(&format!("{} --include-readers", rotate(&world, ""))).await.exits(0);
    let earlier = world.id().await;
    world.run("run --service prod/api --set KEY=generate --soak 0 --yes").await.exits(0);
    let later = world.id().await;
    world.run(&format!("rollback --yes {earlier}")).await.exits(6).says(&later);
    world.run(&format!("rollback --yes {later}")).await.exits(0);
    world.run(&format!("resume --yes {earlier}")).await.exits(0);
    assert_eq!([revision_of(&world, 0), revision_of(&world, 1)], ["api:1", "worker:1"]);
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
        account.resources.parameters.values_mut().for_each(|it| it.tags.clear());
        account.resources.secrets.values_mut().for_each(|it| it.tags.clear());
    };
    world.account(strip_tags);
    world.put("/new/key", &world.value("/new/key").unwrap());
    world.run("rollback --yes").await.exits(0);
    world.account(strip_tags);
    world.run("purge --yes").await.exits(0);
    assert_eq!(names(&world), before);
}

#[tokio::test(start_paused = true)]
async fn in_place_the_history_of_a_secret_that_was_made_again_is_not_taken_for_ours() {
    let world = api();
    world.run(&format!("{} --in-place", rotate(&world, ""))).await.exits(0);
    let new = world.value("/old/db").unwrap();
    world.call("DeleteParameter", json!({"Name": "/old/db"}));
    sleep(Duration::from_secs(60)).await;
    world.put("/old/db", "placeholder");
    world.put("/old/db", &new);
    settle().await;
    world.run("rollback --yes").await.says("version 1 of /old/db is gone");
    assert_eq!(world.value("/old/db").unwrap(), new);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_someone_wrote_over_ours_during_a_kill_is_not_taken_for_ours() {
    let world = api();
    world.kill_after(&rotate(&world, ""), "PutParameter").await;
    world.put("/old/db-v2", OLD_VALUE);
    settle().await;
    world.run("resume --yes --on-failure stop").await.says("/old/db-v2 no longer has the value");
    assert!(world.inputs("UpdateService").is_empty());
}

/// Going forward first finishes the undo that had begun, and that deploys the original again.
#[tokio::test(start_paused = true)]
async fn an_undo_that_is_finished_on_the_way_forward_deploys_nothing_that_cannot_start() {
    let world = api();
    world.run(&format!("{} --in-place", rotate(&world, ""))).await.exits(0);
    world.on_call("UpdateService", 1, |account| {
        account.call("DeleteParameter", &json!({"Name": "/old/db"})).unwrap();
    });
    world.run("rollback --yes --to update").await.exits(6);
    settle().await;
    let deployments = world.inputs("UpdateService").len();
    world.run("resume --yes --forward").await.says("/old/db");
    assert_eq!(world.inputs("UpdateService").len(), deployments);
}
