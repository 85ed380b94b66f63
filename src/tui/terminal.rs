//! Takes the terminal over, and gives it back after a quit, a signal or a panic.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;

use super::App;
use crate::input::discard_unread_input;

static TAKEN: AtomicBool = AtomicBool::new(false);
static PANIC_NOTE: Mutex<Option<String>> = Mutex::new(None);

/// ratatui's own `Drop` prints when the terminal is gone, and that panics.
pub struct Terminal(ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        let terminal = Self(ManuallyDrop::new(ratatui::Terminal::new(CrosstermBackend::new(
            BufWriter::new(io::stdout()),
        ))?));
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            if let Some(command) = &*PANIC_NOTE.lock().unwrap_or_else(PoisonError::into_inner) {
                writeln!(io::stderr(), "The journal is intact. To go on: {command}").ok();
            }
        }));
        TAKEN.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode()?;
        // A run that was killed has left the terminal on that screen, with its last frame.
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)?;
        Ok(terminal)
    }

    pub fn show(&mut self, app: &mut App) -> io::Result<()> {
        if !TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("a panic has given the terminal back"));
        }
        if app.take_bell() {
            self.0.backend_mut().write_all(b"\x07")?;
        }
        self.0.draw(|frame| app.draw(frame)).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show).ok();
        discard_unread_input();
        terminal::disable_raw_mode().ok();
    }
}

pub fn set_panic_note(resume_command: Option<String>) {
    *PANIC_NOTE.lock().unwrap_or_else(PoisonError::into_inner) = resume_command;
}

pub fn is_usable() -> bool {
    TAKEN.load(Ordering::SeqCst) && rustix::termios::tcgetattr(io::stdin()).is_ok()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// Runs itself again in a pseudo-terminal, and there panics.
    #[test]
    fn a_panic_restores_the_terminal_and_names_the_resume_command() {
        const INSIDE: &str = "CHANGEOVER_TEST_PANIC";
        if std::env::var_os(INSIDE).is_some() {
            let _terminal = Terminal::enter().unwrap();
            set_panic_note(Some("changeover resume k3x9qa".into()));
            panic!("on purpose");
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let before = pty.master.get_termios().unwrap().local_flags;
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["a_panic_restores_the_terminal", "--nocapture"]);
        command.env(INSIDE, "1");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        pty.master.try_clone_reader().unwrap().read_to_end(&mut output).ok();
        assert!(!child.wait().unwrap().success());

        let output = String::from_utf8_lossy(&output);
        let (_, after_restore) =
            output.split_once("\x1b[?1049l").expect("the alternate screen is left");
        assert!(
            after_restore.contains("on purpose")
                && after_restore.contains("changeover resume k3x9qa")
        );
        assert_eq!(pty.master.get_termios().unwrap().local_flags, before);
    }
}
