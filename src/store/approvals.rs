//! Remembers the hook and check commands that this user has written or approved.
//!
//! Anyone who can write to a journal could claim an approval in it. Approvals are therefore stored
//! separately, on the user's own machine.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The approved commands of each rotation, stored as one file per rotation.
#[derive(Clone, Default)]
pub struct Approvals {
    folder: Option<PathBuf>,
    /// The approvals given in this process. They apply even if there is no folder to save them in.
    in_memory: Arc<Mutex<BTreeSet<String>>>,
}

impl Approvals {
    /// Stores approvals in the subfolder `trusted` of `folder`. With `None`, they last only as long
    /// as this process.
    pub fn in_folder(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.map(|folder| folder.join("trusted")), ..Self::default() }
    }

    /// Returns whether `user` has approved all of `commands` for the rotation `id`.
    pub fn are_approved(&self, id: &str, user: &str, commands: &[String]) -> bool {
        let saved = self.load(id).unwrap_or_default();
        let in_memory = self.in_memory();
        approval_lines(id, user, commands).all(|approval| {
            in_memory.contains(&approval) || saved.lines().any(|line| line == approval)
        })
    }

    /// Records that `user` approves `commands` for the rotation `id`.
    pub fn approve(&self, id: &str, user: &str, commands: &[String]) {
        if self.are_approved(id, user, commands) {
            return;
        }
        let text: String = approval_lines(id, user, commands).map(|line| line + "\n").collect();
        // If saving fails, the only effect is that the next process asks again.
        self.save(id, &text).ok();
        self.in_memory().extend(approval_lines(id, user, commands));
    }

    fn in_memory(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.in_memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn load(&self, id: &str) -> Option<String> {
        fs::read_to_string(self.folder.as_ref()?.join(id)).ok()
    }

    fn save(&self, id: &str, text: &str) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file =
            OpenOptions::new().append(true).create(true).mode(0o600).open(folder.join(id))?;
        file.write_all(text.as_bytes())
    }
}

/// Returns the line that stores the approval of each command.
fn approval_lines(id: &str, user: &str, commands: &[String]) -> impl Iterator<Item = String> {
    commands.iter().map(move |command| serde_json::json!([id, user, command]).to_string())
}
