//! The commands `plan`, `run`, `resume` and `rollback`.
//!
//! The last three open the TUI, unless `--yes` is given.

use std::path::Path;

use super::args::{
    ApprovalArgs, OnFailure, PlanArgs, ResumeArgs, RollbackArgs, RunArgs, SettingArgs,
};
use super::plan_input::PlanInput;
use super::value_issues::ValueIssues;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::iac::IacPlan;
use crate::domain::text::count;
use crate::domain::verdict::CheckStatus;
use crate::domain::{Account, ErrorKind, PreflightCheck, Problem, Remedy};
use crate::exec::{GoalRequest, Session};
use crate::input::{ValuesFile, is_standard_input, plan};
use crate::machine::{Consent, Goal, Header, Rotation, State};
use crate::plan::{Proposal, RequiredValue, ResuppliedValues, check_readers_can_join};
use crate::report::json::{PlanJson, SettingJson};
use crate::report::{OutputFormat, plain};
use crate::tui::StartScreen;
use crate::view::{
    Line, Surface, describe_check, describe_plan_review, describe_remedy, summarize_plan_review,
};

impl Invocation<'_> {
    /// Runs `changeover plan`: shows what a rotation would change, and optionally saves the plan.
    pub async fn plan(
        &mut self,
        plan_args: &PlanArgs,
        save_to: Option<&Path>,
    ) -> Result<Exit, Problem> {
        let mut input = plan_args.to_plan_input(self.host)?;
        self.ask_for_admin_logins(&mut input).await?;
        let settings = std::mem::take(&mut input.settings);
        let (context, proposal) = self.run_preflight(plan_args, input).await?;
        let account = context.account();
        if let Some(path) = save_to {
            plan::save(&proposal.plan, account, path)?;
            self.console.eprint([format!("Saved the plan as {}.", path.display())]);
            if proposal.plan_review.is_some() {
                let note = "It has no resource addresses, so its handoff will need --from-plan.";
                self.console.eprint([note.into()]);
            }
            if proposal.plan.emergency {
                self.console.eprint(["When you run it, pass --emergency again.".into()]);
            }
        }
        Ok(self.print_plan(&proposal, account, settings))
    }

    /// Prints `proposal` after the `settings` that it came from. Returns whether it could start.
    pub fn print_plan(
        &mut self,
        proposal: &Proposal,
        account: &Account,
        settings: Vec<SettingJson>,
    ) -> Exit {
        match self.format {
            OutputFormat::Json => {
                self.console.print_json(&PlanJson::new(proposal, account, settings));
            }
            OutputFormat::Text => {
                self.console.print(format_settings(settings));
                self.console.print(plain::proposal(proposal, account));
            }
        }
        if proposal.check_can_start().is_ok() { Exit::Done } else { Exit::Refused }
    }

    /// Runs `changeover run`: starts a new rotation.
    pub async fn run(&mut self, args: &RunArgs) -> Result<Exit, Problem> {
        let RunArgs { plan: plan_args, approval, note } = args;
        approval.validate()?;
        let mut input = plan_args.to_plan_input(self.host)?;
        input.plan.note.clone_from(&note.note);
        if !approval.yes {
            if plan_args.from_plan.as_deref().is_some_and(is_standard_input) {
                self.console.reattach_keyboard();
            }
            self.require_tui_with_flags(&plan_args.settings.watch)?;
        }
        if approval.yes {
            self.ask_for_admin_logins(&mut input).await?;
        }
        let (context, proposal) = self.run_preflight(plan_args, input).await?;
        self.start(context, proposal, &plan_args.settings, approval).await
    }

    /// Asks for the administrators' logins that the preflight needs, if there is a terminal.
    async fn ask_for_admin_logins(&self, input: &mut PlanInput) -> Result<(), Problem> {
        if self.console.can_prompt {
            let rotators = input.plan.rotators.iter();
            let required: Vec<_> =
                rotators.flat_map(|(name, it)| RequiredValue::admin_login(name, it)).collect();
            let typed = self.prompt_for_values(&required).await?;
            input
                .values
                .extend(typed.ok_or(ErrorKind::Interrupted.problem("the prompt was canceled"))?);
        }
        Ok(())
    }

    /// Starts the rotation of `proposal`, or without `--yes`, opens its review in the TUI.
    pub async fn start(
        &mut self,
        context: Context,
        proposal: Proposal,
        settings: &SettingArgs,
        approval: &ApprovalArgs,
    ) -> Result<Exit, Problem> {
        if proposal.changes_nothing() {
            let warnings = proposal.warnings.iter();
            self.console.eprint(warnings.map(|warning| format!("Warning: {warning}")));
            return Ok(self.finish_unchanged(&already_applied_message(&proposal)));
        }
        if !approval.yes {
            return self.run_tui(StartScreen::Review(proposal.into()), context).await;
        }

        // The first blocker decides the exit code. The others are only printed.
        if let Some((first, others)) = proposal.blockers().split_first() {
            self.console.eprint(others.iter().flat_map(plain::problem));
            return Err(first.clone());
        }
        if let Some(review) = &proposal.plan_review {
            let lines = describe_plan_review(review).into_iter().chain([Line::blank()]);
            let lines = summarize_plan_review(review).into_iter().chain(lines);
            self.console.eprint(lines.map(|line| line.text));
        }
        let required_values = proposal.required_values();
        let Some(values) = self.prompt_for_values(&required_values).await? else {
            return Ok(Exit::Interrupted);
        };
        let proposal = proposal.with_values(values);
        let session = Session::start(&context, &proposal).await?;

        let mut request = approval.goal_request(&settings.retention, &proposal.scope);
        request.consent.continue_at.extend(&settings.watch.continue_at);
        let on_failure = approval.failure_policy(&proposal.plan);
        let warnings = preflight_warnings(&proposal);
        self.run_unattended(&context, session, request, on_failure, &warnings).await
    }

    /// Runs `changeover resume`: continues a rotation, or its rollback, from where it stopped.
    pub async fn resume(&mut self, args: &ResumeArgs) -> Result<Exit, Problem> {
        let approval = &args.approval;
        if !approval.yes {
            self.require_tui_with_flags(&args.watch)?;
        }
        approval.validate()?;
        let rotation = self.find_and_add_note(args.id.as_deref(), "resume", &args.note).await?;
        let mut request = resume_request(args, &rotation)?;
        let mut warnings = Vec::new();
        if let Some(path) = &args.values {
            let Header { plan, scope, .. } = &*rotation.header;
            let file =
                self.host.interrupts.exit_if_interrupted_during(|| ValuesFile::read(path))?;
            let only_known = args.only_known || plan.only_known;
            warnings = ValueIssues { issues: file.issues, only_known }.check(plan)?;
            let supplied = ResuppliedValues::new(file.values, plan, scope);
            if !only_known {
                supplied.check_all_known(scope)?;
            } else if !supplied.unknown_keys.is_empty() {
                let keys = count(supplied.unknown_keys.len(), "key");
                warnings.push(format!("Ignored {keys} of the values file."));
            }
            request.values = supplied.values;
        }

        if args.include_readers {
            check_readers_can_join(&rotation)?;
        }

        let state = rotation.state();
        if state == State::Done {
            // A finished rotation is resumed only to delete the old secrets that it retained.
            let has_old_secrets =
                rotation.remaining_old_secrets().chain(rotation.kept_old()).next().is_some();
            if !(args.retention.no_retain && has_old_secrets) {
                return Ok(self.finish_with_summary(&rotation, Exit::Done).await);
            }
        } else if !args.forward && !args.adopt {
            if state == State::RolledBack {
                return Ok(self.finish_with_summary(&rotation, Exit::Done).await);
            }
            let someone_else_deployed = state == State::Failed && rotation.someone_else_deployed();
            if state == State::Closed || (approval.yes && someone_else_deployed) {
                return Ok(self.finish_with_summary(&rotation, Exit::Refused).await);
            }
            if let Some(goal) = rotation.goal()
                && goal.is_rollback()
                && rotation.pending_action().is_some()
            {
                // An unfinished rollback is resumed as a rollback.
                request.goal = goal;
                request.consent = request.consent.inheriting_from(rotation.consent());
            } else if let Some(last_step) = approval.until
                && !args.include_readers
                && last_step < rotation.next_forward_step()
            {
                let message = format!("Rotation {} is already past {last_step}.", rotation.id());
                return Ok(self.finish_unchanged(&message));
            }
        }

        let (context, session) = self.open_session(&rotation).await?;
        if args.include_readers {
            let propose = context.propose_readers(&rotation, &args.overrides);
            request.added_readers = self.read(&context, "Searching for readers", propose).await?;
            match &request.added_readers {
                Some(added) => {
                    warnings.extend(doubtful_checks(&added.checks));
                    warnings.extend(added.warnings.iter().cloned());
                }
                None => warnings.push("No other service, rule or schedule can be moved.".into()),
            }
        }
        if approval.yes {
            let on_failure = approval.failure_policy(&rotation.header.plan);
            self.run_unattended(&context, session, request, on_failure, &warnings).await
        } else {
            self.run_tui(StartScreen::Rotation(session.into(), request.into()), context).await
        }
    }

    /// Runs `changeover rollback`: undoes a rotation, or its later steps.
    pub async fn rollback(&mut self, args: &RollbackArgs) -> Result<Exit, Problem> {
        if !args.yes {
            self.require_tui_with_flags(&args.watch)?;
        }
        let id = args.id.as_deref();
        let selected = self.find_rotation(id, "rollback").await?;
        if args.yes && !self.confirm_rollback_target(&selected, id).await? {
            return Ok(Exit::Interrupted);
        }
        let rotation = self.find_and_add_note(Some(selected.id()), "rollback", &args.note).await?;
        if rotation.state() == State::RolledBack {
            return Ok(self.finish_with_summary(&rotation, Exit::Done).await);
        }
        let request = rollback_request(args, &rotation)?;
        let (context, session) = self.open_session(&rotation).await?;
        if args.yes {
            self.run_unattended(&context, session, request, OnFailure::Stop, &[]).await
        } else {
            self.run_tui(StartScreen::Rotation(session.into(), request.into()), context).await
        }
    }

    /// Connects to AWS and locks `rotation`.
    ///
    /// Fails if the journal has changed since `rotation` was read, because the caller based its
    /// request on that earlier state.
    pub async fn open_session(
        &mut self,
        rotation: &Rotation,
    ) -> Result<(Context, Session), Problem> {
        self.default_region = Some(rotation.header.account.region.clone());
        let open = async |context: &Context| Session::open(context, rotation.id()).await;
        let (context, session) = self.connect_and_read("Opening the journal", open).await?;
        if session.rotation().record_count() != rotation.record_count() {
            return Err(ErrorKind::Refused
                .problem(format!("rotation {} was just changed by another process", rotation.id()))
                .next("Check its status, then try again."));
        }
        Ok((context, session))
    }

    /// Connects to AWS, works out what `input` would change, and runs the preflight checks.
    pub async fn run_preflight(
        &mut self,
        plan_args: &PlanArgs,
        input: PlanInput,
    ) -> Result<(Context, Proposal), Problem> {
        let PlanInput { mut plan, iac_plan, values, value_issues, mut warnings, .. } = input;
        if let Some(plan_region) = &mut plan.region
            && let Some(selected_region) = &self.host.connection.region
            && plan_region != selected_region
        {
            warnings.push(format!(
                "The plan is for {plan_region}, but --region or the environment selects \
                 {selected_region}."
            ));
            plan_region.clone_from(selected_region);
        }
        let region_of_resources = iac_plan.as_ref().and_then(IacPlan::only_region);
        self.default_region = region_of_resources.or(plan.region.clone());
        let propose = async |context: &Context| {
            plan_args.services.check_arn_accounts(context.account())?;
            let mut proposal = match iac_plan {
                Some(iac_plan) => {
                    Box::pin(context.propose_from_plan(iac_plan, plan, values)).await?
                }
                None => context.propose(plan, values).await?,
            };
            plan_args.services.check_trigger_clusters(&proposal.scope)?;
            proposal.warnings.extend(warnings);
            Ok(proposal)
        };
        value_issues.report(self.connect_and_read("Running the preflight checks", propose).await)
    }
}

/// Formats each setting after its origin. A blank line follows, unless there are no settings.
fn format_settings(settings: Vec<SettingJson>) -> Vec<String> {
    let rows: Vec<_> = settings
        .into_iter()
        .map(|setting| vec![setting.origin, format!("{} = {}", setting.key, setting.value)])
        .collect();
    let mut lines = plain::align_columns(&rows);
    if !lines.is_empty() {
        lines.push(String::new());
    }
    lines
}

/// Returns the message for a plan that changes nothing, with the flags that would change that.
fn already_applied_message(proposal: &Proposal) -> String {
    let mut sentences = vec![format!(
        "The plan is already applied, so nothing was changed: {}.",
        proposal.already_applied.join("; ")
    )];
    let remedies = proposal.remedies.iter();
    sentences.extend(remedies.filter_map(|remedy| describe_remedy(*remedy, Surface::Cli)));
    sentences.join(" ")
}

/// Returns a line for each preflight check that did not pass, then the plan's warnings, and then
/// the flags that resolve those warnings.
fn preflight_warnings(proposal: &Proposal) -> Vec<String> {
    let mut warnings = doubtful_checks(&proposal.checks);
    warnings.extend(proposal.warnings.iter().cloned());
    for &remedy in &proposal.remedies {
        // `RotateAgain` refers to an entry that is already applied, and those are not printed here.
        if remedy != Remedy::RotateAgain {
            warnings.extend(describe_remedy(remedy, Surface::Cli));
        }
    }
    warnings
}

/// Returns a line for each of `checks` that did not pass.
fn doubtful_checks(checks: &[PreflightCheck]) -> Vec<String> {
    let doubtful = checks.iter().filter(|check| check.status != CheckStatus::Passed);
    let lines = doubtful.filter_map(|check| describe_check(check, Surface::Cli).into_iter().next());
    lines.map(|line| line.text).collect()
}

/// Returns the request that runs `rotation` forward with the flags of `resume`.
fn resume_request(args: &ResumeArgs, rotation: &Rotation) -> Result<GoalRequest, Problem> {
    let scope = &rotation.header.scope;
    let cleanup = args.trash.apply_to(rotation.cleanup().clone())?;
    let cleanup = args.retention.apply_to(args.search.apply_to(cleanup))?;
    scope.check_retained(&cleanup)?;

    let mut request = args.approval.goal_request(&args.retention, scope);
    request.adopt = args.adopt;
    request.watch = Some(args.watch.apply_to(rotation.watch_rules()));
    request.cleanup = Some(cleanup);
    request.consent.continue_at.extend(&args.watch.continue_at);
    request.consent.approve_commands = args.hooks.approve_commands;
    request.consent.rerun_interrupted_hook = args.hooks.rerun_interrupted_hook();
    Ok(request)
}

/// Returns the request that rolls `rotation` back with the flags of `rollback`.
fn rollback_request(args: &RollbackArgs, rotation: &Rotation) -> Result<GoalRequest, Problem> {
    let cleanup = args.trash.apply_to(rotation.cleanup().clone())?;
    Ok(GoalRequest {
        watch: Some(args.watch.apply_to(rotation.watch_rules())),
        cleanup: Some(args.search.apply_to_rollback(cleanup)),
        consent: Consent {
            rebase: args.rebase,
            allow_outdated_values: args.allow_outdated_values,
            allow_irreversible: args.allow_irreversible,
            approve_commands: args.hooks.approve_commands,
            continue_at: args.watch.continue_at.iter().copied().collect(),
            rerun_interrupted_hook: args.hooks.rerun_interrupted_hook(),
            ..Consent::unattended()
        },
        ..Goal::roll_back_to(args.to).into()
    })
}
