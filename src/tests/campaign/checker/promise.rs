//! The numbers of the six promises, as in `docs/safety.md` and in the message of a violation.

/// Nothing is deleted or revoked while something still needs it.
pub const MAKE_BEFORE_BREAK: u8 = 1;
/// "Done" means that the services run with the new values and are healthy.
pub const NO_FALSE_SUCCESS: u8 = 2;
/// Every step can be undone.
pub const UNDOABLE: u8 = 3;
/// A rotation can be killed at any point and resumed, with no duplicates and no orphans.
pub const RESUMABLE: u8 = 4;
/// A rotation changes only its own resources, and never overwrites someone else's deployment.
pub const OWN_RESOURCES_ONLY: u8 = 5;
/// No secret value leaves memory, except to AWS or to a hook that asks for it.
pub const NO_LEAKS: u8 = 6;
