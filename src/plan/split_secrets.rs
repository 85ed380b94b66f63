//! Refuses to include a reader of a secret that the plan's services will no longer share.

use std::collections::BTreeSet;

use crate::domain::text::list;
use crate::domain::{
    Account, ErrorKind, Problem, Remedy, Scope, SecretName, TaskDefinition, Workload,
};

/// An included reader uses a secret that gets different replacements in different services.
#[derive(Debug, thiserror::Error)]
#[error("it is not clear which secret {reader} should get instead of {old}")]
pub(super) struct AmbiguousReplacement {
    reader: Workload,
    old: SecretName,
    /// The replacements, as a list.
    candidates: String,
}

impl From<AmbiguousReplacement> for Problem {
    fn from(error: AmbiguousReplacement) -> Self {
        let AmbiguousReplacement { reader, old, candidates } = &error;
        ErrorKind::Input
            .problem(error.to_string())
            .because(format!("the plan splits {old} into {candidates}"))
            .next(format!(
                "Run the plan without including {reader}. Then move it in a rotation of its own."
            ))
            .offering(Remedy::ReferenceExistingSecret)
            .with_source(error)
    }
}

/// Checks that it is clear which new secrets the included `reader`, which runs `definition`, gets.
pub(super) fn check_replacement_is_clear(
    reader: Workload,
    definition: &TaskDefinition,
    scope: &Scope,
    account: &Account,
) -> Result<(), Problem> {
    let written = scope.changes.iter().map(|change| &change.services);
    let mut groups = written.chain(scope.reference_changes.iter().map(|change| &change.services));
    if groups.all(|group| group.revisions.is_none()) {
        return Ok(());
    }
    for old in definition.referenced_secrets(account) {
        let written = scope.changes_replacing(&old).map(|change| &change.services);
        let repointed = scope
            .reference_changes
            .iter()
            .filter(|change| change.old.as_ref() == Some(&old) && change.to.is_some())
            .map(|change| &change.services);
        let groups: BTreeSet<_> = written.chain(repointed).map(|group| &group.revisions).collect();
        let candidates: BTreeSet<_> = scope.replacements(&old).collect();
        if groups.len() > 1 && candidates.len() > 1 {
            let candidates = list(candidates);
            return Err(AmbiguousReplacement { reader, old, candidates }.into());
        }
    }
    Ok(())
}
