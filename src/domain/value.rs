//! A secret value: wiped when dropped, and neither printable nor serializable.

use secrecy::{ExposeSecret, SecretString};

use super::text::{count, is_active};
use super::{ErrorKind, Problem, Remedy, Tier};

#[derive(Clone, Debug)]
pub struct SecretValue(SecretString);

impl SecretValue {
    pub fn new(value: impl Into<SecretString>) -> Self {
        Self(value.into())
    }

    /// Whether one of the two values is the other or a part of it, such as one key of a JSON object.
    pub fn overlaps(&self, other: &Self) -> bool {
        let has = |whole: &Self, part: &Self| {
            let quoted = serde_json::Value::from(part.expose()).to_string();
            whole.expose().contains(part.expose()) || whole.expose().contains(&quoted)
        };
        has(self, other) || has(other, self)
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// In characters, as SSM counts.
    pub fn length(&self) -> usize {
        self.expose().chars().count()
    }

    /// Enough to notice a wrong reading, and no more.
    pub fn shape(&self) -> String {
        format!(
            "{}, {}",
            count(self.length(), "character"),
            count(self.expose().lines().count(), "line")
        )
    }

    /// What may have come in by mistake, with a copy or from an editor.
    pub fn oddity(&self) -> Option<&'static str> {
        let text = self.expose();
        if text.chars().any(|c| is_active(c) && !"\n\r\t".contains(c)) {
            Some("has control characters")
        } else if text.starts_with(['“', '‘']) {
            Some("starts with a curly quote")
        } else {
            (text.lines().count() == 1 && text.trim() != text)
                .then_some("has white space at an end")
        }
    }

    /// Refuses what SSM would refuse, before SSM can quote the value in its error.
    pub fn check(&self, variable: &str, tier: Tier) -> Result<(), Problem> {
        let templated = self.expose().split_once("{{").is_some_and(|(_, rest)| rest.contains("}}"));
        let (length, most) = (self.length(), tier.capacity());
        let flaw = if length == 0 {
            "it is empty".to_owned()
        } else if self.expose().contains('\0') {
            "it holds a NUL, which no environment variable can".to_owned()
        } else if templated && tier != Tier::Secret {
            "it holds {{ and }}, which SSM reserves".to_owned()
        } else if length > most {
            format!("it has {length} characters, and this parameter's tier ({tier}) holds {most}")
        } else {
            return Ok(());
        };
        let store = if tier == Tier::Secret { "Secrets Manager" } else { "SSM" };
        let problem = ErrorKind::Input
            .problem(format!("{store} would refuse the new value of {variable}"))
            .because(flaw);
        let fits_advanced_tier = (most + 1..=Tier::Advanced.capacity()).contains(&length);
        if fits_advanced_tier {
            return Err(problem.next("Give a shorter value.").offering(Remedy::AllowAdvancedTier));
        }
        Err(problem.next("Give another value."))
    }
}

impl PartialEq for SecretValue {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_ssm_refuses_are_refused_without_being_quoted() {
        for bad in [String::new(), "canary{{x}}".into(), "canary\0".into(), "canary".repeat(700)] {
            let problem = SecretValue::new(bad).check("KEY", Tier::Standard).unwrap_err();
            assert!(problem.summary.contains("KEY"));
            assert!(!format!("{problem:?}").contains("canary"));
        }
    }

    #[test]
    fn limits_count_characters_and_follow_the_tier() {
        assert!(SecretValue::new("é".repeat(4096)).check("K", Tier::Standard).is_ok());
        assert!(SecretValue::new("a".repeat(8192)).check("K", Tier::Advanced).is_ok());
        assert!(SecretValue::new("a".repeat(8193)).check("K", Tier::Advanced).is_err());
        assert!(SecretValue::new(r#"{"a":{"b":1}}"#).check("K", Tier::Standard).is_ok());
    }

    #[test]
    fn what_a_copy_brings_along_is_pointed_out() {
        for (text, odd) in [
            ("\x1b[1mab", true),
            ("“ab”", true),
            ("ab\u{a0}", true),
            ("ab\n", true),
            ("a b\nc\n", false),
        ] {
            assert_eq!(SecretValue::new(text).oddity().is_some(), odd, "{text:?}");
        }
    }

    #[test]
    fn debug_output_hides_the_value() {
        assert!(!format!("{:?}", SecretValue::new("canary")).contains("canary"));
    }
}
