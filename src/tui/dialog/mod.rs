//! Dialogs: boxes on top of a screen that show a message or ask one question.

mod draw;

use crossterm::event::{KeyCode, KeyEvent};

use super::keys::{InputMode, Key, KeyHelp, Motion};
use super::screen::{AppRequest, ScreenContext};
use super::widgets::{Cursor, Scroll, TextField};
use crate::domain::{Problem, SecretValue};
use crate::input::SecretField;
use crate::plan::RequiredValue;
use crate::view::{self, Tone};

/// A dialog. Its [`Reply`] contains a `P`, which tells the screen which prompt was answered.
pub struct Dialog<P> {
    title: String,
    lines: Vec<view::Line>,
    kind: DialogKind<P>,
    /// Whether answering it deploys or deletes something, which its border shows.
    is_dangerous: bool,
    /// Why the last input was rejected.
    error: Option<Problem>,
    scroll: Scroll,
}

enum DialogKind<P> {
    /// Only text, with what the copy key copies, if anything.
    Notice(Option<String>),
    /// Enter chooses nothing, so holding it down cannot approve a write.
    Choice(Vec<Choice<P>>),
    /// A list to pick from, with Enter or a number. No entry may approve a write.
    Menu(Vec<(String, P)>, Cursor),
    Text(TextField, P),
    Secret(SecretField, P),
}

/// One of the answers that a dialog offers.
pub struct Choice<P> {
    key: Key,
    label: String,
    answer: P,
}

impl<P> Choice<P> {
    /// Creates an answer that the operator picks with `key`.
    pub fn new(key: Key, label: impl Into<String>, answer: P) -> Self {
        Self { key, label: label.into(), answer }
    }

    /// Creates the usual answer, which the operator picks with `y`.
    pub fn yes(label: impl Into<String>, answer: P) -> Self {
        Self::new(Key::Yes, label, answer)
    }

    /// Creates an answer that the operator picks with the digit `number`.
    pub fn numbered(number: u8, label: impl Into<String>, answer: P) -> Self {
        Self::new(Key::Number(number), label, answer)
    }
}

/// How the operator answered a dialog.
pub enum Reply<P> {
    /// The operator closed the dialog, or answered "no".
    Dismissed,
    /// The operator picked this choice or menu entry.
    Chose(P),
    /// The operator submitted this text, which has been trimmed.
    Typed(P, String),
    /// The operator submitted this secret value.
    TypedSecret(P, SecretValue),
}

/// A screen that can have a dialog open.
pub trait HasDialog {
    /// What the screen's dialogs ask for.
    type Prompt: Clone;

    /// Returns the open dialog, if any.
    fn dialog(&mut self) -> &mut Option<Dialog<Self::Prompt>>;

    /// Acts on the reply to a dialog. If this fails, the dialog stays open and shows the error.
    fn handle_reply(
        &mut self,
        reply: Reply<Self::Prompt>,
        cx: &ScreenContext,
    ) -> Result<AppRequest, Problem>;

    /// Passes `key` to the open dialog, and acts on its reply. Returns `None` if none is open.
    fn pass_key_to_dialog(&mut self, key: KeyEvent, cx: &ScreenContext) -> Option<AppRequest> {
        let mut dialog = self.dialog().take()?;
        match dialog.handle_key(key).map(|reply| self.handle_reply(reply, cx)) {
            Some(Ok(request)) => return Some(request),
            Some(Err(problem)) => *self.dialog() = Some(Dialog { error: Some(problem), ..dialog }),
            None => *self.dialog() = Some(dialog),
        }
        Some(AppRequest::Nothing)
    }
}

impl<P: Clone> Dialog<P> {
    fn new(title: impl Into<String>, lines: Vec<view::Line>, kind: DialogKind<P>) -> Self {
        let scroll = Scroll::default();
        Self { title: title.into(), lines, kind, is_dangerous: false, error: None, scroll }
    }

    /// Creates a dialog that only shows text.
    pub fn notice(title: impl Into<String>, lines: Vec<view::Line>) -> Self {
        Self::new(title, lines, DialogKind::Notice(None))
    }

    /// Creates a notice from which the operator can copy `text`, which must be no secret value.
    pub fn copyable(title: impl Into<String>, lines: Vec<view::Line>, text: String) -> Self {
        Self::new(title, lines, DialogKind::Notice(Some(text)))
    }

    /// Creates a notice that shows `problem`.
    pub fn problem(problem: &Problem) -> Self {
        Self::notice("Cannot continue", view::Line::from_problem(problem, view::Surface::Dialog))
    }

    /// Creates a dialog that offers `choices`. It always offers "no" too.
    pub fn choice(
        title: impl Into<String>,
        lines: Vec<view::Line>,
        choices: Vec<Choice<P>>,
    ) -> Self {
        Self::new(title, lines, DialogKind::Choice(choices))
    }

    /// Creates a dialog that lists `entries`, each with its label.
    pub fn menu(
        title: impl Into<String>,
        lines: Vec<view::Line>,
        entries: Vec<(String, P)>,
    ) -> Self {
        Self::new(title, lines, DialogKind::Menu(entries, Cursor::default()))
    }

    /// Creates a dialog that asks for a line of text. The field starts with `initial` in it.
    pub fn text(
        title: impl Into<String>,
        lines: Vec<view::Line>,
        initial: &str,
        prompt: P,
    ) -> Self {
        Self::new(title, lines, DialogKind::Text(TextField::new(initial), prompt))
    }

    /// Creates a dialog like [`Dialog::text`], whose only text is one `instruction`.
    pub fn ask(title: &str, instruction: &str, initial: &str, prompt: P) -> Self {
        Self::text(title, vec![Tone::Plain.line(instruction)], initial, prompt)
    }

    /// Creates a dialog that asks for the new value of `variable`, and masks what is typed.
    pub fn secret(variable: &str, prompt: P) -> Self {
        let text = "Type or paste the value. It is never shown, and is stored only in AWS.";
        let kind = DialogKind::Secret(SecretField::default(), prompt);
        Self::new(format!("New value for {variable}"), vec![Tone::Plain.line(text)], kind)
    }

    /// Creates a dialog that asks for a value which a rotation needs, and masks what is typed.
    pub fn required_value(required: &RequiredValue, prompt: P) -> Self {
        let mut dialog =
            Self { title: required.title(), ..Self::secret(&required.variable, prompt) };
        if required.is_admin_login {
            let text =
                "Type or paste it. It is never shown or stored, and goes only to the database.";
            dialog.lines = vec![Tone::Plain.line(text)];
        }
        dialog
    }

    /// Returns the dialog scrolled to the end of its text.
    pub fn scrolled_to_end(self) -> Self {
        Self { scroll: Scroll::at_end(), ..self }
    }

    /// Returns the dialog marked as one that deploys or deletes something.
    pub fn dangerous(self) -> Self {
        Self { is_dangerous: true, ..self }
    }

    /// Returns what the copy key copies from this dialog.
    pub fn text_to_copy(&self) -> Option<String> {
        if let DialogKind::Notice(text) = &self.kind { text.clone() } else { None }
    }

    /// Returns the input mode of a screen on which this dialog is open.
    pub fn input_mode(&self) -> InputMode {
        match &self.kind {
            DialogKind::Notice(_) if self.scroll.is_typing() => InputMode::Filter,
            DialogKind::Notice(_) => {
                let close = KeyHelp::new(Key::Back, "close", "Close this dialog");
                InputMode::Dialog([close].into_iter().chain(self.scroll.key_help()).collect())
            }
            DialogKind::Choice(_) => {
                InputMode::Dialog(vec![KeyHelp::new(Key::Back, "no", "Close this dialog")])
            }
            DialogKind::Menu(..) => InputMode::Dialog(vec![
                KeyHelp::new(Key::Enter, "choose", "Choose the current entry"),
                KeyHelp::new(Key::Back, "cancel", "Close this dialog"),
            ]),
            DialogKind::Text(..) => InputMode::TextField,
            DialogKind::Secret(..) => InputMode::SecretField,
        }
    }

    /// Handles a key press. Returns the reply if that key answers or dismisses the dialog.
    pub fn handle_key(&mut self, key: KeyEvent) -> Option<Reply<P>> {
        if matches!(self.kind, DialogKind::Notice(_)) && self.scroll.handle_key(key) {
            return None;
        }
        if self.is_dismissed_by(key) {
            return Some(Reply::Dismissed);
        }
        match &mut self.kind {
            DialogKind::Notice(_) => {}
            DialogKind::Choice(choices) => match Motion::of(key) {
                Some(motion) => self.scroll.move_by(motion),
                None => {
                    let choice = choices.iter().find(|choice| choice.key.is(key))?;
                    return Some(Reply::Chose(choice.answer.clone()));
                }
            },
            DialogKind::Menu(entries, cursor) => match Motion::of(key) {
                Some(motion) => cursor.move_by(motion, entries.len()),
                None => {
                    let by_number = (1..=9).position(|number| Key::Number(number).is(key));
                    let index = if Key::Enter.is(key) { cursor.row } else { by_number? };
                    return Some(Reply::Chose(entries.get(index)?.1.clone()));
                }
            },
            DialogKind::Text(field, prompt) => {
                if key.code == KeyCode::Enter {
                    return Some(Reply::Typed(prompt.clone(), field.text().trim().into()));
                }
                field.handle_key(key);
            }
            DialogKind::Secret(field, prompt) => {
                if let Some(value) = field.handle_key(key) {
                    return Some(Reply::TypedSecret(prompt.clone(), value));
                }
            }
        }
        self.error = None;
        None
    }

    fn is_dismissed_by(&self, key: KeyEvent) -> bool {
        Key::Back.is(key)
            || match self.kind {
                DialogKind::Notice(_) => Key::Enter.is(key) || Key::Quit.is(key),
                // Whoever is asked for `y` will expect `n` to work too.
                DialogKind::Choice(_) => key.code == KeyCode::Char('n'),
                DialogKind::Menu(..) | DialogKind::Text(..) | DialogKind::Secret(..) => false,
            }
    }

    /// Inserts pasted text into the input field or the search, if the dialog has one.
    pub fn handle_paste(&mut self, text: &str) {
        match &mut self.kind {
            DialogKind::Text(field, _) => field.handle_paste(text),
            DialogKind::Secret(field, _) => field.paste(text),
            DialogKind::Notice(_) => self.scroll.handle_paste(text),
            DialogKind::Choice(_) | DialogKind::Menu(..) => {}
        }
    }
}
