//! The part of a handoff that concerns secrets.

use super::{CodeEdit, Direction, Handoff, Import, Removal, StateEntry, has_written};
use crate::domain::iac::{ManagedResources, ManagedSecret, SecretKind};
use crate::domain::{SecretChange, SecretName};
use crate::machine::{Effect, Rotation, Step};

/// The resources of one kind, which are the only ones that can take each other's place.
struct SameKind<'a> {
    rotation: &'a Rotation,
    resources: &'a ManagedResources,
    kind: SecretKind,
}

impl<'a> SameKind<'a> {
    fn find(&self, has: impl Fn(&ManagedSecret) -> bool) -> Option<&'a ManagedSecret> {
        self.resources.secrets.iter().find(|secret| secret.kind == self.kind && has(secret))
    }

    fn in_state(&self, name: &SecretName) -> Option<&'a ManagedSecret> {
        self.find(|secret| secret.state_name.as_ref() == Some(name))
    }

    fn in_code(&self, name: &SecretName) -> Option<&'a ManagedSecret> {
        self.find(|secret| secret.code_name.as_ref() == Some(name))
    }

    /// Returns the ID by which the tool knows the secret `name`, or its version.
    fn id_of(&self, name: &SecretName) -> Option<String> {
        if let Some(known) = self.in_state(name) {
            return known.state_id.clone();
        }
        let rotation = self.rotation;
        let created =
            || rotation.effect(&Step::Create.secret(name)).and_then(Effect::written_version);
        let version = rotation.last_written_version(name).or_else(created);
        let version = version.or_else(|| rotation.version_before_rotation(name));
        let arn = || Some(version?.arn(name, &rotation.header.account));
        match self.kind {
            // The ID keeps the code's spelling, with or without a leading slash.
            SecretKind::Parameter => {
                let spelled = self.in_code(name).and_then(|secret| secret.code_name.as_ref());
                Some(spelled.unwrap_or(name).to_string())
            }
            SecretKind::Secret => arn(),
            SecretKind::Version => Some(format!("{}|{}", arn()?, version?.id)),
        }
    }
}

fn kinds_of(name: &SecretName) -> &'static [SecretKind] {
    if name.is_in_ssm() {
        &[SecretKind::Parameter]
    } else {
        &[SecretKind::Secret, SecretKind::Version]
    }
}

impl Handoff {
    /// Adds what each change to a secret or to a reference needs.
    pub(super) fn add_secrets(&mut self, rotation: &Rotation, resources: &ManagedResources) {
        let scope = &rotation.header.scope;
        for change in &scope.changes {
            let [from, to] = self.direction.order(change.old.as_ref(), Some(&change.new));
            let mut resource_of_value = None;
            for &kind in to.map(kinds_of).unwrap_or_default() {
                let same_kind = SameKind { rotation, resources, kind };
                resource_of_value = match to {
                    Some(to) if !change.is_in_place() => self.adopt(&same_kind, from, to),
                    _ => same_kind.in_code(&change.new),
                };
            }
            if let Some(resource) =
                resource_of_value.filter(|_| self.direction == Direction::Forward)
            {
                self.edits.extend(value_edit(resource, change));
            }
            if !change.is_in_place() {
                self.add_reference_edit(
                    resources,
                    change.variable.is_some().then(|| change.label()),
                    from,
                    to,
                );
            }
        }
        for change in &scope.reference_changes {
            let [from, to] = self.direction.order(change.old.as_ref(), change.to.as_ref());
            self.add_reference_edit(resources, Some(change.label()), from, to);
        }

        let given_up: Vec<_> = match self.direction {
            Direction::Forward => scope.old_secrets().into_iter().collect(),
            Direction::Back => {
                let created = scope.changes.iter().filter(|change| !change.is_in_place());
                created.map(|change| &change.new).filter(|new| has_written(rotation, new)).collect()
            }
        };
        for name in given_up {
            for &kind in kinds_of(name) {
                self.give_up(&SameKind { rotation, resources, kind }, name);
            }
        }
    }

    /// Imports `to`, which takes the place of `from`. Returns its resource, if there is one.
    fn adopt<'a>(
        &mut self,
        same_kind: &SameKind<'a>,
        from: Option<&SecretName>,
        to: &SecretName,
    ) -> Option<&'a ManagedSecret> {
        // After a rollback, the code goes back to the addresses that the plan's state had.
        let original = same_kind.in_state(to).filter(|_| self.direction == Direction::Back);
        let unedited = from
            .filter(|from| !self.keeps(same_kind.rotation, from))
            .and_then(|from| same_kind.in_code(from))
            .filter(|resource| !self.imports_to(&resource.address));
        let (resource, address) = match (same_kind.in_code(to), original, unedited) {
            (Some(resource), ..) | (None, None, Some(resource)) => (resource, &resource.address),
            (None, Some(resource), _) => (resource, &resource.state_address),
            (None, None, None) => {
                let is_managed = |secret: &ManagedSecret| {
                    from.is_some()
                        && [&secret.state_name, &secret.code_name]
                            .map(Option::as_ref)
                            .contains(&from)
                };
                if same_kind.resources.secrets.iter().any(is_managed)
                    && same_kind.kind != SecretKind::Version
                {
                    self.add_edit(CodeEdit::AddResource { name: to.clone() });
                }
                return None;
            }
        };
        let address = address.clone();
        if resource.code_name.as_ref() != Some(to) && same_kind.kind != SecretKind::Version {
            self.add_edit(CodeEdit::SetName { address: address.clone(), name: to.clone() });
        }
        let is_adopted =
            self.direction == Direction::Forward && resource.state_name.as_ref() == Some(to);
        match same_kind.id_of(to) {
            _ if is_adopted || self.imports_to(&address) => {}
            Some(id) => self.imports.push(Import { address, id }),
            None => self.add_edit(CodeEdit::ImportByHand { address, name: to.clone() }),
        }
        Some(resource)
    }

    /// Returns whether the secret `name` stays in use, although some reference to it changes.
    fn keeps(&self, rotation: &Rotation, name: &SecretName) -> bool {
        match self.direction {
            Direction::Forward => !rotation.header.scope.to_clean_up.contains(name),
            Direction::Back => !has_written(rotation, name),
        }
    }

    /// Drops the secret `name` from the state, so that only the rotation deletes it.
    fn give_up(&mut self, same_kind: &SameKind, name: &SecretName) {
        let declared = same_kind.in_code(name);
        if declared.is_some() && self.keeps(same_kind.rotation, name) {
            return;
        }
        // The state may have the secret by now, even if it did not when the plan was made.
        let in_state = same_kind.in_state(name).map(|resource| (resource, &resource.state_address));
        let Some((resource, address)) = in_state.or(declared.map(|it| (it, &it.address))) else {
            return;
        };
        self.removals.extend(same_kind.id_of(name).map(|id| Removal {
            address: address.clone(),
            entry: StateEntry::Id(id),
            is_retained: resource.is_retained,
        }));
        if let Some(resource) = declared.filter(|resource| !self.imports_to(&resource.address)) {
            self.add_edit(CodeEdit::RemoveResource { address: resource.address.clone() });
        }
    }

    /// Asks for a reference to be changed, unless the code has been edited for it already.
    fn add_reference_edit(
        &mut self,
        resources: &ManagedResources,
        variable: Option<String>,
        from: Option<&SecretName>,
        to: Option<&SecretName>,
    ) {
        let is_declared = |name: Option<&SecretName>| {
            name.is_some() && resources.secrets.iter().any(|it| it.code_name.as_ref() == name)
        };
        let is_renamed_in_code = is_declared(to) && !is_declared(from);
        let follows_name = self
            .edits
            .iter()
            .any(|it| matches!(it, CodeEdit::SetName { name, .. } if Some(name) == to));
        if !is_renamed_in_code && !follows_name {
            let [from, to] = [from, to].map(Option::<&SecretName>::cloned);
            self.add_edit(CodeEdit::ChangeReference { variable, from, to });
        }
    }
}

/// Returns what keeps `resource` from writing the code's value over that of `change`, if it would.
fn value_edit(resource: &ManagedSecret, change: &SecretChange) -> Option<CodeEdit> {
    let attribute = match (resource.kind, resource.is_write_only) {
        (SecretKind::Parameter, false) => "value",
        (SecretKind::Parameter, true) => "value_wo_version",
        (SecretKind::Version | SecretKind::Secret, false) => "secret_string",
        (SecretKind::Version | SecretKind::Secret, true) => "secret_string_wo_version",
    };
    let address = resource.address.clone();
    // In place, the state keeps its write-only version or its old secret version, so nothing differs.
    let is_unnoticed = change.is_in_place() && attribute != "value";
    if is_unnoticed {
        None
    } else if change.changes_value() || resource.has_other_value {
        Some(CodeEdit::IgnoreValue { address, attribute })
    } else {
        resource.is_write_only.then_some(CodeEdit::CheckWriteOnlyValue { address, attribute })
    }
}
