//! Reads the JSON output of `pulumi preview`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::attributes::Attributes;
use super::error::Reason;
use super::resource::{Kind, Resource, build_plan};
use super::secrets::{VALUES, WRITE_ONLY_VERSIONS};
use crate::domain::iac::{Action, Address, IacPlan, PlanTool, ValueWrite};

/// What Pulumi writes in place of a value that is not known yet, and of one that is secret.
const PLACEHOLDERS: [&str; 2] = ["04da6b54-80e4-46f7-96ec-b56ff0331ba9", "[secret]"];
/// The warning with which Pulumi predicts that an import will fail. No field says so.
const IMPORT_MISMATCH: &str = "inputs to import do not match";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreviewJson<'a> {
    #[serde(borrow)]
    steps: Option<Vec<StepJson<'a>>>,
    diagnostics: Option<Vec<DiagnosticJson>>,
    change_summary: Option<BTreeMap<String, usize>>,
}

#[derive(Deserialize)]
struct DiagnosticJson {
    severity: Option<String>,
    urn: Option<String>,
    message: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StepJson<'a> {
    op: String,
    urn: String,
    #[serde(borrow)]
    old_state: Option<StateJson<'a>>,
    #[serde(borrow)]
    new_state: Option<StateJson<'a>>,
    diff_reasons: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StateJson<'a> {
    id: Option<String>,
    #[serde(borrow)]
    inputs: Option<&'a RawValue>,
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
    #[serde(rename = "importID")]
    import_id: Option<String>,
    retain_on_delete: Option<bool>,
    property_dependencies: Option<BTreeMap<String, Option<Vec<String>>>>,
}

/// Parses a preview.
pub fn parse(text: &str) -> Result<IacPlan, Reason> {
    let preview: PreviewJson = serde_json::from_str(text)?;
    let diagnostics = preview.diagnostics.unwrap_or_default();
    if diagnostics.iter().any(|diagnostic| diagnostic.severity.as_deref() == Some("error")) {
        return Err(Reason::Failed(PlanTool::Pulumi));
    }
    let steps = preview.steps.unwrap_or_default();
    let mut resources = Vec::new();
    for (step, number) in steps.iter().zip(1..) {
        let urn = Address::try_from(step.urn.clone()).ok().filter(|it| it.as_hcl().is_none());
        resources.extend(step.to_resources(urn.ok_or(Reason::Address(number))?, &steps)?);
    }
    let shown = steps.iter().filter(|step| step.op == "same").count();
    let unchanged = preview.change_summary.and_then(|summary| summary.get("same").copied());
    let omits_unchanged = unchanged.is_some_and(|unchanged| unchanged > shown);
    let failing_imports = diagnostics
        .into_iter()
        .filter(|it| it.message.as_ref().is_some_and(|text| text.contains(IMPORT_MISMATCH)))
        .filter_map(|diagnostic| Address::try_from(diagnostic.urn?).ok())
        .collect();
    Ok(IacPlan { omits_unchanged, failing_imports, ..build_plan(PlanTool::Pulumi, &resources)? })
}

impl StepJson<'_> {
    /// Returns the changes that this step, which is one of `all`, makes to the resource `urn`.
    fn to_resources(&self, urn: Address, all: &[Self]) -> Result<Vec<Resource>, Reason> {
        let old = self.old_state.as_ref();
        let new = self.new_state.as_ref();
        let change = |action, old, new| self.resource(&urn, action, old, new);
        let import =
            || Ok::<_, Reason>(Resource { is_import: true, ..change(Action::Keep, new, new)? });
        let imports = new.is_some_and(|new| {
            new.import_id.is_some() && new.import_id != old.and_then(|old| old.import_id.clone())
        });
        let is_replaced = || all.iter().any(|step| step.op == "replace" && step.urn == self.urn);
        Ok(match self.op.as_str() {
            "same" => vec![change(Action::Keep, old, new)?],
            "create" => vec![change(Action::Create, None, new)?],
            "update" => vec![change(Action::Update, old, new)?],
            "delete" => vec![change(Action::Delete, old, None)?],
            "import" => vec![import()?],
            "replace" if imports => vec![change(Action::Delete, old, None)?, import()?],
            "replace" => vec![change(Action::Replace, old, new)?],
            // An interrupted update can leave the deletion of a replaced resource for later.
            "delete-replaced" if !is_replaced() => vec![change(Action::Delete, old, None)?],
            // These are parts of a `replace`, or change nothing in AWS.
            "delete-replaced"
            | "create-replacement"
            | "import-replacement"
            | "refresh"
            | "read"
            | "read-replacement"
            | "discard"
            | "discard-replaced"
            | "remove-pending-replace" => Vec::new(),
            _ => return Err(Reason::UnknownAction(urn)),
        })
    }

    fn resource(
        &self,
        urn: &Address,
        action: Action,
        old: Option<&StateJson>,
        new: Option<&StateJson>,
    ) -> Result<Resource, Reason> {
        // A URN is `urn:pulumi:STACK::PROJECT::PARENT_TYPE$TYPE::NAME`.
        let types = urn.as_str().split("::").nth(2).unwrap_or_default();
        let kind = types.rsplit('$').next().and_then(Kind::of_type);
        let read = |state: Option<&StateJson>| {
            let attributes = kind.and(state).map(StateJson::attributes).transpose();
            attributes.map_err(|_| Reason::Attributes(urn.clone()))
        };
        let dependencies = new.and_then(|new| new.property_dependencies.as_ref()?.get("secretId"));
        let parents = dependencies.into_iter().flatten().flatten().cloned();
        Ok(Resource {
            address: urn.clone(),
            previous_address: None,
            kind,
            action,
            before: read(old)?,
            after: read(new)?,
            is_import: false,
            is_retained: old.is_some_and(|old| old.retain_on_delete == Some(true)),
            reported_write: self.reported_write(),
            possible_parents: parents.filter_map(|urn| Address::try_from(urn).ok()).collect(),
        })
    }

    /// Returns what an update writes to a parameter. Unless only its tags change, the provider
    /// writes the value in Pulumi's state again, and Pulumi does not refresh that by default.
    fn reported_write(&self) -> ValueWrite {
        let Some(reasons) = &self.diff_reasons else { return ValueWrite::Unknown };
        let reasons: Vec<_> = reasons.iter().map(|reason| to_snake_case(reason)).collect();
        let is_value = |key: &str| VALUES.contains(&key) || WRITE_ONLY_VERSIONS.contains(&key);
        if reasons.iter().any(|reason| is_value(reason)) {
            ValueWrite::Different
        } else if reasons.iter().all(|reason| reason.starts_with("tags")) {
            ValueWrite::None
        } else {
            ValueWrite::Unknown
        }
    }
}

impl StateJson<'_> {
    fn attributes(&self) -> serde_json::Result<Attributes> {
        let mut attributes = Map::new();
        for raw in [self.inputs, self.outputs].into_iter().flatten() {
            attributes.extend(normalize(serde_json::from_str(raw.get())?));
        }
        attributes.extend(self.id.clone().map(|id| ("id".into(), id.into())));
        Ok(Attributes(attributes))
    }
}

/// Gives `fields` Terraform's names, and removes those whose value the preview does not show.
fn normalize(fields: Map<String, Value>) -> Map<String, Value> {
    let is_shown = |value: &Value| value.as_str().is_none_or(|text| !PLACEHOLDERS.contains(&text));
    let convert = |(key, value): (String, Value)| match value {
        Value::Object(nested) => (to_snake_case(&key), normalize(nested).into()),
        other => (to_snake_case(&key), other),
    };
    fields.into_iter().filter(|(_, value)| is_shown(value)).map(convert).collect()
}

fn to_snake_case(camel_case: &str) -> String {
    let mut snake_case = String::new();
    for letter in camel_case.chars() {
        snake_case.extend(letter.is_ascii_uppercase().then_some('_'));
        snake_case.push(letter.to_ascii_lowercase());
    }
    snake_case
}
