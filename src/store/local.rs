//! The state store in a local folder. Journals are `<id>.jsonl`, and their locks are in `locks/`.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::NamedTempFile;

use super::error::{StoreError, UnreadableJournal, UnreadableReason};
use super::format::{self, Replay};
use super::lock::{FileLock, is_same_file};
use super::{Journal, JournalSummary, Store, newest_first, trace_appended};
use crate::domain::{Account, Operator, Problem, Workload};
use crate::machine::{Header, Record, Rotation};

/// The name of the folder, inside the state folder, that contains the lock files.
pub const LOCKS_FOLDER: &str = "locks";
/// The one lock file that stands for all services. Every version must use the same name.
const SERVICES_LOCK_FILE: &str = ".turnstile";
const SERVICES_LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const ROTATION_LOCK_TIMEOUT: Duration = Duration::from_millis(300);

/// A state store in a local folder.
#[derive(Clone)]
pub struct LocalStore {
    folder: PathBuf,
}

impl LocalStore {
    /// Creates a store in `folder`. The folder itself is created when a lock is first needed.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    fn journal_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    fn locks_folder(&self) -> PathBuf {
        self.folder.join(LOCKS_FOLDER)
    }

    fn lock_path(&self, name: &str) -> PathBuf {
        self.locks_folder().join(name)
    }

    /// Locks the lock file `name`. Returns `None` if it is still locked after `timeout`.
    fn try_lock(&self, name: &str, timeout: Duration) -> Result<Option<FileLock>, StoreError> {
        let write_error = |error| StoreError::write(&self.folder, error);
        let locks_folder = self.locks_folder();
        DirBuilder::new().recursive(true).mode(0o700).create(locks_folder).map_err(write_error)?;
        FileLock::acquire(&self.lock_path(name), timeout).map_err(write_error)
    }

    fn lock_rotation(&self, id: &str, operator: &Operator) -> Result<FileLock, StoreError> {
        let Some(mut lock) = self.try_lock(id, ROTATION_LOCK_TIMEOUT)? else {
            let holder = FileLock::holder(&self.lock_path(id)).map(Box::new);
            return Err(StoreError::Locked { id: id.into(), holder, expires_in: None });
        };
        lock.record_holder(operator).map_err(|error| StoreError::write(&self.folder, error))?;
        Ok(lock)
    }

    /// Returns the replayed journal and the bytes of its file.
    fn read_blocking(&self, id: &str) -> Result<(Replay, Vec<u8>), UnreadableJournal> {
        let path = self.journal_path(id);
        let location = path.display().to_string();
        let io_error =
            |error| UnreadableJournal::new(&location, Some(id), UnreadableReason::Io(error));
        let file = File::open(&path).map_err(io_error)?;
        let mut bytes = Vec::new();
        // One byte more than the limit is enough to detect a file that is too large.
        file.take(format::MAX_BYTES + 1).read_to_end(&mut bytes).map_err(io_error)?;
        let replay = format::decode_journal(&bytes, Some(id), &location)?;
        Ok((replay, bytes))
    }

    fn create_blocking(
        &self,
        id: &str,
        text: &str,
        record_count: u64,
        operator: &Operator,
    ) -> Result<LocalJournal, StoreError> {
        let lock = self.lock_rotation(id, operator)?;
        let path = self.journal_path(id);
        let file = create_atomically(&self.folder, &path, text)
            .map_err(|error| StoreError::write(&path, error))?;
        Ok(LocalJournal {
            locked: Arc::new(LockedFile { file, path, lock }),
            valid_length: text.len() as u64,
            record_count,
            lacks_final_newline: false,
        })
    }

    fn open_blocking(
        &self,
        id: &str,
        operator: &Operator,
    ) -> Result<(LocalJournal, Rotation), StoreError> {
        let lock = self.lock_rotation(id, operator)?;
        let path = self.journal_path(id);
        let (replay, bytes) = self.read_blocking(id)?;
        let file = OpenOptions::new()
            .write(true)
            .open(&path)
            .map_err(|error| StoreError::write(&path, error))?;
        if let Some((offset, byte)) = format::upgrade(&bytes) {
            // The first append syncs this too.
            let written = file.write_all_at(&[byte], offset as u64);
            written.map_err(|error| StoreError::write(&path, error))?;
        }
        let journal = LocalJournal {
            locked: Arc::new(LockedFile { file, path, lock }),
            valid_length: replay.valid_length as u64,
            record_count: replay.rotation.record_count(),
            lacks_final_newline: !bytes[..replay.valid_length].ends_with(b"\n"),
        };
        Ok((journal, replay.rotation))
    }

    fn list_blocking(&self) -> Result<Vec<JournalSummary>, StoreError> {
        let entries: io::Result<Vec<_>> = fs::read_dir(&self.folder).and_then(Iterator::collect);
        let entries = match entries {
            Ok(entries) => entries,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(source) => {
                return Err(StoreError::ListFolder { path: self.folder.clone(), source });
            }
        };
        Ok(newest_first(entries.iter().filter_map(|entry| self.summarize(entry)).collect()))
    }

    /// Reads the journal in one entry of the folder. Returns `None` if the entry is not a journal.
    fn summarize(&self, entry: &fs::DirEntry) -> Option<JournalSummary> {
        let file_name = entry.file_name().into_string().ok()?;
        let id = file_name.strip_suffix(".jsonl").filter(|id| !id.starts_with('.'))?;
        let rotation = self.read_blocking(id).map(|(replay, _)| replay.rotation);
        Some(JournalSummary {
            id: id.to_owned(),
            rotation: rotation.map_err(Problem::from),
            lock_holder: FileLock::holder(&self.lock_path(id)),
        })
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn create(
        &self,
        header: &Header,
        records: &[Record],
        operator: &Operator,
    ) -> Result<Box<dyn Journal>, Problem> {
        let store = self.clone();
        let id = header.id.clone();
        let operator = operator.clone();
        let text = format::encode_journal(header, records)?;
        let record_count = records.len() as u64;
        let journal =
            run_blocking(move || store.create_blocking(&id, &text, record_count, &operator))
                .await?;
        Ok(Box::new(journal))
    }

    async fn open(
        &self,
        id: &str,
        operator: &Operator,
    ) -> Result<(Box<dyn Journal>, Rotation), Problem> {
        let store = self.clone();
        let id = id.to_owned();
        let operator = operator.clone();
        let (journal, rotation) = run_blocking(move || store.open_blocking(&id, &operator)).await?;
        Ok((Box::new(journal), rotation))
    }

    async fn read(&self, id: &str) -> Result<Replay, Problem> {
        let store = self.clone();
        let id = id.to_owned();
        let (replay, _) = run_blocking(move || Ok(store.read_blocking(&id)?)).await?;
        Ok(replay)
    }

    async fn lock_holder(&self, id: &str) -> Result<Option<Operator>, Problem> {
        Ok(FileLock::holder(&self.lock_path(id)))
    }

    async fn list(&self) -> Result<Vec<JournalSummary>, Problem> {
        let store = self.clone();
        Ok(run_blocking(move || store.list_blocking()).await?)
    }

    async fn lock_services(
        &self,
        _: &Account,
        _: &[Workload],
        _: &Operator,
    ) -> Result<Box<dyn Send>, Problem> {
        let store = self.clone();
        let lock =
            run_blocking(move || store.try_lock(SERVICES_LOCK_FILE, SERVICES_LOCK_TIMEOUT)).await?;
        Ok(Box::new(lock.ok_or(StoreError::AllServicesLocked)?))
    }
}

/// An open journal file and its lock.
struct LockedFile {
    file: File,
    path: PathBuf,
    lock: FileLock,
}

impl LockedFile {
    /// Replaces everything from `offset` on with `text`, and waits until that is durable.
    fn replace_from(&self, offset: u64, text: &str) -> Result<(), StoreError> {
        let write_error = |error| StoreError::write(&self.path, error);
        self.file.set_len(offset).map_err(write_error)?;
        self.file.write_all_at(text.as_bytes(), offset).map_err(write_error)?;
        self.file.sync_data().map_err(write_error)
    }
}

/// A journal in a local file, open for appending.
struct LocalJournal {
    locked: Arc<LockedFile>,
    /// The length up to the last complete record. The file is longer after an interrupted write.
    valid_length: u64,
    record_count: u64,
    lacks_final_newline: bool,
}

#[async_trait]
impl Journal for LocalJournal {
    async fn append(&mut self, records: &[Record]) -> Result<(), Problem> {
        self.confirm_lock().await?;
        let mut text = format::encode_records(records, self.record_count)?;
        if self.lacks_final_newline {
            text.insert(0, '\n');
        }
        let locked = self.locked.clone();
        let offset = self.valid_length;
        let added_length = text.len() as u64;
        run_blocking(move || locked.replace_from(offset, &text)).await?;
        self.valid_length += added_length;
        self.record_count += records.len() as u64;
        self.lacks_final_newline = false;
        trace_appended(records);
        Ok(())
    }

    async fn confirm_lock(&self) -> Result<(), Problem> {
        let LockedFile { file, path, lock } = &*self.locked;
        let has_all_records =
            file.metadata().is_ok_and(|metadata| metadata.len() >= self.valid_length);
        if has_all_records && is_same_file(file, path) && lock.is_intact() {
            return Ok(());
        }
        Err(StoreError::JournalChanged { path: path.clone() }.into())
    }
}

/// Creates the file `path` in `folder`, so that it appears either complete or not at all.
fn create_atomically(folder: &Path, path: &Path, text: &str) -> io::Result<File> {
    // A temporary file has mode 0600 from the start.
    let mut temporary = NamedTempFile::new_in(folder)?;
    temporary.write_all(text.as_bytes())?;
    temporary.as_file().sync_all()?;
    let file = temporary.persist_noclobber(path)?;
    File::open(folder)?.sync_all()?;
    Ok(file)
}

/// Runs file operations on a thread where they may block.
async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::task::spawn_blocking(work).await.map_err(StoreError::Thread)?
}

#[cfg(test)]
mod tests {
    use std::error::Error;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::machine::tests::{header, operator};
    use crate::machine::{Event, StopReason};
    use crate::store::error::Damage;

    fn record(seq: u64) -> [Record; 1] {
        [Record { seq, at: header().started_at, event: Event::Stopped(StopReason::Interrupted) }]
    }

    fn store_error(problem: &Problem) -> &StoreError {
        problem.source().unwrap().downcast_ref().unwrap()
    }

    async fn store_with_one_record() -> (tempfile::TempDir, LocalStore, Box<dyn Journal>, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let store = LocalStore::new(folder.path().join("state"));
        let mut journal = store.create(&header(), &[], &operator()).await.unwrap();
        journal.append(&record(1)).await.unwrap();
        let path = store.journal_path(&header().id);
        (folder, store, journal, path)
    }

    #[tokio::test]
    async fn a_journal_is_private_and_locked_until_it_is_dropped() {
        let (_folder, store, journal, path) = store_with_one_record().await;
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
        let problem = store.open(&header().id, &operator()).await.err().unwrap();
        assert!(matches!(
            store_error(&problem),
            StoreError::Locked { holder: Some(holder), .. } if **holder == operator()
        ));
        drop(journal);
        assert_eq!(store.list().await.unwrap()[0].lock_holder, None);
    }

    #[tokio::test]
    async fn appending_works_after_a_truncated_record_or_a_missing_newline() {
        for (bytes_removed, records_left) in [(9, 0), (1, 1)] {
            let (_folder, store, journal, path) = store_with_one_record().await;
            drop(journal);
            let bytes = fs::read(&path).unwrap();
            fs::write(&path, &bytes[..bytes.len() - bytes_removed]).unwrap();
            let (mut journal, rotation) = store.open(&header().id, &operator()).await.unwrap();
            assert_eq!(rotation.record_count(), records_left);
            journal.append(&record(records_left + 1)).await.unwrap();
            let replay = store.read(&header().id).await.unwrap();
            assert_eq!(replay.rotation.record_count(), records_left + 1);
        }
    }

    #[tokio::test]
    async fn a_damaged_journal_is_reported_and_not_changed() {
        let (_folder, store, journal, path) = store_with_one_record().await;
        drop(journal);
        let damaged = fs::read_to_string(&path).unwrap().replace("laptop", "lapt0p");
        fs::write(&path, &damaged).unwrap();
        let problem = store.open(&header().id, &operator()).await.err().unwrap();
        assert!(matches!(
            store_error(&problem),
            StoreError::Unreadable(UnreadableJournal {
                reason: UnreadableReason::Damaged { line: 1, damage: Damage::ChecksumMismatch },
                ..
            })
        ));
        assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
    }

    #[tokio::test]
    async fn a_record_out_of_sequence_and_a_removed_lock_file_are_errors() {
        let (_folder, store, mut journal, _) = store_with_one_record().await;
        let problem = journal.append(&record(3)).await.unwrap_err();
        assert!(matches!(store_error(&problem), StoreError::OutOfSequence { expected: 2, .. }));
        assert!(journal.confirm_lock().await.is_ok());
        fs::remove_file(store.lock_path(&header().id)).unwrap();
        let problem = journal.confirm_lock().await.unwrap_err();
        assert!(matches!(store_error(&problem), StoreError::JournalChanged { .. }));
    }
}
