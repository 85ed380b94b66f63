//! Reads terminal events, and keeps a paste whole even if the terminal does not mark it as one.
//!
//! Without bracketed paste, each line ending of a pasted secret arrives as Enter. Treating the
//! first as the end of the value would deploy one line, and leave the others for the shell to run.

use std::io;
use std::time::Duration;

use crossterm::event::{Event, EventStream, KeyCode, KeyEvent, KeyModifiers};
use futures::{Stream, StreamExt};
use rustix::termios::{QueueSelector, tcflush};
use tokio::time::{Instant, timeout_at};

/// Keys that follow each other faster than this were pasted, not typed.
const TYPING_GAP: Duration = Duration::from_millis(30);
/// How long a paste may stall between two lines, as it does on a slow connection.
const PASTE_STALL: Duration = Duration::from_millis(500);

/// The kind of input that has the keyboard focus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    /// A secret value is being entered, so a pasted line ending is part of it.
    Secret,
    /// Anything else has the focus, so keys are passed on unchanged.
    Other,
}

/// A stream of terminal events that tells pasted line endings from a typed Enter.
pub struct Keyboard<S = EventStream> {
    events: S,
    /// The previous key in a secret field, and when it arrived.
    last_key: Option<(Instant, KeyCode)>,
    /// Set while an Enter is pending. It ends the value unless another key arrives by this time.
    pending_enter_deadline: Option<Instant>,
    /// A key that arrived during a pending Enter, and is delivered after that line ending.
    queued_key: Option<KeyEvent>,
    /// Whether the current value already contains a pasted line ending.
    has_pasted_lines: bool,
}

impl Keyboard {
    /// Returns a keyboard that reads this process's terminal.
    pub fn from_terminal() -> Self {
        Self::new(EventStream::new())
    }
}

impl<S: Stream<Item = io::Result<Event>> + Unpin> Keyboard<S> {
    fn new(events: S) -> Self {
        Self {
            events,
            last_key: None,
            pending_enter_deadline: None,
            queued_key: None,
            has_pasted_lines: false,
        }
    }

    /// Returns the next event. In a secret field, a pasted line ending is returned as the character
    /// `\n`. This method is cancel-safe.
    pub async fn next(&mut self, focus: Focus) -> Option<io::Result<Event>> {
        loop {
            let key = match self.queued_key.take() {
                Some(key) => key,
                None => match self.read().await? {
                    Ok(RawInput::Key(key)) => key,
                    Ok(RawInput::EnterTimedOut) => return Some(Ok(self.deliver_pending_enter())),
                    Ok(RawInput::Other(event)) => return Some(Ok(event)),
                    Err(error) => return Some(Err(error)),
                },
            };
            if let Some(key) = self.interpret(key, focus) {
                return Some(Ok(Event::Key(key)));
            }
        }
    }

    async fn read(&mut self) -> Option<io::Result<RawInput>> {
        let event = match self.pending_enter_deadline {
            Some(deadline) => match timeout_at(deadline, self.events.next()).await {
                Ok(event) => event,
                Err(_) => return Some(Ok(RawInput::EnterTimedOut)),
            },
            None => self.events.next().await,
        };
        Some(event?.map(|event| match event {
            Event::Key(key) => RawInput::Key(key),
            other => RawInput::Other(other),
        }))
    }

    fn deliver_pending_enter(&mut self) -> Event {
        self.pending_enter_deadline = None;
        self.has_pasted_lines = false;
        Event::Key(KeyCode::Enter.into())
    }

    /// Returns the key to deliver for `key`, or `None` if it becomes a pending Enter or is the
    /// second half of CRLF.
    fn interpret(&mut self, key: KeyEvent, focus: Focus) -> Option<KeyEvent> {
        let now = Instant::now();
        let recent_key =
            self.last_key.filter(|(at, _)| now - *at < TYPING_GAP).map(|(_, code)| code);
        if focus == Focus::Other {
            self.has_pasted_lines = false;
            self.pending_enter_deadline = None;
            return Some(key);
        }
        let is_line_feed = key.code == KeyCode::Char('j') && key.modifiers == KeyModifiers::CONTROL;
        self.last_key = Some((now, key.code));
        if is_line_feed && recent_key == Some(KeyCode::Enter) {
            return None;
        }
        let line_ending = KeyCode::Char('\n').into();
        if self.pending_enter_deadline.take().is_some() {
            self.queued_key = Some(key);
            self.has_pasted_lines = true;
            return Some(line_ending);
        }
        if key.code != KeyCode::Enter && !is_line_feed {
            return Some(key);
        }
        if recent_key.is_some() && self.has_pasted_lines {
            return Some(line_ending);
        }
        let wait = if recent_key.is_some() { PASTE_STALL } else { TYPING_GAP };
        self.pending_enter_deadline = Some(now + wait);
        None
    }
}

/// What reading the terminal gave, before pastes are detected.
enum RawInput {
    Key(KeyEvent),
    Other(Event),
    /// No key followed the pending Enter in time.
    EnterTimedOut,
}

/// Discards what was typed or pasted but not read, which the shell would otherwise run.
pub fn discard_unread_input() {
    tcflush(io::stdin(), QueueSelector::IFlush).ok();
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::input::SecretField;

    /// Returns the value that is entered when each text arrives after its pause, in milliseconds.
    async fn entered(input: &[(u64, &str)]) -> Option<String> {
        let keys = input.iter().flat_map(|&(pause, text)| {
            text.chars().enumerate().map(move |(index, c)| (if index == 0 { pause } else { 0 }, c))
        });
        let events = stream::iter(keys).then(async |(pause, c)| {
            sleep(Duration::from_millis(pause)).await;
            Ok(Event::Key(match c {
                '\r' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\n' => KeyEvent::new(KeyCode::Char('j'), KeyModifiers::CONTROL),
                c => KeyCode::Char(c).into(),
            }))
        });
        let mut keyboard = Keyboard::new(Box::pin(events.chain(stream::pending())));
        let mut field = SecretField::default();
        loop {
            let event =
                timeout(Duration::from_secs(60), keyboard.next(Focus::Secret)).await.ok()?;
            if let Some(value) = field.handle_key(event?.unwrap().as_key_event()?) {
                return Some(value.expose().into());
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_line_ends_at_its_line_ending() {
        for ending in ["\r", "\n", "\r\n"] {
            assert_eq!(entered(&[(0, "key"), (0, ending)]).await.unwrap(), "key");
            assert_eq!(entered(&[(0, "key"), (200, ending), (200, "j")]).await.unwrap(), "key");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn several_pasted_lines_wait_for_a_typed_enter() {
        for paste in ["a\r\r\tb\r", "a\n\n\tb\n", "a\r\n\r\n\tb\r\n"] {
            assert_eq!(entered(&[(0, paste)]).await, None, "{paste:?}");
            assert_eq!(entered(&[(0, paste), (900, "\r")]).await.unwrap(), "a\n\n\tb\n");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_paste_that_stalls_is_still_whole() {
        let json = [(0, "{\r"), (400, "\"a\": 1\r"), (5000, "}\r"), (900, "\r")];
        assert_eq!(entered(&json).await.unwrap(), "{\n\"a\": 1\n}\n");
        let pem = [(0, "-----BEGIN KEY-----\r"), (5000, "AAAA\r"), (5000, "-----END KEY-----\r")];
        assert_eq!(entered(&pem).await.unwrap(), "-----BEGIN KEY-----\nAAAA\n-----END KEY-----");
    }
}
