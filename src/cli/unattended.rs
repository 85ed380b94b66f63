//! The front end for `--yes`: flags decide, and the story is printed as it happens.

use super::args::OnFailure;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::{Kind, Problem};
use crate::exec::{Decision, Order, Session, Update};
use crate::input::prompt;
use crate::machine::{Consent, Goal, Step};
use crate::plan::{Values, Wanted};
use crate::report::{Feed, plain};

impl Invocation<'_> {
    pub async fn drive(
        &mut self,
        context: &Context,
        mut session: Session,
        order: Order,
        on_failure: OnFailure,
        warnings: &[String],
    ) -> Result<Exit, Problem> {
        let host = self.host;
        let records_before = session.rotation().records();
        let mut may_roll_back = on_failure == OnFailure::Rollback;
        let (mut refusal, mut interrupted) = (None, false);
        let can_prompt = self.check_prompt();
        let mut feed = Feed::new(self.console, self.json, &context.meter);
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
                Update::Refused(problem) | Update::Asks { problem, .. } => {
                    (refusal, may_roll_back) = (Some(problem), false)
                }
                Update::Idle if may_roll_back && session.rotation().may_roll_back_unasked() => {
                    may_roll_back = false;
                    let back = Goal::Back { to: Step::Create, after_failure: true };
                    let proceed = session.rotation().consent().proceed.clone();
                    session.go(Order {
                        consent: Consent { proceed, ..Consent::unattended() },
                        ..back.into()
                    });
                }
                Update::Idle => session.leave(),
                Update::Wants(wanted) => {
                    let asking = async {
                        can_prompt.clone()?;
                        ask(&wanted).await
                    };
                    match host.interrupts.unless_raised(asking).await {
                        Some(Ok(Some(values))) => session.decide(Decision::Supply(values)),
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
            false => Err(Kind::Input
                .problem("a value has to be typed, and there is no terminal")
                .next("Run this in a terminal, or give the value with --values FILE.")),
        }
    }

    /// `None` if the operator gives up.
    pub async fn ask(&self, wanted: &[Wanted]) -> Result<Option<Values>, Problem> {
        self.host.interrupts.unless_raised(ask(wanted)).await.unwrap_or(Ok(None))
    }
}

async fn ask(wanted: &[Wanted]) -> Result<Option<Values>, Problem> {
    let mut values = Values::new();
    for Wanted { variable, tier } in wanted {
        let typed = prompt(variable, *tier).await.map_err(|error| {
            Kind::Error.problem("cannot read from the terminal").because(error.to_string())
        })?;
        let Some(value) = typed else { return Ok(None) };
        values.insert(variable.clone(), value);
    }
    Ok(Some(values))
}
