//! Tests values files that have more keys than the service has secret variables.

use serde_json::json;

use super::world::World;

const RUN: &str = "run --service prod/api --soak 0 --yes --delete-old";

/// An application's whole `.env`. `DB` and `KEY` are secrets, and `LOG_LEVEL` is in plain text.
fn application_env(other_keys: usize) -> String {
    let others = (0..other_keys).map(|number| format!("OPTION_{number}=unused-{number}\n"));
    format!("DB=new-password\nkey=new-key\nLOG_LEVEL=debug\n{}", others.collect::<String>())
}

fn world() -> World {
    let service = json!({
        "environment": {"LOG_LEVEL": "info"},
        "secrets": {"STRIPE_TOKEN": "/old/stripe"},
    });
    World::small_with(&json!({}), &service)
}

#[tokio::test(start_paused = true)]
async fn one_run_lists_every_unknown_key() {
    let world = world();
    let path = world.file(".env", application_env(41) + "STRIPE_TOKN=misspelled");
    let output = world.run(&format!("{RUN} --values {path}")).await.exits(2);
    assert!((0..41).all(|number| output.stderr.contains(&format!("OPTION_{number}"))));
    assert_eq!(world.aws_writes(), [""; 0]);
    insta::assert_snapshot!(output.transcript());
}

#[tokio::test(start_paused = true)]
async fn one_run_lists_every_other_problem_of_the_plan_too() {
    let world = world();
    let path = world.file(".env", application_env(1));
    let flags = "--set ULR=generate --set URL=env:NOT_SET_ANYWHERE --rename /absent=/new \
                 --new-name STRIPE_TOKEN=/old/url";
    let output = world.run(&format!("{RUN} --values {path} {flags}")).await.exits(2);
    for culprit in ["ULR", "NOT_SET_ANYWHERE", "/absent", "/old/stripe", "OPTION_0"] {
        assert!(output.stderr.contains(culprit), "{culprit}: {}", output.stderr);
    }
    insta::assert_snapshot!(output.transcript());
}

#[tokio::test(start_paused = true)]
async fn the_plan_key_ignores_other_keys_and_leaves_plain_text_alone() {
    let world = world();
    let environment = world.containers(0)[0]["environment"].clone();
    world.file(".env", application_env(3) + "STRIPE_TOKN=misspelled");
    let plan = world.file("plan.toml", "values = '.env'\nonly_known = true");
    let warnings = world.run(&format!("plan {plan} --service prod/api --json")).await.exits(0);
    insta::assert_snapshot!(format!("{:#}", warnings.json()["warnings"]));

    world.run(&format!("{RUN} {plan}")).await.exits(0);
    assert_eq!(world.value("/old/db-v2").unwrap(), "new-password");
    assert_eq!(world.value("/old/key-v2").unwrap(), "new-key");
    assert_eq!(world.containers(0)[0]["environment"], environment);
    assert_eq!(world.containers(0)[0]["secrets"].as_array().unwrap().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn the_flag_does_not_accept_a_file_in_which_nothing_matches() {
    let world = world();
    let path = world.file(".env", "OTHER=value");
    world.run(&format!("{RUN} --values {path} --only-known")).await.exits(2);
}

#[tokio::test(start_paused = true)]
async fn the_flag_keeps_ignored_keys_out_of_the_journal_and_costs_no_calls() {
    let mut costs = Vec::new();
    for other_keys in [1, 8000] {
        let world = world();
        // Without a delay, a call can finish before a concurrent one starts, and spare that one.
        world.injector.state().latency = std::time::Duration::from_millis(50);
        let path = world.file(".env", application_env(other_keys));
        let run =
            format!("{RUN} --values {path} --only-known").replace("--delete-old", "--until 1");
        world.run(&run).await.exits(0).says(&format!("Ignored {} keys", other_keys + 1));
        assert!(!world.journals().contains("OPTION_"));
        let calls = &world.injector.state().calls;
        costs.push(Vec::from_iter(calls.iter().map(|call| call.operation.clone())));
    }
    assert_eq!(costs[0], costs[1]);
}

#[tokio::test(start_paused = true)]
async fn the_flag_works_when_the_values_are_given_again_to_resume() {
    let world = world();
    let path = world.file("first.env", "DB=new-password\nKEY=new-key");
    world.kill_after(&format!("{RUN} --values {path}"), "PutParameter").await;
    std::fs::remove_file(path).unwrap();
    let resume = format!("resume --yes --values {}", world.file(".env", application_env(2)));
    let refusal = world.run(&resume).await.exits(2);
    insta::assert_snapshot!(refusal.transcript());
    world.run(&format!("{resume} --only-known")).await.exits(0).says("Ignored 3 keys");
    assert_eq!(world.value("/old/key-v2").unwrap(), "new-key");
}
