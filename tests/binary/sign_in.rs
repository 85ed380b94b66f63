//! Tests each way of signing in, and what happens when the credentials expire.

use std::time::Duration;
use std::{fs, thread};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::gateway::{ACCOUNT, Gateway, MFA_CODE, SSO_TOKEN};
use crate::pty::{CTRL_C, ENTER, Terminal};
use crate::sandbox::Sandbox;

const SERVICES: &str = "services --profile ops";
const RUN: &str = "run --service prod/api --set DB_PASSWORD=generate --soak 0 --profile ops";
const IN_THE_FUTURE: &str = "2100-01-01T00:00:00Z";

const SSO_PROFILE: &str = "sso_session = work\n\
    sso_account_id = 123456789012\n\
    sso_role_name = ops\n\
    [sso-session work]\n\
    sso_region = eu-west-1\n\
    sso_start_url = http://127.0.0.1:1/start\n";
const MFA_PROFILE: &str = "role_arn = arn:aws:iam::123456789012:role/ops\n\
    source_profile = user\n\
    mfa_serial = arn:aws:iam::123456789012:mfa/ops\n\
    duration_seconds = 7200\n\
    external_id = acme\n";

/// The files in which the `aws` CLI caches the sessions of these profiles.
const SSO_CACHE: &str = ".aws/sso/cache/e274eeff768c6396088ec6eb091f4bf4d47ab1e0.json";
const MFA_CACHE: &str = ".aws/cli/cache/fdbe933b7aa154dab78f267151ea206d2208f9ca.json";
const LOGIN_CACHE: &str =
    ".aws/login/cache/a1abaa720f53d98a18ca92dbb4863eca9d1f3f9ddacc78048d233e7faa396a09.json";

/// Returns a sandbox with nothing about AWS in its environment but the endpoint. The profile `ops`
/// has `settings`, and the profile `user` has the valid access key `user-key`.
fn with_profile(settings: &str) -> (Sandbox, Gateway) {
    let mut sandbox = Sandbox::with_simulator();
    let gateway = Gateway::in_front_of(&mut sandbox);
    for variable in ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        sandbox.remove_env(variable);
    }
    write_profile(&sandbox, settings);
    write_keys(&sandbox, "user", "user-key");
    gateway.accept("user-key", ACCOUNT);
    (sandbox, gateway)
}

fn write_profile(sandbox: &Sandbox, settings: &str) {
    sandbox.write_file(".aws/config", &format!("[profile ops]\nregion = eu-west-1\n{settings}"));
}

fn write_keys(sandbox: &Sandbox, profile: &str, key: &str) {
    let keys = format!("[{profile}]\naws_access_key_id = {key}\naws_secret_access_key = dummy\n");
    sandbox.write_file(".aws/credentials", &keys);
}

/// Returns a sandbox whose `credential_process` runs `script`, and then prints the key in `$key`.
fn with_process(script: &str) -> (Sandbox, Gateway) {
    let (sandbox, gateway) = with_profile("credential_process = sh \"$HOME/helper.sh\"\n");
    let output = r#"printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "x"}' "$key""#;
    sandbox.write_file("helper.sh", &format!("echo >>\"$HOME/runs\"\n{script}\n{output}\n"));
    (sandbox, gateway)
}

fn wait_for_second_prompt(terminal: &mut Terminal) -> &mut Terminal {
    terminal.wait_until("the second prompt", |terminal| {
        terminal.text().matches("MFA code:").count() == 2
    });
    terminal
}

/// Presses the TUI's key for signing in, and answers the second MFA prompt.
fn sign_in_again(terminal: &mut Terminal) -> &mut Terminal {
    wait_for_second_prompt(terminal.press("L"));
    answer_prompt_of_tui(terminal)
}

/// Answers an MFA prompt for which the TUI has just lent the terminal.
fn answer_prompt_of_tui(terminal: &mut Terminal) -> &mut Terminal {
    // The TUI's keyboard thread stops in the background. Keys that arrive before it has stopped,
    // sooner than a person could type them, may not be read until the next key.
    thread::sleep(Duration::from_millis(500));
    terminal.press(MFA_CODE).press(ENTER)
}

fn process_runs(sandbox: &Sandbox) -> usize {
    sandbox.read_file("runs").lines().count()
}

#[test]
fn an_aws_login_session_is_used_and_a_missing_one_names_that_command() {
    let (sandbox, gateway) = with_profile("login_session = arn:aws:iam::123456789012:user/ops\n");
    sandbox.assert_run(SERVICES, 1, "Run `aws login --profile ops`");

    let session = json!({
        "accessToken": {
            "accessKeyId": "login-key",
            "secretAccessKey": "dummy",
            "sessionToken": "dummy",
            "accountId": ACCOUNT,
            "expiresAt": IN_THE_FUTURE,
        },
        "refreshToken": "dummy",
        "clientId": "dummy",
        "dpopKey": "dummy",
    });
    sandbox.write_file(LOGIN_CACHE, &session.to_string());
    gateway.accept("login-key", ACCOUNT);
    sandbox.assert_run(SERVICES, 0, "api");
}

#[test]
fn an_sso_session_is_used_and_each_of_its_failures_has_its_own_advice() {
    let (sandbox, _gateway) = with_profile(SSO_PROFILE);
    let sign_in_with = |token: &str, expiry: &str| {
        let session = json!({"accessToken": token, "expiresAt": expiry});
        sandbox.write_file(SSO_CACHE, &session.to_string());
    };
    let log_in = "Run `aws sso login --profile ops`";
    sandbox.assert_run(SERVICES, 1, log_in);
    sign_in_with(SSO_TOKEN, "2020-01-01T00:00:00Z");
    sandbox.assert_run(SERVICES, 1, log_in);
    sign_in_with("revoked", IN_THE_FUTURE);
    sandbox.assert_run(SERVICES, 1, log_in);

    sign_in_with(SSO_TOKEN, IN_THE_FUTURE);
    sandbox.assert_run(SERVICES, 0, "api");
    write_profile(&sandbox, &SSO_PROFILE.replace("= ops", "= admin"));
    sandbox.assert_run(SERVICES, 1, "that the role is assigned to you");
}

#[test]
fn an_mfa_code_is_asked_for_once_before_the_tui_and_is_never_shown() {
    let (sandbox, gateway) = with_profile(MFA_PROFILE);
    gateway.create_bucket("team");
    let mut terminal = sandbox.start_in_terminal("--profile ops --state s3://team");
    terminal.wait_for("MFA code:").press("12").press(ENTER).wait_for("six digits");
    assert!(!terminal.screen().alternate_screen());
    terminal.press(MFA_CODE).press(ENTER).wait_for("prod");
    terminal.press("q").assert_exit(0, "");

    assert!(!terminal.has_printed(MFA_CODE));
    let [request] = &gateway.role_requests()[..] else { panic!("expected one AssumeRole call") };
    assert_eq!(request["DurationSeconds"], "7200");
    assert_eq!(request["ExternalId"], "acme");
}

#[test]
fn a_wrong_mfa_code_is_asked_for_again_and_the_prompt_can_be_cancelled() {
    let (sandbox, gateway) = with_profile(MFA_PROFILE);
    let mut terminal = sandbox.start_in_terminal(SERVICES);
    terminal.wait_for("MFA code:").press("000000").press(ENTER);
    wait_for_second_prompt(&mut terminal).press(MFA_CODE).press(ENTER).assert_exit(0, "api");
    assert!(terminal.has_printed("invalid MFA"));

    let mut terminal = sandbox.start_in_terminal(SERVICES);
    terminal.wait_for("MFA code:").press(CTRL_C).assert_exit(130, "cancelled");
    assert_eq!(gateway.role_requests().len(), 2);
}

#[test]
fn without_a_terminal_mfa_needs_a_session_of_the_aws_cli() {
    let (sandbox, gateway) = with_profile(MFA_PROFILE);
    let cache_session = |expiry: &str| {
        let keys = json!({"AccessKeyId": "cli-key", "SecretAccessKey": "x", "Expiration": expiry});
        sandbox.write_file(MFA_CACHE, &json!({"Credentials": keys}).to_string());
    };
    gateway.accept("cli-key", ACCOUNT);
    sandbox.assert_run(SERVICES, 1, "needs an MFA code");
    cache_session("2020-01-01T00:00:00+00:00");
    sandbox.assert_run(SERVICES, 1, "`aws sts get-caller-identity --profile ops`");
    cache_session("2100-01-01T00:00:00UTC");
    sandbox.assert_run(SERVICES, 0, "api");
    assert!(gateway.role_requests().is_empty());
}

#[test]
fn roles_are_assumed_in_the_order_of_their_chain() {
    let (sandbox, gateway) = with_profile(
        "role_arn = arn:aws:iam::123456789012:role/second\n\
         source_profile = jump\n\
         [profile jump]\n\
         role_arn = arn:aws:iam::123456789012:role/first\n\
         source_profile = user\n",
    );
    sandbox.assert_run(SERVICES, 0, "api");
    let requests = gateway.role_requests();
    let roles: Vec<_> = requests.iter().map(|form| form["RoleArn"].rsplit('/').next()).collect();
    assert_eq!(roles, [Some("first"), Some("second")]);
}

#[test]
fn the_last_role_of_a_chain_is_renewed_without_another_mfa_code() {
    let last_role = "role_arn = arn:aws:iam::123456789012:role/last\nsource_profile = jump";
    let (sandbox, gateway) = with_profile(&format!("{last_role}\n[profile jump]\n{MFA_PROFILE}"));
    gateway.expire_at("role-key-2", "ListServices");
    let mut terminal = sandbox.start_in_terminal(SERVICES);
    terminal.wait_for("MFA code:").press(MFA_CODE).press(ENTER).assert_exit(0, "api");
    assert_eq!(gateway.keys_that_called("AssumeRole"), ["user-key", "role-key-1", "role-key-1"]);
}

#[test]
fn config_files_are_read_as_leniently_as_the_aws_cli_reads_them() {
    let (mut sandbox, gateway) = with_profile("");
    let config = [
        "\u{feff}[profile other]",
        "  # An indented comment",
        "  s3 =",
        "    max_concurrent_requests = 20",
        "  [profile 'my prod (admin)'] ; A quoted name",
        "  region: eu-west-1",
        "  role_arn = arn:aws:iam::123456789012:role/ops",
        "  source_profile = my user",
    ];
    sandbox.write_file("elsewhere", &config.join("\r\n"));
    write_keys(&sandbox, "my user", "user-key");
    sandbox.set_env("AWS_CONFIG_FILE", "~/elsewhere");
    sandbox.set_env("AWS_PROFILE", "my prod (admin)");
    sandbox.assert_run("services", 0, "api");
    assert_eq!(gateway.keys_that_called("AssumeRole"), ["user-key"]);
}

#[test]
fn a_mistake_in_a_profile_is_named() {
    let (sandbox, _gateway) = with_profile("");
    let role = "role_arn = arn:aws:iam::123456789012:role/ops";
    for (settings, cause) in [
        (role.to_owned(), "either source_profile or credential_source"),
        (format!("{role}\nsource_profile = ops"), "leads back to itself"),
        (format!("{role}\nsource_profile = absent"), "absent, does not exist"),
        (format!("{role}\ncredential_source = Magic"), "credential_source must be"),
        ("aws_access_key_id = user-key".into(), "no aws_secret_access_key"),
        ("sso_session = absent\nsso_role_name = ops".into(), "[sso-session absent]"),
        ("not a setting".into(), "config: line 3"),
        ("credential_process = echo hunter2".into(), "not a JSON object"),
        ("credential_process = echo the vault is locked >&2 && false".into(), "vault is locked"),
    ] {
        write_profile(&sandbox, &settings);
        let output = sandbox.assert_run(&format!("{SERVICES} --region eu-west-1"), 1, cause);
        assert!(!output.contains("sso login") && !output.contains("hunter2"), "{output}");
    }
}

#[test]
fn a_web_identity_token_and_a_container_role_are_used() {
    let (mut sandbox, gateway) = with_profile("");
    sandbox.set_env("AWS_PROFILE", "ops");
    let url = format!("{}/container", sandbox.endpoint());
    sandbox.set_env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &url);
    sandbox.assert_run("services", 0, "api");
    assert!(gateway.role_requests().is_empty());

    let token_file = sandbox.write_file("token", "oidc-token");
    sandbox.set_env("AWS_WEB_IDENTITY_TOKEN_FILE", token_file.to_str().unwrap());
    sandbox.set_env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/ci");
    sandbox.assert_run("services", 0, "api");
    assert_eq!(gateway.role_requests()[0]["WebIdentityToken"], "oidc-token");
}

#[test]
fn a_credential_process_can_prompt_and_wait_for_a_person() {
    // The wait is longer than the SDK's own limit for credentials.
    let (sandbox, _gateway) = with_process("printf 'Key? ' >&2; read -r key; sleep 12");
    let mut terminal = sandbox.start_in_terminal("--profile ops");
    terminal.wait_for("Key?");
    assert!(!terminal.screen().alternate_screen());
    terminal.press("user-key\n").wait_for("prod").press("q").assert_exit(0, "");
    assert_eq!(process_runs(&sandbox), 1);

    sandbox.assert_run(&format!("{SERVICES} --json"), 1, "credential_process of profile ops");
    assert_eq!(process_runs(&sandbox), 2);
}

#[test]
fn credentials_that_expire_during_a_rotation_are_renewed_silently() {
    let (sandbox, gateway) = with_process("key=key-$(wc -l <\"$HOME/runs\" | tr -d ' ')");
    gateway.accept("key-1", ACCOUNT);
    gateway.accept("key-2", ACCOUNT);
    gateway.expire_at("key-1", "RegisterTaskDefinition");

    sandbox.assert_run(&format!("{RUN} --yes --until register"), 0, "Registered");
    assert_eq!(process_runs(&sandbox), 2);
    assert_eq!(gateway.keys_that_called("RegisterTaskDefinition"), ["key-2"]);
}

#[test]
fn the_tui_reloads_rewritten_keys_but_only_those_of_the_same_account() {
    let (sandbox, gateway) = with_profile("");
    write_keys(&sandbox, "ops", "user-key");
    sandbox.run_successfully(&format!("{RUN} --yes --until create"));
    gateway.expire_at("user-key", "RegisterTaskDefinition");
    gateway.accept("other-key", "999999999999");
    gateway.accept("new-key", ACCOUNT);

    let mut terminal = sandbox.start_in_terminal("resume --profile ops");
    for (result, next_key) in [
        ("`aws configure --profile ops`", "other-key"),
        ("account 999999999999", "new-key"),
        ("Paused before step 3", "new-key"),
    ] {
        terminal.wait_for("enter resume").press(ENTER).wait_for("Run step 2").press("2");
        terminal.wait_for(result);
        write_keys(&sandbox, "ops", next_key);
    }

    assert_eq!(gateway.keys_that_called("RegisterTaskDefinition"), ["new-key"]);
    assert!(gateway.operations_of("other-key").iter().all(|name| name == "GetCallerIdentity"));
}

#[test]
fn a_lock_in_s3_is_released_once_the_operator_has_signed_in_again() {
    let (sandbox, gateway) = with_profile("");
    gateway.create_bucket("team");
    gateway.accept("new-key", ACCOUNT);
    write_keys(&sandbox, "ops", "user-key");
    gateway.expire_at("user-key", "RegisterTaskDefinition");
    let mut terminal = sandbox.start_in_terminal(&format!("{RUN} --state s3://team"));
    terminal.wait_for("Read the plan").press(ENTER).wait_for("nothing else will know").press("Y");
    terminal.wait_for("Start the rotation?").press("1");
    terminal.wait_for("no longer open");

    write_keys(&sandbox, "ops", "new-key");
    // Only calls to S3 have no name. The stopped rotation makes no other one, and an expired lease
    // is not written to.
    terminal.press("j").wait_until("the release", |_| {
        gateway.operations_of("new-key").iter().any(String::is_empty)
    });
    sandbox.assert_run("status --state s3://team --profile ops --json", 0, r#""held_by":null"#);
}

#[test]
fn the_tui_lends_the_terminal_for_a_new_mfa_code() {
    let (sandbox, gateway) = with_profile(MFA_PROFILE);
    let mut terminal = sandbox.start_in_terminal("--profile ops");
    terminal.wait_for("MFA code:").press(MFA_CODE).press(ENTER).wait_for(" running");
    gateway.expire_at("role-key-1", "ListServices");
    terminal.press("2").wait_for("Press L to sign in again");
    sign_in_again(&mut terminal).wait_for("[2 Services]").press("12");
    terminal.wait_until("a list with the new session", |_| {
        gateway.operations_of("role-key-2").iter().any(|name| name == "ListServices")
    });
    terminal.press("q").assert_exit(0, "");
    assert_eq!(gateway.keys_that_called("ListServices").last().unwrap(), "role-key-2");
}

#[test]
fn a_watch_continues_while_the_tui_warns_that_an_mfa_session_will_expire() {
    let (sandbox, gateway) = with_profile(MFA_PROFILE);
    gateway.set_role_expiry(Timestamp::now() + SignedDuration::from_mins(5));
    let mut terminal = sandbox.start_in_terminal(&RUN.replace("--soak 0", "--soak 1h"));
    terminal.wait_for("MFA code:").press(MFA_CODE).press(ENTER);
    terminal.wait_for("Read the plan").press(ENTER).wait_for("nothing else will know").press("Y");
    terminal.wait_for("Start the rotation?").press("1");
    terminal.wait_for("Health checks").wait_for("The AWS session expires in");

    gateway.set_role_expiry(Timestamp::now() + SignedDuration::from_hours(1));
    sign_in_again(&mut terminal).wait_for("Health checks");
    terminal.wait_until("a poll with the new session", |_| {
        gateway.operations_of("role-key-2").iter().any(|name| name == "DescribeServices")
    });
    assert!(!terminal.has_printed("Paused in step 4"));
    terminal.press("q").assert_exit(130, "changeover resume");
}

#[test]
fn rejected_keys_in_the_environment_and_a_wrong_clock_are_told_apart() {
    let mut sandbox = Sandbox::with_simulator();
    let gateway = Gateway::in_front_of(&mut sandbox);
    sandbox.assert_run("services", 1, "Export valid values of AWS_ACCESS_KEY_ID");
    gateway.set_date("Wed, 01 Jan 2020 00:00:00 GMT");
    sandbox.assert_run("services", 1, "This machine's clock");
}

#[test]
fn no_key_or_token_reaches_the_log_file() {
    let (sandbox, gateway) = with_process("key=hunter2-key");
    gateway.accept("hunter2-key", ACCOUNT);
    write_profile(&sandbox, "credential_process = sh \"$HOME/helper.sh\" hunter2-argument\n");
    let path = sandbox.home().join("debug.log");
    sandbox.run_successfully(&format!("{SERVICES} --log-file {}", path.display()));
    let log = fs::read_to_string(path).unwrap();
    assert!(log.contains("credential_process") && !log.contains("hunter2"), "{log}");
}

#[test]
fn the_tui_switches_to_another_profile_and_keeps_the_old_one_if_that_fails() {
    let (sandbox, gateway) = with_profile(MFA_PROFILE);
    let mut terminal = sandbox.start_in_terminal("--profile user --region eu-west-1");
    terminal.wait_for("[1 Secrets]").press(&format!(":profile nonesuch{ENTER}"));
    terminal.wait_for("Cannot continue").wait_for("nonesuch").press(ENTER);
    // crossterm notices a key that comes just as it starts to read again only with the next key.
    terminal.wait_until("the list", |terminal| !terminal.press("k").text().contains("nonesuch"));
    terminal.press(&format!(":profile ops{ENTER}"));
    answer_prompt_of_tui(terminal.wait_for("MFA code:")).wait_for(" running");
    assert!(terminal.text().lines().next().unwrap().contains("ops"), "{}", terminal.text());
    assert_eq!(gateway.keys_that_called("DescribeParameters").last().unwrap(), "role-key-1");
    terminal.press("q").assert_exit(0, "");
}
