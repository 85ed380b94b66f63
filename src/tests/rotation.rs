//! The five steps and their undos, with nobody else about.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::world::{LOOK, RENAME, ROTATE, World};
use crate::cli::{Interrupts, unattended_demo_arguments};
use crate::sim::{ExternalEvent, IncidentCounters, Scenario};

const OLD: [&str; 3] = ["/old/db", "/old/key", "/old/url"];
const NEW: [&str; 3] = ["/new/db", "/new/key", "/new/url"];

#[tokio::test(start_paused = true)]
async fn deleting_first_fails_tasks_under_autoscaling() {
    let world = World::of(&Scenario::demo());
    let mut definition =
        world.account(|it| it.resources.revisions[&it.services[0].first_revision].body.to_string());
    // What an infrastructure tool does with a rename: destroy, create, and only then deploy.
    for old in world.names().into_iter().filter(|name| name.starts_with("/legacy/")) {
        let (new, value) = (old.replace("/legacy/", "/prod/"), world.value(&old).unwrap());
        world.call("DeleteParameter", json!({"Name": old}));
        sleep(Duration::from_secs(4)).await;
        world.put(&new, &value);
        definition = definition.replace(&old, &new);
    }
    world.call("RegisterTaskDefinition", serde_json::from_str(&definition).unwrap());
    world.call(
        "UpdateService",
        json!({"cluster": "prod", "service": "api", "taskDefinition": "api"}),
    );
    sleep(Duration::from_secs(60)).await;
    assert_eq!(world.snapshot().deployed, ["api:42"]);
    assert!(world.tally().tasks_missing_a_secret > 0);
}

#[tokio::test(start_paused = true)]
async fn our_order_fails_none_under_the_same_autoscaling() {
    let world = World::of(&Scenario::demo());
    // A scale-out then falls between steps 1 and 3, as it does for those who delete first.
    world
        .run("run --cluster prod --service api --rename /legacy/api/=/prod/api/ --yes --soak 0s")
        .await
        .exits(0);
    world.on_latest("rollback --to register --yes").await.exits(0);
    sleep(Duration::from_secs(48)).await;
    let old_revision_tasks = || {
        world.account(|it| {
            it.services[0].tasks.iter().filter(|task| task.revision.ends_with(":41")).count()
        })
    };
    assert!(old_revision_tasks() > 8, "autoscaling has started tasks of the old revision");
    world.run("resume --yes --delete-old").await.exits(0);
    sleep(Duration::from_secs(120)).await;
    assert_eq!(world.tally(), IncidentCounters::default());
    assert!(world.names().iter().all(|name| !name.starts_with("/legacy/")));
}

#[tokio::test(start_paused = true)]
async fn the_whole_demo_is_told_in_plain_lines() {
    let world = World::of(&Scenario::demo());
    insta::assert_snapshot!(
        world.run_words(unattended_demo_arguments(None), Interrupts::default()).await.transcript()
    );
    assert_eq!(world.tally(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn yes_alone_stops_before_the_deletion_and_so_does_resuming() {
    let world = World::small();
    world.run(RENAME).await.exits(0).says("--delete-old");
    world.run("resume --yes").await.exits(0);
    assert_eq!(
        (world.status().await["state"].take(), world.names()),
        (json!("awaiting-deletion"), [NEW, OLD].concat().iter().map(|it| it.to_string()).collect())
    );
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(world.names(), NEW);
}

#[tokio::test(start_paused = true)]
async fn update_service_is_sent_nothing_but_the_revision() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    let revision = "arn:aws:ecs:eu-west-1:123456789012:task-definition/api:2";
    assert_eq!(
        world.inputs("UpdateService"),
        [json!({"cluster": "prod", "service": "api", "taskDefinition": revision})]
    );
}

#[tokio::test(start_paused = true)]
async fn the_revision_in_service_is_copied_and_not_the_latest() {
    let world = World::small();
    let mut newer =
        world.account(|it| it.resources.revisions[&it.services[0].first_revision].body.clone());
    newer["containerDefinitions"][0]["image"] = json!("unreleased");
    world.call("RegisterTaskDefinition", newer);
    world.run(RENAME).await.exits(0).says("Registered api:3, a copy of api:1");
    assert!(!world.inputs("RegisterTaskDefinition")[0].to_string().contains("unreleased"));
}

#[tokio::test(start_paused = true)]
async fn the_value_is_read_when_it_is_copied_and_not_when_it_is_planned() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.on_call("PutParameter", 1, |account| {
        account
            .call(
                "PutParameter",
                &json!({"Name": "/old/url", "Value": "fresher", "Overwrite": true}),
            )
            .unwrap();
    });
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    assert_eq!(world.value("/new/url").unwrap(), "fresher");
}

#[tokio::test(start_paused = true)]
async fn each_step_can_be_undone_and_done_again() {
    for (step, state) in [
        ("delete", "awaiting-deletion"),
        ("watch", "paused"),
        ("3", "paused"),
        ("REGISTER", "paused"),
    ] {
        let world = World::small();
        world.run(&format!("{ROTATE} --delete-old")).await.exits(0);
        let generated = world.value("/new/db");
        world.on_latest(&format!("rollback --yes --to {step}")).await.exits(0);
        assert_eq!(world.status().await["state"], state);
        assert_eq!(world.names(), [NEW, OLD].concat());
        assert_eq!(
            world.snapshot().deployed,
            [if matches!(step, "delete" | "watch") { "api:2" } else { "api:1" }]
        );
        assert_eq!(world.snapshot().active_revisions.contains("api:2"), step != "REGISTER");

        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(
            (world.names()[1..].to_vec(), world.value("/new/db")),
            (NEW.map(String::from).into(), generated)
        );
        assert_eq!(world.tally(), IncidentCounters::default());
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_after_step_five_waits_then_restores_parameters_before_the_service() {
    let world = World::small();
    let before = world.snapshot();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    world.tap.wiring().calls.clear();
    world.on_latest("rollback --yes").await.exits(0).says("SSM asks for 30 s");
    let put = "PutParameter";
    assert_eq!(
        world.aws_writes(),
        [put, put, put, "UpdateService", "DeregisterTaskDefinition", "DeleteParameters"]
    );
    assert_eq!((world.snapshot(), world.tally()), (before, IncidentCounters::default()));
}

#[tokio::test(start_paused = true)]
async fn resuming_a_finished_rollback_does_not_rotate_again_unasked() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.run("rollback --yes").await.exits(0);
    world.on_latest("resume --yes").await.exits(0).says("--forward");
    assert_eq!(world.names(), OLD);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_waits_for_a_name_that_another_rotation_has_just_deleted() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.run("rollback --yes").await.exits(0);
    sleep(Duration::from_secs(1)).await;
    world.run(RENAME).await.exits(0).says("SSM asks for 30 s");
    assert_eq!(world.tally(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn default_names_count_up_past_those_that_are_taken() {
    let world = World::small();
    world.put("/old/db-v2", "someone's");
    sleep(Duration::from_secs(1)).await;
    world
        .run("run --service prod/api --set DB=generate --soak 0 --yes --delete-old")
        .await
        .exits(0);
    world
        .run("run --service prod/api --set DB=generate --soak 0 --yes --delete-old")
        .await
        .exits(0);
    assert_eq!(world.names()[2..], ["/old/db-v2", "/old/db-v4", "/old/key", "/old/url"]);
    let generated = world.value("/old/db-v4").unwrap();
    assert!(generated.len() == 32 && generated.chars().all(|c| c.is_ascii_alphanumeric()));
}

#[tokio::test(start_paused = true)]
async fn a_parameter_that_another_variable_still_uses_is_kept() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"DB_TOO": "/old/db"}}));
    world
        .run("run --service prod/api --set DB=generate --soak 0 --yes --delete-old")
        .await
        .exits(0)
        .says("/old/db is kept");
    assert_eq!(world.names(), ["/old/db", "/old/db-v2", "/old/key", "/old/url"]);
    assert_eq!(world.status().await["state"], "done");
}

#[tokio::test(start_paused = true)]
async fn existing_parameters_are_compared_and_never_written_or_deleted() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    let adopt = format!("{RENAME} --use-existing --delete-old");
    world.run(&adopt).await.exits(3).says("there is no /new/db");
    NEW.iter().for_each(|name| world.put(name, "wrong"));
    world.run(RENAME).await.exits(3).says("a new name is taken");
    world.run(&adopt).await.exits(1).says("its value is not that of /old/db");
    assert_eq!(world.aws_writes(), [""; 0]);

    NEW.iter().zip(OLD).for_each(|(new, old)| world.put(new, &world.value(old).unwrap()));
    let before = world.snapshot();
    world.run(&adopt).await.exits(0);
    assert_eq!(world.names(), NEW);
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn the_trash_is_marked_and_keeps_key_and_tags_under_the_chosen_prefix() {
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}}), &json!({}));
    let old = world.value("/old/db");
    world.run(&format!("{ROTATE} --delete-old --trash-prefix /team/trash/")).await.exits(0);
    let id = world.id().await;
    let copy = &world.snapshot().parameters[&format!("/team/trash/{id}/1")];
    assert_eq!(copy["value"], json!(old));
    assert_eq!(
        (&copy["settings"]["KeyId"], &copy["settings"]["Description"]),
        (&json!("alias/data"), &json!("Trash of /old/db"))
    );
    assert_eq!(
        copy["tags"],
        json!({"team": "platform", "changeover:rotation": id, "changeover:attempt": "1"})
    );
}

#[tokio::test(start_paused = true)]
async fn without_trash_the_rollback_is_refused_before_its_first_write() {
    let world = World::small();
    world.run(&format!("{ROTATE} --delete-old --no-trash")).await.exits(0);
    assert_eq!(world.names(), NEW);
    world.tap.wiring().calls.clear();
    world.on_latest("rollback --yes").await.exits(3).says("no trash was kept");
    assert_eq!(
        (world.aws_writes().len(), world.status().await["state"].take()),
        (0, json!("done"))
    );
}

#[tokio::test(start_paused = true)]
async fn an_emergency_cures_a_service_whose_parameter_is_gone() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.call("DeleteParameter", json!({"Name": "/old/db"}));
    world.account(|account| account.apply_event(ExternalEvent::Scale { to: 3 }));
    let cure =
        "run --service prod/api --set DB=generate --set URL=generate --soak 1s --yes --delete-old";
    world.run(cure).await.exits(3).says("names what does not exist: /old/db");
    world.run(&format!("{cure} --emergency")).await.exits(0).says("revokes nothing");
    assert_eq!(world.names(), ["/old/db-v2", "/old/key", "/old/url-v2"]);
}

#[tokio::test(start_paused = true)]
async fn an_emergency_that_fails_stops_instead_of_going_back() {
    let world = World::small_with(
        &json!({}),
        &json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}}),
    );
    world.run(&format!("{ROTATE} --emergency")).await.exits(5);
    assert_eq!(world.snapshot().deployed[0], "api:2");
}

#[tokio::test(start_paused = true)]
async fn a_denial_at_each_write_is_explained_and_rolled_back_or_resumed() {
    for (action, exit) in
        [("ssm:PutParameter", 1), ("ecs:RegisterTaskDefinition", 4), ("ecs:UpdateService", 4)]
    {
        let world = World::small();
        let before = world.snapshot();
        world.deny_unseen(action);
        world.run(RENAME).await.exits(exit).says(&format!("you are denied {action}"));
        assert_eq!(world.snapshot(), before);

        sleep(Duration::from_secs(1)).await;
        world
            .run(&format!("{RENAME} --on-failure stop"))
            .await
            .exits(5)
            .says("prod/api is untouched");
        world.allow_all();
        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(world.names(), NEW);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_step_five_stops_and_a_failed_rollback_can_be_retried() {
    let world = World::small();
    let before = world.snapshot();
    world.deny_unseen("ssm:DeleteParameters");
    world.run(&format!("{RENAME} --delete-old")).await.exits(5);
    assert_eq!(world.snapshot().deployed, ["api:2"]);
    world.run("rollback --yes").await.exits(6).says("a person must look");
    world.allow_all();
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn expired_credentials_pause_any_call_and_another_account_is_refused() {
    for (operation, nth) in
        [("PutParameter", 2), ("RegisterTaskDefinition", 1), (LOOK, 2), ("DeleteParameters", 1)]
    {
        let world = World::small();
        let expire = |account: &mut crate::sim::Account| {
            account.apply_event(ExternalEvent::CredentialsExpire { seconds: 60.0 })
        };
        world.on_call(operation, nth, expire);
        world.run(&format!("{RENAME} --delete-old")).await.exits(5).says("aws sso login");
        assert_eq!(world.status().await["state"], "paused");
        world.run("resume --yes").await.exits(1);
        sleep(Duration::from_secs(60)).await;

        let ours = world.account(|account| {
            std::mem::replace(&mut account.resources.account_id, "999999999999".into())
        });
        world
            .run("resume --yes")
            .await
            .exits(3)
            .says("belongs to account 123456789012 in eu-west-1");
        world.run("rollback --yes").await.exits(3);
        world.account(|account| account.resources.account_id = ours);
        world.run("resume --yes --delete-old").await.exits(0);

        world.on_call("UpdateService", 1, expire);
        world.on_latest("rollback --yes").await.exits(5);
        sleep(Duration::from_secs(60)).await;
        world.run("resume --yes").await.exits(0);
        assert_eq!(world.names(), OLD);
    }
}

#[tokio::test(start_paused = true)]
async fn another_region_is_refused() {
    let mut world = World::small();
    world.run(RENAME).await.exits(0);
    let elsewhere = aws_config::Region::new("us-east-1");
    world.host.simulator_config =
        world.host.simulator_config.map(|config| config.into_builder().region(elsewhere).build());
    world.run("resume --yes --delete-old").await.exits(3).says("--region eu-west-1");
}

#[tokio::test(start_paused = true)]
async fn a_signal_at_each_step_pauses_and_names_the_resume_command() {
    for operation in
        ["PutParameter", "RegisterTaskDefinition", "UpdateService", LOOK, "GetParameterHistory"]
    {
        let (world, interrupts) = (World::small(), Interrupts::default());
        let raised = interrupts.clone();
        world.tap.wiring().latency = Duration::from_millis(50);
        world.on_call(operation, 1, move |_| raised.raise());
        let ran = world
            .run_words(shlex::split(&format!("{RENAME} --delete-old")).unwrap(), interrupts)
            .await;
        ran.exits(130).says(&format!("changeover resume {}", world.id().await));
        assert_eq!(world.status().await["state"], "paused");
        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(
            (world.names(), world.snapshot().active_revisions.len()),
            (NEW.map(String::from).into(), 2)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn sixty_parameters_are_batched_and_paced_without_being_throttled() {
    let secrets: serde_json::Value =
        (0..57).map(|n| (format!("V{n}"), json!(format!("/old/p{n}")))).collect();
    let world = World::small_with(&json!({"read_lag": 0}), &json!({"secrets": secrets}));
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    assert_eq!((world.names().len(), world.inputs("DeleteParameters").len()), (60, 6));
    assert_eq!(world.account(|account| account.resources.counters), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn slow_reads_change_nothing_even_when_a_rollback_follows_at_once() {
    for seed in 0..6 {
        let world = World::small_with(&json!({"read_lag": 4, "seed": seed}), &json!({}));
        let before = world.snapshot();
        world.kill_after(RENAME, "UpdateService").await;
        world.run("rollback --yes").await.exits(0);
        assert_eq!((world.snapshot(), world.tally()), (before, IncidentCounters::default()));
    }
}
