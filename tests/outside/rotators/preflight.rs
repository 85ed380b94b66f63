//! Checks that the preflight finds what would go wrong in a database, and that the guards find it
//! when it happens later.

use serde_json::{Value, json};

use super::deployment::{Deployment, Format};
use super::server::Server;

#[track_caller]
fn assert_fails_with(deployment: &Deployment, detail: &str, fix: &str) {
    let check = deployment.failed_check();
    let says = |field: &str, words| check[field].as_str().unwrap().contains(words);
    assert!(says("detail", detail) && says("fix", fix), "{check}");
}

/// Asserts how the preflight fails with other settings for the rotator.
#[track_caller]
fn assert_settings_fail(deployment: &Deployment, overrides: Value, detail: &str, fix: &str) {
    deployment.write_plan(overrides);
    assert_fails_with(deployment, detail, fix);
    deployment.write_plan(json!({}));
}

/// Asserts how the preflight fails after the statement `change`, and runs `undo`.
#[track_caller]
fn assert_change_fails(deployment: &Deployment, [change, undo]: [&str; 2], detail: &str) {
    run_sql(deployment, change);
    assert_fails_with(deployment, detail, "");
    run_sql(deployment, undo);
}

/// Runs `sql`, in which `LIVE`, `IDLE` and `ADMINISTRATOR` stand for the users.
fn run_sql(deployment: &Deployment, sql: &str) {
    let Deployment { server, database, users, .. } = deployment;
    let sql = sql.replace("ADMINISTRATOR", &format!("{database}_admin"));
    let sql =
        sql.replace("LIVE", &server.quote(&users[0])).replace("IDLE", &server.quote(&users[1]));
    server.run(database, &sql);
}

fn check_connection_problems(deployment: &Deployment) {
    let wrong_admin = json!({"username": "nobody", "password": "wrong"}).to_string();
    std::fs::write(deployment.simulator.home().join("admin.json"), wrong_admin).unwrap();
    let own_user =
        json!({"users": [deployment.users[0], format!("{}_admin", deployment.database)]});
    for (overrides, detail, fix) in [
        (json!({"port": 1}), "cannot reach", "tunnel"),
        (json!({"ca_file": null}), "verified TLS", "`ca_file`"),
        (json!({"ca_file": "plan.toml"}), "no valid PEM certificate", "`ca_file`"),
        (json!({"tls_server_name": null}), "not valid for name", "`tls_server_name`"),
        (json!({"admin": "file:admin.json"}), "refused the administrator's login", "`admin`"),
        (json!({"users": ["one", "two"]}), "user is not one or two", "`users`"),
        (own_user, "the administrator is one of the users", "another administrator"),
    ] {
        assert_settings_fail(deployment, overrides, detail, fix);
    }
}

/// Checks the guards against someone else's changes between the steps. `enable` and `disable` are
/// statements about `WHO`.
fn check_guards(deployment: &Deployment, enable: &str, disable: &str) {
    let set = |statement: &str, user| run_sql(deployment, &statement.replace("WHO", user));
    let summary = |status: Value| status.to_string();
    deployment.run(0, "run plan.toml --yes --until create");

    set(disable, "IDLE");
    assert!(summary(deployment.run(5, "resume --yes")).contains("no valid new login"));
    set(enable, "IDLE");
    deployment.run(0, "resume --yes");

    set(disable, "LIVE");
    assert!(summary(deployment.run(3, "rollback --yes")).contains("which is refused"));
    set(enable, "LIVE");
    let id = deployment.run(0, "rollback --yes")["id"].as_str().unwrap().to_owned();

    set(enable, "IDLE");
    let refused = deployment.run(5, &format!("resume {id} --yes --forward"));
    assert!(summary(refused).contains("this rotation did not do that"));
}

#[test]
fn postgres() {
    let deployment = Deployment::create(Server::Postgres, "checked", 2, Format::Url);
    deployment.create_second_user();
    check_connection_problems(&deployment);
    for (statements, detail) in [
        (["ALTER ROLE IDLE LOGIN", "ALTER ROLE IDLE NOLOGIN"], "can log in"),
        (
            ["ALTER ROLE LIVE NOLOGIN", "ALTER ROLE LIVE LOGIN"],
            "refuses the services' current login",
        ),
        (
            ["ALTER ROLE ADMINISTRATOR NOCREATEROLE", "ALTER ROLE ADMINISTRATOR CREATEROLE"],
            "may not alter",
        ),
        (["REVOKE LIVE FROM IDLE", "GRANT LIVE TO IDLE"], "has: CREATE on schema app"),
        (
            ["GRANT DELETE ON app.orders TO IDLE", "REVOKE ALL ON app.orders FROM IDLE"],
            "DELETE on table app.orders",
        ),
        (
            ["ALTER ROLE LIVE SET app.key = 'hidden'", "ALTER ROLE LIVE RESET app.key"],
            "has: the setting app.key",
        ),
    ] {
        assert_change_fails(&deployment, statements, detail);
    }
    check_guards(&deployment, "ALTER ROLE WHO LOGIN", "ALTER ROLE WHO NOLOGIN");
}

#[test]
fn mysql() {
    let deployment = Deployment::create(Server::MySql, "checked", 2, Format::Url);
    deployment.create_second_user();
    check_connection_problems(&deployment);
    for (statements, detail) in [
        (["ALTER USER IDLE ACCOUNT UNLOCK", "ALTER USER IDLE ACCOUNT LOCK"], "can log in"),
        (
            ["REVOKE PROCESS ON *.* FROM ADMINISTRATOR", "GRANT PROCESS ON *.* TO ADMINISTRATOR"],
            "lacks the privilege PROCESS",
        ),
        (
            ["GRANT DELETE ON orders TO LIVE", "REVOKE DELETE ON orders FROM LIVE"],
            "GRANT DELETE ON",
        ),
        (["ALTER USER LIVE ACCOUNT LOCK", "ALTER USER LIVE ACCOUNT UNLOCK"], "only some accounts"),
        (["ALTER USER LIVE REQUIRE SSL", "ALTER USER LIVE REQUIRE NONE"], "REQUIRE SSL"),
        (
            ["ALTER USER LIVE PASSWORD HISTORY 3", "ALTER USER LIVE PASSWORD HISTORY 0"],
            "may not reuse a password",
        ),
    ] {
        assert_change_fails(&deployment, statements, detail);
    }
    check_guards(&deployment, "ALTER USER WHO ACCOUNT UNLOCK", "ALTER USER WHO ACCOUNT LOCK");
}
