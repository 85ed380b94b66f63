//! What the text in a `valueFrom` points at.

use serde::{Deserialize, Serialize};

use super::{Account, SecretName};

/// Parameter Store reads a name under this path from Secrets Manager.
const PASS_THROUGH: &str = "aws/reference/secretsmanager/";
/// The path of the parameters that AWS publishes to every account.
const PUBLIC: &str = "aws/service/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// A parameter or a secret of this account and region.
    Parameter {
        name: SecretName,
        by_arn: bool,
        /// What follows the name: `:version` or `:label` in SSM, `:key:stage:version` in Secrets Manager.
        selector: String,
        /// The name if its ARN is a partial one, whose end only looks like a suffix.
        alias: Option<SecretName>,
        /// It is a secret that is read through `/aws/reference/secretsmanager/`.
        through_ssm: bool,
    },
    /// Something that is known to be none of the secrets that this tool can rotate, and what it is.
    Other(&'static str),
    /// Text in no known form. It might read any secret, so a search for readers reports it.
    Unrecognized,
}

/// The version of a secret that a reference selects. With neither, it is the current one.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionSelector {
    pub stage: Option<String>,
    pub version: Option<String>,
}

impl Reference {
    pub fn parse(text: &str, here: &Account) -> Self {
        let text = text.trim();
        let parts: Vec<_> = text.splitn(6, ':').collect();
        match parts[..] {
            ["arn", _, "s3", ..] => Self::Other("not a parameter"),
            ["arn", _, _, region, id, _]
                if [region, id].iter().any(|it| matches!(*it, "" | "*")) =>
            {
                Self::Unrecognized
            }
            ["arn", _, "ssm" | "secretsmanager", region, ..] if region != here.region => {
                Self::Other("in another region")
            }
            ["arn", _, "ssm" | "secretsmanager", _, id, _] if id != here.id => {
                Self::Other("in another account")
            }
            // Templates often join "parameter/" and "/a/b". That is still meant as /a/b.
            ["arn", _, "ssm", _, _, resource]
                if let Some(path) = resource.strip_prefix("parameter/") =>
            {
                Self::in_ssm(&format!("/{}", path.trim_start_matches('/')), true, here)
            }
            ["arn", _, "secretsmanager", _, _, resource]
                if let Some(rest) = resource.strip_prefix("secret:") =>
            {
                Self::secret(rest, true)
            }
            ["arn", ..] => Self::Unrecognized,
            _ if text.starts_with("file://") => Self::Other("a file on the instance"),
            _ => Self::in_ssm(text, false, here),
        }
    }

    /// There, a bare name is a secret's.
    pub fn of_registry(text: &str, here: &Account) -> Self {
        if text.trim().starts_with("arn:") {
            Self::parse(text, here)
        } else {
            Self::secret(text.trim(), false)
        }
    }

    fn in_ssm(text: &str, by_arn: bool, here: &Account) -> Self {
        let path = text.trim_start_matches('/');
        if let Some(secret) = path.strip_prefix(PASS_THROUGH) {
            return Self::passed_through(secret, by_arn, here);
        }
        if path.starts_with(PUBLIC) {
            return Self::Other("one of AWS's public parameters");
        }
        let (name, selector) = text.split_at(text.find(':').unwrap_or(text.len()));
        match SecretName::parse(name) {
            Ok(name) => Self::Parameter {
                name,
                by_arn,
                selector: selector.into(),
                alias: None,
                through_ssm: false,
            },
            Err(_) => Self::Unrecognized,
        }
    }

    /// `secret` is what follows the pass-through path: a name or an ARN, and perhaps `:STAGE`.
    fn passed_through(secret: &str, in_an_arn: bool, here: &Account) -> Self {
        let mut reference = Self::of_registry(secret, here);
        if let Self::Parameter { by_arn, selector, through_ssm, .. } = &mut reference {
            *by_arn |= in_an_arn;
            *through_ssm = true;
            if !selector.is_empty() {
                // It has no place for a JSON key, which comes first in a secret's own selector.
                selector.insert(0, ':');
            }
        }
        reference
    }

    fn secret(text: &str, by_arn: bool) -> Self {
        let (whole, selector) = text.split_at(text.find(':').unwrap_or(text.len()));
        let is_suffix = |it: &str| {
            it == SecretName::ANY_SUFFIX
                || (it.len() == 6 && it.chars().all(|c| c.is_ascii_alphanumeric()))
        };
        let stem = whole
            .rsplit_once('-')
            .filter(|(_, end)| by_arn && is_suffix(end))
            .map(|(stem, _)| stem);
        let alias = stem.and_then(|_| SecretName::in_secrets_manager(whole).ok());
        match SecretName::in_secrets_manager(stem.unwrap_or(whole)) {
            Ok(name) => Self::Parameter {
                name,
                by_arn,
                selector: selector.into(),
                alias,
                through_ssm: false,
            },
            Err(_) if whole.contains('!') => {
                Self::Other("a secret that another AWS service manages")
            }
            Err(_) => Self::Unrecognized,
        }
    }

    pub fn name(&self) -> Option<&SecretName> {
        match self {
            Self::Parameter { name, .. } => Some(name),
            Self::Other(_) | Self::Unrecognized => None,
        }
    }

    pub fn alias(&self) -> Option<&SecretName> {
        match self {
            Self::Parameter { alias, .. } => alias.as_ref(),
            Self::Other(_) | Self::Unrecognized => None,
        }
    }

    fn selected(&self, index: usize) -> Option<&str> {
        let Self::Parameter { selector, .. } = self else { return None };
        selector.split(':').nth(index + 1).filter(|it| !it.is_empty())
    }

    pub fn json_key(&self) -> Option<&str> {
        self.selected(0).filter(|_| self.name().is_some_and(|it| !it.is_in_ssm()))
    }

    /// `None` if it follows the current value.
    pub fn pin(&self) -> Option<VersionSelector> {
        let (stage, version) = match self.name()?.is_in_ssm() {
            true => (None, self.selected(0)),
            false => (self.selected(1).filter(|it| *it != "AWSCURRENT"), self.selected(2)),
        };
        stage.or(version).map(|_| VersionSelector {
            stage: stage.map(String::from),
            version: version.map(String::from),
        })
    }

    /// Why it cannot be rotated, if it cannot. A secret's versions can be copied, and a parameter's cannot.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self {
            Self::Parameter { through_ssm: true, .. } => {
                Some("read through /aws/reference/secretsmanager/, which cannot be rewritten")
            }
            Self::Parameter { name, .. } => {
                self.pin().filter(|_| name.is_in_ssm()).map(|_| "pinned to a version or label")
            }
            Self::Other(what) => Some(what),
            Self::Unrecognized => Some("in no form that changeover recognizes"),
        }
    }

    /// `new`, written in the form that this reference has.
    pub fn spell(&self, new: &SecretName, here: &Account) -> String {
        match self {
            Self::Parameter { name, by_arn, selector, .. } if name.vault() == new.vault() => {
                format!(
                    "{}{}",
                    if *by_arn { new.arn(here) } else { new.bare().into() },
                    if new.is_in_ssm() { "" } else { selector }
                )
            }
            Self::Parameter { by_arn: true, .. } => new.arn(here),
            _ if new.is_in_ssm() => new.to_string(),
            _ => new.arn(here),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARN: &str = "arn:aws:ssm:eu-west-1:123456789012:parameter";

    fn parse(text: &str) -> Reference {
        Reference::parse(text, &Account::example())
    }

    #[test]
    fn every_spelling_of_a_parameter_names_it() {
        let foo = SecretName::parse("foo").unwrap();
        let arns = ["/foo", "//foo", "/foo:2", "/foo:live"].map(|tail| format!("{ARN}{tail}"));
        for text in arns.iter().map(String::as_str).chain(["foo", "/foo", " foo "]) {
            assert_eq!(parse(text).name(), Some(&foo), "{text}");
        }
    }

    #[test]
    fn a_secret_keeps_its_selectors_and_loses_them_in_ssm() {
        const SECRET: &str = "arn:aws:secretsmanager:eu-west-1:123456789012:secret";
        let [old, new, parameter] = ["secretsmanager:a/db", "secretsmanager:b", "/b"]
            .map(|it| SecretName::parse(it).unwrap());
        for (tail, key, pinned) in [
            ("", None, false),
            (":user::", Some("user"), false),
            ("::AWSCURRENT:", None, false),
            (":k:BLUE:", Some("k"), true),
            (":::id", None, true),
        ] {
            for suffix in ["", "-AbC123"] {
                let reference = parse(&format!("{SECRET}:a/db{suffix}{tail}"));
                assert_eq!(
                    (reference.name(), reference.json_key(), reference.pin().is_some()),
                    (Some(&old), key, pinned)
                );
                assert_eq!(
                    reference.spell(&new, &Account::example()),
                    format!("{SECRET}:b-??????{tail}")
                );
                assert_eq!(reference.spell(&parameter, &Account::example()), format!("{ARN}/b"));
            }
        }
    }

    #[test]
    fn the_same_name_elsewhere_is_another_parameter() {
        for (text, obstacle) in [
            ("arn:aws:ssm:us-east-1:123456789012:parameter/foo", "in another region"),
            ("arn:aws:ssm:eu-west-1:999999999999:parameter/foo", "in another account"),
            ("arn:aws:secretsmanager:us-east-1:123456789012:secret:foo", "in another region"),
            ("arn:aws:s3:::bucket/foo", "not a parameter"),
            ("/aws/service/ecs/optimized-ami", "one of AWS's public parameters"),
            ("/aws/reference/secretsmanager/rds!db-1", "a secret that another AWS service manages"),
        ] {
            assert_eq!(parse(text), Reference::Other(obstacle), "{text}");
        }
    }

    #[test]
    fn the_pass_through_path_reads_the_secret() {
        let secret = SecretName::parse("secretsmanager:a/db").unwrap();
        for text in [
            "/aws/reference/secretsmanager/a/db",
            "/aws/reference/secretsmanager/a/db:AWSPREVIOUS",
            "/aws/reference/secretsmanager/arn:aws:secretsmanager:eu-west-1:123456789012:secret:a/db-AbC123",
            &format!("{ARN}/aws/reference/secretsmanager/a/db"),
        ] {
            let reference = parse(text);
            assert_eq!((reference.name(), reference.json_key()), (Some(&secret), None), "{text}");
            assert_eq!(reference.pin().is_some(), text.ends_with("AWSPREVIOUS"), "{text}");
        }
    }

    #[test]
    fn text_in_no_known_form_is_not_taken_for_another_parameter() {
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
