//! Plan files, and the examples that ship.

use super::secrecy::CANARY;
use super::world::World;
use crate::domain::{Account, Plan};
use crate::input::plan::{Config, save};
use crate::sim::{IncidentCounters, Scenario};

const EXAMPLES: &str = "assets/examples";

#[tokio::test(start_paused = true)]
async fn each_example_runs_and_rotates_again_only_when_told_to() {
    for example in ["prod", "staging", "shared"] {
        let world = World::of(&Scenario::demo());
        let run = format!("run {EXAMPLES}/{example}.toml --yes --delete-old");
        world.run(&run).await.exits(0);
        let after = world.snapshot();
        world.run(&run).await.exits(0).says("in effect already").says("--again");
        assert_eq!(world.snapshot(), after);
        world.run(&format!("{run} --again")).await.exits(0).says("Created");
        assert_eq!(world.tally(), IncidentCounters::default());
    }
}

#[tokio::test(start_paused = true)]
async fn plan_shows_the_merged_result_and_where_each_entry_came_from() {
    let ran = World::of(&Scenario::demo())
        .run(&format!("plan {EXAMPLES}/prod.toml --soak 1m --retain /legacy/api/db_url"))
        .await;
    insta::assert_snapshot!(ran.exits(0).out.split("Task definition").next().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_mistake_is_underlined_and_no_value_is_repeated() {
    let (world, mut transcript) = (World::small(), String::new());
    let folder = world.file("loop.toml", "extends = 'plan.toml'").replace("loop.toml", "");
    for text in [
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
        let ran = world.run(&format!("plan {}", world.file("plan.toml", text))).await;
        transcript +=
            &format!("{}[exit {}]\n\n", ran.all().replace(&folder, ""), ran.exit.unwrap());
    }
    assert!(!transcript.contains(CANARY));
    insta::assert_snapshot!(transcript);
}

#[tokio::test(start_paused = true)]
async fn a_plan_reads_the_same_as_people_save_it_and_as_it_is_saved() {
    let world = World::small();
    let load = |path: &str| Config::default().load_plan(Some(path.as_ref()), None).unwrap().plan;
    let clean = load(&world.file("a.toml", "account = '123456789012'\nservices = ['prod/api']\n[cleanup]\nold = 'retain'\nsearch_regions = ['us-east-1']"));
    let saved = "\u{feff}Account = 123456789012\r\n\r\nServices = 'prod/api'\r\n[CleanUp]\r\nOLD = 'Retain'\r\nsearch-regions = 'US-EAST-1'\r\n";
    assert_eq!(load(&world.file("b.toml", saved)), clean);
    for (example, n) in ["prod", "shared", "postgres/plan"].iter().zip(0..) {
        let (plan, copy) = (
            load(&format!("{EXAMPLES}/{example}.toml")),
            world.file("a.toml", "").replace("a.toml", &format!("{n}.toml")),
        );
        save(&plan, &Account::example(), copy.as_ref()).unwrap();
        assert_eq!(
            Plan {
                account: plan.account.clone(),
                region: plan.region.clone(),
                folder: plan.folder.clone(),
                ..load(&copy)
            },
            plan
        );
        assert!(save(&plan, &Account::example(), copy.as_ref()).is_err(), "no file is replaced");
    }
}
