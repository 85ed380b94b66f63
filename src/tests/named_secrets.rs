//! `rotate`, which starts from a secret and changes everything that uses it.

use serde_json::json;

use super::secrets_manager::wait_for_aws;
use super::waves::world_with_readers;
use super::world::World;

const FINISH: &str = "--soak 0 --yes --delete-old";

#[tokio::test(start_paused = true)]
async fn a_leaked_secret_is_replaced_in_every_reader_and_no_copy_is_kept() {
    let world = world_with_readers(2, None);
    let leaked = world.value("/old/db").unwrap();
    let file = world.file("value", "replacement");
    world.run(&format!("rotate /old/db --value file:{file} --emergency {FINISH}")).await.exits(0);

    // The services call the variable DB or PGPASSWORD, and all share one new secret.
    assert_eq!(world.value("/old/db-v2").unwrap(), "replacement");
    assert_eq!(world.inputs("UpdateService").len(), 3);
    assert_eq!(world.inputs("UpdateSchedule").len(), 1);
    assert!(world.snapshot().parameters.values().all(|secret| secret["value"] != leaked));
    assert_eq!(world.incidents(), Default::default());
}

#[tokio::test(start_paused = true)]
async fn a_rotation_by_name_can_be_rolled_back_exactly() {
    let world = world_with_readers(2, None);
    let before = world.snapshot();
    world.run("rotate /old/db /own/s2 --value generate --soak 0 --yes").await.exits(0);
    assert_ne!(world.value("/old/db-v2").unwrap(), world.value("/own/s2-v2").unwrap());
    world.run("rollback --yes").await.exits(0);
    let mut after = world.snapshot();
    assert_eq!(after.take_trash().len(), 2);
    assert_eq!(after, before);
}

#[tokio::test(start_paused = true)]
async fn one_key_of_a_json_secret_gets_a_new_value_and_the_others_keep_theirs() {
    let login = json!({"SecretString": r#"{"user":"app","password":"old"}"#});
    let secrets = json!({
        "USER": "secretsmanager:login:user::", "PASSWORD": "secretsmanager:login:password::",
    });
    let world = World::small_with(
        &json!({"parameters": {"secretsmanager:login": login}}),
        &json!({"secrets": secrets}),
    );
    let whole = world.run("rotate secretsmanager:login --value generate --yes").await;
    whole.exits(2).says("secretsmanager:login:password");

    let file = world.file("value", "new");
    let command = format!("rotate secretsmanager:login:password --value file:{file} {FINISH}");
    world.run(&command).await.exits(0);
    let value = world.value("secretsmanager:login-v2").unwrap();
    assert_eq!(value, r#"{"user":"app","password":"new"}"#);
}

#[tokio::test(start_paused = true)]
async fn mistakes_are_explained_before_any_write() {
    let world = World::small();
    world.put("/unused", "value");
    wait_for_aws().await;
    let writes_before = world.aws_writes();
    let mut transcript = String::new();
    for args in [
        "/old/dbb --value generate",
        "DB --value generate",
        "/unused --value generate",
        "/old/db /old/key --value env:HOME",
        "/old/db /old/key --new-name /new/db",
        "/old/db --value hunter2",
    ] {
        let output = world.run(&format!("rotate {args} --yes")).await;
        assert!(!output.combined().contains("hunter2"));
        transcript += &format!("$ rotate {args}\n{}\n", output.transcript());
    }
    insta::assert_snapshot!(transcript);
    assert_eq!(world.aws_writes(), writes_before);
}

#[tokio::test(start_paused = true)]
async fn the_plan_warns_about_a_generated_value_unless_a_hook_passes_it_on() {
    const WARNING: &str = "No other system will know";
    let world = World::small();
    world.run("rotate /old/db --value generate --dry-run").await.exits(0).says(WARNING);

    let plan = "services = 'prod/api'\n[secrets]\nDB = 'generate'\n[hooks]\n\
                after_create = [{ run = 'true', undo = '', values = true }]";
    let output = world.run(&format!("plan {}", world.file("plan.toml", plan))).await.exits(0);
    assert!(!output.combined().contains(WARNING), "{}", output.combined());
    assert_eq!(world.aws_writes(), [""; 0]);
}
