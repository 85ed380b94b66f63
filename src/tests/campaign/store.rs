//! The real store, on a disk that fills up and loses power. Every record passes the referee here.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::faults::Fault::*;
use super::faults::Place;
use super::process::Process;
use crate::domain::{Account, ErrorKind, Operator, Problem, ServiceRef};
use crate::machine::{Event, Header, Record, Resource, Rotation, Step};
use crate::store::{Journal, JournalSummary, Replay, Store};

pub struct FaultyStore {
    pub process: Process,
    pub store: Arc<dyn Store>,
    /// `None` if the journals are in S3.
    pub folder: Option<PathBuf>,
}

impl FaultyStore {
    fn wrap(&self, journal: Box<dyn Journal>, rotation: Rotation) -> Box<dyn Journal> {
        let process = self.process.clone();
        let path = self.folder.as_ref().map(|it| it.join(format!("{}.jsonl", rotation.id())));
        process
            .weather
            .with(|sky, account| sky.referee.follow(process.operator, rotation, account));
        Box::new(FaultyJournal { process, journal, path })
    }
}

#[async_trait]
impl Store for FaultyStore {
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        by: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        let journal = self.store.create(header, records, by).await?;
        let mut rotation = Rotation::new(header.clone());
        records.iter().for_each(|record| rotation.apply(record).unwrap());
        Ok(self.wrap(journal, rotation))
    }

    async fn open(&self, id: &str, by: &Operator) -> Result<(Box<dyn Journal>, Rotation), Problem> {
        let (journal, rotation) = self.store.open(id, by).await?;
        Ok((self.wrap(journal, rotation.clone()), rotation))
    }

    async fn read(&self, id: &str) -> Result<Replay, Problem> {
        self.store.read(id).await
    }

    async fn lock_holder(&self, id: &str) -> Result<Option<Operator>, Problem> {
        self.store.lock_holder(id).await
    }

    async fn list(&self) -> Result<Vec<JournalSummary>, Problem> {
        self.store.list().await
    }

    async fn lock_services(
        &self,
        account: &Account,
        services: &[ServiceRef],
        by: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        self.store.lock_services(account, services, by).await
    }

    fn idle_lock_limit(&self) -> Option<Duration> {
        self.store.idle_lock_limit()
    }

    async fn wait_for_lock_release(&self) {
        self.store.wait_for_lock_release().await;
    }
}

struct FaultyJournal {
    process: Process,
    journal: Box<dyn Journal>,
    path: Option<PathBuf>,
}

impl FaultyJournal {
    /// After a request to roll back, the write that is under way may be the last forward one.
    fn judge_obedience(&self, records: &[Record]) {
        let mut state = self.process.state();
        if records
            .iter()
            .any(|it| matches!(it.event, Event::GoalSet { goal, .. } if goal.is_rollback()))
        {
            state.writes_after_request = None;
        }
        // A deletion of several secrets is one write, with an intent for each.
        let is_intent = records.iter().any(|it| matches!(it.event, Event::EffectStarted { .. }));
        let follows_an_intent = std::mem::replace(&mut state.has_just_announced, is_intent);
        if let Some(writes) = &mut state.writes_after_request {
            *writes += usize::from(is_intent && !follows_an_intent);
            self.process.weather.sky().referee.require(3, *writes <= 1, || {
                "it went on forward after a rollback was requested".into()
            });
        }
    }

    /// No record is shorter than what is lost. The file ends early, or in zeros.
    fn tear(&self, path: &Path) {
        let luck = &mut self.process.weather.sky().luck;
        let file = OpenOptions::new().write(true).open(path).unwrap();
        let length = file.metadata().unwrap().len();
        file.set_len(length - 1 - luck.below(80) as u64).unwrap();
        if luck.one_in(2) {
            file.set_len(length).unwrap();
        }
    }
}

/// The step in which `record` announces a write to a secret or a service.
fn intent(record: &Record) -> Option<Step> {
    let (Event::EffectStarted { key, .. } | Event::UndoStarted { key }) = &record.event else {
        return None;
    };
    matches!(key.id.resource, Resource::Secret(_) | Resource::Service(_)).then_some(key.id.step)
}

#[async_trait]
impl Journal for FaultyJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        let process = self.process.clone();
        let weather = &process.weather;
        let sent = process.now();
        // A hook is always followed by a record, or by the end of the process.
        weather.with(|sky, account| sky.apply_hooks(sent, account));
        let place = if self.path.is_some() { Place::LocalJournal } else { Place::SharedJournal };
        let fault = weather.sky().fault(25, place);
        process.die_if(fault == Some(KilledBefore)).await;
        process.state().disk_is_full |= fault == Some(DiskFull);
        if process.state().disk_is_full {
            process.state().journal_failed = true;
            return Err(ErrorKind::Unavailable.problem("No space left on device"));
        }
        self.judge_obedience(records);
        weather.with(|sky, account| {
            sky.referee.observe(account);
            for record in records {
                sky.referee.judge_record(sent, record, account);
                let event = serde_json::to_string(&record.event).unwrap();
                sky.tell(format!("-{} {event:.230}", process.operator + 1));
            }
        });
        let appended = self.journal.append(records).await;
        process.state().journal_failed |= appended.is_err();
        appended?;
        weather.with(|sky, account| {
            records.iter().for_each(|record| sky.referee.judge_appended(sent, record, account));
        });
        if let Some(path) = self.path.as_ref().filter(|_| fault == Some(TornWrite)) {
            self.tear(path);
        }
        process.die_if(matches!(fault, Some(KilledAfter | TornWrite))).await;
        let intent = records.iter().find_map(intent);
        process.maybe_suspend(if intent.is_some() { 8 } else { 30 }, intent).await;
        Ok(())
    }

    async fn confirm_lock(&self) -> Result<(), Problem> {
        let confirmed = self.journal.confirm_lock().await;
        self.process.maybe_suspend(30, None).await;
        confirmed
    }
}
