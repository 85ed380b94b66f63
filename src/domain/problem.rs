//! [`Problem`], the form in which every error is shown to the operator and stored in a journal.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::CheckName;

/// What went wrong, why, and what to do next. It never contains a secret value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: ErrorKind,
    /// What went wrong, in lower case and without a final period.
    pub summary: String,
    /// Why it went wrong, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What the operator should do next, in whole sentences.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// What the operator can ask the tool to do about it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<Remedy>,
    /// The typed error that this problem describes. It is not stored in journals.
    #[serde(skip)]
    pub source: ErrorSource,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}

impl Error for Problem {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.0.as_deref()?)
    }
}

/// The error behind a [`Problem`]. Comparisons ignore it, so that a problem read from a journal
/// equals the one that was written.
#[derive(Clone, Debug, Default)]
pub struct ErrorSource(Option<Arc<dyn Error + Send + Sync>>);

impl PartialEq for ErrorSource {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ErrorSource {}

/// A solution to a problem that the tool offers. The CLI shows it as a flag, and the TUI as a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    /// Watch someone else's deployment instead of ours.
    Adopt,
    /// Roll back by putting the old references on the revision that runs now.
    Rebase,
    /// Approve the commands that the plan runs on this machine.
    ApproveCommands,
    /// Roll back although an old value may have been revoked.
    #[serde(rename = "allow-stale")]
    AllowOutdatedValues,
    /// Roll back past hooks that have no undo.
    AllowIrreversible,
    /// Delete although no task has run with the new secrets.
    #[serde(rename = "allow-unproven")]
    AllowUnverified,
    /// Revoke an old credential although it may still be in use.
    RevokeInUse,
    /// Run a hook that was interrupted again, or treat it as finished.
    RerunOrSkipHook,
    /// Copy the newer value of an old secret to the secret that replaces it.
    #[serde(rename = "carry-newer-value")]
    CopyNewerValue,
    /// Delete an old secret although it has a newer value.
    DiscardNewerValue,
    /// Move the other readers of the old secrets to the new secrets too.
    IncludeReaders,
    /// Run again without read-only mode.
    LeaveReadOnlyMode,
    /// Keep the old secrets, and finish.
    RetainOld,
    /// Delete despite possible readers, or although some areas could not be searched for readers.
    TurnStrictOff,
    /// Delete although a particular reader was found.
    IgnoreReader,
    /// Start although this preflight check failed.
    OverrideCheck(CheckName),
    /// Move a parameter to the Advanced tier so that a longer value fits.
    AllowAdvancedTier,
    /// Write the new value under the existing name.
    OverwriteInPlace,
    /// Use new secrets that were created outside this tool.
    UseExistingSecrets,
    /// Rotate although the service is unhealthy or an old secret is missing.
    UseEmergencyMode,
    /// Give a variable a new value.
    SetValue,
    /// Give a secret a new name.
    RenameSecret,
    /// Choose which service to rotate.
    ChooseService,
    /// Point a variable at a secret that already exists.
    ReferenceExistingSecret,
    /// Keep the line ending at the end of a value.
    KeepTrailingNewline,
    /// Ignore the keys of a values file that match no variable.
    IgnoreUnknownKeys,
    /// Give a new value to a variable that an earlier run of the plan already changed.
    RotateAgain,
    /// Watch the deployment for longer.
    ExtendTimeout,
    /// Count a task that exits with code 0 as finished, and not as crashed.
    AllowExitZero,
    /// Replace the check commands, or run none.
    ChangeCheckCommands,
    /// Move the trash, or keep no copy of deleted values.
    ChangeTrash,
    /// Treat the undo of a hook as finished.
    SkipHookUndo,
    /// Undo only step 5 of another rotation.
    RestoreDeletedSecrets,
    /// Run step 5 of another rotation without retaining its old secrets.
    DeleteRetainedSecrets,
    /// Sign in again, on a terminal that can show a prompt.
    SignIn,
    /// Use other AWS credentials.
    ChooseProfile,
    /// Use another AWS region.
    ChooseRegion,
    /// Keep the journals in another folder or S3 location.
    ChooseStateStore,
    /// Watch a rotation that another process is running.
    FollowRotation,
    /// List the rotations in the state store.
    ListRotations,
    /// Print the IAM policy that the tool needs.
    PrintIamPolicy,
    /// Write the export file of a rotation again.
    ExportAgain,
    /// Take the addresses for a handoff from a Terraform plan or a Pulumi preview.
    SupplyIacPlan,
}

/// The category of a [`Problem`]. It decides the exit code, and whether a rotation is paused,
/// blocked or failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// An argument or an input file is invalid.
    Input,
    /// An operation failed.
    Error,
    /// The operation is possible, but was refused because it is not safe.
    Refused,
    /// Someone else deployed. No automatic action, such as a rollback, may follow.
    #[serde(rename = "overtaken")]
    ExternalDeployment,
    /// The credentials or the disk are unavailable. The rotation itself has not failed.
    Unavailable,
    /// AWS cannot be reached or is throttling requests. This may be temporary.
    Unreachable,
    /// The operator cancelled, or the process received a signal.
    Interrupted,
}

impl ErrorKind {
    /// Creates a problem of this kind, with no cause and no next step.
    pub fn problem(self, summary: impl Into<String>) -> Problem {
        Problem {
            kind: self,
            summary: summary.into(),
            cause: None,
            next: None,
            remedies: Vec::new(),
            source: ErrorSource::default(),
        }
    }
}

impl Problem {
    /// Sets the cause.
    pub fn because(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    /// Keeps the typed error that this problem describes, so that callers can still inspect it.
    pub fn with_source(self, error: impl Error + Send + Sync + 'static) -> Self {
        Self { source: ErrorSource(Some(Arc::new(error))), ..self }
    }

    /// Sets the advice on what to do next.
    pub fn next(self, next: impl Into<String>) -> Self {
        Self { next: Some(next.into()), ..self }
    }

    /// Adds a remedy, unless it is offered already.
    pub fn offering(mut self, remedy: Remedy) -> Self {
        if !self.offers(remedy) {
            self.remedies.push(remedy);
        }
        self
    }

    /// Adds each of `remedies` that the problem does not offer already.
    pub fn offering_all(self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        remedies.into_iter().fold(self, Self::offering)
    }

    /// Returns whether `remedy` is one of this problem's remedies.
    pub fn offers(&self, remedy: Remedy) -> bool {
        self.remedies.contains(&remedy)
    }

    /// Returns the summary and the cause, joined by a colon. The cause may have several lines.
    pub fn summary_and_cause(&self) -> String {
        match &self.cause {
            Some(cause) => format!("{}: {cause}", self.summary),
            None => self.summary.clone(),
        }
    }
}
