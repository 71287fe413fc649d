//! Doris's names, types, SQL and Stream Load.
