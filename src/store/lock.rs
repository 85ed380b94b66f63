//! A file lock that records who holds it. The kernel releases it when the process dies.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::domain::Operator;

const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// An exclusive lock on a file. Dropping it releases the lock.
pub struct FileLock {
    file: File,
    path: PathBuf,
}

impl FileLock {
    /// Locks the file at `path`, creating it if needed. Returns `None` if it is still locked after
    /// `timeout`.
    ///
    /// Even a free lock may need a retry, because [`FileLock::holder`] takes it briefly.
    pub fn acquire(path: &Path, timeout: Duration) -> io::Result<Option<Self>> {
        let file =
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let retries = timeout.div_duration_f32(RETRY_INTERVAL) as u32;
        for _ in 0..=retries {
            match file.try_lock() {
                Ok(()) => {
                    tracing::debug!(?path, "lock acquired");
                    return Ok(Some(Self { file, path: path.to_owned() }));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_INTERVAL),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        tracing::debug!(?path, "lock not acquired: another process has it");
        Ok(None)
    }

    /// Writes `operator` into the lock file, so that other processes can see who holds the lock.
    pub fn record_holder(&mut self, operator: &Operator) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.write_all(&serde_json::to_vec(operator)?)
    }

    /// Returns whether the locked file is still at its path. If it was removed, another process can
    /// lock a new file with the same name.
    pub fn is_intact(&self) -> bool {
        is_same_file(&self.file, &self.path)
    }

    /// Returns who holds the lock at `path`, or `None` if it is not locked.
    pub fn holder(path: &Path) -> Option<Operator> {
        let file = File::open(path).ok()?;
        if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            file.unlock().ok();
            return None;
        }
        let recorded = serde_json::from_reader(io::BufReader::new(file));
        Some(recorded.unwrap_or_else(|_| Operator::unknown("here")))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing the file is not enough, because a child process shares the descriptor between
        // its fork and its exec.
        self.file.unlock().ok();
        tracing::debug!(path = ?self.path, "lock released");
    }
}

/// Returns whether `path` still refers to the open `file`.
pub fn is_same_file(file: &File, path: &Path) -> bool {
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(at_path)) => open.dev() == at_path.dev() && open.ino() == at_path.ino(),
        _ => false,
    }
}
