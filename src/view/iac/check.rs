//! The result of `check-plan`.

use crate::domain::Account;
use crate::domain::iac::{Hazard, HazardKind, PlanTool};
use crate::domain::text::count;
use crate::iac::PlanCheck;
use crate::view::readers::describe_coverage;
use crate::view::{CommandBuilder, Line, Row, SCRIPT_FILE, Table, Tone};

/// Returns a table with a row for each hazard. The last line of its details is the fix.
pub fn describe_plan_check(
    check: &PlanCheck,
    account: &Account,
    commands: &CommandBuilder,
) -> Table {
    let mut rows = Vec::new();
    for hazard in &check.hazards {
        let (tone, level) =
            if hazard.is_blocking { (Tone::Bad, "problem") } else { (Tone::Warning, "warning") };
        let mut details = vec![Tone::Plain.line(&hazard.detail)];
        let fix = describe_hazard_fix(hazard, check.tool, commands);
        details.extend(Line::labelled("Fix", [fix.as_str()]));
        let cells = vec![level.into(), hazard.kind.as_str().into(), hazard.resource.to_string()];
        rows.push(Row { tone, cells, details });
    }

    let problems = check.hazards.iter().filter(|hazard| hazard.is_blocking).count();
    let verdict = match problems {
        0 => Tone::Good.line("No problem was found."),
        _ => Tone::Bad
            .line(format!("Do not apply this plan: it has {}.", count(problems, "problem"))),
    };
    let mut notes: Vec<_> = check.unknowns.iter().map(|text| Tone::Unknown.line(text)).collect();
    notes.extend(describe_coverage(&check.coverage));
    notes.push(match check.rotation_count {
        0 => Tone::Unknown.line("This state store has no rotations to compare the plan with."),
        total => Tone::Quiet.line(format!("Compared with {}.", count(total, "rotation"))),
    });
    notes.push(verdict);
    let title = format!("{}, account {account}", check.tool.plan_name());
    Table { title, heading: &["LEVEL", "FINDING", "RESOURCE"], rows, notes }
}

/// Says what to do about `hazard`, in a plan that `tool` made.
pub fn describe_hazard_fix(hazard: &Hazard, tool: PlanTool, commands: &CommandBuilder) -> String {
    let id = hazard.rotation.as_deref().unwrap_or_default();
    let handoff = commands.line(["handoff", id, "--from-plan", "FILE", "--out", "."]);
    let [retain, ignore] = match tool {
        PlanTool::Terraform => [
            "first apply skip_destroy = true to the task definition",
            "Add value to ignore_changes. For a write-only value add value_wo_version instead, \
             and in Secrets Manager, secret_string or secret_string_wo_version. A secret's version \
             must be imported with the secret.",
        ],
        PlanTool::Pulumi => [
            "first deploy retainOnDelete on the task definition",
            "Add value, or in Secrets Manager secretString, to ignoreChanges, and run `pulumi \
             refresh`.",
        ],
    };
    match hazard.kind {
        HazardKind::DeletesSecretInUse if !hazard.is_blocking => {
            "Make sure that the application does not read the secret itself.".into()
        }
        HazardKind::DeletesSecretInUse => format!(
            "Move what uses the secret first. For a rename, run: {}",
            commands.line(["run", "--from-plan", "FILE"])
        ),
        HazardKind::DeletesSecretOfRotation if tool == PlanTool::Pulumi => format!(
            "Deploy retainOnDelete first, or finish the rotation first: {}",
            commands.line(["resume", id])
        ),
        HazardKind::MissesImport if tool == PlanTool::Pulumi => {
            format!("Set all the options that this lists: {}", commands.line(["handoff", id]))
        }
        HazardKind::DeletesSecretOfRotation | HazardKind::MissesImport => format!(
            "Run `sh {SCRIPT_FILE}`, and plan again. Until then, Terraform ignores the imports. To \
             write the files anew: {handoff}"
        ),
        HazardKind::RevertsRotation => {
            format!("Give your code the names that are in use. This lists the steps: {handoff}")
        }
        HazardKind::OverwritesValue if hazard.rotation.is_none() => {
            format!(
                "To copy the live value, run: {}",
                commands.line(["run", "--from-plan", "FILE"])
            )
        }
        HazardKind::OverwritesValue => ignore.into(),
        HazardKind::DeregistersRevision if hazard.is_blocking => {
            format!("If the plan imports the revision, remove that import. Otherwise, {retain}.")
        }
        HazardKind::DeregistersRevision => format!("To keep that revision, {retain}."),
        HazardKind::RevokesAccess => {
            "Allow both the old and the new names until step 5 is done.".into()
        }
    }
}
