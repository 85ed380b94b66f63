//! Measures how quickly the TUI draws, and how much CPU and memory it uses while it is left open.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use crate::measure::{Summary, cpu_seconds, peak_megabytes, summarize};
use crate::pty::Terminal;
use crate::support::Simulator;

/// The number of samples for each latency.
const SAMPLES: usize = 40;
/// The period over which CPU use is averaged.
const CPU_PERIOD: Duration = Duration::from_secs(30);

/// Runs the benchmark and prints its results.
pub fn run() {
    let simulator = Simulator::start("");
    let samples = (0..SAMPLES).map(|_| measure_first_frame(&simulator));
    print_latency("first frame", summarize(samples));
    print_resource_use("idle", start_tui(&simulator, "").wait_for("Rotate or rename a secret"));

    let (_simulator, mut terminal) = start_watching(500);
    print_resource_use("watching 500 tasks", &mut terminal);
    drop(terminal);

    let (_simulator, mut terminal) = start_watching(5000);
    let samples = (0..SAMPLES).map(|_| measure_sort(&mut terminal));
    print_latency("key to frame, 5,000 tasks", summarize(samples));
}

/// Measures the console in an account with 10,000 secrets, and prints the results.
pub fn run_console() {
    let simulator = Simulator::start("--empty --extra-parameters 10000");
    let samples = (0..SAMPLES).map(|_| measure_first_frame(&simulator));
    print_latency("first frame", summarize(samples));

    let start = Instant::now();
    let mut terminal = start_tui(&simulator, "");
    terminal.wait_for("/fleet/shared/");
    println!("first rows: {:.0} ms", milliseconds_since(start));
    terminal.wait_for("Secrets: 10000");
    println!("all rows: {:.1} s", start.elapsed().as_secs_f64());
    terminal.wait_for("Rotate or rename a secret");

    for (label, key) in [("move", "j"), ("sort", "s")] {
        let samples = (0..SAMPLES).map(|_| measure_key(&mut terminal, key));
        print_latency(&format!("key to frame, {label}"), summarize(samples));
    }
    // Each letter and its removal filter all the secrets again.
    terminal.press("/flee").wait_for("/flee█");
    let keys = ["t", "\x7f"].into_iter().cycle().take(SAMPLES);
    print_latency(
        "key to frame, filter",
        summarize(keys.map(|key| measure_key(&mut terminal, key))),
    );
}

/// Returns the milliseconds from pressing `key` until the screen has changed.
fn measure_key(terminal: &mut Terminal, key: &str) -> f64 {
    read_output_for(terminal, Duration::from_millis(170));
    let old_text = terminal.text();
    let start = Instant::now();
    terminal.press(key).wait_until("a new frame", |terminal| terminal.text() != old_text);
    milliseconds_since(start)
}

/// Starts changeover in a pseudo-terminal.
fn start_tui(simulator: &Simulator, args: &str) -> Terminal {
    Terminal::start(simulator.environment(), args)
}

/// Starts a simulator, and a TUI that is in step 4 for a service with `tasks` healthy tasks.
fn start_watching(tasks: usize) -> (Simulator, Terminal) {
    let simulator = Simulator::start(&format!("--empty --extra-services 1 --extra-tasks {tasks}"));
    // Run steps 1 to 3 without the TUI, and stop once step 4 has started.
    let args = "run --service fleet-1/service-0 --set TOKEN=generate --soak 1h --yes --json";
    let mut process = simulator.changeover(args).spawn().unwrap();
    let mut events = BufReader::new(process.stdout.take().unwrap()).lines();
    assert!(events.any(|event| event.unwrap().contains("Watching the deployment")));
    process.kill().unwrap();
    process.wait().unwrap();

    let mut terminal = start_tui(&simulator, "resume");
    terminal.wait_for(&format!("{tasks} of {tasks} healthy"));
    (simulator, terminal)
}

/// Returns the milliseconds from starting the TUI until its header is on the screen.
fn measure_first_frame(simulator: &Simulator) -> f64 {
    let start = Instant::now();
    let mut terminal = start_tui(simulator, "");
    terminal.wait_for("changeover");
    milliseconds_since(start)
}

/// Returns the milliseconds from pressing the sort key until the tasks are shown in the new order.
/// No other key causes as much work.
fn measure_sort(terminal: &mut Terminal) -> f64 {
    read_output_for(terminal, Duration::from_millis(370));
    let old_heading = task_table_heading(terminal);
    let start = Instant::now();
    terminal.press("s");
    terminal.wait_until("a new sort order", |terminal| task_table_heading(terminal) != old_heading);
    milliseconds_since(start)
}

/// Returns the heading of the task table, which marks the column that it is sorted by.
fn task_table_heading(terminal: &Terminal) -> Option<String> {
    terminal.text().lines().find(|line| line.contains("TASK")).map(String::from)
}

/// Returns the time since `start`, in milliseconds.
fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

/// Keeps reading the terminal's output for `duration`, without pressing any key.
fn read_output_for(terminal: &mut Terminal, duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        terminal.read_output(Duration::from_millis(20));
    }
}

/// Prints the median and the worst of some latencies in milliseconds.
fn print_latency(label: &str, latency: Summary) {
    println!("{label}: {:.1} ms, at worst {:.1} ms", latency.median, latency.worst);
}

/// Leaves the TUI alone for `CPU_PERIOD`, and prints its CPU use and peak memory.
fn print_resource_use(label: &str, terminal: &mut Terminal) {
    let cpu_before = cpu_seconds(terminal.pid());
    read_output_for(terminal, CPU_PERIOD);
    let cpu_used = cpu_seconds(terminal.pid()) - cpu_before;
    let percent = 100.0 * cpu_used / CPU_PERIOD.as_secs_f64();
    let megabytes = peak_megabytes(terminal.pid()).unwrap();
    println!("{label}: {percent:.2}% of a core, {megabytes:.0} MB");
}
