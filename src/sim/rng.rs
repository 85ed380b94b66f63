//! The simulator's seeded random number generator.

use serde::{Deserialize, Serialize};

/// A SplitMix64 generator. Its whole state is one number, so it can be saved with the account.
#[derive(Default, Serialize, Deserialize)]
// @rename SplitMix64
pub struct Dice(pub u64);

impl Dice {
    /// Returns the next random number.
    // @rename next_u64
    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Returns 32 random hexadecimal digits.
    pub fn hex(&mut self) -> String {
        let high = self.roll();
        let low = self.roll();
        format!("{high:016x}{low:016x}")
    }
}
