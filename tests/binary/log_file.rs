//! Tests what `--log-file` writes, and that it never writes a secret value.

use std::fs;
use std::io::{Write, read_to_string};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// A secret value that is easy to search for.
const MARKER: &str = "c4nary-value";

/// Reads the value of a parameter directly from the sandbox's simulator.
fn parameter_value(sandbox: &Sandbox, name: &str) -> String {
    let address = sandbox.endpoint().strip_prefix("http://").unwrap();
    let body = json!({"Names": [name], "WithDecryption": true}).to_string();
    let request = format!(
        "POST / HTTP/1.1\r\n\
         Host: {address}\r\n\
         Connection: close\r\n\
         Authorization: AWS4-HMAC-SHA256 Credential=dummy/20260101/eu-west-1/ssm/aws4_request\r\n\
         X-Amz-Target: AmazonSSM.GetParameters\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(request.as_bytes()).unwrap();
    let response = read_to_string(connection).unwrap();
    let (_, response_body) = response.split_once("\r\n\r\n").unwrap();
    let document: Value = serde_json::from_str(response_body).unwrap();
    document["Parameters"][0]["Value"].as_str().expect(&response).to_owned()
}

/// Returns the target of a log line: the first word, after the time, the level and any spans, that
/// is a module path followed by a colon.
fn target_of(line: &str) -> Option<&str> {
    let is_module_path = |word: &&str| {
        word.contains("::") && word.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c))
    };
    line.split_whitespace().filter_map(|word| word.strip_suffix(':')).find(is_module_path)
}

#[test]
fn the_log_has_calls_actions_and_guards_but_no_secret_value() {
    let mut sandbox = Sandbox::with_simulator();
    sandbox.set_env("RUST_LOG", "trace");
    sandbox.set_env("NEW_PASSWORD", MARKER);
    let replaced_value = parameter_value(&sandbox, "/legacy/api/db_password");
    let copied_value = parameter_value(&sandbox, "/legacy/api/db_url");
    let path = sandbox.home().join("debug.log");

    sandbox.run_successfully(&format!(
        "run --service prod/api --set DB_PASSWORD=env:NEW_PASSWORD \
         --rename /legacy/api/db_url=/prod/api/db_url --yes --until update --log-file {}",
        path.display()
    ));

    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let log = sandbox.read_file("debug.log");
    let is_aws_call = |line: &str| line.contains("duration_ms") && line.contains("request_id");
    assert!(log.lines().any(is_aws_call), "{log}");
    for expected in [env!("CARGO_PKG_VERSION"), "command=\"run\"", "action", "guard", "exit_code=0"]
    {
        assert!(log.contains(expected), "{expected} is missing from:\n{log}");
    }
    for line in log.lines() {
        assert!(target_of(line).is_some_and(|target| target.starts_with("changeover::")), "{line}");
    }
    for value in [MARKER, &replaced_value, &copied_value] {
        assert!(!log.contains(value), "{value} is in:\n{log}");
    }
}

#[test]
fn a_failure_is_logged_without_the_arguments() {
    let sandbox = Sandbox::new();
    let path = sandbox.home().join("debug.log");
    let log_flag = format!("--log-file {}", path.display());
    let command = format!("plan --service prod/api --set DB_PASSWORD={MARKER}");

    for args in [
        format!("{command} {log_flag}"),
        format!("demo {log_flag} -- {command}"),
        format!("demo -- {command} {log_flag}"),
    ] {
        sandbox.assert_run(&args, 2, "--set");
        let log = sandbox.read_file("debug.log");
        assert!(log.contains("kind=Input") && log.contains("exit_code=2"), "{args}:\n{log}");
        assert!(!log.contains(MARKER), "{args}:\n{log}");
        fs::remove_file(&path).unwrap();
    }
}

#[test]
fn a_log_file_that_cannot_be_opened_is_an_error() {
    let sandbox = Sandbox::new();
    let path = sandbox.home().join("missing-folder/debug.log");
    sandbox.assert_run(
        &format!("list --log-file {}", path.display()),
        1,
        "cannot open the log file",
    );
}
