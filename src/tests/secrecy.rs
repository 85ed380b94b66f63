//! A planted secret shows up nowhere, and hostile text stays text, whatever AWS replies.

use std::time::Duration;

use serde_json::{Value, json};

use super::world::{RENAME, ROTATE, World};

pub const CANARY: &str = "c4nary";

pub fn planted(service: Value) -> World {
    let mut api = json!({"environment": {"PLAIN": format!("{CANARY}-in-the-environment")}});
    crate::sim::merge(&mut api, &service);
    World::small_with(
        &json!({"parameter_defaults": {"Value": format!("{CANARY}\"-in-a-parameter")}}),
        &api,
    )
}

#[track_caller]
fn assert_clean(world: &World, output: &str) {
    let generated = world
        .inputs("PutParameter")
        .into_iter()
        .map(|input| input["Value"].as_str().unwrap().to_owned());
    for secret in generated.chain([CANARY.into()]) {
        assert!(!output.contains(&secret), "a secret leaked into:\n{output}");
        assert!(!world.journals().contains(&secret), "a secret leaked into a journal");
    }
    assert!(!output.contains(['\x1b', '\u{9b}']), "an escape got through:\n{output}");
}

#[tokio::test(start_paused = true)]
async fn no_command_shows_or_stores_a_value() {
    for json in ["", "--json"] {
        let world = planted(json!({}));
        let mut output = world
            .run(&format!("plan --service prod/api --rename /old/=/new/ {json}"))
            .await
            .exits(0)
            .all();
        output += &world.run(&format!("{ROTATE} --delete-old {json}")).await.exits(0).all();
        for verb in ["status", "rollback --yes", "resume --forward --yes", "abandon"] {
            output += &world.on_latest(&format!("{verb} {json}")).await.exits(0).all();
        }
        assert_clean(&world, &output);
    }
}

#[tokio::test(start_paused = true)]
async fn logs_and_checks_that_print_a_value_are_masked() {
    let world = planted(json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}}));
    assert_clean(&world, &world.run(ROTATE).await.exits(4).says("credential ********").all());

    let world = planted(json!({}));
    let check = r#"--check 'printf "c4%s \033[2J\n" nary-in-the-environment'"#;
    assert_clean(
        &world,
        &world.run(&format!("{RENAME} {check}")).await.exits(0).says("| ********").all(),
    );
}

#[tokio::test(start_paused = true)]
async fn a_log_never_shows_a_value_that_has_since_been_replaced_or_deleted() {
    let world = planted(json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}}));
    world.run(&format!("{RENAME} --on-failure stop")).await.exits(5);
    let tasks = world.run("tasks --service prod/api --json").await.json();
    let crashed = tasks.as_array().unwrap().iter().find(|it| it["reason"].is_string()).unwrap();
    let logs = format!("tasks --service prod/api --logs {}", crashed["id"]);
    let new = Vec::from_iter(world.names().into_iter().filter(|it| it.starts_with("/new/")));

    for value in ["a-second-value", "a-third-value"] {
        new.iter().for_each(|name| world.put(name, value));
        world.skip(Duration::from_secs(6)).await;
        assert!(!world.run(&logs).await.exits(0).says("********").all().contains(CANARY));
    }
    world.call("DeleteParameters", json!({"Names": new}));
    world.skip(Duration::from_secs(6)).await;
    assert!(!world.run(&logs).await.exits(0).says("could not be masked").all().contains(CANARY));
}

#[tokio::test(start_paused = true)]
async fn a_log_is_masked_after_a_version_older_than_its_task_has_become_current() {
    let secret = json!({"secretsmanager:token": {"SecretString": format!("{CANARY}-in-a-secret")}});
    let service = json!({
        "secrets": {"DB": "secretsmanager:token"},
        "behaviour": {"trouble": {"kind": "crash", "after": 0.2}},
    });
    let world = World::small_with(&json!({"parameters": secret}), &service);
    let (id, current) =
        ("1".repeat(32), world.call("GetSecretValue", json!({"SecretId": "token"})));
    let pending = json!({"SecretId": "token", "SecretString": "pending", "ClientRequestToken": id, "VersionStages": ["AWSPENDING"]});
    world.call("PutSecretValue", pending);
    world.run(&format!("{RENAME} --on-failure stop")).await.exits(5);
    let promotion = json!({"SecretId": "token", "VersionStage": "AWSCURRENT", "MoveToVersionId": id, "RemoveFromVersionId": current["VersionId"]});
    world.call("UpdateSecretVersionStage", promotion);
    world.skip(Duration::from_secs(6)).await;

    let tasks = world.run("tasks --service prod/api --json").await.json();
    let crashed = tasks.as_array().unwrap().iter().find(|it| it["reason"].is_string()).unwrap();
    let logs = world.run(&format!("tasks --service prod/api --logs {}", crashed["id"])).await;
    assert!(!logs.exits(0).says("********").all().contains(CANARY));
}

#[tokio::test(start_paused = true)]
async fn an_error_that_quotes_the_request_gives_nothing_away() {
    for operation in ["PutParameter", "RegisterTaskDefinition"] {
        for (status, code) in [
            (400, "ValidationException"),
            (400, "AccessDeniedException"),
            (400, "ClientException"),
            (500, "InternalServerError"),
            (200, ""),
        ] {
            let world = planted(json!({}));
            world.tap.wiring().forgery = Some(Box::new(move |call| {
                let message = format!("\x1b[2J\u{9b} {} failed to satisfy constraint", call.input);
                (call.operation == operation).then(|| {
                    (
                        status,
                        if status == 200 {
                            json!([message])
                        } else {
                            json!({"__type": code, "message": message})
                        },
                    )
                })
            }));
            let ran = world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5);
            assert_clean(&world, &(ran.all() + &world.run("status --json").await.all()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_ssm_refuses_is_not_quoted_back() {
    let world = World::small_with(
        &json!({"parameters": {"/old/db": {"Value": "1234", "AllowedPattern": "\\d+"}}}),
        &json!({}),
    );
    assert_clean(
        &world,
        &world
            .run(&format!("{ROTATE} --override values"))
            .await
            .exits(1)
            .says("does not match the parameter's AllowedPattern")
            .all(),
    );
}

#[tokio::test(start_paused = true)]
async fn a_value_given_as_an_argument_is_not_repeated() {
    for set in [format!("DB={CANARY}"), CANARY.into(), format!("{CANARY}==")] {
        let world = World::small();
        assert_clean(
            &world,
            &world.run(&format!("plan --service prod/api --set {set}")).await.exits(2).all(),
        );
    }
}

/// An empty success is the most dangerous reply: it could pass for "no readers" or "no old tasks".
#[tokio::test(start_paused = true)]
async fn no_empty_or_misshapen_reply_causes_a_panic_or_an_unsafe_deletion() {
    let clean = World::small_with(&json!({}), &json!({"balanced": true}));
    clean.run(&format!("{ROTATE} --delete-old")).await.exits(0);
    let operations: std::collections::BTreeSet<_> =
        clean.tap.wiring().calls.iter().map(|call| call.operation.clone()).collect();
    let hollow = json!({"services": [{}], "tasks": [{}], "taskDefinition": {}, "service": {}, "Parameters": [{}]});
    for operation in operations {
        for reply in [json!({}), hollow.clone(), json!("text")] {
            let world = World::small_with(&json!({}), &json!({"balanced": true}));
            let forged = operation.clone();
            world.tap.wiring().forgery = Some(Box::new(move |call| {
                (call.operation == forged).then(|| (200, reply.clone()))
            }));
            let ran =
                world.run(&format!("{ROTATE} --delete-old --timeout 5s --on-failure stop")).await;
            assert_ne!(world.status().await["state"], "running", "{operation}: {}", ran.all());
            let tally = world.tally();
            assert_eq!(
                (tally.deleted_while_referenced, tally.tasks_missing_a_secret),
                (0, 0),
                "{operation}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn masking_a_value_does_not_change_what_an_error_means() {
    let environment = json!({"environment": {"MODE": "Client", "KIND": "Exception"}});
    let world = World::small_with(&json!({"read_lag": 3}), &environment);
    world.run(&format!("{} --delete-old", super::world::RENAME)).await.exits(0);
    let described = world.inputs("DescribeTaskDefinition");
    assert!(described.windows(2).any(|pair| pair[0] == pair[1]), "no read was stale");
}
