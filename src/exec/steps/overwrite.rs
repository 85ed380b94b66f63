//! Writes a new version of an existing secret, for rotations in place and for copied values.

use std::slice;

use super::error::SecretError;
use super::secrets::{read_back, with_tags};
use crate::domain::{SecretName, SecretValue, SecretVersion, StoredValue};
use crate::exec::guards::{ExpectedVersion, Write};
use crate::exec::{StepContext, StepError, StepResult, WriteIntent};
use crate::machine::Step;

/// Writes a new version of `name`, if it is still at `version`.
pub async fn overwrite(
    cx: &mut StepContext,
    write: fn(ExpectedVersion) -> Write,
    intent: WriteIntent,
    name: &SecretName,
    version: SecretVersion,
    value: &SecretValue,
) -> StepResult<StoredValue> {
    let secrets = cx.context.aws.secrets.clone();
    let described = secrets.describe(slice::from_ref(name)).await?;
    let metadata = with_tags(cx, name, &described).await?.with_tier_for(value);
    // Step 1's token identifies its version after a lost reply. Other tokens need only be unique.
    let token = match &intent {
        WriteIntent::Apply(effect_id, _) if effect_id.step == Step::Create => {
            cx.owner_tag(effect_id).request_token()
        }
        _ => {
            format!("changeover-{}-record-{:020}", cx.rotation.id(), cx.rotation.record_count())
        }
    };
    let write = write(ExpectedVersion { name: name.clone(), version, survivor: None });
    let written = cx
        .write(write, [intent], async |aws| {
            aws.secrets.overwrite(name, value, &metadata, &token).await
        })
        .await;
    match written {
        Err(StepError::Blocked(_)) => {
            return Err(StepError::retry(SecretError::KeepsChanging(name.clone())));
        }
        written => written?,
    }
    Ok(StoredValue { version: read_back(cx, name, value).await?, value: value.clone() })
}
