//! Doris's names, types, SQL and Stream Load.

mod check;
pub mod duplicates;
mod envelope;
mod frontend;
mod key_query;
mod label;
mod lines;
mod lookups;
pub mod names;
mod process_list;
#[cfg(test)]
mod recordings;
mod refusal;
mod release;
mod reply;
mod sessions;
mod spelling;
mod sql;
mod stored;
mod strays;
mod stream_load;
mod table_case;
pub mod text_dates;
mod types;
mod zone;

pub use check::findings;
pub use frontend::{Frontend, MasterOutOfReach};
pub use label::{Claim, Ending, Label};
pub use lines::{Lines, NO_DATE};
pub use lookups::{LazySql, is_refusal};
pub use process_list::SessionId;
pub use refusal::{Patience, Rejection};
pub use release::Release;
pub use sessions::{Failure, NO_TABLETS, SCAN_LIMIT};
pub use spelling::respell;
pub use sql::{
    AlterJob, LiveColumn, MOST_VALUES_IN_A_QUERY, STATEMENT_LIMIT, Sql, SqlError, quote_default,
    quote_string,
};
pub use stored::{StoredColumn, cells};
pub use strays::Strays;
pub use stream_load::{Attempt, Load, LoadError};
pub use table_case::TableCase;
pub use types::DorisType;
pub use zone::{unrepeated_in_zone, utc_to_zone};
