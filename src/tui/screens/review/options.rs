//! The options of a plan that can be changed in its review.

use jiff::SignedDuration;

use super::ReviewPrompt;
use crate::domain::{ErrorKind, Plan, Problem, parse_duration, validate_note};
use crate::tui::dialog::Dialog;

/// One setting of a plan.
#[derive(Clone, Copy)]
pub enum PlanOption {
    Emergency,
    InPlace,
    StabilityPeriod,
    Timeout,
    CheckCommand,
    RetainOld,
    Strict,
    CanarySize,
    WaveSize,
    AllowExitZero,
    AllowAdvanced,
    UseExisting,
    Note,
}

/// The options in the menu. The note has a key of its own.
const IN_MENU: [PlanOption; 12] = [
    PlanOption::Emergency,
    PlanOption::InPlace,
    PlanOption::StabilityPeriod,
    PlanOption::Timeout,
    PlanOption::CheckCommand,
    PlanOption::RetainOld,
    PlanOption::Strict,
    PlanOption::CanarySize,
    PlanOption::WaveSize,
    PlanOption::AllowExitZero,
    PlanOption::AllowAdvanced,
    PlanOption::UseExisting,
];

/// Returns the menu of the options, each with its value in `plan`.
pub fn menu(plan: &Plan) -> Dialog<ReviewPrompt> {
    let entry = |option: PlanOption| {
        (format!("{:<52}{}", option.name(), option.value(plan)), ReviewPrompt::Option(option))
    };
    let rotators =
        format!("{:<52}{}", "Rotators for database passwords and access keys", plan.rotators.len());
    let entries = IN_MENU.map(entry).into_iter().chain([(rotators, ReviewPrompt::SetUpRotator)]);
    Dialog::menu("Options", Vec::new(), entries.collect())
}

impl PlanOption {
    fn name(self) -> &'static str {
        match self {
            Self::Emergency => "Emergency: start even if unhealthy, keep no copy",
            Self::InPlace => "In place: overwrite the values, keep the names",
            Self::StabilityPeriod => "Stability period",
            Self::Timeout => "Timeout of step 4",
            Self::CheckCommand => "Check commands",
            Self::RetainOld => "Retain the old secrets",
            Self::Strict => "Strict: delete nothing after an incomplete search",
            Self::CanarySize => "Services in the first wave",
            Self::WaveSize => "Services in each later wave",
            Self::AllowExitZero => "Tasks may exit with code 0",
            Self::AllowAdvanced => "Allow the Advanced tier, which AWS charges for",
            Self::UseExisting => "Use new secrets that exist already",
            Self::Note => "Note",
        }
    }

    fn value(self, plan: &Plan) -> String {
        let switch = |is_on| if is_on { "on" } else { "off" }.to_owned();
        let duration = |duration: SignedDuration| format!("{duration:#}");
        match self {
            Self::Emergency => switch(plan.emergency),
            Self::InPlace => switch(plan.in_place),
            Self::StabilityPeriod => duration(plan.watch.stability_period),
            Self::Timeout => plan.watch.timeout.map_or("automatic".into(), duration),
            Self::CheckCommand => plan.watch.checks.len().to_string(),
            Self::RetainOld => switch(plan.cleanup.retain_all),
            Self::Strict => switch(plan.cleanup.strict),
            Self::CanarySize => plan.waves.canary.to_string(),
            Self::WaveSize => plan.waves.size.to_string(),
            Self::AllowExitZero => switch(plan.watch.allow_exit_zero),
            Self::AllowAdvanced => switch(plan.allow_advanced),
            Self::UseExisting => switch(plan.use_existing),
            Self::Note => plan.note.clone().unwrap_or_default(),
        }
    }

    /// Returns the dialog that asks for the option's value, or `None` if it is on or off.
    pub fn dialog(self, plan: &Plan) -> Option<Dialog<ReviewPrompt>> {
        let mut initial = self.value(plan);
        let text = match self {
            Self::StabilityPeriod => {
                "Enter how long all health checks must keep passing before the deployment counts \
                 as healthy, such as 90s or 5m."
            }
            Self::Timeout => "Enter how long step 4 may take, such as 30m, or automatic.",
            Self::CheckCommand => {
                initial.clear();
                "Enter a shell command that must succeed for a service to count as healthy. It is \
                 added to the others. To remove them all, enter nothing."
            }
            Self::CanarySize => "Enter how many services are deployed first. With 0, none is.",
            Self::WaveSize => "Enter how many services are deployed at the same time after that.",
            Self::Note => "Enter a ticket number or a reason. It is shown in lists and reports.",
            Self::Emergency
            | Self::InPlace
            | Self::RetainOld
            | Self::Strict
            | Self::AllowExitZero
            | Self::AllowAdvanced
            | Self::UseExisting => return None,
        };
        Some(Dialog::ask(self.name(), text, &initial, ReviewPrompt::Option(self)))
    }

    /// Returns whether the plan has to be checked again after this option has changed.
    pub fn affects_preflight(self) -> bool {
        !matches!(self, Self::Note | Self::StabilityPeriod | Self::AllowExitZero)
    }

    /// Sets the option to `text` in `plan`, or switches it on or off if it takes no text.
    pub fn apply(self, plan: &mut Plan, text: &str) -> Result<(), Problem> {
        let duration =
            || parse_duration(text).map_err(|error| ErrorKind::Input.problem(error.to_string()));
        let at_least = |minimum: usize| {
            let number = text.parse().ok().filter(|number| *number >= minimum);
            let expected = format!("this must be a whole number, and at least {minimum}");
            number.ok_or_else(|| ErrorKind::Input.problem(expected))
        };
        match self {
            Self::Emergency => plan.emergency ^= true,
            Self::InPlace => plan.in_place ^= true,
            Self::RetainOld => plan.cleanup.retain_all ^= true,
            Self::Strict => plan.cleanup.strict ^= true,
            Self::AllowExitZero => plan.watch.allow_exit_zero ^= true,
            Self::AllowAdvanced => plan.allow_advanced ^= true,
            Self::UseExisting => plan.use_existing ^= true,
            Self::StabilityPeriod => plan.watch.stability_period = duration()?,
            Self::Timeout if text.eq_ignore_ascii_case("automatic") => plan.watch.timeout = None,
            Self::Timeout => plan.watch.timeout = Some(duration()?),
            Self::CheckCommand if text.is_empty() => plan.watch.checks.clear(),
            Self::CheckCommand => {
                plan.watch.checks.push(text.into());
                plan.watch.dir = plan.watch.dir.take().or_else(|| std::env::current_dir().ok());
            }
            Self::CanarySize => plan.waves.canary = at_least(0)?,
            Self::WaveSize => plan.waves.size = at_least(1)?,
            Self::Note if text.is_empty() => plan.note = None,
            Self::Note => plan.note = Some(validate_note(text)?),
        }
        Ok(())
    }
}
