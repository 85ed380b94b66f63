//! Works out what a rotation leaves to the plan's tool, and what the plan does not show.

use std::collections::BTreeSet;

use super::from_plan::Selection;
use super::survey::Survey;
use crate::domain::SecretName;
use crate::domain::iac::{
    Action, Address, Change, Hazard, OtherChange, Pairing, PlanReview, PlanTool, PolicyState,
    RevisionState, SecretState,
};
use crate::domain::text::list;

/// A plan, and the part of it that a rotation performs.
struct Reviewer<'a> {
    survey: &'a Survey,
    selection: &'a Selection,
    /// The families that the rotation registers a revision of.
    families: BTreeSet<&'a str>,
}

/// Returns the review of the plan in `survey`, of which a rotation performs `selection`.
pub fn review_plan(survey: &Survey, selection: Selection, hazards: Vec<Hazard>) -> PlanReview {
    let families = survey
        .workloads()
        .filter(|(reader, _)| reader.workload().is_some_and(|it| selection.workloads.contains(&it)))
        .filter_map(|(reader, _)| Some(reader.revision.as_ref()?.family()))
        .collect();
    let reviewer = Reviewer { survey, selection: &selection, families };
    PlanReview {
        tool: survey.plan.tool,
        hazards,
        other_changes: reviewer.other_changes(),
        unknowns: reviewer.unknowns(),
        warnings: reviewer.warnings(),
        pairings: selection.pairings,
    }
}

impl Reviewer<'_> {
    fn is_renamed(&self, change: &Change<SecretState>) -> bool {
        let names = change.before.iter().chain(&change.after).filter_map(|it| it.name.as_ref());
        let mut pairings = names.flat_map(|name| self.pairings().map(move |pair| (name, pair)));
        pairings.any(|(name, pair)| *name == pair.old || *name == pair.new)
    }

    fn is_copied(&self, change: &Change<RevisionState>) -> bool {
        change.family().is_some_and(|family| self.families.contains(family))
    }

    fn pairings(&self) -> impl Iterator<Item = &Pairing> {
        self.selection.pairings.iter()
    }

    fn renamed_secrets(&self) -> impl Iterator<Item = &Change<SecretState>> {
        self.survey.plan.secrets.iter().filter(|change| self.is_renamed(change))
    }

    fn copied_revisions(&self) -> impl Iterator<Item = &Change<RevisionState>> {
        self.survey.plan.revisions.iter().filter(|change| self.is_copied(change))
    }

    fn other_changes(&self) -> Vec<OtherChange> {
        /// Returns the part of `change` that is left to do, if the rotation `is_covering` it.
        fn remainder<T>(change: &Change<T>, is_covering: bool) -> Option<OtherChange> {
            let is_done = is_covering && change.changed_settings.is_empty();
            (change.action != Action::Keep && !is_done).then(|| change.into())
        }
        let plan = &self.survey.plan;
        let mut changes = Vec::new();
        changes.extend(plan.secrets.iter().filter_map(|it| remainder(it, self.is_renamed(it))));
        changes.extend(plan.revisions.iter().filter_map(|it| remainder(it, self.is_copied(it))));
        changes.extend(plan.workloads.iter().filter_map(|change| {
            let is_moved =
                change.workload().is_some_and(|id| self.selection.workloads.contains(id));
            remainder(change, is_moved && change.action == Action::Update)
        }));
        changes.extend(plan.policies.iter().filter_map(|change| remainder(change, false)));
        changes.extend(plan.other_changes.iter().cloned());
        changes
    }

    fn unknowns(&self) -> Vec<String> {
        let plan = &self.survey.plan;
        let mut sentences = self.survey.unexamined();
        for change in self.copied_revisions() {
            if change.created().is_some_and(|state| state.containers.is_none()) {
                sentences.push(format!(
                    "The new containers of {} are not shown, so a new image would go unnoticed.",
                    change.address
                ));
            }
        }
        let is_write_only =
            |it: &&Change<SecretState>| it.created().is_some_and(|it| it.is_write_only);
        let write_only = list(self.renamed_secrets().filter(is_write_only).map(|it| &it.address));
        if !write_only.is_empty() {
            sentences.push(format!("The write-only values of {write_only} cannot be compared."));
        }
        if plan.tool == PlanTool::Pulumi {
            sentences
                .push("Pulumi hides secret values, so a changed one would go unnoticed.".into());
        }
        if plan.omits_unchanged {
            sentences.push("The preview leaves out the resources that do not change.".into());
        }
        let is_unnamed =
            |it: &&Change<SecretState>| it.created().is_some_and(|it| it.name.is_none());
        let unnamed = list(plan.secrets.iter().filter(is_unnamed).map(|change| &change.address));
        if !unnamed.is_empty() {
            sentences.push(format!("The secret's name is not known yet in {unnamed}."));
        }
        sentences
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.warn_about_retention());
        warnings.extend(self.warn_about_policies());
        warnings.extend(self.warn_about_later_deployments());
        let differing = list(self.pairings().filter(|it| it.has_other_value).map(|it| &it.new));
        if !differing.is_empty() {
            warnings.push(format!(
                "Your code sets another value for {differing} than the old secret has. The \
                 rotation never takes a value from the code, which may have only a placeholder."
            ));
        }
        for change in self.copied_revisions().filter(|it| !it.changed_settings.is_empty()) {
            warnings.push(format!(
                "The plan also changes {} in {}. The rotation does not, so {} will deploy again.",
                list(&change.changed_settings),
                change.address,
                self.survey.plan.tool
            ));
        }
        let left_out = list(self.selection.left_out.iter().map(|pair| &pair.old));
        if !left_out.is_empty() {
            warnings.push(format!(
                "The plan also renames {left_out}, which only other workloads use. Before you \
                 apply it, start a second rotation from the same plan."
            ));
        }
        warnings
    }

    /// Pulumi deletes the old resource when it imports over it, unless its state says otherwise.
    fn warn_about_retention(&self) -> Option<String> {
        let secrets = self.renamed_secrets().filter(|change| change.destroyed().is_some());
        let revisions = self.copied_revisions().filter(|change| change.destroyed().is_some());
        let urns = secrets.map(|it| &it.address).chain(revisions.map(|it| &it.address));
        let names = list(urns.map(Address::short));
        (self.survey.plan.tool == PlanTool::Pulumi && !names.is_empty()).then(|| {
            format!(
                "Deploy retainOnDelete on {names} first, with the old names. Otherwise nobody may \
                 run `pulumi up` until step 5 is done, because it would delete what a rollback \
                 needs."
            )
        })
    }

    /// Warns if a workload that the code deploys no longer runs the revision that the plan saw.
    fn warn_about_later_deployments(&self) -> Vec<String> {
        let users = self.pairings().flat_map(|pair| self.survey.users_of(&pair.old));
        let warnings = BTreeSet::from_iter(users).into_iter().filter_map(|reader| {
            let workload = reader.workload()?;
            let change =
                self.survey.plan.change_of(&workload).filter(|it| it.changes_revision())?;
            let seen = change.before.as_ref()?.revision.as_ref()?;
            let current = reader.revision.as_ref()?;
            (!seen.is_family_only() && seen.short() != current.short()).then(|| {
                format!(
                    "The plan is out of date: it shows {workload} on {seen}, not on {current}. \
                     Make a new one, now or for the handoff."
                )
            })
        });
        warnings.collect()
    }

    fn warn_about_policies(&self) -> Vec<String> {
        let Survey { plan, account, .. } = self.survey;
        let current = || plan.policies.iter().filter_map(|it| Some((it, it.before.as_ref()?)));
        let allows = |state: &PolicyState, name: &SecretName| {
            state.allows_reading(name, account) == Some(true)
        };
        let mut warnings = Vec::new();
        for (policy, state) in current() {
            let of_same_role = || {
                let others = current().map(|(_, other)| other);
                others.filter(|other| !other.roles.is_disjoint(&state.roles)).chain([state])
            };
            let is_missing = |pair: &&Pairing| {
                allows(state, &pair.old) && !of_same_role().any(|other| allows(other, &pair.new))
            };
            let missing = list(self.pairings().filter(is_missing).map(|pair| &pair.new));
            if !missing.is_empty() {
                warnings.push(format!(
                    "{} does not allow {missing} yet. Add the new names to it in an apply of its \
                     own first, and keep the old ones until step 5 is done.",
                    policy.address
                ));
            }
        }
        warnings
    }
}
