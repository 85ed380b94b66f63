//! What becomes of the old parameters, and how a deletion is gated.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{Problem, SecretName};

/// The start of the description of every parameter in the trash.
pub const TRASH_OF: &str = "Trash of ";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cleanup {
    /// The path under which a value's last copy is kept; `None` gives up that undo.
    pub trash: Option<String>,
    /// Older trash is pointed out. It is never removed unasked.
    pub keep: SignedDuration,
    pub retain_all: bool,
    pub retain: BTreeSet<SecretName>,
    /// A place that cannot be searched holds every deletion.
    pub strict: bool,
    /// Where to look for readers, beside the rotation's own region.
    pub regions: BTreeSet<String>,
}

impl Cleanup {
    pub fn parse_trash(prefix: &str) -> Result<String, Problem> {
        let prefix = SecretName::parse(prefix.trim_end_matches('/'))?;
        // Each store has its own trash, under the same path.
        let prefix = format!("/{}", prefix.bare().trim_start_matches('/'));
        // Found out now, not in step 5: there must be room for the two levels under it.
        SecretName::parse(&format!("{prefix}/id/1"))?;
        Ok(prefix)
    }

    /// A sweep that retained would do nothing.
    pub fn for_a_sweep(&self) -> Self {
        Self { retain_all: false, retain: BTreeSet::new(), ..self.clone() }
    }

    pub fn retains(&self, name: &SecretName) -> bool {
        self.retain_all || self.retain.contains(name)
    }

    /// Changes its mind about `name`, which is one of `all`.
    pub fn toggle(&mut self, name: &SecretName, all: &[SecretName]) {
        if std::mem::take(&mut self.retain_all) {
            self.retain.extend(all.iter().cloned());
        }
        if !self.retain.remove(name) {
            self.retain.insert(name.clone());
        }
    }
}

impl Default for Cleanup {
    fn default() -> Self {
        Self {
            trash: Some("/changeover/trash".into()),
            keep: SignedDuration::from_hours(7 * 24),
            retain_all: false,
            retain: BTreeSet::new(),
            strict: false,
            regions: BTreeSet::new(),
        }
    }
}
