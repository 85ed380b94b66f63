//! One run of the product, and its connection to AWS. Every call passes the referee here.

use std::sync::{Arc, Mutex, MutexGuard};

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use tokio::sync::Notify;
use tokio::time::{advance, sleep};

use super::checker::Sent;
use super::faults::Fault::*;
use super::faults::Weather;
use super::scenario::{BUCKET, Plot};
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

#[derive(Default)]
pub struct ProcessState {
    pub is_dead: bool,
    pub disk_is_full: bool,
    /// A record could not be appended, so the journal may not say why the process stopped.
    pub journal_failed: bool,
    /// Once a rollback is requested: how many more forward writes it has announced.
    pub writes_after_request: Option<usize>,
    /// Its last record was an intent.
    pub has_just_announced: bool,
    searched_at: Option<i64>,
}

#[derive(Clone)]
pub struct Process {
    pub weather: Weather,
    pub operator: usize,
    pub killed: Arc<Notify>,
    state: Arc<Mutex<ProcessState>>,
}

impl Process {
    pub fn new(weather: &Weather, operator: usize) -> Self {
        Self { weather: weather.clone(), operator, killed: Arc::default(), state: Arc::default() }
    }

    pub fn host(&self, plot: &Plot) -> Host {
        let host = plot.world.host.clone();
        let connector = SharedHttpConnector::new(self.clone());
        let client = http_client_fn(move |_, _| connector.clone());
        let config = offline_config(client, "eu-west-1", &host.clock);
        let folder = plot.world.folder.path().to_owned();
        let prefix = String::from("state/");
        let store: Arc<dyn Store> = if plot.is_in_s3 {
            let bucket = Bucket::new(config.clone(), BUCKET, host.clock.clone());
            Arc::new(SharedStore::new(bucket, prefix.clone(), host.clock.clone()))
        } else {
            Arc::new(LocalStore::new(folder.clone()))
        };
        let folder = (!plot.is_in_s3).then_some(folder);
        Host {
            simulator_config: Some(config),
            store: Arc::new(FaultyStore { process: self.clone(), store, folder }),
            s3_location: plot.is_in_s3.then(|| S3Location { bucket: BUCKET.into(), prefix }),
            operator: Operator { user: USERS[self.operator].into(), ..host.operator.clone() },
            interrupts: Interrupts::default(),
            ..host
        }
    }

    pub fn state(&self) -> MutexGuard<'_, ProcessState> {
        self.state.lock().unwrap()
    }

    /// Describes something that the process does at this moment.
    pub fn now(&self) -> Sent {
        let searched_at = self.state().searched_at;
        self.weather.with(|sky, account| Sent {
            operator: self.operator,
            at: account.now,
            searched_at,
            is_going_back: sky
                .referee
                .rotation(self.operator)
                .is_some_and(Rotation::has_rollback_goal),
        })
    }

    pub fn kill(&self) {
        self.state().is_dead = true;
        self.killed.notify_one();
    }

    /// A process that is dead sends nothing more.
    pub async fn die_if(&self, dies: bool) {
        if dies {
            self.kill();
        }
        if self.state().is_dead {
            std::future::pending().await
        }
    }

    pub async fn maybe_suspend(&self, odds: usize, intent: Option<Step>) {
        let now = self.now();
        if let Some(pause) =
            self.weather.with(|sky, account| sky.suspension(odds, intent, now, account))
        {
            advance(pause).await;
        }
    }

    fn deliver(&self, request: &Request, sent: Sent) -> Option<Response> {
        let weather = &self.weather;
        if request.service() == Some("s3") || !is_write(&request.decode().0) {
            let response = weather.simulator.handle(request);
            weather.with(|sky, account| sky.referee.observe_after_read(account));
            return response;
        }
        let before = weather.with(|sky, account| sky.referee.before_write(account));
        let response = weather.simulator.handle(request);
        weather.with(|sky, account| {
            sky.referee.judge_write(sent, &before, account);
            sky.referee.observe(account);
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
        let sent = self.now();
        let latency = self.weather.sky().latency;
        let undelivered = self.weather.sky().undelivered.clone();
        HttpConnectorFuture::new(async move {
            let weather = &process.weather;
            let (operation, input) = request.decode();
            let input = input.unwrap_or_default();
            if operation == "ListSchedules" {
                process.state().searched_at = Some(sent.at);
            }
            sleep(latency).await;
            if process.state().is_dead {
                drop(undelivered);
                return std::future::pending().await;
            }
            // Leases are renewed in the background, even while a hook runs in real time. They meet
            // the outages, but draw no random numbers, or the seed would not replay.
            if input["Key"].as_str().is_some_and(|key| key.contains("leases/")) {
                let response = weather.simulator.handle(&request);
                drop(undelivered);
                sleep(latency).await;
                return into_sdk_response(response);
            }

            let (fault, long) = weather.with(|sky, account| sky.greet(&operation, &input, account));
            let response = match fault {
                Some(KilledBefore | RequestLost) => None,
                Some(ReplyLost) => process.deliver(&request, sent).and(None),
                Some(RequestLate) => {
                    let process = process.clone();
                    let undelivered = undelivered.clone();
                    tokio::spawn(async move {
                        sleep(long).await;
                        process.deliver(&request, sent);
                        drop(undelivered);
                    });
                    None
                }
                _ => process.deliver(&request, sent),
            };
            drop(undelivered);
            process.die_if(matches!(fault, Some(KilledBefore | KilledAfter))).await;
            sleep(if fault == Some(ReplyLate) { long } else { latency }).await;
            process.maybe_suspend(150, None).await;
            into_sdk_response(response)
        })
    }
}
