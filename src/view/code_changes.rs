//! What a rotation has changed, in the form that whoever edits infrastructure code needs.

use crate::domain::{RevisionArn, SecretName, TriggerRef, ValueOrigin};
use crate::machine::{Effect, EffectId, Outcome, Rotation, Step};

/// A few words about a reference, for people and for the JSON report.
#[derive(Clone, Copy)]
pub struct Description {
    /// The words that people read.
    pub text: &'static str,
    /// The value in the JSON report, which must never change.
    pub json: &'static str,
}

impl Description {
    /// Creates a description that reads the same in text and in JSON.
    fn new(text: &'static str) -> Self {
        Self { text, json: text }
    }
}

/// A secret reference that the rotation changes.
pub struct MovedReference<'a> {
    /// The variable, or `None` if the change applies to every variable that references the secret.
    pub variable: Option<String>,
    /// The secret that was referenced before, or `None` if the variable is added.
    pub old: Option<&'a SecretName>,
    /// The secret that is referenced now, or `None` if the reference is removed.
    pub new: Option<&'a SecretName>,
    /// Where the new value came from.
    pub value: Description,
    /// What has happened to the old secret so far.
    pub old_state: Description,
}

/// What a rotation has changed, in the form that infrastructure code needs.
pub struct CodeChanges<'a> {
    /// The references that change.
    pub moved: Vec<MovedReference<'a>>,
    /// Each original task definition revision, and its new copy.
    pub revisions: Vec<(&'a RevisionArn, &'a RevisionArn)>,
    /// The secrets that the rotation created.
    created: Vec<&'a SecretName>,
    /// The old secrets that are deleted, or that will be.
    deleted: Vec<&'a SecretName>,
    rotation: &'a Rotation,
}

impl<'a> CodeChanges<'a> {
    /// Collects what `rotation` has changed so far.
    pub fn new(rotation: &'a Rotation) -> Self {
        let plan = &rotation.header.plan;
        let scope = &rotation.header.scope;
        let mut created = Vec::new();
        if !plan.use_existing && !plan.in_place {
            let new_secrets = scope.changes.iter().map(|change| &change.new);
            created.extend(new_secrets.filter(|new| is_done(rotation, Step::Create.secret(new))));
        }
        let revisions: Vec<_> = scope
            .source_revisions()
            .into_iter()
            .filter_map(|source| Some((source, rotation.copy_of(Step::Register, source)?)))
            .collect();
        let is_or_will_be_deleted = |old: &&SecretName| {
            is_done(rotation, Step::Delete.secret(old))
                || (!revisions.is_empty() && !rotation.cleanup().retains(old))
        };
        let deleted = scope.to_clean_up.iter().filter(is_or_will_be_deleted).collect();
        Self { moved: moved_references(rotation), revisions, created, deleted, rotation }
    }

    /// Returns whether the code should be changed now, which is once every service has passed its
    /// watch.
    pub fn is_ready(&self) -> bool {
        !self.rotation.header.scope.is_sweep() && self.rotation.progress(Step::Watch).complete
    }

    /// Returns each EventBridge rule or schedule that was updated, and its new revision.
    pub fn triggers(&self) -> Vec<(&'a TriggerRef, &'a RevisionArn)> {
        let mut updated = Vec::new();
        for trigger in &self.rotation.header.scope.triggers {
            if let Some(effect) = self.rotation.active_effect(&Step::Update.trigger(&trigger.id))
                && let Some(Outcome::Repointed { revision }) = &effect.outcome
            {
                updated.push((&trigger.id, revision));
            }
        }
        updated
    }

    /// Returns instructions for editing a CloudFormation template.
    pub fn cloudformation(&self) -> Vec<String> {
        let mut edits = vec![
            "Deploy UpdateReplacePolicy: Retain on the task definition first, in an update of its \
             own. Otherwise the stack deregisters the old revision."
                .to_owned(),
        ];
        edits.extend(self.moved.iter().map(|reference| self.cloudformation_edit(reference)));
        for new in &self.created {
            edits.push(format!(
                "If the stack is to own {new}, bring it in with a resource import. Creating it \
                 would fail, because it exists."
            ));
        }
        for old in &self.deleted {
            edits.push(format!(
                "If the stack owns {old}, deploy DeletionPolicy: Retain on that resource first, \
                 and then remove it."
            ));
        }
        edits.dedup();
        edits
    }

    fn cloudformation_edit(&self, reference: &MovedReference) -> String {
        let variable = reference.variable.as_deref().unwrap_or_default();
        match (reference.old, reference.new) {
            (Some(old), Some(new)) if old == new => format!(
                "If the template sets a Value for {old}, remove that resource. Deploy \
                 DeletionPolicy: Retain on it first, or CloudFormation will delete the secret."
            ),
            (Some(old), Some(new)) => format!(
                "In the task definition, change ValueFrom from {} to {}.",
                self.import_id(old),
                self.import_id(new)
            ),
            (None, Some(new)) => format!(
                "Add {variable} to the container's Secrets with ValueFrom {}, and remove it from \
                 Environment.",
                self.import_id(new)
            ),
            (_, None) => format!("Remove {variable} from the container's Secrets."),
        }
    }

    /// Returns how infrastructure code identifies a secret: by name in SSM, or else by ARN.
    fn import_id(&self, name: &SecretName) -> String {
        if name.is_in_ssm() { name.to_string() } else { self.rotation.arn_of(name) }
    }
}

fn is_done(rotation: &Rotation, id: EffectId) -> bool {
    rotation.active_effect(&id).is_some_and(Effect::is_done)
}

fn moved_references<'a>(rotation: &'a Rotation) -> Vec<MovedReference<'a>> {
    let scope = &rotation.header.scope;
    let mut moved = Vec::new();
    let mut add = |variable, old: Option<&'a SecretName>, new, value| {
        let old_state = old.map_or(Description::new(""), |old| old_secret_state(rotation, old));
        moved.push(MovedReference { variable, old, new, value, old_state });
    };
    for change in &scope.changes {
        // Each key of a JSON secret that gets a new value has its own entry.
        let json_keys =
            if change.origin == ValueOrigin::JsonKeys { &change.json_key_changes[..] } else { &[] };
        for part in json_keys.iter().chain([change]) {
            let variable = part.variable.is_some().then(|| part.label());
            let value = Description { text: part.origin.describe(), json: part.origin.json_name() };
            add(variable, change.old.as_ref(), Some(&change.new), value);
        }
    }
    for change in &scope.reference_changes {
        let value = if change.to.is_some() {
            Description { text: "from an existing secret", json: "of a parameter that existed" }
        } else {
            Description::new("removed")
        };
        add(Some(change.label()), change.old.as_ref(), change.to.as_ref(), value);
    }
    if scope.is_sweep() {
        for orphan in &scope.to_clean_up {
            add(None, Some(orphan), None, Description::new("an orphan"));
        }
    }
    moved
}

fn old_secret_state(rotation: &Rotation, old: &SecretName) -> Description {
    if rotation.header.plan.in_place && is_done(rotation, Step::Create.secret(old)) {
        Description::new("overwritten")
    } else if is_done(rotation, Step::Delete.secret(old)) {
        Description::new("deleted")
    } else if is_done(rotation, Step::Delete.retained(old)) {
        Description::new("retained")
    } else {
        Description { text: "not deleted yet", json: "still there" }
    }
}
