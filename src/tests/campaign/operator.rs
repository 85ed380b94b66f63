//! The operators' shift: random decisions in bad weather, then a way to the end once it is calm.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::sleep;

use super::checker::{FIRST, SECOND};
use super::commands::{Interference, LEASE_LAPSE};
use super::faults::{Fault, Sky, Weather};
use super::openings::{Move, OPENINGS, Opening};
use super::other_actors::INTERFERENCES;
use super::scenario::{Plot, Setup};
use crate::machine::Step;
use crate::tests::rng::Rng;
use crate::tests::world::Snapshot;

pub const FORWARD: &str = "resume ID --forward --yes --delete-old";
pub const BACK: &str = "rollback ID --yes";
pub const BACK_STALE: &str = "rollback ID --yes --allow-stale";
pub const REBASE: &str = "rollback ID --yes --allow-stale --rebase";
const DECISIONS: [&str; 15] = [
    "resume ID --yes",
    "resume ID --yes --delete-old",
    "resume ID --yes --delete-old --newer-value carry",
    "resume ID --yes --delete-old --newer-value trash",
    "resume ID --yes --adopt",
    "resume ID --forward --yes --until update --on-failure stop",
    FORWARD,
    FORWARD,
    BACK,
    BACK_STALE,
    "rollback ID --yes --to register",
    "rollback ID --yes --to update",
    "rollback ID --yes --to delete",
    "rollback ID --yes --rebase",
    REBASE,
];
const RUN_FLAGS: [&str; 7] = [
    "--until create",
    "--until register",
    "--until update",
    "",
    "--on-failure stop",
    "--delete-old",
    "--delete-old",
];
/// Longer than any check may be old.
const LONG_PAUSE: Duration = Duration::from_secs(40);

pub struct Played {
    pub violation: Option<String>,
    pub counts: BTreeMap<&'static str, usize>,
    pub story: Vec<String>,
}

pub struct Shift {
    pub plot: Plot,
    pub weather: Weather,
    pub before: Snapshot,
}

/// The first things that a seed decides.
pub fn draw_start(luck: &mut Rng) -> (Setup, Option<Opening>) {
    let mut setup = Setup::draw(luck);
    let opening = luck.one_in(3).then(|| luck.pick(&OPENINGS));
    opening.inspect(|it| (it.adjust)(&mut setup));
    (setup, opening)
}

pub async fn work(seed: u64) -> Played {
    let mut luck = Rng::new(seed);
    let (setup, opening) = draw_start(&mut luck);
    let shift = Shift::begin(&setup, luck);
    for step in opening.map_or(&[][..], |it| it.moves) {
        Box::pin(shift.play(*step)).await;
    }
    Box::pin(shift.storm()).await;
    Box::pin(shift.calm()).await;
    let mut sky = shift.weather.sky();
    sky.referee.count("seed");
    Played {
        violation: sky.referee.violation.take(),
        counts: std::mem::take(&mut sky.referee.counts),
        story: std::mem::take(&mut sky.story),
    }
}

impl Shift {
    fn begin(setup: &Setup, mut luck: Rng) -> Self {
        let (plot, database) = Plot::draw(setup, &mut luck);
        let sky = Arc::new(Mutex::new(Sky::new(luck, database)));
        let weather = Weather { simulator: plot.world.tap.simulator.clone(), sky };
        weather.with(|sky, account| sky.referee.observe(account));
        let shift = Self { before: plot.world.snapshot(), plot, weather };
        let features = [
            (setup.is_in_s3, "seed with state in S3"),
            (shift.plot.has_hooks, "seed with hooks"),
            (!setup.risk.is_empty(), "seed that keeps no last copy"),
            (setup.idle_families > 0, "seed with a large account"),
        ];
        features.into_iter().filter(|(has, _)| *has).for_each(|(_, what)| shift.announce(what));
        shift
    }

    pub fn draw<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut self.weather.sky().luck)
    }

    /// Waits until every outage is over and every dead process's lease has lapsed.
    pub async fn wait_out_faults(&self) {
        let leases = if self.plot.is_in_s3 { LEASE_LAPSE } else { Duration::ZERO };
        sleep(Duration::from_secs(20) + leases).await;
        self.reread_journal(FIRST).await;
        self.reread_journal(SECOND).await;
    }

    async fn play(&self, step: Move) {
        match step {
            Move::Run(flags) => self.run_first(flags).await,
            Move::Decide(line) => _ = self.command(FIRST, line).await,
            Move::Someone(interference) => {
                self.weather.with(|sky, account| sky.perform(interference, account));
                sleep(LONG_PAUSE).await;
            }
            Move::SuspendIn(step, interference) => {
                self.weather.sky().planned_suspension = Some((step, interference))
            }
            Move::SecondRuns(flags) => {
                self.run_second(&format!("--soak 2s {flags}"), Interference::None).await;
                sleep(LONG_PAUSE).await;
            }
            Move::SecondIsKilledInSoak => {
                self.kill_second_in_soak().await;
                sleep(LONG_PAUSE).await;
            }
            Move::SecondDecides(line) => self.second_decides(line).await,
            Move::RollBackFailing => self.roll_back_failing_services().await,
        }
    }

    async fn run_first(&self, flags: &str) {
        self.command(FIRST, &format!("run {} --yes {flags}", self.plot.plan)).await;
    }

    async fn run_second(&self, flags: &str, interference: Interference) {
        let Some(plan) = &self.plot.second_plan else { return };
        self.command_with(SECOND, &format!("run {plan} --yes {flags}"), interference).await;
        if self.plot.is_in_s3 && self.rotation(SECOND).is_none() {
            // The request that creates its journal may still land.
            sleep(Duration::from_secs(3)).await;
            self.reread_journal(SECOND).await;
        }
        if self.rotation(SECOND).is_some() {
            self.announce("second rotation");
        }
    }

    async fn kill_second_in_soak(&self) {
        self.run_second("--soak 40s", Interference::KillAfter(Duration::from_secs(25))).await;
    }

    pub async fn second_decides(&self, line: &str) {
        if self.rotation(SECOND).is_some() {
            self.command(SECOND, &format!("{line} --soak 2s")).await;
        }
    }

    async fn second_acts(&self) {
        if self.rotation(SECOND).is_some() {
            self.second_decides(self.draw(|luck| luck.pick(&DECISIONS))).await;
        } else if self.draw(|luck| luck.one_in(4)) {
            self.kill_second_in_soak().await;
        } else {
            let flags = self.draw(|luck| luck.pick(&RUN_FLAGS));
            self.run_second(&format!("--soak 2s {flags}"), Interference::None).await;
        }
    }

    async fn first_acts(&self) {
        let delay = self.draw(|luck| luck.time(12));
        let decision = self.draw(|luck| luck.pick(&DECISIONS));
        match self.draw(|luck| luck.below(10)) {
            0 => {
                let step = self.draw(|luck| luck.pick(&[Step::Create, Step::Create, Step::Update]));
                self.turn_around(FIRST, delay, step).await;
            }
            1 => _ = self.command_with(FIRST, decision, Interference::InterruptAfter(delay)).await,
            _ => _ = self.command(FIRST, decision).await,
        }
    }

    async fn both_act(&self) {
        self.announce("two commands at once");
        self.weather.sky().is_concurrent = true;
        let delay = self.draw(|luck| luck.time(8));
        let second = async {
            sleep(delay).await;
            self.second_acts().await;
        };
        futures::join!(Box::pin(self.first_acts()), Box::pin(second));
        self.weather.sky().is_concurrent = false;
    }

    async fn pause(&self) {
        let pause = self.weather.with(|sky, account| {
            sky.let_strangers_in(2, account);
            let longest = sky.luck.pick(&[1, 1, 10, 60]);
            sky.luck.time(longest)
        });
        sleep(pause).await;
    }

    async fn storm(&self) {
        self.weather.with(|sky, _| {
            sky.planned_suspension = None;
            sky.faults = sky.luck.some(&Fault::ALL);
            if sky.luck.one_in(2) {
                let half = sky.luck.some(&INTERFERENCES);
                sky.interferences = sky.luck.some(&half);
            }
        });
        let most_decisions = if self.rotation(FIRST).is_some() { 2 } else { 5 };
        let flags = self.draw(|luck| luck.pick(&RUN_FLAGS));
        if self.rotation(FIRST).is_none() {
            self.run_first(flags).await;
        }
        if self.rotation(FIRST).is_none() {
            let faults = std::mem::take(&mut self.weather.sky().faults);
            self.wait_out_faults().await;
            if self.rotation(FIRST).is_none() {
                self.run_first(flags).await;
            }
            self.weather.sky().faults = faults;
        }
        for _ in 0..=self.draw(|luck| luck.below(most_decisions)) {
            self.pause().await;
            let has_second = self.plot.second_plan.is_some();
            // Hooks and local files work in real time, so two processes would not replay exactly.
            let can_overlap = self.plot.is_in_s3 && !self.plot.has_hooks;
            if has_second && can_overlap && !self.draw(|luck| luck.one_in(3)) {
                self.both_act().await;
                continue;
            }
            if has_second && !self.draw(|luck| luck.one_in(3)) {
                Box::pin(self.second_acts()).await;
                self.pause().await;
            }
            Box::pin(self.first_acts()).await;
        }
    }
}
