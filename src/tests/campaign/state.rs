//! The state that all simulated processes of one seed share.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

use super::checker::{Attempt, Checker, FIRST};
use super::database::Database;
use super::faults::Fault;
use super::other_actors::{ExternalChange, OtherActor};
use super::scenario::{Scenario, Subject};
use crate::machine::Step;
use crate::sim::{Account, Simulator};
use crate::tests::rng::Rng;

/// Everything that changes while a seed runs, apart from the simulated account.
pub struct SeedState {
    /// The source of the campaign's random choices.
    pub rng: Rng,
    /// Checks the promises.
    pub checker: Checker,
    /// One entry for everything that has happened. The markers are `$$` for a command, `=>` for an
    /// AWS write, `-1` or `-2` for an operator's journal record, `##` for a hook, and `!!` for a
    /// fault or another notable event.
    pub trace: Vec<String>,
    /// The faults that can occur now. Each seed has its own subset, so rare combinations occur.
    pub enabled_faults: Vec<Fault>,
    /// The changes that other people can make now.
    pub enabled_changes: Vec<ExternalChange>,
    /// Suspends the process once it has journaled a write of this step, and applies this change.
    pub planned_suspension: Option<(Step, ExternalChange)>,
    /// Kills the process just before its next call of this operation.
    pub planned_kill: Option<&'static str>,
    /// Someone else has changed something, so the first rotation may be unable to finish or to
    /// roll back.
    pub others_interfered: bool,
    /// Two commands are running. A suspension would stop both, so none is injected.
    pub has_concurrent_commands: bool,
    /// The one-way network delay of an AWS call.
    pub latency: Duration,
    /// Each request keeps a clone of this until it is delivered, so its reference count shows
    /// whether any is in flight.
    pub in_flight_token: Arc<()>,
    database: Option<Database>,
    /// The temporary folder that has the seed's input files.
    files_folder: String,
    started: Instant,
}

impl SeedState {
    /// Creates the state with no faults or changes enabled, and draws the network latency.
    pub fn new(mut rng: Rng, database: Option<Database>, scenario: &Scenario) -> Self {
        let mut checker = Checker::default();
        checker.revokes_values = database.is_some() || scenario.subject == Subject::AccessKey;
        Self {
            latency: rng.duration(1) / 40,
            rng,
            checker,
            trace: Vec::new(),
            enabled_faults: Vec::new(),
            enabled_changes: Vec::new(),
            planned_suspension: None,
            planned_kill: None,
            others_interfered: false,
            has_concurrent_commands: false,
            in_flight_token: Arc::default(),
            database,
            files_folder: scenario.world.files_folder(),
            started: Instant::now(),
        }
    }

    /// Adds an entry to the trace. Every entry after a violation is marked `BROKEN`.
    pub fn log(&mut self, text: String) {
        let marker = if self.checker.violation.is_some() { "BROKEN " } else { "" };
        // The name of the temporary folder differs from run to run, and traces must be comparable.
        let text = text.replace(&self.files_folder, ".");
        self.trace.push(format!("{:8.3} {marker}{text}", self.started.elapsed().as_secs_f64()));
    }

    /// Adds an event to both the totals and the trace.
    pub fn count_and_log(&mut self, event: &'static str) {
        self.checker.count(event);
        self.log(format!("!! {event}"));
    }

    /// Applies one of the enabled changes, with a probability of 1 in `odds`. Nothing changes
    /// before the first rotation has a journal, so that its plan still matches the account.
    pub fn maybe_apply_external_change(&mut self, odds: usize, account: &mut Account) {
        let has_started =
            self.checker.rotation(FIRST).is_some_and(|rotation| rotation.record_count() > 0);
        if has_started && !self.enabled_changes.is_empty() && self.rng.one_in(odds) {
            let change = self.rng.pick(&self.enabled_changes);
            self.apply_external_change(change, account);
        }
    }

    /// Lets someone else make `change`, if it is possible now.
    pub fn apply_external_change(&mut self, change: ExternalChange, account: &mut Account) {
        self.checker.observe(account);
        let mut actor = OtherActor { account, checker: &mut self.checker, rng: &mut self.rng };
        if let Some(details) = (change.apply)(&mut actor) {
            self.others_interfered = true;
            self.checker.count(change.label);
            self.log(format!("!! {}: {details}", change.label));
        }
        self.checker.observe(account);
    }

    /// Applies what the first operator's hooks have logged. No hook may be running.
    pub fn apply_hooks(&mut self, attempt: Attempt, account: &mut Account) {
        if attempt.operator != FIRST {
            return;
        }
        let Some(database) = &mut self.database else { return };
        let effects = database.apply_log(attempt, &mut self.checker, account);
        self.others_interfered |= effects.broke_a_service;
        for action in effects.actions {
            self.checker.count("hook action");
            self.log(format!("## {action}"));
        }
    }
}

/// A cloneable handle to a seed's state and to its simulated account.
#[derive(Clone)]
pub struct SharedState {
    /// The simulated AWS account.
    pub simulator: Simulator,
    state: Arc<Mutex<SeedState>>,
}

impl SharedState {
    /// Creates the first handle.
    pub fn new(simulator: Simulator, state: SeedState) -> Self {
        Self { simulator, state: Arc::new(Mutex::new(state)) }
    }

    /// Locks and returns the seed's state.
    pub fn lock(&self) -> MutexGuard<'_, SeedState> {
        self.state.lock().unwrap()
    }

    /// Locks the account and then the seed's state, and passes both to `access`.
    pub fn with_account<T>(&self, access: impl FnOnce(&mut SeedState, &mut Account) -> T) -> T {
        self.simulator.with_account(|account| access(&mut self.lock(), account))
    }
}
