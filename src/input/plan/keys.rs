//! The keys that plan files and config files may contain.

/// Identifies a setting by its section and its key. Top-level keys have the section `""`.
pub type SettingKey = (&'static str, String);

/// The section of keys that are not in any table.
pub const TOP_LEVEL: &str = "";

/// The top-level keys of a plan file.
pub const PLAN_KEYS: &[&str] = &[
    "extends",
    "account",
    "region",
    "cluster",
    "services",
    "rules",
    "schedules",
    "include_readers",
    "values",
    "only_known",
    "keep_newline",
    "allow_advanced",
    "use_existing",
    "in_place",
    "rename",
    "secrets",
    "rollout",
    "watch",
    "cleanup",
    "hooks",
    "rotators",
];

/// The top-level keys of a config file.
pub const CONFIG_KEYS: &[&str] = &[
    "state",
    "state_encryption",
    "profile",
    "max_age",
    "region",
    "account",
    "cluster",
    "rollout",
    "watch",
    "cleanup",
];

/// The keys of `[rollout]`.
pub const ROLLOUT_KEYS: &[&str] = &["canary", "wave_size", "on_failure"];

/// The keys of `[watch]`.
pub const WATCH_KEYS: &[&str] = &["timeout", "soak", "checks", "check_timeout", "allow_exit_zero"];

/// The keys of `[cleanup]`.
pub const CLEANUP_KEYS: &[&str] =
    &["old", "keep", "trash", "retain", "strict", "read_window", "search_regions"];

/// The keys of an entry in `[secrets]`. A string in place of the table sets the first key.
pub const SECRET_KEYS: &[&str] = &[
    "value",
    "length",
    "alphabet",
    "name",
    "key",
    "parameter",
    "remove",
    "container",
    "old",
    "dir",
];

/// The keys of a hook. A string in place of the table sets the first key.
pub const HOOK_KEYS: &[&str] = &["run", "undo", "timeout", "values", "idempotent", "dir"];

/// The keys of a rotator for PostgreSQL or MySQL.
pub const DATABASE_ROTATOR_KEYS: &[&str] = &[
    "type",
    "host",
    "port",
    "tls",
    "ca_file",
    "tls_server_name",
    "database",
    "admin",
    "users",
    "username",
    "password",
    "url",
    "json",
];

/// The keys of a rotator for access keys.
pub const ACCESS_KEY_ROTATOR_KEYS: &[&str] =
    &["type", "user", "unused_for", "key_id", "secret_key", "json"];
