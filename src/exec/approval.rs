//! Commands and rotators from a journal run only once this user has written or approved them.

use std::path::PathBuf;

use crate::context::Context;
use crate::domain::{
    DatabaseRotator, ErrorKind, Plan, PlanCommand, Problem, Rotator, Tls, ValueSource, WatchRules,
};
use crate::input::{is_standard_input, resolve_working_dir};
use crate::machine::{Consent, Rotation};
use crate::store::Approvals;

/// Why the commands in a journal cannot be run on this machine.
#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    /// The plan's `folder` is not on this machine, and `script` is not in the current folder.
    #[error("the plan runs {}, which does not exist", .script.display())]
    ScriptMissing { script: PathBuf, folder: PathBuf },
    /// The operator has not approved these commands.
    #[error("this journal has commands or rotators that you have not approved on this machine")]
    NotApproved(Vec<String>),
}

impl From<ApprovalError> for Problem {
    fn from(error: ApprovalError) -> Self {
        let refused = ErrorKind::Refused.problem(error.to_string());
        let problem = match &error {
            ApprovalError::ScriptMissing { folder, .. } => refused
                .because(format!(
                    "{} is not on this machine, so the current folder is used instead",
                    folder.display()
                ))
                .next("Resume from your checkout of that folder."),
            ApprovalError::NotApproved(commands) => {
                // A line break inside a command must not look like the start of another command.
                let lines: Vec<_> =
                    commands.iter().map(|command| command.replace('\n', "\\n")).collect();
                refused
                    .because(lines.join("\n"))
                    .next("Read them first: they run with your permissions.")
            }
        };
        problem.with_source(error)
    }
}

/// Lists every command that `plan` would run, and every file or variable that it would read, on
/// this machine, and every system that its rotators would send a password to or change.
/// Approvals are stored for exactly these lines, so their wording must not change.
fn commands_and_reads(plan: &Plan, watch: &WatchRules) -> Vec<String> {
    let plan = Plan { watch: watch.clone(), ..plan.clone() };
    let runs = plan.commands().into_iter().map(|command| match command.dir {
        Some(dir) => {
            format!(
                "{}: {}  (in {})",
                command.when,
                command.command,
                resolve_working_dir(dir, &plan).display()
            )
        }
        None => format!("{}: {}", command.when, command.command),
    });
    let reads = plan.secrets.iter().filter_map(|entry| match &entry.value {
        Some(source @ (ValueSource::File(_) | ValueSource::Env(_))) => {
            Some(format!("value of {}: {source}", entry.label()))
        }
        _ => None,
    });
    let values = plan.values_file.iter().filter(|path| !is_standard_input(path));
    let values = values.map(|path| format!("values: {}", path.display()));
    let rotators = plan.rotators.iter().map(|(name, rotator)| describe_rotator(name, rotator));
    runs.chain(reads).chain(values).chain(rotators).collect()
}

/// Describes every setting of a rotator that decides where a password goes, or what is changed.
fn describe_rotator(name: &str, rotator: &Rotator) -> String {
    let database = match rotator {
        Rotator::AccessKey(keys) => {
            return format!("rotator {name}: changes the access keys of IAM user {}", keys.user);
        }
        Rotator::Database(database) => database,
    };
    let DatabaseRotator { engine, host, port, tls, admin, users, database: database_name } =
        database;
    let protection = match tls {
        Tls::Off => "WITHOUT TLS".into(),
        Tls::Verify { ca_file, .. } => {
            let authority = ca_file.as_ref().map(|path| format!(" from {}", path.display()));
            format!("certificate of {}{}", database.server_name(), authority.unwrap_or_default())
        }
    };
    format!(
        "rotator {name}: sends the administrator's login ({admin}) to {host}:{port} ({}, \
         {protection}), and changes {} in {database_name}",
        engine.type_name(),
        users.join(", ")
    )
}

/// Records that the operator has written or approved the commands of rotation `id`.
pub fn record_approval(context: &Context, id: &str, plan: &Plan, watch: &WatchRules) {
    context.approvals.approve(id, &context.operator.user, &commands_and_reads(plan, watch));
}

/// Whether `user` has yet to approve the commands in the journal of `rotation`.
pub fn needs_approval(approvals: &Approvals, user: &str, rotation: &Rotation) -> bool {
    !approvals.are_approved(
        rotation.id(),
        user,
        &commands_and_reads(&rotation.header.plan, rotation.watch_rules()),
    )
}

/// Checks that the plan's scripts exist on this machine. It is better to find out now than after
/// the deletion that an `after_delete` hook is meant to follow.
pub(super) fn check_scripts_exist(plan: &Plan) -> Result<(), ApprovalError> {
    match plan.commands().iter().find_map(|command| missing_script(command, plan)) {
        Some(script) => Err(ApprovalError::ScriptMissing { script, folder: plan.folder.clone() }),
        None => Ok(()),
    }
}

/// Returns the path of the `./script` that `command` runs, if neither the command's own directory
/// nor the script exists on this machine. Check commands are ignored.
fn missing_script(command: &PlanCommand, plan: &Plan) -> Option<PathBuf> {
    let dir = command.dir?;
    if command.is_check || dir.is_dir() {
        return None;
    }
    let program = command.command.split_whitespace().next()?;
    let script = resolve_working_dir(dir, plan).join(program.strip_prefix("./")?);
    if script.exists() { None } else { Some(script) }
}

/// Checks that the operator has approved the journal's commands, or approves them now. Check
/// commands that are in `watch` but not in the journal are the operator's own, and need no
/// approval.
pub(super) fn require_approval(
    context: &Context,
    rotation: &Rotation,
    watch: Option<&WatchRules>,
    consent: &Consent,
) -> Result<(), ApprovalError> {
    let plan = &rotation.header.plan;
    let watch = watch.unwrap_or(rotation.watch_rules());
    let mut inherited = watch.clone();
    inherited.checks.retain(|check| {
        rotation.watch_rules().checks.contains(check) && rotation.watch_rules().dir == watch.dir
    });
    let from_journal = commands_and_reads(plan, &inherited);
    if consent.approve_commands
        || context.approvals.are_approved(rotation.id(), &context.operator.user, &from_journal)
    {
        record_approval(context, rotation.id(), plan, watch);
        return Ok(());
    }
    Err(ApprovalError::NotApproved(from_journal))
}
