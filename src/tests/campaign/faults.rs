//! What can go wrong, and the state that all processes of one seed share.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use Fault::*;
use serde_json::Value;
use tokio::time::Instant;

use super::checker::{FIRST, Referee, Sent};
use super::database::Database;
use super::other_actors::{Interference, Stranger};
use crate::machine::Step;
use crate::sim::{Account, ExternalEvent, Simulator};
use crate::tests::fault_injector::is_write;
use crate::tests::rng::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    KilledBefore,
    KilledAfter,
    RequestLost,
    ReplyLost,
    ReplyLate,
    /// After the connection has broken.
    RequestLate,
    Throttling,
    NetworkLoss,
    CredentialsExpire,
    TornWrite,
    DiskFull,
    /// The whole process stops for a while, as on a laptop that sleeps.
    Suspended,
}

impl Fault {
    pub const ALL: [Self; 12] = [
        KilledBefore,
        KilledAfter,
        RequestLost,
        ReplyLost,
        ReplyLate,
        RequestLate,
        Throttling,
        NetworkLoss,
        CredentialsExpire,
        TornWrite,
        DiskFull,
        Suspended,
    ];

    fn words(self) -> &'static str {
        match self {
            KilledBefore | KilledAfter => "killed",
            RequestLost => "lost request",
            ReplyLost => "lost reply",
            ReplyLate => "late reply",
            RequestLate => "late request",
            Throttling => "throttling",
            NetworkLoss => "network loss",
            CredentialsExpire => "expired credentials",
            TornWrite => "torn write",
            DiskFull => "full disk",
            Suspended => "suspended",
        }
    }

    fn can_strike(self, place: Place) -> bool {
        match self {
            KilledBefore | KilledAfter => true,
            TornWrite | DiskFull => place == Place::LocalJournal,
            RequestLost | ReplyLost | ReplyLate | RequestLate | Throttling | NetworkLoss
            | CredentialsExpire => place == Place::Network,
            Suspended => false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Network,
    LocalJournal,
    SharedJournal,
}

pub struct Sky {
    pub luck: Rng,
    pub referee: Referee,
    pub story: Vec<String>,
    /// What can happen now. Each seed has its own choice, so that rare mixtures come up.
    pub faults: Vec<Fault>,
    pub interferences: Vec<Interference>,
    /// The process is suspended once it has journaled its intent in this step, and this is done.
    pub planned_suspension: Option<(Step, Interference)>,
    /// Someone else has acted, so the first rotation may be unable to reach the end that is wanted.
    pub is_disturbed: bool,
    /// A suspension stops the clock of every process, so there is none while two are running.
    pub is_concurrent: bool,
    pub latency: Duration,
    /// Each request has a clone of this until it is delivered.
    pub undelivered: Arc<()>,
    database: Option<Database>,
    began: Instant,
}

impl Sky {
    pub fn new(mut luck: Rng, database: Option<Database>) -> Self {
        let mut referee = Referee::default();
        referee.has_hooks = database.is_some();
        Self {
            latency: luck.time(1) / 40,
            luck,
            referee,
            story: Vec::new(),
            faults: Vec::new(),
            interferences: Vec::new(),
            planned_suspension: None,
            is_disturbed: false,
            is_concurrent: false,
            undelivered: Arc::default(),
            database,
            began: Instant::now(),
        }
    }

    pub fn tell(&mut self, text: impl AsRef<str>) {
        let mark = if self.referee.violation.is_some() { "BROKEN " } else { "" };
        let mut text = text.as_ref().to_owned();
        // The name of the temporary folder differs from run to run.
        if let Some(database) = &self.database {
            text = text.replace(database.plan.trim_end_matches("/plan.toml"), ".");
        }
        self.story.push(format!("{:8.3} {mark}{text}", self.began.elapsed().as_secs_f64()));
    }

    pub fn fault(&mut self, odds: usize, place: Place) -> Option<Fault> {
        (self.luck.one_in(odds) && !self.faults.is_empty()).then_some(())?;
        let fault = Some(self.luck.pick(&self.faults)).filter(|it| it.can_strike(place))?;
        self.referee.count(fault.words());
        self.tell(format!("!! {}", fault.words()));
        Some(fault)
    }

    /// Says for how long the process is suspended now, if at all. `intent` is the step of a write
    /// that it has just announced in its journal.
    pub fn suspension(
        &mut self,
        odds: usize,
        intent: Option<Step>,
        now: Sent,
        account: &mut Account,
    ) -> Option<Duration> {
        if self.is_concurrent || Arc::strong_count(&self.undelivered) > 1 {
            return None;
        }
        let planned = self.planned_suspension.take_if(|(step, _)| Some(*step) == intent);
        if planned.is_none() && !(self.faults.contains(&Suspended) && self.luck.one_in(odds)) {
            return None;
        }
        let pause =
            Duration::from_secs(if planned.is_some() { 30 } else { 0 }).max(self.luck.time(40));
        self.apply_hooks(now, account);
        self.referee.count(Suspended.words());
        self.tell(format!("!! suspended for {pause:?}"));
        match planned {
            Some((_, interference)) => self.perform(interference, account),
            None => self.let_strangers_in(1, account),
        }
        Some(pause)
    }

    /// Strangers wait for the first journal, so that the plan fits the account.
    pub fn let_strangers_in(&mut self, odds: usize, account: &mut Account) {
        let has_begun = self.referee.rotation(FIRST).is_some_and(|it| it.record_count() > 0);
        if has_begun && !self.interferences.is_empty() && self.luck.one_in(odds) {
            let interference = self.luck.pick(&self.interferences);
            self.perform(interference, account);
        }
    }

    pub fn perform(&mut self, (words, act): Interference, account: &mut Account) {
        self.referee.observe(account);
        let mut stranger = Stranger { account, referee: &mut self.referee, luck: &mut self.luck };
        if let Some(detail) = act(&mut stranger) {
            self.is_disturbed = true;
            self.referee.count(words);
            self.tell(format!("!! {words}: {detail}"));
        }
        self.referee.observe(account);
    }

    /// Applies what the first operator's hooks have done. Their process must not be in one.
    pub fn apply_hooks(&mut self, sent: Sent, account: &mut Account) {
        let Some(database) = self.database.as_mut().filter(|_| sent.operator == FIRST) else {
            return;
        };
        let (done, breaks) = database.apply_log(sent, &mut self.referee, account);
        self.is_disturbed |= breaks;
        for action in done {
            self.referee.count("hook action");
            self.tell(format!("## {action}"));
        }
    }

    /// Gives what befalls the call, and how long that lasts.
    pub fn greet(
        &mut self,
        operation: &str,
        input: &Value,
        account: &mut Account,
    ) -> (Option<Fault>, Duration) {
        // Just before a write is where it hurts.
        let odds = match operation {
            "PutObject" => 40,
            _ if is_write(operation) => 8,
            _ => 120,
        };
        self.let_strangers_in(odds * 2, account);
        let fault = self.fault(odds, Place::Network);
        let long = self.luck.time(match fault {
            Some(ReplyLate | CredentialsExpire) => 20,
            Some(Throttling | NetworkLoss) => 8,
            _ => 2,
        });
        let seconds = long.as_secs_f64();
        match fault {
            Some(Throttling) => account.apply_event(ExternalEvent::Throttling { seconds }),
            Some(NetworkLoss) => account.apply_event(ExternalEvent::NetworkLoss { seconds }),
            Some(CredentialsExpire) => {
                account.apply_event(ExternalEvent::CredentialsExpire { seconds })
            }
            _ => {}
        }
        let subject = ["Name", "Names", "SecretId", "taskDefinition", "family", "Key"]
            .iter()
            .find_map(|it| input.get(it));
        self.tell(format!(
            "{} {operation} {}",
            if is_write(operation) { "=>" } else { "  " },
            subject.map(Value::to_string).unwrap_or_default()
        ));
        self.referee.judge_request(input);
        (fault, long)
    }
}

#[derive(Clone)]
pub struct Weather {
    pub simulator: Simulator,
    pub sky: Arc<Mutex<Sky>>,
}

impl Weather {
    pub fn sky(&self) -> MutexGuard<'_, Sky> {
        self.sky.lock().unwrap()
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Sky, &mut Account) -> T) -> T {
        self.simulator.with_account(|account| work(&mut self.sky(), account))
    }
}
