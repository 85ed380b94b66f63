//! The headings under which `--help` groups the flags.

/// The heading of the flags that choose services.
pub const SERVICES: &str = "Services";
/// The heading of the flags that say how secrets change.
pub const SECRETS: &str = "Secrets";
/// The heading of the flags that choose the kind of rotation.
pub const MODE: &str = "Rotation mode";
/// The heading of the flags that add workloads and order their deployment.
pub const ROLLOUT: &str = "Rollout";
/// The heading of the flags that configure step 4.
pub const WATCH: &str = "Watching the deployment (step 4)";
/// The heading of the flags that configure step 5 and the trash.
pub const DELETION: &str = "Deleting or retaining secrets";
/// The heading of the flags that configure the search for readers.
pub const SEARCH: &str = "Searching for readers";
/// The heading of the flags that approve steps in advance.
pub const APPROVAL: &str = "Running without the TUI";
/// The heading of the flags that bypass a safety check.
pub const OVERRIDES: &str = "Overriding safety checks";
/// The heading of the flags that deal with hooks and other shell commands.
pub const HOOKS: &str = "Hooks and commands";
/// The heading of the global flags that choose the AWS account.
pub const CONNECTION: &str = "AWS connection";
/// The heading of the global flags that locate journals and settings.
pub const STATE: &str = "State and configuration";
/// The heading of the global flags that control the output.
pub const OUTPUT: &str = "Output";
