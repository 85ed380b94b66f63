//! Tests each preflight check when it passes, when it fails and when it is inconclusive.

use serde_json::{Value, json};

use super::readers::{create_nightly_schedule, register_one_container};
use super::world::{ROTATE, SIMULATE_POLICY, World};
use crate::sim::{Account, ExternalEvent};

const PLAN: &str = "plan --service prod/api --rename /old/=/new/ --set DB=generate --json";
const NO_ISSUES: [&str; 0] = [];
/// A time three days after the simulated clock starts.
const IN_THREE_DAYS: &str = "2026-12-28T00:00:00Z";

/// Runs the preflight and returns every check that does not pass, as `name result: detail`.
///
/// Also checks the exit code, that nothing was written, and that each issue comes with a fix.
async fn preflight_issues(world: &World, flags: &str) -> Vec<String> {
    let output = world.run(&format!("{PLAN} {flags}")).await;
    let checks = output.json()["preflight"].take();
    let checks = checks.as_array().unwrap_or_else(|| panic!("{}", output.combined()));
    assert_eq!(checks.len(), 8);
    assert_eq!(world.injector.state().writes.len(), 0);
    let is_refused =
        checks.iter().any(|check| check["result"] == "failed" && check["overridden"] == false);
    assert_eq!(output.exit, Some(if is_refused { 3 } else { 0 }));

    let mut issues = Vec::new();
    for check in checks.iter().filter(|check| check["result"] != "passed") {
        assert!(check["fix"].is_string(), "{check} has no fix");
        let field = |key: &str| check[key].as_str().unwrap();
        issues.push(format!("{} {}: {}", field("name"), field("result"), field("detail")));
    }
    issues
}

/// Asserts that there is exactly one issue, and that it starts with `prefix`.
#[track_caller]
fn assert_only_issue(issues: &[String], prefix: &str) {
    assert!(
        matches!(issues, [issue] if issue.starts_with(prefix)),
        "expected one issue that starts with {prefix:?}, but got {issues:?}"
    );
}

/// Returns a world in which `/old/db` has `settings`, and the execution role has the limits `role`.
fn world_with_db(settings: Value, role: Value) -> World {
    let account = json!({"read_lag": 0, "parameters": {"/old/db": settings}});
    World::small_with(&account, &json!({"behaviour": {"role": role}}))
}

/// Returns a world in which `/old/db` is encrypted with the customer managed key `alias/data`.
fn world_with_kms_key(role: Value) -> World {
    world_with_db(json!({"KeyId": "alias/data"}), role)
}

/// Returns a world in which `/old/db` has a policy that deletes it at `timestamp`.
fn world_with_expiry(timestamp: &str) -> World {
    let policies =
        json!([{"Type": "Expiration", "Version": "1.0", "Attributes": {"Timestamp": timestamp}}]);
    world_with_db(json!({"Tier": "Advanced", "Policies": policies.to_string()}), json!({}))
}

#[tokio::test(start_paused = true)]
async fn all_checks_pass_for_a_role_that_is_limited_by_path_key_and_tag() {
    let role =
        json!({"paths": ["/old/", "/new/"], "keys": ["alias/data"], "tags": {"team": "platform"}});
    let world = world_with_kms_key(role);
    assert_eq!(preflight_issues(&world, "").await, NO_ISSUES);

    let simulations = world.inputs("SimulatePrincipalPolicy");
    // The operator's role is simulated under its full ARN, which includes its path.
    let has_role_path =
        |input: &Value| input["PolicySourceArn"].as_str().unwrap().contains("/aws-reserved/");
    assert!(simulations.iter().any(has_role_path));
    assert!(
        !json!(simulations).to_string().contains("key/ssm"),
        "simulating the AWS managed key gives a false denial"
    );
}

#[tokio::test(start_paused = true)]
async fn each_check_fails_by_itself_and_can_be_overridden() {
    let world_after = |change: fn(&mut Account)| {
        let world = world_with_kms_key(json!({}));
        world.account(change);
        world
    };
    let world_after_call = |operation: &str, input: Value| {
        let world = world_with_kms_key(json!({}));
        world.call(operation, input);
        world
    };
    let conflicting_parameter = json!({"Name": "/new/url", "Value": "v", "Type": "String"});
    for (world, expected) in [
        (
            world_after(|account| {
                account.resources.timing.start = 60.0;
                account.apply_event(ExternalEvent::SomeoneDeploys { from_current: true })
            }),
            "steady failed: a deployment",
        ),
        (
            world_after_call("DeleteParameter", json!({"Name": "/old/db"})),
            "parameters failed: api:1 or its copy references a secret that does not exist",
        ),
        (
            world_after_call("PutParameter", conflicting_parameter),
            "names failed: a new name is already taken: /new/url",
        ),
        (
            world_with_db(json!({"Value": "12", "AllowedPattern": "\\d+"}), json!({})),
            "values failed: a generated value would not",
        ),
        (
            world_after_call("DisableKey", json!({"KeyId": "data"})),
            "key failed: key alias/data is Disabled",
        ),
        (
            world_with_expiry(IN_THREE_DAYS),
            "expiry failed: an expiration policy would delete /new/db",
        ),
        (
            world_with_kms_key(json!({"paths": ["/old/"]})),
            "role failed: role api-execution lacks ssm:GetParameters on",
        ),
        (
            world_after(|account| {
                account.denied.insert("ecs:UpdateService".into());
            }),
            "operator failed: your role on-call lacks",
        ),
    ] {
        assert_only_issue(&preflight_issues(&world, "").await, expected);
        let check_name = expected.split(' ').next().unwrap();
        world.run(ROTATE).await.exits(3).says(&format!("--override {check_name}"));
        let override_flag = format!("--override {}", check_name.to_uppercase());
        assert_only_issue(&preflight_issues(&world, &override_flag).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_operator_needs_permission_for_every_step_every_undo_and_the_trash() {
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
        let world = world_with_kms_key(json!({}));
        world.deny(denial);
        let issues = preflight_issues(&world, "").await;
        assert_only_issue(&issues, "operator failed");
        assert!(denial.split(" on ").all(|part| issues[0].contains(part)), "{denial}: {issues:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn permissions_that_the_plan_does_not_use_are_not_required() {
    for (denial, flags) in [
        ("ssm:PutParameter on /changeover/", "--trash-prefix /team/trash"),
        ("ssm:PutParameter on /changeover/", "--no-trash"),
        ("ssm:DeleteParameters on /old/", "--retain-old"),
    ] {
        let world = world_with_kms_key(json!({}));
        world.deny(denial);
        assert_eq!(preflight_issues(&world, flags).await, NO_ISSUES, "{denial}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_is_inconclusive_when_the_iam_simulator_cannot_decide() {
    // The simulator denies the old secret too, although it works. Something else must allow it.
    for role in [json!({"keys": []}), json!({"paths": []})] {
        let issues = preflight_issues(&world_with_kms_key(role), "").await;
        assert_only_issue(&issues, "role unknown");
    }

    let world = world_with_kms_key(json!({"tags": {"stage": "prod"}}));
    let issues = preflight_issues(&world, "").await;
    assert!(issues[0].starts_with("role unknown"), "{issues:?}");
    assert!(issues[0].ends_with("depends on ssm:resourceTag/stage"), "{issues:?}");

    for (denial, expected_checks) in [
        ("kms:Encrypt", &["operator"][..]),
        ("iam:GetRole", &["operator"]),
        ("kms:DescribeKey", &["key", "role", "operator"]),
        (SIMULATE_POLICY, &["role", "operator"]),
    ] {
        let world = world_with_kms_key(json!({}));
        world.deny(denial);
        let issues = preflight_issues(&world, "").await;
        let inconclusive_checks: Vec<&str> = issues
            .iter()
            .filter_map(|issue| issue.split_once(" unknown"))
            .map(|(check_name, _)| check_name)
            .collect();
        assert_eq!(inconclusive_checks, expected_checks);
        world.run(&format!("{ROTATE} --delete-old")).await.exits(0).says("check is inconclusive");
    }
}

#[tokio::test(start_paused = true)]
async fn an_existing_secret_is_refused_if_the_role_may_not_use_its_key() {
    let world = world_with_kms_key(json!({"keys": ["alias/data"]}));
    world.call(
        "PutParameter",
        json!({"Name": "/new/db", "Value": "v", "Type": "SecureString", "KeyId": "alias/b"}),
    );
    let output = world.run("plan --service prod/api --rename /old/db=/new/db --use-existing").await;
    output.exits(3).says("lacks kms:Decrypt on arn:aws:kms:eu-west-1:123456789012:key/b");
}

#[tokio::test(start_paused = true)]
async fn an_override_is_journaled_and_applies_only_to_its_own_check() {
    let world = world_with_expiry(IN_THREE_DAYS);
    world.run(&format!("{ROTATE} --override key --emergency")).await.exits(3);
    let output = world.run(&format!("{ROTATE} --override expiry")).await;
    output.exits(0).says("The \"expiry\" check failed, and was overridden");

    let checks = world.status().await["preflight"].take();
    let overridden = checks.as_array().unwrap().iter().filter(|check| check["overridden"] == true);
    let overridden_names: Vec<&Value> = overridden.map(|check| &check["name"]).collect();
    assert_eq!(overridden_names, ["expiry"]);
}

#[tokio::test(start_paused = true)]
async fn warnings_do_not_block() {
    let world = world_with_expiry("2027-06-01T00:00:00Z");
    world.account(|account| {
        let revision = account.resources.revisions.values_mut().next().unwrap();
        revision.body["containerDefinitions"][0]["image"] = json!("registry.example.com:5000/api");
        register_one_container(account, "api", json!({"name": "unreleased"}));
        let reader = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/url"}]});
        register_one_container(account, "job", reader);
        create_nightly_schedule(account, "api");
    });
    world.deny("events:ListEventBuses");
    let plan = world.run(PLAN).await.exits(0).json();
    insta::assert_snapshot!(format!("{:#}", plan["warnings"]));
}
