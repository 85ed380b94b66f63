//! The `doctor` command, which checks whether changeover will work here. It changes nothing.

use std::path::PathBuf;

use super::host::{Prompts, config_path};
use super::invocation::execute_with_setup;
use super::{Cli, Exit, Host, Interrupts, Invocation};
use crate::aws::first_env_var;
use crate::context::Context;
use crate::domain::verdict::CheckStatus;
use crate::domain::{ErrorKind, Problem};
use crate::input::plan::Config;
use crate::query::{Checkup, ConfigCheck, ConnectionFacts, Permissions, StateCheck, StateLocation};
use crate::report::json::DoctorJson;
use crate::report::{Console, OutputFormat, Redactor, Spinner};

/// What happened while the host was created. Every other command ends at the first problem there.
#[derive(Default)]
pub struct Setup {
    config: ConfigCheck,
    /// Why the chosen state store cannot be used. The host's own store is then a stand-in.
    state_problem: Option<Problem>,
}

/// Runs `doctor` against real AWS, with as many of the user's settings as can be used.
pub async fn run(
    cli: &Cli,
    interrupts: Interrupts,
    console: &mut Console,
) -> Result<Exit, Problem> {
    let path = config_path(&cli.options);
    let (config, problem) = match interrupts
        .exit_if_interrupted_during(|| path.as_deref().map(Config::load).transpose())
    {
        Ok(config) => (config.unwrap_or_default(), None),
        Err(error) => (Config::default(), Some(error.into())),
    };
    let mut setup = Setup { config: ConfigCheck { path, problem }, state_problem: None };
    let host =
        match Host::with_config(&cli.options, config.clone(), Prompts::Allowed, interrupts.clone())
            .await
        {
            Ok(host) => host,
            Err(problem) => {
                setup.state_problem = Some(problem);
                let mut options = cli.options.clone();
                options.state = Some(PathBuf::new());
                Host::with_config(&options, config, Prompts::Allowed, interrupts).await?
            }
        };
    Ok(execute_with_setup(&host, &setup, cli, console).await)
}

impl Invocation<'_> {
    /// Runs `changeover doctor`. It exits with [`Exit::Refused`] if changeover will not work here.
    pub async fn doctor(&mut self, setup: &Setup) -> Result<Exit, Problem> {
        let checks = Box::pin(self.run_checks(setup));
        let Some(checkup) = self.host.interrupts.run_unless_interrupted(checks).await else {
            return Err(ErrorKind::Interrupted.problem("interrupted"));
        };
        if let Err(problem) = &checkup.identity
            && problem.kind == ErrorKind::Interrupted
        {
            return Err(problem.clone());
        }
        let redactor = Redactor::new(etcetera::home_dir().ok().as_deref());
        match self.format {
            OutputFormat::Json => self.console.print_json(&DoctorJson::new(&checkup, &redactor)),
            OutputFormat::Text => self.console.print(checkup.to_lines(&redactor)),
        }
        Ok(if checkup.status() == CheckStatus::Failed { Exit::Refused } else { Exit::Done })
    }

    async fn run_checks(&self, setup: &Setup) -> Checkup {
        let host = self.host;
        let context = host.connect().await;
        let listing = match &setup.state_problem {
            Some(problem) => Err(problem.clone()),
            None => Ok(host.store.list().await),
        };
        let bucket = host.s3_location.as_ref();
        let permissions = match &context {
            Ok(context) => {
                self.first_context.get_or_init(|| context.clone());
                let spinner = Spinner::new(self.console, &context.progress);
                spinner.show("Checking permissions");
                Permissions::check(context, bucket, matches!(listing, Ok(Ok(_)))).await
            }
            Err(_) => Permissions::unchecked(bucket),
        };
        let location = match bucket {
            Some(location) => StateLocation::S3(location.clone()),
            None => StateLocation::Folder(host.local_folder.clone().unwrap_or_default()),
        };
        Checkup {
            connection: connection_facts(host, context.as_ref().ok()).await,
            identity: context.map(|context| context.aws.identity),
            config: setup.config.clone(),
            state: listing.map(|listing| StateCheck::new(location, listing, &permissions)),
            permissions,
        }
    }
}

/// Returns how `host` connects to AWS. `context` is `None` if that failed.
async fn connection_facts(host: &Host, context: Option<&Context>) -> ConnectionFacts {
    if let Some(config) = &host.simulator_config {
        let region = config.region().map(ToString::to_string);
        let source = Some("those of the simulated account".into());
        let endpoints = vec![("all services".into(), "the simulator".into())];
        return ConnectionFacts { source, region, endpoints, ..ConnectionFacts::default() };
    }
    let chosen_region = host.select_region(None);
    let connection = host.sign_in.connection(chosen_region.clone()).await.ok();
    let mut endpoints = Vec::new();
    if let Some(connection) = &connection {
        endpoints.extend(connection.endpoint().map(|url| ("all services", url.to_owned())));
        endpoints.extend(connection.service_endpoints());
    }
    let region = connection.and_then(|connection| connection.region()).or(chosen_region);
    let region_source = if host.connection.region.is_some() {
        "--region or the environment"
    } else if host.config.region.is_some() {
        "the config file"
    } else {
        "the AWS profile or the EC2 instance"
    };
    let source = host.sign_in.find_source().await.ok();
    let source = source.filter(|source| context.is_some() || !source.is_last_resort());
    ConnectionFacts {
        source: source.map(|source| source.to_string()),
        region_source: region.is_some().then(|| region_source.into()),
        region,
        endpoints: endpoints.into_iter().map(|(service, url)| (service.into(), url)).collect(),
        proxy: first_env_var(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]),
        ca_bundle: host.connection.ca_bundle().await,
    }
}
