//! The input field for a secret that is typed or pasted.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use zeroize::{Zeroize, Zeroizing};

use crate::domain::SecretValue;
use crate::domain::text::count;

/// The fixed size of the buffer, so that it is never reallocated and leaves no copy in memory.
/// Input beyond it is dropped. A full buffer is longer than any valid value, so a truncated value
/// is never accepted.
const CAPACITY_BYTES: usize = 40 * 1024;

/// The most asterisks that are shown for a value.
const MAX_ASTERISKS: usize = 16;

/// A text field that never shows its contents, and erases them from memory when it is dropped.
pub struct SecretField(Zeroizing<String>);

impl Default for SecretField {
    fn default() -> Self {
        Self(Zeroizing::new(String::with_capacity(CAPACITY_BYTES)))
    }
}

impl SecretField {
    /// Handles a key press. Returns the value if the key submits it.
    pub fn handle_key(&mut self, key: KeyEvent) -> Option<SecretValue> {
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Enter if self.is_inside_pem_block() => self.push('\n'),
            KeyCode::Enter => return Some(self.value()),
            KeyCode::Backspace => self.delete_last(),
            KeyCode::Char('h') if has_control => self.delete_last(),
            KeyCode::Char('u') if has_control => self.0.zeroize(),
            KeyCode::Tab => self.push('\t'),
            KeyCode::Char(c) if !has_control => self.push(c),
            _ => {}
        }
        None
    }

    /// Returns whether a PEM block has begun but not ended. However slowly a PEM key is pasted, it
    /// is not complete before its END line.
    fn is_inside_pem_block(&self) -> bool {
        self.0.rfind("-----BEGIN ") > self.0.rfind("-----END ")
    }

    /// Appends pasted text. Text with several lines is kept whole, and a single line loses the line
    /// ending that was copied with it.
    pub fn paste(&mut self, text: &str) {
        let text = match text.strip_suffix("\r\n").or(text.strip_suffix(['\r', '\n'])) {
            Some(line) if !line.contains(['\r', '\n']) => line,
            _ => text,
        };
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\r' if chars.peek() == Some(&'\n') => {}
                // Terminals send a pasted line feed as a carriage return.
                '\r' => self.push('\n'),
                c => self.push(c),
            }
        }
    }

    fn push(&mut self, c: char) {
        if self.0.len() + c.len_utf8() <= CAPACITY_BYTES {
            self.0.push(c);
        }
    }

    fn delete_last(&mut self) {
        self.0.pop();
    }

    /// Returns asterisks and a description of the value, such as its length. That is enough to
    /// notice a wrong paste without revealing the value.
    pub fn masked(&self) -> String {
        let length = self.0.chars().count();
        let line_count = self.0.lines().count();
        let mut facts = vec![count(length, "character")];
        if line_count > 1 {
            facts.push(format!("{line_count} lines"));
        }
        if self.0.trim_matches([' ', '\t']) != *self.0 {
            facts.push("with a space at one end".into());
        }
        if self.is_inside_pem_block() {
            facts.push("no END line yet".into());
        }
        format!("{} ({})", "*".repeat(length.min(MAX_ASTERISKS)), facts.join(", "))
    }

    fn value(&self) -> SecretValue {
        SecretValue::new(self.0.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pasted(text: &str) -> SecretField {
        let mut field = SecretField::default();
        field.paste(text);
        field
    }

    #[test]
    fn only_a_single_pasted_line_loses_its_line_ending() {
        for (paste, value) in [
            ("key\r", "key"),
            ("key\r\n", "key"),
            ("a\rb\r", "a\nb\n"),
            ("a\r\nb", "a\nb"),
            (" k ", " k "),
        ] {
            assert_eq!(pasted(paste).value().expose(), value);
        }
    }

    #[test]
    fn the_masked_text_describes_the_value_without_showing_it() {
        assert_eq!(
            pasted("ab\ncd ").masked(),
            "****** (6 characters, 2 lines, with a space at one end)"
        );
    }

    #[test]
    fn a_truncated_paste_is_still_too_long_to_be_accepted() {
        assert!(pasted(&"𝄞".repeat(CAPACITY_BYTES)).value().length() > 8192);
    }
}
