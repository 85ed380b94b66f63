//! Asks for a confirmation or a secret value on the terminal, outside the TUI.

use std::io::{self, Write};

use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyModifiers,
};
use crossterm::execute;
use crossterm::terminal::{self, Clear, ClearType};
use zeroize::Zeroizing;

use super::{Focus, Keyboard, SecretField, discard_unread_input};
use crate::domain::text::sanitize;
use crate::domain::{Problem, SecretValue, Tier};

/// Restores the terminal's normal mode when it is dropped.
struct RawModeGuard;

impl Drop for RawModeGuard {
    fn drop(&mut self) {
        execute!(io::stderr(), DisableBracketedPaste).ok();
        discard_unread_input();
        terminal::disable_raw_mode().ok();
        writeln!(io::stderr()).ok();
    }
}

/// Asks a yes-or-no question. Returns `true` only if the operator types `y` or `yes`.
pub async fn confirm(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{} [y/N] ", sanitize(question))?;
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?;
    let answer = answer.transpose()?.unwrap_or_default().trim().to_lowercase();
    Ok(answer == "y" || answer == "yes")
}

/// Asks for the new value of `variable` until the operator enters one that is valid for `tier`.
/// Returns `None` if the operator cancels.
pub async fn prompt(variable: &str, tier: Tier) -> io::Result<Option<SecretValue>> {
    terminal::enable_raw_mode()?;
    let _raw_mode = RawModeGuard;
    let mut screen = io::stderr();
    execute!(screen, EnableBracketedPaste)?;
    let mut field = SecretField::default();
    let mut keyboard = Keyboard::from_terminal();
    loop {
        write!(screen, "\rNew value for {}: {}", sanitize(variable), field.masked())?;
        execute!(screen, Clear(ClearType::UntilNewLine))?;
        match keyboard.next(Focus::Secret).await.transpose()? {
            None => return Ok(None),
            Some(Event::Paste(text)) => field.paste(&Zeroizing::new(text)),
            Some(Event::Key(key)) if is_cancel_key(key) => return Ok(None),
            Some(Event::Key(key)) => {
                let Some(value) = field.handle_key(key) else { continue };
                let Err(error) = value.validate(variable, tier) else { return Ok(Some(value)) };
                let problem = Problem::from(error);
                write!(screen, "\r\n{}\r\n", sanitize(&problem.summary_and_cause()))?;
                field = SecretField::default();
            }
            Some(_) => {}
        }
    }
}

fn is_cancel_key(key: KeyEvent) -> bool {
    match key.code {
        KeyCode::Esc => true,
        KeyCode::Char('c' | 'd') => key.modifiers == KeyModifiers::CONTROL,
        _ => false,
    }
}
