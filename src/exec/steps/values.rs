//! Gathers the new values for step 1. All are obtained and checked before its first write.

use super::error::SecretError;
use super::rotators::provide_credentials;
use super::trash_lookup::find_in_trash;
use crate::domain::verdict::CheckStatus;
use crate::domain::{
    CheckName, ErrorKind, SecretChange, SecretValue, StoredValue, ValueOrigin, ValueSource,
};
use crate::exec::history::old_value;
use crate::exec::{ReadContext, StepContext, StepError, StepResult};
use crate::input::ValueFetcher;
use crate::machine::Step;
use crate::plan::{MetadataByName, RequiredValue, check_values};

/// Obtains and checks every value that `changes` need, and stores them in the context. A value that
/// an undo put in the trash is taken from there, so that nothing is generated or entered twice.
pub async fn gather_values(
    cx: &mut StepContext,
    changes: &[&SecretChange],
    old_metadata: &MetadataByName,
) -> StepResult {
    let header = cx.rotation.header.clone();
    let mut fetcher = ValueFetcher::default();
    let mut wanted = Vec::new();
    let mut new_metadata = MetadataByName::new();
    for &change in changes.iter().filter(|change| !change.inputs().is_empty()) {
        let metadata =
            change.new_metadata(change.old.as_ref().and_then(|old| old_metadata.get(old)));
        let trashed = new_value_in_trash(cx, change).await?;
        for input in change.inputs().iter().filter(|it| it.origin != ValueOrigin::Rotator) {
            let value = match (&trashed, &input.json_key) {
                (Some(whole), Some(key)) if change.origin == ValueOrigin::JsonKeys => {
                    whole.json_value(key)
                }
                (Some(whole), _) => Some(whole.clone()),
                (None, _) if cx.values().contains_key(&input.label()) => {
                    cx.values_mut().remove(&input.label())
                }
                (None, _) => fetch_from_source(cx, &mut fetcher, input).await?,
            };
            match value {
                Some(value) => {
                    cx.context.aws.mask.add_value(value.expose());
                    cx.values_mut().insert(input.label(), value);
                }
                None => wanted.push(RequiredValue::new(input, &metadata, &header.plan)),
            }
        }
        new_metadata.insert(change.new.clone(), metadata);
    }
    if !wanted.is_empty() {
        return Err(StepError::NeedsValues(wanted));
    }
    require_valid_values(cx, &new_metadata)?;
    // A rotator changes another system, so it runs only once nothing else is missing.
    provide_credentials(cx, changes).await?;
    require_valid_values(cx, &new_metadata)
}

/// Checks the values in the context, and discards them all if one cannot be stored.
fn require_valid_values(cx: &mut StepContext, new_metadata: &MetadataByName) -> StepResult {
    let header = &cx.rotation.header;
    let check = check_values(&header.plan, &header.scope.changes, new_metadata, cx.values());
    if check.status != CheckStatus::Failed || header.plan.overrides.contains(&CheckName::Values) {
        return Ok(());
    }
    cx.values_mut().clear();
    let problem = ErrorKind::Input.problem("a new value cannot be used").because(check.detail);
    let problem = problem.next(check.fix.unwrap_or_default());
    Err(problem.offering_all(check.remedies).into())
}

/// Returns the value that an undo of `change` put in the trash, unless it is the old value. Someone
/// may have written that to the new secret before the undo, as Terraform does after an import.
async fn new_value_in_trash(
    cx: &mut StepContext,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    let Some((_, trashed)) = find_in_trash(cx, Step::Create, &change.new).await? else {
        return Ok(None);
    };
    let old = old_value(cx, change).await?;
    let is_old = old.is_some_and(|old| change.has_same_parts(&old, &trashed.value));
    Ok((!is_old).then_some(trashed.value))
}

/// Gets the value for `change` from its source in the plan. Returns `None` if only the operator can
/// supply it.
async fn fetch_from_source(
    cx: &ReadContext,
    fetcher: &mut ValueFetcher,
    change: &SecretChange,
) -> StepResult<Option<SecretValue>> {
    let plan = &cx.rotation.header.plan;
    Ok(match plan.value_source(change) {
        Some(ValueSource::Generate(generator)) => {
            Some(cx.context.random.with_rng(|random| generator.generate(random)))
        }
        Some(ValueSource::PlainText) => {
            Some(cx.context.plain_value(&cx.rotation.header.scope, change).await?)
        }
        Some(source) => {
            cx.set_activity(format!("Getting the value of {}", change.label()));
            fetcher.fetch(&change.label(), source, plan).await?
        }
        None => None,
    })
}

/// Returns the value that the new secret must have, and the old secret as it is right now.
pub async fn value_for(
    cx: &StepContext,
    change: &SecretChange,
) -> StepResult<(SecretValue, Option<StoredValue>)> {
    let old = match &change.old {
        Some(name) => cx.read_one(name).await?,
        None => None,
    };
    let value = change
        .build_value(old.as_ref().map(|stored| &stored.value), |label| cx.values().get(label))?;
    let is_old_missing = change.old.is_some() && old.is_none();
    match value {
        Some(value) if !is_old_missing || cx.rotation.header.plan.emergency => Ok((value, old)),
        Some(_) | None => {
            let name = change.old.as_ref().unwrap_or(&change.new);
            Err(SecretError::OldDeleted(name.clone()).into())
        }
    }
}

/// Drops the values for `change` from memory, once AWS has stored or refused them.
pub fn forget_values(cx: &mut StepContext, change: &SecretChange) {
    for input in change.inputs() {
        cx.values_mut().remove(&input.label());
    }
}
