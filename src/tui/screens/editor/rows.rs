//! The editor's table: each variable, and what becomes of it.

use ratatui::prelude::*;

use super::Editor;
use crate::domain::{SecretChange, SecretName, Usage, ValueOrigin};
use crate::tui::theme::{ACCENT, BAD, GOOD, PLAIN, QUIET};
use crate::tui::widgets::{fit, panel};

impl Editor {
    pub(super) fn change_of(&self, usage: &Usage) -> Option<&SecretChange> {
        let added =
            |change: &SecretChange| change.old.is_none() && change.variable == usage.variable;
        let applying = self.resolved.changes.iter().filter(|it| it.applies_to(usage) || added(it));
        let change = applying.max_by_key(|change| change.variable.is_some())?;
        Some(change.fields.iter().find(|it| it.applies_to(usage)).unwrap_or(change))
    }

    fn fate(&self, usage: &Usage) -> (String, Style) {
        let missing = usage.reference.name().is_some_and(|name| self.parameters.is_missing(name));
        let rewire = self.resolved.rewires.iter().find(|it| usage.is_for(&it.variable, None));
        match (self.change_of(usage), rewire.map(|it| &it.to), usage.reference.obstacle()) {
            (Some(SecretChange { new, key: Some(key), origin: ValueOrigin::Copy, .. }), ..) => {
                (format!("{new} ({key})"), ACCENT)
            }
            (Some(SecretChange { new, origin: ValueOrigin::Copy, .. }), ..) => {
                (new.to_string(), ACCENT)
            }
            (Some(SecretChange { new, origin, .. }), ..) => {
                (format!("{new} ({})", origin.describe()), GOOD)
            }
            (None, Some(Some(to)), _) => (format!("{to} (existing)"), ACCENT),
            (None, Some(None), _) => ("removed".into(), BAD),
            (None, None, Some(obstacle)) => (obstacle.into(), QUIET),
            (None, None, None)
                if let Some(why) = usage
                    .reference
                    .name()
                    .and_then(|it| self.parameters.listed.get(it)?.metadata.obstacle.clone()) =>
            {
                (why, QUIET)
            }
            (None, None, None) if missing => ("✗ does not exist".into(), BAD),
            (None, None, None) => ("-".into(), QUIET),
        }
    }

    pub(super) fn draw_rows(&mut self, frame: &mut Frame, area: Rect) {
        let inside = panel(
            frame,
            area,
            &self.filter.title(&format!("Secrets of {}", self.subject.definition.arn)),
        );
        let room = usize::from(inside.width) - 6;
        let first = self
            .rows
            .iter()
            .map(|usage| usage.label().len())
            .max()
            .unwrap_or(0)
            .clamp(8, room * 3 / 10);
        let (second, third) = ((room - first) / 2, (room - first).div_ceil(2));
        let heading = format!("  {} {} BECOMES", fit("VARIABLE", first), fit("PARAMETER", second));
        let mut cursor = std::mem::take(&mut self.cursor);
        cursor.draw(frame, inside, heading, self.shown.len(), |row| {
            let (index, usage) = (self.shown[row], &self.rows[self.shown[row]]);
            let (fate, style) = self.fate(usage);
            let name = usage.reference.name().map_or(usage.text.as_str(), SecretName::as_str);
            vec![
                Span::styled(if self.selected.contains(&index) { "● " } else { "  " }, ACCENT),
                Span::styled(
                    format!("{} {} ", fit(usage.label(), first), fit(name, second)),
                    PLAIN,
                ),
                Span::styled(fit(&fate, third), style),
            ]
        });
        self.cursor = cursor;
    }
}
