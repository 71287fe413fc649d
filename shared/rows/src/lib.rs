//! MySQL rows, from binlog, snapshot or Debezium, as JSON bytes. `docs/types.md` gives the mapping.
//!
//! Invariant: a row has the same bytes whichever way it came. The paths only unpack values,
//! and hand them to the same writers.
//!
//! The output is compact UTF-8 JSON with no raw newline, and no value is an object or an array.

mod binlog;
mod bounds;
mod charset;
mod charset_table;
mod codec;
mod compressed;
mod cursor;
mod debezium;
mod decimal;
mod error;
mod jsonb;
mod labels;
mod lookup;
mod number;
mod partial;
mod session;
mod snapshot;
mod string;
mod table_map;
mod temporal;

pub use binlog::{BinlogDecoder, Spans};
pub use bounds::{bound_comparison, bound_literals};
pub use charset::Charsets;
pub use codec::RowCodec;
pub use compressed::inflate;
pub use debezium::{Sent, debezium_key, debezium_row};
pub use error::{Mismatch, RowError};
pub use lookup::{key_condition, values_condition};
pub use partial::PartialImage;
pub use session::{Zoned, own_session};
pub use snapshot::{SNAPSHOT_SESSION, snapshot_key, snapshot_row};
pub use table_map::{bind, bind_with_row_id};
