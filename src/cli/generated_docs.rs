//! The `completions` and `man` commands, whose output is generated from the argument definitions.

use std::path::Path;
use std::{fs, io};

use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, Exit};
use crate::domain::{ErrorKind, Problem};
use crate::report::Console;

/// Runs `changeover completions`: prints the completion script for `shell`.
pub fn completions(shell: Shell, console: &mut Console) -> Result<Exit, Problem> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command_with_help(), "changeover", &mut script);
    exit_after_writing("the completion script", console.write_raw(&script))
}

/// Runs `changeover man`: writes a page for each command to `folder`, or prints the main page.
pub fn man(folder: Option<&Path>, console: &mut Console) -> Result<Exit, Problem> {
    match folder {
        Some(folder) => exit_after_writing("the man pages", write_man_pages(folder)),
        None => exit_after_writing("the man page", print_man_page(console)),
    }
}

fn write_man_pages(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command_with_help(), folder)
}

fn print_man_page(console: &mut Console) -> io::Result<()> {
    let mut page = Vec::new();
    Man::new(Cli::command_with_help()).render(&mut page)?;
    console.write_raw(&page)
}

/// Converts the result of a write to an exit code. A closed pipe, as with `| head`, is no error.
fn exit_after_writing(description: &str, result: io::Result<()>) -> Result<Exit, Problem> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(ErrorKind::Error
            .problem(format!("cannot write {description}"))
            .because(error.to_string())
            .next("Choose another destination.")
            .with_source(error)),
        _ => Ok(Exit::Done),
    }
}
