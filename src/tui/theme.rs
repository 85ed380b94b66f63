//! Text styles, and the final pass that adapts a frame to the terminal.
//!
//! Colours come from the terminal's own palette. Yellow, blue, white and black are not used,
//! because each is unreadable on some backgrounds.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};

use crate::domain::text::is_unprintable;
use crate::domain::verdict::CheckStatus;
use crate::view::Tone;

/// The style of ordinary text.
pub const PLAIN: Style = Style::new();
/// The style of borders and of less important text.
pub const DIM: Style = Style::new().dim();
/// The style of titles and headings.
pub const BOLD: Style = Style::new().bold();
/// The style of something that succeeded or is healthy.
pub const GOOD: Style = Style::new().green();
/// The style of something that failed or is unhealthy.
pub const BAD: Style = Style::new().red();
/// The style of something that needs attention.
pub const WARNING: Style = Style::new().magenta();
/// The style of key names and of work in progress.
pub const ACCENT: Style = Style::new().cyan();
/// The style of the current row of a list.
pub const SELECTED: Style = Style::new().reversed();

/// Returns the symbol and the style for `tone`. Important tones have a symbol, so that their
/// meaning does not depend on colour.
pub fn for_tone(tone: Tone) -> (&'static str, Style) {
    match tone {
        Tone::Plain => ("", PLAIN),
        Tone::Quiet => ("", DIM),
        Tone::Heading => ("", BOLD),
        Tone::Good => ("✓ ", GOOD),
        Tone::Undone => ("↩ ", ACCENT),
        Tone::Warning => ("! ", WARNING),
        Tone::Waiting => ("▸ ", ACCENT.reversed().bold()),
        Tone::Selected => ("● ", ACCENT),
        Tone::Unknown => ("? ", WARNING),
        Tone::Bad => ("✗ ", BAD),
        Tone::Added => ("", GOOD),
        Tone::Removed => ("", BAD),
    }
}

/// Returns the symbol and the style for the status of a health check.
pub fn for_check_status(status: CheckStatus) -> (&'static str, Style) {
    match status {
        CheckStatus::Passed => ("✓", GOOD),
        CheckStatus::Waiting => ("◐", ACCENT),
        CheckStatus::Failed => ("✗", BAD),
        CheckStatus::Unknown => ("?", WARNING),
    }
}

/// What the terminal can display.
#[derive(Clone, Copy)]
pub struct Theme {
    /// Whether to use colour.
    pub colour: bool,
    /// Whether to use Unicode symbols. If not, they are replaced with ASCII.
    pub unicode: bool,
}

impl Theme {
    /// Chooses the theme from `NO_COLOR` and the locale. `lookup` reads an environment variable.
    pub fn from_environment(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let non_empty = |name| lookup(name).filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(non_empty);
        Self {
            colour: non_empty("NO_COLOR").is_none(),
            unicode: locale.is_none_or(|locale| locale.to_lowercase().contains("utf")),
        }
    }

    /// Removes colour and Unicode from a finished frame if they are turned off. It always replaces
    /// characters that could control the terminal.
    pub fn apply(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.colour {
                cell.set_fg(Color::Reset);
            }
            if cell.symbol().chars().any(is_unprintable) {
                cell.set_char('?');
            } else if !self.unicode
                && let Some(character) = cell.symbol().chars().next()
                && !character.is_ascii()
            {
                cell.set_char(ascii_replacement(character));
            }
        }
    }
}

fn ascii_replacement(character: char) -> char {
    match character {
        '─' => '-',
        '═' => '=',
        '│' | '║' => '|',
        '╔' | '╗' | '╚' | '╝' => '#',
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
