//! Tests reading and saving the `[rotators.NAME]` tables of a plan file.

use std::fs;

use super::{DATABASE_ROTATOR, KEY_ROTATOR, world_with_key, write_plan};
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::world::World;

#[tokio::test(start_paused = true)]
async fn a_mistake_is_reported_with_its_line_and_never_shows_a_password() {
    let url = format!("host = 'postgres://admin:{SECRET_MARKER}@db/orders'");
    let password_as_admin = format!("admin = '{SECRET_MARKER}'");
    let mut transcript = String::new();
    for (line, replacement) in [
        ("type = 'postgres'", ""),
        ("type = 'postgres'", "type = 'oracle'"),
        ("host = '127.0.0.1'", &url),
        ("host = '127.0.0.1'", "hots = '127.0.0.1'"),
        ("port = 1", "port = 70000"),
        ("port = 1", "tls = 'off'\nca_file = 'ca.pem'"),
        ("admin = '/admin'", &password_as_admin),
        ("'orders_a', 'orders_b'", "'orders_a'"),
        ("'orders_a', 'orders_b'", "'orders_a', 'orders_a'"),
        ("username = 'KEY'", ""),
        ("username = 'KEY'", "username = 'DB'"),
        ("[rotators.orders]", "[secrets]\nDB = 'generate'\n[rotators.orders]"),
    ] {
        let world = World::small();
        let plan = write_plan(&world, &DATABASE_ROTATOR.replace(line, replacement));
        let output = world.run(&format!("plan {plan}")).await.exits(2);
        transcript += &output.stderr.replace(&world.files_folder(), ".");
        transcript += "\n";
    }
    assert!(!transcript.contains(SECRET_MARKER));
    insta::assert_snapshot!(transcript);
}

#[tokio::test(start_paused = true)]
async fn two_rotators_cannot_change_the_same_keys() {
    let world = world_with_key();
    let second = KEY_ROTATOR.replace("uploads", "again").replace("KEY_ID", "DB");
    let plan = write_plan(&world, &(second.replace("SECRET_KEY", "URL") + KEY_ROTATOR));
    world.run(&format!("plan {plan}")).await.exits(2).says("change the same credential");
}

#[tokio::test(start_paused = true)]
async fn a_saved_plan_has_the_same_rotator() {
    let world = world_with_key();
    let plan = write_plan(&world, &format!("{KEY_ROTATOR}unused_for = '2h'"));
    let saved = world.files_folder() + "/saved.toml";
    let first = world.run(&format!("plan {plan} --json --save {saved}")).await.exits(0).json();
    let second = world.run(&format!("plan {saved} --json")).await.exits(0).json();
    assert_eq!(first["rotators"][0]["variables"].as_array().unwrap().len(), 2);
    for field in ["rotators", "changes"] {
        assert_eq!(first[field], second[field]);
    }
    assert!(fs::read_to_string(saved).unwrap().contains("unused_for = \"2h\""));
}
