//! The TUI when two people share a state store in S3.

use std::time::Duration;

use super::{FULL_THEME, Operator};
use crate::tests::team::ann_and_bob;
use crate::tests::world::{RENAME, WATCH_POLL};

#[tokio::test(start_paused = true)]
async fn a_colleague_follows_read_only_and_then_takes_over_after_approving_the_commands() {
    let (ann, bob) = ann_and_bob();
    let bob_watches = async {
        tokio::time::sleep(Duration::from_secs(8)).await;
        let mut operator = Operator::open(&bob, FULL_THEME).await;
        operator.wait_for("Press Enter to view it").await;
        operator.press("\n").await;
        operator.wait_for("Watching the deployment of api:2 to prod/api").await;
        operator.assert_snapshot("41_read_only_view");
        operator.wait_for("Press Enter to take over").await;
        operator
    };
    let command = RENAME.replace("1s", "20s --note OPS-7");
    let (output, mut operator) = tokio::join!(ann.run(&command), bob_watches);
    output.exits(0);
    assert_eq!(bob.aws_writes(), [""; 0]);

    // Ann adds a check command, which Bob has to approve before he can roll back.
    ann.run("resume --yes --check true").await.exits(0);
    operator.press("\n").await;
    operator.wait_for("Step 5").await;
    operator.press("Ry").await;
    operator.wait_for("not approved").await;
    // There is no snapshot, because the dialog shows the folder in which the tests run.
    for text in ["Run these commands with your credentials?", "check: true", "Run them"] {
        operator.wait_for(text).await;
    }
    operator.press("Y").await;
    operator.wait_for("Rolled back").await;
}

#[tokio::test(start_paused = true)]
async fn an_idle_screen_shows_as_paused_and_releases_its_lock() {
    let (ann, bob) = ann_and_bob();
    ann.kill_at(RENAME, WATCH_POLL, 1).await;
    let mut operator = Operator::open(&bob, FULL_THEME).await;
    operator.press("\n").await;
    let status = ann.status().await;
    assert_eq!(status["state"], "paused");
    assert_eq!(status["held_by"], "bob@laptop");
    operator.wait_seconds(601.0).await;
    operator.wait_for("The lock on the rotation was released").await;
    ann.run("resume --yes").await.exits(0);
}
