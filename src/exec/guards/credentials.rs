//! The safety rules for the writes of a rotator.

use super::{GapPolicy, Guard};
use crate::domain::{Generation, HookPoint};
use crate::machine::Rotation;

/// A change that a rotator makes in the system that checks its credential.
#[derive(Clone, Debug)]
pub enum CredentialWrite {
    /// Gives this idle database user the new password.
    EnableUser(String),
    /// Replaces a password that an interrupted step 1 has set, but may not have stored.
    ReplacePassword,
    /// Creates the new access key, or activates it again.
    EnableKey,
    /// Deletes a new access key whose secret was never stored.
    DeleteLostKey,
    /// Disables the new credential, in a rollback.
    DisableNew,
    /// Disables the old credential, in step 5.
    RevokeOld,
    /// Gives this database user its old password again, in a rollback.
    RestoreUser(String),
    /// Makes the old credential valid again, in a way that can overwrite nobody else's password.
    RestoreOld,
    /// Deletes the deactivated access key with this ID permanently.
    PurgeKey(String),
}

/// Which other rotations of the same credential prevent a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflicting {
    /// Those that started later. They have to be undone first.
    Later,
    /// Those, and any that has not finished.
    LaterOrUnfinished,
}

/// Returns everything that must be true before the rotator called `rotator` sends `write`.
pub(super) fn guards(write: &CredentialWrite, rotator: &str, rotation: &Rotation) -> Vec<Guard> {
    use Guard::*;
    let no_other_rotation = |conflicting| NoOtherRotationOfCredential(rotator.into(), conflicting);
    let disabled = |id: &String| CredentialDisabled(rotator.into(), id.clone());
    let unused = |generation| CredentialUnused(rotator.into(), generation);
    let old_works = OldCredentialWorks(rotator.into());
    // For a user with two passwords, a write also sets the password that is to be kept.
    let settings = rotation.header.plan.rotators.get(rotator);
    let sets_both = settings.is_some_and(|settings| settings.only_user().is_some());

    match write {
        CredentialWrite::EnableUser(user) => {
            vec![no_other_rotation(Conflicting::LaterOrUnfinished), disabled(user)]
        }
        CredentialWrite::ReplacePassword => {
            let guards =
                [no_other_rotation(Conflicting::LaterOrUnfinished), unused(Generation::New)];
            guards.into_iter().chain(sets_both.then_some(old_works)).collect()
        }
        CredentialWrite::EnableKey => vec![no_other_rotation(Conflicting::LaterOrUnfinished)],
        CredentialWrite::RestoreOld if sets_both => {
            vec![no_other_rotation(Conflicting::Later), NewCredentialsWork]
        }
        CredentialWrite::DeleteLostKey | CredentialWrite::RestoreOld => {
            vec![no_other_rotation(Conflicting::Later)]
        }
        CredentialWrite::DisableNew => vec![
            no_other_rotation(Conflicting::Later),
            NoLaterWrite,
            NewValueNotInUse(HookPoint::AfterCreate),
            unused(Generation::New),
            old_works,
        ],
        CredentialWrite::RevokeOld => {
            let secrets = rotation.secrets_with_old_credential(rotator);
            let mut guards = vec![no_other_rotation(Conflicting::Later)];
            guards.extend(super::runs_our_values());
            guards.extend([
                NoReaders(secrets.clone(), GapPolicy::Block),
                NoRotationNeeds(secrets),
                ValuesVerified,
                OldValueNotInUse,
                NewCredentialsWork,
                // This comes last, because it may wait for a long time.
                unused(Generation::Old),
            ]);
            guards
        }
        CredentialWrite::RestoreUser(user) => {
            vec![no_other_rotation(Conflicting::Later), disabled(user)]
        }
        CredentialWrite::PurgeKey(key) => vec![disabled(key)],
    }
}
