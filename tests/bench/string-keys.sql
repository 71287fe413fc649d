-- A key of a text and a number, both with wide gaps.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE readings (device VARCHAR(40), taken BIGINT, batch INT, value DOUBLE, PRIMARY KEY (device, taken), KEY (batch));
CREATE DATABASE bench_util;
CREATE TABLE bench_util.batch (i INT PRIMARY KEY);
INSERT INTO bench_util.batch WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 999) SELECT i FROM s;
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    INSERT INTO readings SELECT MD5(FLOOR(SQRT(k))), k * k, base, SIN(k)
      FROM (SELECT base + i AS k FROM bench_util.batch) AS r;
    SET base = base + 1000;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    UPDATE readings SET value = value + 1 WHERE batch = base;
    SET base = base + 1000;
  END WHILE;
END //
DELIMITER ;
