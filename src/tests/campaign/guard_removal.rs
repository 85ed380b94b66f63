//! Every guard earns its place: without it, the campaign finds a broken promise.

use super::operator::draw_start;
use super::play_without;
use crate::tests::rng::Rng;

/// The seeds of a full campaign.
const SEEDS: std::ops::Range<u64> = 0..10_000;
const MOST_TRIES: usize = 25;

/// The name of each variant of `Guard`.
fn guards() -> Vec<&'static str> {
    let source = include_str!("../../exec/guards/mod.rs");
    let variants = source.split_once("pub enum Guard {").unwrap().1.split_once("\n}").unwrap().0;
    let lines =
        variants.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("//"));
    let names: Vec<_> = lines.filter_map(|it| it.split(['(', ',']).next()).collect();
    assert!(!names.is_empty());
    names
}

/// A seed that breaks a promise without `guard` and none with it. Only those are tried whose
/// opening is about that guard.
fn seed_that_needs(guard: &str) -> Option<(u64, String)> {
    let opening = |seed| draw_start(&mut Rng::new(seed)).1;
    let seeds = SEEDS.filter(|seed| opening(*seed).is_some_and(|it| it.guard == Some(guard)));
    seeds.take(MOST_TRIES).find_map(|seed| {
        let violation = play_without(Some(guard.into()), seed).violation?;
        play_without(None, seed).violation.is_none().then_some((seed, violation))
    })
}

#[test]
fn the_campaign_fails_without_each_guard() {
    let mut unneeded = Vec::new();
    for guard in guards() {
        match seed_that_needs(guard) {
            Some((seed, violation)) => println!("without {guard}: seed {seed}: {violation}"),
            None => unneeded.push(guard),
        }
    }
    assert!(unneeded.is_empty(), "no opening shows the need for {unneeded:?}");
}

#[test]
fn every_guard_is_in_the_docs() {
    for guard in guards() {
        assert!(include_str!("../../../docs/safety.md").contains(&format!("`{guard}`")), "{guard}");
    }
}
