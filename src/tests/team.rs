//! Tests several operators working on one rotation: the S3 state store and its locks, export and
//! import, and the approval of commands that someone else wrote.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::fault_injector::{Call, InjectedFault};
use super::world::{RENAME, ROTATE, WATCH_POLL, World};
use crate::domain::Plan;
use crate::input::resolve_working_dir;
use crate::sim::IncidentCounters;

/// Long enough for a lease in S3 to expire if it is not renewed.
const LEASE_EXPIRY: Duration = Duration::from_secs(62);

/// Returns whether `call` is a call to S3.
fn is_s3_call(call: &Call) -> bool {
    call.input["Bucket"].is_string()
}

/// Returns the operator's AWS writes, except those to the state store.
fn resource_writes(world: &World) -> Vec<String> {
    world.aws_writes().into_iter().filter(|write| write != "PutObject").collect()
}

/// Returns the machines of Ann and Bob. They share an account, and a state store in an S3 bucket
/// that is in another region.
pub fn ann_and_bob() -> (World, World) {
    let world = World::small();
    world.call("CreateBucket", json!({"Bucket": "ops", "Region": "us-east-2"}));
    (world.colleague("ann", 0).with_s3_state("ops"), world.colleague("bob", 0).with_s3_state("ops"))
}

/// Runs `command` and kills it at its first call of `operation`. Every later call fails, so it
/// cannot release its lock.
async fn kill_with_lock_held(world: &World, command: &str, operation: &'static str) {
    let kill_signal = world.injector.killed.clone();
    let mut is_dead = false;
    world.injector.state().fake_response = Some(Box::new(move |call| {
        if call.operation == operation && !is_dead {
            is_dead = true;
            kill_signal.notify_one();
        }
        is_dead.then(|| (500, json!({})))
    }));
    assert_eq!(world.run(command).await.exit, None);
}

/// Returns a flag that makes this operator's S3 calls fail while it is set.
fn s3_outage_flag(world: &World) -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    let is_down = flag.clone();
    world.injector.state().fake_response = Some(Box::new(move |call| {
        (is_s3_call(call) && is_down.load(Ordering::Relaxed)).then(|| (503, json!({})))
    }));
    flag
}

#[tokio::test(start_paused = true)]
async fn a_dead_process_is_taken_over_once_its_lock_expires_by_the_s3_clock() {
    let (ann, bob) = ann_and_bob();
    kill_with_lock_held(&ann, &format!("{ROTATE} --note OPS-1"), WATCH_POLL).await;
    // Cy's clock is an hour ahead, which must not make the lock look expired.
    let cy = ann.colleague("cy", 3600).with_s3_state("ops");
    cy.run("resume --yes").await.exits(3).says("locked by ann@laptop").says("lock expires in");
    bob.run("status").await.exits(0).says("locked by ann@laptop").says("OPS-1");

    sleep(LEASE_EXPIRY).await;
    assert_eq!(bob.status().await["state"], "paused");
    bob.run(RENAME).await.exits(3).says("prod/api is locked by rotation");
    bob.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(resource_writes(&bob), ["PutParameter", "DeleteParameters"]);
    assert_eq!(bob.incidents(), IncidentCounters::default());
    cy.on_latest("rollback --yes").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_lost_its_connection_writes_nothing_after_it_is_taken_over() {
    let (ann, bob) = ann_and_bob();
    let ann_has_no_s3 = s3_outage_flag(&ann);
    let slow_rename = format!("{} --delete-old", RENAME.replace("1s", "100s"));
    let takeover = async {
        sleep(Duration::from_secs(10)).await;
        ann_has_no_s3.store(true, Ordering::Relaxed);
        sleep(LEASE_EXPIRY).await;
        let reconnect_ann = async {
            sleep(Duration::from_secs(5)).await;
            ann_has_no_s3.store(false, Ordering::Relaxed);
        };
        let (output, ()) = tokio::join!(bob.run("resume --yes"), reconnect_ann);
        output
    };
    let (ann_output, bob_output) = tokio::join!(ann.run(&slow_rename), takeover);
    ann_output.exits(5).says("taken over by bob@laptop");
    bob_output.exits(0);
    assert_eq!(resource_writes(&ann).last().unwrap(), "UpdateService");
    assert_eq!(bob.status().await["state"], "awaiting-deletion");
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_renewed_during_a_long_watch_and_released_immediately_after_it() {
    let (ann, bob) = ann_and_bob();
    let follow = async {
        sleep(3 * LEASE_EXPIRY).await;
        bob.run("rollback --yes").await.exits(3);
        bob.run("status --follow --json").await.exits(0)
    };
    let slow_rename = RENAME.replace("1s", "4m");
    let (ann_output, bob_output) = tokio::join!(ann.run(&slow_rename), follow);
    ann_output.exits(0);
    let events = bob_output.events();
    let event_names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert!(event_names.ends_with(&["verdict", "end"]), "{event_names:?}");
    assert_eq!(bob.aws_writes(), [""; 0]);
    bob.run("resume --yes --delete-old").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn one_of_two_simultaneous_rotations_of_a_service_is_refused() {
    for delay_millis in [0, 20, 60, 150, 400] {
        let (ann, bob) = ann_and_bob();
        ann.injector.state().latency = Duration::from_millis(40);
        bob.injector.state().latency = Duration::from_millis(40);
        let delayed_run = async {
            sleep(Duration::from_millis(delay_millis)).await;
            bob.run(RENAME).await
        };
        let (ann_output, bob_output) = tokio::join!(ann.run(RENAME), delayed_run);
        let mut exit_codes = [ann_output.exit, bob_output.exit];
        exit_codes.sort();
        assert_eq!(
            exit_codes,
            [Some(0), Some(3)],
            "{}{}",
            ann_output.combined(),
            bob_output.combined()
        );
        assert_eq!(ann.run("list --json").await.json().as_array().unwrap().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_while_s3_is_unavailable() {
    let (ann, _) = ann_and_bob();
    let s3_is_down = s3_outage_flag(&ann);
    s3_is_down.store(true, Ordering::Relaxed);
    ann.run(RENAME).await.exits(1).says("cannot use the state store in S3");

    s3_is_down.store(false, Ordering::Relaxed);
    ann.on_call("PutParameter", 1, move |_| s3_is_down.store(true, Ordering::Relaxed));
    ann.run(RENAME).await.exits(5).says("cannot use the state store in S3");
    assert_eq!(resource_writes(&ann), ["PutParameter"]);

    ann.colleague("cy", 0).with_s3_state("typo").run("list").await.exits(1).says("NoSuchBucket");
}

#[tokio::test(start_paused = true)]
async fn a_state_store_that_ignores_conditional_writes_is_refused() {
    let (ann, _) = ann_and_bob();
    // Removing the object first makes every `If-None-Match` write succeed.
    ann.injector.state().before_call = Some(Box::new(|call, account| {
        if call.input["IfNoneMatch"].is_string() {
            let bucket = account.s3_buckets.get_mut("ops").unwrap();
            bucket.objects.remove(call.input["Key"].as_str().unwrap());
        }
    }));
    ann.run(RENAME).await.exits(3).says("ignores conditional writes");
    assert_eq!(resource_writes(&ann), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_rotation_survives_a_lost_reply_a_delay_or_a_crash_at_each_s3_write() {
    const COMMAND: &str = "run --service prod/api --set DB=generate --soak 0 --yes --delete-old";
    let (without_faults, _) = ann_and_bob();
    without_faults.run(COMMAND).await.exits(0);
    let writes = without_faults.injector.state().writes.clone();
    assert!(writes.len() > 25);

    // The last write is left out: it releases the lock, after the command has ended.
    for index in (0..writes.len() - 1).filter(|index| writes[*index] == "PutObject") {
        for fault in
            [InjectedFault::ReplyLost, InjectedFault::AppliedLate, InjectedFault::KilledAfter]
        {
            let (ann, bob) = ann_and_bob();
            ann.injector.state().fault_at_write = Some((index, fault));
            let output = ann.run(COMMAND).await;
            if fault == InjectedFault::KilledAfter {
                bob.skip(LEASE_EXPIRY).await;
                let has_started = !bob.status().await.is_null();
                if has_started {
                    bob.on_latest("resume --yes --delete-old").await.exits(0);
                } else {
                    bob.run(COMMAND).await.exits(0);
                }
            } else {
                output.exits(0);
            }
            let all_writes = [resource_writes(&ann), resource_writes(&bob)].concat();
            assert_eq!(all_writes, resource_writes(&without_faults), "{fault:?} at {index}");
            assert_eq!(
                bob.parameter_names().len(),
                without_faults.parameter_names().len(),
                "{fault:?} at {index}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_journal_is_stored_in_parts_and_a_missing_part_is_reported() {
    let (ann, bob) = ann_and_bob();
    ann.run(&format!("{RENAME} --until create")).await.exits(0);
    for _ in 0..35 {
        bob.run(&format!("note {}", "x".repeat(2000))).await.exits(0);
    }
    ann.run("resume --yes").await.exits(0);

    let middle_part = format!("state/journals/{}/000001.jsonl", bob.id().await);
    let removed = bob.account(|account| {
        let bucket = account.s3_buckets.get_mut("ops").unwrap();
        bucket.objects.remove(&middle_part)
    });
    assert!(removed.is_some());
    bob.run("status").await.exits(1).says("part 1 is missing");
}

#[tokio::test(start_paused = true)]
async fn someone_elses_commands_run_only_after_they_are_shown_and_approved() {
    let (ann, bob) = ann_and_bob();
    let plan = ann.file(
        "plan.toml",
        "services = 'prod/api'\n\
         [secrets]\n\
         DB = 'generate'\n\
         [watch]\n\
         soak = '0s'\n\
         [hooks]\n\
         after_register = [{ run = 'echo ran >>log', undo = '' }]",
    );
    ann.run(&format!("run {plan} --yes --until create")).await.exits(0);
    for command in ["resume --yes", "rollback --yes"] {
        let output = bob.run(command).await;
        output.exits(3).says("after_register: echo ran >>log").says("--approve-commands");
    }
    assert_eq!(resource_writes(&bob), [""; 0]);
    assert_eq!(ann.lines_of("log"), [""; 0]);

    bob.run("resume --yes --approve-commands --until register --check true").await.exits(0);
    assert_eq!(ann.lines_of("log"), ["ran"]);
    bob.run("resume --yes --until update").await.exits(0);

    // Ann has not approved the check command that Bob added.
    ann.run("rollback --yes").await.exits(3).says("check: true");
    ann.run("rollback --yes --no-checks").await.exits(0);
    ann.run("report").await.says("Approved the commands that someone else wrote");
}

/// Approvals are matched as text, so rewording one would invalidate those that users have stored.
#[tokio::test(start_paused = true)]
async fn approvals_stored_by_release_0_1_0_are_still_accepted() {
    let world = World::small();
    world.file("key.txt", "value-from-a-file");
    // Cargo sets `CARGO_MANIFEST_DIR` for every test.
    let plan = world.file(
        "plan.toml",
        "services = 'prod/api'\n\
         [secrets]\n\
         DB = 'exec:echo value-from-a-command'\n\
         KEY = 'file:key.txt'\n\
         URL = 'env:CARGO_MANIFEST_DIR'\n\
         [watch]\n\
         soak = '0s'\n\
         checks = ['test -e log']\n\
         [hooks]\n\
         after_register = [{ run = 'echo ran >>log', undo = 'rm log' }]\n\
         after_watch = [{ run = 'true', values = true }]",
    );
    let plan = fs::canonicalize(plan).unwrap();
    world.run(&format!("run {} --yes --until create", plan.display())).await.exits(0);

    // This is the file `trusted/ID`, exactly as release 0.1.0 writes it. Do not update it.
    let id = world.id().await;
    let dir = plan.parent().unwrap().display();
    let approvals = format!(
        r#"["{id}","ops","value of DB: echo value-from-a-command  (in {dir})"]
["{id}","ops","after_register: echo ran >>log  (in {dir})"]
["{id}","ops","undo of after_register: rm log  (in {dir})"]
["{id}","ops","after_watch, given the values, with NO undo: true  (in {dir})"]
["{id}","ops","check: test -e log  (in {dir})"]
["{id}","ops","value of KEY: file:{dir}/key.txt"]
["{id}","ops","value of URL: env:CARGO_MANIFEST_DIR"]
"#
    );

    // Remove the approvals that starting the rotation gave, from the disk and from memory.
    let approvals_file = world.folder.path().join("trusted").join(&id);
    fs::remove_file(&approvals_file).unwrap();
    let world = world.restarted();
    world.run("resume --yes").await.exits(3).says("--approve-commands");

    // Every line is needed.
    for line in approvals.split_inclusive('\n') {
        fs::write(&approvals_file, approvals.replace(line, "")).unwrap();
        world.run("resume --yes").await.exits(3).says("--approve-commands");
    }
    assert_eq!(world.lines_of("log"), [""; 0]);

    fs::write(&approvals_file, &approvals).unwrap();
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.lines_of("log"), ["ran"]);
    assert_eq!(world.status().await["state"], "awaiting-deletion");
}

#[tokio::test(start_paused = true)]
async fn an_exported_rotation_can_be_resumed_in_only_one_state_store_at_a_time() {
    let ann = World::small();
    let bob = ann.colleague("bob", 0);
    let first_export = ann.file("first", "") + ".jsonl";
    ann.kill_after(ROTATE, "RegisterTaskDefinition").await;
    let id = ann.id().await;

    // Ann exports the rotation, and can then no longer change it.
    let existing_file = ann.file("taken", "mine");
    let output = ann.run(&format!("export --output {existing_file}")).await;
    output.exits(1).says("The rotation is still in this state store");
    ann.run(&format!("export --output {first_export}")).await.exits(0).says("Exported");
    for command in ["resume --forward", "rollback"] {
        ann.run(&format!("{command} {id} --yes")).await.exits(3).says("was exported");
    }

    // Bob cannot import a file that ends in the middle of a line, or that lacks its last line.
    let text = fs::read_to_string(&first_export).unwrap();
    for length in [text.len() - 9, text.trim_end().rfind('\n').unwrap()] {
        let partial_file = bob.file("partial", &text[..length]);
        bob.run(&format!("import {partial_file}")).await.exits(2).says("it is truncated");
    }

    // He can import one that has gained a byte order mark and Windows line endings.
    let mailed_file = bob.file("mailed", format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")));
    bob.run(&format!("import {mailed_file}")).await.exits(0).says("paused");
    bob.run("resume --yes").await.exits(0);
    // Importing the older file again does not lose his progress.
    bob.run(&format!("import {first_export}")).await.exits(0).says("awaiting-deletion");

    // Bob hands the rotation back, and Ann finishes it.
    let second_export = ann.file("second", bob.run("export").await.exits(0).stdout);
    ann.run(&format!("import {second_export}")).await.exits(0);
    ann.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(ann.snapshot().active_revisions.len(), 2);
    assert_eq!(ann.incidents(), IncidentCounters::default());

    // Once both copies of the journal have changed, an import is refused.
    bob.run(&format!("abandon {id}")).await.exits(0).says("Exported");
    bob.run(&format!("import {second_export}")).await.exits(0);
    bob.run("note mine").await.exits(0);
    let third_export = bob.file("third", ann.run(&format!("export {id}")).await.exits(0).stdout);
    let output = bob.run(&format!("import {third_export}")).await;
    output.exits(3).says("its history differs from the file");
}

#[tokio::test(start_paused = true)]
async fn a_hook_is_interrupted_before_its_lease_can_expire() {
    let (ann, _) = ann_and_bob();
    let plan = ann.file(
        "plan.toml",
        "[hooks]\n\
         before_create = ['touch started; sleep 100; echo late >log']",
    );
    let s3_is_down = s3_outage_flag(&ann);
    let command = format!("{RENAME} {plan}");
    // The virtual clock does not advance while a child process runs, so this advances it.
    let lose_s3_once_the_hook_starts = async {
        for _ in 0..50_000_000 {
            let hook_has_started = Path::new(&plan).with_file_name("started").exists();
            s3_is_down.store(hook_has_started, Ordering::Relaxed);
            let millis = if hook_has_started { 100 } else { 1 };
            tokio::time::advance(Duration::from_millis(millis)).await;
        }
    };
    let output = tokio::select! {
        output = ann.run(&command) => output,
        () = lose_s3_once_the_hook_starts => panic!("the hook was never interrupted"),
    };
    output.exits(5).says("about to take over the rotation");
    assert_eq!(ann.lines_of("log"), [""; 0]);
}

#[test]
fn the_current_folder_is_used_if_the_plans_folder_is_not_on_this_machine() {
    let plan = Plan { folder: "/nowhere/plans".into(), ..Plan::default() };
    let current_dir = std::env::current_dir().unwrap();
    let resolve = |dir: &str| resolve_working_dir(dir.as_ref(), &plan);
    assert_eq!(resolve("/nowhere/plans"), current_dir);
    assert_eq!(resolve("/nowhere/plans/db"), current_dir.join("db"));
    assert_eq!(resolve("/"), Path::new("/"));
}

#[tokio::test(start_paused = true)]
async fn a_missing_check_command_pauses_and_a_failed_undo_command_can_be_skipped() {
    let world = World::small();
    let plan = world.file(
        "plan.toml",
        "[watch]\n\
         checks = ['sh check']\n\
         [hooks]\n\
         after_create = [{ run = 'true', undo = 'exit 1' }]",
    );
    world.file("check", "absent-command");
    world.run(&format!("{RENAME} {plan}")).await.exits(5).says("cannot be run here").says("paused");
    world.run("rollback --yes --no-checks").await.exits(6).says("--interrupted-hook skip");
    // `--cut-off-hook` is the older spelling of the same flag.
    world.run("rollback --yes --cut-off-hook skip").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_takeover_is_refused_before_any_write_if_a_hook_script_is_missing() {
    let (ann, bob) = ann_and_bob();
    let plan = ann.file("plan.toml", "[hooks]\nafter_delete = ['./revoke.sh']");
    ann.run(&format!("{RENAME} {plan}")).await.exits(0);
    // This deletes Ann's files, including the plan's folder.
    drop(ann);
    bob.run("status").await.says("need your approval");
    let output = bob.run("resume --yes --delete-old --approve-commands").await;
    output.exits(3).says("revoke.sh, which does not exist");
    assert_eq!(resource_writes(&bob), [""; 0]);
}
