//! What a MySQL statement does to table definitions.
