//! Asks for a value on the terminal, outside the TUI.

use std::io::{self, Write};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyModifiers};
use crossterm::execute;
use crossterm::terminal::{self, Clear, ClearType};

use super::{Focus, Keyboard, SecretField, discard_unread_input};
use crate::domain::text::inert;
use crate::domain::{SecretValue, Tier};

struct RawMode;

impl Drop for RawMode {
    fn drop(&mut self) {
        execute!(io::stderr(), DisableBracketedPaste).ok();
        discard_unread_input();
        terminal::disable_raw_mode().ok();
        writeln!(io::stderr()).ok();
    }
}

/// Asks a question whose answer is no unless the operator types `y` or `yes`.
pub async fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{} [y/N] ", inert(question))?;
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?;
    let answer = answer.transpose()?.unwrap_or_default().trim().to_lowercase();
    Ok(answer == "y" || answer == "yes")
}

/// Asks until SSM would take the value. `None` if the operator gives up.
pub async fn prompt(variable: &str, tier: Tier) -> io::Result<Option<SecretValue>> {
    terminal::enable_raw_mode()?;
    let (_restore, mut screen) = (RawMode, io::stderr());
    execute!(screen, EnableBracketedPaste)?;
    let mut field = SecretField::default();
    let mut keyboard = Keyboard::of_terminal();
    loop {
        write!(screen, "\rNew value for {}: {}", inert(variable), field.masked())?;
        execute!(screen, Clear(ClearType::UntilNewLine))?;
        match keyboard.next(Focus::Secret).await.transpose()? {
            None => return Ok(None),
            Some(Event::Paste(text)) => field.paste(&zeroize::Zeroizing::new(text)),
            Some(Event::Key(key)) => match (key.code, key.modifiers) {
                (KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL) => {
                    return Ok(None);
                }
                _ => {
                    let Some(value) = field.press(key) else { continue };
                    let Err(problem) = value.check(variable, tier) else { return Ok(Some(value)) };
                    write!(screen, "\r\n{}\r\n", inert(&problem.in_brief()))?;
                    field = SecretField::default();
                }
            },
            Some(_) => {}
        }
    }
}
