//! What deployed revisions name, kept from one search to the next. It only ever saves time, so a
//! file that cannot be read or written is passed over.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::domain::{Account, CachedMentions, RevisionArn};

/// Room for some 50,000 revisions.
const LARGEST: u64 = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct CachedRevisions {
    /// The words that each was searched for.
    pub asked: BTreeSet<String>,
    /// With the time of a deployment. An emulator uses an ARN again after a restart, and that tells.
    pub revisions: BTreeMap<RevisionArn, (Timestamp, CachedMentions)>,
}

#[derive(Clone, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn kept_in(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.map(|it| it.join("cache")) }
    }

    pub fn load(&self, account: &Account) -> CachedRevisions {
        let load = || {
            let mut text = String::new();
            File::open(self.folder.as_ref()?.join(file_name(account)))
                .ok()?
                .take(LARGEST)
                .read_to_string(&mut text)
                .ok()?;
            let (_, json) = text.split_once('\n').filter(|(sum, json)| *sum == checksum(json))?;
            serde_json::from_str(json).ok()
        };
        load().unwrap_or_default()
    }

    pub fn save(&self, account: &Account, digests: &CachedRevisions) {
        let save = |folder: &PathBuf| {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let (mut draft, json) =
                (NamedTempFile::new_in(folder)?, serde_json::to_string(digests)?);
            write!(draft, "{}\n{json}", checksum(&json))?;
            io::Result::Ok(draft.persist(folder.join(file_name(account)))?)
        };
        self.folder.as_ref().map(save);
    }
}

/// Another version may find other references in the same revision.
fn checksum(json: &str) -> String {
    format!("{} {}", env!("CARGO_PKG_VERSION"), super::format::checksum(json))
}

fn file_name(Account { id, region, .. }: &Account) -> String {
    format!("{id}-{region}").replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}
