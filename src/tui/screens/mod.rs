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
use super::Start;
use super::screen::{AppRequest, Screen};
use crate::context::Context;
use crate::machine::Rotation;

/// The advice on the screens that come before the review.
const NOTHING_CHANGES_YET: &str = "Nothing changes in AWS until you confirm a step.";

/// Returns the request that opens the first screen.
pub fn open_start(start: Start, context: &Context) -> AppRequest {
    let screen: Box<dyn Screen> = match start {
        Start::Home => return home::open_home_or_clusters(context),
        Start::Review(proposal) => Box::new(ReviewScreen::new(*proposal)),
        Start::Rotation(session, request) => {
            Box::new(RotationScreen::open(*session, Some(*request)))
        }
        Start::Purge(session) => Box::new(RotationScreen::open_for_purge(*session)),
    };
    AppRequest::ReplaceAll(screen)
}

/// Returns the title of a screen that shows `rotation`: its services and its ID.
fn rotation_title(rotation: &Rotation) -> String {
    let services = rotation.header.scope.subject().replace('/', " / ");
    format!("{services}  {}", rotation.id())
}
