-- Tables made from a temporary table, which the binlog never had.
-- The server logs a definition of its own making, in UTF-8 whatever the client uses.
-- It may leave out the character set that the copy inherits.
CREATE DATABASE temporary_copied;
USE temporary_copied;
CREATE TABLE t (id INT PRIMARY KEY);
INSERT INTO t VALUES (1);
-- @start
USE temporary_copied;
CREATE TEMPORARY TABLE pattern (id INT PRIMARY KEY, `größe` TEXT) CHARSET latin1;
SET NAMES latin1;
CREATE TABLE copied LIKE pattern;
SET NAMES utf8mb4;
INSERT INTO copied VALUES (1, 'Ã©');
CREATE TEMPORARY TABLE t (other INT);
ALTER TABLE t ADD more INT;
DROP TABLE t;
INSERT INTO t VALUES (2);
