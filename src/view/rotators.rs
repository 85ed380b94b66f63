//! Describes what the rotators will do and have done.

use super::{Line, Tone};
use crate::domain::text::format_duration;
use crate::domain::{ActiveRotator, Cleanup, Generation, RevocationEvidence, Rotator, Scope};
use crate::machine::{Effect, EffectPhase, Outcome, Rotation, Step};

/// Says what step 1 does in the system that checks a rotator's credential.
pub(super) fn describe_enabling(rotator: &ActiveRotator) -> String {
    let system = rotator.settings;
    let action = match system {
        Rotator::AccessKey(_) => format!("create a second access key for {system}"),
        Rotator::Database(database) => match database.only_user() {
            Some(user) => format!("give {user} a second password on {system}"),
            None => {
                let users = database.users.join(" and ");
                format!("give the idle one of {users} a new password on {system}")
            }
        },
    };
    format!("Rotator {}: {action}, and log in with it", rotator.name)
}

/// Says what step 5 does with a rotator's old credential.
pub(super) fn describe_revocation(
    rotator: &ActiveRotator,
    cleanup: &Cleanup,
    scope: &Scope,
) -> String {
    let action = match rotator.settings {
        _ if rotator.is_kept_by(cleanup, scope) => {
            "the old credential stays valid, because a secret that has it is kept".into()
        }
        Rotator::AccessKey(keys) => format!(
            "deactivate the old access key, once it has been unused for {}",
            format_duration(keys.unused_for.unsigned_abs())
        ),
        Rotator::Database(database) => match database.only_user() {
            Some(user) => format!("discard the old password of {user}"),
            None => "disable the old user, if it has no session".into(),
        },
    };
    format!("Rotator {}: {action}", rotator.name)
}

/// Says what step 5 will do, with `cleanup`, for each rotator that it has not finished with.
pub fn describe_pending_revocations(rotation: &Rotation, cleanup: &Cleanup) -> Vec<Line> {
    let mut rotators = rotation.rotators();
    rotators.retain(|it| !rotation.revocation(it.name).is_some_and(Effect::is_done));
    let describe = |rotator| describe_revocation(rotator, cleanup, &rotation.header.scope);
    rotators.iter().map(|rotator| Tone::Warning.line(format!("{}.", describe(rotator)))).collect()
}

/// Returns the timeline line for a rotator's finished work in `step`.
pub(super) fn describe_finished(
    rotation: &Rotation,
    name: &str,
    step: Step,
    outcome: &Outcome,
) -> Line {
    if step == Step::Create {
        let new = rotation.describe_credential(name, Generation::New);
        return Tone::Good.line(format!("Enabled {new}, and logged in with it"));
    }
    let old = rotation.describe_credential(name, Generation::Old);
    match outcome {
        Outcome::Revoked { evidence: RevocationEvidence::Unused } => {
            Tone::Good.line(format!("Revoked {old}, which showed no use"))
        }
        Outcome::Revoked { evidence: RevocationEvidence::Unknown } => {
            Tone::Unknown.line(format!("Revoked {old}; whether a client still had it is unknown"))
        }
        Outcome::Revoked { evidence: RevocationEvidence::Waived } => {
            Tone::Warning.line(format!("Revoked {old} on request, without checking its use"))
        }
        _ => Tone::Warning.line(format!("Someone else had already revoked {old}")),
    }
}

/// Returns the timeline text for the finished undo of a rotator's work in `step`.
pub(super) fn describe_undone(rotation: &Rotation, name: &str, step: Step) -> String {
    if step == Step::Create {
        format!("Disabled {}", rotation.describe_credential(name, Generation::New))
    } else {
        let old = rotation.describe_credential(name, Generation::Old);
        format!("Enabled {old} again, and logged in with it")
    }
}

/// Says what a rollback to just before step `to` does for each rotator.
pub(super) fn describe_undo(rotation: &Rotation, to: Step) -> Vec<String> {
    let mut lines = Vec::new();
    for rotator in rotation.rotators() {
        let describe = |generation| rotation.describe_credential(rotator.name, generation);
        if rotation.rollback_restores_credential(rotator.name) {
            lines.push(format!(
                "Enable {} again, before any task needs it",
                describe(Generation::Old)
            ));
        }
        if to == Step::Create && rotation.active_effect(&to.credential(rotator.name)).is_some() {
            lines.push(format!("Disable {}, once no task has it", describe(Generation::New)));
        }
    }
    lines
}

/// Whether a credential is valid, according to the journal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Validity {
    Valid,
    /// It is disabled or deleted, or was never enabled.
    Invalid,
    /// A change to it was interrupted.
    Unknown,
}

/// Returns whether one of a rotator's credentials is valid, according to the journal.
pub fn credential_validity(rotation: &Rotation, name: &str, generation: Generation) -> Validity {
    let (step, before, after) = match generation {
        Generation::New => (Step::Create, Validity::Invalid, Validity::Valid),
        Generation::Old => (Step::Delete, Validity::Valid, Validity::Invalid),
    };
    let Some(effect) = rotation.effect(&step.credential(name)) else { return before };
    match effect.phase {
        // Someone else had revoked it, and the undo has left it so.
        EffectPhase::Undone if effect.outcome == Some(Outcome::Unneeded) => after,
        EffectPhase::Undone => before,
        EffectPhase::Done if effect.is_done() => after,
        EffectPhase::Done | EffectPhase::Doing | EffectPhase::Undoing => Validity::Unknown,
    }
}

/// Returns a sentence for each rotator that has started, which says what it has done. It does not
/// say that a credential works, because someone else may have changed it since.
pub(super) fn describe_credentials(rotation: &Rotation) -> Vec<String> {
    let mut sentences = Vec::new();
    for rotator in rotation.rotators() {
        let name = rotator.name;
        if rotation.credential_ids(name).is_none() {
            continue;
        }
        let [new, old] = [Generation::New, Generation::Old].map(|generation| {
            let action = match (generation, credential_validity(rotation, name, generation)) {
                (Generation::New, Validity::Valid) => "has enabled",
                (Generation::New, Validity::Invalid) => "has disabled",
                (Generation::Old, Validity::Valid) => "has not revoked",
                (Generation::Old, Validity::Invalid) => "has revoked",
                (_, Validity::Unknown) => "may have changed",
            };
            format!("{action} {}", rotation.describe_credential(name, generation))
        });
        sentences.push(format!("Rotator {name} {new}, and {old}."));
    }
    for key in rotation.deactivated_keys() {
        sentences.push(format!(
            "IAM user {} cannot get another key until {} is purged.",
            key.user, key.id
        ));
    }
    sentences
}

/// Names both credentials of each rotator that has disabled neither.
pub(super) fn credentials_left_valid(rotation: &Rotation) -> Vec<String> {
    let generations = [Generation::Old, Generation::New];
    let mut rotators = rotation.rotators();
    rotators.retain(|rotator| {
        let validity = |generation| credential_validity(rotation, rotator.name, generation);
        !generations.map(validity).contains(&Validity::Invalid)
    });
    let describe = |rotator: &ActiveRotator| {
        let both = generations.map(|it| rotation.describe_credential(rotator.name, it));
        format!("{}, which may both log in", both.join(" and "))
    };
    rotators.iter().map(describe).collect()
}
