//! The files that `handoff` writes: for Terraform, `import` blocks and a script that drops the old
//! resources from the state, and for Pulumi, the instructions.

use std::io::{self, ErrorKind as IoErrorKind};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use thiserror::Error;

use crate::domain::iac::PlanTool;
use crate::domain::text::{list_all, sanitize};
use crate::domain::{ErrorKind, Problem};
use crate::iac::{Handoff, Import, Removal, StateEntry};
use crate::view::{HandoffView, IMPORTS_FILE, Line, SCRIPT_FILE, Tone};

const INSTRUCTIONS_FILE: &str = "changeover_handoff.txt";
/// The script, in which a line is to be replaced by the resources.
const SCRIPT_TEMPLATE: &str = include_str!("handoff.sh");
const RESOURCES_PLACEHOLDER: &str = "# RESOURCES";

/// Why a file could not be written.
#[derive(Debug, Error)]
enum WriteError {
    #[error("cannot write {}", .path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("{} exists, and is not from this rotation", .0.display())]
    NotOurs(PathBuf),
}

impl From<WriteError> for Problem {
    fn from(error: WriteError) -> Self {
        let problem = ErrorKind::Input.problem(error.to_string());
        let problem = match &error {
            WriteError::Io { source, .. } => problem
                .because(source.to_string())
                .next("Give the folder of your code, which must exist and be writable."),
            WriteError::NotOurs(_) => problem.next(
                "If it is from a handoff that has been applied, delete it. Otherwise run that \
                 handoff's script, and rename both of its files. Nothing was written.",
            ),
        };
        problem.with_source(error)
    }
}

/// Writes the files of a handoff, if it has a folder, and returns their paths. It replaces only
/// files that an earlier handoff of the same rotation wrote.
pub fn write_files(view: &HandoffView) -> Result<Vec<PathBuf>, Problem> {
    let HandoffView { handoff, rotation, folder: Some(folder), .. } = *view else {
        return Ok(Vec::new());
    };
    let files = match handoff.tool {
        PlanTool::Terraform => {
            vec![(IMPORTS_FILE, import_blocks(handoff)), (SCRIPT_FILE, script(handoff))]
        }
        PlanTool::Pulumi => {
            vec![(INSTRUCTIONS_FILE, view.lines().into_iter().map(|line| line.text).collect())]
        }
    };
    let header = format!("# Written by changeover for rotation {}.", rotation.id());
    let paths: Vec<_> = files.iter().map(|(name, _)| folder.join(name)).collect();
    for path in &paths {
        check_can_replace(path, &header)?;
    }
    for (path, (_, lines)) in paths.iter().zip(files) {
        let lines = iter::once(header.clone()).chain(lines);
        let text: String = lines.map(|line| sanitize(&line) + "\n").collect();
        fs::write(path, text).map_err(|source| WriteError::Io { path: path.clone(), source })?;
    }
    Ok(paths)
}

/// Says which `files` were written, and warns if they seem to be in the wrong folder.
pub fn describe_written(files: &[PathBuf]) -> Vec<Line> {
    let Some(first) = files.first() else { return Vec::new() };
    let paths = list_all(files.iter().map(|path| path.display()));
    let mut lines = vec![Tone::Good.line(format!("Wrote {paths}."))];
    let entries = first.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let is_code = |name: String| {
        name != IMPORTS_FILE
            && [".tf", ".tf.json", ".tofu", ".hcl"].iter().any(|it| name.ends_with(it))
    };
    if first.ends_with(IMPORTS_FILE) && !names.any(is_code) {
        lines.push(Tone::Warning.line("That folder has no other .tf file. Is it the root module?"));
    }
    lines
}

fn check_can_replace(path: &Path, header: &str) -> Result<(), WriteError> {
    match fs::read(path) {
        Ok(bytes) if bytes.is_empty() || bytes.starts_with(header.as_bytes()) => Ok(()),
        Ok(_) => Err(WriteError::NotOurs(path.into())),
        Err(error) if error.kind() == IoErrorKind::NotFound => Ok(()),
        Err(source) => Err(WriteError::Io { path: path.into(), source }),
    }
}

/// Returns the lines of Terraform's `import` blocks.
pub fn import_blocks(handoff: &Handoff) -> Vec<String> {
    let block = |Import { address, id }: &Import| {
        // An HCL string is quoted like a JSON string, but also treats `${` and `%{` as templates.
        let quoted = serde_json::Value::from(sanitize(id)).to_string();
        let id = quoted.replace("${", "$${").replace("%{", "%%{");
        let to = address.as_hcl()?;
        Some([
            "".into(),
            "import {".into(),
            format!("  to = {to}"),
            format!("  id = {id}"),
            "}".into(),
        ])
    };
    let comment = format!("# Run {SCRIPT_FILE} first, or Terraform ignores these imports.");
    iter::once(comment).chain(handoff.imports.iter().filter_map(block).flatten()).collect()
}

fn script(handoff: &Handoff) -> Vec<String> {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let drop_if_present = |Removal { address, entry, .. }: &Removal| {
        let test = match entry {
            StateEntry::Id(id) => format!("has_id {}", quote(id)),
            StateEntry::Revision(arn) => format!("has_revision {}", quote(&arn.0)),
        };
        [
            format!("address={}", quote(address.as_str())),
            format!(r#"if {test}; then set -- "$@" "$address"; fi"#),
        ]
    };
    let mut lines = Vec::new();
    for line in SCRIPT_TEMPLATE.lines() {
        if line == RESOURCES_PLACEHOLDER {
            lines.extend(handoff.removals.iter().flat_map(drop_if_present));
        } else {
            lines.push(line.into());
        }
    }
    lines
}
