//! Reads the new values that can be read without side effects, and warns about likely mistakes.

use std::collections::BTreeSet;

use super::Proposal;
use crate::context::Context;
use crate::domain::text::did_you_mean;
use crate::domain::{
    Problem, Remedy, SecretEntry, TaskDefinition, ValueSource, normalize_variable_name,
};
use crate::input::fetch_value;

/// A new variable within this many edits of an existing one may be a typo.
const MAX_TYPO_DISTANCE: usize = 2;

/// Adds the values that come from files and environment variables to `proposal`. `definitions` are
/// the task definitions of the plan's services.
///
/// Commands are not run until step 1, because they may have side effects, such as issuing the key.
pub(super) async fn read_value_sources(
    context: &Context,
    proposal: &mut Proposal,
    definitions: &[&TaskDefinition],
) -> Result<(), Problem> {
    let variables: BTreeSet<String> = definitions
        .iter()
        .flat_map(|definition| definition.usages(context.account()))
        .filter_map(|usage| usage.variable)
        .collect();
    match_values_file_keys(proposal, &variables);

    for entry in &proposal.plan.secrets {
        let Some(source @ (ValueSource::File(_) | ValueSource::Env(_))) = &entry.value else {
            continue;
        };
        let label = entry.label();
        let Some(fetched) = fetch_value(&label, source, &proposal.plan).await? else { continue };
        if fetched.newline_removed {
            let warning = format!("The line ending was removed from the value of {label}.");
            proposal.warnings.push(warning);
            proposal.remedies.insert(Remedy::KeepTrailingNewline);
        }
        proposal.values.insert(label, fetched.value);
    }

    warn_about_misspelled_variables(proposal, &variables);
    for (label, value) in &proposal.values {
        if let Some(mistake) = value.likely_mistake() {
            proposal
                .warnings
                .push(format!("The value of {label} {mistake}. It is used unchanged."));
        }
        context.aws.mask.add_value(value.expose());
    }
    Ok(())
}

/// Renames each key of the values file to the variable that it matches once both are normalized, if
/// exactly one does.
fn match_values_file_keys(proposal: &mut Proposal, variables: &BTreeSet<String>) {
    let Proposal { plan, values, .. } = proposal;
    let from_values_file: Vec<_> =
        plan.secrets.extract_if(.., |entry| entry.value == Some(ValueSource::ValuesFile)).collect();
    for mut entry in from_values_file {
        let key = entry.label();
        let normalized = normalize_variable_name(&entry.variable);
        let matching: Vec<_> = variables
            .iter()
            .filter(|variable| normalize_variable_name(variable) == normalized)
            .collect();
        if let [variable] = matching[..] {
            entry.variable.clone_from(variable);
        }
        if let Some(value) = values.remove(&key) {
            values.insert(entry.label(), value);
        }
        // The plan may have other settings for the variable, under its correct spelling.
        let merged = plan.entry(&entry.label());
        *merged = if merged.is_change() || merged.retain.is_some() {
            SecretEntry { value: entry.value, ..merged.clone() }
        } else {
            entry
        };
    }
}

/// Warns about each variable that the plan adds, if its name is close to one of `variables`.
fn warn_about_misspelled_variables(proposal: &mut Proposal, variables: &BTreeSet<String>) {
    for entry in &proposal.plan.secrets {
        let added = &entry.variable;
        if entry.name.is_none() || variables.contains(added) {
            continue;
        }
        let normalized = normalize_variable_name(added);
        let similar = variables.iter().filter(|variable| {
            let candidate = normalize_variable_name(variable);
            strsim::damerau_levenshtein(&candidate, &normalized) <= MAX_TYPO_DISTANCE
        });
        let suggestion = did_you_mean(added, similar.map(String::as_str));
        if !suggestion.is_empty() {
            proposal.warnings.push(format!("{added} is added as a new variable.{suggestion}"));
        }
    }
}
