//! Rotates a login twice and rolls back after step 5, over TLS, while a client keeps logging in.

use super::deployment::{Deployment, Format};
use super::server::Server;

/// Runs the first rotation. With two users, an open session of the old one must block step 5.
fn rotate_despite_a_session(deployment: &Deployment, flags: &str) {
    let old = deployment.current_login();
    let run = format!("run plan.toml --yes --delete-old {flags}");
    if deployment.users.len() == 1 {
        deployment.run(0, &run);
        return;
    }
    let mut session = deployment.server.open_session(deployment.database, &old);
    let blocked = deployment.run(3, &run);
    assert_eq!(blocked["state"], "awaiting-deletion");
    assert_eq!(blocked["deleted"].as_array().unwrap().len(), 0);
    let expected = match deployment.server {
        Server::Postgres => "1 session from 127.0.0.1, application forgotten-job",
        Server::MySql => "1 session from localhost, application mysql",
    };
    assert_eq!(blocked["problem"]["cause"], expected);
    assert!(deployment.accepts(&old));

    drop(session.stdin.take());
    session.wait().unwrap();
    deployment.run(0, "resume --yes --delete-old");
}

fn rotate_twice_and_roll_back(deployment: &Deployment, flags: &str) {
    deployment.create_second_user();
    let valid_passwords = || deployment.server.valid_password_count(deployment.database);
    let login_count = deployment.with_client(|| {
        let first = deployment.current_login();
        rotate_despite_a_session(deployment, flags);
        let second = deployment.current_login();
        assert_eq!(Some(&second.user), deployment.users.last());
        assert!(!deployment.accepts(&first), "the old password should be revoked");

        let done =
            deployment.run(0, &format!("run plan.toml --yes --delete-old --rotate-again {flags}"));
        let third = deployment.current_login();
        assert_eq!(third.user, deployment.users[0]);
        assert!(!deployment.accepts(&second) && !deployment.accepts(&first));
        assert_eq!(valid_passwords(), 1);

        deployment.run(0, &format!("rollback --yes {}", done["id"].as_str().unwrap()));
        assert_eq!(deployment.current_login(), second);
        assert!(deployment.accepts(&second));
        assert!(!deployment.accepts(&third), "the rollback should disable the new password");
        assert_eq!(valid_passwords(), 1);
    });
    assert_eq!(login_count, 3);
}

#[test]
fn postgres_with_separate_variables() {
    let deployment = Deployment::create(Server::Postgres, "separate", 2, Format::Variables);
    rotate_twice_and_roll_back(&deployment, "");
}

#[test]
fn postgres_with_json_keys_in_place() {
    let deployment = Deployment::create(Server::Postgres, "in_place", 2, Format::JsonKeys);
    rotate_twice_and_roll_back(&deployment, "--in-place");
}

#[test]
fn mysql_with_two_users_and_a_url() {
    let deployment = Deployment::create(Server::MySql, "my_url", 2, Format::Url);
    rotate_twice_and_roll_back(&deployment, "");
}

#[test]
fn mysql_with_dual_passwords_and_a_json_secret() {
    let deployment = Deployment::create(Server::MySql, "my_dual", 1, Format::Json);
    rotate_twice_and_roll_back(&deployment, "");
}
