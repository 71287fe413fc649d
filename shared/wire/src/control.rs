//! What the services of a pipeline tell each other.

use lockstep_table::TableName;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Barrier, SchemaVersion, Sequence, TableId, TableVersion};

/// What the applier tells the writers about a table, on the state topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableState {
    pub table: TableId,
    pub name: TableName,
    /// Rows of this version may be loaded. Later ones wait.
    pub version: SchemaVersion,
    /// Every row up to this version is loaded, so one that comes again is discarded. Doris may be
    /// between shapes.
    pub loaded_through: SchemaVersion,
    /// The version of the table's latest change on the DDL topic, which may still wait for earlier
    /// rows. A row from before it that Doris refuses is read again from MySQL, so that it cannot
    /// hold that change up.
    #[serde(default)]
    pub latest_version: SchemaVersion,
    /// Rows below it are discarded.
    #[serde(rename = "floor")]
    pub watermark: Sequence,
    /// The watermark's place in the topic, for records that have no readable sequence.
    #[serde(rename = "floor_offsets")]
    pub watermark_offsets: Option<Barrier>,
    /// Where the version's rows are. Absent before the first version and after a drop.
    pub topic: Option<String>,
    pub target: Option<Target>,
}

/// The Doris table that receives the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: TableName,
    /// The columns, in the order of a row image.
    pub columns: Vec<TargetColumn>,
    /// What tells a shard's rows from the others' in the table.
    #[serde(default)]
    pub origin: Option<String>,
    #[serde(default)]
    pub soft_delete: bool,
    /// The table may hold rows that MySQL no longer has, which a new row of the same key must
    /// replace.
    #[serde(default)]
    pub retains_rows: bool,
    /// The places of the key's columns, in its order, if MySQL does not enforce it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chosen_key: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetColumn {
    pub source: String,
    pub name: String,
    pub key: bool,
    /// The zone into which a TIMESTAMP is converted, unless it stays in UTC.
    pub zone: Option<String>,
    /// It is in Doris's key and not in MySQL's, so a change of it moves the row.
    #[serde(default)]
    pub moves_row: bool,
    /// It is a key's date that is text in Doris and not on the wire, so the zero date must be
    /// respelt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub becomes_text: bool,
    /// It is text in Doris, and its date goes to a column of its own that chooses the partition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gives_partition: bool,
}

/// What a sink or an operator asks for, on the requests topic.
///
/// A table may be renamed before its request is read, so a name counts only where `id` or `seen` is
/// absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    /// Doris cannot reach the table's shape at `version`. Any snapshot begun after that version
    /// answers it.
    Rebuild {
        table: TableId,
        version: SchemaVersion,
        reason: String,
    },
    /// A sink needs what each changed row held before, which a read by key cannot tell.
    OldValues { table: TableId },
    /// Rows left the topic before they were loaded.
    RowsLost { topic: String },
    /// A load or statement for `table` may have reached Doris after its sender was replaced. By
    /// then another table may have had one of its `names`.
    Repair {
        table: TableId,
        names: Vec<TableName>,
    },
    /// A process takes a role that only one may have.
    Claim { role: String, process: String },
    Resync {
        table: TableName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<TableId>,
    },
    /// It also accepts a source that lacks transactions which are already published.
    ResyncAll,
    /// Reads the rows of the table's dead letters before `next_offset` again, or without keys all
    /// its rows.
    Redrive {
        table: TableName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seen: Option<TableVersion>,
        keys: Option<Vec<String>>,
        next_offset: i64,
    },
    /// Doris has wrong values for these keys. In a table without a key, it asks for all rows.
    Reread {
        table: TableName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seen: Option<TableVersion>,
        keys: Vec<String>,
        /// Only Doris has these. A delete is published for each that MySQL still lacks.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        extra: Vec<String>,
    },
    /// Doris has wrong rows that only a new table is sure to be rid of.
    Damaged {
        table: TableName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<TableId>,
    },
    /// Loads the table's rows from Kafka again: all, or those published since a time.
    Replay {
        sink: String,
        table: TableId,
        since_ms: Option<i64>,
    },
    Pause {
        sink: String,
        table: TableName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<TableId>,
    },
    Resume {
        sink: String,
        table: TableName,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<TableId>,
    },
}

/// A row that was left out, on the dead-letter topic.
#[derive(Debug, Serialize, Deserialize)]
pub struct DeadLetter {
    pub table: TableName,
    /// The table's id, and the version that the row was written for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<TableVersion>,
    /// The sink that left the row out. Absent if capture did, so that every sink lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sink: Option<String>,
    /// The key as it is on the row topic. Absent if it is unknown, or the table has none.
    pub key: Option<String>,
    pub reason: String,
    /// The topic, partition and offset of a record that was published.
    pub origin: Option<(String, i32, i64)>,
    /// That record, if it is JSON.
    pub record: Option<Box<RawValue>>,
}
