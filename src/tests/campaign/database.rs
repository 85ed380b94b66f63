//! A simulated database whose password the plan's hooks change. The hooks are real shell commands
//! that log what they were asked to do, and the campaign applies that log to the simulated account.

use std::path::PathBuf;

use serde_json::Value;

use super::checker::{Attempt, Checker};
use crate::sim::Account;
use crate::tests::world::World;

/// How many passwords the database accepts at a time.
#[derive(Clone, Copy, PartialEq)]
pub enum Passwords {
    /// Both passwords work from `after_create` until the hook at `revoke_at` revokes the old one.
    Dual { revoke_at: &'static str },
    /// The `after_update` hook switches the password, so tasks that have the other one fail.
    Single,
}

/// The database's hooks, and the log that they write.
pub struct Database {
    passwords: Passwords,
    /// The environment variable that contains the password.
    variable: &'static str,
    log_path: PathBuf,
    /// How many lines of the log have been applied.
    applied_lines: usize,
    /// With a single password: the new one, after a rollback has switched back to the old one.
    rolled_back_password: Option<String>,
    /// The path of the plan file that defines the hooks.
    pub plan_path: String,
}

/// What the hooks have done since their log was last applied.
#[derive(Default)]
pub struct HookEffects {
    /// A description of each action, for the trace.
    pub actions: Vec<String>,
    /// With two passwords: a hook revoked one that a service uses.
    pub broke_a_service: bool,
}

impl Database {
    /// Writes a plan file with hooks that change the password in `variable`.
    pub fn new(passwords: Passwords, variable: &'static str, world: &World) -> Self {
        let hooks = match passwords {
            Passwords::Dual { revoke_at } => {
                hook_toml("after_create", "allow-new", "revoke-new")
                    + &hook_toml(revoke_at, "revoke-old", "allow-old")
            }
            Passwords::Single => {
                hook_toml("after_update", "allow-new,revoke-old", "allow-old,revoke-new")
            }
        };
        Self {
            passwords,
            variable,
            log_path: world.file("database.log", "").into(),
            applied_lines: 0,
            rolled_back_password: None,
            plan_path: world.file("plan.toml", format!("[hooks]\n{hooks}")),
        }
    }

    /// Applies the hooks that have run since the last call. No virtual time passes during a hook,
    /// so they all started at the time of `attempt`.
    pub fn apply_log(
        &mut self,
        attempt: Attempt,
        checker: &mut Checker,
        account: &mut Account,
    ) -> HookEffects {
        // The first wave starts before the password is switched. So whenever the rotation goes
        // forward again, the new password has to be accepted early.
        if !attempt.is_rollback
            && let Some(password) = self.rolled_back_password.take()
        {
            account.resources.revoked_passwords.remove(&password);
        }
        let log = std::fs::read_to_string(&self.log_path).unwrap();
        let mut effects = HookEffects::default();
        for line in log.lines().skip(self.applied_lines) {
            self.applied_lines += 1;
            let (actions, input) = line.split_once(' ').unwrap();
            let input: Value = serde_json::from_str(input).unwrap();
            for action in actions.split(',') {
                checker.observe(account);
                let (verb, old_or_new) = action.split_once('-').unwrap();
                let password = input[self.variable][old_or_new].as_str().map(String::from);
                effects.actions.push(format!("{action} {}", password.as_deref().unwrap_or("null")));
                match (verb, password) {
                    ("revoke", None) => checker.check_hook_without_value(attempt),
                    ("revoke", Some(password)) => {
                        let is_new_password = old_or_new == "new";
                        let was_accepted = !account.resources.revoked_passwords.contains(&password);
                        if was_accepted && self.passwords != Passwords::Single {
                            // An interrupted undo is completed even when the rotation goes forward.
                            let attempt = Attempt { is_rollback: is_new_password, ..attempt };
                            effects.broke_a_service |=
                                checker.check_revocation(attempt, &password, account);
                        }
                        if self.passwords == Passwords::Single && is_new_password {
                            self.rolled_back_password = Some(password.clone());
                        }
                        account.resources.revoked_passwords.insert(password);
                    }
                    (_, Some(password)) => {
                        account.resources.revoked_passwords.remove(&password);
                    }
                    (_, None) => {}
                }
            }
        }
        effects
    }
}

/// Returns the TOML of a hook at `point`. It logs its comma-separated actions and its JSON input.
fn hook_toml(point: &str, run_actions: &str, undo_actions: &str) -> String {
    let command =
        |actions| format!(r#"'read -r json; printf "%s\n" "{actions} $json" >>database.log'"#);
    format!(
        "{point} = [{{ run = {}, undo = {}, values = true, idempotent = true }}]\n",
        command(run_actions),
        command(undo_actions)
    )
}
