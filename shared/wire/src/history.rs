//! Flink CDC's shape for a record on the DDL topic.

use lockstep_table::{Column, ColumnType, IntWidth, LobSize};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::format::Versioned;
use crate::{Action, DdlRecord, FormatError, SchemaVersion, Source, TableChange};

/// The MySQL statement behind a record.
#[derive(Clone, Copy, Debug)]
pub struct Statement<'a> {
    pub source: Source<'a>,
    pub end_pos: u64,
    /// Empty for a step of a snapshot that no statement caused.
    pub text: &'a str,
}

/// The MySQL statement in an encoded record.
pub fn statement_in(bytes: &[u8]) -> Result<String, FormatError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Outer {
        history_record: String,
    }
    #[derive(Deserialize)]
    struct History {
        ddl: String,
    }
    Ok(
        serde_json::from_str::<History>(&serde_json::from_slice::<Outer>(bytes)?.history_record)?
            .ddl,
    )
}

pub(crate) fn encode(ddl: &DdlRecord, statement: &Statement) -> Vec<u8> {
    let Statement {
        source,
        end_pos,
        text,
    } = statement;
    let name = &ddl.changes[0].name;
    let history = json!({
        "source": {"file": source.file, "pos": source.pos, "server_id": source.server_id},
        "position": {
            "transaction_id": null,
            "ts_sec": source.ts_ms / 1000,
            "file": source.file,
            "pos": end_pos,
            "server_id": source.server_id,
        },
        "databaseName": name.database,
        "ddl": text,
        "tableChanges": ddl.changes.iter().filter_map(table_change).collect::<Vec<_>>(),
    });
    let record = json!({"source": source.block(name), "historyRecord": history.to_string(), "lockstep": Versioned::new(ddl)});
    record.to_string().into_bytes()
}

fn table_change(change: &TableChange) -> Option<Value> {
    let kind = match change.action {
        Action::Truncate
        | Action::RemovePartition
        | Action::RemoveRows(_)
        | Action::Drop
        | Action::SnapshotEnd => {
            return None;
        }
        _ if change.version == SchemaVersion(1) => "CREATE",
        _ => "ALTER",
    };
    let quoted = |part: &str| format!("\"{}\"", part.replace('"', "\"\""));
    let definition = &change.definition;
    Some(json!({
        "type": kind,
        "id": format!("{}.{}", quoted(&change.name.database), quoted(&change.name.table)),
        "table": {
            "defaultCharsetName": definition.charset,
            "primaryKeyColumnNames": definition.key().iter().map(|column| &column.name).collect::<Vec<_>>(),
            "columns": definition.columns.iter().zip(1..).map(column).collect::<Vec<_>>(),
        },
        "comment": non_empty(&definition.comment),
    }))
}

fn non_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

fn column((column, position): (&Column, u32)) -> Value {
    use ColumnType::*;
    let (mut type_name, jdbc_type, length) = describe(&column.kind);
    if let Int { unsigned: true, .. }
    | Decimal { unsigned: true, .. }
    | Float { unsigned: true, .. }
    | Double { unsigned: true, .. } = column.kind
    {
        type_name.push_str(" UNSIGNED");
    }
    let (charset, labels) = match &column.kind {
        Char { charset, .. } | VarChar { charset, .. } | Text { charset, .. } => {
            (Some(charset), &[][..])
        }
        Enum(members) | Set(members) => (Some(&members.charset), &members.labels[..]),
        _ => (None, &[][..]),
    };
    let mut value = json!({
        "name": column.name,
        "jdbcType": jdbc_type,
        "typeName": type_name,
        "typeExpression": type_name,
        "charsetName": charset,
        "position": position,
        "optional": column.nullable,
        "autoIncremented": column.auto_increment,
        "generated": column.auto_increment || column.generated.is_some(),
        "comment": non_empty(&column.comment),
        "hasDefaultValue": column.nullable,
        "enumValues": labels.iter().map(|label| format!("'{}'", label.replace('\'', "''"))).collect::<Vec<_>>(),
    });
    if let Some(length) = length {
        value["length"] = length.into();
    }
    if let Decimal { scale, .. } = column.kind {
        value["scale"] = scale.into();
    }
    value
}

/// The type's name, its number in `java.sql.Types`, and its length.
fn describe(kind: &ColumnType) -> (String, i32, Option<u32>) {
    use ColumnType::*;
    let lob = |size: &LobSize, family: &str| {
        ["TINY", "", "MEDIUM", "LONG"][*size as usize].to_owned() + family
    };
    let decimals = |fraction: &u8| Some(u32::from(*fraction)).filter(|&fraction| fraction > 0);
    let (name, jdbc_type, length) = match kind {
        Int {
            width: IntWidth::Tiny,
            ..
        } => ("TINYINT", 5, None),
        Int {
            width: IntWidth::Small,
            ..
        } => ("SMALLINT", 5, None),
        Int {
            width: IntWidth::Medium,
            ..
        } => ("MEDIUMINT", 4, None),
        Int {
            width: IntWidth::Int,
            ..
        } => ("INT", 4, None),
        Int {
            width: IntWidth::Big,
            ..
        } => ("BIGINT", -5, None),
        Decimal { precision, .. } => ("DECIMAL", 3, Some(u32::from(*precision))),
        Float { .. } => ("FLOAT", 6, None),
        Double { .. } => ("DOUBLE", 8, None),
        Bit { bits } => ("BIT", -7, Some(u32::from(*bits))),
        Year => ("YEAR", 4, None),
        Date => ("DATE", 91, None),
        Time { fraction } => ("TIME", 92, decimals(fraction)),
        DateTime { fraction } => ("DATETIME", 93, decimals(fraction)),
        Timestamp { fraction } => ("TIMESTAMP", 2014, decimals(fraction)),
        Char { chars, .. } => ("CHAR", 1, Some(*chars)),
        VarChar { chars, .. } => ("VARCHAR", 12, Some(*chars)),
        Text { size, .. } => return (lob(size, "TEXT"), 12, None),
        Binary { bytes } => ("BINARY", -2, Some(*bytes)),
        VarBinary { bytes } => ("VARBINARY", -3, Some(*bytes)),
        Blob { size } => return (lob(size, "BLOB"), 2004, None),
        Enum(_) => ("ENUM", 1, None),
        Set(_) => ("SET", 1, None),
        Json => ("JSON", 1111, None),
        Geometry { shape } => return (shape.to_uppercase(), 1111, None),
        Vector { dimensions } => ("VECTOR", 1111, Some(*dimensions)),
        Packed { format } => (format.name(), 12, Some(format.chars().into())),
    };
    (name.into(), jdbc_type, length)
}
