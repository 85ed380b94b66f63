//! Gives the TUI what only the command line layer has: the settings, and the means to change the
//! AWS profile and region.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;

use super::Host;
use super::args::PlanArgs;
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::plan::Proposal;
use crate::tui::{AccountChange, Connected, Environment, Theme, TuiSettings};

/// The host of a running TUI. It is replaced when the operator switches profile or region.
pub struct TuiHost(Mutex<Host>);

impl TuiHost {
    /// Wraps the host that the TUI starts with.
    pub fn new(host: Host) -> Arc<Self> {
        Arc::new(Self(Mutex::new(host)))
    }

    /// Returns the host that is in use now.
    pub fn current(&self) -> Host {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns the settings for a TUI that runs on this host, in this process's terminal.
    pub fn settings(self: &Arc<Self>) -> TuiSettings {
        let host = self.current();
        TuiSettings {
            profile: host.profile_name(),
            commands: host.commands,
            clock: host.clock,
            simulated: host.simulator_config.is_some(),
            read_only: host.is_read_only,
            max_age: host.config.max_age,
            theme: Theme::from_environment(|name| std::env::var(name).ok()),
            time_zone: jiff::tz::TimeZone::system(),
            environment: self.clone(),
        }
    }
}

#[async_trait]
impl Environment for TuiHost {
    async fn switch_account(&self, change: AccountChange) -> Result<Connected, Problem> {
        let mut host = self.current();
        if host.simulator_config.is_some() {
            return Err(ErrorKind::Refused.problem("the demo has only one account and one region"));
        }
        match change {
            AccountChange::Profile(profile) => host.use_profile(profile).await?,
            AccountChange::Region(region) => host.use_region(region),
        }
        let context = host.connect().await?;
        let connected =
            Connected { context, profile: host.profile_name(), commands: host.commands.clone() };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = host;
        Ok(connected)
    }

    async fn propose_file(&self, context: &Context, path: &Path) -> Result<Proposal, Problem> {
        let args = PlanArgs { file: Some(path.into()), ..PlanArgs::default() };
        let input = args.read_input(&self.current().config)?;
        let proposal = context.propose(input.plan, input.values).await;
        let (_, mut proposal) = input.value_issues.report(proposal.map(|it| (context, it)))?;
        proposal.warnings.extend(input.warnings);
        Ok(proposal)
    }
}
