//! Describes how a rotation was derived from a Terraform plan or a Pulumi preview.

use std::collections::BTreeSet;

use crate::domain::iac::{HazardKind, OtherChange, PairedBy, Pairing, PlanReview};
use crate::domain::text::{count, list};
use crate::view::preview::section;
use crate::view::{Line, Tone};

/// The most other changes that are listed. A stack's first plan can have thousands.
const MAX_OTHER_CHANGES: usize = 20;

/// Says what applying the plan would break, and what to do instead.
pub fn summarize_plan_review(review: &PlanReview) -> Vec<Line> {
    let blocking = review.hazards.iter().filter(|hazard| hazard.is_blocking);
    let deletions: Vec<_> =
        blocking.filter(|it| it.kind == HazardKind::DeletesSecretInUse).collect();
    let mut sentences = vec![format!("Do not apply this {}.", review.tool.plan_name())];
    if deletions.is_empty() {
        sentences.extend(review.hazards.first().map(|hazard| hazard.detail.clone()));
    } else {
        let affected: BTreeSet<_> = deletions.iter().flat_map(|hazard| &hazard.affected).collect();
        sentences.push(format!(
            "It deletes {} still used by {}, so new tasks would fail to start.",
            count(deletions.len(), "secret"),
            list(affected)
        ));
    }
    sentences.push("Apply your code only after step 4 and the handoff.".into());
    vec![Tone::Waiting.line(sentences.join(" "))]
}

/// Lists the renames, the plan's other changes, and what it does not show.
pub fn describe_plan_review(review: &PlanReview) -> Vec<Line> {
    let tool = review.tool;
    let indented = |text: &String| Tone::Plain.line(format!("   {text}"));
    let renames = review.pairings.iter().flat_map(describe_pairing).collect();
    let mut other_changes: Vec<_> =
        review.other_changes.iter().take(MAX_OTHER_CHANGES).map(describe_other_change).collect();
    if review.other_changes.len() > MAX_OTHER_CHANGES {
        other_changes.push(format!("and {} more", review.other_changes.len() - MAX_OTHER_CHANGES));
    }
    let mut lines = section(&format!("Renames in the {}", tool.plan_name()), renames);
    lines.extend(section(
        &format!("Other changes, which are left to {tool}"),
        other_changes.iter().map(indented).collect(),
    ));
    lines.extend(section(
        "What the plan does not show",
        review.unknowns.iter().map(indented).collect(),
    ));
    lines
}

fn describe_pairing(pairing: &Pairing) -> [Line; 2] {
    let Pairing { old, new, old_address, new_address, paired_by, .. } = pairing;
    let reason = match paired_by {
        PairedBy::Resource => "",
        PairedBy::Variable => ", paired by their variable",
        PairedBy::Value => ", paired by their equal values",
        PairedBy::LastSegment => ", paired by their last segment",
        PairedBy::Operator => ", paired by you",
    };
    let address = new_address.as_ref().unwrap_or(old_address);
    [
        Tone::Plain.line(format!("   {old} -> {new}{reason}")),
        Tone::Quiet.line(format!("      {address}")),
    ]
}

fn describe_other_change(change: &OtherChange) -> String {
    let OtherChange { address, action, settings } = change;
    let settings =
        if settings.is_empty() { String::new() } else { format!(" ({})", list(settings)) };
    format!("{} {address}{settings}", action.as_str())
}
