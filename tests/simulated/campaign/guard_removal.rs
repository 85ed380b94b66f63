//! Every guard earns its place: without it, the campaign finds a broken promise.

use super::play;
use crate::engine::DISABLED_GUARD;

/// Each guard, and a seed that failed without it. Seeds shift as the calls change, so the search
/// goes on from there.
const GUARDS: [(&str, u64); 16] = [
    ("ServiceUnchanged", 0),
    ("SecretsUnchanged", 0),
    ("SecretsAreOurs", 0),
    ("RevisionCanStart", 0),
    ("RevisionUnused", 0),
    ("NewValuesIntact", 0),
    ("NewSecretsExist", 0),
    ("NoValueReverted", 0),
    ("ValuesVerified", 0),
    ("ServicesUseNewReferences", 0),
    ("ServicesHealthy", 0),
    ("NoReaders", 0),
    ("NoRotationNeeds", 0),
    ("NoLaterWrite", 0),
    ("OldValueNotInUse", 0),
    ("NewValueNotInUse", 0),
];
const MOST_SEEDS: u64 = 1000;

/// The promise that `seed` breaks without `guard`, if it breaks none with it.
fn violation_without(guard: &'static str, seed: u64) -> Option<String> {
    DISABLED_GUARD.set(Some(guard));
    let violation = play(seed).violation;
    DISABLED_GUARD.set(None);
    violation.filter(|_| play(seed).violation.is_none())
}

#[test]
fn the_campaign_fails_without_each_guard() {
    for (guard, first) in GUARDS {
        let caught = |seed| Some((seed, violation_without(guard, seed)?));
        let (seed, violation) = (first..first + MOST_SEEDS)
            .find_map(caught)
            .unwrap_or_else(|| panic!("no seed needs {guard}"));
        println!("{guard}: seed {seed}: {violation}");
    }
}

#[test]
fn every_guard_is_listed_here_and_in_the_docs() {
    let source = include_str!("../../../src/engine/exec/guards/mod.rs");
    let variants = source.split_once("pub enum Guard {").unwrap().1.split_once("\n}").unwrap().0;
    let lines =
        variants.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("//"));
    let names: Vec<_> = lines.filter_map(|it| it.split(['(', ',']).next()).collect();
    assert_eq!(names, GUARDS.map(|(name, _)| name));
    for name in names {
        assert!(include_str!("../../../docs/safety.md").contains(&format!("`{name}`")), "{name}");
    }
}
