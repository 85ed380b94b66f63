//! The `sweep` and `purge` commands, which delete what earlier rotations left behind.

use super::args::{NoteArgs, OnFailure, SweepArgs};
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::Problem;
use crate::exec::{EngineCommand, EngineEvent, GoalRequest, Session};
use crate::machine::{Consent, Goal, Step};
use crate::report::EventPrinter;
use crate::tui::StartScreen;

impl Invocation<'_> {
    /// Runs `changeover sweep`: deletes orphaned secrets, with the same checks as step 5.
    pub async fn sweep(&mut self, args: &SweepArgs) -> Result<Exit, Problem> {
        if !args.yes {
            self.require_tui()?;
        }
        let defaults = self.host.config.load_plan(None, None)?.plan.cleanup.for_sweep();
        let cleanup = args.search.apply_to(args.trash.apply_to(defaults)?);
        let find_orphans = async |context: &Context| {
            let names = context.resolve_secret_names(&args.names).await?;
            context.propose_sweep(&names, cleanup).await
        };
        let (context, proposal) =
            self.connect_and_read("Searching for orphaned secrets", find_orphans).await?;
        let Some(mut proposal) = proposal else {
            return Ok(self.finish_unchanged("There are no orphaned secrets that can be deleted."));
        };
        proposal.plan.note.clone_from(&args.note.note);
        if !args.yes {
            return self.run_tui(StartScreen::Review(proposal.into()), context).await;
        }
        let session = Session::start(&context, &proposal).await?;
        let request =
            GoalRequest { consent: Consent::unattended(), ..Goal::through(Step::Delete).into() };
        self.run_unattended(&context, session, request, OnFailure::Stop, &[]).await
    }

    /// Runs `changeover purge`: permanently deletes the copies in a rotation's trash.
    pub async fn purge(
        &mut self,
        id: Option<&str>,
        skip_tui: bool,
        note: &NoteArgs,
    ) -> Result<Exit, Problem> {
        if !skip_tui {
            self.require_tui()?;
        }
        let selected = self.find_rotation_with_trash(id).await?;
        let rotation = self.find_and_add_note(Some(selected.id()), "purge", note).await?;
        if !rotation.has_something_to_purge() {
            let message = format!("The trash of rotation {} is empty.", rotation.id());
            return Ok(self.finish_unchanged(&message));
        }
        let (context, mut session) = self.open_session(&rotation).await?;
        if !skip_tui {
            return self.run_tui(StartScreen::Purge(session.into()), context).await;
        }

        let mut printer = EventPrinter::new(self.console, self.format, &context.progress);
        let mut refusal = None;
        session.send(EngineCommand::Purge);
        let interrupts = &self.host.interrupts;
        while let Some(event) = interrupts.run_unless_interrupted(session.next()).await.flatten() {
            printer.print(session.rotation(), &event, self.host.clock.now());
            match event {
                EngineEvent::Refused(problem) => refusal = Some(problem),
                EngineEvent::Idle => session.close(),
                _ => {}
            }
        }
        drop(printer);
        if let Some(problem) = refusal {
            return Err(problem);
        }
        let is_empty = !session.rotation().has_something_to_purge();
        let exit = if is_empty { Exit::Done } else { Exit::Interrupted };
        Ok(self.finish_with_summary(session.rotation(), exit).await)
    }
}
