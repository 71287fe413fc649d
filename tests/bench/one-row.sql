-- One row to a transaction.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE visits (id INT PRIMARY KEY, page VARCHAR(80), hits INT, at DATETIME(3));
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    INSERT INTO visits VALUES (base, CONCAT('/item/', MD5(base)), 1, '2026-01-01' + INTERVAL base SECOND);
    SET base = base + 1;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    UPDATE visits SET hits = hits + 1 WHERE id = base;
    SET base = base + 1;
  END WHILE;
END //
DELIMITER ;
