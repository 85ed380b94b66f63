//! One simulated process of the product, and its connection to AWS. This is where faults are
//! injected into AWS calls, and where the checker sees each call.

use std::sync::{Arc, Mutex, MutexGuard};

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use tokio::sync::Notify;
use tokio::time::{advance, sleep};

use super::checker::Attempt;
use super::faults::Fault::*;
use super::scenario::{BUCKET, Scenario};
use super::state::SharedState;
use super::store::FaultyStore;
use crate::aws::{Bucket, offline_config};
use crate::cli::{Host, Interrupts};
use crate::domain::Operator;
use crate::machine::{Rotation, Step};
use crate::sim::{Request, Response, into_sdk_response};
use crate::store::{LocalStore, S3Location, SharedStore, Store};
use crate::tests::fault_injector::is_write;

/// The user name of each operator.
pub const USERS: [&str; 2] = ["ann", "bob"];

/// What has happened to one process so far.
#[derive(Default)]
pub struct ProcessState {
    /// The process was killed or has exited.
    pub is_dead: bool,
    /// Every journal write fails.
    pub disk_is_full: bool,
    /// A record could not be appended, so the journal may not say why the process stopped.
    pub journal_failed: bool,
    /// How many forward writes have started since a rollback was requested, until it starts.
    pub writes_since_rollback_request: Option<usize>,
    /// The last journal write recorded an intent, which is the start of a forward write.
    pub last_append_was_intent: bool,
    /// When the process last started to search the rules and schedules, in milliseconds.
    last_search_at: Option<i64>,
}

/// One run of the product. Its clones share their state.
#[derive(Clone)]
pub struct Process {
    /// The state of the seed that the process belongs to.
    pub shared: SharedState,
    /// The index of the operator who started the process.
    pub operator: usize,
    /// Notified when the process is killed.
    pub killed: Arc<Notify>,
    state: Arc<Mutex<ProcessState>>,
}

impl Process {
    /// Creates a process that has not done anything yet.
    pub fn new(shared: &SharedState, operator: usize) -> Self {
        Self { shared: shared.clone(), operator, killed: Arc::default(), state: Arc::default() }
    }

    /// Returns an environment in which all AWS calls and journal writes go through this process.
    pub fn host(&self, scenario: &Scenario) -> Host {
        let host = scenario.world.host.clone();
        let connector = SharedHttpConnector::new(self.clone());
        let client = http_client_fn(move |_, _| connector.clone());
        let config = offline_config(client, "eu-west-1", &host.clock);
        let store: Arc<dyn Store>;
        let mut s3_location = None;
        let mut folder = None;
        if scenario.uses_s3 {
            let prefix = String::from("state/");
            let bucket = Bucket::new(config.clone(), BUCKET, host.clock.clone());
            store = Arc::new(SharedStore::new(
                bucket,
                prefix.clone(),
                host.clock.clone(),
                host.cache.clone(),
            ));
            s3_location = Some(S3Location { bucket: BUCKET.into(), prefix });
        } else {
            let path = scenario.world.folder.path();
            store = Arc::new(LocalStore::new(path.into()));
            folder = Some(path.into());
        }
        Host {
            simulator_config: Some(config),
            store: Arc::new(FaultyStore { process: self.clone(), store, folder }),
            s3_location,
            operator: Operator { user: USERS[self.operator].into(), ..host.operator.clone() },
            interrupts: Interrupts::default(),
            ..host
        }
    }

    /// Locks and returns the state of the process.
    pub fn state(&self) -> MutexGuard<'_, ProcessState> {
        self.state.lock().unwrap()
    }

    /// Returns the context of an action that the process starts now.
    pub fn attempt_now(&self) -> Attempt {
        let last_search_at = self.state().last_search_at;
        self.shared.with_account(|state, account| {
            let rotation = state.checker.rotation(self.operator);
            Attempt {
                operator: self.operator,
                at: account.now,
                last_search_at,
                is_rollback: rotation.is_some_and(Rotation::has_rollback_goal),
            }
        })
    }

    /// Stops the command, and prevents its background tasks from sending anything more.
    pub fn kill(&self) {
        self.state().is_dead = true;
        self.killed.notify_one();
    }

    /// Kills the process if `condition` is true. Never returns if the process is dead.
    pub async fn kill_if(&self, condition: bool) {
        if condition {
            self.kill();
        }
        if self.state().is_dead {
            std::future::pending().await
        }
    }

    /// Suspends the process with a probability of 1 in `odds`, or if a suspension is planned for
    /// `intent`, the step of the write that it has just journaled.
    pub async fn maybe_suspend(&self, odds: usize, intent: Option<Step>) {
        let attempt = self.attempt_now();
        let pause = self
            .shared
            .with_account(|state, account| state.draw_suspension(odds, intent, attempt, account));
        if let Some(pause) = pause {
            advance(pause).await;
        }
    }

    /// Sends a request to the simulator, and has the checker check its effect.
    fn deliver(&self, request: &Request, attempt: Attempt) -> Option<Response> {
        let shared = &self.shared;
        if request.service() == Some("s3") || !is_write(&request.decode().0) {
            let response = shared.simulator.handle(request);
            shared.with_account(|state, account| state.checker.observe_after_read(account));
            return response;
        }
        let before = shared.with_account(|state, account| state.checker.before_write(account));
        let response = shared.simulator.handle(request);
        shared.with_account(|state, account| {
            state.checker.check_write(attempt, &before, account);
            state.checker.observe(account);
        });
        response
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Process")
    }
}

impl HttpConnector for Process {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let process = self.clone();
        let request = Request::from(&request);
        let attempt = self.attempt_now();
        let latency = self.shared.lock().latency;
        let in_flight = self.shared.lock().in_flight_token.clone();
        HttpConnectorFuture::new(async move {
            let shared = &process.shared;
            let (operation, input) = request.decode();
            let input = input.unwrap_or_default();
            if operation == "ListSchedules" {
                process.state().last_search_at = Some(attempt.at);
            }
            sleep(latency).await;
            if process.state().is_dead {
                drop(in_flight);
                return std::future::pending().await;
            }
            // Leases are renewed in the background, even while a hook runs in real time. Outages
            // affect them, but they must draw no random numbers, or the seed would not replay.
            if input["Key"].as_str().is_some_and(|key| key.contains("leases/")) {
                let response = shared.simulator.handle(&request);
                drop(in_flight);
                sleep(latency).await;
                return into_sdk_response(response);
            }

            let (fault, delay) = shared
                .with_account(|state, account| state.before_call(&operation, &input, account));
            let response = match fault {
                Some(KilledBefore | RequestLost) => None,
                Some(ReplyLost) => {
                    process.deliver(&request, attempt);
                    None
                }
                Some(RequestLate) => {
                    let process = process.clone();
                    let in_flight = in_flight.clone();
                    tokio::spawn(async move {
                        sleep(delay).await;
                        process.deliver(&request, attempt);
                        drop(in_flight);
                    });
                    None
                }
                _ => process.deliver(&request, attempt),
            };
            drop(in_flight);
            process.kill_if(matches!(fault, Some(KilledBefore | KilledAfter))).await;
            sleep(if fault == Some(ReplyLate) { delay } else { latency }).await;
            process.maybe_suspend(150, None).await;
            into_sdk_response(response)
        })
    }
}
