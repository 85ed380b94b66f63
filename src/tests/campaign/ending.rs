//! Judges what the first rotation has left in the account.

use std::collections::BTreeSet;

use super::checker::{Act, Actor, FIRST, Referee, SECOND, contents, is_needed};
use super::faults::Sky;
use super::operator::Shift;
use super::scenario::BYSTANDERS;
use crate::machine::{Action, Rotation, State};
use crate::sim::Account;
use crate::tests::world::Snapshot;

impl Shift {
    pub fn judge_the_end(&self) {
        let state = self.state(FIRST);
        let mut after = self.plot.world.snapshot();
        after.take_trash();
        self.weather.with(|Sky { referee, is_disturbed, .. }, account| {
            judge_missing(referee, account);
            let is_launch = |act: &Act| matches!(act, Act::Launched(_));
            let someone_deployed = referee.acts_of_others(FIRST, 0).any(is_launch);
            match state {
                Some(State::Done) => {
                    referee.count("ended done");
                    let service = &account.services[0];
                    let has_moved = service.primary().revision != service.first_revision;
                    referee.require(2, has_moved || someone_deployed, || {
                        "it is done, and the service has not moved".into()
                    });
                }
                Some(State::RolledBack) => {
                    referee.count("ended rolled-back");
                    judge_secrets_restored(referee, &self.before, &after, account);
                    referee.require(3, *is_disturbed || after == self.before, || {
                        format!("{after:?} is not {:?}", self.before)
                    });
                }
                _ if *is_disturbed => referee.count("ended held by what someone else did"),
                _ => referee.count("ended held by a reader outside the plan, or a lost value"),
            }
            let spare = spare_revisions(referee, account);
            let orphans = orphans(referee, account);
            let is_stuck = !state.is_some_and(State::is_finished)
                && (*is_disturbed || referee.has_given_up_undo(FIRST));
            // One reader blocks `before_delete`, and with it every deletion.
            let awaits_a_hook = referee
                .rotation(FIRST)
                .and_then(Rotation::pending_action)
                .is_some_and(|it| matches!(it, Action::RunHook(_)))
                && state == Some(State::AwaitingDeletion);
            let is_excused =
                someone_deployed || is_stuck || awaits_a_hook || referee.rotation(SECOND).is_some();
            let is_clean = is_excused || (spare.is_empty() && orphans.is_empty());
            referee.require(4, is_clean, || format!("it left {spare:?} and {orphans:?}"));
        });
    }
}

/// What was deleted in a race has to be back, unless no copy was kept.
fn judge_missing(referee: &mut Referee, account: &Account) {
    let present = contents(account);
    let deployed = account.services.iter().flat_map(|it| &it.deployments);
    let mut missing = BTreeSet::from_iter(
        deployed.flat_map(|it| account.resources.keys_referenced_by(&it.revision)),
    );
    missing.retain(|key| {
        let is_lost = referee.has_given_up_undo(FIRST) && referee.excused_missing.contains(key);
        !present.contains_key(key) && !is_lost && !referee.stranger_did(&Act::Deleted(key.clone()))
    });
    referee
        .require(1, missing.is_empty(), || format!("in the end, {missing:?} are named and gone"));
}

fn judge_secrets_restored(
    referee: &mut Referee,
    before: &Snapshot,
    after: &Snapshot,
    account: &Account,
) {
    let did =
        |act: fn(String) -> Act, key: &String| referee.others_did(FIRST, &act(key.clone()), 0);
    let mut left = Vec::from_iter(contents(account).into_keys());
    left.retain(|key| {
        let is_ours = referee.creators.get(key) == Some(&Actor::Operator(FIRST));
        // With neither its tag nor its journaled version, it cannot be recognized.
        let is_unrecognizable = did(Act::StrippedTags, key) && did(Act::Wrote, key);
        is_ours && !key.contains("trash") && !is_unrecognizable
    });
    let touched = Vec::from_iter(referee.acts_of_others(FIRST, 0).filter_map(|act| match act {
        Act::Wrote(key) | Act::Deleted(key) => Some(key.trim_start_matches("secretsmanager:")),
        Act::Deployed(_) | Act::Launched(_) | Act::Referenced(_) | Act::StrippedTags(_) => None,
    }));
    let [is, was] = [after, before].map(|snapshot| {
        let mut rest = snapshot.parameters.clone();
        rest.retain(|name, _| !touched.iter().any(|key| name.ends_with(key)));
        rest
    });
    referee.require(3, left.is_empty(), || format!("the rollback left {left:?}"));
    referee.require(3, is == was, || {
        let names = is.keys().chain(was.keys()).filter(|name| is.get(*name) != was.get(*name));
        format!("the rollback did not restore {:?}", BTreeSet::from_iter(names))
    });
}

/// The active revisions of the rotation's that nothing uses. None may be there twice.
fn spare_revisions(referee: &mut Referee, account: &Account) -> Vec<String> {
    let revisions = &account.resources.revisions;
    let mut active = Vec::from_iter(referee.work[FIRST].revisions.iter().cloned());
    active.retain(|arn| {
        revisions[arn].deregistered_at.is_none()
            && !referee.others_did(FIRST, &Act::Launched(arn.clone()), 0)
    });
    let stamp = |arn: &String| format!("{} {:?}", revisions[arn].family, revisions[arn].tags);
    let stamps = BTreeSet::from_iter(active.iter().map(stamp));
    referee.require(4, stamps.len() == active.len(), || "a revision is there twice".into());

    let deployed = account.services.iter().flat_map(|it| &it.deployments);
    let mut used = BTreeSet::from_iter(deployed.map(|it| it.revision.clone()));
    used.extend(account.other_workloads.revisions(&account.resources));
    // An exact copy of a revision that someone deregistered stays in its place.
    let first = &revisions[&account.services[0].first_revision];
    let stands_in =
        |arn: &String| first.deregistered_at.is_some() && revisions[arn].body == first.body;
    active.retain(|arn| !used.contains(arn) && !stands_in(arn));
    active
}

/// The parameters and secrets that nothing reads, and that nobody chose to keep.
fn orphans(referee: &Referee, account: &Account) -> Vec<String> {
    let retains = referee.rotation(FIRST).is_some_and(|it| it.cleanup().retain_all);
    let mut keys = Vec::from_iter(contents(account).into_keys());
    keys.retain(|key| {
        let creator = referee.creators.get(key);
        let is_kept = key.contains("trash")
            || BYSTANDERS.contains(&key.as_str())
            || creator == Some(&Actor::Stranger)
            || (retains && creator.is_none())
            || (referee.stranger_did(&Act::StrippedTags(key.clone()))
                && referee.stranger_did(&Act::Wrote(key.clone())));
        !is_kept && !is_needed(account, key)
    });
    keys
}
