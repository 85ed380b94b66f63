//! GitHub Actions: annotations, the step's summary and its outputs.

use std::env;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::domain::text::inert;

#[derive(Clone, Default)]
pub struct GitHubActions {
    pub summary: Option<PathBuf>,
    pub outputs: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub enum Level {
    Notice,
    Warning,
    Error,
}

impl GitHubActions {
    pub fn detect() -> Option<Self> {
        let path = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let here = env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true");
        here.then(|| Self { summary: path("GITHUB_STEP_SUMMARY"), outputs: path("GITHUB_OUTPUT") })
    }

    pub fn publish(&self, summary: &[String], outputs: &[(&str, &str)]) -> io::Result<()> {
        let outputs = outputs.iter().map(|(name, value)| format!("{name}={}\n", inert(value)));
        for (path, text) in
            [(&self.outputs, outputs.collect()), (&self.summary, summary.join("\n") + "\n\n")]
        {
            if let Some(path) = path {
                OpenOptions::new()
                    .append(true)
                    .create(true)
                    .open(path)?
                    .write_all(text.as_bytes())?;
            }
        }
        Ok(())
    }
}

pub fn annotation(level: Level, lines: &[String]) -> String {
    let level = ["notice", "warning", "error"][level as usize];
    let lines = Vec::from_iter(lines.iter().map(|line| disarm(&inert(line)).replace('%', "%25")));
    format!("::{level} title=changeover::{}", lines.join("%0A"))
}

/// The runner obeys `::command` at the start of a line, and `##[command]` anywhere in one.
pub fn disarm(line: &str) -> String {
    let line = line.replace("##[", "## [");
    if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_a_command() {
        assert_eq!(disarm("  ::add-mask::x ##[error]y"), "  : :add-mask::x ## [error]y");
        let lines = ["100%0A\n::error::x".into(), "two".into()];
        assert_eq!(
            annotation(Level::Error, &lines),
            "::error title=changeover::100%250A ::error::x%0Atwo"
        );
    }
}
