//! The fault campaign. From a seed come an account and a plan (`plot`), what goes wrong (`weather`),
//! what other people do (`strangers`) and what the operators decide (`openings`, `shift`, `calm`).
//! The `referee` holds every event to the six promises.

mod checker;
mod commands;
mod database;
mod ending;
mod faults;
mod guard_removal;
mod openings;
mod operator;
mod other_actors;
mod process;
mod recovery;
mod scenario;
mod store;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{env, thread};

use self::operator::Played;
use crate::exec::DISABLED_GUARD;

/// Seeds that once found a fault. What a seed does changes when the product's calls do, so each
/// fault also gets a scripted test where a script can bring it about.
const ONCE_FAILED: &[u64] = &[276, 1144, 3398, 4574, 5766, 5773, 5983, 6096, 6211, 6651];

/// `WITHOUT` names a guard to disable.
fn play(seed: u64) -> Played {
    play_without(env::var("WITHOUT").ok(), seed)
}

fn play_without(guard: Option<String>, seed: u64) -> Played {
    DISABLED_GUARD.set(guard);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
    runtime.unwrap().block_on(operator::work(seed))
}

fn hold_to_the_promises(seeds: impl Iterator<Item = u64> + Send) -> BTreeMap<&'static str, usize> {
    let (seeds, counts, broken) =
        (Mutex::new(seeds), Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::new()));
    let next = || seeds.lock().unwrap().next();
    let player = || {
        for seed in std::iter::from_fn(next) {
            let Ok(played) = std::panic::catch_unwind(|| play(seed)) else {
                broken.lock().unwrap().insert(seed, "a panic".into());
                continue;
            };
            let mut counts = counts.lock().unwrap();
            played
                .counts
                .iter()
                .for_each(|(what, times)| *counts.entry(*what).or_default() += times);
            broken.lock().unwrap().extend(played.violation.map(|what| (seed, what)));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(player);
        }
    });
    let (counts, broken) = (counts.into_inner().unwrap(), broken.into_inner().unwrap());
    counts.iter().for_each(|(what, times)| println!("{times:>9}  {what}"));
    broken.iter().for_each(|(seed, what)| println!("seed {seed}: {what}"));
    assert!(broken.is_empty(), "{} seeds failed; SEEDS=N tells the story of one", broken.len());
    counts
}

/// `SEEDS` is a range such as `0..10000`, or one seed, whose story is then told.
#[test]
fn seeds() {
    let wanted = env::var("SEEDS").unwrap_or("0..200".into());
    let number = |text: &str| text.parse::<u64>().expect("SEEDS is N, or FIRST..END");
    let Some((first, end)) = wanted.split_once("..") else {
        let played = play(number(&wanted));
        println!("{}", played.story.join("\n"));
        return assert_eq!(played.violation, None);
    };
    let counts = hold_to_the_promises(number(first)..number(end));
    // A campaign in which nothing happens would pass too.
    for what in [
        "killed",
        "torn write",
        "lost reply",
        "someone deploys",
        "suspended",
        "second rotation",
        "revocation",
        "offered action",
        "rollback requested during an action",
        "seed with state in S3",
        "healthy verdict",
        "deletion",
        "ended done",
        "ended rolled-back",
    ] {
        assert!(counts.contains_key(what) || counts["seed"] < 100, "no seed had: {what}");
    }
}

#[test]
fn seeds_that_once_failed() {
    hold_to_the_promises(ONCE_FAILED.iter().copied());
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..12 {
        assert_eq!(play(seed).story, play(seed).story);
    }
}
