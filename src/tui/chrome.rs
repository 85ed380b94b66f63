//! What surrounds every screen: where we are at the top, and what the keys do at the bottom.

use ratatui::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::keys::Legend;
use super::theme::{ACCENT, QUIET, STRONG, WARNING};
use super::widgets::fit;
use crate::domain::Account;
use crate::view::{self, Tone};

pub const SMALLEST: Size = Size::new(72, 20);

pub fn header(
    place: &str,
    account: Option<&Account>,
    simulated: bool,
    width: u16,
) -> Line<'static> {
    let account = account
        .map_or("connecting… ".into(), |account| format!("{}  {} ", account.id, account.region));
    let note = if simulated { "simulated  " } else { "" };
    let room =
        usize::from(width).saturating_sub(" changeover  ".len() + note.len() + account.width() + 1);
    Line::from(vec![
        Span::styled(" changeover  ", QUIET),
        Span::styled(fit(place, room) + " ", STRONG),
        Span::styled(note, WARNING),
        Span::styled(account, STRONG),
    ])
}

/// As many hints as fit. The last two, quit and help, always do.
pub fn key_bar(legends: &[Legend], width: u16) -> Line<'static> {
    let mut shown: Vec<_> = legends.iter().filter(|legend| !legend.hint.is_empty()).collect();
    let needed = |shown: &[&Legend]| {
        shown.iter().map(|it| it.label().width() + it.hint.len() + 3).sum::<usize>()
    };
    while shown.len() > 2 && needed(&shown) > usize::from(width) + 2 {
        shown.remove(shown.len() - 3);
    }
    let spans = |legend: &Legend| {
        [Span::styled(legend.label(), ACCENT.bold()), Span::raw(format!(" {}  ", legend.hint))]
    };
    shown.into_iter().flat_map(spans).collect()
}

pub fn help(legends: &[Legend]) -> Vec<view::Line> {
    let keys = legends.iter().map(|legend| (legend.label(), legend.help));
    let keys = keys.chain([("↑↓ j k".into(), "Move or scroll; also PgUp, PgDn, Home and End")]);
    let rows = keys.map(|(key, help)| Tone::Plain.says(format!("{key:<8}{help}")));
    let closing = "Every write is confirmed first, and quitting is safe at any point.";
    rows.chain([view::Line::blank(), Tone::Quiet.says(closing)]).collect()
}

/// A frame of a slow spinner.
pub fn spinner(now: jiff::Timestamp) -> &'static str {
    ["◐", "◓", "◑", "◒"][(now.as_millisecond() / 250).rem_euclid(4) as usize]
}
