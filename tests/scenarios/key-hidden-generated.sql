-- The server leaves generated primary keys out of SHOW CREATE TABLE and information_schema.
-- The column is in every row event all the same, so a definition without it fits none of them.
-- It is the only thing that tells equal-looking rows apart.
-- @mysqld --show-gipk-in-create-table-and-information-schema=OFF
CREATE DATABASE key_hidden_generated;
USE key_hidden_generated;
SET sql_generate_invisible_primary_key = ON;
CREATE TABLE early (a INT);
INSERT INTO early VALUES (1), (1), (2);
-- @start
USE key_hidden_generated;
INSERT INTO early VALUES (2);
DELETE FROM early WHERE a = 1 LIMIT 1;
