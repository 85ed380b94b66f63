//! What all screens have in common: responsiveness, plain terminals and key hints.

use std::time::Duration;

use ratatui::style::Color;
use serde_json::json;

use super::{FULL_THEME, Operator};
use crate::tests::waves::world_with_readers;
use crate::tests::world::{RENAME, WATCH_POLL, World};
use crate::tui::Theme;

#[tokio::test(start_paused = true)]
async fn the_tui_responds_to_keys_while_aws_is_slow() {
    let world = World::small();
    let mut operator = Operator::open(&world, FULL_THEME).await;
    world.injector.state().latency = Duration::from_secs(10);
    operator.press("r2").await;
    operator.sees("Running the preflight checks…");
    operator.press("<Esc>?").await;
    assert!(operator.frame().contains("Show this help"));
}

#[tokio::test(start_paused = true)]
async fn a_plain_terminal_gets_only_ascii_and_no_colour() {
    let world = World::small_with(&json!({"timing": {"stop": 9}}), &json!({}));
    world.kill_at(RENAME, WATCH_POLL, 1).await;
    let plain = Theme::from_environment(|name| match name {
        "NO_COLOR" | "LANG" => Some("C".into()),
        _ => None,
    });
    let mut operator = Operator::open(&world, plain).await;
    operator.press("\n\ny").await;
    operator.wait_for("draining").await;
    operator.assert_snapshot("28_ascii_without_colour");
    assert!(operator.all_frames.is_ascii());
    for cell in operator.draw().content {
        assert_eq!(cell.fg, Color::Reset);
        assert_eq!(cell.bg, Color::Reset);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_hint_is_hidden_while_a_dialog_or_the_help_is_open() {
    let world = world_with_readers(2, None);
    let mut operator = Operator::edit_api(&world).await;
    // The keys that lead to a screen, its hint, and the keys that open its dialogs.
    let editor = ("r2", "Press Enter to review", "p?");
    let review = ("\n", "Press I to include", "\now?:");
    for (keys, hint, dialog_keys) in [editor, review] {
        operator.press(keys).await;
        operator.wait_for(hint).await;
        for key in dialog_keys.chars() {
            operator.press(&key.to_string()).await;
            assert!(!operator.frame().contains(hint), "{}", operator.frame());
            operator.press("<Esc>").await;
            assert!(operator.frame().contains(hint), "{}", operator.frame());
        }
    }
}
