//! Draws a dialog.

use ratatui::prelude::*;
use ratatui::widgets::{BorderType, Clear};

use super::{Dialog, DialogKind};
use crate::tui::keys::Key;
use crate::tui::theme::{ACCENT, WARNING};
use crate::tui::widgets::{PANEL_MARGIN, panel_block, wrap};
use crate::view;

const MAX_NOTICE_WIDTH: u16 = 120;
const MAX_QUESTION_WIDTH: u16 = 90;
/// What is drawn to the left of an input field.
const FIELD_PREFIX: &str = "> ";

impl<P> Dialog<P> {
    /// Draws the dialog in the centre of `area`.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let is_notice = matches!(self.kind, DialogKind::Notice(_));
        let max_width = if is_notice { MAX_NOTICE_WIDTH } else { MAX_QUESTION_WIDTH };
        let width = area.width.saturating_sub(PANEL_MARGIN).min(max_width);
        let text_rows = wrap(&self.lines, width - PANEL_MARGIN);
        let input_rows = self.input_rows(width - PANEL_MARGIN);
        let menu_height = match &self.kind {
            DialogKind::Menu(entries, _) => entries.len() + 1,
            _ => 0,
        };

        let content_height = text_rows.len() + menu_height + input_rows.len();
        let height = (content_height + 2).min(area.height.into()) as u16;
        let area = area.centered(Constraint::Length(width), Constraint::Length(height));
        frame.render_widget(Clear, area.outer(Margin::new(1, 0)));
        let mut block = panel_block(&self.title);
        if self.is_dangerous {
            block = block.border_type(BorderType::Double).border_style(WARNING);
        }
        let [content, input_area] = block.inner(area).layout(&Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(input_rows.len() as u16),
        ]));
        frame.render_widget(block, area);
        frame.render_widget(Text::from(input_rows), input_area);

        if let DialogKind::Menu(entries, cursor) = &mut self.kind {
            let text_height = Constraint::Length(text_rows.len() as u16);
            let [text_area, list] =
                content.layout(&Layout::vertical([text_height, Constraint::Fill(1)]));
            frame.render_widget(Text::from(text_rows), text_area);
            cursor.draw(frame, list, "", entries.len(), |index| {
                let number = if index < 9 { (index + 1).to_string() } else { " ".into() };
                vec![
                    Span::styled(number + "  ", ACCENT.bold()),
                    Span::raw(entries[index].0.clone()),
                ]
            });
            return;
        }
        self.scroll.draw(frame, content, text_rows);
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
            DialogKind::Notice(_) | DialogKind::Menu(..) => Vec::new(),
            DialogKind::Choice(choices) => {
                let mut rows = vec![Line::default()];
                rows.extend(choices.iter().map(|choice| choice_row(choice.key, &choice.label)));
                rows.push(choice_row(Key::Back, "No"));
                rows
            }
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

fn choice_row(key: Key, label: &str) -> Line<'static> {
    let key = Span::styled(format!("{:<5}", key.name()), ACCENT.bold());
    Line::from(vec![key, Span::raw(label.to_owned())])
}
