//! Tests what `check-plan` finds, and what it lets pass.

use serde_json::{Value, json};

use super::plans::*;
use crate::report::GitHubActions;
use crate::tests::readers::create_nightly_schedule;
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::secrets_manager::wait_for_aws;
use crate::tests::world::World;

const NOTHING: [&str; 0] = [];
const DB: &str = r#"aws_ssm_parameter.this["db"]"#;

/// Returns the kind of each finding about the plan in `path`. That of a warning ends with `?`.
async fn check_file(world: &World, path: &str) -> Vec<String> {
    wait_for_aws().await;
    let output = world.run(&format!("check-plan {path} --json")).await;
    assert!(!output.combined().contains(SECRET_MARKER));
    let check = output.json();
    let describe = |finding: &Value| {
        let suffix = if finding["blocking"] == true { "" } else { "?" };
        format!("{}{suffix}", finding["kind"].as_str().unwrap())
    };
    let kinds: Vec<_> = check["findings"].as_array().unwrap().iter().map(describe).collect();
    let is_safe = kinds.iter().all(|kind| kind.ends_with('?'));
    assert_eq!(check["safe"], is_safe);
    output.exits(if is_safe { 0 } else { 3 });
    kinds
}

async fn check(world: &World, changes: &[Value]) -> Vec<String> {
    check_file(world, &world.terraform_plan(changes)).await
}

/// Returns a world in which `/old/` has been renamed to `/new/`, and step 5 has not run.
async fn rotated_world(flags: &str) -> World {
    let world = World::small();
    world.run_from_plan(&rename_changes(), flags).await;
    world
}

fn update_db(before: &str, after: &str) -> Value {
    change(DB, "update", parameter("/new/db", before), parameter("/new/db", after))
}

#[tokio::test(start_paused = true)]
async fn a_plain_rename_is_refused_with_the_resource_and_the_service() {
    let mut world = World::small();
    world.github_actions = Some(GitHubActions::default());
    let plan = world.terraform_plan(&rename_changes());
    insta::assert_snapshot!(world.run(&format!("check-plan {plan}")).await.exits(3).transcript());
    assert_eq!(world.aws_writes(), [""; 0]);
    assert_eq!(world.inputs("GetParameters"), Vec::<Value>::new());
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_refused_however_it_is_ordered_unless_its_readers_go_too() {
    let world = World::small();
    let create_first =
        change(DB, "create,delete", parameter("/old/db", ""), new_parameter("/new/db", ""));
    let tainted = rename("db", "/old/db", "/old/db");
    for deletion in [create_first, tainted, delete("/old/db", "")] {
        assert_eq!(check(&world, &[deletion]).await, ["deletes-secret-in-use"]);
    }
    assert_eq!(check(&world, &[delete("/unused", "")]).await, NOTHING);

    let destroy = |change| with(change, json!({"change": {"actions": ["delete"]}}));
    let everything = rename_changes().into_iter().map(destroy).collect::<Vec<_>>();
    assert_eq!(check(&world, &everything).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_empty_plan_an_import_and_the_removal_of_our_tags_pass() {
    let world = rotated_world("--set DB=generate").await;
    assert_eq!(check(&world, &[]).await, NOTHING);
    let tagged = json!({"change": {"before": {"tags": {"changeover:rotation": "x"}}}});
    let strips_tags = with(update_db("same", "same"), tagged);
    let revision = task_definition("api:2");
    let import = importing(change(TASK_DEFINITION, "no-op", revision.clone(), revision));
    assert_eq!(check(&world, &[importing(strips_tags), import]).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_old_secret_is_needed_until_step_5() {
    let world = rotated_world("").await;
    assert_eq!(check(&world, &[delete("/old/db", "")]).await, ["deletes-secret-of-rotation"]);
    world.run("resume --yes --retain-old").await.exits(0);
    assert_eq!(check(&world, &[delete("/old/db", "")]).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_ignored_import_is_found_for_a_secret_and_for_a_revision() {
    let world = rotated_world("").await;
    assert_eq!(check(&world, &[create("/new/db", "")]).await, ["misses-import"]);
    let revision = [replace_revision("api:1"), point_service("api:2", None)];
    assert_eq!(check(&world, &revision).await, ["misses-import"]);
}

#[tokio::test(start_paused = true)]
async fn old_code_reverts_a_rotation_before_and_after_step_5() {
    let world = rotated_world("").await;
    let redeploy = [point_service("api:2", Some("api:1"))];
    assert_eq!(check(&world, &redeploy).await, ["reverts-rotation"]);
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(check(&world, &redeploy).await, ["reverts-rotation"]);
    assert_eq!(check(&world, &[create("/old/db", "")]).await, ["reverts-rotation"]);

    let register = |secret| {
        [with(replace_revision("api:1"), json!({"change": {"after": containers("app:2", secret)}}))]
    };
    assert_eq!(check(&world, &register("/old/db")).await, ["reverts-rotation"]);
    assert_eq!(check(&world, &register("/new/db")).await, NOTHING);

    let hide_containers = |secret| {
        [with(
            replace_revision("api:1"),
            json!({"change": {"before": containers("app:1", secret)}}),
        )]
    };
    assert_eq!(check(&world, &hide_containers("/old/db")).await, ["reverts-rotation"]);
    let plan = world.terraform_plan(&hide_containers("/new/db"));
    world.run(&format!("check-plan {plan}")).await.exits(0).says("references of aws_ecs");
}

#[tokio::test(start_paused = true)]
async fn after_a_rollback_the_old_code_passes_and_the_new_code_does_not() {
    let world = rotated_world("").await;
    world.run("rollback --yes").await.exits(0);
    assert_eq!(check(&world, &[point_service("api:1", Some("api:1"))]).await, NOTHING);
    assert_eq!(check(&world, &rename_changes()[..1]).await, ["deletes-secret-in-use"]);
    // If the state had adopted the new secrets, the plan only creates them.
    assert_eq!(check(&world, &[create("/new/db", "placeholder")]).await, ["reverts-rotation"]);
}

#[tokio::test(start_paused = true)]
async fn a_rotated_value_is_protected_until_someone_else_replaces_it() {
    let world = rotated_world("--set DB=generate --delete-old").await;
    let write_only = json!({"change": {"after": {"value_wo_version": 1}}});
    for write in [update_db("ours", "code"), with(update_db("ours", "ours"), write_only)] {
        assert_eq!(check(&world, &[write]).await, ["overwrites-value"]);
    }
    world.put("/new/db", "theirs");
    assert_eq!(check(&world, &[update_db("theirs", "code")]).await, ["overwrites-value?"]);
}

#[tokio::test(start_paused = true)]
async fn a_renamed_value_is_protected_until_the_code_has_taken_it_over() {
    let world = rotated_world("").await;
    assert_eq!(check(&world, &[update_db("live", "CHANGEME")]).await, ["overwrites-value"]);
    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(
        check(&world, &[importing(update_db("live", "CHANGEME"))]).await,
        ["overwrites-value"]
    );
    assert_eq!(check(&world, &[update_db("live", "next")]).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_was_rotated_in_place_stays_protected_after_a_rename() {
    let world = World::small();
    world
        .run("rotate /old/db --value generate --in-place --yes --delete-old --soak 1s")
        .await
        .exits(0);
    let inputs = json!({"name": "/old/db", "value": "[secret]"});
    let update = step("update", "aws:ssm/parameter:Parameter", "db", [inputs.clone(), inputs]);
    for (reason, expected) in [("description", &["overwrites-value"][..]), ("tagsAll", &[])] {
        let preview =
            world.pulumi_preview(&[with(update.clone(), json!({"diffReasons": [reason]}))]);
        assert_eq!(check_file(&world, &preview).await, expected);
    }

    world.run_from_plan(&rename_changes(), "--delete-old").await;
    assert_eq!(check(&world, &[update_db("ours", "code")]).await, ["overwrites-value"]);
}

#[tokio::test(start_paused = true)]
async fn a_revision_may_be_deregistered_only_if_nothing_stays_on_it() {
    let world = World::small();
    let replace = replace_revision("api:1");
    let deploy = point_service("api:1", None);
    let ignore = point_service("api:1", Some("api:1"));
    let skip = with(replace.clone(), json!({"change": {"before": {"skip_destroy": true}}}));
    assert_eq!(check(&world, &[replace.clone(), ignore.clone()]).await, ["deregisters-revision"]);
    assert_eq!(check(&world, &[skip, ignore]).await, NOTHING);
    assert_eq!(
        check(&world, &[importing(replace.clone()), deploy.clone()]).await,
        ["deregisters-revision"]
    );
    let mut changes = vec![replace, deploy];
    assert_eq!(check(&world, &changes).await, ["deregisters-revision?"]);

    world.account(|account| create_nightly_schedule(account, "api:1"));
    assert_eq!(check(&world, &changes).await, ["deregisters-revision"]);
    let target = json!([{"ecs_parameters": [{"task_definition_arn": revision_arn("api:1")}]}]);
    let before = json!({"name": "nightly", "group_name": "default", "target": target});
    changes.push(change(
        "aws_scheduler_schedule.nightly",
        "update",
        before,
        json!({"name": "nightly"}),
    ));
    assert_eq!(check(&world, &changes).await, ["deregisters-revision?"]);
}

#[tokio::test(start_paused = true)]
async fn the_execution_role_must_keep_the_old_names_until_step_5() {
    let world = rotated_world("").await;
    let own_role = world.account(|account| {
        let revision = account.resources.revisions.values().next().unwrap();
        revision.body["executionRoleArn"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
    });
    let narrow = |role: &str| {
        let [before, after] = ["parameter/*", "parameter/new/*"].map(|path| {
            let statement =
                json!({"Effect": "Allow", "Action": "ssm:*", "Resource": arn("ssm", path)});
            json!({"role": role, "policy": json!({"Statement": [statement]}).to_string()})
        });
        [change("aws_iam_role_policy.read", "update", before, after)]
    };
    assert_eq!(check(&world, &narrow(&own_role)).await, ["revokes-access"]);
    assert_eq!(check(&world, &narrow("another-role")).await, NOTHING);

    let [inline] = narrow(&own_role);
    let broad = &inline["change"]["before"];
    let managed = json!({"arn": "arn:policy", "policy": broad["policy"]});
    let policy = change("aws_iam_policy.read", "no-op", managed.clone(), managed);
    let attachment = json!({"role": own_role, "policy_arn": "arn:policy"});
    let address = "aws_iam_role_policy_attachment.read";
    let detach = change(address, "delete", attachment.clone(), json!(null));
    assert_eq!(check(&world, &[policy.clone(), detach]).await, ["revokes-access"]);
    let other_role = with(broad.clone(), json!({"role": "another-role"}));
    let moved = change("aws_iam_role_policy.read", "delete,create", broad.clone(), other_role);
    assert_eq!(check(&world, &[moved]).await, ["revokes-access"]);
    let attach = change(address, "create", json!(null), attachment);
    assert_eq!(check(&world, &[inline.clone(), attach.clone(), policy]).await, NOTHING);
    assert_eq!(check(&world, &[inline, attach]).await, NOTHING);

    world.run("resume --yes --delete-old").await.exits(0);
    assert_eq!(check(&world, &narrow(&own_role)).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn what_was_not_examined_is_reported() {
    let world = World::small();
    let abroad = delete("/old/db", "").to_string().replace("eu-west-1", "us-east-1");
    let changes = [serde_json::from_str(&abroad).unwrap(), delete("/unused", "")];
    let path =
        world.file("plan.json", with(terraform(&changes), json!({"complete": false})).to_string());
    let check = world.run(&format!("check-plan {path} --json")).await.exits(0).json();
    let unknowns = check["unknowns"].to_string();
    assert!(unknowns.contains("partial") && unknowns.contains("us-east-1"), "{unknowns}");
}

#[tokio::test(start_paused = true)]
async fn a_rename_that_retains_the_old_secret_must_not_lose_a_rotated_value() {
    let world = World::small();
    let names = [json!({"name": "/old/db"}), json!({"name": "/new/db"})];
    let replace = step("replace", "aws:ssm/parameter:Parameter", "db", names);
    let preview =
        world.pulumi_preview(&[with(replace, json!({"oldState": {"retainOnDelete": true}}))]);
    assert_eq!(check_file(&world, &preview).await, ["overwrites-value?"]);
    world.run("rotate /old/db --value generate --in-place --yes --soak 1s").await.exits(0);
    assert_eq!(check_file(&world, &preview).await, ["overwrites-value"]);
}
