-- Chinese text in GBK.
CREATE DATABASE bench CHARACTER SET utf8mb4;
USE bench;
CREATE TABLE reviews (id INT PRIMARY KEY, stars TINYINT, author VARCHAR(20), body VARCHAR(400)) CHARACTER SET gbk;
CREATE DATABASE bench_util;
CREATE TABLE bench_util.batch (i INT PRIMARY KEY);
INSERT INTO bench_util.batch WITH RECURSIVE s(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM s WHERE i < 999) SELECT i FROM s;
DELIMITER //
CREATE PROCEDURE fill(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    INSERT INTO reviews
      SELECT k, k % 5, CONCAT('顾客', k % 9973), CONCAT(REPEAT(ELT(1 + k % 3, '质量很好，物流也快。', '包装有些破损，客服已经处理。', '尺码偏小，建议买大一号。'), 4 + k % 9), MD5(k))
      FROM (SELECT base + i AS k FROM bench_util.batch) AS r;
    SET base = base + 1000;
  END WHILE;
END //
CREATE PROCEDURE churn(n INT) BEGIN
  DECLARE base INT DEFAULT 0;
  WHILE base < n DO
    UPDATE reviews SET stars = 5 WHERE id >= base AND id < base + 1000;
    SET base = base + 1000;
  END WHILE;
END //
DELIMITER ;
