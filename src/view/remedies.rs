//! Tells the operator how to fix a problem: with flags in the CLI, and with keys in the TUI.

use crate::domain::{PreflightCheck, Problem, Remedy};

/// Where a text is shown, which decides how its remedies are worded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    /// Plain text or JSON. Remedies are worded as flags and commands.
    Cli,
    /// A screen of the TUI. Remedies are worded as keys.
    Tui,
    /// A dialog of the TUI. The screen's keys do not work there, so remedies are omitted.
    Dialog,
}

/// Returns what to do about `problem`: its own advice, then a line for each remedy.
pub fn describe_fix(problem: &Problem, surface: Surface) -> Option<String> {
    join_advice(problem.next.as_deref(), &problem.remedies, surface)
}

/// Returns what to do about a preflight check that did not pass.
pub fn describe_check_fix(check: &PreflightCheck, surface: Surface) -> Option<String> {
    join_advice(check.fix.as_deref(), &check.remedies, surface)
}

fn join_advice(advice: Option<&str>, remedies: &[Remedy], surface: Surface) -> Option<String> {
    let mut lines = Vec::new();
    lines.extend(advice.map(String::from));
    lines.extend(remedies.iter().filter_map(|remedy| describe_remedy(*remedy, surface)));
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}

/// Returns the sentence that tells the operator how to use `remedy`, if `surface` offers a way.
pub fn describe_remedy(remedy: Remedy, surface: Surface) -> Option<String> {
    match surface {
        Surface::Cli => Some(cli_instruction(remedy)),
        Surface::Tui => tui_instruction(remedy).map(String::from),
        Surface::Dialog => None,
    }
}

fn cli_instruction(remedy: Remedy) -> String {
    let sentence = match remedy {
        Remedy::Adopt => "To watch their deployment instead of ours, resume with --adopt.",
        Remedy::Rebase => {
            "To deploy their revision with the old references, roll back with --rebase."
        }
        Remedy::ApproveCommands => "To approve these commands, pass --approve-commands.",
        Remedy::AllowOutdatedValues => {
            "If you are sure that the values still work, roll back with --allow-outdated-values."
        }
        Remedy::AllowIrreversible => {
            "To skip the hooks that have no undo command, roll back with --allow-irreversible."
        }
        Remedy::AllowUnverified => "To delete anyway, pass --allow-unverified.",
        Remedy::RevokeInUse => "To revoke it anyway, resume with --delete-old --revoke-in-use.",
        Remedy::RerunOrSkipHook => {
            "To run the hook again, resume with --interrupted-hook rerun. If it finished its \
             work, resume with --interrupted-hook skip."
        }
        Remedy::CopyNewerValue => {
            "To copy the newer value to the new name, pass --newer-value copy."
        }
        Remedy::DiscardNewerValue => "To discard the newer value, pass --newer-value discard.",
        Remedy::IncludeReaders => {
            "To move the other readers to the new secrets too, resume with --include-readers."
        }
        Remedy::LeaveReadOnlyMode => "To make changes, run this without --read-only.",
        Remedy::RetainOld => "To keep the old secrets and finish, pass --retain-old.",
        Remedy::TurnStrictOff => "To continue anyway, pass --no-strict.",
        Remedy::IgnoreReader => "If a reader does not need the secret, pass --ignore-reader NAME.",
        Remedy::OverrideCheck(name) => {
            return format!("If the check is wrong, pass --override {name}.");
        }
        Remedy::AllowAdvancedTier => {
            "To use the Advanced tier, which AWS charges for, pass --allow-advanced-tier."
        }
        Remedy::OverwriteInPlace => {
            "To overwrite the existing secret, give no new name and pass --in-place."
        }
        Remedy::UseExistingSecrets => "To use the existing secret as it is, pass --use-existing.",
        Remedy::UseEmergencyMode => "If this rotation is meant to fix that, pass --emergency.",
        Remedy::SetValue => {
            "To give a variable a value, pass --set VAR=prompt or --set VAR=generate."
        }
        Remedy::RenameSecret => "To rename a secret, pass --rename OLD=NEW.",
        Remedy::ChooseService => "Pass --service, --schedule or --rule, or use a plan file.",
        Remedy::ReferenceExistingSecret => {
            "To point a variable at an existing secret, pass --reference VAR=NAME."
        }
        Remedy::KeepTrailingNewline => "To keep the line ending, pass --keep-newline.",
        Remedy::IgnoreUnknownKeys => "To ignore the keys that match nothing, pass --only-known.",
        Remedy::RotateAgain => "To give it another new value, pass --rotate-again.",
        Remedy::ExtendTimeout => "If the deployment is only slow, resume with a longer --timeout.",
        Remedy::AllowExitZero => "If the tasks are meant to exit, pass --allow-exit-zero.",
        Remedy::ChangeCheckCommands => {
            "To replace the check commands, resume with --check. To skip them, resume with \
             --no-checks."
        }
        Remedy::ChangeTrash => {
            "To move the trash, pass --trash-prefix. To keep no copy, pass --no-trash."
        }
        Remedy::SkipHookUndo => {
            "If you have undone the hook yourself, pass --interrupted-hook skip."
        }
        Remedy::DeleteRetainedSecrets => {
            "To do that, resume that rotation with --forward --no-retain --delete-old."
        }
        Remedy::RestoreDeletedSecrets => {
            "To restore only those secrets, roll that rotation back with --to delete."
        }
        Remedy::SignIn => {
            "To be asked to sign in, run the command with a terminal as its standard error."
        }
        Remedy::ChooseProfile => "To use other credentials, pass --profile.",
        Remedy::ChooseRegion => "To choose the region, pass --region.",
        Remedy::ChooseStateStore => "To use another state folder or S3 location, pass --state.",
        Remedy::FollowRotation => "To watch it, run `changeover status --follow`.",
        Remedy::ListRotations => "To see all rotations, run `changeover list`.",
        Remedy::PrintIamPolicy => "To print the required policy, run `changeover iam-policy`.",
        Remedy::SupplyIacPlan => {
            "Pass --from-plan with the output of `terraform show -json PLAN`, or of `pulumi \
             preview --json --show-sames`."
        }
        Remedy::ExportAgain => {
            "If nobody has imported it, run `changeover export` to write the file again."
        }
    };
    sentence.into()
}

/// Returns `None` if the TUI does not offer the remedy, or if the step 5 screen already shows it.
fn tui_instruction(remedy: Remedy) -> Option<&'static str> {
    Some(match remedy {
        Remedy::SupplyIacPlan => "The rotation's report has a command that reads them from a plan.",
        Remedy::Adopt => "To watch their deployment instead of ours, press A.",
        Remedy::Rebase => "To deploy their revision with the old references, press R.",
        Remedy::ApproveCommands
        | Remedy::AllowOutdatedValues
        | Remedy::AllowIrreversible
        | Remedy::RevokeInUse
        | Remedy::RerunOrSkipHook => "Press Enter to see the question again.",
        Remedy::TurnStrictOff => "To continue anyway, press S to turn strict mode off.",
        Remedy::IgnoreReader => "If a reader does not need the secret, press O to ignore it.",
        Remedy::OverrideCheck(_) => "If the check is wrong, press O to override it.",
        Remedy::SetValue => "To give a variable a value, select it in the editor.",
        Remedy::ExtendTimeout => "If the deployment is only slow, press Enter to keep watching.",
        Remedy::SignIn => "To sign in again, press L.",
        Remedy::IncludeReaders => "To move the other readers to the new secrets too, press I.",
        Remedy::LeaveReadOnlyMode => "To make changes, restart changeover in its normal mode.",
        Remedy::AllowExitZero => {
            "If the tasks are meant to exit, quit and run `changeover resume --allow-exit-zero`."
        }
        Remedy::ChooseProfile => "To use other credentials, go to the lists and type :profile.",
        Remedy::ChooseRegion => "To choose the region, go to the lists and type :region.",
        Remedy::PrintIamPolicy => "To print the required policy, run `changeover iam-policy`.",
        Remedy::AllowAdvancedTier => "To allow the Advanced tier, press o for the plan's options.",
        Remedy::UseExistingSecrets => "To use the existing secret, press o for the plan's options.",
        Remedy::UseEmergencyMode => {
            "If this rotation is meant to fix that, press o for emergency mode."
        }
        Remedy::OverwriteInPlace
        | Remedy::RenameSecret
        | Remedy::ChooseService
        | Remedy::ReferenceExistingSecret
        | Remedy::KeepTrailingNewline
        | Remedy::IgnoreUnknownKeys
        | Remedy::RotateAgain
        | Remedy::ChangeCheckCommands
        | Remedy::ChangeTrash
        | Remedy::SkipHookUndo
        | Remedy::RestoreDeletedSecrets
        | Remedy::DeleteRetainedSecrets
        | Remedy::ChooseStateStore
        | Remedy::FollowRotation
        | Remedy::ListRotations
        | Remedy::ExportAgain
        | Remedy::AllowUnverified
        | Remedy::CopyNewerValue
        | Remedy::DiscardNewerValue
        | Remedy::RetainOld => return None,
    })
}
