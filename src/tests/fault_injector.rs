//! Records the product's AWS calls and journal writes, and makes chosen ones fail.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::domain::{self, ErrorKind, Operator, Problem, Workload};
use crate::machine::{Header, Record, Rotation};
use crate::sim::{Account, Request, Response, Simulator, into_sdk_response};
use crate::store::{Journal, JournalSummary, LocalStore, Replay, Store};

/// A way in which an AWS write or a journal write goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InjectedFault {
    /// The process is killed just before the write.
    KilledBefore,
    /// The process is killed after the write, before it learns the result.
    KilledAfter,
    /// AWS applies the write, but its reply is lost. For a journal write, the disk becomes full
    /// and stays full.
    ReplyLost,
    /// AWS never gets the request. For a journal write, the disk is full for this write only.
    RequestLost,
    /// AWS applies the write two seconds after the connection has broken.
    AppliedLate,
}

/// An AWS call that the product made.
pub struct Call {
    /// When the call reached AWS.
    pub at: Instant,
    /// The API operation, such as `PutParameter`.
    pub operation: String,
    /// The IAM action, such as `ssm:PutParameter`.
    pub action: String,
    /// The request's parameters.
    pub input: Value,
}

impl Call {
    fn from_request(request: &Request) -> Self {
        let (operation, input) = request.decode();
        let service = request.service().unwrap_or_default().replace("monitoring", "cloudwatch");
        let action = format!("{service}:{operation}");
        Self { at: Instant::now(), operation, action, input: input.unwrap_or_default() }
    }

    /// Returns whether the call can change something in AWS.
    pub fn is_write(&self) -> bool {
        is_write(&self.operation)
    }
}

/// Returns whether an AWS operation can change something.
pub fn is_write(operation: &str) -> bool {
    !["Get", "BatchGet", "Describe", "List", "Lookup", "Simulate"]
        .iter()
        .any(|verb| operation.starts_with(verb))
}

type BeforeCallFn = Box<dyn FnMut(&Call, &mut Account) + Send>;
type DenialFn = Box<dyn Fn(&Call) -> bool + Send>;
type SuspensionFn = Box<dyn FnMut(&str, &mut Account) -> Option<Duration> + Send>;
type FakeResponseFn = Box<dyn FnMut(&Call) -> Option<(u16, Value)> + Send>;

/// What a [`FaultInjector`] has recorded, and the faults that it will inject.
#[derive(Default)]
pub struct InjectorState {
    /// Every AWS call, in order.
    pub calls: Vec<Call>,
    /// Every attempted write, in order: the name of an AWS operation, or `journal`.
    pub writes: Vec<String>,
    /// A fault to inject, and the index in `writes` of the write that gets it.
    pub fault_at_write: Option<(usize, InjectedFault)>,
    /// Kills the process after the next write with this name.
    pub kill_after_write: Option<&'static str>,
    /// Makes every journal write fail.
    pub disk_is_full: bool,
    /// The round-trip time of an AWS call.
    pub latency: Duration,
    /// Runs just before each call reaches AWS.
    pub before_call: Option<BeforeCallFn>,
    /// Can answer a call instead of AWS, with an HTTP status and a body.
    pub fake_response: Option<FakeResponseFn>,
    /// Runs after each call and journal write, and returns how long to suspend the process for.
    pub suspension: Option<SuspensionFn>,
    /// Returns whether IAM denies a call.
    pub denial: Option<DenialFn>,
}

/// The HTTP connector and the state store of a test. It forwards to the simulator and to a local
/// store. Its clones share their state.
#[derive(Clone)]
pub struct FaultInjector {
    /// The simulated AWS account.
    pub simulator: Simulator,
    /// The real store that journal writes are forwarded to.
    pub store: LocalStore,
    /// Notified to kill the running command.
    pub killed: Arc<Notify>,
    shared_state: Arc<Mutex<InjectorState>>,
}

impl FaultInjector {
    /// Creates an injector with no faults planned.
    pub fn new(simulator: Simulator, store: LocalStore) -> Self {
        Self { simulator, store, killed: Arc::default(), shared_state: Arc::default() }
    }

    /// Locks and returns the recorded calls and the planned faults.
    pub fn state(&self) -> MutexGuard<'_, InjectorState> {
        self.shared_state.lock().unwrap()
    }

    fn wrap(&self, journal: Box<dyn Journal>) -> Box<dyn Journal> {
        Box::new(InjectedJournal { injector: self.clone(), journal })
    }

    /// Records a write, and returns the fault that is planned for it.
    fn record_write(&self, write: &str) -> Option<InjectedFault> {
        let mut state = self.state();
        let index = state.writes.len();
        state.writes.push(write.into());
        let kill = state.kill_after_write.take_if(|name| *name == write);
        match state.fault_at_write.take_if(|(planned_index, _)| *planned_index == index) {
            Some((_, fault)) => Some(fault),
            None => kill.map(|_| InjectedFault::KilledAfter),
        }
    }

    /// Records a call and runs the test's callbacks. Returns the fake response, if there is one.
    fn intercept(&self, call: Call) -> Option<(u16, Value)> {
        let mut state = self.state();
        if let Some(before_call) = &mut state.before_call {
            self.simulator.with_account(|account| before_call(&call, account));
        }
        let fake_response = state.fake_response.as_mut().and_then(|respond| respond(&call));
        if let Some(is_denied) = &state.denial {
            self.simulator.with_account(|account| {
                account.denied.clear();
                if is_denied(&call) {
                    account.denied.insert(call.action.clone());
                }
            });
        }
        state.calls.push(call);
        fake_response
    }

    /// Sends a request to the simulator. Returns `None` if no reply comes back.
    fn deliver(&self, request: Request, fault: Option<InjectedFault>) -> Option<Response> {
        match fault {
            Some(InjectedFault::RequestLost) => None,
            Some(InjectedFault::ReplyLost) => {
                self.simulator.handle(&request);
                None
            }
            Some(InjectedFault::AppliedLate) => {
                let simulator = self.simulator.clone();
                tokio::spawn(async move {
                    sleep(Duration::from_secs(2)).await;
                    simulator.handle(&request);
                });
                None
            }
            Some(InjectedFault::KilledBefore | InjectedFault::KilledAfter) | None => {
                self.simulator.handle(&request)
            }
        }
    }

    /// Advances the clock if the test wants the process suspended after `operation`.
    async fn suspend_after(&self, operation: &str) {
        let pause = self.state().suspension.as_mut().and_then(|suspension| {
            self.simulator.with_account(|account| suspension(operation, account))
        });
        if let Some(pause) = pause {
            tokio::time::advance(pause).await;
        }
    }

    /// Kills the running command and never returns, if `condition` is true.
    async fn kill_if(&self, condition: bool) {
        if condition {
            self.killed.notify_one();
            std::future::pending().await
        }
    }

    /// Performs a journal write, with the fault that is planned for it.
    async fn write_journal<T>(
        &self,
        write: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let fault = self.record_write("journal");
        self.kill_if(fault == Some(InjectedFault::KilledBefore)).await;
        self.state().disk_is_full |= fault == Some(InjectedFault::ReplyLost);
        if self.state().disk_is_full || fault == Some(InjectedFault::RequestLost) {
            return Err(ErrorKind::Unavailable
                .problem("cannot write to the journal")
                .because("No space left on device"));
        }
        let result = write.await;
        self.suspend_after("journal").await;
        self.kill_if(fault == Some(InjectedFault::KilledAfter)).await;
        result
    }
}

impl std::fmt::Debug for FaultInjector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("FaultInjector")
    }
}

/// Encodes the body of a fake response to `operation`. CloudWatch uses CBOR instead of JSON.
fn encode(operation: &str, body: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    if operation == "DescribeAlarms" {
        ciborium::into_writer(body, &mut bytes).unwrap();
    } else {
        serde_json::to_writer(&mut bytes, body).unwrap();
    }
    bytes
}

impl HttpConnector for FaultInjector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let injector = self.clone();
        let request = Request::from(&request);
        HttpConnectorFuture::new(async move {
            let latency = injector.state().latency;
            sleep(latency / 2).await;
            let call = Call::from_request(&request);
            let operation = call.operation.clone();
            let fault = if call.is_write() { injector.record_write(&operation) } else { None };
            injector.kill_if(fault == Some(InjectedFault::KilledBefore)).await;
            if let Some((status, body)) = injector.intercept(call) {
                return Ok(HttpResponse::new(
                    status.try_into().unwrap(),
                    encode(&operation, &body).into(),
                ));
            }
            let response = injector.deliver(request, fault);
            injector.kill_if(fault == Some(InjectedFault::KilledAfter)).await;
            sleep(latency / 2).await;
            injector.suspend_after(&operation).await;
            into_sdk_response(response)
        })
    }
}

#[async_trait]
impl Store for FaultInjector {
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        by: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        Ok(self.wrap(self.write_journal(self.store.create(header, records, by)).await?))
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
        services: &[Workload],
        by: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        self.store.lock_services(account, services, by).await
    }
}

/// An open journal whose writes go through a [`FaultInjector`].
struct InjectedJournal {
    injector: FaultInjector,
    journal: Box<dyn Journal>,
}

#[async_trait]
impl Journal for InjectedJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        self.injector.write_journal(self.journal.append(records)).await
    }

    async fn confirm_lock(&self) -> Result<(), Problem> {
        self.journal.confirm_lock().await
    }
}
