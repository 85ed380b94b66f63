//! Every IAM action that changeover uses, whether it is required, and what its absence costs.

use std::sync::LazyLock;

use self::Need::{Always, For, Optional, Sometimes};
use self::ResourceKind as On;
use crate::readers::SOURCES;

/// When a permission is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A rotation cannot finish or roll back without it.
    Always,
    /// A rotation that uses this feature cannot do without it.
    For(Feature),
    /// Only some rotations cannot do without it, such as those that update a schedule.
    Sometimes,
    /// Every rotation works without it, but knows less.
    Optional,
}

/// One of the alternatives that decide which permissions a rotation needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    /// Secrets in SSM Parameter Store.
    ParameterStore,
    /// Secrets in Secrets Manager.
    SecretsManager,
    /// Services that ECS deploys.
    EcsController,
    /// Services that CodeDeploy deploys.
    CodeDeploy,
    /// A state store in S3.
    SharedState,
}

/// The kind of resource on which a policy grants an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResourceKind {
    /// The action takes no resource, or is needed on all of them.
    Everything,
    /// An SSM parameter.
    Parameter,
    /// A Secrets Manager secret.
    Secret,
    /// A KMS key.
    Key,
    /// An ECS task definition.
    TaskDefinition,
    /// An IAM role.
    Role,
    /// An ECS service.
    Service,
    /// A CodeDeploy application.
    Application,
    /// A CodeDeploy deployment group.
    DeploymentGroup,
    /// An EventBridge rule.
    Rule,
    /// An EventBridge schedule.
    Schedule,
    /// The bucket of the state store.
    StateBucket,
    /// An object in the state store.
    StateObject,
}

/// The IAM actions that one ability of changeover depends on.
#[derive(Debug)]
pub struct Ability {
    pub need: Need,
    /// What the operator loses if one of the actions is denied. It fits on half a line.
    pub cost: String,
    /// The actions, grouped by the kind of resource on which they are granted.
    pub actions: Vec<(ResourceKind, &'static [&'static str])>,
}

impl Ability {
    /// Returns each action with the kind of resource on which it is granted.
    pub fn permissions(&self) -> impl Iterator<Item = (&'static str, ResourceKind)> {
        self.actions
            .iter()
            .flat_map(|&(kind, actions)| actions.iter().map(move |&action| (action, kind)))
    }
}

fn ability(need: Need, cost: &str, actions: &[(ResourceKind, &'static [&'static str])]) -> Ability {
    Ability { need, cost: cost.into(), actions: actions.into() }
}

/// Everything that changeover needs a permission for, most important first.
pub static ABILITIES: LazyLock<Vec<Ability>> = LazyLock::new(|| {
    let searches = SOURCES.into_iter().filter(|source| !source.is_required()).map(|source| {
        let cost = format!("{} are not searched", source.area().plural());
        ability(Optional, &cost, &[(On::Everything, source.actions())])
    });
    essential_abilities().into_iter().chain(searches).chain(optional_abilities()).collect()
});

/// Returns what all or some rotations cannot do without.
#[rustfmt::skip]
fn essential_abilities() -> Vec<Ability> { vec![
    ability(Always, "cannot plan or search for readers", &[(On::Everything, &[
        "ecs:ListClusters", "ecs:ListServices", "ecs:DescribeServices",
        "ecs:DescribeTaskDefinition", "ecs:ListTaskDefinitions",
    ])]),
    ability(For(Feature::SharedState), "cannot keep journals in S3", &[
        (On::StateBucket, &["s3:ListBucket"]),
        (On::StateObject, &["s3:GetObject", "s3:PutObject"]),
    ]),
    ability(For(Feature::ParameterStore), "cannot read parameters", &[
        (On::Everything, &["ssm:DescribeParameters"]),
        (On::Parameter, &["ssm:GetParameters", "ssm:ListTagsForResource"]),
    ]),
    ability(For(Feature::ParameterStore), "cannot create parameters (step 1)", &[
        (On::Parameter, &["ssm:PutParameter", "ssm:AddTagsToResource"]),
    ]),
    ability(For(Feature::SecretsManager), "cannot use Secrets Manager", &[(On::Secret, &[
        "secretsmanager:GetSecretValue", "secretsmanager:DescribeSecret",
        "secretsmanager:GetResourcePolicy", "secretsmanager:CreateSecret",
        "secretsmanager:PutSecretValue", "secretsmanager:TagResource",
        "secretsmanager:PutResourcePolicy", "secretsmanager:DeleteSecret",
        "secretsmanager:RestoreSecret",
    ])]),
    ability(Always, "cannot register (step 2)", &[
        (On::TaskDefinition, &["ecs:RegisterTaskDefinition", "ecs:TagResource"]),
        (On::Role, &["iam:PassRole"]),
    ]),
    ability(Always, "cannot roll back step 2", &[
        (On::Everything, &["ecs:DeregisterTaskDefinition"]),
    ]),
    ability(For(Feature::EcsController), "cannot deploy a service (step 3)", &[
        (On::Service, &["ecs:UpdateService"]),
    ]),
    ability(For(Feature::CodeDeploy), "cannot use CodeDeploy", &[
        (On::DeploymentGroup, &["codedeploy:CreateDeployment"]),
        (On::Application, &[
            "codedeploy:GetApplicationRevision", "codedeploy:RegisterApplicationRevision",
        ]),
        (On::Everything, &[
            "codedeploy:ListApplications", "codedeploy:ListDeploymentGroups",
            "codedeploy:GetDeploymentGroup", "codedeploy:GetDeploymentConfig",
            "codedeploy:GetDeployment", "codedeploy:GetDeploymentTarget",
            "codedeploy:StopDeployment", "codedeploy:ContinueDeployment",
        ]),
    ]),
    ability(Always, "cannot watch a deployment (step 4)", &[
        (On::Everything, &["ecs:ListTasks", "ecs:DescribeTasks"]),
    ]),
    ability(Always, "cannot delete any secret (step 5)", &[(On::Everything, &["ecs:ListDaemons"])]),
    ability(For(Feature::ParameterStore), "cannot delete parameters (step 5)", &[
        (On::Parameter, &["ssm:DeleteParameters"]),
    ]),
    ability(Sometimes, "no step 5 if there are daemons", &[(On::Everything, &[
        "ecs:DescribeDaemon", "ecs:DescribeDaemonRevisions", "ecs:DescribeDaemonTaskDefinition",
    ])]),
    ability(Sometimes, "no step 5 with Express Mode", &[
        (On::Everything, &["ecs:DescribeExpressGatewayService"]),
    ]),
    ability(Sometimes, "cannot use a customer managed key", &[
        (On::Key, &["kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"]),
    ]),
    ability(Sometimes, "cannot update rules or schedules", &[
        (On::Rule, &["events:PutTargets"]),
        (On::Schedule, &["scheduler:UpdateSchedule"]),
    ]),
    ability(Sometimes, "cannot check a key or use a schedule's key", &[
        (On::Everything, &["kms:DescribeKey"]),
    ]),
    ability(Sometimes, "cannot undo retaining a secret", &[
        (On::Parameter, &["ssm:RemoveTagsFromResource"]),
        (On::Secret, &["secretsmanager:UntagResource"]),
    ]),
    ability(Sometimes, "no pinned versions", &[
        (On::Secret, &["secretsmanager:UpdateSecretVersionStage"]),
    ]),
]}

/// Returns what a rotation can do without, apart from the optional searches for readers.
#[rustfmt::skip]
fn optional_abilities() -> Vec<Ability> { vec![
    ability(Optional, "no target checks", &[(On::Everything, &[
        "elasticloadbalancing:DescribeTargetHealth",
        "elasticloadbalancing:DescribeTargetGroupAttributes",
    ])]),
    ability(Optional, "deployment alarms are not checked", &[
        (On::Everything, &["cloudwatch:DescribeAlarms"]),
    ]),
    ability(Optional, "alarms stop a rollback", &[
        (On::DeploymentGroup, &["codedeploy:UpdateDeploymentGroup"]),
    ]),
    ability(Optional, "fewer preflight checks", &[(On::Everything, &[
        "iam:SimulatePrincipalPolicy", "iam:GetRole", "ecs:ListTagsForResource",
    ])]),
    ability(Optional, "step 4 shows no logs or stage", &[
        (On::Everything, &["logs:GetLogEvents", "ecs:DescribeServiceDeployments"]),
    ]),
    ability(Optional, "a rollback does not restore labels", &[
        (On::Parameter, &["ssm:GetParameterHistory", "ssm:LabelParameterVersion"]),
    ]),
    ability(Optional, "an audit misses orphans and ages", &[
        (On::Everything, &["secretsmanager:ListSecrets"]),
        (On::Secret, &["secretsmanager:ListSecretVersionIds"]),
    ]),
    ability(Optional, "no account alias", &[(On::Everything, &["iam:ListAccountAliases"])]),
    ability(Optional, "searches are slower", &[
        (On::Everything, &["ecs:ListTaskDefinitionFamilies"]),
    ]),
]}
