//! Boxes over a screen that ask or tell one thing.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::prelude::*;
use ratatui::widgets::Clear;

use super::keys::{self, Legend, letter, on};
use super::theme::ACCENT;
use super::widgets::{Scroll, TextField, panel, wrap};
use crate::domain::{Problem, SecretValue};
use crate::input::{Focus, SecretField};
use crate::view::{self, Tone};

/// `Q` is what the screen that opened it wants to know.
pub struct Dialog<Q> {
    title: String,
    lines: Vec<view::Line>,
    form: Form<Q>,
    complaint: Option<Problem>,
    scroll: Scroll,
}

enum Form<Q> {
    Notice,
    /// Enter chooses nothing, so a key that is held down cannot approve a write.
    Choice(Vec<(char, &'static str, Q)>),
    Text(TextField, Q),
    Secret(SecretField, Q),
}

pub enum Reply<Q> {
    Dismissed,
    Chose(Q),
    Typed(Q, String),
    TypedSecret(Q, SecretValue),
}

impl<Q: Clone> Dialog<Q> {
    fn new(title: impl Into<String>, lines: Vec<view::Line>, form: Form<Q>) -> Self {
        Self { title: title.into(), lines, form, complaint: None, scroll: Scroll::default() }
    }

    pub fn notice(title: impl Into<String>, lines: Vec<view::Line>) -> Self {
        Self::new(title, lines, Form::Notice)
    }

    pub fn problem(problem: &Problem) -> Self {
        Self::notice("Not done", view::Line::of_problem(problem, view::Surface::Dialog))
    }

    pub fn choice(
        title: impl Into<String>,
        lines: Vec<view::Line>,
        choices: Vec<(char, &'static str, Q)>,
    ) -> Self {
        Self::new(title, lines, Form::Choice(choices))
    }

    pub fn text(
        title: impl Into<String>,
        lines: Vec<view::Line>,
        initial: &str,
        question: Q,
    ) -> Self {
        Self::new(title, lines, Form::Text(TextField::new(initial), question))
    }

    pub fn secret(variable: &str, question: Q) -> Self {
        let lines = vec![
            Tone::Plain.says("Type or paste it. It is never shown, and is stored only in AWS."),
        ];
        Self::new(
            format!("New value for {variable}"),
            lines,
            Form::Secret(SecretField::default(), question),
        )
    }

    pub fn scrolled_to_end(self) -> Self {
        Self { scroll: Scroll::at_end(), ..self }
    }

    /// Keeps the dialog open, with what was typed, and says what is wrong with it.
    pub fn complain(&mut self, problem: Problem) {
        self.complaint = Some(problem);
    }

    pub fn focus(&self) -> Focus {
        if matches!(self.form, Form::Secret(..)) { Focus::Secret } else { Focus::Other }
    }

    pub fn takes_text(&self) -> bool {
        matches!(self.form, Form::Text(..) | Form::Secret(..))
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Reply<Q>> {
        match (&mut self.form, key.code) {
            (_, KeyCode::Esc)
            | (Form::Notice, KeyCode::Enter | KeyCode::Char('q'))
            | (Form::Choice(_), KeyCode::Char('n' | 'q')) => {
                return Some(Reply::Dismissed);
            }
            (Form::Text(field, question), KeyCode::Enter) => {
                return Some(Reply::Typed(question.clone(), field.text().trim().into()));
            }
            (Form::Secret(field, question), _) => {
                if let Some(value) = field.press(key) {
                    return Some(Reply::TypedSecret(question.clone(), value));
                }
            }
            (Form::Text(field, _), _) => field.press(key),

            (Form::Choice(choices), _) if keys::motion(key).is_none() => {
                let chosen = choices
                    .iter()
                    .find(|(letter, ..)| keys::bare(key) == Some(KeyCode::Char(*letter)));
                return chosen.map(|(.., answer)| Reply::Chose(answer.clone()));
            }
            _ => self.scroll.by(keys::motion(key)?),
        }
        self.complaint = None;
        None
    }

    pub fn paste(&mut self, text: &str) {
        match &mut self.form {
            Form::Text(field, _) => field.paste(text),
            Form::Secret(field, _) => field.paste(text),
            Form::Notice | Form::Choice(_) => {}
        }
    }

    pub fn legends(&self) -> Vec<Legend> {
        match &self.form {
            Form::Notice => vec![on(KeyCode::Esc, "close", "", ())],
            Form::Choice(choices) => choices
                .iter()
                .map(|(key, hint, _)| letter(*key, hint, "", ()))
                .chain([letter('n', "no", "", ())])
                .collect(),
            Form::Text(..) | Form::Secret(..) => {
                vec![on(KeyCode::Enter, "accept", "", ()), on(KeyCode::Esc, "cancel", "", ())]
            }
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let width = area.width.saturating_sub(4).min(if matches!(self.form, Form::Notice) {
            120
        } else {
            90
        });
        let rows = wrap(&self.lines, width - 4);
        let mut below = match &self.form {
            Form::Notice => Vec::new(),
            Form::Choice(_) => {
                vec![Line::default(), super::chrome::key_bar(&self.legends(), width - 4)]
            }
            Form::Text(..) => vec![Line::default(), Line::styled(">", ACCENT)],
            Form::Secret(field, _) => vec![
                Line::default(),
                Line::from(vec![Span::styled("> ", ACCENT), Span::raw(field.masked())]),
            ],
        };
        below.extend(wrap(
            &self
                .complaint
                .iter()
                .flat_map(|it| view::Line::of_problem(it, view::Surface::Dialog))
                .collect::<Vec<_>>(),
            width - 4,
        ));

        let height = (rows.len() + below.len() + 2).min(area.height.into()) as u16;
        let area = area.centered(Constraint::Length(width), Constraint::Length(height));
        frame.render_widget(Clear, area.outer(Margin::new(1, 0)));
        let inside = panel(frame, area, &self.title);
        let [text, form] = inside.layout(&Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(below.len() as u16),
        ]));
        self.scroll.draw(frame, text, rows);
        frame.render_widget(Text::from(below), form);
        if let Form::Text(field, _) = &self.form {
            field.draw(
                frame,
                Rect { x: form.x + 2, y: form.y + 1, width: form.width - 2, height: 1 }
                    .intersection(form),
            );
        }
    }
}
