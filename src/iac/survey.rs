//! What is in the account and in the state store, to compare a plan with.

use std::collections::BTreeSet;

use super::error::IacError;
use crate::context::Context;
use crate::domain::iac::{IacPlan, Place};
use crate::domain::{Account, Inventory, Mentions, Problem, Reader, SecretName};
use crate::machine::Rotation;
use crate::readers::SearchRequest;

/// A plan, and the workloads and rotations of the account that it is for.
pub struct Survey {
    /// The part of the plan that is in this account and region.
    pub plan: IacPlan,
    pub account: Account,
    pub inventory: Inventory,
    /// The rotations of this account and region, newest first.
    pub rotations: Vec<Rotation>,
    /// The IDs of the journals that cannot be read.
    unreadable_journals: Vec<String>,
    /// The other accounts and regions in which the plan changes something.
    other_places: BTreeSet<Place>,
}

/// Removes the resources that are not in `account` from `plan`, and returns where those that
/// change are. Fails if all of them are elsewhere, because any result would then be misleading.
pub fn limit_to_account(
    plan: &mut IacPlan,
    account: &Account,
) -> Result<BTreeSet<Place>, IacError> {
    let places = plan.places();
    // A new resource shows only its region, which says nothing about the account.
    let with_account: Vec<_> = places.iter().filter(|place| place.account_id.is_some()).collect();
    let telling = if with_account.is_empty() { places.iter().collect() } else { with_account };
    if !telling.is_empty() && !telling.iter().any(|place| place.may_be(account)) {
        let places = telling.into_iter().map(|place| Place::clone(place)).collect();
        return Err(IacError::Elsewhere { tool: plan.tool, places, actual: account.clone() });
    }
    Ok(plan.keep_only(account))
}

impl Survey {
    /// Reads the journals, and the workloads in the home region and in `regions`.
    pub async fn take(
        context: &Context,
        mut plan: IacPlan,
        regions: &BTreeSet<String>,
    ) -> Result<Self, Problem> {
        let account = context.account().clone();
        let other_places = limit_to_account(&mut plan, &account)?;
        let inventory = context.take_inventory(&SearchRequest::in_regions(regions)).await?;
        let mut rotations = Vec::new();
        let mut unreadable_journals = Vec::new();
        for journal in context.store.list().await? {
            match journal.rotation {
                Ok(rotation) if rotation.header.account == account => rotations.push(rotation),
                Ok(_) => {}
                Err(_) => unreadable_journals.push(journal.id),
            }
        }
        Ok(Self { plan, account, inventory, rotations, unreadable_journals, other_places })
    }

    /// Returns the services, rules and schedules, each with what its current revision references.
    pub fn workloads(&self) -> impl Iterator<Item = (&Reader, &Mentions)> {
        let all = self.inventory.workloads.iter().map(|(reader, mentions)| (reader, &**mentions));
        all.filter(|(reader, _)| reader.workload().is_some() && !reader.is_being_replaced)
    }

    /// Returns the workloads whose current revision references the secret `name`.
    pub fn users_of<'a>(&'a self, name: &'a SecretName) -> impl Iterator<Item = &'a Reader> {
        self.workloads().filter(|(_, mentions)| mentions.references(name)).map(|(reader, _)| reader)
    }

    /// Returns the rotations that have not finished.
    pub fn open_rotations(&self) -> impl Iterator<Item = &Rotation> {
        self.rotations.iter().filter(|rotation| !rotation.state().is_finished())
    }

    /// Returns a sentence for each part of the plan or of the state store that was not examined.
    pub fn unexamined(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if self.plan.is_partial {
            sentences.push("The plan is partial, so a full one may change more.".into());
        }
        for place in &self.other_places {
            sentences.push(format!("The plan's changes in {place} were not examined."));
        }
        for id in &self.unreadable_journals {
            sentences.push(format!("The journal of rotation {id} cannot be read."));
        }
        sentences
    }
}
