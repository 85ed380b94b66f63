//! Measures `readers` on 1,000 services, first with an empty cache and then with a full one, and
//! compares it with the minimum time that AWS's quotas allow.

use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::measure::measure;
use crate::support::Simulator;

const SERVICES: u32 = 1000;
/// The number of task definition families in each page of ListTaskDefinitionFamilies.
const FAMILIES_PER_PAGE: u32 = 100;
// The quota that listing families and describing task definitions share.
const BURST: u32 = 50;
const CALLS_PER_SECOND: f64 = 20.0;

/// Runs the benchmark and prints its results.
pub fn run() {
    let simulator = Simulator::start(&format!("--empty --extra-services {SERVICES}"));
    let first = measure_search(&simulator, "first search");
    let second = measure_search(&simulator, "second search");

    // Each service has its own family and revision, and each revision takes one call.
    let calls = SERVICES + SERVICES / FAMILIES_PER_PAGE;
    let minimum = f64::from(calls - BURST) / CALLS_PER_SECOND;
    println!(
        "the first search takes {:.2} times the minimum, and {:.1} times as long as the second",
        first / minimum,
        first / second
    );
}

/// Runs one search, prints its time and its number of calls, and returns its time in seconds.
fn measure_search(simulator: &Simulator, label: &str) -> f64 {
    // Wait until the quotas allow a full burst.
    sleep(Duration::from_secs(6));
    let search = measure(&mut simulator.changeover("readers /fleet/service-999/token --json"));
    let result: Value = serde_json::from_str(&search.stdout).unwrap();
    assert_eq!(result["parameters"][0]["readers"][0]["name"], "fleet-4/service-999");

    let call_count = simulator.take_recorded_calls().len();
    println!("{label}: {:.1} s, {call_count} calls", search.cost.seconds);
    search.cost.seconds
}
