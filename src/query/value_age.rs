//! Finds out when the values of secrets last changed, without reading any value.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::aws::{AwsError, AwsErrorKind, concurrently};
use crate::context::Context;
use crate::domain::{SecretName, SecretVersion, Tags, VersionId, value_changed_at};
use crate::machine::first_written_at;
use crate::store::JournalSummary;

/// When the value of each secret last changed, or `None` if that is unknown.
pub type ValueTimes = BTreeMap<SecretName, Option<Timestamp>>;

impl Context {
    /// Returns when the value of each of `secrets`, given with its current version, last changed.
    /// A rename, a move or an undelete does not count as a change.
    pub(super) async fn value_times(
        &self,
        secrets: Vec<(SecretName, SecretVersion)>,
        journals: &[JournalSummary],
    ) -> Result<ValueTimes, AwsError> {
        let lookups = secrets.into_iter().map(|(name, version)| async move {
            // Only a new parameter gets the tag, so it cannot apply to a later version.
            let tags = if matches!(version.id, VersionId::Number(2..)) {
                Some(Tags::new())
            } else {
                match self.aws.secrets.all_tags(&name).await {
                    Err(error) if error.kind == AwsErrorKind::Denied => None,
                    tags => tags?,
                }
            };
            let time = tags.and_then(|tags| {
                let in_journals = self.value_time_in_journals(&name, version, journals);
                value_changed_at(SecretVersion { written_at: in_journals, ..version }, &tags)
            });
            Ok((name, time))
        });
        Ok(concurrently(lookups).await?.into_iter().collect())
    }

    /// Returns when the value of `version` last changed, going by the version and `journals` alone.
    pub(super) fn value_time_in_journals(
        &self,
        name: &SecretName,
        version: SecretVersion,
        journals: &[JournalSummary],
    ) -> Option<Timestamp> {
        let rotations = journals.iter().filter_map(|journal| journal.rotation.as_ref().ok());
        let rotations: Vec<_> =
            rotations.filter(|rotation| rotation.header.account == *self.account()).collect();
        first_written_at(&rotations, name, version)
    }
}
