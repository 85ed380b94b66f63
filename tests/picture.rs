//! Runs the demo and saves one of its screens as `assets/watch.svg`, the picture in the README.
//!
//! Run it with `cargo test --locked --test picture`.

#![allow(dead_code, reason = "this uses only some of the binary tests' helpers")]

#[path = "binary/pty.rs"]
mod pty;
#[path = "binary/sandbox.rs"]
mod sandbox;

use std::fs;
use std::time::Duration;

use vt100::{Cell, Color, Screen};

use crate::pty::ENTER;
use crate::sandbox::Sandbox;

const COLUMNS: u16 = 100;
const ROWS: u16 = 28;

// These sizes are in pixels.
const CELL_WIDTH: u16 = 9;
const CELL_HEIGHT: u16 = 18;
/// The distance from the top of a cell to the baseline of its text.
const BASELINE: u16 = 14;
const MARGIN: u16 = 12;

const BACKGROUND: &str = "#14161b";
const FOREGROUND: &str = "#d7dae0";
/// The eight ANSI colors, from black to white.
const PALETTE: [&str; 8] =
    [BACKGROUND, "#f47067", "#6bc46d", "#daaa3f", "#6cb6ff", "#dcbdfb", "#56d4dd", FOREGROUND];

fn main() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("LANG", "C.UTF-8");
    sandbox.set_env("TZ", "UTC");
    let args = "demo -- run --service prod/api --rename /legacy/api/=/prod/api/";
    let mut terminal = sandbox.start_in_terminal(args);
    terminal.wait_for("Read the plan").resize(ROWS, COLUMNS).press(ENTER);
    terminal.wait_for("Start the rotation?").press("a");
    terminal.wait_for("old tasks to drain");
    // Read the rest of the frame.
    while terminal.read_output(Duration::from_millis(100)) {}

    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/watch.svg");
    fs::write(path, screen_to_svg(terminal.screen())).unwrap();
}

/// Returns an SVG document that shows `screen`.
fn screen_to_svg(screen: &Screen) -> String {
    // Each cell is positioned separately, because character widths depend on the viewer's font.
    let mut cells = String::new();
    for row in 0..ROWS {
        for column in 0..COLUMNS {
            if let Some(cell) = screen.cell(row, column) {
                cells += &cell_to_svg(cell, column * CELL_WIDTH, row * CELL_HEIGHT);
            }
        }
    }
    let width = COLUMNS * CELL_WIDTH + 2 * MARGIN;
    let height = ROWS * CELL_HEIGHT + 2 * MARGIN;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='-{MARGIN} -{MARGIN} {width} {height}' \
         width='{width}' font-family='DejaVu Sans Mono,Menlo,Consolas,monospace' font-size='15' \
         fill='{FOREGROUND}'>\n\
         <rect x='-{MARGIN}' y='-{MARGIN}' width='{width}' height='{height}' rx='8' \
         fill='{BACKGROUND}'/>\n\
         {cells}\n\
         </svg>\n"
    )
}

/// Returns the SVG elements for a cell whose top left corner is at `x` and `y`.
fn cell_to_svg(cell: &Cell, x: u16, y: u16) -> String {
    let color = match cell.fgcolor() {
        Color::Idx(index) => PALETTE[usize::from(index % 8)],
        Color::Default | Color::Rgb(..) => FOREGROUND,
    };
    let mut elements = String::new();
    let mut text_style = String::new();
    if cell.inverse() {
        elements += &format!(
            "<rect x='{x}' y='{y}' width='{CELL_WIDTH}' height='{CELL_HEIGHT}' fill='{color}' \
             shape-rendering='crispEdges'/>"
        );
        text_style += &format!(" fill='{BACKGROUND}'");
    } else if color != FOREGROUND {
        text_style += &format!(" fill='{color}'");
    }
    if cell.bold() {
        text_style += " font-weight='bold'";
    }
    if cell.dim() {
        text_style += " opacity='.6'";
    }
    let text = cell.contents().trim().replace('&', "&amp;").replace('<', "&lt;");
    if !text.is_empty() {
        elements += &format!("<text x='{x}' y='{}'{text_style}>{text}</text>", y + BASELINE);
    }
    elements
}
