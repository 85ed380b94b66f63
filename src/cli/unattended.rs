//! Runs a rotation without the TUI (`--yes`). The flags give every approval in advance.

use std::io;

use tokio::time::sleep_until;

use super::args::OnFailure;
use super::{Exit, Invocation, logging};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::exec::{EngineCommand, EngineEvent, GoalRequest, Session};
use crate::input::prompt;
use crate::plan::{EnteredValues, RequiredValue};
use crate::report::{EventPrinter, plain};

impl Invocation<'_> {
    /// Prints `warnings`, runs `request` until the engine stops, and prints the summary.
    ///
    /// Progress is printed as it happens. A question from the engine ends the run, because nobody
    /// is there to answer it.
    pub async fn run_unattended(
        &mut self,
        context: &Context,
        mut session: Session,
        request: GoalRequest,
        on_failure: OnFailure,
        warnings: &[String],
    ) -> Result<Exit, Problem> {
        let host = self.host;
        let records_before = session.rotation().record_count();
        let mut may_roll_back = on_failure == OnFailure::Rollback;
        let mut refusal = None;
        let mut interrupted = false;
        let can_prompt = self.console.can_prompt;
        let mut printer = EventPrinter::new(self.console, self.format, &context.progress);
        for warning in warnings {
            printer.warn(session.rotation(), warning, host.clock.now());
        }

        session.request_goal(request);
        loop {
            let event = tokio::select! {
                biased;
                () = host.interrupts.wait_for(1), if !interrupted => {
                    interrupted = true;
                    session.close();
                    continue;
                }
                event = session.next() => event,
                () = sleep_until(printer.heartbeat_due()) => {
                    printer.print_heartbeat(session.rotation(), host.clock.now());
                    continue;
                }
            };
            let Some(event) = event else { break };
            printer.print(session.rotation(), &event, host.clock.now());
            match event {
                EngineEvent::Refused(problem) | EngineEvent::ConsentNeeded { problem, .. } => {
                    refusal = Some(problem);
                    may_roll_back = false;
                }
                EngineEvent::Idle => {
                    if may_roll_back && session.rotation().may_roll_back_automatically() {
                        may_roll_back = false;
                        session.request_goal(GoalRequest::automatic_rollback(session.rotation()));
                    } else {
                        session.close();
                    }
                }
                EngineEvent::ValuesNeeded(required) => {
                    let ask_operator = async {
                        check_can_prompt(can_prompt, &required)?;
                        prompt_for_each(&required).await
                    };
                    match host.interrupts.run_unless_interrupted(ask_operator).await {
                        Some(Ok(Some(values))) => session.send(EngineCommand::SupplyValues(values)),
                        Some(Err(problem)) => {
                            refusal = Some(problem);
                            session.close();
                        }
                        // The operator canceled the prompt, or a signal arrived.
                        Some(Ok(None)) | None => {
                            refusal = None;
                            session.close();
                        }
                    }
                }
                EngineEvent::Recorded(_)
                | EngineEvent::ActivityChanged(_)
                | EngineEvent::Notice(_)
                | EngineEvent::Observed(_)
                | EngineEvent::DeletionPreviewed(_)
                | EngineEvent::Refreshed(_)
                | EngineEvent::Output { .. } => {}
            }
        }
        drop(printer);

        let rotation = session.rotation();
        let journal_unchanged = rotation.record_count() == records_before;
        let recorded_problem = rotation.stop_reason().and_then(|stop| stop.problem());
        let exit = match refusal {
            Some(problem) if journal_unchanged => return Err(problem),
            // The summary shows a problem that is in the journal, so it is not printed here.
            Some(problem) if recorded_problem == Some(&problem) => Exit::for_rotation(rotation),
            Some(problem) => {
                logging::log_problem(&problem);
                self.console.eprint(plain::problem(&problem));
                Exit::Stopped
            }
            None if interrupted && journal_unchanged => Exit::Interrupted,
            None => Exit::for_rotation(rotation),
        };
        Ok(self.finish_with_summary(rotation, exit).await)
    }

    /// Prompts for each value. Returns `None` if the operator cancels or a signal arrives.
    pub async fn prompt_for_values(
        &self,
        required: &[RequiredValue],
    ) -> Result<Option<EnteredValues>, Problem> {
        check_can_prompt(self.console.can_prompt, required)?;
        let answers = self.host.interrupts.run_unless_interrupted(prompt_for_each(required)).await;
        answers.unwrap_or(Ok(None))
    }
}

/// Fails if a value is `required`, and there is no terminal on which the operator can type it.
fn check_can_prompt(can_prompt: bool, required: &[RequiredValue]) -> Result<(), Problem> {
    let Some(first) = required.first().filter(|_| !can_prompt) else { return Ok(()) };
    let next = if first.is_admin_login {
        "Run this in a terminal. A rotator with admin = \"prompt\" asks for its administrator."
    } else {
        "Run this in a terminal, or supply the value with --values FILE."
    };
    Err(ErrorKind::Input
        .problem("a value must be typed at a prompt, but there is no terminal")
        .next(next))
}

/// Prompts for each value in turn. Returns `None` if the operator cancels.
async fn prompt_for_each(required: &[RequiredValue]) -> Result<Option<EnteredValues>, Problem> {
    let mut values = EnteredValues::new();
    for required @ RequiredValue { variable, tier, .. } in required {
        let answer = prompt(&required.title(), variable, *tier).await.map_err(terminal_problem)?;
        let Some(value) = answer else { return Ok(None) };
        values.insert(variable.clone(), value);
    }
    Ok(Some(values))
}

/// Converts an error from a prompt to a problem.
pub fn terminal_problem(error: io::Error) -> Problem {
    ErrorKind::Error
        .problem("cannot read from the terminal")
        .because(error.to_string())
        .with_source(error)
}
