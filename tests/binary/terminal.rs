//! Keys, pastes, resizes, signals and hang-ups.

use rustix::process::Signal;

use crate::pty::Terminal;
use crate::sandbox::Sandbox;

const RUN: &str =
    "run --cluster prod --service api --rename /legacy/api/db_url=/prod/api/db_url --soak 0";

#[test]
fn the_demo_is_driven_by_keys_through_a_kill_to_the_end() {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::run(&sandbox, "demo");
    terminal
        .see("Clusters")
        .see("staging")
        .press("\r")
        .see("checkout")
        .press("/api\r")
        .see("Secrets of api:41");
    terminal
        .press("p")
        .see("The path to rename")
        .press("\r")
        .see("The new path")
        .press("\x15/prod/api/\r");
    terminal
        .see("12 changes planned")
        .press("\r")
        .see("Read the plan")
        .press("s")
        .see("Soak")
        .press("\x151s\r");
    terminal
        .see("soak for 1s")
        .press("\r")
        .see("Start the rotation?")
        .press("a")
        .see("Create 4/12")
        .signal(Signal::KILL);
    assert_eq!(terminal.exit_code(), None);
    sandbox.expect("demo -- status", 0, "Paused in step 1");

    let mut terminal = Terminal::run(&sandbox, "demo");
    terminal
        .see("paused")
        .press("\r")
        .see("go on")
        .press("\r")
        .see("Go on with step 1")
        .press("a")
        .see("Verdict");
    terminal.resize(10, 40).see("too small").resize(40, 140).see("AWS calls");
    terminal
        .see("No reader was found")
        .press("\r")
        .see("have the new names?")
        .press("y")
        .see("Type the service's name");
    terminal
        .press("api\r")
        .see("Summary")
        .see("12 old deleted")
        .press("q")
        .ends(0, "changeover demo -- rollback");
    assert!(terminal.has_shown("\x07"), "the verdict rings the bell");
    assert!(
        sandbox.files().contains(r#""failed_for_a_missing_parameter":0,"deleted_while_named":0"#)
    );
    sandbox.expect("demo --reset -- list", 0, "no rotation yet");
}

#[test]
fn quitting_signals_and_a_closed_terminal_all_leave_a_rotation_that_resumes() {
    let sandbox = Sandbox::with_server();
    let mut terminal = Terminal::run(&sandbox, RUN);
    terminal
        .see("Read the plan")
        .press("\r")
        .see("Start the rotation?")
        .press("y")
        .see("Paused before step 2");
    sandbox.expect("resume --yes", 3, "is held by ops@");
    terminal.signal(Signal::TERM).ends(0, "changeover resume");

    let mut terminal = Terminal::run(&sandbox, "resume");
    terminal
        .see("next step")
        .press("\r")
        .see("Go on with step 2")
        .press("a")
        .see("Verdict")
        .press("\x03")
        .ends(130, "changeover resume");
    Terminal::run(&sandbox, "resume --soak 1h")
        .see("Verdict")
        .press("q")
        .ends(130, "changeover resume");
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        Terminal::run(&sandbox, "resume")
            .see("Verdict")
            .signal(signal)
            .ends(130, "changeover resume");
    }
    for with_sighup in [false, true] {
        let mut terminal = Terminal::run(&sandbox, "resume");
        terminal.see("Verdict").open = None;
        if with_sighup {
            terminal.signal(Signal::HUP);
        }
        assert_eq!(terminal.exit_code(), Some(130));
        sandbox.expect("status --json", 0, r#""held_by":null"#);
    }
    sandbox.expect("resume --yes --delete-old --soak 0", 0, "1 old deleted");
}

#[test]
fn a_typed_value_is_never_shown_or_stored() {
    let sandbox = Sandbox::with_server();
    let set = "run --cluster prod --service api --set DB_PASSWORD=prompt --yes";
    Terminal::run(&sandbox, set).see("New value for DB_PASSWORD").press("c4nary\x03").ends(130, "");
    sandbox.expect("list", 0, "no rotation yet");

    let mut terminal = Terminal::run(&sandbox, set);
    terminal.see("New value for DB_PASSWORD").press("{{c4nary}}\r").see("SSM would refuse");
    terminal.press("\x1b[200~c4nary\rpasted\x1b[201~").see("13 characters, 2 lines").press("\r");
    terminal.see("Watching prod/api").signal(Signal::INT).ends(130, "changeover resume");
    assert!(!terminal.has_shown("c4nary") && !sandbox.files().contains("c4nary"));
}

#[test]
fn a_key_that_is_pasted_without_brackets_is_taken_whole() {
    const KEY: &str = "-----BEGIN KEY-----\rq\recho c4nary\r-----END KEY-----\r";
    let sandbox = Sandbox::with_server();
    let set = "run --service prod/api --set DB_PASSWORD=prompt";
    let mut terminal = Terminal::run(&sandbox, &format!("{set} --yes"));
    terminal.see("New value for DB_PASSWORD").press(KEY).see("4 lines");
    terminal.press("\x03").ends(130, "");
    sandbox.expect("list", 0, "no rotation yet");

    let mut terminal = Terminal::run(&sandbox, set);
    terminal.see("Read the plan").press("\r").see("Start the rotation?").press("y");
    terminal
        .see("New value for DB_PASSWORD")
        .press("{\rq\recho c4nary\r}")
        .see("17 characters, 4 lines");
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.press("\r").see("Paused before step 2").press("q").ends(0, "changeover resume");
    assert!(!terminal.has_shown("c4nary"));
}

#[test]
fn an_aws_error_is_printed_on_a_restored_terminal() {
    Terminal::run(&Sandbox::new(), "").ends(1, "AWS did not answer sts:GetCallerIdentity");
}

#[test]
fn a_hook_dies_with_the_tool() {
    let sandbox = Sandbox::with_server();
    let [plan, pipe] = ["plan.toml", "pipe"].map(|name| sandbox.home.path().join(name));
    std::fs::write(
        &plan,
        "[hooks]\nbefore_create = ['exec >pipe; echo on; sleep 100; echo survived']",
    )
    .unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut terminal = Terminal::run(&sandbox, &format!("{RUN} {} --yes", plan.display()));
    let output = std::fs::File::open(pipe).unwrap();
    terminal.signal(Signal::KILL);
    assert!(!std::io::read_to_string(output).unwrap().contains("survived"));
    sandbox.expect("status", 0, "A hook at before_create was cut off");
}

#[test]
fn a_rollback_without_an_id_asks_if_another_rotation_has_changed_since() {
    let sandbox = Sandbox::with_server();
    let start = format!("{RUN} --yes --until create");
    sandbox.expect(&start, 0, "Created");
    let rolled_back = sandbox.expect("rollback --yes", 0, "rolled-back");
    let other = rolled_back.split("Rotation ").nth(1).unwrap().split(' ').next().unwrap();
    sandbox.expect(&start.replace("=/prod/api/db_url", "=/prod/api/url"), 0, "Created");
    sandbox.expect(&format!("note later {other}"), 0, "later");

    Terminal::run(&sandbox, "rollback --yes").see("[y/N]").press("\r").ends(130, other);
    sandbox.expect("status", 0, "is paused");
    Terminal::run(&sandbox, "rollback --yes").see("[y/N]").press("y\r").ends(0, "rolled-back");
}
