//! Output for commands that run without the TUI, as plain text, Markdown, CSV or JSON.
//!
//! Results go to standard output. Progress, warnings and errors go to standard error.

pub mod audit_trail;
pub mod change_log;
mod console;
pub mod csv;
mod doctor;
mod event_stream;
mod github_actions;
pub mod handoff_files;
pub mod json;
mod markdown;
pub mod plain;
mod redact;
mod spinner;

pub use console::{Console, OutputFormat};
pub use event_stream::{EventPrinter, HEARTBEAT_INTERVAL};
pub use github_actions::AnnotationLevel;
#[cfg(test)]
pub use github_actions::GitHubActions;
pub use redact::Redactor;
pub use spinner::Spinner;
