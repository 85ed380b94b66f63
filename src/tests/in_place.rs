//! New values under the same names.

use std::collections::BTreeSet;

use serde_json::json;

use super::waves::fleet;
use super::world::World;
use crate::sim::ExternalEvent;

pub fn in_place(world: &World, value: &str) -> String {
    format!(
        "run --service prod/api --set DB=file:{} --in-place --soak 1s --yes",
        world.file("value", value)
    )
}

/// What the running tasks of the first service read from `/old/db`. Those from before read nothing.
pub fn in_tasks(world: &World) -> BTreeSet<String> {
    world.account(|it| {
        it.services[0]
            .tasks
            .iter()
            .filter(|it| it.stop.is_none())
            .filter_map(|it| it.values.first().cloned())
            .collect()
    })
}

#[tokio::test(start_paused = true)]
async fn it_keeps_the_name_and_its_rollback_restores_the_value_before_it_redeploys() {
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}}), &json!({}));
    let (before, old) = (world.snapshot(), world.value("/old/db").unwrap());
    world
        .run(&format!("{} --delete-old", in_place(&world, "fresh")))
        .await
        .exits(0)
        .says("every task that starts gets the new value");
    assert_eq!((world.names().len(), in_tasks(&world)), (3, ["fresh".into()].into()));
    assert_eq!(
        world.snapshot().parameters["/old/db"]["settings"],
        before.parameters["/old/db"]["settings"]
    );

    world.tap.wiring().calls.clear();
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(
        world.aws_writes(),
        ["PutParameter", "PutParameter", "UpdateService", "DeregisterTaskDefinition"]
    );
    let mut after = world.snapshot();
    assert_eq!(
        (after.take_trash(), after, in_tasks(&world)),
        (vec![json!("fresh")], before, [old].into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_restores_the_value_even_if_it_stops_and_going_on_deploys_afresh() {
    let crash = json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}, "trouble_everywhere": true}});
    let world = World::small_with(&json!({}), &crash);
    let old = world.value("/old/db");
    world
        .run(&format!("{} --on-failure stop", in_place(&world, "fresh")))
        .await
        .exits(5)
        .says("has its earlier value");
    assert_eq!(
        (world.value("/old/db"), world.status().await["state"].take()),
        (old, json!("failed"))
    );

    world.account(|account| account.services[0].simulation.fault = None);
    world.run("resume --yes").await.exits(0);
    assert_eq!((world.names().len(), in_tasks(&world)), (3, ["fresh".into()].into()));
}

#[tokio::test(start_paused = true)]
async fn a_bad_value_is_not_called_undone_because_ecs_has_rolled_back() {
    let breaker = json!({"deploymentConfiguration": {"deploymentCircuitBreaker": {"enable": true, "rollback": true}}});
    let world = World::small_with(
        &json!({}),
        &json!({"ecs": breaker, "behaviour": {"trouble": {"kind": "no-image"}, "trouble_everywhere": true}}),
    );
    let old = world.value("/old/db").unwrap();
    world.on_call("PutParameter", 2, |account| account.services[0].simulation.fault = None);
    world.run(&in_place(&world, "wrong-password")).await.exits(4).says("ECS rolled back");
    assert_eq!(world.inputs("UpdateService")[1]["forceNewDeployment"], true);
    assert_eq!(in_tasks(&world), [old].into());
}

#[tokio::test(start_paused = true)]
async fn a_service_that_was_never_updated_is_redeployed_only_if_a_task_may_have_read_the_value() {
    for scales in [false, true] {
        let world = World::small();
        world.kill_after(&in_place(&world, "fresh"), "PutParameter").await;
        world.account(|account| {
            account.apply_event(ExternalEvent::Scale { to: 2 + usize::from(scales) })
        });
        world.run("rollback --yes").await.exits(0);
        assert_eq!(world.inputs("UpdateService").len(), usize::from(scales));
        assert!(!in_tasks(&world).contains("fresh"));
    }
}

#[tokio::test(start_paused = true)]
async fn other_readers_are_warned_of_and_other_changes_refused() {
    let world = fleet(1, None);
    let plan = "plan --service prod/api --set DB=generate --in-place";
    world
        .run(plan)
        .await
        .exits(0)
        .says("These get the new value of /old/db too, unwatched: prod/s02");
    world.run(&format!("{plan} --include-readers")).await.exits(0).says("wave 2: prod/s02");
    world.run(&format!("{plan} --remove URL")).await.exits(2).says("can only be given a new value");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_someone_wrote_since_is_not_overwritten() {
    let world = World::small();
    world.run(&in_place(&world, "fresh")).await.exits(0);
    world.put("/old/db", "theirs");
    world.run("rollback --yes").await.exits(0).says("someone has changed it since");
    assert_eq!(world.value("/old/db").unwrap(), "theirs");
}

#[tokio::test(start_paused = true)]
async fn a_value_is_in_effect_only_for_services_that_were_deployed_after_it() {
    let world = fleet(1, None);
    let first = format!("{} --delete-old", in_place(&world, "fresh"));
    world.run(&first).await.exits(0);
    world.run(&first).await.exits(0).says("in effect already");
    let second = first.replace("prod/api --set DB", "prod/s02 --set PGPASSWORD");
    world.run(&second).await.exits(0).says("prod/s02 is healthy");
}

#[tokio::test(start_paused = true)]
async fn tasks_from_before_the_new_value_cannot_be_adopted() {
    let world = World::small();
    world.run(&format!("{} --until create", in_place(&world, "fresh"))).await.exits(0);
    world.run("resume --yes --adopt").await.exits(3).says("nobody else has deployed");
}

#[tokio::test(start_paused = true)]
async fn no_wait_stands_between_the_look_at_a_service_and_its_update() {
    let world = World::small();
    world.run("run --service prod/api --set DB=generate --in-place --soak 0 --yes").await.exits(0);
    world.run("rollback --yes").await.exits(0);
    let calls = &world.tap.wiring().calls;
    let updates = calls.iter().enumerate().filter(|(_, it)| it.operation == "UpdateService");
    let ages = updates.map(|(index, update)| {
        let look = calls[..index].iter().rfind(|it| it.operation == "DescribeServices").unwrap();
        (update.at - look.at).as_secs()
    });
    assert_eq!(Vec::from_iter(ages), [0, 0]);
}
