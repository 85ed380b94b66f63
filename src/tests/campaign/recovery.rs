//! What has to work once the faults are over: the offered actions, a rollback of failing services,
//! and a way to one of the two ends.

use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::checker::{
    Act, FIRST, SECOND, can_start, current_revision, is_needed, new_keys, references, targets,
};
use super::faults::Sky;
use super::operator::{BACK, BACK_STALE, FORWARD, REBASE, Shift};
use crate::machine::{Rotation, State, Step};
use crate::sim::Account;

/// A refusal that names one of these asks for consent, and does not turn the action down.
const CONSENT_FLAGS: [&str; 4] =
    ["--allow-stale", "--allow-irreversible", "--allow-unproven", "--newer-value"];

impl Shift {
    pub async fn calm(&self) {
        self.weather.with(|sky, _| {
            sky.faults.clear();
            sky.interferences.clear();
        });
        self.wait_out_faults().await;
        let forward = self.draw(|luck| luck.one_in(2));
        if self.draw(|luck| luck.one_in(3)) {
            self.take_an_offered_action().await;
        }
        if !forward {
            self.roll_back_failing_services().await;
        }
        let had_trouble = self.plot.world.account(|account| {
            let each = account.services.iter_mut();
            each.filter_map(|service| service.simulation.fault.take()).count() > 0
        });
        if had_trouble {
            self.wait_out_faults().await;
        }
        if self.rotation(SECOND).is_some() {
            self.weather.sky().is_disturbed = true;
            self.second_decides(self.draw(|luck| luck.pick(&[FORWARD, BACK_STALE]))).await;
        }

        if forward {
            self.go_forward().await
        } else {
            self.go_back().await
        }
        self.judge_the_end();
        if self.draw(|luck| luck.one_in(6)) {
            self.take_an_offered_action().await;
        }
        for operator in [SECOND, FIRST] {
            if self.state(operator).is_some_and(|it| !it.is_finished()) {
                let exit = self.command(operator, "abandon ID").await.and_then(|it| it.exit);
                let referee = &mut self.weather.sky().referee;
                referee.require(4, exit == Some(0), || "there is no way out".into());
            }
        }
    }

    /// Runs each of `lines` until the rotation is in the `wanted` state.
    async fn try_to_reach(&self, wanted: State, lines: &[&str]) -> bool {
        for line in lines {
            self.command(FIRST, line).await;
            if self.state(FIRST) == Some(wanted) {
                return true;
            }
        }
        false
    }

    async fn reach_either_end(&self) {
        let adopt = "resume ID --yes --adopt --delete-old --newer-value trash";
        if !self.try_to_reach(State::Done, &[adopt]).await {
            self.command(FIRST, BACK_STALE).await;
        }
    }

    /// The first try may still meet tasks from before the trouble was fixed.
    async fn go_forward(&self) {
        if self.try_to_reach(State::Done, &[FORWARD, FORWARD]).await {
            return;
        }
        if self.weather.sky().is_disturbed {
            return self.reach_either_end().await;
        }
        // An emergency does not roll back by itself, so its broken tasks have not been replaced.
        let is_stuck = |it: Rotation| it.header.plan.emergency && it.state() == State::Failed;
        if self.rotation(FIRST).is_some_and(is_stuck)
            && self.try_to_reach(State::Done, &[BACK_STALE, FORWARD]).await
        {
            return;
        }
        let state = self.state(FIRST);
        let is_blocked = self.plot.has_outsiders && state == Some(State::AwaitingDeletion);
        self.weather.sky().referee.require(4, is_blocked, || format!("forward ends as {state:?}"));
    }

    async fn go_back(&self) {
        // The undo of a hook asks for consent when it cannot tell who has the new value.
        let again = if self.plot.has_hooks { BACK_STALE } else { BACK };
        if self.try_to_reach(State::RolledBack, &[BACK, again]).await {
            return;
        }
        if self.weather.sky().is_disturbed {
            if self.try_to_reach(State::RolledBack, &[REBASE, REBASE]).await {
                return;
            }
            let state = self.state(FIRST);
            self.weather.with(|sky, account| {
                let is_blocked = may_block_a_rebase(sky, account);
                sky.referee.require(3, is_blocked, || format!("a rebase ends as {state:?}"));
            });
            return self.reach_either_end().await;
        }
        let state = self.state(FIRST);
        let referee = &mut self.weather.sky().referee;
        let is_excused = referee.has_given_up_undo(FIRST);
        referee.require(3, is_excused, || format!("a rollback ends as {state:?}"));
    }

    /// Runs one of the actions that `status` offers, which must not be refused before any change.
    async fn take_an_offered_action(&self) {
        let Some(before) = self.rotation(FIRST) else { return };
        // Until AWS shows the last write, `status` goes by the journal alone, and says so.
        sleep(Duration::from_secs(6)).await;
        let Some(status) = self.command(FIRST, "status ID --json").await else { return };
        let status = status.json();
        let offers = status["next"].as_array().expect("a status lists the next steps");
        let lines = Vec::from_iter(offers.iter().filter_map(unattended_command));
        if lines.is_empty() {
            return;
        }
        let line = self.draw(|luck| luck.pick(&lines));
        self.announce("offered action");
        let Some(ran) = self.command(FIRST, &line).await else { return };
        let has_moved =
            self.rotation(FIRST).is_some_and(|it| it.record_count() > before.record_count());
        let asks = CONSENT_FLAGS.iter().any(|flag| ran.all().contains(flag));
        self.weather.sky().referee.require(4, has_moved || asks || ran.exit == Some(0), || {
            format!("`{line}` was offered, and then refused")
        });
    }

    /// A failing service on the rotation's revision goes back, whatever became of the others.
    pub async fn roll_back_failing_services(&self) {
        let Some(rotation) = self.rotation(FIRST) else { return };
        // A later rotation of one of its services has to be rolled back first.
        let shares_a_service = self.rotation(SECOND).is_some_and(|second| {
            let own = rotation.header.scope.services();
            second.targets().iter().any(|it| own.contains(&it.service))
        });
        let failing = self.plot.world.account(|account| failing_services(&rotation, account));
        if failing.is_empty() || shares_a_service {
            return;
        }
        self.announce("rollback of a failing service");
        self.command(FIRST, BACK_STALE).await;
        self.weather.with(|sky, account| {
            for (index, original) in failing {
                let keys = account.resources.keys_referenced_by(current_revision(account, index));
                sky.referee.require(
                    3,
                    keys == account.resources.keys_referenced_by(&original),
                    || format!("{} is failing, and did not go back", account.services[index].name),
                );
            }
        });
    }
}

/// The command line for an offered action, unless that action only shows something or abandons.
fn unattended_command(offer: &Value) -> Option<String> {
    let line = offer["command"].as_str()?.strip_prefix("changeover ")?;
    let drives = ["resume ", "rollback ", "purge "].iter().any(|verb| line.starts_with(verb));
    let is_review = offer["action"] == "review-deletion";
    let approval = if line.contains("--yes") { "" } else { " --yes" };
    (drives && !is_review).then(|| format!("{line}{approval}"))
}

/// Those that the rotation has moved to a revision whose tasks fail, and whose original can start.
fn failing_services(rotation: &Rotation, account: &Account) -> Vec<(usize, String)> {
    let world = &account.resources;
    let each = rotation.targets().iter().zip(targets(rotation, account));
    let failing = each.filter(|(target, (index, original))| {
        let revision = current_revision(account, *index);
        let copy = rotation.copy_of(Step::Register, &target.revision);
        rotation.active_effect(&Step::Update.service(&target.service)).is_some()
            && copy.is_some_and(|copy| copy.0 == *revision)
            && account.services[*index].fault_for(revision, world).is_some()
            && can_start(account, original)
            && world
                .values_read_by(original)
                .iter()
                .all(|value| !world.revoked_passwords.contains(value))
    });
    failing.map(|(_, service)| service).collect()
}

/// Whether a reader, a deletion, a later rotation or a lost value may stop even a rebase.
fn may_block_a_rebase(Sky { referee, .. }: &Sky, account: &Account) -> bool {
    let Some(rotation) = referee.rotation(FIRST) else { return false };
    let own = Vec::from_iter(targets(rotation, account).into_iter().map(|(index, _)| index));
    // Someone else's latest revision of a family counts as a reader, since it may be deployed next.
    let undeployed = own.iter().filter_map(|index| {
        let family = &account.resources.revisions[current_revision(account, *index)].family;
        let (latest, _) = account.resources.resolve_revision(family).ok()?;
        let is_theirs = !referee.work[FIRST].revisions.contains(&latest);
        (is_theirs && latest != *current_revision(account, *index)).then_some(latest)
    });
    let outsiders = (0..account.services.len()).filter(|index| !own.contains(index));
    let mut launched = outsiders
        .map(|index| current_revision(account, index).clone())
        .chain(account.other_workloads.revisions(&account.resources))
        .chain(undeployed);
    let has_a_reader = launched
        .any(|revision| new_keys(rotation).iter().any(|key| references(account, &revision, key)));
    let lost_a_value = referee.acts_of_others(FIRST, 0).any(|act| match act {
        Act::Deleted(_) => true,
        // The hook may then be unable to tell which password to revoke.
        Act::Wrote(key) => referee.has_hooks && is_needed(account, key),
        Act::Deployed(_) | Act::Launched(_) | Act::Referenced(_) | Act::StrippedTags(_) => false,
    });
    has_a_reader
        || lost_a_value
        || referee.rotation(SECOND).is_some()
        || referee.has_given_up_undo(FIRST)
}
