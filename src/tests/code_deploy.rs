//! Services that CodeDeploy controls.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::fault_injector::InjectedFault;
use super::in_place::{in_place, in_tasks};
use super::world::{RENAME, World};
use crate::sim::{ExternalEvent, IncidentCounters, merge};

/// A call that only the watch of such a service makes.
const LOOK: &str = "GetDeploymentTarget";

pub fn deployed_with(more: &Value) -> World {
    let mut service =
        json!({"ecs": {"deploymentController": {"type": "CODE_DEPLOY"}}, "balanced": true});
    merge(&mut service, more);
    World::small_with(&json!({}), &service)
}

/// For an hour before traffic moves, and for another before the old task set ends.
pub fn waiting() -> World {
    deployed_with(&json!({"group": {"blueGreenDeploymentConfiguration": {
        "deploymentReadyOption": {"actionOnTimeout": "STOP_DEPLOYMENT", "waitTimeInMinutes": 60},
        "terminateBlueInstancesOnDeploymentSuccess": {"terminationWaitTimeInMinutes": 60},
    }}}))
}

/// Of every deployment, the one from before and rollbacks included.
fn app_specs(world: &World) -> Vec<String> {
    world.account(|it| {
        it.services[0]
            .deployment_group
            .iter()
            .flat_map(|it| &it.deployments)
            .map(|run| run.app_spec.clone())
            .collect()
    })
}

#[tokio::test(start_paused = true)]
async fn only_the_revision_changes_in_the_app_spec_and_a_finished_deployment_is_undone_by_another()
{
    let world = deployed_with(&json!({"app_spec_hooks": ["AfterInstall", "BeforeAllowTraffic"]}));
    let before = world.snapshot();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0).says("BeforeAllowTraffic");
    world.on_latest("rollback --yes").await.exits(0);

    let [first, ours, back] = &app_specs(&world)[..] else { panic!("{:?}", app_specs(&world)) };
    assert_eq!((ours, back), (&first.replace("api:1", "api:2"), first));
    assert!(world.aws_writes().iter().all(|it| it != "UpdateService" && it != "StopDeployment"));
    assert_eq!((world.snapshot(), world.tally()), (before, IncidentCounters::default()));
}

#[tokio::test(start_paused = true)]
async fn a_deployment_under_way_is_undone_by_stopping_it_at_any_stage() {
    for (flags, looks) in [("", 2), ("", 30), ("--continue reroute", 30)] {
        let world = waiting();
        let before = world.snapshot();
        world.kill_at(&format!("{RENAME} {flags}"), LOOK, looks).await;
        world.on_latest("rollback --yes").await.exits(0);
        assert_eq!(world.inputs("CreateDeployment").len(), 1);
        assert_eq!(world.inputs("StopDeployment")[0]["autoRollbackEnabled"], true);
        assert_eq!((world.snapshot(), world.tally()), (before, IncidentCounters::default()));
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_stopped_even_if_the_old_revision_has_been_deregistered() {
    let world = waiting();
    world.kill_at(RENAME, LOOK, 30).await;
    world.call("DeregisterTaskDefinition", json!({"taskDefinition": "api:1"}));
    sleep(Duration::from_secs(10)).await;
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.inputs("StopDeployment").len(), 1);
    assert_eq!(world.snapshot().deployed, ["api:1"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_continued_only_when_asked_and_the_old_secrets_outlast_the_old_task_set() {
    let world = waiting();
    world.kill_at(&format!("{RENAME} --delete-old"), LOOK, 100).await;
    assert!(world.inputs("ContinueDeployment").is_empty());

    world.kill_at("resume --yes --delete-old --continue reroute", LOOK, 200).await;
    assert_eq!(world.snapshot().deployed, ["api:2", "api:1"]);
    assert_eq!(world.names().len(), 6);
    world.run("readers /old/db").await.says("prod/api");

    world
        .run("resume --yes --delete-old --continue termination")
        .await
        .exits(0)
        .says("Told CodeDeploy");
    assert_eq!((world.names().len(), world.tally()), (3, IncidentCounters::default()));
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_starts_no_second_deployment() {
    let clean = deployed_with(&json!({}));
    clean.run(RENAME).await.exits(0);
    let index = clean.tap.wiring().writes.iter().position(|it| it == "CreateDeployment").unwrap();
    for mishap in [InjectedFault::ReplyLost, InjectedFault::RequestLost, InjectedFault::LandsLate] {
        let world = deployed_with(&json!({}));
        world.tap.wiring().mishap = Some((index, mishap));
        world.run(RENAME).await.exits(0);
        assert_eq!(app_specs(&world).len(), 2, "{mishap:?}");
    }

    // By the time that anyone looks, it has even finished.
    let world = deployed_with(&json!({}));
    world.kill_after(RENAME, "CreateDeployment").await;
    sleep(Duration::from_secs(60)).await;
    world.run("resume --yes").await.exits(0);
    assert_eq!(app_specs(&world).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_deployment_is_neither_stopped_nor_deployed_over() {
    let world = waiting();
    world.run(&format!("{RENAME} --until register")).await.exits(0);
    world.account(|it| it.apply_event(ExternalEvent::SomeoneDeploys { from_current: true }));
    sleep(Duration::from_secs(1)).await;
    world.run("resume --yes").await.exits(5).says("someone else");
    world.on_latest("rollback --yes").await.exits(0);
    assert!(world.aws_writes().iter().all(|it| !it.ends_with("Deployment")));
}

#[tokio::test(start_paused = true)]
async fn tasks_that_crash_fail_the_watch_although_code_deploy_would_wait_an_hour() {
    let world = deployed_with(&json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.1}}}));
    let before = world.snapshot();
    world.run(RENAME).await.exits(4).says("crashed");
    assert_eq!((world.snapshot(), world.inputs("StopDeployment").len()), (before, 1));
}

#[tokio::test(start_paused = true)]
async fn a_value_in_place_reaches_every_task_and_so_does_its_undo() {
    let world = deployed_with(&json!({}));
    let earlier = world.value("/old/db").unwrap();
    world.run(&in_place(&world, "fresh")).await.exits(0);
    assert_eq!(in_tasks(&world), ["fresh".into()].into());
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(in_tasks(&world), [earlier].into());
}

#[tokio::test(start_paused = true)]
async fn a_service_without_a_group_or_with_an_external_controller_is_refused() {
    let (groupless, external) = (
        deployed_with(&json!({})),
        deployed_with(&json!({"ecs": {"deploymentController": {"type": "EXTERNAL"}}})),
    );
    groupless.account(|it| it.services[0].deployment_group = None);
    for (world, why) in [
        (groupless, "no CodeDeploy deployment group"),
        (external, "another system makes its task sets"),
    ] {
        world.run(RENAME).await.exits(3).says(why);
        assert_eq!(world.aws_writes(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_audit_does_not_advise_a_redeployment_that_ecs_would_refuse() {
    let world = deployed_with(&json!({}));
    world.put("/old/db", "newer");
    sleep(Duration::from_secs(1)).await;
    assert!(
        !world
            .run("audit")
            .await
            .exits(3)
            .says("aws deploy create-deployment")
            .all()
            .contains("force-new")
    );
}

#[tokio::test(start_paused = true)]
async fn a_check_that_fails_is_heard_while_the_old_task_set_is_still_there() {
    let world = waiting();
    world
        .run(&format!("{RENAME} --check false --continue reroute,termination --on-failure stop"))
        .await
        .exits(5)
        .says("a check failed");
    assert_eq!((world.snapshot().deployed.len(), world.inputs("ContinueDeployment").len()), (2, 1));
}
