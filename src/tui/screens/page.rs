//! What a screen has to say for itself, and the dispatch that all screens share.

use crossterm::event::{KeyCode, KeyEvent};
use futures::FutureExt;
use futures::future::{BoxFuture, pending};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::{Request, ScreenContext};
use crate::domain::Problem;
use crate::exec::EngineEvent;
use crate::input::Focus;
use crate::machine::Rotation;
use crate::tui::Ending;
use crate::tui::dialog::{Dialog, Reply};
use crate::tui::keys::{self, Binding, Legend};
use crate::tui::widgets::Filter;
use crate::view::Line;

/// What comes of a command or an answer.
pub enum Next<Q> {
    Do(Request),
    Ask(Dialog<Q>),
}

impl<Q> From<Request> for Next<Q> {
    fn from(request: Request) -> Self {
        Self::Do(request)
    }
}

impl<Q> Next<Q> {
    pub const NOTHING: Self = Self::Do(Request::Nothing);
}

/// A sentence about a key, which is appended to a line of advice while that key works.
pub struct Hint {
    pub key: KeyCode,
    pub text: &'static str,
}

pub trait Screen: Send + 'static {
    type Command;
    /// What its dialogs ask.
    type Question: Clone + Send;

    fn place(&self) -> String;
    /// Two lines: what happens next, and whether it is safe to stop. They also show under a
    /// dialog, so a sentence that names a key belongs in [`Screen::hints`].
    fn advice(&self, around: &ScreenContext) -> [Line; 2];
    /// Returns the hint for each line of advice.
    fn hints(&self, _: &ScreenContext) -> [Option<Hint>; 2] {
        [None, None]
    }
    fn draw(&mut self, frame: &mut Frame, area: Rect, around: &ScreenContext);
    /// Only those that apply right now.
    fn bindings(&self) -> Vec<Binding<Self::Command>>;
    fn command(&mut self, command: Self::Command, around: &ScreenContext) -> Next<Self::Question>;
    fn scroll(&mut self, rows: isize);

    /// An error keeps the dialog open.
    fn answer(
        &mut self,
        _: Reply<Self::Question>,
        _: &ScreenContext,
    ) -> Result<Next<Self::Question>, Problem> {
        Ok(Next::NOTHING)
    }

    fn filter(&mut self) -> Option<&mut Filter> {
        None
    }

    /// The filter's text has changed.
    fn refilter(&mut self) {}

    /// Says what the exit code and the parting words should know, as the screen closes.
    fn report(&self, _: &mut Ending) {}

    /// For the one screen that holds a rotation.
    fn attendant(&self) -> Option<&dyn Attendant<Self::Question>> {
        None
    }

    fn attendant_mut(&mut self) -> Option<&mut dyn Attendant<Self::Question>> {
        None
    }
}

pub trait Attendant<Q> {
    fn rotation(&self) -> &Rotation;
    fn is_working(&self) -> bool;
    /// `None`, once, when the engine has ended.
    fn next_update(&mut self) -> BoxFuture<'_, Option<EngineEvent>>;
    fn take_update(&mut self, update: Option<EngineEvent>, around: &ScreenContext) -> Next<Q>;
    /// Whether there is an engine to wait for.
    fn begin_leaving(&mut self) -> bool;
}

/// A screen with its dialog, as the app sees it.
pub trait Page: Send {
    fn place(&self) -> String;
    fn advice(&self, around: &ScreenContext) -> [Line; 2];
    /// Returns the advice, with the hints for those keys that would reach the screen now.
    fn advice_with_hints(&self, around: &ScreenContext) -> [Line; 2];
    fn draw(&mut self, frame: &mut Frame, area: Rect, around: &ScreenContext);
    fn legends(&self) -> Vec<Legend>;
    /// In a text field, `q` and `?` are text.
    fn captures_keys(&self) -> bool;
    fn focus(&self) -> Focus;
    fn press(&mut self, key: KeyEvent, around: &ScreenContext) -> Request;
    fn paste(&mut self, text: &str);
    fn rotation(&self) -> Option<&Rotation>;
    fn is_animated(&self) -> bool;
    fn next_update(&mut self) -> BoxFuture<'_, Option<EngineEvent>>;
    fn take_update(&mut self, update: Option<EngineEvent>, around: &ScreenContext) -> Request;
    fn begin_leaving(&mut self) -> bool;
    fn report(&self, ending: &mut Ending);
}

struct Framed<S: Screen> {
    screen: S,
    dialog: Option<Dialog<S::Question>>,
    filtering: bool,
}

pub fn page(screen: impl Screen) -> Box<dyn Page> {
    asking(screen, None)
}

pub fn asking<S: Screen>(screen: S, dialog: Option<Dialog<S::Question>>) -> Box<dyn Page> {
    Box::new(Framed { screen, dialog, filtering: false })
}

impl<S: Screen> Framed<S> {
    fn follow(&mut self, next: Next<S::Question>) -> Request {
        match next {
            Next::Do(request) => request,
            Next::Ask(dialog) => {
                self.dialog = Some(dialog);
                Request::Nothing
            }
        }
    }

    /// Whether `key` would run one of the screen's commands, and not go to a dialog or a filter.
    fn is_bound(&self, key: KeyCode) -> bool {
        let is_text = self.filtering && matches!(key, KeyCode::Char(_));
        self.dialog.is_none()
            && !is_text
            && self.screen.bindings().iter().any(|binding| binding.key == key)
    }

    fn press_in_dialog(
        &mut self,
        mut dialog: Dialog<S::Question>,
        key: KeyEvent,
        around: &ScreenContext,
    ) -> Next<S::Question> {
        match dialog.press(key).map(|reply| self.screen.answer(reply, around)) {
            Some(Ok(next)) => return next,
            Some(Err(problem)) => dialog.complain(problem),
            None => {}
        }
        Next::Ask(dialog)
    }
}

impl<S: Screen> Page for Framed<S> {
    fn place(&self) -> String {
        self.screen.place()
    }

    fn advice(&self, around: &ScreenContext) -> [Line; 2] {
        self.screen.advice(around)
    }

    fn advice_with_hints(&self, around: &ScreenContext) -> [Line; 2] {
        let mut lines = self.advice(around);
        for (line, hint) in lines.iter_mut().zip(self.screen.hints(around)) {
            if let Some(hint) = hint.filter(|hint| self.is_bound(hint.key)) {
                line.text = format!("{} {}", line.text, hint.text);
            }
        }
        lines
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, around: &ScreenContext) {
        self.screen.draw(frame, area, around);
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, area);
        }
    }

    fn legends(&self) -> Vec<Legend> {
        use crossterm::event::KeyCode::{Enter, Esc};
        match &self.dialog {
            Some(dialog) => dialog.legends(),
            None if self.filtering => {
                vec![keys::on(Enter, "choose", "", ()), keys::on(Esc, "clear the filter", "", ())]
            }
            None => self.screen.bindings().iter().map(Binding::legend).collect(),
        }
    }

    fn focus(&self) -> Focus {
        self.dialog.as_ref().map_or(Focus::Other, Dialog::focus)
    }

    fn captures_keys(&self) -> bool {
        self.dialog.as_ref().map_or(self.filtering, Dialog::takes_text)
    }

    fn press(&mut self, key: KeyEvent, around: &ScreenContext) -> Request {
        let next = if let Some(dialog) = self.dialog.take() {
            self.press_in_dialog(dialog, key, around)
        } else if self.screen.filter().is_some_and(|filter| filter.press(key)) {
            self.screen.refilter();
            Next::NOTHING
        } else if let Some(rows) = keys::motion(key) {
            self.screen.scroll(rows);
            Next::NOTHING
        } else {
            keys::find(self.screen.bindings(), key)
                .map_or(Next::NOTHING, |command| self.screen.command(command, around))
        };
        self.filtering = self.screen.filter().is_some_and(|filter| filter.typing);
        self.follow(next)
    }

    fn paste(&mut self, text: &str) {
        if let Some(dialog) = &mut self.dialog {
            dialog.paste(text);
        } else if let Some(filter) = self.screen.filter() {
            filter.paste(text);
            self.screen.refilter();
        }
    }

    fn rotation(&self) -> Option<&Rotation> {
        Some(self.screen.attendant()?.rotation())
    }

    fn is_animated(&self) -> bool {
        self.screen.attendant().is_some_and(Attendant::is_working)
    }

    fn next_update(&mut self) -> BoxFuture<'_, Option<EngineEvent>> {
        self.screen.attendant_mut().map_or_else(|| pending().boxed(), Attendant::next_update)
    }

    fn take_update(&mut self, update: Option<EngineEvent>, around: &ScreenContext) -> Request {
        let next =
            self.screen.attendant_mut().map_or(Next::NOTHING, |it| it.take_update(update, around));
        self.follow(next)
    }

    fn begin_leaving(&mut self) -> bool {
        self.dialog = None;
        self.screen.attendant_mut().is_some_and(Attendant::begin_leaving)
    }

    fn report(&self, ending: &mut Ending) {
        self.screen.report(ending);
    }
}
