-- Run this once. The role `orders` has the privileges, and rotations alternate between its two
-- members, `orders_a` and `orders_b`.
CREATE ROLE orders NOLOGIN;
CREATE ROLE orders_a LOGIN IN ROLE orders;
CREATE ROLE orders_b NOLOGIN IN ROLE orders;
ALTER ROLE orders_a SET role = orders;
ALTER ROLE orders_b SET role = orders;
