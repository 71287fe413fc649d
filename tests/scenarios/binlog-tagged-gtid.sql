-- GTIDs with tags, which have an event of their own and their own form in a replica's request.
-- Capture starts and resumes with tags in the server's set, and a tag's numbers are apart from the untagged ones.
-- A keyless table shows any row that is read twice.
-- @streamed
CREATE DATABASE binlog_tagged_gtid;
USE binlog_tagged_gtid;
CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20));
CREATE TABLE log (v INT);
SET gtid_next = 'AUTOMATIC:night';
INSERT INTO t VALUES (1, 'untouched'), (2, 'old'), (3, 'doomed');
-- @start
USE binlog_tagged_gtid;
SET gtid_next = 'AUTOMATIC:night';
INSERT INTO log VALUES (1);
SET gtid_next = 'AUTOMATIC:_a_tag_of_thirty_two_characters_';
ALTER TABLE t ADD n INT DEFAULT 7;
SET gtid_next = '3e11fa47-71ca-11e1-9e33-c80aa9429562:other:5000000000';
INSERT INTO log VALUES (2);
SET gtid_next = 'AUTOMATIC';
INSERT INTO log VALUES (3);
-- @stop
USE binlog_tagged_gtid;
SET gtid_next = 'AUTOMATIC:night';
INSERT INTO log VALUES (4);
UPDATE t SET v = 'new' WHERE id = 2;
-- @start
USE binlog_tagged_gtid;
DELETE FROM t WHERE id = 3;
