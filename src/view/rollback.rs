//! Describes what a rollback will do, before the operator confirms it.

use super::{Line, Tone, rotators};
use crate::domain::SecretName;
use crate::domain::text::list;
use crate::machine::{Rotation, Step};

/// Describes a rollback to just before step `to`: each step that it undoes, latest first, then the
/// hooks that it undoes or cannot undo.
pub fn describe_undo(rotation: &Rotation, to: Step) -> Vec<Line> {
    let mut lines = Vec::new();
    for step in Step::ALL.into_iter().rev() {
        // Discarding the health check result needs a line only if the services are not reverted.
        let is_implied = step == Step::Watch && to != Step::Watch;
        if step >= to && !is_implied && rotation.progress(step).has_changes {
            lines.push(Tone::Plain.line(format!("- {}", describe_step_undo(rotation, step))));
        }
    }
    let of_rotators = rotators::describe_undo(rotation, to);
    lines.extend(of_rotators.iter().map(|text| Tone::Plain.line(format!("- {text}"))));
    for (id, hook) in rotation.hooks_that_ran(to) {
        let point = id.point;
        match hook.undo.as_deref() {
            // An empty undo command declares that the hook needs no undo.
            Some("") => {}
            Some(undo) => {
                lines.push(Tone::Plain.line(format!("- Run `{undo}` to undo the {point} hook")));
            }
            None => {
                let warning = format!("The {point} hook `{}` has no undo command.", hook.run);
                lines.push(Tone::Warning.line(warning));
            }
        }
    }
    let reverts_services = to <= Step::Update && rotation.progress(Step::Update).has_changes;
    if rotation.header.plan.emergency && reverts_services {
        lines.push(Tone::Warning.line(
            "This is an emergency rotation. The service will use the old value again, which may \
             have leaked.",
        ));
    }
    lines
}

fn describe_step_undo(rotation: &Rotation, step: Step) -> String {
    match step {
        Step::Delete => describe_deletion_undo(rotation).into(),
        Step::Watch => {
            "Discard the health check result. Nothing changes in AWS, but step 4 must run again"
                .into()
        }
        Step::Update => describe_update_undo(rotation),
        Step::Register => "Deregister the new revision".into(),
        Step::Create => describe_creation_undo(rotation).into(),
    }
}

fn describe_deletion_undo(rotation: &Rotation) -> &'static str {
    let old_secrets = &rotation.header.scope.to_clean_up;
    if rotation.remaining_old_secrets().count() == old_secrets.len() {
        "Undo the tags and values that step 5 has written so far"
    } else if rotation.header.plan.emergency || rotation.cleanup().trash.is_none() {
        "No copies were kept. Unless each old value exists under another name, this is refused"
    } else if old_secrets.iter().any(SecretName::is_in_ssm) {
        "Restore the deleted secrets (SSM requires a 30s wait to reuse a name)"
    } else {
        "Restore the deleted secrets"
    }
}

fn describe_update_undo(rotation: &Rotation) -> String {
    if rotation.someone_else_deployed() {
        return "Leave the service on the revision that someone else deployed".into();
    }
    if rotation.targets().is_empty() {
        return format!("Revert {} to the old revision", rotation.header.scope.title());
    }
    let updated = rotation
        .targets()
        .iter()
        .filter(|target| rotation.active_effect(&Step::Update.service(&target.service)).is_some());
    let reverts = list(updated.map(|target| format!("{} to {}", target.service, target.revision)));
    let reverts = if reverts.is_empty() { "the service" } else { &reverts };
    let triggers = rotation.header.scope.triggers.iter().map(|trigger| &trigger.id);
    let moved =
        list(triggers.filter(|id| rotation.active_effect(&Step::Update.trigger(id)).is_some()));
    let also = if moved.is_empty() { String::new() } else { format!(". Also revert {moved}") };
    format!("Revert {reverts}, and watch until it is healthy{also}")
}

fn describe_creation_undo(rotation: &Rotation) -> &'static str {
    let plan = &rotation.header.plan;
    if plan.in_place && rotation.targets().is_empty() {
        "Restore the previous values"
    } else if plan.in_place {
        "Restore the previous values first, then redeploy every service that may have read the \
         new ones"
    } else if plan.use_existing {
        "Keep the new secrets, because this rotation did not create them"
    } else if plan.cleanup.trash.is_none() {
        "Delete the new secrets. Any new value will be PERMANENTLY LOST"
    } else {
        "Delete the new secrets. A value with no other copy goes to the trash"
    }
}
