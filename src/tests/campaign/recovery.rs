//! The last part of a seed, without faults. The actions that `status` offers must work, failing
//! services must roll back, and the rotation must be able to finish or to roll back.

use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::checker::{
    Activity, Checker, FIRST, SECOND, can_start, current_revision, is_needed, new_keys, old_keys,
    promise, references, target_indexes, target_services,
};
use super::operator::{FINISH, REBASE, ROLL_BACK, ROLL_BACK_OUTDATED, SeedRun};
use super::scenario::Subject;
use crate::machine::{Rotation, State, Step};
use crate::sim::Account;

/// A command whose output mentions one of these flags is asking for consent, not refusing.
const CONSENT_FLAGS: [&str; 6] = [
    "--allow-outdated-values",
    "--allow-irreversible",
    "--allow-unverified",
    // The commands in the next steps use this alias of `--allow-unverified`.
    "--allow-unproven",
    "--newer-value",
    "--revoke-in-use",
];

impl SeedRun {
    /// Stops the faults, finishes or rolls back the rotations, and checks the final state.
    pub async fn recover(&self) {
        self.shared.with_account(|state, _| {
            state.enabled_faults.clear();
            state.enabled_changes.clear();
        });
        self.wait_for_faults_to_end().await;
        let wants_to_finish = self.draw(|rng| rng.one_in(2));
        if self.draw(|rng| rng.one_in(3)) {
            self.run_offered_action().await;
        }
        if !wants_to_finish {
            self.roll_back_failing_services().await;
        }
        if self.scenario.world.account(fix_task_faults) {
            self.wait_for_faults_to_end().await;
        }
        if self.rotation(SECOND).is_some() {
            self.shared.lock().others_interfered = true;
            self.second_command(self.draw(|rng| rng.pick(&[FINISH, ROLL_BACK_OUTDATED]))).await;
        }

        if wants_to_finish {
            self.finish_rotation().await;
        } else {
            self.roll_back_rotation().await;
        }
        self.check_final_state();
        if self.draw(|rng| rng.one_in(6)) {
            self.run_offered_action().await;
        }
        for operator in [SECOND, FIRST] {
            if self.rotation_state(operator).is_some_and(|state| !state.is_finished()) {
                let output = self.command(operator, "abandon ID").await;
                let exit = output.and_then(|output| output.exit);
                self.require(promise::RESUMABLE, exit == Some(0), || {
                    "the rotation cannot be abandoned".into()
                });
            }
        }
    }

    /// Runs `commands` in order until the first rotation is in `state`. Returns whether it is.
    async fn try_to_reach(&self, state: State, commands: &[&str]) -> bool {
        for line in commands {
            self.command(FIRST, line).await;
            if self.rotation_state(FIRST) == Some(state) {
                return true;
            }
        }
        false
    }

    /// Tries to finish by accepting other people's changes, and otherwise tries to roll back.
    async fn adopt_or_roll_back(&self) {
        let adopt = "resume ID --yes --adopt --delete-old --newer-value discard";
        if !self.try_to_reach(State::Done, &[adopt]).await {
            self.command(FIRST, ROLL_BACK_OUTDATED).await;
        }
    }

    /// Finishes the first rotation. Only someone else's change or a reader may prevent that.
    async fn finish_rotation(&self) {
        // The first attempt may still see tasks that started before their fault was fixed.
        if self.try_to_reach(State::Done, &[FINISH, FINISH]).await {
            return;
        }
        if self.shared.lock().others_interfered {
            return self.adopt_or_roll_back().await;
        }
        // An emergency does not roll back by itself, so its broken tasks have not been replaced.
        let is_failed_emergency = self.rotation(FIRST).is_some_and(|rotation| {
            rotation.header.plan.emergency && rotation.state() == State::Failed
        });
        if is_failed_emergency
            && self.try_to_reach(State::Done, &[ROLL_BACK_OUTDATED, FINISH]).await
        {
            return;
        }
        // An emergency does not wait until the old key has been unused for long enough.
        if self.scenario.subject == Subject::AccessKey {
            sleep(Duration::from_secs(20)).await;
            if self.try_to_reach(State::Done, &[FINISH]).await {
                return;
            }
        }
        let state = self.rotation_state(FIRST);
        let is_blocked =
            self.scenario.may_have_outside_readers && state == Some(State::AwaitingDeletion);
        self.require(promise::RESUMABLE, is_blocked, || {
            format!("resuming ends in the state {state:?}")
        });
    }

    /// Rolls back the first rotation. Only someone else's change or a lost value may prevent that.
    async fn roll_back_rotation(&self) {
        // A rollback asks for consent when it cannot tell who has a value that it would revoke.
        let revokes_values = self.shared.lock().checker.revokes_values;
        let retry = if revokes_values { ROLL_BACK_OUTDATED } else { ROLL_BACK };
        if self.try_to_reach(State::RolledBack, &[ROLL_BACK, retry]).await {
            return;
        }
        if self.shared.lock().others_interfered {
            if self.try_to_reach(State::RolledBack, &[REBASE, REBASE]).await {
                return;
            }
            let state = self.rotation_state(FIRST);
            let is_blocked =
                self.shared.with_account(|seed, account| rebase_may_fail(&seed.checker, account));
            self.require(promise::UNDOABLE, is_blocked, || {
                format!("a rebase ends in the state {state:?}")
            });
            return self.adopt_or_roll_back().await;
        }
        let state = self.rotation_state(FIRST);
        let is_excused = self.shared.lock().checker.has_waived_undo(FIRST);
        self.require(promise::UNDOABLE, is_excused, || {
            format!("a rollback ends in the state {state:?}")
        });
    }

    /// Runs one of the actions that `status` offers. It must succeed, make progress or ask for
    /// consent.
    async fn run_offered_action(&self) {
        let Some(before) = self.rotation(FIRST) else { return };
        // Until AWS shows the last write, `status` relies on the journal alone, and says so.
        sleep(Duration::from_secs(6)).await;
        let Some(status) = self.command(FIRST, "status ID --json").await else { return };
        let status = status.json();
        let offers = status["next"].as_array().expect("a status lists the next steps");
        let commands: Vec<_> = offers.iter().filter_map(unattended_command).collect();
        if commands.is_empty() {
            return;
        }
        let line = self.draw(|rng| rng.pick(&commands));
        self.count_and_log("offered action");
        let Some(output) = self.command(FIRST, &line).await else { return };
        let made_progress =
            self.rotation(FIRST).is_some_and(|after| after.record_count() > before.record_count());
        // `status` does not run the preflight checks of readers that would be added.
        let offers_override =
            line.contains("--include-readers") && output.combined().contains("--override");
        let asks_for_consent =
            offers_override || CONSENT_FLAGS.iter().any(|flag| output.combined().contains(flag));
        self.require(
            promise::RESUMABLE,
            made_progress || asks_for_consent || output.exit == Some(0),
            || format!("`{line}` was offered, and then refused"),
        );
    }

    /// Rolls back if a service is failing on the rotation's revision. That service must get its
    /// original references back, even if other services cannot be rolled back.
    pub async fn roll_back_failing_services(&self) {
        let Some(rotation) = self.rotation(FIRST) else { return };
        // A later rotation of one of its services has to be rolled back first.
        let shares_a_service = self.rotation(SECOND).is_some_and(|second| {
            let services = rotation.header.scope.services();
            second.targets().iter().any(|target| services.contains(&target.service))
        });
        let failing = self.scenario.world.account(|account| failing_services(&rotation, account));
        if failing.is_empty() || shares_a_service {
            return;
        }
        self.count_and_log("rollback of a failing service");
        self.command(FIRST, ROLL_BACK_OUTDATED).await;
        self.shared.with_account(|state, account| {
            for (index, original) in failing {
                let keys = account.resources.keys_referenced_by(current_revision(account, index));
                let original_keys = account.resources.keys_referenced_by(&original);
                state.checker.require(promise::UNDOABLE, keys == original_keys, || {
                    format!("{} is failing, and was not rolled back", account.services[index].name)
                });
            }
        });
    }
}

/// Lets the new tasks of every service work. Returns whether any service had a fault.
fn fix_task_faults(account: &mut Account) -> bool {
    let mut had_fault = false;
    for service in &mut account.services {
        had_fault |= service.simulation.fault.take().is_some();
    }
    had_fault
}

/// Returns the command line of an offered action, with `--yes`. Returns `None` for an action that
/// only shows something or that abandons the rotation.
fn unattended_command(offer: &Value) -> Option<String> {
    let line = offer["command"].as_str()?.strip_prefix("changeover ")?;
    let changes_account =
        ["resume ", "rollback ", "purge "].iter().any(|command| line.starts_with(command));
    if !changes_account || offer["action"] == "review-deletion" {
        return None;
    }
    let approval = if line.contains("--yes") { "" } else { " --yes" };
    Some(format!("{line}{approval}"))
}

/// Returns the index and original revision of each service that fails on the rotation's revision
/// and would work on its original one.
fn failing_services(rotation: &Rotation, account: &Account) -> Vec<(usize, String)> {
    let resources = &account.resources;
    let mut failing = Vec::new();
    for (target, (index, original)) in
        rotation.targets().iter().zip(target_services(rotation, account))
    {
        let revision = current_revision(account, index);
        let our_revision = rotation.copy_of(Step::Register, &target.revision);
        let is_on_our_revision =
            rotation.active_effect(&Step::Update.service(&target.service)).is_some()
                && our_revision.is_some_and(|arn| arn.0 == *revision);
        let is_failing = account.services[index].fault_for(revision, resources).is_some();
        let values = resources.values_read_by(&original);
        let original_has_revoked_value = resources.has_unusable_key(&values)
            || values.iter().any(|value| resources.revoked_passwords.contains(value));
        let original_works = can_start(account, &original) && !original_has_revoked_value;
        if is_on_our_revision && is_failing && original_works {
            failing.push((index, original));
        }
    }
    failing
}

/// Returns whether even a rebase may be blocked: by a reader of the new secrets, a deleted or
/// overwritten value, a second rotation, or the operator's choice to keep no old value.
fn rebase_may_fail(checker: &Checker, account: &Account) -> bool {
    let Some(rotation) = checker.rotation(FIRST) else { return false };
    let targets = target_indexes(rotation, account);
    let mut other_revisions: Vec<_> =
        account.other_workloads.revisions(&account.resources).collect();
    for index in 0..account.services.len() {
        let current = current_revision(account, index);
        if !targets.contains(&index) {
            other_revisions.push(current.clone());
            continue;
        }
        // Someone else's latest revision of the family is a reader too, as it may be deployed next.
        let family = &account.resources.revisions[current].family;
        if let Ok((latest, _)) = account.resources.resolve_revision(family)
            && !checker.tracked[FIRST].revisions.contains(&latest)
            && latest != *current
        {
            other_revisions.push(latest);
        }
    }
    let has_reader = other_revisions
        .iter()
        .any(|revision| new_keys(rotation).iter().any(|key| references(account, revision, key)));
    let lost_a_value = checker.activity_of_others(FIRST, 0).any(|activity| match activity {
        Activity::Deleted(_) => true,
        // The rollback may then be unable to tell which value to revoke, or which key to restore.
        Activity::Wrote(key) => {
            (checker.revokes_values && is_needed(account, key))
                || (!rotation.rotators().is_empty() && old_keys(rotation).contains(key))
        }
        Activity::ChangedKey(_) => true,
        Activity::Deployed(_)
        | Activity::Launched(_)
        | Activity::Referenced(_)
        | Activity::RemovedTags(_) => false,
    });
    has_reader
        || new_keys(rotation).iter().any(|key| checker.is_used_outside_ecs(key))
        || lost_a_value
        || checker.rotation(SECOND).is_some()
        || checker.has_waived_undo(FIRST)
}
