//! Passes keys, pastes and mouse events to whatever has the focus, and handles the keys that work
//! on every screen.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;
use zeroize::Zeroizing;

use super::App;
use crate::domain::text::{count, sanitize};
use crate::input::Focus;
use crate::tui::bars;
use crate::tui::dialog::Dialog;
use crate::tui::keys::{InputMode, Key, KeyHelp, NOT_IN_FOOTER};
use crate::tui::palette::{Command, Palette, PaletteReply};
use crate::view::Tone;

const MOUSE_COMMAND: Command = Command {
    usage: "mouse",
    description: "Turn the mouse off, to select text with it, or back on",
};

impl App {
    /// Returns whether the next key goes to a field for a secret value.
    pub fn focus(&self) -> Focus {
        if matches!(self.input_mode(), InputMode::SecretField) {
            Focus::Secret
        } else {
            Focus::Other
        }
    }

    /// Handles a key press, a paste or the mouse. Never log `event`: it may contain a secret.
    pub fn handle_event(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Press => self.handle_key(key),
            Event::Paste(text) => self.handle_paste(&Zeroizing::new(text)),
            Event::Mouse(mouse) => self.handle_mouse(mouse),
            _ => {}
        }
    }

    fn handle_paste(&mut self, text: &str) {
        if let Some(notice) = &mut self.notice {
            notice.handle_paste(text);
        } else if let Some(palette) = &mut self.palette {
            palette.handle_paste(text);
        } else {
            self.with_screen(|screen, cx| screen.handle_paste(text, cx));
        }
    }

    /// The wheel scrolls. A click picks a row, a view or a key of the footer, but never answers a
    /// dialog, so a double click cannot approve a write.
    fn handle_mouse(&mut self, mouse: MouseEvent) {
        let position = Position::new(mouse.column, mouse.row);
        let mode = self.input_mode();
        let can_scroll = !matches!(mode, InputMode::TextField | InputMode::SecretField);
        let can_click = matches!(mode, InputMode::Bindings) && !self.is_waiting();
        match mouse.kind {
            MouseEventKind::ScrollUp if can_scroll => self.handle_key(KeyCode::Up.into()),
            MouseEventKind::ScrollDown if can_scroll => self.handle_key(KeyCode::Down.into()),
            MouseEventKind::Down(MouseButton::Left) if can_click => {
                match self.footer_keys.iter().find(|(area, _)| area.contains(position)) {
                    Some((_, key)) => self.handle_key(key.event()),
                    None => {
                        self.with_screen(|screen, cx| screen.handle_click(position, cx));
                    }
                }
            }
            _ => {}
        }
    }

    fn handle_key(&mut self, key: KeyEvent) {
        self.confirmation = None;
        if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL {
            self.quit();
            return;
        }
        self.allow_sign_in_retry();
        if let Some(help) = self.global_keys().into_iter().find(|help| help.key.is(key)) {
            self.run_global_key(help.key);
        } else if let Some(notice) = &mut self.notice {
            if notice.handle_key(key).is_some() {
                self.notice = None;
            }
        } else if let Some(palette) = &mut self.palette {
            if let Some(reply) = palette.handle_key(key) {
                self.palette = None;
                self.handle_palette_reply(reply);
            }
        } else if self.is_waiting() {
            if Key::Back.is(key) && !self.screens.is_empty() {
                self.cancel_loading();
            }
        } else if let Some(request) = self.with_screen(|screen, cx| screen.handle_key(key, cx)) {
            self.handle_request(request);
        }
    }

    /// Describes the keys that the app handles itself, and that work now.
    fn global_keys(&self) -> Vec<KeyHelp> {
        let mode = self.input_mode();
        let mut keys = Vec::new();
        if mode.takes_text() {
            return keys;
        }
        keys.extend(self.sign_in_key_help());
        if self.text_to_copy().is_some() {
            keys.push(KeyHelp::new(Key::Copy, "copy", "Copy to the clipboard (never a value)"));
        }
        if self.notice.is_some() {
            return keys;
        }
        if matches!(mode, InputMode::Bindings) && !self.is_waiting() {
            keys.push(KeyHelp::new(Key::AwsCalls, NOT_IN_FOOTER, "Show the recent AWS calls"));
            keys.push(KeyHelp::new(Key::Palette, "commands", "Find and run a command"));
        }
        keys.push(KeyHelp::new(Key::Quit, "quit", "Quit (a rotation can be resumed later)"));
        if !self.is_quitting {
            keys.push(KeyHelp::new(Key::Help, "help", "Show this help"));
        }
        keys
    }

    fn run_global_key(&mut self, key: Key) {
        match key {
            Key::Quit => self.quit(),
            Key::Help => {
                self.notice = Some(Dialog::notice("Keys", bars::help_lines(&self.key_help())));
            }
            Key::SignIn => self.start_sign_in(),
            Key::Copy => self.copy(),
            Key::AwsCalls => self.show_aws_calls(),
            Key::Palette => {
                let mut commands = self.screens.last().map_or(Vec::new(), |top| top.commands());
                commands.push(MOUSE_COMMAND);
                let mut keys = self.key_help();
                keys.retain(|help| help.key != Key::Palette);
                self.palette = Some(Palette::new(commands, keys));
            }
            _ => {}
        }
    }

    fn handle_palette_reply(&mut self, reply: PaletteReply) {
        match reply {
            PaletteReply::Dismissed => {}
            PaletteReply::Key(key) => self.handle_key(key.event()),
            PaletteReply::Command { name, .. } if name == MOUSE_COMMAND.name() => {
                self.uses_mouse = !self.uses_mouse;
                let state = if self.uses_mouse { "on" } else { "off" };
                self.confirmation = Some(format!("The mouse is {state}."));
            }
            PaletteReply::Command { name, argument } => {
                let request =
                    self.with_screen(|screen, cx| screen.run_command(name, &argument, cx));
                if let Some(request) = request {
                    self.handle_request(request);
                }
            }
        }
    }

    fn text_to_copy(&self) -> Option<String> {
        match (&self.notice, self.input_mode()) {
            (Some(notice), _) => notice.text_to_copy(),
            (None, InputMode::Bindings) if !self.is_waiting() => {
                self.screens.last()?.text_to_copy()
            }
            (None, _) => None,
        }
    }

    fn copy(&mut self) {
        let Some(text) = self.text_to_copy() else { return };
        let lines: Vec<_> = text.lines().map(sanitize).collect();
        let what = match &lines[..] {
            [only] => only.clone(),
            several => count(several.len(), "line"),
        };
        self.confirmation = Some(format!("Sent to the terminal's clipboard: {what}"));
        self.clipboard = Some(lines.join("\n"));
    }

    /// Shows the recent AWS API calls. Writes are bold, and failed calls show their error.
    fn show_aws_calls(&mut self) {
        let calls = self.context.iter().flat_map(|context| context.aws.call_log.recent());
        let lines = calls.map(|call| {
            let time = self.settings.time_zone.to_datetime(call.at).strftime("%H:%M:%S");
            let mut text = format!("{time}  {} {}", call.action, call.resource);
            if call.times > 1 {
                text += &format!(" (x{})", call.times);
            }
            match call.failure {
                Some(failure) => Tone::Bad.line(format!("{text}: {failure}")),
                None if call.is_write => Tone::Heading.line(text),
                None => Tone::Plain.line(text),
            }
        });
        self.notice = Some(Dialog::notice("AWS calls", lines.collect()).scrolled_to_end());
    }

    /// Returns what receives the next key.
    pub(super) fn input_mode(&self) -> InputMode {
        if let Some(notice) = &self.notice {
            notice.input_mode()
        } else if self.palette.is_some() {
            InputMode::TextField
        } else {
            self.screens.last().map_or(InputMode::Bindings, |screen| screen.input_mode())
        }
    }

    /// Describes the keys that currently work, for the footer, the help and the palette.
    pub(super) fn key_help(&self) -> Vec<KeyHelp> {
        let mut keys = match (self.input_mode().key_help(), self.screen()) {
            (Some(of_dialog), _) if self.notice.is_some() || !self.is_waiting() => of_dialog,
            (_, Some(_)) if self.loading.is_some() => {
                vec![KeyHelp::new(Key::Back, "cancel", "Cancel loading")]
            }
            (_, Some((screen, cx))) if !self.is_quitting => screen.key_help(&cx),
            _ => Vec::new(),
        };
        keys.extend(self.global_keys());
        // Nothing else works until the operator has signed in.
        keys.sort_by_key(|help| help.key != Key::SignIn);
        keys
    }

    /// Returns whether pressing `key` now would run one of the screen's own bindings.
    pub(super) fn key_reaches_screen(&self, key: Key) -> bool {
        matches!(self.input_mode(), InputMode::Bindings)
            && !self.is_waiting()
            && self.key_help().iter().any(|help| help.key == key)
    }
}
