//! Tells the operator what a watch finds before it has a verdict.

use std::collections::BTreeSet;

use super::{EngineEvent, ReadContext, WatchView};
use crate::domain::TargetService;
use crate::domain::text::shell_quote;
use crate::domain::verdict::CheckRun;

/// How many lines of a failing container's log are shown.
const LOG_LINES: i32 = 8;

/// Returns `text`, prefixed with the name of the service if the rotation has several.
pub fn with_service_name(cx: &ReadContext, target: &TargetService, text: &str) -> String {
    if cx.rotation.targets().len() > 1 {
        format!("{}: {text}", target.service)
    } else {
        text.into()
    }
}

/// Sends the notices about one watched service, each only once.
pub struct WatchNotices<'a> {
    cx: &'a ReadContext,
    target: &'a TargetService,
    sent: BTreeSet<String>,
}

impl<'a> WatchNotices<'a> {
    /// Starts with no notice sent.
    pub fn new(cx: &'a ReadContext, target: &'a TargetService) -> Self {
        Self { cx, target, sent: BTreeSet::new() }
    }

    /// Sends `text`, unless it has been sent before.
    pub fn send_once(&mut self, text: &str) {
        if self.sent.insert(text.into()) {
            self.cx.notice(with_service_name(self.cx, self.target, text));
        }
    }

    /// Shows the result and the output of a check command.
    pub fn report_check(&self, run: CheckRun) {
        let title = match run.latest {
            Some((Err(failure), _)) => format!("Check `{}` {failure}", run.command),
            Some((Ok(()), _)) | None => format!("Check `{}` passed", run.command),
        };
        let title = with_service_name(self.cx, self.target, &title);
        self.cx.emit(EngineEvent::Output { title, lines: run.output });
    }

    /// Reports the warnings in `view`, and its diagnosis with the log of the failing container.
    pub async fn report_findings(&mut self, view: &WatchView) {
        let cx = self.cx;
        let observation = &view.observation;
        for warning in &view.assessment.warnings {
            self.send_once(warning);
        }
        if let Some(hook) =
            observation.stage.as_ref().ok().and_then(|stage| stage.paused_by_hook.as_ref())
        {
            let deployment = observation.service.stage_lookup_id.as_deref().unwrap_or_default();
            self.send_once(&format!(
                "A lifecycle hook has paused the deployment, so the timeout is paused too. Roll \
                 back, or continue it with: aws ecs continue-service-deployment \
                 --service-deployment-arn {} --hook-id {}",
                shell_quote(deployment),
                shell_quote(hook)
            ));
        }

        let Some(diagnosis) = &view.assessment.diagnosis else { return };
        if !self.sent.insert(diagnosis.cause.clone()) {
            return;
        }
        let cause = diagnosis.cause.trim_end_matches('.');
        let text = format!("The deployment has a problem: {cause}. {}", diagnosis.fix);
        cx.notice(with_service_name(cx, self.target, &text));
        if let Some((id, container)) = &diagnosis.log_source
            && let Some(task) = observation.tasks.iter().find(|task| task.id == *id)
        {
            let lines = match cx.context.log_tail(task, container, LOG_LINES).await {
                Ok(lines) => lines,
                Err(problem) => vec![format!("The log could not be read: {problem}")],
            };
            let title = format!("Last log lines of {container} in task {}", task.short_id());
            cx.emit(EngineEvent::Output { title, lines });
        }
    }
}
