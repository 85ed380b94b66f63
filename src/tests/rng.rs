//! Choices from a seed. They use the simulator's dice, which no upgrade of a crate can change.

use std::time::Duration;

use crate::sim::SplitMix64;

pub struct Rng(SplitMix64);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(SplitMix64(SplitMix64(seed).next_u64()))
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.0.next_u64() % end as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Each of `items`, at even odds.
    pub fn some<T: Clone>(&mut self, items: &[T]) -> Vec<T> {
        items.iter().filter(|_| self.one_in(2)).cloned().collect()
    }

    pub fn time(&mut self, most_seconds: usize) -> Duration {
        Duration::from_millis(self.below(most_seconds * 1000) as u64)
    }

    pub fn word(&mut self) -> String {
        self.0.hex()
    }
}
