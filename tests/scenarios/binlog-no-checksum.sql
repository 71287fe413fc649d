-- binlog_checksum=NONE from the server's start.
-- Events then end with their data, and so does the name of the first file.
-- A keyless table shows any row that is read twice.
-- @mysqld --binlog-checksum=NONE
-- @streamed
CREATE DATABASE binlog_no_checksum;
USE binlog_no_checksum;
CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20));
CREATE TABLE log (v INT);
INSERT INTO t VALUES (1, 'untouched'), (2, 'old'), (3, 'doomed');
-- @start
USE binlog_no_checksum;
UPDATE t SET v = 'new' WHERE id = 2;
INSERT INTO log VALUES (1);
-- @stop
USE binlog_no_checksum;
FLUSH BINARY LOGS;
ALTER TABLE t ADD n INT DEFAULT 7;
INSERT INTO log VALUES (2);
-- @start
USE binlog_no_checksum;
DELETE FROM t WHERE id = 3;
INSERT INTO t VALUES (4, 'added', 8);
