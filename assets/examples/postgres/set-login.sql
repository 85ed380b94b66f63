-- Enables or disables login for one user. Set `side` to old or new, and `login` to true or false.
-- The secret values arrive as JSON on standard input, so no password appears on a command line.
\set ON_ERROR_STOP on
\set secrets `cat`
SELECT format(
    CASE WHEN :login THEN 'ALTER ROLE %I LOGIN PASSWORD %L' ELSE 'ALTER ROLE %I NOLOGIN PASSWORD NULL' END,
    :'secrets'::json -> 'DB_USER' ->> :'side',
    :'secrets'::json -> 'DB_PASSWORD' ->> :'side'
) \gexec
