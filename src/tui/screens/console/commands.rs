//! The console's commands, which the palette finds by name.

use std::path::PathBuf;

use futures::FutureExt;

use super::findings::open_sweep;
use super::new_rotation::Urgency;
use super::tabs::View;
use super::{ConsolePrompt, ConsoleScreen};
use crate::domain::text::capitalize;
use crate::domain::{ErrorKind, Problem, SecretSelector, Substitution, parse_region};
use crate::machine::Rotation;
use crate::plan::EnteredValues;
use crate::tui::AccountChange;
use crate::tui::dialog::Dialog;
use crate::tui::palette::Command;
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::files::expand_home;
use crate::tui::screens::iac::{HANDOFF_QUESTION, check_iac_plan, hand_off, review_iac_plan};
use crate::tui::screens::reports::open_change_log;
use crate::tui::screens::review::ReviewScreen;
use crate::view::parse_since;

/// Something that the console does, and that has no key.
#[derive(Clone, Copy)]
pub enum ConsoleCommand {
    Show(View),
    Rotate,
    Open,
    FromPlan,
    CheckPlan,
    HandOff,
    Rerun,
    Report,
    Sweep,
    Profile,
    Region,
}

impl ConsoleCommand {
    /// Every command, in the order in which the palette lists them.
    pub const ALL: [Self; 14] = [
        Self::Rotate,
        Self::Open,
        Self::FromPlan,
        Self::CheckPlan,
        Self::HandOff,
        Self::Rerun,
        Self::Report,
        Self::Sweep,
        Self::Profile,
        Self::Region,
        Self::Show(View::Secrets),
        Self::Show(View::Services),
        Self::Show(View::Rotations),
        Self::Show(View::Findings),
    ];

    /// Returns the command's entry in the palette.
    pub fn help(self) -> Command {
        let (usage, description) = match self {
            Self::Rotate => ("rotate NAME", "Give a secret a new value in everything that uses it"),
            Self::Open => ("open FILE", "Review a saved plan"),
            Self::FromPlan => {
                ("from-plan FILE", "Review the renames in a Terraform or Pulumi plan")
            }
            Self::CheckPlan => ("check-plan FILE", "Check a Terraform or Pulumi plan"),
            Self::HandOff => ("handoff DIR", "Let Terraform or Pulumi adopt a rotation"),
            Self::Rerun => ("rerun OLD=NEW", "Repeat a rotation in another environment"),
            Self::Report => ("report SINCE", "List the secrets that changed since a date"),
            Self::Sweep => ("sweep", "Review deleting what earlier rotations left behind"),
            Self::Profile => ("profile NAME", "Switch to another AWS profile"),
            Self::Region => ("region NAME", "Switch to another AWS region"),
            Self::Show(View::Secrets) => ("secrets", "List the secrets"),
            Self::Show(View::Services) => ("services", "List the services"),
            Self::Show(View::Rotations) => ("rotations", "List the rotations"),
            Self::Show(View::Findings) => ("findings", "Audit the region"),
        };
        Command { usage, description }
    }

    /// Returns the question for the command's argument and a suggested answer, if it takes one.
    fn question(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Rotate => ("Enter the name of the secret.", ""),
            Self::Open => ("Enter the path of the plan file.", "plan.toml"),
            Self::FromPlan | Self::CheckPlan => {
                ("Enter the path of the JSON of the plan or the preview.", "plan.json")
            }
            Self::HandOff => (HANDOFF_QUESTION, "."),
            Self::Rerun => (
                "Enter the text to replace in every name, and its replacement. Hooks, check \
                 commands and the note are not copied, and values are asked for again.",
                "staging=prod",
            ),
            Self::Report => ("Enter a date such as 2026-01-31, or an age such as 90d.", "90d"),
            Self::Profile => ("Enter the name of the AWS profile.", ""),
            Self::Region => ("Enter the AWS region, such as eu-west-1.", ""),
            Self::Sweep | Self::Show(_) => return None,
        })
    }
}

impl ConsoleScreen {
    /// Runs the command called `name`, or asks for its argument if that is missing.
    pub(super) fn run_or_ask(
        &mut self,
        name: &str,
        argument: &str,
        cx: &ScreenContext,
    ) -> AppRequest {
        let mut commands = ConsoleCommand::ALL.into_iter();
        let Some(command) = commands.find(|command| command.help().name() == name) else {
            return AppRequest::Nothing;
        };
        match command.question() {
            Some((question, suggestion)) if argument.is_empty() => {
                let prompt = ConsolePrompt::Argument(command);
                self.ask(Dialog::ask(command.help().description, question, suggestion, prompt))
            }
            _ => self
                .run(command, argument, cx)
                .unwrap_or_else(|problem| AppRequest::show_notice(Dialog::problem(&problem))),
        }
    }

    /// Runs `command` with `argument`.
    pub(super) fn run(
        &mut self,
        command: ConsoleCommand,
        argument: &str,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        if argument.is_empty() && command.question().is_some() {
            return Err(ErrorKind::Input.problem("the field is empty"));
        }
        Ok(match command {
            ConsoleCommand::Show(view) => self.switch_to(view, cx),
            ConsoleCommand::Rotate => {
                self.ask_how_to_rotate(vec![SecretSelector::parse(argument)?], Urgency::Routine, cx)
            }
            ConsoleCommand::Open => {
                let (environment, path) =
                    (cx.settings.environment.clone(), PathBuf::from(expand_home(argument)));
                ReviewScreen::open(cx, async move |context| {
                    environment.propose_file(&context, &path).await
                })
            }
            ConsoleCommand::FromPlan => review_iac_plan(argument, cx),
            ConsoleCommand::CheckPlan => check_iac_plan(argument, cx),
            ConsoleCommand::HandOff => hand_off(self.chosen_rotation()?, argument, cx)?,
            ConsoleCommand::Rerun => self.rerun(argument, cx)?,
            ConsoleCommand::Report => {
                let since = parse_since(argument, cx.settings.clock.now()).map_err(|error| {
                    let advice = format!("{}.", capitalize(&error.to_string()));
                    ErrorKind::Input.problem("this is not a date").next(advice)
                })?;
                open_change_log(since, cx.context)
            }
            ConsoleCommand::Sweep => open_sweep(Vec::new(), cx.context),
            ConsoleCommand::Profile => switch_account(AccountChange::Profile(argument.into()), cx),
            ConsoleCommand::Region => {
                let region = parse_region(argument)
                    .map_err(|error| ErrorKind::Input.problem(error.to_string()))?;
                switch_account(AccountChange::Region(region), cx)
            }
        })
    }

    /// Returns the rotation that the cursor is on, unless it is a sweep.
    fn chosen_rotation(&self) -> Result<&Rotation, Problem> {
        let rotation = self.current_rotation().filter(|rotation| {
            self.tabs.current == View::Rotations && !rotation.header.scope.is_sweep()
        });
        rotation.ok_or_else(|| {
            let problem = ErrorKind::Input.problem("no rotation is chosen");
            problem.next("Go to Rotations, and move to the one that you mean.")
        })
    }

    /// Returns the request that reviews the current rotation's plan, with names replaced as `text`
    /// says. The rotation may be of another account, if both accounts share the state store.
    fn rerun(&self, text: &str, cx: &ScreenContext) -> Result<AppRequest, Problem> {
        let rotation = self.chosen_rotation()?;
        let (from, to) = text.split_once('=').ok_or_else(|| {
            let problem = ErrorKind::Input.problem("the replacement has no =");
            problem.next("Enter OLD=NEW, such as staging=prod. To keep every name, enter only =.")
        })?;
        let names = Substitution { from: from.trim().into(), to: to.trim().into() };
        let original = &rotation.header.plan;
        let plan = original.for_environment(&names, &cx.context.defaults)?;
        let unchanged = Substitution { from: String::new(), to: String::new() };
        if !names.from.is_empty()
            && plan == original.for_environment(&unchanged, &cx.context.defaults)?
        {
            let summary = format!("replacing \"{}\" changes no name of this rotation", names.from);
            return Err(ErrorKind::Input
                .problem(summary)
                .next("To keep every name, enter only =."));
        }
        let has_lost_commands =
            original.commands().len() > plan.commands().len() || !original.rotators.is_empty();
        let warning = format!(
            "The hooks, rotators and commands of rotation {} were not copied.",
            rotation.id()
        );
        Ok(ReviewScreen::open(cx, async move |context| {
            let mut proposal = context.propose(plan, EnteredValues::new()).await?;
            proposal.warnings.extend(has_lost_commands.then_some(warning));
            Ok(proposal)
        }))
    }
}

fn switch_account(change: AccountChange, cx: &ScreenContext) -> AppRequest {
    let environment = cx.settings.environment.clone();
    let connect = async move {
        Ok(AppRequest::Connected(Box::new(environment.switch_account(change).await?)))
    };
    AppRequest::WithTerminal(connect.boxed())
}
