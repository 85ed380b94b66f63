//! Runs the operator's `--check` commands beside the watch.

use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinSet;

use crate::domain::text::between;
use crate::domain::verdict::CheckRun;
use crate::domain::{ErrorKind, Mask, Problem, Remedy, WatchRules};
use crate::input::{CommandOutcome, Shell};

const AGAIN_AFTER_A_PASS: Duration = Duration::from_secs(10);
const AGAIN_AFTER_A_FAILURE: Duration = Duration::from_secs(5);

pub struct CheckRunner {
    pub runs: Vec<CheckRun>,
    running: Vec<JoinSet<CommandOutcome>>,
    shell: Shell,
    mask: Mask,
}

impl CheckRunner {
    pub fn new(rules: &WatchRules, shell: Shell, mask: Mask) -> Self {
        let run = |command: &String| CheckRun { command: command.clone(), ..CheckRun::default() };
        let running = rules.checks.iter().map(|_| JoinSet::new()).collect();
        let shell = Shell { limit: rules.check_timeout.unsigned_abs(), ..shell };
        Self { runs: rules.checks.iter().map(run).collect(), running, shell, mask }
    }

    pub fn start_due(&mut self, now: Timestamp) {
        for (run, running) in self.runs.iter().zip(&mut self.running) {
            let due = run.latest.as_ref().is_none_or(|(result, ended)| {
                between(*ended, now)
                    >= if result.is_ok() { AGAIN_AFTER_A_PASS } else { AGAIN_AFTER_A_FAILURE }
            });
            if due && running.is_empty() {
                running.spawn(self.shell.clone().run(run.command.clone()));
            }
        }
    }

    /// Takes in the runs that have ended, and gives those that failed or first passed.
    pub fn collect(&mut self, now: Timestamp) -> Result<Vec<CheckRun>, Problem> {
        let mut news = Vec::new();
        for (run, running) in self.runs.iter_mut().zip(&mut self.running) {
            let Some(ended) = running.try_join_next() else { continue };
            let ended = ended.unwrap_or_else(CommandOutcome::unstarted);
            if ended.was_not_found() {
                let said = ended.result.err().unwrap_or_default();
                let problem = ErrorKind::Unavailable
                    .problem(format!("the check `{}` cannot be run here", run.command));
                return Err(problem
                    .because(said)
                    .next("Install it and resume.")
                    .offering(Remedy::ChangeCheckCommands));
            }
            let (output, result) = (ended.last_lines(&self.mask), ended.result);
            let routine = result.is_ok() && matches!(run.latest, Some((Ok(()), _)));
            run.output = output;
            run.failures_in_a_row = if result.is_ok() { 0 } else { run.failures_in_a_row + 1 };
            run.latest = Some((result, now));
            news.extend((!routine).then(|| run.clone()));
        }
        Ok(news)
    }
}
