//! The sources of readers. To add one, write its file, name it in
//! [`SearchArea`](crate::domain::SearchArea), and add it to [`SOURCES`].

mod batch;
mod cloud_trail;
mod code_build;
mod daemons;
mod families;
mod json;
mod lambda;
mod pipes;
mod rules;
mod schedules;
mod services;
mod shares;
mod state_machines;
mod tasks;

use super::ReaderSource;

/// Every source of readers.
pub const SOURCES: [&dyn ReaderSource; 13] = [
    &services::Services,
    &tasks::Tasks,
    &families::Families,
    &daemons::Daemons,
    &rules::Rules,
    &schedules::Schedules,
    &shares::Shares,
    &pipes::Pipes,
    &state_machines::StateMachines,
    &batch::JobDefinitions,
    &code_build::Projects,
    &lambda::Functions,
    &cloud_trail::CloudTrail,
];
