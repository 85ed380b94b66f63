//! The commands that this user has written or approved. Whoever can write to a journal could claim
//! anything in it, so this is kept apart, on the user's own machine.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone, Default)]
pub struct Approvals {
    folder: Option<PathBuf>,
    /// Enough for this process, where there is no folder to write to.
    granted: Arc<Mutex<BTreeSet<String>>>,
}

impl Approvals {
    pub fn kept_in(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.map(|it| it.join("trusted")), ..Self::default() }
    }

    pub fn covers(&self, id: &str, user: &str, commands: &[String]) -> bool {
        let kept =
            self.folder.iter().flat_map(|it| fs::read_to_string(it.join(id))).collect::<String>();
        let granted = self.granted.lock().unwrap_or_else(PoisonError::into_inner);
        lines(id, user, commands)
            .all(|line| granted.contains(&line) || kept.lines().any(|it| it == line))
    }

    /// If it cannot be kept, the next process only asks again.
    pub fn grant(&self, id: &str, user: &str, commands: &[String]) {
        if !self.covers(id, user, commands) {
            self.keep(id, &String::from_iter(lines(id, user, commands).map(|line| line + "\n")))
                .ok();
            self.granted
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(lines(id, user, commands));
        }
    }

    fn keep(&self, id: &str, text: &str) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(folder.join(id))?
            .write_all(text.as_bytes())
    }
}

fn lines(id: &str, user: &str, commands: &[String]) -> impl Iterator<Item = String> {
    commands.iter().map(move |command| serde_json::json!([id, user, command]).to_string())
}
