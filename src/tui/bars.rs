//! The header, the banner, the footer and the help, which look the same on every screen.

use ratatui::prelude::*;
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::TuiSettings;
use super::keys::{Key, KeyHelp};
use super::theme::{self, ACCENT, BOLD, DIM, WARNING};
use super::widgets::{fit, wrap};
use crate::domain::Account;
use crate::view::{self, Tone};

const PROGRAM_NAME: &str = " changeover  ";
/// The width from which the header shows the account's ID as well as its alias.
const WIDE_HEADER: u16 = 100;
/// The most columns that the header gives to an alias or a profile.
const MAX_NAME_WIDTH: usize = 20;
const MAX_BANNER_HEIGHT: usize = 2;
/// How many keys at the end of the footer are never dropped. They are quit and help.
const ALWAYS_SHOWN_KEYS: usize = 2;
/// The space after each entry of the footer.
const KEY_GAP: &str = "  ";

/// Returns the header: the screen's title, and the AWS account, profile and region.
pub fn header(
    title: &str,
    account: Option<&Account>,
    alias: Option<&str>,
    settings: &TuiSettings,
    width: u16,
) -> Line<'static> {
    let shorten = |name: &str| fit(name, MAX_NAME_WIDTH).trim_end().to_owned();
    let mut identity = Vec::new();
    identity.extend(alias.map(shorten));
    match account {
        Some(account) => {
            if alias.is_none() || width >= WIDE_HEADER {
                identity.push(account.id.clone());
            }
            identity.extend(settings.profile.as_deref().map(shorten));
            identity.push(account.region.clone());
        }
        None => identity.push("connecting…".into()),
    }
    let identity = identity.join("  ") + " ";
    let modes = [(settings.read_only, "read-only  "), (settings.simulated, "simulated  ")];
    let modes: String = modes.iter().filter(|(is_on, _)| *is_on).map(|(_, mode)| *mode).collect();
    let used_width = PROGRAM_NAME.len() + modes.len() + identity.width() + 1;
    let title_width = usize::from(width).saturating_sub(used_width);
    Line::from(vec![
        Span::styled(PROGRAM_NAME, DIM),
        Span::styled(fit(title, title_width) + " ", BOLD),
        Span::styled(modes, WARNING),
        Span::styled(identity, BOLD),
    ])
}

/// Returns the banner that shows `line`, and its height. An outage fills its whole width.
pub fn banner(line: &view::Line, width: u16) -> (Paragraph<'static>, u16) {
    let (_, style) = theme::for_tone(line.tone);
    let is_alarming = matches!(line.tone, Tone::Bad | Tone::Warning);
    let style = if is_alarming { style.reversed().bold() } else { style };
    let rows = wrap(std::slice::from_ref(line), width - 2).into_iter().take(MAX_BANNER_HEIGHT);
    let rows: Vec<_> = rows.map(|row| Line::from(format!(" {row}"))).collect();
    let height = rows.len() as u16;
    (Paragraph::new(rows).style(style), height)
}

/// Draws as many keys and their labels as fit in `area`, and returns where each of them is.
///
/// Later keys are dropped first, but the last two are always shown.
pub fn draw_footer(frame: &mut Frame, area: Rect, keys: &[KeyHelp]) -> Vec<(Rect, Key)> {
    let entry_width = |help: &KeyHelp| help.key.name().len() + 1 + help.label.len() + KEY_GAP.len();
    // The gap after the last entry does not have to fit.
    let available = usize::from(area.width) + KEY_GAP.len();

    let mut shown: Vec<_> = keys.iter().filter(|key| !key.label.is_empty()).copied().collect();
    while shown.len() > ALWAYS_SHOWN_KEYS
        && shown.iter().map(entry_width).sum::<usize>() > available
    {
        shown.remove(shown.len() - ALWAYS_SHOWN_KEYS - 1);
    }

    let mut line = Line::default();
    let mut places = Vec::new();
    for help in shown {
        let width = (entry_width(&help) - KEY_GAP.len()) as u16;
        places.push((Rect { x: area.x + line.width() as u16, width, ..area }, help.key));
        line.push_span(Span::styled(help.key.name(), ACCENT.bold()));
        line.push_span(format!(" {}{KEY_GAP}", help.label));
    }
    frame.render_widget(line, area);
    places
}

/// Returns the text of the help dialog, with one line for each key.
pub fn help_lines(keys: &[KeyHelp]) -> Vec<view::Line> {
    let row = |name: &str, description: &str| Tone::Plain.line(format!("{name:<9}{description}"));
    let mut lines: Vec<_> =
        keys.iter().map(|help| row(&help.key.name(), help.description)).collect();
    lines.extend([
        row("↑↓ j k", "Move or scroll by a row"),
        row("PgUp/Dn", "By a page (also Ctrl-B and Ctrl-F; half: Ctrl-U, Ctrl-D)"),
        row("g G", "To the start or the end (also Home and End)"),
        view::Line::blank(),
        Tone::Quiet.line("Changes in AWS need your confirmation. You can safely quit at any time."),
    ]);
    lines
}
