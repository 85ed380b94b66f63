//! The rules that rename one secret, or every secret under a path.

use serde::{Deserialize, Serialize};

use super::{ErrorKind, NameError, Problem, SecretName};

/// A rule that gives secrets new names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rename {
    /// Renames one secret.
    One { old: SecretName, new: SecretName },
    /// Renames every secret under a path. Both paths are in the form that [`parse_path`] returns.
    Path { old: String, new: String },
}

impl Rename {
    /// Parses the two sides of a rule. If both end with `/`, the rule renames a path.
    pub fn parse(old: &str, new: &str) -> Result<Self, RenameError> {
        let old = old.trim();
        let new = new.trim();
        if old.ends_with('/') != new.ends_with('/') {
            return Err(RenameError::PathAndName { old: old.into(), new: new.into() });
        }
        if old.ends_with('/') {
            Ok(Self::Path { old: parse_path(old)?, new: parse_path(new)? })
        } else {
            Ok(Self::One { old: SecretName::parse(old)?, new: SecretName::parse(new)? })
        }
    }

    /// Returns the old name or path.
    pub fn old_side(&self) -> &str {
        match self {
            Self::One { old, .. } => old.as_str(),
            Self::Path { old, .. } => old,
        }
    }

    /// Returns the new name or path.
    pub fn new_side(&self) -> &str {
        match self {
            Self::One { new, .. } => new.as_str(),
            Self::Path { new, .. } => new,
        }
    }

    /// Returns how specifically this rule matches `name`, or `None` if it does not match. An exact
    /// name scores higher than any path, and a longer path scores higher than a shorter one.
    pub fn specificity(&self, name: &SecretName) -> Option<usize> {
        match self {
            Self::One { old, .. } => (old == name).then_some(usize::MAX),
            Self::Path { old, new } => {
                let path = name.path();
                // If the new path is inside the old one, a secret must not be moved a second time.
                let is_already_moved = new.len() > old.len() && path.starts_with(new);
                if path.starts_with(old) && !is_already_moved { Some(old.len()) } else { None }
            }
        }
    }

    /// Returns whether `name` could be the result of this rule.
    pub fn could_produce(&self, name: &SecretName) -> bool {
        match self {
            Self::One { new, .. } => new == name,
            Self::Path { new, .. } => name.path().starts_with(new),
        }
    }

    /// Returns the new name that the most specific of `rules` gives to `name`, or `None` if no rule
    /// matches.
    pub fn apply(rules: &[Self], name: &SecretName) -> Option<Result<SecretName, NameError>> {
        let matching = rules.iter().filter_map(|rule| Some((rule.specificity(name)?, rule)));
        let (_, rule) = matching.max_by_key(|(specificity, _)| *specificity)?;
        Some(match rule {
            Self::One { new, .. } => Ok(new.clone()),
            Self::Path { old, new } => SecretName::parse(&name.path().replacen(old, new, 1)),
        })
    }
}

/// Validates a path, and returns it with a trailing `/`. An SSM path also gets a leading `/`.
pub fn parse_path(path: &str) -> Result<String, NameError> {
    if path == "/" {
        return Ok(path.into());
    }
    let name = SecretName::parse(path.strip_suffix('/').unwrap_or(path))?;
    Ok(format!("{}/", name.path()))
}

/// An invalid [`Rename`] rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenameError {
    /// One side is a path, and the other is a name.
    #[error("only one of {old} and {new} ends with /")]
    PathAndName { old: String, new: String },
    /// One side is not a valid name or path.
    #[error(transparent)]
    InvalidName(#[from] NameError),
}

impl From<RenameError> for Problem {
    fn from(error: RenameError) -> Self {
        match error {
            RenameError::InvalidName(error) => error.into(),
            RenameError::PathAndName { .. } => ErrorKind::Input
                .problem(error.to_string())
                .next("End both with / to rename a path, or neither to rename one secret.")
                .with_source(error),
        }
    }
}
