//! Findings about this account's rotations.

use super::{Auditor, Finding, FixCommand};
use crate::domain::text::{age, count, list};
use crate::domain::{SecretChange, SecretMention, TargetService};
use crate::machine::{Rotation, State};

impl Auditor<'_> {
    /// Those of this account and region, newest first.
    pub(super) fn journals(&self) -> impl Iterator<Item = (State, &Rotation)> {
        let readable =
            self.entries.iter().filter_map(|it| Some((it.state()?, it.rotation.as_ref().ok()?)));
        readable.filter(|(_, rotation)| rotation.header.account == *self.context.account())
    }

    fn journals_in_scope(&self) -> impl Iterator<Item = (State, &Rotation)> {
        self.journals().filter(|(_, rotation)| {
            let mut clusters = rotation.targets().iter().map(|it| it.service.cluster.as_str());
            self.covers(None) || clusters.any(|cluster| self.covers(Some(cluster)))
        })
    }

    pub(super) fn rotations(&self) -> Vec<Finding> {
        let (now, mut findings) = (self.context.clock.now(), Vec::new());
        for (state, rotation) in self.journals_in_scope() {
            let (id, what) = (rotation.id(), rotation.header.scope.subject());
            let since = age(rotation.changed_at(), now);
            if !state.is_finished() {
                findings.push(Finding {
                    kind: "unfinished",
                    // One that runs has someone at it, and a deletion may be left for later.
                    needs_action: !state.is_moving() && state != State::AwaitingDeletion,
                    subject: id.into(),
                    detail: format!(
                        "The rotation of {what} has been {} for {since}.",
                        state.word()
                    ),
                    mend: FixCommand::changeover(&[
                        if state.is_moving() { "status" } else { "resume" },
                        id,
                    ]),
                });
            }
            if rotation.has_overdue_trash(now) {
                let values = count(rotation.in_trash().len(), "value");
                findings.push(Finding {
                    kind: "old-trash",
                    needs_action: false,
                    subject: id.into(),
                    detail: format!("The rotation of {what} has {values} in the trash, past the time to keep it."),
                    mend: FixCommand::changeover(&["purge", id]),
                });
            }
        }
        let unreadable =
            self.entries.iter().filter_map(|it| Some((&it.id, it.rotation.as_ref().err()?)));
        findings.extend(unreadable.map(|(id, problem)| Finding {
            kind: "unfinished",
            needs_action: true,
            subject: id.clone(),
            detail: format!(
                "Its journal cannot be read: {}.",
                problem.cause.as_deref().unwrap_or_default()
            ),
            mend: FixCommand::changeover(&["status", id]),
        }));
        findings
    }

    /// A service that is back on a name which a finished rotation took it off.
    pub(super) fn drift(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (_, rotation) in self.journals_in_scope().filter(|(state, _)| *state == State::Done) {
            for target in
                rotation.targets().iter().filter(|it| self.covers(Some(&it.service.cluster)))
            {
                let changes = rotation.header.scope.changes.iter();
                let changes =
                    changes.filter(|it| !it.is_in_place() && !self.was_chosen_again(rotation, it));
                let undone: Vec<_> = changes
                    .flat_map(|it| self.uses_of_old(target, it).map(move |mention| (mention, it)))
                    .collect();
                if undone.is_empty() {
                    continue;
                }
                let service = target.service.to_string();
                let refers = undone.iter().filter_map(|(mention, it)| {
                    Some(format!("--refer={}={}", mention.variable.as_ref()?, it.new))
                });
                let is_down =
                    undone.iter().any(|(mention, _)| self.found.is_missing(&mention.name));
                let words = ["run", "--service", &service]
                    .into_iter()
                    .chain(is_down.then_some("--emergency"));
                findings.push(Finding {
                    kind: "drift",
                    needs_action: true,
                    detail: format!(
                        "It names {} again, which rotation {} replaced. Correct the code that deploys it, too.",
                        list(undone.iter().map(|(mention, _)| &mention.name)),
                        rotation.id()
                    ),
                    mend: FixCommand::Changeover(words.map(String::from).chain(refers).collect()),
                    subject: service,
                });
            }
        }
        findings
    }

    fn uses_of_old<'a>(
        &'a self,
        target: &'a TargetService,
        change: &'a SecretChange,
    ) -> impl Iterator<Item = &'a SecretMention> {
        let current = self
            .launchers()
            .filter(|(it, _)| it.service() == Some(&target.service) && !it.outgoing);
        current.flat_map(|(_, mentions)| &mentions.parameters).filter(|it| {
            Some(&it.name) == change.old.as_ref()
                && (change.variable.is_none() || change.variable == it.variable)
        })
    }

    fn was_chosen_again(&self, rotation: &Rotation, change: &SecretChange) -> bool {
        let mut later = self.journals().take_while(|(_, other)| other.id() != rotation.id());
        later.any(|(state, later)| {
            state != State::RolledBack
                && later.header.scope.needed().any(|it| Some(it) == change.old.as_ref())
        })
    }
}
