//! Exactly what would change, and what stands in its way.

use super::planner::MetadataByName;
use super::preflight::check_values;
use super::{EnteredValues, RequiredValue};
use crate::domain::verdict::CheckStatus;
use crate::domain::{
    CheckName, DiffLine, Metadata, Plan, PreflightCheck, Problem, Reader, ReaderKind, ReaderSearch,
    Remedy, Scope, SecretChange, Tier, ValueOrigin,
};

#[derive(Clone, Debug)]
pub struct Proposal {
    pub plan: Plan,
    pub scope: Scope,
    /// What each new parameter will be.
    pub becoming: MetadataByName,
    /// Those that are known already.
    pub values: EnteredValues,
    /// The parts of the plan that hold already, and are left out.
    pub in_effect: Vec<String>,
    pub diff: Vec<DiffLine>,
    pub checks: Vec<PreflightCheck>,
    pub warnings: Vec<String>,
    /// Options that would change what a warning or an already applied entry reports.
    pub remedies: std::collections::BTreeSet<Remedy>,
    /// Those that the rotation will not move, and that will hold step 5.
    pub other_readers: ReaderSearch,
    /// Another rotation has the service. No override lifts that.
    pub held: Option<Problem>,
}

impl Proposal {
    pub fn new(plan: Plan, scope: Scope) -> Self {
        let (becoming, diff, checks, warnings, other_readers, held, values, in_effect) =
            Default::default();
        Self {
            plan,
            scope,
            becoming,
            diff,
            checks,
            warnings,
            remedies: Default::default(),
            other_readers,
            held,
            values,
            in_effect,
        }
    }

    /// It cannot start while there is one.
    pub fn blockers(&self) -> Vec<Problem> {
        self.held
            .iter()
            .cloned()
            .chain(self.checks.iter().filter_map(PreflightCheck::refusal))
            .collect()
    }

    pub fn check(&self) -> Result<(), Problem> {
        self.blockers().into_iter().next().map_or(Ok(()), Err)
    }

    /// The values that the operator has to type.
    pub fn wanted(&self) -> Vec<RequiredValue> {
        let typed = self.scope.inputs().filter(|change| {
            change.origin == ValueOrigin::Prompt && !self.values.contains_key(&change.label())
        });
        typed
            .map(|change| RequiredValue::new(change, &self.becoming[&change.new], &self.plan))
            .collect()
    }

    /// Checks the values, now that they are known.
    pub fn with_values(mut self, values: EnteredValues) -> Self {
        self.values.extend(values);
        for check in self.checks.iter_mut().filter(|check| check.name == CheckName::Values) {
            *check = check_values(&self.plan, &self.scope.changes, &self.becoming, &self.values);
        }
        self.mark_overrides();
        self
    }

    pub fn override_check(&mut self, name: CheckName) {
        self.plan.overrides.insert(name);
        self.mark_overrides();
    }

    pub(super) fn mark_overrides(&mut self) {
        for check in &mut self.checks {
            let waived = self.plan.emergency && check.name == CheckName::Steady;
            check.overridden = check.mark == CheckStatus::Failed
                && (waived || self.plan.overrides.contains(&check.name));
        }
    }

    /// The other readers that a rotation could move too.
    pub fn movable_readers(&self) -> impl Iterator<Item = &Reader> {
        self.other_readers
            .readers()
            .filter(|reader| is_movable(reader) && !self.plan.include_readers)
    }

    pub fn changes_nothing(&self) -> bool {
        self.scope == Scope::default()
    }
}

pub(super) fn is_movable(reader: &Reader) -> bool {
    matches!(reader.launcher, ReaderKind::Service(_) | ReaderKind::Trigger { .. })
        && reader.region.is_none()
        && !reader.floating
}

impl RequiredValue {
    pub fn new(change: &SecretChange, like: &Metadata, plan: &Plan) -> Self {
        Self {
            variable: change.label(),
            tier: if plan.allow_advanced && like.tier == Tier::Standard {
                Tier::Advanced
            } else {
                like.tier
            },
        }
    }
}
