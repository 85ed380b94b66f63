//! Applies the operator's choice of readers to ignore to the result of a search.

use std::collections::BTreeSet;

use crate::domain::{Inventory, ReaderSearch};
use crate::exec::ReadContext;

/// Returns `search` with the readers that the operator has overruled set aside.
pub fn without_ignored(
    cx: &ReadContext,
    inventory: &Inventory,
    search: ReaderSearch,
) -> ReaderSearch {
    let Some(Choice { names, all_readers }) = Choice::that_applies(cx, inventory, &search) else {
        return search;
    };
    let is_unambiguous = |name: &&String| all_readers.readers_named(name).len() == 1;
    let names = names.iter().filter(is_unambiguous).cloned().collect();
    search.ignoring(&names, &cx.rotation.header.scope.workloads())
}

/// Says which of the operator's names overrule nothing, if `search` still has a reader.
pub(super) fn report_ineffective_names(
    cx: &ReadContext,
    inventory: &Inventory,
    search: &ReaderSearch,
) {
    if search.secrets_in_use().next().is_some()
        && let Some(Choice { names, all_readers }) = Choice::that_applies(cx, inventory, search)
    {
        for reason in names.iter().filter_map(|name| all_readers.why_not_ignored(name)) {
            cx.notice(reason);
        }
    }
}

/// The names that the operator gave, and the readers that they could mean.
struct Choice<'a> {
    names: &'a BTreeSet<String>,
    /// The readers of all the secrets that the names were given for. One search may be for only a
    /// few of those, and a name must not seem unambiguous because of that.
    all_readers: ReaderSearch,
}

impl<'a> Choice<'a> {
    fn that_applies(
        cx: &'a ReadContext,
        inventory: &Inventory,
        search: &ReaderSearch,
    ) -> Option<Self> {
        let (header, cleanup) = (&cx.rotation.header, cx.rotation.cleanup());
        let is_for_new_secrets =
            !header.plan.in_place && cx.new_names().any(|new| search.for_secret(new).is_some());
        let (names, secrets) = if is_for_new_secrets || cx.rotation.has_rollback_goal() {
            (&cleanup.ignored_in_rollback, cx.new_names().collect())
        } else {
            (&cleanup.ignored_readers, Vec::from_iter(&header.scope.to_clean_up))
        };
        if names.is_empty() {
            return None;
        }
        let others = secrets.into_iter().filter(|name| search.for_secret(name).is_none());
        let mut all_readers = inventory.find_readers(others);
        all_readers.secrets.extend(search.secrets.iter().cloned());
        all_readers.secrets.sort_by(|a, b| a.name.cmp(&b.name));
        Some(Self { names, all_readers })
    }
}
