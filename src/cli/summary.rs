//! The summary that a command prints when it ends, and its copy for GitHub Actions.

use tokio::time::timeout;

use super::host::{OPTIONAL_CALL_TIMEOUT, Prompts};
use super::{Exit, Host, Invocation, logging};
use crate::exec::LiveState;
use crate::machine::Rotation;
use crate::query::{HealthMonitor, LiveHealth};
use crate::report::json::{EventJson, StatusJson};
use crate::report::{AnnotationLevel, OutputFormat, audit_trail, plain};
use crate::view::{AuditTrail, StatusSummary};

/// What AWS shows about a rotation now. Each part is `None` if it could not be read in time.
#[derive(Default)]
pub struct LiveFacts {
    pub state: Option<LiveState>,
    pub health: Option<LiveHealth>,
}

impl Invocation<'_> {
    /// Reads the state and the health of the rotation's services. It never prompts, and gives up
    /// after [`OPTIONAL_CALL_TIMEOUT`] or a signal. `is_running` means that another process is
    /// working on the rotation. Only the health is read then, because the state is about to change.
    pub async fn read_live_facts(&self, rotation: &Rotation, is_running: bool) -> LiveFacts {
        let mut facts = LiveFacts::default();
        let read = async {
            let context = match self.first_context.get() {
                Some(context) => context.clone(),
                None => {
                    let host = Host { prompts: Prompts::Forbidden, ..self.host.clone() };
                    let region = rotation.header.account.region.clone();
                    let Ok(context) = host.connect_with_region(Some(region)).await else { return };
                    context
                }
            };
            // Whether the services are up matters most, so it gets the time first.
            if let Some(mut monitor) = HealthMonitor::new(&context, rotation) {
                facts.health = monitor.poll().await.ok();
            }
            if !is_running {
                facts.state = LiveState::check(&context, rotation).await;
            }
        };
        let read_in_time = timeout(OPTIONAL_CALL_TIMEOUT, Box::pin(read));
        self.host.interrupts.run_unless_interrupted(read_in_time).await;
        facts
    }

    /// Ends a command that worked on `rotation`: checks AWS, prints the summary and returns `exit`.
    pub async fn finish_with_summary(&mut self, rotation: &Rotation, exit: Exit) -> Exit {
        self.final_rotation = Some((rotation.clone(), exit));
        let is_locked = false;
        let live = self.read_live_facts(rotation, is_locked).await;
        let summary = StatusSummary::new(rotation, is_locked)
            .with_live_state(live.state.as_ref())
            .with_health(live.health.as_ref());
        if exit != Exit::Done
            && let Some(problem) = summary.problem()
        {
            logging::log_problem(problem);
        }
        self.print_summary(&summary, exit);
        exit
    }

    /// Ends a command that had nothing to do: prints `message` and returns success.
    pub fn finish_unchanged(&mut self, message: &str) -> Exit {
        let exit = Exit::Done;
        let message = message.to_owned();
        match self.format {
            OutputFormat::Json => {
                self.console.print_event(EventJson::Unchanged { message, exit: exit.into() });
            }
            OutputFormat::Text => self.console.print([message]),
        }
        exit
    }

    /// Prints the final status of a rotation, with the commands that the operator can run next.
    pub fn print_summary(&mut self, summary: &StatusSummary, exit: Exit) {
        let commands = &self.host.commands;
        match self.format {
            OutputFormat::Json => self.console.print_event(EventJson::End {
                at: self.host.clock.now().into(),
                exit: exit.into(),
                status: Box::new(StatusJson::new(summary, commands)),
            }),
            OutputFormat::Text => self.console.print(plain::full_status(summary, commands)),
        }
    }

    /// Reports the command's rotation as an annotation, a step summary and step outputs.
    ///
    /// Does nothing outside GitHub Actions, or if the command did not work on a rotation.
    pub async fn publish_to_github_actions(&mut self) {
        let Some(github_actions) = self.console.github_actions.clone() else { return };
        let Some((rotation, exit)) = &self.final_rotation else { return };
        let is_locked = false;
        let summary = StatusSummary::new(rotation, is_locked);
        let commands = &self.host.commands;
        let level =
            if *exit == Exit::Done { AnnotationLevel::Notice } else { AnnotationLevel::Error };
        self.console.annotate(level, &plain::full_status(&summary, commands));

        let replay = self.host.store.read(rotation.id()).await;
        let records = replay.map(|replay| replay.records).unwrap_or_default();
        let trail = AuditTrail::from_journal(&rotation.stored_header, &records);
        let report = audit_trail::markdown(&summary, &trail, commands);
        let outputs = [("id", rotation.id()), ("state", summary.state.as_str())];
        if let Err(error) = github_actions.publish(&report, &outputs) {
            let warning = format!("Could not write the step summary or the step outputs: {error}");
            self.console.annotate(AnnotationLevel::Warning, &[warning]);
        }
    }
}
