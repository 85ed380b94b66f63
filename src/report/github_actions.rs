//! Output for GitHub Actions: annotations, the step summary and the step outputs.

use std::env;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::domain::text::sanitize;

/// The files through which a workflow step reports to GitHub Actions.
#[derive(Clone, Default)]
pub struct GitHubActions {
    /// The file for the Markdown summary, from `GITHUB_STEP_SUMMARY`.
    pub summary: Option<PathBuf>,
    /// The file for the step outputs, from `GITHUB_OUTPUT`.
    pub outputs: Option<PathBuf>,
}

/// The severity of an annotation.
#[derive(Clone, Copy)]
pub enum AnnotationLevel {
    /// The command succeeded.
    Notice,
    /// Something needs attention, but did not stop the command.
    Warning,
    /// The command failed.
    Error,
}

impl GitHubActions {
    /// Reads the file paths from the environment. Returns `None` outside GitHub Actions.
    pub fn detect() -> Option<Self> {
        if env::var_os("GITHUB_ACTIONS")? != "true" {
            return None;
        }
        let path_from = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        Some(Self {
            summary: path_from("GITHUB_STEP_SUMMARY"),
            outputs: path_from("GITHUB_OUTPUT"),
        })
    }

    /// Appends lines of Markdown to the step summary, and names and values to the step outputs.
    pub fn publish(&self, summary: &[String], outputs: &[(&str, &str)]) -> io::Result<()> {
        if let Some(path) = &self.outputs {
            let lines = outputs.iter().map(|(name, value)| format!("{name}={}\n", sanitize(value)));
            append(path, &lines.collect::<String>())?;
        }
        if let Some(path) = &self.summary {
            append(path, &format!("{}\n\n", summary.join("\n")))?;
        }
        Ok(())
    }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    OpenOptions::new().append(true).create(true).open(path)?.write_all(text.as_bytes())
}

/// Returns the workflow command that creates an annotation with `lines` as its text.
pub fn format_annotation(level: AnnotationLevel, lines: &[String]) -> String {
    let command = match level {
        AnnotationLevel::Notice => "notice",
        AnnotationLevel::Warning => "warning",
        AnnotationLevel::Error => "error",
    };
    let escape = |line: &String| escape_workflow_commands(&sanitize(line)).replace('%', "%25");
    let lines: Vec<_> = lines.iter().map(escape).collect();
    format!("::{command} title=changeover::{}", lines.join("%0A"))
}

/// Breaks up anything in `line` that the runner would execute as a workflow command.
///
/// The runner accepts `::command` at the start of a line, and `##[command]` anywhere in a line.
pub fn escape_workflow_commands(line: &str) -> String {
    let line = line.replace("##[", "## [");
    if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_a_workflow_command() {
        assert_eq!(
            escape_workflow_commands("  ::add-mask::x ##[error]y"),
            "  : :add-mask::x ## [error]y"
        );
        let lines = ["100%0A\n::error::x".into(), "two".into()];
        assert_eq!(
            format_annotation(AnnotationLevel::Error, &lines),
            "::error title=changeover::100%250A ::error::x%0Atwo"
        );
    }
}
