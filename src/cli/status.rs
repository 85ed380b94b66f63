//! `status`, `list` and `report`, which change nothing.

use tokio::time::sleep;

use super::{Exit, Invocation};
use crate::context::Progress;
use crate::domain::{ErrorKind, Problem};
use crate::exec::{EngineEvent, needs_approval};
use crate::machine::State;
use crate::query::JournalTail;
use crate::report::{EventPrinter, Level, audit_trail, json, plain};
use crate::store::Replay;
use crate::view::{AuditTrail, StatusSummary};

/// The flags of `status`.
pub struct StatusFlags {
    pub full: bool,
    pub offline: bool,
}

impl Invocation<'_> {
    pub async fn status(
        &mut self,
        id: Option<&str>,
        StatusFlags { full, offline }: StatusFlags,
    ) -> Result<Exit, Problem> {
        let entry = self.find_or_latest(id, "status").await?;
        let (rotation, commands, now) =
            (entry.rotation.clone()?, &self.host.commands, self.host.clock.now());
        let is_moving = entry.state().is_some_and(State::is_moving);
        let aws = if offline || is_moving { None } else { self.check_aws(&rotation).await };
        let briefing = StatusSummary::of(&rotation, entry.holder.is_some()).checked(aws.as_ref());
        match (self.json, full) {
            (true, _) => self.console.json(&json::entry(&entry, aws.as_ref(), commands, now)),
            (false, false) => self.console.result(plain::status(
                &briefing,
                entry.holder.as_ref(),
                needs_approval(&self.host.trust, &self.host.operator.user, &rotation),
                commands,
                now,
            )),
            (false, true) => {
                self.console.result(plain::briefing(&briefing, commands));
                self.console
                    .result([format!("Who:   {}", briefing.people(entry.holder.as_ref(), now))]);
            }
        }
        Ok(Exit::Done)
    }

    pub async fn follow(&mut self, id: Option<&str>) -> Result<Exit, Problem> {
        let (host, meter) = (self.host, Progress::default());
        let mut onlooker = JournalTail::new(
            host.store.clone(),
            &self.find_or_latest(id, "status").await?.rotation?,
        );
        let (mut feed, mut was_cut_off) =
            (EventPrinter::new(self.console, self.json, &meter), false);
        let exit = loop {
            let trouble = onlooker.look().await.err();
            while let Some(record) = onlooker.take() {
                feed.show(&onlooker.rotation, &EngineEvent::Recorded(record.clone()), record.at);
            }
            match trouble {
                Some(problem) if problem.kind != ErrorKind::Unavailable => return Err(problem),
                Some(problem) if !was_cut_off => {
                    feed.warn(
                        &onlooker.rotation,
                        &format!("Still trying: {}", problem.in_brief()),
                        host.clock.now(),
                    );
                    was_cut_off = true;
                }
                Some(_) => {}
                None if onlooker.holder.is_none() || onlooker.rotation.state().is_finished() => {
                    break Exit::Done;
                }
                None => was_cut_off = false,
            }
            if host.interrupts.unless_raised(sleep(JournalTail::PAUSE)).await.is_none() {
                break Exit::Interrupted;
            }
        };
        drop(feed);
        Ok(self.sum_up(&StatusSummary::of(&onlooker.rotation, onlooker.holder.is_some()), exit))
    }

    pub async fn report(&mut self, id: Option<&str>) -> Result<Exit, Problem> {
        let entry = self.find_or_latest(id, "report").await?;
        let Replay { rotation, records, .. } = self.host.store.read(&entry.id).await?;
        let (briefing, dossier) = (
            StatusSummary::of(&rotation, entry.holder.is_some()),
            AuditTrail::of(&rotation.header, &records),
        );
        match self.json {
            true => {
                self.console.json(&audit_trail::document(&briefing, &dossier, &self.host.commands))
            }
            false => {
                self.console.result(audit_trail::markdown(&briefing, &dossier, &self.host.commands))
            }
        }
        Ok(Exit::Done)
    }

    /// In GitHub Actions, after a command that drove a rotation.
    pub async fn tell_the_workflow(&mut self) {
        let (Some(actions), Some((rotation, exit))) =
            (self.console.actions.clone(), &self.concluded)
        else {
            return;
        };
        let (briefing, commands) = (StatusSummary::of(rotation, false), &self.host.commands);
        let level = if *exit == Exit::Done { Level::Notice } else { Level::Error };
        self.console.annotate(level, &plain::briefing(&briefing, commands));
        let records =
            self.host.store.read(rotation.id()).await.map(|it| it.records).unwrap_or_default();
        let summary =
            audit_trail::markdown(&briefing, &AuditTrail::of(&rotation.header, &records), commands);
        if let Err(error) =
            actions.publish(&summary, &[("id", rotation.id()), ("state", briefing.state.word())])
        {
            self.console.annotate(
                Level::Warning,
                &[format!("The summary or the outputs could not be written: {error}")],
            );
        }
    }

    pub async fn list(&mut self) -> Result<Exit, Problem> {
        let entries = self.host.store.list().await?;
        match &entries[..] {
            _ if self.json => self.console.json(
                &entries
                    .iter()
                    .map(|it| json::entry(it, None, &self.host.commands, self.host.clock.now()))
                    .collect(),
            ),
            [] => self.console.aside(["There is no rotation yet.".into()]),
            _ => self.console.result(plain::entries(&entries, self.host.clock.now())),
        }
        self.console.aside(
            entries
                .iter()
                .filter_map(|entry| entry.rotation.as_ref().err())
                .flat_map(plain::problem),
        );
        Ok(Exit::Done)
    }
}
