//! The debug log that `--log-file` writes.
//!
//! Only events from this crate are written, and `RUST_LOG` is ignored. The AWS SDK and its HTTP
//! libraries log request and response bodies, which contain secret values.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use tracing::Subscriber;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;

use super::args::{Cli, CliCommand};
use crate::domain::text::sanitize;
use crate::domain::{ErrorKind, Problem};

/// The permissions of the log file: only its owner can read and write it.
const LOG_FILE_MODE: u32 = 0o600;

/// Starts logging for the whole process, if `cli` has a log file.
pub(super) fn start(cli: &Cli) -> Result<(), Problem> {
    let Some(path) = &cli.options.log_file else { return Ok(()) };
    // This fails only if logging has already started. The first log file then stays in use.
    tracing::subscriber::set_global_default(file_subscriber(path)?).ok();
    // The arguments are not logged, because a secret value may have been typed there by mistake.
    let command = command_name(cli.command.as_ref());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), command, "starting");
    Ok(())
}

/// Returns a subscriber that appends the events of this crate to the file at `path`.
pub fn file_subscriber(path: &Path) -> Result<impl Subscriber + Send + Sync + use<>, Problem> {
    let file = open_private(path).map_err(|error| {
        ErrorKind::Error
            .problem(format!("cannot open the log file {}", path.display()))
            .because(error.to_string())
            .next("Pass --log-file a file that you own, in a folder that exists.")
            .with_source(error)
    })?;
    let output = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .log_internal_errors(false)
        .with_writer(Arc::new(LogFile(file)));
    let filter = filter_fn(|metadata| is_own_target(metadata.target()));
    Ok(tracing_subscriber::registry().with(filter).with(output))
}

/// Logs the kind and summary of a problem that ended the command or stopped its rotation.
pub(super) fn log_problem(problem: &Problem) {
    tracing::error!(kind = ?problem.kind, summary = problem.summary, "command failed");
}

fn is_own_target(target: &str) -> bool {
    target.split("::").next() == Some(env!("CARGO_CRATE_NAME"))
}

/// Opens `path` for appending, and makes it accessible only to its owner.
fn open_private(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().append(true).create(true).mode(LOG_FILE_MODE).open(path)?;
    // `mode` applies only to a new file. Devices and pipes keep their permissions.
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(LOG_FILE_MODE))?;
    }
    Ok(file)
}

/// Writes each event as one line with no control characters, so that text from AWS can neither
/// forge a log entry nor control the terminal on which the log is read.
struct LogFile(File);

impl Write for &LogFile {
    /// The subscriber passes one whole event to each call.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", sanitize(String::from_utf8_lossy(event).trim_end()));
        (&self.0).write_all(line.as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        (&self.0).flush()
    }
}

fn command_name(command: Option<&CliCommand>) -> &'static str {
    let Some(command) = command else { return "tui" };
    match command {
        CliCommand::Abandon { .. } => "abandon",
        CliCommand::Audit(_) => "audit",
        CliCommand::Completions { .. } => "completions",
        CliCommand::Demo(_) => "demo",
        CliCommand::Doctor => "doctor",
        CliCommand::Handoff(_) => "handoff",
        CliCommand::CheckPlan(_) => "check-plan",
        CliCommand::Export { .. } => "export",
        CliCommand::IamPolicy { .. } => "iam-policy",
        CliCommand::Import { .. } => "import",
        CliCommand::Inspect { .. } => "inspect",
        CliCommand::List => "list",
        CliCommand::Man { .. } => "man",
        CliCommand::Note { .. } => "note",
        CliCommand::Plan { .. } => "plan",
        CliCommand::Purge { .. } => "purge",
        CliCommand::Readers { .. } => "readers",
        CliCommand::Report { .. } => "report",
        CliCommand::Resume(_) => "resume",
        CliCommand::Rollback(_) => "rollback",
        CliCommand::Rotate(_) => "rotate",
        CliCommand::Run(_) => "run",
        CliCommand::Secrets(_) => "secrets",
        CliCommand::Services { .. } => "services",
        CliCommand::Sim(_) => "sim",
        CliCommand::Status { .. } => "status",
        CliCommand::Sweep(_) => "sweep",
        CliCommand::Tasks { .. } => "tasks",
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Returns what is written to a new log file while `emit` runs.
    fn capture(emit: impl FnOnce()) -> String {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        tracing::subscriber::with_default(file_subscriber(&path).unwrap(), emit);
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn events_and_spans_of_other_crates_are_left_out() {
        let log = capture(|| {
            let _span = tracing::error_span!(target: "aws_sdk_ssm", "foreign").entered();
            tracing::error!(target: "hyper::client", "foreign");
            tracing::error!(target: "changeover_plugin", "foreign");
            tracing::trace!("own event");
        });
        assert!(log.contains("own event") && !log.contains("foreign"), "{log}");
    }

    #[test]
    fn text_cannot_add_lines_or_terminal_escapes() {
        let text = "one\ntwo\r\x1b[2J\u{9b}";
        let log = capture(|| tracing::info!(field = %text, "{text}"));
        let line = log.strip_suffix('\n').unwrap();
        assert!(line.contains("one two") && !line.contains(char::is_control), "{log:?}");
    }

    #[test]
    fn an_existing_file_is_appended_to_and_made_private() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "earlier\n").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();

        open_private(&path).unwrap().write_all(b"later\n").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "earlier\nlater\n");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}
