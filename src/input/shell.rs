//! Runs the operator's commands: checks, hooks and sources.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use zeroize::Zeroizing;

use super::HookLock;
use crate::domain::text::span;
use crate::domain::{Mask, Plan, SecretValue};

const KEPT_BYTES: usize = 64 * 1024;
const KEPT_LINES: usize = 20;
/// The shell's exit codes for a command that is not executable, and for one that does not exist.
const NOT_FOUND_CODES: [i32; 2] = [126, 127];

#[derive(Clone, Default)]
pub struct Shell {
    pub dir: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
    /// Variables of ours that the command does not inherit.
    pub hidden: Vec<String>,
    pub input: Option<SecretValue>,
    /// Standard error is dropped, not merged into the output.
    pub quiet: bool,
    pub limit: Duration,
    /// A lock that the command's processes inherit.
    pub lock: Option<HookLock>,
}

pub struct CommandOutcome {
    /// How it failed, if it did.
    pub result: Result<(), String>,
    /// It was stopped part way: by the limit, or by a signal.
    pub cut_off: bool,
    /// The end of what it printed, and whether there was more.
    pub output: (Zeroizing<Vec<u8>>, bool),
    not_found: bool,
}

impl CommandOutcome {
    pub fn unstarted(error: impl std::error::Error) -> Self {
        Self {
            result: Err(format!("could not run: {error}")),
            cut_off: false,
            output: Default::default(),
            not_found: true,
        }
    }

    /// Whether the command is missing from this machine, or may not be run. Such a failure says
    /// nothing about the rotation.
    pub fn was_not_found(&self) -> bool {
        self.not_found
    }

    pub fn last_lines(&self, mask: &Mask) -> Vec<String> {
        let (bytes, truncated) = &self.output;
        let text = String::from_utf8_lossy(bytes);
        // A line that lost its beginning might start in the middle of a secret, which no mask knows.
        let lines: Vec<_> = text.lines().skip((*truncated).into()).collect();
        lines[lines.len().saturating_sub(KEPT_LINES)..]
            .iter()
            .map(|line| mask.apply(line))
            .collect()
    }
}

/// A shell that kills a command and all that it started: when this is dropped, and when we are
/// killed, since a hook that lived on could finish after its own undo.
struct Watchdog(Child);

impl Watchdog {
    /// Starts the watchdog as the leader of a new process group, which the command must join.
    fn start(lock: Option<&HookLock>) -> io::Result<Self> {
        let mut leader = Command::new("sh");
        leader.args(["-c", include_str!("watchdog.sh")]).process_group(0);
        // Our environment may contain values, and other processes can read the shell's.
        leader.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        leader.stdin(Stdio::piped()).stdout(descriptor_of(lock)?).stderr(Stdio::null());
        leader.spawn().map(Self)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let leader = Pid::from_child(&self.0);
        // Closing is not enough while a child between fork and exec shares the pipe.
        if let Some(mut pipe) = self.0.stdin.take() {
            pipe.write_all(b"\n").ok();
        }
        // The command may have stopped or killed its leader. The leader is reaped last, so that
        // its id cannot have been reused by the time the group is killed.
        kill_process(leader, Signal::CONT).ok();
        waitid(
            WaitId::Pid(leader),
            WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT,
        )
        .ok();
        kill_process_group(leader, Signal::KILL).ok();
        self.0.wait().ok();
    }
}

fn descriptor_of(lock: Option<&HookLock>) -> io::Result<Stdio> {
    lock.map_or_else(|| Ok(Stdio::null()), |lock| lock.share().map(Stdio::from))
}

impl Shell {
    pub async fn run(self, command: String) -> CommandOutcome {
        self.execute(&command).await.unwrap_or_else(CommandOutcome::unstarted)
    }

    async fn execute(self, command: &str) -> io::Result<CommandOutcome> {
        let (reader, writer) = io::pipe()?;
        let watchdog = Watchdog::start(self.lock.as_ref())?;
        // Only the three standard streams can be passed to a child, so the lock goes in as
        // standard error, and an outer shell moves it to descriptor 7.
        let errors = if self.quiet { "/dev/null" } else { "&1" };
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!(r#"exec sh -c "$1" 7>&2 2>{errors}"#), "sh", command])
            .envs(self.environment)
            .process_group(watchdog.0.id().cast_signed());
        shell.current_dir(self.dir.unwrap_or_else(|| ".".into()));
        self.hidden.iter().for_each(|name| _ = shell.env_remove(name));
        shell.stderr(descriptor_of(self.lock.as_ref())?);
        let mut child = shell.stdin(Stdio::piped()).stdout(writer).spawn()?;
        // The command holds the pipe's other end, and the reader waits for that to close.
        drop(shell);
        if let Some((mut pipe, input)) = child.stdin.take().zip(self.input) {
            spawn_blocking(move || pipe.write_all(input.expose().as_bytes()));
        }
        let output = spawn_blocking(move || tail(reader));
        let status = match timeout(self.limit, spawn_blocking(move || child.wait())).await {
            Ok(status) => Some(status??),
            Err(_) => None,
        };
        drop(watchdog);
        let code = status.and_then(|status| status.code());
        let result = match (status, code) {
            (None, _) => Err(format!("timed out after {}", span(self.limit))),
            (Some(_), None) => Err("was killed".into()),
            (Some(_), Some(0)) => Ok(()),
            (Some(_), Some(code)) => Err(format!("exited with {code}")),
        };
        let cut_off = code.is_none();
        if !cut_off && let Some(lock) = self.lock {
            lock.release();
        }
        let output = timeout(Duration::from_secs(1), output).await;
        Ok(CommandOutcome {
            result,
            cut_off,
            output: output.ok().and_then(Result::ok).unwrap_or_default(),
            not_found: code.is_some_and(|code| NOT_FOUND_CODES.contains(&code)),
        })
    }
}

/// A rotation that was handed over names the folders of another machine. There, the current folder
/// stands in for the plan's.
pub fn folder_here(dir: &Path, plan: &Plan) -> PathBuf {
    let mut within = dir.strip_prefix(&plan.folder).into_iter().flat_map(Path::components);
    match dir.is_dir() {
        true => dir.into(),
        false => {
            std::env::current_dir().unwrap_or_default().components().chain(&mut within).collect()
        }
    }
}

fn tail(mut reader: impl Read) -> (Zeroizing<Vec<u8>>, bool) {
    let (mut kept, mut truncated) = (Zeroizing::new(Vec::with_capacity(2 * KEPT_BYTES)), false);
    while reader.by_ref().take(KEPT_BYTES as u64).read_to_end(&mut kept).is_ok_and(|read| read > 0)
    {
        let excess = kept.len().saturating_sub(KEPT_BYTES);
        truncated |= kept.drain(..excess).count() > 0;
    }
    (kept, truncated)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn run(script: &str, limit: Duration) -> (Result<(), String>, Vec<String>) {
        let ended = Shell { limit, ..Shell::default() }.run(script.into()).await;
        (ended.result.clone(), ended.last_lines(&Mask::default()))
    }

    #[tokio::test]
    async fn both_streams_and_the_exit_code_are_kept() {
        let ended =
            run("echo out; echo err >&2; sleep 600 & exit 3", Duration::from_secs(500)).await;
        assert_eq!(ended, (Err("exited with 3".into()), vec!["out".into(), "err".into()]));
    }

    #[tokio::test]
    async fn only_a_command_that_cannot_be_run_counts_as_not_found() {
        let shell = Shell { limit: Duration::from_secs(500), ..Shell::default() };
        for (command, expected) in
            [("./no-such-command", true), ("/dev/null", true), ("exit 12", false), ("true", false)]
        {
            let ended = shell.clone().run(command.into()).await;
            assert_eq!(ended.was_not_found(), expected, "{command}");
        }
        let misplaced = Shell { dir: Some("no-such-folder".into()), ..shell };
        assert!(misplaced.run("true".into()).await.was_not_found());
    }

    #[tokio::test]
    async fn a_command_that_hangs_is_ended() {
        let (result, _) = run("sleep 600 | cat", Duration::from_millis(50)).await;
        assert_eq!(result, Err("timed out after 0s".into()));
    }

    #[tokio::test]
    async fn endless_output_keeps_only_whole_lines_from_its_end() {
        let flood = "head -c 200000 /dev/zero; echo; echo last";
        assert_eq!(run(flood, Duration::from_secs(500)).await.1, ["last"]);
    }
}
