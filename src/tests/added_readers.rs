//! `resume --include-readers`, which moves the readers that block a deletion.

use super::secrets_manager::wait_for_aws;
use super::waves::world_with_readers;
use super::world::{ROTATE, World};

const INCLUDE: &str = "resume --yes --include-readers --delete-old";

/// Returns an account in which two services and a schedule block the deletion of `/old/db`.
async fn blocked_rotation(failing_service: Option<usize>) -> World {
    let world = world_with_readers(2, failing_service);
    world.run(&format!("{ROTATE} --delete-old")).await.exits(3).says("--include-readers");
    world
}

#[tokio::test(start_paused = true)]
async fn the_other_readers_get_the_same_new_secret_and_then_the_old_one_is_deleted() {
    let world = blocked_rotation(None).await;
    let new_value = world.value("/new/db").unwrap();
    world.run(INCLUDE).await.exits(0);

    assert_eq!(world.value("/old/db"), None);
    assert_eq!(world.value("/new/db").unwrap(), new_value);
    for service in 0..3 {
        assert!(world.containers(service).to_string().contains("/new/db"), "{service}");
    }
    // The first service is not deployed a second time.
    assert_eq!(world.inputs("UpdateService").len(), 3);
    assert_eq!(world.incidents(), Default::default());
    world.on_latest("report").await.exits(0).says("prod/s03");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_undoes_the_added_readers_too_wherever_the_move_was_killed() {
    for operation in ["RegisterTaskDefinition", "UpdateService", "UpdateSchedule"] {
        let world = world_with_readers(2, None);
        let before = world.snapshot();
        world.run(ROTATE).await.exits(0);
        world.kill_after(INCLUDE, operation).await;
        world.run("rollback --yes").await.exits(0);
        let mut after = world.snapshot();
        assert_eq!(after.take_trash().len(), 1);
        assert_eq!(after, before, "{operation}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_killed_move_is_finished_by_a_plain_resume_even_on_another_machine() {
    let world = blocked_rotation(None).await;
    world.kill_after(INCLUDE, "UpdateService").await;
    let file = world.file("export", "") + ".jsonl";
    world.run(&format!("export --output {file}")).await.exits(0);

    let colleague = world.colleague("bob", 0);
    colleague.run(&format!("import {file}")).await.exits(0);
    colleague.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(world.value("/old/db"), None);
    assert_eq!(world.incidents(), Default::default());
}

#[tokio::test(start_paused = true)]
async fn nothing_is_deleted_or_rolled_back_if_an_added_reader_fails() {
    let world = blocked_rotation(Some(3)).await;
    world.run(INCLUDE).await.exits(5).says("prod/s03");
    assert!(world.containers(0).to_string().contains("/new/db"), "it was verified, and stays");
    assert!(world.value("/old/db").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_another_rotation_has_locked_is_not_added() {
    let world = blocked_rotation(None).await;
    let id = world.id().await;
    let next_steps = async || {
        wait_for_aws().await;
        world.run(&format!("status {id} --json")).await.json()["next"].to_string()
    };
    assert!(next_steps().await.contains("--include-readers"));
    world.run("run --service prod/s02 --set OWN=generate --yes --until register").await.exits(0);
    assert!(!next_steps().await.contains("--include-readers"));
    let writes = world.aws_writes();
    world.run(&format!("resume {id} --yes --include-readers")).await.exits(3).says("prod/s02");
    assert_eq!(world.aws_writes(), writes);
}

#[tokio::test(start_paused = true)]
async fn no_reader_is_added_if_the_new_secret_has_been_replaced_or_overwritten() {
    for is_replaced in [true, false] {
        let world = blocked_rotation(None).await;
        let id = world.id().await;
        if is_replaced {
            world.run("rotate /new/db --value generate --emergency --soak 0 --yes").await.exits(0);
        } else {
            world.put("/new/db", "written by hand");
        }
        wait_for_aws().await;
        let journals = world.journals();
        let output = world.run(&format!("resume {id} --yes --include-readers")).await;
        assert_ne!(output.exit, Some(0));
        output.says(if is_replaced { "replaces that secret" } else { "/new/db" });
        assert_eq!(world.journals(), journals);
    }
}
