//! Audits the secrets of a cluster or a region, and suggests a fix for each finding. It reads no
//! secret values and changes nothing.

mod finding;
mod journals;
mod old_values;
mod references;
mod unused_secrets;
mod workloads;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use self::finding::{Finding, FindingKind, FixCommand};
use super::secret_state::{SecretState, SecretStates, Selection};
use crate::context::Context;
use crate::domain::{Coverage, Inventory, Mentions, Problem, Reader, SecretMention};
use crate::readers::SearchRequest;
use crate::store::JournalSummary;

/// What an audit covers.
#[derive(Clone, Debug, Default)]
pub struct AuditScope {
    /// The only cluster to audit, or `None` for the whole region.
    pub cluster: Option<String>,
    /// The paths under which every secret that has no reader is reported.
    pub paths: Vec<String>,
    /// Other regions to search for readers.
    pub regions: BTreeSet<String>,
    /// The age above which the value of a secret in use is reported.
    pub max_age: Option<Duration>,
}

/// The result of an audit.
pub struct Audit {
    /// The findings, with those that need action first.
    pub findings: Vec<Finding>,
    /// Which places were searched for readers, and which could not be.
    pub coverage: Coverage,
}

impl Audit {
    /// Returns whether any finding needs action.
    pub fn needs_action(&self) -> bool {
        self.findings.iter().any(|finding| finding.needs_action)
    }
}

/// The data from which an audit's findings are worked out.
struct Auditor<'a> {
    context: &'a Context,
    scope: &'a AuditScope,
    inventory: Inventory,
    journals: Vec<JournalSummary>,
    /// The state of everything that the workloads in scope reference.
    states: SecretStates,
}

impl Auditor<'_> {
    /// Returns whether the audit covers something in `cluster`. Something that is in no cluster is
    /// covered only by an audit of the whole region.
    fn covers_cluster(&self, cluster: Option<&str>) -> bool {
        self.scope.cluster.as_deref().is_none_or(|audited| Some(audited) == cluster)
    }

    /// Returns the workloads that the audit covers, each with the secrets that it references.
    fn workloads(&self) -> impl Iterator<Item = &(Reader, Arc<Mentions>)> {
        self.inventory.workloads.iter().filter(|(reader, _)| {
            reader.region.is_none() && self.covers_cluster(reader.kind.cluster())
        })
    }

    fn selection_of(&self, mention: &SecretMention) -> Selection {
        let address = mention.address(self.context.account());
        Selection { address, version: mention.version.clone() }
    }

    /// Returns the state of what `mention` references, if it is of a workload in scope.
    fn state_of(&self, mention: &SecretMention) -> Option<&SecretState> {
        self.states.get(&self.selection_of(mention))
    }

    /// Returns each reference of a workload in scope, with its state.
    fn states_of<'a>(
        &'a self,
        mentions: &'a Mentions,
    ) -> impl Iterator<Item = (&'a SecretMention, &'a SecretState)> {
        mentions.all().filter_map(|mention| Some((mention, self.state_of(mention)?)))
    }
}

impl Context {
    /// Audits the workloads, secrets and rotations in `scope`.
    pub async fn audit(&self, scope: &AuditScope) -> Result<Audit, Problem> {
        if let Some(cluster) = &scope.cluster {
            // This fails with a helpful message if the cluster does not exist.
            self.active_services(cluster).await?;
        }
        let mut auditor = Auditor {
            context: self,
            scope,
            inventory: self.take_inventory(&SearchRequest::in_regions(&scope.regions)).await?,
            journals: self.store.list().await?,
            states: SecretStates::new(),
        };
        let referenced = auditor
            .workloads()
            .flat_map(|(_, mentions)| mentions.all())
            .map(|mention| auditor.selection_of(mention))
            .collect();
        auditor.states = self.check_selections(referenced).await?;

        let mut findings = auditor.find_drift();
        findings.extend(auditor.find_missing_secrets());
        findings.extend(auditor.find_rotations_needing_attention());
        findings.extend(auditor.find_stale_tasks());
        findings.extend(auditor.find_old_values().await?);
        findings.extend(auditor.find_unchecked_secrets());
        findings.extend(auditor.find_unused_secrets().await?);
        findings.extend(auditor.find_plain_text_secrets());
        findings.sort_by_key(|finding| !finding.needs_action);
        Ok(Audit { findings, coverage: auditor.inventory.coverage() })
    }
}
