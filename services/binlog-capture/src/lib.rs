//! Publishes MySQL's rows and DDL to Kafka.
