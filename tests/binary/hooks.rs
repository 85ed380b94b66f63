//! What a hook's processes can outlive, and what they can see.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, read_to_string};
use std::process::Command;

use rustix::process::Signal;

use crate::pty::Terminal;
use crate::sandbox::Sandbox;

/// Writes a plan with one hook, and returns the command line that runs it.
fn run_with_hook(sandbox: &Sandbox, source: &str, hook: &str) -> String {
    let path = sandbox.home.path().join("plan.toml");
    let plan = format!(
        "services = ['prod/api']\n[secrets]\nDB_PASSWORD = '{source}'\n\
         [hooks]\nbefore_create = [{hook}]"
    );
    fs::write(&path, plan).unwrap();
    format!("run {} --yes --until create", path.display())
}

/// Runs `hook`, in which `add.sh` is `script`, and sends `signal`, if any, once the script has
/// started. Returns the script's output, which ends when the last of its processes does.
fn interrupt(
    sandbox: &Sandbox,
    hook: &str,
    script: &str,
    signal: Option<Signal>,
) -> BufReader<File> {
    let home = sandbox.home.path();
    fs::write(home.join("add.sh"), format!("exec >pipe; echo started; {script}")).unwrap();
    assert!(Command::new("mkfifo").arg(home.join("pipe")).status().unwrap().success());
    let mut terminal = Terminal::run(sandbox, &run_with_hook(sandbox, "generate", hook));
    let mut output = BufReader::new(File::open(home.join("pipe")).unwrap());
    output.read_line(&mut String::new()).unwrap();
    if let Some(signal) = signal {
        terminal.signal(signal);
    }
    assert_ne!(terminal.exit_code(), Some(0));
    output
}

#[test]
fn processes_that_leave_the_group_die_with_the_tool_or_at_the_timeout() {
    for (hook, signal) in [
        ("'timeout 200 sh add.sh; true'", Some(Signal::KILL)),
        ("'setsid timeout 200 sh add.sh; true'", Some(Signal::KILL)),
        ("{ run = 'timeout 200 sh add.sh; true', timeout = '5s' }", None),
    ] {
        let sandbox = Sandbox::with_server();
        let output = interrupt(&sandbox, hook, "sleep 100; echo survived", signal);
        assert_eq!(read_to_string(output).unwrap(), "", "{hook}");
    }
}

#[test]
fn an_undo_waits_for_a_process_that_could_not_be_killed() {
    let sandbox = Sandbox::with_server();
    // The script's parent exits at once, so nothing links the script to the hook.
    let hook = "{ run = '(setsid sh add.sh &); sleep 200', undo = 'echo undone >>log' }";
    let output = interrupt(&sandbox, hook, "sleep 8; echo added >>log", Some(Signal::KILL));
    let (code, said) = sandbox.run("rollback --yes");
    assert_eq!(code, 0, "{said}");
    read_to_string(output).unwrap();
    assert_eq!(fs::read_to_string(sandbox.home.path().join("log")).unwrap(), "added\nundone\n");
}

#[test]
fn a_value_reaches_neither_a_core_file_nor_the_environment_of_the_watchdog() {
    let mut sandbox = Sandbox::with_server();
    sandbox.environment.push(("NEW_PASSWORD", "c4nary-value".into()));
    let home = sandbox.home.path();
    // The fifth field of `stat` is the process group, which the watchdog leads.
    let script = "cat /proc/$1/limits >limits\n\
                  cat /proc/$(cut -d ' ' -f 5 /proc/$$/stat)/environ /proc/$$/environ >environments";
    fs::write(home.join("inspect.sh"), script).unwrap();
    let line = run_with_hook(&sandbox, "env:NEW_PASSWORD", "'sh -e inspect.sh $PPID'");
    let (code, said) = sandbox.run(&line);
    assert_eq!(code, 0, "{said}");

    let limits = fs::read_to_string(home.join("limits")).unwrap();
    let core = limits.lines().find_map(|line| line.strip_prefix("Max core file size")).unwrap();
    assert_eq!(Vec::from_iter(core.split_whitespace()), ["0", "0", "bytes"]);
    let environments = fs::read_to_string(home.join("environments")).unwrap();
    assert_eq!(environments.split('\0').filter(|it| it.starts_with("PATH=")).count(), 2);
    assert!(!environments.contains("c4nary"));
}
