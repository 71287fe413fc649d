-- A queue, of which churn deletes nine rows in ten.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE jobs (id BIGINT PRIMARY KEY, kind VARCHAR(20), payload VARCHAR(200), due TIMESTAMP);
CREATE DATABASE bench_util;
CREATE TABLE bench_util.batch (i INT PRIMARY KEY);
INSERT INTO bench_util.batch WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 999) SELECT i FROM s;
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    INSERT INTO jobs SELECT k, ELT(1 + k % 3, 'mail', 'resize', 'invoice'), SHA2(k, 256), '2026-01-01' + INTERVAL k SECOND
      FROM (SELECT base + i AS k FROM bench_util.batch) AS r;
    SET base = base + 1000;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    DELETE FROM jobs WHERE id >= base AND id < base + 900;
    SET base = base + 1000;
  END WHILE;
END //
DELIMITER ;
