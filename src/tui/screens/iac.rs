//! Opens what `handoff` and `check-plan` print, and the review of a Terraform or Pulumi plan.

use std::path::{Path, PathBuf};

use super::files::expand_home;
use super::reports::TableScreen;
use super::review::ReviewScreen;
use crate::domain::iac::IacPlan;
use crate::domain::{ErrorKind, Plan, Problem};
use crate::iac::Handoff;
use crate::input::{is_standard_input, read_iac_plan, read_in_background};
use crate::machine::Rotation;
use crate::plan::EnteredValues;
use crate::report::handoff_files::{describe_written, write_files};
use crate::tui::dialog::Dialog;
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::view::{HandoffView, Surface, describe_plan_check};

/// The question for the folder that a handoff writes to.
pub const HANDOFF_QUESTION: &str = "Enter the folder of your code. For Terraform, that is the \
                                    root module. Your own files are not changed.";

/// Returns the request that reviews the rotation for the plan in the file `path`.
pub fn review_iac_plan(path: &str, cx: &ScreenContext) -> AppRequest {
    let path = PathBuf::from(expand_home(path));
    ReviewScreen::open(cx, async move |context| {
        let plan = Plan::clone(&context.defaults);
        context.propose_from_plan(read_plan(&path).await?, plan, EnteredValues::new()).await
    })
}

/// Returns the request that checks the plan in the file `path`, and shows the findings.
pub fn check_iac_plan(path: &str, cx: &ScreenContext) -> AppRequest {
    let path = PathBuf::from(expand_home(path));
    let context = cx.context.clone();
    let commands = cx.settings.commands.clone();
    AppRequest::load("Checking the plan", async move {
        let plan = read_plan(&path).await?;
        let check = context.check_plan(plan, &context.defaults.cleanup.regions).await?;
        let table = describe_plan_check(&check, context.account(), &commands);
        Ok(TableScreen::push("Plan check".into(), table, None))
    })
}

/// Writes the handoff files of `rotation` to `folder`. Returns the request that shows what is next.
pub fn hand_off(
    rotation: &Rotation,
    folder: &str,
    cx: &ScreenContext,
) -> Result<AppRequest, Problem> {
    // The TUI shows no current folder, so the instructions have the whole path.
    let folder = PathBuf::from(expand_home(folder));
    let folder = std::path::absolute(&folder).unwrap_or(folder);
    let commands = &cx.settings.commands;
    let handoff = Handoff::from_journal(rotation)?;
    let folder = Some(folder.as_path());
    let view = HandoffView { handoff: &handoff, rotation, folder, commands, surface: Surface::Tui };
    let lines = [describe_written(&write_files(&view)?), view.lines()].concat();
    let text: Vec<_> = lines.iter().map(|line| line.text.as_str()).collect();
    let text = text.join("\n");
    Ok(AppRequest::show_notice(Dialog::copyable("Handoff", lines, text)))
}

async fn read_plan(path: &Path) -> Result<IacPlan, Problem> {
    if is_standard_input(path) {
        let problem = ErrorKind::Input.problem("standard input is the keyboard here");
        return Err(problem.next("Enter the path of a file."));
    }
    read_in_background(path, read_iac_plan).await
}
