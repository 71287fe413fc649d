-- VECTOR columns, which MySQL 9 logs under a type code of their own.
-- It also honours a column's own REFERENCES clause, whose cascade older servers ignore.
-- Both come through the snapshot and through the binlog.
CREATE DATABASE vectors;
USE vectors;
CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(3), n INT);
INSERT INTO t VALUES (1, STRING_TO_VECTOR('[1,2,3]'), 1), (2, NULL, 2), (3, NULL, 3);
-- @start
USE vectors;
UPDATE t SET v = STRING_TO_VECTOR('[-0.5]') WHERE id = 2;
ALTER TABLE t ADD w VECTOR;
INSERT INTO t VALUES (4, STRING_TO_VECTOR('[0,0,0]'), 4, STRING_TO_VECTOR('[1,2,3,4]'));
CREATE TABLE child (id INT PRIMARY KEY, t INT REFERENCES t (id) ON DELETE CASCADE);
INSERT INTO child VALUES (1, 1), (3, 3);
DELETE FROM t WHERE id = 3;
