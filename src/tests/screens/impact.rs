//! The banner that says whether the services are up, and the ways out of an outage.

use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::cli::Exit;
use crate::sim::ExternalEvent;
use crate::tests::live_health::world_with_outage;
use crate::tests::world::{ROTATE, WATCH_POLL, World};

/// Returns whether ECS still means to run a task of the original revision.
fn has_serving_task(world: &World) -> bool {
    let running = world.call("ListTasks", json!({"cluster": "prod", "serviceName": "api"}));
    running["taskArns"].as_array().unwrap().iter().any(|arn| {
        let described = world.call("DescribeTasks", json!({"cluster": "prod", "tasks": [arn]}));
        described["tasks"][0]["taskDefinitionArn"].as_str().unwrap().ends_with("/api:1")
    })
}

#[tokio::test(start_paused = true)]
async fn an_outage_shows_within_two_seconds_and_two_keys_roll_it_back() {
    let world = world_with_outage();
    let mut operator = Operator::review_rename(&world, "/new").await;
    operator.press("\n1").await;
    operator.wait_for("No impact: 2 old tasks are serving").await;
    while has_serving_task(&world) {
        operator.wait_seconds(0.1).await;
    }
    operator.wait_seconds(2.0).await;
    operator.sees("DOWN: 0 of 2 tasks healthy");
    assert!(operator.app.take_bell());

    // The counts stay live after the rotation has stopped.
    operator.wait_for("Failed in step 4").await;
    operator.wait_for("for 1m").await;
    operator.assert_snapshot("51_outage");
    operator.press("R").await;
    operator.assert_snapshot("52_confirm_rollback_in_an_outage");
    operator.press("y").await;
    operator.wait_for("Failed, and was rolled back").await;
    operator.wait_for("No impact: 2 old tasks are serving").await;
}

#[tokio::test(start_paused = true)]
async fn the_console_opens_on_an_outage_and_offers_the_rollback_first() {
    let world = world_with_outage();
    world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.wait_for("DOWN").await;
    operator.assert_snapshot("53_rotations_in_an_outage");
    operator.press("R").await;
    operator.wait_for("Roll back everything?").await;
}

#[tokio::test(start_paused = true)]
async fn the_banner_stops_claiming_health_when_aws_cannot_be_read() {
    let world = World::small();
    world.run(ROTATE).await.exits(0);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n").await;
    operator.wait_for("✓ No impact: 2 new tasks").await;
    world.deny("ecs:ListTasks");
    operator.wait_for("? Health unknown").await;
    world.allow_all();
    operator.wait_for("✓ No impact: 2 new tasks").await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_rolled_back_automatically_if_the_operator_chose_that() {
    let world = world_with_outage();
    let before = world.snapshot();
    let mut operator = Operator::review_rename(&world, "/new").await;
    operator.press("\ny").await;
    operator.wait_for("Failed, and was rolled back").await;
    assert_eq!(world.snapshot(), before);
    assert_eq!(operator.quit().await, Exit::RolledBack);
}

#[tokio::test(start_paused = true)]
async fn an_automatic_rollback_waits_for_a_new_failure_and_never_undoes_another_deployment() {
    let world = world_with_outage();
    world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
    world.account(|account| account.services[0].simulation.fault = None);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press("\n\ny").await;
    operator.wait_for("awaiting deletion").await;

    let world = World::small();
    world.on_call(WATCH_POLL, 1, |account| {
        account.apply_event(ExternalEvent::SomeoneDeploys { from_current: true });
    });
    let mut operator = Operator::review_rename(&world, "/new").await;
    operator.press("\ny").await;
    operator.wait_for("Failed in step 4").await;
    operator.wait_seconds(60.0).await;
    assert_eq!(operator.quit().await, Exit::Stopped);
    assert_eq!(world.snapshot().deployed, ["api:3"]);
}
