//! `sweep` and `purge`, which delete what rotations have left behind.

use serde_json::json;

use super::args::{Note, OnFailure, Sweep};
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::Problem;
use crate::exec::{EngineCommand, EngineEvent, GoalRequest, Session};
use crate::machine::{Consent, Goal, Step};
use crate::report::EventPrinter;
use crate::tui::Start;

impl Invocation<'_> {
    pub async fn sweep(
        &mut self,
        Sweep { names, yes, note, trash, search }: &Sweep,
    ) -> Result<Exit, Problem> {
        if !yes {
            self.check_screen()?;
        }
        let cleanup =
            search.over(trash.over(self.host.config.plan(None, None)?.plan.cleanup.for_a_sweep())?);
        let finding = async |it: &Context| it.propose_sweep(&it.names(names).await?, cleanup).await;
        let (context, Some(mut sweep)) = self.look("Looking for orphans", finding).await? else {
            return Ok(self.nothing_to_do("There is no orphan that may be deleted."));
        };
        sweep.plan.note.clone_from(&note.note);
        if !yes {
            return self.attend_with(Start::Review(sweep.into()), async { Ok(context) }).await;
        }
        let session = Session::start(&context, &sweep).await?;
        let order =
            GoalRequest { consent: Consent::unattended(), ..Goal::through(Step::Delete).into() };
        self.drive(&context, session, order, OnFailure::Stop, &[]).await
    }

    pub async fn purge(
        &mut self,
        id: Option<&str>,
        yes: bool,
        note: &Note,
    ) -> Result<Exit, Problem> {
        if !yes {
            self.check_screen()?;
        }
        let rotation =
            self.find_and_note(Some(self.find_with_trash(id).await?.id()), "purge", note).await?;
        if rotation.in_trash().is_empty() {
            return Ok(self.nothing_to_do(&format!("The trash of {} is empty.", rotation.id())));
        }
        let (context, mut session) = self.open(&rotation).await?;
        if !yes {
            return self.attend_with(Start::Purge(session.into()), async { Ok(context) }).await;
        }
        let (mut feed, mut refusal) =
            (EventPrinter::new(self.console, self.json, &context.meter), None);
        session.decide(EngineCommand::Purge);
        while let Some(update) = self.host.interrupts.unless_raised(session.next()).await.flatten()
        {
            feed.show(session.rotation(), &update, self.host.clock.now());
            match update {
                EngineEvent::Refused(problem) => refusal = Some(problem),
                EngineEvent::Idle => session.leave(),
                _ => {}
            }
        }
        drop(feed);
        refusal.map_or(Ok(()), Err)?;
        let emptied = session.rotation().in_trash().is_empty();
        Ok(self
            .conclude(session.rotation(), if emptied { Exit::Done } else { Exit::Interrupted })
            .await)
    }

    pub fn nothing_to_do(&mut self, why: &str) -> Exit {
        match self.json {
            true => self.console.event("unchanged", json!({"message": why, "exit": 0})),
            false => self.console.result([why.into()]),
        }
        Exit::Done
    }
}
