//! `completions` and `man`, which are made from the arguments.

use std::io;
use std::path::Path;

use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, Exit};
use crate::domain::{ErrorKind, Problem};
use crate::report::Console;

pub fn completions(shell: Shell, console: &mut Console) -> Result<Exit, Problem> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::described(), "changeover", &mut script);
    finished(console.file(&script))
}

pub fn man(folder: Option<&Path>, console: &mut Console) -> Result<Exit, Problem> {
    let mut page = Vec::new();
    finished(match folder {
        Some(folder) => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(Cli::described(), folder)),
        None => Man::new(Cli::described()).render(&mut page).and_then(|()| console.file(&page)),
    })
}

fn finished(written: io::Result<()>) -> Result<Exit, Problem> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(ErrorKind::Error
            .problem("cannot write it")
            .because(error.to_string())
            .next("Choose another place.")),
        _ => Ok(Exit::Done),
    }
}
