//! The review screen, which shows the whole plan before anything is written.

mod options;
mod rotator_form;
mod start;

use crossterm::event::KeyEvent;
use ratatui::prelude::*;

use self::options::PlanOption;
use self::rotator_form::{Progress, RotatorForm};
use super::files::expand_home;
use super::run_choices::Run;
use crate::context::Context;
use crate::domain::{CheckName, Plan, Problem};
use crate::input::plan::save;
use crate::plan::{EnteredValues, Proposal, RequiredValue};
use crate::tui::TuiOutcome;
use crate::tui::dialog::{Choice, Dialog, HasDialog, Reply};
use crate::tui::keys::{Bindings, InputMode, Key, KeyHelp, NOT_IN_FOOTER};
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext};
use crate::tui::widgets::{Scroll, WIDE_SCREEN, panel, panels_side_by_side, wrap};
use crate::view::{self, Surface, Tone, describe_diff, describe_proposal};

const UNCHANGED: &str = "Nothing has been changed yet.";

/// Shows a plan and its preflight results, and lets the operator adjust and start it.
pub struct ReviewScreen {
    proposal: Proposal,
    scroll: Scroll,
    /// The position in the diff of the task definitions, while that is shown.
    diff: Option<Scroll>,
    dialog: Option<Dialog<ReviewPrompt>>,
    /// The answers for a rotator whose plan was refused, so that they need not be typed again.
    rotator_form: Option<RotatorForm>,
}

enum ReviewAction {
    Start,
    OverrideCheck,
    AddReaders,
    ToggleDiff,
    ShowOptions,
    AddNote,
    SavePlan,
    Back,
}

/// What a dialog on the review screen asks for.
#[derive(Clone)]
pub enum ReviewPrompt {
    /// A value that the plan needs, and that has not been typed yet.
    Value(RequiredValue),
    /// Confirmation that nothing else needs to know the generated values.
    KeepGenerated,
    /// The choice to type the values that the plan would generate.
    TypeInstead,
    /// The choice to set up a rotator.
    SetUpRotator,
    /// The open question about that rotator.
    Rotator(Box<RotatorForm>),
    Start(Run),
    OverrideCheck(CheckName),
    Option(PlanOption),
    PlanPath,
}

impl ReviewScreen {
    /// Creates the screen for `proposal`.
    pub fn new(proposal: Proposal) -> Self {
        Self { proposal, scroll: Scroll::default(), diff: None, dialog: None, rotator_form: None }
    }

    /// Returns the request that reviews the proposal that `propose` returns.
    pub fn open<F>(cx: &ScreenContext, propose: impl FnOnce(Context) -> F) -> AppRequest
    where
        F: Future<Output = Result<Proposal, Problem>> + Send + 'static,
    {
        let commands = cx.settings.commands.clone();
        let proposal = propose(cx.context.clone());
        AppRequest::load("Running the preflight checks", async move {
            let proposal = proposal.await.map_err(|problem| commands.complete_advice(problem))?;
            Ok(AppRequest::Push(Box::new(Self::new(proposal))))
        })
    }

    /// Returns the request that reviews `plan`, with the `values` that have been typed for it.
    pub fn open_plan(plan: Plan, values: EnteredValues, cx: &ScreenContext) -> AppRequest {
        Self::open(cx, async move |context| context.propose(plan, values).await)
    }

    /// Returns the request that replaces this review with that of `plan`. If `plan` is refused,
    /// this review stays.
    fn replan(&self, plan: Plan, cx: &ScreenContext) -> AppRequest {
        let (context, values) = (cx.context.clone(), self.proposal.values.clone());
        let plan_review = self.proposal.plan_review.clone();
        AppRequest::load("Running the preflight checks", async move {
            let proposal = context.propose(plan, values).await?.with_plan_review(plan_review);
            Ok(AppRequest::Replace(Box::new(Self::new(proposal))))
        })
    }

    /// Returns the preflight checks that prevent the plan from starting.
    fn blocking_checks(&self) -> impl Iterator<Item = CheckName> {
        self.proposal.checks.iter().filter(|check| check.blocks()).map(|check| check.name)
    }

    fn can_add_readers(&self) -> bool {
        self.proposal.includable_readers().next().is_some()
    }

    /// Returns the scroll position of the text that the keys move.
    fn focused_scroll(&mut self) -> &mut Scroll {
        self.diff.as_mut().unwrap_or(&mut self.scroll)
    }

    fn bindings(&self, cx: &ScreenContext) -> Bindings<ReviewAction> {
        use ReviewAction::*;
        let mut keys = Bindings::default();
        let can_start = self.proposal.check_can_start().is_ok();
        if !self.proposal.required_admin_logins().is_empty() {
            keys.bind(Key::Enter, Start, "log in", "Type the login of a database's administrator");
        } else if can_start && !self.proposal.changes_nothing() && !cx.settings.read_only {
            keys.bind(Key::Enter, Start, "start", "Start the rotation (asks first)");
        }
        if self.blocking_checks().next().is_some() {
            keys.bind(
                Key::Override,
                OverrideCheck,
                "override",
                "Override a failed preflight check",
            );
        }
        if self.can_add_readers() {
            let description = "Include other services, rules and schedules using the secrets";
            keys.bind(Key::IncludeReaders, AddReaders, "include readers", description);
        }
        if !self.proposal.diff.is_empty() {
            let label = if self.diff.is_some() { "hide diff" } else { "diff" };
            keys.bind(Key::Diff, ToggleDiff, label, "Show the changes to the task definitions");
        }
        if !self.proposal.scope.is_sweep() {
            let description = "Change the plan's options: emergency, in place, checks and more";
            keys.bind(Key::Options, ShowOptions, "options", description);
        }
        keys.bind(Key::Note, AddNote, "note", "Add a note, such as a ticket number");
        if !self.proposal.scope.is_sweep() {
            keys.bind(Key::Save, SavePlan, "save", "Save this plan to a file");
        }
        match &self.diff {
            Some(_) => keys.bind(Key::Back, ToggleDiff, NOT_IN_FOOTER, "Hide the diff"),
            None => keys.bind(Key::Back, Back, "back", "Go back"),
        }
        keys.list(self.diff.as_ref().unwrap_or(&self.scroll).key_help());
        keys
    }

    fn run_action(&mut self, action: ReviewAction, cx: &ScreenContext) -> AppRequest {
        let plan = &self.proposal.plan;
        match action {
            ReviewAction::Start => return self.offer_to_start(cx),
            ReviewAction::AddReaders => {
                return self.replan(Plan { include_readers: true, ..plan.clone() }, cx);
            }
            ReviewAction::Back => return AppRequest::Back,
            ReviewAction::ToggleDiff => {
                self.diff = if self.diff.is_some() { None } else { Some(Scroll::default()) };
            }
            ReviewAction::OverrideCheck => self.dialog = Some(self.override_dialog()),
            ReviewAction::ShowOptions => self.dialog = Some(options::menu(plan)),
            ReviewAction::AddNote => self.dialog = PlanOption::Note.dialog(plan),
            ReviewAction::SavePlan => {
                let text = "Enter a file name. The file contains no secret values, so it is safe \
                            to share and commit.";
                let prompt = ReviewPrompt::PlanPath;
                self.dialog = Some(Dialog::ask("Save the plan", text, "plan.toml", prompt));
            }
        }
        AppRequest::Nothing
    }

    fn override_dialog(&self) -> Dialog<ReviewPrompt> {
        let text = "Override a preflight check only if you know that its result is wrong. \
                    The override is recorded in the journal.";
        let choice = |(name, number): (CheckName, u8)| {
            Choice::numbered(number, name.as_str(), ReviewPrompt::OverrideCheck(name))
        };
        let choices = self.blocking_checks().zip(1..=9).map(choice).collect();
        Dialog::choice("Override which check?", vec![Tone::Plain.line(text)], choices)
    }

    /// Sets `option` to `text`, or toggles it if it takes none.
    fn change_option(
        &mut self,
        option: PlanOption,
        text: &str,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        let mut plan = self.proposal.plan.clone();
        option.apply(&mut plan, text)?;
        if option.affects_preflight() {
            return Ok(self.replan(plan, cx));
        }
        self.proposal.plan = plan;
        Ok(AppRequest::Nothing)
    }
}

impl HasDialog for ReviewScreen {
    type Prompt = ReviewPrompt;

    fn dialog(&mut self) -> &mut Option<Dialog<ReviewPrompt>> {
        &mut self.dialog
    }

    fn handle_reply(
        &mut self,
        reply: Reply<ReviewPrompt>,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem> {
        match reply {
            Reply::Chose(ReviewPrompt::Start(run)) => return Ok(self.start(run, cx)),
            Reply::Chose(ReviewPrompt::KeepGenerated) => self.dialog = Some(self.start_dialog(cx)),
            Reply::Chose(ReviewPrompt::TypeInstead) => return Ok(self.type_generated_values(cx)),
            Reply::Chose(ReviewPrompt::SetUpRotator) => {
                self.dialog =
                    Some(rotator_form::menu(&self.proposal.plan, self.rotator_form.as_ref()));
            }
            Reply::Chose(ReviewPrompt::Rotator(form)) => self.dialog = Some(form.dialog()),
            Reply::Typed(ReviewPrompt::Rotator(form), text) => match form.answer(&text)? {
                Progress::Ask(dialog) => self.dialog = Some(*dialog),
                Progress::Complete(form) => {
                    let plan = form.add_to(self.proposal.plan.clone());
                    self.rotator_form = Some(*form);
                    return Ok(self.replan(plan, cx));
                }
            },
            Reply::Chose(ReviewPrompt::OverrideCheck(name)) => self.proposal.override_check(name),
            Reply::Chose(ReviewPrompt::Option(option)) => {
                match option.dialog(&self.proposal.plan) {
                    Some(dialog) => self.dialog = Some(dialog),
                    None => return self.change_option(option, "", cx),
                }
            }
            Reply::Typed(ReviewPrompt::Option(option), text) => {
                return self.change_option(option, &text, cx);
            }
            Reply::Typed(ReviewPrompt::PlanPath, path) => {
                let (plan, path) = (&self.proposal.plan, expand_home(&path));
                save(plan, cx.context.account(), path.as_ref())?;
                let command = cx.settings.commands.for_saved_plan(plan, &path);
                let mut lines = vec![Tone::Plain.line(format!("To run it later: {command}"))];
                if plan.emergency {
                    lines.push(Tone::Warning.line(
                        "The file does not say that this is an emergency. If you open it here, \
                         turn that option on again.",
                    ));
                }
                return Ok(AppRequest::show_notice(Dialog::copyable("Plan saved", lines, command)));
            }
            Reply::TypedSecret(ReviewPrompt::Value(required), value) => {
                value.validate(&required.variable, required.tier)?;
                let values = EnteredValues::from([(required.variable, value)]);
                self.proposal = self.proposal.clone().with_values(values);
                if required.is_admin_login && self.proposal.required_admin_logins().is_empty() {
                    return Ok(self.replan(self.proposal.plan.clone(), cx));
                }
                return Ok(self.offer_to_start(cx));
            }
            _ => {}
        }
        Ok(AppRequest::Nothing)
    }
}

impl Screen for ReviewScreen {
    fn title(&self) -> String {
        if self.proposal.changes_nothing() {
            self.proposal.plan.title()
        } else {
            self.proposal.scope.title().replace('/', " / ")
        }
    }

    fn advice(&self, cx: &ScreenContext) -> [view::Line; 2] {
        if self.proposal.check_can_start().is_err() {
            let refusal = "This plan cannot start. The reason is at the top of the plan.";
            return [Tone::Bad.line(refusal), Tone::Quiet.line(UNCHANGED)];
        }
        if self.proposal.changes_nothing() {
            let text = "This plan has no changes, so there is nothing to start.";
            return [Tone::Plain.line(text), Tone::Quiet.line(UNCHANGED)];
        }
        if cx.settings.read_only {
            let text = "Read-only: you can save this plan, but not start it.";
            return [Tone::Plain.line(text), Tone::Quiet.line(UNCHANGED)];
        }
        let plan = &self.proposal.plan;
        let safety = if let Some(hook_point) = plan.first_irreversible_hook_point() {
            Tone::Warning.line(format!("{UNCHANGED} The {hook_point} hook cannot be undone."))
        } else if plan.emergency || plan.cleanup.trash.is_none() {
            Tone::Warning.line(format!("{UNCHANGED} Old values will not be kept in the trash."))
        } else {
            Tone::Quiet.line(format!("{UNCHANGED} Every step can be undone."))
        };
        [Tone::Plain.line("Read the plan."), safety]
    }

    fn hints(&self, _cx: &ScreenContext) -> [Option<Hint>; 2] {
        let text = if !self.proposal.required_admin_logins().is_empty() {
            "Press Enter to log in to the database."
        } else if self.can_add_readers() {
            "Press I to include other readers, or Enter to start."
        } else {
            "Press Enter to start."
        };
        [Some(Hint { key: Key::Enter, text }), None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _cx: &ScreenContext) {
        let [plan_area, diff_area] = match &self.diff {
            Some(_) if area.width >= WIDE_SCREEN => panels_side_by_side(area, area.width / 2),
            Some(_) => [Rect::ZERO, area],
            None => [area, Rect::ZERO],
        };
        if !plan_area.is_empty() {
            let note = self.proposal.plan.note.as_ref();
            let title = note.map_or("Plan".into(), |note| format!("Plan: {note}"));
            let inside = panel(frame, plan_area, &title);
            let rows = wrap(&describe_proposal(&self.proposal, Surface::Tui), inside.width);
            self.scroll.draw(frame, inside, rows);
        }
        if let Some(scroll) = &mut self.diff {
            let inside = panel(frame, diff_area, "Changes to the task definitions");
            scroll.draw(frame, inside, wrap(&describe_diff(&self.proposal), inside.width));
        }
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, area);
        }
    }

    fn key_help(&self, cx: &ScreenContext) -> Vec<KeyHelp> {
        self.bindings(cx).help()
    }

    fn input_mode(&self) -> InputMode {
        let scroll = self.diff.as_ref().unwrap_or(&self.scroll);
        self.dialog.as_ref().map_or(scroll.input_mode(), Dialog::input_mode)
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(request) = self.pass_key_to_dialog(key, cx) {
            return request;
        }
        if self.focused_scroll().handle_key(key) {
            return AppRequest::Nothing;
        }
        let action = self.bindings(cx).action_for(key);
        action.map_or(AppRequest::Nothing, |action| self.run_action(action, cx))
    }

    fn handle_paste(&mut self, text: &str, _cx: &ScreenContext) {
        match &mut self.dialog {
            Some(dialog) => dialog.handle_paste(text),
            None => self.focused_scroll().handle_paste(text),
        }
    }

    fn record_outcome(&self, outcome: &mut TuiOutcome) {
        outcome.refusal = self.proposal.check_can_start().err();
    }
}
