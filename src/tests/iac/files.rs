//! Tests how the file of a plan is read, and that no error shows its contents.

use std::fs::File;

use serde_json::json;

use super::plans::*;
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::world::World;

#[tokio::test(start_paused = true)]
async fn a_plan_reads_the_same_however_it_was_saved() {
    let world = World::small();
    let text = serde_json::to_string_pretty(&terraform(&rename_changes())).unwrap();
    let windows = format!("\u{feff}\r\n{}\r\n\r\n", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut results = Vec::new();
    for bytes in [text.into_bytes(), windows.into_bytes(), utf16] {
        let path = world.file("plan.json", bytes);
        results.push(world.run(&format!("check-plan {path}")).await.exits(3).stdout);
    }
    assert!(results.iter().all(|result| *result == results[0]));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_no_usable_plan_is_refused_without_quoting_it() {
    let world = World::small();
    let plan = terraform(&rename_changes()).to_string();
    let with_change = |overrides| terraform(&[with(delete("/old/db", ""), overrides)]).to_string();
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let failed =
        json!({"steps": [], "diagnostics": [{"severity": "error", "message": SECRET_MARKER}]});
    for (text, cause) in [
        (" \n".into(), "it is empty"),
        (format!("PK\u{3}\u{4}\0{SECRET_MARKER}"), "convert it first"),
        (format!("  + value = \"{SECRET_MARKER}\""), "something else"),
        (json!({"format_version": "1.0", "values": SECRET_MARKER}).to_string(), "state file"),
        (plan[..plan.len() - 9].into(), "ends before"),
        (format!("{plan}\n{plan}"), "line 2"),
        (plan.replace("1.2", "2.0"), "newer"),
        (plan.replace("false", "true"), "reported an error"),
        (failed.to_string(), "reported an error"),
        (plan.replace("false", &format!("\"{SECRET_MARKER}\"")), "wrong type"),
        (with_change(json!({"address": format!("a.b }} {SECRET_MARKER}")})), "resource 1"),
        (with_change(json!({"change": {"actions": [SECRET_MARKER]}})), "action"),
        (
            with_change(json!({"change": {"before": {"name": format!("{SECRET_MARKER}!")}}})),
            "not valid",
        ),
        (with_change(json!({"change": {"before": SECRET_MARKER}})), "attributes"),
        (plan.replace("\"eu-west-1\"", &deep), "nested too deeply"),
    ] {
        let path = world.file("plan.json", text);
        let output = world.run(&format!("check-plan {path}")).await.exits(2).says(cause);
        assert!(!output.combined().contains(SECRET_MARKER), "{}", output.combined());
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_over_the_limit_is_refused() {
    let world = World::small();
    let path = world.file("plan.json", "");
    File::create(&path).unwrap().set_len(10 << 30).unwrap();
    world.run(&format!("check-plan {path}")).await.exits(2).says("larger than 256 MiB");
}
