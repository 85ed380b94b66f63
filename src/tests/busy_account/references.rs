//! Tests that the search for readers does not overlook a reader because its reference is unusual
//! or because AWS's reply is incomplete.

use std::time::Duration;

use serde_json::json;

use crate::tests::readers::register_one_container;
use crate::tests::world::{RENAME, World};

/// Creates the service `prod/billing`, whose variable `X` has `reference`.
fn add_billing_service(world: &World, reference: &str) {
    let container = json!({"name": "billing", "secrets": [{"name": "X", "valueFrom": reference}]});
    world.account(|account| register_one_container(account, "billing", container));
    let service = json!({"cluster": "prod", "serviceName": "billing", "taskDefinition": "billing"});
    world.call("CreateService", service);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_reads_a_secret_through_parameter_store_is_a_reader() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"DB": "secretsmanager:old/db"}}));
    add_billing_service(&world, "/aws/reference/secretsmanager/old/db");

    let command = "run --service prod/api --set DB=generate --soak 0 --yes --delete-old";
    world.run(command).await.exits(3).says("prod/billing");
    assert!(world.value("secretsmanager:old/db").is_some());

    world.call("DeleteSecret", json!({"SecretId": "old/db"}));
    world.skip(Duration::from_secs(5)).await;
    let findings = world.run("audit --json").await.exits(3).json()["findings"].take();
    assert_eq!(findings[0]["kind"], "missing");
    assert_eq!(findings[0]["subject"], "secretsmanager:old/db");
}

#[tokio::test(start_paused = true)]
async fn an_unrecognized_reference_that_contains_the_name_is_a_reader() {
    let world = World::small();
    add_billing_service(&world, "arn:aws:ssm:::parameter/old/db");
    world.run(&format!("{RENAME} --delete-old")).await.exits(3).says("prod/billing");
    assert!(world.value("/old/db").is_some());
    assert!(world.value("/old/key").is_none());
}

#[tokio::test(start_paused = true)]
async fn any_other_unrecognized_reference_is_reported_without_its_text() {
    let world = World::small();
    add_billing_service(&world, "pasted password!");
    // The second search uses the cache.
    for _ in 0..2 {
        let readers = world.run("readers /old/db --json").await.exits(0).json();
        assert_eq!(readers["coverage"]["unrecognized"][0]["variable"], "X");
    }

    let strict = world.run(&format!("{RENAME} --delete-old --strict")).await.exits(3);
    assert!(world.value("/old/db").is_some());
    let lenient = world.run("resume --yes --delete-old --no-strict").await;
    let lenient = lenient.exits(0).says("X of prod/billing");
    for text in [strict.combined(), lenient.combined(), world.journals()] {
        assert!(!text.contains("pasted"), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_incomplete_description_of_a_service_or_task_definition_blocks_the_deletion() {
    let arn = "arn:aws:ecs:eu-west-1:123456789012:task-definition/billing:1";
    let definition_with = |containers| {
        let body = json!({"taskDefinitionArn": arn, "containerDefinitions": containers});
        json!({"taskDefinition": body})
    };
    let without_reference = json!([{"name": "X"}]);
    let bad_secret = json!({"name": "billing", "secrets": without_reference});
    let bad_log_option =
        json!({"name": "billing", "logConfiguration": {"secretOptions": without_reference}});
    let without_revision = |name| json!({"serviceName": name, "status": "ACTIVE"});
    let without_status = |name| json!({"serviceName": name});
    let incomplete_replies = [
        ("DescribeTaskDefinition", json!({"taskDefinition": {"taskDefinitionArn": arn}})),
        ("DescribeTaskDefinition", definition_with(json!([]))),
        ("DescribeTaskDefinition", definition_with(json!([bad_secret]))),
        ("DescribeTaskDefinition", definition_with(json!([bad_log_option]))),
        (
            "DescribeServices",
            json!({"services": [without_revision("api"), without_revision("billing")]}),
        ),
        (
            "DescribeServices",
            json!({"services": [without_status("api"), without_status("billing")]}),
        ),
    ];

    for (operation, reply) in incomplete_replies {
        let world = World::small();
        world.run(RENAME).await.exits(0);
        add_billing_service(&world, "/old/db");
        // After this, the task definition can be found only through the service.
        world.call("DeregisterTaskDefinition", json!({"taskDefinition": "billing:1"}));
        world.injector.state().fake_response = Some(Box::new(move |call| {
            if call.operation == operation && call.input.to_string().contains("billing") {
                Some((200, reply.clone()))
            } else {
                None
            }
        }));
        world.run("resume --yes --delete-old").await.exits(5).says(&format!("ecs:{operation}"));
        assert_eq!(world.parameter_names().len(), 6);
    }
}
