//! Updates the rotation screen from the engine's events.

use std::sync::Arc;

use super::actions::Pane;
use super::{AutomaticRollback, EngineState, RotationScreen};
use crate::exec::{EngineEvent, GoalRequest, WatchView};
use crate::machine::{Event, Goal, Outcome, Record};
use crate::tui::dialog::Dialog;
use crate::tui::live_impact::LiveImpact;
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::view::{Tone, describe_event};

impl RotationScreen {
    /// Applies an event that the engine has just sent.
    pub(super) fn handle_engine_event(
        &mut self,
        event: EngineEvent,
        cx: &ScreenContext,
    ) -> AppRequest {
        let now = cx.settings.clock.now();
        match event {
            EngineEvent::Recorded(record) => return self.handle_journal_record(record, cx),
            EngineEvent::ActivityChanged(activity) => self.activity = Some(activity),
            EngineEvent::Notice(text) => self.add_events(now, [Tone::Warning.line(text)]),
            EngineEvent::Output { title, lines } => {
                self.add_events(now, [Tone::Plain.line(title)]);
                self.add_events(
                    now,
                    lines.iter().map(|line| Tone::Plain.line(format!("| {line}"))),
                );
                self.last_output = lines;
            }
            EngineEvent::Observed(view) => return self.handle_watch_update(view),
            EngineEvent::Refused(problem) => {
                self.dialog = Some(Dialog::problem(&problem));
                self.refusal = Some(problem);
            }
            EngineEvent::ConsentNeeded { question, problem, request } => {
                self.dialog = Some(self.engine_question_dialog(&question, &problem, *request));
                self.refusal = Some(problem);
                return AppRequest::RingBell;
            }
            EngineEvent::ValuesNeeded(required_values) => {
                self.required_values = required_values;
                self.mark_engine_idle();
                self.ask_for_next_value();
            }
            EngineEvent::Refreshed(live_state) => {
                // If the engine has been given new work meanwhile, this is already out of date.
                self.live_state = if self.is_idle() { live_state } else { None };
                self.search_readers_if_due();
            }
            EngineEvent::DeletionPreviewed(result) => self.set_search_result(result),
            EngineEvent::Idle if self.should_roll_back_automatically() => {
                self.add_events(now, [Tone::Warning.line("Rolling back automatically")]);
                // A dialog that was opened before the failure no longer describes the rotation.
                self.dialog = None;
                self.send_goal(GoalRequest::automatic_rollback(self.rotation()));
            }
            EngineEvent::Idle => {
                if self.is_busy() && self.watches.has_several() {
                    self.auto_switch_pane(Pane::Overview);
                }
                self.mark_engine_idle();
                self.search_readers_if_due();
                self.refresh_if_due();
            }
        }
        AppRequest::Nothing
    }

    fn should_roll_back_automatically(&self) -> bool {
        self.automatic_rollback == AutomaticRollback::On
            && self.is_busy()
            && !self.is_quitting
            && self.rotation().may_roll_back_automatically()
    }

    /// Handles the end of the engine, which has released its lock on the rotation.
    pub(super) fn handle_engine_stopped(&mut self) -> AppRequest {
        if self.is_quitting {
            return AppRequest::Exit;
        }
        self.auto_switch_pane(Pane::Overview);
        let was_asked_to_stop = self.engine_state == EngineState::Stopping;
        self.engine_state = EngineState::Stopped;
        if was_asked_to_stop { AppRequest::Back } else { AppRequest::RingBell }
    }

    fn handle_journal_record(&mut self, record: Record, cx: &ScreenContext) -> AppRequest {
        self.add_events(record.at, describe_event(self.rotation(), &record.event));
        match record.event {
            Event::EffectFinished { outcome: Outcome::Watched(_), .. } => {
                let rotation = self.rotation();
                let continues_with_other_services = self.watches.has_several()
                    && rotation.next_action().is_some()
                    && rotation.stop_reason().is_none();
                if !continues_with_other_services {
                    return self.alert_operator();
                }
            }
            Event::Stopped(_) => return self.alert_operator(),
            Event::GoalSet { .. } => {
                self.acted_on_rotation = true;
                let goes_forward = matches!(self.rotation().goal(), Some(Goal::Forward { .. }));
                if self.automatic_rollback == AutomaticRollback::Requested && goes_forward {
                    self.automatic_rollback = AutomaticRollback::On;
                }
                // An earlier `Idle` event may have arrived after the goal was sent.
                if self.engine_state != EngineState::Stopping {
                    self.engine_state = EngineState::Busy;
                    self.is_refresh_due = true;
                    self.watches.mark_all_inactive();
                }
            }
            Event::ReadersAdded { .. } => {
                self.watches.add_joined_services(self.session.rotation());
                self.impact = LiveImpact::new(cx.context, self.rotation());
            }
            Event::Abandoned { .. } => self.acted_on_rotation = true,
            _ => {}
        }
        AppRequest::Nothing
    }

    /// Shows the overview and rings the bell, because the watch has ended or the rotation stopped.
    fn alert_operator(&mut self) -> AppRequest {
        self.watches.mark_all_inactive();
        self.auto_switch_pane(Pane::Overview);
        AppRequest::RingBell
    }

    fn handle_watch_update(&mut self, view: Arc<WatchView>) -> AppRequest {
        let was_waiting = self.watches.current().waits_for_operator();
        let was_watching = self.watches.is_any_active();
        self.activity = None;
        self.watches.update(view, self.session.rotation());
        let is_watching = self.watches.is_any_active();

        let has_started = is_watching && !was_watching;
        let has_ended = was_watching && !is_watching;
        if self.watches.has_several() {
            if has_started && self.pane == Pane::Overview {
                self.auto_switch_pane(Pane::Services);
            }
        } else if has_started {
            self.auto_switch_pane(Pane::Tasks);
        } else if has_ended {
            self.auto_switch_pane(Pane::Overview);
        }
        let has_begun_to_wait = self.watches.current().waits_for_operator() && !was_waiting;
        if has_begun_to_wait { AppRequest::RingBell } else { AppRequest::Nothing }
    }

    fn mark_engine_idle(&mut self) {
        if self.is_busy() {
            self.engine_state = EngineState::Idle;
        }
        self.activity = None;
    }

    /// Shows `pane`, unless the operator is reading the events, or typing.
    fn auto_switch_pane(&mut self, pane: Pane) {
        let shows_progress = matches!(self.pane, Pane::Overview | Pane::Services | Pane::Tasks);
        let is_typing = self.scroll.is_typing() || self.watches.current().tasks.filter.is_typing();
        if shows_progress && !is_typing {
            self.show_pane(pane);
        }
    }
}
