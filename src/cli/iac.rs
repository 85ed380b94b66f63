//! The commands `handoff` and `check-plan`, for Terraform and Pulumi.

use std::path::Path;

use super::args::{CheckPlanArgs, HandoffArgs};
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::Problem;
use crate::domain::iac::IacPlan;
use crate::iac::{Handoff, PlanCheck};
use crate::input::read_iac_plan;
use crate::report::json::{HandoffJson, PlanCheckJson};
use crate::report::plain::{self, RowDetails};
use crate::report::{AnnotationLevel, OutputFormat, handoff_files};
use crate::view::{HandoffView, Row, Surface, describe_hazard_fix, describe_plan_check};

impl Invocation<'_> {
    /// Runs `changeover handoff`. It reads only the journal, and the plan if one is given.
    pub async fn handoff(&mut self, args: &HandoffArgs) -> Result<Exit, Problem> {
        let plan = args.from_plan.as_deref().map(|path| self.read_iac_plan(path)).transpose()?;
        let rotation = self.find_journal_or_latest(args.id.as_deref(), "handoff").await?.rotation?;
        let handoff = match plan {
            Some(plan) => Handoff::from_plan(&rotation, plan)?,
            None => Handoff::from_journal(&rotation)?,
        };
        let view = HandoffView {
            handoff: &handoff,
            rotation: &rotation,
            folder: args.out.as_deref(),
            commands: &self.host.commands,
            surface: Surface::Cli,
        };
        let files = handoff_files::write_files(&view)?;
        match self.format {
            OutputFormat::Json => self.console.print_json(&HandoffJson::new(&view, &files)),
            OutputFormat::Text => self.console.print(view.lines().iter().map(plain::line)),
        }
        self.console.eprint(handoff_files::describe_written(&files).iter().map(plain::line));
        Ok(Exit::Done)
    }

    /// Runs `changeover check-plan`. It exits with [`Exit::Refused`] if the plan is not safe.
    pub async fn check_plan(&mut self, args: &CheckPlanArgs) -> Result<Exit, Problem> {
        let plan = self.read_iac_plan(&args.file)?;
        self.default_region = plan.only_region();
        let run_check = async |context: &Context| {
            let regions = args.regions.combined_with(&context.defaults.cleanup.regions);
            context.check_plan(plan, &regions).await
        };
        let (context, check) = self.connect_and_read("Checking the plan", run_check).await?;
        let commands = &self.host.commands;
        match self.format {
            OutputFormat::Json => self.console.print_json(&PlanCheckJson::new(&check, commands)),
            OutputFormat::Text => {
                let mut table = describe_plan_check(&check, context.account(), commands);
                omit_repeated_fixes(&mut table.rows);
                self.console.print(plain::titled_table(&table, RowDetails::Show));
            }
        }
        self.annotate_plan_check(&check);
        Ok(if check.is_safe() { Exit::Done } else { Exit::Refused })
    }

    fn read_iac_plan(&self, path: &Path) -> Result<IacPlan, Problem> {
        self.host.interrupts.exit_if_interrupted_during(|| read_iac_plan(path))
    }

    fn annotate_plan_check(&mut self, check: &PlanCheck) {
        for hazard in &check.hazards {
            let level =
                if hazard.is_blocking { AnnotationLevel::Error } else { AnnotationLevel::Warning };
            let fix = describe_hazard_fix(hazard, check.tool, &self.host.commands);
            self.console
                .annotate(level, &[hazard.resource.to_string(), hazard.detail.clone(), fix]);
        }
        let gaps = check.coverage.unsearched().into_iter();
        let gaps = gaps.map(|gap| format!("Could not be searched: {gap}."));
        for unknown in check.unknowns.iter().cloned().chain(gaps) {
            self.console.annotate(AnnotationLevel::Warning, &[unknown]);
        }
    }
}

/// Leaves the fix only on the last of each run of findings that have the same one.
fn omit_repeated_fixes(findings: &mut [Row]) {
    for run in findings.chunk_by_mut(|one, next| one.details.last() == next.details.last()) {
        for finding in run.iter_mut().rev().skip(1) {
            finding.details.pop();
        }
    }
}
