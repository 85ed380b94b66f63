//! Several people, one rotation: shared state, files, and commands that someone else wrote.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::fault_injector::{Call, InjectedFault};
use super::world::{LOOK, RENAME, ROTATE, World};
use crate::domain::Plan;
use crate::input::resolve_working_dir;
use crate::sim::IncidentCounters;

const LAPSE: Duration = Duration::from_secs(62);

fn is_s3(call: &Call) -> bool {
    call.input["Bucket"].is_string()
}

fn changes(world: &World) -> Vec<String> {
    world.aws_writes().into_iter().filter(|write| write != "PutObject").collect()
}

/// Ann and Bob, with machines of their own and one bucket, which is in another region.
pub fn team() -> (World, World) {
    let world = World::small();
    world.call("CreateBucket", json!({"Bucket": "ops", "Region": "us-east-2"}));
    (world.colleague("ann", 0).sharing("ops"), world.colleague("bob", 0).sharing("ops"))
}

/// It dies at its first `operation`, and so cannot let go of its lease.
async fn dies_at(world: &World, line: &str, operation: &'static str) {
    let (killed, mut dead) = (world.tap.killed.clone(), false);
    world.tap.wiring().forgery = Some(Box::new(move |call| {
        if call.operation == operation && !std::mem::replace(&mut dead, true) {
            killed.notify_one();
        }
        dead.then(|| (500, json!({})))
    }));
    assert_eq!(world.run(line).await.exit, None);
}

/// S3 fails for `world` while the switch is on.
fn s3_switch(world: &World) -> Arc<AtomicBool> {
    let switch = Arc::new(AtomicBool::new(false));
    let cut = switch.clone();
    world.tap.wiring().forgery = Some(Box::new(move |call| {
        (is_s3(call) && cut.load(Ordering::Relaxed)).then(|| (503, json!({})))
    }));
    switch
}

#[tokio::test(start_paused = true)]
async fn a_dead_holder_is_waited_out_by_the_clock_of_s3_and_then_taken_over() {
    let (ann, bob) = team();
    dies_at(&ann, &format!("{ROTATE} --note OPS-1"), LOOK).await;
    let hasty = ann.colleague("hasty", 3600).sharing("ops");
    hasty.run("resume --yes").await.exits(3).says("held by ann@laptop").says("lapses in");
    bob.run("status").await.exits(0).says("ann@laptop has it open").says("OPS-1");

    sleep(LAPSE).await;
    assert_eq!(bob.status().await["state"], "paused");
    bob.run(RENAME).await.exits(3).says("prod/api is held by rotation");
    bob.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(
        (changes(&bob), bob.tally()),
        (
            ["PutParameter", "DeleteParameters"].map(String::from).into(),
            IncidentCounters::default()
        )
    );
    hasty.on_latest("rollback --yes").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_was_only_cut_off_writes_nothing_after_the_takeover() {
    let (ann, bob) = team();
    let cut = s3_switch(&ann);
    let line = format!("{} --delete-old", RENAME.replace("1s", "100s"));
    let taking_over = async {
        sleep(Duration::from_secs(10)).await;
        cut.store(true, Ordering::Relaxed);
        sleep(LAPSE).await;
        let mending = async {
            sleep(Duration::from_secs(5)).await;
            cut.store(false, Ordering::Relaxed);
        };
        tokio::join!(bob.run("resume --yes"), mending).0
    };
    let (earlier, later) = tokio::join!(ann.run(&line), taking_over);
    earlier.exits(5).says("taken over by bob@laptop");
    later.exits(0);
    assert_eq!(changes(&ann).last().unwrap(), "UpdateService");
    assert_eq!(bob.status().await["state"], "awaiting-deletion");
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_kept_through_a_long_watch_and_free_at_once_after_it() {
    let (ann, bob) = team();
    let meanwhile = async {
        sleep(3 * LAPSE).await;
        bob.run("rollback --yes").await.exits(3);
        bob.run("status --follow --json").await.exits(0)
    };
    let line = RENAME.replace("1s", "4m");
    let (ran, followed) = tokio::join!(ann.run(&line), meanwhile);
    ran.exits(0);
    let told =
        Vec::from_iter(followed.events().iter().map(|it| it["event"].as_str().unwrap().to_owned()));
    assert!(
        told.ends_with(&["verdict".into(), "end".into()]) && bob.aws_writes().is_empty(),
        "{told:?}"
    );
    bob.run("resume --yes --delete-old").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn of_two_who_start_on_one_service_at_once_one_is_refused() {
    for lead in [0, 20, 60, 150, 400] {
        let (ann, bob) = team();
        [&ann, &bob].iter().for_each(|it| it.tap.wiring().latency = Duration::from_millis(40));
        let later = async {
            sleep(Duration::from_millis(lead)).await;
            bob.run(RENAME).await
        };
        let (first, second) = tokio::join!(ann.run(RENAME), later);
        let mut exits = [first.exit, second.exit];
        exits.sort();
        assert_eq!(exits, [Some(0), Some(3)], "{}{}", first.all(), second.all());
        assert_eq!(ann.run("list --json").await.json().as_array().unwrap().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn without_s3_nothing_is_written() {
    let (ann, _) = team();
    let cut = s3_switch(&ann);
    cut.store(true, Ordering::Relaxed);
    ann.run(RENAME).await.exits(1).says("cannot use the shared state");
    cut.store(false, Ordering::Relaxed);
    ann.on_call("PutParameter", 1, move |_| cut.store(true, Ordering::Relaxed));
    ann.run(RENAME).await.exits(5).says("cannot use the shared state");
    assert_eq!(changes(&ann), ["PutParameter"]);
    ann.colleague("cy", 0).sharing("typo").run("list").await.exits(1).says("NoSuchBucket");
}

#[tokio::test(start_paused = true)]
async fn a_store_that_ignores_conditions_is_refused() {
    let (ann, _) = team();
    ann.tap.wiring().hook = Some(Box::new(|call, account| {
        if call.input["IfNoneMatch"].is_string() {
            account
                .s3_buckets
                .get_mut("ops")
                .unwrap()
                .objects
                .remove(call.input["Key"].as_str().unwrap());
        }
    }));
    ann.run(RENAME).await.exits(3).says("ignores conditional writes");
    assert_eq!(changes(&ann), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn each_write_to_s3_may_be_lost_late_or_the_last() {
    const LINE: &str = "run --service prod/api --set DB=generate --soak 0 --yes --delete-old";
    let (clean, _) = team();
    clean.run(LINE).await.exits(0);
    let writes = clean.tap.wiring().writes.clone();
    assert!(writes.len() > 25);
    // The last one lets go of the lease, after the command has ended.
    for index in (0..writes.len() - 1).filter(|index| writes[*index] == "PutObject") {
        for mishap in
            [InjectedFault::ReplyLost, InjectedFault::LandsLate, InjectedFault::KilledAfter]
        {
            let (ann, bob) = team();
            ann.tap.wiring().mishap = Some((index, mishap));
            let ran = ann.run(LINE).await;
            if mishap == InjectedFault::KilledAfter {
                bob.skip(LAPSE).await;
                let begun = !bob.status().await.is_null();
                if begun {
                    bob.on_latest("resume --yes --delete-old").await
                } else {
                    bob.run(LINE).await
                }
                .exits(0);
            } else {
                ran.exits(0);
            }
            let all = [changes(&ann), changes(&bob)].concat();
            assert_eq!(
                (all, bob.names().len()),
                (changes(&clean), clean.names().len()),
                "{mishap:?} at {index}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_journal_is_kept_in_parts_and_a_missing_one_is_reported() {
    let (ann, bob) = team();
    ann.run(&format!("{RENAME} --until create")).await.exits(0);
    for _ in 0..35 {
        bob.run(&format!("note {}", "x".repeat(2000))).await.exits(0);
    }
    ann.run("resume --yes").await.exits(0);
    let middle = format!("state/journals/{}/000001.jsonl", bob.id().await);
    assert!(
        bob.account(|it| it.s3_buckets.get_mut("ops").unwrap().objects.remove(&middle)).is_some()
    );
    bob.run("status").await.exits(1).says("part 1 is missing");
}

#[tokio::test(start_paused = true)]
async fn commands_of_someone_else_run_only_after_they_are_shown_and_approved() {
    let (ann, bob) = team();
    let plan = ann.file(
        "plan.toml",
        "services = 'prod/api'\n[secrets]\nDB = 'generate'\n[watch]\nsoak = '0s'\n[hooks]\nafter_register = [{ run = 'echo ran >>log', undo = '' }]",
    );
    ann.run(&format!("run {plan} --yes --until create")).await.exits(0);
    for verb in ["resume", "rollback"] {
        bob.run(&format!("{verb} --yes"))
            .await
            .exits(3)
            .says("after_register: echo ran >>log")
            .says("--approve-commands");
    }
    assert_eq!((changes(&bob).len(), ann.lines_of("log").len()), (0, 0));
    bob.run("resume --yes --approve-commands --until register --check true").await.exits(0);
    assert_eq!(ann.lines_of("log"), ["ran"]);
    bob.run("resume --yes --until update").await.exits(0);
    ann.run("rollback --yes").await.exits(3).says("check: true");
    ann.run("rollback --yes --no-checks").await.exits(0);
    ann.run("report").await.says("Approved the commands that someone else wrote");
}

#[tokio::test(start_paused = true)]
async fn a_rotation_moves_by_file_and_has_one_home_at_a_time() {
    let ann = World::small();
    let (bob, file) = (ann.colleague("bob", 0), ann.file("x", "") + ".jsonl");
    ann.kill_after(ROTATE, "RegisterTaskDefinition").await;
    let id = ann.id().await;
    ann.run(&format!("export --output {}", ann.file("taken", "mine")))
        .await
        .exits(1)
        .says("still here");
    ann.run(&format!("export --output {file}")).await.exits(0).says("Exported");
    for verb in ["resume --forward", "rollback"] {
        ann.run(&format!("{verb} {id} --yes")).await.exits(3).says("was exported");
    }

    let text = std::fs::read_to_string(&file).unwrap();
    for cut in [text.len() - 9, text.trim_end().rfind('\n').unwrap()] {
        bob.run(&format!("import {}", bob.file("cut", &text[..cut])))
            .await
            .exits(2)
            .says("cut short");
    }
    let mailed = bob.file("mailed", format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")));
    bob.run(&format!("import {mailed}")).await.exits(0).says("paused");
    bob.run("resume --yes").await.exits(0);
    bob.run(&format!("import {file}")).await.exits(0).says("awaiting-deletion");

    let back = ann.file("back", bob.run("export").await.exits(0).out);
    ann.run(&format!("import {back}")).await.exits(0);
    ann.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(
        (ann.snapshot().active_revisions.len(), ann.tally()),
        (2, IncidentCounters::default())
    );

    bob.run(&format!("abandon {id}")).await.exits(0).says("Exported");
    bob.run(&format!("import {back}")).await.exits(0);
    bob.run("note mine").await.exits(0);
    let done = bob.file("done", ann.run(&format!("export {id}")).await.exits(0).out);
    bob.run(&format!("import {done}")).await.exits(3).says("has gone another way");
}

#[tokio::test(start_paused = true)]
async fn a_hook_is_cut_off_before_its_lease_can_lapse() {
    let (ann, _) = team();
    let plan = ann
        .file("plan.toml", "[hooks]\nbefore_create = ['touch begun; sleep 100; echo late >log']");
    let (cut, line) = (s3_switch(&ann), format!("{RENAME} {plan}"));
    // The clock stands still while a child runs, so it is moved by hand.
    let losing_s3 = async {
        for _ in 0..50_000_000 {
            let begun = std::path::Path::new(&plan).with_file_name("begun").exists();
            cut.store(begun, Ordering::Relaxed);
            tokio::time::advance(Duration::from_millis(if begun { 100 } else { 1 })).await;
        }
    };
    tokio::select! {
        ran = ann.run(&line) => drop(ran.exits(5).says("about to take the rotation over")),
        () = losing_s3 => panic!("the hook was never cut off"),
    }
    assert_eq!(ann.lines_of("log"), [""; 0]);
}

#[test]
fn the_current_folder_stands_in_for_a_plan_on_another_machine() {
    let plan = Plan { folder: "/nowhere/plans".into(), ..Plan::default() };
    let here = std::env::current_dir().unwrap();
    let found = ["/nowhere/plans", "/nowhere/plans/db", "/"]
        .map(|dir| resolve_working_dir(dir.as_ref(), &plan));
    assert_eq!(found, [here.clone(), here.join("db"), "/".into()]);
}

#[tokio::test(start_paused = true)]
async fn a_command_that_is_not_here_pauses_and_a_failed_undo_can_be_passed() {
    let world = World::small();
    let plan = world.file("plan.toml", "[watch]\nchecks = ['sh check']\n[hooks]\nafter_create = [{ run = 'true', undo = 'exit 1' }]");
    world.file("check", "absent-command");
    world.run(&format!("{RENAME} {plan}")).await.exits(5).says("cannot be run here").says("paused");
    world.run("rollback --yes --no-checks").await.exits(6).says("--cut-off-hook skip");
    world.run("rollback --yes --cut-off-hook skip").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_script_that_a_takeover_lacks_is_found_before_any_write() {
    let (ann, bob) = team();
    let plan = ann.file("plan.toml", "[hooks]\nafter_delete = ['./revoke.sh']");
    ann.run(&format!("{RENAME} {plan}")).await.exits(0);
    drop(ann);
    bob.run("status").await.says("need your approval");
    bob.run("resume --yes --delete-old --approve-commands")
        .await
        .exits(3)
        .says("revoke.sh, which does not exist");
    assert_eq!(changes(&bob), [""; 0]);
}
