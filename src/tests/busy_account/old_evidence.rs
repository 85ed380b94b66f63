//! No write is sent on an old check, whatever made it old.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::sim::IncidentCounters;
use crate::tests::readers::{register, schedule};
use crate::tests::world::RENAME;

const SUSPENSION: Duration = Duration::from_secs(16);

/// Runs `line` once for each of the last calls and journal writes before its first `write`. Each
/// time, the process is suspended there while someone else does `act`.
async fn suspend_before(
    write: &'static str,
    prepare: impl AsyncFn() -> (World, String),
    act: fn(&mut Account),
    check: impl Fn(&World),
) {
    let (world, line) = prepare().await;
    let events = Arc::new(AtomicUsize::new(0));
    let (counter, mut written) = (events.clone(), false);
    world.tap.wiring().suspension = Some(Box::new(move |what, _| {
        written |= what == write;
        counter.fetch_add(usize::from(!written), Ordering::Relaxed);
        None
    }));
    world.run(&line).await.exits(0);

    let last = events.load(Ordering::Relaxed);
    for index in last.saturating_sub(16).max(1)..=last {
        let (world, line) = prepare().await;
        let mut seen = 0;
        world.tap.wiring().suspension = Some(Box::new(move |_, account| {
            seen += 1;
            (seen == index).then(|| act(account)).map(|()| SUSPENSION)
        }));
        let ran = world.run(&line).await;
        println!("suspended after event {index} of {last}:\n{}", ran.all());
        assert!(!world.aws_writes().contains(&write.into()));
        check(&world);
    }
}

async fn awaiting_deletion() -> (World, String) {
    let world = api_and_worker(json!({}));
    world.run(&format!("{RENAME} --include-readers --rename /old/db=/new/db")).await.exits(0);
    settle().await;
    (world, FINISH.into())
}

fn nothing_was_missing(world: &World) {
    assert_eq!(world.tally(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn a_service_that_goes_back_during_a_suspension_blocks_the_deletion() {
    let go_back = |account: &mut Account| deploy(account, "api", "api:1");
    suspend_before("DeleteParameters", awaiting_deletion, go_back, nothing_was_missing).await;
}

#[tokio::test(start_paused = true)]
async fn so_does_another_service_or_a_schedule() {
    let add_service = |account: &mut Account| {
        let input = json!({"cluster": "prod", "serviceName": "late", "taskDefinition": "api:1"});
        account.call("CreateService", &input).unwrap();
    };
    let add_schedule = |account: &mut Account| schedule(account, "api:1");
    for act in [add_service, add_schedule] {
        suspend_before("DeleteParameters", awaiting_deletion, act, nothing_was_missing).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_deployment_during_a_suspension_is_not_deployed_over() {
    let registered = async || {
        let world = api();
        world.run(&format!("{RENAME} --until register")).await.exits(0);
        settle().await;
        (world, "resume --yes".into())
    };
    let ship = |account: &mut Account| ship_new_image(account, "api");
    suspend_before("UpdateService", registered, ship, |world| {
        assert_eq!(revision_of(world, 0), "api:3")
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_goes_back_during_a_slow_search_blocks_the_deletion() {
    const FAMILIES: usize = 300;
    let prepare = async || {
        let world = api();
        world.run(RENAME).await.exits(0);
        for n in 0..FAMILIES {
            world.account(|account| register(account, &format!("idle{n}"), json!({"name": "job"})));
        }
        world
    };
    let world = prepare().await;
    world.run(FINISH).await.exits(0);
    let calls = std::mem::take(&mut world.tap.wiring().calls);
    let before_deletion = calls.iter().take_while(|it| it.operation != "DeleteParameters");
    let described = before_deletion.filter(|it| it.input["taskDefinition"] == "idle150").count();

    let (world, mut seen) = (prepare().await, 0);
    world.tap.wiring().hook = Some(Box::new(move |call, account| {
        seen += usize::from(call.input["taskDefinition"] == "idle150");
        if call.input["taskDefinition"] == "idle150" && seen == described {
            deploy(account, "api", "api:1");
        }
    }));
    world.run(FINISH).await.exits(3);
    assert!(!world.aws_writes().contains(&"DeleteParameters".into()));
}

#[tokio::test(start_paused = true)]
async fn slow_state_in_s3_does_not_starve_the_writes() {
    let world = api().sharing("team");
    world.call("s3:CreateBucket", json!({"Bucket": "team", "Region": "eu-west-1"}));
    world.tap.wiring().suspension =
        Some(Box::new(|what, _| (what == "PutObject").then_some(Duration::from_secs(6))));
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);

    let calls = &world.tap.wiring().calls;
    for (write, check) in
        [("UpdateService", "DescribeServices"), ("DeleteParameters", "GetParameters")]
    {
        let index = calls.iter().position(|it| it.operation == write).unwrap();
        let checked = calls[..index].iter().rfind(|it| it.operation == check).unwrap();
        assert!(calls[index].at - checked.at <= Duration::from_secs(3), "{write}");
    }
}

#[tokio::test(start_paused = true)]
async fn evidence_that_keeps_expiring_pauses_the_rotation() {
    let world = api();
    world.run(RENAME).await.exits(0);
    world.tap.wiring().suspension =
        Some(Box::new(|what, _| (what == "GetParameters").then_some(Duration::from_secs(4))));
    world.run(FINISH).await.exits(5).says("too old");
    assert_eq!((world.status().await["state"].take(), world.names().len()), (json!("paused"), 6));

    world.tap.wiring().suspension = None;
    world.run(FINISH).await.exits(0);
}
