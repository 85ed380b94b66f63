//! What the execution role and the operator must be allowed to do.

use std::collections::{BTreeMap, BTreeSet};

use super::access::{AccessResource, Principal, RequiredAccess};
use super::{Keys, Preflight, cannot_tell, unless_signed_out};
use crate::aws::{AwsError, concurrently};
use crate::domain::verdict::ExecutionRole;
use crate::domain::{
    CheckIssue, Metadata, SecretBackend, SecretName, SecretOperation, Tags, Tier, TriggerRef,
    ValueOrigin,
};
use crate::plan::Proposal;

/// Each name that a role has to read, and the one that it replaces.
type Moves<'a> = BTreeMap<&'a SecretName, Option<&'a SecretName>>;

/// For each store, what its execution role needs.
const INJECT: [(SecretBackend, &[&str]); 2] = [
    (SecretBackend::Ssm, &["ssm:GetParameters"]),
    (SecretBackend::SecretsManager, &["secretsmanager:GetSecretValue"]),
];

impl Preflight<'_> {
    pub(super) async fn role(&self, keys: &Keys<'_>) -> Result<Vec<CheckIssue>, AwsError> {
        let (here, scope) = (self.context.account(), &self.proposal.scope);
        let changes = scope.changes.iter().map(|it| (&it.new, it.old.as_ref()));
        let moves: BTreeMap<_, _> = changes
            .chain(scope.rewires.iter().filter_map(|it| Some((it.to.as_ref()?, it.old.as_ref()))))
            .collect();
        let mut reads: BTreeMap<_, Moves> = BTreeMap::new();
        for definition in self.definitions {
            let named = scope.rewrite(definition, here).parameters(here);
            reads
                .entry(definition.execution_role())
                .or_default()
                .extend(moves.iter().filter(|(new, _)| named.contains(new)));
        }
        let roles = reads.into_iter().map(|(role, changes)| self.one_role(role, changes, keys));
        Ok(concurrently(roles).await?.concat())
    }

    async fn one_role(
        &self,
        role: Option<&str>,
        changes: Moves<'_>,
        keys: &Keys<'_>,
    ) -> Result<Vec<CheckIssue>, AwsError> {
        let Some(role) = role else {
            let fix = "Give the task definition an executionRoleArn.";
            return Ok(vec![CheckIssue::failed("there is no execution role to read secrets", fix)]);
        };
        let (mut names, mut decrypts, mut flaws) = (Vec::new(), Vec::new(), Vec::new());
        for (new, old) in changes {
            let Some(becomes) = self.proposal.becoming.get(new).or(self.olds.get(new)) else {
                continue;
            };
            let was = old.and_then(|old| self.olds.get(old));
            let control = old.map(|old| self.parameter(old, was).into());
            // An old name in the other store says nothing about this one.
            let control = control.filter(|_| old.is_some_and(|old| old.vault() == new.vault()));
            names.push((
                new.vault(),
                AccessResource { control, ..self.parameter(new, Some(becomes)) },
            ));
            let control =
                old.zip(was).and_then(|(old, was)| self.key(old, was, keys)).map(Box::new);
            decrypts
                .extend(self.key(new, becomes, keys).map(|key| AccessResource { control, ..key }));
            let undescribed = becomes.customer_key().and_then(|id| keys[id].as_ref().err());
            flaws.extend(undescribed.map(cannot_tell));
        }
        let reads = INJECT.map(|(vault, actions)| RequiredAccess {
            actions,
            resources: names.iter().filter(|it| it.0 == vault).map(|it| it.1.clone()).collect(),
        });
        let needs = Vec::from_iter(
            reads
                .into_iter()
                .chain([RequiredAccess { actions: &["kms:Decrypt"], resources: decrypts }]),
        );
        let (context, arn) = (self.context, self.context.account().role_arn(role));
        let name = ExecutionRole { arn: Some(arn.clone()), reads: Vec::new() }.name();
        flaws.extend(Principal { context, arn, name }.lacks(&needs).await?);
        Ok(flaws)
    }

    pub(super) async fn operator(&self, keys: &Keys<'_>) -> Result<Vec<CheckIssue>, AwsError> {
        let by_hand = "Compare your policies with the manual's page on permissions.";
        let Some(operator) = self.caller().await? else {
            let arn = &self.context.aws.identity.arn;
            return Ok(vec![CheckIssue::unknown(format!("IAM cannot simulate {arn}"), by_hand)]);
        };
        let service = self
            .context
            .account()
            .arn("ecs", &format!("service/{}", self.subjects[0].service.id))
            .into();
        // The services were described a moment ago.
        match unless_signed_out(operator.rule("ecs:DescribeServices", &service).await)? {
            Ok(Some(control)) if control.allowed => {}
            Ok(_) => {
                let detail = "IAM's simulator denies even what you have just done";
                return Ok(vec![CheckIssue::unknown(detail, by_hand)]);
            }
            Err(error) => return Ok(vec![cannot_tell(&error)]),
        }
        let needs = self.ecs_needs().into_iter().chain(self.secret_needs(keys));
        let undescribed = keys.values().filter_map(|key| key.as_ref().err()).map(cannot_tell);
        Ok(operator.lacks(&Vec::from_iter(needs)).await?.into_iter().chain(undescribed).collect())
    }

    /// A session's ARN has to be turned into its role's. The root and federated users have none.
    async fn caller(&self) -> Result<Option<Principal<'_>>, AwsError> {
        let (context, own) = (self.context, &self.context.aws.identity.arn);
        let resource = own.splitn(6, ':').last().unwrap_or_default();
        let (arn, name) = match Vec::from_iter(resource.split('/'))[..] {
            ["user", .., name] => (own.clone(), format!("user {name}")),
            ["assumed-role", name, _] => {
                let arn = unless_signed_out(context.aws.access.role_arn(name).await)?;
                (
                    arn.unwrap_or_else(|_| self.context.account().role_arn(name)),
                    format!("your role {name}"),
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(Principal { context, arn, name }))
    }

    fn ecs_needs(&self) -> [RequiredAccess; 8] {
        let (here, mut rules, mut schedules) =
            (self.context.account(), BTreeSet::new(), BTreeSet::new());
        for pinned in &self.proposal.scope.triggers {
            let arns = if matches!(pinned.id, TriggerRef::Rule { .. }) {
                &mut rules
            } else {
                &mut schedules
            };
            arns.insert(pinned.id.arn(here));
        }
        let definitions = || self.definitions.iter();
        let copies = definitions().map(|it| {
            let copy = format!("task-definition/{}:{}", it.arn.family(), it.arn.number() + 1);
            self.context.account().arn("ecs", &copy)
        });
        let roles = definitions()
            .flat_map(|it| it.roles())
            .map(|role| self.context.account().role_arn(role));
        let targets = || self.proposal.scope.targets.iter();
        let groups = || targets().flat_map(|it| &it.group);
        let updated = targets()
            .filter(|it| it.group.is_none())
            .map(|it| here.arn("ecs", &format!("service/{}", it.service)));
        let distinct =
            |arns: BTreeSet<String>| arns.into_iter().map(AccessResource::from).collect();
        [
            RequiredAccess {
                actions: &["ecs:RegisterTaskDefinition", "ecs:TagResource"],
                resources: distinct(copies.collect()),
            },
            RequiredAccess {
                actions: &["ecs:DeregisterTaskDefinition"],
                resources: vec!["*".to_owned().into()],
            },
            RequiredAccess { actions: &["iam:PassRole"], resources: distinct(roles.collect()) },
            RequiredAccess {
                actions: &["ecs:UpdateService"],
                resources: distinct(updated.collect()),
            },
            RequiredAccess {
                actions: &["codedeploy:CreateDeployment", "codedeploy:StopDeployment"],
                resources: distinct(groups().map(|it| it.arn(here)).collect()),
            },
            RequiredAccess {
                actions: &["codedeploy:RegisterApplicationRevision"],
                resources: distinct(groups().map(|it| it.application_arn(here)).collect()),
            },
            RequiredAccess { actions: &["events:PutTargets"], resources: distinct(rules) },
            RequiredAccess {
                actions: &["scheduler:UpdateSchedule"],
                resources: distinct(schedules),
            },
        ]
    }

    fn secret_needs(&self, keys: &Keys) -> Vec<RequiredAccess> {
        let Proposal { plan, scope, becoming, .. } = self.proposal;
        let mut needs = BTreeMap::<&[&str], Vec<AccessResource>>::new();
        let mut need = |name: &SecretName, like: Option<&Metadata>, how: SecretOperation| {
            needs.entry(how.actions(name.vault())).or_default().push(self.parameter(name, like));
            if let Some((key, like)) = like.and_then(|it| Some((self.key(name, it, keys)?, it))) {
                let writing: &[_] = if like.tier == Tier::Standard {
                    &["kms:Encrypt"]
                } else {
                    &["kms:GenerateDataKey"]
                };
                needs
                    .entry(writing)
                    .or_default()
                    .extend(Some(key.clone()).filter(|_| how.writes()));
                needs.entry(&["kms:Decrypt"]).or_default().push(key);
            }
        };
        for (name, how) in SecretOperation::all(plan, scope) {
            need(name, becoming.get(name).filter(|_| !plan.in_place).or(self.olds.get(name)), how);
        }
        // A renamed value lives on under its other name, so only a new value needs the trash.
        let replaced = self
            .changes()
            .iter()
            .filter(|change| change.origin != ValueOrigin::Copy)
            .map(|it| (&it.new, becoming.get(&it.new)));
        let rewired = scope
            .rewires
            .iter()
            .flat_map(|it| &it.old)
            .filter(|old| old.is_in_ssm())
            .map(|old| (old, self.olds.get(old)));
        for (prefix, (name, like)) in plan.cleanup.trash.iter().cycle().zip(replaced.chain(rewired))
        {
            let like = like.map(|it| it.carried_to(name));
            name.beside(prefix, "id/1")
                .iter()
                .for_each(|trash| need(trash, like.as_ref(), SecretOperation::Create));
        }
        needs
            .into_iter()
            .map(|(actions, resources)| RequiredAccess { actions, resources })
            .collect()
    }

    fn parameter(&self, name: &SecretName, like: Option<&Metadata>) -> AccessResource {
        let tags = like.into_iter().flat_map(|metadata| &metadata.tags);
        let keys = tags.flat_map(|(key, value)| {
            [
                "aws:ResourceTag",
                if name.is_in_ssm() { "ssm:resourceTag" } else { "secretsmanager:ResourceTag" },
                "aws:RequestTag",
            ]
            .map(|prefix| (format!("{prefix}/{key}"), value.clone()))
        });
        AccessResource {
            context: keys.collect(),
            ..like
                .and_then(|it| it.arn.clone())
                .unwrap_or_else(|| name.arn(self.context.account()))
                .into()
        }
    }

    /// `None` for AWS's own key, for which the simulator would give a false denial.
    fn key(&self, name: &SecretName, like: &Metadata, keys: &Keys) -> Option<AccessResource> {
        let key = keys.get(like.customer_key()?)?.as_ref().ok()?.as_ref()?;
        let (here, bound_to) = (self.context.account(), self.parameter(name, Some(like)).arn);
        let (service, field) = if name.is_in_ssm() {
            ("ssm", "PARAMETER_ARN")
        } else {
            ("secretsmanager", "SecretARN")
        };
        let via = ("kms:ViaService".into(), format!("{service}.{}.amazonaws.com", here.region));
        let context = Tags::from([(format!("kms:EncryptionContext:{field}"), bound_to), via]);
        (!key.managed_by_aws).then(|| AccessResource { context, ..key.arn.clone().into() })
    }
}
