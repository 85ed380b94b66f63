//! Measures a whole rotation, and compares it with the minimum time that AWS's quotas and ECS's
//! deployments allow.

use serde_json::json;

use crate::measure::{Cost, in_parallel, measure};
use crate::support::Simulator;

/// The number of services in each wave after the canary.
const WAVE_SIZE: usize = 10;
/// The wait before the check after a deletion, which lets eventually consistent reads catch up.
pub const POST_DELETE_WAIT_SECONDS: f64 = 5.0;

/// The size of a rotation.
#[derive(Clone, Copy)]
pub struct Size {
    /// The number of parameters to rename. Every service uses all of them.
    pub parameters: usize,
    pub services: usize,
    /// The number of tasks in each service.
    pub tasks: usize,
}

/// A finished rotation, with the simulator in which it ran.
pub struct MeasuredRotation {
    pub simulator: Simulator,
    pub cost: Cost,
}

/// Runs the benchmark with the simulator's default deployments, which take seconds.
pub fn run() {
    print_table("");
}

/// Runs the benchmark with tasks that drain for AWS's default of 300 seconds.
pub fn run_with_draining() {
    print_table("--drain 300");
}

/// Runs and measures all five steps of a rotation. `serve_args` are added to `sim serve`.
pub fn measure_rotation(size: Size, serve_args: &str) -> MeasuredRotation {
    let Size { parameters, services, tasks } = size;
    let simulator = Simulator::start(&format!(
        "--empty --extra-services {services} --extra-tasks {tasks} \
         --extra-parameters {parameters} {serve_args}"
    ));
    let service_flags: String =
        (0..services).map(|index| format!("--service fleet-1/service-{index} ")).collect();
    let args = format!(
        "run {service_flags} --rename /fleet/shared/=/fleet/moved/ --wave-size {WAVE_SIZE} \
         --soak 0 --yes --delete-old"
    );
    let cost = measure(&mut simulator.changeover(&args)).cost;
    MeasuredRotation { simulator, cost }
}

/// Measures four sizes of rotation, and prints a row for each.
fn print_table(serve_args: &str) {
    let sizes = [
        Size { parameters: 12, services: 1, tasks: 4 },
        Size { parameters: 200, services: 1, tasks: 4 },
        Size { parameters: 12, services: 50, tasks: 4 },
        Size { parameters: 200, services: 50, tasks: 4 },
    ];
    println!("parameters  services  time     quotas   ECS      minimum  ratio    first write");
    for row in in_parallel(sizes, |size| measure_row(size, serve_args)) {
        println!("{row}");
    }
}

/// Measures one rotation, and returns its row of the table. All times are in seconds.
fn measure_row(size: Size, serve_args: &str) -> String {
    let MeasuredRotation { simulator, cost } = measure_rotation(size, serve_args);
    let seconds = cost.seconds;
    let quotas = seconds_required_by_quotas(size);
    let ecs = seconds_spent_deploying(&simulator, size.services);
    let minimum = quotas + ecs + POST_DELETE_WAIT_SECONDS;
    let ratio = seconds / minimum;

    let calls = simulator.recorded_calls();
    let first_write = calls.iter().find(|call| call.operation == "PutParameter").unwrap();
    let until_first_write = (first_write.at - calls[0].at).as_secs_f64();
    format!(
        "{:<12}{:<10}{seconds:<9.1}{quotas:<9.1}{ecs:<9.1}{minimum:<9.1}{ratio:<9.2}\
         {until_first_write:.1}",
        size.parameters, size.services
    )
}

/// Returns the time that ECS spent deploying: the sum of the slowest deployment in each wave.
fn seconds_spent_deploying(simulator: &Simulator, services: usize) -> f64 {
    let canary = deployment_seconds(simulator, 0);
    let others: Vec<_> = (1..services).map(|index| deployment_seconds(simulator, index)).collect();
    let slowest_in = |wave: &[f64]| wave.iter().copied().fold(0.0, f64::max);
    canary + others.chunks(WAVE_SIZE).map(slowest_in).sum::<f64>()
}

/// Returns how long the latest deployment of a service took, according to ECS.
pub fn deployment_seconds(simulator: &Simulator, service_index: usize) -> f64 {
    let input = json!({"cluster": "fleet-1", "services": [format!("service-{service_index}")]});
    let response = simulator.call("DescribeServices", &input);
    let deployment = &response["services"][0]["deployments"][0];
    deployment["updatedAt"].as_f64().unwrap() - deployment["createdAt"].as_f64().unwrap()
}

/// Returns the time that AWS's quotas require for the calls that no rotation can avoid.
fn seconds_required_by_quotas(size: Size) -> f64 {
    let ssm_quota = Quota { burst: 3, calls_per_second: 3.0 };
    let register_quota = Quota { burst: 20, calls_per_second: 1.0 };
    let writes = ssm_quota.seconds_for(size.parameters);
    let label_reads = ssm_quota.seconds_for(size.parameters);
    // DeleteParameters accepts ten names in each call.
    let deletions = ssm_quota.seconds_for(size.parameters.div_ceil(10));
    let registrations = register_quota.seconds_for(size.services);
    writes + label_reads + deletions + registrations
}

/// An AWS rate limit.
struct Quota {
    /// The number of calls that can be made without waiting.
    burst: usize,
    calls_per_second: f64,
}

impl Quota {
    /// Returns the shortest time in which `calls` calls can be made.
    fn seconds_for(&self, calls: usize) -> f64 {
        calls.saturating_sub(self.burst) as f64 / self.calls_per_second
    }
}
