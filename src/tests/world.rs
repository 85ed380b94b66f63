//! An account, a state folder and a clock, against which commands run.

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
use crate::cli::{Cli, Host, Interrupts, execute};
use crate::context::Random;
use crate::domain::Operator;
use crate::machine::tests::operator;
use crate::report::{Console, GitHubActions};
use crate::sim::{Account, IncidentCounters, Scenario, Simulator};
use crate::store::{Approvals, LocalStore, S3Location, SharedStore};

/// Renames all three parameters of the small account's `api`.
pub const RENAME: &str = "run --cluster prod --service api --rename /old/=/new/ --soak 1s --yes";
/// Renames them too, but `/old/db` also gets a new value.
pub const ROTATE: &str =
    "run --cluster prod --service api --rename /old/=/new/ --set DB=generate --soak 1s --yes";

/// A call that only the watch makes: once in each look at a deployment in progress.
pub const LOOK: &str = "DescribeServiceDeployments";

pub const SIMULATE: &str = "iam:SimulatePrincipalPolicy";

/// Its start, and how far it is ahead.
#[derive(Clone, Copy, Debug)]
struct VirtualTime(Instant, Duration);

impl TimeSource for VirtualTime {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(1_798_200_000) + self.0.elapsed() + self.1
    }
}

pub struct World {
    pub tap: FaultInjector,
    pub host: Host,
    pub folder: TempDir,
    pub actions: Option<GitHubActions>,
    time: VirtualTime,
    files: TempDir,
}

/// What must be the same after a rollback. Versions are not in it: SSM cannot bring them back.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub parameters: BTreeMap<String, Value>,
    pub active_revisions: BTreeSet<String>,
    pub deployed: Vec<String>,
    /// The other services' revisions, and the rules and schedules whole.
    pub others: Value,
}

impl World {
    /// One quick service, `prod/api`, with a variable each for `/old/db`, `/old/key` and `/old/url`.
    pub fn small() -> Self {
        Self::small_with(&json!({}), &json!({}))
    }

    pub fn small_with(account: &Value, service: &Value) -> Self {
        let mut api = json!({
            "cluster": "prod", "name": "api", "revision": 1, "desired": 2,
            "secrets": {"DB": "/old/db", "KEY": "arn:/old/key", "URL": "/old/url"},
        });
        let mut scenario = json!({
            "account": "123456789012", "region": "eu-west-1", "read_lag": 0.5,
            "timing": {"start": 0.6, "health_check": 0.3, "drain": 0.3, "stop": 0.3},
            "parameter_defaults": {"Tags": [{"Key": "team", "Value": "platform"}]},
        });
        crate::sim::merge(&mut api, service);
        crate::sim::merge(&mut scenario, account);
        let others = scenario["services"].as_array().cloned().unwrap_or_default();
        scenario["services"] = [api].into_iter().chain(others).collect();
        Self::of(&serde_json::from_value(scenario).unwrap())
    }

    pub fn of(scenario: &Scenario) -> Self {
        let time = VirtualTime(Instant::now(), Duration::ZERO);
        Self::around(
            Simulator::new(scenario, SharedTimeSource::new(time)).unwrap(),
            time,
            operator(),
            7,
        )
    }

    /// Another machine, whose clock is `ahead` by some seconds, in the same account.
    pub fn colleague(&self, user: &str, ahead: u64) -> Self {
        let (time, seed) = (
            VirtualTime(self.time.0, Duration::from_secs(ahead)),
            user.bytes().map(u64::from).sum(),
        );
        Self::around(
            self.tap.simulator.clone(),
            time,
            Operator { user: user.into(), ..operator() },
            seed,
        )
    }

    /// With its journals in `s3://BUCKET/state`.
    pub fn sharing(mut self, bucket: &str) -> Self {
        let Host { simulator_config, clock, store, s3_location, .. } = &mut self.host;
        *s3_location = Some(S3Location { bucket: bucket.into(), prefix: "state/".into() });
        let bucket = Bucket::new(simulator_config.clone().unwrap(), bucket, clock.clone());
        *store = Arc::new(SharedStore::new(bucket, "state/".into(), clock.clone()));
        self
    }

    /// It remembers only what is on its disk.
    pub fn afresh(mut self) -> Self {
        self.host.approvals = Approvals::in_folder(Some(self.folder.path().into()));
        self
    }

    fn around(simulator: Simulator, time: VirtualTime, operator: Operator, seed: u64) -> Self {
        let (clock, folder) = (Clock(SharedTimeSource::new(time)), tempfile::tempdir().unwrap());
        let region = simulator.with_account(|account| account.resources.region.clone());
        let tap = FaultInjector {
            simulator,
            store: LocalStore::new(folder.path().into()),
            killed: Arc::default(),
            wiring: Arc::default(),
        };
        let connector = SharedHttpConnector::new(tap.clone());
        let host = Host {
            simulator_config: Some(offline_config(
                http_client_fn(move |_, _| connector.clone()),
                &region,
                &clock,
            )),
            store: Arc::new(tap.clone()),
            clock,
            random: Random::new(StdRng::seed_from_u64(seed)),
            operator,
            ..Host::with_local_store(folder.path().into(), Interrupts::default())
        };
        Self { tap, host, folder, actions: None, time, files: tempfile::tempdir().unwrap() }
    }

    pub async fn run(&self, line: &str) -> RunOutput {
        self.run_words(shlex::split(line).unwrap(), Interrupts::default()).await
    }

    pub async fn run_words(&self, words: Vec<String>, interrupts: Interrupts) -> RunOutput {
        self.run_on(&Host { interrupts, ..self.host.clone() }, words, &self.tap.killed).await
    }

    /// Runs a command on `host`, until it ends or `killed` is notified.
    pub async fn run_on(&self, host: &Host, words: Vec<String>, killed: &Notify) -> RunOutput {
        let cli = Cli::parse_from(["changeover".into()].into_iter().chain(words));
        let out = Captured::default();
        let err = Captured::default();
        let mut console = Console::piped(out.clone(), err.clone());
        console.github_actions.clone_from(&self.actions);
        let exit = tokio::select! {
            exit = Box::pin(execute(host, &cli, &mut console)) => Some(exit as u8),
            () = killed.notified() => None,
        };
        // An aborted task lets go of its journal only when the runtime gets to it.
        sleep(Duration::from_millis(10)).await;
        RunOutput { exit, out: out.text(), err: err.text() }
    }

    /// Runs `line` until it is about to make its `nth` call of `operation`, and kills it there.
    pub async fn kill_at(&self, line: &str, operation: &'static str, nth: usize) {
        let killed = self.tap.killed.clone();
        self.on_call(operation, nth, move |_| killed.notify_one());
        assert_eq!(self.run(line).await.exit, None, "{line} ended before it could be killed");
    }

    /// Runs `line` until AWS has done its first `write`, and kills it before the reply.
    pub async fn kill_after(&self, line: &str, write: &'static str) {
        self.tap.wiring().fatal_write = Some(write);
        assert_eq!(self.run(line).await.exit, None, "{line} ended before it could be killed");
    }

    /// Lets someone else act just before the `nth` call of `operation` from now on.
    pub fn on_call(
        &self,
        operation: &'static str,
        nth: usize,
        mut act: impl FnMut(&mut Account) + Send + 'static,
    ) {
        let mut seen = 0;
        self.tap.wiring().hook = Some(Box::new(move |call: &Call, account: &mut Account| {
            seen += usize::from(call.operation == operation);
            if call.operation == operation && seen == nth {
                act(account);
            }
        }));
    }

    pub fn account<T>(&self, work: impl FnOnce(&mut Account) -> T) -> T {
        self.tap.simulator.with_account(work)
    }

    /// Writes a file outside the state folder, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.files.path().join(name), content).unwrap();
        self.files.path().join(name).display().to_string()
    }

    pub fn lines_of(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.files.path().join(name))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect()
    }

    /// The containers of the revision that a service is on.
    pub fn containers(&self, service: usize) -> Value {
        self.account(|it| it.resources.revisions[&it.services[service].primary().revision].body["containerDefinitions"].clone())
    }

    /// Lets `time` pass without playing out every tick of it.
    pub async fn skip(&self, time: Duration) {
        self.account(|account| account.now += time.as_millis() as i64);
        sleep(time).await;
    }

    /// A call by someone else.
    pub fn call(&self, operation: &str, input: Value) -> Value {
        self.account(|account| account.call(operation, &input)).unwrap()
    }

    pub fn deny(&self, action: &str) {
        self.account(|account| account.denied.insert(action.into()));
    }

    /// A denial that the preflight cannot see coming.
    pub fn deny_unseen(&self, action: &str) {
        self.deny(action);
        self.deny(SIMULATE);
    }

    pub fn allow_all(&self) {
        self.account(|account| account.denied.clear());
    }

    pub fn put(&self, name: &str, value: &str) {
        self.call(
            "PutParameter",
            json!({"Name": name, "Value": value, "Type": "SecureString", "Overwrite": true}),
        );
    }

    pub fn value(&self, name: &str) -> Option<String> {
        self.account(|account| match name.strip_prefix("secretsmanager:") {
            Some(name) => Some(
                account
                    .resources
                    .secrets
                    .get(name)
                    .filter(|it| it.deletion.is_none())?
                    .version(None, None)?
                    .value
                    .clone(),
            ),
            None => account
                .resources
                .parameters
                .get(name.trim_start_matches('/'))?
                .values
                .last()
                .cloned(),
        })
    }

    /// Every parameter's name, with the rotation's id in the trash as `ID`.
    pub fn names(&self) -> Vec<String> {
        let shown = |key: &String| match Vec::from_iter(key.split('/'))[..] {
            [first, "trash", _, number] => format!("/{first}/trash/ID/{number}"),
            _ => format!("/{key}"),
        };
        self.account(|account| account.resources.parameters.keys().map(shown).collect())
    }

    /// Without throttling, which is harmless: each process paces itself afresh.
    pub fn tally(&self) -> IncidentCounters {
        self.account(|account| IncidentCounters { throttled: 0, ..account.resources.counters })
    }

    pub fn snapshot(&self) -> Snapshot {
        let short = |arn: &String| arn.rsplit('/').next().unwrap().to_owned();
        self.account(|account| Snapshot {
            parameters: (account.resources.parameters.iter())
                .map(|(key, it)| {
                    let labels = Vec::from_iter(it.labels.keys());
                    (format!("/{key}"), json!({"value": it.values.last(), "settings": it.settings, "tags": it.tags, "labels": labels}))
                })
                .chain(account.resources.secrets.iter().map(|(name, it)| {
                    let state = if it.deletion.is_some() { "deleted" } else { "secretsmanager" };
                    let value = it.version(None, None).map(|it| &it.value);
                    (format!("{state}:{name}"), json!({"value": value, "arn": it.arn, "settings": it.settings, "tags": it.tags, "policy": it.policy}))
                }))
                .collect(),
            active_revisions: account.resources.revisions.iter().filter(|(_, it)| it.deregistered_at.is_none()).map(|(arn, _)| short(arn)).collect(),
            others: json!([
                Vec::from_iter(account.services[1..].iter().map(|it| Vec::from_iter(it.deployments.iter().map(|it| short(&it.revision))))),
                account.other_workloads.rules,
                account.other_workloads.schedules,
            ]),
            deployed: account.services[0].deployments.iter().map(|deployment| short(&deployment.revision)).collect(),
        })
    }

    pub fn aws_writes(&self) -> Vec<String> {
        self.tap
            .wiring()
            .calls
            .iter()
            .filter(|call| call.writes())
            .map(|call| call.operation.clone())
            .collect()
    }

    pub fn inputs(&self, operation: &str) -> Vec<Value> {
        self.tap
            .wiring()
            .calls
            .iter()
            .filter(|call| call.operation == operation)
            .map(|call| call.input.clone())
            .collect()
    }

    /// Of the latest rotation.
    pub async fn status(&self) -> Value {
        self.run("list --json").await.json()[0].clone()
    }

    pub async fn id(&self) -> String {
        self.status().await["id"].as_str().unwrap().into()
    }

    /// Runs `verb` on the latest rotation, by its id.
    pub async fn on_latest(&self, verb: &str) -> RunOutput {
        self.run(&format!("{verb} {}", self.id().await)).await
    }

    pub fn journals(&self) -> String {
        let files = std::fs::read_dir(self.folder.path()).unwrap().map(|file| file.unwrap().path());
        files
            .filter(|path| path.is_file())
            .map(|path| std::fs::read_to_string(path).unwrap())
            .collect()
    }
}

impl Snapshot {
    /// Takes the trash out, and gives its values.
    pub fn take_trash(&mut self) -> Vec<Value> {
        self.parameters
            .extract_if(.., |name, _| name.contains("changeover/trash/"))
            .map(|(_, it)| it["value"].clone())
            .collect()
    }
}

pub struct RunOutput {
    /// `None` if it was killed.
    pub exit: Option<u8>,
    pub out: String,
    pub err: String,
}

impl RunOutput {
    pub fn all(&self) -> String {
        format!("{}{}", self.err, self.out)
    }

    #[track_caller]
    pub fn exits(self, code: u8) -> Self {
        assert_eq!(self.exit, Some(code), "\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.all().contains(words), "no {words:?} in:\n{}", self.all());
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// For snapshots: the exit code and both streams together.
    pub fn transcript(&self) -> String {
        format!("exit: {}\n--- stderr\n{}--- stdout\n{}", self.exit.unwrap(), self.err, self.out)
    }
}

#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl Captured {
    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
