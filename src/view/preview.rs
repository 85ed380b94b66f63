//! Describes a plan before it starts, for the `plan` command and the TUI's review screen.

use super::readers::describe_coverage;
use super::remedies::describe_remedy;
use super::steps::{step_details, step_rotators, step_title};
use super::{Line, Surface, Tone, describe_check_fix, describe_plan_review, summarize_plan_review};
use crate::domain::text::{capitalize, count, list_all};
use crate::domain::verdict::CheckStatus;
use crate::domain::{DiffLine, Plan, PreflightCheck, RevisionArn};
use crate::machine::Step;
use crate::plan::Proposal;

/// Describes what a proposed rotation would do, apart from the changes to its task definitions.
///
/// Whatever prevents the start comes first, then the five steps and the warnings, so that those are
/// visible on a small screen. The resources, the checks and the plan's shell commands follow.
pub fn describe_proposal(proposal: &Proposal, surface: Surface) -> Vec<Line> {
    if proposal.changes_nothing() {
        let mut lines = vec![Tone::Good.line("Nothing to change: the plan is already applied.")];
        lines.extend(describe_already_applied(proposal));
        lines.extend(describe_warnings(proposal));
        lines.extend(describe_remedies(proposal, surface));
        return lines;
    }
    if proposal.scope.is_sweep() {
        return describe_sweep(proposal);
    }

    let mut lines = Vec::new();
    if let Some(conflict) = &proposal.lock_conflict {
        lines.extend(Line::from_problem(conflict, surface));
    }
    let (blocking, others): (Vec<_>, Vec<_>) =
        proposal.checks.iter().partition(|check| check.blocks());
    let (passed, doubtful): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|check| check.status == CheckStatus::Passed);
    lines.extend(blocking.into_iter().flat_map(|check| describe_check(check, surface)));
    lines.extend(proposal.plan_review.iter().flat_map(summarize_plan_review));
    if !lines.is_empty() {
        lines.push(Line::blank());
    }
    for step in Step::ALL {
        let title = step_title(step, &proposal.plan, &proposal.scope);
        lines.push(Tone::Heading.line(format!("{}. {title}", step.number())));
        lines.extend(step_rotators(step, &proposal.plan, &proposal.scope));
    }

    lines.push(Line::blank());
    lines.extend(doubtful.into_iter().flat_map(|check| describe_check(check, surface)));
    if !passed.is_empty() {
        lines.push(Tone::Good.line(format!("{} passed", count(passed.len(), "preflight check"))));
    }
    lines.extend(describe_warnings(proposal));
    lines.extend(describe_already_applied(proposal));
    lines.extend(describe_remedies(proposal, surface));

    lines.extend(proposal.plan_review.iter().flat_map(describe_plan_review));
    for step in Step::ALL {
        let details = step_details(step, &proposal.scope, &proposal.values);
        lines.extend(section(&format!("Details of {step}"), details));
    }
    lines.extend(section("Commands that this plan runs", describe_commands(&proposal.plan)));
    lines.extend(section("Preflight checks that passed", describe_passed_checks(&passed)));
    lines
}

/// Describes the changes to the task definitions. They show only names and references.
pub fn describe_diff(proposal: &Proposal) -> Vec<Line> {
    proposal.diff.iter().map(describe_diff_line).collect()
}

/// Describes a preflight check that did not pass, and how to fix it.
pub fn describe_check(check: &PreflightCheck, surface: Surface) -> Vec<Line> {
    let (tone, result) = if check.status != CheckStatus::Failed {
        (Tone::Unknown, "is inconclusive")
    } else if check.overridden {
        (Tone::Unknown, "failed, and was overridden")
    } else {
        (Tone::Bad, "failed")
    };
    let mut lines = Vec::new();
    for detail in check.detail.lines() {
        lines.push(tone.line(format!("The \"{}\" check {result}: {detail}", check.name)));
    }
    if !check.overridden
        && let Some(fix) = describe_check_fix(check, surface)
    {
        for line in Line::labelled("Fix", fix.lines()) {
            lines.push(Tone::Plain.line(format!("  {}", line.text)));
        }
    }
    lines
}

/// Returns `body` under a heading, or nothing if `body` is empty.
pub(super) fn section(heading: &str, body: Vec<Line>) -> Vec<Line> {
    if body.is_empty() {
        return body;
    }
    let mut lines = vec![Line::blank(), Tone::Heading.line(heading)];
    lines.extend(body);
    lines
}

fn describe_passed_checks(checks: &[&PreflightCheck]) -> Vec<Line> {
    let claims = checks.iter().map(|check| capitalize(check.name.claim()));
    claims.map(|claim| Tone::Plain.line(format!("   {claim}."))).collect()
}

/// Describes each shell command that `plan` may run.
pub fn describe_commands(plan: &Plan) -> Vec<Line> {
    plan.commands()
        .iter()
        .map(|command| Tone::Plain.line(format!("   {}: {}", command.when, command.command)))
        .collect()
}

fn describe_already_applied(proposal: &Proposal) -> impl Iterator<Item = Line> {
    proposal
        .already_applied
        .iter()
        .map(|part| Tone::Quiet.line(format!("Already applied: {part}.")))
}

fn describe_warnings(proposal: &Proposal) -> impl Iterator<Item = Line> {
    proposal.warnings.iter().map(|warning| Tone::Warning.line(warning))
}

fn describe_remedies(proposal: &Proposal, surface: Surface) -> impl Iterator<Item = Line> {
    let remedies = proposal.remedies.iter();
    let sentences = remedies.filter_map(move |remedy| describe_remedy(*remedy, surface));
    sentences.map(|sentence| Tone::Quiet.line(sentence))
}

fn describe_diff_line(line: &DiffLine) -> Line {
    match line {
        DiffLine::Same(text) => Tone::Quiet.line(format!("  {text}")),
        DiffLine::Removed(text) => Tone::Removed.line(format!("- {text}")),
        DiffLine::Added(text) => Tone::Added.line(format!("+ {text}")),
        DiffLine::Heading(revisions) => {
            Tone::Plain.line(list_all(revisions.iter().map(RevisionArn::short)))
        }
        DiffLine::Gap => Tone::Quiet.line(" ..."),
    }
}

fn describe_sweep(proposal: &Proposal) -> Vec<Line> {
    let scope = &proposal.scope;
    let title = format!("Delete {}, after confirmation", scope.title());
    let mut lines = vec![Tone::Heading.line(title)];
    lines.extend(scope.to_clean_up.iter().map(|name| Tone::Plain.line(format!("   {name}"))));
    if let Some(trash) = &proposal.plan.cleanup.trash {
        let note = format!("Each value is copied to {trash} first, so a rollback can restore it.");
        lines.push(Tone::Plain.line(note));
    }
    lines.extend(describe_coverage(&proposal.other_readers.coverage));
    lines
}
