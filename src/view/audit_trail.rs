//! Sorts the contents of a journal into the sections of a report for an auditor.

use jiff::Timestamp;

use super::readers::{describe_coverage, describe_secret_readers};
use super::{Line, describe_event};
use crate::domain::text::{format_duration, list_all};
use crate::domain::verdict::Verdict;
use crate::domain::{
    Cleanup, CodeDeployWait, DEFAULT_READ_WINDOW, Operator, ReaderSearch, ServiceRef, WatchRules,
};
use crate::machine::{Consent, Event, Goal, Header, Outcome, Record, Resource, Rotation};

/// Something that an operator decided or allowed.
pub struct AuditEntry {
    pub at: Timestamp,
    /// The operator who acted.
    pub by: Operator,
    /// What the operator did, in one line.
    pub what: String,
}

/// The result of one watch of one service.
pub struct VerdictEntry {
    pub at: Timestamp,
    pub service: ServiceRef,
    /// Whether the watch was of a rollback.
    pub is_rollback: bool,
    pub verdict: Verdict,
}

/// Who did what in a rotation, and what evidence they had. Each list is oldest first.
#[derive(Default)]
pub struct AuditTrail {
    /// Each time that someone started, approved, rolled back or otherwise managed the rotation.
    pub decisions: Vec<AuditEntry>,
    /// Each time that someone bypassed or changed a safeguard.
    pub overrides: Vec<AuditEntry>,
    /// The result of each watch.
    pub verdicts: Vec<VerdictEntry>,
    /// The search for readers before each deletion, including the deletions of a rollback.
    pub searches: Vec<(Timestamp, ReaderSearch)>,
    /// A line for each event that is shown to operators.
    pub timeline: Vec<(Timestamp, Line)>,
}

impl AuditTrail {
    /// Builds the audit trail by replaying a journal. It stops at the first illegal record.
    pub fn from_journal(header: &Header, records: &[Record]) -> Self {
        let mut trail = Self::default();
        let start = match &header.plan.note {
            Some(note) => format!("Started the rotation: {note}"),
            None => "Started the rotation".into(),
        };
        trail.add_decision(header.started_at, &header.by, start);
        for what in describe_plan_overrides(header) {
            trail.add_override(header.started_at, &header.by, what);
        }

        let mut rotation = Rotation::new(header.clone());
        // Some overrides do not record an operator. Each is journaled just before a new goal,
        // which does, so they wait here until then.
        let mut unattributed = Vec::new();
        for record in records {
            let change = describe_unattributed_override(&rotation, &record.event);
            if rotation.apply(record).is_err() {
                break;
            }
            unattributed.extend(change);
            if let Event::GoalSet { goal, by, consent, .. } = &record.event {
                for what in unattributed.drain(..).chain(describe_accepted_risks(*goal, consent)) {
                    trail.add_override(record.at, by, what);
                }
            }
            trail.add_record(&rotation, record);
        }
        trail
    }

    /// Describes a search: a line for each secret, then what the search covered.
    pub fn describe_search(search: &ReaderSearch) -> Vec<String> {
        let mut lines = Vec::new();
        for found in &search.secrets {
            let mut sentences = Vec::new();
            if found.readers.is_empty() {
                sentences.push("No reader was found.".to_owned());
            }
            sentences.extend(describe_secret_readers(found).into_iter().map(|line| line.text));
            lines.push(format!("{}: {}", found.name, sentences.join(" ")));
        }
        lines.extend(describe_coverage(&search.coverage).into_iter().map(|line| line.text));
        lines
    }

    /// Adds a record, which must already have been applied to `rotation`.
    fn add_record(&mut self, rotation: &Rotation, record: &Record) {
        let at = record.at;
        match &record.event {
            Event::GoalSet { goal, by, .. } => self.add_decision(at, by, describe_goal(*goal)),
            Event::Abandoned { by } => self.add_decision(at, by, "Abandoned the rotation"),
            Event::NoteAdded { by, text } => {
                self.add_decision(at, by, format!("Added a note: {text}"))
            }
            Event::PurgeRequested { by } => self.add_decision(at, by, "Asked to empty the trash"),
            Event::Exported { by } => self.add_decision(at, by, "Exported the rotation"),
            Event::Imported { by } => self.add_decision(at, by, "Imported the rotation"),
            Event::ReadersAdded { by, readers, preflight } => {
                let workloads = list_all(readers.workloads());
                self.add_decision(at, by, format!("Added the readers {workloads}"));
                for check in preflight.iter().filter(|check| check.overridden) {
                    let what = format!("Overrode the \"{}\" check of {workloads}", check.name);
                    self.add_override(at, by, what);
                }
            }
            Event::ReadersSearched { evidence } => self.add_search(at, rotation, evidence),
            Event::EffectFinished { key, outcome: Outcome::Watched(verdict) } => {
                self.add_verdict(at, &key.id.resource, verdict);
            }
            Event::WatchRulesChanged { .. }
            | Event::CleanupChanged { .. }
            | Event::EffectStarted { .. }
            | Event::EffectFinished { .. }
            | Event::UndoStarted { .. }
            | Event::UndoFinished { .. }
            | Event::NotApplied { .. }
            | Event::Stopped(_) => {}
        }
        if let Some(line) = describe_event(rotation, &record.event) {
            self.timeline.push((at, line));
        }
    }

    fn add_decision(&mut self, at: Timestamp, by: &Operator, what: impl Into<String>) {
        self.decisions.push(AuditEntry { at, by: by.clone(), what: what.into() });
    }

    fn add_override(&mut self, at: Timestamp, by: &Operator, what: String) {
        self.overrides.push(AuditEntry { at, by: by.clone(), what });
    }

    fn add_search(&mut self, at: Timestamp, rotation: &Rotation, search: &ReaderSearch) {
        let gaps = &search.coverage.gaps;
        let gaps_were_accepted = !rotation.cleanup().strict
            && gaps.iter().all(|gap| rotation.consent().allow_unsearched.contains(&gap.area));
        if gaps_were_accepted && !gaps.is_empty() {
            let what = format!("Continued without checking {}", list_all(gaps));
            self.add_override(at, rotation.last_operator(), what);
        }
        let mut possible = search.possible_readers();
        possible.retain(|reader| rotation.consent().allows_possible_reader(reader));
        if !possible.is_empty() && !rotation.cleanup().strict {
            let what = format!("Continued despite the possible readers {}", list_all(possible));
            self.add_override(at, rotation.last_operator(), what);
        }
        for found in search.secrets.iter().filter(|found| !found.ignored.is_empty()) {
            let what = format!("Ignored that {} uses {}", list_all(&found.ignored), found.name);
            self.add_override(at, rotation.last_operator(), what);
        }
        self.searches.push((at, search.clone()));
    }

    fn add_verdict(&mut self, at: Timestamp, resource: &Resource, verdict: &Verdict) {
        if let Resource::Service(service) | Resource::RollbackWatch(service) = resource {
            self.verdicts.push(VerdictEntry {
                at,
                service: service.clone(),
                is_rollback: matches!(resource, Resource::RollbackWatch(_)),
                verdict: verdict.clone(),
            });
        }
    }
}

fn describe_goal(goal: Goal) -> String {
    match goal {
        Goal::Forward { through, .. } => format!("Approved everything up to {through}"),
        Goal::Rollback { to, after_failure } => {
            let reason = if after_failure { ", after a failure" } else { "" };
            format!("Requested a rollback of {to} and all later steps{reason}")
        }
    }
}

/// Describes an override whose event does not record an operator. `before` is the rotation before
/// the event is applied.
fn describe_unattributed_override(before: &Rotation, event: &Event) -> Option<String> {
    match event {
        Event::WatchRulesChanged { watch } => Some(format!(
            "Changed the watch settings from ({}) to ({})",
            describe_watch_rules(before.watch_rules()),
            describe_watch_rules(watch)
        )),
        Event::CleanupChanged { cleanup } => Some(format!(
            "Changed the deletion settings from ({}) to ({})",
            describe_cleanup(before.cleanup()),
            describe_cleanup(cleanup)
        )),
        Event::EffectFinished { key, outcome: Outcome::Deployed(deployment) }
            if deployment.adopted =>
        {
            let Resource::Service(service) = &key.id.resource else {
                return None;
            };
            let revision = &deployment.revision;
            Some(format!("Adopted someone else's deployment of {revision} to {service}"))
        }
        _ => None,
    }
}

/// Describes the safeguards that were bypassed when the rotation started.
fn describe_plan_overrides(header: &Header) -> Vec<String> {
    let mut overrides = Vec::new();
    for check in header.preflight.iter().filter(|check| check.overridden) {
        overrides.push(format!("Overrode the failed \"{}\" check: {}", check.name, check.detail));
    }
    if header.plan.emergency {
        overrides.push("Used emergency mode".into());
    }
    if header.plan.in_place {
        overrides.push("Overwrote the values in place instead of creating new secrets".into());
    }
    if header.plan.cleanup.trash.is_none() {
        overrides.push("Turned the trash off".into());
    }
    if header.plan.cleanup.read_window.is_zero() {
        overrides.push("Turned the search of CloudTrail off".into());
    }
    overrides
}

/// Describes the risks that an operator accepted when they set a goal.
fn describe_accepted_risks(goal: Goal, consent: &Consent) -> Vec<String> {
    // Every field is listed, so that a new one cannot be left out of the report by accident.
    let Consent {
        allow_outdated_values,
        allow_irreversible,
        approve_commands,
        rerun_interrupted_hook,
        allow_unsearched: _,
        allow_any_possible_reader: _,
        allow_possible_readers: _,
        continue_at,
        copy_newer_value,
        discard_newer_value,
        revoke_in_use,
        rebase,
        rebase_revisions: _,
    } = consent;
    let mut risks = Vec::new();
    if matches!(goal, Goal::Forward { allow_unverified: true, .. }) {
        risks.push("Allowed the deletion although no task had verified the new secrets".into());
    }
    if *allow_outdated_values {
        risks.push("Allowed a rollback although a value may be outdated or revoked".into());
    }
    if *allow_irreversible {
        risks.push("Allowed a rollback to skip hooks that have no undo command".into());
    }
    if continue_at.contains(&CodeDeployWait::Reroute) {
        risks.push("Allowed CodeDeploy to reroute the traffic without waiting".into());
    }
    if continue_at.contains(&CodeDeployWait::Termination) {
        risks.push("Allowed CodeDeploy to terminate the original task set without waiting".into());
    }
    if *revoke_in_use {
        risks.push("Allowed an old credential to be revoked although it may be in use".into());
    }
    if *rebase {
        risks.push("Allowed a rollback on top of someone else's deployment".into());
    }
    if *approve_commands {
        risks.push("Approved the commands that someone else wrote".into());
    }
    match rerun_interrupted_hook {
        Some(true) => risks.push("Chose to run an interrupted hook again".into()),
        Some(false) => risks.push("Marked an interrupted hook as done".into()),
        None => {}
    }
    if !copy_newer_value.is_empty() {
        risks.push(format!("Chose to copy any newer value of {}", list_all(copy_newer_value)));
    }
    if !discard_newer_value.is_empty() {
        risks
            .push(format!("Chose to discard any newer value of {}", list_all(discard_newer_value)));
    }
    risks
}

fn describe_watch_rules(rules: &WatchRules) -> String {
    let WatchRules { timeout, stability_period, checks, check_timeout, allow_exit_zero, dir: _ } =
        rules;
    let mut parts =
        vec![format!("stability period {}", format_duration(stability_period.unsigned_abs()))];
    if let Some(timeout) = timeout {
        parts.push(format!("timeout {}", format_duration(timeout.unsigned_abs())));
    }
    if *allow_exit_zero {
        parts.push("tasks may exit with code 0".into());
    }
    let check_timeout = format_duration(check_timeout.unsigned_abs());
    for command in checks {
        parts.push(format!("check command with a {check_timeout} timeout: {command}"));
    }
    parts.join("; ")
}

fn describe_cleanup(cleanup: &Cleanup) -> String {
    let Cleanup {
        trash,
        keep_trash_for,
        retain_all,
        retain,
        strict,
        regions,
        read_window,
        ignored_readers,
        ignored_in_rollback,
    } = cleanup;
    let default_action = if *retain_all { "retain all" } else { "delete" };
    let mut parts = vec![default_action.to_owned()];
    if !retain.is_empty() {
        parts.push(format!("retain {}", list_all(retain)));
    }
    parts.push(match trash {
        Some(prefix) => format!(
            "keep copies in {prefix} for {}",
            format_duration(keep_trash_for.unsigned_abs())
        ),
        None => "no trash".into(),
    });
    if *strict {
        parts.push("strict mode".into());
    }
    if !regions.is_empty() {
        parts.push(format!("also search {}", list_all(regions)));
    }
    if *read_window != DEFAULT_READ_WINDOW {
        parts.push(format!("read window {}", format_duration(read_window.unsigned_abs())));
    }
    if !ignored_readers.is_empty() {
        parts.push(format!("ignore the readers {}", list_all(ignored_readers)));
    }
    if !ignored_in_rollback.is_empty() {
        parts.push(format!("in a rollback, ignore the readers {}", list_all(ignored_in_rollback)));
    }
    parts.join("; ")
}
