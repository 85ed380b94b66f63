//! Tests the annotations, job summary and step outputs that are written in GitHub Actions.

use serde_json::json;

use super::world::{ROTATE, World};
use crate::report::GitHubActions;

#[tokio::test(start_paused = true)]
async fn a_failed_rotation_writes_annotations_a_job_summary_and_step_outputs() {
    let crashing = json!({"behaviour": {"trouble": {"kind": "crash", "after": 0.2}}});
    let mut world = World::small_with(&json!({}), &crashing);
    world.github_actions = Some(GitHubActions {
        summary: Some(world.file("summary", "").into()),
        outputs: Some(world.file("outputs", "").into()),
    });
    let output = world.run(&format!("{ROTATE} --json --note '##[error]x'")).await.exits(4);

    let annotations: Vec<_> = output
        .stderr
        .lines()
        .filter_map(|line| line.split_once(" title=changeover::"))
        .map(|(level, _message)| level)
        .collect();
    assert_eq!(annotations, ["::warning", "::warning", "::error"], "{}", output.stderr);

    // The note looks like a workflow command. It is escaped, but the JSON still decodes to it.
    assert!(!output.combined().contains("##["));
    assert_eq!(output.events().pop().unwrap()["note"]["text"], "##[error]x");

    let id = world.id().await;
    assert_eq!(world.lines_of("outputs"), [format!("id={id}"), "state=rolled-back".into()]);
    assert!(world.lines_of("summary")[0].ends_with("of prod/api: rolled-back"));

    // An error before the rotation starts is annotated too.
    let output = world.run("run --service prod/nope --set DB=generate --yes").await;
    output.exits(1).says("::error title=changeover::Error: there is no");
}
