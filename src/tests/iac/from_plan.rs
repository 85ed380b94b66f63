//! Tests how `--from-plan` chooses the workloads, and what it says about the rest of the plan.

use serde_json::{Value, json};

use super::plans::*;
use crate::tests::readers::{create_nightly_schedule, register_one_container};
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::secrets_manager::{deploy_with, wait_for_aws};
use crate::tests::world::World;

async fn propose(world: &World, changes: &[Value], flags: &str) -> Value {
    let plan = world.terraform_plan(changes);
    world.run(&format!("plan --from-plan {plan} --json {flags}")).await.exits(0).json()
}

fn world_with_worker() -> World {
    let worker = json!({"cluster": "prod", "name": "worker", "secrets": {"DB": "/old/db"}});
    World::small_with(&json!({"services": [worker]}), &json!({}))
}

#[tokio::test(start_paused = true)]
async fn the_preview_says_what_an_apply_would_break_and_what_else_it_changes() {
    let world = World::small();
    let mut changes = rename_changes();
    changes[0]["change"]["after"]["key_id"] = json!("alias/other");
    changes[1]["change"]["after"]["value"] = json!("CHANGEME");
    changes.push(rename("unused", "/old/unused", "/new/unused"));
    changes.push(change("aws_s3_bucket.logs", "delete", json!({"id": SECRET_MARKER}), json!(null)));
    let plan = world.terraform_plan(&changes);
    let output = world.run(&format!("plan --from-plan {plan}")).await.exits(0);
    insta::assert_snapshot!(output.stdout);
    assert_eq!(world.aws_writes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_live_values_are_copied_and_nothing_from_the_plan_but_addresses_is_kept() {
    let world = World::small();
    let value = world.value("/old/db");
    let plan = world.terraform_plan(&rename_changes());
    let command = format!("run --from-plan {plan} --yes --soak 1s");
    let output = world.run(&command).await.exits(0).says("Do not apply this Terraform plan");

    assert_eq!(world.value("/new/db"), value);
    assert!(world.journals().contains(TASK_DEFINITION));
    assert!(!(world.journals() + &output.combined()).contains(SECRET_MARKER));
    assert_eq!(world.status().await["next"][0]["action"], "handoff");

    let writes = world.aws_writes();
    world.run(&command).await.exits(0).says("already applied");
    assert_eq!(world.aws_writes(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_service_of_another_stack_is_included_only_on_request() {
    let world = world_with_worker();
    let proposal = propose(&world, &rename_changes(), "").await;
    assert_eq!(each(&proposal["services"], "service"), ["api"]);
    assert_eq!(
        proposal["from_plan"]["findings"][0]["affected"],
        json!(["prod/api", "prod/worker"])
    );

    let proposal = propose(&world, &rename_changes(), "--include-readers").await;
    assert_eq!(each(&proposal["services"], "service"), ["api", "worker"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_with_only_secrets_is_for_every_service_that_uses_them() {
    let proposal = propose(&world_with_worker(), &rename_changes()[..3], "").await;
    assert_eq!(each(&proposal["services"], "service"), ["api", "worker"]);
}

#[tokio::test(start_paused = true)]
async fn a_listed_service_limits_the_renames_and_the_rest_is_reported() {
    let proposal = propose(&world_with_worker(), &rename_changes(), "--service prod/worker").await;
    assert_eq!(each(&proposal["from_plan"]["renames"], "old"), ["/old/db"]);
    assert!(proposal["warnings"].to_string().contains("also renames /old/key, /old/url"));
}

#[tokio::test(start_paused = true)]
async fn a_secret_that_only_a_schedule_uses_gets_a_second_rotation_from_the_same_plan() {
    let world = World::small();
    world.put("/old/job", "job");
    world.account(|account| {
        let secrets = json!([{"name": "JOB", "valueFrom": "/old/job"}]);
        register_one_container(account, "job", json!({"name": "job", "secrets": secrets}));
        create_nightly_schedule(account, "job:1");
    });
    let mut changes = rename_changes();
    changes.extend([rename("job", "/old/job", "/new/job"), replace_revision("job:1")]);

    world.run_from_plan(&changes, "").await;
    assert_eq!(world.value("/new/job"), None);
    world.run_from_plan(&changes, "").await;
    assert_eq!(world.value("/new/job").unwrap(), "job");
}

#[tokio::test(start_paused = true)]
async fn a_plan_for_another_account_or_with_no_rename_is_refused() {
    let world = World::small();
    let elsewhere =
        terraform(&rename_changes()).to_string().replace("123456789012", "210987654321");
    let path = world.file("elsewhere.json", elsewhere);
    for command in ["plan --from-plan", "check-plan"] {
        world.run(&format!("{command} {path}")).await.exits(3).says("account 210987654321");
    }
    let empty = world.terraform_plan(&[]);
    world.run(&format!("plan --from-plan {empty}")).await.exits(2).says("renames no secret");
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_lists_the_old_names_must_allow_the_new_ones_first() {
    let statement =
        |name| json!({"Effect": "Allow", "Action": "ssm:*", "Resource": arn("ssm", name)});
    let policy = |statements| {
        let document = json!({"Statement": statements});
        json!({"role": "execution", "policy": document.to_string()})
    };
    let world = World::small();
    for (allowed, warns) in [("parameter/old/db", true), ("parameter/*/db", false)] {
        let mut changes = rename_changes();
        let before = policy(vec![statement(allowed)]);
        changes.push(change("aws_iam_role_policy.read", "update", before, json!({})));
        let warnings = propose(&world, &changes, "").await["warnings"].to_string();
        assert_eq!(warnings.contains("does not allow /new/db yet"), warns, "{warnings}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_preview_without_its_services_is_matched_by_family_and_warns_about_retention() {
    let world = world_with_worker();
    let names = [
        json!({"name": "/old/db", "value": "[secret]"}),
        json!({"name": "/new/db", "value": "[secret]"}),
    ];
    let revisions =
        [task_definition("api:1"), json!({"family": "api", "containerDefinitions": UNKNOWN})];
    let steps = [
        step("replace", "aws:ssm/parameter:Parameter", "db", names),
        step("replace", "aws:ecs/taskDefinition:TaskDefinition", "api", revisions),
    ];
    // Setting the option together with the new name is too late.
    for (state, warns) in [("newState", true), ("oldState", false)] {
        let steps = steps.clone().map(|step| with(step, json!({state: {"retainOnDelete": true}})));
        let preview = world.pulumi_preview(&steps);
        let proposal =
            world.run(&format!("plan --from-plan {preview} --json")).await.exits(0).json();
        assert_eq!(each(&proposal["services"], "service"), ["api"]);
        assert_eq!(proposal["warnings"].to_string().contains("retainOnDelete"), warns);
    }
}

#[tokio::test(start_paused = true)]
async fn audit_reports_drift_while_a_rotation_awaits_deletion() {
    let world = World::small();
    world.run_from_plan(&rename_changes(), "").await;
    world.run("audit").await.exits(0);
    world.call(
        "UpdateService",
        json!({"cluster": "prod", "service": "api", "taskDefinition": "api:1"}),
    );
    wait_for_aws().await;
    let audit = world.run("audit --json").await.exits(3).json();
    assert_eq!(audit["findings"][0]["kind"], "drift");
    assert_eq!(audit["findings"][0]["subject"], "prod/api");
}

#[tokio::test(start_paused = true)]
async fn a_plan_from_before_the_last_deployment_gets_a_warning() {
    let world = World::small();
    deploy_with(&world, &json!({"image": "app:2"}));
    wait_for_aws().await;
    let warnings = propose(&world, &rename_changes(), "").await["warnings"].to_string();
    assert!(warnings.contains("shows prod/api on api:1, not on api:2"), "{warnings}");
}
