//! The fault campaign, which runs random rotations and checks the six promises of `docs/safety.md`.
//!
//! Each seed generates an account and a plan (`scenario`), injected faults (`faults`), changes by
//! other people (`other_actors`) and the operators' commands (`starting_situations`, `operator`,
//! `recovery`). After every event, the `checker` compares the account with the promises.
//!
//! A seed replays exactly only while the random draws stay in the same order.

mod access_keys;
mod checker;
mod commands;
mod database;
mod faults;
mod final_state;
mod guard_removal;
mod iac;
mod operator;
mod other_actors;
mod other_readers;
mod process;
mod recovery;
mod scenario;
mod starting_situations;
mod state;
mod store;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{env, thread};

use self::operator::SeedResult;
use crate::exec::DISABLED_GUARD;

/// Seeds that once found a bug. A seed's behaviour changes when the product's AWS calls change, so
/// each of these bugs also has a scripted test, where a script can reproduce it.
const REGRESSION_SEEDS: &[u64] =
    &[178, 236, 276, 618, 787, 842, 1016, 1144, 3398, 4574, 5766, 5773, 5983, 6096, 6211, 6651];

/// Events that must occur in any run of 100 seeds or more. Otherwise a campaign in which nothing
/// happens would pass.
const REQUIRED_EVENTS: [&str; 29] = [
    "killed",
    "partial write",
    "lost reply",
    "someone deploys",
    "someone adds a state machine",
    "someone adds a pipe",
    "someone adds a Batch job",
    "someone adds a CodeBuild project",
    "someone adds a Lambda function",
    "a program reads a secret",
    "suspended",
    "second rotation",
    "revocation",
    "offered action",
    "rollback requested during an action",
    "seed with state in S3",
    "seed with no service",
    "seed with separate secrets",
    "seed that starts from a secret",
    "seed with an access key",
    "access key deactivated",
    "access key activated again",
    "access key deleted",
    "readers added later",
    "handoff",
    "healthy result",
    "deletion",
    "ended done",
    "ended rolled-back",
];

/// Runs one seed. If the environment variable `WITHOUT` is set, that guard is disabled.
fn run_seed(seed: u64) -> SeedResult {
    run_seed_without(env::var("WITHOUT").ok(), seed)
}

/// Runs one seed on its own virtual clock, with the given guard disabled.
fn run_seed_without(disabled_guard: Option<String>, seed: u64) -> SeedResult {
    DISABLED_GUARD.set(disabled_guard);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
    runtime.unwrap().block_on(operator::simulate(seed))
}

/// Runs `seeds` on all cores, and asserts that none breaks a promise. Prints and returns how often
/// each kind of event occurred.
fn assert_seeds_pass(seeds: impl Iterator<Item = u64> + Send) -> BTreeMap<&'static str, usize> {
    let seeds = Mutex::new(seeds);
    let totals = Mutex::new(BTreeMap::new());
    let failures = Mutex::new(BTreeMap::new());
    let next_seed = || seeds.lock().unwrap().next();
    let worker = || {
        while let Some(seed) = next_seed() {
            let Ok(result) = std::panic::catch_unwind(|| run_seed(seed)) else {
                failures.lock().unwrap().insert(seed, "panicked".into());
                continue;
            };
            for (event, count) in result.counts {
                *totals.lock().unwrap().entry(event).or_default() += count;
            }
            if let Some(violation) = result.violation {
                failures.lock().unwrap().insert(seed, violation);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(worker);
        }
    });

    let totals = totals.into_inner().unwrap();
    for (event, count) in &totals {
        println!("{count:>9}  {event}");
    }
    let failures = failures.into_inner().unwrap();
    for (seed, violation) in &failures {
        // `.ci/sabotage` searches for lines in this format.
        println!("seed {seed}: {violation}");
    }
    assert!(failures.is_empty(), "{} seeds failed; set SEEDS=N to trace one", failures.len());
    totals
}

/// Runs the seeds in the environment variable `SEEDS`. That is a range such as `0..10000`, or a
/// single seed, whose trace is then printed.
#[test]
fn seeds() {
    let selection = env::var("SEEDS").unwrap_or("0..200".into());
    let parse = |text: &str| text.parse::<u64>().expect("SEEDS must be N or FIRST..END");
    let Some((first, end)) = selection.split_once("..") else {
        let result = run_seed(parse(&selection));
        println!("{}", result.trace.join("\n"));
        assert_eq!(result.violation, None);
        return;
    };
    let totals = assert_seeds_pass(parse(first)..parse(end));
    if totals["seed"] >= 100 {
        for event in REQUIRED_EVENTS {
            assert!(totals.contains_key(event), "no seed had this event: {event}");
        }
    }
}

#[test]
fn seeds_that_once_failed() {
    assert_seeds_pass(REGRESSION_SEEDS.iter().copied());
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..12 {
        assert_eq!(run_seed(seed).trace, run_seed(seed).trace);
    }
}
