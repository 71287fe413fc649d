-- Two tables of mostly text, written together: 50 tickets and 200 messages to a transaction.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE tickets (
  id INT PRIMARY KEY, subject VARCHAR(200) NOT NULL, labels SET('billing','bug','urgent','refund'), assignee VARCHAR(60),
  custom JSON, opened_at TIMESTAMP(3) NOT NULL, closed_at TIMESTAMP(3) NULL
);
CREATE TABLE messages (
  id INT PRIMARY KEY, ticket_id INT NOT NULL, sender VARCHAR(120) NOT NULL, body MEDIUMTEXT NOT NULL,
  digest BINARY(16) NOT NULL, is_read TINYINT NOT NULL, sent_at DATETIME NOT NULL
);
CREATE DATABASE bench_util;
CREATE TABLE bench_util.batch (i INT PRIMARY KEY);
INSERT INTO bench_util.batch WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 249) SELECT i FROM s;
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    START TRANSACTION;
    INSERT INTO tickets
      SELECT k, CONCAT('Order ', h, ELT(1 + h % 3, ' never came', ' was charged twice', ' est arrivée cassée')), h % 16,
        IF(h % 5, CONCAT('agent', h % 40), NULL), JSON_OBJECT('plan', 'pro', 'seats', h % 90, 'tags', JSON_ARRAY('eu', h % 7)),
        '2026-05-01' + INTERVAL k SECOND, NULL
      FROM (SELECT base + i AS k, CRC32(base + i) AS h FROM bench_util.batch WHERE i % 5 = 0) AS r;
    INSERT INTO messages
      SELECT k, k - k % 5, CONCAT('user', h % 50000, '@example.org'),
        CONCAT('Hello,\n\n', REPEAT(CONCAT('the parcel "', LEFT(SHA1(k), 10), '" is still not here. '), 1 + h % 8),
          '\nhttps://example.org/track/', SHA2(k, 256), '\n\n谢谢 🙏'),
        UNHEX(MD5(k)), 0, '2026-05-01' + INTERVAL k SECOND
      FROM (SELECT base + i AS k, CRC32(base + i) AS h FROM bench_util.batch WHERE i % 5 > 0) AS r;
    COMMIT;
    SET base = base + 250;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    START TRANSACTION;
    UPDATE tickets SET closed_at = opened_at + INTERVAL 1 DAY, assignee = NULL WHERE id >= base AND id < base + 250;
    UPDATE messages SET is_read = 1 WHERE id >= base AND id < base + 250;
    COMMIT;
    SET base = base + 250;
  END WHILE;
END //
DELIMITER ;
