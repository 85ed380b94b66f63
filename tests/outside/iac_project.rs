//! A copy of a Terraform or Pulumi project, with the simulated account that it deploys to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use crate::helpers::retry;
use crate::support::Simulator;

/// Every secret value in the projects starts with this.
const MARKER: &str = "marker-";

/// A project that deploys the service `prod/api`.
pub struct Project {
    pub simulator: Simulator,
    folder: PathBuf,
    /// The variables that the project's tool needs.
    environment: Vec<(&'static str, String)>,
}

/// Returns the value of a variable that `.ci/outside` sets.
pub fn setting(name: &str) -> String {
    env::var(name).expect("run this through .ci/outside")
}

impl Project {
    /// Starts an empty account, and copies the folder `tests/outside/TOOL/project`.
    pub fn new(tool: &str) -> Self {
        let simulator = Simulator::start("--empty --no-read-lag");
        let folder = simulator.home().join("project");
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/outside").join(tool);
        let copy = Command::new("cp").arg("-r").arg(source.join("project")).arg(&folder).status();
        assert!(copy.unwrap().success());
        let binary_folder = Path::new(env!("CARGO_BIN_EXE_changeover")).parent().unwrap();
        let path = [
            binary_folder.display().to_string(),
            source.join("plugin").display().to_string(),
            setting("IAC_PATH"),
            "/usr/bin:/bin".into(),
        ];
        Self { simulator, folder, environment: vec![("PATH", path.join(":"))] }
    }

    /// Sets a variable for all later commands.
    pub fn set_env(&mut self, name: &'static str, value: impl Into<String>) {
        self.environment.push((name, value.into()));
    }

    /// Runs a shell command in the project's folder.
    pub fn shell(&self, command_line: &str) -> Output {
        let mut command = Command::new("sh");
        command.args(["-c", command_line]).current_dir(&self.folder).env_clear();
        command.envs(self.simulator.environment()).envs(self.environment.clone());
        command.output().unwrap()
    }

    /// Runs a shell command, asserts its exit code, and returns its standard output.
    #[track_caller]
    pub fn expect(&self, code: i32, command_line: &str) -> String {
        let output = self.shell(command_line);
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(code), "{command_line}\n{stdout}{stderr}");
        if command_line.starts_with("changeover") {
            assert!(!format!("{stdout}{stderr}").contains(MARKER), "{command_line} shows a value");
        }
        stdout
    }

    /// Runs a shell command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, command_line: &str) -> String {
        self.expect(0, command_line)
    }

    /// Runs a shell command that must succeed, and parses its standard output.
    #[track_caller]
    pub fn json(&self, command_line: &str) -> Value {
        serde_json::from_str(&self.run(command_line)).unwrap()
    }

    /// Replaces the only occurrence of `old` in a file of the project.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let path = self.folder.join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert_eq!(text.matches(old).count(), 1, "{old} in {file}");
        fs::write(path, text.replace(old, new)).unwrap();
    }

    /// Writes a file in the project's folder.
    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.join(file), text).unwrap();
    }

    /// Checks `plan.json`, and asserts the kinds of its blocking findings, and the exit code.
    #[track_caller]
    pub fn assert_check_finds(&self, expected: &[&str]) {
        let code = if expected.is_empty() { 0 } else { 3 };
        let output = self.expect(code, "changeover check-plan plan.json --json");
        let check: Value = serde_json::from_str(&output).unwrap();
        let blocking =
            check["findings"].as_array().unwrap().iter().filter(|it| it["blocking"] == true);
        let mut kinds = BTreeSet::new();
        for finding in blocking {
            assert_eq!(finding["affected"], json!(["prod/api"]), "{finding}");
            kinds.insert(finding["kind"].as_str().unwrap());
        }
        assert_eq!(kinds, expected.iter().copied().collect(), "{output}");
    }

    /// Returns ECS's description of the service.
    pub fn service(&self) -> Value {
        let input = json!({"cluster": "prod", "services": ["api"]});
        self.simulator.call("DescribeServices", &input)["services"][0].take()
    }

    /// Waits until the service has one deployment, which is complete.
    pub fn wait_until_stable(&self) {
        retry(|| {
            let deployments = self.service()["deployments"].take();
            let is_stable =
                deployments[0]["rolloutState"] == "COMPLETED" && deployments[1].is_null();
            is_stable.then_some(())
        });
    }

    /// Returns the service's tasks that have the desired status `status`.
    fn tasks(&self, status: &str) -> Vec<Value> {
        let input = json!({"cluster": "prod", "serviceName": "api", "desiredStatus": status});
        let arns = self.simulator.call("ListTasks", &input)["taskArns"].take();
        if arns == json!([]) {
            return Vec::new();
        }
        let mut reply =
            self.simulator.call("DescribeTasks", &json!({"cluster": "prod", "tasks": arns}));
        serde_json::from_value(reply["tasks"].take()).unwrap()
    }

    /// Returns the number of the service's tasks that could not start.
    pub fn failed_tasks(&self) -> usize {
        self.tasks("STOPPED").iter().filter(|task| task["stopCode"] == "TaskFailedToStart").count()
    }

    /// Returns the number of deployments that have started a task, after the service's first one.
    pub fn later_deployments(&self) -> usize {
        let tasks = [self.tasks("RUNNING"), self.tasks("STOPPED")].concat();
        let deployments: BTreeSet<_> =
            tasks.iter().map(|task| task["startedBy"].to_string()).collect();
        deployments.len() - 1
    }

    /// Returns whether a revision such as `api:1` is ACTIVE.
    pub fn is_active(&self, revision: &str) -> bool {
        let input = json!({"taskDefinition": revision});
        self.simulator.call("DescribeTaskDefinition", &input)["taskDefinition"]["status"]
            == "ACTIVE"
    }

    /// Returns the value of a parameter or of `secretsmanager:NAME`, if it exists.
    pub fn value(&self, name: &str) -> Option<String> {
        let value = match name.strip_prefix("secretsmanager:") {
            Some(id) => {
                self.simulator.try_call("GetSecretValue", &json!({"SecretId": id}))["SecretString"]
                    .take()
            }
            None => {
                let input = json!({"Name": name, "WithDecryption": true});
                self.simulator.try_call("GetParameter", &input)["Parameter"]["Value"].take()
            }
        };
        value.as_str().map(String::from)
    }

    /// Calls `work` while the service keeps scaling between 2 and 4 tasks.
    pub fn with_autoscaling<T>(&self, work: impl FnOnce() -> T) -> T {
        /// Stops the scaling when it is dropped, so also when `work` panics.
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let is_over = AtomicBool::new(false);
        let scale_to = |count: usize| {
            let input = json!({"cluster": "prod", "service": "api", "desiredCount": count});
            self.simulator.call("UpdateService", &input);
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                // A task reads its secrets some seconds after it is launched.
                for count in [3, 3, 4, 4, 4, 4, 4, 2, 2, 2, 2, 2].into_iter().cycle() {
                    if is_over.load(Ordering::Relaxed) {
                        return scale_to(2);
                    }
                    scale_to(count);
                    thread::sleep(Duration::from_secs(2));
                }
            });
            let _stop = Stop(&is_over);
            work()
        })
    }

    /// Asserts that no value from the project's code is in a journal or in a handoff's files.
    pub fn assert_no_value_is_stored(&self) {
        let found = self.shell(&format!("grep -rl {MARKER} \"$HOME/.local/state\" changeover_*"));
        assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    }
}
