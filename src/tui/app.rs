//! The stack of screens, and the lookups that run beside it.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use futures::FutureExt;
use ratatui::prelude::*;
use ratatui::widgets::{Paragraph, Wrap};
use tokio::task::JoinSet;
use zeroize::Zeroizing;

use super::dialog::Dialog;
use super::keys::{self, Legend, letter, on};
use super::screens::{self, Loaded, Page, Request, ScreenContext};
use super::theme::ACCENT;
use super::widgets::wrap;
use super::{Ending, Settings, Start, chrome};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem};
use crate::exec::EngineEvent;
use crate::input::Focus;
use crate::view::progress_bar;

pub struct App {
    settings: Settings,
    context: Option<Context>,
    start: Option<Start>,
    stack: Vec<Box<dyn Page>>,
    /// Help, a problem or a log, over whatever the screen shows.
    notice: Option<Dialog<()>>,
    /// At most one lookup runs at a time; this says what it is.
    loading: Option<String>,
    lookup: JoinSet<Result<Loaded, Problem>>,
    quitting: bool,
    bell: bool,
    ending: Result<Ending, Problem>,
}

impl App {
    pub fn new(
        settings: Settings,
        start: Start,
        connect: impl Future<Output = Result<Context, Problem>> + Send + 'static,
    ) -> Self {
        let mut app = Self {
            settings,
            context: None,
            start: Some(start),
            stack: Vec::new(),
            notice: None,
            loading: None,
            lookup: JoinSet::new(),
            quitting: false,
            bell: false,
            ending: Ok(Ending::default()),
        };
        app.follow(Request::load(
            "Connecting to AWS",
            connect.map(|it| it.map(Box::new).map(Loaded::Connected)),
        ));
        app
    }

    pub fn has_ended(&self) -> bool {
        self.quitting && self.stack.is_empty()
    }

    pub fn into_ending(self) -> Result<Ending, Problem> {
        self.ending
    }

    pub fn is_animated(&self) -> bool {
        self.loading.is_some() || self.stack.last().is_some_and(|page| page.is_animated())
    }

    pub fn focus(&self) -> Focus {
        self.stack.last().map_or(Focus::Other, |page| page.focus())
    }

    pub fn take_bell(&mut self) -> bool {
        std::mem::take(&mut self.bell)
    }

    pub fn resume_command(&self) -> Option<String> {
        Some(self.settings.commands.on("resume", self.stack.last()?.rotation()?, &[]))
    }

    pub fn interrupt(&mut self) {
        self.ending.iter_mut().for_each(|ending| ending.interrupted = true);
        if !self.quitting {
            self.quit();
        }
    }

    /// A running rotation first finishes the write in flight. Asked twice, it does not wait.
    fn quit(&mut self) {
        let impatient = std::mem::replace(&mut self.quitting, true);
        (self.loading, self.notice, self.lookup) = (None, None, JoinSet::new());
        if impatient || !self.stack.last_mut().is_some_and(|page| page.begin_leaving()) {
            self.close_all();
        }
    }

    fn close_all(&mut self) {
        if let (Some(page), Ok(ending)) = (self.stack.last(), &mut self.ending) {
            page.report(ending);
        }
        self.stack.clear();
    }

    /// Waits for a lookup or the engine, and takes in what comes. It is safe to cancel.
    pub async fn advance(&mut self) {
        let update = async {
            match self.stack.last_mut() {
                Some(page) => page.next_update().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            Some(done) = self.lookup.join_next() => {
                self.loading = None;
                self.receive(done.unwrap_or_else(|panic| Err(ErrorKind::Error.problem(panic.to_string()))));
            }
            update = update => self.take_update(update),
        }
    }

    fn take_update(&mut self, update: Option<EngineEvent>) {
        if update.is_none() && self.quitting {
            return self.close_all();
        }
        let request = self.with_page(|page, around| page.take_update(update, around));
        self.follow(request.unwrap_or(Request::Nothing));
    }

    fn receive(&mut self, loaded: Result<Loaded, Problem>) {
        match loaded {
            Ok(Loaded::Connected(context)) => {
                let first = self.start.take().map(|start| screens::first(start, &context));
                self.context = Some(*context);
                self.follow(first.unwrap_or(Request::Nothing));
            }
            Ok(Loaded::Above(page)) => self.stack.push(page),
            Ok(Loaded::Instead(page)) => {
                self.stack.pop();
                self.stack.push(page);
            }
            Ok(Loaded::Alone(page)) => {
                self.close_all();
                self.stack.push(page);
            }
            Ok(Loaded::Text(title, lines)) => {
                self.notice = Some(Dialog::notice(title, lines).scrolled_to_end())
            }
            Err(problem) if self.stack.is_empty() => {
                (self.ending, self.quitting) = (Err(problem), true)
            }
            Err(problem) => self.notice = Some(Dialog::problem(&problem)),
        }
    }

    fn follow(&mut self, request: Request) {
        match request {
            Request::Nothing => {}
            Request::Back if self.stack.len() > 1 => drop(self.stack.pop()),
            Request::Back => {
                let home = self.context.as_ref().map(|context| screens::home(context, false));
                self.follow(home.unwrap_or(Request::Nothing));
            }
            Request::Show(loaded) => self.receive(Ok(loaded)),
            Request::Load(what, lookup) => {
                (self.loading, self.lookup) = (Some(what), JoinSet::new());
                self.lookup.spawn(lookup);
            }
            Request::Tell(dialog) => self.notice = Some(*dialog),
            Request::Ring => self.bell = true,
        }
    }

    fn with_page<T>(&mut self, work: impl FnOnce(&mut dyn Page, &ScreenContext) -> T) -> Option<T> {
        let around = ScreenContext { context: self.context.as_ref()?, settings: &self.settings };
        Some(work(self.stack.last_mut()?.as_mut(), &around))
    }

    pub fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Press => self.press(key),
            Event::Paste(text) => {
                let text = Zeroizing::new(text);
                if let (Some(page), None) = (self.stack.last_mut(), &self.notice) {
                    page.paste(&text);
                }
            }
            _ => {}
        }
    }

    fn press(&mut self, key: KeyEvent) {
        let captured = self.stack.last().is_some_and(|page| page.captures_keys());
        match (&self.notice, keys::bare(key)) {
            _ if (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                self.quit()
            }
            (Some(_), _) => drop(self.notice.take_if(|notice| notice.press(key).is_some())),
            (None, Some(KeyCode::Char('q'))) if !captured => self.quit(),
            _ if self.quitting => {}
            (None, Some(KeyCode::Char('?'))) if !captured => {
                self.notice = Some(Dialog::notice("Keys", chrome::help(&self.legends())))
            }
            (None, Some(KeyCode::Esc)) if self.loading.is_some() && !self.stack.is_empty() => {
                (self.loading, self.lookup) = (None, JoinSet::new())
            }
            _ if self.loading.is_some() => {}
            (None, _) => {
                let request = self.with_page(|page, around| page.press(key, around));
                self.follow(request.unwrap_or(Request::Nothing));
            }
        }
    }

    fn legends(&self) -> Vec<Legend> {
        let page = self.stack.last();
        let mut legends = match &self.notice {
            Some(notice) => return notice.legends(),
            None if self.loading.is_some() => {
                Vec::from_iter(page.map(|_| on(KeyCode::Esc, "cancel", "Stop waiting", ())))
            }
            None => page.map(|page| page.legends()).unwrap_or_default(),
        };
        if !page.is_some_and(|page| page.captures_keys()) {
            legends.extend([
                letter('q', "quit", "Quit; a rotation can be resumed", ()),
                letter('?', "help", "This help", ()),
            ]);
        }
        legends
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let (area, least) = (frame.area(), chrome::SMALLEST);
        if area.width < least.width || area.height < least.height {
            let notice = format!(
                "This window is too small: changeover needs {least}. Whatever is running goes on. Ctrl-C quits."
            );
            return frame.render_widget(Paragraph::new(notice).wrap(Wrap { trim: true }), area);
        }
        let rows = [
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(2),
            Constraint::Length(1),
        ];
        let [top, body, advice, bottom] = area.layout(&Layout::vertical(rows));
        let [advice, bottom] = [advice, bottom].map(|area| area.inner(Margin::new(1, 0)));

        let place = self.stack.last().map(|page| page.place()).unwrap_or_default();
        let account = self.context.as_ref().map(Context::account);
        frame.render_widget(
            chrome::header(&place, account, self.settings.simulated, area.width),
            top,
        );
        self.with_page(|page, around| page.draw(frame, body, around));

        let page_has_keys = self.notice.is_none() && self.loading.is_none() && !self.quitting;
        let lines = self.with_page(|page, around| {
            if page_has_keys { page.advice_with_hints(around) } else { page.advice(around) }
        });
        let mut lines: Vec<_> = lines
            .into_iter()
            .flatten()
            .map(|line| first_row(wrap(&[line], advice.width - 1)))
            .collect();
        let busy = if self.quitting {
            Some("Letting the write in flight finish; q again quits at once")
        } else {
            self.loading.as_deref()
        };
        if let Some(busy) = busy {
            let bar: String = self.context.iter().map(|it| progress_bar(&it.meter)).collect();
            lines.splice(
                ..lines.len().min(1),
                [Line::styled(
                    format!("{} {busy}…{bar}", chrome::spinner(self.settings.clock.now())),
                    ACCENT,
                )],
            );
        }
        frame.render_widget(Text::from(lines), advice);
        frame.render_widget(chrome::key_bar(&self.legends(), bottom.width), bottom);
        if let Some(notice) = &mut self.notice {
            notice.draw(frame, body);
        }
        self.settings.theme.finish(frame.buffer_mut());
    }
}

fn first_row(rows: Vec<Line<'static>>) -> Line<'static> {
    let cut = rows.len() > 1;
    let mut first = rows.into_iter().next().unwrap_or_default();
    first.extend(cut.then(|| Span::raw("…")));
    first
}
