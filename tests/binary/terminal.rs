//! Tests the binary in a terminal: keys, pastes, resizing, signals and a lost connection.

use std::fs::File;
use std::io::read_to_string;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::pty::{CTRL_C, CTRL_U, ENTER};
use crate::sandbox::Sandbox;

const RUN: &str =
    "run --cluster prod --service api --rename /legacy/api/db_url=/prod/api/db_url --soak 0";
/// The title of a pane that the TUI shows in step 4.
const WATCH_PANE: &str = "Health checks";
/// The command that is printed when the binary exits with an unfinished rotation.
const RESUME_COMMAND: &str = "changeover resume";
const VALUE_PROMPT: &str = "New value for DB_PASSWORD";
/// The exit code after an interruption.
const INTERRUPTED: u32 = 130;
const BELL: &str = "\x07";

/// Returns the input that a terminal sends when `text` is pasted in bracketed paste mode.
fn bracketed_paste(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

#[test]
fn the_demo_can_be_completed_with_the_keyboard_even_if_it_is_killed_in_step_1() {
    let sandbox = Sandbox::new();
    let mut terminal = sandbox.start_in_terminal("demo");
    terminal.wait_for("[1 Secrets]").press("2");
    terminal.wait_for("prod/checkout").press(ENTER);
    terminal.wait_for("Secrets of api:41").press("p");
    terminal.wait_for("Rename a path: from").press(ENTER);
    terminal.wait_for("Rename a path: to").press(&format!("{CTRL_U}/prod/api/{ENTER}"));
    terminal.wait_for("12 changes planned").press(ENTER);
    terminal.wait_for("Read the plan").press("o3");
    terminal.wait_for("must keep passing").press(&format!("{CTRL_U}1s{ENTER}"));
    terminal.wait_for("healthy for 1s").press(ENTER);
    terminal.wait_for("Start the rotation?").press("y");
    terminal.wait_for("Create 4/12").send_signal(Signal::KILL);
    assert_eq!(terminal.wait_for_exit(), None);
    sandbox.assert_run("demo -- status", 0, "Paused in step 1");

    let mut terminal = sandbox.start_in_terminal("demo");
    terminal.wait_for("paused").press(ENTER);
    terminal.wait_for("enter resume").press(ENTER);
    terminal.wait_for("Run step 1").press("y");
    terminal.wait_for(WATCH_PANE);
    terminal.resize(10, 40).wait_for("too small");
    terminal.resize(40, 140).wait_for("Events");
    terminal.wait_for("No reader was found").press(ENTER);
    terminal.wait_for("use the new secret names?").press("y");
    terminal.wait_for("type the service name").press(&format!("api{ENTER}"));
    terminal.wait_for("Summary").wait_for("12 old deleted").press("q");
    terminal.assert_exit(0, "changeover demo -- rollback");
    assert!(terminal.has_printed(BELL), "the bell should ring when the watch ends");

    // The simulator saves these counters with the demo's account.
    let no_outage = r#""failed_for_a_missing_parameter":0,"deleted_while_named":0"#;
    assert!(sandbox.all_file_contents().contains(no_outage));
    sandbox.assert_run("demo --reset -- list", 0, "no rotations yet");
}

#[test]
fn a_rotation_can_be_resumed_after_quitting_a_signal_or_a_closed_terminal() {
    let sandbox = Sandbox::with_simulator();
    let mut terminal = sandbox.start_in_terminal(RUN);
    terminal.wait_for("Read the plan").press(ENTER);
    terminal.wait_for("Start the rotation?").press("2");
    terminal.wait_for("Paused before step 2");
    sandbox.assert_run("resume --yes", 3, "is locked by ops@");
    terminal.send_signal(Signal::TERM).assert_exit(0, RESUME_COMMAND);

    let mut terminal = sandbox.start_in_terminal("resume");
    terminal.wait_for("enter resume").press(ENTER);
    terminal.wait_for("Run step 2").press("y");
    terminal.wait_for(WATCH_PANE).press(CTRL_C).assert_exit(INTERRUPTED, RESUME_COMMAND);

    // The long stability period keeps the rotation in step 4 for all of the following runs.
    let mut terminal = sandbox.start_in_terminal("resume --soak 1h");
    terminal.wait_for(WATCH_PANE).press("q").assert_exit(INTERRUPTED, RESUME_COMMAND);

    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut terminal = sandbox.start_in_terminal("resume");
        terminal.wait_for(WATCH_PANE).send_signal(signal).assert_exit(INTERRUPTED, RESUME_COMMAND);
    }
    for signal_after_closing in [None, Some(Signal::HUP)] {
        let mut terminal = sandbox.start_in_terminal("resume");
        terminal.wait_for(WATCH_PANE).close();
        if let Some(signal) = signal_after_closing {
            terminal.send_signal(signal);
        }
        assert_eq!(terminal.wait_for_exit(), Some(INTERRUPTED));
        sandbox.assert_run("status --json", 0, r#""held_by":null"#);
    }
    sandbox.assert_run("resume --yes --delete-old --soak 0", 0, "1 old deleted");
}

#[test]
fn a_typed_value_is_never_shown_or_stored() {
    let sandbox = Sandbox::with_simulator();
    let args = "run --cluster prod --service api --set DB_PASSWORD=prompt --yes";
    let mut terminal = sandbox.start_in_terminal(args);
    terminal.wait_for(VALUE_PROMPT).press(&format!("c4nary{CTRL_C}")).assert_exit(INTERRUPTED, "");
    sandbox.assert_run("list", 0, "no rotations yet");

    let mut terminal = sandbox.start_in_terminal(args);
    terminal.wait_for(VALUE_PROMPT).press(&["{{c4nary}}", ENTER].concat());
    terminal.wait_for("which SSM reserves").press(&bracketed_paste("c4nary\rpasted"));
    terminal.wait_for("13 characters, 2 lines").press(ENTER);
    terminal.wait_for("Watching the deployment of api:42 to prod/api");
    terminal.send_signal(Signal::INT).assert_exit(INTERRUPTED, RESUME_COMMAND);
    assert!(!terminal.has_printed("c4nary"));
    assert!(!sandbox.all_file_contents().contains("c4nary"));
}

/// Without bracketed paste, a line break looks like Enter, and the `q` after it like the quit key.
#[test]
fn a_multi_line_value_is_read_in_full_when_the_terminal_has_no_bracketed_paste() {
    const PRIVATE_KEY: &str = "-----BEGIN KEY-----\rq\recho c4nary\r-----END KEY-----\r";
    let sandbox = Sandbox::with_simulator();
    let args = "run --service prod/api --set DB_PASSWORD=prompt";

    // The prompt outside the TUI.
    let mut terminal = sandbox.start_in_terminal(&format!("{args} --yes"));
    terminal.wait_for(VALUE_PROMPT).press(PRIVATE_KEY);
    terminal.wait_for("4 lines").press(CTRL_C).assert_exit(INTERRUPTED, "");
    sandbox.assert_run("list", 0, "no rotations yet");

    // The dialog in the TUI.
    let mut terminal = sandbox.start_in_terminal(args);
    terminal.wait_for("Read the plan").press(ENTER);
    terminal.wait_for(VALUE_PROMPT).press("{\rq\recho c4nary\r}");
    terminal.wait_for("17 characters, 4 lines");
    // An Enter that follows immediately would count as part of the paste.
    sleep(Duration::from_secs(1));
    terminal.press(ENTER).wait_for("Start the rotation?").press("2");
    terminal.wait_for("Paused before step 2").press("q").assert_exit(0, RESUME_COMMAND);
    assert!(!terminal.has_printed("c4nary"));
}

#[test]
fn an_aws_error_is_printed_after_the_terminal_is_restored() {
    let sandbox = Sandbox::new();
    sandbox.start_in_terminal("").assert_exit(1, "AWS did not answer sts:GetCallerIdentity");
}

#[test]
fn a_hook_is_killed_when_changeover_is_killed() {
    let sandbox = Sandbox::with_simulator();
    let plan = "[hooks]\nbefore_create = ['exec >pipe; echo started; sleep 100; echo survived']";
    let plan_path = sandbox.write_file("plan.toml", plan);
    let pipe = sandbox.create_pipe("pipe");
    let mut terminal = sandbox.start_in_terminal(&format!("{RUN} {} --yes", plan_path.display()));

    // Opening the pipe blocks until the hook has started.
    let hook_output = File::open(pipe).unwrap();
    terminal.send_signal(Signal::KILL);
    assert!(!read_to_string(hook_output).unwrap().contains("survived"));
    sandbox.assert_run("status", 0, "The before_create hook was interrupted");
}

#[test]
fn a_rollback_without_an_id_asks_for_confirmation_if_another_rotation_changed_more_recently() {
    let sandbox = Sandbox::with_simulator();
    let first_run = format!("{RUN} --yes --until create");
    sandbox.assert_run(&first_run, 0, "Created");
    sandbox.assert_run("rollback --yes", 0, "rolled-back");
    let first_id = sandbox.latest_rotation_id().unwrap();

    let second_run = first_run.replace("=/prod/api/db_url", "=/prod/api/url");
    sandbox.assert_run(&second_run, 0, "Created");
    // The note makes the first rotation the one that changed most recently.
    sandbox.assert_run(&format!("note later {first_id}"), 0, "later");

    let mut terminal = sandbox.start_in_terminal("rollback --yes");
    terminal.wait_for("[y/N]").press(ENTER).assert_exit(INTERRUPTED, &first_id);
    sandbox.assert_run("status", 0, "(paused)");

    let mut terminal = sandbox.start_in_terminal("rollback --yes");
    terminal.wait_for("[y/N]").press(&format!("y{ENTER}")).assert_exit(0, "rolled-back");
}

#[test]
fn a_piped_terraform_plan_is_reviewed_in_the_tui() {
    let sandbox = Sandbox::with_simulator();
    let change = serde_json::json!({
        "address": "aws_ssm_parameter.db", "type": "aws_ssm_parameter",
        "change": {
            "actions": ["delete", "create"],
            "before": {"name": "/legacy/api/db_password"},
            "after": {"name": "/prod/api/db_password"},
        },
    });
    let plan = serde_json::json!({"format_version": "1.2", "resource_changes": [change]});
    let mut terminal = sandbox.start_in_terminal_with_input("run --from-plan -", &plan.to_string());
    terminal.wait_for("Do not apply this Terraform plan").press("q").assert_exit(0, "");
}
