//! Tests what `handoff` writes and prints.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::plans::*;
use crate::tests::readers::create_nightly_schedule;
use crate::tests::secrets_manager::{deploy_with, wait_for_aws};
use crate::tests::world::{RENAME, World};

async fn handoff(world: &World, flags: &str) -> Value {
    world.run(&format!("handoff --json {flags}")).await.exits(0).json()
}

#[tokio::test(start_paused = true)]
async fn the_files_and_the_instructions_have_the_real_addresses() {
    let world = World::small();
    world.run_from_plan(&rename_changes(), "--set DB=generate").await;
    world.run("status").await.exits(0).says("Let nobody apply the code until the handoff");
    let instructions = world.run("handoff").await.exits(0).stdout;
    handoff(&world, &format!("--out {}", world.files_folder())).await;
    let files =
        ["changeover_imports.tf", "changeover_handoff.sh"].map(|it| world.lines_of(it).join("\n"));
    insta::assert_snapshot!(format!("{instructions}\n{}", files.join("\n\n")));

    let report = world.run("report --json").await.json();
    let blocks = report["hand_back"]["terraform"].as_str().unwrap();
    assert!(blocks.contains(&format!("to = {TASK_DEFINITION}")), "{blocks}");
}

#[tokio::test(start_paused = true)]
async fn the_script_passes_each_address_as_one_word_and_stops_if_terraform_fails() {
    let world = World::small();
    let key = r#"it's $(touch pwned) `id` \" * $${x}"#;
    let address = format!("aws_ssm_parameter.this[\"{key}\"]");
    world.run_from_plan(&[rename(key, "/old/db", "/new/db")], "").await;
    let folder = world.files_folder();
    handoff(&world, &format!("--out {folder}")).await;

    world.file("listed", &address);
    let terraform = world.file(
        "my terraform",
        "#!/bin/sh\nif [ \"$2\" = list ]; then cat listed; else printf '%s\\n' \"$@\" > called; fi",
    );
    fs::set_permissions(&terraform, fs::Permissions::from_mode(0o755)).unwrap();
    let run = |terraform: &str| {
        let mut command = Command::new("sh");
        command.arg("changeover_handoff.sh").current_dir(&folder).env("TERRAFORM", terraform);
        command.output().unwrap().status.success()
    };
    assert!(!run("false"));
    assert!(run(&terraform));
    assert_eq!(world.lines_of("called"), ["state", "rm", &address]);
    assert!(!Path::new(&folder).join("pwned").exists());
}

#[tokio::test(start_paused = true)]
async fn only_the_files_of_the_same_rotation_are_replaced() {
    let world = World::small();
    world.run_from_plan(&rename_changes(), "").await;
    let command = format!("handoff --out {}", world.files_folder());
    world.file("changeover_handoff.sh", "mine");
    world.run(&command).await.exits(2).says("is not from this rotation");
    assert_eq!(world.lines_of("changeover_handoff.sh"), ["mine"]);
    assert_eq!(world.lines_of("changeover_imports.tf"), [""; 0]);

    world.file("changeover_handoff.sh", "");
    world.run(&command).await.exits(0);
    world.run(&command).await.exits(0);
    world.run(&format!("{command}/missing")).await.exits(2).says("cannot write");
}

#[tokio::test(start_paused = true)]
async fn there_is_no_handoff_before_step_4_or_without_real_addresses() {
    let world = World::small();
    world.run(&format!("{RENAME} --until update")).await.exits(0);
    let plan = world.terraform_plan(&rename_changes());
    world.run(&format!("handoff --from-plan {plan}")).await.exits(3).says("not ready");
    world.run("resume --yes").await.exits(0);
    world.run("handoff").await.exits(2).says("--from-plan");
    assert!(!world.run("report").await.stdout.contains("aws_ssm_parameter"));

    assert_eq!(handoff(&world, &format!("--from-plan {plan}")).await["edits"], json!([]));
    let unrelated = world.terraform_plan(&[create("/other", "")]);
    world.run(&format!("handoff --from-plan {unrelated}")).await.exits(2).says("has none of");
}

#[tokio::test(start_paused = true)]
async fn a_revision_is_imported_only_if_it_is_known_to_match_the_code() {
    let other_image = json!({"change": {
        "before": containers("app:1", "/old/db"), "after": containers("app:2", "/new/db"),
    }});
    let tracks_latest = json!({"change": {"before": {"track_latest": true}}});
    let deploy = point_service("api:1", None);
    let ignore = point_service("api:1", Some("api:1"));
    for (overrides, service, is_dropped, is_imported) in [
        (json!({}), &deploy, true, true),
        (json!({}), &ignore, true, false),
        (other_image, &deploy, true, false),
        (tracks_latest, &deploy, false, false),
    ] {
        let world = World::small();
        let revision = with(replace_revision("api:1"), overrides);
        world
            .run_from_plan(&[rename("db", "/old/db", "/new/db"), revision, service.clone()], "")
            .await;
        let handoff = handoff(&world, "").await;
        assert_eq!(handoff["removals"].to_string().contains(TASK_DEFINITION), is_dropped);
        assert_eq!(handoff["imports"].to_string().contains(TASK_DEFINITION), is_imported);
    }
}

#[tokio::test(start_paused = true)]
async fn a_revision_that_a_plan_imports_and_replaces_is_not_imported_again() {
    let world = World::small();
    world.run_from_plan(&rename_changes(), "").await;
    let changes = [importing(replace_revision("api:2")), point_service("api:2", None)];
    let flags = format!("--from-plan {}", world.terraform_plan(&changes));
    assert_eq!(handoff(&world, &flags).await["imports"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn each_family_gets_its_own_revision_and_a_schedule_moves_with_its_family() {
    let worker = json!({
        "cluster": "prod", "name": "worker", "revision": 7, "desired": 1,
        "secrets": {"DB": "/old/db"},
    });
    let world = World::small_with(&json!({"services": [worker]}), &json!({}));
    world.account(|account| create_nightly_schedule(account, "worker:7"));
    let mut changes = rename_changes();
    changes.extend([replace_revision("worker:7"), point_service("worker:7", None)]);
    world.run_from_plan(&changes, "--delete-old").await;

    let handoff = handoff(&world, "").await;
    let revisions = &each(&handoff["imports"], "id")[3..];
    assert_eq!(revisions, [&json!(revision_arn("api:2")), &json!(revision_arn("worker:8"))]);
    assert_eq!(world.value("/old/db"), None);
}

#[tokio::test(start_paused = true)]
async fn a_moved_resource_is_dropped_at_its_old_address_and_imported_at_its_new_one() {
    let world = World::small();
    let moved = with(
        rename("db", "/old/db", "/new/db"),
        json!({"previous_address": "aws_ssm_parameter.db"}),
    );
    world.run_from_plan(&[moved], "").await;
    let handoff = handoff(&world, "").await;
    assert_eq!(handoff["removals"], json!(["aws_ssm_parameter.db"]));
    assert_eq!(each(&handoff["imports"], "resource"), [r#"aws_ssm_parameter.this["db"]"#]);
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_stays_in_use_keeps_its_resource() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"DB_COPY": "/old/db"}}));
    world.run("run --service prod/api --set DB=generate --yes --soak 1s").await.exits(0);
    let db = parameter("/old/db", "");
    let plan = world.terraform_plan(&[change("aws_ssm_parameter.db", "no-op", db.clone(), db)]);
    let handoff = handoff(&world, &format!("--from-plan {plan}")).await;
    assert_eq!([&handoff["removals"], &handoff["imports"]], [&json!([]); 2]);
    assert_eq!(
        each(&handoff["edits"], "kind"),
        ["add-resource", "change-reference", "update-pipeline"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_way_back_has_the_old_addresses_and_the_revision_of_a_rebase() {
    let world = World::small();
    let changes = [
        delete("/old/db", "a"),
        create("/new/db", "a"),
        replace_revision("api:1"),
        point_service("api:1", None),
    ];
    world.run_from_plan(&changes, "--delete-old").await;
    deploy_with(&world, &json!({"image": "app:2"}));
    wait_for_aws().await;
    world.on_latest("rollback --yes --rebase").await.exits(0);

    let handoff = handoff(&world, &format!("--out {}", world.files_folder())).await;
    let live = world.account(|account| account.services[0].primary().revision.clone());
    let expected = json!([
        {"resource": "aws_ssm_parameter.this[\"/old/db\"]", "id": "/old/db"},
        {"resource": TASK_DEFINITION, "id": live},
    ]);
    assert_eq!(handoff["imports"], expected);
    assert_eq!(
        handoff["removals"],
        json!([TASK_DEFINITION, "aws_ssm_parameter.this[\"/new/db\"]"])
    );
    assert!(world.lines_of("changeover_handoff.sh").concat().contains("api:3"));
}

#[tokio::test(start_paused = true)]
async fn pulumi_gets_the_options_for_each_urn() {
    let world = World::small();
    let names = [json!({"id": "/old/db", "name": "/old/db"}), json!({"name": "/new/db"})];
    let service = |revision| json!({"cluster": "prod", "name": "api", "taskDefinition": revision});
    let steps = [
        step("replace", "aws:ssm/parameter:Parameter", "db", names),
        step(
            "replace",
            "aws:ecs/taskDefinition:TaskDefinition",
            "api",
            [task_definition("api:1"), json!({"family": "api"})],
        ),
        step("update", "aws:ecs/service:Service", "api", [service("api:1"), service(UNKNOWN)]),
    ];
    let retained = steps.map(|step| with(step, json!({"oldState": {"retainOnDelete": true}})));
    let preview = world.pulumi_preview(&retained);
    world
        .run(&format!("run --from-plan {preview} --set DB=generate --yes --soak 1s"))
        .await
        .exits(0);
    let output = world.run(&format!("handoff --out {}", world.files_folder())).await.exits(0);
    assert_eq!(
        world.lines_of("changeover_handoff.txt")[1..],
        *Vec::from_iter(output.stdout.lines())
    );
    insta::assert_snapshot!(output.stdout);

    let partial =
        world.file("partial.json", json!({"steps": [], "changeSummary": {"same": 4}}).to_string());
    world.run(&format!("handoff --from-plan {partial}")).await.exits(2).says("--show-sames");
}
