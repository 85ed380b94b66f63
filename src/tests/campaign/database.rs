//! Hooks that change a database password. They are real shell commands that log what they were
//! asked to do, and the campaign applies that log to the simulated account.

use std::path::PathBuf;

use serde_json::Value;

use super::checker::{Referee, Sent};
use crate::sim::Account;
use crate::tests::world::World;

#[derive(Clone, Copy, PartialEq)]
pub enum Passwords {
    /// Both work from `after_create`, until the hook at this point revokes the old one.
    Dual { revoke_at: &'static str },
    /// `after_update` switches, so the tasks that hold the other one are bound to fail.
    Single,
}

pub struct Database {
    passwords: Passwords,
    /// The variable that holds the password.
    variable: &'static str,
    log: PathBuf,
    /// How many lines of the log have been applied.
    applied: usize,
    /// With a single password: the new one, once a rollback has switched back from it.
    switched_from: Option<String>,
    /// The plan file that has the hooks.
    pub plan: String,
}

impl Database {
    pub fn new(passwords: Passwords, variable: &'static str, world: &World) -> Self {
        let hooks = match passwords {
            Passwords::Dual { revoke_at } => {
                hook("after_create", "allow-new", "revoke-new")
                    + &hook(revoke_at, "revoke-old", "allow-old")
            }
            Passwords::Single => {
                hook("after_update", "allow-new,revoke-old", "allow-old,revoke-new")
            }
        };
        Self {
            passwords,
            variable,
            log: world.file("database.log", "").into(),
            applied: 0,
            switched_from: None,
            plan: world.file("plan.toml", format!("[hooks]\n{hooks}")),
        }
    }

    /// Applies the hooks that have run since the last time. No virtual time passes in a hook, so
    /// they started at `sent`. Returns what they did, and whether that breaks a service unexpectedly.
    pub fn apply_log(
        &mut self,
        sent: Sent,
        referee: &mut Referee,
        account: &mut Account,
    ) -> (Vec<String>, bool) {
        // The first wave starts before the switch, so each try forward accepts the new password early.
        if let Some(value) = self.switched_from.take_if(|_| !sent.is_going_back) {
            account.resources.revoked_passwords.remove(&value);
        }
        let log = std::fs::read_to_string(&self.log).unwrap();
        let mut done = Vec::new();
        let mut breaks = false;
        for line in log.lines().skip(self.applied) {
            self.applied += 1;
            let (actions, input) = line.split_once(' ').unwrap();
            let input: Value = serde_json::from_str(input).unwrap();
            for action in actions.split(',') {
                referee.observe(account);
                let (verb, side) = action.split_once('-').unwrap();
                let value = input[self.variable][side].as_str().map(String::from);
                done.push(format!("{action} {}", value.as_deref().unwrap_or("null")));
                match (verb, value) {
                    ("revoke", None) => referee.judge_missing_value(sent),
                    ("revoke", Some(value)) => {
                        let is_new = !account.resources.revoked_passwords.contains(&value);
                        if is_new && self.passwords != Passwords::Single {
                            // An undo that was cut off is finished even on the way forward.
                            let sent = Sent { is_going_back: side == "new", ..sent };
                            breaks |= referee.judge_revocation(sent, &value, account);
                        }
                        if self.passwords == Passwords::Single && side == "new" {
                            self.switched_from = Some(value.clone());
                        }
                        account.resources.revoked_passwords.insert(value);
                    }
                    (_, Some(value)) => _ = account.resources.revoked_passwords.remove(&value),
                    (_, None) => {}
                }
            }
        }
        (done, breaks)
    }
}

fn hook(point: &str, run: &str, undo: &str) -> String {
    let command =
        |actions| format!(r#"'read -r json; printf "%s\n" "{actions} $json" >>database.log'"#);
    format!(
        "{point} = [{{ run = {}, undo = {}, values = true, idempotent = true }}]\n",
        command(run),
        command(undo)
    )
}
