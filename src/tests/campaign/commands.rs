//! Runs each of an operator's commands as a separate simulated process, and checks how it ends.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::checker::promise;
use super::operator::SeedRun;
use super::process::{Process, USERS};
use super::scenario::{BUCKET, Subject};
use crate::cli::Host;
use crate::domain::Problem;
use crate::exec::{EngineEvent, GoalRequest, Session};
use crate::machine::{Consent, Goal, Rotation, State, Step};
use crate::store::format;
use crate::tests::world::RunOutput;

/// A command that runs longer than this counts as hanging.
const COMMAND_TIMEOUT: Duration = Duration::from_hours(1);
/// The time after which the lease of a killed process has certainly expired.
pub const LEASE_EXPIRY: Duration = Duration::from_secs(62);

/// How the operator stops a command while it runs.
#[derive(Clone, Copy)]
pub enum Interruption {
    /// The operator lets the command run.
    None,
    /// The operator presses Ctrl-C after this time.
    InterruptAfter(Duration),
    /// The operator kills the process after this time.
    KillAfter(Duration),
}

impl SeedRun {
    /// Returns the operator's rotation, if it has a journal yet.
    pub fn rotation(&self, operator: usize) -> Option<Rotation> {
        self.shared.lock().checker.rotation(operator).cloned()
    }

    /// Returns the state of the operator's rotation, if it has a journal yet.
    pub fn rotation_state(&self, operator: usize) -> Option<State> {
        self.shared.lock().checker.rotation(operator).map(Rotation::state)
    }

    /// Returns the text of each journal in S3. It reads the simulator directly, so it cannot fail.
    fn s3_journals(&self) -> Vec<String> {
        fn rotation_id(key: &str) -> Option<&str> {
            key.split('/').nth(2)
        }
        self.scenario.world.account(|account| {
            let Some(bucket) = account.s3_buckets.get(BUCKET) else { return Vec::new() };
            let parts: Vec<_> =
                bucket.objects.iter().filter(|(key, _)| key.contains("journals/")).collect();
            parts
                .chunk_by(|(left, _), (right, _)| rotation_id(left) == rotation_id(right))
                .map(|journal| journal.iter().map(|(_, (text, _))| text.as_str()).collect())
                .collect()
        })
    }

    /// Gives the checker the operator's journal as it is stored. That can differ from what the
    /// process appended, because a write may be partial or arrive late.
    pub async fn reread_journal(&self, operator: usize) {
        let rotations: Vec<Result<Rotation, Problem>> = if self.scenario.uses_s3 {
            let decode =
                |text: String| Ok(format::decode_journal(text.as_bytes(), None, "S3")?.rotation);
            self.s3_journals().into_iter().map(decode).collect()
        } else {
            let summaries = self.scenario.world.host.store.list().await.unwrap();
            summaries.into_iter().map(|summary| summary.rotation).collect()
        };
        self.shared.with_account(|state, account| {
            for rotation in rotations {
                state.checker.require(promise::RESUMABLE, rotation.is_ok(), || {
                    format!("the journal is unreadable: {rotation:?}")
                });
                if let Ok(rotation) = rotation
                    && rotation.header.by.user == USERS[operator]
                {
                    state.checker.set_rotation(operator, rotation, account);
                }
            }
        });
    }

    /// Creates the process for a command, and the environment that it runs in.
    fn start_process(&self, operator: usize, description: &str) -> (Process, Host) {
        let mut state = self.shared.lock();
        state.checker.count("command");
        state.log(format!("$$ {}: {description}", USERS[operator]));
        let process = Process::new(&self.shared, operator);
        let host = process.host(&self.scenario);
        (process, host)
    }

    /// Stops what is left of a process, and checks its output and the journals for secret values.
    async fn finish_process(&self, process: &Process, output: &str) {
        let was_killed = process.state().is_dead;
        process.kill();
        let attempt = process.attempt_now();
        self.shared.with_account(|state, account| state.apply_hooks(attempt, account));
        self.reread_journal(process.operator).await;
        let journals = self.scenario.world.journals() + &self.s3_journals().concat();
        let waits_for_lease = self.shared.with_account(|state, account| {
            state.checker.observe(account);
            state.checker.check_no_leak("the output", output);
            state.checker.check_no_leak("the journal", &journals);
            // Most operators wait for the lease of a killed process to expire.
            was_killed && self.scenario.uses_s3 && !state.rng.one_in(4)
        });
        if waits_for_lease {
            sleep(LEASE_EXPIRY).await;
        }
    }

    /// Runs a command line, in which `ID` stands for the id of the operator's rotation. Returns
    /// `None` if the command hangs.
    pub async fn command(&self, operator: usize, line: &str) -> Option<RunOutput> {
        self.command_with(operator, line, Interruption::None).await
    }

    /// Runs a command like [`SeedRun::command`], and may interrupt or kill it.
    pub async fn command_with(
        &self,
        operator: usize,
        line: &str,
        interruption: Interruption,
    ) -> Option<RunOutput> {
        let rotation = self.rotation(operator);
        let id = rotation.as_ref().map_or("", Rotation::id);
        let mut line = line.replace(" ID", &format!(" {id}"));
        let needs_consent = line.contains("--delete-old") && !line.contains("--allow-unproven");
        if self.scenario.subject == Subject::Schedule && needs_consent {
            line += " --allow-unverified";
        }
        let (process, host) = self.start_process(operator, &line);
        let interrupt_then_time_out = async {
            match interruption {
                Interruption::None => {}
                Interruption::InterruptAfter(delay) => {
                    sleep(delay).await;
                    self.count_and_log("interrupted");
                    host.interrupts.raise();
                }
                Interruption::KillAfter(delay) => {
                    sleep(delay).await;
                    self.count_and_log("killed");
                    process.kill();
                }
            }
            sleep(COMMAND_TIMEOUT).await;
        };
        let args = shlex::split(&line).unwrap();
        let running = self.scenario.world.run_on(&host, args, &process.killed);
        let output = tokio::select! {
            biased;
            output = running => Some(output),
            () = interrupt_then_time_out => None,
        };
        self.require(promise::RESUMABLE, output.is_some(), || format!("`{line}` never ends"));
        let output = output?;
        let text = output.combined();
        self.shared.lock().log(format!("$$ {}: exit {:?}\n{text}", USERS[operator], output.exit));
        if output.exit.is_some() {
            host.store.close().await;
        }
        self.finish_process(&process, &text).await;

        // A command that drives the rotation must journal why it stopped. One that is refused, or
        // finds the work already done, leaves an interrupted journal unchanged.
        let drove_rotation = matches!(output.exit, Some(0 | 4 | 5 | 6))
            && !line.starts_with("status")
            && !process.state().journal_failed
            && !text.contains("already");
        let left_in_progress =
            drove_rotation && self.rotation_state(operator).is_some_and(State::is_in_progress);
        self.require(promise::RESUMABLE, !left_in_progress, || {
            format!("`{line}` left the rotation in progress")
        });
        self.require(promise::RESUMABLE, !text.contains("is a bug"), || {
            format!("`{line}` reported a bug")
        });
        Some(output)
    }

    /// Drives the rotation forward as the TUI does. After `delay`, requests a rollback to before
    /// `step`, even if an action is in progress.
    pub async fn forward_then_roll_back(&self, operator: usize, delay: Duration, step: Step) {
        let Some(rotation) = self.rotation(operator) else { return };
        let (process, host) =
            self.start_process(operator, &format!("forward, then roll back to {step}"));
        let request = |goal: Goal| GoalRequest { consent: Consent::unattended(), ..goal.into() };
        let drive = async {
            let Ok(context) = host.connect().await else { return };
            let Ok(mut session) = Session::open(&context, rotation.id()).await else { return };
            session.request_goal(request(Goal::through(Step::Delete)));
            let until_idle =
                async { while !matches!(session.next().await, None | Some(EngineEvent::Idle)) {} };
            if timeout(delay, until_idle).await.is_err() {
                self.count_and_log("rollback requested during an action");
                process.state().writes_since_rollback_request = Some(0);
            }
            session.request_goal(request(Goal::roll_back_to(step)));
            while let Some(event) = session.next().await {
                if matches!(event, EngineEvent::Idle | EngineEvent::ValuesNeeded(_)) {
                    session.close();
                }
            }
        };
        let has_ended = tokio::select! {
            biased;
            result = timeout(COMMAND_TIMEOUT, Box::pin(drive)) => result.is_ok(),
            () = process.killed.notified() => true,
        };
        self.require(promise::RESUMABLE, has_ended, || "an interactive session never ends".into());
        // An aborted task releases its journal's lock only when the runtime next polls it.
        sleep(Duration::from_millis(10)).await;
        host.store.close().await;
        self.finish_process(&process, "").await;
    }
}
