//! A rotation that someone else drives, read-only, until they let go of it.

use crossterm::event::KeyCode;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use ratatui::layout::Spacing;
use ratatui::prelude::*;

use super::page::{Attendant, Hint, Next};
use super::{Loaded, Page, Request, Screen, ScreenContext, page, rotation};
use crate::context::Context;
use crate::domain::{Operator, Problem};
use crate::exec::{EngineEvent, Session};
use crate::machine::Rotation;
use crate::query::JournalTail;
use crate::tui::keys::{Binding, on};
use crate::tui::widgets::{Scroll, panel, wrap};
use crate::view::{self, StatusSummary, Tone, narrate};

struct Glimpse {
    rotation: Rotation,
    holder: Option<Operator>,
    news: Vec<(Timestamp, view::Line)>,
    trouble: Option<Problem>,
}

pub struct Following {
    glimpses: BoxStream<'static, Glimpse>,
    latest: Glimpse,
    story: Vec<(Timestamp, view::Line)>,
    scroll: Scroll,
}

pub enum Command {
    TakeOver,
    Leave,
}

pub fn following(rotation: &Rotation, holder: &Operator, context: &Context) -> Box<dyn Page> {
    let onlooker = JournalTail::new(context.store.clone(), rotation);
    let glimpses = stream::unfold((onlooker, true), async |(mut onlooker, first)| {
        if !first {
            tokio::time::sleep(JournalTail::PAUSE).await;
        }
        let (trouble, mut news) = (onlooker.look().await.err(), Vec::new());
        while let Some(record) = onlooker.take() {
            news.extend(narrate(&onlooker.rotation, &record.event).map(|line| (record.at, line)));
        }
        let glimpse = Glimpse {
            rotation: onlooker.rotation.clone(),
            holder: onlooker.holder.clone(),
            news,
            trouble,
        };
        Some((glimpse, (onlooker, false)))
    });
    let latest = Glimpse {
        rotation: rotation.clone(),
        holder: Some(holder.clone()),
        news: Vec::new(),
        trouble: None,
    };
    page(Following {
        glimpses: glimpses.boxed(),
        latest,
        story: Vec::new(),
        scroll: Scroll::at_end(),
    })
}

impl Following {
    fn briefing(&self) -> StatusSummary<'_> {
        StatusSummary::of(&self.latest.rotation, self.latest.holder.is_some())
    }
}

impl Attendant<()> for Following {
    fn rotation(&self) -> &Rotation {
        &self.latest.rotation
    }

    fn is_working(&self) -> bool {
        false
    }

    fn next_update(&mut self) -> BoxFuture<'_, Option<EngineEvent>> {
        async {
            match self.glimpses.next().await? {
                Glimpse { trouble: Some(problem), .. } => self.latest.trouble = Some(problem),
                glimpse => self.latest = glimpse,
            }
            self.story.append(&mut self.latest.news);
            Some(EngineEvent::Idle)
        }
        .boxed()
    }

    fn take_update(&mut self, _: Option<EngineEvent>, _: &ScreenContext) -> Next<()> {
        Next::NOTHING
    }

    fn begin_leaving(&mut self) -> bool {
        false
    }
}

impl Screen for Following {
    type Command = Command;
    type Question = ();

    fn place(&self) -> String {
        format!(
            "{}  {}",
            self.rotation().header.scope.subject().replace('/', " / "),
            self.rotation().id()
        )
    }

    fn advice(&self, _: &ScreenContext) -> [view::Line; 2] {
        let now = match (&self.latest.trouble, &self.latest.holder) {
            (Some(problem), _) => Tone::Bad.says(format!("Out of date: {}", problem.in_brief())),
            (None, Some(holder)) => Tone::Plain
                .says(format!("{holder} has it open. You can take over once they let go.")),
            (None, None) => Tone::Warning.says("Nobody has it open now."),
        };
        [now, Tone::Quiet.says("You are only looking. Quitting changes nothing.")]
    }

    fn hints(&self, _: &ScreenContext) -> [Option<Hint>; 2] {
        let take_over = Hint { key: KeyCode::Enter, text: "Enter takes it over." };
        [self.latest.trouble.is_none().then_some(take_over), None]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, around: &ScreenContext) {
        let standing = wrap(&self.briefing().lines(view::Surface::Dialog), area.width - 4);
        let height = (standing.len() as u16).min(area.height / 2) + 2;
        let layout = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]);
        let [top, bottom] = area.layout(&layout.spacing(Spacing::Overlap(1)));
        let inside = panel(frame, top, "Following (read-only)");
        frame.render_widget(Text::from(standing), inside);
        let inside = panel(frame, bottom, "Events");
        self.scroll.draw(frame, inside, rotation::timed(&self.story, inside.width, around));
    }

    fn bindings(&self) -> Vec<Binding<Command>> {
        let take = on(
            KeyCode::Enter,
            "take over",
            "Open it; nothing moves until you confirm",
            Command::TakeOver,
        );
        let leave = on(KeyCode::Esc, "home", "Go to the list of rotations", Command::Leave);
        self.latest.holder.is_none().then_some(take).into_iter().chain([leave]).collect()
    }

    fn command(&mut self, command: Command, around: &ScreenContext) -> Next<()> {
        let (context, id) = (around.context.clone(), self.rotation().id().to_owned());
        Next::Do(match command {
            Command::Leave => Request::Back,
            Command::TakeOver => Request::load(format!("Opening {id}"), async move {
                Ok(Loaded::Alone(rotation::reopened(
                    Session::open(&context, &id).await?,
                    None,
                    &context,
                )))
            }),
        })
    }

    fn scroll(&mut self, rows: isize) {
        self.scroll.by(rows);
    }

    fn attendant(&self) -> Option<&dyn Attendant<()>> {
        Some(self)
    }

    fn attendant_mut(&mut self) -> Option<&mut dyn Attendant<()>> {
        Some(self)
    }
}
