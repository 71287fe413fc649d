-- Without GTIDs, capture resumes by file and offset.
-- The binlog rotates while capture runs and while it is down, and its checksums go off and on in between.
-- A keyless table shows any row that is read twice.
-- @mysqld --loose-gtid-mode=OFF --loose-enforce-gtid-consistency=OFF
-- @streamed
CREATE DATABASE binlog_no_gtid;
USE binlog_no_gtid;
CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20));
CREATE TABLE log (v INT);
INSERT INTO t VALUES (1, 'untouched'), (2, 'old'), (3, 'doomed');
INSERT INTO log VALUES (1);
-- @start
USE binlog_no_gtid;
UPDATE t SET v = 'first file' WHERE id = 2;
FLUSH BINARY LOGS;
INSERT INTO log VALUES (2);
CREATE TABLE copied (PRIMARY KEY (id)) SELECT * FROM t;
-- @stop
USE binlog_no_gtid;
INSERT INTO log VALUES (3);
SET GLOBAL binlog_checksum = NONE;
ALTER TABLE t ADD n INT DEFAULT 7;
DELETE FROM t WHERE id = 3;
-- @start
USE binlog_no_gtid;
INSERT INTO log VALUES (4);
FLUSH BINARY LOGS;
-- @stop
USE binlog_no_gtid;
INSERT INTO log VALUES (5);
-- @start
USE binlog_no_gtid;
SET GLOBAL binlog_checksum = CRC32;
INSERT INTO t VALUES (4, 'last file', 8);
-- @stop
USE binlog_no_gtid;
INSERT INTO log VALUES (6);
-- @start
USE binlog_no_gtid;
INSERT INTO log VALUES (7);
