//! What the tool claims and offers after others have been at work.

use super::*;
use crate::tests::code_deploy::waiting;
use crate::tests::world::{LOOK, RENAME, ROTATE};

#[tokio::test(start_paused = true)]
async fn status_reads_the_service_or_says_that_it_did_not() {
    let world = api();
    world.run(&format!("{RENAME} --until register")).await.exits(0);
    world.account(|account| ship_new_image(account, "api"));
    settle().await;
    let live = world.run("status --full").await.exits(0).says("prod/api is on api:3").all();
    assert!(!live.contains("safe to roll back") && !live.contains("its old parameters"), "{live}");

    world.account(|account| {
        account.apply_event(crate::sim::ExternalEvent::NetworkLoss { seconds: 60.0 })
    });
    for line in ["status", "status --offline"] {
        world.run(line).await.exits(0).says("AWS was not checked");
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_would_be_accepted_is_offered() {
    let world = api();
    world.run(ROTATE).await.exits(0);
    let id = world.id().await;
    assert_eq!(
        offered(&world, &id).await,
        ["review-deletion", "delete", "retain", "rollback", "abandon"]
    );

    world.account(|account| ship_new_image(account, "api"));
    settle().await;
    assert_eq!(
        offered(&world, &id).await,
        ["review-deletion", "delete", "retain", "rebase", "abandon"]
    );

    world.account(|account| deploy(account, "api", "api:1"));
    settle().await;
    assert_eq!(offered(&world, &id).await, ["rollback", "abandon"]);
    let status = world.run("status").await.exits(0).says("does not reference /new/db");
    assert!(!status.out.contains("Healthy"), "{}", status.out);
}

#[tokio::test(start_paused = true)]
async fn adopting_is_offered_only_for_a_deployment_that_has_our_references() {
    for (from_current, expected) in
        [(true, ["adopt", "rebase", "abandon"].as_slice()), (false, &["rollback", "abandon"])]
    {
        let world = api();
        world.on_call(LOOK, 2, move |account| {
            account.apply_event(crate::sim::ExternalEvent::SomeoneDeploys { from_current })
        });
        world.run(RENAME).await.exits(5);
        assert_eq!(offered(&world, &world.id().await).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_names_its_target_before_anything_else() {
    let world = api_and_worker(json!({}));
    world.run(&rotate(&world, "")).await.exits(0);
    let waiting = world.id().await;
    world
        .run("run --service prod/worker --set DB=generate --soak 0 --yes --retain-old")
        .await
        .exits(0);
    let ran = world.run("rollback --yes").await.exits(0);
    let first = ran.err.lines().next().unwrap();
    assert!([&waiting, "prod/api", "123456789012"].iter().all(|it| first.contains(it)), "{first}");
}

#[tokio::test(start_paused = true)]
async fn a_request_to_continue_that_got_no_answer_is_sent_again() {
    let world = waiting();
    let mut is_first = true;
    world.tap.wiring().forgery = Some(Box::new(move |call| {
        (call.operation == "ContinueDeployment" && std::mem::take(&mut is_first))
            .then(|| (504, json!({})))
    }));
    let ran = world.run(&format!("{RENAME} --continue reroute,termination")).await.exits(0);
    assert_eq!(
        (world.inputs("ContinueDeployment").len(), ran.err.matches("Told CodeDeploy").count()),
        (3, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn resume_refuses_a_value_for_a_variable_that_the_rotation_does_not_have() {
    let world = api();
    world.run(&format!("{ROTATE} --until create")).await.exits(0);
    let values = world.file("values.env", "DB=first-value\nDBB=second-value\n");
    world.run(&format!("resume --yes --values {values}")).await.exits(2).says("DBB");
}
