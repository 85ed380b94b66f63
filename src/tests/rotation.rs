//! Tests the five steps and their rollback, in an account that nobody else is deploying to.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{RENAME, ROTATE, WATCH_POLL, World};
use crate::cli::Interrupts;
use crate::sim::{Account, ExternalEvent, IncidentCounters, Scenario};

const OLD_NAMES: [&str; 3] = ["/old/db", "/old/key", "/old/url"];
const NEW_NAMES: [&str; 3] = ["/new/db", "/new/key", "/new/url"];

/// Gives `DB` a generated value under a default name, and deletes the old parameter.
const ROTATE_TO_DEFAULT_NAME: &str =
    "run --service prod/api --set DB=generate --soak 0 --yes --delete-old";

/// Returns the task definition that the first service started with.
fn original_task_definition(world: &World) -> Value {
    world.account(|account| {
        account.resources.revisions[&account.services[0].first_revision].body.clone()
    })
}

#[tokio::test(start_paused = true)]
async fn deleting_first_fails_tasks_under_autoscaling() {
    let world = World::from_scenario(&Scenario::demo());
    let mut definition = original_task_definition(&world).to_string();
    // What an infrastructure tool does with a rename: destroy, create, and only then deploy.
    for old_name in world.parameter_names().into_iter().filter(|name| name.starts_with("/legacy/"))
    {
        let new_name = old_name.replace("/legacy/", "/prod/");
        let value = world.value(&old_name).unwrap();
        world.call("DeleteParameter", json!({"Name": old_name}));
        sleep(Duration::from_secs(4)).await;
        world.put(&new_name, &value);
        definition = definition.replace(&old_name, &new_name);
    }
    world.call("RegisterTaskDefinition", serde_json::from_str(&definition).unwrap());
    let update = json!({"cluster": "prod", "service": "api", "taskDefinition": "api"});
    world.call("UpdateService", update);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(world.snapshot().deployed, ["api:42"]);
    assert!(world.incidents().tasks_missing_a_secret > 0);
}

#[tokio::test(start_paused = true)]
async fn deleting_last_fails_no_task_under_the_same_autoscaling() {
    let world = World::from_scenario(&Scenario::demo());
    let rename =
        "run --cluster prod --service api --rename /legacy/api/=/prod/api/ --yes --soak 0s";
    world.run(rename).await.exits(0);
    // Go back and wait, so that the service scales out between steps 1 and 3, as in the test above.
    world.on_latest("rollback --to register --yes").await.exits(0);
    sleep(Duration::from_secs(48)).await;
    let old_revision_tasks = world.account(|account| {
        account.services[0].tasks.iter().filter(|task| task.revision.ends_with(":41")).count()
    });
    assert!(old_revision_tasks > 8, "autoscaling has started tasks of the old revision");

    world.run("resume --yes --delete-old").await.exits(0);
    sleep(Duration::from_secs(120)).await;
    assert_eq!(world.incidents(), IncidentCounters::default());
    assert!(world.parameter_names().iter().all(|name| !name.starts_with("/legacy/api/")));
}

#[tokio::test(start_paused = true)]
async fn the_unattended_demo_prints_its_progress_as_plain_text() {
    let world = World::from_scenario(&Scenario::demo());
    let output = world.run_args(world.demo_arguments(None), Interrupts::default()).await;
    insta::assert_snapshot!(output.transcript());
    assert_eq!(world.incidents(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn run_and_resume_stop_before_the_deletion_without_delete_old() {
    let world = World::small();
    world.run(RENAME).await.exits(0).says("--delete-old");
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.status().await["state"], "awaiting-deletion");
    assert_eq!(world.parameter_names(), [NEW_NAMES, OLD_NAMES].concat());
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(world.parameter_names(), NEW_NAMES);
}

#[tokio::test(start_paused = true)]
async fn until_stops_after_the_given_step_and_cannot_approve_the_deletion() {
    let world = World::small();
    world.run(&format!("{RENAME} --until delete")).await.exits(2).says("--delete-old");
    world.run(&format!("{RENAME} --until 4 --delete-old")).await.exits(2);
    world.run(&format!("{RENAME} --until create")).await.exits(0).says("Paused before step 2");
    for (step, next_step, last_write) in [
        ("2", "update", "RegisterTaskDefinition"),
        ("update", "watch", "UpdateService"),
        ("watch", "delete", "UpdateService"),
    ] {
        world.run(&format!("resume --yes --until {step}")).await.exits(0);
        assert_eq!(world.status().await["step"], next_step);
        assert_eq!(world.aws_writes().last().unwrap(), last_write);
    }
    world.run("resume --yes --until create").await.exits(0).says("past step 1");
}

#[tokio::test(start_paused = true)]
async fn the_update_service_request_changes_only_the_revision() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    let revision = "arn:aws:ecs:eu-west-1:123456789012:task-definition/api:2";
    assert_eq!(
        world.inputs("UpdateService"),
        [json!({"cluster": "prod", "service": "api", "taskDefinition": revision})]
    );
}

#[tokio::test(start_paused = true)]
async fn the_deployed_revision_is_copied_and_not_the_latest() {
    let world = World::small();
    let mut newer = original_task_definition(&world);
    newer["containerDefinitions"][0]["image"] = json!("unreleased");
    world.call("RegisterTaskDefinition", newer);
    world.run(RENAME).await.exits(0).says("Registered api:3, a copy of api:1");
    assert!(!world.inputs("RegisterTaskDefinition")[0].to_string().contains("unreleased"));
}

#[tokio::test(start_paused = true)]
async fn the_value_is_read_when_it_is_copied_and_not_when_it_is_planned() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.on_call("PutParameter", 1, |account| {
        let edit = json!({"Name": "/old/url", "Value": "fresher", "Overwrite": true});
        account.call("PutParameter", &edit).unwrap();
    });
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    assert_eq!(world.value("/new/url").unwrap(), "fresher");
}

#[tokio::test(start_paused = true)]
async fn each_step_can_be_rolled_back_and_run_again() {
    for (step, state, deployed) in [
        ("delete", "awaiting-deletion", "api:2"),
        ("watch", "paused", "api:2"),
        ("3", "paused", "api:1"),
        ("REGISTER", "paused", "api:1"),
    ] {
        let world = World::small();
        world.run(&format!("{ROTATE} --delete-old")).await.exits(0);
        let generated = world.value("/new/db");
        world.on_latest(&format!("rollback --yes --to {step}")).await.exits(0);
        assert_eq!(world.status().await["state"], state);
        assert_eq!(world.parameter_names(), [NEW_NAMES, OLD_NAMES].concat());
        assert_eq!(world.snapshot().deployed, [deployed]);
        assert_eq!(world.snapshot().active_revisions.contains("api:2"), step != "REGISTER");

        world.run("resume --yes --delete-old").await.exits(0);
        // The first name is the copy of the old value in the trash.
        assert_eq!(world.parameter_names()[1..], NEW_NAMES);
        assert_eq!(world.value("/new/db"), generated);
        assert_eq!(world.incidents(), IncidentCounters::default());
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollback_after_step_five_waits_then_restores_parameters_before_the_service() {
    let world = World::small();
    let before = world.snapshot();
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    world.injector.state().calls.clear();
    world.on_latest("rollback --yes").await.exits(0).says("Waiting 30 s, as SSM requires");
    let expected_writes = [
        "PutParameter",
        "PutParameter",
        "PutParameter",
        "UpdateService",
        "DeregisterTaskDefinition",
        "DeleteParameters",
    ];
    assert_eq!(world.aws_writes(), expected_writes);
    assert_eq!(world.snapshot(), before);
    assert_eq!(world.incidents(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn resuming_a_finished_rollback_does_not_rotate_again_without_forward() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.run("rollback --yes").await.exits(0);
    world.on_latest("resume --yes").await.exits(0).says("--forward");
    assert_eq!(world.parameter_names(), OLD_NAMES);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_waits_for_a_name_that_another_rotation_has_just_deleted() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.run("rollback --yes").await.exits(0);
    sleep(Duration::from_secs(1)).await;
    world.run(RENAME).await.exits(0).says("Waiting 30 s, as SSM requires");
    assert_eq!(world.incidents(), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn default_names_skip_version_suffixes_that_are_taken() {
    let world = World::small();
    world.put("/old/db-v2", "someone's");
    sleep(Duration::from_secs(1)).await;
    world.run(ROTATE_TO_DEFAULT_NAME).await.exits(0);
    world.run(ROTATE_TO_DEFAULT_NAME).await.exits(0);
    // The first two names are the copies of the old values in the trash.
    assert_eq!(world.parameter_names()[2..], ["/old/db-v2", "/old/db-v4", "/old/key", "/old/url"]);
    let generated = world.value("/old/db-v4").unwrap();
    assert_eq!(generated.len(), 32);
    assert!(generated.chars().all(|character| character.is_ascii_alphanumeric()));
}

#[tokio::test(start_paused = true)]
async fn a_parameter_that_another_variable_still_uses_is_kept() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"DB_TOO": "/old/db"}}));
    world.run(ROTATE_TO_DEFAULT_NAME).await.exits(0).says("/old/db is kept");
    assert_eq!(world.parameter_names(), ["/old/db", "/old/db-v2", "/old/key", "/old/url"]);
    assert_eq!(world.status().await["state"], "done");
}

#[tokio::test(start_paused = true)]
async fn use_existing_compares_the_new_parameters_and_never_writes_or_deletes_them() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    let use_existing = format!("{RENAME} --use-existing --delete-old");
    world.run(&use_existing).await.exits(3).says("these do not exist: /new/db");
    for name in NEW_NAMES {
        world.put(name, "wrong");
    }
    world.run(RENAME).await.exits(3).says("a new name is already taken");
    world.run(&use_existing).await.exits(1).says("its value differs from that of /old/db");
    assert_eq!(world.aws_writes(), [""; 0]);

    for (new_name, old_name) in NEW_NAMES.into_iter().zip(OLD_NAMES) {
        world.put(new_name, &world.value(old_name).unwrap());
    }
    let before = world.snapshot();
    world.run(&use_existing).await.exits(0);
    assert_eq!(world.parameter_names(), NEW_NAMES);
    world.on_latest("rollback --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_trash_copy_uses_the_chosen_prefix_and_keeps_the_kms_key_and_tags() {
    let world =
        World::small_with(&json!({"parameters": {"/old/db": {"KeyId": "alias/data"}}}), &json!({}));
    let old_value = world.value("/old/db");
    world.run(&format!("{ROTATE} --delete-old --trash-prefix /team/trash/")).await.exits(0);
    let id = world.id().await;
    let copy = &world.snapshot().parameters[&format!("/team/trash/{id}/1")];
    assert_eq!(copy["value"], json!(old_value));
    assert_eq!(copy["settings"]["KeyId"], "alias/data");
    assert_eq!(copy["settings"]["Description"], "Trash of /old/db");
    assert_eq!(
        copy["tags"],
        json!({"team": "platform", "changeover:rotation": id, "changeover:attempt": "1"})
    );
}

#[tokio::test(start_paused = true)]
async fn without_trash_the_rollback_is_refused_before_its_first_write() {
    let world = World::small();
    world.run(&format!("{ROTATE} --delete-old --no-trash")).await.exits(0);
    assert_eq!(world.parameter_names(), NEW_NAMES);
    world.injector.state().calls.clear();
    world.on_latest("rollback --yes").await.exits(3).says("no copy was kept in the trash");
    assert_eq!(world.aws_writes(), [""; 0]);
    assert_eq!(world.status().await["state"], "done");
}

#[tokio::test(start_paused = true)]
async fn an_emergency_rotation_fixes_a_service_whose_parameter_was_deleted() {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.call("DeleteParameter", json!({"Name": "/old/db"}));
    world.account(|account| account.apply_event(ExternalEvent::Scale { to: 3 }));
    let command =
        "run --service prod/api --set DB=generate --set URL=generate --soak 1s --yes --delete-old";
    world.run(command).await.exits(3).says("references a secret that does not exist: /old/db");
    let output = world.run(&format!("{command} --emergency")).await;
    output.exits(0).says("Deleting a secret does not revoke it");
    assert_eq!(world.parameter_names(), ["/old/db-v2", "/old/key", "/old/url-v2"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_emergency_rotation_stops_instead_of_rolling_back() {
    let crashing = json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}});
    let world = World::small_with(&json!({}), &crashing);
    world.run(&format!("{ROTATE} --emergency")).await.exits(5);
    assert_eq!(world.snapshot().deployed[0], "api:2");
}

#[tokio::test(start_paused = true)]
async fn each_denied_write_is_explained_and_can_be_rolled_back_or_resumed() {
    for (action, exit_code) in
        [("ssm:PutParameter", 1), ("ecs:RegisterTaskDefinition", 4), ("ecs:UpdateService", 4)]
    {
        let world = World::small();
        let before = world.snapshot();
        world.deny_without_warning(action);
        world.run(RENAME).await.exits(exit_code).says(&format!("access was denied for {action}"));
        assert_eq!(world.snapshot(), before);

        sleep(Duration::from_secs(1)).await;
        let output = world.run(&format!("{RENAME} --on-failure stop")).await;
        output.exits(5).says("prod/api is not changed by this rotation");
        world.allow_all();
        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(world.parameter_names(), NEW_NAMES);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_step_five_stops_and_a_failed_rollback_can_be_retried() {
    let world = World::small();
    let before = world.snapshot();
    world.deny_without_warning("ssm:DeleteParameters");
    world.run(&format!("{RENAME} --delete-old")).await.exits(5);
    assert_eq!(world.snapshot().deployed, ["api:2"]);
    world.run("rollback --yes").await.exits(6).says("needs attention");
    world.allow_all();
    world.run("resume --yes").await.exits(0);
    assert_eq!(world.snapshot(), before);
}

/// Makes AWS reject the operator's credentials as expired for the next minute.
fn expire_credentials(account: &mut Account) {
    account.apply_event(ExternalEvent::CredentialsExpire { seconds: 60.0 });
}

#[tokio::test(start_paused = true)]
async fn expired_credentials_pause_the_rotation_and_resuming_in_another_account_is_refused() {
    for (operation, nth) in [
        ("PutParameter", 2),
        ("RegisterTaskDefinition", 1),
        (WATCH_POLL, 2),
        ("DeleteParameters", 1),
    ] {
        let world = World::small();
        world.on_call(operation, nth, expire_credentials);
        world.run(&format!("{RENAME} --delete-old")).await.exits(5).says("Sign in again");
        assert_eq!(world.status().await["state"], "paused");
        world.run("resume --yes").await.exits(1);
        sleep(Duration::from_secs(60)).await;

        let original_account_id = world.account(|account| {
            std::mem::replace(&mut account.resources.account_id, "999999999999".into())
        });
        let output = world.run("resume --yes").await;
        output.exits(3).says("belongs to account 123456789012 in eu-west-1");
        world.run("rollback --yes").await.exits(3);
        world.account(|account| account.resources.account_id = original_account_id);
        world.run("resume --yes --delete-old").await.exits(0);

        world.on_call("UpdateService", 1, expire_credentials);
        world.on_latest("rollback --yes").await.exits(5);
        sleep(Duration::from_secs(60)).await;
        world.run("resume --yes").await.exits(0);
        assert_eq!(world.parameter_names(), OLD_NAMES);
    }
}

#[tokio::test(start_paused = true)]
async fn resuming_in_another_region_is_refused() {
    let mut world = World::small();
    world.run(RENAME).await.exits(0);
    let region = aws_config::Region::new("us-east-1");
    world.host.simulator_config =
        world.host.simulator_config.map(|config| config.into_builder().region(region).build());
    let output = world.run("resume --yes --delete-old").await;
    output.exits(3).says("use the region eu-west-1").says("pass --region");
}

#[tokio::test(start_paused = true)]
async fn a_signal_at_each_step_pauses_and_prints_the_resume_command() {
    for operation in [
        "PutParameter",
        "RegisterTaskDefinition",
        "UpdateService",
        WATCH_POLL,
        "GetParameterHistory",
    ] {
        let world = World::small();
        let interrupts = Interrupts::default();
        let signal = interrupts.clone();
        world.injector.state().latency = Duration::from_millis(50);
        world.on_call(operation, 1, move |_| signal.raise());
        let arguments = shlex::split(&format!("{RENAME} --delete-old")).unwrap();
        let output = world.run_args(arguments, interrupts).await;
        output.exits(130).says(&format!("changeover resume {}", world.id().await));
        assert_eq!(world.status().await["state"], "paused");

        world.run("resume --yes --delete-old").await.exits(0);
        assert_eq!(world.parameter_names(), NEW_NAMES);
        assert_eq!(world.snapshot().active_revisions.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn sixty_parameters_are_batched_and_paced_without_being_throttled() {
    let secrets: Value =
        (0..57).map(|number| (format!("V{number}"), json!(format!("/old/p{number}")))).collect();
    let world = World::small_with(&json!({"read_lag": 0}), &json!({"secrets": secrets}));
    world.run(&format!("{RENAME} --delete-old")).await.exits(0);
    assert_eq!(world.parameter_names().len(), 60);
    assert_eq!(world.inputs("DeleteParameters").len(), 6);
    assert_eq!(world.account(|account| account.resources.counters), IncidentCounters::default());
}

#[tokio::test(start_paused = true)]
async fn an_immediate_rollback_restores_everything_even_when_reads_are_stale() {
    for seed in 0..6 {
        let world = World::small_with(&json!({"read_lag": 4, "seed": seed}), &json!({}));
        let before = world.snapshot();
        world.kill_after(RENAME, "UpdateService").await;
        world.run("rollback --yes").await.exits(0);
        assert_eq!(world.snapshot(), before);
        assert_eq!(world.incidents(), IncidentCounters::default());
    }
}
