//! Whether SSM will take the new values.

use regex_lite::Regex;

use crate::domain::{
    CheckIssue, CheckName, Generator, Metadata, Plan, PreflightCheck, Remedy, SecretChange,
    SecretValue, Tier, ValueSource,
};
use crate::plan::planner::MetadataByName;
use crate::plan::{EnteredValues, RequiredValue};

/// A copy fits, since it keeps the tier and the pattern.
pub fn check_values(
    plan: &Plan,
    changes: &[SecretChange],
    becoming: &MetadataByName,
    values: &EnteredValues,
) -> PreflightCheck {
    CheckName::Values.judge(changes.iter().flat_map(SecretChange::inputs).filter_map(|change| {
        let (variable, like) = (&change.label(), becoming.get(&change.new)?);
        let tier = RequiredValue::new(change, like, plan).tier;
        match (plan.source(change)?, values.get(variable)) {
            (_, Some(value)) => given_flaw(variable, value, like, tier),
            (ValueSource::Generate(generator), None) => {
                generated_flaw(variable, generator, like, tier)
            }
            (_, None) => Some(CheckIssue::unknown(
                format!("the value of {variable} is not known yet ({})", change.origin.describe()),
                "It is checked before the first write.",
            )),
        }
    }))
}

/// SSM matches the whole value. Its patterns are Java's, which has more syntax than this crate.
fn pattern(variable: &str, like: &Metadata) -> Result<Option<Regex>, CheckIssue> {
    let compiled = like.pattern.as_ref().map(|pattern| Regex::new(&format!("^(?:{pattern})$")));
    compiled.transpose().map_err(|_| {
        CheckIssue::unknown(
            format!("the AllowedPattern of {variable} cannot be tried here"),
            "SSM checks it in step 1.",
        )
    })
}

fn given_flaw(
    variable: &str,
    value: &SecretValue,
    like: &Metadata,
    tier: Tier,
) -> Option<CheckIssue> {
    match (value.check(variable, tier), pattern(variable, like)) {
        (Err(problem), _) => {
            let issue = CheckIssue::failed(problem.in_brief(), problem.next.unwrap_or_default());
            Some(problem.remedies.into_iter().fold(issue, CheckIssue::offering))
        }
        (_, Err(flaw)) => Some(flaw),
        (_, Ok(pattern)) => (!pattern?.is_match(value.expose())).then(|| {
            let detail = format!("the value of {variable} does not match its AllowedPattern");
            CheckIssue::failed(detail, "Give another value.")
        }),
    }
}

fn generated_flaw(
    variable: &str,
    generator: &Generator,
    like: &Metadata,
    tier: Tier,
) -> Option<CheckIssue> {
    if generator.length > tier.capacity() {
        let detail = format!("{variable} would be too long for its tier ({tier})");
        return Some(
            CheckIssue::failed(detail, "Make it shorter.").offering(Remedy::AllowAdvancedTier),
        );
    }
    let fix = "Give it a value from another source.";
    if let Some(kind) = like.data_type.as_deref().filter(|kind| *kind != "text") {
        return Some(CheckIssue::failed(format!("{variable} must be of data type {kind}"), fix));
    }
    let pattern = match pattern(variable, like) {
        Ok(pattern) => pattern?,
        Err(flaw) => return Some(flaw),
    };
    let matches = Vec::from_iter(generator.probes().iter().map(|probe| pattern.is_match(probe)));
    let detail =
        |will| format!("a generated value {will} not match the AllowedPattern of {variable}");
    match (matches[0], matches.contains(&false)) {
        (false, _) => Some(CheckIssue::failed(detail("would"), fix)),
        (true, true) => Some(CheckIssue::unknown(detail("might"), "SSM checks it in step 1.")),
        (true, false) => None,
    }
}
