//! Formats results as lines of plain text.

use jiff::Timestamp;

use crate::aws::CallRecord;
use crate::domain::text::{duration_between, format_duration};
use crate::domain::{Account, Operator, Problem};
use crate::exec::NextAction;
use crate::plan::Proposal;
use crate::store::JournalSummary;
use crate::view::{
    CommandBuilder, Line, StatusSummary, Surface, Table, Tone, describe_diff, describe_proposal,
};

/// Whether a table shows the details of each row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowDetails {
    /// The details are printed under their row.
    Show,
    /// Only the rows are printed.
    Hide,
}

/// Whether the operator has to approve a rotation's shell commands before they can run.
#[derive(Clone, Copy)]
pub enum CommandApproval {
    /// The journal contains commands that this operator has not approved.
    Required,
    /// There are no commands, or they are already approved.
    NotRequired,
}

/// Returns the text of `line`. A warning gets a prefix, since plain text has no color.
pub fn line(line: &Line) -> String {
    match line.tone {
        Tone::Warning => format!("Warning: {}", line.text),
        _ => line.text.clone(),
    }
}

/// Formats an error: its summary, its cause and how to fix it.
pub fn problem(problem: &Problem) -> Vec<String> {
    let mut lines = vec![format!("Error: {}", problem.summary)];
    lines.extend(problem_details(problem));
    lines
}

/// Formats the cause of an error and how to fix it, without the summary.
pub fn problem_details(problem: &Problem) -> Vec<String> {
    Line::from_problem(problem, Surface::Cli).into_iter().skip(1).map(|line| line.text).collect()
}

/// Formats what a rotation would change.
pub fn proposal(proposal: &Proposal, account: &Account) -> Vec<String> {
    let title = format!("Plan for {}, account {account}", proposal.plan.title());
    let mut lines = vec![title, String::new()];
    lines.extend(describe_proposal(proposal, Surface::Cli).iter().map(line));
    if !proposal.diff.is_empty() {
        lines.push(String::new());
        lines.push("Task definition changes (only names and references are shown)".into());
        lines.extend(describe_diff(proposal).iter().map(line));
    }
    lines
}

/// Formats a table with its title and notes. A table with no rows has no column headings.
pub fn titled_table(table: &Table, details: RowDetails) -> Vec<String> {
    let mut lines = vec![table.title.clone(), String::new()];
    if !table.rows.is_empty() {
        let cells = table.rows.iter().map(|row| row.cells.clone());
        let mut aligned = table_with_headings(table.heading, cells).into_iter();
        lines.extend(aligned.next());
        for (text, row) in aligned.zip(&table.rows) {
            lines.push(text);
            if details == RowDetails::Show {
                lines.extend(row.details.iter().map(|detail| format!("    {}", detail.text)));
            }
        }
        lines.push(String::new());
    }
    lines.extend(table.notes.iter().map(line));
    lines
}

/// Formats the full status of a rotation, with the fix for its problem and every next step.
pub fn full_status(summary: &StatusSummary, commands: &CommandBuilder) -> Vec<String> {
    let header = &summary.rotation.header;
    let title = format!(
        "Rotation {} of {}, account {}: {}",
        header.id,
        header.scope.title(),
        header.account,
        summary.state.as_str()
    );
    let next_commands = summary.next_commands(commands);
    let width = next_commands.iter().map(|next| next.purpose.len() + 1).max().unwrap_or(0);
    let next_steps: Vec<_> = next_commands
        .iter()
        .map(|next| format!("{:width$} {}", format!("{}:", next.purpose), next.command))
        .collect();

    let mut body = Vec::new();
    body.extend(summary.health.map(|health| health.headline(health.health.checked_at)));
    body.extend(summary.lines(Surface::Cli));
    body.extend(Line::labelled("Risk", [summary.risk()]));
    body.extend(Line::labelled("Next", next_steps.iter().map(String::as_str)));
    let mut lines = vec![title];
    lines.extend(body.into_iter().map(|line| line.text));
    lines
}

/// Formats the status of a rotation in at most six lines: whether its services are up, its state,
/// what is live in AWS, the risk of leaving it as it is, and two commands to run next.
pub fn short_status(
    summary: &StatusSummary,
    lock_holder: Option<&Operator>,
    approval: CommandApproval,
    commands: &CommandBuilder,
    now: Timestamp,
) -> Vec<String> {
    let header = &summary.rotation.header;
    let mut headline = summary.headline().text;
    if let Some(problem) = summary.problem() {
        headline += &format!(": {}", short_problem(problem));
    }
    let mut state_sentences = vec![
        format!("{headline}."),
        format!(
            "Rotation {} ({}) of {}, account {}.",
            header.id,
            summary.state.as_str(),
            header.scope.title(),
            header.account
        ),
        summary.describe_last_activity(lock_holder, now),
    ];
    state_sentences.extend(summary.notes());
    let approval_notice = match approval {
        CommandApproval::Required => {
            " Its commands or rotators need your approval: with --yes, add --approve-commands."
        }
        CommandApproval::NotRequired => "",
    };

    let mut lines = Vec::new();
    lines.extend(summary.describe_health(now).map(|health| format!("Now:   {health}")));
    lines.extend([
        format!("State: {}", state_sentences.join(" ")),
        format!("Live:  {}", summary.describe_aws_state().join(" ")),
        format!("Risk:  {}{approval_notice}", summary.risk()),
    ]);
    for (label, next_step) in ["Next:", "Or:"].into_iter().zip(next_steps(summary, commands)) {
        lines.push(format!("{label:<7}{next_step}"));
    }
    lines
}

/// Describes a problem for the short status. A cause can have a line for each secret, so only its
/// first line is included.
fn short_problem(problem: &Problem) -> String {
    let text = problem.summary_and_cause();
    match text.split_once('\n') {
        Some((first_line, _)) => format!("{first_line} (--full shows the rest, and the fix)"),
        None => format!("{text} (--full shows the fix)"),
    }
}

/// Returns the commands that the operator can run next, each with its purpose.
fn next_steps(summary: &StatusSummary, commands: &CommandBuilder) -> Vec<String> {
    let mut next_commands = summary.next_commands(commands);
    // Nothing shows whether the handoff is done, so step 5 shares its line.
    let starts_with_handoff =
        next_commands.first().is_some_and(|it| it.action == NextAction::HandOff);
    let deletion = next_commands.iter().find(|it| it.action == NextAction::ReviewDeletion);
    let then_delete = deletion
        .filter(|_| starts_with_handoff)
        .map(|it| format!("  # then {}: {}", it.purpose, it.command));
    // The short status has room for two commands. If a rollback is possible, it is one of them.
    let rollback_index = next_commands
        .iter()
        .position(|next| matches!(next.action, NextAction::RollBack | NextAction::Rebase));
    if let Some(index) = rollback_index
        && index > 1
    {
        next_commands.swap(index, 1);
    }
    let mut steps: Vec<_> =
        next_commands.iter().map(|next| format!("{}: {}", next.purpose, next.command)).collect();
    if let Some((first, then_delete)) = steps.first_mut().zip(then_delete) {
        *first += &then_delete;
    }
    steps.push(format!(
        "print a report: {}",
        commands.for_rotation("report", summary.rotation, &[])
    ));
    steps
}

/// Formats the table of AWS calls that `--show-calls` prints.
pub fn aws_calls(calls: &[CallRecord]) -> Vec<String> {
    let rows = calls.iter().map(|call| {
        vec![
            call.at.strftime("%H:%M:%SZ").to_string(),
            call.action.into(),
            call.times.to_string(),
            call.failure.clone().unwrap_or("ok".into()),
            call.resource.clone(),
        ]
    });
    table_with_headings(&["TIME", "CALL", "COUNT", "RESULT", "RESOURCE"], rows)
}

/// Formats the table of rotations that `list` prints.
pub fn rotation_list(journals: &[JournalSummary], now: Timestamp) -> Vec<String> {
    let rows = journals.iter().map(|journal| {
        let (Ok(rotation), Some(state)) = (&journal.rotation, journal.state()) else {
            return vec![journal.id.clone(), "unreadable".into()];
        };
        let account = &rotation.header.account;
        let age = format_duration(duration_between(rotation.changed_at(), now));
        vec![
            journal.id.clone(),
            state.as_str().into(),
            StatusSummary::new(rotation, journal.lock_holder.is_some()).waiting_for(now),
            rotation.header.scope.title(),
            format!("{} {}", account.id, account.region),
            format!("{age} ago by {}", rotation.last_operator()),
        ]
    });
    table_with_headings(&["ID", "STATE", "DETAILS", "SERVICE", "ACCOUNT", "CHANGED"], rows)
}

/// Formats `rows` in aligned columns under a row of `headings`.
pub fn table_with_headings(
    headings: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> Vec<String> {
    let mut all_rows = vec![headings.iter().map(ToString::to_string).collect()];
    all_rows.extend(rows);
    align_columns(&all_rows)
}

/// Pads the cells of `rows` so that the columns line up. Rows may differ in length.
pub fn align_columns(rows: &[Vec<String>]) -> Vec<String> {
    let column_count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; column_count];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let format_row = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect()
    };
    rows.iter().map(format_row).collect()
}
