//! Dialogs: boxes on top of a screen that show a message or ask one question.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::prelude::*;
use ratatui::widgets::Clear;

use super::bars::key_bar;
use super::keys::{self, InputMode, KeyHelp};
use super::theme::ACCENT;
use super::widgets::{PANEL_MARGIN, Scroll, TextField, panel, wrap};
use crate::domain::{Problem, SecretValue};
use crate::input::SecretField;
use crate::view::{self, Tone};

const MAX_NOTICE_WIDTH: u16 = 120;
const MAX_QUESTION_WIDTH: u16 = 90;
/// What is drawn to the left of an input field.
const FIELD_PREFIX: &str = "> ";

/// A dialog. Its [`Reply`] contains a `P`, which tells the screen which prompt was answered.
pub struct Dialog<P> {
    title: String,
    lines: Vec<view::Line>,
    kind: DialogKind<P>,
    /// Why the last input was rejected.
    error: Option<Problem>,
    scroll: Scroll,
}

enum DialogKind<P> {
    Notice,
    /// Enter chooses nothing, so holding it down cannot approve a write.
    Choice(Vec<Choice<P>>),
    Text(TextField, P),
    Secret(SecretField, P),
}

/// One of the answers that a dialog offers.
pub struct Choice<P> {
    letter: char,
    label: &'static str,
    answer: P,
}

impl<P> Choice<P> {
    /// Creates a choice that replies with `answer` when the operator presses `letter`.
    pub fn new(letter: char, label: &'static str, answer: P) -> Self {
        Self { letter, label, answer }
    }
}

/// How the operator answered a dialog.
pub enum Reply<P> {
    /// The operator closed the dialog, or answered "no".
    Dismissed,
    /// The operator picked this choice.
    Chose(P),
    /// The operator submitted this text, which has been trimmed.
    Typed(P, String),
    /// The operator submitted this secret value.
    TypedSecret(P, SecretValue),
}

impl<P: Clone> Dialog<P> {
    fn new(title: impl Into<String>, lines: Vec<view::Line>, kind: DialogKind<P>) -> Self {
        Self { title: title.into(), lines, kind, error: None, scroll: Scroll::default() }
    }

    /// Creates a dialog that only shows text.
    pub fn notice(title: impl Into<String>, lines: Vec<view::Line>) -> Self {
        Self::new(title, lines, DialogKind::Notice)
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

    /// Creates a dialog that asks for a line of text. The field starts with `initial` in it.
    pub fn text(
        title: impl Into<String>,
        lines: Vec<view::Line>,
        initial: &str,
        prompt: P,
    ) -> Self {
        Self::new(title, lines, DialogKind::Text(TextField::new(initial), prompt))
    }

    /// Creates a dialog that asks for the new value of `variable`, and masks what is typed.
    pub fn secret(variable: &str, prompt: P) -> Self {
        let text = "Type or paste the value. It is never shown, and is stored only in AWS.";
        let kind = DialogKind::Secret(SecretField::default(), prompt);
        Self::new(format!("New value for {variable}"), vec![Tone::Plain.line(text)], kind)
    }

    /// Returns the dialog scrolled to the end of its text.
    pub fn scrolled_to_end(self) -> Self {
        Self { scroll: Scroll::at_end(), ..self }
    }

    /// Returns the dialog with `problem` shown under its input field.
    pub fn with_error(self, problem: Problem) -> Self {
        Self { error: Some(problem), ..self }
    }

    /// Returns the input mode of a screen on which this dialog is open.
    pub fn input_mode(&self) -> InputMode {
        match &self.kind {
            DialogKind::Notice => {
                InputMode::Dialog(vec![KeyHelp::new(KeyCode::Esc, "close", "Close this dialog")])
            }
            DialogKind::Choice(choices) => {
                let describe = |letter, label| KeyHelp::new(KeyCode::Char(letter), label, label);
                let mut keys: Vec<_> =
                    choices.iter().map(|choice| describe(choice.letter, choice.label)).collect();
                keys.push(describe('n', "no"));
                InputMode::Dialog(keys)
            }
            DialogKind::Text(..) => InputMode::TextField,
            DialogKind::Secret(..) => InputMode::SecretField,
        }
    }

    /// Describes the keys that the dialog accepts.
    pub fn key_help(&self) -> Vec<KeyHelp> {
        self.input_mode().key_help().unwrap_or_default()
    }

    /// Handles a key press. Returns the reply if that key answers or dismisses the dialog.
    pub fn handle_key(&mut self, key: KeyEvent) -> Option<Reply<P>> {
        if self.is_dismissed_by(key.code) {
            return Some(Reply::Dismissed);
        }
        match &mut self.kind {
            DialogKind::Notice => self.scroll.move_by(keys::scroll_distance(key)?),
            DialogKind::Choice(choices) => match keys::scroll_distance(key) {
                Some(rows) => self.scroll.move_by(rows),
                None => {
                    let code = keys::unmodified(key)?;
                    let choice = choices.iter().find(|choice| code.is_char(choice.letter))?;
                    return Some(Reply::Chose(choice.answer.clone()));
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

    fn is_dismissed_by(&self, key: KeyCode) -> bool {
        match self.kind {
            DialogKind::Notice => matches!(key, KeyCode::Esc | KeyCode::Enter | KeyCode::Char('q')),
            DialogKind::Choice(_) => matches!(key, KeyCode::Esc | KeyCode::Char('n' | 'q')),
            DialogKind::Text(..) | DialogKind::Secret(..) => key == KeyCode::Esc,
        }
    }

    /// Inserts pasted text into the input field, if the dialog has one.
    pub fn handle_paste(&mut self, text: &str) {
        match &mut self.kind {
            DialogKind::Text(field, _) => field.handle_paste(text),
            DialogKind::Secret(field, _) => field.paste(text),
            DialogKind::Notice | DialogKind::Choice(_) => {}
        }
    }

    /// Draws the dialog in the centre of `area`.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let is_notice = matches!(self.kind, DialogKind::Notice);
        let max_width = if is_notice { MAX_NOTICE_WIDTH } else { MAX_QUESTION_WIDTH };
        let width = area.width.saturating_sub(PANEL_MARGIN).min(max_width);
        let text_rows = wrap(&self.lines, width - PANEL_MARGIN);
        let input_rows = self.input_rows(width - PANEL_MARGIN);

        let height = (text_rows.len() + input_rows.len() + 2).min(area.height.into()) as u16;
        let area = area.centered(Constraint::Length(width), Constraint::Length(height));
        frame.render_widget(Clear, area.outer(Margin::new(1, 0)));
        let inside = panel(frame, area, &self.title);
        let [text_area, input_area] = inside.layout(&Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(input_rows.len() as u16),
        ]));
        self.scroll.draw(frame, text_area, text_rows);
        frame.render_widget(Text::from(input_rows), input_area);

        if let DialogKind::Text(field, _) = &self.kind {
            let indent = FIELD_PREFIX.len() as u16;
            let field_area = Rect {
                x: input_area.x + indent,
                y: input_area.y + 1,
                width: input_area.width - indent,
                height: 1,
            };
            field.draw(frame, field_area.intersection(input_area));
        }
    }

    /// Returns the rows under the text: the choices or the input field, and then any error.
    fn input_rows(&self, width: u16) -> Vec<Line<'static>> {
        let prefix = Span::styled(FIELD_PREFIX, ACCENT);
        let mut rows = match &self.kind {
            DialogKind::Notice => Vec::new(),
            DialogKind::Choice(_) => vec![Line::default(), key_bar(&self.key_help(), width)],
            DialogKind::Text(..) => vec![Line::default(), Line::from(prefix)],
            DialogKind::Secret(field, _) => {
                vec![Line::default(), Line::from(vec![prefix, Span::raw(field.masked())])]
            }
        };
        if let Some(problem) = &self.error {
            rows.extend(wrap(&view::Line::from_problem(problem, view::Surface::Dialog), width));
        }
        rows
    }
}
