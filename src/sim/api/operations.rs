//! The table of modelled operations, and the checks that run before each handler.

use serde_json::Value;

use super::error::{ApiError, ApiResult};
use super::json::array;
use super::{
    access, access_keys, cloud_trail, clusters, code_deploy, daemons, ecs_tags, monitoring,
    other_services, parameters, s3, secrets, services, task_definitions, tasks, triggers,
};
use crate::sim::account::{Account, TokenBucket};

/// An API rate limit. Operations with the same quota share one token bucket in each region.
#[derive(Clone, Copy)]
struct Quota {
    name: &'static str,
    per_second: f64,
    burst: f64,
}

const SSM_READS: Quota = Quota { name: "parameter reads", per_second: 40.0, burst: 40.0 };
/// SSM also applies this low rate to DescribeParameters and GetParameterHistory.
const SSM_WRITES: Quota = Quota { name: "parameter writes", per_second: 3.0, burst: 3.0 };
const SSM_DELETES: Quota = Quota { name: "parameter deletes", per_second: 3.0, burst: 3.0 };
const REVISION_WRITES: Quota = Quota { name: "revision writes", per_second: 1.0, burst: 20.0 };
const REVISION_READS: Quota = Quota { name: "revision reads", per_second: 20.0, burst: 50.0 };
const SERVICE_WRITES: Quota = Quota { name: "service writes", per_second: 5.0, burst: 50.0 };
const SERVICE_READS: Quota = Quota { name: "service reads", per_second: 20.0, burst: 100.0 };
const TASK_READS: Quota = Quota { name: "task reads", per_second: 20.0, burst: 100.0 };
const DEPLOYMENT_READS: Quota = Quota { name: "deployment reads", per_second: 20.0, burst: 50.0 };
const CLUSTER_READS: Quota = Quota { name: "cluster reads", per_second: 20.0, burst: 50.0 };
const SECRET_CALLS: Quota = Quota { name: "secret calls", per_second: 50.0, burst: 50.0 };
const SCHEDULE_READS: Quota = Quota { name: "schedule reads", per_second: 250.0, burst: 250.0 };
const MACHINE_READS: Quota = Quota { name: "state machine reads", per_second: 20.0, burst: 200.0 };
const LAMBDA_CALLS: Quota = Quota { name: "Lambda calls", per_second: 15.0, burst: 15.0 };
const EVENT_LOOKUPS: Quota = Quota { name: "event lookups", per_second: 2.0, burst: 2.0 };
/// A high limit for the operations whose real quota is not modelled.
const DEFAULT_QUOTA: Quota = Quota { name: "default", per_second: 1000.0, burst: 1000.0 };

type Handler = fn(&mut Account, &Value) -> ApiResult;

/// An AWS API operation that the simulator models.
#[derive(Clone, Copy)]
pub struct Operation {
    /// The IAM action, such as `ssm:PutParameter`.
    action: &'static str,
    quota: Quota,
    handler: Handler,
}

const fn operation(action: &'static str, quota: Quota, handler: Handler) -> Operation {
    Operation { action, quota, handler }
}

const OPERATIONS: &[Operation] = &[
    operation("sts:GetCallerIdentity", DEFAULT_QUOTA, access::caller_identity),
    operation("ssm:PutParameter", SSM_WRITES, parameters::put),
    operation("ssm:GetParameter", SSM_READS, parameters::get_one),
    operation("ssm:GetParameters", SSM_READS, parameters::get_many),
    operation("ssm:GetParametersByPath", SSM_READS, parameters::get_by_path),
    operation("ssm:DescribeParameters", SSM_WRITES, parameters::describe),
    operation("ssm:GetParameterHistory", SSM_WRITES, parameters::get_history),
    operation("ssm:LabelParameterVersion", SSM_WRITES, parameters::label),
    operation("ssm:ListTagsForResource", DEFAULT_QUOTA, parameters::list_tags),
    operation("ssm:AddTagsToResource", DEFAULT_QUOTA, parameters::add_tags),
    operation("ssm:RemoveTagsFromResource", DEFAULT_QUOTA, parameters::remove_tags),
    operation("ssm:PutResourcePolicy", DEFAULT_QUOTA, parameters::put_policy),
    operation("ssm:GetResourcePolicies", DEFAULT_QUOTA, parameters::get_policies),
    operation("ssm:DeleteParameter", SSM_DELETES, parameters::delete_one),
    operation("ssm:DeleteParameters", SSM_DELETES, parameters::delete_many),
    operation("ecs:RegisterTaskDefinition", REVISION_WRITES, task_definitions::register),
    operation("ecs:DeregisterTaskDefinition", REVISION_WRITES, task_definitions::deregister),
    operation("ecs:DescribeTaskDefinition", REVISION_READS, task_definitions::describe),
    operation("ecs:ListTaskDefinitions", REVISION_READS, task_definitions::list),
    operation("ecs:CreateCluster", DEFAULT_QUOTA, clusters::create),
    operation("ecs:DescribeClusters", CLUSTER_READS, clusters::describe),
    operation("ecs:DeleteCluster", DEFAULT_QUOTA, clusters::delete),
    operation("ecs:ListClusters", CLUSTER_READS, clusters::list),
    operation("ecs:CreateService", SERVICE_WRITES, services::create),
    operation("ecs:UpdateService", SERVICE_WRITES, services::update),
    operation("ecs:DeleteService", SERVICE_WRITES, services::delete),
    operation("ecs:ListTagsForResource", DEFAULT_QUOTA, ecs_tags::list),
    operation("ecs:ListServices", SERVICE_READS, services::list),
    operation("ecs:DescribeServices", SERVICE_READS, services::describe),
    operation("ecs:DescribeServiceDeployments", DEPLOYMENT_READS, services::describe_deployments),
    operation("ecs:ContinueServiceDeployment", SERVICE_WRITES, services::continue_deployment),
    operation("ecs:ListTasks", TASK_READS, tasks::list),
    operation("ecs:DescribeTasks", TASK_READS, tasks::describe),
    operation("ecs:ListTaskDefinitionFamilies", REVISION_READS, task_definitions::list_families),
    operation("ecs:RunTask", DEFAULT_QUOTA, tasks::run),
    operation("ecs:StopTask", DEFAULT_QUOTA, tasks::stop),
    operation("ecs:RegisterDaemonTaskDefinition", DEFAULT_QUOTA, daemons::register),
    operation("ecs:DescribeDaemonTaskDefinition", DEFAULT_QUOTA, daemons::describe_definition),
    operation("ecs:CreateDaemon", DEFAULT_QUOTA, daemons::create),
    operation("ecs:ListDaemons", DEFAULT_QUOTA, daemons::list),
    operation("ecs:DescribeDaemon", DEFAULT_QUOTA, daemons::describe),
    operation("ecs:DescribeDaemonRevisions", DEFAULT_QUOTA, daemons::describe_revisions),
    operation("ecs:DescribeExpressGatewayService", DEFAULT_QUOTA, services::describe_express),
    operation("events:CreateEventBus", DEFAULT_QUOTA, triggers::create_bus),
    operation("events:ListEventBuses", DEFAULT_QUOTA, triggers::list_buses),
    operation("events:PutRule", DEFAULT_QUOTA, triggers::put_rule),
    operation("events:PutTargets", DEFAULT_QUOTA, triggers::put_targets),
    operation("events:RemoveTargets", DEFAULT_QUOTA, triggers::remove_targets),
    operation("events:ListRuleNamesByTarget", DEFAULT_QUOTA, triggers::list_rules_by_target),
    operation("events:ListTargetsByRule", DEFAULT_QUOTA, triggers::list_targets),
    operation("scheduler:CreateSchedule", DEFAULT_QUOTA, triggers::create_schedule),
    operation("scheduler:UpdateSchedule", DEFAULT_QUOTA, triggers::update_schedule),
    operation("scheduler:DeleteSchedule", DEFAULT_QUOTA, triggers::delete_schedule),
    operation("scheduler:GetSchedule", SCHEDULE_READS, triggers::get_schedule),
    operation("scheduler:ListSchedules", DEFAULT_QUOTA, triggers::list_schedules),
    operation("secretsmanager:CreateSecret", SECRET_CALLS, secrets::create),
    operation("secretsmanager:PutSecretValue", SECRET_CALLS, secrets::put),
    operation("secretsmanager:UpdateSecretVersionStage", SECRET_CALLS, secrets::move_stage),
    operation("secretsmanager:GetSecretValue", DEFAULT_QUOTA, secrets::get),
    operation("secretsmanager:DescribeSecret", DEFAULT_QUOTA, secrets::describe),
    operation("secretsmanager:ListSecretVersionIds", SECRET_CALLS, secrets::list_versions),
    operation("secretsmanager:ListSecrets", SECRET_CALLS, secrets::list),
    operation("secretsmanager:GetResourcePolicy", SECRET_CALLS, secrets::get_policy),
    operation("secretsmanager:PutResourcePolicy", SECRET_CALLS, secrets::put_policy),
    operation("secretsmanager:TagResource", SECRET_CALLS, secrets::tag),
    operation("secretsmanager:UntagResource", SECRET_CALLS, secrets::untag),
    operation("secretsmanager:RotateSecret", SECRET_CALLS, secrets::rotate),
    operation("secretsmanager:DeleteSecret", SECRET_CALLS, secrets::delete),
    operation("secretsmanager:RestoreSecret", SECRET_CALLS, secrets::restore),
    // These follow Secrets Manager's, which a call without a service prefix means.
    operation("ecs:TagResource", DEFAULT_QUOTA, ecs_tags::add),
    operation("ecs:UntagResource", DEFAULT_QUOTA, ecs_tags::remove),
    operation("codedeploy:CreateDeploymentGroup", DEFAULT_QUOTA, code_deploy::create_group),
    operation("codedeploy:CreateDeploymentConfig", DEFAULT_QUOTA, code_deploy::create_config),
    operation("codedeploy:GetDeploymentConfig", DEFAULT_QUOTA, code_deploy::get_config),
    operation("codedeploy:ListApplications", DEFAULT_QUOTA, code_deploy::list_applications),
    operation("codedeploy:ListDeploymentGroups", DEFAULT_QUOTA, code_deploy::list_groups),
    operation("codedeploy:GetDeploymentGroup", DEFAULT_QUOTA, code_deploy::get_group),
    operation("codedeploy:CreateDeployment", DEFAULT_QUOTA, code_deploy::create_deployment),
    operation("codedeploy:GetDeployment", DEFAULT_QUOTA, code_deploy::get_deployment),
    operation("codedeploy:GetApplicationRevision", DEFAULT_QUOTA, code_deploy::get_revision),
    operation("codedeploy:GetDeploymentTarget", DEFAULT_QUOTA, code_deploy::get_target),
    operation("codedeploy:StopDeployment", DEFAULT_QUOTA, code_deploy::stop_deployment),
    operation("codedeploy:ContinueDeployment", DEFAULT_QUOTA, code_deploy::continue_deployment),
    operation("states:CreateStateMachine", DEFAULT_QUOTA, other_services::create_state_machine),
    operation("states:DeleteStateMachine", DEFAULT_QUOTA, other_services::delete_state_machine),
    operation("states:ListStateMachines", DEFAULT_QUOTA, other_services::list_state_machines),
    operation("states:DescribeStateMachine", MACHINE_READS, other_services::describe_state_machine),
    operation(
        "batch:RegisterJobDefinition",
        DEFAULT_QUOTA,
        other_services::register_job_definition,
    ),
    operation(
        "batch:DeregisterJobDefinition",
        DEFAULT_QUOTA,
        other_services::deregister_job_definition,
    ),
    operation(
        "batch:DescribeJobDefinitions",
        DEFAULT_QUOTA,
        other_services::describe_job_definitions,
    ),
    operation("codebuild:CreateProject", DEFAULT_QUOTA, other_services::create_project),
    operation("codebuild:DeleteProject", DEFAULT_QUOTA, other_services::delete_project),
    operation("codebuild:ListProjects", DEFAULT_QUOTA, other_services::list_projects),
    operation("codebuild:BatchGetProjects", DEFAULT_QUOTA, other_services::get_projects),
    operation("pipes:CreatePipe", DEFAULT_QUOTA, other_services::create_pipe),
    operation("pipes:DeletePipe", DEFAULT_QUOTA, other_services::delete_pipe),
    operation("pipes:ListPipes", DEFAULT_QUOTA, other_services::list_pipes),
    operation("pipes:DescribePipe", DEFAULT_QUOTA, other_services::describe_pipe),
    operation("lambda:CreateFunction", DEFAULT_QUOTA, other_services::create_function),
    operation("lambda:DeleteFunction", DEFAULT_QUOTA, other_services::delete_function),
    operation("lambda:ListFunctions", LAMBDA_CALLS, other_services::list_functions),
    operation("cloudtrail:LookupEvents", EVENT_LOOKUPS, cloud_trail::look_up),
    operation("cloudtrail:RecordRead", DEFAULT_QUOTA, cloud_trail::record_read),
    operation("s3:CreateBucket", DEFAULT_QUOTA, s3::create_bucket),
    operation("s3:ListBucket", DEFAULT_QUOTA, s3::list),
    operation("s3:GetObject", DEFAULT_QUOTA, s3::get),
    // GetObject with a version ID. Only the current version of an object is modelled.
    operation("s3:GetObjectVersion", DEFAULT_QUOTA, s3::get),
    operation("s3:PutObject", DEFAULT_QUOTA, s3::put),
    operation("iam:ListAccountAliases", DEFAULT_QUOTA, access::list_account_aliases),
    operation("iam:GetRole", DEFAULT_QUOTA, access::get_role),
    operation("iam:SimulatePrincipalPolicy", DEFAULT_QUOTA, access::simulate),
    operation("iam:CreateUser", DEFAULT_QUOTA, access_keys::create_user),
    operation("iam:GetUser", DEFAULT_QUOTA, access_keys::get_user),
    operation("iam:CreateAccessKey", DEFAULT_QUOTA, access_keys::create),
    operation("iam:ListAccessKeys", DEFAULT_QUOTA, access_keys::list),
    operation("iam:UpdateAccessKey", DEFAULT_QUOTA, access_keys::update),
    operation("iam:DeleteAccessKey", DEFAULT_QUOTA, access_keys::delete),
    operation("iam:GetAccessKeyLastUsed", DEFAULT_QUOTA, access_keys::get_last_used),
    operation("kms:DescribeKey", DEFAULT_QUOTA, access::describe_key),
    operation("kms:DisableKey", DEFAULT_QUOTA, access::disable_key),
    operation(
        "elasticloadbalancing:DescribeTargetHealth",
        DEFAULT_QUOTA,
        monitoring::target_health,
    ),
    operation(
        "elasticloadbalancing:DescribeTargetGroupAttributes",
        DEFAULT_QUOTA,
        monitoring::target_group_attributes,
    ),
    operation("cloudwatch:DescribeAlarms", DEFAULT_QUOTA, monitoring::alarms),
    operation("logs:GetLogEvents", DEFAULT_QUOTA, monitoring::log_events),
];

impl Operation {
    /// Finds an operation by name. If several AWS services have one with that name, the one in
    /// `service` is preferred, and otherwise the first.
    ///
    /// An operation that is not modelled is an error, so that it never looks like an empty result.
    pub fn find(name: &str, service: Option<&str>) -> ApiResult<Self> {
        let candidates = || OPERATIONS.iter().filter(|operation| operation.name() == name);
        let in_service = candidates().find(|operation| Some(operation.service()) == service);
        match in_service.or_else(|| candidates().next()) {
            Some(operation) => Ok(*operation),
            None => Err(ApiError::not_modelled(&format!("the operation \"{name}\""))),
        }
    }

    fn service(self) -> &'static str {
        self.action.split(':').next().unwrap_or_default()
    }

    fn name(self) -> &'static str {
        self.action.rsplit(':').next().unwrap_or_default()
    }

    /// Returns whether the operation can change the account.
    pub fn is_write(self) -> bool {
        !["Get", "BatchGet", "Describe", "List", "Lookup", "Simulate"]
            .iter()
            .any(|verb| self.name().starts_with(verb))
    }

    /// Runs the operation for a client, after checking credentials, permissions and the quota.
    pub fn serve(
        self,
        account: &mut Account,
        region: Option<&str>,
        user_agent: &str,
        input: &Value,
    ) -> ApiResult {
        let now = account.now;
        if now < account.outages.credentials_until {
            let message = "The security token included in the request is expired";
            return Err(ApiError::new("ExpiredTokenException", message));
        }
        self.authorize(account, input)?;

        let is_global = matches!(self.service(), "iam" | "sts" | "s3");
        let account = match region {
            Some(region) if !is_global => account.in_region(region),
            _ => account,
        };

        let Quota { name, per_second, burst } = self.quota;
        let full = TokenBucket { tokens: burst, refilled_at: now };
        let bucket = account.token_buckets.entry(name).or_insert(full);
        let refill = per_second * (now - bucket.refilled_at) as f64 / 1000.0;
        bucket.tokens = burst.min(bucket.tokens + refill);
        bucket.refilled_at = now;
        if bucket.tokens < 1.0 || now < account.outages.throttling_until {
            account.resources.counters.throttled += 1;
            return Err(ApiError::new("ThrottlingException", "Rate exceeded"));
        }
        bucket.tokens -= 1.0;
        let output = (self.handler)(account, input)?;
        let caller = access::caller_arn(account);
        cloud_trail::record_call(account, self.name(), input, caller, user_agent);
        Ok(output)
    }

    /// Fails if the caller is denied an action that this request needs, entirely or for any secret
    /// in `input`.
    fn authorize(self, account: &Account, input: &Value) -> ApiResult<()> {
        let single_names = [&input["Name"], &input["ResourceId"], &input["SecretId"]];
        let is_denied = |action: &&str| {
            let mut names = single_names.into_iter().chain(array(input, "Names"));
            names.any(|name| account.denies(action, name.as_str().unwrap_or_default()))
        };
        let alarm_override_action =
            input.get("overrideAlarmConfiguration").map(|_| "codedeploy:UpdateDeploymentGroup");
        let Some(action) = [self.action].into_iter().chain(alarm_override_action).find(is_denied)
        else {
            return Ok(());
        };
        let user = access::caller_arn(account);
        let message = format!(
            "User: {user} is not authorized to perform: {action} because no identity-based policy \
             allows the {action} action"
        );
        Err(ApiError::new("AccessDeniedException", message))
    }
}

impl Account {
    /// Calls an operation directly, with no permission check, no quota and no stale reads.
    ///
    /// `operation` is a name such as `PutParameter`, or `ecs:ListTagsForResource` to choose the
    /// AWS service. Scenarios and tests use this to set up the account and to act as other people.
    pub fn call(&mut self, operation: &str, input: &Value) -> ApiResult {
        let operation = match operation.split_once(':') {
            Some((service, name)) => Operation::find(name, Some(service))?,
            None => Operation::find(operation, None)?,
        };
        let lag = std::mem::take(&mut self.consistency.lag);
        let result = (operation.handler)(self, input);
        self.consistency.lag = lag;
        result
    }
}
