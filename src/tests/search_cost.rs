//! Tests that a search reads nothing twice, and that its cache never hides a reader. The clock is
//! virtual, so these check the schedule of calls and not the speed of the machine.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::readers::{container_using, create_nightly_schedule, register_one_container};
use super::secrecy::SECRET_MARKER;
use super::world::{RENAME, World};
use crate::sim::Scenario;

const DELETE: &str = "resume --yes --delete-old";
const FLEET: &str = "run --service fleet-1/service-0 --soak 0 --yes";

/// Returns an account with one service that has `parameters` shared ones, and with many jobs.
fn large_account(parameters: usize, families: usize, schedules: usize) -> World {
    let mut scenario = Scenario { services: Vec::new(), calls: Vec::new(), ..Scenario::demo() };
    scenario.add_fleet(1, 2, parameters);
    scenario.add_jobs(families, schedules);
    let world = World::from_scenario(&scenario);
    world.injector.state().latency = Duration::from_millis(50);
    world
}

/// Returns how many of the `operation` calls since the last time mention `text`.
fn take_count(world: &World, operation: &str, text: &str) -> usize {
    let calls = &mut world.injector.state().calls;
    let taken = calls.extract_if(.., |call| call.operation == operation);
    taken.filter(|call| call.input.to_string().contains(text)).count()
}

/// Runs `readers` for `name`, and returns its JSON for that secret.
async fn search(world: &World, name: &str) -> Value {
    world.run(&format!("readers {name} --json")).await.exits(0).json()["parameters"][0].take()
}

#[tokio::test(start_paused = true)]
async fn a_rotation_reads_each_family_and_schedule_once_and_the_next_reads_none() {
    let world = large_account(1, 300, 150);
    world.run(&format!("{FLEET} --rename /fleet/shared/=/moved/ --delete-old")).await.exits(0);
    assert_eq!(take_count(&world, "DescribeTaskDefinition", "job-"), 300);
    assert_eq!(take_count(&world, "GetSchedule", ""), 150);

    world.run(&format!("{FLEET} --set TOKEN=generate --delete-old")).await.exits(0);
    // One revision is described to check that the cache is of this account.
    assert!(take_count(&world, "DescribeTaskDefinition", "job-") <= 1);
    assert_eq!(take_count(&world, "GetSchedule", ""), 0);
}

#[tokio::test(start_paused = true)]
async fn the_cache_hides_no_change_to_a_family_or_a_schedule() {
    let world = World::small();
    world.account(|account| {
        register_one_container(account, "undone", container_using("/old/db"));
        register_one_container(account, "undone", container_using("/other"));
        register_one_container(account, "updated", container_using("/other"));
        register_one_container(account, "job", container_using("/old/url"));
        register_one_container(account, "job", container_using("/other"));
        create_nightly_schedule(account, "job:2");
    });
    sleep(Duration::from_secs(10)).await;
    world.run(RENAME).await.exits(0);

    world.call("DeregisterTaskDefinition", json!({"taskDefinition": "undone:2"}));
    world.call("DeleteSchedule", json!({"Name": "nightly"}));
    world.account(|account| {
        register_one_container(account, "updated", container_using("/old/key"));
        create_nightly_schedule(account, "job:1");
    });
    sleep(Duration::from_secs(1)).await;
    world
        .run(DELETE)
        .await
        .exits(3)
        .says("/old/db: still used by task definition undone (undone:1)")
        .says("/old/key: still used by task definition updated (updated:2)")
        .says("/old/url: still used by schedule nightly (job:1)");
}

#[tokio::test(start_paused = true)]
async fn families_with_very_many_revisions_are_described_and_not_listed() {
    let world = World::small();
    world.account(|account| {
        for _ in 0..1000 {
            register_one_container(account, "old", container_using("/other"));
        }
        register_one_container(account, "job", container_using("/old/db"));
    });
    sleep(Duration::from_secs(1)).await;
    let first = search(&world, "/old/db").await;
    assert_eq!(first["readers"].as_array().unwrap().len(), 2);
    assert_eq!(search(&world, "/old/db").await, first);
    assert_eq!(take_count(&world, "ListTaskDefinitions", ""), 1);
}

#[tokio::test(start_paused = true)]
async fn the_cache_contains_no_value_and_still_finds_a_hint_at_a_new_name() {
    let environment = json!({"PLAIN": SECRET_MARKER, "PREFIX": "/hinted/"});
    let world = World::small_with(&json!({}), &json!({"environment": environment}));
    search(&world, "/old/db").await;
    let cache_file = world.folder.path().join("cache/123456789012-eu-west-1");
    let cached = std::fs::read_to_string(&cache_file).unwrap();
    assert!(cached.contains("/old/key"));
    assert!(!cached.contains(SECRET_MARKER) && !cached.contains("hinted"));

    take_count(&world, "DescribeTaskDefinition", "");
    for (name, is_hinted, described) in
        [("/hinted/name", true, 2), ("/hinted/other", true, 1), ("/old/db-v2", false, 1)]
    {
        assert_eq!(search(&world, name).await["hints"] != json!([]), is_hinted, "{name}");
        assert_eq!(take_count(&world, "DescribeTaskDefinition", ""), described, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_was_edited_or_is_of_an_earlier_emulator_is_not_used() {
    let world = World::small();
    let expected = search(&world, "/old/db").await;
    let cache_file = world.folder.path().join("cache/123456789012-eu-west-1");
    let cached = std::fs::read_to_string(&cache_file).unwrap();
    std::fs::write(&cache_file, cached.replace("/old/db", "/old/xy")).unwrap();
    assert_eq!(search(&world, "/old/db").await, expected);

    world.account(|account| {
        let revision = account.resources.revisions.values_mut().next().unwrap();
        revision.body["containerDefinitions"][0] = container_using("/lone");
        revision.registered_at += 1000;
    });
    assert_eq!(search(&world, "/lone").await["readers"][0]["name"], "prod/api");
}

#[tokio::test(start_paused = true)]
async fn a_trigger_of_a_deleted_family_is_waited_for_only_once_and_only_before_a_deletion() {
    let mut durations = Vec::new();
    for has_trigger in [false, true] {
        let world = World::small();
        if has_trigger {
            world.account(|account| create_nightly_schedule(account, "gone"));
        }
        let start = Instant::now();
        search(&world, "/old/db").await;
        assert!(start.elapsed() < Duration::from_secs(2));
        world
            .run("run --service prod/api --rename /old/=/new/ --yes --soak 10s --delete-old")
            .await
            .exits(0);
        durations.push(start.elapsed().as_secs());
    }
    assert_eq!(durations[0], durations[1]);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_waits_for_a_trigger_whose_revision_ecs_does_not_show_yet() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.account(|account| create_nightly_schedule(account, "job:1"));
    let simulator = world.injector.simulator.clone();
    tokio::spawn(async move {
        sleep(Duration::from_secs(8)).await;
        simulator.with_account(|it| register_one_container(it, "job", container_using("/old/db")));
    });
    world.run(DELETE).await.exits(3).says("/old/db: still used by schedule nightly");
}

#[tokio::test(start_paused = true)]
async fn an_emergency_does_not_wait_for_the_search_but_its_deletion_does() {
    let world = large_account(1, 250, 0);
    let reader = container_using("/fleet/shared/p0");
    world.account(|account| register_one_container(account, "zebra", reader));
    let start = Instant::now();
    let output =
        world.run(&format!("{FLEET} --set SHARED_0=generate --emergency --delete-old")).await;
    output
        .exits(3)
        .says("Other readers of the old value are not known yet")
        .says("may have leaked: task definition zebra")
        .says("still used by task definition zebra");
    let first_write = world.injector.state().calls.iter().find(|it| it.is_write()).unwrap().at;
    assert!(first_write - start < Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn a_long_search_reports_its_progress_in_a_pipe() {
    let world = large_account(1, 300, 0);
    let output = world.run(&format!("{FLEET} --rename /fleet/shared/=/moved/")).await;
    output.exits(0).says("Running the preflight checks (").says(" lookups done)");

    std::fs::remove_dir_all(world.folder.path().join("cache")).unwrap();
    let events = world.run(&format!("{DELETE} --json")).await.exits(0).events();
    let working = events.iter().find(|event| event["event"] == "working").unwrap();
    assert!(working["message"].as_str().unwrap().starts_with("Searching for readers ("));
}

#[tokio::test(start_paused = true)]
async fn tags_and_metadata_are_not_read_again_for_each_use() {
    let world = large_account(60, 0, 0);
    world.run(&format!("{FLEET} --rename /fleet/shared/=/moved/ --delete-old")).await.exits(0);
    assert!(take_count(&world, "DescribeParameters", "") <= 22);
    assert!(take_count(&world, "ListTagsForResource", "/fleet/shared") <= 120);
    assert_eq!(take_count(&world, "GetParameterHistory", ""), 60);
}

#[tokio::test(start_paused = true)]
async fn a_label_that_is_added_during_a_long_watch_is_restored() {
    let world = World::small_with(&json!({"timing": {"start": 90}}), &json!({}));
    let simulator = world.injector.simulator.clone();
    tokio::spawn(async move {
        sleep(Duration::from_secs(20)).await;
        let input = json!({"Name": "/old/db", "Labels": ["live"]});
        simulator.with_account(|account| account.call("LabelParameterVersion", &input)).unwrap();
    });
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    world.on_latest("rollback --yes --to delete").await.exits(0);
    assert_eq!(world.snapshot().parameters["/old/db"]["labels"], json!(["live"]));
}

#[tokio::test(start_paused = true)]
async fn a_slow_health_check_is_repeated_before_a_deletion() {
    let mut scenario = Scenario { services: Vec::new(), calls: Vec::new(), ..Scenario::demo() };
    scenario.add_fleet(150, 1, 25);
    let world = World::from_scenario(&scenario);
    world.injector.state().latency = Duration::from_millis(50);
    let rename = "--rename /fleet/shared/=/moved/ --include-readers --wave-size 150";
    world.run(&format!("{FLEET} {rename}")).await.exits(0);
    world.injector.state().calls.clear();

    world.run(DELETE).await.exits(0);
    let calls = &world.injector.state().calls;
    let deleted_at = calls.iter().find(|call| call.operation == "DeleteParameters").unwrap().at;
    let polls = calls.iter().filter(|call| {
        call.at < deleted_at
            && call.input["serviceName"].is_string()
            && call.input["desiredStatus"] == "STOPPED"
    });
    assert!(polls.count() >= 2 * 150);
}
