//! The test fixture: a simulated account, a state folder and a virtual clock to run commands with.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_smithy_async::time::{SharedTimeSource, TimeSource};
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use clap::Parser;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::fault_injector::{Call, FaultInjector};
use crate::aws::{Bucket, Clock, offline_config};
use crate::cli::{Cli, Host, Interrupts, execute, unattended_demo_arguments};
use crate::context::Random;
use crate::domain::Operator;
use crate::machine::tests::operator;
use crate::report::{Console, GitHubActions};
use crate::sim::{Account, Drill, IncidentCounters, Scenario, Simulator};
use crate::store::{Approvals, LocalStore, S3Location, SharedStore};

/// A command that renames all three parameters of the service in [`World::small`].
pub const RENAME: &str = "run --cluster prod --service api --rename /old/=/new/ --soak 1s --yes";
/// A command that renames the same parameters, and also gives `/old/db` a new value.
pub const ROTATE: &str =
    "run --cluster prod --service api --rename /old/=/new/ --set DB=generate --soak 1s --yes";

/// An AWS operation that only the watch calls, once each time it polls a deployment in progress.
pub const WATCH_POLL: &str = "DescribeServiceDeployments";

/// The IAM action that the preflight uses to check permissions.
pub const SIMULATE_POLICY: &str = "iam:SimulatePrincipalPolicy";

/// A wall clock that starts at a fixed date and follows tokio's paused clock.
#[derive(Clone, Copy, Debug)]
struct VirtualTime {
    started: Instant,
    /// How far this clock is ahead of the simulated account's.
    skew: Duration,
}

impl TimeSource for VirtualTime {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(1_798_200_000) + self.started.elapsed() + self.skew
    }
}

/// One operator's machine, connected to a simulated AWS account.
pub struct World {
    /// Records the AWS calls and journal writes, and can make them fail.
    pub injector: FaultInjector,
    /// The environment that commands run in.
    pub host: Host,
    /// The state folder, which contains the local journals.
    pub folder: TempDir,
    /// If set, commands behave as they do in GitHub Actions.
    pub github_actions: Option<GitHubActions>,
    time: VirtualTime,
    /// A folder for plan files, value files and whatever hooks write.
    files: TempDir,
}

/// The parts of the account that a rollback must restore. Version numbers are left out, because
/// SSM cannot restore them.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    /// The value and metadata of each SSM parameter and Secrets Manager secret, by name.
    pub parameters: BTreeMap<String, Value>,
    /// The revisions that are not deregistered, as `family:number`.
    pub active_revisions: BTreeSet<String>,
    /// The revision of each deployment of the first service.
    pub deployed: Vec<String>,
    /// The revisions of the other services, and all rules and schedules.
    pub other_workloads: Value,
}

impl World {
    /// Creates an account with one service that deploys quickly, `prod/api`. It references
    /// `/old/db`, `/old/key` and `/old/url`.
    pub fn small() -> Self {
        Self::small_with(&json!({}), &json!({}))
    }

    /// Creates the account of [`World::small`], with overrides for the scenario and its service.
    pub fn small_with(account_overrides: &Value, service_overrides: &Value) -> Self {
        let mut api = json!({
            "cluster": "prod", "name": "api", "revision": 1, "desired": 2,
            "secrets": {"DB": "/old/db", "KEY": "arn:/old/key", "URL": "/old/url"},
        });
        let mut scenario = json!({
            "account": "123456789012", "region": "eu-west-1", "read_lag": 0.5,
            "timing": {"start": 0.6, "health_check": 0.3, "drain": 0.3, "stop": 0.3},
            "parameter_defaults": {"Tags": [{"Key": "team", "Value": "platform"}]},
        });
        crate::sim::merge(&mut api, service_overrides);
        crate::sim::merge(&mut scenario, account_overrides);
        let other_services = scenario["services"].as_array().cloned().unwrap_or_default();
        scenario["services"] = [api].into_iter().chain(other_services).collect();
        Self::from_scenario(&serde_json::from_value(scenario).unwrap())
    }

    /// Creates the account that `scenario` describes.
    pub fn from_scenario(scenario: &Scenario) -> Self {
        let time = VirtualTime { started: Instant::now(), skew: Duration::ZERO };
        let simulator = Simulator::new(scenario, SharedTimeSource::new(time)).unwrap();
        Self::connected_to(simulator, time, operator(), 7)
    }

    /// Creates another user's machine in the same account, with a clock that is `seconds_ahead`.
    pub fn colleague(&self, user: &str, seconds_ahead: u64) -> Self {
        let time = VirtualTime { skew: Duration::from_secs(seconds_ahead), ..self.time };
        let seed = user.bytes().map(u64::from).sum();
        let operator = Operator { user: user.into(), ..operator() };
        Self::connected_to(self.injector.simulator.clone(), time, operator, seed)
    }

    /// Keeps the journals in `s3://BUCKET/state` instead of the state folder.
    pub fn with_s3_state(mut self, bucket: &str) -> Self {
        let Host { simulator_config, clock, store, s3_location, cache, .. } = &mut self.host;
        *s3_location = Some(S3Location { bucket: bucket.into(), prefix: "state/".into() });
        let bucket = Bucket::new(simulator_config.clone().unwrap(), bucket, clock.clone());
        *store = Arc::new(SharedStore::new(bucket, "state/".into(), clock.clone(), cache.clone()));
        self
    }

    /// Forgets the approvals that are only in memory, as a new process does.
    pub fn restarted(mut self) -> Self {
        self.host.approvals = Approvals::in_folder(Some(self.folder.path().into()));
        self
    }

    /// Creates a machine with empty folders. `seed` determines the values that it generates.
    fn connected_to(
        simulator: Simulator,
        time: VirtualTime,
        operator: Operator,
        seed: u64,
    ) -> Self {
        let clock = Clock::new(SharedTimeSource::new(time));
        let folder = tempfile::tempdir().unwrap();
        let region = simulator.with_account(|account| account.resources.region.clone());
        let injector = FaultInjector::new(simulator, LocalStore::new(folder.path().into()));
        let connector = SharedHttpConnector::new(injector.clone());
        let http_client = http_client_fn(move |_, _| connector.clone());
        let host = Host {
            simulator_config: Some(offline_config(http_client, &region, &clock)),
            store: Arc::new(injector.clone()),
            clock,
            random: Random::new(StdRng::seed_from_u64(seed)),
            operator,
            ..Host::with_local_store(folder.path().into(), Interrupts::default())
        };
        let files = tempfile::tempdir().unwrap();
        Self { injector, host, folder, github_actions: None, time, files }
    }

    /// Runs a command line, which is given without the program's name.
    pub async fn run(&self, line: &str) -> RunOutput {
        self.run_args(shlex::split(line).unwrap(), Interrupts::default()).await
    }

    /// Runs a command that the test can interrupt through `interrupts`.
    pub async fn run_args(&self, args: Vec<String>, interrupts: Interrupts) -> RunOutput {
        self.run_on(&Host { interrupts, ..self.host.clone() }, args, &self.injector.killed).await
    }

    /// Runs a command on `host`, until it ends or `killed` is notified.
    pub async fn run_on(&self, host: &Host, args: Vec<String>, killed: &Notify) -> RunOutput {
        let cli = Cli::parse_from(["changeover".into()].into_iter().chain(args));
        let stdout = CapturedStream::default();
        let stderr = CapturedStream::default();
        let mut console = Console::piped(stdout.clone(), stderr.clone());
        console.github_actions.clone_from(&self.github_actions);
        let exit = tokio::select! {
            // A killed command prints nothing more, so that its output is the same in every run.
            biased;
            () = killed.notified() => None,
            exit = Box::pin(execute(host, &cli, &mut console)) => Some(exit as u8),
        };
        // An aborted task releases its journal's lock only when the runtime next polls it.
        sleep(Duration::from_millis(10)).await;
        RunOutput { exit, stdout: stdout.text(), stderr: stderr.text() }
    }

    /// Returns the arguments of `changeover demo DRILL --yes`, and writes the drill's plan file.
    pub fn demo_arguments(&self, drill: Option<&Drill>) -> Vec<String> {
        let plan = drill.and_then(|drill| drill.plan.as_deref()).unwrap_or_default();
        unattended_demo_arguments(drill, self.file("plan.toml", plan).as_ref())
    }

    /// Runs `line`, and kills it when it makes its `nth` call of `operation`.
    pub async fn kill_at(&self, line: &str, operation: &'static str, nth: usize) {
        let killed = self.injector.killed.clone();
        self.on_call(operation, nth, move |_| killed.notify_one());
        assert_eq!(self.run(line).await.exit, None, "{line} ended before it could be killed");
    }

    /// Runs `line` until AWS has applied its first `write`, and kills it before the reply arrives.
    pub async fn kill_after(&self, line: &str, write: &'static str) {
        self.injector.state().kill_after_write = Some(write);
        assert_eq!(self.run(line).await.exit, None, "{line} ended before it could be killed");
    }

    /// Runs `action` just before the `nth` call of `operation`, counting from now and from 1.
    pub fn on_call(
        &self,
        operation: &'static str,
        nth: usize,
        mut action: impl FnMut(&mut Account) + Send + 'static,
    ) {
        let mut count = 0;
        self.injector.state().before_call =
            Some(Box::new(move |call: &Call, account: &mut Account| {
                if call.operation == operation {
                    count += 1;
                    if count == nth {
                        action(account);
                    }
                }
            }));
    }

    /// Gives `access` the true state of the simulated account, to read or change.
    pub fn account<T>(&self, access: impl FnOnce(&mut Account) -> T) -> T {
        self.injector.simulator.with_account(access)
    }

    /// Writes a file outside the state folder, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.files.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// Returns the path of the folder that [`World::file`] writes to.
    pub fn files_folder(&self) -> String {
        self.files.path().display().to_string()
    }

    /// Returns the lines of a file in the folder that [`World::file`] writes to, if it exists.
    pub fn lines_of(&self, name: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.files.path().join(name)).unwrap_or_default();
        text.lines().map(String::from).collect()
    }

    /// Returns the container definitions of a service's primary deployment.
    pub fn containers(&self, service_index: usize) -> Value {
        self.account(|account| {
            let revision = &account.services[service_index].primary().revision;
            account.resources.revisions[revision].body["containerDefinitions"].clone()
        })
    }

    /// Advances the clock by `time` without simulating what happens meanwhile.
    pub async fn skip(&self, time: Duration) {
        self.account(|account| account.now += time.as_millis() as i64);
        sleep(time).await;
    }

    /// Makes an AWS call as someone else. It is not recorded, and it must succeed.
    pub fn call(&self, operation: &str, input: Value) -> Value {
        self.account(|account| account.call(operation, &input)).unwrap()
    }

    /// Makes IAM deny `action`.
    pub fn deny(&self, action: &str) {
        self.account(|account| account.denied.insert(action.into()));
    }

    /// Makes IAM deny `action`, and also the policy simulation that would warn the preflight.
    pub fn deny_without_warning(&self, action: &str) {
        self.deny(action);
        self.deny(SIMULATE_POLICY);
    }

    /// Removes every IAM denial.
    pub fn allow_all(&self) {
        self.account(|account| account.denied.clear());
    }

    /// Creates or overwrites a SecureString parameter as someone else.
    pub fn put(&self, name: &str, value: &str) {
        self.call(
            "PutParameter",
            json!({"Name": name, "Value": value, "Type": "SecureString", "Overwrite": true}),
        );
    }

    /// Returns the current value of a parameter or of `secretsmanager:NAME`, unless it is deleted.
    pub fn value(&self, name: &str) -> Option<String> {
        self.account(|account| {
            if let Some(name) = name.strip_prefix("secretsmanager:") {
                let secret = account.resources.secrets.get(name)?;
                if secret.deletion.is_some() {
                    return None;
                }
                return Some(secret.version(None, None)?.value.clone());
            }
            let parameter = account.resources.parameters.get(name.trim_start_matches('/'))?;
            parameter.values.last().cloned()
        })
    }

    /// Returns the name of every parameter. In trash names, the rotation's id is replaced by `ID`.
    pub fn parameter_names(&self) -> Vec<String> {
        let display_name = |key: &String| {
            let segments: Vec<_> = key.split('/').collect();
            match segments[..] {
                [prefix, "trash", _, number] => format!("/{prefix}/trash/ID/{number}"),
                _ => format!("/{key}"),
            }
        };
        self.account(|account| account.resources.parameters.keys().map(display_name).collect())
    }

    /// Returns the simulator's counts of harmful events. Throttling is left out: it is harmless,
    /// and likely because each process starts with a new rate limiter.
    pub fn incidents(&self) -> IncidentCounters {
        self.account(|account| IncidentCounters { throttled: 0, ..account.resources.counters })
    }

    /// Returns the current state of everything that a rollback must restore.
    pub fn snapshot(&self) -> Snapshot {
        self.account(|account| Snapshot::of_account(account))
    }

    /// Returns the operation of each AWS write that commands have sent, in order.
    pub fn aws_writes(&self) -> Vec<String> {
        let state = self.injector.state();
        let writes = state.calls.iter().filter(|call| call.is_write());
        writes.map(|call| call.operation.clone()).collect()
    }

    /// Returns the input of each call of `operation` that commands have sent, in order.
    pub fn inputs(&self, operation: &str) -> Vec<Value> {
        let state = self.injector.state();
        let calls = state.calls.iter().filter(|call| call.operation == operation);
        calls.map(|call| call.input.clone()).collect()
    }

    /// Returns the latest rotation's entry in `list --json`, or null if there is no rotation.
    pub async fn status(&self) -> Value {
        self.run("list --json").await.json()[0].clone()
    }

    /// Returns the id of the latest rotation.
    pub async fn id(&self) -> String {
        self.status().await["id"].as_str().unwrap().into()
    }

    /// Runs `command` with the latest rotation's id as its last argument.
    pub async fn on_latest(&self, command: &str) -> RunOutput {
        self.run(&format!("{command} {}", self.id().await)).await
    }

    /// Returns the contents of all files in the state folder, concatenated.
    pub fn journals(&self) -> String {
        std::fs::read_dir(self.folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_file())
            .map(|path| std::fs::read_to_string(path).unwrap())
            .collect()
    }
}

/// Puts the alarms of the first service in ALARM.
pub fn raise_alarm(account: &mut Account) {
    account.services[0].in_alarm_since = Some(account.now);
}

impl Snapshot {
    fn of_account(account: &Account) -> Self {
        let short_name = |arn: &String| arn.rsplit('/').next().unwrap().to_owned();
        let mut active_revisions = BTreeSet::new();
        for (arn, revision) in &account.resources.revisions {
            if revision.deregistered_at.is_none() {
                active_revisions.insert(short_name(arn));
            }
        }
        let mut revisions_by_service: Vec<Vec<String>> = Vec::new();
        for service in &account.services {
            let revisions = service.deployments.iter().map(|deployment| &deployment.revision);
            revisions_by_service.push(revisions.map(short_name).collect());
        }
        let deployed = revisions_by_service.remove(0);
        let triggers = &account.other_workloads;
        Self {
            parameters: describe_secrets(account),
            active_revisions,
            deployed,
            other_workloads: json!([revisions_by_service, triggers.rules, triggers.schedules]),
        }
    }

    /// Removes the trash entries from the snapshot, and returns their values.
    pub fn take_trash(&mut self) -> Vec<Value> {
        self.parameters
            .extract_if(.., |name, _| name.contains("changeover/trash/"))
            .map(|(_, entry)| entry["value"].clone())
            .collect()
    }
}

/// Returns the value and metadata of each secret. The keys are `/NAME` for a parameter,
/// `secretsmanager:NAME` for a secret, and `deleted:NAME` for one that is scheduled for deletion.
fn describe_secrets(account: &Account) -> BTreeMap<String, Value> {
    let mut descriptions = BTreeMap::new();
    for (key, parameter) in &account.resources.parameters {
        let labels: Vec<_> = parameter.labels.keys().collect();
        let description = json!({
            "value": parameter.values.last(),
            "settings": parameter.settings,
            "tags": without_value_age(&parameter.tags),
            "labels": labels,
        });
        descriptions.insert(format!("/{key}"), description);
    }
    for (name, secret) in &account.resources.secrets {
        let prefix = if secret.deletion.is_some() { "deleted" } else { "secretsmanager" };
        let description = json!({
            "value": secret.version(None, None).map(|version| &version.value),
            "arn": secret.arn,
            "settings": secret.settings,
            "tags": without_value_age(&secret.tags),
            "policy": secret.policy,
        });
        descriptions.insert(format!("{prefix}:{name}"), description);
    }
    descriptions
}

/// Leaves out the tag that a restored secret gains so that its value keeps its age.
fn without_value_age(tags: &BTreeMap<String, String>) -> BTreeMap<&String, &String> {
    tags.iter().filter(|(key, _)| *key != crate::domain::VALUE_CHANGED_TAG).collect()
}

/// The exit code and output of one command.
pub struct RunOutput {
    /// The exit code, or `None` if the command was killed.
    pub exit: Option<u8>,
    /// What the command wrote to standard output.
    pub stdout: String,
    /// What the command wrote to standard error.
    pub stderr: String,
}

impl RunOutput {
    /// Returns standard error followed by standard output.
    pub fn combined(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    /// Asserts that the command exited with `code`.
    #[track_caller]
    pub fn exits(self, code: u8) -> Self {
        assert_eq!(self.exit, Some(code), "\n{}", self.combined());
        self
    }

    /// Asserts that the output contains `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.combined().contains(words), "no {words:?} in:\n{}", self.combined());
        self
    }

    /// Parses standard output as one JSON document.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Parses standard output as one JSON event on each line.
    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Returns the exit code and both streams as one text, for snapshots.
    pub fn transcript(&self) -> String {
        format!(
            "exit: {}\n--- stderr\n{}--- stdout\n{}",
            self.exit.unwrap(),
            self.stderr,
            self.stdout
        )
    }
}

/// An output stream in memory. Its clones share one buffer.
#[derive(Clone, Default)]
struct CapturedStream(Arc<Mutex<Vec<u8>>>);

impl CapturedStream {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for CapturedStream {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
