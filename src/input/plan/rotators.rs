//! Reads and writes the `[rotators.NAME]` tables of a plan file.

use toml::{Table, Value};

use super::document::Mistakes;
use super::error::SettingError;
use super::keys::{ACCESS_KEY_ROTATOR_KEYS, DATABASE_ROTATOR_KEYS};
use super::node::{Fields, Node};
use crate::domain::{
    AccessKeyRotator, AdminSource, CredentialFormat, DatabaseEngine, DatabaseRotator, Plan,
    Rotator, Tls, parse_duration, parse_rotator_name,
};

/// The values of `tls`, each with whether it turns TLS on.
const TLS_CHOICES: [(&str, bool); 2] = [("verify", true), ("off", false)];

/// The keys that name the variables of one type of rotator.
struct VariableKeys {
    id: &'static str,
    secret: &'static str,
    /// The JSON keys for the two parts, if the plan gives none.
    default_json_keys: Option<(&'static str, &'static str)>,
}

impl VariableKeys {
    fn of(rotator: &Rotator) -> Self {
        match rotator {
            Rotator::Database(_) => Self {
                id: "username",
                secret: "password",
                default_json_keys: Some(("username", "password")),
            },
            Rotator::AccessKey(_) => {
                Self { id: "key_id", secret: "secret_key", default_json_keys: None }
            }
        }
    }
}

/// The table of one rotator.
struct RotatorTable<'a> {
    node: &'a Node,
    fields: Fields,
}

/// Adds a rotator, and makes it the source of its variables. `[secrets]` must have been read.
pub fn add_rotator(plan: &mut Plan, name: &str, node: &Node) -> Result<(), Mistakes> {
    parse_rotator_name(name)
        .map_err(|advice| node.key_error(SettingError::WrongFormat(advice.into())))?;
    let engine = read_type(node)?;
    let keys = if engine.is_some() { DATABASE_ROTATOR_KEYS } else { ACCESS_KEY_ROTATOR_KEYS };
    let mut mistakes = Mistakes::default();
    let table = RotatorTable { node, fields: node.fields(keys, &mut mistakes) };
    // A misspelled key is not also reported as missing.
    mistakes.check()?;
    let rotator = match engine {
        Some(engine) => Rotator::Database(table.database(engine)?),
        None => Rotator::AccessKey(table.access_key()?),
    };
    for (variable, format) in table.variables(&rotator)? {
        let label = variable.name()?;
        if plan.entry(&label).value.is_some() {
            return Err(variable.value_error(SettingError::Duplicate { key: label }));
        }
        plan.add_rotator_output(name, &label, format);
        plan.entry(&label)
            .validate()
            .map_err(|error| variable.value_error(SettingError::InvalidEntry(error.into())))?;
    }
    plan.rotators.insert(name.into(), rotator);
    Ok(())
}

/// Reads `type`. Returns the database engine, or `None` for access keys.
fn read_type(table: &Node) -> Result<Option<DatabaseEngine>, Mistakes> {
    let entries = table.entries()?;
    let Some((_, field)) = entries.iter().find(|(key, _)| key.eq_ignore_ascii_case("type")) else {
        return Err(table.key_error(SettingError::MissingRotatorKey("type")));
    };
    field.parse_format(|text| match text.trim().to_lowercase().as_str() {
        "postgres" | "postgresql" => Ok(Some(DatabaseEngine::Postgres)),
        "mysql" => Ok(Some(DatabaseEngine::MySql)),
        AccessKeyRotator::TYPE => Ok(None),
        _ => Err("write \"postgres\", \"mysql\" or \"aws-access-key\""),
    })
}

impl RotatorTable<'_> {
    fn required(&self, key: &'static str) -> Result<&Node, Mistakes> {
        self.fields.get(key).ok_or_else(|| self.missing(key))
    }

    fn missing(&self, key: &'static str) -> Mistakes {
        self.node.key_error(SettingError::MissingRotatorKey(key))
    }

    fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Node) -> Result<T, Mistakes>,
    ) -> Result<Option<T>, Mistakes> {
        self.fields.get(key).map(read).transpose()
    }

    fn access_key(&self) -> Result<AccessKeyRotator, Mistakes> {
        let unused_for = self.optional("unused_for", |it| it.parse_format(parse_duration))?;
        Ok(AccessKeyRotator {
            user: self.required("user")?.parse_format(AccessKeyRotator::parse_user)?,
            unused_for: unused_for.unwrap_or(AccessKeyRotator::DEFAULT_UNUSED_FOR),
        })
    }

    fn database(&self, engine: DatabaseEngine) -> Result<DatabaseRotator, Mistakes> {
        let port = self.optional("port", |it| it.parse_format(DatabaseRotator::parse_port))?;
        let users_field = self.required("users")?;
        let users: Vec<_> = users_field.list(read_identifier)?;
        engine
            .check_users(&users)
            .map_err(|advice| users_field.value_error(SettingError::WrongFormat(advice.into())))?;
        let admin = self.required("admin")?;
        Ok(DatabaseRotator {
            engine,
            host: read_host(self.required("host")?)?,
            port: port.unwrap_or(engine.default_port()),
            tls: self.tls()?,
            database: read_identifier(self.required("database")?)?,
            admin: AdminSource::parse(&admin.string()?, admin.dir())
                .map_err(|advice| admin.value_error(SettingError::InvalidSource(advice.into())))?,
            users,
        })
    }

    fn tls(&self) -> Result<Tls, Mistakes> {
        if self.optional("tls", |it| it.choice(TLS_CHOICES))? == Some(false) {
            return match self.fields.get("ca_file").or(self.fields.get("tls_server_name")) {
                Some(field) => Err(field.key_error(SettingError::NeedsTls)),
                None => Ok(Tls::Off),
            };
        }
        Ok(Tls::Verify {
            ca_file: self.optional("ca_file", |it| Ok(it.dir().join(it.string()?)))?,
            server_name: self.optional("tls_server_name", read_host)?,
        })
    }

    /// Returns each variable, with what it receives.
    fn variables(&self, rotator: &Rotator) -> Result<Vec<(Node, CredentialFormat)>, Mistakes> {
        let keys = VariableKeys::of(rotator);
        let mut formats = vec![("url", CredentialFormat::Url)];
        if self.fields.contains_key("json") {
            formats.push(("json", self.json_format(&keys, rotator)?));
        } else {
            formats.push((keys.secret, CredentialFormat::Secret));
            // With only one user, the user name does not change.
            if rotator.only_user().is_none() {
                formats.push((keys.id, CredentialFormat::Id));
            }
        }
        let mut variables = Vec::new();
        for (key, format) in formats {
            let nodes: Option<Vec<_>> =
                self.optional(key, |it| it.list(|item| Ok(item.clone())))?;
            variables.extend(nodes.into_iter().flatten().map(|node| (node, format.clone())));
        }
        if !variables.iter().any(|(_, format)| format.has_secret()) {
            return Err(self.missing(keys.secret));
        }
        let has_only_secret = variables.iter().any(|(_, it)| *it == CredentialFormat::Secret)
            && !variables.iter().any(|(_, it)| *it == CredentialFormat::Id);
        if has_only_secret && rotator.only_user().is_none() {
            return Err(self.missing(keys.id));
        }
        Ok(variables)
    }

    /// With `json`, the keys for the two parts name keys of the JSON object, and not variables.
    fn json_format(
        &self,
        keys: &VariableKeys,
        rotator: &Rotator,
    ) -> Result<CredentialFormat, Mistakes> {
        let json_key = |key, default: Option<&str>| {
            let given = self.optional(key, Node::string)?;
            given.or(default.map(String::from)).ok_or_else(|| self.missing(key))
        };
        let (default_id, default_secret) = keys.default_json_keys.unzip();
        let id_key = json_key(keys.id, default_id)?;
        let secret_key = json_key(keys.secret, default_secret)?;
        if id_key == secret_key {
            return Err(self.node.key_error(SettingError::Duplicate { key: id_key }));
        }
        let id_key = rotator.only_user().is_none().then_some(id_key);
        Ok(CredentialFormat::Json { id_key, secret_key })
    }
}

/// Reads a host. It is masked in an error, because it may be a URL with a password.
fn read_host(field: &Node) -> Result<String, Mistakes> {
    DatabaseRotator::parse_host(&field.name()?)
        .map_err(|advice| field.value_error(SettingError::InvalidHost(advice)))
}

fn read_identifier(field: &Node) -> Result<String, Mistakes> {
    field.parse_format(DatabaseRotator::parse_identifier)
}

/// Returns the table of the rotator called `name`.
pub fn rotator_table(plan: &Plan, name: &str, rotator: &Rotator) -> Table {
    let mut table = Table::new();
    let mut set = |key: &str, value: Value| table.insert(key.into(), value);
    set("type", rotator.type_name().into());
    match rotator {
        Rotator::AccessKey(keys) => {
            set("user", keys.user.as_str().into());
            if keys.unused_for != AccessKeyRotator::DEFAULT_UNUSED_FOR {
                set("unused_for", format!("{:#}", keys.unused_for).into());
            }
        }
        Rotator::Database(database) => {
            set("host", database.host.as_str().into());
            set("port", i64::from(database.port).into());
            set("database", database.database.as_str().into());
            set("admin", database.admin.to_string().into());
            set("users", database.users.clone().into());
            if let Tls::Verify { ca_file, server_name } = &database.tls {
                if let Some(path) = ca_file {
                    set("ca_file", path.display().to_string().into());
                }
                if let Some(name) = server_name {
                    set("tls_server_name", name.as_str().into());
                }
            } else {
                set("tls", "off".into());
            }
        }
    }
    let keys = VariableKeys::of(rotator);
    for (label, format) in plan.rotator_variables(name) {
        let key = match format {
            CredentialFormat::Id => keys.id,
            CredentialFormat::Secret => keys.secret,
            CredentialFormat::Url => "url",
            CredentialFormat::Json { id_key, secret_key } => {
                table.extend(id_key.as_deref().map(|key| (keys.id.into(), key.into())));
                table.insert(keys.secret.into(), secret_key.as_str().into());
                "json"
            }
        };
        if let Value::Array(labels) = table.entry(key).or_insert(Value::Array(Vec::new())) {
            labels.push(label.into());
        }
    }
    table
}
