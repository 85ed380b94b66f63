//! JSON for `changeover demo --list` and `changeover sim serve`.

use serde::Serialize;

/// One drill in the output of `changeover demo --list`.
#[derive(Serialize)]
pub struct DrillJson {
    /// The name that `changeover demo` accepts.
    pub name: &'static str,
    /// What happens in the drill.
    pub summary: String,
}

/// What `changeover sim serve` prints once it is listening.
#[derive(Serialize)]
pub struct SimulatorJson {
    /// The URL to use as `AWS_ENDPOINT_URL`.
    pub endpoint: String,
    /// The ID of the simulated account.
    pub account: String,
    /// The region of the simulated account.
    pub region: String,
}
