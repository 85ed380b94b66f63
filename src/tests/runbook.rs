//! What an operator on call and a pipeline rely on.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::readers::register;
use super::secrecy::{CANARY, planted};
use super::world::{LOOK, RENAME, ROTATE, World};
use crate::cli::unattended_demo_arguments;
use crate::input::plan::Config;
use crate::report::GitHubActions;
use crate::sim::{Drill, ExternalEvent};

const RUNBOOK: &str = include_str!("../../docs/runbook.md");

fn crashing(everywhere: bool) -> World {
    World::small_with(
        &json!({}),
        &json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}, "trouble_everywhere": everywhere}}),
    )
}

fn mend(world: &World) {
    world.account(|account| account.services[0].simulation.fault = None);
}

/// An account in the situation that a heading of the runbook names, with its cause mended.
async fn situation(heading: &str) -> World {
    let world = match heading {
        "`failed`, exit 5" | "`rolled-back`, exit 4" => crashing(false),
        "`rollback-failed`, exit 6" => crashing(true),
        "CodeDeploy waits" => super::code_deploy::waiting(),
        _ => World::small(),
    };
    let with_hook = |hook: &str| {
        let plan = format!(
            "services = 'prod/api'\n[secrets]\nDB = 'generate'\n[watch]\nsoak = '0s'\n[hooks]\nafter_create = [{hook}]"
        );
        format!("run {} --yes --on-failure stop", world.file("plan.toml", plan))
    };
    match heading {
        "Exit 1 or 2" | "Exit 3 before a start" | "A secret has leaked" => {}
        "First" | "`running` or `rolling-back`" | "`paused`, exit 5 or 130" | "Handing over" => {
            world.kill_at(ROTATE, LOOK, 1).await
        }
        "`failed`, exit 5" => {
            drop(world.run(&format!("{ROTATE} --on-failure stop")).await.exits(5))
        }
        "`rolled-back`, exit 4" => drop(world.run(ROTATE).await.exits(4)),
        "`rollback-failed`, exit 6" => drop(world.run(ROTATE).await.exits(6)),
        "`awaiting-deletion`, exit 0" => drop(world.run(ROTATE).await.exits(0)),
        "`done`, exit 0" => drop(world.run(&format!("{ROTATE} --delete-old")).await.exits(0)),
        "`awaiting-deletion`, exit 3" => {
            world.account(|it| {
                register(
                    it,
                    "job",
                    json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}]}),
                )
            });
            world.run(&format!("{ROTATE} --delete-old")).await.exits(3);
            world.call("DeregisterTaskDefinition", json!({"taskDefinition": "job:1"}));
        }
        "CodeDeploy waits" => world.kill_at(ROTATE, "GetDeploymentTarget", 30).await,
        "`closed`" => {
            world.kill_at(ROTATE, LOOK, 1).await;
            world.run("abandon").await.exits(0);
        }
        "Someone else deployed" => {
            world.on_call(LOOK, 1, |account| {
                account.apply_event(ExternalEvent::SomeoneDeploys { from_current: true })
            });
            world.run(ROTATE).await.exits(5);
        }
        "A hook was cut off" => drop(
            world
                .run(&with_hook(
                    "{ run = 'test -e seen || { touch seen; kill -9 $$; }', undo = '' }",
                ))
                .await
                .exits(5),
        ),
        "A hook has no undo, or is someone else's" => {
            world.run(&with_hook("'true'")).await.exits(0);
            std::fs::remove_dir_all(world.folder.path().join("trusted")).unwrap();
            return world.afresh();
        }
        other => panic!("the runbook has a section that no test sets up: {other}"),
    }
    mend(&world);
    world
}

#[tokio::test(start_paused = true)]
async fn each_command_of_the_runbook_works_in_the_situation_that_it_is_for() {
    let mut count = 0;
    for (heading, text) in
        RUNBOOK.split("\n## ").skip(1).filter_map(|section| section.split_once('\n'))
    {
        // The commands of one row follow each other.
        for row in text.lines().filter(|line| line.contains("`changeover ")) {
            let world = situation(heading).await;
            let (id, file) = (
                world.status().await["id"].as_str().unwrap_or_default().to_owned(),
                world.file("x", "") + ".jsonl",
            );
            for command in row.split("`changeover ").skip(1).filter_map(|it| it.split('`').next()) {
                let task = world.account(|it| it.services[0].tasks[0].id.clone());
                let places = [
                    ("ID", &*id),
                    ("CLUSTER/SERVICE", "prod/api"),
                    ("NAME", "/old/db"),
                    ("TASK", &task),
                    ("FILE", &file),
                    ("VAR", "DB"),
                ];
                let ran = world
                    .run(
                        &places
                            .iter()
                            .fold(command.to_owned(), |line, (word, it)| line.replace(word, it)),
                    )
                    .await;
                // Finishing the rollback of a failure still reports that failure.
                let finishes = heading.contains("exit 6") && command == "resume ID --yes";
                assert_eq!(
                    ran.exit,
                    Some(if finishes { 4 } else { 0 }),
                    "{heading}: {command}\n{}",
                    ran.all()
                );
                count += 1;
            }
        }
    }
    assert_eq!(count, RUNBOOK.matches("changeover ").count());
    for word in [
        "running",
        "rolling-back",
        "paused",
        "failed",
        "awaiting-deletion",
        "done",
        "rolled-back",
        "rollback-failed",
        "closed",
    ] {
        assert!(
            RUNBOOK
                .lines()
                .any(|line| line.starts_with("## ") && line.contains(&format!("`{word}`"))),
            "{word}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn status_has_five_lines_in_every_state() {
    let mut transcript = String::new();
    for heading in
        RUNBOOK.lines().filter_map(|line| line.strip_prefix("## ")).filter(|it| it.starts_with('`'))
    {
        let ran = situation(heading).await.run("status").await.exits(0);
        assert_eq!(ran.out.lines().count(), 5, "{}", ran.out);
        transcript += &format!("{}\n", ran.out);
    }
    insta::assert_snapshot!(transcript);
}

#[tokio::test(start_paused = true)]
async fn until_stops_after_each_step_and_never_approves_the_last() {
    let world = World::small();
    world.run(&format!("{RENAME} --until delete")).await.exits(2).says("--delete-old");
    world.run(&format!("{RENAME} --until 4 --delete-old")).await.exits(2);
    world.run(&format!("{RENAME} --until create")).await.exits(0).says("Paused before step 2");
    for (step, next, last_write) in [
        ("2", "update", "RegisterTaskDefinition"),
        ("update", "watch", "UpdateService"),
        ("watch", "delete", "UpdateService"),
    ] {
        world.run(&format!("resume --yes --until {step}")).await.exits(0);
        assert_eq!(
            (world.status().await["step"].take(), world.aws_writes().pop().unwrap()),
            (json!(next), last_write.into())
        );
    }
    world.run("resume --yes --until create").await.exits(0).says("past step 1");
}

#[tokio::test(start_paused = true)]
async fn every_event_fits_the_schema_and_the_schema_has_no_other() {
    let schema: Value =
        serde_json::from_str(include_str!("../../assets/events.schema.json")).unwrap();
    let (validator, mut events) = (jsonschema::validator_for(&schema).unwrap(), Vec::new());
    for drill in Drill::all().filter(|it| {
        ["crash-loop", "schedule-holds", "preflight-refuses", "moved-tag"].contains(&it.name)
    }) {
        let words =
            unattended_demo_arguments(Some(&drill)).into_iter().chain(["--json".into()]).collect();
        events.extend(
            World::of(&drill.scenario()).run_words(words, Default::default()).await.events(),
        );
    }
    let world = World::small();
    for _ in 0..2 {
        events
            .extend(world.run(&format!("{RENAME} --delete-old --json --note why")).await.events());
    }
    events.extend(world.on_latest("rollback --yes --json").await.events());
    for event in &events {
        validator.validate(event).unwrap_or_else(|error| panic!("{error} in {event}"));
        let known = schema["properties"].as_object().unwrap();
        assert_eq!(
            event.as_object().unwrap().keys().find(|field| !known.contains_key(*field)),
            None
        );
    }
    let names = |all: Vec<&Value>| BTreeSet::from_iter(all.into_iter().map(Value::to_string));
    assert_eq!(
        names(events.iter().map(|it| &it["event"]).collect()),
        names(schema["properties"]["event"]["examples"].as_array().unwrap().iter().collect())
    );
    assert!(!validator.is_valid(&json!({"schema": 1, "event": "verdict"})));
}

#[tokio::test(start_paused = true)]
async fn in_github_actions_it_annotates_sums_up_and_gives_outputs() {
    let mut world = crashing(false);
    let [summary, outputs] = ["summary", "outputs"].map(|name| Some(world.file(name, "").into()));
    world.actions = Some(GitHubActions { summary, outputs });
    let ran = world.run(&format!("{ROTATE} --json --note '##[error]x'")).await.exits(4);
    let commands = Vec::from_iter(
        ran.err.lines().filter_map(|line| line.split_once(" title=changeover::")).map(|it| it.0),
    );
    assert_eq!(commands, ["::warning", "::error"], "{}", ran.err);
    assert!(
        !ran.all().contains("##[") && ran.events().pop().unwrap()["note"]["text"] == "##[error]x"
    );
    assert_eq!(
        world.lines_of("outputs"),
        [format!("id={}", world.id().await), "state=rolled-back".into()]
    );
    assert!(world.lines_of("summary")[0].ends_with("of prod/api: rolled-back"));
    world
        .run("run --service prod/nope --set DB=generate --yes")
        .await
        .exits(1)
        .says("::error title=changeover::Error: there is no");
}

#[tokio::test(start_paused = true)]
async fn a_flag_wins_over_the_plan_and_that_over_the_config() {
    let mut world = World::small();
    let config = world.file("config.toml", "\u{feff}Cluster = 'prod'\r\n[watch]\r\nsoak = '1s'\r\ntimeout = '1m'\r\ncheck_timeout = '1s'\r\n");
    world.host.config = Config::load(config.as_ref()).unwrap();
    let plan = world.file(
        "plan.toml",
        "services = 'api'\n[secrets]\nDB = 'generate'\n[watch]\nsoak = '2s'\ntimeout = '2m'",
    );
    let settings =
        world.run(&format!("plan {plan} --soak 3s --json")).await.exits(0).json()["settings"]
            .take();
    for (key, value, from) in [
        ("soak", "3s", "command line".into()),
        ("timeout", "2m", format!("{plan}:6")),
        ("check_timeout", "1s", format!("{config}:5")),
    ] {
        let setting =
            json!({"key": format!("watch.{key}"), "value": format!("\"{value}\""), "from": from});
        assert!(settings.as_array().unwrap().contains(&setting), "{setting} in {settings}");
    }
    world.run("inspect --service api").await.exits(0);
    for (text, words) in [
        ("stat = 'x'", "Did you mean state?"),
        ("[watch]\nsoak = 'soon'", "bad.toml:2"),
        ("state = 'gs://x'", "only S3"),
    ] {
        let problem = Config::load(world.file("bad.toml", text).as_ref()).err().unwrap();
        assert!(format!("{problem:?}").contains(words), "{problem:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_tui_shows_and_saves_has_a_command() {
    let world = planted(json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}}));
    let saved = world.file("x", "") + ".toml";
    world
        .run(&format!("plan --service prod/api --rename /old/=/new/ --save {saved}"))
        .await
        .exits(0);
    world
        .run(&format!("run {saved} --yes --on-failure stop --show-calls"))
        .await
        .exits(5)
        .says("ecs:UpdateService");
    assert_eq!(world.run("services --json").await.json()[0]["service"], "api");
    let tasks = world.run("tasks --service prod/api --json").await.json();
    let crashed = tasks.as_array().unwrap().iter().find(|it| it["reason"].is_string()).unwrap();
    let logs = world
        .run(&format!("tasks --service prod/api --logs {}", crashed["id"]))
        .await
        .exits(0)
        .says("********");
    assert!(!logs.all().contains(CANARY));
}
