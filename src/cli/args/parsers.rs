//! Parsers for the values of flags.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::domain::text::is_unprintable;
use crate::domain::{CheckName, CodeDeployWait};
use crate::machine::Step;

/// Why the value of a flag is not valid.
#[derive(Debug, thiserror::Error)]
pub enum InvalidArgument {
    /// The value is not an HTTP or HTTPS URL.
    #[error("expected a URL such as http://127.0.0.1:4599")]
    Url,
}

/// Returns a parser that accepts a step by name or by number.
pub fn step() -> impl TypedValueParser<Value = Step> {
    const NUMBERS: [&str; 5] = ["1", "2", "3", "4", "5"];
    let values =
        Step::ALL.map(|step| PossibleValue::new(step.as_str()).alias(NUMBERS[step.number() - 1]));
    PossibleValuesParser::new(values).map(|value| {
        let matches = |step: &Step| {
            step.as_str().eq_ignore_ascii_case(&value) || step.number().to_string() == value
        };
        Step::ALL.into_iter().find(matches).expect("clap accepts only the possible values")
    })
}

/// Returns a parser that accepts the name of a preflight check.
pub fn check_name() -> impl TypedValueParser<Value = CheckName> {
    let values = CheckName::ALL.map(|name| PossibleValue::new(name.as_str()).help(name.claim()));
    PossibleValuesParser::new(values).map(|value| {
        let matches = |name: &CheckName| name.as_str().eq_ignore_ascii_case(&value);
        CheckName::ALL.into_iter().find(matches).expect("clap accepts only the possible values")
    })
}

/// Returns a parser that accepts a point at which CodeDeploy can wait.
pub fn code_deploy_wait() -> impl TypedValueParser<Value = CodeDeployWait> {
    PossibleValuesParser::new(["reroute", "termination"]).map(|value| {
        if value.eq_ignore_ascii_case("reroute") {
            CodeDeployWait::Reroute
        } else {
            CodeDeployWait::Termination
        }
    })
}

/// Checks that `text` is an HTTP or HTTPS URL with a host.
pub fn url(text: &str) -> Result<String, InvalidArgument> {
    match text.split_once("://") {
        Some(("http" | "https", host)) if !host.is_empty() => Ok(text.into()),
        _ => Err(InvalidArgument::Url),
    }
}

/// Parses the name of a reader.
pub fn reader_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    if name.is_empty() || name.len() > 1024 || name.chars().any(is_unprintable) {
        return Err("use a reader's name, such as prod/worker, nightly or role/billing");
    }
    Ok(name.into())
}
