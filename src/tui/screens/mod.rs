//! The screens. A new rotation goes through `picker`, `editor`, `review` and `rotation`, in that
//! order.

mod editor;
mod findings;
mod home;
mod picker;
mod read_only;
mod review;
mod rotation;

pub use self::home::open_home;
use self::review::ReviewScreen;
use self::rotation::RotationScreen;
use super::StartScreen;
use super::screen::{AppRequest, Screen};
use crate::context::Context;
use crate::machine::Rotation;

/// The advice on the screens that come before the review.
const NOTHING_CHANGES_YET: &str = "Nothing changes in AWS until you confirm a step.";

/// Returns the request that opens the first screen.
pub fn open_start(start: StartScreen, context: &Context) -> AppRequest {
    let screen: Box<dyn Screen> = match start {
        StartScreen::Home => return home::open_home_or_clusters(context),
        StartScreen::Review(proposal) => Box::new(ReviewScreen::new(*proposal)),
        StartScreen::Rotation(session, request) => {
            Box::new(RotationScreen::open(*session, Some(*request)))
        }
        StartScreen::Purge(session) => Box::new(RotationScreen::open_for_purge(*session)),
    };
    AppRequest::ReplaceAll(screen)
}

/// Returns the title of a screen that shows `rotation`: its services and its ID.
fn rotation_title(rotation: &Rotation) -> String {
    let services = rotation.header.scope.title().replace('/', " / ");
    format!("{services}  {}", rotation.id())
}
