//! Describes one secret of the catalog: the age of its value, its readers and its settings.

use crate::domain::Service;
use crate::domain::text::{format_days, list_all};
use crate::query::{CatalogSecret, SecretUse};
use crate::view::{CatalogView, Line, Tone};

/// Describes `secret`. Those of its readers that are among `services` get their task counts.
pub fn describe_secret(
    view: CatalogView,
    secret: &CatalogSecret,
    services: &[Service],
) -> Vec<Line> {
    let mut lines = vec![describe_age(view, secret)];
    match view.catalog.uses(&secret.name) {
        None => lines.push(Tone::Quiet.line("Its readers are not known yet.")),
        Some([]) if view.catalog.is_unused(secret) => {
            lines.push(Tone::Plain.line("No reader was found. Code may still read it directly."));
        }
        Some(uses) => lines.extend(uses.iter().map(|used| describe_use(used, services))),
    }
    for reader in &secret.mentioned_by {
        lines.push(Tone::Unknown.line(format!("{reader} has its name, and may read it.")));
    }
    if let Some(metadata) = &secret.metadata {
        let settings = [metadata.kind.clone(), metadata.tier.to_string()];
        let settings: Vec<_> = settings.into_iter().chain(metadata.kms_key.clone()).collect();
        lines.push(Tone::Quiet.line(settings.join(", ")));
        lines.extend(metadata.description.iter().map(|text| Tone::Quiet.line(text)));
        let reason = metadata.unsupported_reason.iter();
        lines.extend(reason.map(|reason| Tone::Warning.line(format!("Not rotatable: {reason}."))));
    }
    lines
}

fn describe_age(view: CatalogView, secret: &CatalogSecret) -> Line {
    let (Some(at), Some(age)) = (secret.value_changed_at, secret.age(view.now)) else {
        return Tone::Unknown.line("The age of its value is unknown.");
    };
    let text = format!("Value changed on {}, {} ago", at.strftime("%Y-%m-%d"), format_days(age));
    match view.max_age.filter(|_| view.is_too_old(secret)) {
        Some(limit) => Tone::Warning.line(format!("{text} (the limit is {})", format_days(limit))),
        None => Tone::Plain.line(text),
    }
}

fn describe_use(used: &SecretUse, services: &[Service]) -> Line {
    let mut text = format!("- {}", used.reader);
    let key = used.json_key.iter().map(|key| format!("key {key}"));
    let how: Vec<_> = used.variable.iter().cloned().chain(key).collect();
    if !how.is_empty() {
        text += &format!(": {}", list_all(how));
    }
    if let Some(service) = services.iter().find(|it| Some(&it.id) == used.reader.service()) {
        text += &format!(", {}/{} running", service.running, service.desired);
    }
    Tone::Plain.line(text)
}
