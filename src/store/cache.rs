//! A cache on disk of the secrets that deployed task definition revisions reference.
//!
//! It only speeds up the search for readers, so a file that cannot be read or written is ignored.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::domain::{Account, CachedMentions, RevisionArn};

/// The size of the largest cache file that is read. It is enough for about 50,000 revisions.
const MAX_BYTES: u64 = 64 << 20;

/// The content of the cache for one account and region.
#[derive(Default, Serialize, Deserialize)]
pub struct CachedRevisions {
    /// The words that the environment and commands of each revision were searched for.
    #[serde(rename = "asked")]
    pub searched_words: BTreeSet<String>,
    /// What each revision references, with the time at which it was deployed. The time tells
    /// revisions apart when an emulator reuses an ARN after a restart.
    pub revisions: BTreeMap<RevisionArn, (Timestamp, CachedMentions)>,
}

/// A folder with one cache file for each account and region. The default caches nothing.
#[derive(Clone, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// Stores the cache in the subfolder `cache` of `folder`. With `None`, nothing is cached.
    pub fn in_folder(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.map(|folder| folder.join("cache")) }
    }

    /// Returns the cached revisions of `account`. There are none if the file is missing or invalid.
    pub fn load(&self, account: &Account) -> CachedRevisions {
        self.try_load(account).unwrap_or_default()
    }

    /// Replaces the cached revisions of `account`, and ignores any failure.
    pub fn save(&self, account: &Account, revisions: &CachedRevisions) {
        self.try_save(account, revisions).ok();
    }

    fn try_load(&self, account: &Account) -> Option<CachedRevisions> {
        let file = File::open(self.folder.as_ref()?.join(file_name(account))).ok()?;
        let mut text = String::new();
        file.take(MAX_BYTES).read_to_string(&mut text).ok()?;
        let (first_line, json) = text.split_once('\n')?;
        if first_line != version_and_checksum(json) {
            return None;
        }
        serde_json::from_str(json).ok()
    }

    fn try_save(&self, account: &Account, revisions: &CachedRevisions) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut temporary = NamedTempFile::new_in(folder)?;
        let json = serde_json::to_string(revisions)?;
        write!(temporary, "{}\n{json}", version_and_checksum(&json))?;
        temporary.persist(folder.join(file_name(account)))?;
        Ok(())
    }
}

/// Returns the first line of a cache file. It includes changeover's version, because another
/// version may find different references in the same revision.
fn version_and_checksum(json: &str) -> String {
    format!("{} {}", env!("CARGO_PKG_VERSION"), super::format::checksum(json))
}

fn file_name(account: &Account) -> String {
    format!("{}-{}", account.id, account.region).replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}
