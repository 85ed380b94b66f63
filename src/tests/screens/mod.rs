//! Tests of the TUI, which press keys and read the screen while the real engine runs.
//!
//! The snapshots show each screen, and are numbered so that they can be read in order.

mod audit;
mod console;
mod deletion;
mod display;
mod editor;
mod iac;
mod impact;
mod review;
mod rotation;
mod rotator;
mod schedule;
mod secrets;
mod shared_state;
mod watch;

use std::time::Duration;

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use tokio::time::{Instant, timeout_at};

use super::world::World;
use crate::cli::{Exit, TuiHost};
use crate::domain::ServiceRef;
use crate::tui::{App, StartScreen, Theme, TuiSettings};

/// The theme of a terminal that has both colour and Unicode.
pub const FULL_THEME: Theme = Theme { colour: true, unicode: true };

/// The columns and rows of the terminal, unless a test changes them.
const DEFAULT_SIZE: (u16, u16) = (80, 24);

/// A simulated person who uses the TUI.
pub struct Operator {
    app: App,
    /// The columns and rows of the terminal.
    size: (u16, u16),
    /// The text of every frame that has been read so far.
    all_frames: String,
}

impl Operator {
    /// Opens the TUI at the console.
    pub async fn open(world: &World, theme: Theme) -> Self {
        Self::open_at(world, theme, StartScreen::Console).await
    }

    /// Opens the TUI at the editor of `prod/api`.
    async fn edit_api(world: &World) -> Self {
        let api = ServiceRef { cluster: "prod".into(), name: "api".into() };
        Self::open_at(world, FULL_THEME, StartScreen::Editor(vec![api])).await
    }

    /// Opens the TUI at the screen `start`.
    async fn open_at(world: &World, theme: Theme, start: StartScreen) -> Self {
        let host = world.host.clone();
        let settings = TuiHost::new(host.clone()).settings();
        let settings = TuiSettings { time_zone: TimeZone::UTC, theme, simulated: true, ..settings };
        let app = App::new(settings, start, async move { host.connect().await });
        let mut operator = Self { app, size: DEFAULT_SIZE, all_frames: String::new() };
        operator.wait_seconds(0.5).await;
        operator
    }

    /// Opens `prod/api`, renames the path of its first secret, and stops at the review.
    async fn review_rename(world: &World, new_path: &str) -> Self {
        let mut operator = Self::edit_api(world).await;
        operator.press(&format!("p\n<Ctrl-U>{new_path}\n\n")).await;
        operator.wait_for("Read the plan").await;
        operator
    }

    /// Draws a frame, and returns its cells.
    fn draw(&mut self) -> Buffer {
        let (columns, rows) = self.size;
        let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
        terminal.draw(|frame| self.app.draw(frame)).unwrap().buffer.clone()
    }

    /// Draws a frame, and returns its text.
    pub fn frame(&mut self) -> String {
        let buffer = self.draw();
        let mut rows = Vec::new();
        for cells in buffer.content.chunks(buffer.area.width.max(1).into()) {
            let row: String = cells.iter().map(|cell| cell.symbol()).collect();
            rows.push(row.trim_end().to_owned());
        }
        let frame = rows.join("\n");
        self.all_frames += &frame;
        frame
    }

    /// Lets the TUI process updates for `seconds` of virtual time.
    async fn wait_seconds(&mut self, seconds: f64) {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        while timeout_at(deadline, self.app.wait_for_update()).await.is_ok() {}
    }

    /// Waits until `text` is on the screen. Panics after 200 seconds of virtual time.
    pub async fn wait_for(&mut self, text: &str) {
        for _ in 0..400 {
            if self.frame().contains(text) {
                return;
            }
            self.wait_seconds(0.5).await;
        }
        panic!("{text:?} never appeared on the screen:\n{}", self.frame());
    }

    /// Presses each key in turn. `\n` is Enter and `\t` is Tab. `<Esc>` and `<Ctrl-U>` stand for
    /// those keys. Ctrl-U clears a text field.
    pub async fn press(&mut self, keys: &str) {
        const ESC: char = '\x1b';
        const CTRL_U: char = '\x15';
        let keys = keys.replace("<Esc>", &ESC.to_string()).replace("<Ctrl-U>", &CTRL_U.to_string());
        for key in keys.chars() {
            self.app.handle_event(Event::Key(match key {
                '\n' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                ESC => KeyCode::Esc.into(),
                CTRL_U => KeyEvent::new(KeyCode::Char('u'), KeyModifiers::CONTROL),
                letter => KeyCode::Char(letter).into(),
            }));
            self.wait_seconds(if key == '\n' { 0.6 } else { 0.01 }).await;
            self.frame();
        }
    }

    /// Clicks the first place on the screen that shows `text`.
    async fn click(&mut self, text: &str) {
        let frame = self.frame();
        let position = frame.lines().enumerate().find_map(|(row, line)| {
            Some((line[..line.find(text)?].chars().count() as u16, row as u16))
        });
        let (column, row) = position.unwrap_or_else(|| panic!("no {text:?} in:\n{frame}"));
        let kind = MouseEventKind::Down(MouseButton::Left);
        let modifiers = KeyModifiers::NONE;
        self.app.handle_event(Event::Mouse(MouseEvent { kind, column, row, modifiers }));
        self.wait_seconds(0.5).await;
    }

    /// Asserts that `text` is on the screen now.
    #[track_caller]
    fn sees(&mut self, text: &str) {
        let frame = self.frame();
        assert!(frame.contains(text), "no {text:?} in:\n{frame}");
    }

    /// Asserts that `text` is not on the screen now.
    #[track_caller]
    fn does_not_see(&mut self, text: &str) {
        let frame = self.frame();
        assert!(!frame.contains(text), "{text:?} is in:\n{frame}");
    }

    /// Compares the screen with the snapshot `name`. Also checks that drawing it does not panic at
    /// other sizes, from empty to very large.
    fn assert_snapshot(&mut self, name: &str) {
        insta::assert_snapshot!(name, self.frame());
        let original_size = self.size;
        for size in [(0, 0), (1, 1), (71, 24), (72, 20), (119, 21), (120, 20), (300, 90)] {
            self.size = size;
            self.draw();
        }
        self.size = original_size;
    }

    /// Quits, and returns the exit status for the rotation that was open.
    pub async fn quit(mut self) -> Exit {
        self.press("q").await;
        self.wait_seconds(1.0).await;
        assert!(self.app.has_ended());
        let rotation = self.app.into_outcome().unwrap().rotation.unwrap();
        Exit::for_rotation(&rotation)
    }
}
