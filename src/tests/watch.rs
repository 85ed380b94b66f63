//! The watch, beyond what the drills show.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{LOOK, RENAME, RunOutput, World};
use crate::sim::{ExternalEvent, IncidentCounters};

fn verdict(ran: &RunOutput) -> Value {
    ran.events().into_iter().find(|event| event["event"] == "verdict").unwrap()
}

fn millis(event: &Value) -> i64 {
    event["at"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond()
}

fn guarded() -> Value {
    let alarms = json!({"enable": true, "rollback": true, "alarmNames": ["5xx"]});
    json!({"balanced": true, "ecs": {"deploymentConfiguration": {"alarms": alarms, "bakeTimeInMinutes": 0}}})
}

#[tokio::test(start_paused = true)]
async fn each_optional_permission_gives_unknown_and_the_rotation_still_works() {
    for (action, unknown) in [
        ("", None),
        ("elasticloadbalancing:DescribeTargetHealth", Some("targets")),
        ("cloudwatch:DescribeAlarms", Some("alarms")),
        ("elasticloadbalancing:DescribeTargetGroupAttributes", None),
        ("ecs:DescribeServiceDeployments", None),
        ("ssm:GetParameterHistory", None),
    ] {
        let world = World::small_with(&json!({}), &guarded());
        world.deny(action);
        let ran = world.run(&format!("{RENAME} --delete-old --json")).await.exits(0);
        assert_eq!(ran.out.contains("stage unknown"), action == "ecs:DescribeServiceDeployments");
        let evidence = world.status().await["services"][0]["evidence"].take();
        let not_passed =
            evidence.as_array().unwrap().iter().filter(|item| item["result"] != "passed");
        let expected = unknown.map(|topic| json!({"topic": topic, "result": "unknown", "detail": format!("denied {action}")}));
        assert_eq!(Vec::from_iter(not_passed.cloned()), Vec::from_iter(expected), "{action}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_optional_permissions_a_failure_is_still_caught_and_explained() {
    for (trouble, action, word, says) in [
        (
            json!({"kind": "crash", "after": 0.2}),
            "logs:GetLogEvents",
            "crash-loop",
            "unknown: you are denied logs:GetLogEvents",
        ),
        (
            json!({"kind": "unhealthy-target"}),
            "elasticloadbalancing:DescribeTargetHealth",
            "unhealthy-targets",
            "health check fails",
        ),
        (
            json!({"kind": "raises-alarm", "after": 0.2}),
            "cloudwatch:DescribeAlarms",
            "rolled-back",
            "alarm detected",
        ),
    ] {
        let mut service = guarded();
        service["behaviour"]["trouble"] = trouble;
        let world = World::small_with(&json!({"timing": {"drain": 3}}), &service);
        world.deny(action);
        assert_eq!(
            verdict(&world.run(&format!("{RENAME} --json")).await.exits(4).says(says))["verdict"],
            word
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_classic_load_balancer_has_no_rollout_state_and_unknown_targets() {
    let world = World::small_with(
        &json!({}),
        &json!({"ecs": {"loadBalancers": [{"loadBalancerName": "classic"}]}}),
    );
    world
        .run(&format!("{RENAME} --delete-old"))
        .await
        .exits(0)
        .says("unknown: targets (behind a Classic Load Balancer)");
}

/// The clock is virtual, so this checks the polling schedule, not the speed of the machine.
#[tokio::test(start_paused = true)]
async fn the_schedule_gives_a_verdict_within_a_second_on_a_quarter_of_the_quotas() {
    for (tasks, stop) in [(1, 2.0), (10, 2.3), (100, 2.0), (100, 2.3), (100, 2.6), (100, 2.9)] {
        let timing = json!({"start": 6, "health_check": 4, "drain": 6, "stop": stop});
        let world = World::small_with(
            &json!({"timing": timing}),
            &json!({"desired": tasks, "balanced": true}),
        );
        world.tap.wiring().latency = Duration::from_millis(50);
        let ran = world
            .run("run --service prod/api --rename /old/=/new/ --soak 0 --yes --json")
            .await
            .exits(0);
        let delay = millis(&verdict(&ran))
            - world.account(|account| account.services[0].primary().stage_since);
        assert!((0..1000).contains(&delay), "{tasks} tasks: the verdict came after {delay} ms");

        let wiring = world.tap.wiring();
        let watching: Vec<_> =
            wiring.calls.iter().skip_while(|call| call.operation != "UpdateService").collect();
        let seconds = (watching.last().unwrap().at - watching[0].at).as_secs_f64();
        for bucket in [
            &["ListTasks", "DescribeTasks"][..],
            &["DescribeServices"],
            &["DescribeServiceDeployments"],
        ] {
            let rate =
                watching.iter().filter(|call| bucket.contains(&call.operation.as_str())).count()
                    as f64
                    / seconds;
            assert!(rate < 20.0 / 4.0, "{tasks} tasks: {rate:.2} calls a second to {bucket:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn tasks_that_cannot_start_are_diagnosed_at_the_first_and_judged_at_the_third() {
    let world = World::small_with(
        &json!({"timing": {"start": 6}}),
        &json!({"desired": 1, "behaviour": {"role": {"paths": ["/old/"]}}}),
    );
    let ran =
        world.run(&format!("{RENAME} --json --on-failure stop --override role")).await.exits(5);
    let failures: Vec<_> = world.account(|it| {
        it.services[0].tasks.iter().filter_map(|task| Some(task.stop.as_ref()?.at)).collect()
    });
    let diagnosis = ran.events().into_iter().rfind(|event| event["event"] == "notice").unwrap();
    assert!(diagnosis["message"].as_str().unwrap().contains(r#""Action": "ssm:GetParameters""#));
    assert_eq!(failures.len(), 3);
    assert!(millis(&diagnosis) - failures[0] < 1000 && millis(&verdict(&ran)) - failures[2] < 1000);
}

#[tokio::test(start_paused = true)]
async fn a_parameter_that_goes_missing_is_named() {
    let world = World::small();
    world.on_call("UpdateService", 1, |account| {
        drop(account.call("DeleteParameter", &json!({"Name": "/new/key"})))
    });
    world.run(RENAME).await.exits(4).says("parameter /new/key does not exist");
}

#[tokio::test(start_paused = true)]
async fn once_the_cause_is_mended_resuming_deploys_or_watches_again() {
    for breaker in [
        json!({"enable": true, "rollback": true}),
        json!({"enable": true, "rollback": false}),
        json!({"enable": false, "rollback": false}),
    ] {
        let service = json!({"behaviour": {"role": {"paths": ["/old/"]}}, "ecs": {"deploymentConfiguration": {"deploymentCircuitBreaker": breaker}}});
        let world = World::small_with(&json!({}), &service);
        world.run(&format!("{RENAME} --on-failure stop --override role")).await.exits(5);
        world.account(|account| account.services[0].simulation.role.paths = None);
        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(
            (world.snapshot().deployed, world.tally()),
            (vec!["api:2".into()], IncidentCounters::default())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_that_ecs_fails_can_be_retried() {
    let breaker = json!({"deploymentCircuitBreaker": {"enable": true, "rollback": true}});
    let world =
        World::small_with(&json!({}), &json!({"ecs": {"deploymentConfiguration": breaker}}));
    let before = world.snapshot();
    world.run(RENAME).await.exits(0);
    world.account(|account| account.services[0].simulation.role.paths = Some(vec!["/new/".into()]));
    world.run("rollback --yes").await.exits(6).says("lacks ssm:GetParameters");
    assert_eq!(world.names().len(), 6);
    world.account(|account| account.services[0].simulation.role.paths = None);
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn what_happened_while_nobody_watched_still_counts() {
    let breaker = json!({"deploymentConfiguration": {"deploymentCircuitBreaker": {"enable": true, "rollback": true}}});
    let crash =
        json!({"behaviour": {"trouble": {"kind": "sidecar-crash", "after": 20}}, "sidecar": true});
    for (service, word) in [
        (crash, "crash-loop"),
        (json!({"behaviour": {"role": {"paths": ["/old/"]}}, "ecs": breaker}), "rolled-back"),
    ] {
        let world = World::small_with(&json!({}), &service);
        world.kill_at(&format!("{RENAME} --override role"), LOOK, 1).await;
        sleep(Duration::from_mins(5)).await;
        assert_eq!(
            verdict(&world.run("resume --yes --delete-old --json").await.exits(4))["verdict"],
            word
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_soak_starts_again_on_resume() {
    let world = World::small();
    world
        .kill_at("run --service prod/api --rename /old/=/new/ --soak 30s --yes", "ListTasks", 62)
        .await;
    sleep(Duration::from_mins(5)).await;
    let ran = world.run("resume --yes --json").await.exits(0);
    assert!(millis(&verdict(&ran)) - millis(&ran.events()[0]) >= 30_000);
}

#[tokio::test(start_paused = true)]
async fn a_long_network_loss_pauses_and_does_not_roll_back() {
    let world = World::small();
    world.on_call(LOOK, 2, |account| {
        account.apply_event(ExternalEvent::NetworkLoss { seconds: 600.0 })
    });
    world.run(RENAME).await.exits(5).says("AWS did not answer");
    assert_eq!(
        (world.status().await["state"].take(), world.aws_writes().len()),
        (json!("paused"), 5)
    );
}

#[tokio::test(start_paused = true)]
async fn the_default_timeout_allows_for_bake_and_drain_times() {
    let blue_green =
        json!({"deploymentConfiguration": {"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 20}});
    let world = World::small_with(
        &json!({"timing": {"drain": 120}}),
        &json!({"balanced": true, "ecs": blue_green}),
    );
    // Slow calls keep the number of looks down; the gaps stay short enough to count as watching.
    world.tap.wiring().latency = Duration::from_secs(2);
    world.run(RENAME).await.exits(0).says("blue/green: bake time");
}

#[tokio::test(start_paused = true)]
async fn with_no_task_the_deletion_needs_an_override_or_a_task() {
    for way in ["--allow-unproven", ""] {
        let world = World::small_with(&json!({}), &json!({"desired": 0}));
        world.run(&format!("{RENAME} --delete-old")).await.exits(3).says("nothing was proved");
        assert_eq!(world.names().len(), 6);
        world.account(|account| {
            account.apply_event(ExternalEvent::Scale { to: usize::from(way.is_empty()) })
        });
        world.run(&format!("resume --yes --delete-old {way}")).await.exits(0);
        assert_eq!(
            (world.names().len(), world.journals().contains(r#""unproven":true"#)),
            (3, !way.is_empty())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_may_fail_twice_and_can_be_replaced_for_a_rollback() {
    let world = World::small();
    let tries = world.folder.path().join("locks/tries");
    let flaky = format!(
        "--check 'echo $CHANGEOVER_SERVICE | tee -a {0}; test $(wc -l < {0}) -eq 3'",
        tries.display()
    );
    world
        .run(&format!("{RENAME} {flaky}"))
        .await
        .exits(0)
        .says("exited with 1")
        .says("| api")
        .says("passed");
    world.run("rollback --yes").await.exits(6).says("a check failed 3 times in a row");
    world.run("rollback --yes --no-checks").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_the_role_may_not_use_is_named() {
    let world = World::small_with(
        &json!({"read_lag": 0}),
        &json!({"behaviour": {"role": {"keys": ["alias/a"]}}}),
    );
    let value = world.value("/old/db");
    world.call(
        "PutParameter",
        json!({"Name": "/new/db", "Value": value, "Type": "SecureString", "KeyId": "alias/b"}),
    );
    let ran = world
        .run("run --service prod/api --rename /old/db=/new/db --use-existing --soak 0 --yes --override role")
        .await;
    ran.exits(4).says("lacks kms:Decrypt on arn:aws:kms:eu-west-1:123456789012:key/b");
}

#[tokio::test(start_paused = true)]
async fn tasks_that_step_four_never_saw_have_to_soak_before_the_deletion() {
    let crashing = json!({"desired": 0, "behaviour": {"trouble": {"kind": "crash", "after": 10}}});
    let world = World::small_with(&json!({}), &crashing);
    world.run(RENAME).await.exits(0);
    world.account(|account| account.apply_event(crate::sim::ExternalEvent::Scale { to: 2 }));
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    world.run("resume --yes --delete-old --soak 20s").await.exits(3).says("crashed");
    assert!(world.value("/old/db").is_some());
}

/// Answers target health requests with `reply` for `seconds`, counted from the first request.
fn fail_target_health(world: &World, seconds: u64, reply: (u16, Value)) {
    let mut began = None;
    world.tap.wiring().forgery = Some(Box::new(move |call| {
        let is_down = call.operation == "DescribeTargetHealth"
            && call.at - *began.get_or_insert(call.at) < Duration::from_secs(seconds);
        is_down.then(|| reply.clone())
    }));
}

async fn result_for_targets(world: &World) -> Value {
    let evidence = world.status().await["services"][0]["evidence"].take();
    let targets = evidence.as_array().unwrap().iter().find(|item| item["topic"] == "targets");
    targets.unwrap()["result"].clone()
}

#[tokio::test(start_paused = true)]
async fn no_verdict_is_reached_during_a_short_outage_of_target_health() {
    for reply in [(503, json!({})), (400, json!({"__type": "ValidationError"}))] {
        let world = World::small_with(&json!({}), &json!({"balanced": true}));
        fail_target_health(&world, 25, reply);
        world.run(RENAME).await.exits(0);
        assert_eq!(result_for_targets(&world).await, "passed");
    }
}

#[tokio::test(start_paused = true)]
async fn unhealthy_targets_are_found_after_a_short_outage() {
    let service = json!({"balanced": true, "behaviour": {"trouble": {"kind": "unhealthy-target"}}});
    let world = World::small_with(&json!({}), &service);
    fail_target_health(&world, 8, (503, json!({})));
    let ran = world.run(&format!("{RENAME} --json")).await.exits(4);
    assert_eq!(verdict(&ran)["verdict"], "unhealthy-targets");
}

#[tokio::test(start_paused = true)]
async fn target_health_is_unknown_in_a_long_outage_and_known_again_after_it() {
    for (seconds, result) in [(3600, "unknown"), (45, "passed")] {
        let world = World::small_with(&json!({}), &json!({"balanced": true}));
        fail_target_health(&world, seconds, (503, json!({})));
        world.run(&RENAME.replace("1s", "40s")).await.exits(0);
        assert_eq!(result_for_targets(&world).await, result);
    }
}
