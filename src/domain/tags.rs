//! AWS resource tags, including those that identify what a rotation created.

use std::collections::BTreeMap;

use super::VALUE_CHANGED_TAG;

/// The tags of an AWS resource, by key.
pub type Tags = BTreeMap<String, String>;

/// AWS's limit on the number of tags on a resource.
pub(super) const MAX_TAGS: usize = 50;

/// The key of the tag on a retained secret that lists the secrets that replaced it.
pub const REPLACED_BY_TAG: &str = "changeover:replaced-by";

/// Removes the tags that start with `aws:`, which only AWS may write.
pub fn without_aws_tags(mut tags: Tags) -> Tags {
    tags.retain(|key, _| !key.to_ascii_lowercase().starts_with("aws:"));
    tags
}

/// The pair of tags on every resource that a rotation creates.
///
/// SSM and ECS accept no idempotency token. When the response to a write is lost, these tags show
/// whether the resource was created by that write or by someone else.
#[derive(Clone, Debug)]
pub struct OwnerTag {
    rotation: String,
    attempt: String,
}

impl OwnerTag {
    /// The key of the tag that contains the rotation's ID.
    pub const ROTATION_KEY: &str = "changeover:rotation";
    /// The key of the tag that identifies the attempt within the rotation.
    const ATTEMPT_KEY: &str = "changeover:attempt";
    /// The start of the attempt tag on a revision that replaces an INACTIVE one.
    const ROLLBACK_COPY_PREFIX: &str = "undo-";

    /// Creates the tags for one attempt of the rotation with the ID `rotation`.
    pub fn new(rotation: &str, attempt: u32) -> Self {
        Self { rotation: rotation.into(), attempt: attempt.to_string() }
    }

    /// Returns the tags for the exact copy that a rollback registers of an INACTIVE revision.
    pub fn for_rollback_copy(self) -> Self {
        Self { attempt: format!("{}{}", Self::ROLLBACK_COPY_PREFIX, self.attempt), ..self }
    }

    /// Returns the tags for the copy of someone else's `revision` that a rollback registers with
    /// the old references.
    pub fn for_rebase_of(self, revision: u64) -> Self {
        Self { attempt: format!("rebase-{}-of-{revision}", self.attempt), ..self }
    }

    /// Returns the tags for the copy of `revision`, which distinguish it from the copies of other
    /// revisions in the same family.
    pub fn for_copy_of(self, revision: u64) -> Self {
        Self { attempt: format!("{}-of-{revision}", self.attempt), ..self }
    }

    /// Returns an idempotency token for this attempt. AWS requires 32 to 64 characters.
    pub fn request_token(&self) -> String {
        format!("changeover-{}-{:0>20}", self.rotation, self.attempt)
    }

    /// Returns whether `tags` belong to a copy that a rollback registered of an INACTIVE revision.
    pub fn marks_rollback_copy(tags: &Tags) -> bool {
        let attempt = tags.get(Self::ATTEMPT_KEY);
        attempt.is_some_and(|attempt| attempt.starts_with(Self::ROLLBACK_COPY_PREFIX))
    }

    /// Returns `tags` with these owner tags instead of any that an earlier rotation wrote.
    pub fn added_to(&self, tags: &Tags) -> Tags {
        let mut tags = tags.clone();
        tags.remove(REPLACED_BY_TAG);
        tags.remove(VALUE_CHANGED_TAG);
        tags.insert(Self::ROTATION_KEY.into(), self.rotation.clone());
        tags.insert(Self::ATTEMPT_KEY.into(), self.attempt.clone());
        tags
    }

    /// Returns the ID of the rotation that created the resource with `tags`, if one did.
    pub fn rotation_in(tags: &Tags) -> Option<&str> {
        tags.get(Self::ROTATION_KEY).map(String::as_str)
    }

    /// Returns whether `tags` contain exactly this rotation and attempt.
    pub fn is_in(&self, tags: &Tags) -> bool {
        tags.get(Self::ROTATION_KEY) == Some(&self.rotation)
            && tags.get(Self::ATTEMPT_KEY) == Some(&self.attempt)
    }

    /// Returns whether the two owner tags can be added to `tags` within AWS's limit.
    pub fn fits_in(tags: &Tags) -> bool {
        Self::new("", 0).added_to(tags).len() <= MAX_TAGS
    }
}
