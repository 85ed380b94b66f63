//! Key bindings. Each screen has one list of bindings, which drives key handling, the footer and
//! the help.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// The label of a key that is listed in the help but not in the footer.
pub const NOT_IN_FOOTER: &str = "";

/// How a key is described in the footer and in the help.
#[derive(Clone, Copy)]
pub struct KeyHelp {
    /// The key to press.
    pub key: KeyCode,
    /// One or two words for the footer, or [`NOT_IN_FOOTER`].
    pub label: &'static str,
    /// One line for the help.
    pub description: &'static str,
}

impl KeyHelp {
    /// Describes `key` with a footer label and a line for the help.
    pub const fn new(key: KeyCode, label: &'static str, description: &'static str) -> Self {
        Self { key, label, description }
    }

    /// Returns the name of the key, such as `q`, `enter` or `space`.
    pub fn key_name(&self) -> String {
        match self.key {
            KeyCode::Char(' ') => "space".into(),
            KeyCode::Char(letter) => letter.into(),
            KeyCode::Enter => "enter".into(),
            other => other.to_string().to_lowercase(),
        }
    }
}

/// A key, and the action of type `A` that it runs on a screen.
struct Binding<A> {
    help: KeyHelp,
    action: A,
}

/// The keys that currently work on a screen, the most important first.
pub struct Bindings<A>(Vec<Binding<A>>);

impl<A> Default for Bindings<A> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<A> Bindings<A> {
    /// Binds `key` to `action`. The footer shows `label`, and the help shows `description`.
    pub fn key(&mut self, key: KeyCode, action: A, label: &'static str, description: &'static str) {
        self.0.push(Binding { help: KeyHelp::new(key, label, description), action });
    }

    /// Binds the key that types `letter` to `action`, in the same way as [`Bindings::key`].
    pub fn letter(
        &mut self,
        letter: char,
        action: A,
        label: &'static str,
        description: &'static str,
    ) {
        self.key(KeyCode::Char(letter), action, label, description);
    }

    /// Returns the action that `key` is bound to.
    pub fn action_for(self, key: KeyEvent) -> Option<A> {
        let code = unmodified(key)?;
        let binding = self.0.into_iter().find(|binding| binding.help.key == code)?;
        Some(binding.action)
    }

    /// Returns the description of each key.
    pub fn help(&self) -> Vec<KeyHelp> {
        self.0.iter().map(|binding| binding.help).collect()
    }
}

impl<A: Clone> Bindings<A> {
    /// Binds Esc to `action`, which goes to the previous screen. So does `u`, because it means
    /// "undo" on the other screens.
    pub fn back(&mut self, action: A) {
        let description = "Go to the previous screen";
        self.key(KeyCode::Esc, action.clone(), "back", description);
        self.letter('u', action, NOT_IN_FOOTER, description);
    }
}

/// The part of a screen that currently receives key presses.
pub enum InputMode {
    /// The screen's own bindings.
    Bindings,
    /// A list filter that is being typed.
    Filter,
    /// A dialog with no input field, which accepts these keys.
    Dialog(Vec<KeyHelp>),
    /// A dialog's text field.
    TextField,
    /// A dialog's masked field for a secret value.
    SecretField,
}

impl InputMode {
    /// Returns whether letters are typed as text. If so, `q` does not quit and `?` shows no help.
    pub fn takes_text(&self) -> bool {
        match self {
            Self::Filter | Self::TextField | Self::SecretField => true,
            Self::Bindings | Self::Dialog(_) => false,
        }
    }

    /// Returns the keys of the open dialog or filter, or `None` if the screen's own bindings apply.
    pub fn key_help(self) -> Option<Vec<KeyHelp>> {
        match self {
            Self::Bindings => None,
            Self::Dialog(keys) => Some(keys),
            Self::Filter => Some(vec![
                KeyHelp::new(KeyCode::Enter, "choose", "Choose the current row"),
                KeyHelp::new(KeyCode::Esc, "clear the filter", "Clear the filter"),
            ]),
            Self::TextField | Self::SecretField => Some(vec![
                KeyHelp::new(KeyCode::Enter, "submit", "Submit what you typed"),
                KeyHelp::new(KeyCode::Esc, "cancel", "Close this dialog"),
            ]),
        }
    }
}

/// Returns the code of `key`, or `None` if Ctrl or Alt is held down.
pub fn unmodified(key: KeyEvent) -> Option<KeyCode> {
    if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
        return None;
    }
    Some(key.code)
}

/// Returns how many rows `key` scrolls by (negative is up), or `None` if it does not scroll.
pub fn scroll_distance(key: KeyEvent) -> Option<isize> {
    match unmodified(key)? {
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        KeyCode::PageUp => Some(-10),
        KeyCode::PageDown => Some(10),
        KeyCode::Home => Some(isize::MIN),
        KeyCode::End => Some(isize::MAX),
        _ => None,
    }
}
