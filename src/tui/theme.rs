//! Colours from the terminal's own palette, and a last pass that makes any frame safe to show.
//! Yellow, blue, white and black are each unreadable on some background, so none is used.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

use crate::domain::text::is_active;
use crate::domain::verdict::CheckStatus;
use crate::view::Tone;

pub const PLAIN: Style = Style::new();
pub const QUIET: Style = Style::new().dim();
pub const STRONG: Style = Style::new().bold();
pub const GOOD: Style = Style::new().green();
pub const BAD: Style = Style::new().red();
pub const WARNING: Style = Style::new().magenta();
pub const ACCENT: Style = Style::new().cyan();
pub const SELECTED: Style = Style::new().reversed();

/// Colour is never alone: a tone that matters has a glyph too.
pub fn of_tone(tone: Tone) -> (&'static str, Style) {
    match tone {
        Tone::Plain => ("", PLAIN),
        Tone::Quiet => ("", QUIET),
        Tone::Heading => ("", STRONG),
        Tone::Good => ("✓ ", GOOD),
        Tone::Undone => ("↩ ", ACCENT),
        Tone::Warning => ("! ", WARNING),
        Tone::Unknown => ("? ", WARNING),
        Tone::Bad => ("✗ ", BAD),
        Tone::Added => ("", GOOD),
        Tone::Removed => ("", BAD),
    }
}

pub fn of_mark(mark: CheckStatus) -> (&'static str, Style) {
    match mark {
        CheckStatus::Passed => ("✓", GOOD),
        CheckStatus::Waiting => ("◐", ACCENT),
        CheckStatus::Failed => ("✗", BAD),
        CheckStatus::Unknown => ("?", WARNING),
    }
}

#[derive(Clone, Copy)]
pub struct Theme {
    pub colour: bool,
    pub unicode: bool,
}

impl Theme {
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name| variable(name).filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set);
        Self {
            colour: set("NO_COLOR").is_none(),
            unicode: locale.is_none_or(|it| it.to_lowercase().contains("utf")),
        }
    }

    pub fn finish(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.colour {
                cell.set_fg(Color::Reset);
            }
            if cell.symbol().chars().any(is_active) {
                cell.set_char('?');
            } else if let Some(c) =
                cell.symbol().chars().next().filter(|c| !self.unicode && !c.is_ascii())
            {
                cell.set_char(ascii(c));
            }
        }
    }
}

fn ascii(c: char) -> char {
    match c {
        '─' => '-',
        '│' => '|',
        '✓' | '┌' | '┐' | '└' | '┘' | '├' | '┤' | '┬' | '┴' | '┼' => '+',
        '✗' => 'x',
        '↩' | '←' => '<',
        '▸' | '→' => '>',
        '↑' => '^',
        '↓' => 'v',
        '●' => '*',
        '○' => 'o',
        '◐' | '◓' | '◑' | '◒' | '…' => '~',
        '█' | '▇' | '▆' | '▅' => '#',
        '▄' | '▃' | '▂' | '▁' => '_',
        '░' | '·' => '.',
        _ => '?',
    }
}
