-- A session logs statements in place of rows. A trigger, a function and a view write tables that no statement names.
-- A temporary table then takes a captured table's name, and its ALTER and TRUNCATE are logged like any other.
-- The last trigger's table has a foreign key to it, so MySQL does not log which databases were used.
CREATE DATABASE binlog_statement_format;
CREATE DATABASE binlog_statement_format_audit;
USE binlog_statement_format;
CREATE TABLE orders (id INT PRIMARY KEY, total INT);
CREATE TABLE counters (id INT PRIMARY KEY, n INT);
CREATE TABLE binlog_statement_format_audit.log (id INT PRIMARY KEY);
CREATE VIEW counter_view AS SELECT id, n FROM counters;
CREATE TRIGGER audit AFTER INSERT ON orders FOR EACH ROW INSERT INTO binlog_statement_format_audit.log VALUES (NEW.id);
DELIMITER //
CREATE FUNCTION bump() RETURNS INT DETERMINISTIC BEGIN UPDATE counters SET n = n + 1; RETURN 1; END//
DELIMITER ;
INSERT INTO counters VALUES (1, 0), (2, 0);
INSERT INTO orders VALUES (1, 10);
-- @start
USE binlog_statement_format;
SET binlog_format = STATEMENT;
INSERT INTO orders VALUES (2, 20);
-- @compare
USE binlog_statement_format;
SET binlog_format = STATEMENT;
UPDATE orders SET total = bump() WHERE id = 1;
-- @compare
USE binlog_statement_format;
SET binlog_format = STATEMENT;
DELETE FROM counter_view WHERE id = 2;
DO bump();
-- @compare
USE binlog_statement_format;
SET binlog_format = STATEMENT;
CREATE TEMPORARY TABLE orders (other INT);
ALTER TABLE orders ADD note INT;
TRUNCATE TABLE orders;
DROP TEMPORARY TABLE orders;
-- @compare
USE binlog_statement_format;
CREATE TABLE notes (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES binlog_statement_format_audit.log (id));
SET binlog_format = STATEMENT;
INSERT INTO orders VALUES (3, 30);
