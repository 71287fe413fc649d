//! MySQL rows, from binlog or snapshot, as JSON bytes.
