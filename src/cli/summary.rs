//! The summary that ends a command.

use std::time::Duration;

use tokio::time::timeout;

use super::{Exit, Invocation};
use crate::exec::LiveState;
use crate::machine::Rotation;
use crate::report::{json, plain};
use crate::view::StatusSummary;

/// How long a summary waits for AWS before it falls back on the journal.
const CHECK_LIMIT: Duration = Duration::from_secs(3);

impl Invocation<'_> {
    /// What AWS shows about `rotation`, if that can be read at once.
    pub async fn check_aws(&self, rotation: &Rotation) -> Option<LiveState> {
        let checking = async {
            let context = match self.context.get() {
                Some(context) => context.clone(),
                None => {
                    self.host.connect_in(Some(rotation.header.account.region.clone())).await.ok()?
                }
            };
            LiveState::check(&context, rotation).await
        };
        self.host.interrupts.unless_raised(timeout(CHECK_LIMIT, checking)).await?.ok()?
    }

    /// Ends a command that has driven `rotation`, or found nothing to do for it.
    pub async fn conclude(&mut self, rotation: &Rotation, exit: Exit) -> Exit {
        self.concluded = Some((rotation.clone(), exit));
        let aws = self.check_aws(rotation).await;
        self.sum_up(&StatusSummary::of(rotation, false).checked(aws.as_ref()), exit)
    }

    /// Prints the closing summary, with the commands that the operator can run next.
    pub fn sum_up(&mut self, briefing: &StatusSummary, exit: Exit) -> Exit {
        if self.json {
            let mut event = json::briefing(briefing, &self.host.commands);
            event["exit"] = (exit as u8).into();
            event["at"] = self.host.clock.now().to_string().into();
            self.console.event("end", event);
        } else {
            self.console.result(plain::briefing(briefing, &self.host.commands));
        }
        exit
    }
}
