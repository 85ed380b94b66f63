//! The TUI, driven by keys against the real engine.

use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::style::Color;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::audit::orphaned;
use super::readers::register;
use super::secrecy::{CANARY, planted};
use super::waves::fleet;
use super::world::{LOOK, RENAME, World};
use crate::cli::Exit;
use crate::domain::{Cleanup, Plan, ServiceRef, ValueSource};
use crate::sim::{Drill, Scenario};
use crate::tui::{App, Settings, StartScreen, Theme};

pub const FULL: Theme = Theme { colour: true, unicode: true };

pub struct Operator {
    app: App,
    size: (u16, u16),
    /// Every frame so far.
    seen: String,
}

impl Operator {
    pub async fn at(world: &World, theme: Theme) -> Self {
        Self::starting(world, theme, StartScreen::Home).await
    }

    async fn starting(world: &World, theme: Theme, start: StartScreen) -> Self {
        let host = world.host.clone();
        let settings = Settings {
            commands: host.commands.clone(),
            clock: host.clock.clone(),
            time_zone: TimeZone::UTC,
            theme,
            simulated: true,
        };
        let app = App::new(settings, start, async move { host.connect().await });
        let mut operator = Self { app, size: (80, 24), seen: String::new() };
        operator.wait(0.5).await;
        operator
    }

    /// At the review of a rename of the path that the first row is under.
    async fn reviewing(world: &World, new_path: &str) -> Self {
        let mut operator = Self::at(world, FULL).await;
        operator.keys(&format!("\n\np\n\x15{new_path}\n\n")).await;
        operator.until("Read the plan").await;
        operator
    }

    fn buffer(&mut self) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| self.app.draw(frame)).unwrap().buffer.clone()
    }

    pub fn frame(&mut self) -> String {
        let buffer = self.buffer();
        let row = |cells: &[ratatui::buffer::Cell]| {
            cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned()
        };
        let frame =
            Vec::from_iter(buffer.content.chunks(self.size.0.max(1).into()).map(row)).join("\n");
        self.seen += &frame;
        frame
    }

    async fn wait(&mut self, seconds: f64) {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        while timeout_at(deadline, self.app.wait_for_update()).await.is_ok() {}
    }

    pub async fn until(&mut self, words: &str) {
        for _ in 0..400 {
            if self.frame().contains(words) {
                return;
            }
            self.wait(0.5).await;
        }
        panic!("{words:?} never showed:\n{}", self.frame());
    }

    /// `\n` is Enter, `\x1b` is Esc and `\x15` is Ctrl-U.
    pub async fn keys(&mut self, keys: &str) {
        for key in keys.chars() {
            self.app.handle_event(Event::Key(match key {
                '\n' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                '\x15' => crossterm::event::KeyEvent::new(
                    KeyCode::Char('u'),
                    crossterm::event::KeyModifiers::CONTROL,
                ),
                letter => KeyCode::Char(letter).into(),
            }));
            self.wait(if key == '\n' { 0.5 } else { 0.01 }).await;
            self.frame();
        }
    }

    /// Also draws it at sizes from none to large, which must not panic.
    fn snapshot(&mut self, name: &str) {
        insta::assert_snapshot!(name, self.frame());
        let size = self.size;
        for other in [(0, 0), (1, 1), (71, 24), (72, 20), (119, 21), (300, 90)] {
            self.size = other;
            self.buffer();
        }
        self.size = size;
    }

    pub async fn quit(mut self) -> Exit {
        self.keys("q").await;
        self.wait(1.0).await;
        assert!(self.app.has_ended());
        Exit::for_rotation(&self.app.into_outcome().unwrap().rotation.unwrap())
    }
}

#[tokio::test(start_paused = true)]
async fn each_screen_of_a_rotation_and_its_rollback() {
    let world = World::of(&Scenario::demo());
    let before = world.snapshot();
    let mut operator = Operator::at(&world, FULL).await;
    operator.snapshot("01_clusters");
    operator.keys("/prd\n").await;
    operator.snapshot("02_services");
    operator.keys("\np\n\x15/prod//api\n").await;
    operator.snapshot("03_editor_refusing_a_name");
    operator.keys("\x15/prod/api\ngjjjt").await;
    operator.app.handle_event(Event::Paste(format!("{CANARY}-typed\r")));
    operator.snapshot("04_editor_taking_a_value");
    operator.keys("\n").await;
    operator.snapshot("05_editor");
    operator.keys("?").await;
    operator.snapshot("06_help");
    operator.keys("\x1b\n").await;
    operator.until("Read the plan").await;
    operator.keys("s\x1510s\n").await;
    operator.snapshot("07_review");
    operator.keys(&"j".repeat(17)).await;
    operator.snapshot("08_review_diff");
    operator.keys("\n\n\n").await;
    operator.snapshot("09_start");
    assert_eq!(world.tap.wiring().writes.len(), 0, "a held Enter must not start anything");

    operator.keys("y").await;
    operator.wait(2.0).await;
    operator.snapshot("10_creating");
    operator.until("Paused before step 2").await;
    operator.snapshot("11_before_register");
    operator.keys("\ny").await;
    operator.until("Paused before step 3").await;
    operator.keys("\n").await;
    operator.snapshot("12_confirm_update");
    operator.keys("y").await;
    operator.until("4 draining").await;
    operator.snapshot("13_watch");
    operator.size = (140, 40);
    operator.snapshot("14_watch_large");
    operator.size = (80, 24);
    operator.keys("\n").await;
    operator.snapshot("15_task_details");
    operator.keys("\x1bl").await;
    operator.snapshot("16_task_logs");
    operator.keys("\x1b").await;
    assert!(!operator.app.take_bell());
    operator.until("await deletion").await;
    assert!(operator.app.take_bell());
    operator.until("No reader was found").await;
    operator.snapshot("17_deletion");
    operator.keys("\ny").await;
    operator.keys("apx\n").await;
    operator.snapshot("18_deletion_with_a_wrong_name");
    assert!(world.value("/legacy/api/db_url").is_some());
    operator.keys("\x15api\n").await;
    operator.until("Summary").await;
    operator.snapshot("19_summary");
    assert_eq!(world.value("/prod/api/jwt_signing_key").unwrap(), format!("{CANARY}-typed"));
    operator.keys("\t\t\t").await;
    operator.snapshot("20_aws_calls");

    operator.keys("\x1b").await;
    operator.until("Start a new rotation").await;
    operator.keys("j").await;
    operator.snapshot("21_home");
    operator.keys("u").await;
    operator.until("Roll back everything?").await;
    operator.snapshot("22_confirm_rollback");
    operator.keys("y").await;
    operator.until("SSM asks for 30 s before").await;
    operator.snapshot("23_rolling_back");
    operator.until("Summary").await;
    operator.snapshot("24_rolled_back");

    let mut after = world.snapshot();
    assert_eq!((after.take_trash().len(), after), (2, before));
    assert!(!operator.seen.contains(CANARY) && !world.journals().contains(CANARY));
    assert_eq!(operator.quit().await, Exit::Done);
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_explained_and_the_operator_decides() {
    let world =
        World::of(&Drill::all().find(|drill| drill.name == "crash-loop").unwrap().scenario());
    let mut operator = Operator::reviewing(&world, "/prod/api").await;
    operator.keys("\na").await;
    operator.until("Failed in step 4").await;
    operator.wait(30.0).await;
    operator.snapshot("25_failure");
    assert_eq!(world.inputs("UpdateService").len(), 1, "the TUI must not roll back unasked");
    operator.keys("\t").await;
    operator.snapshot("26_failed_tasks");
    operator.keys("Ry").await;
    operator.until("Failed, and was rolled back").await;
    assert_eq!(operator.quit().await, Exit::RolledBack);
}

#[tokio::test(start_paused = true)]
async fn one_step_is_undone_in_mid_watch_and_done_again() {
    let world = World::small();
    let mut operator = Operator::reviewing(&world, "/new").await;
    operator.keys("\na").await;
    operator.until("Verdict").await;
    operator.keys("uy").await;
    operator.until("Paused before step 3").await;
    assert_eq!(world.snapshot().deployed, ["api:1"]);
    operator.keys("\ny").await;
    operator.until("Verdict").await;
    assert_eq!(operator.quit().await, Exit::Interrupted);

    let mut operator = Operator::at(&world, FULL).await;
    operator.snapshot("27_home_with_an_unfinished_rotation");
    operator.keys("\n\ny").await;
    operator.until("await deletion").await;
    assert_eq!(world.snapshot().deployed, ["api:2"]);
}

#[tokio::test(start_paused = true)]
async fn a_typed_value_that_never_reached_ssm_is_asked_for_again() {
    let world = planted(json!({}));
    world.deny_unseen("ssm:PutParameter");
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("\n\nt{{x}}\n").await;
    operator.until("SSM would refuse the new value of DB").await;
    operator.keys(&format!("\x15{CANARY}-first\n\n")).await;
    operator.keys("\ny").await;
    operator.until("Failed in step 1").await;
    let frames = std::mem::take(&mut operator.seen);
    operator.quit().await;

    world.allow_all();
    world.run("resume --yes").await.exits(5).says("a value has to be typed");
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("\n\ny").await;
    operator.until("New value for DB").await;
    operator.keys(&format!("q?{CANARY}\n")).await;
    operator.until("Paused before step 2").await;
    assert_eq!(world.value("/old/db-v2").unwrap(), format!("q?{CANARY}"));
    assert!(!(frames + &operator.seen + &world.journals()).contains(CANARY));
}

#[tokio::test(start_paused = true)]
async fn the_editor_selects_clears_and_undoes() {
    let world = World::small();
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("\n\n  r\x15/moved\n").await;
    let frame = operator.frame();
    assert!(
        frame.contains("/moved/db")
            && frame.contains("/moved/key")
            && !frame.contains("/moved/url"),
        "{frame}"
    );
    operator.keys("ax").await;
    assert!(!operator.frame().contains("/moved/"));
    operator.keys("ur\x15/moved/db\n").await;
    assert!(operator.frame().contains("is to get that name too"));
}

#[tokio::test(start_paused = true)]
async fn the_task_table_filters_sorts_and_scrolls_through_thousands() {
    let world = World::small_with(&json!({"timing": {"start": 600}}), &json!({"desired": 1100}));
    let mut operator = Operator::reviewing(&world, "/new").await;
    operator.keys("\na").await;
    operator.until("1 of 2200").await;
    operator.app.handle_event(Event::Key(KeyCode::End.into()));
    assert!(operator.frame().contains("2200 of 2200"));
    operator.keys("sss").await;
    let ids = Vec::from_iter(
        operator
            .frame()
            .lines()
            .filter(|row| row.contains(" old 1") || row.contains(" new 2"))
            .map(|row| row.chars().skip(4).take(8).collect::<String>()),
    );
    assert!(ids.len() > 3 && ids.is_sorted(), "{ids:?}");
    operator.keys("/old running").await;
    let frame = operator.frame();
    assert!(frame.contains(" of 1100 ") && !frame.contains("PROVISIONING"), "{frame}");
}

#[tokio::test(start_paused = true)]
async fn keys_and_frames_do_not_wait_for_aws() {
    let world = World::small();
    let mut operator = Operator::at(&world, FULL).await;
    world.tap.wiring().latency = Duration::from_secs(10);
    operator.keys("\n").await;
    assert!(operator.frame().contains("Listing services…"));
    operator.keys("\x1b?").await;
    assert!(operator.frame().contains("This help"));
}

#[tokio::test(start_paused = true)]
async fn without_colour_or_unicode_the_same_is_said() {
    let world = World::small_with(&json!({"timing": {"stop": 9}}), &json!({}));
    world.kill_at(RENAME, LOOK, 1).await;
    let plain =
        Theme::from_environment(|name| matches!(name, "NO_COLOR" | "LANG").then(|| "C".into()));
    let mut operator = Operator::at(&world, plain).await;
    operator.keys("\n\ny").await;
    operator.until("draining").await;
    operator.snapshot("28_ascii");
    assert!(operator.seen.is_ascii());
    assert!(
        operator
            .buffer()
            .content
            .iter()
            .all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_check_blocks_the_review_until_it_is_overridden() {
    let world =
        World::small_with(&json!({}), &json!({"behaviour": {"role": {"paths": ["/old/"]}}}));
    world.deny("scheduler:ListSchedules");
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("\n\np\n\x15/new\n\n").await;
    operator.until("cannot start").await;
    operator.keys("\ny").await;
    operator.snapshot("29_review_with_a_failed_check");
    assert_eq!(world.tap.wiring().writes.len(), 0);
    operator.keys("o1\ny").await;
    operator.until("Paused before step 2").await;
    assert!(world.journals().contains(r#""overrides":["role"]"#));
}

#[tokio::test(start_paused = true)]
async fn the_deletion_screen_shows_evidence_and_takes_each_decision() {
    let world = World::small_with(&json!({}), &json!({"secrets": {"ZED": "/old/zed"}}));
    world.run(RENAME).await.exits(0);
    world.put("/old/key", "newer");
    world.account(|it| {
        register(
            it,
            "job",
            json!({"name": "job", "secrets": [{"name": "X", "valueFrom": "/old/db"}]}),
        )
    });
    world.deny("scheduler:ListSchedules");
    let mut operator = Operator::at(&world, FULL).await;
    operator.snapshot("30_home_awaiting_a_deletion");
    operator.keys("\n").await;
    operator.until("held: changed").await;
    operator.keys("jj kk").await;
    operator.snapshot("31_deletion_with_holds");
    operator.keys("jcc\n").await;
    operator.snapshot("32_deletion_asks_about_a_gap");
    operator.keys("yy").await;
    operator.until("Delete 2 parameters?").await;
    operator.keys("api\n").await;
    operator.until("which is held").await;
    operator.until("held: 1 reader").await;
    assert_eq!(world.names()[4..], ["/old/db", "/old/url"]);
    assert_eq!(world.value("/new/key").unwrap(), "newer");
    operator.keys("a\ny").await;
    operator.until("Summary").await;
    assert_eq!(operator.quit().await, Exit::Done);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_asks_before_it_deletes_on_a_search_with_a_gap() {
    let world = World::small();
    world.run(RENAME).await.exits(0);
    world.deny("events:ListEventBuses");
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("u").await;
    operator.until("Roll back everything?").await;
    operator.keys("y").await;
    operator.until("not checked: rules").await;
    assert_eq!(world.names().len(), 6);
    operator.keys("y").await;
    operator.until("Summary").await;
    assert_eq!(world.names().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn inspect_and_audit_have_views() {
    let world = World::of(&Scenario::demo());
    world.put("/prod/shared/sentry_dsn", CANARY);
    let mut operator = Operator::at(&world, FULL).await;
    world.tap.wiring().latency = Duration::from_millis(200);
    operator.keys("a").await;
    operator.until("Auditing… █").await;
    operator.until("needing action").await;
    operator.snapshot("33_audit");
    operator.keys("\x1b\n").await;
    operator.until("checkout").await;
    operator.keys("jji").await;
    operator.until("Secrets of prod/web").await;
    operator.keys("jj").await;
    operator.snapshot("34_inspect");
    assert!(!operator.seen.contains(CANARY) && world.tap.wiring().writes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn orphans_are_swept_and_the_trash_purged_by_keys() {
    let world = orphaned().await;
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("a").await;
    operator.until("3 needing action").await;
    operator.keys("S").await;
    operator.until("Delete 3 orphans").await;
    operator.keys("\n").await;
    operator.until("No reader was found").await;
    operator.snapshot("35_sweep");
    operator.keys("\norphans\n").await;
    operator.until("Summary").await;
    operator.keys("Pwrong\n").await;
    operator.snapshot("36_purge");
    assert_eq!(world.snapshot().take_trash().len(), 3);
    operator.keys(&format!("\x15{}\n", world.id().await)).await;
    operator.until("Purged").await;
    assert_eq!(world.names(), ["/old/db", "/old/key", "/old/url"]);
}

#[tokio::test(start_paused = true)]
async fn one_key_adds_the_readers_and_the_overview_drills_down() {
    let world = fleet(5, Some(4));
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("\n\ng\n").await;
    operator.until("Press a to move").await;
    operator.keys("a").await;
    operator.until("wave 2").await;
    operator.keys("s\x152s\n").await;
    operator.snapshot("37_review_with_waves");
    operator.keys("\na").await;
    operator.until("Wave 2 is rolling").await;
    operator.keys("j").await;
    operator.until("0 of 1 healthy").await;
    operator.snapshot("38_services");
    operator.app.handle_event(Event::Key(KeyCode::Enter.into()));
    assert!(operator.frame().contains("┌ Tasks"));
    operator.until("Failed in step 4").await;
    operator.keys("\t").await;
    operator.snapshot("39_services_after_a_failure");
    operator.keys("Ry").await;
    operator.until("Failed, and was rolled back").await;
    assert_eq!(operator.quit().await, Exit::RolledBack);
}

#[tokio::test(start_paused = true)]
async fn the_editor_makes_every_kind_of_change_and_its_plan_can_be_saved_and_run() {
    let world = World::small_with(&json!({}), &json!({"environment": {"PLAIN": CANARY}}));
    let path = world.file("other", "").replace("other", "saved.toml");
    let mut operator = Operator::at(&world, FULL).await;
    operator.keys("\n\ndjKother\nje\x15/old/key\n+PLAIN\n\n+TOKEN\n\n").await;
    operator.snapshot("40_editor_with_every_kind");
    operator.keys("\n").await;
    operator.until("Read the plan").await;
    operator.keys(&format!("w\x15{path}\n")).await;
    insta::assert_snapshot!("saved_plan", world.lines_of("saved.toml").join("\n"));
    world.run(&format!("run {path} --soak 0 --yes")).await.exits(0);
    assert!(world.value("/old/plain").unwrap() == CANARY && !operator.seen.contains(CANARY));
}

#[tokio::test(start_paused = true)]
async fn a_colleague_follows_read_only_and_then_takes_over_after_approving_the_commands() {
    let (ann, bob) = super::team::team();
    let looking = async {
        tokio::time::sleep(Duration::from_secs(8)).await;
        let mut operator = Operator::at(&bob, FULL).await;
        operator.until("Enter follows it").await;
        operator.keys("\n").await;
        operator.until("Watching prod/api").await;
        operator.snapshot("41_following");
        operator.until("Enter takes it over").await;
        operator
    };
    let line = RENAME.replace("1s", "20s --note OPS-7");
    let (ran, mut operator) = tokio::join!(ann.run(&line), looking);
    ran.exits(0);
    assert_eq!(bob.aws_writes(), [""; 0]);
    ann.run("resume --yes --check true").await.exits(0);
    operator.keys("\n").await;
    operator.until("Step 5").await;
    operator.keys("Ry").await;
    operator.until("not approved").await;
    // No snapshot: it names the folder that the tests run in.
    for words in ["Run these commands as you?", "check: true", "G go ahead"] {
        operator.until(words).await;
    }
    operator.keys("G").await;
    operator.until("Rolled back").await;
}

#[tokio::test(start_paused = true)]
async fn a_screen_that_is_left_open_shows_as_paused_and_lets_go() {
    let (ann, bob) = super::team::team();
    ann.kill_at(RENAME, LOOK, 1).await;
    let mut operator = Operator::at(&bob, FULL).await;
    operator.keys("\n").await;
    let status = ann.status().await;
    assert_eq!((&status["state"], &status["held_by"]), (&json!("paused"), &json!("bob@laptop")));
    operator.wait(601.0).await;
    operator.until("released its lock").await;
    ann.run("resume --yes").await.exits(0);
}

#[tokio::test(start_paused = true)]
async fn a_deployment_that_waits_is_continued_with_a_key() {
    let world = super::code_deploy::waiting();
    let mut operator = Operator::reviewing(&world, "/new/").await;
    operator.keys("\na").await;
    operator.until("C continue").await;
    operator.snapshot("42_ready_to_reroute");
    operator.keys("Cy").await;
    operator.until("keeps both sets").await;
    operator.until("C continue").await;
    operator.keys("C").await;
    operator.snapshot("43_ending_the_old_set");
    operator.keys("y").await;
    operator.until("Step 5").await;
    assert_eq!(world.inputs("ContinueDeployment").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_key_hint_is_hidden_while_a_dialog_or_the_help_has_the_keys() {
    let world = fleet(2, None);
    let mut operator = Operator::at(&world, FULL).await;
    for (keys, hint, dialog_keys) in
        [("\n\ng", "Enter shows", "p?"), ("\n", "Press a to move", "\nsw?")]
    {
        operator.keys(keys).await;
        operator.until(hint).await;
        for key in dialog_keys.chars() {
            operator.keys(&key.to_string()).await;
            assert!(!operator.frame().contains(hint), "{}", operator.frame());
            operator.keys("\x1b").await;
            assert!(operator.frame().contains(hint), "{}", operator.frame());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_review_promises_an_undo_only_if_old_values_go_to_the_trash() {
    let world = World::small();
    let service = ServiceRef { cluster: "prod".into(), name: "api".into() };
    let mut usual = Plan { services: vec![service], ..Plan::default() };
    usual.entry("DB").value = Some(ValueSource::Generate(Default::default()));
    let emergency = Plan { emergency: true, ..usual.clone() };
    let no_trash = Plan { cleanup: Cleanup { trash: None, ..Cleanup::default() }, ..usual.clone() };
    for (plan, is_promised) in [(usual, true), (emergency, false), (no_trash, false)] {
        let context = world.host.connect().await.unwrap();
        let proposal = context.propose(plan, Default::default()).await.unwrap();
        let mut operator =
            Operator::starting(&world, FULL, StartScreen::Review(proposal.into())).await;
        operator.until("Read the plan").await;
        assert_eq!(operator.frame().contains("Every step can be undone"), is_promised);
    }
}
