//! `sim serve`.

use std::io;

use serde_json::json;

use super::args::{Options, Sim};
use super::demo::find_drill;
use super::{Exit, Interrupts};
use crate::aws::Clock;
use crate::domain::text::shell_word;
use crate::domain::{ErrorKind, Problem};
use crate::report::Console;
use crate::sim::{Scenario, Simulator};

pub async fn run(
    options: &Options,
    command: &Sim,
    interrupts: Interrupts,
    console: &mut Console,
) -> Result<Exit, Problem> {
    let Sim::Serve {
        port,
        drill,
        empty,
        account,
        extra_services,
        extra_tasks,
        extra_parameters,
        drain,
    } = command;
    let mut scenario = drill
        .as_deref()
        .map(find_drill)
        .transpose()?
        .map_or_else(Scenario::demo, |drill| drill.scenario());
    scenario.services.retain(|_| !empty);
    scenario.calls.retain(|_| !empty);
    scenario.add_fleet((*extra_services).into(), (*extra_tasks).into(), (*extra_parameters).into());
    if let Some(seconds) = *drain {
        scenario.timing.drain = seconds.into();
        scenario.services.iter_mut().for_each(|service| service.balanced = true);
    }
    scenario.account = account.clone().unwrap_or(scenario.account);
    scenario.region = options.region.clone().unwrap_or(scenario.region);

    let failed = |error: io::Error| {
        ErrorKind::Error
            .problem(format!("cannot serve on port {port}"))
            .because(error.to_string())
            .next("Choose another with --port.")
    };
    let simulator = Simulator::new(&scenario, Clock::default().0).map_err(failed)?;
    let listener = Simulator::bind(*port).await.map_err(failed)?;
    let endpoint = format!("http://{}", listener.local_addr().map_err(failed)?);
    if options.json {
        console.json(
            &json!({"endpoint": endpoint, "account": scenario.account, "region": scenario.region}),
        );
    } else {
        console.aside([format!(
            "Simulated account {} is listening. In another shell:",
            scenario.account
        )]);
        console.result([
            format!("export AWS_ENDPOINT_URL={endpoint} AWS_REGION={0} AWS_DEFAULT_REGION={0}", shell_word(&scenario.region)),
            "export AWS_ACCESS_KEY_ID=simulated AWS_SECRET_ACCESS_KEY=simulated AWS_EC2_METADATA_DISABLED=true".into(),
        ]);
    }
    interrupts.unless_raised(simulator.serve(listener)).await.transpose().map_err(failed)?;
    Ok(Exit::Done)
}
