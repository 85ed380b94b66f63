//! The wording that the CLI, the TUI and the reports share, so that they all say the same thing.
//!
//! Text that the TUI shows never tells its user to pass a flag. See [`Surface`].

mod audit_trail;
mod catalog;
mod change_log;
mod code_changes;
mod commands;
mod deletion;
mod fix_commands;
mod health;
mod iac;
mod inspection;
mod line;
mod preview;
mod readers;
mod remedies;
mod rollback;
mod rotators;
mod status;
mod steps;
mod tables;
mod timeline;
mod watch;

pub use audit_trail::{AuditEntry, AuditTrail, VerdictEntry};
pub use catalog::CatalogView;
pub use change_log::{ChangeEntry, ChangeLog, parse_since};
pub use code_changes::{CodeChanges, MovedReference};
pub use commands::CommandBuilder;
pub use deletion::{DeletionDecision, DeletionSummary};
pub use health::HealthSummary;
pub use iac::{
    HandoffView, IMPORTS_FILE, SCRIPT_FILE, describe_edit, describe_hazard_fix,
    describe_plan_check, describe_plan_review, summarize_plan_review,
};
pub use inspection::{SeveralReaders, describe_inspection};
pub use line::{Line, Row, Table, Tone};
pub use preview::{describe_check, describe_commands, describe_diff, describe_proposal};
pub use readers::{describe_progress, describe_readers, progress_bar};
pub use remedies::{Surface, describe_check_fix, describe_fix, describe_remedy};
pub use rollback::describe_undo;
pub use rotators::{Validity, credential_validity, describe_pending_revocations};
pub use status::StatusSummary;
pub use steps::describe_step;
pub use tables::describe_audit;
pub use timeline::{describe_event, describe_history};
pub use watch::describe_wait;
