//! The simulator's seeded random number generator.

use serde::{Deserialize, Serialize};

/// A SplitMix64 generator. Its whole state is one number, so it can be saved with the account.
#[derive(Default, Serialize, Deserialize)]
pub struct SplitMix64(pub u64);

impl SplitMix64 {
    /// Returns the next random number.
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Returns 32 random hexadecimal digits.
    pub fn hex(&mut self) -> String {
        let high = self.next_u64();
        let low = self.next_u64();
        format!("{high:016x}{low:016x}")
    }
}
