//! A folder of files that only make commands faster, so one that cannot be read or written is
//! ignored.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::format::checksum;

/// The size of the largest cache file that is read. It is enough for about 100,000 revisions.
const MAX_BYTES: u64 = 64 << 20;

/// The folder of cache files. The default caches nothing.
#[derive(Clone, Default)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// Stores the cache in the subfolder `cache` of `folder`. With `None`, nothing is cached.
    pub fn in_folder(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.map(|folder| folder.join("cache")) }
    }

    /// Returns what was saved under `name`, or `None` if its file is missing or invalid.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let file = File::open(self.folder.as_ref()?.join(file_name(name))).ok()?;
        let mut text = String::new();
        file.take(MAX_BYTES).read_to_string(&mut text).ok()?;
        let (first_line, json) = text.split_once('\n')?;
        if first_line != version_and_checksum(json) {
            return None;
        }
        serde_json::from_str(json).ok()
    }

    /// Replaces what is saved under `name`, and ignores any failure.
    pub fn save(&self, name: &str, contents: &impl Serialize) {
        self.try_save(name, contents).ok();
    }

    fn try_save(&self, name: &str, contents: &impl Serialize) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut temporary = NamedTempFile::new_in(folder)?;
        let json = serde_json::to_string(contents)?;
        write!(temporary, "{}\n{json}", version_and_checksum(&json))?;
        temporary.persist(folder.join(file_name(name)))?;
        Ok(())
    }
}

/// Returns the first line of a cache file. It includes changeover's version, because another
/// version may find different references in the same revision.
fn version_and_checksum(json: &str) -> String {
    format!("{} {}", env!("CARGO_PKG_VERSION"), checksum(json))
}

/// Returns a file name that starts like `name`, and differs for names that differ in any way.
fn file_name(name: &str) -> String {
    let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
    let safe: String = safe.take(100).collect();
    if safe == name { safe } else { format!("{safe}-{}", checksum(name)) }
}
