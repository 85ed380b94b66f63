//! The look just after a deletion. AWS has no conditional delete, so a reader can appear between the
//! gate's last search and the deletion. What it names is brought back.
//!
//! A deletion gets its outcome only here, so one that is cut off is looked at after a resume too.

use std::collections::BTreeSet;

use super::parameters::{COOLING, NAME_COOLDOWN};
use crate::aws::{Removal, Which};
use crate::domain::text::list;
use crate::domain::{Change, Kind, Problem, SecretName, SecretValue};
use crate::engine::gate::{Gate, Hold};
use crate::engine::run::{Acted, Announce, Halt, Run, eventually};
use crate::machine::{Effect, Outcome, Step};

const UNCONFIRMED: &str = "the deletion is made but not confirmed";

impl Run {
    /// `gone` were deleted by `step`, or for step 1 by its undo.
    pub(super) async fn look_after_deleting(
        &mut self,
        step: Step,
        gone: &[SecretName],
        gate: &mut Gate,
    ) -> Acted {
        if gone.is_empty() {
            return Ok(());
        }
        self.let_reads_catch_up_for(step, "Deleted; about to look for readers once more").await;
        self.doing("Looking for readers once more");
        let evidence = self.census(UNCONFIRMED).await.map_err(pause)?.evidence(gone);
        let (read, unread): (Vec<_>, Vec<_>) =
            evidence.parameters.into_iter().partition(|it| !it.readers.is_empty());

        for late in &read {
            let (readers, name) = (list(&late.readers), &late.name);
            self.notice(format!("{readers} began to name {name} as it was deleted."));
        }
        let wanted = Vec::from_iter(read.iter().map(|it| it.name.clone()));
        let back = match step {
            Step::Delete => self.recall_old(wanted).await?,
            _ => self.recall_new(&wanted).await?,
        };
        // One that cannot come back gets no outcome, so every resume finds it while it has a reader.
        for late in read {
            let why = if back.contains(&late.name) { Hold::Recalled } else { Hold::Stranded };
            gate.hold(&late.name, why(Vec::from_iter(late.readers)));
        }

        self.accept_gaps(&evidence.coverage, UNCONFIRMED).map_err(|halt| match halt {
            Halt::Problem(problem) => pause(problem).into(),
            asks => asks,
        })?;
        self.confirm_gone(step, &Vec::from_iter(unread.into_iter().map(|it| it.name))).await
    }

    async fn confirm_gone(&mut self, step: Step, names: &[SecretName]) -> Acted {
        if step == Step::Create {
            self.free_names(names).await?;
        }
        for slot in names.iter().map(|name| step.secret(name)) {
            match step {
                Step::Delete => self.finish(&slot, Outcome::Removed).await?,
                _ => self.undone(&slot, Outcome::Removed).await?,
            }
        }
        Ok(())
    }

    /// A secret keeps its name for as long as it can be recovered, and the next try wants that name.
    async fn free_names(&mut self, names: &[SecretName]) -> Acted {
        let secrets = self.context.aws.secrets.clone();
        let mut ours = secrets.list(Which::Deleted(names)).await?;
        ours.retain(|name, it| self.stamp(&Step::Create.secret(name)).is_on(&it.metadata.tags));
        let ours = Vec::from_iter(ours.into_keys());
        for name in ours.chunks(1) {
            let announce = Announce::Undo(Step::Create.secret(&name[0]));
            self.write([announce], secrets.delete(name, Removal::Final)).await?;
        }
        if !ours.is_empty() {
            self.let_reads_catch_up(Step::Create).await;
            let is_free = || async {
                Ok(secrets.list(Which::Deleted(&ours)).await?.is_empty().then_some(()))
            };
            eventually(is_free).await?;
        }
        Ok(())
    }

    /// Like the next, it gives those that are back. The others' values were given up.
    async fn recall_old(&mut self, mut names: Vec<SecretName>) -> Acted<BTreeSet<SecretName>> {
        names.retain(|name| {
            let effect = self.rotation.live(&Step::Delete.secret(name));
            let tombstone = effect.and_then(Effect::tombstone);
            tombstone.is_some_and(|it| it.survivor.is_some() || it.recoverable.is_some())
        });
        self.undelete(&names).await?;
        Ok(names.into_iter().collect())
    }

    async fn recall_new(&mut self, names: &[SecretName]) -> Acted<BTreeSet<SecretName>> {
        let (header, secrets) = (self.rotation.header.clone(), self.context.aws.secrets.clone());
        let (parameters, recoverable): (Vec<_>, Vec<_>) = (header.scope.changes.iter())
            .filter(|it| names.contains(&it.new))
            .partition(|it| it.new.is_in_ssm());
        // A read after a write has to wait, so all values are found first.
        let mut values = Vec::new();
        for change in parameters {
            values.extend(self.surviving_new_value(change).await?.map(|value| (change, value)));
        }
        let mut back = BTreeSet::new();
        for Change { new, .. } in recoverable {
            let slot = Step::Create.secret(new);
            self.write([Announce::Undo(slot.clone())], secrets.recover(new)).await?;
            self.withdraw(&slot).await?;
            back.insert(new.clone());
        }
        for (change, value) in values {
            self.create_again(change, &value).await?;
            back.insert(change.new.clone());
        }
        Ok(back)
    }

    async fn surviving_new_value(&mut self, change: &Change) -> Acted<Option<SecretValue>> {
        Ok(match self.find_in_trash(Step::Create, &change.new).await? {
            Some((_, kept)) => Some(kept.value),
            None if change.inputs().is_empty() => {
                self.notice(format!("{} is copied from {} again.", change.new, list(&change.old)));
                Some(self.value_for(change).await?.0)
            }
            None => None,
        })
    }

    async fn create_again(&mut self, change: &Change, value: &SecretValue) -> Acted {
        let slot = Step::Create.secret(&change.new);
        let deleted_at = self.rotation.live(&slot).map(|effect| effect.changed_at);
        self.wait_out(deleted_at, NAME_COOLDOWN, COOLING).await;
        let described = self.context.aws.secrets.describe(change.old.as_slice()).await?;
        let was = match described.keys().next() {
            Some(old) => Some(self.with_tags(old, &described).await?),
            None => None,
        };
        let like = self.stamped_for(&slot, change.becoming(was.as_ref()), value);
        self.put(Announce::Undo(slot.clone()), &change.new, value, &like, "").await?;
        self.withdraw(&slot).await
    }
}

/// A refusal would leave step 5 waiting, as if it had deleted nothing.
fn pause(problem: Problem) -> Problem {
    match problem.kind {
        Kind::Refused => Problem { kind: Kind::Unavailable, ..problem },
        _ => problem,
    }
}
