//! The least IAM policy under which a plan runs, resumes and rolls back.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::Proposal;
use crate::aws::concurrently;
use crate::context::Context;
use crate::domain::{Metadata, Problem, SecretBackend, SecretOperation, Tier};
use crate::store::S3Location;

type Arns = BTreeSet<String>;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Statement {
    sid: String,
    effect: &'static str,
    action: Vec<String>,
    resource: Arns,
    #[serde(skip_serializing_if = "Value::is_null")]
    condition: Value,
}

impl Statement {
    /// Without it, some evidence is unknown and the rotation still works.
    pub fn is_optional(&self) -> bool {
        self.sid.starts_with("Optional")
    }
}

/// What a rotation touches, by what it does to it.
#[derive(Clone, Default)]
pub struct PolicyScope {
    partition: String,
    /// Where readers are looked for; empty for anywhere.
    regions: BTreeSet<String>,
    /// The plan cannot do without seeing rules and schedules.
    searches_triggers: bool,
    strict: bool,
    parameters: BTreeMap<(SecretBackend, SecretOperation), Arns>,
    /// The other parameters and secrets of its revisions, read only to mask them in logs.
    masked: BTreeMap<SecretBackend, Arns>,
    /// New secrets that get a resource policy, and those that get earlier versions.
    furnished: Arns,
    versioned: Arns,
    groups: Arns,
    applications: Arns,
    keys: Arns,
    advanced: bool,
    families: Arns,
    roles: Arns,
    services: Arns,
    rules: Arns,
    schedules: Arns,
    trigger_roles: Arns,
}

impl PolicyScope {
    pub fn anything() -> Self {
        let all = |service, kind| Arns::from([format!("arn:aws:{service}:*:*:{kind}/*")]);
        let named = |service, kind| Arns::from([format!("arn:aws:{service}:*:*:{kind}:*")]);
        let parameters = [SecretOperation::Create, SecretOperation::Retain]
            .map(|it| ((SecretBackend::Ssm, it), all("ssm", "parameter")));
        let secrets = [SecretOperation::Create, SecretOperation::Delete, SecretOperation::Retain]
            .map(|it| ((SecretBackend::SecretsManager, it), named("secretsmanager", "secret")));
        let roles = Arns::from(["arn:aws:iam::*:role/*".into()]);
        Self {
            partition: "aws".into(),
            parameters: parameters.into_iter().chain(secrets).collect(),
            furnished: named("secretsmanager", "secret"),
            versioned: named("secretsmanager", "secret"),
            groups: named("codedeploy", "deploymentgroup"),
            applications: named("codedeploy", "application"),
            keys: all("kms", "key"),
            advanced: true,
            families: all("ecs", "task-definition"),
            services: all("ecs", "service"),
            rules: all("events", "rule"),
            schedules: all("scheduler", "schedule"),
            trigger_roles: roles.clone(),
            roles,
            ..Self::default()
        }
    }

    /// Each parameter stands for its whole path, which makes a long policy fit.
    pub fn by_path(mut self) -> Self {
        let path = |arn: &String| {
            arn.rsplit_once('/').map_or(arn.clone(), |(path, _)| format!("{path}/*"))
        };
        self.parameters
            .values_mut()
            .chain(self.masked.values_mut())
            .for_each(|arns| *arns = arns.iter().map(path).collect());
        self
    }

    pub fn statements(&self, state: Option<&S3Location>) -> Vec<Statement> {
        let all = Arns::from(["*".into()]);
        let those = |vault, wanted: fn(SecretOperation) -> bool| {
            Arns::from_iter(
                self.parameters
                    .iter()
                    .filter(|((it, how), _)| *it == vault && wanted(*how))
                    .flat_map(|(_, arns)| arns.clone()),
            )
        };
        let masked = |vault| self.masked.get(&vault).cloned().unwrap_or_default();
        let here = match self.regions.is_empty() {
            true => Value::Null,
            false => json!({"StringEquals": {"aws:RequestedRegion": self.regions}}),
        };
        let passed_to =
            |services: &[&str]| json!({"StringEquals": {"iam:PassedToService": services}});
        let by_ssm = json!({"StringLike": {"kms:ViaService": ["ssm.*", "secretsmanager.*"]}});
        let in_bucket = |path: String| {
            Arns::from_iter(
                state.map(|it| format!("arn:{}:s3:::{}{path}", self.partition, it.bucket)),
            )
        };
        let optional_unless =
            |needed, sid| if needed { String::from(sid) } else { format!("Optional{sid}") };
        let crypt = if self.advanced {
            "kms:Decrypt Encrypt GenerateDataKey"
        } else {
            "kms:Decrypt Encrypt"
        };

        let mut statements = Vec::new();
        let mut allow = |sid: &str, actions: &str, resource: &Arns, condition: &Value| {
            let (sid, action, resource, condition) =
                (sid.into(), expand(actions), resource.clone(), condition.clone());
            statements.push(Statement { sid, effect: "Allow", action, resource, condition });
        };
        let always = &Value::Null;
        allow("LookAndSearch", LOOK, &all, &here);
        for (&(vault, how), arns) in &self.parameters {
            let what = if vault == SecretBackend::Ssm { "Parameters" } else { "Secrets" };
            allow(&format!("{how:?}{what}"), &how.actions(vault).join(" "), arns, always);
        }
        allow("CopyResourcePolicies", "secretsmanager:PutResourcePolicy", &self.furnished, always);
        allow("CopyVersions", "secretsmanager:UpdateSecretVersionStage", &self.versioned, always);
        allow(
            "FindDeployments",
            FIND_DEPLOYMENTS,
            &self.groups.first().map_or(Arns::new(), |_| all.clone()),
            &here,
        );
        allow(
            "Deploy",
            "codedeploy:CreateDeployment StopDeployment ContinueDeployment",
            &self.groups,
            always,
        );
        allow(
            "RegisterAppSpecs",
            "codedeploy:RegisterApplicationRevision GetApplicationRevision",
            &self.applications,
            always,
        );
        allow("UseKeys", crypt, &self.keys, &by_ssm);
        allow("Register", "ecs:RegisterTaskDefinition TagResource", &self.families, always);
        // It takes no resource.
        allow("Deregister", "ecs:DeregisterTaskDefinition", &all, &here);
        allow(
            "PassTaskRoles",
            "iam:PassRole",
            &self.roles,
            &passed_to(&["ecs-tasks.amazonaws.com"]),
        );
        allow("UpdateServices", "ecs:UpdateService", &self.services, always);
        allow("RepointRules", "events:PutTargets", &self.rules, always);
        allow("RepointSchedules", "scheduler:UpdateSchedule", &self.schedules, always);
        allow(
            "PassTriggerRoles",
            "iam:PassRole",
            &self.trigger_roles,
            &passed_to(&["events.amazonaws.com", "scheduler.amazonaws.com"]),
        );
        allow("ListState", "s3:ListBucket", &in_bucket(String::new()), always);
        allow(
            "KeepState",
            "s3:GetObject PutObject",
            &in_bucket(format!("/{}*", state.map_or("", |it| &it.prefix))),
            always,
        );
        allow(
            &optional_unless(self.searches_triggers || self.strict, "SearchTriggers"),
            TRIGGERS,
            &all,
            &here,
        );
        allow(
            &optional_unless(self.strict, "SearchShares"),
            "ssm:GetResourcePolicies",
            &all,
            &here,
        );
        allow(
            "OptionalSearchSecrets",
            "secretsmanager:ListSecrets",
            &self.furnished.first().map_or(Arns::new(), |_| all.clone()),
            &here,
        );
        allow("OptionalEvidence", EVIDENCE, &all, &here);
        allow("OptionalPreflight", "iam:SimulatePrincipalPolicy GetRole", &all, always);
        allow(
            "OptionalLabels",
            "ssm:GetParameterHistory LabelParameterVersion",
            &those(SecretBackend::Ssm, |how| how <= SecretOperation::Delete),
            always,
        );
        allow(
            "OptionalMaskingOfParameters",
            "ssm:GetParameters",
            &masked(SecretBackend::Ssm),
            always,
        );
        allow(
            "OptionalMaskingOfSecrets",
            "secretsmanager:GetSecretValue DescribeSecret ListSecretVersionIds",
            &masked(SecretBackend::SecretsManager),
            always,
        );
        allow(
            "OptionalFactsOfSecrets",
            "secretsmanager:ListSecretVersionIds GetResourcePolicy",
            &those(SecretBackend::SecretsManager, |_| true),
            always,
        );
        statements.retain(|statement| !statement.resource.is_empty());
        statements.sort_by_key(Statement::is_optional);
        statements
    }
}

const LOOK: &str = "ecs:ListClusters ListServices DescribeServices ListTasks DescribeTasks \
    ListTaskDefinitions DescribeTaskDefinition ListDaemons DescribeDaemon DescribeDaemonRevisions \
    DescribeDaemonTaskDefinition DescribeExpressGatewayService ssm:DescribeParameters";
const FIND_DEPLOYMENTS: &str = "codedeploy:ListApplications ListDeploymentGroups GetDeploymentGroup \
    GetDeploymentConfig GetDeployment GetDeploymentTarget";
const TRIGGERS: &str = "events:ListEventBuses ListRuleNamesByTarget ListTargetsByRule scheduler:ListSchedules GetSchedule";
const EVIDENCE: &str = "ecs:DescribeServiceDeployments ListTaskDefinitionFamilies ListTagsForResource \
    elasticloadbalancing:DescribeTargetHealth DescribeTargetGroupAttributes cloudwatch:DescribeAlarms \
    logs:GetLogEvents kms:DescribeKey";

/// An action without a service is of the one before it.
fn expand(actions: &str) -> Vec<String> {
    let mut service = "";
    let action = |word| {
        let (own, name) = str::split_once(word, ':').unwrap_or((service, word));
        service = own;
        format!("{service}:{name}")
    };
    actions.split_whitespace().map(action).collect()
}

impl Context {
    pub async fn reach(
        &self,
        Proposal { plan, scope, becoming, .. }: &Proposal,
    ) -> Result<PolicyScope, Problem> {
        let here = self.account();
        let definitions =
            concurrently(scope.sources().into_iter().map(|it| self.definition(it))).await?;
        let (uses, mut parameters, mut masked) = (
            SecretOperation::all(plan, scope),
            BTreeMap::<_, Arns>::new(),
            BTreeMap::<_, Arns>::new(),
        );
        for (&name, &how) in &uses {
            parameters.entry((name.vault(), how)).or_default().insert(name.arn(here));
            let trash = plan.cleanup.trash.iter().flat_map(|prefix| name.beside(prefix, "any"));
            let trash =
                trash.filter_map(|it| Some(format!("{}/*", it.arn(here).rsplit_once('/')?.0)));
            parameters.entry((name.vault(), SecretOperation::Create)).or_default().extend(trash);
        }
        for name in definitions
            .iter()
            .flat_map(|it| it.parameters(here))
            .filter(|it| !uses.contains_key(it))
        {
            masked.entry(name.vault()).or_default().insert(name.arn(here));
        }
        let copies = || {
            scope.changes.iter().filter(|it| {
                !it.new.is_in_ssm()
                    && !it.is_in_place()
                    && !plan.use_existing
                    && it.old.iter().any(|old| !old.is_in_ssm())
            })
        };
        let groups = || scope.targets.iter().flat_map(|it| &it.group);
        let olds = self.aws.secrets.describe(&Vec::from_iter(uses.into_keys().cloned())).await?;
        let settings = || olds.values().chain(becoming.values());
        let (mut keys, mut rules, mut schedules) = <(Arns, Arns, Arns)>::default();
        for id in BTreeSet::from_iter(settings().filter_map(Metadata::customer_key)) {
            let key = self.aws.access.key(id).await.ok().flatten();
            keys.insert(key.map_or_else(|| here.arn("kms", "key/*"), |key| key.arn));
        }
        for pinned in &scope.triggers {
            if pinned.id.kind() == "rule" { &mut rules } else { &mut schedules }
                .insert(pinned.id.arn(here));
        }
        Ok(PolicyScope {
            partition: here.partition.clone(),
            regions: plan.cleanup.regions.iter().chain([&here.region]).cloned().collect(),
            searches_triggers: plan.include_readers
                || !plan.rules.is_empty()
                || !plan.schedules.is_empty(),
            strict: plan.cleanup.strict,
            advanced: plan.allow_advanced || settings().any(|it| it.tier != Tier::Standard),
            families: definitions
                .iter()
                .map(|it| here.arn("ecs", &format!("task-definition/{}:*", it.arn.family())))
                .collect(),
            roles: definitions
                .iter()
                .flat_map(|it| it.roles())
                .map(|role| here.role_arn(role))
                .collect(),
            services: scope
                .targets
                .iter()
                .filter(|it| it.group.is_none())
                .map(|it| here.arn("ecs", &format!("service/{}", it.service)))
                .collect(),
            groups: groups().map(|it| it.arn(here)).collect(),
            applications: groups().map(|it| it.application_arn(here)).collect(),
            furnished: parameters
                .get(&(SecretBackend::SecretsManager, SecretOperation::Create))
                .cloned()
                .unwrap_or_default(),
            versioned: copies()
                .filter(|it| !it.pins.is_empty())
                .map(|it| it.new.arn(here))
                .collect(),
            masked,
            trigger_roles: scope.triggers.first().map(|_| here.role_arn("*")).into_iter().collect(),
            parameters,
            keys,
            rules,
            schedules,
        })
    }
}
