-- Tables for cascades and for changes without a key. Each parent has five children.
CREATE DATABASE bench;
USE bench;
CREATE TABLE customers (id INT PRIMARY KEY);
CREATE TABLE orders (
  id INT PRIMARY KEY, customer_id INT,
  FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE
);
CREATE TABLE items (
  id INT PRIMARY KEY, order_id INT, note VARCHAR(40),
  FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE CASCADE ON UPDATE CASCADE
);
CREATE TABLE agents (id INT PRIMARY KEY);
CREATE TABLE tickets (
  id INT PRIMARY KEY, agent_id INT, note VARCHAR(40),
  FOREIGN KEY (agent_id) REFERENCES agents (id) ON DELETE SET NULL
);
CREATE TABLE tags (name VARCHAR(20) PRIMARY KEY);
CREATE TABLE posts (
  id INT PRIMARY KEY, tag VARCHAR(20), note VARCHAR(40),
  FOREIGN KEY (tag) REFERENCES tags (name) ON DELETE CASCADE
);
CREATE TABLE events (n INT, is_done INT, note VARCHAR(40), INDEX (n));
CREATE TABLE visits (id INT, day DATE, total BIGINT, note VARCHAR(40), PRIMARY KEY (id, day))
  PARTITION BY RANGE (TO_DAYS(day)) (
    PARTITION january VALUES LESS THAN (TO_DAYS('2024-02-01')),
    PARTITION february VALUES LESS THAN (TO_DAYS('2024-03-01')),
    PARTITION later VALUES LESS THAN MAXVALUE
  );
CREATE TABLE accounts (id INT PRIMARY KEY, code CHAR(32) NOT NULL, total BIGINT, level INT);

-- Rows are made a thousand at a time, from a database that is not captured.
CREATE DATABASE bench_util;
CREATE TABLE bench_util.digits (d INT PRIMARY KEY);
INSERT INTO bench_util.digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE VIEW bench_util.thousand AS
  SELECT a.d * 100 + b.d * 10 + c.d AS n FROM bench_util.digits a, bench_util.digits b, bench_util.digits c;

DELIMITER //
CREATE PROCEDURE fill(size INT)
BEGIN
  DECLARE done INT DEFAULT 0;
  WHILE done < size DO
    INSERT INTO events SELECT done + n, 0, MD5(done + n) FROM bench_util.thousand WHERE done + n < size ORDER BY n;
    SET done = done + 1000;
  END WHILE;
  INSERT INTO customers SELECT n DIV 25 FROM events WHERE n % 25 = 0;
  INSERT INTO orders SELECT n DIV 5, n DIV 25 FROM events WHERE n % 5 = 0;
  INSERT INTO items SELECT n, n DIV 5, note FROM events;
  -- The first has no items, and the second gets those that are inserted later.
  INSERT INTO orders VALUES (size, NULL), (size + 1, NULL);
END//

CREATE PROCEDURE fill_others()
BEGIN
  INSERT INTO agents SELECT n DIV 5 FROM events WHERE n % 5 = 0;
  INSERT INTO tickets SELECT n, n DIV 5, note FROM events;
  INSERT INTO tags SELECT CONCAT('tag-', n DIV 5) FROM events WHERE n % 5 = 0;
  INSERT INTO posts SELECT n, CONCAT(IF(n % 2, 'TAG-', 'tag-'), n DIV 5), note FROM events;
  INSERT INTO visits SELECT n, '2024-01-01' + INTERVAL n % 365 DAY, n, note FROM events;
  INSERT INTO accounts SELECT n, note, n, 0 FROM events;
END//
