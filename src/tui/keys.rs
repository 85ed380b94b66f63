//! Every key and its one meaning. Each screen has one list of bindings, which drives key handling,
//! the footer, the help and the command palette.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// The label of a key that is listed in the help but not in the footer.
pub const NOT_IN_FOOTER: &str = "";

/// Defines [`Key`] from one table, so that a test can check that no key is used twice.
macro_rules! keys {
    ($($(#[$doc:meta])* $name:ident = $event:expr,)*) => {
        /// A key, named after what it does. Screens bind these, and never a letter.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Key {
            $($(#[$doc])* $name,)*
            /// Picks the view, or the entry of a dialog, that has this number.
            Number(u8),
        }

        impl Key {
            #[cfg(test)]
            const NAMED: &[Self] = &[$(Self::$name),*];

            /// Returns the event that the terminal sends for this key.
            pub fn event(self) -> KeyEvent {
                match self {
                    $(Self::$name => $event,)*
                    Self::Number(number) => letter(char::from(b'0' + number)),
                }
            }
        }
    };
}

keys! {
    /// Opens the current row, or continues to what comes next.
    Enter = KeyCode::Enter.into(),
    /// Closes a dialog, clears a filter, or goes back.
    Back = KeyCode::Esc.into(),
    /// Shows the next view or pane.
    Next = KeyCode::Tab.into(),
    /// Answers yes.
    Yes = letter('y'),
    /// Accepts a risk. No other dialog has this key, so a double press cannot reach it.
    AcceptRisk = letter('Y'),
    /// Skips a hook.
    Skip = letter('>'),
    Quit = letter('q'),
    Help = letter('?'),
    /// Opens the command palette.
    Palette = letter(':'),
    /// Filters a list, or searches a text.
    Search = letter('/'),
    NextMatch = letter('n'),
    PreviousMatch = letter('N'),
    /// Marks the current row.
    Select = letter(' '),
    /// Marks every row.
    SelectAll = letter('a'),
    Sort = letter('s'),
    /// Copies a name, an ID or a command to the clipboard.
    Copy = letter('c'),
    /// Shows more about the current row.
    Inspect = letter('i'),
    /// Reads AWS again.
    Refresh = KeyEvent::new(KeyCode::Char('r'), KeyModifiers::CONTROL),
    /// Writes a file.
    Save = letter('w'),
    /// Shows a rotation's report.
    Report = letter('t'),
    /// Shows the recent AWS calls.
    AwsCalls = letter('@'),
    Logs = letter('l'),
    /// Shows the changes to the task definitions.
    Diff = letter('d'),
    /// Opens the settings of a plan.
    Options = letter('o'),
    /// Adds a note, such as a ticket number.
    Note = letter('#'),
    /// Gives a secret a new value.
    Rotate = letter('r'),
    /// Gives a secret a new value in an emergency rotation.
    Leaked = letter('!'),
    Rename = letter('m'),
    RenamePath = letter('p'),
    AddVariable = letter('+'),
    RemoveVariable = letter('-'),
    /// Points a variable at an existing secret.
    UseExisting = letter('e'),
    /// Chooses the KMS key of a new secret.
    Encryption = letter('K'),
    /// Discards the edits to a row.
    Reset = letter('x'),
    /// Undoes the last edit.
    Undo = letter('u'),
    RollBack = letter('R'),
    Adopt = letter('A'),
    /// Tells CodeDeploy to continue.
    Continue = letter('C'),
    /// Moves the other readers of a secret too.
    IncludeReaders = letter('I'),
    /// Decides about an old secret whose value has changed.
    NewerValue = letter('V'),
    /// Turns strict mode off.
    StrictOff = letter('S'),
    /// Overrides a preflight check.
    Override = letter('O'),
    /// Hands a rotation off to Terraform or Pulumi.
    HandOff = letter('H'),
    Purge = letter('P'),
    Abandon = letter('X'),
    SignIn = letter('L'),
}

fn letter(letter: char) -> KeyEvent {
    KeyCode::Char(letter).into()
}

impl Key {
    /// Returns whether `event` is this key. Shift is ignored, because it is part of the letter.
    pub fn is(self, event: KeyEvent) -> bool {
        let expected = self.event();
        event.code == expected.code && event.modifiers - KeyModifiers::SHIFT == expected.modifiers
    }

    /// Returns the name of the key, such as `q`, `enter` or `ctrl-r`.
    pub fn name(self) -> String {
        let event = self.event();
        match event.code {
            KeyCode::Char(letter) if !event.modifiers.is_empty() => format!("ctrl-{letter}"),
            KeyCode::Char(' ') => "space".into(),
            KeyCode::Char(letter) => letter.into(),
            KeyCode::Enter => "enter".into(),
            other => other.to_string().to_lowercase(),
        }
    }
}

/// How a key is described in the footer, the help and the palette.
#[derive(Clone, Copy)]
pub struct KeyHelp {
    /// The key to press.
    pub key: Key,
    /// One or two words for the footer, or [`NOT_IN_FOOTER`].
    pub label: &'static str,
    /// One line for the help.
    pub description: &'static str,
}

impl KeyHelp {
    /// Describes `key` with a footer label and a line for the help.
    pub const fn new(key: Key, label: &'static str, description: &'static str) -> Self {
        Self { key, label, description }
    }
}

/// The keys that currently work on a screen and the action of each, the most important first.
pub struct Bindings<A>(Vec<(KeyHelp, Option<A>)>);

impl<A> Default for Bindings<A> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<A> Bindings<A> {
    /// Binds `key` to `action`. The footer shows `label`, and the help shows `description`.
    pub fn bind(&mut self, key: Key, action: A, label: &'static str, description: &'static str) {
        self.0.push((KeyHelp::new(key, label, description), Some(action)));
    }

    /// Lists keys that a filter or a scrolling text handles by itself.
    pub fn list(&mut self, keys: impl IntoIterator<Item = KeyHelp>) {
        self.0.extend(keys.into_iter().map(|help| (help, None)));
    }

    /// Moves `key` to the start of the footer, if it is bound.
    pub fn put_first(&mut self, key: Key) {
        self.0.sort_by_key(|(help, _)| help.key != key);
    }

    /// Returns the action that `event` is bound to.
    pub fn action_for(self, event: KeyEvent) -> Option<A> {
        self.0.into_iter().find(|(help, _)| help.key.is(event))?.1
    }

    /// Returns the description of each key.
    pub fn help(&self) -> Vec<KeyHelp> {
        self.0.iter().map(|(help, _)| *help).collect()
    }
}

/// The part of a screen that currently receives key presses.
pub enum InputMode {
    /// The screen's own bindings.
    Bindings,
    /// A list filter or a search that is being typed.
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
                KeyHelp::new(Key::Enter, "done", "Stop typing"),
                KeyHelp::new(Key::Back, "clear", "Clear what you typed"),
            ]),
            Self::TextField | Self::SecretField => Some(vec![
                KeyHelp::new(Key::Enter, "submit", "Submit what you typed"),
                KeyHelp::new(Key::Back, "cancel", "Close this dialog"),
            ]),
        }
    }
}

/// How far a key moves through a list or a text. Negative is up.
#[derive(Clone, Copy)]
pub enum Motion {
    /// This many rows.
    Rows(isize),
    /// This many halves of the visible rows.
    HalfPages(isize),
}

impl Motion {
    /// Returns the motion of `event`, or `None` if that key does not move.
    pub fn of(event: KeyEvent) -> Option<Self> {
        let has_control = event.modifiers.contains(KeyModifiers::CONTROL);
        Some(match (event.code, has_control) {
            (KeyCode::Up | KeyCode::Char('k'), false) => Self::Rows(-1),
            (KeyCode::Down | KeyCode::Char('j'), false) => Self::Rows(1),
            (KeyCode::Char('u'), true) => Self::HalfPages(-1),
            (KeyCode::Char('d'), true) => Self::HalfPages(1),
            (KeyCode::PageUp, _) | (KeyCode::Char('b'), true) => Self::HalfPages(-2),
            (KeyCode::PageDown, _) | (KeyCode::Char('f'), true) => Self::HalfPages(2),
            (KeyCode::Home | KeyCode::Char('g'), false) => Self::Rows(isize::MIN),
            (KeyCode::End | KeyCode::Char('G'), false) => Self::Rows(isize::MAX),
            _ => return None,
        })
    }

    /// Returns the number of rows to move by, when `height` rows are visible.
    pub fn rows(self, height: u16) -> isize {
        match self {
            Self::Rows(rows) => rows,
            Self::HalfPages(halves) => halves * height.max(2) as isize / 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings() {
        let keys: Vec<_> = Key::NAMED.iter().copied().chain((1..=9).map(Key::Number)).collect();
        for key in &keys {
            let same: Vec<_> = keys.iter().filter(|other| other.is(key.event())).collect();
            assert_eq!(same, [key]);
            assert!(Motion::of(key.event()).is_none(), "{key:?} also scrolls");
        }
    }

    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../docs/console.md").to_lowercase();
        for key in Key::NAMED {
            assert!(manual.contains(&format!("`{}`", key.name().to_lowercase())), "{key:?}");
        }
    }
}
