//! The types of resource that each IAM action takes, from AWS's Service Authorization Reference.

/// The actions that have no resource type. Only a statement for `*` grants them.
const ACTIONS_WITHOUT_RESOURCE: &[&str] = &[
    "batch:DescribeJobDefinitions",
    "cloudtrail:LookupEvents",
    "codebuild:ListProjects",
    "codedeploy:ContinueDeployment",
    "codedeploy:GetDeploymentTarget",
    "codedeploy:ListApplications",
    "codedeploy:StopDeployment",
    "ecs:DeregisterTaskDefinition",
    "ecs:DescribeTaskDefinition",
    "ecs:ListClusters",
    "ecs:ListDaemons",
    "ecs:ListServices",
    "ecs:ListTaskDefinitionFamilies",
    "ecs:ListTaskDefinitions",
    "elasticloadbalancing:DescribeTargetGroupAttributes",
    "elasticloadbalancing:DescribeTargetHealth",
    "events:ListEventBuses",
    "events:ListRuleNamesByTarget",
    "lambda:ListFunctions",
    "pipes:ListPipes",
    "scheduler:ListSchedules",
    "secretsmanager:ListSecrets",
    "ssm:DescribeParameters",
    "states:ListStateMachines",
];

/// The start of an action's name, and how the resource part of its ARNs may start. The first entry
/// that matches applies. Types that the simulator has no resources of are left out.
const RESOURCE_TYPES: &[(&str, &[&str])] = &[
    ("cloudwatch:", &["alarm:"]),
    ("codedeploy:GetApplicationRevision", &["application:"]),
    ("codedeploy:GetDeploymentConfig", &["deploymentconfig:"]),
    ("codedeploy:ListDeploymentGroups", &["application:"]),
    ("codedeploy:RegisterApplicationRevision", &["application:"]),
    ("codedeploy:", &["deploymentgroup:"]),
    ("ecs:DescribeDaemonTaskDefinition", &["daemon-task-definition/"]),
    ("ecs:DescribeDaemon", &["daemon/", "daemon-revision/"]),
    ("ecs:DescribeTasks", &["task/"]),
    ("ecs:ListTagsForResource", &["service/", "task-definition/"]),
    ("ecs:ListTasks", &["container-instance/"]),
    ("ecs:RegisterTaskDefinition", &["task-definition/"]),
    ("ecs:TagResource", &["service/", "task-definition/"]),
    ("ecs:", &["service/"]),
    ("events:", &["rule/"]),
    ("iam:CreateAccessKey", &["user/"]),
    ("iam:DeleteAccessKey", &["user/"]),
    ("iam:GetAccessKeyLastUsed", &["user/"]),
    ("iam:GetUser", &["user/"]),
    ("iam:ListAccessKeys", &["user/"]),
    ("iam:UpdateAccessKey", &["user/"]),
    ("iam:", &["role/"]),
    ("kms:", &["key/"]),
    ("logs:", &["log-group:"]),
    ("s3:", &[""]),
    ("scheduler:", &["schedule/"]),
    ("secretsmanager:", &["secret:"]),
    ("ssm:", &["parameter/"]),
];

/// Returns whether `action` can apply to `resource`, which is an ARN or `*`.
pub fn takes_resource(action: &str, resource: &str) -> bool {
    let fields: Vec<_> = resource.splitn(6, ':').collect();
    let ["arn", _, service, _, _, path] = fields[..] else { return resource == "*" };
    let types = RESOURCE_TYPES.iter().find(|(start, _)| action.starts_with(start));
    !ACTIONS_WITHOUT_RESOURCE.contains(&action)
        && action.split(':').next() == Some(service)
        && types.is_some_and(|(_, types)| types.iter().any(|start| path.starts_with(start)))
}
