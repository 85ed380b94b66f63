//! The Markdown that `changeover report` prints: a record of a rotation for a ticket or an auditor.

use super::markdown::Markdown;
use crate::domain::SecretName;
use crate::domain::text::format_time;
use crate::domain::verdict::Verdict;
use crate::machine::Rotation;
use crate::view::{
    AuditEntry, AuditTrail, CodeChanges, CommandBuilder, StatusSummary, VerdictEntry,
};

/// The columns of a table of preflight checks or health checks.
const CHECK_COLUMNS: [&str; 3] = ["Check", "Result", "Detail"];

/// Returns the report on a rotation as lines of Markdown.
pub fn markdown(
    summary: &StatusSummary,
    trail: &AuditTrail,
    commands: &CommandBuilder,
) -> Vec<String> {
    let mut page = Markdown::default();
    write_status(&mut page, summary, commands);
    if summary.rotation.header.plan.emergency {
        page.paragraph(
            "This was an emergency. Deleting a secret does not revoke it: if the old value has \
             leaked, revoke it in the system that accepts it.",
        );
    }

    page.heading(2, "Operator actions");
    write_operator_actions(&mut page, &trail.decisions);

    page.heading(2, "Overrides");
    if trail.overrides.is_empty() {
        page.paragraph("None.");
    } else {
        write_operator_actions(&mut page, &trail.overrides);
    }

    page.heading(2, "Timeline");
    let timeline = trail.timeline.iter();
    page.code("text", timeline.map(|(at, line)| format!("{}  {}", format_time(*at), line.text)));

    write_checks(&mut page, summary.rotation, trail);
    write_handoff(&mut page, summary.rotation, commands);
    page.into_lines()
}

/// Writes the title, the current status and, for an unfinished rotation, the next steps.
fn write_status(page: &mut Markdown, summary: &StatusSummary, commands: &CommandBuilder) {
    let header = &summary.rotation.header;
    let state = summary.state.as_str();
    page.heading(1, &format!("Rotation {} of {}: {state}", header.id, header.scope.title()));

    let started = format_time(header.started_at);
    let last_changed = format_time(summary.rotation.changed_at());
    let mut facts = vec![
        format!("Account {}, from {started} to {last_changed}.", header.account),
        format!("{}.", summary.headline().text),
    ];
    if let Some(problem) = summary.problem() {
        facts.push(format!("Problem: {}.", problem.summary_and_cause()));
    }
    facts.extend(summary.describe_aws_state());
    page.list(facts);

    if !summary.state.is_finished() {
        page.paragraph(summary.safety());
        let next_commands = summary.next_commands(commands).into_iter();
        let script = next_commands.flat_map(|next| [format!("# {}", next.purpose), next.command]);
        page.code("sh", script);
    }
}

fn write_operator_actions(page: &mut Markdown, entries: &[AuditEntry]) {
    let rows = entries.iter().map(|entry| {
        let identity = entry.by.arn.clone().unwrap_or_default();
        [format_time(entry.at), entry.by.to_string(), identity, entry.what.clone()]
    });
    page.table(["Time", "Operator", "AWS identity", "Action"], rows);
}

/// Writes the results of the preflight checks, the health checks and the searches for readers.
fn write_checks(page: &mut Markdown, rotation: &Rotation, trail: &AuditTrail) {
    page.heading(2, "Checks");
    let preflight = &rotation.header.preflight;
    if !preflight.is_empty() {
        page.heading(3, "Preflight");
        let rows = preflight.iter().map(|check| {
            [check.name.as_str().into(), check.status.as_str().into(), check.detail.clone()]
        });
        page.table(CHECK_COLUMNS, rows);
    }
    for entry in &trail.verdicts {
        write_health_check(page, entry);
    }
    for (at, search) in &trail.searches {
        page.heading(3, &format!("Search for readers at {}", format_time(*at)));
        page.list(AuditTrail::describe_search(search));
    }
}

fn write_health_check(page: &mut Markdown, entry: &VerdictEntry) {
    let service = &entry.service;
    let phase = if entry.is_rollback { " during the rollback" } else { "" };
    let time = format_time(entry.at);
    let result = match entry.verdict {
        Verdict::NotVerified => "not verified",
        Verdict::Healthy { .. } | Verdict::Failed { .. } => entry.verdict.as_str(),
    };
    page.heading(3, &format!("Health check of {service}{phase} at {time}: {result}"));
    match &entry.verdict {
        Verdict::Healthy { evidence } => {
            let rows = evidence.iter().map(|item| {
                let label = item.topic.label_for(entry.is_rollback);
                [label.into(), item.status.as_str().into(), item.detail.clone()]
            });
            page.table(CHECK_COLUMNS, rows);
        }
        Verdict::NotVerified => page.paragraph("The desired count of the service was 0."),
        Verdict::Failed { problem, .. } => page.paragraph(&problem.summary_and_cause()),
    }
}

/// Writes the changes that infrastructure code needs, so that it does not undo the rotation.
fn write_handoff(page: &mut Markdown, rotation: &Rotation, commands: &CommandBuilder) {
    let changes = CodeChanges::new(rotation);
    page.heading(2, "Handoff to infrastructure code");
    if rotation.is_reverted() {
        page.paragraph(
            "The rotation was rolled back, so your infrastructure code must have the old names. If \
             Terraform or Pulumi has adopted the new resources, this gives the way back:",
        );
        page.code("sh", [commands.for_handoff(rotation)]);
        return;
    }
    if !changes.is_ready() {
        page.paragraph(
            "Your infrastructure code needs no change until every service is healthy on a new \
             revision.",
        );
        return;
    }
    page.paragraph(
        "Make these changes in your infrastructure code. Otherwise its next run will restore the \
         old secret names.",
    );
    let managed_by = &rotation.header.scope.managed_by;
    if !managed_by.is_empty() {
        page.list(managed_by.iter().map(|(resource, tool)| {
            format!("According to its tags, {resource} is managed by {tool}.")
        }));
    }

    let name_or_blank =
        |name: Option<&SecretName>| name.map(ToString::to_string).unwrap_or_default();
    let references = changes.moved.iter().map(|reference| {
        [
            reference.variable.clone().unwrap_or("(all that use it)".into()),
            name_or_blank(reference.old),
            name_or_blank(reference.new),
            reference.value.text.into(),
            reference.old_state.text.into(),
        ]
    });
    page.table(["Variable", "Old name", "New name", "Value", "Old secret"], references);
    let revisions = changes.revisions.iter().map(|(old, new)| [old.to_string(), new.to_string()]);
    page.table(["Old revision", "New revision"], revisions);

    let triggers = changes.triggers();
    if !triggers.is_empty() {
        page.list(triggers.iter().map(|(trigger, revision)| {
            format!("Whichever tool you use, also update {trigger} to run {revision}.")
        }));
    }

    page.heading(3, "Terraform and Pulumi");
    let about_file = match rotation.header.plan.managed_resources {
        Some(_) => "",
        None => " FILE is the JSON of a new plan or preview, which has the resource addresses.",
    };
    page.paragraph(&format!(
        "Run this in the folder of your code. It writes the imports, and lists the remaining edits \
         and steps.{about_file}"
    ));
    page.code("sh", [commands.for_handoff(rotation)]);
    if rotation.header.plan.managed_resources.is_some() {
        return;
    }

    page.heading(3, "CloudFormation and the CDK");
    page.paragraph(
        "A stack cannot create a SecureString parameter, so reference it by name. The stack update \
         registers its own task definition revision, and deploys the service again.",
    );
    page.list(changes.cloudformation());
}
