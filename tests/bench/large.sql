-- A JSON document and a BLOB of about 100 kB each.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE documents (id INT PRIMARY KEY, revision INT, body JSON, scan MEDIUMBLOB);
CREATE DATABASE bench_util;
CREATE TABLE bench_util.batch (i INT PRIMARY KEY);
INSERT INTO bench_util.batch WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 9) SELECT i FROM s;
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    INSERT INTO documents
      SELECT k, 1, CONCAT('[', REPEAT(CONCAT(JSON_OBJECT('sku', MD5(k), 'price', k / 8, 'tags', JSON_ARRAY(k, 'a "b"')), ','), 1100), '0]'),
        AES_ENCRYPT(REPEAT(CONCAT(SHA2(k, 512), SHA1(k), 'x'), 600), k)
      FROM (SELECT base + i AS k FROM bench_util.batch) AS r;
    SET base = base + 10;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    UPDATE documents SET revision = revision + 1 WHERE id >= base AND id < base + 10;
    SET base = base + 10;
  END WHILE;
END //
DELIMITER ;
