-- Narrow rows of numbers and times, under a key of two numbers, 500 to a transaction.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE postings (
  journal BIGINT NOT NULL, line SMALLINT NOT NULL, account INT UNSIGNED NOT NULL, currency CHAR(3) NOT NULL,
  amount DECIMAL(20,4) NOT NULL, rate DOUBLE, is_reconciled BIT(1) NOT NULL, booked_at DATETIME(6) NOT NULL,
  PRIMARY KEY (journal, line)
);
CREATE DATABASE bench_util;
CREATE TABLE bench_util.batch (i INT PRIMARY KEY);
INSERT INTO bench_util.batch WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 499) SELECT i FROM s;
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    INSERT INTO postings
      SELECT k DIV 4, k % 4, h % 90000, ELT(1 + h % 4, 'EUR', 'USD', 'CNY', 'JPY'), (CAST(h AS SIGNED) - 2147483648) / 700,
        IF(h % 4, 1 + (h % 1000) / 7e3, NULL), 0, '2026-03-01' + INTERVAL k * 1237 MICROSECOND
      FROM (SELECT base + i AS k, CRC32(base + i) AS h FROM bench_util.batch) AS r;
    SET base = base + 500;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    UPDATE postings SET is_reconciled = 1, amount = amount + 0.01 WHERE journal >= base DIV 4 AND journal < (base + 500) DIV 4;
    SET base = base + 500;
  END WHILE;
END //
DELIMITER ;
