//! `report`: a rotation for a ticket or an auditor, as Markdown or as JSON.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::json;
use super::markdown::Markdown;
use crate::domain::SecretName;
use crate::domain::verdict::Verdict;
use crate::view::{
    AuditEntry, AuditTrail, CommandBuilder, Handoff, MovedReference, StatusSummary, VerdictEntry,
};

fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}

pub fn markdown(
    briefing: &StatusSummary,
    dossier: &AuditTrail,
    commands: &CommandBuilder,
) -> Vec<String> {
    let (rotation, mut page) = (briefing.rotation, Markdown::default());
    let (header, hand_back) = (&rotation.header, Handoff::of(rotation));
    page.heading(
        1,
        &format!("Rotation {} of {}: {}", header.id, header.scope.subject(), briefing.state.word()),
    );
    let when = format!(
        "Account {}, from {} to {}.",
        header.account,
        time(header.started_at),
        time(rotation.changed_at())
    );
    let problem = briefing.problem().map(|it| format!("Problem: {}.", it.in_brief()));
    page.list(
        [when, format!("{}.", briefing.headline().text)]
            .into_iter()
            .chain(problem)
            .chain(briefing.live()),
    );
    if !briefing.state.is_finished() {
        page.paragraph(briefing.safety());
        page.code(
            "sh",
            briefing
                .next(commands)
                .into_iter()
                .flat_map(|it| [format!("# {}", it.purpose), it.command]),
        );
    }

    let deed = |AuditEntry { at, by, what }: &AuditEntry| {
        [time(*at), by.to_string(), by.arn.clone().unwrap_or_default(), what.clone()]
    };
    page.heading(2, "Who");
    page.table(["When", "Who", "AWS identity", "What"], dossier.decisions.iter().map(deed));
    page.heading(2, "Overrides");
    match &dossier.overrides[..] {
        [] => page.paragraph("None."),
        overrides => {
            page.table(["When", "Who", "AWS identity", "What"], overrides.iter().map(deed))
        }
    }

    page.heading(2, "What changed");
    page.code(
        "text",
        dossier.timeline.iter().map(|(at, line)| format!("{}  {}", time(*at), line.text)),
    );

    page.heading(2, "Evidence");
    if !header.preflight.is_empty() {
        page.heading(3, "Preflight");
        page.table(
            ["Check", "Result", "Detail"],
            header
                .preflight
                .iter()
                .map(|it| [it.name.word().into(), it.mark.word().into(), it.detail.clone()]),
        );
    }
    for VerdictEntry { at, service, returning, verdict } in &dossier.verdicts {
        let way = if *returning { " on its way back" } else { "" };
        page.heading(3, &format!("Verdict on {service}{way} at {}: {}", time(*at), verdict.word()));
        match verdict {
            Verdict::Healthy { evidence } => page.table(
                ["Looked at", "Result", "Detail"],
                evidence.iter().map(|it| {
                    [
                        it.topic.label_when(*returning).into(),
                        it.mark.word().into(),
                        it.detail.clone(),
                    ]
                }),
            ),
            Verdict::Unproven => page.paragraph("The service wanted no tasks."),
            Verdict::Failed { problem, .. } => page.paragraph(&problem.in_brief()),
        }
    }
    for (at, evidence) in &dossier.searches {
        page.heading(3, &format!("Search for readers at {}", time(*at)));
        page.list(AuditTrail::describe_search(evidence));
    }
    hand_back_section(&mut page, &hand_back, briefing);
    page.into_lines()
}

fn hand_back_section(page: &mut Markdown, hand_back: &Handoff, briefing: &StatusSummary) {
    page.heading(2, "Hand-back to infrastructure code");
    if !hand_back.is_due() {
        return page.paragraph(
            "Until every service is healthy on a new revision, the code needs no change.",
        );
    }
    page.paragraph("Until the code has these, its next run goes back to the old names.");
    let owners = &briefing.rotation.header.scope.owners;
    if !owners.is_empty() {
        page.list(
            owners.iter().map(|(what, owner)| format!("By its tags, {what} belongs to {owner}.")),
        );
    }
    let name = |name: Option<&SecretName>| name.map(ToString::to_string).unwrap_or_default();
    let row = |it: &MovedReference| {
        [
            it.variable.clone().unwrap_or("any".into()),
            name(it.old),
            name(it.new),
            it.value.into(),
            it.fate.into(),
        ]
    };
    page.table(
        ["Variable", "Old name", "New name", "Value", "The old one is"],
        hand_back.moved.iter().map(row),
    );
    page.table(
        ["Old revision", "New revision"],
        hand_back.revisions.iter().map(|(old, new)| [old.to_string(), new.to_string()]),
    );

    if !hand_back.triggers().is_empty() {
        page.list(hand_back.triggers().iter().map(|(id, revision)| {
            format!("In any of the tools below, point {id} at {revision} too.")
        }));
    }

    page.heading(3, "Terraform 1.7 or later");
    page.paragraph(
        "The addresses are made from the names: put your own in. Write a resource for each import, and point the service at \
         the new task definition. Importing a parameter copies its value into the state; a name in the task definition is enough. \
         Where the code sets a value that has changed, add it to ignore_changes.",
    );
    page.code("hcl", hand_back.terraform());
    page.heading(3, "Pulumi");
    page.paragraph("Put in the URNs that the stack lists, and the code that each import prints.");
    page.code("sh", hand_back.pulumi());
    page.heading(3, "CloudFormation and the CDK");
    page.paragraph("A stack cannot create a SecureString, so refer to one by name. The update then registers a revision of its own.");
    page.list(hand_back.cloudformation());
}

pub fn document(
    briefing: &StatusSummary,
    dossier: &AuditTrail,
    commands: &CommandBuilder,
) -> Value {
    let (mut document, hand_back) =
        (json::briefing(briefing, commands), Handoff::of(briefing.rotation));
    let deed = |AuditEntry { at, by, what }: &AuditEntry| json!({"at": at, "by": by.to_string(), "identity": by.arn, "what": what});
    let judged = |VerdictEntry { at, service, returning, verdict }: &VerdictEntry| {
        let (evidence, problem) = match verdict {
            Verdict::Healthy { evidence } => (Some(json::checklist(evidence)), None),
            Verdict::Unproven => (None, None),
            Verdict::Failed { problem, .. } => (None, Some(json::problem(problem))),
        };
        json!({"at": at, "service": service.to_string(), "returning": returning, "verdict": verdict.word(), "evidence": evidence, "problem": problem})
    };
    let moved = |MovedReference { variable, old, new, value, fate }: &MovedReference| json!({"variable": variable, "old": old.map(SecretName::as_str), "new": new.map(SecretName::as_str), "value": value, "old_is": fate});
    document["decisions"] = dossier.decisions.iter().map(deed).collect();
    document["overrides"] = dossier.overrides.iter().map(deed).collect();
    document["verdicts"] = dossier.verdicts.iter().map(judged).collect();
    document["searches"] = dossier
        .searches
        .iter()
        .map(|(at, it)| json!({"at": at, "found": json::evidence(it)}))
        .collect();
    document["timeline"] =
        dossier.timeline.iter().map(|(at, line)| json!({"at": at, "message": line.text})).collect();
    document["hand_back"] = json!(hand_back.is_due().then(|| json!({
        "owners": Value::from_iter(briefing.rotation.header.scope.owners.iter().map(|(what, it)| json!({"resource": what, "owner": it.to_string()}))),
        "names": Value::from_iter(hand_back.moved.iter().map(moved)),
        "revisions": Value::from_iter(hand_back.revisions.iter().map(|(old, new)| json!({"old": old, "new": new}))),
        "triggers": Value::from_iter(hand_back.triggers().iter().map(|(id, to)| json!({"kind": id.kind(), "name": id.name(), "revision": to}))),
        "terraform": hand_back.terraform().join("\n"),
        "pulumi": hand_back.pulumi(),
        "cloudformation": hand_back.cloudformation(),
    })));
    document
}
