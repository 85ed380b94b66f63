//! A progress line on standard error that updates in place.

use std::fmt;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::Console;
use crate::context::Progress;
use crate::domain::text::sanitize;
use crate::view::progress_bar;

const TICK_INTERVAL: Duration = Duration::from_millis(120);

/// A spinner and a message, with a progress bar while a search runs.
///
/// It shows nothing unless standard error is a terminal, and it erases itself when dropped.
pub struct Spinner {
    line: ProgressBar,
}

impl Spinner {
    /// Creates a spinner whose bar shows `progress`. It appears on the first call to `show`.
    pub fn new(console: &Console, progress: &Progress) -> Self {
        let line = if console.supports_spinner {
            ProgressBar::new_spinner()
        } else {
            ProgressBar::hidden()
        };
        let progress = progress.clone();
        let draw_search_bar = move |_: &ProgressState, output: &mut dyn fmt::Write| {
            output.write_str(&progress_bar(&progress)).ok();
        };
        let style = ProgressStyle::with_template("{spinner}{search} {wide_msg}")
            .expect("the template is valid")
            .with_key("search", draw_search_bar);
        Self { line: line.with_style(style) }
    }

    /// Shows the spinner with `message` next to it.
    pub fn show(&self, message: &str) {
        if self.line.is_hidden() {
            return;
        }
        if self.line.is_finished() {
            self.line.reset();
        }
        self.line.enable_steady_tick(TICK_INTERVAL);
        self.line.set_message(sanitize(message));
    }

    /// Erases the spinner until the next call to `show`.
    pub fn clear(&self) {
        self.line.disable_steady_tick();
        self.line.finish_and_clear();
    }

    /// Hides the spinner while `print` runs, so that the output appears above it.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.line.suspend(print);
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.clear();
    }
}
