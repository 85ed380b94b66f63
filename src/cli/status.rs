//! The read-only commands `status`, `list` and `report`.

use tokio::time::sleep;

use super::flags::StatusFlags;
use super::summary::LiveFacts;
use super::{Exit, Invocation};
use crate::context::Progress;
use crate::domain::text::capitalize;
use crate::domain::{ErrorKind, Problem};
use crate::exec::{EngineEvent, needs_approval};
use crate::machine::State;
use crate::query::JournalTail;
use crate::report::json::{AuditTrailJson, ChangeLogJson, JournalJson};
use crate::report::plain::{self, CommandApproval};
use crate::report::{EventPrinter, OutputFormat, audit_trail, change_log};
use crate::view::{AuditTrail, ChangeLog, StatusSummary, parse_since};

impl Invocation<'_> {
    /// Runs `changeover status`: prints the status of a rotation and the next steps.
    pub async fn status(&mut self, id: Option<&str>, flags: StatusFlags) -> Result<Exit, Problem> {
        let journal = self.find_journal_or_latest(id, "status").await?;
        let rotation = journal.rotation.clone()?;
        let lock_holder = journal.lock_holder.as_ref();
        let commands = &self.host.commands;
        let is_in_progress = journal.state().is_some_and(State::is_in_progress);
        let live = if flags.offline {
            LiveFacts::default()
        } else {
            self.read_live_facts(&rotation, is_in_progress).await
        };
        let live_state = live.state.as_ref();
        let health = live.health.as_ref();
        let now = self.host.clock.now();

        if self.format == OutputFormat::Json {
            let document = JournalJson::new(&journal, live_state, health, commands, now);
            self.console.print_json(&document);
            return Ok(Exit::Done);
        }
        let summary = StatusSummary::new(&rotation, lock_holder.is_some())
            .with_live_state(live_state)
            .with_health(health);
        if flags.full {
            self.console.print(plain::full_status(&summary, commands));
            let last_activity = summary.describe_last_activity(lock_holder, now);
            self.console.print([format!("Who:   {last_activity}")]);
        } else {
            let approval =
                if needs_approval(&self.host.approvals, &self.host.operator.user, &rotation) {
                    CommandApproval::Required
                } else {
                    CommandApproval::NotRequired
                };
            self.console.print(plain::short_status(&summary, lock_holder, approval, commands, now));
        }
        Ok(Exit::Done)
    }

    /// Runs `changeover status --follow`: prints a rotation's journal as it grows, until the
    /// rotation finishes or no process has it locked.
    pub async fn follow_status(&mut self, id: Option<&str>) -> Result<Exit, Problem> {
        let host = self.host;
        let rotation = self.find_journal_or_latest(id, "status").await?.rotation?;
        let mut tail = JournalTail::new(host.store.clone(), &rotation);
        let mut printer = EventPrinter::new(self.console, self.format, &Progress::default());
        let mut warned_of_outage = false;
        let exit = loop {
            let refresh_result = tail.refresh().await;
            while let Some(record) = tail.next_record() {
                printer.print(&tail.rotation, &EngineEvent::Recorded(record.clone()), record.at);
            }
            match refresh_result {
                Ok(()) => {
                    if tail.lock_holder.is_none() || tail.rotation.state().is_finished() {
                        break Exit::Done;
                    }
                    warned_of_outage = false;
                }
                Err(problem) if problem.kind == ErrorKind::Unavailable => {
                    if !warned_of_outage {
                        let warning =
                            format!("Retrying after an error: {}", problem.summary_and_cause());
                        printer.warn(&tail.rotation, &warning, host.clock.now());
                        warned_of_outage = true;
                    }
                }
                Err(problem) => return Err(problem),
            }
            let pause = sleep(JournalTail::POLL_INTERVAL);
            if host.interrupts.run_unless_interrupted(pause).await.is_none() {
                break Exit::Interrupted;
            }
        };
        drop(printer);
        self.print_summary(&StatusSummary::new(&tail.rotation, tail.lock_holder.is_some()), exit);
        Ok(exit)
    }

    /// Runs `changeover report`: prints the audit trail of a rotation as Markdown or JSON.
    pub async fn report(&mut self, id: Option<&str>) -> Result<Exit, Problem> {
        let journal = self.find_journal_or_latest(id, "report").await?;
        let replay = self.host.store.read(&journal.id).await?;
        let summary = StatusSummary::new(&replay.rotation, journal.lock_holder.is_some());
        let trail = AuditTrail::from_journal(&replay.rotation.stored_header, &replay.records);
        let commands = &self.host.commands;
        match self.format {
            OutputFormat::Json => {
                self.console.print_json(&AuditTrailJson::new(&summary, &trail, commands));
            }
            OutputFormat::Text => {
                self.console.print(audit_trail::markdown(&summary, &trail, commands));
            }
        }
        Ok(Exit::Done)
    }

    /// Runs `changeover report --since`: prints a row for each secret that a rotation has changed.
    pub async fn report_changes(&mut self, since: &str, as_csv: bool) -> Result<Exit, Problem> {
        let since = parse_since(since, self.host.clock.now()).map_err(|error| {
            ErrorKind::Input
                .problem("--since is not a date")
                .next(format!("{}.", capitalize(&error.to_string())))
        })?;
        let journals = self.host.store.list().await?;
        let log = ChangeLog::new(&journals, since);
        if self.format == OutputFormat::Json {
            self.console.print_json(&ChangeLogJson::from(&log));
        } else if as_csv {
            self.console.print(change_log::csv(&log));
            self.console.eprint(change_log::incomplete_warning(&log));
        } else {
            self.console.print(change_log::markdown(&log));
        }
        Ok(Exit::Done)
    }

    /// Runs `changeover list`: lists every rotation, and explains each unreadable journal.
    pub async fn list(&mut self) -> Result<Exit, Problem> {
        let journals = self.host.store.list().await?;
        let now = self.host.clock.now();
        if self.format == OutputFormat::Json {
            let document: Vec<_> = journals
                .iter()
                .map(|journal| JournalJson::new(journal, None, None, &self.host.commands, now))
                .collect();
            self.console.print_json(&document);
        } else if journals.is_empty() {
            self.console.eprint(["There are no rotations yet.".into()]);
        } else {
            self.console.print(plain::rotation_list(&journals, now));
        }
        let problems = journals.iter().filter_map(|journal| journal.rotation.as_ref().err());
        self.console.eprint(problems.flat_map(plain::problem));
        Ok(Exit::Done)
    }
}
