//! A proposal: exactly what a plan would change, and what prevents it from starting.

use std::collections::BTreeSet;

use super::metadata::MetadataByName;
use super::value_checks::check_values;
use super::values::{EnteredValues, RequiredValue};
use crate::domain::iac::PlanReview;
use crate::domain::verdict::CheckStatus;
use crate::domain::{
    CheckName, DiffLine, Plan, PreflightCheck, Problem, Reader, ReaderSearch, Remedy, Scope,
    SecretChange, ValueOrigin,
};

/// A plan that has been resolved against an account, ready for the operator to review.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The plan, including the decisions on which old secrets to retain.
    pub plan: Plan,
    /// The exact resources that the rotation would change.
    pub scope: Scope,
    /// The metadata that each new secret will have.
    pub new_metadata: MetadataByName,
    /// The new values that are already known.
    pub values: EnteredValues,
    /// Describes each part of the plan that is already applied, and is therefore skipped.
    pub already_applied: Vec<String>,
    /// The changes to the task definitions, with values masked.
    pub diff: Vec<DiffLine>,
    /// The results of the preflight checks.
    pub checks: Vec<PreflightCheck>,
    /// Things that the operator should know, but that do not prevent the rotation.
    pub warnings: Vec<String>,
    /// Options that would change what a warning or an already applied entry reports.
    pub remedies: BTreeSet<Remedy>,
    /// The readers that the rotation does not update. They will block the deletion in step 5.
    pub other_readers: ReaderSearch,
    /// Whether an emergency did not wait for the search for those readers.
    pub is_search_deferred: bool,
    /// Set if another rotation has locked one of the services. This cannot be overridden.
    pub lock_conflict: Option<Problem>,
    /// The review of the Terraform plan or the Pulumi preview that the plan was derived from.
    pub plan_review: Option<PlanReview>,
}

impl Proposal {
    /// Returns a proposal that has no values, preflight results or warnings yet.
    pub fn new(plan: Plan, scope: Scope) -> Self {
        Self {
            plan,
            scope,
            new_metadata: MetadataByName::new(),
            values: EnteredValues::new(),
            already_applied: Vec::new(),
            diff: Vec::new(),
            checks: Vec::new(),
            warnings: Vec::new(),
            remedies: BTreeSet::new(),
            other_readers: ReaderSearch::default(),
            is_search_deferred: false,
            lock_conflict: None,
            plan_review: None,
        }
    }

    /// Returns every problem that prevents the rotation from starting.
    pub fn blockers(&self) -> Vec<Problem> {
        let failed_checks = self.checks.iter().filter_map(PreflightCheck::blocking_problem);
        self.lock_conflict.iter().cloned().chain(failed_checks).collect()
    }

    /// Fails with the first problem that prevents the rotation from starting, if there is one.
    pub fn check_can_start(&self) -> Result<(), Problem> {
        match self.blockers().into_iter().next() {
            Some(blocker) => Err(blocker),
            None => Ok(()),
        }
    }

    /// Returns the values that the operator still has to type.
    pub fn required_values(&self) -> Vec<RequiredValue> {
        let new_values = self
            .scope
            .inputs()
            .filter(|change| change.origin == ValueOrigin::Prompt)
            .filter(|change| !self.values.contains_key(&change.label()))
            .map(|change| RequiredValue::new(change, &self.new_metadata[&change.new], &self.plan));
        self.required_admin_logins().into_iter().chain(new_values).collect()
    }

    /// Adds `values`, and repeats the preflight check of the values now that they are known.
    pub fn with_values(mut self, values: EnteredValues) -> Self {
        self.values.extend(values);
        for check in self.checks.iter_mut().filter(|check| check.name == CheckName::Values) {
            *check =
                check_values(&self.plan, &self.scope.changes, &self.new_metadata, &self.values);
        }
        self.mark_overrides();
        self
    }

    /// Adds `review`, if there is one, and puts its warnings first.
    pub fn with_plan_review(mut self, review: Option<PlanReview>) -> Self {
        self.warnings.splice(..0, review.iter().flat_map(|review| review.warnings.clone()));
        Self { plan_review: review, ..self }
    }

    /// Lets the rotation start even if the preflight check `name` failed.
    pub fn override_check(&mut self, name: CheckName) {
        self.plan.overrides.insert(name);
        self.mark_overrides();
    }

    /// Marks each failed check that the plan overrides. An emergency rotation always overrides the
    /// check that the services are stable.
    pub(super) fn mark_overrides(&mut self) {
        for check in &mut self.checks {
            let is_waived = self.plan.emergency && check.name == CheckName::Steady;
            check.overridden = check.status == CheckStatus::Failed
                && (is_waived || self.plan.overrides.contains(&check.name));
        }
    }

    /// Returns the other readers that the rotation would update too if the plan included readers.
    pub fn includable_readers(&self) -> impl Iterator<Item = &Reader> {
        self.other_readers
            .readers()
            .filter(|reader| reader.can_be_updated() && !self.plan.include_readers)
    }

    /// Returns the labels of the generated values that no hook will tell another system about.
    pub fn unshared_generated_values(&self) -> Vec<String> {
        if self.plan.hooks_get_new_values() || self.plan.use_existing {
            return Vec::new();
        }
        let generated = self.scope.inputs().filter(|change| change.origin == ValueOrigin::Generate);
        generated.map(SecretChange::label).collect()
    }

    /// Returns whether the whole plan is already applied.
    pub fn changes_nothing(&self) -> bool {
        self.scope == Scope::default()
    }
}
