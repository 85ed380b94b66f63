//! Checks what the first rotation has left in the account at the end of a seed.

use std::collections::BTreeSet;

use super::checker::{
    Activity, Actor, Checker, FIRST, SECOND, is_needed, promise, secret_versions,
};
use super::operator::SeedRun;
use super::scenario::{Subject, UNRELATED_KEYS};
use super::state::SeedState;
use crate::machine::{Action, Rotation, State};
use crate::sim::Account;
use crate::tests::world::Snapshot;

impl SeedRun {
    /// Checks that the account matches the first rotation's state, and that nothing is left over.
    pub fn check_final_state(&self) {
        let state = self.rotation_state(FIRST);
        let before = &self.initial_snapshot;
        let mut after = self.scenario.world.snapshot();
        after.take_trash();
        self.shared.with_account(|SeedState { checker, others_interfered, .. }, account| {
            check_no_secret_missing(checker, account);
            let someone_deployed = checker
                .activity_of_others(FIRST, 0)
                .any(|activity| matches!(activity, Activity::Launched(_)));
            match state {
                Some(State::Done) => {
                    checker.count("ended done");
                    let service = &account.services[0];
                    // The checker has already compared a schedule with the plan.
                    let has_moved = service.primary().revision != service.first_revision
                        || self.scenario.subject == Subject::Schedule;
                    checker.require(
                        promise::NO_FALSE_SUCCESS,
                        has_moved || someone_deployed,
                        || "the rotation is done, but the service has its original revision".into(),
                    );
                }
                Some(State::RolledBack) => {
                    checker.count("ended rolled-back");
                    check_secrets_restored(checker, before, &after, account);
                    checker.require(
                        promise::UNDOABLE,
                        *others_interfered || after == *before,
                        || format!("after the rollback the account is {after:?}, not {before:?}"),
                    );
                }
                _ => {
                    if *others_interfered {
                        checker.count("ended blocked by someone else's change");
                    } else {
                        checker
                            .count("ended blocked by a reader outside the plan, or a lost value");
                    }
                }
            }

            checker.check_final_keys(account);
            check_no_duplicate_revision(checker, account);
            let unused = unused_revisions(checker, account);
            let orphans = orphans(checker, account);
            let cannot_finish = !state.is_some_and(State::is_finished)
                && (*others_interfered || checker.has_waived_undo(FIRST));
            // A single reader blocks the revocation of the old value, and so every deletion.
            let next_action = checker.rotation(FIRST).and_then(Rotation::pending_action);
            let waits_to_revoke =
                matches!(next_action, Some(Action::RunHook(_) | Action::RevokeCredential(_)))
                    && state == Some(State::AwaitingDeletion);
            let may_leave_resources = someone_deployed
                || cannot_finish
                || waits_to_revoke
                || checker.rotation(SECOND).is_some();
            let is_clean = unused.is_empty() && orphans.is_empty();
            checker.require(promise::RESUMABLE, may_leave_resources || is_clean, || {
                format!("left the unused revisions {unused:?} and the orphans {orphans:?}")
            });
        });
    }
}

/// Checks that every secret of a deployed revision exists. One that was deleted in a race must have
/// been restored, unless no copy was kept.
fn check_no_secret_missing(checker: &mut Checker, account: &Account) {
    let existing = secret_versions(account);
    let mut missing: BTreeSet<_> = deployed_revisions(account)
        .iter()
        .flat_map(|revision| account.resources.keys_referenced_by(revision))
        .collect();
    missing.retain(|key| {
        let is_lost = checker.has_waived_undo(FIRST) && checker.excused_missing.contains(key);
        !existing.contains_key(key)
            && !is_lost
            && !checker.other_actor_did(&Activity::Deleted(key.clone()))
    });
    checker.require(promise::MAKE_BEFORE_BREAK, missing.is_empty(), || {
        format!("at the end, {missing:?} are referenced but do not exist")
    });
}

/// Checks that a rollback removed the secrets that the rotation created, and restored the rest.
/// Secrets that someone else changed are not compared.
fn check_secrets_restored(
    checker: &mut Checker,
    before: &Snapshot,
    after: &Snapshot,
    account: &Account,
) {
    let mut leftovers: Vec<_> = secret_versions(account).into_keys().collect();
    leftovers.retain(|key| {
        let is_ours = checker.creators.get(key) == Some(&Actor::Operator(FIRST));
        // The product recognizes its secrets by their tags or by their journaled versions.
        let is_unrecognizable = checker.others_did(FIRST, &Activity::RemovedTags(key.clone()), 0)
            && checker.others_did(FIRST, &Activity::Wrote(key.clone()), 0);
        is_ours && !key.contains("trash") && !is_unrecognizable
    });
    let changed_by_others: Vec<_> = checker
        .activity_of_others(FIRST, 0)
        .filter_map(|activity| match activity {
            Activity::Wrote(key) | Activity::Deleted(key) => {
                Some(key.trim_start_matches("secretsmanager:"))
            }
            Activity::Deployed(_)
            | Activity::Launched(_)
            | Activity::Referenced(_)
            | Activity::RemovedTags(_)
            | Activity::ChangedKey(_) => None,
        })
        .collect();
    let comparable_secrets = |snapshot: &Snapshot| {
        let mut secrets = snapshot.parameters.clone();
        secrets.retain(|name, _| !changed_by_others.iter().any(|key| name.ends_with(key)));
        secrets
    };
    let actual = comparable_secrets(after);
    let expected = comparable_secrets(before);
    checker.require(promise::UNDOABLE, leftovers.is_empty(), || {
        format!("the rollback left {leftovers:?}")
    });
    checker.require(promise::UNDOABLE, actual == expected, || {
        let names = actual.keys().chain(expected.keys());
        let different: BTreeSet<_> =
            names.filter(|name| actual.get(*name) != expected.get(*name)).collect();
        format!("the rollback did not restore {different:?}")
    });
}

/// Returns the revision of every deployment of every service.
fn deployed_revisions(account: &Account) -> BTreeSet<String> {
    let deployments = account.services.iter().flat_map(|service| &service.deployments);
    deployments.map(|deployment| deployment.revision.clone()).collect()
}

/// Returns the active revisions that the rotation registered and that nobody else has launched.
fn own_active_revisions(checker: &Checker, account: &Account) -> Vec<String> {
    let is_own_and_active = |arn: &&String| {
        account.resources.revisions[*arn].deregistered_at.is_none()
            && !checker.others_did(FIRST, &Activity::Launched(arn.to_string()), 0)
    };
    checker.tracked[FIRST].revisions.iter().filter(is_own_and_active).cloned().collect()
}

/// Checks that no two of the rotation's active revisions have the same family and tags.
fn check_no_duplicate_revision(checker: &mut Checker, account: &Account) {
    let active = own_active_revisions(checker, account);
    let distinct: BTreeSet<_> = active
        .iter()
        .map(|arn| &account.resources.revisions[arn])
        .map(|revision| format!("{} {:?}", revision.family, revision.tags))
        .collect();
    checker.require(promise::RESUMABLE, distinct.len() == active.len(), || {
        "registered a revision twice".into()
    });
}

/// Returns the rotation's active revisions that no workload uses.
fn unused_revisions(checker: &Checker, account: &Account) -> Vec<String> {
    let revisions = &account.resources.revisions;
    let mut used = deployed_revisions(account);
    used.extend(account.other_workloads.revisions(&account.resources));
    // If someone deregistered the original revision, an exact copy of it may stay.
    let original = &revisions[&account.services[0].first_revision];
    let replaces_original =
        |arn: &String| original.deregistered_at.is_some() && revisions[arn].body == original.body;
    let mut unused = own_active_revisions(checker, account);
    unused.retain(|arn| !used.contains(arn) && !replaces_original(arn));
    unused
}

/// Returns the secrets that nothing references and that nobody chose to keep.
fn orphans(checker: &Checker, account: &Account) -> Vec<String> {
    let retains_old = checker.rotation(FIRST).is_some_and(|rotation| rotation.cleanup().retain_all);
    let mut keys: Vec<_> = secret_versions(account).into_keys().collect();
    keys.retain(|key| {
        let creator = checker.creators.get(key);
        let is_unrecognizable = checker.other_actor_did(&Activity::RemovedTags(key.clone()))
            && checker.other_actor_did(&Activity::Wrote(key.clone()));
        let may_stay = key.contains("trash")
            || UNRELATED_KEYS.contains(&key.as_str())
            || creator == Some(&Actor::Other)
            || (retains_old && creator.is_none())
            || checker.is_used_outside_ecs(key)
            || is_unrecognizable;
        !may_stay && !is_needed(account, key)
    });
    keys
}
