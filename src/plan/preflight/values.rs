//! Whether SSM will take the new values.

use regex_lite::Regex;

use crate::domain::{
    Change, Check, CheckName, Flaw, Generator, Metadata, Plan, SecretValue, Source, Tier,
};
use crate::plan::planner::Described;
use crate::plan::{Values, Wanted};

/// A copy fits, since it keeps the tier and the pattern.
pub fn check_values(
    plan: &Plan,
    changes: &[Change],
    becoming: &Described,
    values: &Values,
) -> Check {
    CheckName::Values.judge(changes.iter().flat_map(Change::inputs).filter_map(|change| {
        let (variable, like) = (&change.label(), becoming.get(&change.new)?);
        let tier = Wanted::new(change, like, plan).tier;
        match (plan.source(change)?, values.get(variable)) {
            (_, Some(value)) => given_flaw(variable, value, like, tier),
            (Source::Generate(generator), None) => generated_flaw(variable, generator, like, tier),
            (_, None) => Some(Flaw::unknown(
                format!("the value of {variable} is not known yet ({})", change.origin.describe()),
                "It is checked before the first write.",
            )),
        }
    }))
}

/// SSM matches the whole value. Its patterns are Java's, which has more syntax than this crate.
fn pattern(variable: &str, like: &Metadata) -> Result<Option<Regex>, Flaw> {
    let compiled = like.pattern.as_ref().map(|pattern| Regex::new(&format!("^(?:{pattern})$")));
    compiled.transpose().map_err(|_| {
        Flaw::unknown(
            format!("the AllowedPattern of {variable} cannot be tried here"),
            "SSM checks it in step 1.",
        )
    })
}

fn given_flaw(variable: &str, value: &SecretValue, like: &Metadata, tier: Tier) -> Option<Flaw> {
    match (value.check(variable, tier), pattern(variable, like)) {
        (Err(problem), _) => {
            Some(Flaw::failed(problem.in_brief(), problem.next.unwrap_or_default()))
        }
        (_, Err(flaw)) => Some(flaw),
        (_, Ok(pattern)) => (!pattern?.is_match(value.expose())).then(|| {
            let detail = format!("the value of {variable} does not match its AllowedPattern");
            Flaw::failed(detail, "Give another value.")
        }),
    }
}

fn generated_flaw(
    variable: &str,
    generator: &Generator,
    like: &Metadata,
    tier: Tier,
) -> Option<Flaw> {
    if generator.length > tier.capacity() {
        let detail = format!("{variable} would be too long for its tier ({tier})");
        return Some(Flaw::failed(detail, "Make it shorter, or pass --allow-advanced."));
    }
    let fix = "Give it a value from another source.";
    if let Some(kind) = like.data_type.as_deref().filter(|kind| *kind != "text") {
        return Some(Flaw::failed(format!("{variable} must be of data type {kind}"), fix));
    }
    let pattern = match pattern(variable, like) {
        Ok(pattern) => pattern?,
        Err(flaw) => return Some(flaw),
    };
    let matches = Vec::from_iter(generator.probes().iter().map(|probe| pattern.is_match(probe)));
    let detail =
        |will| format!("a generated value {will} not match the AllowedPattern of {variable}");
    match (matches[0], matches.contains(&false)) {
        (false, _) => Some(Flaw::failed(detail("would"), fix)),
        (true, true) => Some(Flaw::unknown(detail("might"), "SSM checks it in step 1.")),
        (true, false) => None,
    }
}
