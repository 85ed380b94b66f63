//! The Markdown and CSV that `changeover report --since` prints, with one row for each secret.

use super::csv;
use super::markdown::Markdown;
use crate::domain::SecretName;
use crate::domain::text::list_all;
use crate::view::{ChangeEntry, ChangeLog};

/// Returns the change log as lines of Markdown.
pub fn markdown(log: &ChangeLog) -> Vec<String> {
    let mut page = Markdown::default();
    page.heading(1, &format!("Secrets changed since {:.0}", log.since));
    if let Some(warning) = incomplete_warning(log) {
        page.paragraph(&warning);
    }
    if log.entries.is_empty() {
        page.paragraph("No rotation in this state store has changed a secret since then.");
        return page.into_lines();
    }
    let rows = log.entries.iter().map(|entry| {
        let header = &entry.rotation.header;
        let mut names: Vec<_> = entry.old.iter().chain(&entry.new).map(|it| it.as_str()).collect();
        names.dedup();
        [
            format!("{:.0}", entry.at),
            names.join(" to "),
            entry.describe_change(),
            old_secret(entry),
            header.by.to_string(),
            entry.notes(),
            format!("{} ({}), account {}", header.id, entry.state.as_str(), header.account),
        ]
    });
    page.table(["When", "Secret", "Change", "Old secret", "By", "Note", "Rotation"], rows);
    page.into_lines()
}

/// Returns the change log as lines of CSV.
pub fn csv(log: &ChangeLog) -> Vec<String> {
    let name = |name: Option<&SecretName>| name.map(ToString::to_string).unwrap_or_default();
    let rows = log.entries.iter().map(|entry| {
        let header = &entry.rotation.header;
        [
            format!("{:.0}", entry.at),
            name(entry.old),
            name(entry.new),
            entry.kind.as_str().into(),
            entry.is_deployed().to_string(),
            entry.is_undone.to_string(),
            old_secret(entry),
            entry.old_secret.map(|old| old.is_gone().to_string()).unwrap_or_default(),
            header.by.to_string(),
            header.by.arn.clone().unwrap_or_default(),
            entry.notes(),
            entry.workloads().join(", "),
            header.id.clone(),
            entry.state.as_str().into(),
            header.account.id.clone(),
            header.account.region.clone(),
        ]
    });
    let columns = [
        "changed_at",
        "old_name",
        "new_name",
        "change",
        "deployed",
        "rolled_back",
        "old_secret",
        "old_secret_gone",
        "by",
        "identity",
        "note",
        "workloads",
        "rotation",
        "state",
        "account",
        "region",
    ];
    csv::table(columns, rows)
}

/// Returns the warning that some journals could not be read, if that is so.
pub fn incomplete_warning(log: &ChangeLog) -> Option<String> {
    if log.unreadable.is_empty() {
        return None;
    }
    let ids = list_all(&log.unreadable);
    Some(format!("This report is incomplete. These journals cannot be read: {ids}."))
}

fn old_secret(entry: &ChangeEntry) -> String {
    entry.old_secret.map(|old| old.as_str().into()).unwrap_or_default()
}
