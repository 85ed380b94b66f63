//! What infrastructure code must learn, so that its next run does not undo a rotation.

use std::collections::BTreeSet;

use crate::domain::text::{inert, shell_word};
use crate::domain::{RevisionArn, SecretName, TriggerRef, ValueOrigin};
use crate::machine::{Effect, Outcome, Rotation, Step};

/// One reference, as the rotation has left it so far.
pub struct MovedReference<'a> {
    pub variable: Option<String>,
    pub old: Option<&'a SecretName>,
    pub new: Option<&'a SecretName>,
    pub value: &'static str,
    /// What has become of the old parameter.
    pub fate: &'static str,
}

pub struct Handoff<'a> {
    pub moved: Vec<MovedReference<'a>>,
    /// Each source, and its copy.
    pub revisions: Vec<(&'a RevisionArn, &'a RevisionArn)>,
    created: Vec<&'a SecretName>,
    /// Deleted, or yet to be.
    retired: Vec<&'a SecretName>,
    rotation: &'a Rotation,
}

impl<'a> Handoff<'a> {
    pub fn of(rotation: &'a Rotation) -> Self {
        let (scope, done) =
            (&rotation.header.scope, |slot| rotation.live(&slot).is_some_and(Effect::is_done));
        let fate = |old: Option<&SecretName>| match old {
            None => "",
            Some(old) if rotation.header.plan.in_place && done(Step::Create.secret(old)) => {
                "overwritten"
            }
            Some(old) if done(Step::Delete.secret(old)) => "deleted",
            Some(old) if done(Step::Delete.retained(old)) => "retained",
            Some(_) => "still there",
        };
        let moved = |variable, old, new, value| MovedReference {
            variable,
            old,
            new,
            value,
            fate: fate(old),
        };
        // Each key of a JSON secret that gets a new value has a row of its own.
        let changes = scope.changes.iter().flat_map(|whole| {
            let keys = whole.fields.iter().filter(|_| whole.origin == ValueOrigin::Fields);
            keys.chain([whole]).map(|it| {
                let variable = it.variable.as_ref().map(|_| it.label());
                moved(variable, whole.old.as_ref(), Some(&whole.new), it.origin.describe())
            })
        });
        let rewires = scope.rewires.iter().map(|it| {
            moved(
                Some(it.label()),
                it.old.as_ref(),
                it.to.as_ref(),
                if it.to.is_some() { "of a parameter that existed" } else { "removed" },
            )
        });
        let swept = scope
            .retire
            .iter()
            .filter(|_| scope.is_sweep())
            .map(|it| moved(None, Some(it), None, "an orphan"));
        let written = scope
            .changes
            .iter()
            .map(|it| &it.new)
            .filter(|new| done(Step::Create.secret(new)) && !rotation.header.plan.use_existing);
        let created = written.filter(|_| !rotation.header.plan.in_place).collect();
        let revisions: Vec<_> = scope
            .sources()
            .into_iter()
            .filter_map(|it| Some((it, rotation.copy_of(Step::Register, it)?)))
            .collect();
        let retired = scope.retire.iter().filter(|old| {
            done(Step::Delete.secret(old))
                || (!revisions.is_empty() && !rotation.cleanup().retains(old))
        });
        Self {
            moved: changes.chain(rewires).chain(swept).collect(),
            retired: retired.collect(),
            revisions,
            created,
            rotation,
        }
    }

    /// Only what has been found healthy is handed back.
    pub fn is_due(&self) -> bool {
        !self.rotation.targets().is_empty() && self.rotation.progress(Step::Watch).complete
    }

    /// Each rule or schedule that was repointed, and where to.
    pub fn triggers(&self) -> Vec<(&'a TriggerRef, &'a RevisionArn)> {
        let repointed = self.rotation.header.scope.triggers.iter().filter_map(|it| {
            match &self.rotation.live(&Step::Update.trigger(&it.id))?.outcome {
                Some(Outcome::Repointed { revision }) => Some((&it.id, revision)),
                _ => None,
            }
        });
        repointed.collect()
    }

    /// What the tools know it by.
    fn id_of(&self, name: &SecretName) -> String {
        if name.is_in_ssm() { name.to_string() } else { self.rotation.arn_of(name) }
    }

    /// Only your code knows its addresses, so each is made from the resource's name.
    pub fn terraform(&self) -> Vec<String> {
        let (mut names, mut lines) = (Names::default(), Vec::new());
        let mut import = |kind, name: &str, id: &str| {
            let id = serde_json::Value::from(inert(id))
                .to_string()
                .replace("${", "$${")
                .replace("%{", "%%{");
            lines.extend([
                "import {".into(),
                format!("  to = {kind}.{}", names.of(name)),
                format!("  id = {id}"),
                "}".into(),
                String::new(),
            ]);
        };
        self.created.iter().for_each(|it| import(terraform_kind(it), it.bare(), &self.id_of(it)));
        self.revisions
            .iter()
            .for_each(|(_, copy)| import("aws_ecs_task_definition", copy.short(), &copy.0));
        let olds = self.retired.iter().map(|it| (terraform_kind(it), it.bare()));
        for (kind, name) in olds.chain(
            self.revisions.iter().map(|(source, _)| ("aws_ecs_task_definition", source.family())),
        ) {
            lines.extend(["removed {".into(), format!("  from = {kind}.{}", names.of(name))]);
            lines
                .extend(["  lifecycle {", "    destroy = false", "  }", "}", ""].map(String::from));
        }
        lines.pop();
        lines
    }

    pub fn pulumi(&self) -> Vec<String> {
        let kind = |it: &SecretName| {
            if it.is_in_ssm() {
                "aws:ssm/parameter:Parameter"
            } else {
                "aws:secretsmanager/secret:Secret"
            }
        };
        const REVISION: &str = "aws:ecs/taskDefinition:TaskDefinition";
        let mut names = Names::default();
        let parameters = self.created.iter().map(|it| (kind(it), it.bare(), self.id_of(it)));
        let imports = parameters
            .chain(self.revisions.iter().map(|(_, copy)| (REVISION, copy.short(), copy.0.clone())));
        let mut lines = Vec::from_iter(imports.map(|(kind, name, id)| {
            format!("pulumi import {kind} {} {}", names.of(name), shell_word(&id))
        }));
        lines.push("pulumi stack --show-urns".into());
        let olds = self
            .retired
            .iter()
            .map(|it| it.bare())
            .chain(self.revisions.iter().map(|(source, _)| source.family()));
        lines.extend(olds.map(|name| format!("pulumi state delete URN_OF_{}", names.of(name))));
        lines.extend(["pulumi refresh", "pulumi preview"].map(String::from));
        lines
    }

    pub fn cloudformation(&self) -> Vec<String> {
        let edit = |MovedReference { variable, old, new, .. }: &MovedReference| {
            let variable = variable.as_deref().unwrap_or_default();
            match (old, new) {
                (Some(old), Some(new)) if old == new => format!(
                    "If the template gives {old} a Value, deploy DeletionPolicy: Retain on it first, or the live parameter is deleted; then take it out."
                ),
                (Some(old), Some(new)) => {
                    format!(
                        "In the task definition, change ValueFrom from {} to {}.",
                        self.id_of(old),
                        self.id_of(new)
                    )
                }
                (None, Some(new)) => format!(
                    "Add {variable} to the container's Secrets with ValueFrom {}, and take it out of Environment.",
                    self.id_of(new)
                ),
                (_, None) => format!("Take {variable} out of the container's Secrets."),
            }
        };
        let retired = self.retired.iter().map(|old| format!("Take out any resource for {old}; give it DeletionPolicy: Retain first if it still exists."));
        let mut edits = Vec::from_iter(self.moved.iter().map(edit).chain(retired));
        edits.dedup();
        edits
    }
}

fn terraform_kind(name: &SecretName) -> &'static str {
    if name.is_in_ssm() { "aws_ssm_parameter" } else { "aws_secretsmanager_secret" }
}

/// Identifiers that differ, although `/a/b` and `/a_b` would be spelled alike.
#[derive(Default)]
struct Names(BTreeSet<String>);

impl Names {
    fn of(&mut self, name: &str) -> String {
        let mut word =
            name.trim_start_matches('/').replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !word.starts_with(|c: char| c.is_ascii_alphabetic()) {
            word.insert(0, '_');
        }
        while !self.0.insert(word.clone()) {
            word.push('_');
        }
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_valid_and_distinct() {
        let mut names = Names::default();
        assert_eq!(["/a/b", "/a.b", "/2fa"].map(|it| names.of(it)), ["a_b", "a_b_", "_2fa"]);
    }
}
