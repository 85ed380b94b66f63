//! What can be done to a journal without AWS: notes, giving up, and moving it to another store.

use crate::aws::Clock;
use crate::domain::{ErrorKind, Operator, Problem, Remedy};
use crate::machine::{Event, Record, Rotation};
use crate::plan::service_lock::check_free;
use crate::store::{Journal, Replay, Store, format};

pub struct JournalAdmin<'a> {
    pub store: &'a dyn Store,
    pub clock: &'a Clock,
    pub by: Operator,
}

impl JournalAdmin<'_> {
    pub async fn note(&self, id: &str, text: &str) -> Result<Rotation, Problem> {
        let (mut journal, rotation) = self.store.open(id, &self.by).await?;
        self.add(&mut *journal, rotation, Event::Noted { by: self.by.clone(), text: text.into() })
            .await
    }

    /// Closes a rotation as it stands, which works when nothing else does.
    pub async fn abandon(&self, id: &str) -> Result<Rotation, Problem> {
        let (mut journal, rotation) = self.store.open(id, &self.by).await?;
        if rotation.state().is_finished() {
            return Ok(rotation);
        }
        self.add(&mut *journal, rotation, Event::Abandoned { by: self.by.clone() }).await
    }

    /// Once `deliver` has the text, an unfinished rotation is closed here, so that it has one home.
    pub async fn export(
        &self,
        id: &str,
        deliver: impl FnOnce(&str) -> Result<(), Problem>,
    ) -> Result<Rotation, Problem> {
        let (mut journal, mut rotation) = self.store.open(id, &self.by).await?;
        let Replay { mut records, .. } = self.store.read(id).await?;
        let before = records.len();
        if !rotation.state().is_finished() {
            records.push(self.next(&mut rotation, Event::Exported { by: self.by.clone() }));
        }
        deliver(&format::whole(&rotation.header, &records)?)?;
        if records.len() > before {
            journal.append(&records[before..]).await?;
        }
        Ok(rotation)
    }

    /// A journal that is here already is only ever extended.
    pub async fn import(
        &self,
        Replay { mut rotation, mut records, .. }: Replay,
    ) -> Result<Rotation, Problem> {
        let (header, exported) = (rotation.header.clone(), records.len());
        if rotation.is_exported() {
            records.push(self.next(&mut rotation, Event::Imported { by: self.by.clone() }));
        }
        let services = header.scope.services();
        let _turn = self.store.turnstile(&header.account, &services, &self.by).await?;
        let (same, others): (Vec<_>, Vec<_>) =
            self.store.list().await?.into_iter().partition(|it| it.id == header.id);
        if rotation.state().holds_service() {
            check_free(&others, &header.account, &services)?;
        }
        if same.is_empty() {
            return self.store.create(&header, &records, &self.by).await.map(|_| rotation);
        }
        let (mut journal, here) = self.store.open(&header.id, &self.by).await?;
        let known = self.store.read(&header.id).await?.records;
        if here.header == header
            && known.starts_with(&records[..exported])
            && known.len() >= records.len()
        {
            return Ok(here);
        } else if here.header != header || !records[..exported].starts_with(&known) {
            return Err(ErrorKind::Refused
                .problem(format!("rotation {} is here already, and has gone another way than in the file", header.id))
                .next("Nothing was changed. To compare their reports, import the file into another state store.").offering(Remedy::ChooseStateStore));
        }
        journal.append(&records[known.len()..]).await.map(|()| rotation)
    }

    async fn add(
        &self,
        journal: &mut dyn Journal,
        mut rotation: Rotation,
        event: Event,
    ) -> Result<Rotation, Problem> {
        journal.append(&[self.next(&mut rotation, event)]).await.map(|()| rotation)
    }

    fn next(&self, rotation: &mut Rotation, event: Event) -> Record {
        let record = Record { seq: rotation.records() + 1, at: self.clock.now(), event };
        rotation.apply(&record).expect("these events may come at any time");
        record
    }
}
