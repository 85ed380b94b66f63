//! `plan`, `run`, `resume` and `rollback`, and the choice between the TUI and `--yes`.

use std::path::Path;

use super::args::{Change, CutOff, OnFailure, Resume, Rollback, Run};
use super::request::Request;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::verdict::CheckStatus;
use crate::domain::{ErrorKind, Problem, fold};
use crate::exec::{GoalRequest, Session};
use crate::input::{ValueFile, plan};
use crate::machine::{Consent, Goal, Rotation, State};
use crate::plan::{EnteredValues, Proposal};
use crate::report::{json, plain};
use crate::tui::Start;
use crate::view::describe_check;

impl Invocation<'_> {
    pub async fn plan(&mut self, change: &Change, save: Option<&Path>) -> Result<Exit, Problem> {
        let mut request = change.request(&self.host.config)?;
        let merged = std::mem::take(&mut request.merged);
        let (context, proposal) = self.propose(change, request).await?;
        if let Some(path) = save {
            plan::save(&proposal.plan, context.account(), path)?;
            self.console.aside([format!("Saved the plan as {}.", path.display())]);
        }
        if self.json {
            let mut document = json::proposal(&proposal, context.account());
            document["settings"] = merged.iter().map(|[key, value, from]| serde_json::json!({"key": key, "value": value, "from": from})).collect();
            self.console.json(&document);
        } else {
            let rows = Vec::from_iter(
                merged.into_iter().map(|[key, value, from]| vec![from, format!("{key} = {value}")]),
            );
            self.console
                .result(plain::table(&rows).into_iter().chain(rows.first().map(|_| String::new())));
            self.console.result(plain::proposal(&proposal, context.account()));
        }
        Ok(if proposal.check().is_ok() { Exit::Done } else { Exit::Refused })
    }

    pub async fn run(&mut self, Run { change, approval, note }: &Run) -> Result<Exit, Problem> {
        approval.check()?;
        let mut request = change.request(&self.host.config)?;
        request.plan.note.clone_from(&note.note);
        if !approval.yes {
            self.check_screen_for(&change.watch)?;
        }
        let (context, proposal) = self.propose(change, request).await?;
        if proposal.changes_nothing() {
            let parts = proposal.in_effect.join("; ");
            self.console
                .aside(proposal.warnings.iter().map(|warning| format!("Warning: {warning}")));
            return Ok(self.nothing_to_do(&format!(
                "The plan is in effect already, so nothing is changed: {parts}."
            )));
        } else if !approval.yes {
            return self.attend_with(Start::Review(proposal.into()), async { Ok(context) }).await;
        }
        if let [first, others @ ..] = &proposal.blockers()[..] {
            self.console.aside(others.iter().flat_map(plain::problem));
            return Err(first.clone());
        }
        if !proposal.wanted().is_empty() {
            self.check_prompt()?;
        }
        let Some(values) = self.ask(&proposal.wanted()).await? else {
            return Ok(Exit::Interrupted);
        };
        let proposal = proposal.with_values(values);
        let session = Session::start(&context, &proposal).await?;

        let doubts = proposal.checks.iter().filter(|check| check.mark != CheckStatus::Passed);
        let doubts = doubts.filter_map(|check| {
            Some(describe_check(check, crate::view::Surface::Cli).into_iter().next()?.text)
        });
        let warnings: Vec<_> = doubts.chain(proposal.warnings.iter().cloned()).collect();
        let mut order = approval.order(&change.retention, &proposal.scope);
        order.consent.proceed.extend(&change.watch.proceed);
        self.drive(&context, session, order, approval.on_failure(&proposal.plan), &warnings).await
    }

    pub async fn resume(&mut self, arguments: &Resume) -> Result<Exit, Problem> {
        let Resume {
            id,
            adopt,
            forward,
            values,
            cut_off_hook,
            approve_commands,
            note,
            approval,
            trash,
            retention,
            search,
            watch,
        } = arguments;
        if !approval.yes {
            self.check_screen_for(watch)?;
        }
        approval.check()?;
        let rotation = self.find_and_note(id.as_deref(), "resume", note).await?;
        let cleanup = retention.over(search.over(trash.over(rotation.cleanup().clone())?))?;
        rotation.header.scope.check_retained(&cleanup)?;
        let mut order = approval.order(retention, &rotation.header.scope);
        order.consent.proceed.extend(&watch.proceed);
        order.consent.commands = *approve_commands;
        order.consent.rerun = cut_off_hook.map(|action| action == CutOff::Rerun);
        if let Some(path) = values {
            order.values = values_for(&rotation, ValueFile::read(path)?)?;
        }
        match (rotation.state(), rotation.goal()) {
            (State::Done, _)
                if retention.no_retain
                    && rotation.undeleted().chain(rotation.spared()).next().is_some() => {}
            (State::Done, _) => return Ok(self.conclude(&rotation, Exit::Done).await),
            _ if *forward || *adopt => {}
            (State::RolledBack, _) => return Ok(self.conclude(&rotation, Exit::Done).await),
            (State::Failed, _) if approval.yes && rotation.was_overtaken() => {
                return Ok(self.conclude(&rotation, Exit::Refused).await);
            }
            (State::Closed, _) => return Ok(self.conclude(&rotation, Exit::Refused).await),
            (_, Some(goal)) if goal.is_back() && rotation.outstanding().is_some() => {
                order.goal = goal;
                order.consent = order.consent.continuing(rotation.consent());
            }
            _ if let Some(until) = approval.until.filter(|until| *until < rotation.upcoming()) => {
                return Ok(self.nothing_to_do(&format!(
                    "Rotation {} is past {until} already.",
                    rotation.id()
                )));
            }
            _ => {}
        }
        let watch = Some(watch.over(rotation.watch_rules()));
        let order = GoalRequest { adopt: *adopt, watch, cleanup: Some(cleanup), ..order };
        self.reopen(&rotation, order, approval.yes, approval.on_failure(&rotation.header.plan))
            .await
    }

    pub async fn rollback(&mut self, arguments: &Rollback) -> Result<Exit, Problem> {
        let Rollback {
            id,
            to,
            rebase,
            allow_stale,
            allow_irreversible,
            cut_off_hook,
            approve_commands,
            note,
            yes,
            trash,
            search,
            watch,
        } = arguments;
        if !yes {
            self.check_screen_for(watch)?;
        }
        let chosen = self.find(id.as_deref(), "rollback").await?;
        if *yes && !self.name_rollback_target(&chosen, id.as_deref()).await? {
            return Ok(Exit::Interrupted);
        }
        let rotation = self.find_and_note(Some(chosen.id()), "rollback", note).await?;
        if rotation.state() == State::RolledBack {
            return Ok(self.conclude(&rotation, Exit::Done).await);
        }
        let order = GoalRequest {
            watch: Some(watch.over(rotation.watch_rules())),
            cleanup: Some(search.over(trash.over(rotation.cleanup().clone())?)),
            consent: Consent {
                rebase: *rebase,
                stale: *allow_stale,
                irreversible: *allow_irreversible,
                commands: *approve_commands,
                proceed: watch.proceed.iter().copied().collect(),
                rerun: cut_off_hook.map(|action| action == CutOff::Rerun),
                ..Consent::unattended()
            },
            ..Goal::back_to(*to).into()
        };
        self.reopen(&rotation, order, *yes, OnFailure::Stop).await
    }

    async fn reopen(
        &mut self,
        rotation: &Rotation,
        order: GoalRequest,
        yes: bool,
        on_failure: OnFailure,
    ) -> Result<Exit, Problem> {
        let (context, session) = self.open(rotation).await?;
        match yes {
            true => self.drive(&context, session, order, on_failure, &[]).await,
            false => {
                self.attend_with(Start::Rotation(session.into(), order.into()), async {
                    Ok(context)
                })
                .await
            }
        }
    }

    /// `seen` is the journal as it was before this process held it, and as the order was made from it.
    pub async fn open(&mut self, seen: &Rotation) -> Result<(Context, Session), Problem> {
        self.region = Some(seen.header.account.region.clone());
        let (context, session) =
            self.look("Opening the journal", async |it| Session::open(it, seen.id()).await).await?;
        if session.rotation().records() != seen.records() {
            return Err(ErrorKind::Refused
                .problem(format!("rotation {} has just moved on", seen.id()))
                .next("Look at its status, then try again."));
        }
        Ok((context, session))
    }

    pub async fn propose(
        &mut self,
        change: &Change,
        request: Request,
    ) -> Result<(Context, Proposal), Problem> {
        let Request { mut plan, values, mut notices, .. } = request;
        if let (Some(own), Some(chosen)) = (&mut plan.region, &self.host.connection.region)
            && own != chosen
        {
            notices.push(format!(
                "The plan is for {own}, but --region or the environment chooses {chosen}."
            ));
            own.clone_from(chosen);
        }
        self.region.clone_from(&plan.region);
        let proposing = async |context: &Context| {
            change.services.check_arns(context.account())?;
            let mut proposal = context.propose(plan, values).await?;
            proposal.warnings.extend(notices);
            Ok(proposal)
        };
        self.look("Running the preflight", proposing).await
    }
}

/// The values in `file`, by the rotation's own names for its variables.
fn values_for(rotation: &Rotation, file: ValueFile) -> Result<EnteredValues, Problem> {
    let labels: Vec<_> = rotation.header.scope.inputs().map(|change| change.label()).collect();
    let mut values = EnteredValues::new();
    for (key, value) in file.values {
        let Some(label) = labels.iter().find(|label| fold(label) == fold(&key)) else {
            let next = if labels.is_empty() {
                "It takes no value, so leave out --values.".into()
            } else {
                format!("Correct the key, or remove it. The variables are {}.", labels.join(", "))
            };
            return Err(ErrorKind::Input
                .problem(format!(
                    "the values file has {key}, and rotation {} sets no such variable",
                    rotation.id()
                ))
                .next(next));
        };
        values.insert(label.clone(), value);
    }
    Ok(values)
}
