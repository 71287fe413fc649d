SET sql_mode = '';
CREATE TABLE t (i TINYINT, u INT UNSIGNED, d DECIMAL(5,2), f FLOAT, fd FLOAT(5,2), b BIT(3), day DATE, at DATETIME(1),
  ts TIMESTAMP NULL, tm TIME, c CHAR(3), v VARCHAR(3), tx TINYTEXT, bn BINARY(3), vb VARBINARY(3), bl TINYBLOB,
  e ENUM('a', 'b'), s SET('a', 'b'), p POINT, must INT NOT NULL);
INSERT INTO t VALUES (-128, 4294967295, -999.99, 0.1, 1.23, 5, '2024-02-29', '2024-02-29 01:02:03.4', '2024-02-29 01:02:03',
  '-1:02:03', '😀 ', 'é  ', REPEAT('x', 255), 'a ', 'a \0', x'ff20', 'b', 'a,b', POINT(1, 2), 1),
  (NULL, 0, 0, 3e38, NULL, 0, '2020-00-00', 0, 0, NULL, '', '', '', '', '', '', 'invalid', '', NULL, 0);
ALTER TABLE t MODIFY i MEDIUMINT, MODIFY u BIGINT, MODIFY d DECIMAL(9,4), MODIFY f DOUBLE, MODIFY fd FLOAT, MODIFY b BIT(33),
  MODIFY day DATETIME(2), MODIFY at DATETIME(6), MODIFY ts TIMESTAMP(3) NULL, MODIFY c CHAR(9), MODIFY v VARCHAR(300),
  MODIFY tx TEXT, MODIFY bn VARBINARY(3), MODIFY vb BLOB, MODIFY bl LONGBLOB, MODIFY p GEOMETRY, MODIFY must INT;
ALTER TABLE t MODIFY e ENUM('a', 'b', 'c'), MODIFY s SET('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i');
ALTER TABLE t MODIFY c VARCHAR(9) COLLATE utf8mb4_bin, MODIFY v TEXT, MODIFY bn TINYBLOB, MODIFY fd DOUBLE;
ALTER TABLE t MODIFY i BIGINT UNSIGNED; -- misfits
ALTER TABLE t MODIFY u INT; -- misfits
ALTER TABLE t MODIFY d DECIMAL(9,5); -- misfits
ALTER TABLE t MODIFY d DECIMAL(20,1); -- misfits
ALTER TABLE t MODIFY f FLOAT; -- rewrite
ALTER TABLE t MODIFY fd DOUBLE(9,1); -- rewrite
ALTER TABLE t MODIFY at DATETIME; -- misfits
SET time_zone = 'SYSTEM';
ALTER TABLE t MODIFY ts TIMESTAMP(4) NULL; -- rewrite
ALTER TABLE t MODIFY ts DATETIME(6); -- rewrite
ALTER TABLE t MODIFY tm TIME(1); -- rewrite
ALTER TABLE t MODIFY c CHAR(20); -- misfits
ALTER TABLE t MODIFY v VARCHAR(300); -- misfits
ALTER TABLE t MODIFY tx TEXT CHARSET utf8mb3; -- misfits
ALTER TABLE t MODIFY bn BINARY(3); -- rewrite
ALTER TABLE t MODIFY bn BINARY(4); -- rewrite
ALTER TABLE t MODIFY e ENUM('b', 'a', 'c'); -- rewrite
ALTER TABLE t MODIFY e ENUM('B', 'a', 'c'); -- rewrite
ALTER TABLE t MODIFY b BIT(33) NOT NULL; -- misfits
ALTER TABLE t MODIFY must INT AUTO_INCREMENT UNIQUE; -- rewrite

SET sql_mode = 'STRICT_TRANS_TABLES';
CREATE TABLE derived (d DECIMAL(4,1), n INT, shown VARCHAR(9) AS (CONCAT(d)) STORED);
INSERT INTO derived (d, n) VALUES (1.5, 1);
ALTER TABLE derived MODIFY n BIGINT UNSIGNED, MODIFY shown VARCHAR(9) AS (CONCAT(d)) STORED FIRST;
ALTER TABLE derived MODIFY d DECIMAL(6,3); -- rewrite
ALTER TABLE derived MODIFY shown VARCHAR(9) AS (CONCAT(d, '!')) STORED; -- rewrite
CREATE TABLE spelt (s VARCHAR(9), n INT(5) ZEROFILL, i INT, is_a INT AS (s = 'a'), code VARCHAR(20) AS (CONCAT(n, i))) CHARSET utf8mb4;
INSERT INTO spelt (s, n, i) VALUES ('A', 7, 1);
ALTER TABLE spelt MODIFY i INT COMMENT 'the same';
ALTER TABLE spelt MODIFY s VARCHAR(9) COLLATE utf8mb4_bin; -- rewrite
ALTER TABLE spelt CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci; -- rewrite
ALTER TABLE spelt MODIFY n INT(8) ZEROFILL; -- rewrite
CREATE TABLE twins (e ENUM('m', 'M') COLLATE utf8mb4_bin, other ENUM('a', 'b')) CHARSET utf8mb4;
INSERT INTO twins VALUES ('M', 'b');
SET sql_mode = '';
ALTER TABLE twins MODIFY other ENUM('a', 'b', 'c'), ALGORITHM = COPY;
ALTER TABLE twins MODIFY e ENUM('m', 'M', 'x'), ALGORITHM = COPY; -- rewrite
SET sql_mode = 'STRICT_TRANS_TABLES';

CREATE TABLE stamped (at TIMESTAMP NULL);
ALTER TABLE stamped MODIFY at TIMESTAMP NOT NULL; -- misfits

CREATE TABLE legacy (c CHAR(2), v VARCHAR(20000), a TINYTEXT, b TEXT, m MEDIUMTEXT, l LONGTEXT, e ENUM('x', 'y'), bytes BLOB,
  g VARCHAR(3) CHARSET gbk, u TEXT CHARSET utf8mb3, eu SET('中') CHARSET utf8mb3) CHARSET latin1;
INSERT INTO legacy VALUES ('é', '€ ', REPEAT('é', 255), 'b', 'm', 'l', 'y', x'ff', '中', '中', '中');
ALTER TABLE legacy DEFAULT CHARSET gbk, ADD added CHAR(1);
SET sql_mode = '';
ALTER TABLE legacy CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci, ADD n TEXT CHARSET latin1, ADD raw BINARY(1);
ALTER TABLE legacy CONVERT TO CHARSET utf8mb4;
ALTER TABLE legacy DROP eu, CONVERT TO CHARSET latin1; -- rewrite
ALTER TABLE legacy CONVERT TO CHARSET DEFAULT;
ALTER TABLE legacy CONVERT TO CHARSET binary; -- rewrite
ALTER TABLE legacy CONVERT TO CHARSET utf8mb4;
CREATE TABLE accents (e ENUM('é')) CHARSET latin1;
ALTER TABLE accents MODIFY e ENUM('é', 'è') CHARSET utf8mb4;
ALTER TABLE accents CONVERT TO CHARSET latin1; -- unknown
CREATE TABLE padded (c CHAR(3));
INSERT INTO padded VALUES ('a');
SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH';
ALTER TABLE padded MODIFY c VARCHAR(3); -- rewrite
