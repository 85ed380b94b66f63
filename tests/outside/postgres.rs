//! Runs the PostgreSQL example from `docs/hooks.md` against a real PostgreSQL server.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, thread};

use serde_json::{Value, json};

use crate::helpers::{create_steady_service, last_json_line};
use crate::support::Simulator;

const EXAMPLE: &str = "assets/examples/postgres";
const INITIAL_PASSWORD: &str = "the-first";

/// The database credentials that a task definition provides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Credentials {
    user: String,
    password: String,
}

impl Credentials {
    /// Returns whether PostgreSQL accepts these credentials, and gives them the role `orders`.
    fn can_log_in(&self) -> bool {
        let mut psql = Command::new("psql");
        psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "--no-password"]);
        psql.args(["--command", "SELECT current_user"]);
        psql.env("PGUSER", &self.user).env("PGPASSWORD", &self.password);
        psql.output().unwrap().stdout == b"orders\n"
    }
}

/// Returns the credentials in the two parameters that the task definition `revision` references.
fn credentials_of(simulator: &Simulator, revision: &Value) -> Credentials {
    let response = simulator.call("DescribeTaskDefinition", &json!({"taskDefinition": revision}));
    let secrets = &response["taskDefinition"]["containerDefinitions"][0]["secrets"];
    let value_of = |secret: &Value| {
        let input = json!({"Name": secret["valueFrom"], "WithDecryption": true});
        simulator.call("GetParameter", &input)["Parameter"]["Value"].as_str().unwrap().to_owned()
    };
    Credentials { user: value_of(&secrets[0]), password: value_of(&secrets[1]) }
}

/// Returns the credentials of every deployment that may have tasks, with the current one first.
fn credentials_in_use(simulator: &Simulator) -> Vec<Credentials> {
    let input = json!({"cluster": "prod", "services": ["orders"]});
    let response = simulator.call("DescribeServices", &input);
    let deployments = response["services"][0]["deployments"].as_array().unwrap();
    let revisions = deployments.iter().map(|deployment| &deployment["taskDefinition"]);
    revisions.map(|revision| credentials_of(simulator, revision)).collect()
}

/// Returns the credentials of the service's current deployment.
fn current_credentials(simulator: &Simulator) -> Credentials {
    credentials_in_use(simulator).remove(0)
}

/// Creates the example's roles in PostgreSQL, and sets the first user's password.
fn create_database_roles() {
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1"]);
    psql.args(["--file", &format!("{EXAMPLE}/setup.sql")]);
    psql.args(["--command", &format!("ALTER ROLE orders_a PASSWORD '{INITIAL_PASSWORD}'")]);
    assert!(psql.status().unwrap().success());
}

/// Creates the service `prod/orders` and its parameters, and waits for its first deployment.
fn create_service(simulator: &Simulator) {
    let mut secrets = Vec::new();
    for (variable, value) in [("DB_USER", "orders_a"), ("DB_PASSWORD", INITIAL_PASSWORD)] {
        let name = format!("/prod/orders/{}", variable.to_lowercase());
        let parameter = json!({"Name": name, "Value": value, "Type": "SecureString"});
        simulator.call("PutParameter", &parameter);
        secrets.push(json!({"name": variable, "valueFrom": name}));
    }
    let task_definition = json!({
        "family": "orders",
        "executionRoleArn": "run",
        "containerDefinitions": [{
            "name": "orders",
            "image": "orders:1",
            "healthCheck": {"command": ["CMD", "true"]},
            "secrets": secrets,
        }],
    });
    create_steady_service(simulator, &task_definition);
}

/// Runs changeover with access to PostgreSQL, asserts that it succeeds without printing the
/// initial password, and returns the rotation's ID.
fn run_changeover(simulator: &Simulator, args: &str) -> String {
    let psql_environment = env::vars().filter(|(name, _)| name.starts_with("PG") || name == "PATH");
    let mut command = simulator.changeover(&format!("{args} --yes --json --soak 2s"));
    let output = command.envs(psql_environment).output().unwrap();

    let events = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{events}");
    assert!(!events.contains(INITIAL_PASSWORD), "{events}");
    last_json_line(&output)["id"].as_str().unwrap().to_owned()
}

/// Acts as the service's tasks: logs in with all credentials that are in use, again and again,
/// until `stop` is set. Returns the credentials that it used.
fn keep_logging_in(simulator: &Simulator, stop: &AtomicBool) -> BTreeSet<Credentials> {
    let mut used = BTreeSet::new();
    while !stop.load(Ordering::Relaxed) {
        for credentials in credentials_in_use(simulator) {
            assert!(credentials.can_log_in(), "{} could not log in", credentials.user);
            used.insert(credentials);
        }
        thread::sleep(Duration::from_millis(200));
    }
    used
}

/// Runs two rotations and rolls back the second, and checks which passwords are revoked.
fn rotate_twice_and_roll_back(simulator: &Simulator) {
    let rotate = format!("run {EXAMPLE}/plan.toml --delete-old");
    let first = current_credentials(simulator);

    run_changeover(simulator, &rotate);
    let second = current_credentials(simulator);
    assert_eq!(second.user, "orders_b");
    assert!(!first.can_log_in(), "the old password should be revoked");

    let id = run_changeover(simulator, &format!("{rotate} --again"));
    let third = current_credentials(simulator);
    assert_eq!(third.user, "orders_a");
    assert!(!second.can_log_in());
    assert!(!first.can_log_in());

    run_changeover(simulator, &format!("rollback {id}"));
    assert!(credentials_in_use(simulator) == [second]);
    assert!(!third.can_log_in(), "the rollback should revoke the new password");
}

#[test]
fn a_client_can_always_log_in_during_two_rotations_and_a_rollback() {
    assert!(env::var_os("PGPORT").is_some(), "run this through .ci/outside");
    let simulator = Simulator::start("--empty");
    create_database_roles();
    create_service(&simulator);

    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let client = scope.spawn(|| keep_logging_in(&simulator, &stop));
        // The rotations have their own thread, so that the client is stopped even if they panic.
        let rotation_result = scope.spawn(|| rotate_twice_and_roll_back(&simulator)).join();
        stop.store(true, Ordering::Relaxed);
        assert!(rotation_result.is_ok());
        let used_credentials = client.join().unwrap();
        assert_eq!(used_credentials.len(), 3);
    });
}
