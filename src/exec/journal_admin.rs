//! Journal operations that need no AWS call: notes, abandoning, exporting and importing.

use crate::aws::Clock;
use crate::domain::{ErrorKind, Operator, Problem, Remedy};
use crate::machine::{Event, Record, Rotation};
use crate::plan::service_lock::check_services_unlocked;
use crate::store::{Journal, Replay, Store, format};

/// The journal in the state store and the exported one have different histories.
#[derive(Debug, thiserror::Error)]
#[error("rotation {id} is already in this state store, and its history differs from the file")]
struct JournalsDiverge {
    id: String,
}

impl From<JournalsDiverge> for Problem {
    fn from(error: JournalsDiverge) -> Self {
        ErrorKind::Refused
            .problem(error.to_string())
            .next(
                "Nothing was changed. To compare their reports, import the file into another \
                 state store.",
            )
            .offering(Remedy::ChooseStateStore)
            .with_source(error)
    }
}

/// Changes the journals in a state store without running their rotations.
pub struct JournalAdmin<'a> {
    /// The state store that has the journals.
    pub store: &'a dyn Store,
    /// The source of the new records' timestamps.
    pub clock: &'a Clock,
    /// The operator who is named in the new records.
    pub by: Operator,
}

impl JournalAdmin<'_> {
    /// Adds a note to the journal of rotation `id`.
    pub async fn note(&self, id: &str, text: &str) -> Result<Rotation, Problem> {
        let (mut journal, rotation) = self.store.open(id, &self.by).await?;
        self.append(
            &mut *journal,
            rotation,
            Event::NoteAdded { by: self.by.clone(), text: text.into() },
        )
        .await
    }

    /// Closes rotation `id` as it is. This works even when it can be neither resumed nor rolled
    /// back.
    pub async fn abandon(&self, id: &str) -> Result<Rotation, Problem> {
        let (mut journal, rotation) = self.store.open(id, &self.by).await?;
        if rotation.state().is_finished() {
            return Ok(rotation);
        }
        self.append(&mut *journal, rotation, Event::Abandoned { by: self.by.clone() }).await
    }

    /// Passes the text of a journal to `deliver`. If that succeeds, an unfinished rotation is
    /// closed in this state store, so that it is never open in two.
    pub async fn export(
        &self,
        id: &str,
        deliver: impl FnOnce(&str) -> Result<(), Problem>,
    ) -> Result<Rotation, Problem> {
        let (mut journal, mut rotation) = self.store.open(id, &self.by).await?;
        let Replay { mut records, .. } = self.store.read(id).await?;
        let before = records.len();
        if !rotation.state().is_finished() {
            records.push(self.apply_event(&mut rotation, Event::Exported { by: self.by.clone() }));
        }
        deliver(&format::encode_journal(&rotation.stored_header, &records)?)?;
        if records.len() > before {
            journal.append(&records[before..]).await?;
        }
        Ok(rotation)
    }

    /// Adds an exported journal to this state store. A journal that already exists here is only
    /// ever extended.
    pub async fn import(
        &self,
        Replay { mut rotation, mut records, .. }: Replay,
    ) -> Result<Rotation, Problem> {
        let header = rotation.stored_header.clone();
        let exported_count = records.len();
        if rotation.is_exported() {
            records.push(self.apply_event(&mut rotation, Event::Imported { by: self.by.clone() }));
        }
        let services = rotation.header.scope.workloads();
        let _services_lock = self.store.lock_services(&header.account, &services, &self.by).await?;
        let (same, others): (Vec<_>, Vec<_>) =
            self.store.list().await?.into_iter().partition(|entry| entry.id == header.id);
        if rotation.state().locks_service() {
            check_services_unlocked(&others, &header.account, &services)?;
        }
        if same.is_empty() {
            self.store.create(&header, &records, &self.by).await?;
            return Ok(rotation);
        }
        let (mut journal, existing) = self.store.open(&header.id, &self.by).await?;
        let known = self.store.read(&header.id).await?.records;
        let exported = &records[..exported_count];
        let is_same = existing.stored_header == header;
        if is_same && known.starts_with(exported) && known.len() >= records.len() {
            return Ok(existing);
        }
        if !is_same || !exported.starts_with(&known) {
            return Err(JournalsDiverge { id: header.id.clone() }.into());
        }
        journal.append(&records[known.len()..]).await?;
        Ok(rotation)
    }

    async fn append(
        &self,
        journal: &mut dyn Journal,
        mut rotation: Rotation,
        event: Event,
    ) -> Result<Rotation, Problem> {
        journal.append(&[self.apply_event(&mut rotation, event)]).await?;
        Ok(rotation)
    }

    /// Applies `event` to `rotation`, and returns the record that has to be journaled for it.
    fn apply_event(&self, rotation: &mut Rotation, event: Event) -> Record {
        let record = Record { seq: rotation.record_count() + 1, at: self.clock.now(), event };
        rotation.apply(&record).expect("these events may come at any time");
        record
    }
}
