//! Applies the DDL topic to Doris.
