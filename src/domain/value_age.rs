//! The tag that keeps a value's age when the value is copied to a new secret.
//!
//! AWS records only when a version was written. After a rename, a move or an undelete, that would
//! make an old value look new.

use jiff::Timestamp;

use super::tags::MAX_TAGS;
use super::{SecretVersion, Tags, VersionId};

/// The key of the tag that records when a copied value last changed. Its value is `TIME VERSION`.
///
/// The tag applies only to that version, so a later write needs no change to it.
pub const VALUE_CHANGED_TAG: &str = "changeover:value-changed";

/// Returns when the value of `version` last changed, given the `tags` of its secret.
pub fn value_changed_at(version: SecretVersion, tags: &Tags) -> Option<Timestamp> {
    let carried = tags.get(VALUE_CHANGED_TAG).and_then(|tag| {
        let (time, id) = tag.split_once(' ')?;
        if id == version.id.to_string() { time.parse().ok() } else { None }
    });
    match (carried, version.written_at) {
        // Anyone may edit a tag, so it can make a value older, but never newer.
        (Some(carried), Some(written)) => Some(written.min(carried)),
        (carried, written) => carried.or(written),
    }
}

/// Records in `tags` that the value of the version `id` last changed at `time`. Without a time, or
/// without room for another tag, only an outdated record is removed.
pub fn record_value_change(tags: &mut Tags, id: VersionId, time: Option<Timestamp>) {
    tags.remove(VALUE_CHANGED_TAG);
    if let Some(time) = time
        && tags.len() < MAX_TAGS
    {
        tags.insert(VALUE_CHANGED_TAG.into(), format!("{time:.0} {id}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Option<Timestamp> {
        Timestamp::from_second(number * 86_400).ok()
    }

    fn version(number: i64, written_on: i64) -> SecretVersion {
        SecretVersion {
            id: VersionId::Number(number),
            written_at: day(written_on),
            arn_suffix: None,
        }
    }

    #[test]
    fn the_tag_applies_only_to_its_version_and_never_makes_a_value_newer() {
        let mut tags = Tags::new();
        record_value_change(&mut tags, VersionId::Number(1), day(10));
        assert_eq!(value_changed_at(version(1, 50), &tags), day(10));
        assert_eq!(value_changed_at(version(2, 60), &tags), day(60));
        assert_eq!(value_changed_at(version(1, 5), &tags), day(5));
    }

    #[test]
    fn a_malformed_tag_is_ignored() {
        for text in ["", "yesterday 1", "1970-01-02T00:00:00Z"] {
            let tags = Tags::from([(VALUE_CHANGED_TAG.into(), text.into())]);
            assert_eq!(value_changed_at(version(1, 50), &tags), day(50), "{text}");
        }
    }

    #[test]
    fn the_tag_is_left_out_if_the_secret_has_no_room_for_it() {
        let mut tags: Tags = (0..MAX_TAGS).map(|key| (key.to_string(), String::new())).collect();
        record_value_change(&mut tags, VersionId::Number(1), day(10));
        assert_eq!(tags.len(), MAX_TAGS);
    }
}
