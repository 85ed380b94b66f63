//! The screens for Terraform and Pulumi: the review of a plan, the handoff, and the plan check.

use std::path::Path;

use super::{FULL_THEME, Operator};
use crate::tests::iac::plans::{create, delete, rename_changes};
use crate::tests::world::World;

#[tokio::test(start_paused = true)]
async fn a_plan_is_checked_reviewed_run_and_handed_off() {
    let world = World::small();
    let plan = world.terraform_plan(&rename_changes());
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press(&format!(":check-plan {plan}\n")).await;
    operator.wait_for("deletes-secret-in-use").await;
    operator.assert_snapshot("80_plan_check");

    operator.press(&format!("<Esc>:from-plan {plan}\n")).await;
    operator.wait_for("Read the plan").await;
    operator.assert_snapshot("81_review_from_plan");
    operator.press("\ny").await;
    operator.wait_for("H hand off").await;
    let folder = Path::new(&plan).parent().unwrap().display();
    operator.press(&format!("H<Ctrl-U>{folder}\n")).await;
    operator.sees("Handoff of rotation");
    assert!(world.lines_of("changeover_imports.tf").contains(&"  id = \"/new/db\"".into()));
}

#[tokio::test(start_paused = true)]
async fn an_ambiguous_plan_shows_the_command_that_settles_it() {
    let world = World::small();
    let plan =
        world.terraform_plan(&[delete("/old/db", "x"), create("/a", "x"), create("/b", "x")]);
    let mut operator = Operator::open(&world, FULL_THEME).await;
    operator.press(&format!(":from-plan {plan}\n")).await;
    operator.wait_for("/old/db=/a").await;
    operator.press("<Esc>:from-plan -\n").await;
    operator.wait_for("Standard input is the keyboard").await;
}
