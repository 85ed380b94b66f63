//! Audit findings about secrets in use whose values are older than the team allows.

use std::collections::BTreeMap;

use super::{Auditor, Finding, FindingKind, FixCommand};
use crate::domain::Problem;
use crate::domain::text::{duration_between, format_days};

impl Auditor<'_> {
    /// Finds the secrets in use whose values are older than the scope's `max_age`.
    pub(super) async fn find_old_values(&self) -> Result<Vec<Finding>, Problem> {
        let Some(max_age) = self.scope.max_age else { return Ok(Vec::new()) };
        let mut listings = BTreeMap::new();
        for state in self.states.values() {
            if let Some(listing) = &state.listing
                && state.address.account == *self.context.account()
            {
                listings.insert(&state.address.name, listing);
            }
        }
        let versions = listings.iter().map(|(&name, listing)| (name.clone(), listing.version));
        let times = self.context.value_times(versions.collect(), &self.journals).await?;

        let now = self.context.clock.now();
        let mut findings = Vec::new();
        for (name, changed_at) in times {
            let subject = name.to_string();
            let Some(changed_at) = changed_at else {
                findings.push(Finding {
                    kind: FindingKind::NotChecked,
                    needs_action: false,
                    subject,
                    detail: "The age of its value is unknown, because you may not read its tags \
                             or list its versions."
                        .into(),
                    fix: FixCommand::PrintIamPolicy,
                });
                continue;
            };
            let age = duration_between(changed_at, now);
            if age <= max_age {
                continue;
            }
            let fix = match listings[&name].metadata.unsupported_reason {
                Some(_) => FixCommand::ListReaders { secrets: vec![subject.clone()] },
                None => FixCommand::Rotate { name },
            };
            let detail = format!(
                "Its value is {} old, and the limit is {}. It last changed on {}.",
                format_days(age),
                format_days(max_age),
                changed_at.strftime("%F"),
            );
            let kind = FindingKind::OldValue;
            findings.push(Finding { kind, needs_action: true, subject, detail, fix });
        }
        Ok(findings)
    }
}
