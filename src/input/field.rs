//! A secret that is being typed or pasted.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use zeroize::{Zeroize, Zeroizing};

use crate::domain::SecretValue;
use crate::domain::text::count;

/// More than the largest value in any encoding, so that the buffer never moves and leaves no
/// copy behind. What does not fit is dropped; what does is already too long to be accepted.
const ROOM: usize = 40 * 1024;

pub struct SecretField(Zeroizing<String>);

impl Default for SecretField {
    fn default() -> Self {
        Self(Zeroizing::new(String::with_capacity(ROOM)))
    }
}

impl SecretField {
    /// Takes a key, and gives the value if that key ends it.
    pub fn press(&mut self, key: KeyEvent) -> Option<SecretValue> {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _) if self.is_inside_a_pem_block() => self.push('\n'),
            (KeyCode::Enter, _) => return Some(self.value()),
            (KeyCode::Char('u'), true) => self.0.zeroize(),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(self.0.pop()),
            (KeyCode::Tab, _) => self.push('\t'),
            (KeyCode::Char(c), false) => self.push(c),
            _ => {}
        }
        None
    }

    /// However slowly a key is pasted, it is not complete before its END line.
    fn is_inside_a_pem_block(&self) -> bool {
        self.0.rfind("-----BEGIN ") > self.0.rfind("-----END ")
    }

    /// Terminals send a pasted line feed as a carriage return. Several lines are kept whole; a
    /// single one loses the line ending that was copied along with it.
    pub fn paste(&mut self, text: &str) {
        let line = text.strip_suffix("\r\n").or(text.strip_suffix(['\r', '\n']));
        let mut chars =
            line.filter(|line| !line.contains(['\r', '\n'])).unwrap_or(text).chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\r' if chars.peek() == Some(&'\n') => {}
                '\r' => self.push('\n'),
                c => self.push(c),
            }
        }
    }

    fn push(&mut self, c: char) {
        if self.0.len() + c.len_utf8() <= ROOM {
            self.0.push(c);
        }
    }

    /// Enough to notice a wrong paste, and no more.
    pub fn masked(&self) -> String {
        let length = self.0.chars().count();
        let lines = match self.0.lines().count() {
            0 | 1 => String::new(),
            lines => format!(", {lines} lines"),
        };
        let padded = if self.0.trim_matches([' ', '\t']) == *self.0 {
            ""
        } else {
            ", with a space at one end"
        };
        let unfinished = if self.is_inside_a_pem_block() { ", no END line yet" } else { "" };
        format!(
            "{} ({}{lines}{padded}{unfinished})",
            "*".repeat(length.min(16)),
            count(length, "character")
        )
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
    fn one_line_loses_its_ending_and_several_keep_theirs() {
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
    fn the_mask_shows_the_shape_only() {
        assert_eq!(
            pasted("ab\ncd ").masked(),
            "****** (6 characters, 2 lines, with a space at one end)"
        );
    }

    #[test]
    fn an_endless_paste_is_too_long_to_pass_for_a_value() {
        assert!(pasted(&"𝄞".repeat(ROOM)).value().length() > 8192);
    }
}
