//! Finds the new secret that takes the place of each one that a plan drops.
//!
//! Three things can link two secrets: one resource has both, they have the same value, or their
//! names end with the same segment. A wrong pair would give a variable another variable's value, so
//! two secrets are paired only if all the links that exist agree.

use std::collections::{BTreeMap, BTreeSet};

use super::error::IacError;
use crate::domain::iac::{Address, IacPlan, PairedBy, Pairing, SecretKind, SecretState};
use crate::domain::{Rename, SecretName, SecretValue};

/// A secret that a plan drops or adds.
struct Side<'a> {
    name: &'a SecretName,
    address: &'a Address,
    value: Option<&'a SecretValue>,
}

/// The result of pairing.
#[derive(Default)]
pub struct Pairs {
    pub paired: Vec<Pairing>,
    /// Each dropped secret that has no pair, with the new secrets that could be meant.
    pub unpaired: BTreeMap<SecretName, Vec<SecretName>>,
}

/// Pairs the secrets of `plan`. The operator's `rules` come first.
pub fn pair_secrets(plan: &IacPlan, rules: &[Rename]) -> Pairs {
    let (dropped, mut added) = dropped_and_added(plan);
    let mut pairs = Pairs::default();
    let mut uncertain = Vec::new();
    for old in &dropped {
        if let Some(Ok(name)) = Rename::apply(rules, old.name) {
            let new = added.iter().find(|new| *new.name == name);
            pairs.paired.push(pairing(old, &name, new, PairedBy::Operator));
        } else if let Some(new) = added.iter().find(|new| is_certain(old, new, &added)) {
            pairs.paired.push(pairing(old, new.name, Some(new), PairedBy::Resource));
        } else {
            uncertain.push(old);
        }
    }
    added.retain(|new| pairs.paired.iter().all(|pair| pair.new != *new.name));

    let guesses: Vec<_> = uncertain.iter().map(|old| Guess::new(old, &added)).collect();
    let mut unsure = Vec::new();
    for (old, guess) in uncertain.into_iter().zip(&guesses) {
        let is_only_claim = |new: &Side| guesses.iter().filter(|it| it.allows(new)).count() == 1;
        match (&guess.agreed[..], guess.paired_by) {
            ([new], Some(paired_by)) if is_only_claim(new) => {
                pairs.paired.push(pairing(old, new.name, Some(new), paired_by));
            }
            _ => unsure.push((old, guess)),
        }
    }
    let taken: BTreeSet<_> = pairs.paired.iter().map(|pair| &pair.new).collect();
    for (old, guess) in unsure {
        let is_linked = |new: &&Side| guess.linked.is_empty() || guess.linked.contains(new.name);
        let is_free = |name: &&SecretName| !taken.contains(name);
        let candidates = added.iter().filter(is_linked).map(|new| new.name).filter(is_free);
        pairs.unpaired.insert(old.name.clone(), candidates.cloned().collect());
    }
    pairs
}

impl Pairs {
    /// Fails if the operator has paired a secret with a name that `plan` is known not to declare.
    pub fn check_declared(&self, plan: &IacPlan) -> Result<(), IacError> {
        let mut created = plan.secrets_without_versions().filter_map(|change| change.created());
        let may_hide_a_name = created.any(|state| state.name.is_none());
        match self.paired.iter().find(|pair| !may_hide_a_name && !plan.declares(&pair.new)) {
            Some(Pairing { old, new, .. }) => {
                Err(IacError::NotDeclared { old: old.clone(), new: new.clone() })
            }
            None => Ok(()),
        }
    }
}

/// Returns the secrets that leave the code and those that enter it. A name that only moves to
/// another resource is in neither list.
fn dropped_and_added(plan: &IacPlan) -> (Vec<Side<'_>>, Vec<Side<'_>>) {
    let mut dropped = Vec::new();
    let mut added = Vec::new();
    for change in plan.secrets_without_versions() {
        let old_versions = plan.secrets.iter().filter_map(|other| other.before.as_ref());
        dropped.extend(Side::new(change.dropped(), &change.state_address, old_versions));
        let new = change.created().or(change.after.as_ref().filter(|_| change.is_import));
        let new_versions = plan.secrets.iter().filter_map(|other| other.after.as_ref());
        added.extend(Side::new(new, &change.address, new_versions));
    }
    let dropped_names: BTreeSet<_> = dropped.iter().map(|old| old.name).collect();
    dropped.retain(|old| !plan.declares(old.name));
    added.retain(|new| !dropped_names.contains(new.name));
    (dropped, added)
}

impl<'a> Side<'a> {
    /// Describes `secret`, if it has a name. In Secrets Manager, its value is in one of `others`.
    fn new(
        secret: Option<&'a SecretState>,
        address: &'a Address,
        mut others: impl Iterator<Item = &'a SecretState>,
    ) -> Option<Self> {
        let secret = secret?;
        let with_value = match secret.kind {
            SecretKind::Parameter | SecretKind::Version => Some(secret),
            SecretKind::Secret => {
                others.find(|other| other.kind == SecretKind::Version && other.name == secret.name)
            }
        };
        let value = with_value.and_then(|state| state.value.as_ref());
        Some(Self { name: secret.name.as_ref()?, address, value })
    }

    fn is_linked_to(&self, other: &Self, link: PairedBy) -> bool {
        let last_segment = |name: &'a SecretName| name.without_prefix().rsplit('/').next();
        match link {
            PairedBy::Resource => self.address == other.address,
            PairedBy::Value => self.value.is_some() && self.value == other.value,
            PairedBy::LastSegment => last_segment(self.name) == last_segment(other.name),
            PairedBy::Operator => false,
        }
    }
}

/// Returns whether one resource has both secrets, and a second link confirms the pair. The resource
/// alone is not enough, because `count` gives its instances to other secrets if a list is reordered.
fn is_certain(old: &Side, new: &Side, added: &[Side]) -> bool {
    let value_is_elsewhere = || added.iter().any(|other| old.is_linked_to(other, PairedBy::Value));
    old.is_linked_to(new, PairedBy::Resource)
        && (old.is_linked_to(new, PairedBy::Value)
            || (old.is_linked_to(new, PairedBy::LastSegment) && !value_is_elsewhere()))
}

/// What the links of one dropped secret point to.
struct Guess<'a> {
    /// The new secrets that it has any link to.
    linked: BTreeSet<&'a SecretName>,
    /// Those that all of its kinds of link point to.
    agreed: Vec<&'a Side<'a>>,
    /// The last kind of link that narrowed the choice, if it has any link.
    paired_by: Option<PairedBy>,
}

impl<'a> Guess<'a> {
    fn new(old: &Side<'a>, added: &'a [Side<'a>]) -> Self {
        let mut guess = Self { linked: BTreeSet::new(), agreed: Vec::new(), paired_by: None };
        for link in [PairedBy::Resource, PairedBy::Value, PairedBy::LastSegment] {
            let matching: Vec<_> = added.iter().filter(|new| old.is_linked_to(new, link)).collect();
            if matching.is_empty() {
                continue;
            }
            guess.linked.extend(matching.iter().map(|new| new.name));
            if guess.paired_by.is_none() {
                guess.agreed = matching;
                guess.paired_by = Some(link);
            } else if guess.agreed.iter().any(|new| !old.is_linked_to(new, link)) {
                guess.agreed.retain(|new| old.is_linked_to(new, link));
                guess.paired_by = Some(link);
            }
        }
        guess
    }

    /// Returns whether `new` may be the pair. If the links disagree, any of them may be right.
    fn allows(&self, new: &Side) -> bool {
        if self.agreed.is_empty() {
            return self.linked.contains(new.name);
        }
        self.agreed.iter().any(|agreed| agreed.name == new.name)
    }
}

fn pairing(old: &Side, name: &SecretName, new: Option<&Side>, paired_by: PairedBy) -> Pairing {
    let values = old.value.zip(new.and_then(|new| new.value));
    Pairing {
        old: old.name.clone(),
        new: name.clone(),
        old_address: old.address.clone(),
        new_address: new.map(|new| new.address.clone()),
        paired_by,
        has_other_value: values.is_some_and(|(old, new)| old != new),
    }
}
