//! The preflight check that AWS will accept the new values.

use regex_lite::Regex;

use super::metadata::MetadataByName;
use super::values::{EnteredValues, RequiredValue};
use crate::domain::{
    CheckIssue, CheckName, Generator, Metadata, Plan, PreflightCheck, Problem, Remedy,
    SecretChange, SecretValue, Tier, ValueSource,
};

const CHECKED_IN_STEP_1: &str = "SSM checks it in step 1.";

/// Checks each new value against the size limit, data type and pattern of its secret.
///
/// A copied value needs no check, because its new secret has the same tier and pattern as the old.
pub fn check_values(
    plan: &Plan,
    changes: &[SecretChange],
    new_metadata: &MetadataByName,
    values: &EnteredValues,
) -> PreflightCheck {
    let mut issues = Vec::new();
    for change in changes.iter().flat_map(SecretChange::inputs) {
        let Some(metadata) = new_metadata.get(&change.new) else { continue };
        let Some(source) = plan.value_source(change) else { continue };
        let RequiredValue { variable, tier, .. } = RequiredValue::new(change, metadata, plan);
        let result = if let Some(value) = values.get(&variable) {
            check_known_value(&variable, value, metadata, tier)
        } else if let ValueSource::Generate(generator) = source {
            check_generator(&variable, generator, metadata, tier)
        } else if matches!(source, ValueSource::Rotator { .. }) && metadata.pattern.is_none() {
            Ok(())
        } else {
            Err(CheckIssue::unknown(
                format!("the value of {variable} is not known yet ({})", change.origin.describe()),
                "It is checked before the first write.",
            ))
        };
        issues.extend(result.err());
    }
    CheckName::Values.result_from(issues)
}

/// Compiles the parameter's AllowedPattern, which must match the whole value. This can fail for a
/// valid pattern, because SSM uses Java's syntax and `regex_lite` supports only part of it.
fn compile_pattern(variable: &str, metadata: &Metadata) -> Result<Option<Regex>, CheckIssue> {
    let Some(pattern) = &metadata.pattern else { return Ok(None) };
    match Regex::new(&format!("^(?:{pattern})$")) {
        Ok(regex) => Ok(Some(regex)),
        Err(_) => Err(CheckIssue::unknown(
            format!("the AllowedPattern of {variable} cannot be checked locally"),
            CHECKED_IN_STEP_1,
        )),
    }
}

fn check_known_value(
    variable: &str,
    value: &SecretValue,
    metadata: &Metadata,
    tier: Tier,
) -> Result<(), CheckIssue> {
    if let Err(error) = value.validate(variable, tier) {
        let problem = Problem::from(error);
        let issue =
            CheckIssue::failed(problem.summary_and_cause(), problem.next.unwrap_or_default());
        return Err(problem.remedies.into_iter().fold(issue, CheckIssue::offering));
    }
    if let Some(pattern) = compile_pattern(variable, metadata)?
        && !pattern.is_match(value.expose())
    {
        let detail = format!("the value of {variable} does not match its AllowedPattern");
        return Err(CheckIssue::failed(detail, "Use another value."));
    }
    Ok(())
}

fn check_generator(
    variable: &str,
    generator: &Generator,
    metadata: &Metadata,
    tier: Tier,
) -> Result<(), CheckIssue> {
    const USE_ANOTHER_SOURCE: &str = "Give it a value from another source.";

    if generator.length > tier.max_length() {
        let detail = format!("{variable} would be too long for its tier ({tier})");
        let issue = CheckIssue::failed(detail, "Make it shorter.");
        return Err(issue.offering(Remedy::AllowAdvancedTier));
    }
    if let Some(data_type) = &metadata.data_type
        && data_type != "text"
    {
        let detail = format!("{variable} must be of data type {data_type}");
        return Err(CheckIssue::failed(detail, USE_ANOTHER_SOURCE));
    }

    let Some(pattern) = compile_pattern(variable, metadata)? else { return Ok(()) };
    // The first sample is a typical value, and the others are extreme ones.
    let samples = generator.sample_values();
    if !pattern.is_match(&samples[0]) {
        let detail = format!("a generated value would not match the AllowedPattern of {variable}");
        return Err(CheckIssue::failed(detail, USE_ANOTHER_SOURCE));
    }
    if !samples.iter().all(|sample| pattern.is_match(sample)) {
        let detail = format!("a generated value might not match the AllowedPattern of {variable}");
        return Err(CheckIssue::unknown(detail, CHECKED_IN_STEP_1));
    }
    Ok(())
}
