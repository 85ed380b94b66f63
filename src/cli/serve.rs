//! The `sim serve` command, which serves a simulated AWS account on a loopback port.

use std::io;

use super::args::{GlobalArgs, SimCommand};
use super::demo::find_drill;
use super::{Exit, Interrupts};
use crate::aws::Clock;
use crate::domain::text::shell_quote;
use crate::domain::{ErrorKind, Problem};
use crate::report::json::SimulatorJson;
use crate::report::{Console, OutputFormat};
use crate::sim::{Scenario, Simulator};

/// Runs `changeover sim serve` until a signal arrives.
pub async fn run(
    options: &GlobalArgs,
    args: &SimCommand,
    interrupts: Interrupts,
    console: &mut Console,
) -> Result<Exit, Problem> {
    let SimCommand::Serve { port, .. } = args;
    let scenario = build_scenario(options, args)?;
    let to_problem = |error: io::Error| {
        ErrorKind::Error
            .problem(format!("cannot serve on port {port}"))
            .because(error.to_string())
            .next("Choose another port with --port.")
            .with_source(error)
    };
    let simulator =
        Simulator::new(&scenario, Clock::default().time_source()).map_err(to_problem)?;
    let listener = Simulator::bind(*port).await.map_err(to_problem)?;
    let endpoint = format!("http://{}", listener.local_addr().map_err(to_problem)?);
    match options.output_format() {
        OutputFormat::Json => console.print_json(&SimulatorJson {
            endpoint,
            account: scenario.account.clone(),
            region: scenario.region.clone(),
        }),
        OutputFormat::Text => print_shell_exports(console, &endpoint, &scenario),
    }
    console.check_stdout()?;
    if let Some(result) = interrupts.run_unless_interrupted(simulator.serve(listener)).await {
        result.map_err(to_problem)?;
    }
    Ok(Exit::Done)
}

/// Returns the scenario of the demo or of a drill, with the flags applied.
fn build_scenario(options: &GlobalArgs, args: &SimCommand) -> Result<Scenario, Problem> {
    let SimCommand::Serve {
        port: _,
        drill,
        empty,
        account,
        extra_services,
        extra_tasks,
        extra_parameters,
        extra_families,
        extra_schedules,
        drain,
        no_read_lag,
    } = args;
    let mut scenario = match drill {
        Some(name) => find_drill(name)?.scenario(),
        None => Scenario::demo(),
    };
    if *empty {
        scenario.services.clear();
        scenario.calls.clear();
    }
    scenario.add_fleet((*extra_services).into(), (*extra_tasks).into(), (*extra_parameters).into());
    if let Some(seconds) = *drain {
        scenario.timing.drain = seconds.into();
        for service in &mut scenario.services {
            service.load_balanced = true;
        }
    }
    if *no_read_lag {
        scenario.read_lag = 0.0;
    }
    scenario.account = account.clone().unwrap_or(scenario.account);
    scenario.region = options.region.clone().unwrap_or(scenario.region);
    scenario.add_jobs((*extra_families).into(), (*extra_schedules).into());
    Ok(scenario)
}

/// Prints the shell commands that point changeover and the AWS CLI at the simulator.
fn print_shell_exports(console: &mut Console, endpoint: &str, scenario: &Scenario) {
    let account = &scenario.account;
    let region = shell_quote(&scenario.region);
    let credentials = "AWS_ACCESS_KEY_ID=simulated AWS_SECRET_ACCESS_KEY=simulated";
    console.eprint([format!("Simulated account {account} is listening. In another shell, run:")]);
    console.print([
        format!(
            "export AWS_ENDPOINT_URL={endpoint} AWS_REGION={region} AWS_DEFAULT_REGION={region}"
        ),
        format!("export {credentials} AWS_EC2_METADATA_DISABLED=true"),
    ]);
}
