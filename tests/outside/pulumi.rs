//! Tests that run Pulumi's CLI and engine against `sim serve`, with a stand-in for its AWS plugin.

use serde_json::{Map, Value, json};

use crate::iac_project::Project;

const PROGRAM: &str = "__main__.py";
const UP: &str = "pulumi up --yes --skip-preview";
const STEPS_1_TO_4: &str = "changeover run --from-plan plan.json --yes --stability-period 0";
const STEP_5: &str = "changeover resume --yes --delete-old";
const NO_IMPORTS: &str = "IMPORTS: dict[str, str] = {}";
const NOTHING_IGNORED: &str = "IGNORED_CHANGES: dict[str, list[str]] = {}";

/// Deploys the project, and waits for its service.
fn deploy() -> Project {
    let mut project = Project::new("pulumi");
    let home = project.simulator.home().display().to_string();
    project.set_env("PULUMI_BACKEND_URL", format!("file://{home}"));
    project.set_env("PULUMI_CONFIG_PASSPHRASE", "");
    project.set_env("PULUMI_SKIP_UPDATE_CHECK", "true");
    project.set_env("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true");
    project.set_env("PYTHONDONTWRITEBYTECODE", "1");
    project.set_env("USER", "ops");
    project.simulator.call("CreateCluster", &json!({"clusterName": "prod"}));
    project.run(&format!("pulumi stack init prod && {UP}"));
    project.wait_until_stable();
    project
}

fn set_retain_on_delete(project: &Project) {
    project.edit(PROGRAM, "RETAIN_ON_DELETE = False", "RETAIN_ON_DELETE = True");
}

/// Saves a preview as `plan.json`, and returns its summary.
fn preview(project: &Project, flags: &str) -> Value {
    project.run(&format!("pulumi preview --json {flags} > plan.json"));
    project.json("cat plan.json")["changeSummary"].take()
}

fn rename(project: &Project) {
    project.edit(PROGRAM, "/old/api", "/new/api");
    preview(project, "");
}

/// Sets the `import` options that the handoff gives. Returns the handoff, and the new line of code.
fn set_imports(project: &Project, current_line: &str) -> (Value, String) {
    let handoff = project.json("changeover handoff --out . --json");
    let option =
        |import: &Value| (import["resource"].as_str().unwrap().into(), import["id"].clone());
    let imports: Map<_, _> = handoff["imports"].as_array().unwrap().iter().map(option).collect();
    let line = format!("IMPORTS = {}", Value::from(imports));
    project.edit(PROGRAM, current_line, &line);
    (handoff, line)
}

#[track_caller]
fn check_and_up(project: &Project) {
    preview(project, "--show-sames --show-replacement-steps");
    project.assert_check_finds(&[]);
    project.run(UP);
}

/// Asserts that no task has failed, that the preview is empty, and the number of deployments.
#[track_caller]
fn assert_clean(project: &Project, deployments: usize) {
    assert_eq!(project.failed_tasks(), 0);
    assert_eq!(project.later_deployments(), deployments);
    assert_eq!(preview(project, "--refresh"), json!({"same": 5}));
    project.assert_check_finds(&[]);
    project.assert_no_value_is_stored();
}

fn warns_about_retention(project: &Project) -> bool {
    let plan = project.json("changeover plan --from-plan plan.json --json");
    plan["warnings"].to_string().contains("retainOnDelete")
}

#[test]
fn the_recipe_ends_with_one_deployment_and_an_empty_preview() {
    let project = deploy();
    set_retain_on_delete(&project);
    project.run(UP);
    rename(&project);
    assert!(!warns_about_retention(&project));
    let imports = project.with_autoscaling(|| {
        project.run(&format!("{STEPS_1_TO_4} --set API_KEY=generate"));
        project.assert_check_finds(&["misses-import"]);

        let (handoff, imports) = set_imports(&project, NO_IMPORTS);
        preview(&project, "");
        project.assert_check_finds(&["misses-import"]);
        let edit = &handoff["edits"][0];
        let ignored =
            format!("IGNORED_CHANGES = {{{}: [{}]}}", edit["resource"], edit["attribute"]);
        project.edit(PROGRAM, NOTHING_IGNORED, &ignored);
        check_and_up(&project);
        assert!(project.value("/old/api/api_key").is_some() && project.is_active("api:1"));
        project.run(STEP_5);
        imports
    });

    project.edit(PROGRAM, &imports, NO_IMPORTS);
    project.edit(PROGRAM, "RETAIN_ON_DELETE = True", "RETAIN_ON_DELETE = False");
    project.run(UP);
    assert_clean(&project, 1);
    assert_eq!(project.value("/old/api/api_key"), None);
    assert_eq!(project.value("/new/api/db_password").unwrap(), "marker-DB_PASSWORD");
    assert_ne!(project.value("/new/api/api_key").unwrap(), "marker-API_KEY");
}

#[test]
fn without_retention_step_5_comes_before_the_import() {
    let project = deploy();
    rename(&project);
    project.assert_check_finds(&["deletes-secret-in-use"]);
    assert!(warns_about_retention(&project));
    project.run(STEPS_1_TO_4);

    let (handoff, _) = set_imports(&project, NO_IMPORTS);
    assert!(handoff["steps"][1].as_str().unwrap().contains("--delete-old"), "{handoff}");
    // It is too late for the option: Pulumi goes by the one in its state.
    set_retain_on_delete(&project);
    preview(&project, "");
    project.assert_check_finds(&["deletes-secret-of-rotation"]);

    project.run(STEP_5);
    check_and_up(&project);
    assert_clean(&project, 1);
}

#[test]
fn after_a_rollback_the_handoff_gives_the_way_back() {
    let project = deploy();
    set_retain_on_delete(&project);
    project.run(UP);
    rename(&project);
    project.run(STEPS_1_TO_4);
    let (_, imports) = set_imports(&project, NO_IMPORTS);
    check_and_up(&project);
    project.run("changeover rollback --yes");

    project.edit(PROGRAM, "PATH = \"/new/api\"", "PATH = \"/old/api\"");
    let (handoff, _) = set_imports(&project, &imports);
    assert_eq!(handoff["direction"], "back");
    check_and_up(&project);
    assert_clean(&project, 2);
    assert_eq!(project.value("/old/api/api_key").unwrap(), "marker-API_KEY");
}

#[test]
fn a_rotation_in_place_leaves_the_preview_empty() {
    let project = deploy();
    let urn = "urn:pulumi:prod::shop::aws:ssm/parameter:Parameter::api_key";
    project.edit(PROGRAM, NOTHING_IGNORED, &format!("IGNORED_CHANGES = {{'{urn}': ['value']}}"));
    project.run("changeover rotate /old/api/api_key --value generate --in-place --yes --soak 0");
    project.run(STEP_5);
    let generated = project.value("/old/api/api_key");
    assert_eq!(preview(&project, ""), json!({"same": 5}));

    project.run("pulumi refresh --yes");
    check_and_up(&project);
    project.wait_until_stable();
    assert_eq!(project.failed_tasks(), 0);
    assert_eq!(project.value("/old/api/api_key"), generated);
}
