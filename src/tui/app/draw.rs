//! Lays out a frame: the header, the banner, the screen, its advice and the footer.

use ratatui::prelude::*;
use ratatui::widgets::{Paragraph, Wrap};

use super::App;
use crate::context::Context;
use crate::tui::bars;
use crate::tui::screen::Hint;
use crate::tui::theme::ACCENT;
use crate::tui::widgets::{spinner, truncate_line};
use crate::view::{self, Tone, progress_bar};

/// The smallest terminal in which screens are drawn.
const MIN_SIZE: Size = Size::new(72, 20);

impl App {
    /// Draws one frame. No dialog covers the banner, which says whether the services are up.
    pub fn draw(&mut self, frame: &mut Frame) {
        let area = frame.area();
        if area.width < MIN_SIZE.width || area.height < MIN_SIZE.height {
            let message = format!(
                "This window is too small: changeover needs at least {MIN_SIZE}. \
                 A running rotation continues. Press Ctrl-C to quit."
            );
            frame.render_widget(Paragraph::new(message).wrap(Wrap { trim: true }), area);
            return;
        }
        let banner = self.screen().and_then(|(screen, cx)| screen.banner(&cx));
        let banner =
            banner.map(|(line, hint)| bars::banner(&self.with_hint(line, hint), area.width));
        let (banner, banner_height) = banner.unwrap_or_default();
        let [header_area, banner_area, body, advice, footer] = area.layout(&Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(banner_height),
            Constraint::Fill(1),
            Constraint::Length(2),
            Constraint::Length(1),
        ]));
        let advice = advice.inner(Margin::new(1, 0));
        let footer = footer.inner(Margin::new(1, 0));

        let title = self.screens.last().map(|screen| screen.title()).unwrap_or_default();
        let account = self.context.as_ref().map(Context::account);
        let alias = self.account_alias.as_deref();
        let header = bars::header(&title, account, alias, &self.settings, area.width);
        frame.render_widget(header, header_area);
        frame.render_widget(banner, banner_area);
        self.with_screen(|screen, cx| screen.draw(frame, body, cx));
        if let Some(palette) = &mut self.palette {
            palette.draw(frame, body);
        }
        if let Some(notice) = &mut self.notice {
            notice.draw(frame, body);
        }
        frame.render_widget(self.advice_text(advice.width - 1), advice);
        self.footer_keys = bars::draw_footer(frame, footer, &self.key_help());
        self.settings.theme.apply(frame.buffer_mut());
    }

    /// Returns the advice cut to `width`. While the app is busy, a spinner replaces the first line.
    fn advice_text(&self, width: u16) -> Text<'static> {
        let advice = self.advice_with_hints();
        let mut lines: Vec<_> = advice.iter().map(|line| truncate_line(line, width)).collect();
        if let Some(busy_line) = self.busy_line() {
            match lines.first_mut() {
                Some(first) => *first = busy_line,
                None => lines.push(busy_line),
            }
        }
        Text::from(lines)
    }

    /// Returns the screen's advice, with the hints for those keys that currently work.
    fn advice_with_hints(&self) -> Vec<view::Line> {
        let Some((screen, cx)) = self.screen() else { return Vec::new() };
        let advice = screen.advice(&cx).into_iter().zip(screen.hints(&cx));
        let mut lines: Vec<_> = advice.map(|(line, hint)| self.with_hint(line, hint)).collect();
        let confirmation = self.confirmation.as_ref().map(|text| Tone::Good.line(text));
        if let Some(line) = self.sign_in_warning().or(confirmation) {
            lines[1] = line;
        }
        lines
    }

    /// Returns `line` followed by `hint`, if the key of that hint works now.
    fn with_hint(&self, mut line: view::Line, hint: Option<Hint>) -> view::Line {
        if let Some(hint) = hint.filter(|hint| self.key_reaches_screen(hint.key)) {
            line.text = format!("{} {}", line.text, hint.text);
        }
        line
    }

    /// Returns a spinner and what the app is waiting for, if it is loading or quitting.
    fn busy_line(&self) -> Option<Line<'static>> {
        let description = if self.is_quitting {
            "Finishing the current write (press q again to quit now)"
        } else {
            self.loading.as_deref()?
        };
        let spinner = spinner(self.settings.clock.now());
        let progress: String =
            self.context.iter().map(|context| progress_bar(&context.progress)).collect();
        Some(Line::styled(format!("{spinner} {description}…{progress}"), ACCENT))
    }
}
