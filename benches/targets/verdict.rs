//! Measures how soon changeover and two other tools report a completed deployment, and how soon
//! changeover reports that tasks cannot start.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::measure::{Summary, in_parallel, summarize};
use crate::support::Simulator;

const RUNS: u32 = 20;
/// The other tools are Python programs, which need a lot of CPU time to start. More runs at once
/// would slow each other down.
const PARALLEL_RUNS: u32 = 5;

/// A tool that can wait for a deployment.
#[derive(Clone, Copy)]
enum Tool {
    Changeover,
    AwsCli,
    EcsDeploy,
}

impl Tool {
    const ALL: [Self; 3] = [Self::Changeover, Self::AwsCli, Self::EcsDeploy];

    /// Returns the tool's name in the table of results.
    fn label(self) -> &'static str {
        match self {
            Self::Changeover => "changeover",
            Self::AwsCli => "aws ecs wait services-stable",
            Self::EcsDeploy => "ecs-deploy",
        }
    }

    /// Deploys `service`, and returns the Unix time at which the tool reported success.
    fn deploy(self, simulator: &Simulator, service: &str) -> f64 {
        match self {
            Self::Changeover => {
                let args = format!(
                    "run --service fleet-1/{service} --set TOKEN=generate --soak 0 --yes --json"
                );
                time_of_output(&mut simulator.changeover(&args), r#""verdict":"healthy""#)
            }
            Self::AwsCli => {
                let update =
                    json!({"cluster": "fleet-1", "service": service, "forceNewDeployment": true});
                simulator.call("UpdateService", &update);
                let wait =
                    format!("aws ecs wait services-stable --cluster fleet-1 --services {service}");
                time_of_success(&mut simulator.third_party_client(&wait))
            }
            Self::EcsDeploy => {
                let deploy = format!("ecs deploy fleet-1 {service} --no-deregister");
                time_of_output(&mut simulator.third_party_client(&deploy), "Deployment successful")
            }
        }
    }
}

/// Runs the benchmark and prints its table.
pub fn run() {
    let mut delays_by_run = Vec::new();
    for first in (0..RUNS).step_by(PARALLEL_RUNS as usize) {
        delays_by_run.extend(in_parallel(first..first + PARALLEL_RUNS, measure_success_delays));
    }
    println!("{:<42}median   worst    too early", "seconds after");
    for (index, tool) in Tool::ALL.into_iter().enumerate() {
        let delays = delays_by_run.iter().map(|delays| delays[index]);
        let (too_early, valid): (Vec<_>, Vec<_>) = delays.partition(|delay| *delay < 0.0);
        let Summary { median, worst } = summarize(valid);
        println!("ECS finishes: {:<28}{median:<9.2}{worst:<9.2}{}", tool.label(), too_early.len());
    }
    let Summary { median, worst } = summarize(in_parallel(0..RUNS, measure_failure_delay));
    println!("{:<42}{median:<9.2}{worst:.2}", "the third task fails to start");
}

/// Has each tool deploy its own service in one account. Returns, for each tool, the seconds from
/// when ECS completed the deployment until the tool reported it. That is negative if it was early.
fn measure_success_delays(run: u32) -> Vec<f64> {
    // Stagger the runs, so that their processes do not all start at once.
    sleep(Duration::from_millis(1537) * (run % PARALLEL_RUNS));
    // Each run has a different drain time, so that its deployments complete at a different point
    // between two polls.
    let simulator =
        Simulator::start(&format!("--empty --extra-services 3 --extra-tasks 4 --drain {run}"));
    in_parallel(Tool::ALL.into_iter().enumerate(), |(index, tool)| {
        let service = format!("service-{index}");
        let reported_at = tool.deploy(&simulator, &service);
        reported_at - wait_for_completion(&simulator, &service)
    })
}

/// Waits until ECS has completed the deployment of `service`, and returns the Unix time of that.
fn wait_for_completion(simulator: &Simulator, service: &str) -> f64 {
    loop {
        // Sleep first, because reads are eventually consistent.
        sleep(Duration::from_secs(2));
        let input = json!({"cluster": "fleet-1", "services": [service]});
        let response = simulator.call("DescribeServices", &input);
        let deployment = &response["services"][0]["deployments"][0];
        if deployment["rolloutState"] == "COMPLETED" {
            return deployment["updatedAt"].as_f64().unwrap();
        }
    }
}

/// Returns the seconds from when the third task fails to start until changeover reports a failure.
fn measure_failure_delay(run: u32) -> f64 {
    // Stagger the runs, so that their processes do not all start at once.
    sleep(Duration::from_millis(337) * run);
    let simulator = Simulator::start("--drill cannot-start");
    let args =
        "run --service prod/api --rename /legacy/api/=/prod/api/ --on-failure stop --yes --json";
    let reported_at =
        time_of_output(&mut simulator.changeover(args), r#""verdict":"cannot-start""#);

    let filter = json!({"cluster": "prod", "serviceName": "api", "desiredStatus": "STOPPED"});
    let task_arns = simulator.call("ListTasks", &filter)["taskArns"].take();
    let response = simulator.call("DescribeTasks", &json!({"cluster": "prod", "tasks": task_arns}));
    let mut failure_times = Vec::new();
    for task in response["tasks"].as_array().unwrap() {
        if task["stopCode"] == "TaskFailedToStart" {
            failure_times.push(task["stoppedAt"].as_f64().unwrap());
        }
    }
    failure_times.sort_by(f64::total_cmp);
    reported_at - failure_times[2]
}

/// Runs a command to its end, and returns the Unix time at which it first printed `text`.
fn time_of_output(command: &mut Command, text: &str) -> f64 {
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let was_printed = lines.any(|line| line.contains(text));
    let printed_at = unix_time();
    // Read the rest, so that the command does not block on a full pipe.
    lines.for_each(drop);
    child.wait().unwrap();
    assert!(was_printed, "{command:?} never printed {text}");
    printed_at
}

/// Runs a command, asserts that it succeeds, and returns the Unix time at which it closed its
/// standard output.
fn time_of_success(command: &mut Command) -> f64 {
    let mut child = command.spawn().unwrap();
    std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
    let finished_at = unix_time();
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    finished_at
}

/// Returns the current time in seconds since the Unix epoch, as ECS's timestamps are.
fn unix_time() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}
