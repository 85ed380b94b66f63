//! The part of a handoff that concerns secrets.

use super::{CodeEdit, Direction, Handoff, Import, Removal, StateEntry};
use crate::domain::iac::{Address, ManagedResources, ManagedSecret, PlanTool, SecretKind};
use crate::domain::{SecretChange, SecretName};
use crate::machine::{Effect, Rotation, Step};

/// The resources of one kind, which are the only ones that can take each other's place.
struct SameKind<'a> {
    rotation: &'a Rotation,
    resources: &'a ManagedResources,
    kind: SecretKind,
}

impl<'a> SameKind<'a> {
    /// Returns each kind of resource that the secret `name` has. The last one has its value.
    fn of(name: &SecretName, rotation: &'a Rotation, resources: &'a ManagedResources) -> Vec<Self> {
        let kinds: &[_] = if name.is_in_ssm() {
            &[SecretKind::Parameter]
        } else {
            &[SecretKind::Secret, SecretKind::Version]
        };
        kinds.iter().map(|&kind| Self { rotation, resources, kind }).collect()
    }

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
        let creation = rotation.effect(&Step::Create.secret(name));
        let written = rotation.last_written_version(name);
        let written = written.or(creation.and_then(Effect::written_version));
        let version = written.or(rotation.version_before_rotation(name));
        let arn = version.map(|version| version.arn(name, &rotation.header.account));
        match self.kind {
            // The ID keeps the code's spelling, with or without a leading slash.
            SecretKind::Parameter => {
                let spelled = self.in_code(name).and_then(|secret| secret.code_name.as_ref());
                Some(spelled.unwrap_or(name).to_string())
            }
            SecretKind::Secret => arn,
            SecretKind::Version => Some(format!("{}|{}", arn?, version?.id)),
        }
    }
}

impl Handoff {
    /// Adds what each change to a secret or to a reference needs.
    pub(super) fn add_secrets(&mut self, rotation: &Rotation, resources: &ManagedResources) {
        let scope = &rotation.header.scope;
        let mut given_up = Vec::new();
        for change in &scope.changes {
            if change.is_in_place() {
                self.protect_value_in_place(change, rotation, resources);
            } else {
                given_up.extend(self.add_replacement(change, rotation, resources));
            }
        }
        for change in &scope.reference_changes {
            let [from, to] = self.direction.order(change.old.as_ref(), change.to.as_ref());
            self.add_reference_edit(resources, Some(change.label()), from, to);
            given_up.extend(from.filter(|_| self.direction == Direction::Forward));
        }
        for name in given_up {
            for same_kind in SameKind::of(name, rotation, resources) {
                self.give_up(&same_kind, name);
            }
        }
    }

    /// Asks for the edit that keeps the tool from overwriting a value that was rotated in place.
    /// Only a parameter's ordinary `value` needs one. The tool sees no difference in a write-only
    /// value, or in the version of a Secrets Manager secret that it wrote itself.
    fn protect_value_in_place(
        &mut self,
        change: &SecretChange,
        rotation: &Rotation,
        resources: &ManagedResources,
    ) {
        let parameters = SameKind { rotation, resources, kind: SecretKind::Parameter };
        if let Some(resource) = parameters.in_code(&change.new)
            && !resource.is_write_only
        {
            self.protect_value(resource, change);
        }
    }

    /// Imports the new secret of `change`, or its old one after a rollback. Returns the other one,
    /// which the tool is to stop managing.
    fn add_replacement<'a>(
        &mut self,
        change: &'a SecretChange,
        rotation: &Rotation,
        resources: &ManagedResources,
    ) -> Option<&'a SecretName> {
        let [from, to] = self.direction.order(change.old.as_ref(), Some(&change.new));
        if let Some(to) = to {
            for same_kind in SameKind::of(to, rotation, resources) {
                if let Some(resource) = self.adopt(&same_kind, from, to)
                    && resource.kind != SecretKind::Secret
                {
                    self.protect_value(resource, change);
                }
            }
        }
        self.add_reference_edit(
            resources,
            change.variable.is_some().then(|| change.label()),
            from,
            to,
        );
        from
    }

    /// Imports `to`, which takes the place of `from`. Returns its resource, if there is one.
    fn adopt<'a>(
        &mut self,
        same_kind: &SameKind<'a>,
        from: Option<&SecretName>,
        to: &SecretName,
    ) -> Option<&'a ManagedSecret> {
        // A version follows its secret, so only the secret needs an edit.
        let has_own_name = same_kind.kind != SecretKind::Version;
        let replaced = from.filter(|from| !self.keeps(same_kind.rotation, from));
        let Some((resource, address)) = self.find_destination(same_kind, replaced, to) else {
            if has_own_name && from.is_some_and(|from| same_kind.resources.has_secret(from)) {
                self.add_edit(CodeEdit::AddResource { name: to.clone() });
            }
            return None;
        };
        if has_own_name && resource.code_name.as_ref() != Some(to) {
            self.add_edit(CodeEdit::SetName { address: address.clone(), name: to.clone() });
        }
        let is_adopted =
            self.direction == Direction::Forward && resource.state_name.as_ref() == Some(to);
        if is_adopted || self.imports_to(address) {
            return Some(resource);
        }
        match same_kind.id_of(to) {
            Some(id) => self.imports.push(Import { address: address.clone(), id }),
            None => {
                self.add_edit(CodeEdit::ImportByHand {
                    address: address.clone(),
                    name: to.clone(),
                });
            }
        }
        // A plan does not show a secret that has been deleted. Terraform's state has it until the
        // next apply, and that is enough for the import to be ignored.
        if let Some(replaced) = replaced
            && replaced.backend() == to.backend()
            && self.tool == PlanTool::Terraform
            && !same_kind.resources.has_secret(replaced)
        {
            self.remove_secret(same_kind, resource, address, replaced);
        }
        Some(resource)
    }

    /// Returns the resource that is to have the secret `to`, and its address once it does.
    fn find_destination<'a>(
        &self,
        same_kind: &SameKind<'a>,
        replaced: Option<&SecretName>,
        to: &SecretName,
    ) -> Option<(&'a ManagedSecret, &'a Address)> {
        if let Some(edited) = same_kind.in_code(to) {
            return Some((edited, &edited.address));
        }
        // After a rollback, the code goes back to the address that it had before the rotation.
        if let Some(original) = same_kind.in_state(to).filter(|_| self.direction == Direction::Back)
        {
            return Some((original, &original.state_address));
        }
        let unedited = same_kind.in_code(replaced?).filter(|it| !self.imports_to(&it.address))?;
        Some((unedited, &unedited.address))
    }

    /// Returns whether the secret `name` stays, although some reference to it changes.
    fn keeps(&self, rotation: &Rotation, name: &SecretName) -> bool {
        match self.direction {
            Direction::Forward => !rotation.header.scope.to_clean_up.contains(name),
            Direction::Back => rotation.header.plan.use_existing,
        }
    }

    /// Drops the secret `name` from the state, so that only the rotation deletes it.
    fn give_up(&mut self, same_kind: &SameKind, name: &SecretName) {
        let declared = same_kind.in_code(name);
        if declared.is_some() && self.keeps(same_kind.rotation, name) {
            return;
        }
        // The state may have a declared secret by now, even if it did not when the plan was made.
        match (same_kind.in_state(name), declared) {
            (Some(resource), _) => {
                self.remove_secret(same_kind, resource, &resource.state_address, name)
            }
            (None, Some(resource)) => {
                self.remove_secret(same_kind, resource, &resource.address, name)
            }
            (None, None) => {}
        }
        if let Some(resource) = declared.filter(|resource| !self.imports_to(&resource.address)) {
            self.add_edit(CodeEdit::RemoveResource { address: resource.address.clone() });
        }
    }

    fn remove_secret(
        &mut self,
        same_kind: &SameKind,
        resource: &ManagedSecret,
        address: &Address,
        name: &SecretName,
    ) {
        let Some(id) = same_kind.id_of(name) else { return };
        let entry = StateEntry::Id(id);
        let removal =
            Removal { address: address.clone(), entry, is_retained: resource.is_retained };
        if !self.removals.contains(&removal) {
            self.removals.push(removal);
        }
    }

    /// Asks for a reference to be changed, unless that follows from a name in the code.
    fn add_reference_edit(
        &mut self,
        resources: &ManagedResources,
        variable: Option<String>,
        from: Option<&SecretName>,
        to: Option<&SecretName>,
    ) {
        let is_declared = |name: Option<&SecretName>| name.is_some_and(|it| resources.declares(it));
        let is_renamed_already = is_declared(to) && !is_declared(from);
        let sets_name =
            |edit: &CodeEdit| matches!(edit, CodeEdit::SetName { name, .. } if Some(name) == to);
        if !is_renamed_already && !self.edits.iter().any(sets_name) {
            let [from, to] = [from, to].map(Option::<&SecretName>::cloned);
            self.add_edit(CodeEdit::ChangeReference { variable, from, to });
        }
    }

    /// Asks for what keeps `resource` from writing the code's value over that of `change`.
    fn protect_value(&mut self, resource: &ManagedSecret, change: &SecretChange) {
        if self.direction == Direction::Back {
            return;
        }
        let attribute = match (resource.kind, resource.is_write_only) {
            (SecretKind::Parameter, false) => "value",
            (SecretKind::Parameter, true) => "value_wo_version",
            (SecretKind::Version | SecretKind::Secret, false) => "secret_string",
            (SecretKind::Version | SecretKind::Secret, true) => "secret_string_wo_version",
        };
        let address = resource.address.clone();
        if change.changes_value() || resource.has_other_value {
            self.add_edit(CodeEdit::IgnoreValue { address, attribute });
        } else if resource.is_write_only {
            self.add_edit(CodeEdit::CheckWriteOnlyValue { address, attribute });
        }
    }
}
