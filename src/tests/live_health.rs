//! What `status` says about whether the services are up.

use std::time::Duration;

use serde_json::{Value, json};

use super::world::{ROTATE, World};

/// Returns an account whose service stops its old tasks first, and whose new tasks crash.
pub fn world_with_outage() -> World {
    World::small_with(
        &json!({}),
        &json!({
            "ecs": {"deploymentConfiguration": {"minimumHealthyPercent": 0, "maximumPercent": 100}},
            "behaviour": {"trouble": {"kind": "crash", "after": 0.2}},
            "balanced": true,
        }),
    )
}

async fn health_json(world: &World) -> Value {
    world.run("status --json").await.json()["health"].clone()
}

#[tokio::test(start_paused = true)]
async fn status_says_that_the_service_is_down_until_it_is_rolled_back() {
    let world = world_with_outage();
    world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
    world.run("status").await.exits(0).says("DOWN: 0 of 2 tasks healthy").says("rollback");
    assert_eq!(health_json(&world).await["impact"], "down");

    world.run("rollback --yes").await;
    world.run("status").await.exits(0).says("No impact: 2 old tasks are serving");
    assert_eq!(health_json(&world).await["impact"], "none");
}

#[tokio::test(start_paused = true)]
async fn a_failed_deployment_has_no_impact_while_the_old_tasks_serve() {
    let crashing = json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}});
    let world = World::small_with(&json!({}), &crashing);
    world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
    let status = world.run("status").await.exits(0);
    status.says("No impact now: 2 old tasks are serving, but others have failed");
}

#[tokio::test(start_paused = true)]
async fn status_gives_the_age_of_the_journal_if_aws_is_not_asked_or_does_not_answer() {
    let world = World::small();
    world.run(ROTATE).await.exits(0);
    world.skip(Duration::from_hours(2)).await;
    world.run("status --offline").await.exits(0).says("2h ago");

    world.injector.state().latency = Duration::from_secs(60);
    let start = tokio::time::Instant::now();
    let output = world.run("status").await.exits(0).says("2h ago");
    assert_eq!(start.elapsed().as_secs(), 3, "in virtual time");
    assert!(!output.combined().contains("No impact"));
    assert!(health_json(&world).await.is_null());
}

#[tokio::test(start_paused = true)]
async fn scaling_a_service_that_is_down_to_zero_is_not_reported_as_no_impact() {
    let world = world_with_outage();
    world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
    world.call("UpdateService", json!({"cluster": "prod", "service": "api", "desiredCount": 0}));
    world.skip(Duration::from_secs(10)).await;
    world.run("status").await.exits(0).says("Scaled to 0: no task of prod/api is serving");
}
