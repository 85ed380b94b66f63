//! Every kind of change, and every source of a value.

use serde_json::{Value, json};

use super::fault_injector::InjectedFault;
use super::secrecy::CANARY;
use super::world::World;

const RUN: &str = "run --service prod/api --soak 0 --yes --delete-old";

fn secrets(world: &World, container: usize) -> Value {
    let listed = world.containers(0)[container]["secrets"].take();
    listed
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| (it["name"].as_str().unwrap().to_owned(), it["valueFrom"].clone()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn every_kind_in_one_rotation_is_made_is_then_in_effect_and_is_undone() {
    let service = json!({"sidecar": true, "secrets": {"GONE": "/old/gone"}, "environment": {"PLAIN": CANARY, "STAYS": "1"}});
    let world = World::small_with(&json!({"read_lag": 0}), &service);
    world.put("/shared/url", "theirs");
    let (before, key) = (world.snapshot(), world.value("/old/key"));
    let line = format!(
        "{RUN} --set DB=generate:12:digits --name DB=/new/db --key KEY=alias/other --refer URL=/shared/url --remove GONE \
         --set PLAIN=environment --set metrics/TOKEN=generate --name metrics/TOKEN=/new/token"
    );
    let ran = world.run(&line).await.exits(0).says("Old revisions still show the value of PLAIN");
    assert!(!(ran.all() + &world.journals()).contains(CANARY));
    let arn = "arn:aws:ssm:eu-west-1:123456789012:parameter/old/key-v2";
    assert_eq!(
        secrets(&world, 0),
        json!({"DB": "/new/db", "KEY": arn, "URL": "/shared/url", "PLAIN": "/old/plain"})
    );
    assert_eq!(
        (secrets(&world, 1), world.containers(0)[0]["environment"].take()),
        (json!({"TOKEN": "/new/token"}), json!([{"name": "STAYS", "value": "1"}]))
    );
    let mut now = world.snapshot();
    assert_eq!(
        (&now.parameters["/old/key-v2"]["settings"]["KeyId"], world.value("/old/key-v2")),
        (&json!("alias/other"), key)
    );
    assert!(world.value("/new/db").is_some_and(|it| it.len() == 12 && it.parse::<u64>().is_ok()));
    assert_eq!(
        (world.value("/old/plain").unwrap(), now.take_trash().len(), now.parameters.len()),
        (CANARY.into(), 3, 5)
    );

    let writes = world.tap.wiring().writes.len();
    world.run(&line).await.exits(0).says("in effect already");
    assert_eq!(world.tap.wiring().writes.len(), writes);
    world.on_latest("rollback --yes").await.exits(0);
    let mut after = world.snapshot();
    after.take_trash();
    assert_eq!(after, before);
}

#[tokio::test(start_paused = true)]
async fn a_variable_can_be_narrowed_to_one_container() {
    let world = World::small_with(&json!({}), &json!({"sidecar": true}));
    world.run(&format!("{RUN} --refer metrics/DB=/old/db")).await.exits(0);
    world
        .run(&format!("{RUN} --refer NEW=/old/db"))
        .await
        .exits(2)
        .says("Name one of api, metrics");
    world
        .run(&format!("{RUN} --refer api/NEW=/absent"))
        .await
        .exits(3)
        .says("does not exist: /absent");
    world.run(&format!("{RUN} --set api/DB=generate")).await.exits(0).says("/old/db is kept");
    assert_eq!([0, 1].map(|it| secrets(&world, it)["DB"].take()), ["/old/db-v2", "/old/db"]);
}

#[tokio::test(start_paused = true)]
async fn each_source_gives_its_exact_value() {
    let pem = "-----BEGIN\r\nkey\n";
    for (source, flag, value) in [
        ("file:line", "", "one "),
        ("file:line", "--keep-newline", "one \r\n"),
        ("file:pem", "", pem),
        ("env:CARGO_PKG_NAME", "", "changeover"),
        ("exec:echo noise >&2; cat line", "", "one "),
    ] {
        let world = World::small();
        let _ = (world.file("line", "\u{feff}one \r\n"), world.file("pem", pem));
        let plan = world.file("plan.toml", format!("[secrets]\nDB = '{source}'"));
        world.run(&format!("{RUN} {plan} {flag}")).await.exits(0);
        assert_eq!(world.value("/old/db-v2").unwrap(), value, "{source}");
        world.run(&format!("{RUN} {plan} {flag}")).await.exits(0).says("in effect already");
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_runs_only_after_approval_and_a_source_is_asked_again_if_its_value_was_lost() {
    let world = World::small();
    let plan = world.file("plan.toml", "services = 'prod/api'\n[secrets]\nDB = 'exec:echo ran >>log; echo value'\nURL = 'file:url'");
    world.file("url", "first");
    world
        .run(&format!("plan {plan}"))
        .await
        .exits(0)
        .says("value of DB: echo ran")
        .says("5 characters, 1 line");
    assert_eq!(world.lines_of("log").len(), 0);
    world.tap.wiring().mishap = Some((5, InjectedFault::KilledBefore));
    assert_eq!(world.run(&format!("{RUN} {plan}")).await.exit, None);
    world.file("url", "second");
    world.run("resume --yes").await.exits(0);
    assert_eq!(
        (world.lines_of("log").len(), world.value("/old/url-v2").unwrap()),
        (1, "second".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_of_values_is_matched_to_the_variables_and_shown_only_by_shape() {
    let world = World::small();
    let values = world.file(
        "a.env",
        format!(
            "db=\"{CANARY}$PATH\" # note\nKEY='a\nb'\nURL={} # same",
            world.value("/old/url").unwrap()
        ),
    );
    let ran = world.run(&format!("plan --service prod/api --values {values}")).await.exits(0);
    let ran = ran
        .says("11 characters, 1 line")
        .says("3 characters, 2 lines")
        .says("URL has that value")
        .says("In line 4 of");
    assert!(!ran.all().contains(CANARY));
    world
        .run(&format!("{RUN} --values {values} --set KEY=generate"))
        .await
        .exits(2)
        .says("KEY is set twice");
    world.run(&format!("{RUN} --values {values}")).await.exits(0);
    assert_eq!(world.value("/old/db-v2").unwrap(), format!("{CANARY}$PATH"));
    world
        .run(&format!("{RUN} --values {}", world.file("b.json", r#"{"URLL": "x"}"#)))
        .await
        .exits(2)
        .says("Did you mean URL?");
}

#[tokio::test(start_paused = true)]
async fn all_values_are_checked_before_the_first_write() {
    for (last, says) in [
        ("x".repeat(5000), "--allow-advanced"),
        ("x".repeat(9000), "holds 4096"),
        (String::new(), "it is empty"),
        ("{{x}}".into(), "URL"),
    ] {
        let world = World::small();
        let values = world.file("v.json", json!({"DB": "fine", "URL": last}).to_string());
        world.run(&format!("{RUN} --values {values}")).await.exits(3).says(says);
        world
            .run(&format!("{RUN} --set DB=generate --set 'URL=exec:printf %s \"{last}\"'"))
            .await
            .exits(1)
            .says(says);
        assert_eq!(world.aws_writes(), [""; 0]);
    }
    let world = World::small();
    world
        .run(&format!(
            "{RUN} --set DB=file:{} --allow-advanced",
            world.file("long", "x".repeat(5000))
        ))
        .await
        .exits(0)
        .says("AWS charges");
    assert_eq!(world.snapshot().parameters["/old/db-v2"]["settings"]["Tier"], "Advanced");
}
