//! Tests plan files, including the examples in `assets/examples`.

use super::secrecy::SECRET_MARKER;
use super::world::World;
use crate::domain::{Account, Plan};
use crate::input::plan::{Config, save};
use crate::sim::{IncidentCounters, Scenario};

const EXAMPLES: &str = "assets/examples";

/// Loads the plan file at `path` with the default configuration.
fn load(path: &str) -> Plan {
    Config::default().load_plan(Some(path.as_ref()), None).unwrap().plan
}

#[tokio::test(start_paused = true)]
async fn each_example_runs_and_rotates_again_only_on_request() {
    for example in ["prod", "staging", "shared"] {
        let world = World::from_scenario(&Scenario::demo());
        let command = format!("run {EXAMPLES}/{example}.toml --yes --delete-old");
        world.run(&command).await.exits(0);
        let after_first_run = world.snapshot();
        world.run(&command).await.exits(0).says("already applied").says("--rotate-again");
        assert_eq!(world.snapshot(), after_first_run);
        world.run(&format!("{command} --again")).await.exits(0).says("Created");
        assert_eq!(world.incidents(), IncidentCounters::default());
    }
}

#[tokio::test(start_paused = true)]
async fn plan_shows_the_merged_result_and_where_each_entry_came_from() {
    let world = World::from_scenario(&Scenario::demo());
    let command = format!("plan {EXAMPLES}/prod.toml --soak 1m --retain /legacy/api/db_url");
    let output = world.run(&command).await.exits(0);
    let (before_the_diff, _) = output.stdout.split_once("Task definition").unwrap();
    insta::assert_snapshot!(before_the_diff);
}

#[tokio::test(start_paused = true)]
async fn a_mistake_is_underlined_and_no_value_is_printed() {
    let world = World::small();
    let folder = world.file("loop.toml", "extends = 'plan.toml'").replace("loop.toml", "");
    let mut transcript = String::new();
    for plan in [
        "[watch]\nsaok = '1s'",
        "[secrets]\nDB = { value = 'c4nary' }",
        "[secrets]\nDB = { vaule = 'c4nary' }",
        "[secrets]\nDB = { value = 'generate', length = 3 }",
        "[secrets]\nDB = { value = 'generate', remove = true }",
        "DB_PASSWORD=c4nary",
        "DB_PASSWORD='c4nary'",
        "c4nary",
        "extends = 'loop.toml'",
        "extends = 'absent.toml'",
        "services = ['api']",
        "[watch]\nsoak = 60",
        "[hooks]\nafter_creat = ['x']",
        "[hooks]\nafter_create = [{ undo = 'x' }]",
        "[rename]\n'/old/' = '/new//x/'",
        "account = '999999999999'\nservices = ['prod/api']",
        "region = 'us-east-1'\nservices = ['prod/api']",
    ] {
        let output = world.run(&format!("plan {}", world.file("plan.toml", plan))).await;
        let message = output.combined().replace(&folder, "");
        transcript += &format!("{message}[exit {}]\n\n", output.exit.unwrap());
    }
    assert!(!transcript.contains(SECRET_MARKER));
    insta::assert_snapshot!(transcript);
}

#[tokio::test(start_paused = true)]
async fn a_plan_file_tolerates_a_byte_order_mark_crlf_and_other_spellings() {
    let world = World::small();
    let canonical = "account = '123456789012'\n\
                     services = ['prod/api']\n\
                     [cleanup]\n\
                     old = 'retain'\n\
                     search_regions = ['us-east-1']";
    let variant = "\u{feff}Account = 123456789012\r\n\r\n\
                   Services = 'prod/api'\r\n\
                   [CleanUp]\r\n\
                   OLD = 'Retain'\r\n\
                   search-regions = 'US-EAST-1'\r\n";
    assert_eq!(load(&world.file("b.toml", variant)), load(&world.file("a.toml", canonical)));
}

#[test]
fn a_saved_plan_loads_unchanged_and_never_replaces_a_file() {
    let folder = tempfile::tempdir().unwrap();
    for (index, example) in ["prod", "shared", "postgres/plan"].iter().enumerate() {
        let plan = load(&format!("{EXAMPLES}/{example}.toml"));
        let path = folder.path().join(format!("{index}.toml"));
        save(&plan, &Account::example(), &path).unwrap();
        // Saving records the account and region, and the copy is in another folder.
        let reloaded = Plan {
            account: plan.account.clone(),
            region: plan.region.clone(),
            folder: plan.folder.clone(),
            ..load(path.to_str().unwrap())
        };
        assert_eq!(reloaded, plan);
        assert!(save(&plan, &Account::example(), &path).is_err(), "no file is replaced");
    }
}
