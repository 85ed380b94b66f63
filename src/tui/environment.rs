//! What the TUI needs from the layer that starts it.

use std::path::Path;

use async_trait::async_trait;

use crate::context::Context;
use crate::domain::Problem;
use crate::plan::Proposal;
use crate::view::CommandBuilder;

/// The operations that depend on the command line and on the config file.
#[async_trait]
pub trait Environment: Send + Sync {
    /// Signs in and connects after `change`. This may prompt, so the terminal must be free. If it
    /// fails, the current connection stays in use.
    async fn switch_account(&self, change: AccountChange) -> Result<Connected, Problem>;

    /// Reads the plan file at `path`, and works out what it would change.
    async fn propose_file(&self, context: &Context, path: &Path) -> Result<Proposal, Problem>;
}

/// A switch to other credentials or to another region.
pub enum AccountChange {
    /// Use the AWS profile with this name.
    Profile(String),
    /// Use this AWS region.
    Region(String),
}

/// A new connection to AWS, and the settings that change with it.
pub struct Connected {
    pub context: Context,
    /// The name of the AWS profile, if one supplies the credentials.
    pub profile: Option<String>,
    /// Builds command lines that select the same profile and region.
    pub commands: CommandBuilder,
}
