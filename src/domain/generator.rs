//! Generates random values of a given length and alphabet.

use std::collections::BTreeSet;

use rand::CryptoRng;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::SecretValue;

/// The settings for generating a random value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generator {
    /// The number of characters.
    pub length: usize,
    /// The name of a built-in alphabet, or the characters of a custom one.
    pub alphabet: String,
}

/// The default is 32 letters and digits, which are safe in URLs and shells.
impl Default for Generator {
    fn default() -> Self {
        Self { length: 32, alphabet: "alphanumeric".into() }
    }
}

impl Generator {
    /// Parses `LENGTH` or `LENGTH:ALPHABET`. Empty text gives the default settings.
    pub fn parse(text: &str) -> Result<Self, GeneratorError> {
        let (length, alphabet) = match text.split_once(':') {
            Some((length, alphabet)) => (length, Some(alphabet)),
            None => (text, None),
        };
        let length = match length.trim() {
            "" => None,
            digits => Some(digits.parse().map_err(|_| GeneratorError::InvalidLength)?),
        };
        Self::default().with_settings(length, alphabet)
    }

    /// Replaces the settings that are given, and validates the result.
    pub fn with_settings(
        self,
        length: Option<usize>,
        alphabet: Option<&str>,
    ) -> Result<Self, GeneratorError> {
        let generator = Self {
            length: length.unwrap_or(self.length),
            alphabet: alphabet.map_or(self.alphabet, String::from),
        };
        if !(8..=8192).contains(&generator.length) {
            return Err(GeneratorError::InvalidLength);
        }
        let characters = generator.characters();
        // Without this check, a misspelled alphabet name would be accepted as a small alphabet.
        let has_duplicates = built_in_alphabet(&generator.alphabet).is_none()
            && characters.len() < generator.alphabet.len();
        let has_forbidden = characters.iter().any(|c| !c.is_ascii_graphic() || *c == '{');
        if has_duplicates || has_forbidden || characters.len() < 10 {
            return Err(GeneratorError::InvalidAlphabet);
        }
        Ok(generator)
    }

    /// Returns the distinct characters of the alphabet, in ASCII order.
    fn characters(&self) -> Vec<char> {
        built_in_alphabet(&self.alphabet).unwrap_or_else(|| {
            let distinct: BTreeSet<_> = self.alphabet.chars().collect();
            distinct.into_iter().collect()
        })
    }

    /// Generates a random value.
    pub fn generate(&self, rng: &mut (impl CryptoRng + ?Sized)) -> SecretValue {
        let characters = self.characters();
        let mut value = Zeroizing::new(String::with_capacity(self.length));
        value.extend((0..self.length).filter_map(|_| characters.choose(rng)));
        SecretValue::new(value.as_str())
    }

    /// Returns non-secret samples to test against a parameter's allowed pattern: first a typical
    /// value, then one for each character that repeats only that character.
    pub fn sample_values(&self) -> Vec<String> {
        let characters = self.characters();
        let typical = characters.iter().cycle().step_by(7).take(self.length).collect();
        let repeated = characters.iter().map(|c| c.to_string().repeat(self.length));
        [typical].into_iter().chain(repeated).collect()
    }
}

fn built_in_alphabet(name: &str) -> Option<Vec<char>> {
    let is_member: fn(&char) -> bool = match name.to_lowercase().as_str() {
        "alphanumeric" => char::is_ascii_alphanumeric,
        "digits" => char::is_ascii_digit,
        "hex" => |c| matches!(c, '0'..='9' | 'a'..='f'),
        "base64url" => |c| c.is_ascii_alphanumeric() || "-_".contains(*c),
        _ => return None,
    };
    Some(('!'..='~').filter(is_member).collect())
}

/// Invalid [`Generator`] settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GeneratorError {
    /// The length is not a number, or is out of range.
    #[error("the length must be a number from 8 to 8192")]
    InvalidLength,
    /// The alphabet is neither a built-in one nor a valid set of characters.
    #[error(
        "the alphabet must be alphanumeric, hex, digits or base64url, or ten or more different \
         ASCII characters other than {{"
    )]
    InvalidAlphabet,
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_value_has_the_requested_length_and_uses_the_whole_alphabet() {
        let mut rng = rand::rngs::StdRng::seed_from_u64(1);
        for (text, alphabet) in [("900:HEX", "0123456789abcdef"), ("900:zyx:!#%&*+", "!#%&*+:xyz")]
        {
            let value = Generator::parse(text).unwrap().generate(&mut rng);
            assert_eq!(value.length(), 900);
            let used: BTreeSet<_> = value.expose().chars().collect();
            assert_eq!(used.into_iter().collect::<String>(), alphabet);
        }
    }

    #[test]
    fn settings_that_give_weak_or_invalid_values_are_rejected() {
        for text in ["7", "9000", "x"] {
            assert_eq!(Generator::parse(text), Err(GeneratorError::InvalidLength), "{text}");
        }
        for text in ["32:abc", "32:alphanumerical", "32:0123456789{}", "32:0123456789é"] {
            assert_eq!(Generator::parse(text), Err(GeneratorError::InvalidAlphabet), "{text}");
        }
    }
}
