//! The instructions of a handoff.

use std::path::Path;

use crate::domain::iac::PlanTool;
use crate::domain::text::{capitalize, count, list, shell_quote};
use crate::iac::{CodeEdit, Direction, Handoff, Import};
use crate::machine::{Rotation, State};
use crate::view::preview::section;
use crate::view::{CommandBuilder, Line, Tone};

/// The name of the file that has Terraform's `import` blocks.
pub const IMPORTS_FILE: &str = "changeover_imports.tf";
/// The name of the script that drops resources from Terraform's state.
pub const SCRIPT_FILE: &str = "changeover_handoff.sh";

/// Describes the whole handoff of `rotation`. Its files are in `folder`, if they were written.
///
/// What the operator has to do comes last, where a terminal leaves it in view.
pub fn describe_handoff(
    handoff: &Handoff,
    rotation: &Rotation,
    folder: Option<&Path>,
    commands: &CommandBuilder,
) -> Vec<Line> {
    let Handoff { tool, removals, imports, edits, .. } = handoff;
    let subject = match handoff.direction {
        Direction::Forward => "rotation",
        Direction::Back => "the rollback of rotation",
    };
    let title = rotation.header.scope.title();
    let mut lines = vec![
        Tone::Heading.line(format!("Handoff of {subject} {} ({title}) to {tool}", rotation.id())),
    ];
    let indented = |text: String| Tone::Plain.line(format!("   {text}"));

    let mut dropped: Vec<_> = removals.iter().map(|removal| removal.address.to_string()).collect();
    dropped.dedup();
    if *tool == PlanTool::Terraform {
        let heading = format!(
            "Dropped from the state, and not deleted: {}",
            count(dropped.len(), "resource")
        );
        lines.extend(section(&heading, dropped.into_iter().map(indented).collect()));
    }
    let describe_import = |Import { address, id }: &Import| match tool {
        PlanTool::Terraform => [address.to_string(), format!("   {id}")],
        PlanTool::Pulumi => [address.to_string(), format!("   import: \"{id}\"")],
    };
    let heading = match tool {
        PlanTool::Terraform => format!("Imported: {}", count(imports.len(), "resource")),
        PlanTool::Pulumi => "Resource options to set".into(),
    };
    lines.extend(section(
        &heading,
        imports.iter().flat_map(describe_import).map(indented).collect(),
    ));

    let edits = edits.iter().map(|edit| indented(format!("- {}", describe_edit(edit, *tool))));
    lines.extend(section("Edits that remain in your code", edits.collect()));
    let steps = handoff_steps(handoff, rotation, folder, commands).into_iter().zip(1..);
    let steps = steps.map(|(step, number)| indented(format!("{number}. {step}")));
    lines.extend(section("Next", steps.collect()));
    lines
}

/// Returns what the operator does next, in order. The files are in `folder`, if they were written.
pub fn handoff_steps(
    handoff: &Handoff,
    rotation: &Rotation,
    folder: Option<&Path>,
    commands: &CommandBuilder,
) -> Vec<String> {
    let finish = match (handoff.direction, rotation.state()) {
        (Direction::Forward, State::AwaitingDeletion) => Some(format!(
            "Run step 5: {}",
            commands.for_rotation("resume", rotation, &["--yes", "--delete-old"])
        )),
        (Direction::Back, _) if rotation.has_unfinished_rollback() => {
            Some(format!("Finish the rollback: {}", commands.for_rotation("resume", rotation, &[])))
        }
        (Direction::Forward | Direction::Back, _) => None,
    };
    let check = commands.line(["check-plan", "-"]);
    let mut steps = Vec::from_iter(edit_step(handoff));
    match handoff.tool {
        PlanTool::Terraform => {
            steps.push(match folder {
                Some(folder) if folder == Path::new(".") => format!("Run: sh {SCRIPT_FILE}"),
                Some(folder) => {
                    format!(
                        "Run: cd {} && sh {SCRIPT_FILE}",
                        shell_quote(&folder.to_string_lossy())
                    )
                }
                None => format!(
                    "In your root module, repeat this command with `--out .`, and run: sh \
                     {SCRIPT_FILE}"
                ),
            });
            steps.push(format!("Check: terraform plan -out=p && terraform show -json p | {check}"));
            steps.push("Run: terraform apply p".into());
            steps.push(format!("Delete {IMPORTS_FILE} and {SCRIPT_FILE}, and merge your code."));
            steps.extend(finish);
        }
        PlanTool::Pulumi => {
            let (finish_first, finish_last) = match finish {
                Some(step) if handoff.needs_retention() => (Some(step), None),
                step => (None, step),
            };
            steps.extend(finish_first.map(|step| format!("{} {step}", retention_warning(handoff))));
            if !handoff.imports.is_empty() {
                steps.push("Set the resource options above.".into());
            }
            steps.push(format!("Check: pulumi preview --json --show-sames | {check}"));
            steps.push("Run: pulumi up".into());
            steps.extend(finish_last);
            steps.push("Remove the options import and retainOnDelete, and run pulumi up.".into());
        }
    }
    steps
}

fn edit_step(handoff: &Handoff) -> Option<String> {
    let changes_name = |edit: &CodeEdit| matches!(edit, CodeEdit::SetName { .. });
    if handoff.direction == Direction::Forward && handoff.edits.iter().any(changes_name) {
        return Some(
            "Make the edits above. If that changes an address, make a new plan, and start the \
             handoff again from it."
                .into(),
        );
    }
    (!handoff.edits.is_empty()).then(|| "Make the edits above.".into())
}

fn retention_warning(handoff: &Handoff) -> String {
    let unretained = handoff.removals.iter().filter(|removal| !removal.is_retained);
    format!(
        "The preview showed no retainOnDelete on {}, so pulumi up would delete what a rollback \
         needs. Let nobody run it yet.",
        list(unretained.map(|removal| &removal.address))
    )
}

/// Returns Pulumi's name for the Terraform attribute `name`.
fn pulumi_attribute(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| name + &capitalize(word))
}

/// Describes one edit to the code of `tool`.
pub fn describe_edit(edit: &CodeEdit, tool: PlanTool) -> String {
    let ignore = |attribute: &str| match tool {
        PlanTool::Terraform => format!("lifecycle {{ ignore_changes = [{attribute}] }}"),
        PlanTool::Pulumi => format!("ignoreChanges: [\"{}\"]", pulumi_attribute(attribute)),
    };
    match edit {
        CodeEdit::SetName { address, name } => format!(
            "{address}: set its name, and any reference that spells it out, to {}.",
            name.without_prefix()
        ),
        CodeEdit::RemoveResource { address } => format!("{address}: remove it."),
        CodeEdit::AddResource { name } => format!(
            "If {tool} is to manage {name}, add a resource for it, make a new plan, and start the \
             handoff again from it."
        ),
        CodeEdit::ImportByHand { address, name } => {
            format!("{address}: import {name} yourself, because the journal does not have its ID.")
        }
        CodeEdit::IgnoreValue { address, attribute } => format!(
            "{address}: add {}, unless it has that. Otherwise {tool} writes the code's value over \
             the one in use.",
            ignore(attribute)
        ),
        CodeEdit::CheckWriteOnlyValue { address, attribute } => format!(
            "{address}: {tool} writes the code's value again after the import. If that value may \
             be outdated, add {}.",
            ignore(attribute)
        ),
        CodeEdit::ChangeReference { variable, from, to } => {
            let subject = variable.as_deref().unwrap_or("the task definition");
            match (from, to) {
                (Some(from), Some(to)) => {
                    format!("Make {subject} reference {to} instead of {from}.")
                }
                (None, Some(to)) => {
                    format!("Make {subject} a secret variable that references {to}.")
                }
                (_, None) => format!("Remove {subject} from the task definition's secrets."),
            }
        }
        CodeEdit::UpdatePipeline { family } => format!(
            "This code does not deploy {family}, so its revision is not imported. If your pipeline \
             has its own copy of the task definition, change the names there too."
        ),
        CodeEdit::UpdateTrigger { trigger, revision } => {
            format!("If your code pins {trigger} to a revision, make that {revision}.")
        }
    }
}
