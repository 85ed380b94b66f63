//! Does an operator's most urgent jobs in the demo, with the real binary and only the keyboard.

use crate::pty::{CTRL_U, ENTER, Terminal};
use crate::sandbox::Sandbox;

const LOADED: &str = "Rotate or rename a secret";

/// Presses keys, and counts those that are not typed text.
struct CountingOperator {
    terminal: Terminal,
    keys: usize,
}

impl CountingOperator {
    /// Waits for `cue` to be on the screen, types `text`, and then presses `key`.
    fn after(&mut self, cue: &str, text: &str, key: &str) {
        self.terminal.wait_for(cue).press(text);
        // An Enter that follows a secret immediately would count as part of a paste.
        std::thread::sleep(std::time::Duration::from_millis(if text.is_empty() {
            0
        } else {
            1000
        }));
        self.terminal.press(key);
        self.keys += key.chars().count();
    }
}

#[test]
fn a_leaked_shared_secret_is_replaced_everywhere_in_ten_keys() {
    let sandbox = Sandbox::new();
    let readers = sandbox.run_successfully("demo -- readers /prod/shared/sentry_dsn");
    assert!(readers.contains("prod/worker") && readers.contains("prod/web"), "{readers}");

    let mut operator = CountingOperator { terminal: sandbox.start_in_terminal("demo"), keys: 0 };
    operator.after(LOADED, "", "/");
    operator.after("Type names", "sentry_dsn", ENTER);
    operator.after("! leaked", "", "!");
    operator.after("Type or paste it", "", "1");
    operator.after("New value for /prod/shared/sentry_dsn", "c4nary", ENTER);
    operator.after("Read the plan", "", ENTER);
    operator.after("Start the rotation?", "", "y");
    operator.after("No reader was found", "", ENTER);
    operator.after("use the new secret names?", "", "y");
    operator.after("type the service name", "web", ENTER);
    operator.terminal.wait_for("1 old deleted").press("q").assert_exit(0, "");
    assert_eq!(operator.keys, 10);
    assert!(!operator.terminal.has_printed("c4nary"));

    let remaining = sandbox.run_successfully("demo -- secrets sentry_dsn --csv");
    let rows: Vec<_> = remaining.lines().filter(|line| line.contains("sentry_dsn")).collect();
    let [only] = rows[..] else { panic!("{remaining}") };
    assert!(only.contains("/prod/shared/sentry_dsn-v2"), "{only}");
    assert!(only.contains("prod/worker") && only.contains("prod/web"), "{only}");
}

#[test]
fn the_old_secrets_of_three_services_are_saved_as_csv() {
    let sandbox = Sandbox::new();
    let path = sandbox.home().join("old.csv");
    let mut terminal = sandbox.start_in_terminal("demo");
    terminal.wait_for(LOADED).press(&format!("/>90d prod/api,prod/web,prod/worker{ENTER}"));
    terminal.wait_for("Secrets: 3, 3 older than 90d").press("w");
    terminal.wait_for("Save as CSV").press(&format!("{CTRL_U}{}{ENTER}", path.display()));
    terminal.wait_for("Saved 3 rows").press("c").wait_for("clipboard");
    assert!(terminal.has_printed("\x1b]52;c;"));
    terminal.press(ENTER).press("q").assert_exit(0, "");

    let csv = sandbox.read_file("old.csv");
    let names: Vec<_> = csv.lines().skip(1).filter_map(|row| row.split('"').nth(1)).collect();
    let expected =
        ["/legacy/api/session_secret", "/prod/shared/sentry_dsn", "/prod/web/cookie_secret"];
    assert_eq!(names, expected);
}

#[test]
fn an_outage_is_shown_and_two_keys_start_the_rollback() {
    let sandbox = Sandbox::new();
    let mut terminal = sandbox.start_in_terminal("demo outage -- --service prod/api");
    terminal.wait_for("Secrets of api:41").press(&format!("m-renamed{ENTER}"));
    terminal.wait_for("1 change planned").press(ENTER);
    terminal.wait_for("Read the plan").press(ENTER).wait_for("Start the rotation?").press("1");
    terminal.wait_for("DOWN: 0 of 3 tasks healthy").wait_for("Press R to roll back");
    terminal.press("R").wait_for("Roll back everything?").press("y");
    terminal.wait_for("Undoing").wait_for("No impact: 3 old tasks are serving");
    assert!(terminal.has_printed("\x07"));
}

#[test]
fn read_only_mode_refuses_every_command_that_writes() {
    let sandbox = Sandbox::with_simulator();
    let rotate = "rotate /legacy/api/db_password --value generate --yes --until create";
    sandbox.assert_run(&format!("{rotate} --read-only"), 3, "read-only");
    sandbox.assert_run(rotate, 0, "Created");
    let before = sandbox.run_successfully("report");
    for command in ["resume --yes", "rollback --yes", "abandon", "note text", "export"] {
        sandbox.assert_run(&format!("{command} --read-only"), 3, "read-only");
    }
    assert_eq!(sandbox.run_successfully("report --read-only"), before);
}
