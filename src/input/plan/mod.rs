//! Reads and writes plan files, and reads the config file that gives them defaults. Both are TOML.

mod config;
mod error;
mod excerpt;
mod keys;
mod layers;
mod node;
mod read;
#[cfg(test)]
mod schema;
mod write;

pub use self::config::{Config, PlanFile};
pub use self::write::{save, settings_for_display};
