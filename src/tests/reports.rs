//! `report` and `iam-policy`, which others read.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::code_deploy::deployed_with;
use super::fault_injector::Call;
use super::secrecy::{CANARY, planted};
use super::secrets_manager::{MIXED, mixed};
use super::waves::{SHARED, fleet};
use super::world::{ROTATE, World};
use crate::sim::Scenario;

#[tokio::test(start_paused = true)]
async fn a_report_has_the_people_the_evidence_the_overrides_and_the_hand_back() {
    let world = planted(json!({"ecs": {"tags": [{"key": "ManagedBy", "value": "terraform"}]}}));
    world.account(|it| {
        it.resources
            .parameters
            .get_mut("old/url")
            .unwrap()
            .tags
            .insert("aws:cloudformation:stack-name".into(), "Api".into())
    });
    world.deny("ecs:DeregisterTaskDefinition");
    world.deny("scheduler:ListSchedules");
    let ran = world
        .run(&format!("{ROTATE} --override operator --note 'OPS-7 | <b>*now*</b>'"))
        .await
        .exits(0);
    ran.says("Terraform owns prod/api. Its next run will revert")
        .says("CloudFormation stack Api owns /old/url");
    world.run("resume --yes --delete-old --soak 2s --retain /old/key").await.exits(0);
    let (page, document) =
        (world.run("report").await.exits(0).out, world.run("report --json").await.exits(0));
    assert!(!page.contains(CANARY) && !document.out.contains(CANARY));
    insta::assert_snapshot!(page);

    let document = document.json();
    assert_eq!(document["overrides"].as_array().unwrap().len(), 4);
    assert_eq!(
        document["hand_back"]["names"][1],
        json!({"variable": null, "old": "/old/key", "new": "/new/key", "value": "same value", "old_is": "retained"})
    );
    assert!(document["decisions"][0]["identity"].as_str().unwrap().starts_with("arn:aws:sts::"));

    world.allow_all();
    world.on_latest("rollback --yes").await.exits(0);
    world.run("report").await.says("on its way back").says("the code needs no change");
}

fn matches(pattern: &str, text: &str) -> bool {
    let pattern = regex_lite::escape(pattern).replace("\\*", ".*").replace("\\?", ".");
    regex_lite::Regex::new(&format!("^{pattern}$")).unwrap().is_match(text)
}

/// What IAM would weigh for a call: its action on each of these. `*` where it takes no resource.
fn resources(call: &Call) -> Vec<String> {
    let arn =
        |service, resource: String| format!("arn:aws:{service}:eu-west-1:123456789012:{resource}");
    let text = |field| call.input[field].as_str().unwrap_or_default();
    let names = call.input["Names"]
        .as_array()
        .into_iter()
        .flatten()
        .chain([&call.input["Name"], &call.input["ResourceId"]]);
    let parameter =
        |name: &str| arn("ssm", format!("parameter{}", name.split(':').next().unwrap()));
    match call.action.as_str() {
        "ssm:DescribeParameters" | "ssm:GetResourcePolicies" => vec!["*".into()],
        action if action.starts_with("ssm:") => {
            names.filter_map(Value::as_str).map(parameter).collect()
        }
        action if action.starts_with("secretsmanager:") => {
            vec![arn(
                "secretsmanager",
                format!("secret:{}{}-a1b2c3", text("Name"), text("SecretId")),
            )]
        }
        "codedeploy:CreateDeployment"
        | "codedeploy:StopDeployment"
        | "codedeploy:ContinueDeployment" => {
            vec![arn("codedeploy", "deploymentgroup:api/prod".into())]
        }
        "codedeploy:GetApplicationRevision" => {
            vec![arn("codedeploy", format!("application:{}", text("applicationName")))]
        }
        "ecs:UpdateService" => {
            vec![arn("ecs", format!("service/{}/{}", text("cluster"), text("service")))]
        }
        "ecs:RegisterTaskDefinition" => {
            vec![arn("ecs", format!("task-definition/{}:99", text("family")))]
        }
        "scheduler:UpdateSchedule" => {
            vec![arn("scheduler", format!("schedule/default/{}", text("Name")))]
        }
        "s3:ListBucket" => vec![format!("arn:aws:s3:::{}", text("Bucket"))],
        "s3:GetObject" | "s3:PutObject" => {
            vec![format!("arn:aws:s3:::{}/{}", text("Bucket"), text("Key"))]
        }
        _ => vec!["*".into()],
    }
}

fn grants(policy: &Value) -> Vec<(String, String)> {
    let texts = |list: &Value| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()))
    };
    let each = |it: &Value| {
        Vec::from_iter(texts(&it["Action"]).into_iter().flat_map(|action| {
            texts(&it["Resource"]).into_iter().map(move |on| (action.clone(), on))
        }))
    };
    policy["Statement"].as_array().unwrap().iter().flat_map(each).collect()
}

fn allows(grants: &[(String, String)], call: &Call) -> bool {
    let on = |resource: &String| {
        grants.iter().any(|(action, pattern)| *action == call.action && matches(pattern, resource))
    };
    call.action == "sts:GetCallerIdentity" || resources(call).iter().all(on)
}

/// AWS weighs these inside other calls, or the accounts here have nothing to call them on.
const UNCALLED: &str = "ecs:TagResource iam:PassRole ssm:AddTagsToResource kms:Decrypt kms:Encrypt kms:GenerateDataKey \
    ecs:DescribeDaemon ecs:DescribeDaemonRevisions ecs:DescribeDaemonTaskDefinition ecs:DescribeExpressGatewayService \
    events:ListTargetsByRule scheduler:GetSchedule ssm:GetResourcePolicies \
    secretsmanager:TagResource secretsmanager:PutSecretValue secretsmanager:PutResourcePolicy codedeploy:RegisterApplicationRevision \
    codedeploy:ListApplications codedeploy:ListDeploymentGroups codedeploy:StopDeployment codedeploy:ContinueDeployment";

#[tokio::test(start_paused = true)]
async fn the_policy_allows_every_call_and_the_required_part_is_enough_and_all_used() {
    let shared = || {
        let world = fleet(1, None);
        world.call("CreateBucket", json!({"Bucket": "ops"}));
        world.sharing("ops")
    };
    let plans: [(&dyn Fn() -> World, &str); 6] = [
        (&mixed, MIXED),
        (
            &|| deployed_with(&json!({})),
            "run --service prod/api --set DB=generate --soak 0 --yes --delete-old",
        ),
        (
            &|| World::of(&Scenario::demo()),
            "run assets/examples/prod.toml --soak 0 --yes --delete-old",
        ),
        (&shared, SHARED),
        (
            &World::small,
            "run --service prod/api --set DB=generate --in-place --soak 0 --yes --delete-old",
        ),
        (
            &World::small,
            "run --service prod/api --rename /old/key=/new/key --strict --no-trash --soak 0 --yes --delete-old",
        ),
    ];
    for ((world, run), only) in
        plans.iter().flat_map(|plan| [(plan, ""), (plan, "--only required")])
    {
        let (world, plan) = (world(), run[4..].replace("--yes --delete-old", ""));
        let grants = grants(&world.run(&format!("iam-policy {plan} {only}")).await.exits(0).json());
        world.tap.wiring().calls.clear();
        let enforced = grants.clone();
        world.tap.wiring().denial = Some(Box::new(move |call| !allows(&enforced, call)));
        world.run(run).await.exits(0);
        world.on_latest("rollback --yes").await.exits(0);
        world.on_latest("purge --yes").await.exits(0);

        let calls = &world.tap.wiring().calls;
        if only.is_empty() {
            let denied = calls
                .iter()
                .filter(|call| !allows(&grants, call))
                .map(|call| format!("{} on {:?}", call.action, resources(call)));
            assert_eq!(BTreeSet::from_iter(denied), BTreeSet::new(), "{run}");
        } else {
            let unused = grants
                .iter()
                .map(|(action, _)| action)
                .filter(|action| !UNCALLED.split_whitespace().any(|it| it == *action));
            assert_eq!(
                Vec::from_iter(
                    unused.filter(|action| calls.iter().all(|call| call.action != **action))
                ),
                [""; 0],
                "{run}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_names_its_resources_until_it_would_be_too_long() {
    let plan = "iam-policy --service prod/api --rename /old/=/new/";
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}}), &json!({}));
    insta::assert_snapshot!(world.run(&format!("{plan} --only required")).await.exits(0).out);
    world.run("iam-policy").await.exits(0).says("any rotation").says("parameter/*");

    let many =
        Value::from_iter((0..60).map(|n| (format!("V{n}"), json!(format!("/old/number-{n}")))));
    let ran = World::small_with(&json!({}), &json!({"secrets": many}))
        .run(plan)
        .await
        .exits(0)
        .says("whole paths");
    assert!(ran.json().to_string().len() <= 6144 && ran.out.contains("parameter/new/*"));
}
