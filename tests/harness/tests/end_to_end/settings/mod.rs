//! The `[[table]]` settings.

mod adoption;
mod chosen_key;
mod expressions;
mod keep;
mod masks;
mod retained_rows;
mod retaining_shards;
mod shaping;
mod shards;
