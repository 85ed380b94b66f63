//! Runs the binary with an empty home folder, and an environment in which it cannot reach AWS.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::pty::Terminal;

/// A temporary home folder, a set of environment variables, and optionally a simulator.
pub struct Sandbox {
    home: TempDir,
    environment: BTreeMap<&'static str, String>,
    simulator: Option<Child>,
}

/// The result of a command that has finished.
pub struct CommandResult {
    pub exit_code: i32,
    /// The standard output, followed by the standard error.
    pub output: String,
}

impl Sandbox {
    /// Creates a sandbox whose AWS endpoint is a loopback port on which nothing listens.
    pub fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let variables = [
            ("HOME", home.path().to_str().unwrap()),
            ("USER", "ops"),
            ("PATH", "/usr/bin:/bin"),
            ("TERM", "xterm-256color"),
            ("RUST_LOG", "trace"),
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ACCESS_KEY_ID", "dummy"),
            ("AWS_SECRET_ACCESS_KEY", "dummy"),
            ("AWS_REGION", "eu-west-1"),
        ];
        let environment = variables.map(|(name, value)| (name, value.to_owned())).into();
        Self { home, environment, simulator: None }
    }

    /// Creates a sandbox whose AWS endpoint is its own `sim serve` process.
    pub fn with_simulator() -> Self {
        let mut sandbox = Self::new();
        let mut command = sandbox.command("sim serve --port 0 --json");
        let simulator = sandbox.simulator.insert(command.stdout(Stdio::piped()).spawn().unwrap());

        let mut first_line = String::new();
        BufReader::new(simulator.stdout.take().unwrap()).read_line(&mut first_line).unwrap();
        let announcement: Value = serde_json::from_str(&first_line).unwrap();
        let endpoint = announcement["endpoint"].as_str().unwrap();
        assert!(endpoint.starts_with("http://127.0.0.1:"));
        sandbox.set_env("AWS_ENDPOINT_URL", endpoint);
        sandbox
    }

    /// Returns the URL to which the binary sends its AWS requests.
    pub fn endpoint(&self) -> &str {
        &self.environment["AWS_ENDPOINT_URL"]
    }

    /// Returns the home folder.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file under the home folder, with any missing folders, and returns its full path.
    pub fn write_file(&self, relative_path: &str, contents: &str) -> PathBuf {
        let path = self.home().join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Returns the contents of a file under the home folder.
    pub fn read_file(&self, relative_path: &str) -> String {
        fs::read_to_string(self.home().join(relative_path)).unwrap()
    }

    /// Writes the config file at its default path.
    pub fn write_config(&self, contents: &str) {
        self.write_file(".config/changeover/config.toml", contents);
    }

    /// Creates a named pipe in the home folder, and returns its full path.
    pub fn create_pipe(&self, name: &str) -> PathBuf {
        let path = self.home().join(name);
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        path
    }

    /// Sets an environment variable for all later commands.
    pub fn set_env(&mut self, name: &'static str, value: &str) {
        self.environment.insert(name, value.to_owned());
    }

    /// Removes an environment variable for all later commands.
    pub fn remove_env(&mut self, name: &str) {
        self.environment.remove(name);
    }

    /// Returns a command that runs the binary without a terminal. `args` is split at whitespace.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_changeover"));
        command.args(args.split_whitespace()).stdin(Stdio::null());
        command.env_clear().envs(&self.environment);
        command
    }

    /// Starts the binary in a pseudo-terminal.
    pub fn start_in_terminal(&self, args: &str) -> Terminal {
        Terminal::start(&self.environment, args)
    }

    /// Starts the binary in a pseudo-terminal, with `input` piped to it.
    pub fn start_in_terminal_with_input(&self, args: &str, input: &str) -> Terminal {
        Terminal::start_with_input(&self.environment, args, &self.write_file("input", input))
    }

    /// Runs the binary without a terminal, and waits for it to exit.
    pub fn run(&self, args: &str) -> CommandResult {
        let result = self.command(args).output().unwrap();
        CommandResult {
            exit_code: result.status.code().unwrap(),
            output: String::from_utf8([result.stdout, result.stderr].concat()).unwrap(),
        }
    }

    /// Runs the binary, asserts that it succeeds, and returns its output.
    #[track_caller]
    pub fn run_successfully(&self, args: &str) -> String {
        self.assert_run(args, 0, "")
    }

    /// Runs the binary, asserts that it exits with `expected_code` and prints `expected_text`, and
    /// returns its output.
    #[track_caller]
    pub fn assert_run(&self, args: &str, expected_code: i32, expected_text: &str) -> String {
        let CommandResult { exit_code, output } = self.run(args);
        assert_eq!(exit_code, expected_code, "`{args}` printed:\n{output}");
        assert!(
            output.contains(expected_text),
            "`{args}` did not print {expected_text:?}:\n{output}"
        );
        output
    }

    /// Returns the ID of the first rotation that `list` shows, or `None` if there are none.
    #[track_caller]
    pub fn latest_rotation_id(&self) -> Option<String> {
        let rotations: Value = serde_json::from_str(&self.run_successfully("list --json")).unwrap();
        rotations[0]["id"].as_str().map(String::from)
    }

    /// Returns the contents of all files under the home folder, joined together.
    pub fn all_file_contents(&self) -> String {
        let mut contents = String::new();
        let mut folders = vec![self.home().to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in folder.read_dir().unwrap() {
                let path = entry.unwrap().path();
                if path.is_dir() {
                    folders.push(path);
                } else {
                    contents += &fs::read_to_string(path).unwrap();
                }
            }
        }
        contents
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if let Some(simulator) = &mut self.simulator {
            simulator.kill().and_then(|()| simulator.wait()).ok();
        }
    }
}
