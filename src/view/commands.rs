//! Builds shell commands for the operator to paste.

use super::fix_commands::{FixArguments, fix_arguments};
use crate::domain::Account;
use crate::domain::Plan;
use crate::domain::text::shell_quote;
use crate::machine::Rotation;
use crate::query::FixCommand;

/// The global flags that the AWS CLI does not have.
const CHANGEOVER_ONLY_FLAGS: [&str; 2] = ["--state", "--config"];

/// Builds commands that use the same account and state store as the current invocation.
#[derive(Clone, Debug, Default)]
pub struct CommandBuilder {
    /// The arguments between `changeover` and the subcommand, such as `demo --`.
    pub prefix: Vec<String>,
    /// The global flags to append, each followed by its value, such as `--state DIR`.
    pub global_flags: Vec<String>,
    /// Whether commands need `--region`, because they would not find the region otherwise.
    pub needs_region_flag: bool,
}

impl CommandBuilder {
    /// Makes every command pass `value` for the global `flag`, instead of any earlier value.
    pub fn set_global_flag(&mut self, flag: &str, value: &str) {
        let others = self.global_flags.chunks(2).filter(|pair| pair[0] != flag).flatten();
        self.global_flags = others.cloned().chain([flag.into(), value.into()]).collect();
    }

    /// Returns the command that runs `subcommand` on `rotation`.
    pub fn for_rotation(&self, subcommand: &str, rotation: &Rotation, flags: &[&str]) -> String {
        let mut arguments = vec![subcommand, rotation.id()];
        arguments.extend(flags);
        if self.needs_region_flag {
            arguments.extend(["--region", &rotation.header.account.region]);
        }
        self.line(arguments)
    }

    /// Returns the command that hands `rotation` off. It has a placeholder for a plan's JSON if the
    /// rotation did not start from one.
    pub fn for_handoff(&self, rotation: &Rotation) -> String {
        let flags: &[_] = match rotation.header.plan.managed_resources {
            Some(_) => &["--out", "."],
            None => &["--from-plan", "FILE", "--out", "."],
        };
        self.for_rotation("handoff", rotation, flags)
    }

    /// Returns the command line that runs `plan` once it is saved at `path`. A plan file does not
    /// record that it is for an emergency.
    pub fn for_saved_plan(&self, plan: &Plan, path: &str) -> String {
        self.line(["run", path].into_iter().chain(plan.emergency.then_some("--emergency")))
    }

    /// Returns the `changeover` or `aws` command that fixes an audit finding.
    pub fn for_fix(&self, fix: &FixCommand, account: &Account) -> String {
        let region = ["--region", fix.region().unwrap_or(&account.region)];
        match &fix_arguments(fix) {
            FixArguments::Changeover(arguments) => {
                let mut arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
                if self.needs_region_flag {
                    arguments.extend(region);
                }
                self.line(arguments)
            }
            FixArguments::Aws(arguments) => {
                let mut words = vec!["aws"];
                words.extend(arguments.iter().map(String::as_str));
                for flag_and_value in self.global_flags.chunks(2) {
                    if !CHANGEOVER_ONLY_FLAGS.contains(&flag_and_value[0].as_str()) {
                        words.extend(flag_and_value.iter().map(String::as_str));
                    }
                }
                words.extend(region);
                quote_and_join(words)
            }
        }
    }

    /// Returns the `changeover` command with these arguments, quoted for a shell.
    pub fn line<'a>(&'a self, arguments: impl IntoIterator<Item = &'a str>) -> String {
        let mut words = vec!["changeover"];
        words.extend(self.prefix.iter().map(String::as_str));
        words.extend(arguments);
        words.extend(self.global_flags.iter().map(String::as_str));
        quote_and_join(words)
    }
}

fn quote_and_join(words: Vec<&str>) -> String {
    let quoted: Vec<_> = words.into_iter().map(shell_quote).collect();
    quoted.join(" ")
}
