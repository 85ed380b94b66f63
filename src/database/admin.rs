//! Gets the user name and the password of a database's administrator.

use std::collections::BTreeMap;
use std::slice;

use crate::aws::Aws;
use crate::domain::{AdminSource, Credential, ErrorKind, Problem, SecretValue};
use crate::input::{read_file, read_in_background};

/// The two things that the operator is asked for if `admin` is `prompt`. Each is also the key of
/// its answer among the entered values.
pub struct AdminPrompts {
    pub username: String,
    pub password: String,
}

impl AdminPrompts {
    /// Returns the prompts of the rotator called `rotator`.
    pub fn of(rotator: &str) -> Self {
        Self {
            username: format!("Administrator's user name for {rotator}"),
            password: format!("Administrator's password for {rotator}"),
        }
    }

    /// Removes the answers from `entered`, so that they are asked for again.
    pub fn forget(&self, entered: &mut BTreeMap<String, SecretValue>) {
        entered.remove(&self.username);
        entered.remove(&self.password);
    }
}

/// Returns the administrator's credential for the rotator called `rotator`. Returns `None` if it
/// has to be typed, and is not among the `entered` values.
pub async fn read_admin(
    rotator: &str,
    source: &AdminSource,
    aws: &Aws,
    entered: &BTreeMap<String, SecretValue>,
) -> Result<Option<Credential>, Problem> {
    let unavailable = |cause: String| {
        ErrorKind::Unavailable
            .problem(format!("cannot get the administrator's login for rotator {rotator}"))
            .because(cause)
            .next(r#"It must be JSON such as {"username": "...", "password": "..."}."#)
    };
    let json = match source {
        AdminSource::Prompt => {
            let prompts = AdminPrompts::of(rotator);
            let typed = entered.get(&prompts.username).zip(entered.get(&prompts.password));
            return Ok(typed.map(|(user, password)| credential(aws, user, password)));
        }
        AdminSource::Env(name) => std::env::var(name).map(SecretValue::new).map_err(|_| {
            unavailable(format!("the environment variable {name} is not set, or is not UTF-8"))
        })?,
        AdminSource::File(path) => match read_in_background(path, read_file).await {
            Ok(text) => SecretValue::new(text.as_str()),
            Err(error) => return Err(unavailable(Problem::from(error).summary_and_cause())),
        },
        AdminSource::Secret(name) => {
            let stored = aws.secrets.read(slice::from_ref(name)).await?.remove(name);
            stored.ok_or_else(|| unavailable(format!("{name} does not exist")))?.value
        }
    };
    let get = |key| {
        let value = json.json_value(key).filter(|value| value.length() > 0);
        value
            .ok_or_else(|| unavailable(format!("{source} is not a JSON object with the key {key}")))
    };
    Ok(Some(credential(aws, &get("username")?, &get("password")?)))
}

fn credential(aws: &Aws, user: &SecretValue, password: &SecretValue) -> Credential {
    aws.mask.add_value(password.expose());
    Credential { id: user.expose().into(), secret: password.clone() }
}
