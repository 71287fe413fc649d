-- 300 columns of numbers, short texts and times.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE wide (id INT PRIMARY KEY);
SET group_concat_max_len = 100000;
WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 299)
SELECT CONCAT('ALTER TABLE wide ', GROUP_CONCAT('ADD c', i, ' ', ELT(1 + i % 3,
  CONCAT('INT DEFAULT (CRC32(id + ', i, ') % 100000)'),
  CONCAT('VARCHAR(8) DEFAULT (HEX(CRC32(id * ', i, ')))'),
  CONCAT('DATETIME DEFAULT (TIMESTAMP ''2026-01-01 00:00:00'' + INTERVAL id + ', i, ' MINUTE)')))) INTO @widen FROM s;
PREPARE widen FROM @widen;
EXECUTE widen;
CREATE DATABASE bench_util;
CREATE TABLE bench_util.batch (i INT PRIMARY KEY);
INSERT INTO bench_util.batch WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 99) SELECT i FROM s;
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    INSERT INTO wide (id) SELECT base + i FROM bench_util.batch;
    SET base = base + 100;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    UPDATE wide SET c3 = c3 + 1 WHERE id >= base AND id < base + 100;
    SET base = base + 100;
  END WHILE;
END //
DELIMITER ;
