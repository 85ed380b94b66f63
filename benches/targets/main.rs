//! Measures the figures in `docs/benchmarks.md`, using the release binary in real time.
//!
//! Run it with `benches/run`. Arguments select benchmarks by name, and the default is all of them.

mod growth;
mod history;
mod large_account;
mod measure;
#[allow(dead_code, reason = "the binary tests use the other items")]
#[path = "../../tests/binary/pty.rs"]
mod pty;
mod readers;
mod rotation;
mod screen;
#[path = "../support/mod.rs"]
mod support;
mod verdict;

/// Each benchmark's name, and the function that runs it and prints its results.
const BENCHMARKS: [(&str, fn()); 11] = [
    ("rotation", rotation::run),
    ("verdict", verdict::run),
    ("screen", screen::run),
    ("console", screen::run_console),
    ("growth", growth::run),
    ("readers", readers::run),
    ("families", large_account::run_families),
    ("emergency", large_account::run_emergency),
    ("fleet", large_account::run_fleet),
    ("history", history::run),
    ("draining", rotation::run_with_draining),
];

fn main() {
    // Cargo adds flags of its own, such as `--bench`.
    let selected: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, run) in BENCHMARKS {
        if selected.is_empty() || selected.iter().any(|selection| selection == name) {
            println!("\n== {name}");
            run();
        }
    }
}
