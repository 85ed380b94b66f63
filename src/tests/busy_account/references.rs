//! References and replies that the search for readers must not take for "reads nothing".

use serde_json::json;

use crate::tests::readers::register;
use crate::tests::world::{RENAME, World};

fn add_billing(world: &World, reference: &str) {
    let container = json!({"name": "billing", "secrets": [{"name": "X", "valueFrom": reference}]});
    world.account(|account| register(account, "billing", container));
    let service = json!({"cluster": "prod", "serviceName": "billing", "taskDefinition": "billing"});
    world.call("CreateService", service);
}

#[tokio::test(start_paused = true)]
async fn a_service_that_reads_a_secret_through_parameter_store_is_a_reader() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"DB": "secretsmanager:old/db"}}));
    add_billing(&world, "/aws/reference/secretsmanager/old/db");

    let run = "run --service prod/api --set DB=generate --soak 0 --yes --delete-old";
    world.run(run).await.exits(3).says("prod/billing");
    assert!(world.value("secretsmanager:old/db").is_some());

    world.call("DeleteSecret", json!({"SecretId": "old/db"}));
    world.skip(std::time::Duration::from_secs(5)).await;
    let findings = world.run("audit --json").await.exits(3).json()["findings"].take();
    assert_eq!(findings[0]["kind"], "missing");
    assert_eq!(findings[0]["subject"], "secretsmanager:old/db");
}

#[tokio::test(start_paused = true)]
async fn an_unrecognized_reference_that_contains_the_name_is_a_reader() {
    let world = World::small();
    add_billing(&world, "arn:aws:ssm:::parameter/old/db");
    world.run(&format!("{RENAME} --delete-old")).await.exits(3).says("prod/billing");
    assert!(world.value("/old/db").is_some() && world.value("/old/key").is_none());
}

#[tokio::test(start_paused = true)]
async fn any_other_unrecognized_reference_is_reported_without_its_text() {
    let world = World::small();
    add_billing(&world, "pasted password!");
    // The second search uses the cache.
    for _ in 0..2 {
        let found = world.run("readers /old/db --json").await.exits(0).json();
        assert_eq!(found["coverage"]["unrecognized"][0]["variable"], "X");
    }

    let strict = world.run(&format!("{RENAME} --delete-old --strict")).await.exits(3);
    assert!(world.value("/old/db").is_some());
    let lenient = world.run("resume --yes --delete-old --no-strict").await.exits(0);
    let output = lenient.says("X of prod/billing").all() + &strict.all() + &world.journals();
    assert!(!output.contains("pasted"));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_lacks_what_a_service_runs_blocks_the_deletion() {
    let arn = "arn:aws:ecs:eu-west-1:123456789012:task-definition/billing:1";
    let definition = |containers| {
        let body = json!({"taskDefinitionArn": arn, "containerDefinitions": containers});
        json!({"taskDefinition": body})
    };
    let service = |name| json!({"serviceName": name, "status": "ACTIVE"});
    for (operation, reply) in [
        ("DescribeTaskDefinition", json!({"taskDefinition": {"taskDefinitionArn": arn}})),
        ("DescribeTaskDefinition", definition(json!([]))),
        (
            "DescribeTaskDefinition",
            definition(json!([{"name": "billing", "secrets": [{"name": "X"}]}])),
        ),
        (
            "DescribeTaskDefinition",
            definition(
                json!([{"name": "billing", "logConfiguration": {"secretOptions": [{"name": "X"}]}}]),
            ),
        ),
        ("DescribeServices", json!({"services": [service("api"), service("billing")]})),
        (
            "DescribeServices",
            json!({"services": [{"serviceName": "api"}, {"serviceName": "billing"}]}),
        ),
    ] {
        let world = World::small();
        world.run(RENAME).await.exits(0);
        add_billing(&world, "/old/db");
        // Only the service is left as a reader.
        world.call("DeregisterTaskDefinition", json!({"taskDefinition": "billing:1"}));
        world.tap.wiring().forgery = Some(Box::new(move |call| {
            let is_forged =
                call.operation == operation && call.input.to_string().contains("billing");
            is_forged.then(|| (200, reply.clone()))
        }));
        world.run("resume --yes --delete-old").await.exits(5).says(&format!("ecs:{operation}"));
        assert_eq!(world.names().len(), 6);
    }
}
