//! Parses and formats references to secrets, such as the text of a `valueFrom`.

use serde::{Deserialize, Serialize};

use super::{Account, SecretName};

/// The path under which Parameter Store passes a read through to Secrets Manager.
const PASS_THROUGH_PATH: &str = "aws/reference/secretsmanager/";
/// The path of the public parameters that AWS publishes to every account.
const PUBLIC_PATH: &str = "aws/service/";

/// What a reference points at. Parsing never fails: text in an unknown form is
/// [`Reference::Unrecognized`], because a search for readers has to account for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// A secret in this account and region, in either backend.
    Secret {
        name: SecretName,
        /// Whether the reference is an ARN and not a name.
        by_arn: bool,
        /// The text after the name: `:version` or `:label` in SSM, and `:key:stage:version` in
        /// Secrets Manager.
        selector: String,
        /// The name that is meant if this is a partial ARN, whose end only looks like the random
        /// suffix.
        alias: Option<SecretName>,
        /// Whether the secret is read through `/aws/reference/secretsmanager/`.
        through_ssm: bool,
    },
    /// Something that is certainly not a secret that this tool can rotate. The text completes the
    /// sentence "the reference is ...".
    Other(&'static str),
    /// Text in an unknown form. It might refer to any secret, so a search for readers reports it.
    Unrecognized,
}

/// The version of a secret that a reference selects. With neither field, it is the current one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionSelector {
    /// A Secrets Manager staging label.
    pub stage: Option<String>,
    /// A Secrets Manager version ID, or an SSM version or label.
    pub version: Option<String>,
}

/// How a reference identifies its secret.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Name,
    Arn,
}

impl Reference {
    /// Parses a `valueFrom`. Text that is not an ARN is the name of an SSM parameter.
    pub fn parse(text: &str, account: &Account) -> Self {
        let text = text.trim();
        let is_unspecified = |part: &str| part.is_empty() || part == "*";
        let parts: Vec<_> = text.splitn(6, ':').collect();
        match parts[..] {
            ["arn", _, "s3", ..] => Self::Other("not a secret"),
            ["arn", _, _, region, id, _] if is_unspecified(region) || is_unspecified(id) => {
                Self::Unrecognized
            }
            ["arn", _, "ssm" | "secretsmanager", region, ..] if region != account.region => {
                Self::Other("in another region")
            }
            ["arn", _, "ssm" | "secretsmanager", _, id, _] if id != account.id => {
                Self::Other("in another account")
            }
            // Templates often join "parameter/" and "/a/b". That still means /a/b.
            ["arn", _, "ssm", _, _, resource]
                if let Some(path) = resource.strip_prefix("parameter/") =>
            {
                Self::in_ssm(&format!("/{}", path.trim_start_matches('/')), Form::Arn, account)
            }
            ["arn", _, "secretsmanager", _, _, resource]
                if let Some(rest) = resource.strip_prefix("secret:") =>
            {
                Self::in_secrets_manager(rest, Form::Arn)
            }
            ["arn", ..] => Self::Unrecognized,
            _ => {
                if text.starts_with("file://") {
                    Self::Other("a file on the instance")
                } else {
                    Self::in_ssm(text, Form::Name, account)
                }
            }
        }
    }

    /// Parses a reference in which text that is not an ARN is a Secrets Manager name, as it is in
    /// `repositoryCredentials`.
    pub fn parse_secrets_manager_id(text: &str, account: &Account) -> Self {
        if text.trim().starts_with("arn:") {
            Self::parse(text, account)
        } else {
            Self::in_secrets_manager(text.trim(), Form::Name)
        }
    }

    fn in_ssm(text: &str, form: Form, account: &Account) -> Self {
        let path = text.trim_start_matches('/');
        if let Some(secret) = path.strip_prefix(PASS_THROUGH_PATH) {
            return Self::passed_through(secret, form, account);
        }
        if path.starts_with(PUBLIC_PATH) {
            return Self::Other("one of AWS's public parameters");
        }
        let (name, selector) = split_selector(text);
        let Ok(name) = SecretName::parse(name) else { return Self::Unrecognized };
        Self::Secret {
            name,
            by_arn: form == Form::Arn,
            selector: selector.into(),
            alias: None,
            through_ssm: false,
        }
    }

    /// Parses the text after the pass-through path: a name or an ARN, and optionally `:STAGE`.
    fn passed_through(secret: &str, outer_form: Form, account: &Account) -> Self {
        let mut reference = Self::parse_secrets_manager_id(secret, account);
        if let Self::Secret { by_arn, selector, through_ssm, .. } = &mut reference {
            *by_arn |= outer_form == Form::Arn;
            *through_ssm = true;
            if !selector.is_empty() {
                // A Secrets Manager selector starts with a JSON key, which this form cannot have.
                selector.insert(0, ':');
            }
        }
        reference
    }

    fn in_secrets_manager(text: &str, form: Form) -> Self {
        let (full_name, selector) = split_selector(text);
        let without_suffix = match form {
            Form::Arn => strip_arn_suffix(full_name),
            Form::Name => None,
        };
        let alias = without_suffix.and_then(|_| SecretName::in_secrets_manager(full_name).ok());
        match SecretName::in_secrets_manager(without_suffix.unwrap_or(full_name)) {
            Ok(name) => Self::Secret {
                name,
                by_arn: form == Form::Arn,
                selector: selector.into(),
                alias,
                through_ssm: false,
            },
            Err(_) if full_name.contains('!') => {
                Self::Other("a secret that another AWS service manages")
            }
            Err(_) => Self::Unrecognized,
        }
    }

    /// Returns the name of the secret, if it is in this account and region.
    pub fn name(&self) -> Option<&SecretName> {
        match self {
            Self::Secret { name, .. } => Some(name),
            Self::Other(_) | Self::Unrecognized => None,
        }
    }

    /// Returns the other secret that this could refer to, if it may be a partial ARN.
    pub fn alias(&self) -> Option<&SecretName> {
        match self {
            Self::Secret { alias, .. } => alias.as_ref(),
            Self::Other(_) | Self::Unrecognized => None,
        }
    }

    /// Returns the colon-separated part of the selector at `index`, unless it is empty.
    fn selector_part(&self, index: usize) -> Option<&str> {
        let Self::Secret { selector, .. } = self else { return None };
        selector.split(':').nth(index + 1).filter(|part| !part.is_empty())
    }

    /// Returns the key of a JSON secret that this reads. SSM references never have one.
    pub fn json_key(&self) -> Option<&str> {
        if self.name()?.is_in_ssm() { None } else { self.selector_part(0) }
    }

    /// Returns the version that this selects, or `None` if it reads the current value.
    pub fn pinned_version(&self) -> Option<VersionSelector> {
        let selector = if self.name()?.is_in_ssm() {
            VersionSelector { stage: None, version: self.selector_part(0).map(String::from) }
        } else {
            let stage = self.selector_part(1).filter(|stage| *stage != "AWSCURRENT");
            let version = self.selector_part(2);
            VersionSelector { stage: stage.map(String::from), version: version.map(String::from) }
        };
        if selector.stage.is_none() && selector.version.is_none() { None } else { Some(selector) }
    }

    /// Returns the reason why this cannot be rotated, if there is one. The text completes the
    /// sentence "the reference is ...".
    pub fn unsupported_reason(&self) -> Option<&'static str> {
        match self {
            Self::Secret { through_ssm: true, .. } => {
                Some("read through /aws/reference/secretsmanager/, which cannot be rewritten")
            }
            // Versions can be copied in Secrets Manager, but not in SSM.
            Self::Secret { name, .. } if name.is_in_ssm() && self.pinned_version().is_some() => {
                Some("pinned to a version or label")
            }
            Self::Secret { .. } => None,
            Self::Other(description) => Some(description),
            Self::Unrecognized => Some("not in a recognized format"),
        }
    }

    /// Returns the text of a reference to `new`, in the same form as this one where possible.
    pub fn format_for(&self, new: &SecretName, account: &Account) -> String {
        match self {
            Self::Secret { name, by_arn, selector, .. } if name.backend() == new.backend() => {
                let secret = if *by_arn { new.arn(account) } else { new.without_prefix().into() };
                let selector = if new.is_in_ssm() { "" } else { selector };
                format!("{secret}{selector}")
            }
            Self::Secret { by_arn: true, .. } => new.arn(account),
            Self::Secret { by_arn: false, .. } | Self::Other(_) | Self::Unrecognized => {
                new.default_reference(account)
            }
        }
    }
}

/// Splits `text` into the name and the selector, which starts at the first colon.
fn split_selector(text: &str) -> (&str, &str) {
    text.split_at(text.find(':').unwrap_or(text.len()))
}

/// Removes the ending of `name` if it looks like the random suffix of a Secrets Manager ARN.
fn strip_arn_suffix(name: &str) -> Option<&str> {
    let (stem, suffix) = name.rsplit_once('-')?;
    let is_suffix = suffix == SecretName::ANY_SUFFIX
        || (suffix.len() == 6 && suffix.chars().all(|c| c.is_ascii_alphanumeric()));
    is_suffix.then_some(stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARN: &str = "arn:aws:ssm:eu-west-1:123456789012:parameter";

    fn parse(text: &str) -> Reference {
        Reference::parse(text, &Account::example())
    }

    #[test]
    fn every_form_of_reference_to_a_parameter_gives_the_same_name() {
        let foo = SecretName::parse("foo").unwrap();
        let arns = ["/foo", "//foo", "/foo:2", "/foo:live"].map(|tail| format!("{ARN}{tail}"));
        for text in arns.iter().map(String::as_str).chain(["foo", "/foo", " foo "]) {
            assert_eq!(parse(text).name(), Some(&foo), "{text}");
        }
    }

    #[test]
    fn selectors_are_kept_in_secrets_manager_and_dropped_in_ssm() {
        const SECRET: &str = "arn:aws:secretsmanager:eu-west-1:123456789012:secret";
        let [old, new, parameter] = ["secretsmanager:a/db", "secretsmanager:b", "/b"]
            .map(|name| SecretName::parse(name).unwrap());
        for (tail, key, pinned) in [
            ("", None, false),
            (":user::", Some("user"), false),
            ("::AWSCURRENT:", None, false),
            (":k:BLUE:", Some("k"), true),
            (":::id", None, true),
        ] {
            for suffix in ["", "-AbC123"] {
                let reference = parse(&format!("{SECRET}:a/db{suffix}{tail}"));
                assert_eq!(reference.name(), Some(&old));
                assert_eq!(reference.json_key(), key);
                assert_eq!(reference.pinned_version().is_some(), pinned);
                assert_eq!(
                    reference.format_for(&new, &Account::example()),
                    format!("{SECRET}:b-??????{tail}")
                );
                assert_eq!(
                    reference.format_for(&parameter, &Account::example()),
                    format!("{ARN}/b")
                );
            }
        }
    }

    #[test]
    fn references_outside_this_account_and_region_are_classified() {
        for (text, description) in [
            ("arn:aws:ssm:us-east-1:123456789012:parameter/foo", "in another region"),
            ("arn:aws:ssm:eu-west-1:999999999999:parameter/foo", "in another account"),
            ("arn:aws:secretsmanager:us-east-1:123456789012:secret:foo", "in another region"),
            ("arn:aws:s3:::bucket/foo", "not a secret"),
            ("/aws/service/ecs/optimized-ami", "one of AWS's public parameters"),
            ("/aws/reference/secretsmanager/rds!db-1", "a secret that another AWS service manages"),
        ] {
            assert_eq!(parse(text), Reference::Other(description), "{text}");
        }
    }

    #[test]
    fn the_pass_through_path_reads_the_secret() {
        let secret = SecretName::parse("secretsmanager:a/db").unwrap();
        for text in [
            "/aws/reference/secretsmanager/a/db",
            "/aws/reference/secretsmanager/a/db:AWSPREVIOUS",
            "/aws/reference/secretsmanager/\
             arn:aws:secretsmanager:eu-west-1:123456789012:secret:a/db-AbC123",
            &format!("{ARN}/aws/reference/secretsmanager/a/db"),
        ] {
            let reference = parse(text);
            assert_eq!(reference.name(), Some(&secret), "{text}");
            assert_eq!(reference.json_key(), None, "{text}");
            assert_eq!(
                reference.pinned_version().is_some(),
                text.ends_with("AWSPREVIOUS"),
                "{text}"
            );
        }
    }

    #[test]
    fn text_in_an_unknown_form_is_unrecognized() {
        for text in [
            "",
            "a/b",
            "${db}",
            "arn:aws:ssm",
            "arn:aws:ssm:::parameter/foo",
            "/aws/reference/other/foo",
        ] {
            assert_eq!(parse(text), Reference::Unrecognized, "{text}");
        }
    }
}
