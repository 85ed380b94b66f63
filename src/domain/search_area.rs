//! The places that are searched for readers, and what they are called.

use serde::{Deserialize, Serialize};

/// A type of resource that is searched for readers. Journals and JSON output contain these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchArea {
    /// ECS services.
    Services,
    /// ECS daemons.
    Daemons,
    /// Standalone ECS tasks.
    Tasks,
    /// EventBridge rules.
    Rules,
    /// EventBridge Scheduler schedules.
    Schedules,
    /// Task definitions that no service runs.
    Families,
    /// Resource shares with other accounts.
    Shares,
    /// EventBridge pipes.
    Pipes,
    /// Step Functions state machines.
    StateMachines,
    /// AWS Batch job definitions.
    BatchJobDefinitions,
    /// CodeBuild projects.
    #[serde(rename = "codebuild-projects")]
    CodeBuildProjects,
    /// Lambda functions.
    LambdaFunctions,
    /// The reads that CloudTrail has recorded.
    #[serde(rename = "cloudtrail")]
    CloudTrail,
}

impl SearchArea {
    /// The areas that may fail to be searched without blocking a deletion, except in strict mode.
    pub const OPTIONAL: [Self; 10] = [
        Self::Daemons,
        Self::Rules,
        Self::Schedules,
        Self::Shares,
        Self::Pipes,
        Self::StateMachines,
        Self::BatchJobDefinitions,
        Self::CodeBuildProjects,
        Self::LambdaFunctions,
        Self::CloudTrail,
    ];

    /// Returns whether something in this area may run an ECS task definition.
    pub fn has_task_definitions(self) -> bool {
        !matches!(
            self,
            Self::Shares
                | Self::BatchJobDefinitions
                | Self::CodeBuildProjects
                | Self::LambdaFunctions
                | Self::CloudTrail
        )
    }

    /// Returns the stable name that JSON output uses for a reader in this area.
    pub fn reader_type(self) -> &'static str {
        self.names().0
    }

    /// Returns the noun for one resource in this area.
    pub fn singular(self) -> &'static str {
        self.names().1
    }

    /// Returns the noun for several resources in this area.
    pub fn plural(self) -> &'static str {
        self.names().2
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Services => ("service", "service", "services"),
            Self::Daemons => ("daemon", "daemon", "daemons"),
            Self::Tasks => ("task", "standalone task", "standalone tasks"),
            Self::Rules => ("rule", "EventBridge rule", "EventBridge rules"),
            Self::Schedules => ("schedule", "schedule", "schedules"),
            Self::Families => {
                ("family", "task definition with no service", "task definitions with no service")
            }
            Self::Shares => ("share", "resource share", "resource shares"),
            Self::Pipes => ("pipe", "pipe", "pipes"),
            Self::StateMachines => ("state-machine", "state machine", "state machines"),
            Self::BatchJobDefinitions => {
                ("batch-job-definition", "Batch job definition", "Batch job definitions")
            }
            Self::CodeBuildProjects => {
                ("codebuild-project", "CodeBuild project", "CodeBuild projects")
            }
            Self::LambdaFunctions => ("lambda-function", "Lambda function", "Lambda functions"),
            Self::CloudTrail => ("principal", "CloudTrail event", "CloudTrail events"),
        }
    }
}
