//! Output without a TUI: results on standard output, progress on standard error.

pub mod audit_trail;
mod console;
mod event_stream;
mod github_actions;
pub mod json;
mod markdown;
pub mod plain;
mod spinner;

pub use console::Console;
pub use event_stream::EventPrinter;
#[cfg(test)]
pub use github_actions::GitHubActions;
pub use github_actions::Level;
pub use spinner::Spinner;
