//! The five steps, each with its undo.
//!
//! None of them has a retry loop or a separate path for resuming. Each reads AWS where the journal
//! is uncertain, and does whatever is left. None decides whether a write is safe: it says which
//! write it wants, and the table in `guards` says what must be true.

mod create;
mod delete;
mod delete_batch;
mod deploy;
mod error;
mod hook_input;
mod hook_values;
mod hooks;
mod in_place;
mod overwrite;
mod post_delete_check;
mod register;
mod repoint;
mod retain;
mod revert_service;
mod revert_wave;
mod rotators;
mod secrets;
mod sync_edited_value;
mod trash;
mod trash_lookup;
mod undelete;
mod update;
mod values;
mod watch;

pub use delete::preview;
pub use trash::purge;

use self::create::CreateSecrets;
use self::delete::DeleteSecrets;
use self::hooks::RunHook;
use self::in_place::OverwriteSecrets;
use self::register::RegisterCopy;
use self::repoint::RepointTrigger;
use self::retain::RetainSecrets;
use self::rotators::{EnableCredential, RevokeCredential};
use self::watch::WatchServices;
use super::{StepContext, StepResult};
use crate::machine::Action;

/// A step and its undo. Both can write only through the context.
///
/// Each is safe to repeat, and copes with none, part or all of its work being done already. Each
/// may be dropped at any `await`, as if the process had been killed.
trait Reversible {
    /// Does whatever is left of the step.
    async fn apply(&self, cx: &mut StepContext) -> StepResult;

    /// Undoes whatever `apply` has done, even if it only started.
    async fn undo(&self, cx: &mut StepContext) -> StepResult;
}

/// Performs one action of the state machine.
pub async fn perform(cx: &mut StepContext, action: &Action) -> StepResult {
    match action {
        Action::Create(changes) => CreateSecrets(changes).apply(cx).await,
        Action::Remove(changes) => CreateSecrets(changes).undo(cx).await,
        Action::Overwrite(changes) => OverwriteSecrets(changes).apply(cx).await,
        Action::Restore(changes) => OverwriteSecrets(changes).undo(cx).await,
        Action::Register(source) => RegisterCopy(source).apply(cx).await,
        Action::Deregister(source) => RegisterCopy(source).undo(cx).await,
        Action::DiscardRebase(theirs) => register::discard_rebase(cx, theirs).await,
        Action::Update(wave) => update::update_wave(cx, wave).await,
        Action::Repoint(trigger) => RepointTrigger(trigger).apply(cx).await,
        Action::Revert { services, triggers } => {
            revert_wave::roll_back_all(cx, services, triggers).await
        }
        Action::WatchRollback(targets) => watch::watch_rollback(cx, targets).await,
        Action::Watch(targets) => WatchServices(targets).apply(cx).await,
        Action::DropVerdict(target) => WatchServices(std::slice::from_ref(target)).undo(cx).await,
        Action::Delete(names) => DeleteSecrets(names).apply(cx).await,
        Action::Undelete(names) => DeleteSecrets(names).undo(cx).await,
        Action::UndoNewerValueCopy(changes) => {
            sync_edited_value::undo_copy_newer_value(cx, changes).await
        }
        Action::Retain(names) => RetainSecrets(names).apply(cx).await,
        Action::UndoRetain(names) => RetainSecrets(names).undo(cx).await,
        Action::ClearTrash(step) => trash::clear_trash(cx, *step).await,
        Action::EnableCredential(name) => Box::pin(EnableCredential(name).apply(cx)).await,
        Action::DisableCredential(name) => Box::pin(EnableCredential(name).undo(cx)).await,
        Action::RevokeCredential(name) => Box::pin(RevokeCredential(name).apply(cx)).await,
        Action::RestoreCredential(name) => Box::pin(RevokeCredential(name).undo(cx)).await,
        Action::RunHook(id) => RunHook(*id).apply(cx).await,
        Action::UndoHook(id) => RunHook(*id).undo(cx).await,
        Action::Finish => delete::finish(cx).await,
    }
}
