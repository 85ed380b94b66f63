//! JSON documents. Programs depend on these: add fields, never change or remove one.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::domain::verdict::{ChecklistItem, Verdict};
use crate::domain::{
    Account, Coverage, PreflightCheck, Problem, Reader, ReaderSearch, SearchGap, SecretName,
    SecretReaders, UNSEEN,
};
use crate::exec::LiveState;
use crate::plan::Proposal;
use crate::query::{Audit, Finding, Inspection, Variable};
use crate::store::JournalSummary;
use crate::view::{CommandBuilder, StatusSummary, Surface, describe_fix};

pub fn problem(problem: &Problem) -> Value {
    json!({"summary": problem.summary, "cause": problem.cause, "next": describe_fix(problem, Surface::Cli), "remedies": problem.remedies})
}

fn names<'a>(names: impl IntoIterator<Item = &'a SecretName>) -> Value {
    names.into_iter().map(SecretName::as_str).collect()
}

pub fn checklist(items: &[ChecklistItem]) -> Value {
    items
        .iter()
        .map(|item| json!({"topic": item.topic, "result": item.mark.word(), "detail": item.detail}))
        .collect()
}

fn preflight(checks: &[PreflightCheck]) -> Value {
    let check = |check: &PreflightCheck| json!({"name": check.name, "result": check.mark.word(), "detail": check.detail, "fix": crate::view::describe_check_fix(check, Surface::Cli), "overridden": check.overridden});
    checks.iter().map(check).collect()
}

fn reader(Reader { launcher, revision, floating, region, .. }: &Reader) -> Value {
    json!({
        "kind": launcher.kind(), "name": launcher.name(), "revision": revision,
        "follows_family": floating, "region": region,
    })
}

fn readers(readers: &BTreeSet<Reader>) -> Value {
    readers.iter().map(reader).collect()
}

fn coverage(Coverage { regions, counts, gaps, unrecognized }: &Coverage) -> Value {
    let gap = |gap: &SearchGap| json!({"place": gap.place, "region": gap.region, "why": gap.why});
    let unrecognized = unrecognized
        .iter()
        .map(|it| json!({"reader": reader(&it.reader), "variable": it.variable}));
    json!({
        "regions": regions, "searched": counts, "not_checked": Vec::from_iter(gaps.iter().map(gap)),
        "not_searched": UNSEEN, "unrecognized": Vec::from_iter(unrecognized),
    })
}

pub fn evidence(evidence: &ReaderSearch) -> Value {
    let parameter = |found: &SecretReaders| json!({"name": found.name.as_str(), "readers": readers(&found.readers), "hints": readers(&found.hints)});
    let parameters = Vec::from_iter(evidence.parameters.iter().map(parameter));
    json!({"parameters": parameters, "coverage": coverage(&evidence.coverage)})
}

pub fn inspection(inspection: &Inspection) -> Value {
    let variable =
        |variable @ Variable { usage, listing, stale_tasks, others, hidden }: &Variable| {
            let (listing, others) = (listing.as_ref(), others.as_ref());
            json!({
                       "variable": usage.variable,
                       "reference": usage.text,
                       "parameter": usage.reference.name().map(SecretName::as_str),
                       "missing": variable.is_missing(),
            "denied": hidden,
            "obstacle": listing.and_then(|it| it.metadata.obstacle.as_ref()),
                       "version": listing.map(|it| it.edition.version),
                       "changed_at": listing.map(|it| it.edition.written_at),
                       "type": listing.map(|it| &it.metadata.kind),
                       "tier": listing.map(|it| it.metadata.tier),
                       "key": listing.map(|it| &it.metadata.key),
                       "stale_tasks": stale_tasks,
                       "other_readers": others.map(|found| readers(&found.readers)),
                       "hints": others.map(|found| readers(&found.hints)),
                   })
        };
    json!({
        "cluster": inspection.service.cluster,
        "service": inspection.service.name,
        "revision": inspection.revision,
        "variables": Vec::from_iter(inspection.variables.iter().map(variable)),
        "coverage": inspection.coverage.as_ref().ok().map(coverage),
        "problem": inspection.coverage.as_ref().err().map(problem),
    })
}

pub fn audit(audit: &Audit, account: &Account, commands: &CommandBuilder) -> Value {
    let finding = |Finding { kind, needs_action, subject, detail, mend }: &Finding| {
        json!({
            "kind": kind, "needs_action": needs_action, "subject": subject, "detail": detail,
            "command": commands.mend(mend, account),
        })
    };
    json!({
        "account": account.id,
        "region": account.region,
        "findings": Vec::from_iter(audit.findings.iter().map(finding)),
        "coverage": coverage(&audit.coverage),
    })
}

pub fn proposal(proposal: &Proposal, account: &Account) -> Value {
    let scope = &proposal.scope;
    let (retained, deleted): (Vec<_>, Vec<_>) =
        scope.retire.iter().partition(|name| proposal.plan.cleanup.retains(name));
    let services = scope.targets.iter().map(|target| {
        json!({"cluster": target.service.cluster, "service": target.service.name, "revision": target.revision, "wave": target.wave + 1})
    });
    let changes = scope.changes.iter().map(|change| {
        let value = proposal.values.get(&change.label());
        json!({
            "old": change.old.as_ref().map(SecretName::as_str), "new": change.new.as_str(), "value": change.origin,
            "variable": change.variable, "container": change.container, "key": change.key,
            "json_keys": Vec::from_iter(change.fields.iter().chain([change]).flat_map(|it| &it.field)),
            "length": value.map(|it| it.length()), "lines": value.map(|it| it.expose().lines().count()),
        })
    });
    let rewires = scope.rewires.iter().map(|it| {
        let [old, new] = [&it.old, &it.to].map(|name| name.as_ref().map(SecretName::as_str));
        json!({"variable": it.variable, "container": it.container, "old": old, "new": new})
    });
    let triggers = scope
        .triggers
        .iter()
        .map(|it| json!({"kind": it.id.kind(), "name": it.id.name(), "revision": it.revision}));
    let commands = proposal
        .plan
        .commands()
        .into_iter()
        .map(|it| json!({"when": it.when, "command": it.command}));
    json!({
        "references": Vec::from_iter(rewires),
        "triggers": Vec::from_iter(triggers),
        "commands": Vec::from_iter(commands),
        "in_effect": proposal.in_effect,
        "account": account.id,
        "region": account.region,
        "services": Vec::from_iter(services), "changes": Vec::from_iter(changes), "delete": names(deleted),
        "warnings": proposal.warnings, "retain": names(retained),
        "preflight": preflight(&proposal.checks),
        "other_readers": evidence(&proposal.other_readers),
        "refusals": Vec::from_iter(proposal.blockers().iter().map(problem)),
    })
}

pub fn briefing(briefing: &StatusSummary, commands: &CommandBuilder) -> Value {
    let (rotation, footprint) = (briefing.rotation, briefing.footprint());
    let services = rotation.targets().iter().map(|target| {
        let verdict = rotation.verdict(&target.service);
        let proof = verdict.and_then(|verdict| match verdict {
            Verdict::Healthy { evidence } => Some(checklist(evidence)),
            _ => None,
        });
        json!({
            "cluster": target.service.cluster, "service": target.service.name, "old_revision": target.revision,
            "new_revision": rotation.launch(&target.service).map(|launch| &launch.revision),
            "verdict": verdict.map(Verdict::word), "evidence": proof,
            "current_revision": briefing.aws.and_then(|aws| aws.services.get(&target.service)).map(|(revision, _)| revision),
        })
    });
    let next = briefing.next(commands).into_iter().map(
        |it| json!({"action": it.action.word(), "purpose": it.purpose, "command": it.command}),
    );
    json!({
        "id": rotation.id(), "state": briefing.state.word(), "step": rotation.step().word(),
        "direction": if rotation.is_going_back() { "back" } else { "forward" },
        "account": rotation.header.account.id, "region": rotation.header.account.region,
        "started_at": rotation.header.started_at, "changed_at": rotation.changed_at(), "by": rotation.driver().to_string(),
        "identity": rotation.driver().arn, "exported": rotation.is_exported(),
        "note": rotation.note().map(|(by, text)| json!({"by": by.to_string(), "text": text})),
        "live": briefing.live(), "safety": briefing.safety(), "checked_at": briefing.aws.map(|aws| aws.checked_at),
        "services": Vec::from_iter(services),
        "created": names(footprint.created), "deleted": names(footprint.deleted), "kept": names(footprint.old_left),
        "retained": names(footprint.retained),
        "registered": footprint.revisions, "trash": names(footprint.trash),
        "preflight": preflight(&rotation.header.preflight),
        "readers": rotation.evidence().map(evidence),
        "problem": briefing.problem().map(problem), "next": Vec::from_iter(next),
    })
}

pub fn entry(
    entry: &JournalSummary,
    aws: Option<&LiveState>,
    commands: &CommandBuilder,
    now: Timestamp,
) -> Value {
    let mut document = match &entry.rotation {
        Ok(rotation) => {
            briefing(&StatusSummary::of(rotation, entry.holder.is_some()).checked(aws), commands)
        }
        Err(unreadable) => json!({"id": entry.id, "error": problem(unreadable)}),
    };
    document["trash_overdue"] = entry.rotation.iter().any(|it| it.has_overdue_trash(now)).into();
    document["held_by"] = json!(entry.holder.as_ref().map(ToString::to_string));
    document
}
