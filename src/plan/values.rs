//! Secret values that the operator types.

use std::collections::BTreeMap;

use crate::domain::{SecretValue, Tier};

/// Typed values, by variable.
pub type EnteredValues = BTreeMap<String, SecretValue>;

/// A value that the operator has to type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequiredValue {
    pub variable: String,
    pub tier: Tier,
}
