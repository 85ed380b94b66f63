//! The AWS API operations that the simulator models.
//!
//! Each operation has a handler that takes its input as JSON and returns its output as JSON.
//! `operations` lists the handlers and applies credentials, permissions and rate limits.

mod access;
mod access_keys;
mod cloud_trail;
mod clusters;
mod code_deploy;
mod daemons;
mod ecs_tags;
mod error;
mod json;
mod monitoring;
mod operations;
mod other_services;
mod parameter_validation;
mod parameters;
mod resource_types;
mod s3;
mod secrets;
mod services;
mod task_definitions;
mod tasks;
mod triggers;

pub use access_keys::identify_key;
pub use error::{ApiError, ApiResult};
pub use operations::Operation;
#[cfg(test)]
pub use resource_types::takes_resource;
