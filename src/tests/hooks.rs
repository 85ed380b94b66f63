//! The plan's own commands.

use serde_json::{Value, json};

use super::fault_injector::InjectedFault;
use super::readers::{register, schedule};
use super::secrecy::{CANARY, planted};
use super::waves::fleet;
use super::world::World;
use crate::domain::HookPoint;

fn run(world: &World, hooks: &str) -> String {
    let plan = format!(
        "services = ['prod/api']\n[secrets]\nDB = 'generate'\n[watch]\nsoak = '0s'\n[hooks]\n{hooks}"
    );
    format!("run {} --yes --delete-old", world.file("plan.toml", plan))
}

/// A hook at each of `moments` that notes `+moment` in `log`, and its undo `-moment`.
pub fn logging(moments: &[&str], more: &str) -> String {
    let hook =
        |at| format!("{at} = [{{ run = 'echo +{at} >>log', undo = 'echo -{at} >>log'{more} }}]\n");
    moments.iter().map(hook).collect()
}

fn crashing() -> World {
    World::small_with(
        &json!({}),
        &json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}}),
    )
}

#[tokio::test(start_paused = true)]
async fn each_runs_once_in_order_and_is_undone_in_reverse() {
    let (world, moments) = (World::small(), HookPoint::ALL.map(|(_, name)| name));
    let line = run(&world, &logging(&moments, ""));
    world
        .run(&line.replace("run", "plan").replace("--yes --delete-old", ""))
        .await
        .exits(0)
        .says("undo of after_watch: echo -after_watch");
    assert_eq!(world.lines_of("log"), [""; 0]);
    world.kill_after(&line, "UpdateService").await;
    world.run("resume --yes --delete-old").await.exits(0);
    world.on_latest("rollback --yes").await.exits(0);
    let (done, undone) = (
        moments[..10].iter().map(|it| format!("+{it}")),
        moments[..10].iter().rev().map(|it| format!("-{it}")),
    );
    assert_eq!(world.lines_of("log"), Vec::from_iter(done.chain(undone)));
}

#[tokio::test(start_paused = true)]
async fn names_come_in_the_environment_and_a_file_and_values_only_to_those_that_ask() {
    let world = planted(json!({}));
    let hooks = "after_create = [{ run = 'env >env; cp $CHANGEOVER_CONTEXT context; cat >unasked' }]\n\
                 after_delete = [{ run = 'tee asked', values = true }]";
    let ran = world.run(&run(&world, hooks)).await.exits(0).says("********");
    let (new, json) = (world.value("/old/db-v2").unwrap(), |name| {
        serde_json::from_str::<Value>(&world.lines_of(name)[0]).unwrap()
    });
    assert_eq!(
        json("asked"),
        json!({"DB": {"old": format!("{CANARY}\"-in-a-parameter"), "new": new}})
    );
    assert_eq!(
        json("context")["secrets"]["DB"]["new"]["arn"],
        "arn:aws:ssm:eu-west-1:123456789012:parameter/old/db-v2"
    );
    let environment = world.lines_of("env");
    for line in [
        "CHANGEOVER_NEW_NAME_DB=/old/db-v2".into(),
        format!("CHANGEOVER_ROTATION={}", world.id().await),
    ] {
        assert!(environment.contains(&line), "{line}");
    }
    let public =
        [ran.all(), world.journals(), environment.concat(), world.lines_of("context").concat()]
            .concat();
    assert!(
        !public.contains(CANARY) && !public.contains(&new) && world.lines_of("unasked").is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn one_that_fails_fails_its_step_and_is_undone_after_on_failure_has_run() {
    let world = World::small();
    let hooks = "before_update = [{ run = 'echo no; exit 7', undo = 'echo undone >>log' }]\n\
                 on_failure = ['echo $CHANGEOVER_FAILURE >>log; exit 1', 'echo told >>log']";
    world.run(&run(&world, hooks)).await.exits(4).says("exited with 7").says("| no");
    assert_eq!(world.lines_of("log")[1..], ["told", "undone"]);
    assert!(
        world.lines_of("log")[0].contains("before_update")
            && world.inputs("UpdateService").is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn a_rollback_past_one_with_no_undo_needs_its_own_flag() {
    let world = crashing();
    world
        .run(&run(&world, "after_create = ['true']"))
        .await
        .exits(5)
        .says("No rollback is automatic");
    world.run("rollback --yes").await.exits(3).says("after_create: `true`");
    world.run("rollback --yes --to register").await.exits(0);
    world.run("rollback --yes --allow-irreversible").await.exits(0).says("Went past `true`");

    let world = crashing();
    world.run(&run(&world, "after_create = [{ run = 'true', undo = '' }]")).await.exits(4);
}

#[tokio::test(start_paused = true)]
async fn one_that_was_cut_off_runs_again_only_if_it_may() {
    for (more, flag, runs) in [
        ("", "--cut-off-hook rerun", 2),
        ("", "--cut-off-hook skip", 1),
        (", idempotent = true", "", 2),
    ] {
        let world = World::small();
        // After the header, the approval and the hook's intent, this is its outcome.
        world.tap.wiring().mishap = Some((3, InjectedFault::KilledBefore));
        assert_eq!(world.run(&run(&world, &logging(&["before_create"], more))).await.exit, None);
        if !flag.is_empty() {
            world.run("resume --yes").await.exits(5).says("a hook was cut off");
        }
        world.run(&format!("resume --yes {flag}")).await.exits(0);
        assert_eq!(world.lines_of("log").len(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_takes_too_long_is_ended_and_counts_as_cut_off() {
    let world = World::small();
    let line = format!(
        "{} --on-failure stop",
        run(&world, "before_create = [{ run = 'sleep 600', timeout = '0s' }]")
    );
    world.run(&line).await.exits(5).says("timed out");
    world.run("resume --yes").await.exits(5).says("--cut-off-hook");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_revoked_while_a_reader_may_still_use_it() {
    let world = World::small();
    let reads = |name: &str| json!({"name": "job", "secrets": [{"name": "X", "valueFrom": name}]});
    world.account(|account| register(account, "job", reads("/old/db")));
    world.run(&run(&world, &logging(&["after_create", "after_delete"], ""))).await.exits(3);
    world.run("resume --yes --retain-old").await.exits(0).says("after_delete has not run");
    assert_eq!(world.lines_of("log"), ["+after_create"]);

    world.account(|account| register(account, "job", reads("/old/db-v2")));
    world.on_latest("resume --yes --delete-old --no-retain").await.exits(0);
    world.on_latest("rollback --yes").await.exits(6).says("still named by idle family job");
    assert_eq!(world.lines_of("log"), ["+after_create", "+after_delete", "-after_delete"]);
}

#[tokio::test(start_paused = true)]
async fn an_undo_waits_for_other_readers_wherever_its_hook_was() {
    let world = World::small();
    world.run(&run(&world, &logging(&["before_update"], ""))).await.exits(0);
    let reads = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db-v2"}]});
    world.account(|account| register(account, "job", reads));
    world.on_latest("rollback --yes").await.exits(6).says("the undo of before_update does not run");
    assert_eq!(world.lines_of("log"), ["+before_update"]);
}

#[tokio::test(start_paused = true)]
async fn in_place_a_new_value_is_revoked_only_once_no_task_has_it() {
    let world = fleet(1, None);
    let hooks = "after_create = [{ run = 'cat >>log', undo = 'echo >>log; cat >>log', values = true }]\n\
                 after_watch = [{ run = 'exit 1', undo = '' }]";
    let line = format!("{} --in-place --on-failure stop", run(&world, hooks));
    world.run(&line).await.exits(5).says("Failed in step 4").says("has its earlier value");
    assert_eq!(world.lines_of("log").len(), 1, "the tasks still have the new value");
    world.run("rollback --yes").await.exits(0);
    let log = world.lines_of("log");
    assert_eq!((log.len(), &log[0]), (2, &log[1]), "the undo gets the same values");

    let world = fleet(1, None);
    let line = run(&world, &logging(&["after_create"], "")).replace("--delete-old", "--in-place");
    world.run(&line).await.exits(0);
    world.call("UpdateService", json!({"cluster": "prod", "service": "s02", "desiredCount": 2}));
    world.run("rollback --yes").await.exits(6).says("others still use").says("prod/s02");
    world.run("rollback --yes --allow-stale").await.exits(0);
    assert_eq!(world.lines_of("log"), ["+after_create", "-after_create"]);
}

#[tokio::test(start_paused = true)]
async fn in_place_retaining_keeps_the_earlier_value_working() {
    let world = World::small();
    let line = run(&world, &logging(&["after_delete"], ""))
        .replace("--delete-old", "--in-place --retain-old");
    world.run(&line).await.exits(0).says("after_delete has not run");
    assert_eq!(world.lines_of("log"), [""; 0]);
    world.on_latest("resume --yes --delete-old --no-retain").await.exits(0);
    assert_eq!(world.lines_of("log"), ["+after_delete"]);
}

#[tokio::test(start_paused = true)]
async fn a_partial_rollback_revokes_nothing_that_it_leaves_in_use() {
    for (flag, words) in [("--in-place", "others still use"), ("", "schedule nightly")] {
        let world = World::small();
        world.account(|account| schedule(account, "api"));
        world
            .run(&run(&world, &logging(&["before_update"], "")).replace("--delete-old", flag))
            .await
            .exits(0);
        world.run("rollback --yes --to update").await.exits(6).says(words);
        assert_eq!(world.lines_of("log"), ["+before_update"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_encoded_value_and_the_fields_of_a_json_parameter_are_masked() {
    let value = json!({"user": "api", "login": {"password": "p@ss wörd/1"}}).to_string();
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"Value": value}}}), &json!({}));
    let forms =
        ["p@ss wörd/1", "p%40ss%20w%C3%B6rd%2F1", "p%40ss+w%c3%b6rd/1", r"p@ss w\u00f6rd\/1"];
    world.file("forms", forms.map(|form| format!("<{form}>\n")).concat());
    let ran = world.run(&run(&world, "after_create = ['cat forms']")).await.exits(0);
    assert_eq!(ran.err.matches("<********>").count(), forms.len(), "{}", ran.err);
}
