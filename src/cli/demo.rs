//! `demo`: the same commands, wired to a simulated account inside the process.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use clap::CommandFactory;
use serde_json::json;

use super::args::{CliCommand, Demo, Options};
use super::host::demo_folder;
use super::{Cli, Exit, Host, Interrupts, execute};
use crate::aws::offline_config;
use crate::domain::text::suggestion;
use crate::domain::{ErrorKind, Problem};
use crate::report::{Console, plain};
use crate::sim::{Drill, Scenario, Simulator};
use crate::store::JournalSummary;
use crate::view::CommandBuilder;

pub async fn run(
    options: &Options,
    demo: &Demo,
    interrupts: Interrupts,
    console: &mut Console,
) -> Result<Exit, Problem> {
    if demo.list {
        match options.json {
            true => console.json(
                &Drill::all().map(|it| json!({"name": it.name, "summary": it.summary})).collect(),
            ),
            false => console.result(plain::table(&Vec::from_iter(
                Drill::all().map(|it| vec![it.name.into(), it.summary]),
            ))),
        }
        return Ok(Exit::Done);
    }
    let drill = demo.drill.as_deref().map(find_drill).transpose()?;
    let folder = demo_folder(options)?.join(drill.as_ref().map_or("default", |drill| drill.name));
    let mut host = Host::bare(folder.join("journals"), interrupts);
    host.commands = commands(options, drill.as_ref());

    // A drill that is over is played afresh; one that was cut off is resumed.
    let unfinished = host.store.list().await?.iter().any(JournalSummary::is_unfinished);
    let plays = demo.command.is_empty() && (demo.yes || drill.is_some());
    let afresh = demo.reset || (plays && !unfinished);
    let words = match (plays && afresh, plays && demo.yes) {
        (true, _) => {
            let overrides = demo.overrides.iter().map(|check| format!("--override={check}"));
            play(drill.as_ref(), demo.yes).into_iter().chain(overrides).collect()
        }
        (false, true) => ["resume", "--yes", "--delete-old"].map(String::from).into(),
        (false, false) => demo.command.clone(),
    };
    let mut cli = Cli::read(["changeover".into()].into_iter().chain(words));
    cli.options.json |= options.json;
    cli.options.show_calls |= options.show_calls;

    let reads_journals_only = matches!(
        cli.command,
        Some(CliCommand::Status { .. } | CliCommand::List | CliCommand::Report { .. })
    );
    let _account = if reads_journals_only && !afresh {
        None
    } else {
        Some(open_account(&mut host, &folder, drill.as_ref(), afresh)?)
    };
    Ok(execute(&host, &cli, console).await)
}

pub fn find_drill(name: &str) -> Result<Drill, Problem> {
    Drill::all().find(|drill| drill.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let nearest = match Cli::command().find_subcommand(name) {
            Some(_) => format!(" For the command, write `changeover demo -- {name}`."),
            None => suggestion(name, Drill::all().map(|drill| drill.name)),
        };
        ErrorKind::Input
            .problem(format!("there is no drill \"{name}\""))
            .next(format!("`changeover demo --list` names them.{nearest}"))
    })
}

/// The rotation that every drill plays.
pub fn play(drill: Option<&Drill>, unattended: bool) -> Vec<String> {
    let own = drill.map_or(&[][..], |drill| &drill.args);
    let mut words =
        vec!["run", "--cluster", "prod", "--service", "api", "--rename", "/legacy/api/=/prod/api/"];
    words.extend(["--soak", "15s"].into_iter().filter(|_| own.iter().all(|word| word != "--soak")));
    words.extend(["--yes", "--delete-old"].into_iter().filter(|_| unattended));
    words.into_iter().map(String::from).chain(own.iter().cloned()).collect()
}

fn commands(options: &Options, drill: Option<&Drill>) -> CommandBuilder {
    let state = options
        .state
        .iter()
        .flat_map(|folder| ["--state".into(), folder.to_string_lossy().into_owned()]);
    let before = ["demo".into()]
        .into_iter()
        .chain(drill.map(|drill| drill.name.into()))
        .chain(state)
        .chain(["--".into()]);
    CommandBuilder { before: before.collect(), ..CommandBuilder::default() }
}

/// Gives the lock that keeps a second process from simulating the same account differently.
fn open_account(
    host: &mut Host,
    folder: &Path,
    drill: Option<&Drill>,
    afresh: bool,
) -> Result<File, Problem> {
    let unusable = |error: io::Error| {
        ErrorKind::Error
            .problem(format!("cannot use the demo's folder {}", folder.display()))
            .because(error.to_string())
            .next("Start over with --reset, or choose another folder with --state.")
    };
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
    let lock = File::create(folder.join("lock")).map_err(unusable)?;
    lock.try_lock().map_err(|_| {
        ErrorKind::Refused
            .problem("this demo is open in another process")
            .next("Quit that one first.")
    })?;

    let file = folder.join("account.json");
    if afresh {
        let removed = [fs::remove_file(&file), fs::remove_dir_all(folder.join("journals"))];
        removed
            .into_iter()
            .filter_map(Result::err)
            .find(|it| it.kind() != io::ErrorKind::NotFound)
            .map_or(Ok(()), |it| Err(unusable(it)))?;
    }
    let scenario = drill.map_or_else(Scenario::demo, Drill::scenario);
    let simulator = Simulator::kept_in(&file, &scenario, host.clock.0.clone()).map_err(unusable)?;
    host.simulated = Some(offline_config(simulator.http_client(), &scenario.region, &host.clock));
    Ok(lock)
}
