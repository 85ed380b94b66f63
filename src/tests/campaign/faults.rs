//! The faults that the campaign injects, and when it injects them.

use std::sync::Arc;
use std::time::Duration;

use Fault::*;
use serde_json::Value;

use super::checker::Attempt;
use super::state::SeedState;
use crate::machine::Step;
use crate::sim::{Account, ExternalEvent};
use crate::tests::fault_injector::is_write;

/// Something that goes wrong during an AWS call or a journal write.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The process is killed just before the call or write.
    KilledBefore,
    /// The process is killed after the call or write, before it learns the result.
    KilledAfter,
    /// AWS never gets the request.
    RequestLost,
    /// AWS handles the request, but its reply is lost.
    ReplyLost,
    /// The reply is delayed.
    ReplyLate,
    /// The request reaches AWS after the connection has broken.
    RequestLate,
    /// AWS throttles calls for a while.
    Throttling,
    /// The network is down for a while.
    NetworkLoss,
    /// AWS rejects the credentials as expired for a while.
    CredentialsExpire,
    /// The machine loses power, and only a part of the journal write reaches the disk.
    PartialWrite,
    /// Every journal write of this process fails from now on.
    DiskFull,
    /// The whole process stops for a while, as on a laptop that sleeps.
    Suspended,
}

impl Fault {
    /// Every fault. Changing the order changes what each seed does.
    pub const ALL: [Self; 12] = [
        KilledBefore,
        KilledAfter,
        RequestLost,
        ReplyLost,
        ReplyLate,
        RequestLate,
        Throttling,
        NetworkLoss,
        CredentialsExpire,
        PartialWrite,
        DiskFull,
        Suspended,
    ];

    /// Returns the name of the fault in the trace and in the totals.
    fn label(self) -> &'static str {
        match self {
            KilledBefore | KilledAfter => "killed",
            RequestLost => "lost request",
            ReplyLost => "lost reply",
            ReplyLate => "late reply",
            RequestLate => "late request",
            Throttling => "throttling",
            NetworkLoss => "network loss",
            CredentialsExpire => "expired credentials",
            PartialWrite => "partial write",
            DiskFull => "full disk",
            Suspended => "suspended",
        }
    }

    fn can_occur_at(self, site: FaultSite) -> bool {
        match self {
            KilledBefore | KilledAfter => true,
            PartialWrite | DiskFull => site == FaultSite::LocalJournal,
            RequestLost | ReplyLost | ReplyLate | RequestLate | Throttling | NetworkLoss
            | CredentialsExpire => site == FaultSite::AwsCall,
            // Suspensions are drawn separately, by `draw_suspension`.
            Suspended => false,
        }
    }
}

/// The kind of operation that a fault is injected into.
#[derive(Clone, Copy, PartialEq)]
pub enum FaultSite {
    /// A call to AWS.
    AwsCall,
    /// A write to a journal on disk.
    LocalJournal,
    /// A write to a journal in S3.
    S3Journal,
}

impl SeedState {
    /// Draws one of the enabled faults, with a probability of 1 in `odds`. Returns it if it can
    /// occur at `site`.
    pub fn draw_fault(&mut self, odds: usize, site: FaultSite) -> Option<Fault> {
        if !self.rng.one_in(odds) || self.enabled_faults.is_empty() {
            return None;
        }
        let fault = self.rng.pick(&self.enabled_faults);
        if !fault.can_occur_at(site) {
            return None;
        }
        self.count_and_log(fault.label());
        Some(fault)
    }

    /// Returns how long the process is suspended for now, if at all, and lets someone else change
    /// the account meanwhile. `intent` is the step of a write that the process has just journaled
    /// and is about to make.
    pub fn draw_suspension(
        &mut self,
        odds: usize,
        intent: Option<Step>,
        attempt: Attempt,
        account: &mut Account,
    ) -> Option<Duration> {
        let has_requests_in_flight = Arc::strong_count(&self.in_flight_token) > 1;
        if self.has_concurrent_commands || has_requests_in_flight {
            return None;
        }
        let planned = self.planned_suspension.take_if(|(step, _)| Some(*step) == intent);
        let is_suspended = planned.is_some()
            || (self.enabled_faults.contains(&Suspended) && self.rng.one_in(odds));
        if !is_suspended {
            return None;
        }
        let minimum = if planned.is_some() { Duration::from_secs(30) } else { Duration::ZERO };
        let pause = self.rng.duration(40).max(minimum);
        self.apply_hooks(attempt, account);
        self.checker.count(Suspended.label());
        self.log(format!("!! suspended for {pause:?}"));
        match planned {
            Some((_, change)) => self.apply_external_change(change, account),
            None => self.maybe_apply_external_change(1, account),
        }
        Some(pause)
    }

    /// Logs and checks a call that is about to reach AWS. Someone else may change the account
    /// first. Returns the call's fault, if any, and the delay of a late request or reply.
    pub fn before_call(
        &mut self,
        operation: &str,
        input: &Value,
        account: &mut Account,
    ) -> (Option<Fault>, Duration) {
        // Faults are most dangerous at a write, so they are most likely there.
        let odds = if operation == "PutObject" {
            40
        } else if is_write(operation) {
            8
        } else {
            120
        };
        self.maybe_apply_external_change(odds * 2, account);
        let planned_kill = self.planned_kill.take_if(|planned| *planned == operation);
        let fault =
            self.draw_fault(odds, FaultSite::AwsCall).or(planned_kill.map(|_| KilledBefore));
        let max_seconds = match fault {
            Some(ReplyLate | CredentialsExpire) => 20,
            Some(Throttling | NetworkLoss) => 8,
            _ => 2,
        };
        let duration = self.rng.duration(max_seconds);
        let seconds = duration.as_secs_f64();
        match fault {
            Some(Throttling) => account.apply_event(ExternalEvent::Throttling { seconds }),
            Some(NetworkLoss) => account.apply_event(ExternalEvent::NetworkLoss { seconds }),
            Some(CredentialsExpire) => {
                account.apply_event(ExternalEvent::CredentialsExpire { seconds })
            }
            _ => {}
        }

        let resource =
            ["Name", "Names", "SecretId", "taskDefinition", "family", "Key", "AccessKeyId"]
                .iter()
                .find_map(|field| input.get(field))
                .map(Value::to_string)
                .unwrap_or_default();
        let marker = if is_write(operation) { "=>" } else { "  " };
        self.log(format!("{marker} {operation} {resource}"));
        self.checker.check_request(input);
        (fault, duration)
    }
}
