//! The keys and the advice of the Secrets view.

use super::new_rotation::Urgency;
use super::{Action, ConsolePrompt, ConsoleScreen};
use crate::domain::text::count;
use crate::tui::dialog::Dialog;
use crate::tui::keys::{Bindings, Key, KeyHelp, NOT_IN_FOOTER};
use crate::tui::screen::{AppRequest, ScreenContext};
use crate::tui::screens::files::csv_dialog;
use crate::tui::widgets::spinner;
use crate::view::{Line, Tone, progress_bar};

const FILTER_KEY: KeyHelp =
    KeyHelp::new(Key::Search, "filter", "Filter by name, variable, service, >90d or is:unused");

impl ConsoleScreen {
    /// Binds the keys that currently work in the Secrets view.
    pub(super) fn bind_secret_keys(&self, keys: &mut Bindings<Action>) {
        keys.list([FILTER_KEY]);
        if self.secrets.chosen().is_empty() {
            return;
        }
        let rotate: Action = |console, cx| console.ask_how_to_rotate_chosen(Urgency::Routine, cx);
        keys.bind(Key::Rotate, rotate, "rotate", "Give it a new value in everything that uses it");
        let replace: Action =
            |console, cx| console.ask_how_to_rotate_chosen(Urgency::Emergency, cx);
        keys.bind(Key::Leaked, replace, "leaked", "Replace a leaked value, and keep no copy of it");
        let rename: Action = |console, _| console.ask_for_new_name();
        keys.bind(Key::Rename, rename, "rename", "Rename it in everything that uses it");
        keys.bind(Key::Select, Self::select_secret, "select", "Select this row, to change several");
        if self.secrets.is_complete() {
            let save: Action =
                |console, _| console.ask(csv_dialog("secrets.csv", ConsolePrompt::CsvPath));
            keys.bind(Key::Save, save, "CSV", "Save the listed rows as CSV");
        }
        keys.bind(Key::Sort, Self::sort_secrets, "sort", "Sort by name, age or number of uses");
        keys.bind(Key::Enter, Self::show_secret, "details", "Show all details of this secret");
        keys.bind(
            Key::SelectAll,
            Self::select_all_secrets,
            NOT_IN_FOOTER,
            "Select all listed rows",
        );
        if self.secrets.selected_count() > 0 {
            keys.bind(Key::Back, Self::deselect_secrets, NOT_IN_FOOTER, "Clear the selection");
        }
    }

    fn select_secret(&mut self, _cx: &ScreenContext) -> AppRequest {
        self.secrets.toggle_selection();
        AppRequest::Nothing
    }

    fn select_all_secrets(&mut self, _cx: &ScreenContext) -> AppRequest {
        self.secrets.toggle_all();
        AppRequest::Nothing
    }

    fn deselect_secrets(&mut self, _cx: &ScreenContext) -> AppRequest {
        self.secrets.clear_selection();
        AppRequest::Nothing
    }

    fn sort_secrets(&mut self, cx: &ScreenContext) -> AppRequest {
        self.secrets.cycle_sort_order(cx.settings.clock.now());
        AppRequest::Nothing
    }

    fn show_secret(&mut self, cx: &ScreenContext) -> AppRequest {
        let Some(secret) = self.secrets.current() else { return AppRequest::Nothing };
        let details = self.secrets.details(self.services.items().unwrap_or_default(), cx);
        let name = secret.name.to_string();
        AppRequest::show_notice(Dialog::copyable(&name, details, name.clone()))
    }

    /// Returns the first line of advice in the Secrets view.
    pub(super) fn secret_advice(&self, cx: &ScreenContext) -> Line {
        let secrets = &self.secrets;
        if secrets.filter.is_typing() {
            Tone::Plain
                .line("Type names, variables or services (a,b for either), >90d or is:unused.")
        } else if secrets.is_loading() {
            let spinner = spinner(cx.settings.clock.now());
            let progress = progress_bar(&cx.context.progress);
            Tone::Plain.line(format!("{spinner} Listing secrets and their readers…{progress}"))
        } else if !secrets.is_complete() {
            Tone::Bad.line("This list is incomplete. To read it again, press Ctrl-R.")
        } else if secrets.chosen().len() > 1 {
            let selected = count(secrets.chosen().len(), "secret");
            Tone::Plain.line(format!("{selected} selected. They are changed in one rotation."))
        } else if secrets.catalog.secrets().len() == 0 {
            Tone::Warning.line("No secrets were found. Check the account and region in the header.")
        } else if secrets.current().is_none() {
            Tone::Warning.line("No secret matches the filter.")
        } else {
            Tone::Plain.line("Rotate or rename a secret in everything that uses it.")
        }
    }
}
