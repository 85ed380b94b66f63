//! The commands that start from secrets: `secrets` lists them, and `rotate` changes them in
//! everything that uses them.

use std::collections::BTreeSet;

use super::args::{RotateArgs, SecretsArgs};
use super::plan_input::parse_value_source;
use super::{Exit, Invocation};
use crate::context::Context;
use crate::domain::{ErrorKind, Plan, Problem, Rename, SecretName, SecretSelector, ValueSource};
use crate::plan::EnteredValues;
use crate::query::CatalogFilter;
use crate::report::json::SecretsJson;
use crate::report::plain::{self, RowDetails};
use crate::report::{OutputFormat, csv};
use crate::view::CatalogView;

impl Invocation<'_> {
    /// Runs `changeover secrets`: lists secrets with the age of their values and their readers.
    pub async fn secrets(&mut self, args: &SecretsArgs) -> Result<Exit, Problem> {
        let load = async |context: &Context| {
            context.catalog(&args.regions.combined_with(&context.defaults.cleanup.regions)).await
        };
        let (_, catalog) = self.connect_and_read("Listing secrets and their readers", load).await?;
        let mut filter = CatalogFilter::parse(args.pattern.as_deref().unwrap_or_default());
        filter.older_than = args.older_than.or(filter.older_than);
        filter.only_unused |= args.unused;

        let now = self.host.clock.now();
        let secrets = filter.select(&catalog, now);
        let view = CatalogView { catalog: &catalog, now, max_age: self.host.config.max_age };
        if self.format == OutputFormat::Json {
            self.console.print_json(&SecretsJson::new(view, &secrets));
        } else if args.csv {
            self.console.print(csv::secrets(view, &secrets));
            self.console.eprint(view.notes().iter().map(plain::line));
        } else {
            self.console.print(plain::titled_table(&view.table(&secrets), RowDetails::Hide));
        }
        Ok(Exit::Done)
    }

    /// Runs `changeover rotate`: gives secrets new values or names, in everything that uses them.
    pub async fn rotate(&mut self, args: &RotateArgs) -> Result<Exit, Problem> {
        let RotateArgs { settings, approval, .. } = args;
        approval.validate()?;
        let source = match (&args.value, &args.new_name) {
            (Some(source), _) => Some(parse_value_source(source, "--value")?),
            (None, Some(_)) if !settings.emergency => None,
            (None, _) => Some(ValueSource::Prompt),
        };
        let new_name = args.new_name.as_deref().map(SecretName::parse).transpose()?;
        let mut plan = settings.apply_to(self.host.config.load_plan(None, None)?.plan)?;
        plan.note.clone_from(&args.note.note);
        if !approval.yes && !args.dry_run {
            self.require_tui_with_flags(&settings.watch)?;
        }

        let propose = async |context: &Context| {
            let secrets = context.resolve_selectors(&args.names).await?;
            add_changes(&mut plan, secrets, source, new_name)?;
            context.propose(context.add_users_of_secrets(plan).await?, EnteredValues::new()).await
        };
        let (context, proposal) =
            self.connect_and_read("Finding the readers, and checking the plan", propose).await?;
        if args.dry_run {
            return Ok(self.print_plan(&proposal, context.account(), Vec::new()));
        }
        self.start(context, proposal, settings, approval).await
    }
}

/// Adds to `plan` that each of `secrets` gets a value from `source`, a `new_name`, or both.
fn add_changes(
    plan: &mut Plan,
    secrets: BTreeSet<SecretSelector>,
    source: Option<ValueSource>,
    new_name: Option<SecretName>,
) -> Result<(), Problem> {
    let names: BTreeSet<_> = secrets.iter().map(|secret| &secret.name).collect();
    let one_at_a_time = |summary: &str| {
        ErrorKind::Input.problem(summary).next("Run the command once for each secret.")
    };
    if secrets.len() > 1
        && source.as_ref().is_some_and(|source| !source.can_serve_several_secrets())
    {
        return Err(one_at_a_time("--value would give several secrets the same value"));
    }
    if let Some(new) = new_name {
        let Some(&old) = names.first().filter(|_| names.len() == 1) else {
            return Err(one_at_a_time("--new-name would give several secrets the same name"));
        };
        plan.renames.push(Rename::One { old: old.clone(), new });
    }
    if let Some(source) = source {
        for secret in secrets {
            plan.entry(&secret.to_string()).value = Some(source.clone());
        }
    }
    Ok(())
}
