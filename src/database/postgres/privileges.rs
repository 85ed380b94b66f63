//! The query that lists what a PostgreSQL user may do.

/// Lists the privileges, memberships, attributes and settings of the user `$1`, in the current
/// database. `$2` has both users of the rotator.
///
/// The privileges are effective ones, so it does not matter whether a user has one directly,
/// through a role, or through the other user. The first column describes an item. The second is
/// compared but never shown, because a setting may be a secret.
pub const PRIVILEGES: &str = r"
WITH me AS (SELECT * FROM pg_roles WHERE rolname = $1),
schemas AS (
    SELECT oid, nspname FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
),
relations AS (
    SELECT oid, relkind, relowner FROM pg_class
    WHERE relnamespace IN (SELECT oid FROM schemas) AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
)
SELECT format('%s on database %I', privilege, current_database()), ''
FROM me, unnest('{CONNECT,CREATE,TEMPORARY}'::text[]) privilege
WHERE has_database_privilege(me.oid, current_database(), privilege)
UNION
SELECT format('%s on schema %I', privilege, nspname), ''
FROM me, schemas, unnest('{USAGE,CREATE}'::text[]) privilege
WHERE has_schema_privilege(me.oid, schemas.oid, privilege)
UNION
SELECT format('%s on table %s', privilege, relations.oid::regclass), ''
FROM me, relations,
    unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE,REFERENCES,TRIGGER}'::text[]) privilege
WHERE relkind <> 'S' AND has_table_privilege(me.oid, relations.oid, privilege)
UNION
SELECT format('%s on sequence %s', privilege, relations.oid::regclass), ''
FROM me, relations, unnest('{USAGE,SELECT,UPDATE}'::text[]) privilege
WHERE CASE WHEN relkind = 'S' THEN has_sequence_privilege(me.oid, relations.oid, privilege) END
UNION
SELECT format('%s on column %s.%I', privilege, attrelid::regclass, attname), ''
FROM me, pg_attribute, unnest('{SELECT,INSERT,UPDATE,REFERENCES}'::text[]) privilege
WHERE attacl IS NOT NULL AND has_column_privilege(me.oid, attrelid, attnum, privilege)
UNION
SELECT format('EXECUTE on function %s', pg_proc.oid::regprocedure), ''
FROM me, pg_proc
WHERE pronamespace IN (SELECT oid FROM schemas)
    AND has_function_privilege(me.oid, pg_proc.oid, 'EXECUTE')
UNION
SELECT format('ownership of %s', relations.oid::regclass), ''
FROM me, relations
WHERE pg_has_role(me.oid, relowner, 'USAGE')
UNION
SELECT format('the row security policy %I on %s', polname, polrelid::regclass), ''
FROM me, pg_policy, unnest(polroles) grantee
WHERE CASE WHEN grantee <> 0 THEN pg_has_role(me.oid, grantee, 'USAGE') END
UNION
SELECT format('%s on the future objects of %s', privilege_type, defaclrole::regrole),
    pg_default_acl.oid::text
FROM me, pg_default_acl, aclexplode(defaclacl)
WHERE CASE WHEN grantee <> 0 THEN pg_has_role(me.oid, grantee, 'USAGE') END
UNION
SELECT format('membership in %I', other.rolname), ''
FROM me, pg_roles other
WHERE other.rolname <> ALL ($2) AND pg_has_role(me.oid, other.oid, 'MEMBER')
UNION
SELECT attribute, ''
FROM me, LATERAL (VALUES
    ('SUPERUSER', rolsuper), ('CREATEDB', rolcreatedb), ('CREATEROLE', rolcreaterole),
    ('REPLICATION', rolreplication), ('BYPASSRLS', rolbypassrls),
    ('CONNECTION LIMIT ' || rolconnlimit, rolconnlimit >= 0)
) attributes (attribute, is_set)
WHERE is_set
UNION
SELECT format('the setting %s', split_part(setting, '=', 1)), setting
FROM me, pg_db_role_setting, unnest(setconfig) setting
WHERE setrole = me.oid
    AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    AND NOT (setting LIKE 'role=%' AND substr(setting, 6) = ANY ($2))
";
