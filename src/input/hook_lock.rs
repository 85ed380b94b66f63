//! Keeps a hook from starting while an interrupted hook of the same rotation is still running.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use thiserror::Error;
use tokio::task::{JoinError, spawn_blocking};

use crate::domain::text::shell_quote;
use crate::domain::{ErrorKind, Problem};

/// How long to wait for an interrupted hook to exit.
const MAX_WAIT: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// The lock for a rotation's hooks could not be acquired.
#[derive(Debug, Error)]
pub enum HookLockError {
    /// A process of an earlier hook still has the lock file at `path` open.
    #[error("an interrupted hook is still running, so the next one has not been started")]
    StillRunning { path: PathBuf },
    /// The thread that waited for the lock panicked or was cancelled.
    #[error("cannot wait for the previous hook to exit")]
    WaitFailed(#[from] JoinError),
}

impl From<HookLockError> for Problem {
    fn from(error: HookLockError) -> Self {
        let problem = match &error {
            HookLockError::StillRunning { path } => {
                let path = shell_quote(&path.to_string_lossy());
                ErrorKind::Unavailable
                    .problem(error.to_string())
                    .because(format!("a process that it started still has {path} open"))
                    .next(format!(
                        "Let that process finish or stop it (`lsof {path}` finds it), then try \
                         again. If the process is harmless, delete the file."
                    ))
            }
            HookLockError::WaitFailed(source) => {
                ErrorKind::Error.problem(error.to_string()).because(source.to_string())
            }
        };
        problem.with_source(error)
    }
}

/// A locked file that every process of a hook inherits, so the lock lasts until the last one ends.
///
/// The file is removed when the hook exits by itself. A daemon that such a hook has started, such
/// as an SSH control master, therefore delays no later hook.
#[derive(Clone)]
pub struct HookLock {
    file: Arc<File>,
    path: PathBuf,
}

impl HookLock {
    /// Waits for the processes of an interrupted hook to end, and takes the lock. Returns `None`
    /// if there is no folder that can be written to, which is allowed with state in S3.
    pub async fn acquire(
        folder: Option<&Path>,
        rotation_id: &str,
    ) -> Result<Option<Self>, HookLockError> {
        let Some(folder) = folder else { return Ok(None) };
        let path = folder.join("locks").join(format!("{rotation_id}.hook"));
        spawn_blocking(move || Self::acquire_within(path, MAX_WAIT)).await?
    }

    fn acquire_within(path: PathBuf, max_wait: Duration) -> Result<Option<Self>, HookLockError> {
        let Ok(file) = File::open(&path).or_else(|_| create_lock_file(&path)) else {
            return Ok(None);
        };
        for _ in 0..=max_wait.as_millis() / RETRY_INTERVAL.as_millis() {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { file: file.into(), path })),
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_INTERVAL),
                // This file system does not support locks.
                Err(TryLockError::Error(_)) => return Ok(None),
            }
        }
        Err(HookLockError::StillRunning { path })
    }

    /// Returns another descriptor for the same lock, for a child process to inherit.
    pub(super) fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Lets later hooks start, even if some processes still have the file open.
    pub(super) fn release(self) {
        fs::remove_file(self.path).ok();
    }
}

fn create_lock_file(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inherited_lock_blocks_the_next_hook_unless_it_was_released() {
        let folder = tempfile::tempdir().unwrap();
        let acquire = || HookLock::acquire_within(folder.path().join("hook"), Duration::ZERO);

        let finished = acquire().unwrap().unwrap();
        let _daemon = finished.share().unwrap();
        finished.release();

        let interrupted = acquire().unwrap().unwrap();
        let _leftover_process = interrupted.share().unwrap();
        drop(interrupted);
        assert!(matches!(acquire(), Err(HookLockError::StillRunning { .. })));
    }
}
