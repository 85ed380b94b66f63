//! Home, the pickers, the editor, the review, and the rotation itself.

mod editor;
mod following;
mod home;
mod page;
mod picker;
mod review;
mod rotation;
mod table_view;

use futures::FutureExt;
use futures::future::BoxFuture;
pub use home::home;
pub use page::Page;
use page::{Screen, page};

use super::dialog::Dialog;
use super::{Settings, Start};
use crate::context::Context;
use crate::domain::Problem;
use crate::view::Line;

pub struct ScreenContext<'a> {
    pub context: &'a Context,
    pub settings: &'a Settings,
}

/// What a screen asks of the app.
pub enum Request {
    Nothing,
    Back,
    Show(Loaded),
    Load(String, BoxFuture<'static, Result<Loaded, Problem>>),
    Tell(Box<Dialog<()>>),
    Ring,
}

pub enum Loaded {
    Connected(Box<Context>),
    Above(Box<dyn Page>),
    /// In place of the screen on top.
    Instead(Box<dyn Page>),
    /// In place of every other screen.
    Alone(Box<dyn Page>),
    Text(String, Vec<Line>),
}

impl Request {
    pub fn load(
        what: impl Into<String>,
        lookup: impl Future<Output = Result<Loaded, Problem>> + Send + 'static,
    ) -> Self {
        Self::Load(what.into(), lookup.boxed())
    }
}

pub fn first(start: Start, context: &Context) -> Request {
    Request::Show(Loaded::Alone(match start {
        Start::Home => return home(context, true),
        Start::Review(proposal) => page(review::Review::new(*proposal)),
        Start::Rotation(session, order) => rotation::reopened(*session, Some(*order), context),
        Start::Purge(session) => rotation::purging(*session),
    }))
}
