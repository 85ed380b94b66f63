//! Each check of the preflight: passed, failed and unknown.

use serde_json::{Value, json};

use super::readers::register;
use super::world::{ROTATE, SIMULATE, World};
use crate::sim::{Account, ExternalEvent};

const PLAN: &str = "plan --service prod/api --rename /old/=/new/ --set DB=generate --json";

/// Every check that does not pass, as `name result: detail`.
async fn doubts(world: &World, flags: &str) -> Vec<String> {
    let ran = world.run(&format!("{PLAN} {flags}")).await;
    let checks = ran.json()["preflight"].take();
    let checks = checks.as_array().unwrap_or_else(|| panic!("{}", ran.all()));
    assert_eq!((checks.len(), world.tap.wiring().writes.len()), (8, 0));
    let refused = checks.iter().any(|it| it["result"] == "failed" && it["overridden"] == false);
    assert_eq!(ran.exit, Some(if refused { 3 } else { 0 }));
    let doubts = checks.iter().filter(|check| check["result"] != "passed").map(|check| {
        assert!(check["fix"].is_string(), "{check} has no fix");
        let [name, result, detail] =
            ["name", "result", "detail"].map(|it| check[it].as_str().unwrap());
        format!("{name} {result}: {detail}")
    });
    doubts.collect()
}

#[track_caller]
fn assert_only(doubts: &[String], start: &str) {
    assert!(
        matches!(doubts, [only] if only.starts_with(start)),
        "{doubts:?} is not just {start:?}"
    );
}

fn with_db(settings: Value, role: Value) -> World {
    let account = json!({"read_lag": 0, "parameters": {"/old/db": settings}});
    World::small_with(&account, &json!({"behaviour": {"role": role}}))
}

fn keyed(role: Value) -> World {
    with_db(json!({"KeyId": "alias/data"}), role)
}

fn expiring(at: &str) -> World {
    let policies =
        json!([{"Type": "Expiration", "Version": "1.0", "Attributes": {"Timestamp": at}}]);
    with_db(json!({"Tier": "Advanced", "Policies": policies.to_string()}), json!({}))
}

#[tokio::test(start_paused = true)]
async fn all_pass_under_conditions_on_tags_and_keys() {
    let world = keyed(
        json!({"paths": ["/old/", "/new/"], "keys": ["alias/data"], "tags": {"team": "platform"}}),
    );
    assert_eq!(doubts(&world, "").await, [""; 0]);
    let asked = world.inputs("SimulatePrincipalPolicy");
    assert!(
        asked.iter().any(|it| it["PolicySourceArn"].as_str().unwrap().contains("/aws-reserved/"))
    );
    assert!(!json!(asked).to_string().contains("key/ssm"), "AWS's own key gives a false denial");
}

#[tokio::test(start_paused = true)]
async fn each_check_fails_by_itself_and_can_be_overridden() {
    let changed = |change: fn(&mut Account)| {
        let world = keyed(json!({}));
        world.account(change);
        world
    };
    fn call(account: &mut Account, operation: &str, input: Value) {
        account.call(operation, &input).unwrap();
    }
    for (world, expected) in [
        (
            changed(|it| it.apply_event(ExternalEvent::SomeoneDeploys { from_current: true })),
            "steady failed: a deployment",
        ),
        (
            changed(|it| call(it, "DeleteParameter", json!({"Name": "/old/db"}))),
            "parameters failed: api:1 or its copy names",
        ),
        (
            changed(|it| {
                call(
                    it,
                    "PutParameter",
                    json!({"Name": "/new/url", "Value": "v", "Type": "String"}),
                )
            }),
            "names failed: a new name is taken: /new/url",
        ),
        (
            with_db(json!({"Value": "12", "AllowedPattern": "\\d+"}), json!({})),
            "values failed: a generated value would not",
        ),
        (
            changed(|it| call(it, "DisableKey", json!({"KeyId": "data"}))),
            "key failed: key alias/data is Disabled",
        ),
        (
            expiring("2026-12-28T00:00:00Z"),
            "expiry failed: an expiration policy would delete /new/db",
        ),
        (
            keyed(json!({"paths": ["/old/"]})),
            "role failed: role api-execution lacks ssm:GetParameters on",
        ),
        (
            changed(|it| _ = it.denied.insert("ecs:UpdateService".into())),
            "operator failed: your role on-call lacks",
        ),
    ] {
        assert_only(&doubts(&world, "").await, expected);
        let name = expected.split(' ').next().unwrap();
        world.run(ROTATE).await.exits(3).says(&format!("--override {name}"));
        assert_only(
            &doubts(&world, &format!("--override {}", name.to_uppercase())).await,
            expected,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_operator_needs_every_step_every_undo_and_the_trash() {
    for denial in [
        "ssm:PutParameter on /new/",
        "ssm:AddTagsToResource on /new/",
        "ssm:DeleteParameters on /new/",
        "ssm:GetParameters on /old/",
        "ssm:DeleteParameters on /old/",
        "ssm:PutParameter on /old/",
        "ssm:PutParameter on /changeover/",
        "ssm:DeleteParameters on /changeover/",
        "ecs:RegisterTaskDefinition",
        "ecs:TagResource",
        "ecs:DeregisterTaskDefinition",
        "ecs:ListTaskDefinitions",
        "iam:PassRole",
    ] {
        let world = keyed(json!({}));
        world.deny(denial);
        let found = doubts(&world, "").await;
        assert_only(&found, "operator failed");
        assert!(denial.split(" on ").all(|part| found[0].contains(part)), "{denial}: {found:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_plan_will_not_do_is_not_asked_for() {
    for (denial, flags) in [
        ("ssm:PutParameter on /changeover/", "--trash-prefix /team/trash"),
        ("ssm:PutParameter on /changeover/", "--no-trash"),
        ("ssm:DeleteParameters on /old/", "--retain-old"),
    ] {
        let world = keyed(json!({}));
        world.deny(denial);
        assert_eq!(doubts(&world, flags).await, [""; 0], "{denial}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_simulator_cannot_see_is_unknown() {
    // The old name is denied too, although it works: something else must allow it.
    assert_only(&doubts(&keyed(json!({"keys": []})), "").await, "role unknown");
    assert_only(&doubts(&keyed(json!({"paths": []})), "").await, "role unknown");
    let found = doubts(&keyed(json!({"tags": {"stage": "prod"}})), "").await;
    assert!(
        found[0].starts_with("role unknown")
            && found[0].ends_with("depends on ssm:resourceTag/stage")
    );

    for (denial, unknown) in [
        ("kms:Encrypt", &["operator"][..]),
        ("iam:GetRole", &["operator"]),
        ("kms:DescribeKey", &["key", "role", "operator"]),
        (SIMULATE, &["role", "operator"]),
    ] {
        let world = keyed(json!({}));
        world.deny(denial);
        let found = doubts(&world, "").await;
        assert_eq!(
            Vec::from_iter(found.iter().filter_map(|it| Some(it.split_once(" unknown")?.0))),
            unknown
        );
        world.run(&format!("{ROTATE} --delete-old")).await.exits(0).says("Unknown (");
    }
}

#[tokio::test(start_paused = true)]
async fn another_key_that_the_role_may_not_use_is_refused() {
    let world = keyed(json!({"keys": ["alias/data"]}));
    world.call(
        "PutParameter",
        json!({"Name": "/new/db", "Value": "v", "Type": "SecureString", "KeyId": "alias/b"}),
    );
    let ran = world.run("plan --service prod/api --rename /old/db=/new/db --use-existing").await;
    ran.exits(3).says("lacks kms:Decrypt on arn:aws:kms:eu-west-1:123456789012:key/b");
}

#[tokio::test(start_paused = true)]
async fn an_override_is_journaled_and_lifts_only_its_own_check() {
    let world = expiring("2026-12-28T00:00:00Z");
    world.run(&format!("{ROTATE} --override key --emergency")).await.exits(3);
    world
        .run(&format!("{ROTATE} --override expiry"))
        .await
        .exits(0)
        .says("Failed, and overridden (expiry)");
    let checks = world.status().await["preflight"].take();
    let overridden = checks.as_array().unwrap().iter().filter(|check| check["overridden"] == true);
    assert_eq!(Vec::from_iter(overridden.map(|check| &check["name"])), ["expiry"]);
}

#[tokio::test(start_paused = true)]
async fn warnings_do_not_block() {
    let world = expiring("2027-06-01T00:00:00Z");
    world.account(|account| {
        let revision = account.resources.revisions.values_mut().next().unwrap();
        revision.body["containerDefinitions"][0]["image"] = json!("registry.example.com:5000/api");
        register(account, "api", json!({"name": "unreleased"}));
        register(
            account,
            "job",
            json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/url"}]}),
        );
        super::readers::schedule(account, "api");
    });
    world.deny("events:ListEventBuses");
    let plan = world.run(PLAN).await.exits(0).json();
    insta::assert_snapshot!(format!("{:#}", plan["warnings"]));
}
