//! Tests that run OpenTofu and the real AWS provider against `sim serve`.

use serde_json::{Value, json};

use crate::helpers::retry;
use crate::iac_project::{Project, setting};

const MODULE: &str = "service/main.tf";
const STEPS_1_TO_4: &str = "changeover run --from-plan plan.json --yes --stability-period 0";
const HAND_OFF: &str = "changeover handoff --out . --json";
const SCRIPT: &str = "sh changeover_handoff.sh";
const STEP_5: &str = "changeover resume --yes --delete-old";
const TRACK_LATEST: (&str, &str) =
    ("family             = \"api\"", "family = \"api\"\n track_latest = true");
const NOTHING: [Value; 0] = [];

/// A project for OpenTofu.
struct Terraform(Project);

impl std::ops::Deref for Terraform {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Terraform {
    /// Applies the project with `edits` to its module, and waits for the service.
    fn deploy(edits: &[(&str, &str)]) -> Self {
        let mut project = Project::new("terraform");
        let provider =
            format!(r#""registry.terraform.io/hashicorp/aws" = "{}""#, setting("AWS_PROVIDER"));
        project.write(
            "tofurc",
            &format!("provider_installation {{\ndev_overrides {{\n{provider}\n}}\n}}"),
        );
        project.set_env("TF_CLI_CONFIG_FILE", "tofurc");
        project.set_env("CHECKPOINT_DISABLE", "1");
        project.set_env("TERRAFORM", "tofu");
        for (old, new) in edits {
            project.edit(MODULE, old, new);
        }
        project.run("tofu get && tofu apply -no-color -auto-approve");
        project.wait_until_stable();
        Self(project)
    }

    /// Edits the names, and makes a plan.
    fn rename(&self) {
        self.edit("main.tf", "old/api", "new/api");
        self.plan();
    }

    /// Saves a plan as `p` and as `plan.json`, and returns the changes in it.
    fn plan(&self) -> Vec<Value> {
        let mut plan =
            self.json("tofu plan -no-color -out=p >&2 && tofu show -json p | tee plan.json");
        let mut changes: Vec<Value> =
            serde_json::from_value(plan["resource_changes"].take()).unwrap();
        changes.retain(|it| {
            it["change"]["actions"] != json!(["no-op"]) || it["change"]["importing"].is_object()
        });
        changes
    }

    /// Makes a plan, checks it and applies it. Returns the addresses of what it did not import.
    #[track_caller]
    fn check_and_apply(&self) -> Vec<Value> {
        let changes = self.plan();
        self.assert_check_finds(&[]);
        self.run("tofu apply -no-color p");
        let others = changes.into_iter().filter(|it| it["change"]["importing"].is_null());
        others.map(|mut change| change["address"].take()).collect()
    }

    /// Writes the handoff's files, and runs its script. Returns the kinds of the remaining edits.
    #[track_caller]
    fn hand_off(&self, flags: &str) -> Vec<Value> {
        let mut handoff = self.json(&format!("{HAND_OFF} {flags}"));
        self.run(SCRIPT);
        serde_json::from_value(handoff["edits"].take()).unwrap()
    }

    /// Makes `resource`, which ends with the line `last_line`, ignore changes to `attribute`.
    fn ignore_changes(&self, last_line: &str, attribute: &str) {
        let ignoring = format!("{last_line}\n lifecycle {{ ignore_changes = [{attribute}] }}");
        self.edit(MODULE, last_line, &ignoring);
    }

    /// Asserts that no task has failed, that the plan is empty, and the number of deployments.
    #[track_caller]
    fn assert_clean(&self, deployments: usize) {
        assert_eq!(self.failed_tasks(), 0);
        assert_eq!(self.later_deployments(), deployments);
        assert_eq!(self.plan(), Vec::<Value>::new());
        self.assert_check_finds(&[]);
        self.assert_no_value_is_stored();
    }
}

#[test]
fn a_plain_apply_under_autoscaling_fails_tasks() {
    let project = Terraform::deploy(&[]);
    project.rename();
    project.assert_check_finds(&["deletes-secret-in-use"]);

    project.with_autoscaling(|| {
        project.run("tofu apply -no-color p");
        retry(|| {
            (project.failed_tasks() > 0 || project.service()["deployments"][1].is_null())
                .then_some(())
        });
    });
    assert!(project.failed_tasks() > 0);
}

/// The project has a module, `count`, `for_each` with stable and changed keys, and both stores.
#[test]
fn a_rename_needs_no_other_edit_and_the_script_can_run_again() {
    let project = Terraform::deploy(&[]);
    project.rename();
    project.with_autoscaling(|| {
        project.run(STEPS_1_TO_4);
        assert_eq!(project.hand_off(""), NOTHING);
        project.run(SCRIPT);
        assert_eq!(project.check_and_apply(), NOTHING);
        assert!(project.run(SCRIPT).contains("nothing to drop"));
        assert!(project.value("/old/api/salt").is_some() && project.is_active("api:1"));
        project.run(STEP_5);
    });

    project.run("rm changeover_imports.tf");
    project.assert_clean(1);
    assert_eq!(project.value("/old/api/salt"), None);
    assert_eq!(project.value("secretsmanager:old/api/login"), None);
    assert_eq!(project.value("/new/api/salt").unwrap(), "marker-SALT");
    assert_eq!(project.value("secretsmanager:new/api/login").unwrap(), "marker-LOGIN");
}

/// With references by name, the plan shows the new containers, without the defaults that ECS adds.
#[test]
fn a_rename_whose_containers_are_known_imports_the_revision_too() {
    let project = Terraform::deploy(&[
        ("stable[key].arn", "stable[key].name"),
        ("counted[0].arn", "counted[0].name"),
        ("aws_secretsmanager_secret_version.login.secret_id", "aws_ssm_parameter.counted[0].name"),
        ("memory      = 128", "memory = 128\n portMappings = [{ containerPort = 80 }]"),
    ]);
    project.rename();
    let review = project.json("changeover plan --from-plan plan.json --json")["from_plan"].take();
    assert_eq!(review["unknowns"], json!([]));
    project.run(STEPS_1_TO_4);
    assert_eq!(project.hand_off(""), NOTHING);
    // No task uses the Secrets Manager secret now, so Terraform replaces that by itself.
    let unused = [
        "module.api.aws_secretsmanager_secret.login",
        "module.api.aws_secretsmanager_secret_version.login",
    ];
    assert_eq!(project.check_and_apply(), unused);
    project.run(STEP_5);
    project.assert_clean(1);
}

#[test]
fn check_plan_catches_each_way_to_get_the_handoff_wrong() {
    let project = Terraform::deploy(&[]);
    project.rename();
    project.run(&format!("{STEPS_1_TO_4} --set LOGIN=generate"));

    // The code is not edited, as on the main branch.
    project.edit("main.tf", "new/api", "old/api");
    project.plan();
    project.assert_check_finds(&["reverts-rotation"]);
    project.edit("main.tf", "old/api", "new/api");

    // The imports are to addresses that the state has, and `removed` matches nothing.
    project.run(HAND_OFF);
    project.write(
        "removed.tf",
        "removed {\n from = aws_ssm_parameter.typo\n lifecycle { destroy = false }\n}",
    );
    project.plan();
    project.assert_check_finds(&["deletes-secret-of-rotation", "misses-import"]);

    // A secret is imported without its version.
    project.run(SCRIPT);
    project.run("sed -zi 's/import {[^}]*secret_version[^}]*}//' changeover_imports.tf");
    project.plan();
    project.assert_check_finds(&["overwrites-value"]);
}

#[test]
fn new_values_survive_once_the_printed_edits_are_made() {
    let write_only = "value_wo = \"marker-TOKEN\"\n value_wo_version = 1";
    let project = Terraform::deploy(&[("value = \"marker-TOKEN\"", write_only)]);
    project.rename();
    project.run(&format!(
        "{STEPS_1_TO_4} --set TOKEN=generate --set LOGIN=generate --set SALT=generate"
    ));
    let names = ["/new/api/token", "/new/api/salt", "secretsmanager:new/api/login"];
    let generated = names.map(|name| project.value(name).unwrap());
    assert!(generated.iter().all(|value| !value.starts_with("marker")));

    let edits = project.hand_off("");
    let attributes: Vec<_> = edits.iter().map(|edit| &edit["attribute"]).collect();
    assert_eq!(attributes, ["value", "value_wo_version", "secret_string"]);
    project.ignore_changes("  name     = each.key", "value");
    project.ignore_changes("secret_string = \"marker-LOGIN\"", "secret_string");
    // Ignoring `value` does not protect a write-only value.
    project.ignore_changes("value_wo_version = 1", "value ");
    project.plan();
    project.assert_check_finds(&["overwrites-value"]);
    project.edit(MODULE, "[value ]", "[value_wo_version]");

    assert_eq!(project.check_and_apply(), NOTHING);
    project.run(STEP_5);
    project.assert_clean(1);
    assert_eq!(names.map(|name| project.value(name).unwrap()), generated);
}

#[test]
fn a_revision_that_terraform_tracks_is_not_imported() {
    let write_only =
        ("value = \"marker-TOKEN\"", "value_wo = \"marker-TOKEN\"\n value_wo_version = 1");
    let project = Terraform::deploy(&[TRACK_LATEST, write_only]);
    project.rename();
    project.run(STEPS_1_TO_4);
    let edits = project.hand_off("");
    assert_eq!(
        edits.iter().map(|edit| &edit["kind"]).collect::<Vec<_>>(),
        ["check-write-only-value"]
    );
    project.expect(1, "grep task_definition changeover_imports.tf");
    // The tracked revision only loses our tags.
    assert_eq!(project.check_and_apply(), ["module.api.aws_ecs_task_definition.this"]);
    project.run(STEP_5);
    project.assert_clean(1);
}

#[test]
fn a_revision_that_a_pipeline_owns_is_not_imported() {
    let project = Terraform::deploy(&[("[desired_count]", "[desired_count, task_definition]")]);
    let deployed = project
        .simulator
        .third_party_client("ecs deploy prod api --tag next --no-deregister")
        .status();
    assert!(deployed.unwrap().success());
    project.wait_until_stable();
    project.rename();
    project.run(STEPS_1_TO_4);
    assert_eq!(project.hand_off("")[0]["kind"], "update-pipeline");

    let live = project.service()["taskDefinition"].take();
    let import =
        format!("import {{\n to = module.api.aws_ecs_task_definition.this\n id = {live}\n}}");
    project.write("trap.tf", &import);
    project.plan();
    project.assert_check_finds(&["deregisters-revision"]);
    project.run("rm trap.tf");

    assert_eq!(project.check_and_apply(), ["module.api.aws_ecs_task_definition.this"]);
    project.run(STEP_5);
    // The pipeline made the other deployment.
    project.assert_clean(2);
    assert_eq!(project.service()["taskDefinition"], live);
    assert!(project.is_active(live.as_str().unwrap()));
}

#[test]
fn a_rotation_in_place_needs_no_handoff_if_the_service_ignores_its_revision() {
    rotate_in_place(("[desired_count]", "[desired_count, task_definition]"));
}

#[test]
fn a_rotation_in_place_needs_no_handoff_if_terraform_tracks_the_revision() {
    rotate_in_place(TRACK_LATEST);
}

fn rotate_in_place(setup: (&str, &str)) {
    let project = Terraform::deploy(&[setup]);
    project.ignore_changes("value = \"marker-TOKEN\"", "value");
    let ignore_tags = "ignore_tags { key_prefixes = [\"changeover:\"] }\n default_tags {";
    project.edit("main.tf", "default_tags {", ignore_tags);
    project.run("changeover rotate /old/api/token --value generate --in-place --yes --soak 0");
    project.run(STEP_5);
    project.assert_clean(1);
    assert_ne!(project.value("/old/api/token").unwrap(), "marker-TOKEN");
}

#[test]
fn a_rotation_that_did_not_start_from_a_plan_gets_its_addresses_from_one() {
    let project = Terraform::deploy(&[]);
    project.run("changeover rotate /old/api/token --value generate --yes --soak 0");
    project.expect(2, HAND_OFF);
    project.plan();
    let edits = project.hand_off("--from-plan plan.json");
    assert_eq!(
        edits.iter().map(|edit| &edit["kind"]).collect::<Vec<_>>(),
        ["set-name", "ignore-value"]
    );

    project.edit(MODULE, "/token\"", "/token-v2\"");
    project.ignore_changes("value = \"marker-TOKEN\"", "value");
    assert_eq!(project.check_and_apply(), NOTHING);
    project.run(STEP_5);
    project.assert_clean(1);
}

#[test]
fn after_a_rollback_the_handoff_gives_the_way_back() {
    roll_back_and_hand_off("");
}

/// That plan does not show the deleted secrets, although the state still has them.
#[test]
fn the_way_back_can_take_its_addresses_from_a_new_plan() {
    roll_back_and_hand_off("--from-plan plan.json");
}

fn roll_back_and_hand_off(flags: &str) {
    let project = Terraform::deploy(&[]);
    project.rename();
    project.run(STEPS_1_TO_4);
    project.hand_off("");
    project.check_and_apply();
    project.run("rm changeover_imports.tf changeover_handoff.sh");
    project.run(STEP_5);
    let id = project.json("changeover list --json")[0]["id"].take();
    project.run(&format!("changeover rollback {id} --yes"));

    project.plan();
    project.assert_check_finds(&["reverts-rotation"]);
    project.edit("main.tf", "new/api", "old/api");
    project.plan();
    project.assert_check_finds(&["misses-import"]);
    project.hand_off(flags);
    assert_eq!(project.check_and_apply(), NOTHING);
    project.assert_clean(2);
    assert_eq!(project.value("/old/api/salt").unwrap(), "marker-SALT");
    assert_eq!(project.value("/new/api/salt"), None);
}

#[test]
fn terraform_can_destroy_what_it_created() {
    let project = Terraform::deploy(&[]);
    project.run("tofu destroy -no-color -auto-approve");
    assert_eq!(project.simulator.call("ListClusters", &json!({}))["clusterArns"], json!([]));
    assert_eq!(project.value("/old/api/salt"), None);
}
