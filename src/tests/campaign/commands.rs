//! Runs one command of an operator's as a process of its own, and judges how it ends.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::operator::Shift;
use super::process::{Process, USERS};
use super::scenario::BUCKET;
use crate::cli::Host;
use crate::domain::Problem;
use crate::exec::{EngineEvent, GoalRequest, Session};
use crate::machine::{Consent, Goal, Rotation, State, Step};
use crate::store::format;
use crate::tests::world::RunOutput;

const LONGEST_COMMAND: Duration = Duration::from_hours(1);
/// Longer than a lease lasts after its holder has died.
pub const LEASE_LAPSE: Duration = Duration::from_secs(62);

/// What the operator does to a command while it runs.
#[derive(Clone, Copy)]
pub enum Interference {
    None,
    InterruptAfter(Duration),
    KillAfter(Duration),
}

impl Shift {
    pub fn rotation(&self, operator: usize) -> Option<Rotation> {
        self.weather.sky().referee.rotation(operator).cloned()
    }

    pub fn state(&self, operator: usize) -> Option<State> {
        self.weather.sky().referee.rotation(operator).map(Rotation::state)
    }

    /// The text of each journal in S3, read without a call that could fail.
    fn shared_journals(&self) -> Vec<String> {
        self.plot.world.account(|account| {
            let objects = account.s3_buckets.get(BUCKET).into_iter().flat_map(|it| &it.objects);
            let parts = Vec::from_iter(objects.filter(|(key, _)| key.contains("journals/")));
            let journals =
                parts.chunk_by(|(a, _), (b, _)| a.split('/').nth(2) == b.split('/').nth(2));
            journals
                .map(|parts| parts.iter().map(|(_, (text, _))| text.as_str()).collect())
                .collect()
        })
    }

    /// Gives the referee the journal as it is stored, since a write may be torn or land late.
    pub async fn reread_journal(&self, operator: usize) {
        let rotations: Vec<Result<Rotation, Problem>> = if self.plot.is_in_s3 {
            let open =
                |text: String| Ok(format::decode_journal(text.as_bytes(), None, "S3")?.rotation);
            self.shared_journals().into_iter().map(open).collect()
        } else {
            let entries = self.plot.world.host.store.list().await.unwrap();
            entries.into_iter().map(|entry| entry.rotation).collect()
        };
        self.weather.with(|sky, account| {
            for rotation in rotations {
                sky.referee.require(4, rotation.is_ok(), || {
                    format!("the journal is unreadable: {rotation:?}")
                });
                if let Some(own) = rotation.ok().filter(|it| it.header.by.user == USERS[operator]) {
                    sky.referee.follow(operator, own, account);
                }
            }
        });
    }

    fn start(&self, operator: usize, what: &str) -> (Process, Host) {
        let mut sky = self.weather.sky();
        sky.referee.count("command");
        sky.tell(format!("$$ {}: {what}", USERS[operator]));
        let process = Process::new(&self.weather, operator);
        let host = process.host(&self.plot);
        (process, host)
    }

    async fn finish(&self, process: &Process, output: &str) {
        let was_killed = process.state().is_dead;
        process.kill();
        let sent = process.now();
        self.weather.with(|sky, account| sky.apply_hooks(sent, account));
        self.reread_journal(process.operator).await;
        let journals = self.plot.world.journals() + &self.shared_journals().concat();
        let waits = self.weather.with(|sky, account| {
            sky.referee.observe(account);
            sky.referee.judge_text("the output", output);
            sky.referee.judge_text("the journal", &journals);
            // Most people wait for a dead process's lease to lapse.
            was_killed && self.plot.is_in_s3 && !sky.luck.one_in(4)
        });
        if waits {
            sleep(LEASE_LAPSE).await;
        }
    }

    /// `ID` in `line` stands for the operator's rotation. Returns nothing if the command hangs.
    pub async fn command(&self, operator: usize, line: &str) -> Option<RunOutput> {
        self.command_with(operator, line, Interference::None).await
    }

    pub async fn command_with(
        &self,
        operator: usize,
        line: &str,
        interference: Interference,
    ) -> Option<RunOutput> {
        let rotation = self.rotation(operator);
        let line = line.replace(" ID", &format!(" {}", rotation.as_ref().map_or("", Rotation::id)));
        let (process, host) = self.start(operator, &line);
        let interfering = async {
            match interference {
                Interference::None => {}
                Interference::InterruptAfter(delay) => {
                    sleep(delay).await;
                    self.announce("interrupted");
                    host.interrupts.raise();
                }
                Interference::KillAfter(delay) => {
                    sleep(delay).await;
                    self.announce("killed");
                    process.kill();
                }
            }
            sleep(LONGEST_COMMAND).await;
        };
        let running = self.plot.world.run_on(&host, shlex::split(&line).unwrap(), &process.killed);
        let ran = tokio::select! {
            biased;
            ran = running => Some(ran),
            () = interfering => None,
        };
        self.weather.sky().referee.require(4, ran.is_some(), || format!("{line} never ends"));
        let ran = ran?;
        let output = ran.all();
        self.weather.sky().tell(format!("$$ {}: exit {:?}\n{output}", USERS[operator], ran.exit));
        if ran.exit.is_some() {
            host.store.wait_for_lock_release().await;
        }
        self.finish(&process, &output).await;

        // A command that is refused leaves a journal that was cut off as it is.
        let was_driven = matches!(ran.exit, Some(0 | 4 | 5 | 6))
            && !line.starts_with("status")
            && !process.state().journal_failed
            && !output.contains("already");
        let broke_down = was_driven && self.state(operator).is_some_and(State::is_in_progress);
        self.weather.sky().referee.require(4, !broke_down && !output.contains("is a bug"), || {
            format!("{line} broke down")
        });
        Some(ran)
    }

    pub fn announce(&self, what: &'static str) {
        let mut sky = self.weather.sky();
        sky.referee.count(what);
        sky.tell(format!("!! {what}"));
    }

    /// Goes forward as the TUI does, and after `delay` asks to go back to before `step`.
    pub async fn turn_around(&self, operator: usize, delay: Duration, step: Step) {
        let Some(rotation) = self.rotation(operator) else { return };
        let (process, host) = self.start(operator, &format!("forward, then back to {step}"));
        let order = |goal: Goal| GoalRequest { consent: Consent::unattended(), ..goal.into() };
        let driving = async {
            let context = host.connect().await.ok()?;
            let mut session = Session::open(&context, rotation.id()).await.ok()?;
            session.request_goal(order(Goal::through(Step::Delete)));
            let forward =
                async { while !matches!(session.next().await, None | Some(EngineEvent::Idle)) {} };
            if timeout(delay, forward).await.is_err() {
                self.announce("rollback requested during an action");
                process.state().writes_after_request = Some(0);
            }
            session.request_goal(order(Goal::roll_back_to(step)));
            while let Some(update) = session.next().await {
                if matches!(update, EngineEvent::Idle | EngineEvent::ValuesNeeded(_)) {
                    session.close();
                }
            }
            Some(())
        };
        let ended = tokio::select! {
            biased;
            ended = timeout(LONGEST_COMMAND, Box::pin(driving)) => ended.is_ok(),
            () = process.killed.notified() => true,
        };
        self.weather.sky().referee.require(4, ended, || "a session never ends".into());
        // An aborted task unlocks its journal only when the runtime gets to it.
        sleep(Duration::from_millis(10)).await;
        host.store.wait_for_lock_release().await;
        self.finish(&process, "").await;
    }
}
