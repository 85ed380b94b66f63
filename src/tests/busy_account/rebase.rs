//! Rolling back on top of someone else's deployment.

use super::rollback::with_new_image;
use super::*;
use crate::tests::fault_injector::InjectedFault;
use crate::tests::world::{RENAME, ROTATE};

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
        world.tap.wiring().mishap = Some((index, InjectedFault::KilledAfter));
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

/// A rotation of `api` that a pipeline has since deployed on top of, as `api:3`.
async fn built_upon() -> World {
    let world = api();
    world.run(&rotate(&world, "")).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    settle().await;
    world
}

#[tokio::test(start_paused = true)]
async fn after_a_rebase_that_fails_the_way_forward_is_their_revision() {
    let world = built_upon().await;
    world.put("/old/db", "wrong-password");
    world.run("rollback --yes --rebase").await.exits(6);
    world.run("resume --yes --forward").await.exits(0);
    assert_eq!(revision_of(&world, 0), "api:3");
}

#[tokio::test(start_paused = true)]
async fn a_resumed_rebase_does_not_cover_a_deployment_that_came_since() {
    let world = built_upon().await;
    world.kill_after("rollback --yes --rebase", "RegisterTaskDefinition").await;
    world.account(|account| {
        let mut body =
            account.resources.revisions[&account.services[0].primary().revision].body.clone();
        body["containerDefinitions"][0]["image"] = json!("hotfix");
        account.call("RegisterTaskDefinition", &body).unwrap();
        deploy(account, "api", "api");
    });
    settle().await;
    world.run("resume --yes").await.exits(3).says("--rebase");
    assert_eq!(revision_of(&world, 0), "api:5");
}

#[tokio::test(start_paused = true)]
async fn a_rebase_finishes_when_their_revision_only_repeats_ours() {
    let world = api();
    world.run(&rotate(&world, "")).await.exits(0);
    world.account(|account| {
        let body =
            account.resources.revisions[&account.services[0].primary().revision].body.clone();
        account.call("RegisterTaskDefinition", &body).unwrap();
        deploy(account, "api", "api");
    });
    settle().await;
    world.run("rollback --yes --rebase").await.exits(0);
    assert_eq!(world.value("/old/db-v2"), None);
}

#[tokio::test(start_paused = true)]
async fn in_place_a_rebase_moves_a_service_that_was_put_on_our_revision_after_it_went_back() {
    let world = api();
    world.run(&format!("{} --in-place --until register", rotate(&world, ""))).await.exits(0);
    world.account(|account| account.consistency.lag = 0);
    world.on_call("ListClusters", 1, |account| deploy(account, "api", "api"));
    world.run("rollback --yes").await.exits(6).says("api:2 is not deregistered");
    settle().await;
    world.run("rollback --yes --rebase").await.exits(0);
    assert_eq!(revision_of(&world, 0), "api:1");
    assert_eq!(world.value("/old/db").as_deref(), Some(OLD_VALUE));
}
