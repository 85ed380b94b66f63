//! Tests every kind of change to a variable, and every source of a new value.

use serde_json::{Value, json};

use super::fault_injector::InjectedFault;
use super::secrecy::SECRET_MARKER;
use super::world::World;

/// Runs all five steps on `prod/api`. Each test adds the changes to make.
const RUN: &str = "run --service prod/api --soak 0 --yes --delete-old";

/// Returns a JSON object that maps each secret variable of a deployed container to its reference.
fn references(world: &World, container_index: usize) -> Value {
    let secrets = world.containers(0)[container_index]["secrets"].take();
    let secrets = secrets.as_array().into_iter().flatten();
    secrets.map(|secret| (secret["name"].as_str().unwrap(), secret["valueFrom"].clone())).collect()
}

#[tokio::test(start_paused = true)]
async fn one_rotation_can_make_every_kind_of_change_and_be_repeated_and_rolled_back() {
    let service = json!({
        "sidecar": true,
        "secrets": {"GONE": "/old/gone"},
        "environment": {"PLAIN": SECRET_MARKER, "STAYS": "1"},
    });
    let world = World::small_with(&json!({"read_lag": 0}), &service);
    world.put("/shared/url", "theirs");
    let before = world.snapshot();
    let key_value = world.value("/old/key");
    let command = format!(
        "{RUN} --set DB=generate:12:digits --name DB=/new/db \
         --key KEY=alias/other \
         --refer URL=/shared/url \
         --remove GONE \
         --set PLAIN=environment \
         --set metrics/TOKEN=generate --name metrics/TOKEN=/new/token"
    );
    let output = world.run(&command).await.exits(0);
    assert!(!output.combined().contains(SECRET_MARKER));
    assert!(!world.journals().contains(SECRET_MARKER));
    output.says("Old revisions still show the value of PLAIN");

    let key_arn = "arn:aws:ssm:eu-west-1:123456789012:parameter/old/key-v2";
    assert_eq!(
        references(&world, 0),
        json!({"DB": "/new/db", "KEY": key_arn, "URL": "/shared/url", "PLAIN": "/old/plain"})
    );
    assert_eq!(references(&world, 1), json!({"TOKEN": "/new/token"}));
    assert_eq!(world.containers(0)[0]["environment"], json!([{"name": "STAYS", "value": "1"}]));

    let mut rotated = world.snapshot();
    assert_eq!(rotated.parameters["/old/key-v2"]["settings"]["KeyId"], "alias/other");
    assert_eq!(world.value("/old/key-v2"), key_value);
    let generated = world.value("/new/db").unwrap();
    assert_eq!(generated.len(), 12);
    assert!(generated.parse::<u64>().is_ok());
    assert_eq!(world.value("/old/plain").unwrap(), SECRET_MARKER);
    assert_eq!(rotated.take_trash().len(), 3);
    assert_eq!(rotated.parameters.len(), 5);

    let writes_before = world.injector.state().writes.len();
    world.run(&command).await.exits(0).says("already applied");
    assert_eq!(world.injector.state().writes.len(), writes_before);

    world.on_latest("rollback --yes").await.exits(0);
    let mut rolled_back = world.snapshot();
    rolled_back.take_trash();
    assert_eq!(rolled_back, before);
}

#[tokio::test(start_paused = true)]
async fn a_change_can_be_limited_to_one_container() {
    let world = World::small_with(&json!({}), &json!({"sidecar": true}));
    world.run(&format!("{RUN} --refer metrics/DB=/old/db")).await.exits(0);
    let ambiguous = world.run(&format!("{RUN} --refer NEW=/old/db")).await;
    ambiguous.exits(2).says("Specify one of api, metrics");
    let missing = world.run(&format!("{RUN} --refer api/NEW=/absent")).await;
    missing.exits(3).says("does not exist: /absent");

    world.run(&format!("{RUN} --set api/DB=generate")).await.exits(0).says("/old/db is kept");
    assert_eq!(references(&world, 0)["DB"], "/old/db-v2");
    assert_eq!(references(&world, 1)["DB"], "/old/db");
}

#[tokio::test(start_paused = true)]
async fn each_source_gives_its_exact_value() {
    let pem = "-----BEGIN\r\nkey\n";
    for (source, flag, expected_value) in [
        ("file:line", "", "one "),
        ("file:line", "--keep-newline", "one \r\n"),
        ("file:pem", "", pem),
        ("env:CARGO_PKG_NAME", "", "changeover"),
        ("exec:echo noise >&2; cat line", "", "one "),
    ] {
        let world = World::small();
        world.file("line", "\u{feff}one \r\n");
        world.file("pem", pem);
        let plan = world.file("plan.toml", format!("[secrets]\nDB = '{source}'"));
        let command = format!("{RUN} {plan} {flag}");
        world.run(&command).await.exits(0);
        assert_eq!(world.value("/old/db-v2").unwrap(), expected_value, "{source}");
        world.run(&command).await.exits(0).says("already applied");
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_command_runs_only_after_approval_and_resuming_rereads_only_unwritten_values() {
    let world = World::small();
    let plan = "services = 'prod/api'\n\
                [secrets]\n\
                DB = 'exec:echo ran >>log; echo value'\n\
                URL = 'file:url'";
    let plan = world.file("plan.toml", plan);
    world.file("url", "first");
    let preview = world.run(&format!("plan {plan}")).await;
    preview.exits(0).says("value of DB: echo ran").says("5 characters, 1 line");
    assert_eq!(world.lines_of("log").len(), 0);

    // The process is killed after it has written DB, and before it writes URL.
    world.injector.state().fault_at_write = Some((5, InjectedFault::KilledBefore));
    assert_eq!(world.run(&format!("{RUN} {plan}")).await.exit, None);
    world.file("url", "second");
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.lines_of("log").len(), 1);
    assert_eq!(world.value("/old/url-v2").unwrap(), "second");
}

#[tokio::test(start_paused = true)]
async fn a_value_file_is_matched_to_the_variables_and_only_the_size_of_each_value_is_shown() {
    let world = World::small();
    let current_url = world.value("/old/url").unwrap();
    let contents =
        format!("db=\"{SECRET_MARKER}$PATH\" # note\nKEY='a\nb'\nURL={current_url} # same");
    let values = world.file("a.env", contents);
    let preview = world.run(&format!("plan --service prod/api --values {values}")).await.exits(0);
    assert!(!preview.combined().contains(SECRET_MARKER));
    preview
        .says("11 characters, 1 line")
        .says("3 characters, 2 lines")
        .says("URL has that value")
        .says("In line 4 of");

    let conflicting = format!("{RUN} --values {values} --set KEY=generate");
    world.run(&conflicting).await.exits(2).says("KEY is set twice");
    world.run(&format!("{RUN} --values {values}")).await.exits(0);
    assert_eq!(world.value("/old/db-v2").unwrap(), format!("{SECRET_MARKER}$PATH"));

    let misspelled = world.file("b.json", r#"{"URLL": "x"}"#);
    world.run(&format!("{RUN} --values {misspelled}")).await.exits(2).says("Did you mean URL?");
}

#[tokio::test(start_paused = true)]
async fn all_values_are_checked_before_the_first_write() {
    for (invalid_value, message) in [
        ("x".repeat(5000), "--allow-advanced-tier"),
        ("x".repeat(9000), "the limit of the Standard tier is 4096"),
        (String::new(), "it is empty"),
        ("{{x}}".into(), "URL"),
    ] {
        let world = World::small();
        let values = world.file("v.json", json!({"DB": "fine", "URL": invalid_value}).to_string());
        world.run(&format!("{RUN} --values {values}")).await.exits(3).says(message);
        // A command's output is not known during the preflight, so step 1 has to check it.
        let from_command =
            format!("{RUN} --set DB=generate --set 'URL=exec:printf %s \"{invalid_value}\"'");
        world.run(&from_command).await.exits(1).says(message);
        assert_eq!(world.aws_writes(), [""; 0]);
    }

    let world = World::small();
    let long_value = world.file("long", "x".repeat(5000));
    let command = format!("{RUN} --set DB=file:{long_value} --allow-advanced");
    world.run(&command).await.exits(0).says("AWS charges");
    assert_eq!(world.snapshot().parameters["/old/db-v2"]["settings"]["Tier"], "Advanced");
}
