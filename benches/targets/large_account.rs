//! Measures rotations in accounts with thousands of task definition families, schedules or
//! references.

use std::io::{self, BufRead, BufReader};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measure::{in_parallel, measure, peak_megabytes};
use crate::rotation::{POST_DELETE_WAIT_SECONDS, deployment_seconds};
use crate::support::Simulator;

const FAMILIES: u32 = 3000;
/// How often the longest benchmark prints its figures so far.
const REPORT_INTERVAL: Duration = Duration::from_mins(5);
const ONE_SERVICE: &str = "--empty --extra-services 1 --extra-tasks 4 --extra-parameters 1";
const ROTATE: &str = "run --service fleet-1/service-0 --soak 0 --yes";

/// Rotates one secret among 3,000 families with an empty cache, and then another with a full one.
pub fn run_families() {
    let simulator = Simulator::start(&format!("{ONE_SERVICE} --extra-families {FAMILIES}"));
    // Listing and describing share a quota of 20 calls a second, after a burst of 50.
    let one_scan = f64::from(FAMILIES + FAMILIES / 100 - 50) / 20.0;
    for (cache, variable) in [("empty", "SHARED_0"), ("full", "TOKEN")] {
        let args = format!("{ROTATE} --set {variable}=generate --delete-old");
        let seconds = measure(&mut simulator.changeover(&args)).cost.seconds;
        let calls = simulator.take_recorded_calls();
        let described = calls.iter().filter(|call| call.operation == "DescribeTaskDefinition");
        let own_work = seconds - deployment_seconds(&simulator, 0) - POST_DELETE_WAIT_SECONDS;
        println!(
            "{cache} cache: {seconds:.1} s, {:.2} times one scan; {own_work:.1} s apart from the \
             deployment and the wait; {} calls, {} of them DescribeTaskDefinition",
            seconds / one_scan,
            calls.len(),
            described.count()
        );
        // Wait until the quotas allow a full burst.
        sleep(Duration::from_secs(6));
    }
}

/// Measures the time to the first write of an emergency rotation, with an empty cache.
pub fn run_emergency() {
    let by_secret = "rotate /fleet/shared/p0 --value generate --soak 0 --yes".to_owned();
    let by_service = format!("{ROTATE} --set SHARED_0=generate");
    let accounts = ["--extra-families 3000", "--extra-schedules 2000"];
    let cases = accounts.into_iter().flat_map(|it| [(it, &by_service), (it, &by_secret)]);
    let rows = in_parallel(cases, |(account, command)| {
        let simulator = Simulator::start(&format!("{ONE_SERVICE} {account}"));
        let start = Instant::now();
        measure(&mut simulator.changeover(&format!("{command} --emergency")));
        let calls = simulator.recorded_calls();
        let first_write = calls.iter().find(|call| call.operation == "PutParameter").unwrap();
        format!("{account}, {command}: {:.1} s", (first_write.at - start).as_secs_f64())
    });
    println!("{}", rows.join("\n"));
}

/// Renames 1,000 parameters that 300 services share, with the output in a pipe.
pub fn run_fleet() {
    let simulator =
        Simulator::start("--empty --extra-services 300 --extra-tasks 1 --extra-parameters 1000");
    let args = format!(
        "{ROTATE} --rename /fleet/shared/=/fleet/moved/ --include-readers --wave-size 50 \
         --delete-old"
    );
    let (output, pipe) = io::pipe().unwrap();
    let mut child =
        simulator.changeover(&args).stdout(pipe.try_clone().unwrap()).stderr(pipe).spawn().unwrap();

    let start = Instant::now();
    let mut last = (start, String::new());
    let mut longest_silence = (Duration::ZERO, String::new());
    let mut peak = 0.0;
    let mut next_report = REPORT_INTERVAL;
    let report = |peak: f64, (silence, after): &(Duration, String)| {
        let elapsed = start.elapsed();
        println!("{elapsed:.0?}: {peak:.0} MB at the peak; {silence:.1?} of silence after {after}");
    };
    for line in BufReader::new(output).lines().map(Result::unwrap) {
        let (printed_at, previous) = std::mem::replace(&mut last, (Instant::now(), line));
        longest_silence = longest_silence.max((last.0 - printed_at, previous));
        peak = peak_megabytes(child.id()).unwrap_or(peak);
        if start.elapsed() > next_report {
            report(peak, &longest_silence);
            next_report += REPORT_INTERVAL;
        }
    }
    assert!(child.wait().unwrap().success(), "{}", last.1);
    report(peak, &longest_silence);
}
