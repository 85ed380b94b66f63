//! Tests that the policies of `iam-policy` work in unusual accounts, and for existing rotations.

use serde_json::{Value, json};

use super::code_deploy::{CODE_DEPLOY_POLL, code_deploy_world, code_deploy_world_with_waits};
use super::code_deploy_alarms::world_with_group_alarm;
use super::reports::{grants_of, is_allowed};
use super::secrets_manager::{ROTATE_IN_BOTH_STORES, world_with_both_stores};
use super::trigger_updates::world_with_schedule;
use super::world::{RENAME, ROTATE, WATCH_POLL, World};
use crate::sim::{ExternalEvent, takes_resource};

const RENAME_POLICY: &str = "iam-policy --service prod/api --rename /old/=/new/";

/// Returns each action in `policy` with each resource that it is allowed on.
pub fn allowed_pairs(policy: &Value) -> Vec<(String, String)> {
    grants_of(policy).into_iter().map(|grant| (grant.action, grant.resource_pattern)).collect()
}

/// Returns the resources on which `policy` allows `action`.
pub fn resources_of(policy: &Value, action: &str) -> Vec<String> {
    let pairs = allowed_pairs(policy).into_iter();
    pairs.filter(|(allowed, _)| allowed == action).map(|(_, resource)| resource).collect()
}

/// Returns the KMS keys on which `policy` allows `action`, leaving out the statements that let the
/// search decrypt rules and schedules with any key.
fn keys_of(policy: &Value, action: &str) -> Vec<String> {
    let mut policy = policy.clone();
    let statements = policy["Statement"].as_array_mut().unwrap();
    statements.retain(|statement| !statement["Sid"].as_str().unwrap().contains("Decrypt"));
    resources_of(&policy, action)
}

/// Runs `command`, which prints a policy, and denies every later call that it does not allow.
pub async fn enforce_policy_from(world: &World, command: &str) -> Value {
    let policy = world.run(&format!("{command} --only required")).await.exits(0).json();
    let grants = grants_of(&policy);
    world.injector.state().denial = Some(Box::new(move |call| !is_allowed(&grants, call)));
    policy
}

#[tokio::test(start_paused = true)]
async fn every_action_is_granted_on_a_type_of_resource_that_it_takes() {
    let world = code_deploy_world(&json!({}));
    for command in ["iam-policy", RENAME_POLICY] {
        let mut pairs = allowed_pairs(&world.run(command).await.exits(0).json());
        pairs.retain(|(action, resource)| !takes_resource(action, resource));
        assert_eq!(pairs, [], "{command}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_policy_allows_continuing_and_stopping_a_code_deploy_deployment() {
    let world = code_deploy_world_with_waits();
    let before = world.snapshot();
    enforce_policy_from(&world, RENAME_POLICY).await;
    world.kill_at(&format!("{RENAME} --continue reroute"), CODE_DEPLOY_POLL, 30).await;
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.inputs("ContinueDeployment").len(), 1);
    assert_eq!(world.inputs("StopDeployment").len(), 1);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn every_arn_is_in_the_partition_of_the_region() {
    for (region, partition) in
        [("us-gov-west-1", "aws-us-gov"), ("cn-north-1", "aws-cn"), ("eu-west-1", "aws")]
    {
        let world = World::small_with(&json!({"region": region}), &json!({}));
        world.call("CreateBucket", json!({"Bucket": "ops"}));
        let world = world.with_s3_state("ops");
        for command in ["iam-policy", RENAME_POLICY] {
            let pairs = allowed_pairs(&world.run(command).await.exits(0).json());
            for (action, resource) in pairs.iter().filter(|(_, resource)| resource != "*") {
                assert_eq!(resource.split(':').nth(1), Some(partition), "{command}: {action}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_for_any_rotation_needs_no_credentials_if_the_region_is_given() {
    let mut world = World::small();
    world.host.connection.region = Some("cn-northwest-1".into());
    let policy = world.run("iam-policy").await.exits(0).json();
    assert_eq!(resources_of(&policy, "ecs:UpdateService"), ["arn:aws-cn:ecs:*:*:service/*"]);
    assert_eq!(world.injector.state().calls.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_service_with_a_short_arn_is_granted_and_simulated_under_that_arn() {
    const SHORT_ARN: &str = "arn:aws:ecs:eu-west-1:123456789012:service/api";
    const LONG_ARN: &str = "arn:aws:ecs:eu-west-1:123456789012:service/prod/api";

    let world = World::small_with(&json!({}), &json!({"behaviour": {"short_arn": true}}));
    let policy = world.run(RENAME_POLICY).await.exits(0).json();
    assert_eq!(resources_of(&policy, "ecs:UpdateService"), [SHORT_ARN, LONG_ARN]);

    let simulations = world.inputs("SimulatePrincipalPolicy");
    let update =
        simulations.iter().find(|input| input["ActionNames.member.1"] == "ecs:UpdateService");
    assert_eq!(update.unwrap()["ResourceArns.member.1"], SHORT_ARN);
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn the_policy_allows_reading_an_app_spec_in_s3() {
    for (version, action) in [(None, "s3:GetObject"), (Some("v7"), "s3:GetObjectVersion")] {
        let world = code_deploy_world(&json!({}));
        let app_spec = world.account(|account| {
            let group = account.services[0].deployment_group.as_mut().unwrap();
            group.deployments[0].s3_location = Some(json!({
                "bucket": "builds", "key": "api/appspec.yaml", "bundleType": "YAML",
                "version": version,
            }));
            group.deployments[0].app_spec.clone()
        });
        world.call("CreateBucket", json!({"Bucket": "builds"}));
        let object = json!({"Bucket": "builds", "Key": "api/appspec.yaml", "Body": app_spec});
        world.call("PutObject", object);

        let policy = enforce_policy_from(&world, RENAME_POLICY).await;
        assert_eq!(resources_of(&policy, action), ["arn:aws:s3:::builds/api/appspec.yaml"]);
        world.run(&format!("{RENAME} --delete-old")).await.exits(0);
        assert_eq!(world.snapshot().deployed, ["api:2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_plan_of_an_unfinished_rotation_gets_the_policy_of_that_rotation() {
    let flags = "--service prod/api --set DB=generate";
    for until in ["create", "update", "watch"] {
        let world = World::small();
        world.run(&format!("run {flags} --soak 0 --yes --until {until}")).await.exits(0);
        enforce_policy_from(&world, &format!("iam-policy {flags}")).await;
        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(world.value("/old/db"), None);
        world.on_latest("rollback --yes").await.exits(0);
        assert_eq!(world.value("/old/db-v2"), None);
    }
}

#[tokio::test(start_paused = true)]
async fn another_plan_for_the_same_service_gets_its_own_policy() {
    let world = World::small();
    world.run("run --service prod/api --set DB=generate --yes --until create").await.exits(0);
    let policy = world.run(RENAME_POLICY).await.exits(0).says("--rotation").json();
    assert!(resources_of(&policy, "ssm:PutParameter").iter().any(|arn| arn.ends_with("/new/db")));
}

#[tokio::test(start_paused = true)]
async fn the_policy_of_a_rotation_allows_resuming_rolling_back_and_purging_it() {
    let cases =
        [(World::small as fn() -> World, ROTATE), (world_with_both_stores, ROTATE_IN_BOTH_STORES)];
    for (build_world, command) in cases {
        let restricted = build_world();
        restricted.kill_at(command, WATCH_POLL, 1).await;
        let print_policy = format!("iam-policy --rotation {}", restricted.id().await);
        enforce_policy_from(&restricted, &print_policy).await;
        let unrestricted = build_world();
        unrestricted.kill_at(command, WATCH_POLL, 1).await;

        for world in [&restricted, &unrestricted] {
            world.run("resume --yes --delete-old").await.exits(0);
            world.on_latest("rollback --yes").await.exits(0);
            world.on_latest("purge --yes").await.exits(0);
        }
        assert_eq!(restricted.snapshot().deployed, ["api:1"]);
        assert_eq!(restricted.aws_writes(), unrestricted.aws_writes());
    }
}

#[tokio::test(start_paused = true)]
async fn the_policy_of_a_finished_rotation_covers_what_it_did_with_other_settings() {
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}}), &json!({}));
    let before = world.snapshot();
    world.run(&format!("{ROTATE} --kms-key DB=alias/new")).await.exits(0);
    let finish = "resume --yes --delete-old --retain /old/key --trash-prefix /team/trash";
    world.run(finish).await.exits(0);

    let changed = "--no-retain --trash-prefix /other/trash";
    let command = format!("iam-policy --rotation {} {changed}", world.id().await);
    let policy = enforce_policy_from(&world, &command).await;
    let keys = ["data", "new"].map(|id| format!("arn:aws:kms:eu-west-1:123456789012:key/{id}"));
    assert_eq!(keys_of(&policy, "kms:Decrypt"), keys);
    world.on_latest("rollback --yes --trash-prefix /other/trash").await.exits(0);
    world.on_latest("purge --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn the_policy_of_a_rotation_allows_passing_the_roles_of_a_revision_to_rebase() {
    const THEIR_ROLE: &str = "arn:aws:iam::123456789012:role/theirs";

    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.account(|account| {
        account.apply_event(ExternalEvent::SomeoneDeploys { from_current: true });
        let theirs = account.services[0].primary().revision.clone();
        account.resources.revisions.get_mut(&theirs).unwrap().body["taskRoleArn"] =
            json!(THEIR_ROLE);
    });
    world.skip(std::time::Duration::from_secs(1)).await;
    let policy = world.on_latest("iam-policy --rotation").await.exits(0).json();
    assert!(resources_of(&policy, "iam:PassRole").contains(&THEIR_ROLE.into()));
}

#[tokio::test(start_paused = true)]
async fn updating_a_deployment_group_is_optional_and_only_for_one_with_alarms() {
    for (world, part, grants) in [
        (world_with_group_alarm(), "optional", 1),
        (world_with_group_alarm(), "required", 0),
        (code_deploy_world(&json!({})), "optional", 0),
    ] {
        let policy = world.run(&format!("{RENAME_POLICY} --only {part}")).await.exits(0).json();
        assert_eq!(resources_of(&policy, "codedeploy:UpdateDeploymentGroup").len(), grants);
    }
}

#[tokio::test(start_paused = true)]
async fn the_policy_allows_decrypting_the_secrets_that_are_read_only_to_mask_them() {
    let parameters = json!({"parameters": {"/old/key": {"KeyId": "alias/other"}}});
    let world = World::small_with(&parameters, &json!({}));
    let command = "iam-policy --service prod/api --set DB=generate --only optional";
    let policy = world.run(command).await.exits(0).json();
    let key = "arn:aws:kms:eu-west-1:123456789012:key/other";
    assert_eq!(keys_of(&policy, "kms:Decrypt"), [key]);
}

#[tokio::test(start_paused = true)]
async fn the_policy_allows_using_the_key_of_a_schedule() {
    const KEY: &str = "arn:aws:kms:eu-west-1:123456789012:key/schedules";

    let world = world_with_schedule(|_| json!({"KmsKeyArn": KEY}));
    let command = "iam-policy --service prod/api --set DB=generate --schedule nightly";
    let policy = world.run(&format!("{command} --only required")).await.exits(0).json();
    for action in ["kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKey"] {
        assert_eq!(keys_of(&policy, action), [KEY], "{action}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_cannot_be_described_is_granted_in_its_own_account() {
    for (key, granted) in [("key/central", "key/central"), ("alias/central", "key/*")] {
        let arn = |resource| format!("arn:aws:kms:eu-west-1:999999999999:{resource}");
        let parameters = json!({"parameters": {"/old/db": {"KeyId": arn(key)}}});
        let world = World::small_with(&parameters, &json!({}));
        world.deny("kms:DescribeKey");
        let policy = world.run(RENAME_POLICY).await.exits(0).json();
        assert_eq!(keys_of(&policy, "kms:Decrypt"), [arn(granted)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_required_search_for_triggers_may_decrypt_rules_and_schedules_and_nothing_else() {
    let world = World::small();
    let command = format!("{RENAME_POLICY} --only required");
    let policy = world.run(&command).await.exits(0).json();
    assert!(resources_of(&policy, "kms:Decrypt").is_empty());

    let policy = world.run(&format!("{command} --strict")).await.exits(0).json();
    let statements = policy["Statement"].as_array().unwrap().iter();
    let decrypting = statements.filter(|statement| statement["Action"] == json!(["kms:Decrypt"]));
    let conditions: Value = decrypting.map(|statement| statement["Condition"].clone()).collect();
    let expected = json!([
        {"StringLike": {"kms:EncryptionContext:aws:events:event-bus:arn": "arn:*:events:*"}},
        {"StringLike": {"kms:ViaService": "scheduler.*"}},
    ]);
    assert_eq!(conditions, expected);
}

/// With a denial, IAM lists the missing condition keys of every statement. One missing key would
/// therefore turn every denial into an unknown result.
#[tokio::test(start_paused = true)]
async fn every_simulation_is_given_the_condition_keys_of_the_printed_policy() {
    let world = World::small();
    let policy = world.run(RENAME_POLICY).await.exits(0).json();
    world.run(RENAME).await.exits(0);
    let statements = policy["Statement"].as_array().unwrap().iter();
    let conditions = statements.filter_map(|statement| statement["Condition"].as_object());
    let operands = conditions.flat_map(|condition| condition.values());
    let keys: Vec<_> = operands.flat_map(|operand| operand.as_object().unwrap().keys()).collect();
    let simulations = world.inputs("SimulatePrincipalPolicy");
    assert!(!keys.is_empty() && !simulations.is_empty());
    for input in simulations {
        for key in &keys {
            assert!(input.to_string().contains(*key), "{key}");
        }
    }
}
