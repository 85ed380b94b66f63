//! A copy loses nothing: not a field of a task definition, nor a setting of a parameter.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{RENAME, ROTATE, World};
use crate::sim::IncidentCounters;

fn rich_definition(path: &str) -> Value {
    let arn =
        |leaf| format!("arn:aws-us-gov:ssm:us-gov-west-1:123456789012:parameter/{path}/{leaf}");
    json!({
        "family": "rich", "executionRoleArn": "arn:aws-us-gov:iam::123456789012:role/run", "pidMode": "task",
        "cpu": "1 vCPU", "ephemeralStorage": {"sizeInGiB": 40},
        "runtimePlatform": {"cpuArchitecture": "ARM64"},
        "trustedExecutionConfiguration": {"notInTheSdk": [1.25, {"deep": true}]},
        "proxyConfiguration": {"type": "APPMESH", "containerName": "app", "properties": [{"name": "IgnoredGID", "value": ""}]},
        "volumes": [
            {"name": "shared", "efsVolumeConfiguration": {"fileSystemId": "fs-1", "authorizationConfig": {"iam": "ENABLED"}}},
            {"name": "windows", "fsxWindowsFileServerVolumeConfiguration": {
                "fileSystemId": "fs-2", "rootDirectory": "share",
                "authorizationConfig": {"credentialsParameter": arn("fsx"), "domain": "corp.example"},
            }},
        ],
        "containerDefinitions": [{
            "name": "app", "image": "app:1", "healthCheck": {"command": ["CMD", "true"]},
            "command": ["powershell", "-c", "echo \"C:\\x\" '/old/uri' é"],
            "environment": [{"name": "A", "value": "/old/uri"}, {"name": "B", "value": ""}],
            "restartPolicy": {"enabled": true, "ignoredExitCodes": [0]},
            "repositoryCredentials": {"credentialsParameter": "arn:aws-us-gov:secretsmanager:us-gov-west-1:123456789012:secret:hub"},
            "credentialSpecs": [format!("credentialspecdomainless:{}", arn("spec")), "credentialspec:arn:aws-us-gov:s3:::bucket/old/spec"],
            "dockerSecurityOptions": [format!("credentialspec:{}", arn("option"))],
            "secrets": [
                {"name": "URI", "valueFrom": format!("/{path}/uri")},
                {"name": "URI_READ", "valueFrom": "/other/uri_read"},
                {"name": "ABROAD", "valueFrom": "arn:aws-us-gov:ssm:us-gov-east-1:123456789012:parameter/old/uri"},
            ],
        }, {
            "name": "router", "image": "router:1", "essential": false,
            "logConfiguration": {"logDriver": "awsfirelens", "secretOptions": [{"name": "apiKey", "valueFrom": arn("log")}]},
        }],
        "tags": [{"key": "Stack", "value": "rich"}],
    })
}

#[tokio::test(start_paused = true)]
async fn only_the_references_of_a_rich_definition_differ() {
    let world = World::small_with(&json!({"region": "us-gov-west-1"}), &json!({}));
    for name in ["/old/uri", "/old/fsx", "/old/spec", "/old/option", "/old/log", "/other/uri_read"]
    {
        world.put(name, "value");
    }
    world.call("CreateSecret", json!({"Name": "hub", "SecretString": "login"}));
    world.call("RegisterTaskDefinition", rich_definition("old"));
    world.call(
        "CreateService",
        json!({"cluster": "prod", "serviceName": "rich", "taskDefinition": "rich"}),
    );
    sleep(Duration::from_secs(5)).await;

    world
        .run("run --service prod/rich --rename /old/=/new/ --soak 1s --yes --delete-old")
        .await
        .exits(0);
    world.call("RegisterTaskDefinition", rich_definition("new"));
    let [ours, expected] = [2, 3].map(|number| {
        world.account(|it| {
            it.resources.revisions
                [&it.resources.arn("ecs", &format!("task-definition/rich:{number}"))]
                .clone()
        })
    });
    assert_eq!(ours.body, expected.body);
    assert!(ours.tags.contains(&expected.tags[0]) && ours.tags.len() == 3);
    assert_eq!(world.names().iter().filter(|name| name.starts_with("/new/")).count(), 5);
    assert_eq!(world.tally(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_ecs_changes_is_never_deployed() {
    let world = World::small();
    let before = world.snapshot();
    world.on_call("DescribeTaskDefinition", 5, |account| {
        let ours =
            account.resources.revisions.values_mut().find(|revision| revision.number == 2).unwrap();
        ours.body["memory"].take();
    });
    world.run(RENAME).await.exits(4).says("it differs at /memory");
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn every_setting_survives_a_rename_and_an_undelete_behind_empty_pages() {
    let policies = r#"[{"Attributes":{"After":"90","Unit":"Days"},"Type":"NoChangeNotification","Version":"1.0"}]"#;
    let parameters = json!({
        "/old/db": {"KeyId": "alias/data", "Tier": "Advanced", "Value": "x".repeat(6000), "Policies": policies, "Description": "primary"},
        "/old/key": {"Type": "StringList", "Value": "a,b", "AllowedPattern": "[a-z,]+"},
        "/old/url": {"Type": "String", "DataType": "aws:ec2:image", "Value": "ami-0123"},
    });
    let role = json!({"keys": ["alias/data"], "tags": {"team": "platform"}});
    let world = World::small_with(
        &json!({"parameters": parameters}),
        &json!({"behaviour": {"role": role}}),
    );
    world.call("LabelParameterVersion", json!({"Name": "/old/db", "Labels": ["live"]}));
    let before = world.snapshot();
    world.account(|account| {
        account.consistency.empty_pages = 2;
        account
            .resources
            .parameters
            .get_mut("old/db")
            .unwrap()
            .tags
            .insert("aws:cloudformation:stack-name".into(), "s".into());
    });

    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let (after, id) = (world.snapshot(), world.id().await);
    for leaf in ["db", "key", "url"] {
        let (old, new) = (
            &before.parameters[&format!("/old/{leaf}")],
            &after.parameters[&format!("/new/{leaf}")],
        );
        assert_eq!((&new["value"], &new["settings"]), (&old["value"], &old["settings"]));
        assert_eq!(
            new["tags"],
            json!({"team": "platform", "changeover:rotation": id, "changeover:attempt": "1"})
        );
    }
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_name_without_a_slash_keeps_its_spelling_and_cannot_become_itself() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"BARE": "bare"}}));
    world
        .run("plan --service prod/api --rename bare=/bare")
        .await
        .exits(2)
        .says("one and the same");
    world
        .run("run --service prod/api --rename /bare=plain --soak 0 --yes --delete-old")
        .await
        .exits(0);
    assert_eq!(
        world.inputs("RegisterTaskDefinition")[0]["containerDefinitions"][0]["secrets"][0]["valueFrom"],
        "plain"
    );
    assert_eq!(world.value("bare"), None);
}

#[tokio::test(start_paused = true)]
async fn tags_that_cannot_be_read_or_would_not_fit_stop_the_plan() {
    let world = World::small();
    world.deny("ssm:ListTagsForResource");
    world.run(ROTATE).await.exits(1).says("you are denied ssm:ListTagsForResource");
    world.allow_all();
    let tags: Vec<_> = (0..48).map(|n| json!({"Key": format!("t{n}"), "Value": ""})).collect();
    world.call("AddTagsToResource", json!({"ResourceId": "/old/db", "Tags": tags}));
    world.run(ROTATE).await.exits(3).says("/old/db has too many tags");
    assert_eq!(world.aws_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_works_even_after_the_old_revision_is_deleted_for_good() {
    let world = World::small();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let original =
        world.account(|it| it.resources.revisions.remove(&it.services[0].first_revision)).unwrap();
    world
        .on_latest("rollback --yes")
        .await
        .exits(0)
        .says("Registered api:3, an exact copy of api:1");
    assert_eq!(
        world.account(|it| it.resources.revisions[&it.services[0].primary().revision].body.clone()),
        original.body
    );
}
