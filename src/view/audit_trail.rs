//! A whole journal, sorted for someone who has to answer for it.

use jiff::Timestamp;

use super::readers::{describe_coverage, describe_readership};
use super::{Line, narrate};
use crate::domain::text::{all_of, span};
use crate::domain::verdict::Verdict;
use crate::domain::{Cleanup, CodeDeployWait, Operator, ReaderSearch, ServiceRef, WatchRules};
use crate::machine::{Consent, Event, Goal, Header, Outcome, Record, Resource, Rotation};

pub struct AuditEntry {
    pub at: Timestamp,
    pub by: Operator,
    pub what: String,
}

pub struct VerdictEntry {
    pub at: Timestamp,
    pub service: ServiceRef,
    /// On its way back.
    pub returning: bool,
    pub verdict: Verdict,
}

#[derive(Default)]
pub struct AuditTrail {
    pub decisions: Vec<AuditEntry>,
    /// Each time that someone set a safeguard aside or changed one.
    pub overrides: Vec<AuditEntry>,
    pub verdicts: Vec<VerdictEntry>,
    /// What the gate found before each deletion, a rollback's too.
    pub searches: Vec<(Timestamp, ReaderSearch)>,
    pub timeline: Vec<(Timestamp, Line)>,
}

impl AuditTrail {
    pub fn of(header: &Header, records: &[Record]) -> Self {
        let (mut dossier, mut rotation) = (Self::default(), Rotation::new(header.clone()));
        let begun = |what| AuditEntry { at: header.started_at, by: header.by.clone(), what };
        let note = header.plan.note.iter().map(|text| format!(": {text}"));
        dossier.decisions.push(begun(format!("Started the rotation{}", String::from_iter(note))));
        dossier.overrides.extend(waived(header).into_iter().map(begun));
        // What a decision changes is journaled just before the record that says whose it was.
        let mut unsigned = Vec::new();
        for record @ Record { at, event, .. } in records {
            let (watch, cleanup) = (rotation.watch_rules().clone(), rotation.cleanup().clone());
            if rotation.apply(record).is_err() {
                break;
            }
            let deed = |by: &Operator, what| AuditEntry { at: *at, by: by.clone(), what };
            let decided = match event {
                Event::Aimed { goal, by, consent, .. } => {
                    let risks = unsigned.drain(..).chain(accepted(*goal, consent));
                    dossier.overrides.extend(risks.map(|what| deed(by, what)));
                    Some((by, aim(*goal)))
                }
                Event::Abandoned { by } => Some((by, "Abandoned it".into())),
                Event::Noted { by, text } => Some((by, format!("Noted: {text}"))),
                Event::Purging { by } => Some((by, "Asked to empty the trash".into())),
                Event::Exported { by } => Some((by, "Exported it".into())),
                Event::Imported { by } => Some((by, "Imported it".into())),
                _ => None,
            };
            dossier.decisions.extend(decided.map(|(by, what)| deed(by, what)));
            match event {
                Event::Retuned { watch: now } => unsigned.push(format!(
                    "Changed the watch from ({}) to ({})",
                    rules(&watch),
                    rules(now)
                )),
                Event::Reconsidered { cleanup: now } => unsigned.push(format!(
                    "Changed the cleanup from ({}) to ({})",
                    fates(&cleanup),
                    fates(now)
                )),
                Event::Searched { evidence } => {
                    let gaps = all_of(&evidence.coverage.gaps);
                    let accepted = !rotation.cleanup().strict
                        && evidence
                            .coverage
                            .gaps
                            .iter()
                            .all(|it| rotation.consent().unchecked.contains(&it.place));
                    let what = (accepted && !gaps.is_empty())
                        .then(|| format!("Went on without checking {gaps}"));
                    dossier.overrides.extend(what.map(|what| deed(rotation.driver(), what)));
                    dossier.searches.push((*at, evidence.clone()));
                }
                Event::Finished { key, outcome } => match (&key.slot.resource, outcome) {
                    (Resource::Service(it), Outcome::Deployed(launch)) if launch.adopted => {
                        unsigned.push(format!(
                            "Adopted someone else's deployment of {} to {it}",
                            launch.revision
                        ));
                    }
                    (
                        resource @ (Resource::Service(it) | Resource::Return(it)),
                        Outcome::Judged(verdict),
                    ) => {
                        let returning = matches!(resource, Resource::Return(_));
                        dossier.verdicts.push(VerdictEntry {
                            at: *at,
                            service: it.clone(),
                            returning,
                            verdict: verdict.clone(),
                        });
                    }
                    _ => {}
                },
                _ => {}
            }
            dossier.timeline.extend(narrate(&rotation, event).map(|line| (*at, line)));
        }
        dossier
    }

    /// For each parameter what was found, and then how far the search went.
    pub fn describe_search(evidence: &ReaderSearch) -> Vec<String> {
        let found = evidence.parameters.iter().map(|it| {
            let none = it.readers.is_empty().then(|| "No reader.".to_owned());
            let lines =
                none.into_iter().chain(describe_readership(it).into_iter().map(|line| line.text));
            format!("{}: {}", it.name, Vec::from_iter(lines).join(" "))
        });
        found
            .chain(describe_coverage(&evidence.coverage).into_iter().map(|line| line.text))
            .collect()
    }
}

fn aim(goal: Goal) -> String {
    match goal {
        Goal::Forward { through, .. } => format!("Approved everything up to {through}"),
        Goal::Back { to, after_failure: true } => {
            format!("Rolled back to just before {to}, after a failure")
        }
        Goal::Back { to, .. } => format!("Rolled back to just before {to}"),
    }
}

fn those(options: impl IntoIterator<Item = (bool, String)>) -> Vec<String> {
    options.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

fn waived(Header { plan, preflight, .. }: &Header) -> Vec<String> {
    let checks = preflight.iter().map(|it| {
        (it.overridden, format!("Overrode the failed check {}: {}", it.name.word(), it.detail))
    });
    those(checks.chain([
        (plan.emergency, "Declared an emergency".into()),
        (plan.in_place, "Wrote the values in place, giving up make-before-break".into()),
        (plan.cleanup.trash.is_none(), "Kept no trash".into()),
    ]))
}

fn accepted(goal: Goal, consent: &Consent) -> Vec<String> {
    let Consent {
        stale,
        irreversible,
        commands,
        rerun,
        unchecked: _,
        proceed,
        carry,
        discard,
        rebase,
        rebase_of: _,
    } = consent;
    those([
        (
            matches!(goal, Goal::Forward { unproven: true, .. }),
            "Allowed a deletion that no task had proved".into(),
        ),
        (*stale, "Allowed a rollback although a value may be stale or in use".into()),
        (*irreversible, "Allowed a rollback past hooks that have no undo".into()),
        (
            proceed.contains(&CodeDeployWait::Reroute),
            "Let CodeDeploy move the traffic without waiting".into(),
        ),
        (
            proceed.contains(&CodeDeployWait::Termination),
            "Let CodeDeploy end the replaced task set without waiting".into(),
        ),
        (*rebase, "Allowed a rollback on top of someone else's deployment".into()),
        (*commands, "Approved the commands that someone else wrote".into()),
        (*rerun == Some(true), "Had a hook that was cut off run again".into()),
        (*rerun == Some(false), "Took a hook that was cut off as done".into()),
        (!carry.is_empty(), format!("Had any newer value of {} carried over", all_of(carry))),
        (!discard.is_empty(), format!("Gave up any newer value of {}", all_of(discard))),
    ])
}

fn rules(WatchRules { timeout, soak, checks, check_timeout, dir: _ }: &WatchRules) -> String {
    let timeout = timeout.map(|it| format!("timeout {}", span(it.unsigned_abs())));
    let checks = checks
        .iter()
        .map(|it| format!("check within {}: {it}", span(check_timeout.unsigned_abs())));
    Vec::from_iter(
        [format!("soak {}", span(soak.unsigned_abs()))].into_iter().chain(timeout).chain(checks),
    )
    .join("; ")
}

fn fates(Cleanup { trash, keep, retain_all, retain, strict, regions }: &Cleanup) -> String {
    let parts = those([
        (true, if *retain_all { "retain all" } else { "delete" }.into()),
        (!retain.is_empty(), format!("retain {}", all_of(retain))),
        (
            true,
            trash.as_ref().map_or("no trash".into(), |it| {
                format!("trash in {it} for {}", span(keep.unsigned_abs()))
            }),
        ),
        (*strict, "strict".into()),
        (!regions.is_empty(), format!("search {} too", all_of(regions))),
    ]);
    parts.join("; ")
}
