//! Writes to standard output and standard error.
//!
//! Control characters in every line are replaced, because much of the text comes from AWS. A failed
//! write is only remembered, because a full disk or a closed pipe must not stop a rotation.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::github_actions::{
    AnnotationLevel, GitHubActions, escape_workflow_commands, format_annotation,
};
use super::json::{EventJson, EventLine};
use crate::domain::text::{is_unprintable, sanitize};
use crate::domain::{ErrorKind, Problem};

/// The format in which a command prints its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    /// Text for people to read.
    Text,
    /// JSON, selected with `--json`.
    Json,
}

/// The output streams of a command, and what the terminal behind them supports.
pub struct Console {
    stdout: Box<dyn Write + Send>,
    /// Progress can be written to this while the command is busy with something else.
    stderr: Arc<Mutex<Box<dyn Write + Send>>>,
    /// Why a result could not be printed, if one could not.
    stdout_error: Option<io::Error>,
    /// Whether there is a terminal on which the operator can answer a prompt.
    pub can_prompt: bool,
    /// Whether there is a terminal on which the TUI can run.
    pub supports_tui: bool,
    /// Whether standard error can show a progress line that updates in place.
    pub supports_spinner: bool,
    /// The files of the workflow step, when running in GitHub Actions.
    pub github_actions: Option<GitHubActions>,
}

impl Console {
    /// Creates a console on the standard streams of this process.
    pub fn from_process() -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            can_prompt: io::stdin().is_terminal() && io::stderr().is_terminal(),
            supports_tui: !is_dumb && io::stdin().is_terminal() && io::stdout().is_terminal(),
            supports_spinner: !is_dumb && io::stderr().is_terminal(),
            github_actions: GitHubActions::detect(),
            ..Self::piped(io::stdout(), io::stderr())
        }
    }

    /// Creates a console that writes to the given streams and has no terminal.
    pub fn piped(stdout: impl Write + Send + 'static, stderr: impl Write + Send + 'static) -> Self {
        Self {
            stdout: Box::new(stdout),
            stderr: Arc::new(Mutex::new(Box::new(stderr))),
            stdout_error: None,
            can_prompt: false,
            supports_tui: false,
            supports_spinner: false,
            github_actions: None,
        }
    }

    /// Returns a console that shares this one's standard error, and has no other stream.
    pub fn clone_stderr(&self) -> Self {
        Self {
            stderr: self.stderr.clone(),
            github_actions: self.github_actions.clone(),
            ..Self::piped(io::sink(), io::sink())
        }
    }

    /// Makes the terminal standard input again, after a file has been read from there. Does nothing
    /// unless both output streams are a terminal that can show the TUI.
    pub fn reattach_keyboard(&mut self) {
        if self.supports_spinner
            && io::stdout().is_terminal()
            && rustix::stdio::dup2_stdin(io::stdout()).is_ok()
        {
            self.can_prompt = true;
            self.supports_tui = true;
        }
    }

    /// Prints the result of a command to standard output.
    pub fn print(&mut self, lines: impl IntoIterator<Item = String>) {
        let text = self.sanitize(lines);
        self.print_bytes(text.as_bytes());
    }

    /// Prints text that this program generated to standard output, unchanged.
    pub fn print_bytes(&mut self, bytes: &[u8]) {
        if let Err(error) = self.write_raw(bytes) {
            self.stdout_error.get_or_insert(error);
        }
    }

    /// Fails if something could not be printed to standard output since the last check.
    pub fn check_stdout(&mut self) -> Result<(), Problem> {
        self.stdout_error.take().map_or(Ok(()), Self::check_stdout_error)
    }

    /// Fails with the problem for `error`, unless it is a closed pipe. A reader such as `head`
    /// closes its pipe when it has all that it wants.
    pub fn check_stdout_error(error: io::Error) -> Result<(), Problem> {
        if error.kind() == io::ErrorKind::BrokenPipe {
            return Ok(());
        }
        Err(ErrorKind::Error
            .problem("cannot write to standard output, so the output is incomplete")
            .because(error.to_string())
            .next("Send it somewhere else. Any change that the command made is still in effect.")
            .with_source(error))
    }

    /// Prints progress, warnings or errors to standard error.
    pub fn eprint(&self, lines: impl IntoIterator<Item = String>) {
        let text = self.sanitize(lines);
        self.write_stderr(&text);
    }

    fn write_stderr(&self, text: &str) {
        let mut stderr = self.stderr.lock().unwrap_or_else(PoisonError::into_inner);
        write_and_flush(&mut *stderr, text.as_bytes()).ok();
    }

    /// Creates a GitHub Actions annotation. Does nothing outside GitHub Actions.
    ///
    /// The runner also reads standard error, so this leaves standard output free for results.
    pub fn annotate(&mut self, level: AnnotationLevel, lines: &[String]) {
        if self.github_actions.is_some() {
            let command = format!("{}\n", format_annotation(level, lines).trim_end());
            self.write_stderr(&command);
        }
    }

    /// Writes `bytes` to standard output unchanged, for a caller that must know they all arrived.
    pub fn write_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        write_and_flush(&mut self.stdout, bytes)
    }

    /// Prints an event to standard output as one line of JSON.
    pub fn print_event(&mut self, event: EventJson) {
        self.print_json(&EventLine::from(event));
    }

    /// Prints a document to standard output as one line of JSON, with its keys sorted.
    pub fn print_json(&mut self, document: &impl Serialize) {
        // Converting to a `Value` is what sorts the keys.
        let value = serde_json::to_value(document).expect("all map keys are strings");
        let mut line = String::new();
        // serde_json escapes only some control characters. Escaping the rest keeps them from being
        // replaced when the line is sanitized.
        for character in value.to_string().chars() {
            if is_unprintable(character) {
                line.push_str(&format!("\\u{:04x}", u32::from(character)));
            } else {
                line.push(character);
            }
        }
        // For the same reason, escape what GitHub Actions would take for a workflow command.
        self.print([line.replace("##[", "#\\u0023[")]);
    }

    /// Joins `lines` into text that cannot control the terminal or the GitHub Actions runner.
    fn sanitize(&self, lines: impl IntoIterator<Item = String>) -> String {
        let mut text = String::new();
        for line in lines {
            let mut line = sanitize(line.trim_end());
            if self.github_actions.is_some() {
                line = escape_workflow_commands(&line);
            }
            text.push_str(&line);
            text.push('\n');
        }
        text
    }
}

fn write_and_flush(stream: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes)?;
    stream.flush()
}
