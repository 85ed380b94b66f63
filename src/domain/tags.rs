//! AWS resource tags, including those that identify what a rotation created.

use std::collections::BTreeMap;

/// The tags of an AWS resource, by key.
pub type Tags = BTreeMap<String, String>;

/// The key of the tag on a retained secret that lists the secrets that replaced it.
// @rename REPLACED_BY_TAG
pub const REPLACED_BY: &str = "changeover:replaced-by";

/// Removes the tags that start with `aws:`, which only AWS may write.
// @rename without_aws_tags
pub fn copyable(mut tags: Tags) -> Tags {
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
    // @rename ROTATION_KEY
    pub const ROTATION: &str = "changeover:rotation";
    /// The key of the tag that identifies the attempt within the rotation.
    const ATTEMPT_KEY: &str = "changeover:attempt";
    /// AWS's limit on the number of tags on a resource.
    const MAX_TAGS: usize = 50;
    /// The start of the attempt tag on a revision that replaces an INACTIVE one.
    const ROLLBACK_COPY_PREFIX: &str = "undo-";

    /// Creates the tags for one attempt of the rotation with the ID `rotation`.
    pub fn new(rotation: &str, attempt: u32) -> Self {
        Self { rotation: rotation.into(), attempt: attempt.to_string() }
    }

    /// Returns the tags for the exact copy that a rollback registers of an INACTIVE revision.
    // @rename for_rollback_copy
    pub fn for_stand_in(self) -> Self {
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
    // @rename request_token
    pub fn token(&self) -> String {
        format!("changeover-{}-{:0>20}", self.rotation, self.attempt)
    }

    /// Returns whether `tags` belong to a copy that a rollback registered of an INACTIVE revision.
    // @rename marks_rollback_copy
    pub fn marks_stand_in(tags: &Tags) -> bool {
        let attempt = tags.get(Self::ATTEMPT_KEY);
        attempt.is_some_and(|attempt| attempt.starts_with(Self::ROLLBACK_COPY_PREFIX))
    }

    /// Returns `tags` with these owner tags instead of any that an earlier rotation wrote.
    // @rename added_to
    pub fn onto(&self, tags: &Tags) -> Tags {
        let mut tags = tags.clone();
        tags.remove(REPLACED_BY);
        tags.insert(Self::ROTATION.into(), self.rotation.clone());
        tags.insert(Self::ATTEMPT_KEY.into(), self.attempt.clone());
        tags
    }

    /// Returns the ID of the rotation that created the resource with `tags`, if one did.
    pub fn rotation_in(tags: &Tags) -> Option<&str> {
        tags.get(Self::ROTATION).map(String::as_str)
    }

    /// Returns whether `tags` contain exactly this rotation and attempt.
    // @rename is_in
    pub fn is_on(&self, tags: &Tags) -> bool {
        tags.get(Self::ROTATION) == Some(&self.rotation)
            && tags.get(Self::ATTEMPT_KEY) == Some(&self.attempt)
    }

    /// Returns whether the two owner tags can be added to `tags` within AWS's limit.
    // @rename fits_in
    pub fn fits(tags: &Tags) -> bool {
        let others = tags.keys().filter(|key| *key != Self::ROTATION && *key != Self::ATTEMPT_KEY);
        others.count() + 2 <= Self::MAX_TAGS
    }
}
