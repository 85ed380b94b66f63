//! Secrets Manager as source and as target, alone and beside SSM.

use std::time::Duration;

use serde_json::{Value, json};

use super::in_place::in_tasks;
use super::readers::register;
use super::world::World;
use crate::sim::IncidentCounters;

const RUN: &str = "run --service prod/api --soak 1s --yes --delete-old";
/// Renames in both stores, and gives one key of a JSON secret a new value.
pub const MIXED: &str = "run --service prod/api --rename /old/db=/new/db \
    --rename secretsmanager:old/=secretsmanager:new/ --set PASSWORD=generate --soak 1s --yes --delete-old";
const BROKER: &str =
    r#"{ "user": "api",  "port": 5672.0, "password": "first-password", "note": "caf\u00e9" }"#;

pub fn mixed() -> World {
    let parameters = json!({
        "secretsmanager:old/broker": {"SecretString": BROKER, "KmsKeyId": "alias/data", "Description": "AMQP"},
    });
    let secrets = json!({
        "PASSWORD": "secretsmanager:old/broker:password::",
        "TOKEN": "secretsmanager:old/token",
        "USER": "secretsmanager:old/broker:user:AWSCURRENT:",
    });
    World::small_with(&json!({"parameters": parameters}), &json!({"secrets": secrets}))
}

fn reference(world: &World, variable: &str) -> String {
    let containers = world.containers(0);
    let mut secrets = containers[0]["secrets"].as_array().unwrap().iter();
    secrets.find(|it| it["name"] == variable).unwrap()["valueFrom"].as_str().unwrap().into()
}

fn arn(world: &World, name: &str) -> String {
    world.account(|it| it.resources.secrets[name].arn.clone())
}

/// Moves the service to a revision with these in its container.
fn redeploy(world: &World, more: &Value) {
    let mut body =
        world.account(|it| it.resources.revisions[&it.services[0].primary().revision].body.clone());
    crate::sim::merge(&mut body["containerDefinitions"][0], more);
    world.call("RegisterTaskDefinition", body);
    world.call(
        "UpdateService",
        json!({"cluster": "prod", "service": "api", "taskDefinition": "api"}),
    );
}

async fn settle() {
    tokio::time::sleep(Duration::from_secs(10)).await;
}

#[tokio::test(start_paused = true)]
async fn mixed_references_rotate_in_one_run_and_come_back() {
    let world = mixed();
    let policy = |arn: String| {
        json!({"Statement": [{"Effect": "Deny", "Principal": "*", "Resource": arn}]}).to_string()
    };
    world.call(
        "secretsmanager:PutResourcePolicy",
        json!({"SecretId": "old/broker", "ResourcePolicy": policy(arn(&world, "old/broker"))}),
    );
    settle().await;
    let before = world.snapshot();
    let ran = world.run(MIXED).await.exits(0);

    let (after, new) = (world.snapshot().parameters, arn(&world, "new/broker"));
    assert_eq!(
        ["DB", "PASSWORD", "TOKEN", "USER"].map(|it| reference(&world, it)),
        [
            "/new/db".into(),
            format!("{new}:password::"),
            arn(&world, "new/token"),
            format!("{new}:user:AWSCURRENT:")
        ]
    );
    let (old, copy) = (&after["deleted:old/broker"], &after["secretsmanager:new/broker"]);
    assert_eq!((&copy["settings"], &copy["tags"]["team"]), (&old["settings"], &json!("platform")));
    assert_eq!(copy["policy"], policy(new));
    assert_eq!(after["secretsmanager:new/token"]["value"], after["deleted:old/token"]["value"]);
    let text = copy["value"].as_str().unwrap();
    let password =
        serde_json::from_str::<Value>(text).unwrap()["password"].as_str().unwrap().to_owned();
    assert_eq!((password.len(), text), (32, &*BROKER.replace("first-password", &password)));
    assert!(world.inputs("DeleteSecret").iter().all(|it| it["RecoveryWindowInDays"] == 30));
    for value in [&*password, "first-password"] {
        assert!(!ran.all().contains(value) && !world.journals().contains(value));
    }

    world.on_latest("rollback --yes").await.exits(0);
    let mut back = world.snapshot();
    let (_, trashed) = back.parameters.iter().find(|(name, _)| name.contains("trash")).unwrap();
    assert_eq!(trashed["policy"], policy(trashed["arn"].as_str().unwrap().into()));
    assert_eq!(back.take_trash(), [text]);
    assert_eq!((back, world.tally()), (before, IncidentCounters::default()));

    // The names are free again, and nothing is generated twice.
    world.on_latest("resume --forward --yes").await.exits(0);
    assert_eq!(world.value("secretsmanager:new/broker").unwrap(), text);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_of_step_one_frees_the_name_for_another_rotation() {
    let world = mixed();
    let line = "run --service prod/api --rename secretsmanager:old/token=secretsmanager:new/token --yes --until create";
    for _ in 0..2 {
        world.run(line).await.exits(0);
        world.run("rollback --yes").await.exits(0);
    }
    assert_eq!(world.inputs("CreateSecret").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_value_moves_between_the_stores_in_both_directions() {
    let world = mixed();
    let (before, db, token) =
        (world.snapshot(), world.value("/old/db"), world.value("secretsmanager:old/token"));
    let moves =
        "--rename /old/db=secretsmanager:new/db --rename secretsmanager:old/token=/new/token";
    world.run(&format!("{RUN} {moves}")).await.exits(0);
    assert_eq!((world.value("secretsmanager:new/db"), world.value("/new/token")), (db, token));
    assert_eq!(reference(&world, "DB"), arn(&world, "new/db"));
    assert_eq!(world.snapshot().parameters["/new/token"]["settings"]["Type"], "SecureString");
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!((world.snapshot(), world.tally()), (before, IncidentCounters::default()));
}

#[tokio::test(start_paused = true)]
async fn one_key_moves_to_ssm_and_the_secret_stays_for_the_other() {
    let world = mixed();
    world.run(&format!("{RUN} --name PASSWORD=/new/password")).await.exits(0).says("is kept");
    assert_eq!(world.value("/new/password").unwrap(), "first-password");
    assert_eq!(world.value("secretsmanager:old/broker").unwrap(), BROKER);
}

#[tokio::test(start_paused = true)]
async fn the_versions_that_references_select_are_copied() {
    let world = mixed();
    let put = |value| {
        world.call("PutSecretValue", json!({"SecretId": "old/token", "SecretString": value}))
    };
    let (id, _, _) = (put("by-id")["VersionId"].take(), put("previous"), put("current"));
    let from = |name, selectors: String| json!({"name": name, "valueFrom": format!("{}{selectors}", arn(&world, "old/token"))});
    let secrets = [
        from("A", format!(":::{}", id.as_str().unwrap())),
        from("B", "::AWSPREVIOUS:".into()),
        from("C", String::new()),
    ];
    redeploy(&world, &json!({"secrets": secrets}));
    settle().await;

    world
        .run(&format!("{RUN} --rename secretsmanager:old/token=secretsmanager:new/token"))
        .await
        .exits(0);
    let values = world.account(|it| it.services[0].tasks.last().unwrap().values.clone());
    assert_eq!(values, ["by-id", "previous", "current"]);
    assert_eq!(reference(&world, "B"), format!("{}::AWSPREVIOUS:", arn(&world, "new/token")));
}

#[tokio::test(start_paused = true)]
async fn a_key_changes_in_place_and_back() {
    let world = mixed();
    let password =
        |world: &World| world.account(|it| it.services[0].tasks.last().unwrap().values[2].clone());
    world
        .run(&format!("{RUN} --in-place --set PASSWORD=file:{}", world.file("value", "se\"cond")))
        .await
        .exits(0);
    assert_eq!(
        world.value("secretsmanager:old/broker").unwrap(),
        BROKER.replace("first-password", "se\\\"cond")
    );
    assert_eq!((password(&world), in_tasks(&world).len()), ("se\"cond".into(), 1));
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.value("secretsmanager:old/broker").unwrap(), BROKER);
    assert_eq!(password(&world), "first-password");
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_something_else_manages_is_refused_with_the_reason() {
    for (setting, value, why) in [
        ("RotationEnabled", json!(true), "rotates automatically"),
        ("ReplicationStatus", json!([{"Region": "us-east-1"}]), "is replicated"),
        ("PrimaryRegion", json!("us-east-1"), "is replicated"),
        ("OwningService", json!("rds"), "rds owns it"),
    ] {
        let world = mixed();
        world.account(|it| {
            it.resources.secrets.get_mut("old/token").unwrap().settings[setting] = value
        });
        for change in [
            "--set TOKEN=generate",
            "--set TOKEN=generate --in-place",
            "--rename secretsmanager:old/token=/new/token",
        ] {
            world.run(&format!("{RUN} {change}")).await.exits(3).says(why);
        }
        assert_eq!(world.aws_writes(), [""; 0]);
        world.run(&format!("{RUN} --set DB=generate")).await.exits(0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_that_is_scheduled_for_deletion_is_explained_or_passed_over() {
    let world = mixed();
    world.call("CreateSecret", json!({"Name": "old/token-v2", "SecretString": "earlier"}));
    world.call("DeleteSecret", json!({"SecretId": "old/token-v2"}));
    settle().await;
    let rename = "--rename secretsmanager:old/token=secretsmanager:old/token-v2";
    world
        .run(&format!("{RUN} {rename}"))
        .await
        .exits(3)
        .says("scheduled for deletion")
        .says("restore-secret");
    world.run(&format!("{RUN} --set TOKEN=generate")).await.exits(0).says("old/token-v3");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_after_the_recovery_window_is_refused_before_any_write() {
    let world = mixed();
    world.run(&format!("{RUN} --set TOKEN=generate")).await.exits(0);
    world.skip(Duration::from_hours(31 * 24)).await;
    let writes = world.aws_writes();
    world.on_latest("rollback --yes").await.exits(3).says("recovery window is over");
    assert_eq!(world.aws_writes(), writes);
}

#[tokio::test(start_paused = true)]
async fn registry_credentials_move_and_are_a_reader() {
    let world = mixed();
    world.call(
        "CreateSecret",
        json!({"Name": "old/registry", "SecretString": r#"{"username":"a","password":"b"}"#}),
    );
    let credentials = json!({"credentialsParameter": arn(&world, "old/registry")});
    redeploy(&world, &json!({"repositoryCredentials": credentials}));
    world.account(|it| {
        register(it, "job", json!({"name": "job", "repositoryCredentials": credentials}))
    });
    settle().await;

    world.run(&format!("{RUN} --rename secretsmanager:old/registry=/new/registry")).await.exits(2);
    world
        .run(&format!("{RUN} --rename secretsmanager:old/registry=secretsmanager:new/registry"))
        .await
        .exits(3)
        .says("job");
    assert_eq!(
        world.containers(0)[0]["repositoryCredentials"]["credentialsParameter"],
        arn(&world, "new/registry")
    );
    assert!(world.value("secretsmanager:old/registry").is_some());
}

#[tokio::test(start_paused = true)]
async fn the_preflight_and_the_surveys_cover_secrets() {
    let world = mixed();
    world.account(|it| {
        it.services[0].simulation.role.paths = Some(vec!["/".into(), "secretsmanager:old/".into()])
    });
    world.run(MIXED).await.exits(3).says("lacks secretsmanager:GetSecretValue");
    for word in ["secretsmanager:old/broker", "secretsmanager:old/", &arn(&world, "old/broker")] {
        world
            .run(&format!("readers {word}"))
            .await
            .says("secretsmanager:old/broker")
            .says("prod/api");
    }
    world.call("DeleteSecret", json!({"SecretId": "old/token"}));
    settle().await;
    insta::assert_snapshot!(world.run("inspect --service prod/api").await.transcript());
    world.run("audit").await.exits(3).says("restore-secret --secret-id old/token");
    assert!(world.inputs("GetSecretValue").is_empty());
}

#[tokio::test(start_paused = true)]
async fn rotating_parameters_takes_no_permission_in_secrets_manager() {
    let world = mixed();
    world.tap.wiring().denial = Some(Box::new(|call| call.action.starts_with("secretsmanager:")));
    world.run(&format!("{RUN} --rename /old/=/new/")).await.exits(0);
    world.on_latest("rollback --yes").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_share_holds_a_new_secret_unless_it_was_copied_from_the_old_one() {
    for (shared, exit) in [("old/token", 0), ("new/token", 6)] {
        let world = mixed();
        let policy =
            json!({"Statement": [{"Effect": "Allow", "Principal": {"AWS": "999999999999"}}]})
                .to_string();
        let share = || {
            world.account(|it| {
                it.call(
                    "secretsmanager:PutResourcePolicy",
                    &json!({"SecretId": shared, "ResourcePolicy": policy}),
                )
                .ok()
            })
        };
        share();
        settle().await;
        world.run("run --service prod/api --rename secretsmanager:old/token=secretsmanager:new/token --yes --until create").await.exits(0);
        share();
        world.run("rollback --yes").await.exits(exit);
    }
}

#[tokio::test(start_paused = true)]
async fn an_undo_in_place_takes_back_our_key_and_keeps_one_that_someone_added() {
    let world = mixed();
    world.run("run --service prod/api --in-place --set PASSWORD=generate --soak 0 --yes --until create").await.exits(0);
    let with_host = |text: &str| text.replace("{ ", r#"{"host": "mq", "#);
    let edited = with_host(&world.value("secretsmanager:old/broker").unwrap());
    world.call("PutSecretValue", json!({"SecretId": "old/broker", "SecretString": edited}));
    world.run("rollback --yes").await.exits(0).says("Every parameter has its earlier value");
    assert_eq!(world.value("secretsmanager:old/broker").unwrap(), with_host(BROKER));

    world.on_latest("resume --forward --yes --until create").await.exits(0);
    world.call(
        "PutSecretValue",
        json!({"SecretId": "old/broker", "SecretString": BROKER.replace("first", "their")}),
    );
    world.run("rollback --yes").await.exits(0).says("Someone else's later value stays");
}

#[tokio::test(start_paused = true)]
async fn a_namesake_with_another_arn_counts_as_missing() {
    let remake = async |world: &World| {
        world.call(
            "DeleteSecret",
            json!({"SecretId": "old/token", "ForceDeleteWithoutRecovery": true}),
        );
        settle().await;
        world.call("CreateSecret", json!({"Name": "old/token", "SecretString": "again"}));
        settle().await;
    };
    let world = mixed();
    remake(&world).await;
    world.run(&format!("{RUN} --set DB=generate")).await.exits(3).says("secretsmanager:old/token");
    world.run("inspect --service prod/api").await.says("missing");
    assert!(
        !world.run("audit").await.exits(3).says("under another ARN").all().contains("force-new")
    );

    let world = mixed();
    world.run("run --service prod/api --set TOKEN=generate --soak 0 --yes").await.exits(0);
    remake(&world).await;
    world.run("rollback --yes").await.exits(3).says("under another ARN");
}

#[tokio::test(start_paused = true)]
async fn an_audit_says_when_it_may_not_look_for_orphaned_secrets() {
    let world = mixed();
    world.deny("secretsmanager:ListSecrets");
    world.run("audit").await.exits(0).says("denied secretsmanager:ListSecrets");
}
