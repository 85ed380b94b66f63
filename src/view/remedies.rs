//! How each front end words what the operator can do about a problem.

use crate::domain::{PreflightCheck, Problem, Remedy};

/// Where a text is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Surface {
    /// Plain text and JSON, whose reader passes flags.
    Cli,
    /// A screen of the TUI, whose reader presses keys.
    Tui,
    /// A dialog of the TUI. The screen's keys do not work there, so no remedy is named.
    Dialog,
}

/// What to do about `problem`: its own advice, then a line for each remedy.
pub fn describe_fix(problem: &Problem, surface: Surface) -> Option<String> {
    join_advice(problem.next.as_deref(), &problem.remedies, surface)
}

/// What to do about a preflight check that did not pass.
pub fn describe_check_fix(check: &PreflightCheck, surface: Surface) -> Option<String> {
    join_advice(check.fix.as_deref(), &check.remedies, surface)
}

fn join_advice(advice: Option<&str>, remedies: &[Remedy], surface: Surface) -> Option<String> {
    let remedies = remedies.iter().filter_map(|remedy| describe_remedy(*remedy, surface));
    let lines: Vec<_> = advice.map(String::from).into_iter().chain(remedies).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// Returns the sentence that tells the operator how to use `remedy`, if `surface` offers a way.
pub fn describe_remedy(remedy: Remedy, surface: Surface) -> Option<String> {
    match surface {
        Surface::Cli => Some(as_flag(remedy)),
        Surface::Tui => as_key(remedy).map(String::from),
        Surface::Dialog => None,
    }
}

fn as_flag(remedy: Remedy) -> String {
    let sentence = match remedy {
        Remedy::Adopt => "To watch their deployment in place of ours, resume with --adopt.",
        Remedy::Rebase => {
            "To deploy their revision with the old references, roll back with --rebase."
        }
        Remedy::ApproveCommands => "To approve them, pass --approve-commands.",
        Remedy::AllowStale => {
            "If you know that no value in use is revoked, roll back with --allow-stale."
        }
        Remedy::AllowIrreversible => "Then roll back with --allow-irreversible.",
        Remedy::AllowUnproven => "To delete all the same, pass --allow-unproven.",
        Remedy::RerunOrSkipHook => {
            "Then resume with --cut-off-hook rerun, or with --cut-off-hook skip if it is done."
        }
        Remedy::CarryNewerValue => {
            "To copy the newer value to the new name, pass --newer-value carry."
        }
        Remedy::DiscardNewerValue => "To discard the newer value, pass --newer-value trash.",
        Remedy::RetainOld => "To keep the old parameters and finish, pass --retain-old.",
        Remedy::TurnStrictOff => "To continue without that search, pass --no-strict.",
        Remedy::OverrideCheck(name) => {
            return format!("If the check is wrong, pass --override {name}.");
        }
        Remedy::AllowAdvancedTier => {
            "To use the Advanced tier, which AWS charges for, pass --allow-advanced."
        }
        Remedy::OverwriteInPlace => {
            "To overwrite the existing secret, give no new name and pass --in-place."
        }
        Remedy::UseExistingSecrets => "To use the existing secret as it is, pass --use-existing.",
        Remedy::UseEmergencyMode => "If this rotation is the fix, pass --emergency.",
        Remedy::SetValue => {
            "To give a variable a value, pass --set VAR=prompt or --set VAR=generate."
        }
        Remedy::RenameSecret => "To rename a secret, pass --rename OLD=NEW.",
        Remedy::ChooseService => "Pass --service, or set `services` in the plan file.",
        Remedy::ReferenceExistingSecret => {
            "To point a variable at an existing secret, pass --refer VAR=NAME."
        }
        Remedy::KeepTrailingNewline => "To keep the line ending, pass --keep-newline.",
        Remedy::RotateAgain => "To give it another new value, pass --again.",
        Remedy::ExtendTimeout => "If the deployment is only slow, resume with a longer --timeout.",
        Remedy::ChangeCheckCommands => {
            "To replace the check commands, resume with --check. To skip them, resume with --no-checks."
        }
        Remedy::ChangeTrash => {
            "To move the trash, pass --trash-prefix. To keep no copy, pass --no-trash."
        }
        Remedy::SkipHookUndo => "If you have undone the hook yourself, pass --cut-off-hook skip.",
        Remedy::RestoreDeletedSecrets => {
            "To undo only its deletion, run `changeover rollback` with its ID and --to delete."
        }
        Remedy::ChooseProfile => "To use other credentials, pass --profile.",
        Remedy::ChooseRegion => "To choose the region, pass --region.",
        Remedy::ChooseStateStore => "To use another state folder or S3 location, pass --state.",
        Remedy::FollowRotation => "To watch it, run `changeover status --follow`.",
        Remedy::ListRotations => "To see all rotations, run `changeover list`.",
        Remedy::PrintIamPolicy => "To print the required policy, run `changeover iam-policy`.",
        Remedy::ExportAgain => {
            "If nobody has imported it, `changeover export` writes the file again."
        }
    };
    sentence.into()
}

/// `None` where the step 5 screen has the choice itself.
fn as_key(remedy: Remedy) -> Option<&'static str> {
    Some(match remedy {
        Remedy::Adopt => "To watch their deployment in place of ours, press A.",
        Remedy::Rebase => "To deploy their revision with the old references, press B.",
        Remedy::ApproveCommands
        | Remedy::AllowStale
        | Remedy::AllowIrreversible
        | Remedy::RerunOrSkipHook => "Press Enter to be asked again.",
        Remedy::TurnStrictOff => {
            "To continue without that search, quit and resume with --no-strict."
        }
        Remedy::OverrideCheck(_) => "If the check is wrong, press o to override it.",
        Remedy::SetValue => "To give a variable a value, select it in the editor.",
        Remedy::ExtendTimeout => "If the deployment is only slow, press Enter to keep watching.",
        Remedy::ChooseProfile => {
            "To use other credentials, restart changeover with another AWS profile."
        }
        Remedy::ChooseRegion => "To choose the region, restart changeover with AWS_REGION set.",
        Remedy::PrintIamPolicy => "To print the required policy, run `changeover iam-policy`.",
        Remedy::AllowAdvancedTier
        | Remedy::OverwriteInPlace
        | Remedy::UseExistingSecrets
        | Remedy::UseEmergencyMode
        | Remedy::RenameSecret
        | Remedy::ChooseService
        | Remedy::ReferenceExistingSecret
        | Remedy::KeepTrailingNewline
        | Remedy::RotateAgain
        | Remedy::ChangeCheckCommands
        | Remedy::ChangeTrash
        | Remedy::SkipHookUndo
        | Remedy::RestoreDeletedSecrets
        | Remedy::ChooseStateStore
        | Remedy::FollowRotation
        | Remedy::ListRotations
        | Remedy::ExportAgain
        | Remedy::AllowUnproven
        | Remedy::CarryNewerValue
        | Remedy::DiscardNewerValue
        | Remedy::RetainOld => return None,
    })
}
