//! Tests in-place rotations, which write new values under the existing names.

use std::time::Duration;

use std::collections::BTreeSet;

use serde_json::json;

use super::waves::world_with_readers;
use super::world::World;
use crate::sim::ExternalEvent;

/// Returns the command that sets `DB` of `prod/api` to `value` in place.
pub fn in_place_command(world: &World, value: &str) -> String {
    let path = world.file("value", value);
    format!("run --service prod/api --set DB=file:{path} --in-place --soak 1s --yes")
}

/// Returns the values of `DB` that the first service's running tasks read when they started.
///
/// Tasks that were already running when the test began have no recorded value.
pub fn values_in_running_tasks(world: &World) -> BTreeSet<String> {
    world.account(|account| {
        let running_tasks = account.services[0].tasks.iter().filter(|task| task.stop.is_none());
        running_tasks.filter_map(|task| task.values.first().cloned()).collect()
    })
}

#[tokio::test(start_paused = true)]
async fn the_name_is_kept_and_a_rollback_restores_the_value_before_it_redeploys() {
    let account = json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}});
    let world = World::small_with(&account, &json!({}));
    let before = world.snapshot();
    let old_value = world.value("/old/db").unwrap();
    let command = format!("{} --delete-old", in_place_command(&world, "fresh"));
    world.run(&command).await.exits(0).says("every task that starts gets the new value");
    assert_eq!(world.parameter_names().len(), 3);
    assert_eq!(values_in_running_tasks(&world), ["fresh".into()].into());
    assert_eq!(
        world.snapshot().parameters["/old/db"]["settings"],
        before.parameters["/old/db"]["settings"]
    );

    world.injector.state().calls.clear();
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(
        world.aws_writes(),
        ["PutParameter", "PutParameter", "UpdateService", "DeregisterTaskDefinition"]
    );
    let mut after = world.snapshot();
    assert_eq!(after.take_trash(), [json!("fresh")]);
    assert_eq!(after, before);
    assert_eq!(values_in_running_tasks(&world), [old_value].into());
}

#[tokio::test(start_paused = true)]
async fn a_failure_restores_the_value_even_without_a_rollback_and_resuming_deploys_again() {
    let behaviour = json!({"trouble": {"kind": "crash", "after": 0.2}, "trouble_everywhere": true});
    let world = World::small_with(&json!({}), &json!({"behaviour": behaviour}));
    let old_value = world.value("/old/db");
    let command = format!("{} --on-failure stop", in_place_command(&world, "fresh"));
    world.run(&command).await.exits(5).says("has its previous value");
    assert_eq!(world.value("/old/db"), old_value);
    assert_eq!(world.status().await["state"], "failed");

    world.account(|account| account.services[0].simulation.fault = None);
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.parameter_names().len(), 3);
    assert_eq!(values_in_running_tasks(&world), ["fresh".into()].into());
}

#[tokio::test(start_paused = true)]
async fn the_service_is_redeployed_with_the_old_value_even_if_ecs_has_already_rolled_back() {
    let circuit_breaker = json!({"enable": true, "rollback": true});
    let service = json!({
        "ecs": {"deploymentConfiguration": {"deploymentCircuitBreaker": circuit_breaker}},
        "behaviour": {"trouble": {"kind": "no-image"}, "trouble_everywhere": true},
    });
    let world = World::small_with(&json!({}), &service);
    let old_value = world.value("/old/db").unwrap();
    world.on_call("PutParameter", 2, |account| account.services[0].simulation.fault = None);
    world.run(&in_place_command(&world, "wrong-password")).await.exits(4).says("ECS rolled back");
    assert_eq!(world.inputs("UpdateService")[1]["forceNewDeployment"], true);
    assert_eq!(values_in_running_tasks(&world), [old_value].into());
}

#[tokio::test(start_paused = true)]
async fn a_service_that_was_never_updated_is_redeployed_only_if_a_task_may_have_read_the_value() {
    // The service has two tasks, so only scaling to three starts a task.
    for (desired_count, expected_deployments) in [(2, 0), (3, 1)] {
        let world = World::small();
        world.kill_after(&in_place_command(&world, "fresh"), "PutParameter").await;
        world.account(|account| account.apply_event(ExternalEvent::Scale { to: desired_count }));
        world.run("rollback --yes").await.exits(0);
        assert_eq!(world.inputs("UpdateService").len(), expected_deployments);
        assert!(!values_in_running_tasks(&world).contains("fresh"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_plan_warns_about_other_readers_and_refuses_other_kinds_of_change() {
    let world = world_with_readers(1, None);
    let plan = "plan --service prod/api --set DB=generate --in-place";
    let warning = "These also get the new value of /old/db, but are not watched: prod/s02";
    world.run(plan).await.exits(0).says(warning);
    world.run(&format!("{plan} --include-readers")).await.exits(0).says("wave 2: prod/s02");
    let refusal = world.run(&format!("{plan} --remove URL")).await;
    refusal.exits(2).says("can only give variables new values");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_does_not_overwrite_a_value_that_someone_else_wrote_later() {
    let world = World::small();
    world.run(&in_place_command(&world, "fresh")).await.exits(0);
    world.put("/old/db", "theirs");
    world.run("rollback --yes").await.exits(0).says("someone else has changed it");
    assert_eq!(world.value("/old/db").unwrap(), "theirs");
}

#[tokio::test(start_paused = true)]
async fn a_value_counts_as_applied_only_for_services_that_were_deployed_after_it_was_written() {
    let world = world_with_readers(1, None);
    let rotate_api = format!("{} --delete-old", in_place_command(&world, "fresh"));
    world.run(&rotate_api).await.exits(0);
    world.run(&rotate_api).await.exits(0).says("already applied");
    let rotate_other = rotate_api.replace("prod/api --set DB", "prod/s02 --set PGPASSWORD");
    world.run(&rotate_other).await.exits(0).says("prod/s02 is healthy");
}

#[tokio::test(start_paused = true)]
async fn tasks_that_started_before_the_new_value_cannot_be_adopted() {
    let world = World::small();
    world.run(&format!("{} --until create", in_place_command(&world, "fresh"))).await.exits(0);
    world.run("resume --yes --adopt").await.exits(3).says("nobody else has deployed");
}

#[tokio::test(start_paused = true)]
async fn a_service_is_checked_immediately_before_each_update() {
    let world = World::small();
    world.run("run --service prod/api --set DB=generate --in-place --soak 0 --yes").await.exits(0);
    world.run("rollback --yes").await.exits(0);

    let calls = &world.injector.state().calls;
    let mut seconds_since_check = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        if call.operation == "UpdateService" {
            let mut earlier_calls = calls[..index].iter();
            let check = earlier_calls.rfind(|call| call.operation == "DescribeServices").unwrap();
            seconds_since_check.push((call.at - check.at).as_secs());
        }
    }
    assert_eq!(seconds_since_check, [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_undo_does_not_end_while_a_later_rotation_has_written_the_secret() {
    let worker =
        json!({"cluster": "prod", "name": "worker", "desired": 1, "secrets": {"DB": "/old/db"}});
    let world = World::small_with(&json!({"services": [worker]}), &json!({}));
    let rotate =
        |service| format!("run --service {service} --set DB=generate --in-place --soak 1s --yes");
    world.run(&rotate("prod/api")).await.exits(0);
    let first = world.id().await;
    world
        .on_call("PutParameter", 1, |account| account.outages.network_until = account.now + 60_000);
    world.run(&format!("rollback {first} --yes")).await.exits(5);
    tokio::time::sleep(Duration::from_secs(60)).await;
    world.run(&rotate("prod/worker")).await.exits(0);
    let later_value = world.value("/old/db");

    let output = world.run(&format!("resume {first} --forward --yes")).await;
    assert_eq!(world.value("/old/db"), later_value, "{}", output.combined());
    output.exits(5).says("the later rotation");
}
