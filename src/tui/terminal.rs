//! Puts the terminal in full-screen mode, and restores it after a quit, a signal or a panic.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;

use super::App;
use crate::input::discard_unread_input;

const BELL: &[u8] = b"\x07";

/// Whether the terminal is in full-screen mode, and so has to be restored.
static IS_FULL_SCREEN: AtomicBool = AtomicBool::new(false);
/// The command line that the panic hook suggests for resuming the open rotation.
static RESUME_COMMAND: Mutex<Option<String>> = Mutex::new(None);

/// The terminal in full-screen mode. Dropping it restores the terminal.
pub struct Terminal {
    /// Never dropped: if the terminal has closed, ratatui's `Drop` prints an error, which panics.
    inner: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// Whether the terminal has been told to report the mouse.
    reports_mouse: bool,
}

impl Terminal {
    /// Switches to raw mode and the alternate screen, and installs a panic hook that undoes this.
    pub fn enter() -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::new(io::stdout()));
        let inner = ManuallyDrop::new(ratatui::Terminal::new(backend)?);
        let terminal = Self { inner, reports_mouse: false };
        install_panic_hook();
        enter_full_screen()?;
        Ok(terminal)
    }

    /// Leaves full-screen mode while `work` uses the terminal.
    pub async fn suspend_during<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        restore();
        self.reports_mouse = false;
        let output = work.await;
        enter_full_screen()?;
        self.repaint()?;
        Ok(output)
    }

    /// Makes the next frame repaint every cell, because another program may have written to some.
    pub fn repaint(&mut self) -> io::Result<()> {
        let area = self.inner.get_frame().area();
        self.inner.resize(area)
    }

    /// Draws one frame of `app`, after sending the bell, the clipboard and the mouse mode if the
    /// app has asked for those.
    pub fn draw(&mut self, app: &mut App) -> io::Result<()> {
        if !IS_FULL_SCREEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("the terminal was restored after a panic"));
        }
        if app.take_bell() {
            self.inner.backend_mut().write_all(BELL)?;
        }
        if let Some(text) = app.take_clipboard() {
            execute!(self.inner.backend_mut(), CopyToClipboard::to_clipboard_from(text))?;
        }
        if self.reports_mouse != app.uses_mouse() {
            self.reports_mouse = app.uses_mouse();
            if self.reports_mouse {
                execute!(self.inner.backend_mut(), EnableMouseCapture)?;
            } else {
                execute!(self.inner.backend_mut(), DisableMouseCapture)?;
            }
        }
        self.inner.draw(|frame| app.draw(frame))?;
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// Installs a panic hook that restores the terminal and then calls the previous hook, which is
/// color-eyre's. In the other order, the report would disappear with the alternate screen.
fn install_panic_hook() {
    let previous_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        previous_hook(panic);
        if let Some(command) = &*RESUME_COMMAND.lock().unwrap_or_else(PoisonError::into_inner) {
            writeln!(io::stderr(), "The journal is intact. To resume, run: {command}").ok();
        }
    }));
}

fn enter_full_screen() -> io::Result<()> {
    IS_FULL_SCREEN.store(true, Ordering::SeqCst);
    terminal::enable_raw_mode()?;
    // Clear the screen, because a run that was killed leaves its last frame there.
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)
}

/// Leaves full-screen mode. A second call does nothing.
fn restore() {
    if IS_FULL_SCREEN.swap(false, Ordering::SeqCst) {
        execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste).ok();
        execute!(io::stdout(), LeaveAlternateScreen, cursor::Show).ok();
        discard_unread_input();
        terminal::disable_raw_mode().ok();
    }
}

/// Sets the command line that is printed after a panic, so that the operator can resume.
pub fn set_resume_command(command: Option<String>) {
    *RESUME_COMMAND.lock().unwrap_or_else(PoisonError::into_inner) = command;
}

/// Returns whether the terminal is still open and in full-screen mode.
pub fn is_usable() -> bool {
    IS_FULL_SCREEN.load(Ordering::SeqCst) && rustix::termios::tcgetattr(io::stdin()).is_ok()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// Runs this test again as a child process in a pseudo-terminal, where it panics.
    #[test]
    fn a_panic_restores_the_terminal_and_prints_the_resume_command() {
        const IS_CHILD: &str = "CHANGEOVER_TEST_PANIC";
        if std::env::var_os(IS_CHILD).is_some() {
            let _terminal = Terminal::enter().unwrap();
            set_resume_command(Some("changeover resume k3x9qa".into()));
            panic!("on purpose");
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let original_flags = pty.master.get_termios().unwrap().local_flags;
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["a_panic_restores_the_terminal", "--nocapture"]);
        command.env(IS_CHILD, "1");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        pty.master.try_clone_reader().unwrap().read_to_end(&mut output).ok();
        assert!(!child.wait().unwrap().success());

        let output = String::from_utf8_lossy(&output);
        let (_, after_restore) =
            output.split_once("\x1b[?1049l").expect("the alternate screen is left");
        assert!(after_restore.contains("on purpose"));
        assert!(after_restore.contains("changeover resume k3x9qa"));
        assert_eq!(pty.master.get_termios().unwrap().local_flags, original_flags);
    }
}
