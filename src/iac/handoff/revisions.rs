//! The part of a handoff that concerns task definitions.

use super::{CodeEdit, Direction, Handoff, Import, Removal, StateEntry};
use crate::domain::RevisionArn;
use crate::domain::iac::{ManagedResources, ManagedRevision, RevisionOwner};
use crate::machine::{Outcome, Rotation, Step};

impl Handoff {
    /// Adds what each family of the rotation needs.
    pub(super) fn add_revisions(&mut self, rotation: &Rotation, resources: &ManagedResources) {
        let scope = &rotation.header.scope;
        let sources = scope.source_revisions();
        let changes_references = !rotation.header.plan.in_place;
        for of_family in sources.chunk_by(|one, other| one.family() == other.family()) {
            let family = of_family[0].family();
            let mut is_in_code = false;
            for managed in resources.revisions.iter().filter(|managed| managed.family == family) {
                is_in_code |= self.add_revision(rotation, managed, of_family);
            }
            if !is_in_code && changes_references {
                self.add_edit(CodeEdit::UpdatePipeline { family: family.into() });
            }
        }
        for trigger in &scope.triggers {
            let revision = match self.direction {
                Direction::Forward => rotation.copy_of(Step::Register, &trigger.revision),
                Direction::Back => Some(restored(rotation, &trigger.revision)),
            };
            let is_imported =
                |it: &&RevisionArn| self.imports.iter().any(|import| import.id == it.0);
            if let Some(revision) = revision.filter(|revision| !is_imported(revision)).cloned() {
                self.add_edit(CodeEdit::UpdateTrigger { trigger: trigger.id.clone(), revision });
            }
        }
    }

    /// Adds what `managed` needs. Returns whether its code decides which revision runs.
    ///
    /// A revision is imported only if it is known to match the code. Otherwise the tool would
    /// replace it at once, and so deregister the revision that runs.
    fn add_revision(
        &mut self,
        rotation: &Rotation,
        managed: &ManagedRevision,
        sources: &[&RevisionArn],
    ) -> bool {
        let is_in_state =
            |revision: &RevisionArn| managed.state_revision.as_ref() == Some(revision);
        let source = sources.iter().copied().rfind(|source| {
            managed.state_revision.is_none()
                || is_in_state(source)
                || registered_copy(rotation, source).is_some_and(is_in_state)
        });
        let copied = source.and_then(|source| Some((source, registered_copy(rotation, source)?)));
        match (managed.owner, copied) {
            (RevisionOwner::Latest, _) => true,
            (RevisionOwner::Code, Some((source, copy))) if !managed.has_other_changes => {
                let (outdated, current) = match self.direction {
                    Direction::Forward => (vec![source], copy),
                    Direction::Back => {
                        let others =
                            rotation.rebased_revisions().filter(|it| it.family() == managed.family);
                        (
                            [source, copy].into_iter().chain(others).collect(),
                            restored(rotation, source),
                        )
                    }
                };
                for revision in outdated.into_iter().filter(|revision| *revision != current) {
                    self.remove_revision(managed, revision);
                }
                self.imports
                    .push(Import { address: managed.address.clone(), id: current.0.clone() });
                true
            }
            (RevisionOwner::Code | RevisionOwner::Pipeline, _) => {
                // The tool registers its own revision, and must leave the old one for a rollback.
                if let Some(revision) = &managed.state_revision
                    && managed.is_replaced
                    && self.direction == Direction::Forward
                {
                    self.remove_revision(managed, revision);
                }
                managed.owner == RevisionOwner::Code && source.is_some()
            }
        }
    }

    fn remove_revision(&mut self, managed: &ManagedRevision, revision: &RevisionArn) {
        let is_in_state = managed.state_revision.as_ref() == Some(revision);
        self.removals.push(Removal {
            address: if is_in_state { &managed.state_address } else { &managed.address }.clone(),
            entry: StateEntry::Revision(revision.clone()),
            is_retained: managed.is_retained,
        });
    }
}

/// Returns the copy of `source` that step 2 registered last, even if it is deregistered by now.
fn registered_copy<'a>(rotation: &'a Rotation, source: &RevisionArn) -> Option<&'a RevisionArn> {
    match &rotation.effect(&Step::Register.revision(source))?.outcome {
        Some(Outcome::Registered { revision }) => Some(revision),
        _ => None,
    }
}

/// Returns the revision that a rollback has given to the workloads that ran `source`. That is
/// another one after a rebase, or if `source` had been deregistered.
fn restored<'a>(rotation: &'a Rotation, source: &'a RevisionArn) -> &'a RevisionArn {
    let mut targets = rotation.targets().iter().filter(|target| target.revision == *source);
    let deployed = targets.find_map(|target| rotation.rollback_deployment(&target.service));
    let deployed = deployed.map(|deployment| &deployment.revision);
    deployed.or(rotation.copy_of(Step::Update, source)).unwrap_or(source)
}
