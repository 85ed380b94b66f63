//! Reads and writes plan files, and reads the config file that gives them defaults. Both are TOML.

mod config;
mod document;
mod error;
mod excerpt;
mod keys;
mod layers;
mod node;
mod read;
mod rotators;
#[cfg(test)]
mod schema;
mod syntax;
mod write;

pub use self::config::{Config, PlanFile};
pub use self::write::{save, settings_for_display};
