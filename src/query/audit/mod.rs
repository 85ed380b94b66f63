//! What is wrong in a cluster or a region, each with the command that mends it. It reads no value
//! and changes nothing.

mod journals;
mod unused_secrets;
mod workloads;

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::context::{Context, SecretLookup};
use crate::domain::{Coverage, Inventory, Mentions, Problem, Reader};
use crate::store::JournalSummary;

#[derive(Clone, Debug, Default)]
pub struct AuditScope {
    pub cluster: Option<String>,
    /// Parameters under these that nothing is seen to read are findings.
    pub paths: Vec<String>,
    pub regions: BTreeSet<String>,
}

pub struct Audit {
    /// Those that need action come first.
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
}

impl Audit {
    pub fn needs_action(&self) -> bool {
        self.findings.iter().any(|finding| finding.needs_action)
    }
}

pub struct Finding {
    /// One stable word, for programs.
    pub kind: &'static str,
    /// Otherwise it is advice.
    pub needs_action: bool,
    pub subject: String,
    pub detail: String,
    pub mend: FixCommand,
}

/// A command's arguments.
pub enum FixCommand {
    Changeover(Vec<String>),
    Aws(Vec<String>),
}

impl FixCommand {
    fn changeover(words: &[&str]) -> Self {
        Self::Changeover(words.iter().map(|&word| word.into()).collect())
    }

    fn aws(words: &[&str]) -> Self {
        Self::Aws(words.iter().map(|&word| word.into()).collect())
    }
}

struct Auditor<'a> {
    context: &'a Context,
    scope: &'a AuditScope,
    census: Inventory,
    entries: Vec<JournalSummary>,
    /// Of the parameters that are named in scope.
    found: SecretLookup,
}

impl Auditor<'_> {
    fn covers(&self, cluster: Option<&str>) -> bool {
        self.scope.cluster.as_deref().is_none_or(|wanted| Some(wanted) == cluster)
    }

    fn launchers(&self) -> impl Iterator<Item = &(Reader, Arc<Mentions>)> {
        let all = self.census.launchers.iter();
        all.filter(|(reader, _)| reader.region.is_none() && self.covers(reader.launcher.cluster()))
    }
}

impl Context {
    pub async fn audit(&self, scope: &AuditScope) -> Result<Audit, Problem> {
        if let Some(cluster) = &scope.cluster {
            self.services(cluster).await?;
        }
        let (census, entries) = (self.census(&scope.regions, &[]).await?, self.store.list().await?);
        let mut auditor =
            Auditor { context: self, scope, census, entries, found: SecretLookup::default() };
        let named = auditor.launchers().flat_map(|(_, mentions)| &mentions.parameters);
        auditor.found = self
            .look_up_named(named.map(|it| (it.name.clone(), it.alias.clone())).collect())
            .await?;

        let mut findings = auditor.drift();
        findings.extend(auditor.missing());
        findings.extend(auditor.rotations());
        findings.extend(auditor.stale());
        findings.extend(auditor.strays().await?);
        findings.extend(auditor.plain_text());
        findings.sort_by_key(|finding| !finding.needs_action);
        Ok(Audit { findings, coverage: auditor.census.coverage() })
    }
}
