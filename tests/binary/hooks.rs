//! Tests that a hook's processes stop when they should, and that secret values do not leak to them.

use std::fs::File;
use std::io::{BufRead, BufReader, read_to_string};

use rustix::process::Signal;

use crate::sandbox::Sandbox;

/// Writes a plan with one `before_create` hook, and returns the arguments that run its first step.
fn write_plan_with_hook(sandbox: &Sandbox, value_source: &str, hook: &str) -> String {
    let plan = format!(
        "services = ['prod/api']\n\
         [secrets]\n\
         DB_PASSWORD = '{value_source}'\n\
         [hooks]\n\
         before_create = [{hook}]"
    );
    let path = sandbox.write_file("plan.toml", &plan);
    format!("run {} --yes --until create", path.display())
}

/// Saves `script` as `script.sh`, and starts a rotation whose `hook` runs that file.
///
/// Once the script has started, this sends `signal`, if any, to changeover, and waits for it to
/// fail. Returns the script's output, which ends only when all of its processes have exited.
fn run_and_interrupt_hook(
    sandbox: &Sandbox,
    hook: &str,
    script: &str,
    signal: Option<Signal>,
) -> BufReader<File> {
    sandbox.write_file("script.sh", &format!("exec >pipe; echo started; {script}"));
    let pipe = sandbox.create_pipe("pipe");
    let args = write_plan_with_hook(sandbox, "generate", hook);
    let mut terminal = sandbox.start_in_terminal(&args);

    let mut script_output = BufReader::new(File::open(pipe).unwrap());
    script_output.read_line(&mut String::new()).unwrap();
    if let Some(signal) = signal {
        terminal.send_signal(signal);
    }
    assert_ne!(terminal.wait_for_exit(), Some(0));
    script_output
}

#[test]
fn processes_that_leave_the_process_group_are_killed_with_changeover_or_at_the_timeout() {
    for (hook, signal) in [
        ("'timeout 200 sh script.sh; true'", Some(Signal::KILL)),
        ("'setsid timeout 200 sh script.sh; true'", Some(Signal::KILL)),
        ("{ run = 'timeout 200 sh script.sh; true', timeout = '5s' }", None),
    ] {
        let sandbox = Sandbox::with_simulator();
        let script = "sleep 100; echo survived";
        let script_output = run_and_interrupt_hook(&sandbox, hook, script, signal);
        assert_eq!(read_to_string(script_output).unwrap(), "", "{hook}");
    }
}

#[test]
fn an_undo_waits_for_a_hook_process_that_could_not_be_killed() {
    let sandbox = Sandbox::with_simulator();
    // The script's parent exits immediately, so the script cannot be traced back to the hook.
    let hook = "{ run = '(setsid sh script.sh &); sleep 200', undo = 'echo undone >>log' }";
    let script = "sleep 8; echo added >>log";
    let script_output = run_and_interrupt_hook(&sandbox, hook, script, Some(Signal::KILL));

    sandbox.run_successfully("rollback --yes");
    read_to_string(script_output).unwrap();
    assert_eq!(sandbox.read_file("log"), "added\nundone\n");
}

#[test]
fn core_dumps_are_disabled_and_neither_a_hook_nor_its_watchdog_inherits_a_secret_value() {
    let mut sandbox = Sandbox::with_simulator();
    sandbox.set_env("NEW_PASSWORD", "c4nary-value");
    // $1 is changeover's process ID. The fifth field of `stat` is the process group, whose leader
    // is the watchdog.
    let script = "cat /proc/$1/limits >limits\n\
                  watchdog=$(cut -d ' ' -f 5 /proc/$$/stat)\n\
                  cat /proc/$watchdog/environ /proc/$$/environ >environments";
    sandbox.write_file("inspect.sh", script);
    let args = write_plan_with_hook(&sandbox, "env:NEW_PASSWORD", "'sh -e inspect.sh $PPID'");
    sandbox.run_successfully(&args);

    let limits = sandbox.read_file("limits");
    let core_limit = limits.lines().find_map(|line| line.strip_prefix("Max core file size"));
    let core_limit: Vec<_> = core_limit.unwrap().split_whitespace().collect();
    assert_eq!(core_limit, ["0", "0", "bytes"]);

    let environments = sandbox.read_file("environments");
    let path_variables = environments.split('\0').filter(|variable| variable.starts_with("PATH="));
    assert_eq!(path_variables.count(), 2, "both environments should have been read");
    assert!(!environments.contains("c4nary"));
}
