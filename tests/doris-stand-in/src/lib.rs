//! A stand-in for Apache Doris, for tests.
