//! Terminal events, with a paste kept whole even if the terminal does not mark it as one.
//!
//! Without bracketed paste, each line ending of a pasted key arrives as Enter. Taking the first for
//! the end of the value would deploy one line, and leave the other lines for the shell to run.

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

/// What has the keyboard's focus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    /// A secret value is being entered, so a pasted line ending is part of it.
    Secret,
    Other,
}

/// The events of a terminal.
pub struct Keyboard<S = EventStream> {
    events: S,
    last_key: Option<(Instant, KeyCode)>,
    /// Set while an Enter is held back: it ends the value unless another key comes before then.
    enter_held_until: Option<Instant>,
    /// The key that showed a held Enter to be part of a paste.
    next_key: Option<KeyEvent>,
    has_pasted_lines: bool,
}

impl Keyboard {
    pub fn of_terminal() -> Self {
        Self::new(EventStream::new())
    }
}

impl<S: Stream<Item = io::Result<Event>> + Unpin> Keyboard<S> {
    fn new(events: S) -> Self {
        Self {
            events,
            last_key: None,
            enter_held_until: None,
            next_key: None,
            has_pasted_lines: false,
        }
    }

    /// The next event. Inside a secret, a pasted line ending is the character `\n`. Cancel-safe.
    pub async fn next(&mut self, focus: Focus) -> Option<io::Result<Event>> {
        loop {
            let key = match self.next_key.take() {
                Some(key) => key,
                None => match self.read().await? {
                    Ok(Read::Key(key)) => key,
                    Ok(Read::Quiet) => return Some(Ok(self.release_enter())),
                    Ok(Read::Other(event)) => return Some(Ok(event)),
                    Err(error) => return Some(Err(error)),
                },
            };
            if let Some(key) = self.interpret(key, focus) {
                return Some(Ok(Event::Key(key)));
            }
        }
    }

    async fn read(&mut self) -> Option<io::Result<Read>> {
        let event = match self.enter_held_until {
            Some(deadline) => match timeout_at(deadline, self.events.next()).await {
                Ok(event) => event,
                Err(_) => return Some(Ok(Read::Quiet)),
            },
            None => self.events.next().await,
        };
        Some(event?.map(|event| match event {
            Event::Key(key) => Read::Key(key),
            other => Read::Other(other),
        }))
    }

    fn release_enter(&mut self) -> Event {
        self.enter_held_until = None;
        self.has_pasted_lines = false;
        Event::Key(KeyCode::Enter.into())
    }

    /// What `key` stands for. `None` if it is held back or is the second half of CRLF.
    fn interpret(&mut self, key: KeyEvent, focus: Focus) -> Option<KeyEvent> {
        let now = Instant::now();
        let just_before =
            self.last_key.filter(|(at, _)| now - *at < TYPING_GAP).map(|(_, code)| code);
        if focus == Focus::Other {
            self.has_pasted_lines = false;
            self.enter_held_until = None;
            return Some(key);
        }
        let is_line_feed = (key.code, key.modifiers) == (KeyCode::Char('j'), KeyModifiers::CONTROL);
        self.last_key = Some((now, key.code));
        if is_line_feed && just_before == Some(KeyCode::Enter) {
            return None;
        }
        let line_ending = KeyCode::Char('\n').into();
        if self.enter_held_until.take().is_some() {
            self.next_key = Some(key);
            self.has_pasted_lines = true;
            return Some(line_ending);
        }
        if key.code != KeyCode::Enter && !is_line_feed {
            return Some(key);
        }
        if just_before.is_some() && self.has_pasted_lines {
            return Some(line_ending);
        }
        self.enter_held_until =
            Some(now + if just_before.is_some() { PASTE_STALL } else { TYPING_GAP });
        None
    }
}

enum Read {
    Key(KeyEvent),
    Other(Event),
    /// No key followed the Enter that is held back.
    Quiet,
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

    /// The value that is entered when each text arrives after its pause, in milliseconds.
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
            if let Some(value) = field.press(event?.unwrap().as_key_event()?) {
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
