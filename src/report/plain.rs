//! Plain text.

use jiff::Timestamp;

use crate::aws::CallRecord;
use crate::domain::text::{between, list, span};
use crate::domain::{Account, Operator, Problem};
use crate::exec::NextAction;
use crate::plan::Proposal;
use crate::store::JournalSummary;
use crate::view::{CommandBuilder, Line, StatusSummary, Surface, Table, Tone, describe_proposal};

pub fn line(line: &Line) -> String {
    match line.tone {
        Tone::Warning => format!("Warning: {}", line.text),
        _ => line.text.clone(),
    }
}

pub fn problem(problem: &Problem) -> Vec<String> {
    let details = Line::of_problem(problem, Surface::Cli).into_iter().skip(1).map(|line| line.text);
    [format!("Error: {}", problem.summary)].into_iter().chain(details).collect()
}

pub fn proposal(proposal: &Proposal, account: &Account) -> Vec<String> {
    let title = format!("Plan for {}, account {account}", list(&proposal.plan.services));
    let mut lines = vec![title, String::new()];
    lines.extend(describe_proposal(proposal, Surface::Cli).iter().map(line));
    lines
}

/// `detailed` puts each row's details under it.
pub fn report(Table { title, heading, rows, notes }: &Table, detailed: bool) -> Vec<String> {
    let heading = heading.iter().map(|&word| word.into()).collect();
    let cells = [heading].into_iter().chain(rows.iter().map(|row| row.cells.clone()));
    let mut aligned = table(&Vec::from_iter(cells)).into_iter();
    let mut lines = vec![title.clone(), String::new()];
    lines.extend(aligned.next().filter(|_| !rows.is_empty()));
    for (text, row) in aligned.zip(rows) {
        lines.push(text);
        lines.extend(row.details.iter().filter(|_| detailed).map(|it| format!("    {}", it.text)));
    }
    lines.extend((!rows.is_empty()).then(String::new));
    lines.extend(notes.iter().map(line));
    lines
}

pub fn briefing(briefing: &StatusSummary, commands: &CommandBuilder) -> Vec<String> {
    let header = &briefing.rotation.header;
    let services = header.scope.subject();
    let title = format!(
        "Rotation {} of {services}, account {}: {}",
        header.id,
        header.account,
        briefing.state.word()
    );
    let next = briefing.next(commands);
    let width = next.iter().map(|it| it.purpose.len() + 1).max().unwrap_or(0);
    let next: Vec<_> = next
        .iter()
        .map(|it| format!("{:width$} {}", format!("{}:", it.purpose), it.command))
        .collect();
    let lines = (briefing.lines(Surface::Cli).into_iter())
        .chain(Line::labelled("Safe", [briefing.safety()]))
        .chain(Line::labelled("Next", next.iter().map(String::as_str)));
    [title].into_iter().chain(lines.map(|line| line.text)).collect()
}

/// Five lines for a stranger: what happened, what is live, whether it is safe, and two ways on.
pub fn status(
    briefing: &StatusSummary,
    holder: Option<&Operator>,
    unapproved: bool,
    commands: &CommandBuilder,
    now: Timestamp,
) -> Vec<String> {
    const APPROVE: &str =
        " Its commands need your approval; with --yes, that is --approve-commands.";
    let (header, state) = (&briefing.rotation.header, briefing.state.word());
    let problem = briefing.problem().map(|it| format!(": {} (--full has the fix)", it.in_brief()));
    let mut next = briefing.next(commands);
    // Going back is the second way wherever there is one.
    if let Some(back) =
        next.iter().position(|it| matches!(it.action, NextAction::RollBack | NextAction::Rebase))
    {
        next.swap(back, back.min(1));
    }
    let mut next: Vec<_> = next.into_iter().map(|it| (it.purpose, it.command)).collect();
    next.push(("for a ticket", commands.on("report", briefing.rotation, &[])));
    let ways = ["Next:  ", "Or:    "]
        .iter()
        .zip(next)
        .map(|(label, (purpose, command))| format!("{label}{purpose}: {command}"));
    let facts = [
        format!(
            "What:  {}{}. Rotation {} of {}, account {}, is {state}. {}",
            briefing.headline().text,
            problem.unwrap_or_default(),
            header.id,
            header.scope.subject(),
            header.account,
            [vec![briefing.people(holder, now)], briefing.notes()].concat().join(" ")
        ),
        format!("Live:  {}", briefing.live().join(" ")),
        format!("Safe:  {}{}", briefing.safety(), if unapproved { APPROVE } else { "" }),
    ];
    facts.into_iter().chain(ways).collect()
}

pub fn calls(calls: &[CallRecord]) -> Vec<String> {
    let row = |CallRecord { at, action, subject, failure, times, .. }: &CallRecord| {
        vec![
            at.strftime("%H:%M:%SZ").to_string(),
            (*action).into(),
            times.to_string(),
            failure.clone().unwrap_or("ok".into()),
            subject.clone(),
        ]
    };
    headed(&["TIME", "CALL", "TIMES", "RESULT", "ON"], calls.iter().map(row))
}

pub fn entries(entries: &[JournalSummary], now: Timestamp) -> Vec<String> {
    let row = |entry: &JournalSummary| match (&entry.rotation, entry.state()) {
        (Ok(rotation), Some(state)) => vec![
            entry.id.clone(),
            state.word().into(),
            StatusSummary::of(rotation, entry.holder.is_some()).waiting(now),
            rotation.header.scope.subject(),
            format!("{} {}", rotation.header.account.id, rotation.header.account.region),
            format!("{} ago by {}", span(between(rotation.changed_at(), now)), rotation.driver()),
        ],
        _ => vec![entry.id.clone(), "unreadable".into()],
    };
    headed(&["ID", "STATE", "WAITING", "SERVICE", "ACCOUNT", "CHANGED"], entries.iter().map(row))
}

pub fn headed(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    table(&Vec::from_iter(
        [heading.iter().map(|&word| word.into()).collect()].into_iter().chain(rows),
    ))
}

pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.chars().count())
            .max()
    };
    let widths: Vec<_> = (0..columns).filter_map(width).collect();
    rows.iter()
        .map(|row| {
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect()
        })
        .collect()
}
