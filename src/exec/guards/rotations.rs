//! Guards on the other rotations in the same store.

use super::{Blocked, Blocker};
use crate::domain::{ErrorKind, SecretName};
use crate::exec::{ReadContext, StepResult};
use crate::machine::{Effect, Rotation, Step};

pub async fn none_needs(cx: &ReadContext, names: &[SecretName]) -> StepResult {
    let mut blocked = Blocked::default();
    for other in cx.other_rotations().await?.iter().filter(|it| may_roll_back_soon(it)) {
        let olds = other.header.scope.olds();
        for name in names.iter().filter(|name| olds.contains(name)) {
            blocked.add(name, Blocker::NeededBy(other.id().into()));
        }
    }
    blocked.into_result()
}

/// Whether it has begun to move its services, and has not verified them or is on its way back.
pub fn may_roll_back_soon(other: &Rotation) -> bool {
    let is_verified = other.progress(Step::Watch).complete && !other.is_returning();
    !other.is_closed() && other.progress(Step::Update).touched && !is_verified
}

/// The order comes from the versions that AWS gave the writes. Two machines' clocks may disagree.
pub async fn none_wrote_later(cx: &ReadContext) -> StepResult {
    let others = cx.other_rotations().await?;
    for name in cx.new_names() {
        let slot = Step::Create.secret(name);
        let Some(ours) = cx.rotation.live(&slot) else { continue };
        let is_later =
            |other: &&Rotation| other.live(&slot).is_some_and(|theirs| follows(theirs, ours));
        if let Some(later) = others.iter().find(is_later) {
            return Err(ErrorKind::Refused
                .problem(format!("the later rotation {} has written {name} too", later.id()))
                .because("its own rollback would bring back the value that this one takes away")
                .next(format!("Roll back {} first.", later.id()))
                .into());
        }
    }
    Ok(())
}

/// Whether `theirs` wrote over the version that `ours` made, or over a later one.
fn follows(theirs: &Effect, ours: &Effect) -> bool {
    let Some(replaced) = theirs.overwritten() else { return false };
    match ours.written() {
        Some(written) => replaced.is(written) || replaced.written_at > written.written_at,
        None => ours.overwritten().is_some_and(|former| replaced.written_at > former.written_at),
    }
}
