//! The new secret values that a rotation needs from the operator.

use std::collections::{BTreeMap, BTreeSet};

use crate::database::AdminPrompts;
use crate::domain::text::{count, list, list_all};
use crate::domain::{
    AdminSource, ErrorKind, Metadata, Plan, Problem, Remedy, Rotator, Scope, SecretChange,
    SecretValue, ServiceFilter, Tier, ValueOrigin, Workload, normalize_variable_name,
};

/// New values that were typed or read from a source, by variable.
pub type EnteredValues = BTreeMap<String, SecretValue>;

/// A value that the operator has to type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequiredValue {
    /// The variable that gets the value, or the prompt for a part of an administrator's login.
    pub variable: String,
    /// Whether it is a part of an administrator's login, which is never stored.
    pub is_admin_login: bool,
    /// The largest tier that the value may use, which limits its length.
    pub tier: Tier,
}

impl RequiredValue {
    /// Describes the value that `change` needs, if its new secret will have `metadata`.
    pub fn new(change: &SecretChange, metadata: &Metadata, plan: &Plan) -> Self {
        let may_upgrade = plan.allow_advanced && metadata.tier == Tier::Standard;
        let tier = if may_upgrade { Tier::Advanced } else { metadata.tier };
        Self { variable: change.label(), is_admin_login: false, tier }
    }

    /// Describes the administrator's user name and password, if `rotator` needs them to be typed.
    pub fn admin_login(name: &str, rotator: &Rotator) -> Vec<Self> {
        if rotator.database().is_none_or(|database| database.admin != AdminSource::Prompt) {
            return Vec::new();
        }
        let AdminPrompts { username, password } = AdminPrompts::of(name);
        let required = |variable| Self { variable, is_admin_login: true, tier: Tier::Secret };
        vec![required(username), required(password)]
    }

    /// Returns the text of the prompt.
    pub fn title(&self) -> String {
        if self.is_admin_login {
            self.variable.clone()
        } else {
            format!("New value for {}", self.variable)
        }
    }
}

/// A values file that is given again to resume a rotation, matched to the rotation's variables.
pub struct ResuppliedValues {
    /// The values, by their variables as the rotation spells them.
    pub values: EnteredValues,
    /// The keys that match none of the variables.
    pub unknown_keys: Vec<String>,
}

impl ResuppliedValues {
    /// Matches the keys of `file` to the variables that `scope` sets. A key matches regardless of
    /// case, and `-` and `.` match `_`. A service may have its short or its full name.
    pub fn new(file: EnteredValues, plan: &Plan, scope: &Scope) -> Self {
        let workloads = if plan.has_only_triggers() {
            scope.all_triggers().map(|trigger| Workload::Trigger(trigger.id.clone())).collect()
        } else {
            plan.services.iter().cloned().map(Workload::Service).collect::<Vec<_>>()
        };
        let normalized = |label: &str, services: &ServiceFilter| {
            let limited = NormalizedLabel::with_services(label, &workloads);
            let limited = limited.filter(|_| services.names.is_some());
            limited.unwrap_or_else(|| NormalizedLabel::without_services(label))
        };
        // The plan may have entries that were already applied, and so need no value.
        let planned: BTreeSet<_> =
            plan.secrets.iter().map(|entry| normalized(&entry.label(), &entry.services)).collect();
        let needed: BTreeMap<_, _> = scope
            .inputs()
            .filter(|change| change.origin != ValueOrigin::Rotator)
            .map(|change| (normalized(&change.label(), &change.services), change.label()))
            .collect();
        let mut matched = Self { values: EnteredValues::new(), unknown_keys: Vec::new() };
        for (key, value) in file {
            let mut readings = vec![NormalizedLabel::without_services(&key)];
            readings.extend(NormalizedLabel::with_services(&key, &workloads));
            if let Some(variable) = readings.iter().find_map(|label| needed.get(label)) {
                matched.values.insert(variable.clone(), value);
            } else if !readings.iter().any(|label| planned.contains(label)) {
                matched.unknown_keys.push(key);
            }
        }
        matched
    }

    /// Fails, and lists the keys, if any key matches none of the variables that `scope` sets.
    pub fn check_all_known(&self, scope: &Scope) -> Result<(), Problem> {
        if self.unknown_keys.is_empty() {
            return Ok(());
        }
        let keys = count(self.unknown_keys.len(), "key");
        let variables = list(scope.inputs().map(SecretChange::label));
        let next = if variables.is_empty() {
            "This rotation needs no values file.".into()
        } else {
            format!("Correct or remove each key. The variables are {variables}.")
        };
        Err(ErrorKind::Input
            .problem(format!("the rotation sets no variable for {keys} of the values file"))
            .because(list_all(&self.unknown_keys))
            .next(next)
            .offering(Remedy::IgnoreUnknownKeys))
    }
}

/// A label in a form that is the same for all of its spellings.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NormalizedLabel {
    services: BTreeSet<String>,
    variable: String,
}

impl NormalizedLabel {
    /// Reads any colon in `label` as a part of the variable's name.
    fn without_services(label: &str) -> Self {
        Self { services: BTreeSet::new(), variable: normalize_variable_name(label) }
    }

    /// Reads `label` as `SERVICES:REST`, and gives each of `workloads` in it its full name.
    fn with_services(label: &str, workloads: &[Workload]) -> Option<Self> {
        let (names, rest) = label.split_once(':')?;
        let full_name = |name: &str| {
            let matching = workloads.iter().filter(|workload| workload.short_name() == name);
            let mut candidates: BTreeSet<_> = matching.map(Workload::full_name).collect();
            candidates.pop_first().filter(|_| candidates.is_empty()).unwrap_or_else(|| name.into())
        };
        let services = names.split(ServiceFilter::NAME_SEPARATOR).map(full_name).collect();
        Some(Self { services, ..Self::without_services(rest) })
    }
}
