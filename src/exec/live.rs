//! What AWS shows about a rotation right now, for front ends that only display it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::DeploymentOwner;
use crate::domain::{Problem, RevisionArn, ServiceRef, TriggerRef};

/// The state of a rotation's services, and which requests the executor's own checks would accept.
#[derive(Debug)]
pub struct LiveState {
    /// When AWS was read.
    pub checked_at: Timestamp,
    /// The revision that each service is on, and whose it is. Deleted services are left out.
    pub services: BTreeMap<ServiceRef, (RevisionArn, DeploymentOwner)>,
    /// The revision that each rule and schedule runs, or `None` if it was deleted. They are read
    /// only in a rotation of scheduled tasks.
    pub triggers: BTreeMap<TriggerRef, Option<RevisionArn>>,
    /// Why some requests would be refused.
    pub refusals: Vec<Problem>,
    /// No other rotation is working on one of the services.
    pub(super) services_are_free: bool,
    /// The next step forward would be accepted.
    pub(super) can_go_forward: bool,
    /// The readers that block step 5 could be added, provided that their preflight checks pass.
    pub(super) can_include_readers: bool,
    /// Someone else's deployment could be adopted.
    pub(super) can_adopt: bool,
    /// A rollback would be accepted without any consent.
    pub(super) can_roll_back: bool,
    /// A rollback would be accepted with the consent that the operator has already given.
    pub(super) can_resume_rollback: bool,
    /// A rollback needs a rebase, and would be accepted with one.
    pub(super) can_rebase: bool,
}
