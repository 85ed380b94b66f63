//! The state of the step 5 screen: the search for readers, and the operator's choices.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::RotationScreen;
use super::actions::Pane;
use crate::domain::{Cleanup, ErrorKind, Problem, ReaderSearch, Remedy, SecretName};
use crate::exec::{DeletionPreview, EngineCommand};
use crate::machine::{Consent, State, Step};
use crate::tui::widgets::Cursor;
use crate::view::{DeletionDecision, DeletionSummary, Line, Surface, Tone};

/// What the operator has chosen for step 5, and the search results that inform those choices.
pub(super) struct DeletionState {
    /// Which secrets to retain, and whether strict mode is on. It is journaled with the next goal.
    pub cleanup: Cleanup,
    /// The risks that the operator has accepted. They are journaled with the confirmed deletion.
    pub consent: Consent,
    /// The search for readers of the old secrets.
    pub search: ReaderSearchState,
    /// The current row in the table of old secrets.
    pub cursor: Cursor,
}

/// The progress of the search for readers of the old secrets.
pub(super) enum ReaderSearchState {
    /// The search starts as soon as the rotation is waiting for step 5.
    Due,
    /// The engine is searching.
    Running,
    /// The search has finished with this result.
    Finished(Result<Arc<DeletionPreview>, Problem>),
}

impl DeletionState {
    /// Creates the state for a rotation whose journal has the settings `cleanup`.
    pub(super) fn new(cleanup: Cleanup) -> Self {
        Self {
            cleanup,
            consent: Consent::default(),
            search: ReaderSearchState::Due,
            cursor: Cursor::default(),
        }
    }

    /// Returns whether the search for readers is in progress.
    pub(super) fn is_searching(&self) -> bool {
        matches!(self.search, ReaderSearchState::Running)
    }

    /// Returns the results of the search, if it has succeeded.
    pub(super) fn preview(&self) -> Option<&DeletionPreview> {
        match &self.search {
            ReaderSearchState::Finished(result) => result.as_deref().ok(),
            ReaderSearchState::Due | ReaderSearchState::Running => None,
        }
    }

    /// Describes everything that could not be searched. It is empty if there are no results.
    pub(super) fn unsearched(&self) -> Vec<String> {
        self.preview()
            .map(|preview| preview.reader_search.coverage.unsearched())
            .unwrap_or_default()
    }

    /// Records that the operator accepts the gaps in the current search results.
    pub(super) fn accept_search_gaps(&mut self) {
        if let Some(preview) = self.preview() {
            let gaps = &preview.reader_search.coverage.gaps;
            let areas: Vec<_> = gaps.iter().map(|gap| gap.area).collect();
            self.consent.allow_unsearched.extend(areas);
        }
    }

    /// Records that the newer value of `old` should be copied to the new secret.
    pub(super) fn copy_newer_value(&mut self, old: SecretName) {
        self.consent.discard_newer_value.remove(&old);
        self.consent.copy_newer_value.insert(old);
    }

    /// Records that `old` should be deleted without copying its newer value.
    pub(super) fn discard_newer_value(&mut self, old: SecretName) {
        self.consent.copy_newer_value.remove(&old);
        self.consent.discard_newer_value.insert(old);
    }
}

impl RotationScreen {
    /// Returns whether the rotation is waiting for the operator to delete or retain old secrets.
    pub(super) fn is_at_deletion(&self) -> bool {
        let rotation = self.rotation();
        let state = rotation.state();
        let has_changed_cleanup = self.deletion.cleanup != *rotation.cleanup();
        self.is_idle()
            && rotation.next_forward_step() == Step::Delete
            && rotation.remaining_old_secrets().next().is_some()
            && !rotation.has_unfinished_rollback()
            && (self.live_state.is_none() || self.can_resume() || has_changed_cleanup)
            && (!state.is_finished() || (state == State::Done && has_changed_cleanup))
    }

    /// Returns whether the table of old secrets is on the screen.
    pub(super) fn shows_deletion_table(&self) -> bool {
        self.pane == Pane::Overview && self.is_at_deletion()
    }

    /// Returns whether strict mode has stopped the rotation, or would stop the deletion.
    pub(super) fn is_blocked_by_strict_mode(&self) -> bool {
        let has_stopped =
            self.stop_problem().is_some_and(|problem| problem.offers(Remedy::TurnStrictOff));
        let summary = self.deletion_summary();
        let mut decisions =
            self.rotation().remaining_old_secrets().map(|old| summary.decision(old));
        self.strict_mode_blocks_deletion()
            || (self.is_at_deletion() && decisions.any(|it| it == DeletionDecision::PossiblyInUse))
            || (self.is_idle() && self.deletion.cleanup.strict && has_stopped)
    }

    /// Returns whether step 5 is next, the search was incomplete, and strict mode is on.
    pub(super) fn strict_mode_blocks_deletion(&self) -> bool {
        self.deletion.cleanup.strict
            && self.is_at_deletion()
            && !self.deletion.unsearched().is_empty()
    }

    /// Returns whether the operator has turned strict mode off, but that is not journaled yet.
    pub(super) fn is_turning_strict_mode_off(&self) -> bool {
        self.rotation().cleanup().strict && !self.deletion.cleanup.strict
    }

    fn stop_problem(&self) -> Option<&Problem> {
        self.rotation().stop_reason()?.problem()
    }

    /// Starts the search for readers if step 5 is next and there are no current results.
    pub(super) fn search_readers_if_due(&mut self) {
        if self.is_at_deletion() && matches!(self.deletion.search, ReaderSearchState::Due) {
            self.session.send(EngineCommand::PreviewDeletion);
            self.deletion.search = ReaderSearchState::Running;
        }
    }

    /// Stores the result of the search, with the readers that the operator has overruled set aside.
    pub(super) fn set_search_result(&mut self, result: Result<Arc<DeletionPreview>, Problem>) {
        let own = self.rotation().header.scope.workloads();
        let ignored = &self.deletion.cleanup.ignored_readers;
        self.deletion.search = ReaderSearchState::Finished(result.map(|preview| {
            let reader_search = preview.reader_search.clone().ignoring(ignored, &own);
            Arc::new(DeletionPreview { reader_search, edited: preview.edited.clone() })
        }));
    }

    /// Returns the search whose readers block the rotation: that of step 5's screen, or else the
    /// one that stopped a rollback or a revocation.
    fn blocking_search(&self) -> Option<&ReaderSearch> {
        if self.is_at_deletion() {
            return Some(&self.deletion.preview()?.reader_search);
        }
        let has_stopped = self.stop_problem().is_some_and(|it| it.offers(Remedy::IgnoreReader));
        self.rotation().last_reader_search().filter(|_| has_stopped && self.is_idle())
    }

    /// Returns the qualified names of the readers that block a deletion, and can be overruled.
    pub(super) fn ignorable_readers(&self) -> BTreeSet<String> {
        let Cleanup { strict, ignored_readers, ignored_in_rollback, .. } = &self.deletion.cleanup;
        let ignored =
            if self.is_stopped_in_rollback() { ignored_in_rollback } else { ignored_readers };
        let own = self.rotation().header.scope.workloads();
        let secrets = self.blocking_search().into_iter().flat_map(|search| &search.secrets);
        let blocking = secrets.flat_map(|found| {
            let readers = found.readers.iter().filter(|reader| !reader.is_one_of(&own));
            readers.chain(found.hints.iter().filter(|_| *strict))
        });
        &blocking.map(|reader| reader.kind.qualified_name()).collect() - ignored
    }

    fn is_stopped_in_rollback(&self) -> bool {
        self.rotation().has_rollback_goal() && !self.is_at_deletion()
    }

    /// Overrules the reader that the operator has typed the name of.
    pub(super) fn ignore_reader(&mut self, typed: &str) -> Result<(), Problem> {
        let named = self.blocking_search().map(|search| search.readers_named(typed.trim()));
        let named = &named.unwrap_or_default() & &self.ignorable_readers();
        if named.len() != 1 {
            return Err(ErrorKind::Input.problem("type one of the readers that are listed"));
        }
        if self.is_stopped_in_rollback() {
            self.deletion.cleanup.ignored_in_rollback.extend(named);
            return Ok(());
        }
        self.deletion.cleanup.ignored_readers.extend(named);
        if let ReaderSearchState::Finished(result) = &self.deletion.search {
            self.set_search_result(result.clone());
        }
        Ok(())
    }

    /// Discards the search results, and searches again.
    pub(super) fn search_readers_again(&mut self) {
        self.deletion.search = ReaderSearchState::Due;
        self.search_readers_if_due();
    }

    /// Returns what step 5 would do with each old secret, given the operator's current choices.
    pub(super) fn deletion_summary(&self) -> DeletionSummary<'_> {
        DeletionSummary {
            rotation: self.rotation(),
            cleanup: &self.deletion.cleanup,
            consent: &self.deletion.consent,
            preview: self.deletion.preview(),
        }
    }

    /// Returns the lines that explain why the search failed, or what stops the whole deletion.
    pub(super) fn deletion_alerts(&self) -> Vec<Line> {
        if let ReaderSearchState::Finished(Err(problem)) = &self.deletion.search {
            return Line::from_problem(problem, Surface::Tui);
        }
        if self.strict_mode_blocks_deletion() {
            let text = "Strict mode blocks the deletion, because the search was incomplete.";
            return vec![Tone::Bad.line(text)];
        }
        let summary = self.deletion_summary();
        let has_blocked_secret =
            self.rotation().remaining_old_secrets().any(|old| summary.decision(old).is_blocked());
        let is_fixed = |problem: &Problem| {
            problem.offers(Remedy::TurnStrictOff) && self.is_turning_strict_mode_off()
        };
        match self.stop_problem() {
            // If a secret is blocked, the table already says why, from more recent results.
            Some(problem) if !has_blocked_secret && !is_fixed(problem) => {
                vec![
                    Tone::Bad
                        .line(format!("The last attempt stopped: {}", problem.summary_and_cause())),
                ]
            }
            Some(_) | None => Vec::new(),
        }
    }

    /// Returns the old secret under the cursor.
    pub(super) fn current_old_secret(&self) -> Option<SecretName> {
        self.rotation().remaining_old_secrets().nth(self.deletion.cursor.row).cloned()
    }

    /// Returns how many old secrets are neither retained nor known to be blocked.
    pub(super) fn deletion_count(&self) -> usize {
        let summary = self.deletion_summary();
        let may_be_deleted = |old: &&SecretName| {
            matches!(summary.decision(old), DeletionDecision::Delete | DeletionDecision::Unknown)
        };
        self.rotation().remaining_old_secrets().filter(may_be_deleted).count()
    }

    /// Returns whether the operator has chosen to retain every remaining old secret.
    pub(super) fn retains_all(&self) -> bool {
        self.rotation().remaining_old_secrets().all(|old| self.deletion.cleanup.retains(old))
    }

    /// Switches the old secret under the cursor between being deleted and being retained.
    pub(super) fn toggle_retain(&mut self) {
        if let Some(old) = self.current_old_secret() {
            let all: Vec<_> = self.rotation().remaining_old_secrets().cloned().collect();
            self.deletion.cleanup.toggle_retain(&old, &all);
        }
    }

    /// Retains all old secrets, or none if all are already retained.
    pub(super) fn toggle_retain_all(&mut self) {
        self.deletion.cleanup.retain_all = !self.retains_all();
        self.deletion.cleanup.retain.clear();
    }
}
