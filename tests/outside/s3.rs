//! Tests in which several operators share a state store in moto's S3. The services are in the
//! simulator.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::helpers::{assert_exit, last_json_line};
use crate::moto;
use crate::support::Simulator;

const RUN: &str = "run --service prod/api --set DB_PASSWORD=generate --soak 1s --yes";

/// Operators who share an account and a bucket, but each have their own home folder.
struct Team {
    simulator: Simulator,
    bucket: &'static str,
    homes: TempDir,
}

impl Team {
    /// Creates `bucket`, which no other test may use, and starts a simulator.
    fn new(bucket: &'static str) -> Self {
        moto::create_bucket(bucket);
        Self { simulator: Simulator::start(""), bucket, homes: tempfile::tempdir().unwrap() }
    }

    /// Returns a command that runs changeover as `user`, with `--json` and the shared store.
    fn command(&self, user: &str, args: &str) -> Command {
        let args = format!("{args} --json --state s3://{}/team", self.bucket);
        let mut command = self.simulator.changeover(&args);
        command.env("AWS_ENDPOINT_URL_S3", moto::s3_endpoint());
        command.env("HOME", self.homes.path().join(user));
        command.env("USER", user);
        command.env("PATH", "/usr/bin:/bin");
        command
    }

    /// Runs changeover as `user`, asserts its exit code, and returns its last line of output.
    #[track_caller]
    fn assert_run(&self, user: &str, args: &str, expected_code: i32) -> Value {
        assert_exit(expected_code, &mut self.command(user, args))
    }

    /// Runs a command as two users at once, and asserts that one succeeds and the other is refused.
    /// Returns the summary of the refusal.
    fn race(&self, args: &str) -> String {
        let mut outputs = thread::scope(|scope| {
            let threads = ["ann", "bob"]
                .map(|user| scope.spawn(move || self.command(user, args).output().unwrap()));
            threads.map(|thread| thread.join().unwrap())
        });
        outputs.sort_by_key(|output| output.status.code());
        let [winner, loser] = &outputs;
        assert_eq!(winner.status.code(), Some(0), "{outputs:?}");
        assert_eq!(loser.status.code(), Some(3), "{outputs:?}");
        last_json_line(loser)["error"]["summary"].as_str().unwrap().to_owned()
    }

    /// Returns how many times the whole team has called `operation`.
    fn call_count(&self, operation: &str) -> usize {
        self.simulator.recorded_calls().iter().filter(|call| call.operation == operation).count()
    }
}

#[test]
fn when_two_operators_resume_a_rotation_at_once_one_is_refused() {
    let team = Team::new("one-rotation");
    team.assert_run("carol", &format!("{RUN} --until create"), 0);

    let refusal = team.race("resume --yes");
    assert!(refusal.contains("is locked by"), "{refusal}");
    assert_eq!(team.call_count("RegisterTaskDefinition"), 1);
    assert_eq!(team.call_count("UpdateService"), 1);
    assert_eq!(team.assert_run("carol", "status", 0)["state"], "awaiting-deletion");
}

#[test]
fn when_two_operators_start_a_rotation_of_one_service_at_once_one_is_refused() {
    let team = Team::new("one-service");
    let refusal = team.race(RUN);
    assert!(refusal.contains("prod/api"), "{refusal}");
    assert_eq!(team.call_count("RegisterTaskDefinition"), 1);
    assert_eq!(team.assert_run("carol", "list", 0).as_array().unwrap().len(), 1);

    // A throttled PutParameter is retried, so check the parameters instead of counting the calls.
    let names = ["/legacy/api/db_password-v2", "/legacy/api/db_password-v3"];
    let response = team.simulator.call("GetParameters", &json!({"Names": names}));
    assert_eq!(response["Parameters"][0]["Version"], 1);
    assert_eq!(response["InvalidParameters"], json!([names[1]]));
}

#[test]
fn another_operator_can_finish_a_rotation_whose_process_was_killed() {
    let team = Team::new("takeover");
    let mut process = team.command("ann", &format!("{RUN} --check true")).spawn().unwrap();
    let mut events = BufReader::new(process.stdout.take().unwrap()).lines();
    assert!(events.any(|event| event.unwrap().contains(r#""event":"watch""#)));
    process.kill().unwrap();
    process.wait().unwrap();

    let refusal = team.assert_run("bob", "resume --yes --approve-commands", 3);
    assert!(refusal.to_string().contains("locked by ann@"), "{refusal}");
    // This waits until Ann's lease has expired.
    let status = team.command("bob", "status --follow").output().unwrap();
    assert_eq!(last_json_line(&status)["state"], "paused");

    // Bob has not approved Ann's check command yet.
    let refusal = team.assert_run("bob", "resume --yes", 3);
    assert!(refusal.to_string().contains("check: true"), "{refusal}");
    let end = team.assert_run("bob", "resume --yes --delete-old --approve-commands", 0);
    assert_eq!(end["state"], "done", "{end}");
    assert_eq!(team.call_count("UpdateService"), 1);
}
