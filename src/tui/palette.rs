//! The command palette, which finds a screen's keys and named commands as the operator types.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::prelude::*;
use ratatui::widgets::Clear;

use super::keys::{Key, KeyHelp, Motion};
use super::theme::ACCENT;
use super::widgets::{Cursor, PANEL_MARGIN, TextField, fit, fuzzy_matches, panel};

const MAX_WIDTH: u16 = 90;
const MAX_HEIGHT: u16 = 18;
const NAME_WIDTH: usize = 17;

/// A command that has a name instead of a key.
#[derive(Clone, Copy)]
pub struct Command {
    /// The name, followed by a placeholder if it takes an argument, as in `region NAME`.
    pub usage: &'static str,
    /// One line that says what it does.
    pub description: &'static str,
}

impl Command {
    /// Returns the name, without any placeholder.
    pub fn name(self) -> &'static str {
        self.usage.split(' ').next().unwrap_or_default()
    }
}

/// What the operator chose in the palette.
pub enum PaletteReply {
    /// Nothing.
    Dismissed,
    /// What this key does.
    Key(Key),
    /// The command with this name. The argument is empty if none was typed.
    Command { name: &'static str, argument: String },
}

#[derive(Clone, Copy)]
enum Entry {
    Key(KeyHelp),
    Command(Command),
}

impl Entry {
    fn name(self) -> String {
        match self {
            Self::Key(help) => help.key.name(),
            Self::Command(command) => command.usage.into(),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Key(help) => help.description,
            Self::Command(command) => command.description,
        }
    }

    fn searched_text(self) -> String {
        match self {
            Self::Key(help) => format!("{} {}", help.label, help.description),
            Self::Command(command) => format!("{} {}", command.name(), command.description),
        }
    }
}

/// The open command palette.
pub struct Palette {
    entries: Vec<Entry>,
    field: TextField,
    cursor: Cursor,
}

impl Palette {
    /// Creates a palette that offers `commands`, and then `keys`.
    pub fn new(commands: Vec<Command>, keys: Vec<KeyHelp>) -> Self {
        let entries =
            commands.into_iter().map(Entry::Command).chain(keys.into_iter().map(Entry::Key));
        Self { entries: entries.collect(), field: TextField::default(), cursor: Cursor::default() }
    }

    /// Returns the entries that match what was typed, the best first, and the typed argument.
    fn matches(&self) -> (Vec<Entry>, &str) {
        let text = self.field.text().trim();
        let (word, argument) = text.split_once(' ').unwrap_or((text, ""));
        let is_named = |entry: &&Entry| match entry {
            Entry::Command(command) => command.name().eq_ignore_ascii_case(word),
            Entry::Key(help) => help.key.name() == text,
        };
        if let Some(entry) = self.entries.iter().find(is_named) {
            return (vec![*entry], argument.trim());
        }
        let texts: Vec<_> = self.entries.iter().map(|entry| entry.searched_text()).collect();
        let matches = fuzzy_matches(text, texts.iter().map(String::as_str));
        (matches.into_iter().map(|index| self.entries[index]).collect(), "")
    }

    /// Handles a key press. Returns the reply if that key closes the palette.
    pub fn handle_key(&mut self, key: KeyEvent) -> Option<PaletteReply> {
        let (matches, argument) = self.matches();
        match key.code {
            KeyCode::Esc => return Some(PaletteReply::Dismissed),
            KeyCode::Enter => {
                return Some(match *matches.get(self.cursor.row)? {
                    Entry::Key(help) => PaletteReply::Key(help.key),
                    Entry::Command(command) => {
                        PaletteReply::Command { name: command.name(), argument: argument.into() }
                    }
                });
            }
            KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown => {
                self.cursor.move_by(Motion::of(key)?, matches.len());
            }
            _ => {
                self.field.handle_key(key);
                self.cursor.row = 0;
            }
        }
        None
    }

    /// Inserts pasted text.
    pub fn handle_paste(&mut self, text: &str) {
        self.field.handle_paste(text);
        self.cursor.row = 0;
    }

    /// Draws the palette at the top of `area`.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let (matches, _) = self.matches();
        let width = area.width.saturating_sub(PANEL_MARGIN).min(MAX_WIDTH);
        let height = (matches.len() as u16 + 4).min(MAX_HEIGHT).min(area.height);
        let area = Rect { height, ..area.centered_horizontally(Constraint::Length(width)) };
        frame.render_widget(Clear, area.outer(Margin::new(1, 0)));
        let inside = panel(frame, area, "Commands");
        let [input, list] =
            inside.layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]));
        frame.render_widget(Span::styled(":", ACCENT), input);
        self.field.draw(frame, Rect { x: input.x + 2, width: input.width - 2, ..input });
        let heading = if matches.is_empty() { "No command matches." } else { "" };
        self.cursor.draw(frame, list, heading, matches.len(), |row| {
            let entry = matches[row];
            let name = Span::styled(fit(&entry.name(), NAME_WIDTH), ACCENT.bold());
            vec![name, Span::raw(entry.description())]
        });
    }
}
