//! One changing line on standard error, with a bar while a search runs. Piped output has none.

use std::fmt;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::Console;
use crate::context::Progress;
use crate::domain::text::inert;
use crate::view::progress_bar;

pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn new(console: &Console, meter: &Progress) -> Self {
        let line =
            if console.shows_progress { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        let meter = meter.clone();
        let bar = move |_: &ProgressState, out: &mut dyn fmt::Write| {
            out.write_str(&progress_bar(&meter)).ok();
        };
        let style = ProgressStyle::with_template("{spinner}{search} {wide_msg}");
        Self(line.with_style(style.expect("a valid template").with_key("search", bar)))
    }

    pub fn show(&self, text: &str) {
        if !self.0.is_hidden() {
            if self.0.is_finished() {
                self.0.reset();
            }
            self.0.enable_steady_tick(Duration::from_millis(120));
            self.0.set_message(inert(text));
        }
    }

    pub fn clear(&self) {
        self.0.disable_steady_tick();
        self.0.finish_and_clear();
    }

    /// Takes the line away while `print` runs.
    pub fn above(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.clear();
    }
}
