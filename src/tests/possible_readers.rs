//! Tests possible readers, and readers that the operator overrules.

use serde_json::json;

use super::reader_sources::{add_function, add_project, add_read};
use super::readers::{create_nightly_schedule, register_one_container};
use super::world::{RENAME, World};
use crate::sim::Account;

/// Adds something that may read the parameters in the given path, such as `old`.
type AddReader = fn(&mut Account, &str);

/// Each kind of possible reader: its label, its name, and the function that adds one.
const POSSIBLE_READERS: [(&str, &str, AddReader); 2] = [
    ("Lambda function resize", "resize", |account, path| {
        add_function(account, "resize", &format!("/{path}/db"));
    }),
    ("task definition loader (loader:1)", "loader", |account, path| {
        let container = json!({"name": "app", "command": ["chamber", "exec", path, "--", "run"]});
        register_one_container(account, "loader", container);
    }),
];

#[tokio::test(start_paused = true)]
async fn a_possible_reader_is_shown_everywhere_and_does_not_stop_an_unattended_run() {
    for (label, _, add_reader) in POSSIBLE_READERS {
        let world = World::small();
        world.account(|account| add_reader(account, "old"));
        let warning = format!("may be read directly by {label}.");
        let plan = "plan --service prod/api --rename /old/=/new/";
        world.run(plan).await.exits(0).says(&warning);
        let output = world.run(&format!("{RENAME} --delete-old")).await.exits(0);
        output.says(&warning).says(&format!("Warning: Possible readers: {label}."));
        let report = world.on_latest("report").await.exits(0);
        report.says("Continued despite the possible readers").says("Possibly used");

        world.account(|account| add_reader(account, "new"));
        world.on_latest("rollback --yes").await.exits(0).says("Warning: Possible readers: ");
    }
}

#[tokio::test(start_paused = true)]
async fn a_possible_reader_blocks_in_strict_mode_until_it_is_ignored() {
    for (label, name, add_reader) in POSSIBLE_READERS {
        for (path, command, exit) in [("old", "resume --delete-old", 3), ("new", "rollback", 6)] {
            let world = World::small();
            world.run(&format!("{RENAME} --strict")).await.exits(0);
            world.account(|account| add_reader(account, path));
            let secret = format!("/{path}/db");
            let output = world.run(&format!("{command} --yes")).await.exits(exit);
            output.says(&format!("{secret}: possibly read by {label}")).says("--ignore-reader");
            assert!(world.value(&secret).is_some());

            world.run(&format!("{command} --yes --ignore-reader {name}")).await.exits(0);
            assert_eq!(world.value(&secret), None, "{label}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_plan_shows_that_the_rotated_service_also_loads_the_path_itself() {
    let world = World::small_with(&json!({}), &json!({"environment": {"SSM_PATH": "old"}}));
    let plan = world.run("plan --service prod/api --rename /old/db=/new/db").await;
    plan.exits(0).says("/old/db may be read directly by prod/api");
}

#[tokio::test(start_paused = true)]
async fn ignoring_a_reader_overrules_only_that_one_and_is_journaled() {
    let world = World::small();
    world.account(|account| {
        add_project(account, "/old/db");
        let container = json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/key"}]});
        register_one_container(account, "job", container);
    });
    let output = world.run(&format!("{RENAME} --ignore-reader deploy --ignore-reader typo")).await;
    output.exits(0).says("Ignored on request: CodeBuild project deploy").says("ignored as typo");

    // The choice is in the journal, and the check after the deletion honours it too.
    world.run("resume --yes --delete-old").await.exits(3).says("Ignored on request");
    assert_eq!(world.parameter_names()[3..], ["/old/key"]);
    world.run("resume --yes --delete-old --ignore-reader job").await.exits(0);
    let report = world.on_latest("report").await.exits(0);
    report.says("Ignored that CodeBuild project deploy uses").says("readers deploy, job and typo");
}

#[tokio::test(start_paused = true)]
async fn a_name_that_two_readers_have_overrules_neither() {
    let world = World::small();
    world.account(|account| {
        create_nightly_schedule(account, "api:1");
        add_function(account, "nightly", "/old/db");
    });
    let output = world.run(&format!("{RENAME} --delete-old --ignore-reader nightly")).await;
    output.exits(3).says("ambiguous: use lambda-function:nightly or schedule:nightly");
    world.run("resume --yes --delete-old --ignore-reader lambda-function:nightly").await.exits(3);
    world.run("resume --yes --ignore-reader schedule:nightly").await;
    world.run("resume --yes --delete-old --no-ignore-readers").await.exits(3);
    assert_eq!(world.parameter_names().len(), 6);
    world.run("resume --yes --delete-old --ignore-reader schedule:nightly").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_name_stays_ambiguous_when_the_secret_of_one_of_its_readers_is_gone() {
    let world = World::small();
    world.account(|account| {
        add_project(account, "/old/db");
        add_function(account, "deploy", "/old/key");
    });
    world.run(&format!("{RENAME} --delete-old --ignore-reader deploy")).await.exits(3);
    assert!(world.value("/old/key").is_none());
    world.run("resume --yes --delete-old").await.exits(3).says("it is ambiguous");
    let output = world.run("resume --yes --delete-old --ignore-reader typo").await;
    output.exits(3).says("ignored as typo").says("The names are deploy");
    assert!(world.value("/old/db").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_was_ignored_in_step_five_still_blocks_a_rollback() {
    let world = World::small();
    world.account(|account| add_read(account, "/old/db", "billing", 3600.0));
    world.run(&format!("{RENAME} --delete-old --ignore-reader role/billing")).await.exits(0);
    world.account(|account| add_read(account, "/new/db", "billing", 0.0));
    tokio::time::sleep(std::time::Duration::from_mins(6)).await;
    world.on_latest("rollback --yes").await.exits(6);
    assert!(world.value("/new/db").is_some());
    world.on_latest("rollback --yes --ignore-reader role/billing").await.exits(0);
    assert!(world.value("/new/db").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_reference_of_the_rotated_service_cannot_be_ignored() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    let logging =
        json!({"logDriver": "splunk", "secretOptions": [{"name": "t", "valueFrom": "/old/db"}]});
    world.account(|account| {
        let settings = &mut account.services[0].settings;
        settings["serviceConnectConfiguration"] = json!({"logConfiguration": logging});
    });
    world.run("resume --yes --delete-old --ignore-reader prod/api").await.exits(3);
    assert!(world.value("/old/db").is_some());
}

#[tokio::test(start_paused = true)]
async fn every_deletion_prints_what_was_not_searched() {
    let world = World::small();
    let not_searched = "code that reads secrets itself";
    let rotate = format!("{RENAME} --set DB=generate --delete-old");
    assert!(world.run(&rotate).await.exits(0).stderr.contains(not_searched));
    assert!(world.on_latest("rollback --yes").await.exits(0).stderr.contains(not_searched));
    assert!(world.on_latest("purge --yes").await.exits(0).stderr.contains(not_searched));
}
