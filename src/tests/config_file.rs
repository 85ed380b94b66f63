//! Tests the user's config file: its precedence, and the errors for mistakes in it.

use serde_json::json;

use super::world::World;
use crate::domain::Problem;
use crate::input::plan::Config;

#[tokio::test(start_paused = true)]
async fn a_flag_overrides_the_plan_and_the_plan_overrides_the_config_file() {
    let mut world = World::small();
    // The byte order mark, the line endings and the capital letter must all be accepted.
    let config_path = world.file(
        "config.toml",
        "\u{feff}Cluster = 'prod'\r\n\
         [watch]\r\n\
         soak = '1s'\r\n\
         timeout = '1m'\r\n\
         check_timeout = '1s'\r\n",
    );
    world.host.config = Config::load(config_path.as_ref()).unwrap();
    let plan_path = world.file(
        "plan.toml",
        "services = 'api'\n\
         [secrets]\n\
         DB = 'generate'\n\
         [watch]\n\
         soak = '2s'\n\
         timeout = '2m'",
    );

    let plan = world.run(&format!("plan {plan_path} --soak 3s --json")).await.exits(0).json();
    let settings = &plan["settings"];
    for (key, value, origin) in [
        ("watch.soak", "3s", "command line".into()),
        ("watch.timeout", "2m", format!("{plan_path}:6")),
        ("watch.check_timeout", "1s", format!("{config_path}:5")),
    ] {
        let setting = json!({"key": key, "value": format!("\"{value}\""), "from": origin});
        assert!(settings.as_array().unwrap().contains(&setting), "{setting} in {settings}");
    }
    // Commands that take no plan also use the config file's cluster.
    world.run("inspect --service api").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_mistake_in_the_config_file_is_explained() {
    let world = World::small();
    for (config, explanation) in [
        ("stat = 'x'", "Did you mean state?"),
        ("[watch]\nsoak = 'soon'", "bad.toml:2"),
        ("state = 'gs://x'", "only s3:// URLs are supported"),
    ] {
        let error = Config::load(world.file("bad.toml", config).as_ref()).err().unwrap();
        let problem = Problem::from(error);
        let message =
            format!("{} {}", problem.summary_and_cause(), problem.next.unwrap_or_default());
        assert!(message.contains(explanation), "{message}");
    }
}
