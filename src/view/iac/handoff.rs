//! The instructions of a handoff.

use std::collections::BTreeSet;
use std::path::Path;

use crate::domain::iac::PlanTool;
use crate::domain::text::{capitalize, list, shell_quote};
use crate::iac::{CodeEdit, Direction, Handoff, Import};
use crate::machine::{Rotation, State};
use crate::view::preview::section;
use crate::view::{CommandBuilder, Line, Surface, Tone};

/// The name of the file that has Terraform's `import` blocks.
pub const IMPORTS_FILE: &str = "changeover_imports.tf";
/// The name of the script that drops resources from Terraform's state.
pub const SCRIPT_FILE: &str = "changeover_handoff.sh";

/// The handoff of a rotation, with what its instructions depend on.
pub struct HandoffView<'a> {
    pub handoff: &'a Handoff,
    pub rotation: &'a Rotation,
    /// The folder that the files are written to, if they are.
    pub folder: Option<&'a Path>,
    pub commands: &'a CommandBuilder,
    pub surface: Surface,
}

impl HandoffView<'_> {
    /// Describes the whole handoff. What the operator has to do comes where it stays in view: last
    /// on the command line, and first in the TUI.
    pub fn lines(&self) -> Vec<Line> {
        let Handoff { tool, direction, edits, .. } = self.handoff;
        let subject = match direction {
            Direction::Forward => "rotation",
            Direction::Back => "the rollback of rotation",
        };
        let id = self.rotation.id();
        let workloads = self.rotation.header.scope.title();
        let title =
            Tone::Heading.line(format!("Handoff of {subject} {id} ({workloads}) to {tool}"));

        let edits = edits.iter().map(|edit| format!("- {}", describe_edit(edit, *tool)));
        let steps =
            self.steps().into_iter().zip(1..).map(|(step, number)| format!("{number}. {step}"));
        let mut work = indented_section("Edits that remain in your code", edits);
        work.extend(indented_section("Next", steps));
        match self.surface {
            Surface::Cli => [vec![title], self.resources(), work].concat(),
            Surface::Tui | Surface::Dialog => [vec![title], work, self.resources()].concat(),
        }
    }

    fn resources(&self) -> Vec<Line> {
        let Handoff { tool, removals, imports, .. } = self.handoff;
        if *tool == PlanTool::Pulumi {
            let option =
                |it: &Import| [it.address.to_string(), format!("   import: \"{}\"", it.id)];
            return indented_section("Resource options to set", imports.iter().flat_map(option));
        }
        let dropped: BTreeSet<_> = removals.iter().map(|it| it.address.to_string()).collect();
        let import = |it: &Import| [it.address.to_string(), format!("   {}", it.id)];
        [
            indented_section(
                "The script will drop these from the state, and delete nothing",
                dropped,
            ),
            indented_section("The apply will import these", imports.iter().flat_map(import)),
        ]
        .concat()
    }

    /// Returns what the operator does next, in order.
    pub fn steps(&self) -> Vec<String> {
        let steps = match self.handoff.tool {
            PlanTool::Terraform => self.terraform_steps(),
            PlanTool::Pulumi => self.pulumi_steps(),
        };
        self.edit_step().map(String::from).into_iter().chain(steps).collect()
    }

    fn edit_step(&self) -> Option<&'static str> {
        let Handoff { direction, edits, .. } = self.handoff;
        let changes_name = edits.iter().any(|edit| matches!(edit, CodeEdit::SetName { .. }));
        match direction {
            Direction::Forward if changes_name => Some(
                "Make the edits above. If that changes an address, make a new plan, and start the \
                 handoff again from it.",
            ),
            Direction::Back if changes_name => {
                Some("Make the edits above, by reverting the change that renamed the secrets.")
            }
            Direction::Forward | Direction::Back => {
                (!edits.is_empty()).then_some("Make the edits above.")
            }
        }
    }

    fn terraform_steps(&self) -> Vec<String> {
        let script = format!("sh {SCRIPT_FILE}");
        let run_script = match self.folder {
            Some(folder) if folder == Path::new(".") => format!("Run: {script}"),
            Some(folder) => {
                format!("Run: cd {} && {script}", shell_quote(&folder.to_string_lossy()))
            }
            None => format!(
                "In your root module, repeat this command with `--out .`, and run: {script}"
            ),
        };
        let mut steps = vec![
            format!("{run_script}  # for OpenTofu, first export TERRAFORM=tofu"),
            format!(
                "Check: terraform plan -out=p && terraform show -json p | {}",
                self.check_plan()
            ),
            "Run: terraform apply p  # it may also remove changeover's tags".into(),
            format!("Delete {IMPORTS_FILE} and {SCRIPT_FILE}, and merge your code."),
        ];
        steps.extend(self.finishing_step());
        steps
    }

    fn pulumi_steps(&self) -> Vec<String> {
        let mut finishing_step = self.finishing_step();
        let mut steps = Vec::new();
        let unretained = self.handoff.removals.iter().filter(|removal| !removal.is_retained);
        let unretained = list(unretained.map(|removal| removal.address.short()));
        if let Some(step) = finishing_step.take_if(|_| !unretained.is_empty()) {
            steps.push(format!(
                "Let nobody run pulumi up yet. It would delete what a rollback needs, because the \
                 preview showed no retainOnDelete on {unretained}."
            ));
            steps.push(step);
        }
        if !self.handoff.imports.is_empty() {
            steps.push("Set the listed resource options.".into());
        }
        steps.push(format!("Check: pulumi preview --json --show-sames | {}", self.check_plan()));
        steps.push("Run: pulumi up".into());
        steps.extend(finishing_step);
        steps.push("Remove the options import and retainOnDelete, and run pulumi up.".into());
        steps
    }

    fn check_plan(&self) -> String {
        self.commands.line(["check-plan", "-"])
    }

    /// Returns the step that finishes the rotation or its rollback, unless that is done.
    fn finishing_step(&self) -> Option<String> {
        let rotation = self.rotation;
        let (purpose, flags): (_, &[_]) = match self.handoff.direction {
            Direction::Forward if rotation.state() == State::AwaitingDeletion => {
                ("Delete the old secrets", &["--yes", "--delete-old"])
            }
            Direction::Back if rotation.has_unfinished_rollback() => ("Finish the rollback", &[]),
            Direction::Forward | Direction::Back => return None,
        };
        Some(match self.surface {
            Surface::Cli => {
                format!("{purpose}: {}", self.commands.for_rotation("resume", rotation, flags))
            }
            Surface::Tui | Surface::Dialog => {
                format!("{purpose}: press Enter on the rotation's screen.")
            }
        })
    }
}

fn indented_section(heading: &str, texts: impl IntoIterator<Item = String>) -> Vec<Line> {
    section(heading, texts.into_iter().map(|text| Tone::Plain.line(format!("   {text}"))).collect())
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
        CodeEdit::IgnoreValue { address, attribute } if tool == PlanTool::Pulumi => format!(
            "{address}: add {}, unless it has that. Otherwise the import fails, or Pulumi writes \
             the code's value over the one in use.",
            ignore(attribute)
        ),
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
            "The revision of {family} that runs is not from this code, so it is not imported. If a \
             pipeline has its own copy of the task definition, change the names there too."
        ),
        CodeEdit::UpdateTrigger { trigger, revision } => {
            format!("If your code pins {trigger} to a revision, make that {revision}.")
        }
    }
}
