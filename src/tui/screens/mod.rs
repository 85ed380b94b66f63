//! The screens. A new rotation starts in `console`, from a secret or through the `editor` of some
//! services, and then goes through `review` and `rotation`.

mod console;
mod editor;
mod files;
mod follow;
mod iac;
mod reports;
mod review;
mod rotation;
mod run_choices;
mod value_menu;

use self::console::ConsoleScreen;
use self::editor::EditorScreen;
use self::review::ReviewScreen;
use self::rotation::RotationScreen;
use super::StartScreen;
use super::screen::{AppRequest, Screen};
use crate::context::Context;
use crate::exec::Session;
use crate::machine::Rotation;

/// The advice on the screens that come before the review.
const NOTHING_CHANGES_YET: &str = "Nothing changes in AWS until you confirm a step.";

/// Returns the request that opens the first screen.
pub fn open_start(start: StartScreen, context: &Context) -> AppRequest {
    let screen: Box<dyn Screen> = match start {
        StartScreen::Console => return ConsoleScreen::open(context, None),
        StartScreen::Editor(services) => return EditorScreen::open(context, services),
        StartScreen::Review(proposal) => Box::new(ReviewScreen::new(*proposal)),
        StartScreen::Rotation(session, request) => {
            Box::new(RotationScreen::open(*session, Some(*request), context))
        }
        StartScreen::Purge(session) => Box::new(RotationScreen::open_for_purge(*session, context)),
    };
    AppRequest::ReplaceAll(screen)
}

/// Returns the request that leaves `screen`, which is the only open one, for the console.
pub fn back_to_console(screen: &dyn Screen, context: &Context) -> AppRequest {
    ConsoleScreen::open(context, screen.shown_rotation().map(|rotation| rotation.id().into()))
}

/// Returns the request that locks the rotation `id`, and shows the screen that `create` returns.
fn lock_and_open(
    id: &str,
    context: &Context,
    create: impl FnOnce(Session, &Context) -> RotationScreen + Send + 'static,
) -> AppRequest {
    let (id, context) = (id.to_owned(), context.clone());
    AppRequest::load(format!("Opening rotation {id}"), async move {
        let session = Session::open(&context, &id).await?;
        Ok(AppRequest::ReplaceAll(Box::new(create(session, &context))))
    })
}

/// Returns the title of a screen that shows `rotation`: its services and its ID.
fn rotation_title(rotation: &Rotation) -> String {
    let services = rotation.header.scope.title().replace('/', " / ");
    format!("{services}  {}", rotation.id())
}
