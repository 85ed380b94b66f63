//! Sits between the product and both AWS and the disk, to record what passes and to break it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::domain::{self, ErrorKind, Operator, Problem, ServiceRef};
use crate::machine::{Header, Record, Rotation};
use crate::sim::{Account, Request, Simulator, into_sdk_response};
use crate::store::{Journal, JournalSummary, LocalStore, Replay, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedFault {
    KilledBefore,
    KilledAfter,
    /// AWS does the write, but the process never hears. The disk is full from here on.
    ReplyLost,
    /// AWS never gets the request. The disk is full for this one write.
    RequestLost,
    /// AWS does the write two seconds after the connection has broken.
    LandsLate,
}

pub struct Call {
    pub at: Instant,
    pub operation: String,
    /// As IAM names it.
    pub action: String,
    pub input: Value,
}

impl Call {
    pub fn writes(&self) -> bool {
        is_write(&self.operation)
    }
}

pub fn is_write(operation: &str) -> bool {
    !["Get", "Describe", "List", "Simulate"].iter().any(|verb| operation.starts_with(verb))
}

type Hook = Box<dyn FnMut(&Call, &mut Account) + Send>;
type Denial = Box<dyn Fn(&Call) -> bool + Send>;
type Suspension = Box<dyn FnMut(&str, &mut Account) -> Option<Duration> + Send>;
type Forgery = Box<dyn FnMut(&Call) -> Option<(u16, Value)> + Send>;

#[derive(Default)]
pub struct Wiring {
    pub calls: Vec<Call>,
    /// AWS writes and journal writes, in the order in which they were tried.
    pub writes: Vec<String>,
    /// What happens to the write with this index.
    pub mishap: Option<(usize, InjectedFault)>,
    /// The process dies once AWS has done the next write of this name.
    pub fatal_write: Option<&'static str>,
    pub disk_is_full: bool,
    pub latency: Duration,
    /// Runs just before each call reaches AWS.
    pub hook: Option<Hook>,
    /// Answers a call in AWS's place.
    pub forgery: Option<Forgery>,
    /// Runs after each call and each journal write, and says for how long the process is then stopped.
    pub suspension: Option<Suspension>,
    /// Says which calls IAM denies.
    pub denial: Option<Denial>,
}

#[derive(Clone)]
pub struct FaultInjector {
    pub simulator: Simulator,
    pub store: LocalStore,
    pub killed: Arc<Notify>,
    pub wiring: Arc<Mutex<Wiring>>,
}

impl FaultInjector {
    pub fn wiring(&self) -> MutexGuard<'_, Wiring> {
        self.wiring.lock().unwrap()
    }

    fn wrap(&self, journal: Box<dyn Journal>) -> Box<dyn Journal> {
        Box::new(TappedJournal(self.clone(), journal))
    }

    fn note_write(&self, what: &str) -> Option<InjectedFault> {
        let mut wiring = self.wiring();
        wiring.writes.push(what.into());
        let index = wiring.writes.len() - 1;
        let fatal =
            wiring.fatal_write.take_if(|name| *name == what).map(|_| InjectedFault::KilledAfter);
        wiring.mishap.take_if(|(at, _)| *at == index).map(|(_, mishap)| mishap).or(fatal)
    }

    async fn suspend_after(&self, what: &str) {
        let pause = self
            .wiring()
            .suspension
            .as_mut()
            .and_then(|suspension| self.simulator.with_account(|it| suspension(what, it)));
        if let Some(pause) = pause {
            tokio::time::advance(pause).await;
        }
    }

    async fn die_if(&self, dies: bool) {
        if dies {
            self.killed.notify_one();
            std::future::pending().await
        }
    }

    async fn journaling<T>(
        &self,
        write: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let mishap = self.note_write("journal");
        self.die_if(mishap == Some(InjectedFault::KilledBefore)).await;
        self.wiring().disk_is_full |= mishap == Some(InjectedFault::ReplyLost);
        if self.wiring().disk_is_full || mishap == Some(InjectedFault::RequestLost) {
            return Err(ErrorKind::Unavailable
                .problem("cannot write to the journal")
                .because("No space left on device"));
        }
        let written = write.await;
        self.suspend_after("journal").await;
        self.die_if(mishap == Some(InjectedFault::KilledAfter)).await;
        written
    }
}

impl std::fmt::Debug for FaultInjector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Tap")
    }
}

impl HttpConnector for FaultInjector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (tap, request) = (self.clone(), Request::from(&request));
        HttpConnectorFuture::new(async move {
            let latency = tap.wiring().latency;
            sleep(latency / 2).await;
            let (operation, input) = request.decode();
            let action = format!(
                "{}:{operation}",
                request.service().unwrap_or_default().replace("monitoring", "cloudwatch")
            );
            let call = Call {
                at: Instant::now(),
                operation: operation.clone(),
                action,
                input: input.unwrap_or_default(),
            };
            let mishap = call.writes().then(|| tap.note_write(&call.operation)).flatten();
            tap.die_if(mishap == Some(InjectedFault::KilledBefore)).await;
            let forged = {
                let mut wiring = tap.wiring();
                wiring
                    .hook
                    .iter_mut()
                    .for_each(|hook| tap.simulator.with_account(|account| hook(&call, account)));
                let forged = wiring.forgery.as_mut().and_then(|forgery| forgery(&call));
                if let Some(denies) = &wiring.denial {
                    tap.simulator.with_account(|it| {
                        it.denied = denies(&call).then(|| call.action.clone()).into_iter().collect()
                    });
                }
                wiring.calls.push(call);
                forged
            };
            let response = match (mishap, forged) {
                (_, Some((status, body))) => {
                    return Ok(aws_smithy_runtime_api::http::Response::new(
                        status.try_into().unwrap(),
                        body.to_string().into(),
                    ));
                }
                (Some(InjectedFault::RequestLost), _) => None,
                (Some(InjectedFault::ReplyLost), _) => tap.simulator.handle(&request).and(None),
                (Some(InjectedFault::LandsLate), _) => {
                    let simulator = tap.simulator.clone();
                    tokio::spawn(async move {
                        sleep(Duration::from_secs(2)).await;
                        simulator.handle(&request);
                    });
                    None
                }
                _ => tap.simulator.handle(&request),
            };
            tap.die_if(mishap == Some(InjectedFault::KilledAfter)).await;
            sleep(latency / 2).await;
            tap.suspend_after(&operation).await;
            into_sdk_response(response)
        })
    }
}

struct TappedJournal(FaultInjector, Box<dyn Journal>);

#[async_trait]
impl Store for FaultInjector {
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        by: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        Ok(self.wrap(self.journaling(self.store.create(header, records, by)).await?))
    }

    async fn open(&self, id: &str, by: &Operator) -> Result<(Box<dyn Journal>, Rotation), Problem> {
        let (journal, rotation) = self.store.open(id, by).await?;
        Ok((self.wrap(journal), rotation))
    }

    async fn read(&self, id: &str) -> Result<Replay, Problem> {
        self.store.read(id).await
    }

    async fn lock_holder(&self, id: &str) -> Result<Option<Operator>, Problem> {
        self.store.lock_holder(id).await
    }

    async fn list(&self) -> Result<Vec<JournalSummary>, Problem> {
        self.store.list().await
    }

    async fn lock_services(
        &self,
        account: &domain::Account,
        services: &[ServiceRef],
        by: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        self.store.lock_services(account, services, by).await
    }
}

#[async_trait]
impl Journal for TappedJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        self.0.journaling(self.1.append(records)).await
    }

    async fn confirm_lock(&self) -> Result<(), Problem> {
        self.1.confirm_lock().await
    }
}
