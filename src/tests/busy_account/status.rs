//! Tests the status and the next steps that are shown after someone else has changed the account.

use super::*;
use crate::sim::ExternalEvent;
use crate::tests::code_deploy::code_deploy_world_with_waits;
use crate::tests::world::{RENAME, ROTATE, WATCH_POLL};

/// Returns the `action` of each next step that `status` offers for a rotation.
async fn offered_actions(world: &World, id: &str) -> Vec<String> {
    let status = world.run(&format!("status {id} --json")).await.exits(0).json();
    let next_steps = status["next"].as_array().unwrap();
    next_steps.iter().map(|step| step["action"].as_str().unwrap_or_default().into()).collect()
}

#[tokio::test(start_paused = true)]
async fn status_checks_the_service_in_aws_or_says_that_it_did_not() {
    let world = world_with_api();
    world.run(&format!("{RENAME} --until register")).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    wait_for_aws().await;
    let status = world.run("status --full").await.exits(0).says("prod/api is on api:3").combined();
    // The journal alone would suggest that the service is unchanged, and that all is well.
    assert!(!status.contains("not changed by this rotation"), "{status}");
    assert!(!status.contains("It is safe to quit"), "{status}");

    world.account(|account| account.apply_event(ExternalEvent::NetworkLoss { seconds: 60.0 }));
    for command in ["status", "status --offline"] {
        world.run(command).await.exits(0).says("last known state");
    }
}

#[tokio::test(start_paused = true)]
async fn status_offers_only_next_steps_that_would_be_accepted() {
    let world = world_with_api();
    world.run(ROTATE).await.exits(0);
    let id = world.id().await;
    assert_eq!(
        offered_actions(&world, &id).await,
        ["review-deletion", "delete", "retain", "rollback", "abandon"]
    );

    world.account(|account| ship_new_image(account, "api"));
    wait_for_aws().await;
    assert_eq!(
        offered_actions(&world, &id).await,
        ["review-deletion", "delete", "retain", "rebase", "abandon"]
    );

    world.account(|account| deploy(account, "api", "api:1"));
    wait_for_aws().await;
    assert_eq!(offered_actions(&world, &id).await, ["rollback", "abandon"]);
    let status = world.run("status").await.exits(0).says("does not reference /new/db");
    assert!(!status.stdout.contains("Healthy"), "{}", status.stdout);
}

#[tokio::test(start_paused = true)]
async fn adopting_is_offered_only_for_a_deployment_that_uses_the_new_secrets() {
    for (from_current, expected_actions) in
        [(true, ["adopt", "rebase", "abandon"].as_slice()), (false, &["rollback", "abandon"])]
    {
        let world = world_with_api();
        world.on_call(WATCH_POLL, 2, move |account| {
            account.apply_event(ExternalEvent::SomeoneDeploys { from_current })
        });
        world.run(RENAME).await.exits(5);
        assert_eq!(offered_actions(&world, &world.id().await).await, expected_actions);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_first_prints_its_rotation_service_and_account() {
    let world = world_with_api_and_worker(json!({}));
    world.run(&rotate_command(&world, "")).await.exits(0);
    let unfinished_id = world.id().await;
    let rotate_worker = "run --service prod/worker --set DB=generate --soak 0 --yes --retain-old";
    world.run(rotate_worker).await.exits(0);

    let output = world.run("rollback --yes").await.exits(0);
    let first_line = output.stderr.lines().next().unwrap();
    for expected in [&unfinished_id, "prod/api", "123456789012"] {
        assert!(first_line.contains(expected), "{first_line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_to_continue_a_code_deploy_deployment_is_retried_after_a_timeout() {
    let world = code_deploy_world_with_waits();
    let mut has_timed_out = false;
    world.injector.state().fake_response = Some(Box::new(move |call| {
        if call.operation != "ContinueDeployment" || has_timed_out {
            return None;
        }
        has_timed_out = true;
        Some((504, json!({})))
    }));
    let output = world.run(&format!("{RENAME} --continue reroute,termination")).await.exits(0);
    assert_eq!(world.inputs("ContinueDeployment").len(), 3);
    assert_eq!(output.stderr.matches("Told CodeDeploy").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn resume_refuses_a_value_for_a_variable_that_the_rotation_does_not_have() {
    let world = world_with_api();
    world.run(&format!("{ROTATE} --until create")).await.exits(0);
    let values = world.file("values.env", "DB=first-value\nDBB=second-value\n");
    world.run(&format!("resume --yes --values {values}")).await.exits(2).says("DBB");
}
