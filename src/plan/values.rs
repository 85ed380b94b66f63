//! The new secret values that a rotation needs from the operator.

use std::collections::BTreeMap;

use crate::domain::{Metadata, Plan, SecretChange, SecretValue, Tier};

/// New values that were typed or read from a source, by variable.
pub type EnteredValues = BTreeMap<String, SecretValue>;

/// A value that the operator has to type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequiredValue {
    /// The variable that gets the value.
    pub variable: String,
    /// The largest tier that the value may use, which limits its length.
    pub tier: Tier,
}

impl RequiredValue {
    /// Describes the value that `change` needs, if its new secret will have `metadata`.
    pub fn new(change: &SecretChange, metadata: &Metadata, plan: &Plan) -> Self {
        let may_upgrade = plan.allow_advanced && metadata.tier == Tier::Standard;
        let tier = if may_upgrade { Tier::Advanced } else { metadata.tier };
        Self { variable: change.label(), tier }
    }
}
