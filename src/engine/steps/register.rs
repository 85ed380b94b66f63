//! Step 2: register a copy of the service's revision. Its undo deregisters the copy.

use crate::aws::Which;
use crate::domain::text::list;
use crate::domain::{Definition, Kind, Launcher, Reader, RevisionArn, Scope, Stamp};
use crate::engine::run::{Acted, Announce, Run};
use crate::machine::{Intent, Outcome, Phase, Slot, Step};

const NOT_DEREGISTERED: &str = "no revision is deregistered";

impl Run {
    pub(super) async fn register(&mut self, source: &RevisionArn) -> Acted {
        self.doing(format!("Registering a copy of {source}"));
        let original = self.context.definition(source).await?;
        let here = self.context.account();
        let mut copy = self.rotation.header.scope.rewrite(&original, here);
        let unresolved = copy.unresolved(here);
        if !unresolved.is_empty() {
            self.let_reads_catch_up(Step::Create).await;
        }
        let listed = self.context.aws.secrets.list(Which::Named(&unresolved)).await?;
        for name in &unresolved {
            let gone = || {
                Kind::Error
                    .problem(format!("{name} has been deleted"))
                    .next("Roll back, then go forward again to make it anew.")
            };
            copy.resolve_arn(
                name,
                &listed.get(name).ok_or_else(gone)?.edition.arn(name, here),
                here,
            );
        }
        let slot = Step::Register.revision(source);
        self.register_once(&slot, self.stamp(&slot), copy).await.map(drop)
    }

    /// Leaves exactly one ACTIVE revision with `stamp`, and checks that it is what `copy` says.
    pub(super) async fn register_once(
        &mut self,
        slot: &Slot,
        stamp: Stamp,
        mut copy: Definition,
    ) -> Acted<RevisionArn> {
        let revisions = self.context.aws.revisions.clone();
        let announce = || [Announce::Do(slot.clone(), Intent::Register)];
        copy.tags = stamp.onto(&copy.tags);

        let tried_before = self.phase(slot) == Some(Phase::Doing);
        let mut ours =
            if tried_before { self.stamped(slot, &stamp, &copy.arn).await? } else { Vec::new() };
        if ours.is_empty() {
            ours.push(self.write(announce(), revisions.register(&copy)).await?);
            if tried_before {
                // The earlier try may have landed late.
                let mut all = self.stamped(slot, &stamp, &copy.arn).await?;
                all.retain(|revision| !ours.contains(revision));
                ours.extend(all);
            }
        }
        let revision = ours.remove(0);
        for duplicate in ours {
            self.write(announce(), revisions.deregister(&duplicate)).await?;
            self.notice(format!("Deregistered {duplicate}, a duplicate left by a lost reply."));
        }

        let flaw = match self.context.find_revision(&revision).await? {
            None => Some("ECS does not describe it".to_owned()),
            Some(described) if described.tags != copy.tags => Some("its tags differ".into()),
            Some(described) => {
                described.difference(&copy).map(|place| format!("it differs at {place}"))
            }
        };
        if let Some(flaw) = flaw {
            let problem = Kind::Error
                .problem(format!("{revision} is not the copy that was sent"))
                .because(flaw);
            return Err(problem.next("No service uses it. Roll back, and report this.").into());
        }
        self.finish(slot, Outcome::Registered { revision: revision.clone() }).await?;
        Ok(revision)
    }

    /// The ACTIVE copies of `source` that carry `stamp`, newest first.
    async fn stamped(
        &self,
        slot: &Slot,
        stamp: &Stamp,
        source: &RevisionArn,
    ) -> Acted<Vec<RevisionArn>> {
        self.let_reads_catch_up_on(slot).await;
        let mut ours = Vec::new();
        for revision in self.context.aws.revisions.newer_than(source).await? {
            if self
                .context
                .find_revision(&revision)
                .await?
                .is_some_and(|it| it.active && stamp.is_on(&it.tags))
            {
                ours.push(revision);
            }
        }
        Ok(ours)
    }

    pub(super) async fn deregister(&mut self, source: &RevisionArn) -> Acted {
        let slot = Step::Register.revision(source);
        let revisions = self.context.aws.revisions.clone();
        let mut ours = self.stamped(&slot, &self.stamp(&slot), source).await?;
        let recorded = self.rotation.copy_of(Step::Register, source).cloned();
        let was_registered = !ours.is_empty() || recorded.is_some();
        // A listing may lag, and tags can be taken off.
        if let Some(recorded) = recorded.filter(|recorded| !ours.contains(recorded))
            && self.context.find_revision(&recorded).await?.is_some_and(|it| it.active)
        {
            ours.push(recorded);
        }
        self.check_unused(&ours).await?;
        for revision in ours {
            self.doing(format!("Deregistering {revision}"));
            self.write([Announce::Undo(slot.clone())], revisions.deregister(&revision)).await?;
        }
        self.undone(&slot, if was_registered { Outcome::Removed } else { Outcome::Unneeded }).await
    }

    /// Deregistering cannot be undone, so a revision that someone else has taken up is held.
    async fn check_unused(&self, revisions: &[RevisionArn]) -> Acted {
        if revisions.is_empty() {
            return Ok(());
        }
        let census = self.census(NOT_DEREGISTERED).await?;
        let ours = |reader: &Reader| {
            let Scope { targets, triggers, .. } = &self.rotation.header.scope;
            match &reader.launcher {
                Launcher::Trigger { id, .. } => triggers.iter().any(|it| it.id == *id),
                _ => targets.iter().any(|it| Some(&it.service) == reader.service()),
            }
        };
        let users = census.launchers.iter().map(|(reader, _)| reader).filter(|reader| {
            matches!(reader.launcher, Launcher::Service(_) | Launcher::Trigger { .. })
                && reader.revision.as_ref().is_some_and(|it| revisions.contains(it))
                && !reader.floating
                && !ours(reader)
        });
        match list(users) {
            none if none.is_empty() => self.accept_gaps(&census.coverage, NOT_DEREGISTERED),
            users => Err(Kind::Refused
                .problem(format!("{} is not deregistered, because it is in use", list(revisions)))
                .because(format!("still named by {users}"))
                .next("Go on once that has changed, or abandon the rotation to keep it.")
                .into()),
        }
    }
}
