//! Tests that no write is sent after its safety checks have expired, whatever caused the delay.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::sim::IncidentCounters;
use crate::tests::readers::{create_nightly_schedule, register_one_container};
use crate::tests::world::RENAME;

/// How long the process is suspended, which is long enough for its safety checks to expire.
const SUSPENSION: Duration = Duration::from_secs(16);

/// How many events before a write the earliest suspension happens.
const EVENTS_BEFORE_WRITE: usize = 16;

/// Checks that `write` is never sent if someone else runs `interfere` while the process is
/// suspended shortly before it.
///
/// `prepare` returns a new world and the command to run in it. The command runs once for each of
/// the last AWS calls and journal writes before its first `write`, and is suspended after that
/// event. `check` then makes further assertions.
async fn assert_suspension_prevents_write(
    write: &'static str,
    prepare: impl AsyncFn() -> (World, String),
    interfere: fn(&mut Account),
    check: impl Fn(&World),
) {
    let (world, command) = prepare().await;
    let event_count = count_events_before(write, &world, &command).await;
    for suspend_after in event_count.saturating_sub(EVENTS_BEFORE_WRITE).max(1)..=event_count {
        let (world, command) = prepare().await;
        let mut events_seen = 0;
        world.injector.state().suspension = Some(Box::new(move |_, account| {
            events_seen += 1;
            if events_seen != suspend_after {
                return None;
            }
            interfere(account);
            Some(SUSPENSION)
        }));
        let output = world.run(&command).await;
        println!("suspended after event {suspend_after} of {event_count}:\n{}", output.combined());
        assert!(!world.aws_writes().contains(&write.into()));
        check(&world);
    }
}

/// Runs `command` undisturbed, and counts its AWS calls and journal writes before the first
/// `write`.
async fn count_events_before(write: &'static str, world: &World, command: &str) -> usize {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let mut has_written = false;
    world.injector.state().suspension = Some(Box::new(move |event, _| {
        has_written |= event == write;
        if !has_written {
            counter.fetch_add(1, Ordering::Relaxed);
        }
        None
    }));
    world.run(command).await.exits(0);
    count.load(Ordering::Relaxed)
}

/// Checks that nothing is deleted if `add_reader` runs while the process is suspended in step 5.
async fn assert_suspension_prevents_deletion(add_reader: fn(&mut Account)) {
    let prepare = async || {
        let world = world_with_api_and_worker(json!({}));
        world.run(&format!("{RENAME} --include-readers --rename /old/db=/new/db")).await.exits(0);
        wait_for_aws().await;
        (world, DELETE_OLD.into())
    };
    let check = |world: &World| assert_eq!(world.incidents(), IncidentCounters::default());
    assert_suspension_prevents_write("DeleteParameters", prepare, add_reader, check).await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_reverted_during_a_suspension_blocks_the_deletion() {
    assert_suspension_prevents_deletion(|account| deploy(account, "api", "api:1")).await;
}

#[tokio::test(start_paused = true)]
async fn a_service_or_schedule_that_is_created_during_a_suspension_blocks_the_deletion() {
    let add_service = |account: &mut Account| {
        let input = json!({"cluster": "prod", "serviceName": "late", "taskDefinition": "api:1"});
        account.call("CreateService", &input).unwrap();
    };
    assert_suspension_prevents_deletion(add_service).await;
    assert_suspension_prevents_deletion(|account| create_nightly_schedule(account, "api:1")).await;
}

#[tokio::test(start_paused = true)]
async fn someone_elses_deployment_during_a_suspension_is_not_replaced() {
    let prepare = async || {
        let world = world_with_api();
        world.run(&format!("{RENAME} --until register")).await.exits(0);
        wait_for_aws().await;
        (world, "resume --yes".into())
    };
    let interfere = |account: &mut Account| ship_new_image(account, "api");
    let check = |world: &World| assert_eq!(revision_of(world, API), "api:3");
    assert_suspension_prevents_write("UpdateService", prepare, interfere, check).await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_is_reverted_during_a_slow_search_blocks_the_deletion() {
    const FAMILY_COUNT: usize = 300;
    const MIDDLE_FAMILY: &str = "idle150";
    let prepare = async || {
        let world = world_with_api();
        world.run(RENAME).await.exits(0);
        for n in 0..FAMILY_COUNT {
            world.account(|account| {
                register_one_container(account, &format!("idle{n}"), json!({"name": "job"}))
            });
        }
        world
    };

    // Count the searches that precede the deletion. Each one describes every family.
    let world = prepare().await;
    world.run(DELETE_OLD).await.exits(0);
    let calls = std::mem::take(&mut world.injector.state().calls);
    let search_count = calls
        .iter()
        .take_while(|call| call.operation != "DeleteParameters")
        .filter(|call| call.input["taskDefinition"] == MIDDLE_FAMILY)
        .count();

    // Revert the service halfway through the last of those searches.
    let world = prepare().await;
    let mut searches_seen = 0;
    world.injector.state().before_call = Some(Box::new(move |call, account| {
        if call.input["taskDefinition"] == MIDDLE_FAMILY {
            searches_seen += 1;
            if searches_seen == search_count {
                deploy(account, "api", "api:1");
            }
        }
    }));
    world.run(DELETE_OLD).await.exits(3);
    assert!(world.inputs("DeleteParameters").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_slow_s3_state_store_does_not_make_the_safety_checks_expire() {
    let world = world_with_api().with_s3_state("team");
    world.call("s3:CreateBucket", json!({"Bucket": "team", "Region": "eu-west-1"}));
    world.injector.state().suspension =
        Some(Box::new(
            |event, _| {
                if event == "PutObject" { Some(Duration::from_secs(6)) } else { None }
            },
        ));
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);

    let calls = &world.injector.state().calls;
    for (write, check) in
        [("UpdateService", "DescribeServices"), ("DeleteParameters", "GetParameters")]
    {
        let write_index = calls.iter().position(|call| call.operation == write).unwrap();
        let last_check = calls[..write_index].iter().rfind(|call| call.operation == check).unwrap();
        assert!(calls[write_index].at - last_check.at <= Duration::from_secs(3), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn safety_checks_that_keep_expiring_pause_the_rotation() {
    let world = world_with_api();
    world.run(RENAME).await.exits(0);
    world.injector.state().suspension =
        Some(Box::new(
            |event, _| {
                if event == "GetParameters" { Some(Duration::from_secs(4)) } else { None }
            },
        ));
    world.run(DELETE_OLD).await.exits(5).says("the safety checks keep expiring");
    assert_eq!(world.status().await["state"], "paused");
    assert_eq!(world.parameter_names().len(), 6);

    world.injector.state().suspension = None;
    world.run(DELETE_OLD).await.exits(0);
}
