//! The dialogs that show the details and the logs of one task.

use std::sync::Arc;

use crate::context::Context;
use crate::domain::verdict::Diagnosis;
use crate::domain::{Health, Task};
use crate::exec::WatchView;
use crate::tui::dialog::Dialog;
use crate::tui::screen::AppRequest;
use crate::view::{Line, Tone};

/// How many log lines are read for each container.
const LOG_LINES: i32 = 100;
/// The length of `sha256:` and the first 12 digits of an image digest.
const SHORT_DIGEST_LENGTH: usize = 19;

/// Returns a dialog that describes `task` and its containers, and why it failed if it did.
pub fn details_dialog(task: &Task, view: &WatchView) -> Dialog<()> {
    let mut lines = Vec::new();
    if let Some(diagnosis) = Diagnosis::from_task(task, &view.role, &view.mask) {
        lines.push(Tone::Bad.line(diagnosis.cause));
        lines.push(Tone::Plain.line(diagnosis.fix));
        lines.push(Line::blank());
    }

    let field = |label: &str, value: String| Tone::Plain.line(format!("{label:<9}{value}"));
    lines.push(field("Status", format!("{} on {}", task.status, task.revision)));
    let network: Vec<_> = task.zone.iter().chain(&task.endpoint.addresses).cloned().collect();
    lines.push(field("Network", network.join(", ")));
    if let Some(target) = view.observation.target_of(task) {
        let reason = target.reason.as_deref().unwrap_or_default();
        lines.push(field("Target", format!("{} {reason}", target.state.as_str())));
    }
    if let Some(reason) = &task.stop_reason {
        lines.push(field("Reason", view.mask.apply(reason)));
    }
    lines.extend(container_lines(task, view));
    Dialog::notice(format!("Task {}", task.id), lines)
}

/// Returns one line for each container: its state, health, stop reason and image digest.
fn container_lines(task: &Task, view: &WatchView) -> Vec<Line> {
    let mut lines = Vec::new();
    for container in &task.containers {
        let state = match container.exit_code {
            Some(code) => format!("exited with code {code}"),
            None if container.stopped => "stopped".into(),
            None if task.is_starting() => "starting".into(),
            None => "running".into(),
        };
        let mut facts = vec![state];
        if container.health != Health::Unknown {
            facts.push(container.health.as_str().into());
        }
        if let Some(reason) = &container.reason {
            facts.push(view.mask.apply(reason));
        }
        if let Some(digest) = &container.digest {
            facts.push(digest.chars().take(SHORT_DIGEST_LENGTH).collect());
        }
        lines.push(Tone::Plain.line(format!("Container {}: {}", container.name, facts.join(", "))));
    }
    lines
}

/// Returns the request that reads and shows the last log lines of each container of `task`.
pub fn open_logs(task: Arc<Task>, context: &Context) -> AppRequest {
    let context = context.clone();
    AppRequest::load("Reading the logs", async move {
        Ok(AppRequest::show_notice(logs_dialog(&task, &context).await))
    })
}

async fn logs_dialog(task: &Task, context: &Context) -> Dialog<()> {
    // The dialog opens scrolled to its end, so the most important container comes last.
    let mut containers: Vec<_> = task.containers.iter().rev().collect();
    containers.sort_by_key(|container| task.is_serving() && container.has_failed());

    let mut lines = Vec::new();
    for container in containers {
        lines.push(Tone::Heading.line(format!("Container {}", container.name)));
        match context.log_tail(task, &container.name, LOG_LINES).await {
            Ok(log) if log.is_empty() => lines.push(Tone::Quiet.line("There are no logs yet.")),
            Ok(log) => lines.extend(log.iter().map(|line| Tone::Plain.line(format!("| {line}")))),
            Err(problem) => {
                let text = format!("The logs could not be read: {}", problem.summary);
                lines.push(Tone::Warning.line(text));
            }
        }
    }
    let title = format!("Logs of task {} (known secret values are masked)", task.short_id());
    Dialog::notice(title, lines).scrolled_to_end()
}
