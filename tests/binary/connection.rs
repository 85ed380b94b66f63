//! Credentials, regions and endpoints, through aws-config's real chain.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use crate::sandbox::Sandbox;

const PLAN: &str = "plan --cluster prod --service api --set DB_PASSWORD=generate";

#[test]
fn what_is_missing_is_named_with_the_next_step() {
    for (variable, words) in [
        ("AWS_REGION", "Pass --region"),
        ("AWS_ACCESS_KEY_ID", "aws sso login"),
        ("", "Check the network"),
    ] {
        let mut sandbox = Sandbox::new();
        sandbox.unset(variable);
        sandbox.expect(PLAN, 1, words);
    }
}

#[test]
fn a_profile_gives_region_and_credentials_even_from_a_process() {
    let mut sandbox = Sandbox::with_server();
    ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
        .iter()
        .for_each(|name| sandbox.unset(name));
    let folder = sandbox.home.path().join(".aws");
    fs::create_dir(&folder).unwrap();
    fs::write(
        folder.join("keys.json"),
        r#"{"Version":1,"AccessKeyId":"dummy","SecretAccessKey":"dummy"}"#,
    )
    .unwrap();
    let config = format!(
        "[profile ops]\nregion = eu-west-1\ncredential_process = cat {}/keys.json\n\
         [profile signed-out]\nregion = eu-west-1\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = ops\n\
         [sso-session work]\nsso_region = eu-west-1\nsso_start_url = http://127.0.0.1:1/start\n",
        folder.display()
    );
    fs::write(folder.join("config"), config).unwrap();
    sandbox.expect(&format!("{PLAN} --profile ops"), 0, "/legacy/api/db_password-v2");
    sandbox.expect(&format!("{PLAN} --profile signed-out"), 1, "aws sso login");
    sandbox.expect(&format!("{PLAN} --profile absent --region eu-west-1"), 1, "--profile");
}

/// The access key that signs the first request of `line`.
fn signing_key(sandbox: &Sandbox, line: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("{line} --endpoint-url http://{}", listener.local_addr().unwrap());
    let mut process = sandbox.command(&line).stderr(Stdio::null()).spawn().unwrap();
    let (request, _) = listener.accept().unwrap();
    let mut headers = BufReader::new(request).lines().map(Result::unwrap);
    let key =
        headers.find_map(|it| Some(it.split_once("Credential=")?.1.split_once('/')?.0.into()));
    process.kill().and_then(|()| process.wait()).unwrap();
    key.unwrap()
}

#[test]
fn the_profile_flag_wins_over_exported_keys() {
    let mut sandbox = Sandbox::new();
    let folder = sandbox.home.path().join(".aws");
    fs::create_dir(&folder).unwrap();
    let keys = "[staging]\naws_access_key_id = staging-key\naws_secret_access_key = dummy\n";
    fs::write(folder.join("credentials"), keys).unwrap();
    fs::write(folder.join("config"), "[profile no-keys]\nregion = eu-west-1\n").unwrap();

    assert_eq!(signing_key(&sandbox, "services --profile staging"), "staging-key");
    assert_eq!(signing_key(&sandbox, "list --state s3://team --profile staging"), "staging-key");
    for profile in ["misspelt", "no-keys"] {
        sandbox.expect(&format!("services --profile {profile}"), 1, "credentials are missing");
    }

    // As in the aws CLI, the variable does not have the flag's priority.
    sandbox.environment.push(("AWS_PROFILE", "staging".into()));
    assert_eq!(signing_key(&sandbox, "services"), "dummy");
}

#[test]
fn without_a_terminal_or_with_bad_arguments_the_exit_code_is_two() {
    let sandbox = Sandbox::new();
    sandbox.expect("", 2, "no terminal");
    sandbox.expect("demo", 2, "no terminal");
    sandbox.expect("demo crash-lop", 2, "Did you mean crash-loop?");
    sandbox.expect("run --service prod/api --set A=generate --delete-old", 2, "--yes");
    sandbox.expect("resume --yes --soak 5", 2, "such as 90s");
    sandbox.expect("rollback --to nowhere", 2, "register");
}

#[test]
fn the_demo_ignores_the_users_aws_settings() {
    let mut sandbox = Sandbox::new();
    sandbox
        .environment
        .extend([("AWS_PROFILE", "absent".into()), ("AWS_REGION", "us-east-1".into())]);
    sandbox.expect(&format!("demo -- {PLAN}"), 0, "123456789012 in eu-west-1");
    sandbox.expect("demo --list", 0, "someone-else-deploys");
    sandbox.expect("list", 0, "no rotation yet");
}

#[test]
fn a_state_folder_that_cannot_be_written_stops_the_run_before_aws_is_changed() {
    let sandbox = Sandbox::with_server();
    let state = sandbox.home.path().join("state");
    fs::create_dir(&state).unwrap();
    fs::write(state.join("locks"), "a file in the way").unwrap();
    let run = PLAN.replace("plan", "run");
    sandbox.expect(&format!("{run} --yes --state {}", state.display()), 1, "cannot write to");
    sandbox.expect(PLAN, 0, "-> /legacy/api/db_password-v2");
}

#[test]
fn a_flag_wins_over_the_environment_and_that_over_the_plan_and_that_over_the_config() {
    let mut sandbox = Sandbox::with_server();
    sandbox.configure("region = 'eu-north-1'\nstate = 's3://from-config/x'");
    let plan = sandbox.home.path().join("plan.toml");
    fs::write(&plan, "region = 'us-west-2'").unwrap();
    let with_plan = format!("{PLAN} {}", plan.display());
    sandbox.expect("list", 1, "s3://from-config/x");
    sandbox.environment.push(("CHANGEOVER_STATE", "s3://from-environment".into()));
    sandbox.expect("list", 1, "s3://from-environment");
    sandbox.expect("list --state s3://from-flag", 1, "s3://from-flag");
    sandbox.expect("demo -- list", 0, "no rotation yet");

    sandbox.environment.push(("CHANGEOVER_STATE", sandbox.home.path().display().to_string()));
    sandbox.expect(&format!("{with_plan} --region ap-south-1"), 1, "in ap-south-1");
    sandbox.expect(
        &with_plan,
        0,
        "The plan is for us-west-2, but --region or the environment chooses eu-west-1",
    );
    sandbox.unset("AWS_REGION");
    sandbox.expect(&with_plan, 1, "in us-west-2");
    sandbox.expect(PLAN, 1, "in eu-north-1");
}
