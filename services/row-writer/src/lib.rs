//! Loads the row topics into Doris.
