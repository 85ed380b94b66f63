//! The front end for `--yes`: flags decide, and the story is printed as it happens.

use super::args::OnFailure;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::exec::{EngineCommand, EngineEvent, GoalRequest, Session};
use crate::input::prompt;
use crate::machine::{Consent, Goal, Step};
use crate::plan::{EnteredValues, RequiredValue};
use crate::report::{EventPrinter, plain};

impl Invocation<'_> {
    pub async fn drive(
        &mut self,
        context: &Context,
        mut session: Session,
        order: GoalRequest,
        on_failure: OnFailure,
        warnings: &[String],
    ) -> Result<Exit, Problem> {
        let host = self.host;
        let records_before = session.rotation().records();
        let mut may_roll_back = on_failure == OnFailure::Rollback;
        let (mut refusal, mut interrupted) = (None, false);
        let can_prompt = self.check_prompt();
        let mut feed = EventPrinter::new(self.console, self.json, &context.meter);
        warnings
            .iter()
            .for_each(|warning| feed.warn(session.rotation(), warning, host.clock.now()));

        session.go(order);
        loop {
            let update = tokio::select! {
                update = session.next() => update,
                () = host.interrupts.nth(1), if !interrupted => {
                    interrupted = true;
                    session.leave();
                    continue;
                }
            };
            let Some(update) = update else { break };
            feed.show(session.rotation(), &update, host.clock.now());
            match update {
                EngineEvent::Refused(problem) | EngineEvent::Asks { problem, .. } => {
                    (refusal, may_roll_back) = (Some(problem), false)
                }
                EngineEvent::Idle
                    if may_roll_back && session.rotation().may_roll_back_unasked() =>
                {
                    may_roll_back = false;
                    let back = Goal::Back { to: Step::Create, after_failure: true };
                    let proceed = session.rotation().consent().proceed.clone();
                    session.go(GoalRequest {
                        consent: Consent { proceed, ..Consent::unattended() },
                        ..back.into()
                    });
                }
                EngineEvent::Idle => session.leave(),
                EngineEvent::Wants(wanted) => {
                    let asking = async {
                        can_prompt.clone()?;
                        ask(&wanted).await
                    };
                    match host.interrupts.unless_raised(asking).await {
                        Some(Ok(Some(values))) => session.decide(EngineCommand::Supply(values)),
                        unanswered => {
                            refusal = unanswered.and_then(Result::err);
                            session.leave();
                        }
                    }
                }
                _ => {}
            }
        }
        drop(feed);

        let rotation = session.rotation();
        let exit = match refusal {
            Some(problem) if rotation.records() == records_before => return Err(problem),
            Some(problem) if rotation.stop().and_then(|stop| stop.problem()) == Some(&problem) => {
                Exit::after(rotation)
            }
            Some(problem) => {
                self.console.aside(plain::problem(&problem));
                Exit::Stopped
            }
            None if interrupted && rotation.records() == records_before => Exit::Interrupted,
            None => Exit::after(rotation),
        };
        Ok(self.conclude(rotation, exit).await)
    }

    pub fn check_prompt(&self) -> Result<(), Problem> {
        match self.console.can_prompt {
            true => Ok(()),
            false => Err(ErrorKind::Input
                .problem("a value has to be typed, and there is no terminal")
                .next("Run this in a terminal, or give the value with --values FILE.")),
        }
    }

    /// `None` if the operator gives up.
    pub async fn ask(&self, wanted: &[RequiredValue]) -> Result<Option<EnteredValues>, Problem> {
        self.host.interrupts.unless_raised(ask(wanted)).await.unwrap_or(Ok(None))
    }
}

async fn ask(wanted: &[RequiredValue]) -> Result<Option<EnteredValues>, Problem> {
    let mut values = EnteredValues::new();
    for RequiredValue { variable, tier } in wanted {
        let typed = prompt(variable, *tier).await.map_err(|error| {
            ErrorKind::Error.problem("cannot read from the terminal").because(error.to_string())
        })?;
        let Some(value) = typed else { return Ok(None) };
        values.insert(variable.clone(), value);
    }
    Ok(Some(values))
}
