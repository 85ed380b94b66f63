//! Tests the documents that `report` and `iam-policy` print.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::code_deploy::code_deploy_world;
use super::fault_injector::Call;
use super::secrecy::{SECRET_MARKER, world_with_marked_secrets};
use super::secrets_manager::{ROTATE_IN_BOTH_STORES, world_with_both_stores};
use super::waves::{ROTATE_WITH_READERS, world_with_readers};
use super::world::{ROTATE, World};
use crate::sim::Scenario;

#[tokio::test(start_paused = true)]
async fn a_report_has_the_operators_the_checks_the_overrides_and_the_handoff() {
    let world = world_with_marked_secrets(
        json!({"ecs": {"tags": [{"key": "ManagedBy", "value": "terraform"}]}}),
    );
    world.account(|account| {
        let parameter = account.resources.parameters.get_mut("old/url").unwrap();
        parameter.tags.insert("aws:cloudformation:stack-name".into(), "Api".into());
    });
    world.deny("ecs:DeregisterTaskDefinition");
    world.deny("scheduler:ListSchedules");
    world
        .run(&format!("{ROTATE} --override operator --note 'OPS-7 | <b>*now*</b>'"))
        .await
        .exits(0)
        .says("Terraform manages prod/api. Its next run will revert")
        .says("CloudFormation stack Api manages /old/url");
    world.run("resume --yes --delete-old --soak 2s --retain /old/key").await.exits(0);

    let markdown = world.run("report").await.exits(0).stdout;
    let json_output = world.run("report --json").await.exits(0);
    assert!(!markdown.contains(SECRET_MARKER));
    assert!(!json_output.stdout.contains(SECRET_MARKER));
    insta::assert_snapshot!(markdown);

    let report = json_output.json();
    assert_eq!(report["overrides"].as_array().unwrap().len(), 4);
    let retained_key = json!({
        "variable": null,
        "old": "/old/key",
        "new": "/new/key",
        "value": "same value",
        "old_is": "retained",
    });
    assert_eq!(report["hand_back"]["names"][1], retained_key);
    assert!(report["decisions"][0]["identity"].as_str().unwrap().starts_with("arn:aws:sts::"));

    world.allow_all();
    world.on_latest("rollback --yes").await.exits(0);
    world
        .run("report")
        .await
        .says("Health check of prod/api during the rollback")
        .says("your infrastructure code must have the old names");
}

/// Returns whether `text` matches an IAM pattern, in which `*` and `?` are wildcards.
fn matches_iam_pattern(pattern: &str, text: &str) -> bool {
    let regex = regex_lite::escape(pattern).replace("\\*", ".*").replace("\\?", ".");
    regex_lite::Regex::new(&format!("^{regex}$")).unwrap().is_match(text)
}

/// Returns the ARN of a resource in the simulated account.
fn arn(service: &str, resource: &str) -> String {
    format!("arn:aws:{service}:eu-west-1:123456789012:{resource}")
}

/// Returns the ARNs of the parameters in an SSM call, without versions or labels.
fn parameter_arns(call: &Call) -> Vec<String> {
    let batch = call.input["Names"].as_array().into_iter().flatten();
    let names = batch.chain([&call.input["Name"], &call.input["ResourceId"]]);
    names
        .filter_map(Value::as_str)
        .map(|name| arn("ssm", &format!("parameter{}", name.split(':').next().unwrap())))
        .collect()
}

/// Returns the resources on which IAM must allow the action of `call`. An action that takes no
/// resource needs `*`.
fn required_resources(call: &Call) -> Vec<String> {
    let field = |name| call.input[name].as_str().unwrap_or_default();
    let resource = match call.action.as_str() {
        "ssm:DescribeParameters" | "ssm:GetResourcePolicies" => "*".into(),
        action if action.starts_with("ssm:") => return parameter_arns(call),
        action if action.starts_with("secretsmanager:") => {
            // A request has only one of these two fields.
            arn("secretsmanager", &format!("secret:{}{}-a1b2c3", field("Name"), field("SecretId")))
        }
        "codedeploy:CreateDeployment" => arn("codedeploy", "deploymentgroup:api/prod"),
        "codedeploy:GetApplicationRevision" => {
            arn("codedeploy", &format!("application:{}", field("applicationName")))
        }
        "ecs:UpdateService" => {
            arn("ecs", &format!("service/{}/{}", field("cluster"), field("service")))
        }
        "ecs:RegisterTaskDefinition" => {
            arn("ecs", &format!("task-definition/{}:99", field("family")))
        }
        "scheduler:UpdateSchedule" => {
            arn("scheduler", &format!("schedule/default/{}", field("Name")))
        }
        action if action.contains("AccessKey") => "arn:aws:iam::123456789012:user/uploader".into(),
        "s3:ListBucket" => format!("arn:aws:s3:::{}", field("Bucket")),
        "s3:GetObject" | "s3:GetObjectVersion" | "s3:PutObject" => {
            format!("arn:aws:s3:::{}/{}", field("Bucket"), field("Key"))
        }
        _ => "*".into(),
    };
    vec![resource]
}

/// One action that a policy allows on one resource pattern.
#[derive(Clone)]
pub struct Grant {
    pub action: String,
    pub resource_pattern: String,
}

/// Returns everything that an IAM policy document allows.
pub fn grants_of(policy: &Value) -> Vec<Grant> {
    let mut grants = Vec::new();
    for statement in policy["Statement"].as_array().unwrap() {
        for action in statement["Action"].as_array().unwrap() {
            for resource in statement["Resource"].as_array().unwrap() {
                grants.push(Grant {
                    action: action.as_str().unwrap().into(),
                    resource_pattern: resource.as_str().unwrap().into(),
                });
            }
        }
    }
    grants
}

/// Returns whether IAM would allow `call` with only these grants.
pub fn is_allowed(grants: &[Grant], call: &Call) -> bool {
    let is_granted = |resource: &String| {
        grants.iter().any(|grant| {
            grant.action == call.action && matches_iam_pattern(&grant.resource_pattern, resource)
        })
    };
    // `GetCallerIdentity` needs no permission.
    call.action == "sts:GetCallerIdentity" || required_resources(call).iter().all(is_granted)
}

/// Required actions that these tests may never see as a call. Either AWS checks them as part of
/// another call, or the test accounts have no resource to call them on.
const ACTIONS_WITHOUT_A_CALL: &[&str] = &[
    "codebuild:BatchGetProjects",
    "codedeploy:ContinueDeployment",
    "codedeploy:ListApplications",
    "codedeploy:ListDeploymentGroups",
    "codedeploy:RegisterApplicationRevision",
    "codedeploy:StopDeployment",
    "ecs:DescribeDaemon",
    "ecs:DescribeDaemonRevisions",
    "ecs:DescribeDaemonTaskDefinition",
    "ecs:DescribeExpressGatewayService",
    "ecs:TagResource",
    "events:ListTargetsByRule",
    "iam:PassRole",
    "kms:Decrypt",
    "kms:Encrypt",
    "kms:GenerateDataKey",
    "pipes:DescribePipe",
    "scheduler:GetSchedule",
    "secretsmanager:PutResourcePolicy",
    "secretsmanager:PutSecretValue",
    "secretsmanager:TagResource",
    "ssm:AddTagsToResource",
    "ssm:GetResourcePolicies",
    "states:DescribeStateMachine",
];

/// Returns an account with two services and a schedule, whose state store is in S3.
fn world_with_s3_state() -> World {
    let world = world_with_readers(1, None);
    world.call("CreateBucket", json!({"Bucket": "ops"}));
    world.with_s3_state("ops")
}

/// A function that builds an account, and a `run` command for that account.
type PolicyCase = (fn() -> World, &'static str);

/// The rotations whose generated policies are tested.
const POLICY_CASES: [PolicyCase; 6] = [
    (world_with_both_stores, ROTATE_IN_BOTH_STORES),
    (
        || code_deploy_world(&json!({})),
        "run --service prod/api --set DB=generate --soak 0 --yes --delete-old",
    ),
    (
        || World::from_scenario(&Scenario::demo()),
        "run assets/examples/prod.toml --soak 0 --yes --delete-old",
    ),
    (world_with_s3_state, ROTATE_WITH_READERS),
    (
        World::small,
        "run --service prod/api --set DB=generate --in-place --soak 0 --yes --delete-old",
    ),
    (
        World::small,
        "run --service prod/api --rename /old/key=/new/key --strict --no-trash --soak 0 --yes \
         --delete-old",
    ),
];

/// Generates the policy for `run_command`, passing `policy_flags` to `iam-policy`. Then runs, rolls
/// back and purges the rotation with only those permissions, and returns them.
async fn rotate_under_generated_policy(
    world: &World,
    run_command: &str,
    policy_flags: &str,
) -> Vec<Grant> {
    let plan = run_command.strip_prefix("run ").unwrap().replace("--yes --delete-old", "");
    let policy = world.run(&format!("iam-policy {plan} {policy_flags}")).await.exits(0).json();
    let grants = grants_of(&policy);

    world.injector.state().calls.clear();
    let enforced = grants.clone();
    world.injector.state().denial = Some(Box::new(move |call| !is_allowed(&enforced, call)));
    world.run(run_command).await.exits(0);
    world.on_latest("rollback --yes").await.exits(0);
    world.on_latest("purge --yes").await.exits(0);
    grants
}

#[tokio::test(start_paused = true)]
async fn the_full_policy_allows_every_call() {
    for (build_world, run_command) in POLICY_CASES {
        let world = build_world();
        let grants = rotate_under_generated_policy(&world, run_command, "").await;
        let calls = &world.injector.state().calls;
        let denied: BTreeSet<_> = calls
            .iter()
            .filter(|call| !is_allowed(&grants, call))
            .map(|call| format!("{} on {:?}", call.action, required_resources(call)))
            .collect();
        assert_eq!(denied, BTreeSet::new(), "{run_command}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_required_permissions_are_sufficient_and_all_of_them_are_used() {
    for (build_world, run_command) in POLICY_CASES {
        let world = build_world();
        let grants = rotate_under_generated_policy(&world, run_command, "--only required").await;
        let calls = &world.injector.state().calls;
        let unused: Vec<_> = grants
            .iter()
            .map(|grant| grant.action.as_str())
            .filter(|action| !ACTIONS_WITHOUT_A_CALL.contains(action))
            .filter(|action| calls.iter().all(|call| call.action != *action))
            .collect();
        assert_eq!(unused, [""; 0], "{run_command}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_lists_each_resource_unless_that_would_make_it_too_long() {
    /// The most characters that IAM allows in a managed policy.
    const MAX_POLICY_LENGTH: usize = 6144;

    let command = "iam-policy --service prod/api --rename /old/=/new/";
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}}), &json!({}));
    insta::assert_snapshot!(world.run(&format!("{command} --only required")).await.exits(0).stdout);
    world.run("iam-policy").await.exits(0).says("any rotation").says("parameter/*");

    let many_secrets: Value = (0..60)
        .map(|number| (format!("V{number}"), json!(format!("/old/number-{number}"))))
        .collect();
    let world = World::small_with(&json!({}), &json!({"secrets": many_secrets}));
    let output = world.run(command).await.exits(0).says("whole paths");
    assert!(output.json().to_string().len() <= MAX_POLICY_LENGTH);
    assert!(output.stdout.contains("parameter/new/*"));
}
