//! Measures a process's elapsed time, CPU time and memory, using Linux's `/proc`.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// The time and memory that a command needed.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub peak_megabytes: f64,
}

/// A command that has finished successfully.
pub struct MeasuredRun {
    pub cost: Cost,
    pub stdout: String,
}

/// Runs a command whose standard output is piped, asserts that it succeeds, and measures it.
pub fn measure(command: &mut Command) -> MeasuredRun {
    let start = Instant::now();
    let mut child = command.spawn().unwrap();
    let pipe = child.stdout.take().unwrap();
    let reader = thread::spawn(|| io::read_to_string(pipe).unwrap());

    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        peak = peak_megabytes(child.id()).unwrap_or(peak);
        // The interval grows with the elapsed time, so that it adds an error of about 0.5% at most.
        let interval = start.elapsed() / 200;
        thread::sleep(interval.clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
    let cost = Cost { seconds: start.elapsed().as_secs_f64(), peak_megabytes: peak };
    let stdout = reader.join().unwrap();
    assert!(child.wait().unwrap().success(), "{stdout}");
    MeasuredRun { cost, stdout }
}

/// Returns a process's peak resident memory so far, or `None` if it has exited.
pub fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let (_, after_label) = status.split_once("VmHWM:")?;
    let kibibytes: f64 = after_label.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// Returns the CPU time that a process's current threads have used.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let nanoseconds = threads.filter_map(|thread| {
        let statistics = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        let (time_on_cpu, _) = statistics.split_once(' ')?;
        time_on_cpu.parse::<f64>().ok()
    });
    nanoseconds.sum::<f64>() / 1e9
}

/// The median and the maximum of some samples.
pub struct Summary {
    pub median: f64,
    pub worst: f64,
}

/// Summarizes one or more samples.
pub fn summarize(samples: impl IntoIterator<Item = f64>) -> Summary {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    Summary { median: samples[samples.len() / 2], worst: samples[samples.len() - 1] }
}

/// Calls `work` for each input on its own thread, and returns the results in order. Use it only for
/// work that mostly waits, because competing for the CPU would distort the measurements.
pub fn in_parallel<Input: Send, Output: Send>(
    inputs: impl IntoIterator<Item = Input>,
    work: impl Fn(Input) -> Output + Sync,
) -> Vec<Output> {
    thread::scope(|scope| {
        let threads: Vec<_> = inputs.into_iter().map(|input| scope.spawn(|| work(input))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
