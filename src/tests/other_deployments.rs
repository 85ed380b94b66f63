//! Other people, other services and other rotations.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{LOOK, RENAME, ROTATE, World};
use crate::sim::{Account, ExternalEvent, IncidentCounters};

fn deploys(from_current: bool) -> impl Fn(&mut Account) {
    move |account| account.apply_event(ExternalEvent::SomeoneDeploys { from_current })
}

#[tokio::test(start_paused = true)]
async fn a_reader_is_found_on_a_later_page_and_when_it_appears_at_the_last_moment() {
    let mut services: Vec<_> =
        (0..120).map(|n| json!({"cluster": "prod", "name": format!("s{n:03}")})).collect();
    services[119]["secrets"] = json!({"X": "/old/key"});
    let world = World::small_with(&json!({"services": services}), &json!({}));
    world.on_call("GetParameterHistory", 1, |account| {
        let input = json!({"cluster": "prod", "serviceName": "late", "taskDefinition": "api:1", "desiredCount": 0});
        account.call("CreateService", &input).unwrap();
    });
    world.run(&format!("{RENAME} --delete-old")).await.exits(3).says("prod/s119").says("prod/late");
    assert_eq!((world.names().len(), world.tally()), (6, IncidentCounters::default()));
}

#[tokio::test(start_paused = true)]
async fn the_services_own_service_connect_reference_is_retained() {
    let logging = json!({"logDriver": "splunk", "secretOptions": [{"name": "token", "valueFrom": "/old/url"}]});
    let world = World::small_with(
        &json!({}),
        &json!({"ecs": {"serviceConnectConfiguration": {"logConfiguration": logging}}}),
    );
    world.run(&format!("{RENAME} --delete-old")).await.exits(0).says("Service Connect");
    assert_eq!(world.names(), ["/new/db", "/new/key", "/new/url", "/old/url"]);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_someone_takes_first_is_neither_overwritten_nor_removed() {
    let world = World::small();
    world.on_call("PutParameter", 2, |account| {
        account
            .call("PutParameter", &json!({"Name": "/new/key", "Value": "theirs", "Type": "String"}))
            .unwrap();
    });
    world.run(RENAME).await.exits(4).says("the name is taken");
    assert_eq!(world.names(), ["/new/key", "/old/db", "/old/key", "/old/url"]);
    assert_eq!(world.value("/new/key").unwrap(), "theirs");
}

#[tokio::test(start_paused = true)]
async fn after_a_kill_a_namesake_is_not_mistaken_for_ours() {
    let world = World::small();
    world.tap.wiring().mishap = Some((3, super::fault_injector::InjectedFault::KilledBefore));
    assert_eq!(world.run(RENAME).await.exit, None);
    world.put("/new/db", "theirs");
    world.run("resume --yes").await.says("omeone else has made /new/db");
    assert_eq!(world.value("/new/db").unwrap(), "theirs");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_changed_after_it_was_copied_is_never_lost() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.put("/old/db", "newer");
    world.put("/new/url", "edited");
    sleep(Duration::from_secs(1)).await;
    let url = world.value("/old/url").unwrap();
    world.run("resume --yes --delete-old").await.exits(3).says("/old/db: its value has changed");
    assert_eq!(world.snapshot().take_trash(), [json!(url)]);

    world.run("rollback --yes --allow-stale").await.exits(0);
    assert_eq!(
        (world.value("/old/db").unwrap(), world.value("/old/url").unwrap()),
        ("newer".into(), url)
    );
    assert!(world.snapshot().take_trash().contains(&json!("edited")));
}

#[tokio::test(start_paused = true)]
async fn step_five_looks_again_at_health_and_at_the_new_parameters() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.account(|account| {
        let now = account.now;
        account.services[0].tasks.last_mut().unwrap().stop(
            "EssentialContainerExited",
            "Essential container in task exited",
            now,
        );
    });
    world.run("resume --yes --delete-old").await.exits(3).says("is no longer healthy");

    sleep(Duration::from_mins(6)).await;
    world.call("DeleteParameter", json!({"Name": "/new/key"}));
    sleep(Duration::from_secs(1)).await;
    world.run("resume --yes --delete-old").await.exits(3).says("a new parameter is gone: /new/key");
    assert!(!world.aws_writes().contains(&"DeleteParameters".into()));
}

#[tokio::test(start_paused = true)]
async fn a_deployment_that_comes_before_step_three_is_not_deployed_over() {
    let world = World::small();
    world.on_call("RegisterTaskDefinition", 1, deploys(false));
    world.run(RENAME).await.exits(5).says("someone else deployed api:2");
    assert_eq!(world.inputs("UpdateService"), [Value::Null; 0]);
    world.run("resume --adopt --yes").await.exits(3).says("does not name /new/db");
    world.run("rollback --yes").await.exits(0);
    assert_eq!((world.snapshot().deployed, world.names().len()), (vec!["api:2".into()], 3));
}

#[tokio::test(start_paused = true)]
async fn a_deployment_in_progress_refuses_the_plan() {
    let world = World::small();
    world.account(deploys(false));
    world.run(RENAME).await.exits(3).says("is in progress");
}

#[tokio::test(start_paused = true)]
async fn a_deployment_from_the_old_names_is_left_alone_by_the_rollback() {
    let world = World::small_with(&json!({"timing": {"stop": 20}}), &json!({}));
    world.on_call(LOOK, 3, deploys(false));
    world.run(RENAME).await.exits(5).says("someone else deployed");
    world.run("rollback --yes").await.exits(0).says("Left prod/api alone");
    assert_eq!(
        (world.inputs("UpdateService").len(), &world.snapshot().deployed[0]),
        (1, &"api:3".into())
    );
    assert_eq!((world.names().len(), world.tally()), (3, IncidentCounters::default()));
}

#[tokio::test(start_paused = true)]
async fn a_deployment_with_our_names_can_be_adopted_but_never_undone() {
    let world = World::small();
    world.on_call(LOOK, 2, deploys(true));
    world.run(RENAME).await.exits(5).says("--adopt");
    world.run("rollback --yes").await.exits(3).says("their work is never undone");
    world.run("resume --yes --forward").await.exits(5);
    world
        .run("resume --adopt --yes --delete-old")
        .await
        .exits(0)
        .says("Adopted the deployment of api:3");
    world.on_latest("rollback --yes").await.exits(3);
    world.on_latest("rollback --to delete --yes").await.exits(0);
    assert_eq!(
        (world.inputs("UpdateService").len(), world.snapshot().deployed, world.names().len()),
        (1, vec!["api:3".into()], 6)
    );
}

#[tokio::test(start_paused = true)]
async fn the_deletion_can_follow_a_later_deployment_unless_that_has_the_old_names() {
    for (from_current, exit, words, parameters) in
        [(true, 0, "deployed again since", 3), (false, 3, "does not reference /new/db", 6)]
    {
        let world = World::small();
        world.run(RENAME).await.exits(0);
        world.account(deploys(from_current));
        sleep(Duration::from_hours(24 * 7)).await;
        world.run("resume --yes --delete-old").await.exits(exit).says(words);
        assert_eq!(world.names().len(), parameters);
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_rotation_has_to_be_rolled_back_first() {
    let world = World::small();
    let before = world.snapshot();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let first = world.id().await;
    world
        .run("run --service prod/api --rename /new/=/newer/ --soak 0 --yes --delete-old")
        .await
        .exits(0);
    let second = world.id().await;
    // The second rollback then has to put a stand-in in place of the first rotation's revision.
    world.call("DeregisterTaskDefinition", json!({"taskDefinition": "api:2"}));

    world
        .run(&format!("rollback --yes {first}"))
        .await
        .exits(3)
        .says(&format!("Roll back {second} first"));
    world.run(&format!("rollback --yes {second}")).await.exits(0);
    world.run(&format!("rollback --yes {first}")).await.exits(0);
    let after = world.snapshot();
    assert_eq!(
        (after.parameters, after.deployed, world.tally()),
        (before.parameters, before.deployed, IncidentCounters::default())
    );
}

#[tokio::test(start_paused = true)]
async fn a_rollback_to_a_revision_that_cannot_start_is_refused() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.call("DeleteParameter", json!({"Name": "/old/key"}));
    sleep(Duration::from_secs(1)).await;
    world.run("rollback --yes").await.exits(3).says("it names what does not exist: /old/key");
    assert_eq!(world.snapshot().deployed, ["api:2"]);
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_rotation_holds_its_service_until_it_is_abandoned() {
    let world = World::small();
    world.kill_at(ROTATE, "RegisterTaskDefinition", 1).await;
    let (id, other) =
        (world.id().await, "run --service prod/api --set URL=generate --soak 0 --yes");
    world
        .run(other)
        .await
        .exits(3)
        .says(&format!("prod/api is held by rotation {id}"))
        .says("ops@laptop");

    let before = world.snapshot();
    world.account(|account| account.apply_event(ExternalEvent::NetworkLoss { seconds: 2.0 }));
    world.run("abandon").await.exits(0).says("new /new/db").says("old /old/url");
    assert_eq!(world.snapshot(), before);
    world.skip(std::time::Duration::from_secs(2)).await;
    world.on_latest("resume --yes").await.exits(3);
    // Awaiting deletion blocks nothing either.
    world.run(other).await.exits(0);
    world.run(other).await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_second_process_is_told_who_holds_the_rotation() {
    let world = World::small();
    let second = async {
        sleep(Duration::from_secs(3)).await;
        assert_eq!(world.status().await["state"], "running");
        for command in ["resume --yes", "rollback --yes", "abandon"] {
            world.run(command).await.exits(3).says("is held by ops@laptop (process 1)");
        }
    };
    tokio::join!(world.run(RENAME), second).0.exits(0);
}

async fn replace(world: &World, name: &str, value: &str) {
    world.call("DeleteParameter", json!({"Name": name}));
    world.put(name, value);
    sleep(Duration::from_secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_namesake_at_the_same_version_is_not_taken_for_the_parameter_it_replaced() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    replace(&world, "/old/db", "a-newer-value").await;
    world.run("resume --yes --delete-old").await.exits(3).says("/old/db: its value has changed");

    replace(&world, "/new/key", "CHANGE_ME").await;
    world.run("rollback --yes").await.exits(3).says("/old/key cannot be brought back");
    assert_eq!(world.value("/old/key"), None);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_onto_an_older_value_has_to_be_allowed() {
    for flag in ["", "--delete-old"] {
        let world = World::small();
        let before = world.snapshot();
        world.run(&format!("{RENAME} {flag}")).await.exits(0);
        world.put("/new/db", "rotated-since");
        world.on_latest("rollback --yes").await.exits(3).says("changed since the rename: /new/db");
        assert_eq!(world.snapshot().deployed, ["api:2"]);
        world.on_latest("rollback --yes --allow-stale").await.exits(0);
        let mut after = world.snapshot();
        assert_eq!((after.take_trash(), after), (vec![json!("rotated-since")], before));
    }
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_another_service_has_taken_up_is_not_deregistered() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.call(
        "CreateService",
        json!({"cluster": "prod", "serviceName": "twin", "taskDefinition": "api"}),
    );
    world.run("rollback --yes").await.exits(6).says("api:2 is not deregistered");
    let after = world.snapshot();
    assert!(after.deployed == ["api:1"] && after.active_revisions.contains("api:2"));
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_lost_our_tags_is_still_deregistered() {
    let world = World::small();
    let before = world.snapshot();
    world.run(RENAME).await.exits(0);
    world
        .account(|account| account.resources.revisions.values_mut().for_each(|it| it.tags.clear()));
    world.run("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_revert_is_not_deployed_over_unasked() {
    let world = World::small();
    world.on_call(LOOK, 2, |account| {
        let revert = json!({"cluster": "prod", "service": "api", "taskDefinition": "api:1"});
        account.call("UpdateService", &revert).unwrap();
    });
    world.run(RENAME).await.exits(5).says("someone else deployed");
    sleep(Duration::from_secs(30)).await;
    world.run("resume --yes").await.exits(3);
    assert_eq!(world.snapshot().deployed, ["api:1"]);
    world.run("resume --yes --forward").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_update_looks_again_before_it_is_sent_again() {
    let world = World::small();
    world.on_call("UpdateService", 1, |account| {
        account.apply_event(ExternalEvent::Throttling { seconds: 1.0 });
        account.apply_event(ExternalEvent::SomeoneDeploys { from_current: false });
    });
    world.run(RENAME).await.exits(5).says("someone else deployed");
    assert_eq!(world.inputs("UpdateService").len(), 1);
}
