//! Runs the binary in a pseudo-terminal, sends it keys and signals, and reads its screen.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

/// The input that the Enter key sends.
pub const ENTER: &str = "\r";
/// The input that Ctrl-C sends.
pub const CTRL_C: &str = "\x03";
/// The input that Ctrl-U sends. It clears a text field.
pub const CTRL_U: &str = "\x15";

/// The limit for every wait. It is so long that only a process that hangs reaches it.
const TIMEOUT: Duration = Duration::from_secs(180);

/// A running binary and the pseudo-terminal that it is attached to.
pub struct Terminal {
    /// `None` after the terminal has been closed.
    connection: Option<Connection>,
    child: Box<dyn Child + Send + Sync>,
    /// The terminal's modes, such as echo, from before the binary started.
    initial_modes: String,
    emulator: vt100::Parser,
    /// Everything that has been read so far, including escape sequences.
    raw_output: Vec<u8>,
}

/// The test's end of the pseudo-terminal.
struct Connection {
    master: Box<dyn MasterPty + Send>,
    input: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
}

impl Terminal {
    /// Starts the binary in an 80x24 terminal, with only the variables in `environment`.
    ///
    /// The terminal is not the process's controlling terminal, so closing it sends no SIGHUP.
    pub fn start(
        environment: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
        args: &str,
    ) -> Self {
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_changeover"));
        command.args(args.split_whitespace());
        Self::start_command(environment, command)
    }

    /// Starts the binary as [`Self::start`] does, with the file `input` piped to it.
    pub fn start_with_input(
        environment: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
        args: &str,
        input: &Path,
    ) -> Self {
        let mut command = CommandBuilder::new("/bin/sh");
        command.args(["-c", r#"cat "$0" | "$@""#]);
        command.args([input, Path::new(env!("CARGO_BIN_EXE_changeover"))]);
        command.args(args.split_whitespace());
        Self::start_command(environment, command)
    }

    fn start_command(
        environment: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
        mut command: CommandBuilder,
    ) -> Self {
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let initial_modes = terminal_modes(&*pty.master);
        command.set_controlling_tty(false);
        command.env_clear();
        for (name, value) in environment {
            command.env(name, value);
        }
        let child = pty.slave.spawn_command(command).unwrap();

        let output = read_in_background(pty.master.try_clone_reader().unwrap());
        let input = pty.master.take_writer().unwrap();
        let connection = Some(Connection { master: pty.master, input, output });
        let emulator = vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0);
        Self { connection, child, initial_modes, emulator, raw_output: Vec::new() }
    }

    /// Returns the screen, as of the last output that was read.
    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// Returns the text on the screen, as of the last output that was read.
    pub fn text(&self) -> String {
        self.screen().contents()
    }

    /// Returns whether `text` is in the output read so far, even if it has since been erased.
    pub fn has_printed(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.raw_output).contains(text)
    }

    /// Reads the next piece of output. Returns `false` if none arrives within `timeout`.
    pub fn read_output(&mut self, timeout: Duration) -> bool {
        let Some(connection) = &self.connection else { return false };
        let Ok(bytes) = connection.output.recv_timeout(timeout) else { return false };
        self.emulator.process(&bytes);
        self.raw_output.extend(bytes);
        true
    }

    /// Reads output until `condition` is true. `description` is for the message after a timeout.
    #[track_caller]
    pub fn wait_until(&mut self, description: &str, mut condition: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + TIMEOUT;
        while !condition(self) {
            let has_time_left = Instant::now() < deadline;
            assert!(has_time_left, "timed out waiting for: {description}\n{}", self.text());
            if !self.read_output(Duration::from_millis(50)) {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }

    /// Reads output until `text` is on the screen.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |terminal| terminal.text().contains(text));
        self
    }

    /// Sends `keys` to the binary in a single write.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.connection.as_mut().unwrap().input.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Returns the process ID of the binary.
    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Sends `signal` to the binary.
    pub fn send_signal(&mut self, signal: Signal) -> &mut Self {
        let pid = Pid::from_raw(self.pid().cast_signed()).unwrap();
        kill_process(pid, signal).unwrap();
        self
    }

    /// Changes the size of the terminal, and notifies the binary.
    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        let size = PtySize { rows, cols: columns, ..PtySize::default() };
        self.connection.as_ref().unwrap().master.resize(size).unwrap();
        self.emulator.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.send_signal(Signal::WINCH)
    }

    /// Closes the terminal, as a lost SSH connection would, but sends no signal.
    pub fn close(&mut self) {
        self.connection = None;
    }

    /// Waits for the binary to exit. Returns its exit code, or `None` if a signal killed it.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<u32> {
        self.wait_until("the exit", |terminal| terminal.child.try_wait().unwrap().is_some());
        while self.read_output(TIMEOUT) {}
        let status = self.child.wait().unwrap();
        if status.signal().is_some() { None } else { Some(status.exit_code()) }
    }

    /// Asserts that the binary exits with `expected_code`, restores the terminal, and leaves
    /// `expected_text` on the screen.
    #[track_caller]
    pub fn assert_exit(&mut self, expected_code: u32, expected_text: &str) {
        assert_eq!(self.wait_for_exit(), Some(expected_code), "{}", self.text());
        assert!(!self.screen().alternate_screen());
        assert!(!self.screen().hide_cursor());
        assert!(!self.screen().bracketed_paste());
        let master = &*self.connection.as_ref().unwrap().master;
        assert_eq!(terminal_modes(master), self.initial_modes);
        assert!(self.text().contains(expected_text), "{}", self.text());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.send_signal(Signal::KILL);
        }
    }
}

/// Returns the terminal's local modes, which raw mode changes, in a form that can be compared.
fn terminal_modes(master: &dyn MasterPty) -> String {
    format!("{:?}", master.get_termios().unwrap().local_flags)
}

/// Reads from `reader` on another thread, until it ends or the returned channel is dropped.
fn read_in_background(mut reader: Box<dyn Read + Send>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length) = reader.read(&mut buffer) {
            if length == 0 || sender.send(buffer[..length].to_vec()).is_err() {
                break;
            }
        }
    });
    receiver
}
