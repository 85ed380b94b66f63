//! The read-only commands `inspect`, `readers` and `audit`.

use super::args::{AuditArgs, ReadWindowArgs, RegionArgs, ServiceArgs};
use super::flags::{check_arn_account, cluster_name};
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::{Problem, parse_path};
use crate::query::AuditScope;
use crate::report::OutputFormat;
use crate::report::json::{AuditJson, InspectionJson, ReadersJson};
use crate::report::plain::{self, RowDetails};
use crate::view::{SeveralReaders, describe_audit, describe_inspection, describe_readers};

impl Invocation<'_> {
    /// Runs `changeover inspect`: shows the secrets that one service references.
    pub async fn inspect(
        &mut self,
        services: &ServiceArgs,
        regions: &RegionArgs,
    ) -> Result<Exit, Problem> {
        let service = services.exactly_one("inspect", self.host.config.cluster().as_deref())?;
        let inspect = async |context: &Context| {
            services.check_arn_accounts(context.account())?;
            let regions = regions.combined_with(&context.defaults.cleanup.regions);
            context.inspect(&service, &regions).await
        };
        let (_, inspection) = self.connect_and_read("Searching for other readers", inspect).await?;
        match self.format {
            OutputFormat::Json => self.console.print_json(&InspectionJson::from(&inspection)),
            OutputFormat::Text => {
                let table =
                    describe_inspection(&inspection, SeveralReaders::List, self.host.clock.now());
                self.console.print(plain::titled_table(&table, RowDetails::Hide));
            }
        }
        Ok(Exit::Done)
    }

    /// Runs `changeover readers`: shows everything that references the given secrets. Each of
    /// `patterns` is a name, an ARN, or a path that ends in `/`.
    pub async fn readers(
        &mut self,
        patterns: &[String],
        regions: &RegionArgs,
        reads: &ReadWindowArgs,
    ) -> Result<Exit, Problem> {
        let search = async |context: &Context| {
            let regions = regions.combined_with(&context.defaults.cleanup.regions);
            let read_window = reads.read_window.unwrap_or(context.defaults.cleanup.read_window);
            context.report_readers(patterns, &regions, read_window).await
        };
        let (_, report) = self.connect_and_read("Searching for readers", search).await?;
        match self.format {
            OutputFormat::Json => self.console.print_json(&ReadersJson::from(&report)),
            OutputFormat::Text => {
                let table = describe_readers(&report);
                self.console.print(plain::titled_table(&table, RowDetails::Hide));
            }
        }
        Ok(Exit::Done)
    }

    /// Runs `changeover audit`. It exits with [`Exit::Refused`] if a finding needs action.
    pub async fn audit(&mut self, args: &AuditArgs) -> Result<Exit, Problem> {
        let paths = args.path.iter().map(|path| parse_path(path)).collect::<Result<_, _>>()?;
        let defaults = self.host.config.load_plan(None, None)?.plan;
        let scope = AuditScope {
            cluster: args.cluster.as_deref().map(cluster_name),
            paths,
            regions: args.regions.combined_with(&defaults.cleanup.regions),
            max_age: args.max_age.or(self.host.config.max_age),
        };
        let run_audit = async |context: &Context| {
            if let Some(cluster) = &args.cluster {
                check_arn_account(cluster, context.account())?;
            }
            context.audit(&scope).await
        };
        let (context, audit) = self.connect_and_read("Auditing", run_audit).await?;
        let account = context.account();
        let commands = &self.host.commands;
        match self.format {
            OutputFormat::Json => {
                self.console.print_json(&AuditJson::new(&audit, account, commands));
            }
            OutputFormat::Text => {
                let table = describe_audit(&audit, account, commands);
                self.console.print(plain::titled_table(&table, RowDetails::Show));
            }
        }
        Ok(if audit.needs_action() { Exit::Refused } else { Exit::Done })
    }
}
