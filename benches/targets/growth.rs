//! Measures how time and memory grow when the input is ten times as large.

use std::fs;

use serde_json::{Value, json};

use crate::measure::{Cost, in_parallel, measure, summarize};
use crate::rotation::{Size, measure_rotation};
use crate::support::Simulator;

/// The number of times that `status` is measured for each length of journal.
const STATUS_SAMPLES: usize = 9;

/// Runs the benchmark and prints its table.
pub fn run() {
    let sizes = [
        Size { parameters: 20, services: 1, tasks: 4 },
        Size { parameters: 200, services: 1, tasks: 4 },
        Size { parameters: 12, services: 5, tasks: 4 },
        Size { parameters: 12, services: 50, tasks: 4 },
        Size { parameters: 12, services: 1, tasks: 100 },
        Size { parameters: 12, services: 1, tasks: 1000 },
    ];
    let rotations = in_parallel(sizes, |size| measure_rotation(size, ""));
    println!("{:<30}{:<28}MB", "", "seconds");
    print_row("20 to 200 parameters", rotations[0].cost, rotations[1].cost);
    print_row("5 to 50 services", rotations[2].cost, rotations[3].cost);
    print_row("100 to 1,000 tasks", rotations[4].cost, rotations[5].cost);

    let simulator = &rotations[1].simulator;
    let short_journal = measure_status(simulator, 10_000);
    let long_journal = measure_status(simulator, 100_000);
    print_row("10,000 to 100,000 records", short_journal, long_journal);
}

/// Prints the costs of a small and a large input, and their ratios.
fn print_row(label: &str, small: Cost, large: Cost) {
    let growth = |from: f64, to: f64| format!("{from:.2} to {to:.2} ({:.1}x)", to / from);
    let time = growth(small.seconds, large.seconds);
    let memory = growth(small.peak_megabytes, large.peak_megabytes);
    println!("{label:<30}{time:<28}{memory}");
}

/// Returns the median cost of `status` for a journal with `record_count` records.
fn measure_status(simulator: &Simulator, record_count: usize) -> Cost {
    resize_journal(simulator, record_count);
    let costs: Vec<_> =
        (0..STATUS_SAMPLES).map(|_| measure(&mut simulator.changeover("status")).cost).collect();
    Cost {
        seconds: summarize(costs.iter().map(|cost| cost.seconds)).median,
        peak_megabytes: summarize(costs.iter().map(|cost| cost.peak_megabytes)).median,
    }
}

/// Rewrites the only journal so that it has `record_count` records: its first record, which sets
/// the goal, and then its first effect being started, finished and undone, again and again.
fn resize_journal(simulator: &Simulator, record_count: usize) {
    let entries = fs::read_dir(simulator.home().join(".local/state/changeover")).unwrap().flatten();
    let path = entries.map(|entry| entry.path()).find(|path| path.is_file()).unwrap();
    let original = fs::read_to_string(&path).unwrap();
    let mut lines = original.lines();
    let header = lines.next().unwrap();
    let mut next_record =
        || serde_json::from_str::<Value>(lines.next().unwrap()).unwrap()["record"].take();
    let goal_set = next_record();
    let began = next_record();
    let finished = next_record();
    let mut undone = finished.clone();
    undone["event"] = json!({"undone": finished["event"]["finished"]});

    let mut records = vec![goal_set];
    let mut attempt = 0;
    while records.len() < record_count {
        attempt += 1;
        for (event, template) in [("began", &began), ("finished", &finished), ("undone", &undone)] {
            let mut record = template.clone();
            record["event"][event]["key"]["attempt"] = json!(attempt);
            records.push(record);
        }
    }
    records.truncate(record_count);

    let mut journal = format!("{header}\n");
    for (index, mut record) in records.into_iter().enumerate() {
        record["seq"] = json!(index + 1);
        let checksum = crc32fast::hash(record.to_string().as_bytes());
        journal += &format!("{{\"crc32\":\"{checksum:08x}\",\"record\":{record}}}\n");
    }
    fs::write(path, journal).unwrap();
}
