//! A simulated service that uses a real database, and a client that acts as its tasks.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::server::{ADMIN_PASSWORD, Login, Server, setting};
use crate::helpers::create_steady_service;
use crate::support::Simulator;

/// The first password. A rollback has to send it to the server, so it needs quoting everywhere.
const FIRST_PASSWORD: &str = r#"Marker-1st'\"@/:%"#;
const URL_SUFFIX: &str = "@db.test/orders?sslmode=require&options=a%20b";

/// How the service gets its login.
#[derive(Clone, Copy)]
pub enum Format {
    /// The password is a secret, and the user name starts in plain text.
    Variables,
    Url,
    /// Two variables read two keys of a JSON secret.
    JsonKeys,
    /// One variable reads a whole JSON secret.
    Json,
}

/// The service `prod/orders`, its database, and the plan that rotates its login.
pub struct Deployment {
    pub server: Server,
    /// The name of the database, with which the names of its users start.
    pub database: &'static str,
    pub users: Vec<String>,
    pub simulator: Simulator,
    format: Format,
    /// Everything that the commands have printed.
    printed: RefCell<String>,
}

impl Deployment {
    /// Creates the service, and the first of `user_count` users. Their names need quoting.
    pub fn create(
        server: Server,
        database: &'static str,
        user_count: usize,
        format: Format,
    ) -> Self {
        let names = ["a'\"`;", "b`\"'-"].into_iter().take(user_count);
        let users: Vec<_> = names.map(|name| format!("{database} {name}")).collect();
        let first = Login { user: users[0].clone(), password: FIRST_PASSWORD.into() };
        let admin = server.create(database, &first);
        let simulator = Simulator::start("--empty");
        let admin = json!({"username": admin.user, "password": admin.password}).to_string();
        simulator.call("CreateSecret", &json!({"Name": "orders/admin", "SecretString": admin}));
        create_service(&simulator, format, &first);
        let deployment =
            Self { server, database, users, simulator, format, printed: RefCell::default() };
        deployment.write_plan(json!({}));
        deployment
    }

    /// Writes the plan, with `overrides` for the rotator's settings. A null removes a setting.
    pub fn write_plan(&self, overrides: Value) {
        let mut rotator = json!({
            "type": self.server.type_name(),
            "host": "127.0.0.1",
            "port": self.server.port(),
            "ca_file": setting("DATABASE_CA_FILE"),
            "tls_server_name": "db.test",
            "database": self.database,
            "admin": "secretsmanager:orders/admin",
            "users": self.users,
        });
        let variables = match self.format {
            Format::Variables | Format::JsonKeys => {
                json!({"username": "DB_USER", "password": "DB_PASSWORD"})
            }
            Format::Url => json!({"url": "DB_URL"}),
            Format::Json => json!({"json": "DB_JSON"}),
        };
        let settings = rotator.as_object_mut().unwrap();
        for more in [variables, overrides] {
            settings.extend(more.as_object().unwrap().clone());
        }
        settings.retain(|_, value| !value.is_null());
        let plan = json!({
            "services": ["prod/orders"],
            "watch": {"soak": "2s"},
            "rotators": {"orders": rotator},
        });
        fs::write(self.simulator.home().join("plan.toml"), toml::to_string(&plan).unwrap())
            .unwrap();
    }

    /// Returns a command that runs changeover with `--json`, in the folder that has `plan.toml`.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.simulator.changeover(&format!("{args} --json --log-file debug.log"));
        command.current_dir(self.simulator.home());
        command
    }

    /// Runs a command, asserts its exit code, and returns the last JSON document that it printed.
    #[track_caller]
    pub fn run(&self, expected_code: i32, args: &str) -> Value {
        let output = self.command(args).output().unwrap();
        self.check_exit(expected_code, &output);
        let documents = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        documents.last().unwrap().unwrap()
    }

    /// Asserts the exit code of a command, and remembers its output.
    #[track_caller]
    pub fn check_exit(&self, expected_code: i32, output: &Output) {
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert_eq!(output.status.code(), Some(expected_code), "{stdout}");
        self.printed.borrow_mut().push_str(&stdout);
    }

    /// Returns the result of the rotator's preflight check, which must fail.
    #[track_caller]
    pub fn failed_check(&self) -> Value {
        let plan = self.run(3, "plan plan.toml");
        let checks = plan["preflight"].as_array().unwrap();
        checks.iter().find(|check| check["name"] == "rotators").unwrap().clone()
    }

    /// Creates the second user, if there is to be one, with the SQL that the preflight prints.
    pub fn create_second_user(&self) {
        if self.users.len() > 1 {
            let check = self.failed_check();
            let (_, sql) =
                check["fix"].as_str().unwrap().split_once('\n').expect("no SQL is shown");
            self.server.run(self.database, sql);
            if self.server == Server::Postgres {
                let user = self.server.quote(&self.users[1]);
                let admin = format!("{}_admin", self.database);
                self.server
                    .run(self.database, &format!("GRANT {user} TO {admin} WITH ADMIN OPTION"));
            }
        }
    }

    /// Returns the login that a new task would get.
    pub fn current_login(&self) -> Login {
        let input = json!({"cluster": "prod", "services": ["orders"]});
        let service = &self.simulator.call("DescribeServices", &input)["services"][0];
        login_of(&self.simulator, &service["taskDefinition"])
    }

    pub fn accepts(&self, login: &Login) -> bool {
        self.server.use_database(self.database, login).is_ok()
    }

    /// Runs `work` while a client keeps logging in as each running task does. Asserts that it is
    /// never refused, and that no password is in a log, a journal or the output. Returns how many
    /// logins the tasks had.
    pub fn with_client(&self, work: impl FnOnce()) -> usize {
        let stop = AtomicBool::new(false);
        let (simulator, server, database) = (&self.simulator, self.server, self.database);
        let logins = thread::scope(|scope| {
            let client = scope.spawn(|| keep_logging_in(simulator, server, database, &stop));
            let result = catch_unwind(AssertUnwindSafe(work));
            stop.store(true, Ordering::Relaxed);
            result.unwrap_or_else(|panic| resume_unwind(panic));
            client.join().unwrap()
        });

        let server_log = server.log();
        assert!(server_log.contains("ALTER "), "the server does not log statements");
        let written = text_of_files(simulator.home());
        assert!(written.contains("database write"), "the debug log was not searched");
        let passwords = logins.iter().map(|login| login.password.as_str());
        // The part of the first password that is not changed by quoting.
        for marker in passwords.chain([ADMIN_PASSWORD, "Marker-1st"]) {
            assert!(!server_log.contains(marker), "{marker} is in the server's log");
            assert!(!written.contains(marker), "{marker} is in a journal or in the debug log");
            assert!(!self.printed.borrow().contains(marker), "{marker} was printed");
        }
        logins.len()
    }
}

fn text_of_files(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| text_of_files(&entry.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).into(),
    }
}

fn create_service(simulator: &Simulator, format: Format, login: &Login) {
    let parameter = |variable: &str, value: &str| {
        let name = format!("/prod/orders/{}", variable.to_lowercase());
        simulator
            .call("PutParameter", &json!({"Name": name, "Value": value, "Type": "SecureString"}));
        json!({"name": variable, "valueFrom": name})
    };
    let secret = json!({"port": 5432, "username": login.user, "password": login.password});
    let input = json!({"Name": "orders/app", "SecretString": secret.to_string()});
    let arn = simulator.call("CreateSecret", &input)["ARN"].as_str().unwrap().to_owned();
    let mut environment = Vec::new();
    let secrets = match format {
        Format::Variables => {
            environment.push(json!({"name": "DB_USER", "value": login.user}));
            vec![parameter("DB_PASSWORD", &login.password)]
        }
        Format::Url => {
            let [user, password] =
                [&login.user, &login.password].map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
            vec![parameter("DB_URL", &format!("sql://{user}:{password}{URL_SUFFIX}"))]
        }
        Format::JsonKeys => vec![
            json!({"name": "DB_USER", "valueFrom": format!("{arn}:username::")}),
            json!({"name": "DB_PASSWORD", "valueFrom": format!("{arn}:password::")}),
        ],
        Format::Json => vec![json!({"name": "DB_JSON", "valueFrom": arn})],
    };
    let container = json!({
        "name": "orders",
        "image": "orders:1",
        "healthCheck": {"command": ["CMD", "true"]},
        "secrets": secrets,
        "environment": environment,
    });
    let definition =
        json!({"family": "orders", "executionRoleArn": "run", "containerDefinitions": [container]});
    create_steady_service(simulator, &definition);
}

/// Returns what a task gets for a reference to a parameter, a secret, or a key of a secret.
fn read_reference(simulator: &Simulator, reference: &str) -> String {
    if !reference.contains(":secretsmanager:") {
        let input = json!({"Name": reference, "WithDecryption": true});
        return simulator.call("GetParameter", &input)["Parameter"]["Value"]
            .as_str()
            .unwrap()
            .into();
    }
    let fields: Vec<_> = reference.split(':').collect();
    let secret = simulator.call("GetSecretValue", &json!({"SecretId": fields[..7].join(":")}));
    let text = secret["SecretString"].as_str().unwrap();
    match fields.get(7) {
        Some(key) => serde_json::from_str::<Value>(text).unwrap()[key].as_str().unwrap().into(),
        None => text.into(),
    }
}

/// Returns the login that a task of `revision` gets if it starts now.
fn login_of(simulator: &Simulator, revision: &Value) -> Login {
    let reply = simulator.call("DescribeTaskDefinition", &json!({"taskDefinition": revision}));
    let container = &reply["taskDefinition"]["containerDefinitions"][0];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let list = |key| container[key].as_array().into_iter().flatten();
    let plain = list("environment").map(|it| (text(&it["name"]), text(&it["value"])));
    let secrets = list("secrets")
        .map(|it| (text(&it["name"]), read_reference(simulator, &text(&it["valueFrom"]))));
    let variables: BTreeMap<_, _> = plain.chain(secrets).collect();

    if let Some(url) = variables.get("DB_URL") {
        let user_info = url.strip_prefix("sql://").unwrap().strip_suffix(URL_SUFFIX).unwrap();
        let (user, password) = user_info.split_once(':').unwrap();
        let decode = |part| percent_decode_str(part).decode_utf8().unwrap().into();
        Login { user: decode(user), password: decode(password) }
    } else if let Some(json) = variables.get("DB_JSON") {
        let json: Value = serde_json::from_str(json).unwrap();
        assert_eq!(json["port"], 5432);
        Login { user: text(&json["username"]), password: text(&json["password"]) }
    } else {
        Login { user: variables["DB_USER"].clone(), password: variables["DB_PASSWORD"].clone() }
    }
}

/// Returns the revision of each task that has started and has not stopped, by the task's ARN.
fn live_tasks(simulator: &Simulator) -> BTreeMap<String, Value> {
    let mut tasks = BTreeMap::new();
    for desired in ["RUNNING", "STOPPED"] {
        let arns =
            simulator.call("ListTasks", &json!({"cluster": "prod", "desiredStatus": desired}));
        if arns["taskArns"] == json!([]) {
            continue;
        }
        let reply =
            simulator.call("DescribeTasks", &json!({"cluster": "prod", "tasks": arns["taskArns"]}));
        for task in reply["tasks"].as_array().unwrap() {
            if !task["startedAt"].is_null() && task["lastStatus"] != "STOPPED" {
                tasks.insert(task["taskArn"].to_string(), task["taskDefinitionArn"].clone());
            }
        }
    }
    tasks
}

/// Uses the database with the login that each live task was started with, again and again, until
/// `stop` is set. Returns those logins.
fn keep_logging_in(
    simulator: &Simulator,
    server: Server,
    database: &str,
    stop: &AtomicBool,
) -> BTreeSet<Login> {
    let mut by_task = BTreeMap::new();
    while !stop.load(Ordering::Relaxed) {
        let mut in_use = BTreeMap::new();
        for (task, revision) in live_tasks(simulator) {
            let login =
                by_task.entry(task.clone()).or_insert_with(|| login_of(simulator, &revision));
            in_use.insert(login.clone(), task);
        }
        for (login, task) in in_use {
            if let Err(error) = server.use_database(database, &login) {
                assert!(!live_tasks(simulator).contains_key(&task), "a task was refused: {error}");
            }
        }
        thread::sleep(Duration::from_millis(400));
    }
    by_task.into_values().collect()
}
