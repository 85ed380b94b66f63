//! An emergency rotation never says that all is well while something may have the leaked value.

use serde_json::json;

use super::secrets_manager::wait_for_aws;
use super::waves::world_with_readers;
use super::world::World;

const EMERGENCY: &str = "--value generate --emergency --soak 0 --yes";
const ONLY_API: &str = "run --service prod/api --set DB=generate --emergency --soak 0 --yes";

#[tokio::test(start_paused = true)]
async fn it_does_not_finish_while_a_running_task_has_the_value_that_was_overwritten() {
    let world = World::small();
    let started = world.call("RunTask", json!({"cluster": "prod", "taskDefinition": "api:1"}));
    wait_for_aws().await;
    let output = world.run(&format!("rotate /old/db {EMERGENCY} --in-place --delete-old")).await;
    output.exits(3).says("the old value may still be in use");

    world.call("StopTask", json!({"cluster": "prod", "task": started["tasks"][0]["taskArn"]}));
    wait_for_aws().await;
    world.run("resume --yes --delete-old").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_finish_while_the_value_is_used_under_an_earlier_name() {
    let world = world_with_readers(1, None);
    let rename = "run --service prod/api --rename /old/db=/new/db --soak 0 --yes --retain-old";
    world.run(rename).await.exits(0);
    let output = world.run(&format!("rotate /new/db {EMERGENCY} --delete-old")).await;
    output.exits(3).says("prod/s02").says("through /old/db");
    let id = world.id().await;

    world.run(&format!("rotate /old/db {EMERGENCY} --delete-old")).await.exits(0);
    world.run(&format!("resume {id} --yes --delete-old")).await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn the_status_keeps_warning_until_the_old_secret_is_gone() {
    for (commands, risk) in [
        (&["resume --yes --retain-old"][..], "The old secret was kept"),
        (&["resume --yes --include-readers --delete-old"], "revoke it"),
        (&["rollback --yes"], "The old value is in use again"),
        (&["rollback --yes --to update"], "has not finished replacing it"),
        (&["resume --yes --delete-old"], "NOT SAFE"),
        (&["resume --yes --delete-old", "resume --yes --include-readers"], "has not been deleted"),
    ] {
        let world = world_with_readers(1, None);
        world.run(ONLY_API).await.exits(0);
        for command in commands {
            world.run(command).await;
        }
        world.run("status").await.exits(0).says(risk);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_would_keep_the_leaked_value_says_so() {
    let world = World::small();
    let rename = "plan --service prod/api --rename /old/db=/new/db --emergency";
    world.run(rename).await.exits(0).says("A rename does not replace a leaked value");
    let by_name = world.run("rotate /old/db --new-name /new/db --emergency --dry-run").await;
    by_name.exits(0).says("/new/db (typed");

    let same = world.file("value", world.value("/old/db").unwrap());
    let output = world.run(&format!("rotate /old/db --value file:{same} --emergency --yes")).await;
    output.says("No value is replaced");
}
