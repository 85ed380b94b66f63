//! Tests setting up a rotator on the review screen, and running it.

use serde_json::json;

use super::Operator;
use crate::sim::KeyStatus::Active;
use crate::tests::rotators::key_statuses;
use crate::tests::world::World;

#[tokio::test(start_paused = true)]
async fn a_generated_secret_key_leads_to_a_rotator() {
    let key = json!({"user": "uploader", "key_id": "/old/id", "secret_key": "/old/secret"});
    let secrets = json!({"AWS_SECRET_KEY": "/old/secret", "KEY_ID": "/old/id"});
    let world = World::small_with(&json!({"access_keys": [key]}), &json!({"secrets": secrets}));
    let mut operator = Operator::edit_api(&world).await;
    operator.press("r2\n\n").await;
    operator.assert_snapshot("93_offer_of_a_rotator");
    operator.press("2").await;
    operator.assert_snapshot("94_kinds_of_rotator");

    operator.press("7not a user\n").await;
    operator.sees("Set up a rotator (1 of 3)");
    operator.press("<Ctrl-U>uploader\n").await;
    operator.sees("AWS_SECRET_KEY");
    operator.press("\nKEY_ID\n").await;
    operator.wait_for("Read the plan").await;
    operator.press("\n").await;
    operator.assert_snapshot("95_start_with_a_rotator");

    operator.press("y").await;
    operator.wait_for("Rotator uploader: deactivate the old access key").await;
    assert_eq!(key_statuses(&world), [Active, Active]);
    assert!(world.value("/old/id-v2").is_some_and(|id| id.starts_with("AKIA")));
}
