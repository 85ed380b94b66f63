//! `report --since`, which lists each secret that has changed.

use std::time::Duration;

use super::world::World;

const FINISH: &str = "--soak 0 --yes --delete-old";

#[tokio::test(start_paused = true)]
async fn each_changed_secret_has_a_row_in_every_format() {
    let world = World::small();
    world.run(&format!("rotate /old/url --new-name /new/url {FINISH}")).await.exits(0);
    world.skip(Duration::from_hours(24 * 10)).await;
    world.run(&format!("rotate /old/db --value generate --note OPS-1 {FINISH}")).await.exits(0);
    world.run("rotate /old/key --new-name /new/key --soak 0 --yes --note 'a | b'").await.exits(0);
    world.run("rollback --yes").await.exits(0);
    world.run(&format!("rotate /new/url --value generate --emergency {FINISH}")).await.exits(0);
    world.run("rotate /old/key --value generate --yes --until create").await.exits(0);

    let mut transcript = String::new();
    for flags in ["", "--csv", "--json"] {
        transcript += &world.run(&format!("report --since 5d {flags}")).await.exits(0).stdout;
    }
    insta::assert_snapshot!(transcript);
    assert!(!transcript.contains("/old/url"));
    world.run("report --since 11d").await.exits(0).says("/old/url");
    world.run("report --since yesterday").await.exits(2).says("--since is not a date");
}

#[tokio::test(start_paused = true)]
async fn no_csv_cell_starts_like_a_formula() {
    for note in ["=1+1", "+1", "-1", "@SUM(A1)", "a,\"b\"\n=2"] {
        let world = World::small();
        let words = "rotate /old/db --value generate --yes --until create".split(' ');
        let args = words.map(String::from).chain([format!("--note={note}")]).collect();
        world.run_args(args, Default::default()).await.exits(0);

        let text = world.run("report --since 1d --csv").await.exits(0).stdout;
        let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).into_records().collect();
        let [Ok(row)] = &rows[..] else { panic!("{text}") };
        assert!(row.iter().any(|cell| cell.contains(&note[..2])), "{text}");
        assert!(!row.iter().any(|cell| cell.starts_with(['=', '+', '-', '@'])), "{text}");
    }
}
