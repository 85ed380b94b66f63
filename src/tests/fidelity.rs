//! Tests that copies keep every field of a task definition and every setting of a parameter.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{RENAME, ROTATE, World};
use crate::sim::IncidentCounters;

/// Returns a task definition that uses many unusual fields, with its secrets under `/{path}/`.
///
/// It also has text that only resembles those references, which a rotation must not change.
fn complex_task_definition(path: &str) -> Value {
    let arn =
        |leaf| format!("arn:aws-us-gov:ssm:us-gov-west-1:123456789012:parameter/{path}/{leaf}");
    let registry_login = "arn:aws-us-gov:secretsmanager:us-gov-west-1:123456789012:secret:hub";
    let in_other_region = "arn:aws-us-gov:ssm:us-gov-east-1:123456789012:parameter/old/uri";
    let app = json!({
        "name": "app",
        "image": "app:1",
        "healthCheck": {"command": ["CMD", "true"]},
        "command": ["powershell", "-c", "echo \"C:\\x\" '/old/uri' é"],
        "environment": [{"name": "A", "value": "/old/uri"}, {"name": "B", "value": ""}],
        "restartPolicy": {"enabled": true, "ignoredExitCodes": [0]},
        "repositoryCredentials": {"credentialsParameter": registry_login},
        "credentialSpecs": [
            format!("credentialspecdomainless:{}", arn("spec")),
            "credentialspec:arn:aws-us-gov:s3:::bucket/old/spec",
        ],
        "dockerSecurityOptions": [format!("credentialspec:{}", arn("option"))],
        "secrets": [
            {"name": "URI", "valueFrom": format!("/{path}/uri")},
            {"name": "URI_READ", "valueFrom": "/other/uri_read"},
            {"name": "OTHER_REGION", "valueFrom": in_other_region},
        ],
    });
    let log_router = json!({
        "name": "router",
        "image": "router:1",
        "essential": false,
        "logConfiguration": {
            "logDriver": "awsfirelens",
            "secretOptions": [{"name": "apiKey", "valueFrom": arn("log")}],
        },
    });
    let efs_volume = json!({
        "name": "shared",
        "efsVolumeConfiguration": {
            "fileSystemId": "fs-1",
            "authorizationConfig": {"iam": "ENABLED"},
        },
    });
    let fsx_volume = json!({
        "name": "windows",
        "fsxWindowsFileServerVolumeConfiguration": {
            "fileSystemId": "fs-2",
            "rootDirectory": "share",
            "authorizationConfig": {"credentialsParameter": arn("fsx"), "domain": "corp.example"},
        },
    });
    json!({
        "family": "complex",
        "executionRoleArn": "arn:aws-us-gov:iam::123456789012:role/run",
        "pidMode": "task",
        "cpu": "1 vCPU",
        "ephemeralStorage": {"sizeInGiB": 40},
        "runtimePlatform": {"cpuArchitecture": "ARM64"},
        "trustedExecutionConfiguration": {"notInTheSdk": [1.25, {"deep": true}]},
        "proxyConfiguration": {
            "type": "APPMESH",
            "containerName": "app",
            "properties": [{"name": "IgnoredGID", "value": ""}],
        },
        "volumes": [efs_volume, fsx_volume],
        "containerDefinitions": [app, log_router],
        "tags": [{"key": "Stack", "value": "complex"}],
    })
}

#[tokio::test(start_paused = true)]
async fn only_the_references_change_in_the_copy_of_a_complex_task_definition() {
    let world = World::small_with(&json!({"region": "us-gov-west-1"}), &json!({}));
    let names = ["/old/uri", "/old/fsx", "/old/spec", "/old/option", "/old/log", "/other/uri_read"];
    for name in names {
        world.put(name, "value");
    }
    world.call("CreateSecret", json!({"Name": "hub", "SecretString": "login"}));
    world.call("RegisterTaskDefinition", complex_task_definition("old"));
    let service = json!({"cluster": "prod", "serviceName": "complex", "taskDefinition": "complex"});
    world.call("CreateService", service);
    sleep(Duration::from_secs(5)).await;

    let command = "run --service prod/complex --rename /old/=/new/ --soak 1s --yes --delete-old";
    world.run(command).await.exits(0);
    world.call("RegisterTaskDefinition", complex_task_definition("new"));
    let revision = |number: u32| {
        world.account(|account| {
            let arn = account.resources.arn("ecs", &format!("task-definition/complex:{number}"));
            account.resources.revisions[&arn].clone()
        })
    };
    let copy = revision(2);
    let expected = revision(3);
    assert_eq!(copy.body, expected.body);
    // The copy has the original's tag and the two that a rotation adds.
    assert!(copy.tags.contains(&expected.tags[0]));
    assert_eq!(copy.tags.len(), 3);
    assert_eq!(world.parameter_names().iter().filter(|name| name.starts_with("/new/")).count(), 5);
    assert_eq!(world.incidents(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_ecs_changes_is_never_deployed() {
    let world = World::small();
    let before = world.snapshot();
    world.on_call("DescribeTaskDefinition", 5, |account| {
        let mut revisions = account.resources.revisions.values_mut();
        let copy = revisions.find(|revision| revision.number == 2).unwrap();
        copy.body["memory"].take();
    });
    world.run(RENAME).await.exits(4).says("it differs at /memory");
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn every_setting_survives_a_rename_and_a_rollback_even_when_aws_returns_empty_pages() {
    let policies = concat!(
        r#"[{"Attributes":{"After":"90","Unit":"Days"},"#,
        r#""Type":"NoChangeNotification","Version":"1.0"}]"#,
    );
    let parameters = json!({
        "/old/db": {
            "KeyId": "alias/data",
            "Tier": "Advanced",
            "Value": "x".repeat(6000),
            "Policies": policies,
            "Description": "primary",
        },
        "/old/key": {"Type": "StringList", "Value": "a,b", "AllowedPattern": "[a-z,]+"},
        "/old/url": {"Type": "String", "DataType": "aws:ec2:image", "Value": "ami-0123"},
    });
    let role = json!({"keys": ["alias/data"], "tags": {"team": "platform"}});
    let service = json!({"behaviour": {"role": role}});
    let world = World::small_with(&json!({"parameters": parameters}), &service);
    world.call("LabelParameterVersion", json!({"Name": "/old/db", "Labels": ["live"]}));
    let before = world.snapshot();
    world.account(|account| {
        account.consistency.empty_pages = 2;
        // Tags that start with `aws:` are reserved, so this one must not be copied.
        let parameter = account.resources.parameters.get_mut("old/db").unwrap();
        parameter.tags.insert("aws:cloudformation:stack-name".into(), "s".into());
    });

    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let after = world.snapshot();
    let id = world.id().await;
    for leaf in ["db", "key", "url"] {
        let old = &before.parameters[&format!("/old/{leaf}")];
        let new = &after.parameters[&format!("/new/{leaf}")];
        assert_eq!(new["value"], old["value"]);
        assert_eq!(new["settings"], old["settings"]);
        assert_eq!(
            new["tags"],
            json!({"team": "platform", "changeover:rotation": id, "changeover:attempt": "1"})
        );
    }
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_name_without_a_leading_slash_keeps_its_spelling_and_cannot_be_renamed_to_itself() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"BARE": "bare"}}));
    let refusal = world.run("plan --service prod/api --rename bare=/bare").await;
    refusal.exits(2).says("both names refer to the same secret");

    let rename = "run --service prod/api --rename /bare=plain --soak 0 --yes --delete-old";
    world.run(rename).await.exits(0);
    let registered = &world.inputs("RegisterTaskDefinition")[0];
    assert_eq!(registered["containerDefinitions"][0]["secrets"][0]["valueFrom"], "plain");
    assert_eq!(world.value("bare"), None);
}

#[tokio::test(start_paused = true)]
async fn a_rotation_does_not_start_if_tags_cannot_be_read_or_are_too_many_to_copy() {
    let world = World::small();
    world.deny("ssm:ListTagsForResource");
    world.run(ROTATE).await.exits(1).says("access was denied for ssm:ListTagsForResource");

    world.allow_all();
    let tags: Vec<_> = (0..48).map(|n| json!({"Key": format!("t{n}"), "Value": ""})).collect();
    world.call("AddTagsToResource", json!({"ResourceId": "/old/db", "Tags": tags}));
    world.run(ROTATE).await.exits(3).says("/old/db has too many tags");
    assert_eq!(world.aws_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_works_even_after_the_old_revision_is_permanently_deleted() {
    let world = World::small();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let original = world.account(|account| {
        account.resources.revisions.remove(&account.services[0].first_revision).unwrap()
    });
    let rollback = world.on_latest("rollback --yes").await;
    rollback.exits(0).says("Registered api:3, an exact copy of api:1");
    let deployed_body = world.account(|account| {
        let revision = &account.services[0].primary().revision;
        account.resources.revisions[revision].body.clone()
    });
    assert_eq!(deployed_body, original.body);
}
