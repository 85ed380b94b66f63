-- Prints the user that cannot currently log in, which becomes the new DB_USER.
-- If both users can log in, an earlier rotation is unfinished. The query then prints nothing, and
-- changeover rejects the empty value before it changes anything.
\set ON_ERROR_STOP on
SELECT rolname FROM pg_roles WHERE rolname IN ('orders_a', 'orders_b') AND NOT rolcanlogin LIMIT 1;
