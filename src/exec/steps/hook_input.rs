//! What a hook is given: its environment, its context file and, if it asks, the values.

use std::io::Write;

use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use crate::domain::{ErrorKind, Hook, HookId, HookPoint, Problem, SecretName, SecretValue, fold};
use crate::exec::history::{last_value, old_value_for_hooks, written_value};
use crate::exec::{ReadContext, StepResult};
use crate::input::{HookLock, Shell, folder_here};
use crate::machine::Step;

pub async fn shell(
    cx: &ReadContext,
    id: HookId,
    hook: &Hook,
    undoing: bool,
) -> StepResult<(Shell, NamedTempFile)> {
    // Reading them also teaches the mask. A failure is still reported when AWS is away.
    let values = match hook_values(cx, undoing).await {
        Err(_) if !hook.values && id.moment == HookPoint::OnFailure => None,
        values => Some(values?),
    };
    let (context, mut environment) = hook_context(cx, id, undoing);
    let write = || {
        let mut file = tempfile::Builder::new().prefix("changeover-").suffix(".json").tempfile()?;
        file.write_all(context.to_string().as_bytes()).map(|()| file)
    };
    let file = write().map_err(|error| {
        ErrorKind::Unavailable.problem(format!("cannot write a hook's file: {error}"))
    })?;
    environment.push(("CHANGEOVER_CONTEXT".into(), file.path().display().to_string()));
    let shell = Shell {
        dir: Some(folder_here(&hook.dir, &cx.rotation.header.plan)),
        environment,
        hidden: cx.rotation.header.plan.secret_variables(),
        input: values.filter(|_| hook.values),
        quiet: false,
        lock: HookLock::acquire(cx.context.local_folder.as_deref(), cx.rotation.id()).await?,
        limit: hook.timeout.unsigned_abs(),
    };
    Ok((shell, file))
}

/// Each variable or renamed parameter, with its old name and its new one.
fn moves(
    cx: &ReadContext,
) -> impl Iterator<Item = (String, Option<&SecretName>, Option<&SecretName>)> {
    let scope = &cx.rotation.header.scope;
    let rewires = scope.rewires.iter().map(|it| (it.label(), it.old.as_ref(), it.to.as_ref()));
    let changes = scope
        .changes
        .iter()
        .flat_map(|it| if it.fields.is_empty() { std::slice::from_ref(it) } else { &it.fields });
    changes.map(|it| (it.label(), it.old.as_ref(), Some(&it.new))).chain(rewires)
}

fn hook_context(cx: &ReadContext, id: HookId, undoing: bool) -> (Value, Vec<(String, String)>) {
    let (rotation, here) = (&cx.rotation, cx.context.account());
    let words = |words: &mut dyn Iterator<Item = String>| Vec::from_iter(words).join(" ");
    let (olds, news) = (|| moves(cx).filter_map(|it| it.1), || moves(cx).filter_map(|it| it.2));
    let failure = rotation
        .stop()
        .and_then(|stop| stop.problem())
        .or(rotation.failure())
        .map(Problem::in_brief);
    let direction = if undoing { "undo" } else { "run" };
    let fixed = [
        ("ROTATION", rotation.id().into()),
        ("HOOK", id.moment.to_string()),
        ("DIRECTION", direction.into()),
        ("ACCOUNT", here.id.clone()),
        ("REGION", here.region.clone()),
        ("SERVICES", words(&mut rotation.targets().iter().map(|it| it.service.to_string()))),
        ("OLD_NAMES", words(&mut olds().map(ToString::to_string))),
        ("NEW_NAMES", words(&mut news().map(ToString::to_string))),
        ("OLD_ARNS", words(&mut olds().map(|it| rotation.arn_of(it)))),
        ("NEW_ARNS", words(&mut news().map(|it| rotation.arn_of(it)))),
        ("FAILURE", failure.clone().unwrap_or_default()),
    ];
    let mut environment =
        Vec::from(fixed.map(|(name, value): (_, String)| (format!("CHANGEOVER_{name}"), value)));
    for (label, old, new) in
        moves(cx).filter(|(label, ..)| !label.starts_with('/') && !label.contains(':'))
    {
        let sides =
            [("OLD", old), ("NEW", new)].into_iter().filter_map(|(side, name)| Some((side, name?)));
        let variable = fold(&label).replace('/', "_");
        environment.extend(
            sides.map(|(side, name)| {
                (format!("CHANGEOVER_{side}_NAME_{variable}"), name.to_string())
            }),
        );
    }
    let named = |name: Option<&SecretName>| {
        name.map(|it| json!({"name": it.as_str(), "arn": rotation.arn_of(it)}))
    };
    let secrets =
        moves(cx).map(|(label, old, new)| (label, json!({"old": named(old), "new": named(new)})));
    let services = rotation.targets().iter().map(|it| {
        let copy = rotation.copy_of(Step::Register, &it.revision);
        json!({"cluster": it.service.cluster, "service": it.service.name, "old_revision": it.revision, "new_revision": copy})
    });
    let context = json!({
        "rotation": rotation.id(), "hook": id.moment, "direction": direction, "account": here.id, "region": here.region,
        "services": Vec::from_iter(services), "secrets": Map::from_iter(secrets), "failure": failure,
    });
    (context, environment)
}

/// `{"VAR": {"old": …, "new": …}}`, with null for a value that does not exist at this point.
///
/// An undo gets the value that this rotation wrote, whatever the secret has now. If someone has
/// written the old value back, the undo must not revoke that.
async fn hook_values(cx: &ReadContext, undoing: bool) -> StepResult<SecretValue> {
    cx.let_reads_catch_up(Step::Create).await;
    cx.let_reads_catch_up(Step::Delete).await;
    let scope = &cx.rotation.header.scope;
    let names: Vec<_> = scope.olds().into_iter().chain(scope.needed()).cloned().collect();
    let current = cx.context.aws.secrets.read(&names).await?;
    let current_value = |name: &SecretName| Some(current.get(name)?.value.clone());
    let mut values = Map::new();
    let mut insert = |label: String, old: Option<SecretValue>, new: Option<SecretValue>| {
        let [old, new] = [&old, &new].map(|value| value.as_ref().map(SecretValue::expose));
        values.insert(label, json!({"old": old, "new": new}));
    };

    for change in &scope.changes {
        let old = old_value_for_hooks(cx, change).await?;
        let new = if undoing || change.is_in_place() {
            written_value(cx, &change.new).await?
        } else {
            None
        };
        let is_ours = cx.rotation.written(&change.new).is_some();
        let is_by_version = change.is_in_place() || (undoing && is_ours);
        let new = new.or_else(|| current_value(&change.new).filter(|_| !is_by_version));
        let variables =
            if change.fields.is_empty() { std::slice::from_ref(change) } else { &change.fields };
        for variable in variables {
            // A variable that reads one key of a JSON secret has that key's value.
            let seen = |name: Option<&SecretName>, value: &Option<SecretValue>| match &variable
                .field
            {
                Some(key) if name.is_some_and(|it| !it.is_in_ssm()) => value.as_ref()?.field(key),
                _ => value.clone(),
            };
            insert(
                variable.label(),
                seen(variable.old.as_ref(), &old),
                seen(Some(&variable.new), &new),
            );
        }
    }
    for rewire in &scope.rewires {
        let old = match &rewire.old {
            Some(old) => last_value(cx, old).await?,
            None => None,
        };
        insert(rewire.label(), old, rewire.to.as_ref().and_then(current_value));
    }
    Ok(SecretValue::new(Value::Object(values).to_string()))
}
