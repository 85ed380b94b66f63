//! Asks for a confirmation, a secret value or an MFA code on the terminal, outside the TUI.

use std::io::{self, IsTerminal, Write};

use async_trait::async_trait;
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyModifiers,
};
use crossterm::execute;
use crossterm::terminal::{self, Clear, ClearType};
use zeroize::Zeroizing;

use super::{Focus, Keyboard, SecretField, discard_unread_input};
use crate::aws;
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

/// Shows `title`, and asks for the value of `variable` until the operator enters one that is valid
/// for `tier`. Returns `None` if the operator cancels.
pub async fn prompt(title: &str, variable: &str, tier: Tier) -> io::Result<Option<SecretValue>> {
    let check = |value: &SecretValue| {
        value.validate(variable, tier).map_err(|error| Problem::from(error).summary_and_cause())
    };
    read_masked(title, check).await
}

/// Returns the terminal for a sign-in's prompts, unless nobody would see them.
pub fn sign_in_terminal() -> Option<&'static dyn aws::Terminal> {
    if io::stderr().is_terminal() { Some(&SignInTerminal) } else { None }
}

struct SignInTerminal;

#[async_trait]
impl aws::Terminal for SignInTerminal {
    async fn ask_for_mfa_code(
        &self,
        device: &str,
        rejection: Option<&str>,
    ) -> io::Result<Option<SecretValue>> {
        let check = |code: &SecretValue| {
            let code = code.expose();
            let is_valid = code.len() == 6 && code.chars().all(|c| c.is_ascii_digit());
            if is_valid { Ok(()) } else { Err("An MFA code has six digits.".into()) }
        };
        // The device's ARN has its own line, because a prompt that wraps cannot be redrawn.
        let introduction = match rejection {
            None => format!("Signing in to AWS with the MFA device {device}"),
            Some(rejection) => {
                let rejection = rejection.trim_end_matches(['.', ' ']);
                format!("{rejection}. Each code works only once. Press Esc to cancel.")
            }
        };
        writeln!(io::stderr(), "{}", sanitize(&introduction))?;
        read_masked("MFA code", check).await
    }
}

/// Reads hidden input after `label` until `check` accepts it, and shows each of its objections.
async fn read_masked(
    label: &str,
    check: impl Fn(&SecretValue) -> Result<(), String>,
) -> io::Result<Option<SecretValue>> {
    terminal::enable_raw_mode()?;
    let _raw_mode = RawModeGuard;
    let mut screen = io::stderr();
    execute!(screen, EnableBracketedPaste)?;
    let mut field = SecretField::default();
    let mut keyboard = Keyboard::from_terminal();
    loop {
        write!(screen, "\r{}: {}", sanitize(label), field.masked())?;
        execute!(screen, Clear(ClearType::UntilNewLine))?;
        match keyboard.next(Focus::Secret).await.transpose()? {
            None => return Ok(None),
            Some(Event::Paste(text)) => field.paste(&Zeroizing::new(text)),
            Some(Event::Key(key)) if is_cancel_key(key) => return Ok(None),
            Some(Event::Key(key)) => {
                let Some(value) = field.handle_key(key) else { continue };
                let Err(objection) = check(&value) else { return Ok(Some(value)) };
                write!(screen, "\r\n{}\r\n", sanitize(&objection))?;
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
