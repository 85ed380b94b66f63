//! The two output streams. Every line is made inert here, and a reader that has gone away is no
//! reason to stop a rotation.

use std::io::{self, IsTerminal, Write};

use serde_json::Value;

use super::github_actions::{GitHubActions, Level, annotation, disarm};
use crate::domain::text::{inert, is_active};

/// Of `assets/events.schema.json`.
const EVENTS_VERSION: u32 = 1;

pub struct Console {
    out: Box<dyn Write + Send>,
    err: Box<dyn Write + Send>,
    /// A person can answer a prompt.
    pub can_prompt: bool,
    /// The TUI can run.
    pub has_screen: bool,
    /// Standard error can show a line that changes.
    pub shows_progress: bool,
    pub actions: Option<GitHubActions>,
}

impl Console {
    pub fn standard() -> Self {
        let capable = std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self {
            can_prompt: io::stdin().is_terminal() && io::stderr().is_terminal(),
            has_screen: capable && io::stdin().is_terminal() && io::stdout().is_terminal(),
            shows_progress: capable && io::stderr().is_terminal(),
            actions: GitHubActions::detect(),
            ..Self::piped(io::stdout(), io::stderr())
        }
    }

    pub fn piped(out: impl Write + Send + 'static, err: impl Write + Send + 'static) -> Self {
        Self {
            out: Box::new(out),
            err: Box::new(err),
            can_prompt: false,
            has_screen: false,
            shows_progress: false,
            actions: None,
        }
    }

    pub fn result(&mut self, lines: impl IntoIterator<Item = String>) {
        write_lines(&mut self.out, lines, self.actions.is_some());
    }

    pub fn aside(&mut self, lines: impl IntoIterator<Item = String>) {
        write_lines(&mut self.err, lines, self.actions.is_some());
    }

    /// Only in GitHub Actions, whose runner reads standard error too.
    pub fn annotate(&mut self, level: Level, lines: &[String]) {
        write_lines(&mut self.err, self.actions.iter().map(|_| annotation(level, lines)), false);
    }

    /// Bytes that are meant for a file, exactly as they are.
    pub fn file(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes).and_then(|()| self.out.flush())
    }

    pub fn event(&mut self, name: &str, mut fields: Value) {
        (fields["event"], fields["schema"]) = (name.into(), EVENTS_VERSION.into());
        self.json(&fields);
    }

    /// One line. JSON escapes only some control characters by itself; this escapes the rest.
    pub fn json(&mut self, document: &Value) {
        let mut line = String::new();
        for c in document.to_string().chars() {
            match is_active(c) {
                true => line.push_str(&format!("\\u{:04x}", u32::from(c))),
                false => line.push(c),
            }
        }
        self.result([line.replace("##[", "#\\u0023[")]);
    }
}

fn write_lines(stream: &mut dyn Write, lines: impl IntoIterator<Item = String>, in_actions: bool) {
    let lines = lines.into_iter().map(|line| inert(line.trim_end()));
    let text: String =
        lines.map(|line| if in_actions { disarm(&line) } else { line } + "\n").collect();
    stream.write_all(text.as_bytes()).and_then(|()| stream.flush()).ok();
}
