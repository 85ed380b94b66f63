//! A running rotation's updates as lines: plain ones, or one JSON event each.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Console, Level, Spinner, json, plain};
use crate::context::Progress;
use crate::domain::ServiceRef;
use crate::domain::text::{between, span};
use crate::exec::{Activity, EngineEvent, WatchView};
use crate::machine::{Event, Outcome, Resource, Rotation};
use crate::view::{Line, Surface, Tone, describe_wait, narrate};

/// A log gets a line on the watch at least this often, even when nothing changes.
const HEARTBEAT: Duration = Duration::from_secs(30);

pub struct EventPrinter<'a> {
    console: &'a mut Console,
    json: bool,
    spinner: Spinner,
    /// The last line on each service's watch, and when it was printed.
    printed: BTreeMap<ServiceRef, (String, Timestamp)>,
}

impl<'a> EventPrinter<'a> {
    pub fn new(console: &'a mut Console, json: bool, meter: &Progress) -> Self {
        Self { spinner: Spinner::new(console, meter), console, json, printed: BTreeMap::new() }
    }

    pub fn show(&mut self, rotation: &Rotation, update: &EngineEvent, now: Timestamp) {
        let mut emit = |name: &str, lines: Vec<String>, fields: Value| {
            self.emit(rotation, now, name, lines, fields)
        };
        match update {
            EngineEvent::Recorded(record) => {
                let Some(line) = narrate(rotation, &record.event) else { return };
                match &record.event {
                    Event::Finished { outcome: Outcome::Judged(verdict), key } => {
                        let service = match &key.slot.resource {
                            Resource::Service(it) | Resource::Return(it) => Some(it.to_string()),
                            _ => None,
                        };
                        let mut lines = vec![line.text];
                        let problem = rotation
                            .stop()
                            .and_then(|stop| stop.problem())
                            .filter(|_| verdict.has_failed());
                        lines.extend(
                            problem
                                .into_iter()
                                .flat_map(|it| Line::of_problem(it, Surface::Cli))
                                .skip(1)
                                .map(|it| format!("  {}", it.text)),
                        );
                        emit(
                            "verdict",
                            lines,
                            json!({"service": service, "verdict": verdict.word(), "step": "watch", "problem": problem.map(json::problem)}),
                        );
                    }
                    Event::Finished { key, .. } => {
                        emit("done", vec![line.text], json!({"step": key.slot.step}))
                    }
                    Event::Undone { key, .. } => {
                        emit("undone", vec![line.text], json!({"step": key.slot.step}))
                    }
                    Event::Searched { evidence } => {
                        emit("searched", vec![plain::line(&line)], json::evidence(evidence))
                    }
                    _ => emit("state", vec![line.text], json!({})),
                }
            }
            EngineEvent::Notice(text) => emit(
                "notice",
                vec![plain::line(&Tone::Warning.says(text))],
                json!({"message": text}),
            ),
            EngineEvent::Output { title, lines } => {
                let quoted = lines.iter().map(|line| format!("  | {line}"));
                emit(
                    "output",
                    [title.clone()].into_iter().chain(quoted).collect(),
                    json!({"lines": lines}),
                );
            }
            EngineEvent::Doing(Activity { text, until: Some(until) }) => {
                emit(
                    "waiting",
                    vec![format!(
                        "{text} ({} left)",
                        span(between(now, *until) + Duration::from_millis(999))
                    )],
                    json!({"until": until}),
                );
                self.spinner.show(text);
            }
            EngineEvent::Doing(Activity { text, until: None }) => self.spinner.show(text),
            EngineEvent::Seen(view) => self.show_watch(rotation, view),
            EngineEvent::Wants(_) | EngineEvent::Idle => self.spinner.clear(),
            EngineEvent::Refused(_)
            | EngineEvent::Asks { .. }
            | EngineEvent::Previewed(_)
            | EngineEvent::Refreshed(_) => {}
        }
    }

    pub fn warn(&mut self, rotation: &Rotation, text: &str, now: Timestamp) {
        self.show(rotation, &EngineEvent::Notice(text.into()), now);
    }

    fn show_watch(&mut self, rotation: &Rotation, view: &WatchView) {
        let (assessment, now, service) = (&view.assessment, view.seen.at, &view.seen.service.id);
        let which =
            if rotation.targets().len() > 1 { format!("{service}: ") } else { String::new() };
        let wait = format!("{which}{}", describe_wait(view));
        let clock = format!("{} of {}", span(assessment.elapsed), span(assessment.timeout));
        self.spinner.show(&format!("[{clock}] {which}{}", assessment.outstanding(view.returning)));
        let news = self
            .printed
            .get(service)
            .is_none_or(|(last, at)| *last != wait || between(*at, now) >= HEARTBEAT);
        if news && assessment.verdict.is_none() {
            self.printed.insert(service.clone(), (wait.clone(), now));
            let fields = json!({"service": service.to_string(), "checklist": json::checklist(&assessment.checklist)});
            self.emit(rotation, now, "watch", vec![wait], fields);
        }
    }

    fn emit(
        &mut self,
        rotation: &Rotation,
        now: Timestamp,
        name: &str,
        lines: Vec<String>,
        fields: Value,
    ) {
        if name == "notice" {
            self.console.annotate(Level::Warning, &lines);
        }
        if self.json {
            let mut event = json!({
                "at": now, "id": rotation.id(), "state": rotation.state().word(),
                "step": rotation.step().word(), "message": lines.first(),
            });
            fields
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(field, value)| event[field] = value.clone());
            return self.spinner.above(|| self.console.event(name, event));
        }
        let time = now.strftime("%H:%M:%SZ");
        self.spinner
            .above(|| self.console.aside(lines.iter().map(|line| format!("{time}  {line}"))));
    }
}
