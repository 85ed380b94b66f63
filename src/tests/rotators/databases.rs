//! Tests what a database rotator does before it has a connection. The clock is real, because the
//! sockets are.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{DATABASE_ROTATOR, write_plan};
use crate::input::plan::Config;
use crate::tests::secrecy::SECRET_MARKER;
use crate::tests::world::World;

/// Returns an account whose service logs in as `orders_a`, and whose `/admin` has `admin`.
fn world_with_admin(admin: &str) -> World {
    let world = World::small_with(&json!({"read_lag": 0}), &json!({}));
    world.put("/old/key", "orders_a");
    world.put("/admin", admin);
    world
}

fn admin_json() -> String {
    json!({"username": "admin", "password": SECRET_MARKER}).to_string()
}

#[tokio::test]
async fn an_unreachable_database_gets_advice_about_tunnels() {
    for engine in ["postgres", "mysql"] {
        let world = world_with_admin(&admin_json());
        let plan = write_plan(&world, &DATABASE_ROTATOR.replace("postgres", engine));
        let output = world.run(&format!("run {plan} --yes")).await;
        output.exits(3).says("at 127.0.0.1:1").says("tunnel");
        assert_eq!(world.aws_writes(), [""; 0]);
    }
}

#[tokio::test]
async fn a_server_without_tls_is_not_told_who_is_logging_in() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = format!("port = {}", listener.local_addr().unwrap().port());
    let server = tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        // PostgreSQL's answer to a request for TLS, if it has none.
        stream.write_all(b"N").await.unwrap();
        let mut received = Vec::new();
        stream.read_to_end(&mut received).await.unwrap();
        received
    });
    let world = world_with_admin(&admin_json());
    let plan = write_plan(&world, &DATABASE_ROTATOR.replace("port = 1", &port));
    world.run(&format!("plan {plan}")).await.exits(3).says("verified TLS").says("tls = \"off\"");
    let tls_request_length = 8;
    assert_eq!(server.await.unwrap().len(), tls_request_length);
}

#[tokio::test]
async fn an_administrator_that_is_not_json_is_refused_and_not_shown() {
    for admin in [SECRET_MARKER.into(), json!({"password": SECRET_MARKER}).to_string()] {
        let world = world_with_admin(&admin);
        let output = world.run(&format!("plan {}", write_plan(&world, DATABASE_ROTATOR))).await;
        assert!(!output.combined().contains(SECRET_MARKER));
        output.exits(3).says("with the key username");
    }
}

#[tokio::test]
async fn a_saved_plan_keeps_every_setting() {
    let world = world_with_admin(&admin_json());
    let rotator = format!("{DATABASE_ROTATOR}ca_file = 'ca.pem'\ntls_server_name = 'db.test'");
    let (plan, saved) = (write_plan(&world, &rotator), world.files_folder() + "/saved.toml");
    world.run(&format!("plan {plan} --save {saved}")).await.exits(3);
    let load = |path: &str| Config::default().load_plan(Some(path.as_ref()), None).unwrap().plan;
    assert_eq!(load(&saved).rotators, load(&plan).rotators);
    assert_eq!(load(&saved).rotator_variables("orders").len(), 2);
}
