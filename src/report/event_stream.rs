//! Prints the progress of a running rotation, as lines of text or as JSON events.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::json::{self, ProblemJson, ProgressFields};
use super::{AnnotationLevel, Console, OutputFormat, Spinner, plain};
use crate::context::Progress;
use crate::domain::ServiceRef;
use crate::domain::text::{duration_between, format_duration};
use crate::domain::verdict::Verdict;
use crate::exec::{Activity, EngineEvent, WatchView};
use crate::machine::{Event, Outcome, Resource, Rotation, Step};
use crate::view::{Tone, describe_event, describe_progress, describe_wait};

/// The longest time without output, where no spinner shows that the command is working.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// How often the status of a watch is printed again when it has not changed.
const WATCH_STATUS_INTERVAL: Duration = Duration::from_secs(30);
/// What is shown until the engine says what it is doing.
const UNNAMED_ACTIVITY: &str = "Working";

/// Prints the events of the engine as they arrive.
pub struct EventPrinter<'a> {
    console: &'a mut Console,
    format: OutputFormat,
    spinner: Spinner,
    last_watch_status: BTreeMap<ServiceRef, PrintedStatus>,
    /// What the engine is doing.
    activity: String,
    progress: Progress,
    last_printed: Instant,
}

/// The status of a watch, and when it was printed.
struct PrintedStatus {
    text: String,
    at: Timestamp,
}

impl<'a> EventPrinter<'a> {
    /// Creates a printer. On a terminal, its spinner shows `progress` during a search.
    pub fn new(console: &'a mut Console, format: OutputFormat, progress: &Progress) -> Self {
        let spinner = Spinner::new(console, progress);
        Self {
            console,
            format,
            spinner,
            last_watch_status: BTreeMap::new(),
            activity: UNNAMED_ACTIVITY.into(),
            progress: progress.clone(),
            last_printed: Instant::now(),
        }
    }

    /// Returns when nothing will have been printed for too long.
    pub fn heartbeat_due(&self) -> Instant {
        self.last_printed + HEARTBEAT_INTERVAL
    }

    /// Prints what the engine is doing, unless the spinner shows that.
    pub fn print_heartbeat(&mut self, rotation: &Rotation, now: Timestamp) {
        if self.console.supports_spinner && self.format == OutputFormat::Text {
            self.last_printed = Instant::now();
            return;
        }
        let message = describe_progress(&self.activity, &self.progress);
        let progress = ProgressFields::new(rotation, now, &message);
        self.emit(now, &[message], json::EventJson::Working { progress });
    }

    fn show_activity(&mut self, text: String) {
        self.spinner.show(&text);
        self.activity = text;
    }

    /// Prints `event`, or shows it on the spinner. `rotation` must already include the event.
    pub fn print(&mut self, rotation: &Rotation, event: &EngineEvent, now: Timestamp) {
        match event {
            EngineEvent::Recorded(record) => self.print_record(rotation, &record.event, now),
            EngineEvent::Notice(text) => self.warn(rotation, text, now),
            EngineEvent::Output { title, lines } => {
                let mut text = vec![title.clone()];
                text.extend(lines.iter().map(|line| format!("  | {line}")));
                let progress = ProgressFields::new(rotation, now, title);
                self.emit(now, &text, json::EventJson::Output { progress, lines: lines.clone() });
            }
            EngineEvent::ActivityChanged(activity) => self.print_activity(rotation, activity, now),
            EngineEvent::Observed(watch) => self.print_watch(rotation, watch),
            EngineEvent::ValuesNeeded(_) | EngineEvent::Idle => self.spinner.clear(),
            EngineEvent::Refused(_)
            | EngineEvent::ConsentNeeded { .. }
            | EngineEvent::DeletionPreviewed(_)
            | EngineEvent::Refreshed(_) => {}
        }
    }

    /// Prints a warning. In GitHub Actions, it also becomes an annotation.
    pub fn warn(&mut self, rotation: &Rotation, warning: &str, now: Timestamp) {
        let text = [plain::line(&Tone::Warning.line(warning))];
        self.console.annotate(AnnotationLevel::Warning, &text);
        let progress = ProgressFields::new(rotation, now, warning);
        self.emit(now, &text, json::EventJson::Notice { progress });
    }

    /// Prints an event from the journal, unless it is one that the timeline leaves out.
    fn print_record(&mut self, rotation: &Rotation, event: &Event, now: Timestamp) {
        let Some(line) = describe_event(rotation, event) else { return };
        let message = match event {
            Event::ReadersSearched { .. } => plain::line(&line),
            _ => line.text,
        };
        let progress = ProgressFields::new(rotation, now, &message);
        let json_event = match event {
            Event::EffectFinished { outcome: Outcome::Watched(verdict), key } => {
                return self.print_verdict(rotation, &key.id.resource, verdict, message, now);
            }
            Event::EffectFinished { key, .. } => {
                json::EventJson::Done { progress: progress.with_step(key.id.step) }
            }
            Event::UndoFinished { key, .. } => {
                json::EventJson::Undone { progress: progress.with_step(key.id.step) }
            }
            Event::ReadersSearched { evidence: search } => {
                json::EventJson::Searched { progress, search: search.into() }
            }
            _ => json::EventJson::State { progress },
        };
        self.emit(now, &[message], json_event);
    }

    /// Prints the result of a watch, with the cause and the fix if the deployment failed.
    fn print_verdict(
        &mut self,
        rotation: &Rotation,
        resource: &Resource,
        verdict: &Verdict,
        message: String,
        now: Timestamp,
    ) {
        let service = match resource {
            Resource::Service(service) | Resource::RollbackWatch(service) => {
                Some(service.to_string())
            }
            _ => None,
        };
        let problem = match rotation.stop_reason() {
            Some(stop) if verdict.has_failed() => stop.problem(),
            _ => None,
        };
        let json_event = json::EventJson::Verdict {
            progress: ProgressFields::new(rotation, now, &message).with_step(Step::Watch),
            service,
            verdict: verdict.as_str(),
            problem: problem.map(ProblemJson::from),
        };
        let mut text = vec![message];
        if let Some(problem) = problem {
            text.extend(plain::problem_details(problem).iter().map(|line| format!("  {line}")));
        }
        self.emit(now, &text, json_event);
    }

    /// Shows what the engine is doing on the spinner. A timed wait is also printed.
    fn print_activity(&mut self, rotation: &Rotation, activity: &Activity, now: Timestamp) {
        if let Some(until) = activity.until {
            // Round up to a whole second.
            let remaining = duration_between(now, until) + Duration::from_millis(999);
            let message = format!("{} ({} left)", activity.text, format_duration(remaining));
            let progress = ProgressFields::new(rotation, now, &message);
            self.emit(now, &[message], json::EventJson::Waiting { progress, until: until.into() });
        }
        self.show_activity(activity.text.clone());
    }

    /// Shows the status of a watch on the spinner, and prints it if it has changed or is due.
    fn print_watch(&mut self, rotation: &Rotation, watch: &WatchView) {
        let assessment = &watch.assessment;
        let now = watch.observation.at;
        let service = &watch.observation.service.id;
        let prefix =
            if rotation.targets().len() > 1 { format!("{service}: ") } else { String::new() };

        let timer = format!(
            "{} of {}",
            format_duration(assessment.elapsed),
            format_duration(assessment.timeout)
        );
        let pending_checks = assessment.describe_pending(watch.is_rollback);
        self.show_activity(match assessment.verdict {
            None => format!("[{timer}] {prefix}{pending_checks}"),
            Some(_) => UNNAMED_ACTIVITY.into(),
        });

        let message = format!("{prefix}{}", describe_wait(watch));
        let is_due = match self.last_watch_status.get(service) {
            Some(last) => {
                last.text != message || duration_between(last.at, now) >= WATCH_STATUS_INTERVAL
            }
            None => true,
        };
        if is_due && assessment.verdict.is_none() {
            let printed = PrintedStatus { text: message.clone(), at: now };
            self.last_watch_status.insert(service.clone(), printed);
            let json_event = json::EventJson::Watch {
                progress: ProgressFields::new(rotation, now, &message),
                service: service.to_string(),
                checklist: json::checklist(&assessment.checklist),
            };
            self.emit(now, &[message], json_event);
        }
    }

    /// Prints either `text` or `json_event`, depending on the output format.
    fn emit(&mut self, now: Timestamp, text: &[String], json_event: json::EventJson) {
        self.last_printed = Instant::now();
        self.spinner.suspend(|| match self.format {
            OutputFormat::Json => self.console.print_event(json_event),
            OutputFormat::Text => {
                let time = now.strftime("%H:%M:%SZ");
                self.console.eprint(text.iter().map(|line| format!("{time}  {line}")));
            }
        });
    }
}
