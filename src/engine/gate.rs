//! The gate of every deletion: what has a reader is held, and the rest goes through.

use std::collections::BTreeMap;
use std::fmt;

use super::run::{Acted, Halt, Run};
use super::search::with_shares;
use crate::domain::text::{all_of, count, list};
use crate::domain::{
    Census, Change, Coverage, Evidence, Kind, Launcher, Problem, Reader, SecretName,
};
use crate::machine::Event;

const NOT_DELETED: &str = "nothing is deleted";

/// Why a parameter is not deleted.
pub enum Hold {
    Read(Vec<Reader>),
    /// These appeared as it was deleted. It has been brought back, or else could not be.
    Recalled(Vec<Reader>),
    Stranded(Vec<Reader>),
    Edited,
    /// Its successor has changed too, so neither is plainly the newer.
    BothEdited,
    JustChanged,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(readers) => write!(f, "still named by {}", list(readers)),
            Self::Recalled(readers) => {
                write!(f, "deleted and brought back, since {} names it now", list(readers))
            }
            Self::Stranded(readers) => {
                write!(f, "DELETED with no copy kept, and {} names it now", list(readers))
            }
            Self::Edited => {
                f.write_str("its value has changed, and nothing else has the newer one")
            }
            Self::BothEdited => f.write_str("its value has changed, and so has its successor's"),
            Self::JustChanged => {
                f.write_str("it, or the other copy of its value, has just changed")
            }
        }
    }
}

pub struct Gate {
    names: Vec<SecretName>,
    holds: BTreeMap<SecretName, Hold>,
    /// Nothing is meant to read the trash, so a gap in the search does not hold it.
    for_trash: bool,
    evidence: Option<Evidence>,
}

impl Gate {
    pub fn new(names: Vec<SecretName>) -> Self {
        Self { names, holds: BTreeMap::new(), for_trash: false, evidence: None }
    }

    pub fn for_trash(names: Vec<SecretName>) -> Self {
        Self { for_trash: true, ..Self::new(names) }
    }

    /// The first reason stands, unless the parameter has been deleted since.
    pub fn hold(&mut self, name: &SecretName, why: Hold) {
        if !self.holds(name) || matches!(why, Hold::Recalled(_) | Hold::Stranded(_)) {
            self.holds.insert(name.clone(), why);
        }
    }

    pub fn holds(&self, name: &SecretName) -> bool {
        self.holds.contains_key(name)
    }

    /// `otherwise` is how to end the rotation without what is held.
    pub fn into_result(self, otherwise: &str) -> Result<(), Problem> {
        if self.holds.is_empty() {
            return Ok(());
        }
        let reasons: Vec<_> =
            self.holds.iter().map(|(name, why)| format!("{name}: {why}")).collect();
        let any = |wanted: fn(&Hold) -> bool| self.holds.values().any(wanted);
        let is_stranded = any(|it| matches!(it, Hold::Stranded(_)));
        let fixes = [
            (is_stranded, "Create what is gone by hand, or move its reader, at once. Then go on."),
            (
                any(|it| matches!(it, Hold::Read(_) | Hold::Recalled(_))),
                "Move each reader to the other name, then go on.",
            ),
            (
                any(|it| matches!(it, Hold::Edited)),
                "Pass --newer-value carry to copy it to the new name, or --newer-value trash to give it up.",
            ),
            (
                any(|it| matches!(it, Hold::BothEdited)),
                "Put the right value in the new name yourself, then pass --newer-value trash.",
            ),
            (!is_stranded, otherwise),
        ];
        let fixes = fixes.into_iter().filter_map(|(applies, fix)| applies.then_some(fix));
        let summary = match is_stranded {
            true => "a parameter that was deleted has a reader".into(),
            false => format!("{} held, not deleted", count(self.holds.len(), "parameter")),
        };
        Err(Kind::Refused
            .problem(summary)
            .because(reasons.join("\n"))
            .next(Vec::from_iter(fixes).join("\n")))
    }
}

impl Run {
    /// An ECS search that fails holds everything. `otherwise` says what that means here.
    pub(super) async fn census(&self, otherwise: &str) -> Result<Census, Problem> {
        let own = self.rotation.header.scope.services();
        let census = self.context.census(&self.rotation.cleanup().regions, &own).await;
        census.map_err(|problem| match problem.kind {
            Kind::Unavailable | Kind::Unreachable => problem,
            _ => Kind::Refused
                .problem(format!("{otherwise}, because the search for readers failed"))
                .because(problem.in_brief())
                .next("All of ECS in the region must be readable. Mend that, then go on."),
        })
    }

    pub(super) async fn evidence(&self, names: &[SecretName]) -> Result<Evidence, Problem> {
        if names.is_empty() {
            return Ok(Evidence::default());
        }
        self.doing(format!("Looking for readers of {}", count(names.len(), "parameter")));
        // Side by side, so that neither is older than it must be by the time of the deletion.
        let (census, shares) = futures::join!(self.census(NOT_DELETED), self.context.shares(names));
        let mut evidence = with_shares(census?.evidence(names), shares)?;
        // We gave a new secret the old one's policy ourselves, and that must not hold its removal.
        for Change { old, new, .. } in &self.rotation.header.scope.changes {
            let found =
                evidence.parameters.iter_mut().find(|it| it.name == *new && !it.readers.is_empty());
            if let (Some(found), Some(old)) =
                (found, old.as_ref().filter(|old| *old != new && !old.is_in_ssm()))
            {
                let copied = self.context.aws.secrets.shares(old, self.context.account()).await?;
                found.readers.retain(
                    |it| !matches!(&it.launcher, Launcher::Share(with) if copied.contains(with)),
                );
            }
        }
        Ok(evidence.remembering(self.rotation.evidence()))
    }

    pub(super) async fn search(&mut self, gate: &mut Gate) -> Acted {
        let evidence = self.evidence(&gate.names).await?;
        self.weigh(evidence, gate).await
    }

    /// Holds what has a reader, and journals the evidence if it is news.
    pub(super) async fn weigh(&mut self, evidence: Evidence, gate: &mut Gate) -> Acted {
        for parameter in evidence.read() {
            gate.hold(&parameter.name, Hold::Read(parameter.readers.iter().cloned().collect()));
        }
        if gate.for_trash || gate.names.is_empty() {
            return Ok(());
        }
        if gate.evidence.as_ref() != Some(&evidence) {
            self.record(Event::Searched { evidence: evidence.clone() }).await?;
        }
        self.accept_gaps(&gate.evidence.insert(evidence).coverage, NOT_DELETED)
    }

    pub(super) fn accept_gaps(&self, coverage: &Coverage, otherwise: &str) -> Acted {
        let gaps = &coverage.gaps;
        let (strict, mut consent) =
            (self.rotation.cleanup().strict, self.rotation.consent().clone());
        let accepted = gaps.iter().all(|gap| consent.unchecked.contains(&gap.place));
        if coverage.unchecked().is_empty() || (accepted && !strict) {
            return Ok(());
        }
        let problem = Kind::Refused
            .problem(format!("{otherwise}, because the search for readers was not complete"))
            .because(format!("not checked: {}", all_of(coverage.unchecked())));
        if strict {
            return Err(problem
                .next("Grant what is missing and go on, or pass --no-strict.")
                .into());
        }
        consent.unchecked.extend(gaps.iter().map(|gap| gap.place));
        Err(Halt::Asks(
            problem.next("Go ahead only if none of those runs a task that needs it."),
            consent.into(),
        ))
    }
}
