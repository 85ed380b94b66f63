//! Decides whether a deployment is healthy, as a pure function of what was observed.

mod alarm_history;
mod assessment;
mod baseline;
mod checklist;
mod checklist_item;
mod classifier;
mod container_roles;
mod diagnosis;
mod evaluator;
mod observation;
mod outcome;
mod rollout_time;
mod sidecar_history;
mod spec;
mod targets;
mod task_failure;
#[cfg(test)]
mod tests;

pub use assessment::{Assessment, TaskCounts};
pub use baseline::Baseline;
pub use checklist_item::{CheckStatus, ChecklistItem, Topic};
pub use classifier::TaskClassifier;
pub use container_roles::ContainerRoles;
pub use diagnosis::{Diagnosis, ExecutionRole};
pub use evaluator::HealthEvaluator;
pub use observation::{Alarm, AlarmState, CheckRun, DeploymentStage, Observation, OptionalSignal};
pub use outcome::{Failure, Verdict};
pub use rollout_time::RolloutTime;
pub use spec::WatchSpec;
pub use targets::{TargetHealth, TargetState};
pub use task_failure::{is_essential, task_has_failed};
