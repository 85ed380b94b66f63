//! Seeded random choices for tests.

use std::time::Duration;

use crate::sim::SplitMix64;

/// A random number generator. It uses the simulator's algorithm, so upgrading a dependency cannot
/// change what a seed generates.
pub struct Rng(SplitMix64);

impl Rng {
    /// Creates a generator. The seed is scrambled first, so consecutive seeds are unrelated.
    pub fn new(seed: u64) -> Self {
        Self(SplitMix64(SplitMix64(seed).next_u64()))
    }

    /// Returns a number in `0..end`.
    pub fn below(&mut self, end: usize) -> usize {
        (self.0.next_u64() % end as u64) as usize
    }

    /// Returns true with a probability of 1 in `odds`.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    /// Returns one of `items`, which must not be empty.
    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Returns a subset of `items`. Each item is included with a probability of one half.
    pub fn subset<T: Clone>(&mut self, items: &[T]) -> Vec<T> {
        items.iter().filter(|_| self.one_in(2)).cloned().collect()
    }

    /// Returns a whole number of milliseconds that is less than `max_seconds`.
    pub fn duration(&mut self, max_seconds: usize) -> Duration {
        Duration::from_millis(self.below(max_seconds * 1000) as u64)
    }

    /// Returns a string of hexadecimal digits.
    pub fn hex_string(&mut self) -> String {
        self.0.hex()
    }
}
