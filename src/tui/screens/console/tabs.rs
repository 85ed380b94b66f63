//! The row of tabs that names the console's views.

use crossterm::event::KeyEvent;
use ratatui::prelude::*;

use crate::tui::keys::Key;
use crate::tui::theme::{ACCENT, BOLD, PLAIN, SELECTED, WARNING};

/// One of the console's lists.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Secrets,
    Services,
    Rotations,
    Findings,
}

impl View {
    const ALL: [Self; 4] = [Self::Secrets, Self::Services, Self::Rotations, Self::Findings];

    /// Returns the view whose number is `key`.
    pub fn for_key(key: KeyEvent) -> Option<Self> {
        Self::ALL.into_iter().find(|view| view.key().is(key))
    }

    /// Returns the name on the view's tab.
    pub fn name(self) -> &'static str {
        match self {
            Self::Secrets => "Secrets",
            Self::Services => "Services",
            Self::Rotations => "Rotations",
            Self::Findings => "Findings",
        }
    }

    /// Returns the view to the right of this one, or the first after the last.
    pub fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    fn key(self) -> Key {
        Key::Number(self as u8 + 1)
    }
}

/// The current view, and where each tab was last drawn.
#[derive(Default)]
pub struct Tabs {
    pub current: View,
    areas: [Rect; 4],
}

impl Tabs {
    /// Returns the view whose tab is at `position`.
    pub fn view_at(&self, position: Position) -> Option<View> {
        View::ALL.into_iter().find(|view| self.areas[*view as usize].contains(position))
    }

    /// Draws the tabs. Each shows its entry of `counts`, unless that is 0.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, counts: [usize; 4]) {
        let mut x = area.x + 1;
        for (view, count) in View::ALL.into_iter().zip(counts) {
            let is_current = view == self.current;
            let style = |other: Style| if is_current { SELECTED.patch(BOLD) } else { other };
            // The brackets mark the current tab on a terminal that shows no styles.
            let (open, close) = if is_current { ("[", "]") } else { (" ", " ") };
            let count = if count > 0 { format!(" ({count})") } else { String::new() };
            let tab = Line::from(vec![
                Span::styled(format!("{open}{} ", view.key().name()), style(ACCENT)),
                Span::styled(view.name(), style(PLAIN)),
                Span::styled(count, style(WARNING)),
                Span::styled(close, style(PLAIN)),
            ]);
            let tab_area = Rect { x, width: tab.width() as u16, ..area }.intersection(area);
            frame.render_widget(tab, tab_area);
            self.areas[view as usize] = tab_area;
            x = tab_area.right() + 1;
        }
    }
}
