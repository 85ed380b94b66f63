//! Creates secrets and reads them back, for steps 1 and 5 and for the trash.

use std::collections::BTreeMap;
use std::slice;
use std::time::Duration;

use super::error::SecretError;
use crate::context::retry_until_found;
use crate::domain::{Metadata, Problem, SecretName, SecretValue, SecretVersion, without_aws_tags};
use crate::exec::guards::Write;
use crate::exec::{ReadContext, StepContext, StepResult, WriteIntent};
use crate::machine::EffectId;
use crate::plan::UnsupportedSecret;

/// How long to wait before reusing a deleted name. SSM requires 30 s. The extra second is because
/// another rotation may have journaled only its intent, which the deletion follows.
pub const NAME_REUSE_DELAY: Duration = Duration::from_secs(31);
/// The activity that is shown while waiting for [`NAME_REUSE_DELAY`].
pub const WAITING_FOR_NAME: &str = "Waiting 30 s, as SSM requires before a deleted name is reused";

/// Returns the metadata of `name` from `described`, with its tags added. Access can depend on tags,
/// so no copy is created without them.
pub async fn with_tags(
    cx: &ReadContext,
    name: &SecretName,
    described: &BTreeMap<SecretName, Metadata>,
) -> StepResult<Metadata> {
    match (described.get(name), cx.context.recent_tags(name).await?.map(without_aws_tags)) {
        (Some(Metadata { unsupported_reason: Some(reason), .. }), _) => {
            let error = UnsupportedSecret {
                name: name.clone(),
                reason: reason.clone(),
                account: cx.context.account().clone(),
                services: Vec::new(),
            };
            Err(Problem::from(error).into())
        }
        (Some(metadata), Some(tags)) => Ok(Metadata { tags, ..metadata.clone() }),
        _ => Err(SecretError::NotDescribed(name.clone()).into()),
    }
}

/// Returns `metadata` with a tier that is large enough for `value`, and the effect's owner tag.
pub fn metadata_for(
    cx: &ReadContext,
    effect_id: &EffectId,
    metadata: Metadata,
    value: &SecretValue,
) -> Metadata {
    let tags = cx.owner_tag(effect_id).added_to(&metadata.tags);
    Metadata { tags, ..metadata.with_tier_for(value) }
}

/// Waits until AWS will accept `name` again, if it was deleted a moment ago.
pub async fn wait_for_name_reuse(cx: &StepContext, name: &SecretName) {
    let deleted_at = cx.deleted_at(name);
    let activity =
        if name.is_in_ssm() { WAITING_FOR_NAME } else { "Waiting for the deleted name to be free" };
    cx.wait_since(deleted_at, NAME_REUSE_DELAY, activity).await;
}

/// Creates a secret, and returns its version once a read shows the value.
pub async fn create_secret(
    cx: &mut StepContext,
    intent: WriteIntent,
    name: &SecretName,
    value: &SecretValue,
    metadata: &Metadata,
    token: &str,
) -> StepResult<SecretVersion> {
    cx.write(Write::CreateSecret, [intent], async |aws| {
        aws.secrets.create(name, value, metadata, token).await
    })
    .await?;
    read_back(cx, name, value).await
}

/// Waits until a read of `name` shows `value`, and returns that version.
pub async fn read_back(
    cx: &ReadContext,
    name: &SecretName,
    value: &SecretValue,
) -> StepResult<SecretVersion> {
    let read_back = retry_until_found(|| async {
        let mut read = cx.context.aws.secrets.read(slice::from_ref(name)).await?;
        Ok(read.remove(name).filter(|stored| stored.value == *value))
    });
    match read_back.await? {
        Some(stored) => Ok(stored.version),
        None => Err(SecretError::NotReadBack(name.clone()).into()),
    }
}
