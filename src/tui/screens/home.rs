//! The home screen. It lists unfinished rotations, a row that starts a new one, and then finished
//! rotations.

use crossterm::event::{KeyCode, KeyEvent};
use jiff::Timestamp;
use ratatui::prelude::*;

use super::picker::PickerScreen;
use super::read_only::ReadOnlyScreen;
use super::rotation::RotationScreen;
use super::{NOTHING_CHANGES_YET, findings};
use crate::context::Context;
use crate::domain::text::format_age;
use crate::domain::{Operator, Problem};
use crate::exec::Session;
use crate::machine::{Goal, Rotation, Step};
use crate::store::JournalSummary;
use crate::tui::dialog::Dialog;
use crate::tui::keys::{self, Bindings, KeyHelp};
use crate::tui::screen::{AppRequest, Hint, Screen, ScreenContext};
use crate::tui::theme::{self, BAD, BOLD};
use crate::tui::widgets::{Cursor, fit, panel};
use crate::view::{self, StatusSummary, Tone};

/// The total width of all columns except the service's.
const OTHER_COLUMNS_WIDTH: usize = 54;
const MAX_SERVICE_WIDTH: usize = 48;

struct HomeScreen {
    rows: Vec<Row>,
    cursor: Cursor,
}

/// One row of the list.
enum Row {
    /// An existing rotation.
    Journal(Box<JournalSummary>),
    /// The row that starts a new rotation.
    NewRotation,
}

enum HomeAction {
    Open,
    RollBack,
    Purge,
    NewRotation,
    Audit,
}

/// Returns the request that loads the home screen.
pub fn open_home(context: &Context) -> AppRequest {
    let context = context.clone();
    AppRequest::load("Loading rotations", async move {
        let journals = list_journals(&context).await?;
        Ok(AppRequest::ReplaceAll(Box::new(HomeScreen::new(journals))))
    })
}

/// Returns the request that loads the home screen, or the cluster list if there are no rotations.
pub fn open_home_or_clusters(context: &Context) -> AppRequest {
    let context = context.clone();
    AppRequest::load("Loading rotations", async move {
        let journals = list_journals(&context).await?;
        let screen: Box<dyn Screen> = if journals.is_empty() {
            Box::new(PickerScreen::clusters(&context).await?)
        } else {
            Box::new(HomeScreen::new(journals))
        };
        Ok(AppRequest::ReplaceAll(screen))
    })
}

async fn list_journals(context: &Context) -> Result<Vec<JournalSummary>, Problem> {
    // A rotation that was just closed would otherwise still be listed as locked.
    context.store.wait_for_lock_release().await;
    let journals = context.store.list().await?;
    Ok(journals)
}

impl HomeScreen {
    fn new(journals: Vec<JournalSummary>) -> Self {
        let (unfinished, finished): (Vec<_>, Vec<_>) =
            journals.into_iter().partition(JournalSummary::is_unfinished);
        let to_row = |journal| Row::Journal(Box::new(journal));
        let mut rows: Vec<_> = unfinished.into_iter().map(to_row).collect();
        rows.push(Row::NewRotation);
        rows.extend(finished.into_iter().map(to_row));
        Self { rows, cursor: Cursor::default() }
    }

    fn current_journal(&self) -> Option<&JournalSummary> {
        match self.rows.get(self.cursor.row)? {
            Row::Journal(journal) => Some(journal),
            Row::NewRotation => None,
        }
    }

    fn current_rotation(&self) -> Option<&Rotation> {
        self.current_journal()?.rotation.as_ref().ok()
    }

    fn bindings(&self) -> Bindings<HomeAction> {
        let mut keys = Bindings::default();
        keys.key(KeyCode::Enter, HomeAction::Open, "open", "Open the current row");
        keys.letter('n', HomeAction::NewRotation, "new", "Start a new rotation");
        if let Some(rotation) = self.current_rotation() {
            if rotation.next_step_to_undo().is_some() {
                let description = "Roll back this rotation (asks first)";
                keys.letter('R', HomeAction::RollBack, "roll back", description);
            }
            if !rotation.in_trash().is_empty() {
                let description = "Permanently delete this rotation's trash (asks first)";
                keys.letter('P', HomeAction::Purge, "purge trash", description);
            }
        }
        keys.letter('a', HomeAction::Audit, "audit", "Audit the region's secrets (read-only)");
        keys
    }

    fn run_action(&self, action: HomeAction, cx: &ScreenContext) -> AppRequest {
        match action {
            HomeAction::Open => self.open_current_row(cx.context),
            HomeAction::RollBack => self.lock_and_open(cx.context, |session| {
                RotationScreen::open(session, Some(Goal::roll_back_to(Step::Create).into()))
            }),
            HomeAction::Purge => self.lock_and_open(cx.context, RotationScreen::open_for_purge),
            HomeAction::NewRotation => open_clusters(cx.context),
            HomeAction::Audit => findings::open_audit(None, cx),
        }
    }

    fn open_current_row(&self, context: &Context) -> AppRequest {
        let Some(journal) = self.current_journal() else {
            return open_clusters(context);
        };
        match (&journal.rotation, &journal.lock_holder) {
            (Err(problem), _) => AppRequest::show_notice(Dialog::problem(problem)),
            (Ok(rotation), Some(holder)) => {
                AppRequest::ReplaceAll(Box::new(ReadOnlyScreen::new(rotation, holder, context)))
            }
            (Ok(_), None) => {
                self.lock_and_open(context, |session| RotationScreen::open(session, None))
            }
        }
    }

    /// Locks the current rotation, and opens the screen that `create_screen` returns for it.
    fn lock_and_open(
        &self,
        context: &Context,
        create_screen: fn(Session) -> RotationScreen,
    ) -> AppRequest {
        let Some(journal) = self.current_journal() else {
            return AppRequest::Nothing;
        };
        let context = context.clone();
        let id = journal.id.clone();
        AppRequest::load(format!("Opening rotation {id}"), async move {
            let session = Session::open(&context, &id).await?;
            Ok(AppRequest::ReplaceAll(Box::new(create_screen(session))))
        })
    }
}

fn open_clusters(context: &Context) -> AppRequest {
    let context = context.clone();
    AppRequest::load("Listing clusters", async move {
        Ok(AppRequest::Push(Box::new(PickerScreen::clusters(&context).await?)))
    })
}

/// Returns the status of `rotation`, and the most important other fact about it.
fn status_lines(
    rotation: &Rotation,
    lock_holder: Option<&Operator>,
    cx: &ScreenContext,
) -> [view::Line; 2] {
    let status = StatusSummary::new(rotation, lock_holder.is_some());
    let detail = if let Some(holder) = lock_holder {
        Tone::Warning.line(format!("Locked by {holder} (process {}).", holder.pid))
    } else if rotation.header.account != *cx.context.account() {
        Tone::Warning.line(format!("This rotation belongs to account {}.", rotation.header.account))
    } else if rotation.has_overdue_trash(cx.settings.clock.now()) {
        Tone::Warning.line("Its trash is older than the retention period.")
    } else if let Some((author, text)) = rotation.note() {
        Tone::Plain.line(format!("Note from {author}: {text}"))
    } else {
        Tone::Quiet.line(status.safety())
    };
    [status.headline(), detail]
}

fn journal_row(
    journal: &JournalSummary,
    service_width: usize,
    now: Timestamp,
) -> Vec<Span<'static>> {
    let id = Span::raw(fit(&journal.id, 9) + " ");
    let Ok(rotation) = &journal.rotation else {
        return vec![id, Span::styled("✗ unreadable", BAD)];
    };
    let status = StatusSummary::new(rotation, journal.lock_holder.is_some());
    let (symbol, style) = theme::for_tone(status.headline().tone);
    let service = fit(&rotation.header.scope.title(), service_width - 1);
    let changed = format_age(rotation.changed_at(), now);
    vec![
        id,
        Span::styled(format!("{symbol:<2}{:<18}", status.state.as_str()), style),
        Span::raw(format!("{:<14}{service} {changed} ago", status.waiting_for(now))),
    ]
}

impl Screen for HomeScreen {
    fn title(&self) -> String {
        "Home".into()
    }

    fn advice(&self, cx: &ScreenContext) -> [view::Line; 2] {
        let Some(journal) = self.current_journal() else {
            return [
                Tone::Plain.line("Choose a service, and then the secrets to rotate or rename."),
                Tone::Quiet.line(NOTHING_CHANGES_YET),
            ];
        };
        match &journal.rotation {
            Ok(rotation) => status_lines(rotation, journal.lock_holder.as_ref(), cx),
            Err(problem) => [
                Tone::Bad.line("This rotation's journal cannot be read."),
                Tone::Quiet.line(problem.cause.clone().unwrap_or_default()),
            ],
        }
    }

    fn hints(&self, cx: &ScreenContext) -> [Option<Hint>; 2] {
        let Some(rotation) = self.current_rotation() else {
            return [None, None];
        };
        let is_locked = self.current_journal().is_some_and(|journal| journal.lock_holder.is_some());
        let should_purge = rotation.header.account == *cx.context.account()
            && rotation.has_overdue_trash(cx.settings.clock.now());
        let hint = if is_locked {
            Some(Hint { key: KeyCode::Enter, text: "Press Enter to view it." })
        } else if should_purge {
            Some(Hint { key: KeyCode::Char('P'), text: "Press P to purge it." })
        } else {
            None
        };
        [None, hint]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &ScreenContext) {
        let inside = panel(frame, area, "Rotations");
        let service_width =
            usize::from(inside.width).saturating_sub(OTHER_COLUMNS_WIDTH).min(MAX_SERVICE_WIDTH);
        let service = fit("SERVICE", service_width);
        let heading = format!("{:<10}{:<20}{:<14}{service}CHANGED", "ID", "STATE", "DETAILS");
        let now = cx.settings.clock.now();
        let render_row = |index: usize| match &self.rows[index] {
            Row::Journal(journal) => journal_row(journal, service_width, now),
            Row::NewRotation => vec![Span::styled("Start a new rotation", BOLD)],
        };
        self.cursor.draw(frame, inside, &heading, self.rows.len(), render_row);
    }

    fn key_help(&self) -> Vec<KeyHelp> {
        self.bindings().help()
    }

    fn handle_key(&mut self, key: KeyEvent, cx: &ScreenContext) -> AppRequest {
        if let Some(rows) = keys::scroll_distance(key) {
            self.cursor.move_by(rows, self.rows.len());
        } else if let Some(action) = self.bindings().action_for(key) {
            return self.run_action(action, cx);
        }
        AppRequest::Nothing
    }
}
