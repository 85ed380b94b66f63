//! `inspect`, `readers` and `audit`, which change nothing.

use std::collections::BTreeSet;

use super::args::{Audit, Regions, Services};
use super::flags::check_arn;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::{ErrorKind, Problem, SecretName, parse_path};
use crate::query::AuditScope;
use crate::report::{json, plain};
use crate::view::{describe_audit, describe_inspection, describe_readers};

impl Invocation<'_> {
    pub async fn inspect(
        &mut self,
        services: &Services,
        regions: &Regions,
    ) -> Result<Exit, Problem> {
        let service = &services.only("inspect", self.host.config.cluster().as_deref())?;
        let inspecting = async |context: &Context| {
            services.check_arns(context.account())?;
            context.inspect(service, &regions.beside(&context.defaults.cleanup.regions)).await
        };
        let (_, inspection) = self.look("Looking for other readers", inspecting).await?;
        let table = describe_inspection(&inspection, self.host.clock.now());
        match self.json {
            true => self.console.json(&json::inspection(&inspection)),
            false => self.console.result(plain::report(&table, false)),
        }
        Ok(Exit::Done)
    }

    pub async fn readers(&mut self, words: &[String], regions: &Regions) -> Result<Exit, Problem> {
        let searching = async |context: &Context| {
            let names = context.names(words).await?;
            let present = context.aws.secrets.describe(&names).await.ok();
            let gone = |name: &&_| present.as_ref().is_some_and(|it| !it.contains_key(*name));
            let missing: BTreeSet<SecretName> = names.iter().filter(gone).cloned().collect();
            for name in &missing {
                if context.names(&[format!("{}/", name.path())]).await.is_ok() {
                    let problem =
                        ErrorKind::Input.problem(format!("{name} is a path, not a parameter"));
                    return Err(
                        problem.next(format!("For all that is under it, write {}/.", name.path()))
                    );
                }
            }
            Ok((
                context.readers(&names, &regions.beside(&context.defaults.cleanup.regions)).await?,
                missing,
            ))
        };
        let (_, (evidence, missing)) = self.look("Looking for readers", searching).await?;
        if self.json {
            let mut document = json::evidence(&evidence);
            document["missing"] = missing.iter().map(ToString::to_string).collect();
            self.console.json(&document);
        } else {
            self.console.result(plain::report(&describe_readers(&evidence, &missing), false));
        }
        Ok(Exit::Done)
    }

    pub async fn audit(
        &mut self,
        Audit { cluster, path, regions }: &Audit,
    ) -> Result<Exit, Problem> {
        let scope = AuditScope {
            cluster: cluster.as_deref().and_then(|it| it.rsplit('/').next()).map(String::from),
            paths: path.iter().map(|path| parse_path(path)).collect::<Result<_, _>>()?,
            regions: regions.beside(&self.host.config.plan(None, None)?.plan.cleanup.regions),
        };
        let auditing = async |context: &Context| {
            cluster.iter().try_for_each(|name| check_arn(name, context.account()))?;
            context.audit(&scope).await
        };
        let (context, audit) = self.look("Auditing", auditing).await?;
        let (account, commands) = (context.account(), &self.host.commands);
        match self.json {
            true => self.console.json(&json::audit(&audit, account, commands)),
            false => {
                self.console.result(plain::report(&describe_audit(&audit, account, commands), true))
            }
        }
        Ok(if audit.needs_action() { Exit::Refused } else { Exit::Done })
    }
}
