//! Draws the editor's table: each variable, its secret and the planned change.

use ratatui::prelude::*;

use super::EditorScreen;
use super::rows::Row;
use crate::domain::text::{count, list_all};
use crate::domain::{SecretChange, SecretName, Usage, ValueOrigin};
use crate::tui::table::draw_details;
use crate::tui::theme::{ACCENT, BAD, DIM, GOOD};
use crate::tui::widgets::{WIDE_SCREEN, fit, panel, panels_side_by_side};
use crate::view::{self, Tone};

/// The width of the cursor, the selection marker and the gaps between the columns.
const DECORATION_WIDTH: usize = 6;

impl EditorScreen {
    /// Returns the planned change that creates a new secret for `usage`, if there is one.
    pub(super) fn change_for(&self, usage: &Usage) -> Option<&SecretChange> {
        let applies = |change: &&SecretChange| {
            let adds_variable = change.old.is_none() && change.variable == usage.variable;
            change.applies_to(usage) || adds_variable
        };
        // A change to this variable takes precedence over a rename of its secret.
        let changes = self.resolved.changes.iter().filter(applies);
        let change = changes.max_by_key(|change| change.variable.is_some())?;
        let field_change = change.json_key_changes.iter().find(|field| field.applies_to(usage));
        Some(field_change.unwrap_or(change))
    }

    /// Returns the text and style of a row's last column: what changes, or why nothing can.
    fn describe_change(&self, usage: &Usage) -> (String, Style) {
        if let Some(change) = self.change_for(usage) {
            let new = &change.new;
            return match (&change.origin, &change.kms_key) {
                (ValueOrigin::Copy, Some(key)) => (format!("{new} ({key})"), ACCENT),
                (ValueOrigin::Copy, None) => (new.to_string(), ACCENT),
                (origin, _) => (format!("{new} ({})", origin.describe()), GOOD),
            };
        }
        let reference_change = self.resolved.reference_changes.iter().find(|change| {
            let was_added = usage.reference.name().is_none();
            usage.is_for(&change.variable, None)
                && (was_added || change.services.includes(&usage.revision))
        });
        if let Some(reference_change) = reference_change {
            return match &reference_change.to {
                Some(existing) => (format!("{existing} (existing)"), ACCENT),
                None => ("removed".into(), BAD),
            };
        }
        if let Some(reason) = usage.reference.unsupported_reason() {
            return (reason.into(), DIM);
        }
        if let Some(name) = usage.reference.name() {
            if let Some(listing) = self.lookup.listed.get(name)
                && let Some(reason) = &listing.metadata.unsupported_reason
            {
                return (reason.to_string(), DIM);
            }
            if self.lookup.is_missing(name) {
                return ("✗ does not exist".into(), BAD);
            }
        }
        ("-".into(), DIM)
    }

    /// Describes the current row: its services, its secret and the planned change.
    fn details(&self) -> Vec<view::Line> {
        let Some(row) = self.current_row() else { return Vec::new() };
        let mut lines = vec![Tone::Heading.line(&row.label), Tone::Plain.line(&row.usage.text)];
        if !row.services.is_empty() {
            lines.push(Tone::Plain.line(format!("Used by {}", list_all(&row.services))));
        }
        let listing = row.usage.reference.name().and_then(|name| self.lookup.listed.get(name));
        if let Some(metadata) = listing.map(|listing| &listing.metadata) {
            lines.push(Tone::Quiet.line(format!("{}, {}", metadata.kind, metadata.tier)));
            let texts = metadata.kms_key.iter().chain(&metadata.description);
            lines.extend(texts.map(|text| Tone::Quiet.line(text)));
        }
        if let Some(change) = self.change_for(&row.usage) {
            let text = format!("Changes to {} ({})", change.new, change.origin.describe());
            lines.extend([view::Line::blank(), Tone::Added.line(text)]);
        }
        lines
    }

    /// Draws the table in `area`, and the details of the current row beside it if there is room.
    pub(super) fn draw_rows(&mut self, frame: &mut Frame, mut area: Rect) {
        if area.width >= WIDE_SCREEN {
            let [table, details] = panels_side_by_side(area, area.width * 7 / 10);
            draw_details(frame, details, "Details", &self.details());
            area = table;
        }
        let title = match &self.services[..] {
            [only] => format!("Secrets of {}", only.definition.arn),
            several => format!("Secrets of {}", count(several.len(), "service")),
        };
        let inside = panel(frame, area, &self.filter.append_to_title(&title));

        let available = usize::from(inside.width) - DECORATION_WIDTH;
        let longest_variable = self.rows.iter().map(|row| row.label.len()).max();
        let variable_width = longest_variable.unwrap_or(0).clamp(8, available * 3 / 10);
        let secret_width = (available - variable_width) / 2;
        let change_width = available - variable_width - secret_width;
        let first_columns = |variable: &str, secret: &str| {
            format!("{} {} ", fit(variable, variable_width), fit(secret, secret_width))
        };
        let heading = format!("  {}CHANGES TO", first_columns("VARIABLE", "SECRET"));

        // The cursor is moved out of `self`, because rendering a row borrows all of `self`.
        let mut cursor = std::mem::take(&mut self.cursor);
        cursor.draw(frame, inside, &heading, self.visible.len(), |row| {
            let index = self.visible[row];
            let Row { usage, label, .. } = &self.rows[index];
            let marker = if self.selected.contains(&index) { "● " } else { "  " };
            let secret = usage.reference.name().map_or(usage.text.as_str(), SecretName::as_str);
            let (change, change_style) = self.describe_change(usage);
            vec![
                Span::styled(marker, ACCENT),
                Span::raw(first_columns(label, secret)),
                Span::styled(fit(&change, change_width), change_style),
            ]
        });
        self.cursor = cursor;
    }
}
