//! The header, the footer and the help, which look the same on every screen.

use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::TuiSettings;
use super::keys::KeyHelp;
use super::theme::{ACCENT, BOLD, DIM, WARNING};
use super::widgets::fit;
use crate::domain::Account;
use crate::view::{self, Tone};

const PROGRAM_NAME: &str = " changeover  ";
/// How many keys at the end of a key bar are never dropped. In the footer they are quit and help.
const ALWAYS_SHOWN_KEYS: usize = 2;
/// The space after each entry of a key bar.
const KEY_GAP: &str = "  ";

/// Returns the header: the screen's title, and the AWS account and region.
pub fn header(
    title: &str,
    account: Option<&Account>,
    settings: &TuiSettings,
    width: u16,
) -> Line<'static> {
    let account = match account {
        Some(account) => format!("{}  {} ", account.id, account.region),
        None => "connecting… ".into(),
    };
    let simulated = if settings.simulated { "simulated  " } else { "" };
    let used_width = PROGRAM_NAME.len() + simulated.len() + account.width() + 1;
    let title_width = usize::from(width).saturating_sub(used_width);
    Line::from(vec![
        Span::styled(PROGRAM_NAME, DIM),
        Span::styled(fit(title, title_width) + " ", BOLD),
        Span::styled(simulated, WARNING),
        Span::styled(account, BOLD),
    ])
}

/// Returns a line with as many keys and their labels as fit in `width`.
///
/// Later keys are dropped first, but the last two are always shown.
pub fn key_bar(keys: &[KeyHelp], width: u16) -> Line<'static> {
    let entry_width = |key: &KeyHelp| key.key_name().width() + 1 + key.label.len() + KEY_GAP.len();
    // The gap after the last entry does not have to fit.
    let available = usize::from(width) + KEY_GAP.len();

    let mut shown: Vec<_> = keys.iter().filter(|key| !key.label.is_empty()).copied().collect();
    while shown.len() > ALWAYS_SHOWN_KEYS
        && shown.iter().map(entry_width).sum::<usize>() > available
    {
        shown.remove(shown.len() - ALWAYS_SHOWN_KEYS - 1);
    }

    let mut line = Line::default();
    for key in shown {
        line.push_span(Span::styled(key.key_name(), ACCENT.bold()));
        line.push_span(format!(" {}{KEY_GAP}", key.label));
    }
    line
}

/// Returns the text of the help dialog, with one line for each key.
pub fn help_lines(keys: &[KeyHelp]) -> Vec<view::Line> {
    let row = |name: &str, description: &str| Tone::Plain.line(format!("{name:<8}{description}"));
    let mut lines: Vec<_> = keys.iter().map(|key| row(&key.key_name(), key.description)).collect();
    lines.extend([
        row("↑↓ j k", "Move or scroll (also PgUp, PgDn, Home and End)"),
        view::Line::blank(),
        Tone::Quiet.line("Changes in AWS need your confirmation. You can safely quit at any time."),
    ]);
    lines
}
