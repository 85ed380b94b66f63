//! Finds the new secret that takes the place of each one that a plan drops.
//!
//! If the plan shows the new containers, the variables say which that is. Otherwise three things
//! can link two secrets: one resource has both, they have the same value, or their names end with
//! the same segment. A wrong pair would give a secret another secret's value, so two secrets are
//! paired only if all the links that exist agree.

use std::collections::{BTreeMap, BTreeSet};

use super::error::IacError;
use crate::domain::iac::{Change, IacPlan, PairedBy, Pairing, SecretKind, SecretState};
use crate::domain::{Account, Rename, SecretName, SecretValue, normalize_variable_name};

/// A secret that a plan drops or adds.
struct Side<'a> {
    name: &'a SecretName,
    change: &'a Change<SecretState>,
    value: Option<&'a SecretValue>,
    /// The end of the name, in a form that ignores case and punctuation.
    last_segment: String,
}

/// For each secret that loses a variable, what those variables reference instead. `None` stands
/// for a variable that is removed.
type Successors = BTreeMap<SecretName, BTreeSet<Option<SecretName>>>;

/// The result of pairing.
pub struct Pairs {
    pub paired: Vec<Pairing>,
    /// Each dropped secret that has no pair, with the new secrets that could be meant.
    pub unpaired: BTreeMap<SecretName, Vec<SecretName>>,
}

/// Pairs the secrets of `plan`, which is for `account`. The operator's `rules` come first.
pub fn pair_secrets(plan: &IacPlan, account: &Account, rules: &[Rename]) -> Pairs {
    let (dropped, mut added) = dropped_and_added(plan);
    let successors = find_successors(plan, account);
    let mut paired = Vec::new();
    let mut uncertain = Vec::new();
    for old in &dropped {
        if let Some(Ok(name)) = Rename::apply(rules, old.name) {
            let new = added.iter().find(|new| *new.name == name);
            paired.push(pairing(old, &name, new, PairedBy::Operator));
        } else if let Some(new) = added.iter().find(|new| is_certain(old, new, &added, &successors))
        {
            paired.push(pairing(old, new.name, Some(new), PairedBy::Resource));
        } else {
            uncertain.push(old);
        }
    }
    added.retain(|new| paired.iter().all(|pair| pair.new != *new.name));

    let guesses: Vec<_> =
        uncertain.iter().map(|old| Guess::new(old, &dropped, &added, &successors)).collect();
    let mut unsure = Vec::new();
    for (old, guess) in uncertain.into_iter().zip(&guesses) {
        let is_only_claim = |new: &Side| guesses.iter().filter(|it| it.allows(new)).count() == 1;
        match (&guess.agreed[..], guess.paired_by) {
            ([new], Some(paired_by)) if is_only_claim(new) => {
                paired.push(pairing(old, new.name, Some(new), paired_by));
            }
            _ => unsure.push((old, guess)),
        }
    }
    let taken: BTreeSet<_> = paired.iter().map(|pair| &pair.new).collect();
    let mut unpaired = BTreeMap::new();
    for (old, guess) in unsure {
        let is_linked = |name: &&SecretName| guess.linked.is_empty() || guess.linked.contains(name);
        let free = added.iter().map(|new| new.name).filter(|name| !taken.contains(name));
        unpaired.insert(old.name.clone(), free.filter(is_linked).cloned().collect());
    }
    Pairs { paired, unpaired }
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
        dropped.extend(Side::new(change.dropped(), change, old_versions));
        let new = change.created().or(change.after.as_ref().filter(|_| change.is_import));
        let new_versions = plan.secrets.iter().filter_map(|other| other.after.as_ref());
        added.extend(Side::new(new, change, new_versions));
    }
    let dropped_names: BTreeSet<_> = dropped.iter().map(|old| old.name).collect();
    dropped.retain(|old| !plan.declares(old.name));
    added.retain(|new| !dropped_names.contains(new.name));
    (dropped, added)
}

/// Compares the variables of each task definition whose old and new containers the plan shows.
fn find_successors(plan: &IacPlan, account: &Account) -> Successors {
    let mut successors = Successors::new();
    for change in &plan.revisions {
        let [before, after] = [&change.before, &change.after]
            .map(|state| Some(state.as_ref()?.containers.as_ref()?.usages(account)));
        let Some((before, after)) = before.zip(after) else { continue };
        for old in before.iter().filter(|usage| usage.variable.is_some()) {
            let Some(name) = old.reference.name() else { continue };
            let mut same_variable = after.iter().filter(|new| new.variable == old.variable);
            let in_same_container =
                same_variable.clone().find(|new| new.container == old.container);
            let successor = in_same_container.or(same_variable.next());
            let successor = successor.and_then(|new| new.reference.name());
            if successor != Some(name) {
                successors.entry(name.clone()).or_default().insert(successor.cloned());
            }
        }
    }
    successors
}

impl<'a> Side<'a> {
    /// Describes `secret`, if it has a name. In Secrets Manager, its value is in one of `others`.
    fn new(
        secret: Option<&'a SecretState>,
        change: &'a Change<SecretState>,
        mut others: impl Iterator<Item = &'a SecretState>,
    ) -> Option<Self> {
        let secret = secret?;
        let name = secret.name.as_ref()?;
        let with_value = match secret.kind {
            SecretKind::Parameter | SecretKind::Version => Some(secret),
            SecretKind::Secret => {
                others.find(|other| other.kind == SecretKind::Version && other.name == secret.name)
            }
        };
        let value = with_value.and_then(|state| state.value.as_ref());
        let last_segment = normalize_variable_name(name.without_prefix().rsplit('/').next()?);
        Some(Self { name, change, value, last_segment })
    }

    fn is_linked_to(&self, new: &Self, link: PairedBy, successors: &Successors) -> bool {
        match link {
            PairedBy::Variable => {
                successors.get(self.name).into_iter().flatten().flatten().any(|it| it == new.name)
            }
            PairedBy::Resource => self.change.address == new.change.address,
            PairedBy::Value => self.value.is_some() && self.value == new.value,
            PairedBy::LastSegment => self.last_segment == new.last_segment,
            PairedBy::Operator => false,
        }
    }

    /// Returns whether `count` numbers this resource and another of `all`. If a list is reordered,
    /// such a resource gets another secret, so it is no evidence on its own.
    fn is_in_a_list(&self, all: &[Self]) -> bool {
        let list = self.change.address.without_indexes();
        list != self.change.address.as_str()
            && all.iter().any(|other| {
                other.change.address != self.change.address
                    && other.change.address.without_indexes() == list
            })
    }
}

/// Returns whether one resource has both secrets, and a second link confirms the pair.
fn is_certain(old: &Side, new: &Side, added: &[Side], successors: &Successors) -> bool {
    let has = |link| old.is_linked_to(new, link, successors);
    let value_is_elsewhere =
        || added.iter().any(|other| old.is_linked_to(other, PairedBy::Value, successors));
    has(PairedBy::Resource)
        && (has(PairedBy::Variable) || !successors.contains_key(old.name))
        && (has(PairedBy::Value) || (has(PairedBy::LastSegment) && !value_is_elsewhere()))
}

/// What the links of one dropped secret point to.
#[derive(Default)]
struct Guess<'a> {
    /// The new secrets that it has any link to.
    linked: BTreeSet<&'a SecretName>,
    /// Those that all of its kinds of link point to.
    agreed: Vec<&'a Side<'a>>,
    /// The last kind of link that narrowed the choice, or `None` if the links prove nothing.
    paired_by: Option<PairedBy>,
}

impl<'a> Guess<'a> {
    fn new(
        old: &Side<'a>,
        dropped: &[Side<'a>],
        added: &'a [Side<'a>],
        successors: &Successors,
    ) -> Self {
        let is_shown = successors.contains_key(old.name);
        let links: &[_] = if is_shown {
            &[PairedBy::Variable, PairedBy::Value]
        } else {
            &[PairedBy::Resource, PairedBy::Value, PairedBy::LastSegment]
        };
        let mut guess = Self::default();
        let mut found = Vec::new();
        for &link in links {
            let is_linked = |new: &&Side<'a>| old.is_linked_to(new, link, successors);
            let matching: Vec<_> = added.iter().filter(is_linked).collect();
            if matching.is_empty() {
                continue;
            }
            guess.linked.extend(matching.iter().map(|new| new.name));
            if found.is_empty() {
                guess.agreed = matching;
                guess.paired_by = Some(link);
            } else if !guess.agreed.iter().all(is_linked) {
                guess.agreed.retain(is_linked);
                guess.paired_by = Some(link);
            }
            found.push(link);
        }
        let loses_its_variables = is_shown && !found.contains(&PairedBy::Variable);
        if loses_its_variables || (found == [PairedBy::Resource] && old.is_in_a_list(dropped)) {
            return Self::default();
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
        old_address: old.change.state_address.clone(),
        new_address: new.map(|new| new.change.address.clone()),
        paired_by,
        has_other_value: values.is_some_and(|(old, new)| old != new),
    }
}
