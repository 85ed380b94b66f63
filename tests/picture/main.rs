//! Records the demo as `assets/demo.svg`, the animation in the README. It also saves a picture of
//! each view, at two sizes and in two themes, under `target/tmp/views/`.
//!
//! Run it with `cargo test --locked --test picture`.

#![allow(dead_code, reason = "this uses only some of the binary tests' helpers")]

#[path = "../binary/pty.rs"]
mod pty;
#[path = "../binary/sandbox.rs"]
mod sandbox;
mod svg;

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::pty::{CTRL_U, ENTER, Terminal};
use crate::sandbox::Sandbox;
use crate::svg::{DARK, Frame, LIGHT};

/// The rows and columns of the recording.
const RECORDING_SIZE: (u16, u16) = (28, 100);
/// The rows and columns of the pictures of each view.
const VIEW_SIZES: [(u16, u16); 2] = [(24, 80), (45, 160)];
const SECRETS_LOADED: &str = "Rotate or rename a secret";
const ESC: &str = "\x1b";

fn main() {
    record_a_rotation();
    save_each_view();
}

fn new_sandbox() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("LANG", "C.UTF-8");
    sandbox.set_env("TZ", "UTC");
    sandbox
}

/// Waits for `text`, and returns the screen once the rest of its frame has been read.
fn capture(terminal: &mut Terminal, text: &str, seconds: f64) -> Frame {
    terminal.wait_for(text);
    while terminal.read_output(Duration::from_millis(60)) {}
    Frame { screen: terminal.screen().clone(), seconds }
}

fn record_a_rotation() {
    let sandbox = new_sandbox();
    let mut terminal = sandbox.start_in_terminal("demo");
    terminal.wait_for(SECRETS_LOADED).resize(RECORDING_SIZE.0, RECORDING_SIZE.1);
    let stability_period = format!("o3{CTRL_U}3s{ENTER}");
    // The keys to press, the text to wait for, and the seconds for which to show the screen.
    let script = [
        ("", " running", 3.0),
        ("/sentry", "Secrets: 1", 2.0),
        ("\rr", "Type or paste it", 2.0),
        ("1a-new-value", "11 characters", 1.5),
        (ENTER, "Read the plan", 0.0),
        (&stability_period, "healthy for 3s", 4.0),
        (ENTER, "Start the rotation?", 3.0),
        ("y", "deploying  ", 1.5),
        (ENTER, "Health checks", 1.0),
        ("", "old tasks to drain", 3.0),
        (ESC, "Wave 2 is deploying", 2.0),
        ("", "No reader was found", 3.0),
        ("\ry", "type the service name", 0.0),
        ("web", "> web", 2.0),
        (ENTER, "1 old deleted", 4.0),
    ];
    let mut frames = Vec::new();
    for (keys, text, seconds) in script {
        // An Enter that follows a secret immediately would count as part of a paste.
        std::thread::sleep(Duration::from_millis(700));
        frames.push(capture(terminal.press(keys), text, seconds));
    }
    frames.retain(|frame| frame.seconds > 0.0);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/demo.svg");
    let host = format!("@{}", gethostname::gethostname().display());
    fs::write(path, svg::render(&frames, &DARK).replace(&host, "@laptop")).unwrap();
}

fn save_each_view() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("views");
    fs::create_dir_all(&folder).unwrap();
    // The name of each view, the keys that lead to it, and a text that it shows.
    let script = [
        ("secrets", "", " running"),
        ("palette", ":", "Commands"),
        ("findings", "findings\r", "needing action"),
        ("services", "2", "prod/worker"),
        ("editor", "\r", "Secrets of api:41"),
        ("review", "m-new\r\r", "Read the plan"),
        ("diff", "d", "Changes to the task definitions"),
        ("start", "d\r", "Start the rotation?"),
        ("watch", "1", "DOWN"),
        ("failure", "", "Failed in step 4"),
        ("rollback", "R", "Roll back everything?"),
        ("events", "n\t\t", "Events"),
        ("rotations", ESC, "Rotations: 1"),
    ];
    for (rows, columns) in VIEW_SIZES {
        let sandbox = new_sandbox();
        let mut terminal = sandbox.start_in_terminal("demo outage -- --service prod/api");
        terminal
            .wait_for("Secrets of api:41")
            .press(ESC)
            .wait_for(SECRETS_LOADED)
            .resize(rows, columns);
        for (name, keys, text) in script {
            terminal.press(keys).wait_for(text);
            std::thread::sleep(Duration::from_millis(700));
            let frames = [capture(&mut terminal, text, 1.0)];
            for theme in [DARK, LIGHT] {
                let path = folder.join(format!("{name}-{columns}x{rows}-{}.svg", theme.name));
                fs::write(path, svg::render(&frames, &theme)).unwrap();
            }
        }
    }
}
