//! The types from which `assets/plan.schema.json` is generated. Their doc comments become the
//! descriptions that editors show.
//!
//! The reader does not deserialize into these types, because it underlines mistakes and accepts
//! more spellings than the schema lists. A test checks that both have the same keys.
//!
//! To regenerate the file, run `UPDATE_SCHEMAS=1 cargo test schema`.

#![allow(dead_code, reason = "these types are only described, never constructed")]

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};

/// Makes every key of a table optional. `Option` fields would also allow null, which TOML lacks.
fn all_keys_optional(schema: &mut Schema) {
    schema.remove("required");
}

/// A plan for rotating or renaming the secrets of Amazon ECS services.
#[derive(JsonSchema)]
#[schemars(title = "changeover plan", deny_unknown_fields, transform = all_keys_optional)]
struct PlanTable {
    /// The path of another plan file to inherit from. This file overrides it, key by key.
    extends: String,
    /// The ID of the only AWS account in which the plan may run.
    #[schemars(regex(pattern = "^[0-9]{12}$"))]
    account: String,
    /// The only AWS region in which the plan may run, unless the command line overrides it.
    region: String,
    /// The cluster of any service that is given without one.
    cluster: String,
    /// The services to update, in deployment order. Each is NAME, CLUSTER/NAME or an ARN.
    services: Vec<String>,
    /// The EventBridge rules to point at the new task definition. Each is NAME or BUS/NAME.
    rules: Vec<String>,
    /// The schedules to point at the new task definition. Each is NAME or GROUP/NAME.
    schedules: Vec<String>,
    /// Also update every other service, rule and schedule that uses an old secret.
    include_readers: bool,
    /// The path of a .env or JSON file that contains new values.
    values: String,
    /// Ignore the keys of the values file that match no secret variable.
    only_known: bool,
    /// Keep the line ending of a one-line value that comes from a file or a command.
    keep_newline: bool,
    /// Allow a long value to move its parameter to the Advanced tier, which AWS charges for.
    allow_advanced: bool,
    /// Use new secrets that already exist, instead of creating them.
    use_existing: bool,
    /// Keep the secrets' names: write new versions of them, then redeploy.
    in_place: bool,
    /// Maps old secret names to new names. If both end in /, a whole path is renamed.
    rename: BTreeMap<String, String>,
    /// The changes to individual variables. Each key is [SERVICE:][CONTAINER/]VAR.
    secrets: BTreeMap<String, SecretSetting>,
    /// How several services are deployed.
    rollout: RolloutTable,
    /// How the health of each deployment is checked.
    watch: WatchTable,
    /// What happens to the old secrets.
    cleanup: CleanupTable,
    /// Shell commands to run before and after each step.
    hooks: HooksTable,
    /// Changes credentials in the systems that check them. Each key is a name that you choose.
    rotators: BTreeMap<String, RotatorSetting>,
}

/// One rotator.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum RotatorSetting {
    /// A rotator for PostgreSQL or MySQL.
    Database(Box<DatabaseRotatorTable>),
    /// A rotator for the access keys of an IAM user.
    AccessKey(Box<AccessKeyRotatorTable>),
}

/// One name, or several.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "names")]
enum Names {
    /// One name.
    One(String),
    /// Several names.
    Several(Vec<String>),
}

/// A rotator for PostgreSQL or MySQL.
#[derive(JsonSchema)]
#[schemars(rename = "database_rotator", deny_unknown_fields)]
#[schemars(extend("required" = ["type", "host", "database", "admin", "users"]))]
struct DatabaseRotatorTable {
    /// The kind of database server.
    #[schemars(extend("enum" = ["postgres", "mysql"]))]
    r#type: String,
    /// The name or IP address that this machine connects to.
    host: String,
    /// The default is 5432 for PostgreSQL, and 3306 for MySQL.
    #[schemars(range(min = 1))]
    port: u16,
    /// Whether to require TLS and verify the server's certificate.
    #[schemars(extend("enum" = ["verify", "off"], "default" = "verify"))]
    tls: String,
    /// A PEM file with the certificate authorities to trust, in place of this machine's.
    ca_file: String,
    /// The name in the server's certificate, if the host is a tunnel.
    tls_server_name: String,
    /// The database in which logins are tested and privileges are compared.
    database: String,
    /// Where the administrator's JSON, with username and password, comes from:
    /// secretsmanager:NAME, /PARAMETER, env:NAME, file:PATH or prompt.
    admin: String,
    /// The two users that take turns, or one MySQL user with dual passwords.
    users: Names,
    /// The variables that get the user name. With `json`, the JSON key that gets it.
    username: Names,
    /// The variables that get the password. With `json`, the JSON key that gets it.
    password: Names,
    /// The variables that have a connection URL, in which the user and the password change.
    url: Names,
    /// The variables that have a whole JSON object, in which two keys change.
    json: Names,
}

/// A rotator for the access keys of an IAM user.
#[derive(JsonSchema)]
#[schemars(rename = "access_key_rotator", deny_unknown_fields)]
#[schemars(extend("required" = ["type", "user", "key_id", "secret_key"]))]
struct AccessKeyRotatorTable {
    /// The kind of credential.
    #[schemars(extend("const" = "aws-access-key"))]
    r#type: String,
    /// The name of the IAM user.
    user: String,
    /// How long ago the old key must have been last used, before it is deactivated.
    #[schemars(extend("default" = "30m"))]
    unused_for: String,
    /// The variables that get the access key's ID. With `json`, the JSON key that gets it.
    key_id: Names,
    /// The variables that get the secret access key. With `json`, the JSON key that gets it.
    secret_key: Names,
    /// The variables that have a whole JSON object, in which two keys change.
    json: Names,
}

/// The change to one variable.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum SecretSetting {
    /// The source of the new value, written as for the `value` key.
    Source(String),
    /// The change in full.
    Table(Box<SecretTable>),
}

/// The change to one variable, in full.
#[derive(JsonSchema)]
#[schemars(rename = "entry", deny_unknown_fields, transform = all_keys_optional)]
struct SecretTable {
    /// Where the new value comes from: generate, prompt, file:PATH, env:NAME, exec:COMMAND or
    /// environment. Never write the value itself here.
    value: String,
    /// The length of a generated value.
    #[schemars(range(min = 8, max = 8192), extend("default" = 32))]
    length: usize,
    /// The characters of a generated value: alphanumeric, hex, digits, base64url, or your own set.
    alphabet: String,
    /// The name of the new secret.
    name: String,
    /// The KMS key that encrypts the new secret.
    key: String,
    /// An existing secret to point the variable at.
    parameter: String,
    /// Remove the variable from the task definition.
    remove: bool,
    /// Change the variable only in this container.
    container: String,
    /// What happens to this variable's old secret.
    old: OldSecretAction,
    /// The folder that file: and exec: sources are relative to.
    dir: String,
}

/// What happens to an old secret after the services have stopped using it.
#[derive(JsonSchema)]
#[schemars(inline, rename_all = "lowercase")]
enum OldSecretAction {
    /// Delete the old secret.
    Delete,
    /// Keep the old secret.
    Retain,
}

/// The `[rollout]` table.
#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_keys_optional)]
struct RolloutTable {
    /// The number of services in the first wave.
    #[schemars(extend("default" = 1))]
    canary: usize,
    /// The number of services in each later wave.
    #[schemars(range(min = 1), extend("default" = 4))]
    wave_size: usize,
    /// What to do when a deployment fails.
    on_failure: FailureAction,
}

/// What to do when a deployment fails.
#[derive(JsonSchema)]
#[schemars(inline, rename_all = "lowercase")]
enum FailureAction {
    /// Roll the rotation back.
    Rollback,
    /// Stop, and leave the decision to the operator.
    Stop,
}

/// The `[watch]` table.
#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_keys_optional)]
struct WatchTable {
    /// How long to wait for a health check result, such as 90s, 15m or 7d.
    timeout: String,
    /// The stability period: how long all checks must keep passing, such as 90s, 15m or 7d.
    #[schemars(rename = "soak")]
    stability_period: String,
    /// Shell commands that must exit with code 0 for the deployment to count as healthy.
    checks: Vec<String>,
    /// How long one check command may run, such as 90s, 15m or 7d.
    check_timeout: String,
    /// Whether a task may exit with code 0, even if no old task was seen to.
    allow_exit_zero: bool,
}

/// The `[cleanup]` table.
#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_keys_optional)]
struct CleanupTable {
    /// What happens to the old secrets.
    old: OldSecretAction,
    /// How long to keep the trash before it is reported as ready to purge, such as 7d.
    keep: String,
    /// The path under which copies of deleted values are kept, or false to keep no copies.
    trash: TrashSetting,
    /// The old secrets to keep.
    retain: Vec<String>,
    /// Strict mode: keep a secret that has a possible reader, and block every deletion if any place
    /// cannot be searched for readers.
    strict: bool,
    /// For how long a workload's read in CloudTrail blocks a deletion, such as 7d. With 0,
    /// CloudTrail is not searched.
    read_window: String,
    /// Other regions to search for readers of the old secrets.
    search_regions: Vec<String>,
}

/// Where copies of deleted values are kept.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
enum TrashSetting {
    /// The path of the trash.
    Path(String),
    /// Whether to use the trash, at its default path.
    Enabled(bool),
}

/// The `[hooks]` table.
#[derive(JsonSchema)]
#[schemars(inline, deny_unknown_fields, transform = all_keys_optional)]
struct HooksTable {
    /// Commands to run before step 1 creates the new secrets.
    before_create: Vec<HookSetting>,
    /// Commands to run after step 1 creates the new secrets.
    after_create: Vec<HookSetting>,
    /// Commands to run before step 2 registers the new task definitions.
    before_register: Vec<HookSetting>,
    /// Commands to run after step 2 registers the new task definitions.
    after_register: Vec<HookSetting>,
    /// Commands to run before step 3 updates the services.
    before_update: Vec<HookSetting>,
    /// Commands to run after step 3 updates the services.
    after_update: Vec<HookSetting>,
    /// Commands to run before step 4 watches the deployments.
    before_watch: Vec<HookSetting>,
    /// Commands to run after step 4 watches the deployments.
    after_watch: Vec<HookSetting>,
    /// Commands to run before step 5 deletes the old secrets.
    before_delete: Vec<HookSetting>,
    /// Commands to run after step 5 deletes the old secrets.
    after_delete: Vec<HookSetting>,
    /// Commands to run when the rotation fails.
    on_failure: Vec<HookSetting>,
}

/// One hook.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "hook_or_command")]
enum HookSetting {
    /// The shell command to run.
    Command(String),
    /// The command and its options.
    Table(HookTable),
}

/// A hook's command and its options.
#[derive(JsonSchema)]
#[schemars(rename = "hook", deny_unknown_fields, extend("required" = ["run"]))]
struct HookTable {
    /// The shell command to run.
    run: String,
    /// The command that undoes the hook in a rollback. Set it to "" if there is nothing to undo.
    undo: String,
    /// How long the command may run, such as 90s, 15m or 7d. The default is 5m.
    timeout: String,
    /// Pass the old and new secret values to the command, as JSON on standard input.
    values: bool,
    /// Whether the command can safely run again after it was interrupted.
    idempotent: bool,
    /// The folder in which the command runs. The default is this file's folder.
    dir: String,
}

mod tests {
    use std::collections::BTreeSet;
    use std::fs;

    use schemars::schema_for;
    use serde_json::Value;

    use super::*;
    use crate::domain::HookPoint;
    use crate::input::plan::keys::{
        ACCESS_KEY_ROTATOR_KEYS, CLEANUP_KEYS, DATABASE_ROTATOR_KEYS, HOOK_KEYS, PLAN_KEYS,
        ROLLOUT_KEYS, SECRET_KEYS, WATCH_KEYS,
    };

    const SCHEMA_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/plan.schema.json");
    const EXAMPLES_DIR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/examples");
    const RELEASED_SCHEMA: &str = include_str!("../../tests/released/0.1.0/plan.schema.json");

    fn generated_schema() -> Value {
        schema_for!(PlanTable).to_value()
    }

    #[test]
    fn the_schema_file_is_up_to_date() {
        let generated = serde_json::to_string_pretty(&schema_for!(PlanTable)).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(SCHEMA_PATH, &generated).unwrap();
        }
        let is_up_to_date = fs::read_to_string(SCHEMA_PATH).unwrap() == generated;
        assert!(is_up_to_date, "run `UPDATE_SCHEMAS=1 cargo test schema`");
    }

    #[track_caller]
    fn assert_has_keys<T: JsonSchema>(expected: &[&str]) {
        let schema = schema_for!(T).to_value();
        let properties = schema["properties"].as_object().unwrap();
        let actual: BTreeSet<&str> = properties.keys().map(String::as_str).collect();
        let expected: BTreeSet<&str> = expected.iter().copied().collect();
        assert_eq!(actual, expected);
    }

    #[test]
    fn the_schema_has_exactly_the_keys_that_the_reader_accepts() {
        assert_has_keys::<PlanTable>(PLAN_KEYS);
        assert_has_keys::<RolloutTable>(ROLLOUT_KEYS);
        assert_has_keys::<WatchTable>(WATCH_KEYS);
        assert_has_keys::<CleanupTable>(CLEANUP_KEYS);
        assert_has_keys::<SecretTable>(SECRET_KEYS);
        assert_has_keys::<HookTable>(HOOK_KEYS);
        assert_has_keys::<DatabaseRotatorTable>(DATABASE_ROTATOR_KEYS);
        assert_has_keys::<AccessKeyRotatorTable>(ACCESS_KEY_ROTATOR_KEYS);
        assert_has_keys::<HooksTable>(&HookPoint::ALL.map(|(_, name)| name));
    }

    /// Returns the items of an array, any other value as one item, and no items for null.
    fn as_list(value: &Value) -> &[Value] {
        match value {
            Value::Null => &[],
            Value::Array(items) => items,
            single => std::slice::from_ref(single),
        }
    }

    /// Returns a line for each property, type and enum value that `schema` allows at or below
    /// `path`, however the schema is split into definitions.
    fn allowed_inputs(root: &Value, schema: &Value, path: &str) -> BTreeSet<String> {
        let mut allowed = BTreeSet::from([path.to_owned()]);
        for type_name in as_list(&schema["type"]) {
            allowed.insert(format!("{path} has type {type_name}"));
        }
        for value in as_list(&schema["enum"]).iter().chain(as_list(&schema["const"])) {
            allowed.insert(format!("{path} = {value}"));
        }
        if let Some(reference) = schema["$ref"].as_str() {
            let definition = root.pointer(reference.trim_start_matches('#')).unwrap();
            allowed.extend(allowed_inputs(root, definition, path));
        }
        for alternative in as_list(&schema["anyOf"]).iter().chain(as_list(&schema["oneOf"])) {
            allowed.extend(allowed_inputs(root, alternative, path));
        }
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            allowed.extend(allowed_inputs(root, property, &format!("{path}.{key}")));
        }
        for keyword in ["items", "additionalProperties"] {
            if schema[keyword].is_object() {
                allowed.extend(allowed_inputs(root, &schema[keyword], &format!("{path}.*")));
            }
        }
        allowed
    }

    #[test]
    fn every_property_and_enum_value_of_the_released_schema_remains() {
        let released: Value = serde_json::from_str(RELEASED_SCHEMA).unwrap();
        let released = allowed_inputs(&released, &released, "plan");
        assert!(released.contains(r#"plan.secrets.*.old = "retain""#));

        let current = generated_schema();
        let current = allowed_inputs(&current, &current, "plan");
        let removed: Vec<_> = released.difference(&current).collect();
        assert!(removed.is_empty(), "no longer in the schema: {removed:#?}");
    }

    #[test]
    fn the_example_plans_match_the_schema() {
        let validator = jsonschema::validator_for(&generated_schema()).unwrap();
        for example in ["base", "prod", "shared", "staging", "rotators", "postgres/plan"] {
            let text = fs::read_to_string(format!("{EXAMPLES_DIR}/{example}.toml")).unwrap();
            let plan: Value = toml::from_str(&text).unwrap();
            if let Err(error) = validator.validate(&plan) {
                panic!("{example}: {error}");
            }
        }
    }
}
