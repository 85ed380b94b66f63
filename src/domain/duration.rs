//! Parses the lengths of time that flags and files give.

use std::time::Duration;

use jiff::civil::date;
use jiff::{SignedDuration, Span, SpanRelativeTo};

/// Text that is not a duration, or a duration that is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("use a duration with a unit, from 0s to 365d, such as 90s, 1h30m or 7d")]
pub struct DurationError;

/// Parses a duration of up to 365 days, such as `90s`, `1h30m` or `7d`. Only `0` needs no unit.
pub fn parse_duration(text: &str) -> Result<SignedDuration, DurationError> {
    const MAX: SignedDuration = SignedDuration::from_hours(365 * 24);
    let text = text.trim().to_lowercase();
    let parsed: Result<Span, _> = if text == "0" { Ok(Span::new()) } else { text.parse() };
    match parsed.and_then(|parsed| parsed.to_duration(SpanRelativeTo::days_are_24_hours())) {
        Ok(duration) if !duration.is_negative() && duration <= MAX => Ok(duration),
        _ => Err(DurationError),
    }
}

/// Text that is not an age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("use an age with a unit, such as 90d, 12w, 6mo or 1y")]
pub struct AgeError;

/// Parses the age of a secret, such as `90d`, `6mo` or `2y`.
pub fn parse_age(text: &str) -> Result<Duration, AgeError> {
    let span: Span = text.trim().to_lowercase().parse().map_err(|_| AgeError)?;
    // Months and years have no fixed length, so they are counted from the start of a common year.
    let duration = span.to_duration(date(2001, 1, 1)).map_err(|_| AgeError)?;
    duration.try_into().map_err(|_| AgeError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_may_be_in_days_weeks_months_or_years() {
        for (text, days) in [("90d", 90), (" 12W ", 84), ("6mo", 181), ("2y", 730)] {
            assert_eq!(parse_age(text), Ok(Duration::from_hours(24 * days)), "{text}");
        }
        for text in ["", "90", "-3d", "soon", "99999y"] {
            assert_eq!(parse_age(text), Err(AgeError), "{text}");
        }
    }
}
