//! Creating secrets, as steps 1 and 5 and the trash all do.

use std::collections::BTreeMap;
use std::slice;
use std::time::Duration;

use crate::context::eventually;
use crate::domain::{ErrorKind, Metadata, Problem, SecretName, SecretValue, SecretVersion};
use crate::exec::guards::Write;
use crate::exec::{ReadContext, StepContext, StepError, StepResult, WriteIntent};
use crate::machine::Slot;
use crate::plan::untouchable;

/// SSM asks for 30 s before a deleted name is used again. The deletion follows its intent by a moment,
/// and only the intent may have been recorded.
pub const NAME_COOLDOWN: Duration = Duration::from_secs(31);
pub const COOLING: &str = "SSM asks for 30 s before a deleted name is used again";

/// `described` with the parameter's tags. Access can depend on them, so no copy goes without.
pub async fn with_tags(
    cx: &ReadContext,
    name: &SecretName,
    described: &BTreeMap<SecretName, Metadata>,
) -> StepResult<Metadata> {
    match (described.get(name), cx.context.aws.secrets.tags(name).await?) {
        (Some(Metadata { obstacle: Some(why), .. }), _) => Err(untouchable(name, why).into()),
        (Some(metadata), Some(tags)) => Ok(Metadata { tags, ..metadata.clone() }),
        _ => Err(ErrorKind::Error
            .problem(format!("AWS does not describe {name}"))
            .next("It may have just been made or deleted. Try again.")
            .into()),
    }
}

/// `like`, in a tier that takes `value` and with the stamp of `slot`.
pub fn stamped_for(cx: &ReadContext, slot: &Slot, like: Metadata, value: &SecretValue) -> Metadata {
    let tags = cx.stamp(slot).onto(&like.tags);
    Metadata { tags, ..like.with_room_for(value) }
}

/// Waits until SSM will take `name` again, if it was deleted a moment ago.
pub async fn let_name_cool(cx: &StepContext, name: &SecretName) {
    let deleted_at = cx.deleted_at(name);
    let why = if name.is_in_ssm() { COOLING } else { "Waiting for the deleted name to be free" };
    cx.wait_out(deleted_at, NAME_COOLDOWN, why).await;
}

/// Creates a parameter and reads it back.
pub async fn put(
    cx: &mut StepContext,
    intent: WriteIntent,
    name: &SecretName,
    value: &SecretValue,
    like: &Metadata,
    token: &str,
) -> StepResult<SecretVersion> {
    cx.write(Write::CreateSecret, [intent], async |aws| {
        aws.secrets.create(name, value, like, token).await
    })
    .await?;
    read_back(cx, name, value).await
}

pub async fn read_back(
    cx: &ReadContext,
    name: &SecretName,
    value: &SecretValue,
) -> StepResult<SecretVersion> {
    let read_back = eventually(|| async {
        let mut read = cx.context.aws.secrets.read(slice::from_ref(name)).await?;
        Ok(read.remove(name).filter(|it| it.value == *value))
    });
    match read_back.await? {
        Some(stored) => Ok(stored.edition),
        None => Err(not_read_back(name).into()),
    }
}

pub fn not_read_back(name: &SecretName) -> Problem {
    ErrorKind::Error
        .problem(format!("{name} does not read back as it was written"))
        .because("AWS accepted it, but shows nothing with that value")
        .next("Look at the parameter: SSM checks some data types only afterwards.")
}

pub fn taken(name: &SecretName) -> StepError {
    ErrorKind::Error
        .problem(format!("someone else has made {name}"))
        .next("It will not be overwritten. Roll back, then start again with another name or with the existing secret.")
        .into()
}
