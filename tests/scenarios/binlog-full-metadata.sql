-- binlog_row_metadata=FULL, with each statement's text logged before its rows.
-- TABLE_MAP then carries names, signs and labels, which are checked against the tracked definition.
-- Servers differ on which types have a sign, and a column's name may change in case alone.
-- @mysqld --binlog-row-metadata=FULL --loose-binlog-rows-query-log-events=ON
-- @streamed
CREATE DATABASE binlog_full_metadata;
USE binlog_full_metadata;
CREATE TABLE t (
  id INT UNSIGNED PRIMARY KEY, y YEAR, b BIT(9), s TINYINT, u BIGINT UNSIGNED, d DECIMAL(6,2) UNSIGNED, f FLOAT,
  e ENUM('a','é') CHARSET latin1, z SET('x','y'), `名` VARCHAR(5) CHARSET gbk, g POINT, j JSON, n SMALLINT UNSIGNED
);
INSERT INTO t (id, y, s) VALUES (1, 2001, -1), (2, 2002, -2), (3, 2003, -3);
-- @start
USE binlog_full_metadata;
INSERT INTO t VALUES (4000000000, 2024, 300, -128, 18446744073709551615, 1.5, -2.5, 'é', 'x,y', '字', POINT(1, 2), '[1]', 65535);
UPDATE t SET u = 9 WHERE id = 2;
ALTER TABLE t CHANGE s S TINYINT, ADD m MEDIUMINT DEFAULT -5 AFTER y;
INSERT INTO t (id, S, m) VALUES (5, -5, -8388608);
DELETE FROM t WHERE id = 3;
