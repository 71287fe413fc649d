-- A latin1 client makes a table from a query, with a column name beyond ASCII.
-- The server logs a definition of its own making, in UTF-8, under the client's character set.
-- MySQL 5.7 allows this only without GTIDs, and logs it like a typed statement.
-- @mysqld --loose-gtid-mode=OFF --loose-enforce-gtid-consistency=OFF
CREATE DATABASE charset_select_into;
USE charset_select_into;
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
-- @start
USE charset_select_into;
SET NAMES latin1;
CREATE TABLE accents (`café` INT PRIMARY KEY) SELECT 1 AS `café`;
