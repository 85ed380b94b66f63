//! Reads the output of `terraform show -json PLAN`, which OpenTofu also writes.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::attributes::Attributes;
use super::error::Reason;
use super::resource::{Kind, Resource, build_plan};
use super::secrets::VALUES;
use crate::domain::iac::{Action, Address, IacPlan, PlanTool, SecretKind, ValueWrite};

/// The parts of a plan that are read. The variables, the state and the code are skipped.
#[derive(Deserialize)]
struct PlanJson<'a> {
    format_version: String,
    #[serde(borrow)]
    resource_changes: Option<Vec<ResourceJson<'a>>>,
    errored: Option<bool>,
    complete: Option<bool>,
}

#[derive(Deserialize)]
struct ResourceJson<'a> {
    address: String,
    previous_address: Option<String>,
    module_address: Option<String>,
    mode: Option<String>,
    #[serde(rename = "type")]
    type_name: String,
    name: Option<String>,
    index: Option<Value>,
    #[serde(borrow)]
    change: ChangeJson<'a>,
}

/// The attributes stay raw, because those of most resources are never needed.
#[derive(Deserialize)]
struct ChangeJson<'a> {
    actions: Vec<String>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    #[serde(borrow)]
    after_unknown: Option<&'a RawValue>,
    importing: Option<IgnoredAny>,
}

/// Parses a plan.
pub fn parse(text: &str) -> Result<IacPlan, Reason> {
    let plan: PlanJson = serde_json::from_str(text)?;
    if !matches!(plan.format_version.split('.').next(), Some("0" | "1")) {
        return Err(Reason::NewerFormat);
    }
    if plan.errored == Some(true) {
        return Err(Reason::Failed(PlanTool::Terraform));
    }
    let changes = plan.resource_changes.unwrap_or_default();
    let mut resources = Vec::new();
    for (json, number) in changes.iter().zip(1..) {
        if json.mode.as_deref() != Some("data") {
            resources.push(json.to_resource(number, &changes)?);
        }
    }
    let is_partial = plan.complete == Some(false);
    Ok(IacPlan { is_partial, ..build_plan(PlanTool::Terraform, &resources)? })
}

impl ResourceJson<'_> {
    /// Converts this change, which has the position `number` in `all`.
    fn to_resource(&self, number: usize, all: &[Self]) -> Result<Resource, Reason> {
        let parse_address = |text: &String| {
            let address = Address::try_from(text.clone()).ok();
            address.filter(|it| it.as_hcl().is_some()).ok_or(Reason::Address(number))
        };
        let address = parse_address(&self.address)?;
        let actions: Vec<_> = self.change.actions.iter().map(String::as_str).collect();
        let action = match actions[..] {
            ["no-op" | "read"] => Action::Keep,
            ["create"] => Action::Create,
            ["update"] => Action::Update,
            ["delete" | "forget", "create"] | ["create", "delete" | "forget"] => Action::Replace,
            ["delete" | "forget"] => Action::Delete,
            _ => return Err(Reason::UnknownAction(address)),
        };

        let kind = Kind::of_type(&self.type_name);
        let read = |raw: Option<&RawValue>| {
            let parsed = kind.and(raw).map(|raw| serde_json::from_str(raw.get()).map(Attributes));
            parsed.transpose().map_err(|_| Reason::Attributes(address.clone()))
        };
        let unknown = read(self.change.after_unknown).unwrap_or_default();
        let has_unknown_value = unknown.is_some_and(|it| VALUES.iter().any(|key| it.is_set(key)));
        let parents = self.possible_parents(all).into_iter();
        Ok(Resource {
            previous_address: self.previous_address.as_ref().map(parse_address).transpose()?,
            kind,
            action,
            before: read(self.change.before)?,
            after: read(self.change.after)?,
            is_import: self.change.importing.is_some(),
            is_retained: actions.contains(&"forget"),
            reported_write: if has_unknown_value { ValueWrite::Unknown } else { ValueWrite::None },
            possible_parents: parents.filter_map(|it| parse_address(&it.address).ok()).collect(),
            address,
        })
    }

    /// If this is a version, returns the new secrets that it may belong to: those in its module,
    /// narrowed to the same key and then to the same resource name where that leaves any.
    fn possible_parents<'a>(&self, all: &'a [Self]) -> Vec<&'a Self> {
        let is = |json: &Self, kind| Kind::of_type(&json.type_name) == Some(Kind::Secret(kind));
        let is_created = |json: &Self| json.change.actions.iter().any(|action| action == "create");
        if !is(self, SecretKind::Version) || !is_created(self) {
            return Vec::new();
        }
        let in_module = all.iter().filter(|other| other.module_address == self.module_address);
        let mut parents: Vec<_> =
            in_module.filter(|other| is_created(other) && is(other, SecretKind::Secret)).collect();
        if parents.iter().any(|parent| parent.index == self.index) {
            parents.retain(|parent| parent.index == self.index);
        }
        if parents.iter().any(|parent| parent.name == self.name) {
            parents.retain(|parent| parent.name == self.name);
        }
        parents
    }
}
