//! Runs one seed: its starting situation, then the operators' random commands while faults are
//! injected, and finally the recovery without faults.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::access_keys::KEY_CHANGES;
use super::checker::{FIRST, SECOND};
use super::commands::{Interruption, LEASE_EXPIRY};
use super::faults::Fault;
use super::other_actors::EXTERNAL_CHANGES;
use super::scenario::{Scenario, ScenarioOptions, Subject};
use super::starting_situations::{
    KEY_SITUATIONS, STARTING_SITUATIONS, ScriptStep, StartingSituation,
};
use super::state::{SeedState, SharedState};
use crate::machine::Step;
use crate::tests::rng::Rng;
use crate::tests::world::Snapshot;

/// The command that finishes a rotation, even one that was rolling back.
pub const FINISH: &str = "resume ID --forward --yes --delete-old";
/// The command that rolls a rotation back completely.
pub const ROLL_BACK: &str = "rollback ID --yes";
/// The command that rolls back even if the old values may no longer work.
pub const ROLL_BACK_OUTDATED: &str = "rollback ID --yes --allow-outdated-values";
/// The command that also rolls back services that someone else has deployed since.
pub const REBASE: &str = "rollback ID --yes --allow-outdated-values --rebase";

/// The commands that an operator picks from once their rotation exists.
const RANDOM_COMMANDS: [&str; 15] = [
    "resume ID --yes",
    "resume ID --yes --delete-old",
    "resume ID --yes --delete-old --newer-value copy",
    "resume ID --yes --delete-old --newer-value discard",
    "resume ID --yes --adopt",
    "resume ID --forward --yes --until update --on-failure stop",
    FINISH,
    FINISH,
    ROLL_BACK,
    ROLL_BACK_OUTDATED,
    "rollback ID --yes --to register",
    "rollback ID --yes --to update",
    "rollback ID --yes --to delete",
    "rollback ID --yes --rebase",
    REBASE,
];
/// The commands that add the other readers of the old secrets to a rotation.
const ADD_READERS: [&str; 3] = [
    "resume ID --yes --include-readers",
    "resume ID --yes --include-readers --delete-old",
    "resume ID --yes --include-readers --until update --on-failure stop",
];
/// The flags that an operator picks from to start a rotation.
const RUN_FLAGS: [&str; 7] = [
    "--until create",
    "--until register",
    "--until update",
    "",
    "--on-failure stop",
    "--delete-old",
    "--delete-old",
];
/// A pause after which a change can no longer be excused as a race.
const LONG_PAUSE: Duration = Duration::from_secs(40);

/// The outcome of one seed.
pub struct SeedResult {
    /// The first promise that was broken, and how.
    pub violation: Option<String>,
    /// How often each kind of event occurred.
    pub counts: BTreeMap<&'static str, usize>,
    /// Everything that happened, in order.
    pub trace: Vec<String>,
}

/// A seed that is running. Its methods act as the two operators.
pub struct SeedRun {
    /// The account and the plans.
    pub scenario: Scenario,
    /// The state that the operators' processes share.
    pub shared: SharedState,
    /// The account before the first command.
    pub initial_snapshot: Snapshot,
}

/// Makes a seed's first random choices: the options of its scenario, and its starting situation.
pub fn draw_options_and_situation(
    seed: u64,
    rng: &mut Rng,
) -> (ScenarioOptions, Option<StartingSituation>) {
    let mut options = ScenarioOptions::draw(rng);
    let has_script = rng.one_in(3);
    options.subject = Subject::of_seed(seed, has_script);
    if !has_script {
        return (options, None);
    }
    let is_about_keys = options.subject == Subject::AccessKey && rng.one_in(2);
    let situation =
        rng.pick(if is_about_keys { &KEY_SITUATIONS[..] } else { &STARTING_SITUATIONS });
    (situation.adjust)(&mut options);
    (options, Some(situation))
}

/// Runs one seed from start to end. The runtime's clock must be paused.
pub async fn simulate(seed: u64) -> SeedResult {
    let mut rng = Rng::new(seed);
    let (options, situation) = draw_options_and_situation(seed, &mut rng);
    let run = SeedRun::new(&options, rng);
    if options.subject == Subject::Schedule {
        // Its task definition and secrets were only just created.
        sleep(Duration::from_secs(3)).await;
    }
    if let Some(situation) = situation {
        for step in situation.script {
            Box::pin(run.run_script_step(*step)).await;
        }
    }
    Box::pin(run.run_commands_with_faults()).await;
    Box::pin(run.recover()).await;
    if options.subject == Subject::TerraformPlan {
        Box::pin(run.check_handoff()).await;
    }
    if run.rotation(FIRST).is_some_and(|rotation| rotation.has_added_readers()) {
        run.count_and_log("readers added later");
    }
    let mut state = run.shared.lock();
    state.checker.count("seed");
    SeedResult {
        violation: state.checker.violation.take(),
        counts: std::mem::take(&mut state.checker.counts),
        trace: std::mem::take(&mut state.trace),
    }
}

impl SeedRun {
    fn new(options: &ScenarioOptions, mut rng: Rng) -> Self {
        let (scenario, database) = Scenario::draw(options, &mut rng);
        let simulator = scenario.world.injector.simulator.clone();
        let state = SeedState::new(rng, database, &scenario);
        let shared = SharedState::new(simulator, state);
        shared.with_account(|state, account| state.checker.observe(account));
        let run = Self { initial_snapshot: scenario.world.snapshot(), scenario, shared };
        let features = [
            (options.subject == Subject::Schedule, "seed with no service"),
            (options.subject == Subject::SeparateSecrets, "seed with separate secrets"),
            (options.subject == Subject::NamedSecret, "seed that starts from a secret"),
            (options.subject == Subject::TerraformPlan, "seed that starts from a Terraform plan"),
            (options.subject == Subject::AccessKey, "seed with an access key"),
            (options.uses_s3, "seed with state in S3"),
            (run.scenario.has_hooks, "seed with hooks"),
            (options.no_undo_flag.is_some(), "seed that keeps no copy of the old value"),
            (options.unused_families > 0, "seed with a large account"),
        ];
        for (is_present, feature) in features {
            if is_present {
                run.count_and_log(feature);
            }
        }
        run
    }

    /// Makes a random choice with the seed's generator.
    pub fn draw<T>(&self, choose: impl FnOnce(&mut Rng) -> T) -> T {
        choose(&mut self.shared.lock().rng)
    }

    /// Adds an event to both the totals and the trace.
    pub fn count_and_log(&self, event: &'static str) {
        self.shared.lock().count_and_log(event);
    }

    /// Records a violation of `promise` unless `condition` is true.
    pub fn require(&self, promise: u8, condition: bool, describe: impl FnOnce() -> String) {
        self.shared.lock().checker.require(promise, condition, describe);
    }

    /// Waits until every outage is over and the lease of every killed process has expired.
    pub async fn wait_for_faults_to_end(&self) {
        let lease_expiry = if self.scenario.uses_s3 { LEASE_EXPIRY } else { Duration::ZERO };
        sleep(Duration::from_secs(20) + lease_expiry).await;
        self.reread_journal(FIRST).await;
        self.reread_journal(SECOND).await;
    }

    async fn run_script_step(&self, step: ScriptStep) {
        match step {
            ScriptStep::Start(flags) => self.start_first_rotation(flags).await,
            ScriptStep::Command(line) => {
                self.command(FIRST, line).await;
            }
            ScriptStep::Someone(change) => {
                self.shared
                    .with_account(|state, account| state.apply_external_change(change, account));
                sleep(LONG_PAUSE).await;
            }
            ScriptStep::SuspendIn(step, change) => {
                self.shared.lock().planned_suspension = Some((step, change));
            }
            ScriptStep::KillBefore(operation) => self.shared.lock().planned_kill = Some(operation),
            ScriptStep::SecondStarts(flags) => {
                self.start_second_rotation(&format!("--soak 2s {flags}"), Interruption::None).await;
                sleep(LONG_PAUSE).await;
            }
            ScriptStep::SecondIsKilledInStabilityPeriod => {
                self.kill_second_rotation_in_stability_period().await;
                sleep(LONG_PAUSE).await;
            }
            ScriptStep::SecondCommand(line) => self.second_command(line).await,
            ScriptStep::RollBackFailingServices => self.roll_back_failing_services().await,
        }
    }

    async fn start_first_rotation(&self, flags: &str) {
        self.command(FIRST, &format!("{} --yes {flags}", self.scenario.start_command)).await;
    }

    /// Starts the second rotation, if the scenario has one.
    async fn start_second_rotation(&self, flags: &str, interruption: Interruption) {
        let Some(plan_args) = &self.scenario.second_plan_args else { return };
        self.command_with(SECOND, &format!("run {plan_args} --yes {flags}"), interruption).await;
        if self.scenario.uses_s3 && self.rotation(SECOND).is_none() {
            // The request that creates its journal may still arrive late.
            sleep(Duration::from_secs(3)).await;
            self.reread_journal(SECOND).await;
        }
        if self.rotation(SECOND).is_some() {
            self.count_and_log("second rotation");
        }
    }

    /// Starts the second rotation with a long stability period, and kills it before that ends.
    async fn kill_second_rotation_in_stability_period(&self) {
        let kill = Interruption::KillAfter(Duration::from_secs(25));
        self.start_second_rotation("--soak 40s", kill).await;
    }

    /// Runs a command on the second rotation, if that exists.
    pub async fn second_command(&self, line: &str) {
        if self.rotation(SECOND).is_some() {
            self.command(SECOND, &format!("{line} --soak 2s")).await;
        }
    }

    /// Runs a random command as the second operator, or starts their rotation.
    async fn random_second_command(&self) {
        if self.rotation(SECOND).is_some() {
            self.second_command(self.draw(|rng| rng.pick(&RANDOM_COMMANDS))).await;
        } else if self.draw(|rng| rng.one_in(4)) {
            self.kill_second_rotation_in_stability_period().await;
        } else {
            let flags = self.draw(|rng| rng.pick(&RUN_FLAGS));
            self.start_second_rotation(&format!("--soak 2s {flags}"), Interruption::None).await;
        }
    }

    /// Runs a random command as the first operator, who sometimes interrupts it or rolls back.
    async fn random_first_command(&self) {
        let delay = self.draw(|rng| rng.duration(12));
        let mut line = self.draw(|rng| rng.pick(&RANDOM_COMMANDS));
        if self.scenario.subject == Subject::LateReaders && self.draw(|rng| rng.one_in(2)) {
            line = self.draw(|rng| rng.pick(&ADD_READERS));
        }
        match self.draw(|rng| rng.below(10)) {
            0 => {
                let step = self.draw(|rng| rng.pick(&[Step::Create, Step::Create, Step::Update]));
                self.forward_then_roll_back(FIRST, delay, step).await;
            }
            1 => {
                self.command_with(FIRST, line, Interruption::InterruptAfter(delay)).await;
            }
            _ => {
                self.command(FIRST, line).await;
            }
        }
    }

    /// Runs a random command of each operator at the same time.
    async fn random_concurrent_commands(&self) {
        self.count_and_log("two commands at once");
        self.shared.lock().has_concurrent_commands = true;
        let delay = self.draw(|rng| rng.duration(8));
        let second = async {
            sleep(delay).await;
            self.random_second_command().await;
        };
        futures::join!(Box::pin(self.random_first_command()), Box::pin(second));
        self.shared.lock().has_concurrent_commands = false;
    }

    /// Waits for a random time between two commands. Someone else may make a change first.
    async fn random_pause(&self) {
        let pause = self.shared.with_account(|state, account| {
            state.maybe_apply_external_change(2, account);
            let max_seconds = state.rng.pick(&[1, 1, 10, 60]);
            state.rng.duration(max_seconds)
        });
        sleep(pause).await;
    }

    /// Enables about half of the faults and, in half of the seeds, a quarter of the changes.
    fn enable_random_faults(&self) {
        self.shared.with_account(|state, _| {
            state.planned_suspension = None;
            state.planned_kill = None;
            state.enabled_faults = state.rng.subset(&Fault::ALL);
            if state.rng.one_in(2) {
                let half = state.rng.subset(&EXTERNAL_CHANGES);
                state.enabled_changes = state.rng.subset(&half);
                if self.scenario.subject == Subject::AccessKey {
                    state.enabled_changes.extend(state.rng.subset(&KEY_CHANGES));
                }
            }
        });
    }

    /// Starts the first rotation unless it exists. If that fails, retries without faults.
    async fn ensure_first_rotation(&self, flags: &str) {
        if self.rotation(FIRST).is_none() {
            self.start_first_rotation(flags).await;
        }
        if self.rotation(FIRST).is_none() {
            let faults = std::mem::take(&mut self.shared.lock().enabled_faults);
            self.wait_for_faults_to_end().await;
            if self.rotation(FIRST).is_none() {
                self.start_first_rotation(flags).await;
            }
            self.shared.lock().enabled_faults = faults;
        }
    }

    /// Runs the random part of the seed: a few rounds of commands, with faults enabled.
    async fn run_commands_with_faults(&self) {
        self.enable_random_faults();
        let max_rounds = if self.rotation(FIRST).is_some() { 2 } else { 5 };
        let flags = self.draw(|rng| rng.pick(&RUN_FLAGS));
        self.ensure_first_rotation(flags).await;

        let has_second_plan = self.scenario.second_plan_args.is_some();
        // Hooks and local files work in real time, so two processes would not replay exactly.
        let can_overlap = self.scenario.uses_s3 && !self.scenario.has_hooks;
        let rounds = 1 + self.draw(|rng| rng.below(max_rounds));
        for _ in 0..rounds {
            self.random_pause().await;
            if has_second_plan && can_overlap && !self.draw(|rng| rng.one_in(3)) {
                self.random_concurrent_commands().await;
                continue;
            }
            if has_second_plan && !self.draw(|rng| rng.one_in(3)) {
                Box::pin(self.random_second_command()).await;
                self.random_pause().await;
            }
            Box::pin(self.random_first_command()).await;
        }
    }
}
