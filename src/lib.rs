//! `changeover` rotates and renames the secrets of Amazon ECS services without an outage.
//!
//! The product is the command, and [`main`] is the whole Rust API. `CONTRIBUTING.md` has a map of
//! the modules.

mod aws;
mod cli;
mod context;
mod database;
mod domain;
mod exec;
mod iac;
mod input;
mod machine;
mod plan;
mod query;
mod readers;
mod report;
mod sim;
mod store;
#[cfg(test)]
mod tests;
mod tui;
mod view;

/// Runs the command line of this process and returns its exit code.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
