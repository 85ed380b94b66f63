//! Journals in a folder: `<id>.jsonl`, with the locks beside them in `locks/`.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::NamedTempFile;

use super::format::{self, Replay};
use super::lock::{self, Lock};
use super::{Journal, JournalSummary, Store, newest_first};
use crate::domain::{Account, ErrorKind, Operator, Problem, Remedy, ServiceRef};
use crate::machine::{Header, Record, Rotation};

#[derive(Clone)]
pub struct LocalStore {
    folder: PathBuf,
}

impl LocalStore {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    fn journal_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    fn lock_path(&self, name: &str) -> PathBuf {
        self.folder.join("locks").join(name)
    }

    fn acquire(&self, name: &str, patience: Duration) -> Result<Option<Lock>, Problem> {
        let acquire = || {
            DirBuilder::new().recursive(true).mode(0o700).create(self.folder.join("locks"))?;
            Lock::acquire(&self.lock_path(name), patience)
        };
        acquire().map_err(|error| unwritable(&self.folder, &error))
    }

    fn hold(&self, id: &str, by: &Operator) -> Result<Lock, Problem> {
        let Some(mut lock) = self.acquire(id, Duration::from_millis(300))? else {
            let holder = Lock::holder(&self.lock_path(id));
            let who =
                holder.map_or("another process".into(), |it| format!("{it} (process {})", it.pid));
            return Err(ErrorKind::Refused
                .problem(format!("rotation {id} is held by {who}"))
                .next("Let that process finish, or stop it: stopping is safe at any point."));
        };
        lock.sign(by).map_err(|error| unwritable(&self.folder, &error))?;
        Ok(lock)
    }

    fn read_now(&self, id: &str) -> Result<(Replay, Vec<u8>), Problem> {
        let (path, mut bytes) = (self.journal_path(id), Vec::new());
        let (place, limit) = (path.display().to_string(), format::LARGEST_MIB << 20);
        (File::open(&path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))).map_err(
            |error| format::unreadable(&place, error).next("Check the file's permissions."),
        )?;
        Ok((format::open(&bytes, Some(id), &place)?, bytes))
    }

    fn create_now(
        &self,
        id: &str,
        text: &str,
        records: u64,
        by: &Operator,
    ) -> Result<LocalJournal, Problem> {
        let (lock, path) = (self.hold(id, by)?, self.journal_path(id));
        // It appears whole or not at all. A temporary file has mode 0600 from the start.
        let write = || {
            let mut draft = NamedTempFile::new_in(&self.folder)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            let file = draft.persist_noclobber(&path)?;
            File::open(&self.folder)?.sync_all()?;
            Ok(file)
        };
        let file = write().map_err(|error| unwritable(&path, &error))?;
        let held = Arc::new(Held { file, path, lock });
        Ok(LocalJournal { held, length: text.len() as u64, records, mid_line: false })
    }

    fn open_now(&self, id: &str, by: &Operator) -> Result<(LocalJournal, Rotation), Problem> {
        let (lock, path) = (self.hold(id, by)?, self.journal_path(id));
        let (Replay { rotation, good, .. }, bytes) = self.read_now(id)?;
        let file = OpenOptions::new()
            .write(true)
            .open(&path)
            .map_err(|error| unwritable(&path, &error))?;
        let journal = LocalJournal {
            held: Arc::new(Held { file, path, lock }),
            length: good as u64,
            records: rotation.records(),
            mid_line: !bytes[..good].ends_with(b"\n"),
        };
        Ok((journal, rotation))
    }

    fn list_now(&self) -> Result<Vec<JournalSummary>, Problem> {
        let files =
            match fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
                files => files.map_err(|error| {
                    ErrorKind::Error
                        .problem(format!("cannot read the state folder {}", self.folder.display()))
                        .because(error.to_string())
                        .next("Check its permissions.")
                        .offering(Remedy::ChooseStateStore)
                })?,
            };
        let entry = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            let id = name.strip_suffix(".jsonl").filter(|id| !id.starts_with('.'))?.to_owned();
            let rotation = self.read_now(&id).map(|(replay, _)| replay.rotation);
            Some(JournalSummary { holder: Lock::holder(&self.lock_path(&id)), id, rotation })
        };
        Ok(newest_first(files.into_iter().filter_map(entry).collect()))
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        by: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        let (store, id, by) = (self.clone(), header.id.clone(), by.clone());
        let (text, records) = (format::whole(header, records)?, records.len() as u64);
        Ok(Box::new(blocking(move || store.create_now(&id, &text, records, &by)).await?))
    }

    async fn open(&self, id: &str, by: &Operator) -> Result<(Box<dyn Journal>, Rotation), Problem> {
        let (store, id, by) = (self.clone(), id.to_owned(), by.clone());
        let (journal, rotation) = blocking(move || store.open_now(&id, &by)).await?;
        Ok((Box::new(journal), rotation))
    }

    async fn read(&self, id: &str) -> Result<Replay, Problem> {
        let (store, id) = (self.clone(), id.to_owned());
        blocking(move || Ok(store.read_now(&id)?.0)).await
    }

    async fn holder(&self, id: &str) -> Result<Option<Operator>, Problem> {
        Ok(Lock::holder(&self.lock_path(id)))
    }

    async fn list(&self) -> Result<Vec<JournalSummary>, Problem> {
        let store = self.clone();
        blocking(move || store.list_now()).await
    }

    async fn turnstile(
        &self,
        _: &Account,
        _: &[ServiceRef],
        _: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        let store = self.clone();
        match blocking(move || store.acquire(".turnstile", Duration::from_secs(5))).await? {
            Some(lock) => Ok(Box::new(lock)),
            None => Err(ErrorKind::Refused
                .problem("another process is starting a rotation")
                .next("Try again.")),
        }
    }
}

struct Held {
    file: File,
    path: PathBuf,
    lock: Lock,
}

struct LocalJournal {
    held: Arc<Held>,
    /// Of the records that count. The file is longer after a torn write.
    length: u64,
    records: u64,
    mid_line: bool,
}

#[async_trait]
impl Journal for LocalJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        self.confirm().await?;
        let (held, length) = (self.held.clone(), self.length);
        let text = format!(
            "{}{}",
            if self.mid_line { "\n" } else { "" },
            format::lines(records, self.records)?
        );
        let write = move |file: &File| {
            file.set_len(length)?;
            file.write_all_at(text.as_bytes(), length)?;
            file.sync_data().map(|()| text.len() as u64)
        };
        self.length +=
            blocking(move || write(&held.file).map_err(|it| unwritable(&held.path, &it))).await?;
        (self.records, self.mid_line) = (self.records + records.len() as u64, false);
        Ok(())
    }

    async fn confirm(&self) -> Result<(), Problem> {
        let Held { file, path, lock } = &*self.held;
        let whole = file.metadata().is_ok_and(|metadata| metadata.len() >= self.length);
        if whole && lock::is_at(file, path) && lock.is_intact() {
            return Ok(());
        }
        Err(ErrorKind::Unavailable
            .problem(format!("the journal {} or its lock was moved or changed", path.display()))
            .next("Put the journal back if it is gone, then resume."))
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    ErrorKind::Unavailable
        .problem(format!("cannot write to {}", path.display()))
        .because(error.to_string())
        .next("Free some space or mend the permissions. Nothing is sent to AWS unless it can be recorded.")
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let ended = |error: tokio::task::JoinError| Err(ErrorKind::Error.problem(error.to_string()));
    tokio::task::spawn_blocking(work).await.unwrap_or_else(ended)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::machine::tests::{header, operator};
    use crate::machine::{Event, StopReason};

    fn record(seq: u64) -> [Record; 1] {
        [Record { seq, at: header().started_at, event: Event::Stopped(StopReason::Interrupted) }]
    }

    async fn started() -> (tempfile::TempDir, LocalStore, Box<dyn Journal>, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let store = LocalStore::new(folder.path().join("state"));
        let mut journal = store.create(&header(), &[], &operator()).await.unwrap();
        journal.append(&record(1)).await.unwrap();
        let path = store.journal_path(&header().id);
        (folder, store, journal, path)
    }

    #[tokio::test]
    async fn a_journal_is_private_and_has_one_holder() {
        let (_folder, store, journal, path) = started().await;
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
        let refusal = store.open(&header().id, &operator()).await.err().unwrap();
        assert_eq!(refusal.summary, "rotation k3x9qa is held by ops@laptop (process 1)");
        drop(journal);
        assert_eq!(store.list().await.unwrap()[0].holder, None);
    }

    #[tokio::test]
    async fn appending_goes_on_after_a_torn_record_or_a_lost_line_end() {
        for (cut, left) in [(9, 0), (1, 1)] {
            let (_folder, store, journal, path) = started().await;
            drop(journal);
            let bytes = fs::read(&path).unwrap();
            fs::write(&path, &bytes[..bytes.len() - cut]).unwrap();
            let (mut journal, rotation) = store.open(&header().id, &operator()).await.unwrap();
            assert_eq!(rotation.records(), left);
            journal.append(&record(left + 1)).await.unwrap();
            assert_eq!(store.read_now(&header().id).unwrap().0.rotation.records(), left + 1);
        }
    }

    #[tokio::test]
    async fn a_damaged_journal_is_left_alone() {
        let (_folder, store, journal, path) = started().await;
        drop(journal);
        let damaged = fs::read_to_string(&path).unwrap().replace("laptop", "lapt0p");
        fs::write(&path, &damaged).unwrap();
        let problem = store.open(&header().id, &operator()).await.err().unwrap();
        assert_eq!(problem.cause.unwrap(), "line 1 is damaged: its checksum does not match");
        assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
    }

    #[tokio::test]
    async fn a_record_out_of_sequence_or_a_lost_lock_is_refused() {
        let (_folder, store, mut journal, _) = started().await;
        assert!(journal.append(&record(3)).await.is_err());
        assert!(journal.confirm().await.is_ok());
        fs::remove_file(store.lock_path(&header().id)).unwrap();
        assert!(journal.confirm().await.is_err());
    }
}
