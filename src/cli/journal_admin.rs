//! `note`, `abandon`, `export` and `import`, which change a journal and nothing in AWS.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use tokio::time::timeout;

use super::args::Note;
use super::{Exit, Invocation};
use crate::domain::{ErrorKind, Problem};
use crate::exec::JournalAdmin;
use crate::input::{is_standard_input, read_file_or_input};
use crate::machine::Rotation;
use crate::report::{json, plain};
use crate::store::format;
use crate::view::StatusSummary;

const ASKING_WHO: Duration = Duration::from_secs(3);

impl<'a> Invocation<'a> {
    /// It has the caller's AWS identity if that can be had at once. These commands work without.
    async fn clerk(&self, rotation: &Rotation) -> JournalAdmin<'a> {
        let asking =
            timeout(ASKING_WHO, self.host.connect_in(Some(rotation.header.account.region.clone())));
        let by = asking
            .await
            .ok()
            .and_then(Result::ok)
            .map_or_else(|| self.host.operator.clone(), |it| it.operator);
        JournalAdmin { store: &*self.host.store, clock: &self.host.clock, by }
    }

    /// The note is kept whatever comes of the command.
    pub async fn find_and_note(
        &self,
        id: Option<&str>,
        verb: &str,
        Note { note }: &Note,
    ) -> Result<Rotation, Problem> {
        let rotation = self.find(id, verb).await?;
        match note.as_ref().filter(|_| !rotation.is_exported()) {
            Some(text) => self.clerk(&rotation).await.note(rotation.id(), text).await,
            None => Ok(rotation),
        }
    }

    pub async fn note(&mut self, id: Option<&str>, text: &str) -> Result<Exit, Problem> {
        let rotation = self.find(id, "note").await?;
        if rotation.is_exported() {
            return Err(ErrorKind::Refused
                .problem(format!("rotation {} was exported", rotation.id()))
                .next("Leave the note where it was imported."));
        }
        let rotation = self.clerk(&rotation).await.note(rotation.id(), text).await?;
        Ok(self.tell_standing(&rotation))
    }

    pub async fn abandon(&mut self, id: Option<&str>, note: &Note) -> Result<Exit, Problem> {
        let rotation = self.find_and_note(id, "abandon", note).await?;
        let rotation = self.clerk(&rotation).await.abandon(rotation.id()).await?;
        Ok(self.tell_standing(&rotation))
    }

    pub async fn export(
        &mut self,
        id: Option<&str>,
        output: Option<&Path>,
    ) -> Result<Exit, Problem> {
        let output = output.filter(|path| !is_standard_input(path));
        if output.is_none() && self.console.has_screen {
            return Err(ErrorKind::Input
                .problem("a journal is not written to a terminal")
                .next("Pass --output FILE."));
        }
        let rotation = self.find(id, "export").await?;
        let clerk = self.clerk(&rotation).await;
        let deliver = |text: &str| {
            let written = match output {
                Some(path) => save(path, text),
                None => self.console.file(text.as_bytes()),
            };
            written.map_err(|error| {
                let place = output.map_or("standard output".into(), |it| it.display().to_string());
                let problem = ErrorKind::Error
                    .problem(format!("cannot write {place}"))
                    .because(error.to_string());
                problem.next(
                    "Choose another name: no file is ever replaced. The rotation is still here.",
                )
            })
        };
        let rotation = clerk.export(rotation.id(), deliver).await?;
        if output.is_some() {
            return Ok(self.tell_standing(&rotation));
        }
        self.console.aside([format!("Exported rotation {}.", rotation.id())]);
        Ok(Exit::Done)
    }

    pub async fn import(&mut self, file: &Path) -> Result<Exit, Problem> {
        let (text, name) = read_file_or_input(file)?;
        let as_input = |problem| Problem { kind: ErrorKind::Input, ..problem };
        let replay = format::open(text.as_bytes(), None, &name).map_err(as_input)?;
        // A journal that is cut off would hide writes that did reach AWS.
        if !text[replay.good..].trim().is_empty() || !(replay.rotation.state().is_finished()) {
            let cause = "it is cut short, or was not written by `export`";
            return Err(as_input(format::unreadable(&name, cause))
                .next("Export it again, and copy the whole file."));
        }
        let own = self.host.store.read(replay.rotation.id()).await.ok();
        if own.is_some_and(|own| own.rotation.is_exported() && own.records == replay.records) {
            self.console.aside(["Warning: this takes your own export back. If someone has imported it, theirs is the newer journal.".into()]);
        }
        let rotation = self.clerk(&replay.rotation).await.import(replay).await?;
        Ok(self.tell_standing(&rotation))
    }

    fn tell_standing(&mut self, rotation: &Rotation) -> Exit {
        let (briefing, commands) = (StatusSummary::of(rotation, false), &self.host.commands);
        match self.json {
            true => self.console.json(&json::briefing(&briefing, commands)),
            false => self.console.result(plain::briefing(&briefing, commands)),
        }
        Exit::Done
    }
}

fn save(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
}
