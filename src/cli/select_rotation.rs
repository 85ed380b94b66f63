//! Selects the rotation that a command applies to, by an ID prefix or by default.

use super::Invocation;
use super::unattended::terminal_problem;
use crate::domain::text::format_age;
use crate::domain::{ErrorKind, Problem};
use crate::input::confirm;
use crate::machine::Rotation;
use crate::store::JournalSummary;
use crate::view::CommandBuilder;

impl Invocation<'_> {
    /// Prints which rotation `rollback --yes` will undo. Returns `false` if the operator declines.
    ///
    /// Without an ID, the unfinished rotation is selected. An operator who has just finished
    /// another rotation probably means that one, so on a terminal they are asked to confirm.
    pub async fn confirm_rollback_target(
        &mut self,
        rotation: &Rotation,
        id: Option<&str>,
    ) -> Result<bool, Problem> {
        let header = &rotation.header;
        self.console.eprint([format!(
            "Rolling back rotation {} of {}, account {}.",
            header.id,
            header.scope.title(),
            header.account
        )]);
        if id.is_some() || !self.console.can_prompt {
            return Ok(true);
        }
        let journals = self.host.store.list().await?;
        let more_recent = journals
            .iter()
            .filter_map(|journal| journal.rotation.as_ref().ok())
            .filter(|other| other.changed_at() > rotation.changed_at());
        let Some(latest) = more_recent.max_by_key(|other| other.changed_at()) else {
            return Ok(true);
        };
        let other_command = self.host.commands.for_rotation("rollback", latest, &[]);
        self.console.eprint([
            format!(
                "That is not the most recent rotation: {} of {} changed {} ago.",
                latest.id(),
                latest.header.scope.title(),
                format_age(latest.changed_at(), self.host.clock.now())
            ),
            format!("To roll that one back instead: {other_command}"),
        ]);
        let question = format!("Roll back {}?", header.scope.title());
        match self.host.interrupts.run_unless_interrupted(confirm(&question)).await {
            Some(answer) => answer.map_err(terminal_problem),
            None => Ok(false),
        }
    }

    /// Returns the rotation whose ID starts with `id`, or else the only one that has trash.
    pub async fn find_rotation_with_trash(&self, id: Option<&str>) -> Result<Rotation, Problem> {
        let journals = self.host.store.list().await?;
        if id.is_some() || journals.is_empty() {
            return self.find_rotation(id, "purge").await;
        }
        let has_trash = |journal: &&JournalSummary| {
            journal.rotation.as_ref().is_ok_and(Rotation::has_something_to_purge)
        };
        let candidates: Vec<_> = journals.iter().filter(has_trash).collect();
        match candidates.as_slice() {
            [journal] => journal.rotation.clone(),
            [] => Err(ErrorKind::Error
                .problem("no rotation has anything in the trash")
                .next(list_advice(&self.host.commands))),
            several => Err(ambiguous_problem(several)),
        }
    }

    /// Returns the journal whose ID starts with `id`. Without an ID, returns the only unfinished
    /// one, or the latest if all are finished.
    pub async fn find_journal_or_latest(
        &self,
        id: Option<&str>,
        command_name: &str,
    ) -> Result<JournalSummary, Problem> {
        let journals = self.host.store.list().await?;
        if id.is_none()
            && !journals.iter().any(JournalSummary::is_unfinished)
            && let Some(latest) = journals.first()
        {
            return Ok(latest.clone());
        }
        select_journal(&journals, id, command_name, &self.host.commands).cloned()
    }

    /// Returns the rotation whose ID starts with `id`, or else the only unfinished one.
    pub async fn find_rotation(
        &self,
        id: Option<&str>,
        command_name: &str,
    ) -> Result<Rotation, Problem> {
        let journals = self.host.store.list().await?;
        select_journal(&journals, id, command_name, &self.host.commands)?.rotation.clone()
    }
}

/// Returns the journal whose ID starts with `id_prefix`, or else the only unfinished one.
fn select_journal<'a>(
    journals: &'a [JournalSummary],
    id_prefix: Option<&str>,
    command_name: &str,
    commands: &CommandBuilder,
) -> Result<&'a JournalSummary, Problem> {
    let is_candidate = |journal: &&JournalSummary| match id_prefix {
        Some(prefix) => !prefix.is_empty() && journal.id.starts_with(&prefix.to_lowercase()),
        None => journal.is_unfinished(),
    };
    let candidates: Vec<_> = journals.iter().filter(is_candidate).collect();
    match (candidates.as_slice(), id_prefix) {
        ([journal], _) => Ok(journal),
        ([], Some(prefix)) => Err(ErrorKind::Input
            .problem(format!("no rotation ID starts with \"{prefix}\""))
            .next(list_advice(commands))),
        ([], None) => Err(none_unfinished_problem(journals.first(), command_name, commands)),
        (several, _) => Err(ambiguous_problem(several)),
    }
}

fn none_unfinished_problem(
    latest: Option<&JournalSummary>,
    command_name: &str,
    commands: &CommandBuilder,
) -> Problem {
    let Some(latest) = latest else {
        return ErrorKind::Error.problem("there are no rotations yet").next(
            "If your team shares a state store, select it with --state, CHANGEOVER_STATE or the \
             config file. The demo and each drill have their own: \
             `changeover demo [DRILL] -- status`.",
        );
    };
    let mut arguments = vec![command_name];
    if command_name == "note" {
        arguments.push("TEXT");
    }
    arguments.push(&latest.id);
    ErrorKind::Error
        .problem("there is no unfinished rotation")
        .because(format!("the latest is {}", describe_journal(latest)))
        .next(format!("To select a finished rotation, give its ID: {}", commands.line(arguments)))
}

fn ambiguous_problem(candidates: &[&JournalSummary]) -> Problem {
    let descriptions: Vec<_> = candidates.iter().copied().map(describe_journal).collect();
    ErrorKind::Input
        .problem("more than one rotation matches")
        .because(descriptions.join("\n"))
        .next("Add the ID of the one that you mean to the command.")
}

/// Returns the ID, the services and the state of a rotation on one line.
fn describe_journal(journal: &JournalSummary) -> String {
    match (&journal.rotation, journal.state()) {
        (Ok(rotation), Some(state)) => {
            format!("{} of {} ({})", journal.id, rotation.header.scope.title(), state.as_str())
        }
        _ => format!("{} (unreadable)", journal.id),
    }
}

fn list_advice(commands: &CommandBuilder) -> String {
    let list_command = commands.line(["list"]);
    format!("Run `{list_command}` to see all rotations, or use --state for another state store.")
}
