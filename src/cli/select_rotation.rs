//! Which rotation a command is about.

use super::Invocation;
use crate::domain::text::age;
use crate::domain::{ErrorKind, Problem};
use crate::input::confirm;
use crate::machine::Rotation;
use crate::store::JournalSummary;
use crate::view::CommandBuilder;

impl Invocation<'_> {
    /// Says which rotation an unattended rollback is about. Returns `false` if the operator declines.
    ///
    /// Without an id it is the unfinished one. Someone who has just finished another rotation
    /// probably means that, so on a terminal they are asked.
    pub async fn name_rollback_target(
        &mut self,
        rotation: &Rotation,
        id: Option<&str>,
    ) -> Result<bool, Problem> {
        let header = &rotation.header;
        self.console.aside([format!(
            "Rolling back rotation {} of {}, account {}.",
            header.id,
            header.scope.subject(),
            header.account
        )]);
        if id.is_some() || !self.console.can_prompt {
            return Ok(true);
        }
        let entries = self.host.store.list().await?;
        let others = entries.iter().filter_map(|entry| entry.rotation.as_ref().ok());
        let Some(latest) = others
            .filter(|it| it.changed_at() > rotation.changed_at())
            .max_by_key(|it| it.changed_at())
        else {
            return Ok(true);
        };
        self.console.aside([
            format!(
                "That is not the latest: {} of {} changed {} ago.",
                latest.id(),
                latest.header.scope.subject(),
                age(latest.changed_at(), self.host.clock.now())
            ),
            format!(
                "To roll that one back instead: {}",
                self.host.commands.on("rollback", latest, &[])
            ),
        ]);
        let question = format!("Roll back {}?", header.scope.subject());
        let answer =
            self.host.interrupts.unless_raised(confirm(&question)).await.unwrap_or(Ok(false));
        answer.map_err(|error| {
            ErrorKind::Error.problem("cannot read from the terminal").because(error.to_string())
        })
    }

    /// The rotation that `id` names, or else the one that has something in the trash.
    pub async fn find_with_trash(&self, id: Option<&str>) -> Result<Rotation, Problem> {
        let entries = self.host.store.list().await?;
        if id.is_some() || entries.is_empty() {
            return self.find(id, "purge").await;
        }
        let has_trash =
            |entry: &&JournalSummary| entry.rotation.iter().any(|it| !it.in_trash().is_empty());
        match Vec::from_iter(entries.iter().filter(has_trash))[..] {
            [entry] => entry.rotation.clone(),
            [] => Err(ErrorKind::Error
                .problem("no rotation has anything in the trash")
                .next(elsewhere(&self.host.commands))),
            ref several => Err(ambiguous(several)),
        }
    }

    pub async fn find_or_latest(
        &self,
        id: Option<&str>,
        verb: &str,
    ) -> Result<JournalSummary, Problem> {
        let entries = self.host.store.list().await?;
        match entries.first() {
            Some(latest) if id.is_none() && !entries.iter().any(JournalSummary::is_unfinished) => {
                Ok(latest.clone())
            }
            _ => choose(&entries, id, verb, &self.host.commands).cloned(),
        }
    }

    pub async fn find(&self, id: Option<&str>, verb: &str) -> Result<Rotation, Problem> {
        choose(&self.host.store.list().await?, id, verb, &self.host.commands)?.rotation.clone()
    }
}

/// The rotation whose id starts with `prefix`, or else the one that is unfinished.
fn choose<'a>(
    entries: &'a [JournalSummary],
    prefix: Option<&str>,
    verb: &str,
    commands: &CommandBuilder,
) -> Result<&'a JournalSummary, Problem> {
    let wanted = |entry: &&JournalSummary| match prefix {
        Some(prefix) => !prefix.is_empty() && entry.id.starts_with(&prefix.to_lowercase()),

        None => entry.is_unfinished(),
    };
    let elsewhere = elsewhere(commands);
    match (&Vec::from_iter(entries.iter().filter(wanted))[..], prefix, entries.first()) {
        ([entry], ..) => Ok(entry),
        ([], Some(prefix), _) => Err(ErrorKind::Input
            .problem(format!("no rotation's id starts with \"{prefix}\""))
            .next(elsewhere)),
        ([], None, Some(latest)) => {
            let text = (verb == "note").then_some("TEXT");
            let command = commands.line([verb].into_iter().chain(text).chain([&*latest.id]));
            Err(ErrorKind::Error
                .problem("there is no unfinished rotation")
                .because(format!("the latest is {}", describe(latest)))
                .next(format!("A finished one takes its id: {command}")))
        }
        ([], None, None) => Err(ErrorKind::Error
            .problem("there is no rotation yet")
            .next("If your team shares its state, name it: --state, CHANGEOVER_STATE or the config file. The demo and each drill keep their own: `changeover demo [DRILL] -- status`.")),
        (several, ..) => Err(ambiguous(several)),
    }
}

fn ambiguous(entries: &[&JournalSummary]) -> Problem {
    ErrorKind::Input
        .problem("there is more than one rotation that this could mean")
        .because(Vec::from_iter(entries.iter().map(|it| describe(it))).join("\n"))
        .next("Which one? Add its id to the command.")
}

fn describe(entry: &JournalSummary) -> String {
    match (&entry.rotation, entry.state()) {
        (Ok(it), Some(state)) => {
            format!("{}  {}  {}", entry.id, state.word(), it.header.scope.subject())
        }
        _ => format!("{}  unreadable", entry.id),
    }
}

fn elsewhere(commands: &CommandBuilder) -> String {
    format!("`{}` shows them all; --state chooses another place.", commands.line(["list"]))
}
