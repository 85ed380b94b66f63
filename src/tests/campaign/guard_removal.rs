//! Shows that every guard is necessary: with the guard disabled, some seed breaks a promise.

use super::operator::draw_options_and_situation;
use super::run_seed_without;
use crate::tests::rng::Rng;

/// The seeds of a full campaign.
const SEEDS: std::ops::Range<u64> = 0..10_000;
/// How many seeds are run for each guard, at most.
const MAX_SEEDS_PER_GUARD: usize = 25;

/// Returns the name of each variant of `Guard`. It reads the source, so no guard can be forgotten.
fn guard_names() -> Vec<&'static str> {
    let source = include_str!("../../exec/guards/mod.rs");
    let (_, from_enum) = source.split_once("pub enum Guard {").unwrap();
    let (variants, _) = from_enum.split_once("\n}").unwrap();
    let names: Vec<_> = variants
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .filter_map(|line| line.split(['(', ',']).next())
        .collect();
    assert!(!names.is_empty());
    names
}

/// Returns a seed that breaks a promise without `guard` and passes with it, and the violation.
/// Only seeds whose starting situation concerns that guard are tried.
fn find_seed_that_needs(guard: &str) -> Option<(u64, String)> {
    let concerns_guard = |seed: &u64| {
        let (_, situation) = draw_options_and_situation(*seed, &mut Rng::new(*seed));
        situation.is_some_and(|situation| situation.guard == Some(guard))
    };
    for seed in SEEDS.filter(concerns_guard).take(MAX_SEEDS_PER_GUARD) {
        if let Some(violation) = run_seed_without(Some(guard.into()), seed).violation
            && run_seed_without(None, seed).violation.is_none()
        {
            return Some((seed, violation));
        }
    }
    None
}

#[test]
fn the_campaign_fails_without_each_guard() {
    let mut unneeded = Vec::new();
    for guard in guard_names() {
        match find_seed_that_needs(guard) {
            Some((seed, violation)) => println!("without {guard}: seed {seed}: {violation}"),
            None => unneeded.push(guard),
        }
    }
    assert!(unneeded.is_empty(), "no starting situation needs these guards: {unneeded:?}");
}

#[test]
fn every_guard_is_in_the_docs() {
    for guard in guard_names() {
        assert!(include_str!("../../../docs/safety.md").contains(&format!("`{guard}`")), "{guard}");
    }
}
