//! The values of step 1: all are in hand, and checked, before its first write.

use std::collections::BTreeSet;

use super::trash::find_in_trash;
use crate::aws::concurrently;
use crate::domain::verdict::CheckStatus;
use crate::domain::{
    CheckName, ErrorKind, Problem, SecretChange, SecretValue, StoredValue, ValueOrigin, ValueSource,
};
use crate::exec::{ReadContext, StepContext, StepError, StepResult};
use crate::input::fetch;
use crate::machine::Step;
use crate::plan::MetadataByName;
use crate::plan::RequiredValue;
use crate::plan::check_values;

/// One that an undo put in the trash comes from there, so nothing is generated or typed twice.
pub async fn gather_values(
    cx: &mut StepContext,
    changes: &[&SecretChange],
    olds: &MetadataByName,
) -> StepResult {
    let (header, mut wanted, mut becoming) =
        (cx.rotation.header.clone(), Vec::new(), MetadataByName::new());
    for &change in changes.iter().filter(|change| !change.inputs().is_empty()) {
        let like = change.becoming(change.old.as_ref().and_then(|it| olds.get(it)));
        let trashed = find_in_trash(cx, Step::Create, &change.new).await?.map(|(_, it)| it.value);
        for input in change.inputs() {
            let value = match (&trashed, &input.field) {
                (Some(whole), Some(key)) if change.origin == ValueOrigin::Fields => {
                    whole.field(key)
                }
                (Some(whole), _) => Some(whole.clone()),
                (None, _) if cx.values().contains_key(&input.label()) => {
                    cx.values_mut().remove(&input.label())
                }
                (None, _) => ask_source(cx, input).await?,
            };
            match value {
                Some(value) => {
                    cx.context.aws.mask.learn(value.expose());
                    cx.values_mut().insert(input.label(), value);
                }
                None => wanted.push(RequiredValue::new(input, &like, &header.plan)),
            }
        }
        becoming.insert(change.new.clone(), like);
    }
    if !wanted.is_empty() {
        return Err(StepError::Wants(wanted));
    }
    let check = check_values(&header.plan, &header.scope.changes, &becoming, cx.values());
    if check.mark != CheckStatus::Failed || header.plan.overrides.contains(&CheckName::Values) {
        return Ok(());
    }
    cx.values_mut().clear();
    let problem = ErrorKind::Input.problem("a new value cannot be used").because(check.detail);
    let problem = problem.next(check.fix.unwrap_or_default());
    Err(check.remedies.into_iter().fold(problem, Problem::offering).into())
}

/// `None` if only the operator can give it.
async fn ask_source(cx: &ReadContext, change: &SecretChange) -> StepResult<Option<SecretValue>> {
    let plan = &cx.rotation.header.plan;
    Ok(match plan.source(change) {
        Some(ValueSource::Generate(generator)) => {
            Some(cx.context.random.draw(|it| generator.generate(it)))
        }
        Some(ValueSource::Environment) => {
            let targets = cx.rotation.targets().iter().map(|target| &target.revision);
            let own: BTreeSet<_> =
                targets.filter(|it| !cx.rotation.header.scope.followers.contains(it)).collect();
            let definitions =
                concurrently(own.into_iter().map(|it| cx.context.definition(it))).await?;
            Some(change.plain_value(&definitions)?)
        }
        Some(source) => {
            cx.doing(format!("Getting the value of {}", change.label()));
            fetch(&change.label(), source, plan).await?.map(|(value, _)| value)
        }
        None => None,
    })
}

/// The value that the new parameter must have, and the old parameter as it is right now.
pub async fn value_for(
    cx: &StepContext,
    change: &SecretChange,
) -> StepResult<(SecretValue, Option<StoredValue>)> {
    let old = match &change.old {
        Some(name) => cx.read_one(name).await?,
        None => None,
    };
    let value = change.compose(old.as_ref().map(|it| &it.value), |label| cx.values().get(label))?;
    let value = value
        .filter(|_| old.is_some() || change.old.is_none() || cx.rotation.header.plan.emergency);
    let gone = ErrorKind::Error
        .problem(format!("{} no longer exists", change.old.as_ref().unwrap_or(&change.new)))
        .next("The service cannot start a task without it. Roll back, then give it a value in an emergency rotation.");
    Ok((value.ok_or(gone)?, old))
}

/// Values that their store has, or has refused, are not wanted again.
pub fn forget_values(cx: &mut StepContext, change: &SecretChange) {
    change.inputs().iter().for_each(|input| drop(cx.values_mut().remove(&input.label())));
}
