//! Reads what the operator provides: plan files, values files, Terraform and Pulumi plans, command
//! output and typed secrets.

mod field;
mod file;
mod hook_lock;
mod iac;
mod keyboard;
mod line_index;
pub mod plan;
mod prompt;
mod shell;
mod source;
mod values;
mod watchdog;

pub use field::SecretField;
pub use file::{is_standard_input, read as read_file, read_file_or_stdin, read_in_background};
pub use hook_lock::HookLock;
pub use iac::read_iac_plan;
pub use keyboard::{Focus, Keyboard, discard_unread_input};
pub use prompt::{confirm, prompt, sign_in_terminal};
pub use shell::{CommandOutcome, Shell, resolve_working_dir};
pub use source::{ValueFetcher, fetch_value};
pub use values::{KeyIssues, ValuesFile};
