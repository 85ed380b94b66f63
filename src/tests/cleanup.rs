//! What becomes of old parameters: retained, changed since step 1, in the trash, or purged.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::fault_injector::InjectedFault;
use super::readers::register;
use super::world::{RENAME, ROTATE, World};
use crate::sim::IncidentCounters;

const DAY: Duration = Duration::from_hours(24);

fn replaced_by(world: &World, name: &str) -> serde_json::Value {
    world.snapshot().parameters[name]["tags"]["changeover:replaced-by"].clone()
}

/// Awaiting deletion, with a newer value in `/old/db`.
async fn edited(run: &str) -> World {
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}}), &json!({}));
    world.run(run).await.exits(0);
    world.put("/old/db", "newer");
    sleep(Duration::from_secs(1)).await;
    world
}

#[tokio::test(start_paused = true)]
async fn retained_parameters_are_tagged_and_the_undo_takes_the_tag_off() {
    let world = World::small();
    let before = world.snapshot();
    world.run(&format!("{RENAME} --retain-old")).await.exits(0).says("Retained /old/db");
    let status = world.status().await;
    assert_eq!(
        (&status["state"], &status["retained"]),
        (&json!("done"), &json!(["/old/db", "/old/key", "/old/url"]))
    );
    assert_eq!(replaced_by(&world, "/old/key"), "/new/key");
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn one_parameter_can_be_retained_and_deleted_later() {
    let world = World::small();
    let before = world.snapshot();
    world
        .run(&format!("{RENAME} --delete-old --retain /old/dbb"))
        .await
        .exits(2)
        .says("Did you mean /old/db?");
    world
        .run(&format!("{RENAME} --delete-old --retain /old/db"))
        .await
        .exits(0)
        .says("--no-retain");
    world.on_latest("resume --yes --delete-old").await.exits(0);
    assert_eq!(world.names(), ["/new/db", "/new/key", "/new/url", "/old/db"]);
    world.on_latest("resume --yes --delete-old --no-retain").await.exits(0).says("Deleted /old/db");
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn what_is_held_can_wait_or_be_retained() {
    let world = World::small();
    world.account(|it| {
        register(
            it,
            "job",
            json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}]}),
        )
    });
    world.run(RENAME).await.exits(0);
    world.skip(7 * DAY).await;
    world.run("list").await.says("3 to delete").says("7d ago");
    world.run("resume --yes --delete-old").await.exits(3);
    world.run("list").await.says("1 held");
    world.run("resume --yes --retain-old").await.exits(0);
    assert_eq!(
        (world.status().await["state"].take(), replaced_by(&world, "/old/db")),
        (json!("done"), json!("/new/db"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_is_held_and_can_be_carried_over_and_back() {
    for run in [RENAME, ROTATE] {
        let world = edited(run).await;
        let earlier = world.snapshot();
        world
            .run("resume --yes --delete-old")
            .await
            .exits(3)
            .says("/old/db: its value has changed");
        world
            .run("resume --yes --delete-old --newer-value carry")
            .await
            .exits(0)
            .says("running tasks keep");
        assert_eq!(world.names(), ["/new/db", "/new/key", "/new/url"]);
        let new = &world.snapshot().parameters["/new/db"];
        assert_eq!(
            (&new["value"], &new["settings"]["KeyId"]),
            (&json!("newer"), &json!("alias/data"))
        );

        world.on_latest("rollback --yes --to delete").await.exits(0);
        assert_eq!(world.snapshot(), earlier);
        world
            .run("resume --yes --delete-old")
            .await
            .exits(3)
            .says("/old/db: its value has changed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_value_can_go_to_the_trash() {
    let world = edited(RENAME).await;
    let copied = world.value("/new/db");
    world.run("resume --yes --delete-old --newer-value trash").await.exits(0);
    assert_eq!(
        (world.snapshot().take_trash(), world.value("/new/db")),
        (vec![json!("newer")], copied)
    );
}

#[tokio::test(start_paused = true)]
async fn the_same_value_written_again_is_no_change() {
    let world = World::small();
    world.run(ROTATE).await.exits(0);
    world.put("/old/db", &world.value("/old/db").unwrap());
    sleep(Duration::from_secs(1)).await;
    world.run("resume --yes --delete-old").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_parameter_that_was_made_elsewhere_is_not_overwritten() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.put("/new/db", &world.value("/old/db").unwrap());
    world
        .run("run --service prod/api --rename /old/db=/new/db --use-existing --soak 0 --yes")
        .await
        .exits(0);
    world.put("/old/db", "newer");
    world
        .run("resume --yes --delete-old --newer-value carry")
        .await
        .exits(3)
        .says("is not carried over");
    assert!(world.inputs("PutParameter").is_empty());
}

#[tokio::test(start_paused = true)]
async fn retaining_and_carrying_survive_a_stop_at_any_write() {
    const FINISH: &str = "resume --yes --delete-old --newer-value carry --retain /old/url";
    let clean = edited(ROTATE).await;
    clean.tap.wiring().writes.clear();
    clean.run(FINISH).await.exits(0);
    let writes = clean.tap.wiring().writes.clone();
    for (index, _) in writes.iter().enumerate().filter(|(_, write)| *write != "journal") {
        for mishap in
            [InjectedFault::KilledBefore, InjectedFault::KilledAfter, InjectedFault::LandsLate]
        {
            for forward in [true, false] {
                let world = edited(ROTATE).await;
                let earlier = world.snapshot();
                world.tap.wiring().writes.clear();
                world.tap.wiring().mishap = Some((index, mishap));
                world.run(FINISH).await;
                world
                    .on_latest(if forward { FINISH } else { "rollback --yes --to delete" })
                    .await
                    .exits(0);
                let expected = if forward { clean.snapshot() } else { earlier };
                assert_eq!(world.snapshot(), expected, "{mishap:?} at {index} of {writes:?}");
                assert_eq!(world.tally(), IncidentCounters::default());
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_was_cut_off_can_turn_into_retaining() {
    let world = World::small();
    world.kill_at(&format!("{RENAME} --delete-old"), "GetParameterHistory", 1).await;
    let next = world.tap.wiring().writes.len();
    world.tap.wiring().mishap = Some((next + 3, InjectedFault::KilledAfter));
    assert_eq!(world.run("resume --yes --delete-old").await.exit, None);
    assert!(world.journals().contains("tombstone"));
    world.run("resume --yes --retain-old").await.exits(0);
    assert_eq!(world.status().await["retained"].as_array().unwrap().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn old_trash_is_pointed_out_and_stays_until_it_is_purged() {
    let world = World::small();
    world.run(&format!("{ROTATE} --delete-old --keep 3d")).await.exits(0).says("changeover purge");
    world.skip(2 * DAY).await;
    assert_eq!(world.status().await["trash_overdue"], false);
    world.skip(2 * DAY).await;
    world.run("list").await.says("old trash");
    world.run("status").await.says("past the time to keep it");
    world.run("audit").await.exits(0).says("old-trash");
    world.on_latest("purge").await.exits(2).says("--yes");
    assert_eq!(world.snapshot().take_trash().len(), 1);

    world.kill_after(&format!("purge --yes {}", world.id().await), "DeleteParameters").await;
    world.on_latest("purge --yes").await.exits(0).says("Purged");
    world.on_latest("purge --yes").await.exits(0).says("is empty");
    let status = world.status().await;
    assert_eq!(
        (&status["state"], &status["trash"], world.names().len()),
        (&json!("done"), &json!([]), 3)
    );
    world.on_latest("rollback --yes").await.exits(3).says("was purged");
}

#[tokio::test(start_paused = true)]
async fn a_purge_spares_what_is_read_what_is_not_ours_and_what_may_be_needed() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.kill_at(&format!("{ROTATE} --delete-old"), "GetParameterHistory", 1).await;
    world.run("purge --yes").await.exits(3).says("may still need its trash");
    world.run("resume --yes --delete-old").await.exits(0);

    let copy = format!("/changeover/trash/{}/1", world.id().await);
    world.account(|it| {
        register(it, "job", json!({"name": "job", "secrets": [{"name": "X", "valueFrom": copy}]}))
    });
    world.on_latest("purge --yes").await.exits(3).says("still named by idle family job");
    world.call("DeleteParameter", json!({"Name": copy}));
    world.put(&copy, "theirs");
    world.on_latest("purge --yes").await.exits(0).says("did not make it");
    assert_eq!(world.value(&copy).unwrap(), "theirs");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_carried_over_a_value_that_changed_too() {
    let world = edited(RENAME).await;
    world.put("/new/db", "newest");
    sleep(Duration::from_secs(1)).await;
    world
        .run("resume --yes --delete-old --newer-value carry")
        .await
        .exits(3)
        .says("so has its successor's");
    assert_eq!(world.value("/new/db").unwrap(), "newest");
}

#[tokio::test(start_paused = true)]
async fn a_trash_that_cannot_be_written_can_be_moved() {
    let world = World::small();
    world.deny_unseen("ssm:PutParameter on /changeover/");
    world.run(&format!("{ROTATE} --delete-old")).await.exits(5).says("--trash-prefix");
    world.run("resume --yes --delete-old --trash-prefix /team/trash").await.exits(0);
    world.run("purge --yes").await.exits(0).says("Purged /team/trash/");
}

#[tokio::test(start_paused = true)]
async fn a_rollback_names_the_rotation_that_deleted_what_it_needs() {
    let other =
        json!({"cluster": "prod", "name": "worker", "desired": 1, "secrets": {"DB": "/old/db"}});
    let world = World::small_with(&json!({"services": [other]}), &json!({}));
    world
        .run("run --service prod/worker --rename /old/db=/worker/db --soak 0 --yes")
        .await
        .exits(0);
    let first = world.id().await;
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    let advice = format!("Roll back {} with --to delete first", world.id().await);
    world.run(&format!("rollback --yes {first}")).await.exits(3).says(&advice);
}
