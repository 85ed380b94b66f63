//! Someone else changes a password or a secret during a rotation. No login that is in use may be
//! lost, and no old password may be reported as revoked while it works.

use serde_json::{Value, json};

use super::deployment::{Deployment, Format};
use super::server::{Login, Server};

const OLD_SECRET: &str = "/prod/orders/db_password";
const NEW_SECRET: &str = "/prod/orders/db_password-v2";

fn read(deployment: &Deployment, name: &str) -> String {
    let input = json!({"Name": name, "WithDecryption": true});
    deployment.simulator.call("GetParameter", &input)["Parameter"]["Value"].as_str().unwrap().into()
}

fn write(deployment: &Deployment, name: &str, value: &str) {
    deployment
        .simulator
        .call("PutParameter", &json!({"Name": name, "Value": value, "Overwrite": true}));
}

#[track_caller]
fn assert_says(status: &Value, words: &str) {
    assert!(status["problem"].to_string().contains(words), "{status}");
}

/// Runs step 1 for a user with two passwords, and returns the old and the new login.
fn add_second_password(deployment: &Deployment) -> [Login; 2] {
    let old = deployment.current_login();
    deployment.run(0, "run plan.toml --yes --until create");
    [old.clone(), Login { password: read(deployment, NEW_SECRET), ..old }]
}

/// Gives the accounts of the only user a new primary password, as a DBA would.
fn reset_password(deployment: &Deployment) -> Login {
    let login = Login { user: deployment.users[0].clone(), password: "Set-by-a-DBA".into() };
    let user = deployment.server.quote(&login.user);
    let sql = format!("ALTER USER {user} IDENTIFIED BY '{}';", login.password);
    deployment.server.run(deployment.database, &sql);
    login
}

#[test]
fn a_rollback_does_not_take_the_password_from_an_edited_secret() {
    let deployment = Deployment::create(Server::MySql, "edited", 1, Format::Variables);
    let [old, new] = add_second_password(&deployment);
    for (value, words) in [("a typo", "does not work"), (&new.password, "copied it")] {
        write(&deployment, OLD_SECRET, value);
        assert_says(&deployment.run(6, "rollback --yes --allow-outdated-values"), words);
        assert!(deployment.accepts(&old));
    }
    write(&deployment, OLD_SECRET, &old.password);
    deployment.run(0, "rollback --yes");
    assert!(deployment.accepts(&old) && !deployment.accepts(&new));
}

#[test]
fn a_rollback_leaves_a_password_that_someone_else_has_set() {
    let deployment = Deployment::create(Server::MySql, "reset", 1, Format::Variables);
    let [old, _] = add_second_password(&deployment);
    let theirs = reset_password(&deployment);
    deployment.run(0, "rollback --yes");
    assert!(deployment.accepts(&old) && deployment.accepts(&theirs));
}

#[test]
fn the_old_password_in_a_new_url_is_not_taken_for_the_new_one() {
    let deployment = Deployment::create(Server::MySql, "reverted", 1, Format::Url);
    deployment.run(0, "run plan.toml --yes");
    let reverted = read(&deployment, "/prod/orders/db_url") + "&edited=1";
    write(&deployment, "/prod/orders/db_url-v2", &reverted);
    let input = json!({"cluster": "prod", "service": "orders", "forceNewDeployment": true});
    deployment.simulator.call("UpdateService", &input);
    assert_says(&deployment.run(3, "resume --yes --delete-old"), "same credential as the old");
}

#[test]
fn a_rollback_does_not_disable_the_only_user_that_works() {
    let deployment = Deployment::create(Server::Postgres, "last_user", 2, Format::Url);
    deployment.create_second_user();
    deployment.run(0, "run plan.toml --yes --until create");
    let old = deployment.server.quote(&deployment.users[0]);
    deployment.server.run(deployment.database, &format!("ALTER ROLE {old} NOLOGIN"));
    assert_says(&deployment.run(6, "rollback --yes"), "the new one stays valid");
    assert_eq!(deployment.server.valid_password_count(deployment.database), 1);
}

#[test]
fn a_user_that_an_earlier_rotation_left_enabled_is_explained() {
    let deployment = Deployment::create(Server::Postgres, "retained", 2, Format::Url);
    deployment.create_second_user();
    let old = deployment.current_login();
    let id = deployment.run(0, "run plan.toml --yes --retain-old")["id"].take();
    let id = id.as_str().unwrap();

    let refusal = deployment.run(3, "run plan.toml --yes --rotate-again").to_string();
    let flags = "--forward --no-retain --delete-old";
    assert!(refusal.contains(id) && refusal.contains(flags), "{refusal}");
    assert!(!refusal.contains("NOLOGIN"), "{refusal}");
    deployment.run(0, &format!("resume {id} {flags} --yes"));
    assert!(!deployment.accepts(&old));
}
