//! The identifier of a resource in infrastructure code.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde::{Deserialize, Serialize};

use crate::domain::text::is_unprintable;

const URN_PREFIX: &str = "urn:pulumi:";

/// Matches the key of a resource or a module: `[0]` or `["name"]`.
static INSTANCE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\[(\d+|"([^"\\]|\\.)*")\]"#).expect("the pattern is a valid regex")
});

/// A Terraform resource address or a Pulumi URN.
///
/// HCL has no way to quote an address, so it is validated instead, also when a journal is read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address(String);

/// Text that is neither a resource address nor a URN. The error does not contain the text.
#[derive(Debug, thiserror::Error)]
#[error("it is not a Terraform resource address or a Pulumi URN")]
pub struct InvalidAddress;

impl Address {
    /// Returns the address or the URN.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the address as HCL, or `None` if this is a URN.
    pub fn as_hcl(&self) -> Option<&str> {
        (!self.0.starts_with(URN_PREFIX)).then_some(&self.0)
    }

    /// Returns the address without the numbers that `count` gives to resources and modules.
    pub fn without_indexes(&self) -> Cow<'_, str> {
        INSTANCE_KEY.replace_all(&self.0, |key: &Captures| {
            if key[1].starts_with('"') { key[0].to_owned() } else { String::new() }
        })
    }

    /// Returns the name that the program gives to a Pulumi resource, or a whole Terraform address.
    pub fn short(&self) -> &str {
        self.as_hcl().or(self.0.splitn(4, "::").nth(3)).unwrap_or(&self.0)
    }
}

impl TryFrom<String> for Address {
    type Error = InvalidAddress;

    fn try_from(text: String) -> Result<Self, InvalidAddress> {
        let is_valid = !text.chars().any(is_unprintable)
            && (text.starts_with(URN_PREFIX) || is_resource_address(&text));
        if is_valid { Ok(Self(text)) } else { Err(InvalidAddress) }
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn is_resource_address(text: &str) -> bool {
    let is_identifier = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    // Terraform escapes the start of a template in a key by doubling its first character.
    let has_template = ["$", "%"].iter().any(|sign| {
        text.matches(&format!("{sign}{{")).count()
            > text.matches(&format!("{sign}{sign}{{")).count()
    });
    let without_keys = INSTANCE_KEY.replace_all(text, "");
    !has_template && without_keys.contains('.') && without_keys.split('.').all(is_identifier)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_addresses_that_terraform_prints_are_valid() {
        for text in [
            "aws_ssm_parameter.db",
            "module.api[0].module.größe.aws_ssm_parameter.this[12]",
            r#"module.a["x.y"].aws_ssm_parameter.this["it's $${a} %%{b} \"]\\"]"#,
        ] {
            assert_eq!(Address::try_from(text.to_owned()).unwrap().as_hcl(), Some(text));
        }
    }

    #[test]
    fn text_that_would_be_more_than_an_address_in_hcl_is_refused() {
        for text in [
            "",
            "aws_ssm_parameter",
            "a.b\n}\nresource \"x\" \"y\" {",
            "a.b } resource",
            r#"a.b["${file("/etc/passwd")}"]"#,
            r#"a.b["${var.x}"]"#,
            r#"a.b["%{if true}"]"#,
            r#"a.b["x"] # "]"#,
            "a.b[var.key]",
            "urn:pulumi:\u{1b}[2J",
        ] {
            assert!(Address::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_urn_is_never_hcl() {
        let urn = Address::try_from("urn:pulumi:prod::shop::aws:x::} {".to_owned()).unwrap();
        assert_eq!(urn.as_hcl(), None);
    }
}
