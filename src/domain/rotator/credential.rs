//! A credential, and the forms in which variables receive it.

use rand::CryptoRng;
use serde::{Deserialize, Serialize};

use super::url::ConnectionUrl;
use crate::domain::{ErrorKind, Generator, Problem, SecretValue};

/// A user name and its password, or an access key.
#[derive(Clone, Debug, PartialEq)]
pub struct Credential {
    /// The user name or the access key's ID. One that was read from a secret may be shown only once
    /// it is known to be a user or a key, because a plan may have confused two variables.
    pub id: String,
    /// The password or the secret access key.
    pub secret: SecretValue,
}

/// What a variable receives from a rotator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CredentialFormat {
    /// The user name or the access key's ID.
    Id,
    /// The password or the secret access key.
    Secret,
    /// Its old connection URL, with the new user and password.
    Url,
    /// Its old JSON object, with new values for these keys.
    Json { id_key: Option<String>, secret_key: String },
}

/// The parts of a credential that one value contains.
pub(super) struct CredentialParts {
    pub id: Option<String>,
    pub secret: Option<SecretValue>,
}

impl CredentialFormat {
    /// Returns whether a value in this format contains the user name or the key's ID.
    pub fn has_id(&self) -> bool {
        match self {
            Self::Id | Self::Url => true,
            Self::Secret => false,
            Self::Json { id_key, .. } => id_key.is_some(),
        }
    }

    /// Returns whether a value in this format contains the password or the secret access key.
    pub fn has_secret(&self) -> bool {
        *self != Self::Id
    }

    /// Reads the value of the variable `label`.
    pub(super) fn read(
        &self,
        label: &str,
        value: &SecretValue,
    ) -> Result<CredentialParts, CredentialError> {
        Ok(match self {
            Self::Id => CredentialParts { id: Some(value.expose().into()), secret: None },
            Self::Secret => CredentialParts { id: None, secret: Some(value.clone()) },
            Self::Url => {
                let url = ConnectionUrl::parse(value.expose()).and_then(|url| url.credential());
                let credential = url.ok_or_else(|| CredentialError::NotAUrl(label.into()))?;
                CredentialParts { id: Some(credential.id), secret: Some(credential.secret) }
            }
            Self::Json { id_key, secret_key } => {
                let get = |key| value.json_value(key).ok_or_else(|| missing_key(label, key));
                let id = id_key.as_deref().map(get).transpose()?.map(|id| id.expose().into());
                CredentialParts { id, secret: Some(get(secret_key)?) }
            }
        })
    }

    /// Returns the new value of the variable `label`, whose value so far is `old`.
    pub fn write(
        &self,
        label: &str,
        old: &SecretValue,
        credential: &Credential,
    ) -> Result<SecretValue, CredentialError> {
        let id = SecretValue::new(credential.id.as_str());
        match self {
            Self::Id => Ok(id),
            Self::Secret => Ok(credential.secret.clone()),
            Self::Url => ConnectionUrl::parse(old.expose())
                .map(|url| url.with_credential(credential))
                .ok_or_else(|| CredentialError::NotAUrl(label.into())),
            Self::Json { id_key, secret_key } => {
                let set = |json: &SecretValue, key, value| {
                    json.with_json_value(key, value).ok_or_else(|| missing_key(label, key))
                };
                let json = set(old, secret_key, &credential.secret)?;
                id_key.as_deref().map_or(Ok(json.clone()), |key| set(&json, key, &id))
            }
        }
    }
}

fn missing_key(label: &str, key: &str) -> CredentialError {
    CredentialError::MissingJsonKey { label: label.into(), key: key.into() }
}

/// Generates a password that needs no escaping in a URL or a shell. It has every class of character
/// that MySQL's `validate_password` component can require.
pub fn generate_password(rng: &mut (impl CryptoRng + ?Sized)) -> SecretValue {
    let generator = Generator { length: 32, alphabet: "base64url".into() };
    let classes: [fn(char) -> bool; 4] = [
        |c| c.is_ascii_lowercase(),
        |c| c.is_ascii_uppercase(),
        |c| c.is_ascii_digit(),
        |c| c.is_ascii_punctuation(),
    ];
    loop {
        let password = generator.generate(rng);
        let text = password.expose();
        if !text.starts_with('-') && classes.into_iter().all(|class| text.contains(class)) {
            return password;
        }
    }
}

/// Why the values of a rotator's variables do not make up one credential. The error never contains
/// a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialError {
    /// The variable's secret does not exist, or lacks the JSON key that the variable reads.
    #[error("{label} gets no value from {secret}")]
    NoValue { label: String, secret: String },
    /// The variable should have a connection URL.
    #[error("{0} is not a URL with one user and one password")]
    NotAUrl(String),
    /// The variable should have a JSON object with this key.
    #[error("{label} is not a JSON object with the key {key}")]
    MissingJsonKey { label: String, key: String },
    /// Two variables have different users, passwords or keys.
    #[error("{first} and {second} have different credentials")]
    Conflict { first: String, second: String },
    /// No variable has the user name or the key's ID, or none has the secret.
    #[error("the rotator {0} has no variable for a part of its credential")]
    Incomplete(String),
}

impl From<CredentialError> for Problem {
    fn from(error: CredentialError) -> Self {
        let next = match &error {
            CredentialError::NoValue { .. } => {
                "A rotator needs the credential that is in use. Restore that secret first."
            }
            CredentialError::NotAUrl(_) => {
                "It must look like SCHEME://USER:PASSWORD@HOST, or have user= and password= in \
                 its query. Percent-encode any /, ? or # in the password."
            }
            CredentialError::MissingJsonKey { .. } => "Correct the keys in the rotator's settings.",
            CredentialError::Conflict { .. } => {
                "All variables of a rotator must have the same credential. Give the other one its \
                 own rotator."
            }
            CredentialError::Incomplete(_) => {
                "Give it variables for both the user name or key ID and the secret, and give \
                 those variables no other value."
            }
        };
        ErrorKind::Refused.problem(error.to_string()).next(next).with_source(error)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_json_value_keeps_its_other_keys() {
        let format =
            CredentialFormat::Json { id_key: Some("user".into()), secret_key: "password".into() };
        let old = SecretValue::new(r#"{ "port": 5432, "password": "old", "user":"a" }"#);
        let new = Credential { id: "b".into(), secret: SecretValue::new("n\"ew") };

        let written = format.write("DB", &old, &new).unwrap();

        assert_eq!(written.expose(), r#"{ "port": 5432, "password": "n\"ew", "user":"b" }"#);
        let parts = format.read("DB", &written).unwrap();
        assert_eq!((parts.id, parts.secret), (Some(new.id.clone()), Some(new.secret.clone())));
        let no_user = SecretValue::new(r#"{"password": "old"}"#);
        assert_eq!(format.write("DB", &no_user, &new), Err(missing_key("DB", "user")));
    }

    #[test]
    fn a_password_has_every_class_of_character_and_cannot_be_mistaken_for_an_option() {
        let mut rng = rand::rngs::StdRng::seed_from_u64(1);
        let required = ["^[^-][-_a-zA-Z0-9]{31}$", "[a-z]", "[A-Z]", "[0-9]", "[-_]"];
        let required = required.map(|pattern| regex_lite::Regex::new(pattern).unwrap());
        for _ in 0..500 {
            let password = generate_password(&mut rng);
            assert!(required.iter().all(|pattern| pattern.is_match(password.expose())));
        }
    }
}
