//! Counts the requests to S3 that commands make when the state store has 500 finished rotations.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::measure::measure;
use crate::pty::Terminal;
use crate::support::Simulator;

const ROTATIONS: usize = 500;
const STATE: &str = "--state s3://team/state";

/// Runs the benchmark and prints its results.
pub fn run() {
    let simulator =
        Simulator::start("--empty --extra-services 1 --extra-tasks 1 --extra-parameters 1");
    let rotate = |variable: &str| {
        simulator.changeover(&format!(
            "run --service fleet-1/service-0 --set {variable}=generate --rotate-again --soak 0 \
             --yes --delete-old --json {STATE}"
        ))
    };
    simulator.send("s3", "PUT /team HTTP/1.0", "");
    let events = measure(&mut rotate("TOKEN")).stdout;
    let end: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
    copy_journal(&simulator, end["id"].as_str().unwrap());

    let count = |label: &str, run: &dyn Fn()| {
        // Each command starts on a machine that has no cache.
        fs::remove_dir_all(simulator.home().join(".local")).ok();
        simulator.take_recorded_calls();
        run();
        let calls = simulator.take_recorded_calls();
        let gets = calls.iter().filter(|call| call.request_line.starts_with("GET /team"));
        let (listings, objects): (Vec<_>, Vec<_>) =
            gets.partition(|call| call.request_line.contains("list-type"));
        println!("{label}: {} GetObject, {} ListObjectsV2", objects.len(), listings.len());
    };
    let finish = |mut command: Command| drop(measure(&mut command));
    count("run, before there is an index", &|| finish(rotate("SHARED_0")));
    count("run", &|| finish(rotate("TOKEN")));
    count("status ID", &|| finish(simulator.changeover(&format!("status r499 {STATE}"))));
    count("the first screen", &|| {
        Terminal::start(simulator.environment(), STATE).wait_for("/fleet/shared/").close();
    });
}

/// Stores copies of the journal `id`, as `r0` and so on.
fn copy_journal(simulator: &Simulator, id: &str) {
    let path = |id: &str| format!("/team/state/journals/{id}/000000.jsonl HTTP/1.0");
    let journal = simulator.send("s3", &format!("GET {}", path(id)), "");
    let (first_line, records) = journal.split_once('\n').unwrap();
    let mut header = serde_json::from_str::<Value>(first_line).unwrap()["header"].take();
    for id in (0..ROTATIONS).map(|number| format!("r{number}")) {
        header["id"] = id.as_str().into();
        let checksum = crc32fast::hash(header.to_string().as_bytes());
        let first_line = format!(r#"{{"format":2,"crc32":"{checksum:08x}","header":{header}}}"#);
        simulator.send("s3", &format!("PUT {}", path(&id)), &format!("{first_line}\n{records}"));
    }
}
