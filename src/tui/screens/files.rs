//! The files whose names the operator types.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::domain::text::{count, sanitize};
use crate::domain::{ErrorKind, Problem};
use crate::tui::dialog::Dialog;
use crate::tui::screen::AppRequest;
use crate::view::Tone;

/// Replaces `~` at the start of `path` with the home folder, as a shell would have.
pub fn expand_home(path: &str) -> String {
    match Path::new(path).strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest).display().to_string(),
        None => path.into(),
    }
}

/// Returns the dialog that asks for the name of the file.
pub fn csv_dialog<P: Clone>(suggested_name: &str, prompt: P) -> Dialog<P> {
    let text = "Enter a file name. The file contains no secret values.";
    Dialog::ask("Save as CSV", text, suggested_name, prompt)
}

/// Writes `lines`, the first of which is the heading, to a new file. Returns the notice of that.
pub fn save_csv(path: &str, lines: &[String]) -> Result<AppRequest, Problem> {
    let path = &expand_home(path);
    let text: String = lines.iter().map(|line| sanitize(line) + "\n").collect();
    File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())).map_err(
        |error| {
            let problem = ErrorKind::Input.problem(format!("cannot write {path}"));
            problem.because(error.to_string()).next("Enter another name.").with_source(error)
        },
    )?;
    let rows = count(lines.len().saturating_sub(1), "row");
    let message = Tone::Good.line(format!("Saved {rows} to {path}."));
    Ok(AppRequest::show_notice(Dialog::copyable("Saved", vec![message], path.into())))
}
