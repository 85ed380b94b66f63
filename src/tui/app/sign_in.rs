//! Warns when the AWS session ends, and lets the operator sign in again from any screen.

use futures::FutureExt;

use super::App;
use crate::aws::{SignIn, SignInError, SignInNeed};
use crate::domain::text::format_duration;
use crate::input::sign_in_terminal;
use crate::tui::keys::{Key, KeyHelp};
use crate::tui::screen::AppRequest;
use crate::view::{self, Tone};

impl App {
    /// Returns whether the AWS credentials can be renewed only with the operator's help.
    pub fn needs_sign_in(&self) -> bool {
        self.sign_in().and_then(SignIn::need).is_some()
    }

    /// Signs in again, outside full-screen mode.
    pub(super) fn start_sign_in(&mut self) {
        let Some(sign_in) = self.sign_in().cloned() else { return };
        self.notice = None;
        let task = async move {
            match sign_in.repeat(sign_in_terminal()).await {
                Ok(()) | Err(SignInError::Cancelled) => Ok(AppRequest::Nothing),
                Err(error) => Err(error.into()),
            }
        };
        self.handle_request(AppRequest::WithTerminal(task.boxed()));
    }

    fn sign_in(&self) -> Option<&SignIn> {
        self.context.as_ref()?.aws.sign_in.as_ref()
    }

    /// Returns whether the key that signs in again works now.
    fn offers_sign_in(&self) -> bool {
        self.needs_sign_in() && !self.is_quitting && !self.input_mode().takes_text()
    }

    /// Returns the warning that the AWS session ends, if the operator has to renew it.
    pub(super) fn sign_in_warning(&self) -> Option<view::Line> {
        let mut line = match self.sign_in()?.need()? {
            SignInNeed::ExpiresIn(left) => {
                Tone::Warning.line(format!("The AWS session expires in {}.", format_duration(left)))
            }
            SignInNeed::Expired => Tone::Bad.line("The AWS session has expired."),
        };
        if self.offers_sign_in() {
            line.text += " Press L to sign in again.";
        }
        Some(line)
    }

    /// Describes the key that signs in again, while it works.
    pub(super) fn sign_in_key_help(&self) -> Option<KeyHelp> {
        self.offers_sign_in().then(|| KeyHelp::new(Key::SignIn, "sign in", "Sign in to AWS again"))
    }

    /// Allows another silent attempt after any key, because the operator may have signed in from
    /// another terminal.
    pub(super) fn allow_sign_in_retry(&self) {
        if let Some(sign_in) = self.sign_in() {
            sign_in.allow_retry();
        }
    }
}
