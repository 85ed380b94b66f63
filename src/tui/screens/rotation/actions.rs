//! The panes of the rotation screen, what its keys do, and what its dialogs ask.

use std::collections::BTreeSet;

use crate::domain::{CheckName, CodeDeployWait, SecretName};
use crate::exec::GoalRequest;
use crate::machine::Step;
use crate::plan::RequiredValue;
use crate::tui::screens::run_choices::Run;

/// What the rotation screen shows under the steps bar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pane {
    /// The current or next step, or the table of old secrets before step 5.
    Overview,
    /// The state of each service. It is used only if there are several.
    Services,
    /// The tasks and health checks of one service.
    Tasks,
    /// The events of the rotation and of the service.
    Events,
}

/// What a key does on the rotation screen.
pub(super) enum RotationAction {
    /// Asks whether to resume the rotation, or its rollback if one is in progress.
    Resume,
    /// Asks whether to roll back, and how far.
    RollBack,
    /// Asks whether to watch someone else's deployment instead of ours.
    Adopt,
    /// Asks whether CodeDeploy should continue from the point where it is waiting.
    ContinueCodeDeploy(CodeDeployWait),
    /// Asks whether to abandon the rotation.
    Abandon,
    /// Asks whether to permanently delete the rotation's trash.
    Purge,
    /// Asks whether to turn strict mode off.
    TurnStrictOff,
    /// Asks which reader to overrule.
    IgnoreReader,
    /// Switches the current old secret between being deleted and being retained.
    ToggleRetain,
    /// Retains all old secrets, or none if all are already retained.
    ToggleRetainAll,
    /// Asks what to do with the value of an old secret that has changed since step 1.
    DecideNewerValue,
    /// Plans to move the other readers of the old secrets, and asks whether to.
    IncludeReaders,
    /// Asks for a note.
    AddNote,
    /// Shows the report.
    ShowReport,
    /// Asks where to write the files for Terraform or Pulumi.
    HandOff,
    /// Repeats the search for readers of the old secrets.
    SearchAgain,
    /// Shows all search results for the current old secret.
    ShowSecretDetails,
    /// Shows the next pane.
    NextPane,
    /// Shows this pane.
    ShowPane(Pane),
    /// Shows the details of the current task.
    ShowTaskDetails,
    /// Shows the last log lines of the current task.
    ShowTaskLogs,
    /// Changes the order of the tasks.
    SortTasks,
    /// Releases the lock and goes to the list of rotations.
    Leave,
}

/// What a dialog on the rotation screen asks for.
#[derive(Clone)]
pub enum RotationPrompt {
    /// Confirmation to send this request to the engine.
    SendGoal(Box<GoalRequest>),
    /// Confirmation to run the steps before step 5.
    Run(Run),
    /// A consent that lets the current run go on. The request includes it.
    Proceed(Box<GoalRequest>),
    /// The choice to cancel the rollback.
    ResumeForward,
    /// The choice to include the other readers although these preflight checks failed.
    OverrideChecks(Vec<CheckName>),
    /// The text of a note.
    Note,
    /// The folder for the files of the handoff.
    HandoffFolder,
    /// The earliest step to undo.
    RollbackStep(Step),
    /// Confirmation to abandon the rotation.
    Abandon,
    /// A secret value that the engine is waiting for.
    Value(RequiredValue),
    /// Confirmation to copy the newer value of this old secret to the new secret.
    CopyNewerValue(SecretName),
    /// Confirmation to delete this old secret without copying its newer value.
    DiscardNewerValue(SecretName),
    /// Confirmation to turn strict mode off.
    TurnStrictOff,
    /// Confirmation to delete although the search for readers was incomplete.
    AcceptSearchGaps,
    /// Confirmation to delete despite the possible readers that have these qualified names.
    AcceptPossibleReaders(BTreeSet<String>),
    /// The name of a reader to overrule.
    IgnoreReader,
    /// Confirmation that the code which deploys the service uses the new secret names.
    DeploymentCodeUpdated,
    /// The word that confirms the deletion, which is usually the service's name.
    ConfirmDeletion,
    /// The rotation's ID, which confirms the purge.
    ConfirmPurge,
}

impl RotationPrompt {
    /// Creates a [`RotationPrompt::SendGoal`] from a goal or a request.
    pub(super) fn send_goal(request: impl Into<GoalRequest>) -> Self {
        Self::SendGoal(Box::new(request.into()))
    }
}
