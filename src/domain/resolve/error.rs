//! The reasons why a plan cannot be applied to a service's task definitions.

use std::collections::BTreeSet;

use crate::domain::text::{did_you_mean, list, list_all};
use crate::domain::{
    EntryError, ErrorKind, Incompatibility, NameError, NotRotatableError, Problem, Remedy,
    RevisionArn, SecretName, Workload,
};

/// The reason why a plan cannot be turned into exact changes. A `label` is
/// `[SERVICE:][CONTAINER/]VAR`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResolveError {
    /// An entry of the plan is invalid.
    #[error(transparent)]
    InvalidEntry(#[from] EntryError),
    /// A new name that was derived from the plan is invalid.
    #[error(transparent)]
    InvalidName(#[from] NameError),
    /// The plan changes a reference that cannot be rotated.
    #[error(transparent)]
    NotRotatable(#[from] NotRotatableError),
    /// An in-place plan asks for something other than new values.
    #[error("an in-place rotation can only give variables new values")]
    InPlaceWithOtherChanges,
    /// The plan uses existing secrets, but also asks to generate a value.
    #[error("a value cannot be generated for a secret that already exists")]
    GenerateWithExistingSecrets,
    /// Two rules rename the same name or path.
    #[error("{old} is renamed twice")]
    RenamedTwice { old: String },
    /// A rename rule matches none of the secrets that are `in_use`.
    #[error("the service uses no secret at {old}")]
    UnknownSecret { old: String, in_use: BTreeSet<SecretName> },
    /// An entry is for none of the `known` variables that reference a secret.
    #[error("the service has no secret variable {label}")]
    UnknownVariable {
        label: String,
        variable: String,
        known: BTreeSet<String>,
        /// Whether the variable exists in `environment` instead.
        is_plain_text: bool,
    },
    /// A label starts with `names` that are not among the plan's `known` services.
    #[error("{names} is not one of the plan's services")]
    UnknownService { names: String, known: Vec<Workload> },
    /// A label starts with a name that several of the plan's services have.
    #[error("several of the plan's services are named {name}")]
    AmbiguousService { name: String, candidates: BTreeSet<String> },
    /// One value or one name would go to the different secrets of several services. `references`
    /// has the label that selects each of them, and its reference.
    #[error("{label} references different secrets, which cannot get the same value or name")]
    DifferentSecrets { label: String, references: Vec<(String, String)> },
    /// An entry for some services would change others too. The label `together` names them all.
    #[error("{label} cannot be changed by itself")]
    Inseparable { label: String, together: String, sharing: Sharing },
    /// Two entries are for the same variable of the same service.
    #[error("{first} and {second} are the same variable")]
    Overlap { first: String, second: String },
    /// An entry for some services would need the one value that the entry `from` gives the others.
    #[error("{label} has no value of its own, and does not get the value of {from}")]
    ValueNotInherited { label: String, from: String },
    /// A variable references several secrets in one service.
    #[error("{label} references different secrets in different containers")]
    AmbiguousSecret { label: String, secrets: BTreeSet<SecretName> },
    /// A variable reads different values in containers of the same name, in the targets of a rule.
    #[error("{label} references different secrets in the targets of {rule}")]
    AmbiguousTarget { label: String, rule: Workload },
    /// A variable reads several keys of a JSON secret.
    #[error("{label} reads different JSON keys in different containers")]
    AmbiguousJsonKey { label: String },
    /// A secret gets a new value, but its readers select these keys of it.
    #[error("{secret} is a JSON secret, and its readers select keys of it")]
    JsonKeyNeeded { secret: SecretName, keys: Vec<String> },
    /// A new variable could be added to several containers, or to none.
    #[error("it is not clear which container of {revision} should get {label}")]
    AmbiguousContainer {
        label: String,
        variable: String,
        revision: RevisionArn,
        containers: Vec<String>,
    },
    /// An entry sets a new value or KMS key, but its new name is the current name.
    #[error("{label} already references {name}, so a new value or KMS key needs a new name")]
    NameUnchanged { label: String, name: SecretName },
    /// An entry sets a new value for a variable that selects a specific version.
    #[error("{label} selects a specific version, so it would not get the new value")]
    PinnedVersion { label: String },
    /// Two entries set the same key of a JSON secret, or give the secret different names.
    #[error("{label} conflicts with another entry for {secret}")]
    ConflictingJsonKeyEntries { label: String, secret: SecretName },
    /// The new secret would not contain what a variable reads.
    #[error("{variable} cannot be pointed at {new}")]
    IncompatibleReference {
        variable: String,
        new: SecretName,
        #[source]
        reason: Incompatibility,
    },
    /// A new name is not available. `old` is the old secret, or the variable if there is none.
    #[error("cannot rename {old} to {new}")]
    NameConflict {
        old: String,
        new: SecretName,
        #[source]
        conflict: NameConflict,
    },
}

/// What two services have in common, so that a change to one is a change to the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Sharing {
    /// They run the same revision, of which a rotation makes one copy.
    #[error("another of the plan's services runs the same task definition revision")]
    Revision,
    /// They read the same value, which is changed in place or is one key of a JSON secret.
    #[error("another of the plan's services reads the same value, and would get the new one too")]
    Value,
}

/// The reason why a new name is not available.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameConflict {
    /// The plan gives the same name to this other secret or variable.
    #[error("the plan also gives that name to {0}")]
    AssignedTwice(String),
    /// The new name is the old name, apart from a leading slash at most.
    #[error("both names refer to the same secret")]
    SameSecret,
    /// The service already references a secret with that name.
    #[error("the service already uses that secret, and it would be overwritten")]
    InUse,
}

impl From<ResolveError> for Problem {
    fn from(error: ResolveError) -> Self {
        let problem = ErrorKind::Input.problem(error.to_string());
        let problem = match &error {
            ResolveError::InvalidEntry(inner) => inner.clone().into(),
            ResolveError::InvalidName(inner) => inner.clone().into(),
            ResolveError::NotRotatable(inner) => inner.clone().into(),
            ResolveError::InPlaceWithOtherChanges => {
                problem.next("Make the other changes in a separate rotation.")
            }
            ResolveError::GenerateWithExistingSecrets => problem.next(
                "Let changeover create the secret, or type the value so that it can be compared.",
            ),
            ResolveError::RenamedTwice { .. } => problem.next("Keep only one of the two renames."),
            ResolveError::UnknownSecret { old, in_use } => {
                problem.next(unknown_secret_advice(old, in_use))
            }
            ResolveError::UnknownVariable { variable, known, is_plain_text, .. } => {
                let hint = if *is_plain_text {
                    format!(
                        " {variable} is in plain text. To move it into a secret, use the value \
                         source `environment`."
                    )
                } else {
                    unknown_variable_hint(variable, known)
                };
                if known.is_empty() {
                    problem.next(format!("It has no secret variables.{hint}"))
                } else {
                    problem.next(format!("Its secret variables are {}.{hint}", list(known)))
                }
            }
            ResolveError::UnknownService { known, .. } => {
                problem.next(format!("The plan is for {}.", list(known)))
            }
            ResolveError::AmbiguousService { candidates, .. } => {
                problem.next(format!("Write the full name, one of {}.", list(candidates)))
            }
            ResolveError::DifferentSecrets { references, .. } => {
                let lines: Vec<_> =
                    references.iter().map(|(label, text)| format!("{label} is {text}")).collect();
                let labels = list_all(references.iter().map(|(label, _)| label));
                problem.because(lines.join("\n")).next(format!("Set {labels} separately."))
            }
            ResolveError::Inseparable { together, sharing, .. } => problem
                .because(sharing.to_string())
                .next(format!("Write {together} to change them together.")),
            ResolveError::Overlap { .. } => problem.next(
                "Use one label for it. Services that run the same revision need one label for all, \
                 as in api+worker:VAR.",
            ),
            ResolveError::ValueNotInherited { label, .. } => {
                problem.next(format!("Give {label} a value too."))
            }
            ResolveError::AmbiguousSecret { secrets, .. } => {
                problem.because(list(secrets)).next("Specify one container, as CONTAINER/VAR.")
            }
            ResolveError::AmbiguousTarget { .. } => problem
                .because("their containers have the same name, so no label tells them apart")
                .next("First give each target its own rule, or its own container name."),
            ResolveError::AmbiguousJsonKey { .. } => {
                problem.next("Specify one container, as CONTAINER/VAR.")
            }
            ResolveError::JsonKeyNeeded { secret, keys } => {
                let choices = list(keys.iter().map(|key| format!("{secret}:{key}")));
                problem.next(format!("Name each key that gets a new value: {choices}."))
            }
            ResolveError::AmbiguousContainer { variable, containers, .. } => problem
                .next(format!("Specify one of {} as CONTAINER/{variable}.", list(containers))),
            ResolveError::NameUnchanged { .. } => {
                problem.next("Choose a different name.").offering(Remedy::OverwriteInPlace)
            }
            ResolveError::PinnedVersion { .. } => {
                problem.next("Remove the version from the reference in the task definition first.")
            }
            ResolveError::ConflictingJsonKeyEntries { .. } => {
                problem.next("Set each JSON key once, and give the secret only one new name.")
            }
            ResolveError::IncompatibleReference { reason, .. } => problem
                .because(reason.to_string())
                .next("Change the plan, or leave that secret out."),
            ResolveError::NameConflict { conflict, .. } => problem
                .because(conflict.to_string())
                .next("Give each secret a name that is not yet in use."),
        };
        problem.with_source(error)
    }
}

/// Returns one problem that reports all of a plan's `problems`, so that one run shows everything
/// there is to correct. It has the kind of the first.
pub fn combine_problems(problems: impl IntoIterator<Item: Into<Problem>>) -> Problem {
    let mut problems: Vec<Problem> = problems.into_iter().map(Into::into).collect();
    problems.dedup();
    if let [only] = &problems[..] {
        return only.clone();
    }
    let mut causes = Vec::new();
    let mut fixes = Vec::new();
    for (number, problem) in (1..).zip(&problems) {
        let numbered = |text: &str| format!("{number}. {}", text.replace('\n', "\n   "));
        causes.push(numbered(&problem.summary_and_cause()));
        fixes.extend(problem.next.as_deref().map(numbered));
    }
    let kind = problems.first().map_or(ErrorKind::Input, |first| first.kind);
    kind.problem(format!("the plan has {} problems", problems.len()))
        .because(causes.join("\n"))
        .next(fixes.join("\n"))
        .offering_all(problems.into_iter().flat_map(|problem| problem.remedies))
}

fn unknown_secret_advice(old: &str, in_use: &BTreeSet<SecretName>) -> String {
    if in_use.is_empty() {
        return "It uses no secrets.".into();
    }
    let as_path = format!("{old}/");
    let hint = if in_use.iter().any(|name| name.path().starts_with(&as_path)) {
        " To rename a whole path, end both sides with /.".into()
    } else {
        did_you_mean(old, in_use.iter().map(SecretName::as_str))
    };
    format!("It uses {}.{hint}", list(in_use))
}

fn unknown_variable_hint(variable: &str, known: &BTreeSet<String>) -> String {
    let hint = did_you_mean(variable, known.iter().map(String::as_str));
    if hint.is_empty() { " To add a variable, give it a value and a name.".into() } else { hint }
}
