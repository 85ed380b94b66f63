//! Finds the variables that have a rotator's old credential, and that the plan does not change.
//! Step 5 would revoke it although the new tasks still have it.

use std::collections::BTreeSet;

use super::RotatorCheck;
use crate::aws::concurrently;
use crate::domain::text::{list, sanitize};
use crate::domain::{
    CheckIssue, Credential, Mask, Problem, SecretValue, TaskDefinition, Usage, ValueOrigin,
};

impl RotatorCheck<'_> {
    /// Checks that no variable of the plan's workloads would keep the old password or secret key.
    pub(super) async fn copy_issue(&self) -> Result<Option<CheckIssue>, Problem> {
        let (plan, scope) = (&self.proposal.plan, &self.proposal.scope);
        if self.rotator.is_kept_by(&plan.cleanup, scope) {
            return Ok(None);
        }
        let revisions = scope.source_revisions().into_iter();
        let definitions =
            concurrently(revisions.map(|it| self.context.task_definition(it))).await?;
        let account = self.context.account();
        let usages: Vec<_> = definitions.iter().flat_map(|it| it.usages(account)).collect();
        let names: BTreeSet<_> = usages.iter().filter_map(|it| it.reference.name()).collect();
        let names: Vec<_> = names.into_iter().cloned().collect();
        let secrets = match self.context.aws.secrets.read(&names).await {
            Err(error) if error.is_denied_or_rejected() => {
                let detail = "the other secrets could not be searched for the old credential";
                let issue = CheckIssue::unknown(detail, "Make sure that none of them has it.");
                return Ok(Some(issue.about(self.rotator.name)));
            }
            secrets => secrets?,
        };

        // The mask also finds the password where it is percent-encoded or escaped.
        let mask = Mask::default();
        mask.add_value(self.live.secret.expose());
        let has_it = |text: &str| mask.apply(text) != sanitize(text);
        let mut variables = BTreeSet::new();
        for usage in &usages {
            let stored = usage.reference.name().and_then(|name| secrets.get(name));
            let kept = stored.and_then(|stored| self.unchanged_part(usage, &stored.value));
            if kept.is_some_and(|value| has_it(value.expose())) {
                variables.insert(usage.label());
            }
        }
        let plain = definitions.iter().flat_map(TaskDefinition::expose_variables);
        let plain = plain.filter(|(name, value)| has_it(value) && !self.gets_new_value(name));
        variables.extend(plain.map(|(name, _)| name));
        Ok((!variables.is_empty()).then(|| {
            self.failed(
                format!("the old credential would remain in {}", list(variables)),
                "Step 5 revokes it. Add each such variable to the rotator, or give it a new value. \
                 In a JSON secret, remove any other key that has it.",
            )
        }))
    }

    /// Returns what `usage` reads from a secret whose value is `secret`, without the parts that the
    /// plan replaces.
    fn unchanged_part(&self, usage: &Usage, secret: &SecretValue) -> Option<SecretValue> {
        let scope = &self.proposal.scope;
        if scope.reference_changes.iter().any(|change| change.is_for(usage)) {
            return None;
        }
        let json_key = usage.reference.json_key();
        let mut value = json_key.map_or(Some(secret.clone()), |key| secret.json_value(key))?;
        let blank = Credential { id: String::new(), secret: SecretValue::new("") };
        let changes = scope.changes.iter().filter(|change| change.applies_to(usage));
        for input in changes.flat_map(|change| change.inputs()) {
            if input.json_key.as_deref() == json_key {
                let output = self.rotator.outputs.iter().find(|output| output.input == input)?;
                value = output.format.write(usage.label(), &value, &blank).ok()?;
            } else if let (Some(key), None) = (&input.json_key, json_key) {
                value = value.with_json_value(key, &blank.secret)?;
            }
        }
        Some(value)
    }

    /// Returns whether the plan replaces the plain-text value of `variable`.
    fn gets_new_value(&self, variable: &str) -> bool {
        let scope = &self.proposal.scope;
        let replaced =
            scope.changes.iter().filter(|change| change.origin != ValueOrigin::PlainText);
        let repointed = scope.reference_changes.iter().map(|change| &change.variable);
        replaced
            .filter_map(|change| change.variable.as_ref())
            .chain(repointed)
            .any(|it| it == variable)
    }
}
