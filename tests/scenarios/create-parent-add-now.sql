-- Adds time columns to a table that a foreign key refers to.
-- MySQL logs such a statement with no list of databases, and its microseconds and TIMESTAMP rule come after that gap.
-- Old rows must get the exact time, with no new snapshot.
CREATE DATABASE create_parent_add_now;
USE create_parent_add_now;
CREATE TABLE parent (id INT PRIMARY KEY);
CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id));
INSERT INTO parent VALUES (1), (2);
INSERT INTO child VALUES (1);
-- @start
USE create_parent_add_now;
SET time_zone = '+00:00', timestamp = 1700000000.123456;
ALTER TABLE parent ADD seen DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6);
ALTER TABLE child ADD seen DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6);
ALTER TABLE parent ADD stamp TIMESTAMP(3) DEFAULT CURRENT_TIMESTAMP(3);
INSERT INTO parent (id) VALUES (3);
