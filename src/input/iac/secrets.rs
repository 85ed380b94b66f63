//! Reads the changes to parameters, to Secrets Manager secrets and to their versions.

use super::attributes::Attributes;
use super::error::Reason;
use super::resource::{Kind, Resource};
use crate::domain::iac::{Action, Change, SecretKind, SecretState, ValueWrite};
use crate::domain::{SecretName, SecretValue};

/// The attributes that can have the value.
pub const VALUES: [&str; 4] = ["value", "insecure_value", "secret_string", "secret_binary"];
/// The attributes that make the provider write a write-only value when they change.
pub const WRITE_ONLY_VERSIONS: [&str; 2] = ["value_wo_version", "secret_string_wo_version"];
/// The other settings that are compared.
const SETTINGS: [&str; 6] =
    ["type", "key_id", "kms_key_id", "tier", "description", "allowed_pattern"];

/// Returns the change that `resource`, which is one of `all`, makes to a secret.
pub fn secret_change(
    resource: &Resource,
    kind: SecretKind,
    all: &[Resource],
) -> Result<Change<SecretState>, Reason> {
    let read = |attributes: &Attributes| {
        let name = name_of(attributes, kind).transpose();
        Ok::<_, Reason>(SecretState {
            kind,
            name: name.map_err(|_| Reason::Name(resource.address.clone()))?,
            id: attributes.text("id").map(String::from),
            value: value_of(attributes).map(SecretValue::new),
            is_write_only: WRITE_ONLY_VERSIONS.iter().any(|key| attributes.is_set(key)),
            write: ValueWrite::None,
        })
    };
    let before = resource.before.as_ref().map(read).transpose()?;
    if before.as_ref().is_some_and(|state| state.name.is_none()) {
        return Err(Reason::Attributes(resource.address.clone()));
    }
    let mut after = resource.after.as_ref().map(read).transpose()?;
    if let Some(after) = &mut after {
        if kind == SecretKind::Version && after.name.is_none() {
            after.name = planned_name_of_parent(resource, all);
        }
        if kind != SecretKind::Secret {
            after.write = planned_write(resource);
        }
    }
    Ok(resource.change(before, after, &SETTINGS))
}

fn name_of(attributes: &Attributes, kind: SecretKind) -> Option<Result<SecretName, ()>> {
    let parsed = match kind {
        SecretKind::Parameter => {
            // Pulumi hides a name that was built from a secret, but not the ID, which is the same.
            SecretName::parse(attributes.text("name").or(attributes.text("id"))?)
        }
        SecretKind::Secret => SecretName::in_secrets_manager(attributes.text("name")?),
        SecretKind::Version => {
            let id = attributes.text("secret_id")?;
            let with_suffix = id.split_once(":secret:").map(|(_, name)| name);
            let name = with_suffix.and_then(|it| it.rsplit_once('-')).map_or(id, |(name, _)| name);
            SecretName::in_secrets_manager(name)
        }
    };
    // The error is dropped, because it quotes the name.
    Some(parsed.map_err(drop))
}

fn value_of(attributes: &Attributes) -> Option<&str> {
    VALUES.iter().find_map(|key| attributes.text(key))
}

/// Returns the name of the secret that `version` will belong to, when that secret's ARN is not
/// known yet.
fn planned_name_of_parent(version: &Resource, all: &[Resource]) -> Option<SecretName> {
    let secrets = || all.iter().filter(|it| it.kind == Some(Kind::Secret(SecretKind::Secret)));
    let name = |attributes: &Option<Attributes>, kind| name_of(attributes.as_ref()?, kind)?.ok();
    let old_name = name(&version.before, SecretKind::Version);
    let renamed = secrets().filter(|secret| {
        old_name.is_some() && name(&secret.before, SecretKind::Secret) == old_name
    });
    let declared = secrets().filter(|it| version.possible_parents == [it.address.clone()]);
    renamed.chain(declared).find_map(|secret| name(&secret.after, SecretKind::Secret))
}

fn planned_write(resource: &Resource) -> ValueWrite {
    let both = resource.before.as_ref().zip(resource.after.as_ref());
    let values = both.and_then(|(before, after)| value_of(before).zip(value_of(after)));
    let has_new_write_only_version =
        both.is_some_and(|(before, after)| !before.changed(after, &WRITE_ONLY_VERSIONS).is_empty());
    match resource.action {
        Action::Keep | Action::Delete => ValueWrite::None,
        Action::Update | Action::Replace if values.is_some_and(|(old, new)| old != new) => {
            ValueWrite::Different
        }
        Action::Create | Action::Replace => ValueWrite::Unknown,
        Action::Update if has_new_write_only_version => ValueWrite::Unknown,
        Action::Update => resource.reported_write,
    }
}
