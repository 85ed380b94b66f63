//! Wraps the real state store. This is where faults are injected into journal writes, and where the
//! checker sees each record.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::checker::promise;
use super::faults::Fault::*;
use super::faults::FaultSite;
use super::process::Process;
use crate::domain::{Account, ErrorKind, Operator, Problem, Workload};
use crate::machine::{Event, Header, Record, Resource, Rotation, Step};
use crate::store::{Journal, JournalSummary, Replay, Store};

/// The state store of one process. Writes to the journals that it opens can fail.
pub struct FaultyStore {
    /// The process that uses the store.
    pub process: Process,
    /// The real store.
    pub store: Arc<dyn Store>,
    /// The state folder, or `None` if the journals are in S3.
    pub folder: Option<PathBuf>,
}

impl FaultyStore {
    /// Gives the checker the rotation that was just opened, and wraps its journal.
    fn wrap(&self, journal: Box<dyn Journal>, rotation: Rotation) -> Box<dyn Journal> {
        let process = self.process.clone();
        let file_name = format!("{}.jsonl", rotation.id());
        let path = self.folder.as_ref().map(|folder| folder.join(file_name));
        process.shared.with_account(|state, account| {
            state.checker.set_rotation(process.operator, rotation, account);
        });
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
        for record in records {
            rotation.apply(record).unwrap();
        }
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
        services: &[Workload],
        by: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        self.store.lock_services(account, services, by).await
    }

    fn idle_lock_limit(&self) -> Option<Duration> {
        self.store.idle_lock_limit()
    }

    async fn close(&self) {
        self.store.close().await;
    }
}

/// An open journal whose writes can fail.
struct FaultyJournal {
    process: Process,
    journal: Box<dyn Journal>,
    /// The journal's file, or `None` if it is in S3.
    path: Option<PathBuf>,
}

impl FaultyJournal {
    /// Checks that at most one more forward write starts after a rollback was requested.
    fn check_rollback_starts_promptly(&self, records: &[Record]) {
        let mut state = self.process.state();
        let starts_rollback = records.iter().any(
            |record| matches!(record.event, Event::GoalSet { goal, .. } if goal.is_rollback()),
        );
        if starts_rollback {
            state.writes_since_rollback_request = None;
        }
        // Deleting several secrets is one write with an intent for each, so consecutive intents
        // count once.
        let is_intent =
            records.iter().any(|record| matches!(record.event, Event::EffectStarted { .. }));
        let starts_write = is_intent && !state.last_append_was_intent;
        state.last_append_was_intent = is_intent;
        if let Some(writes) = &mut state.writes_since_rollback_request {
            *writes += usize::from(starts_write);
            self.process.shared.lock().checker.require(promise::UNDOABLE, *writes <= 1, || {
                "continued forward after a rollback was requested".into()
            });
        }
    }

    /// Simulates a partial write: removes the file's last bytes, or replaces them with zeros. Every
    /// record is longer than what is lost, so only the last one is damaged.
    fn damage_last_record(&self, path: &Path) {
        let rng = &mut self.process.shared.lock().rng;
        let file = OpenOptions::new().write(true).open(path).unwrap();
        let length = file.metadata().unwrap().len();
        let lost_bytes = 1 + rng.below(80) as u64;
        file.set_len(length - lost_bytes).unwrap();
        if rng.one_in(2) {
            file.set_len(length).unwrap();
        }
    }
}

/// Returns the step of `record`, if it is the intent to write to a secret or a service.
fn intent_step(record: &Record) -> Option<Step> {
    let (Event::EffectStarted { key, .. } | Event::UndoStarted { key }) = &record.event else {
        return None;
    };
    match key.id.resource {
        Resource::Secret(_) | Resource::Service(_) => Some(key.id.step),
        _ => None,
    }
}

#[async_trait]
impl Journal for FaultyJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        let process = self.process.clone();
        let shared = &process.shared;
        let attempt = process.attempt_now();
        // A hook is always followed by a record, or by the end of the process.
        shared.with_account(|state, account| state.apply_hooks(attempt, account));

        let site = if self.path.is_some() { FaultSite::LocalJournal } else { FaultSite::S3Journal };
        let fault = shared.lock().draw_fault(25, site);
        process.kill_if(fault == Some(KilledBefore)).await;
        process.state().disk_is_full |= fault == Some(DiskFull);
        if process.state().disk_is_full {
            process.state().journal_failed = true;
            return Err(ErrorKind::Unavailable.problem("No space left on device"));
        }

        self.check_rollback_starts_promptly(records);
        shared.with_account(|state, account| {
            state.checker.observe(account);
            for record in records {
                state.checker.check_before_append(attempt, record, account);
                let event = serde_json::to_string(&record.event).unwrap();
                state.log(format!("-{} {event:.230}", process.operator + 1));
            }
        });
        let result = self.journal.append(records).await;
        process.state().journal_failed |= result.is_err();
        result?;
        shared.with_account(|state, account| {
            for record in records {
                state.checker.check_after_append(attempt, record, account);
            }
        });

        if fault == Some(PartialWrite)
            && let Some(path) = &self.path
        {
            self.damage_last_record(path);
        }
        process.kill_if(matches!(fault, Some(KilledAfter | PartialWrite))).await;
        let intent = records.iter().find_map(intent_step);
        let odds = if intent.is_some() { 8 } else { 30 };
        process.maybe_suspend(odds, intent).await;
        Ok(())
    }

    async fn confirm_lock(&self) -> Result<(), Problem> {
        let result = self.journal.confirm_lock().await;
        self.process.maybe_suspend(30, None).await;
        result
    }
}
