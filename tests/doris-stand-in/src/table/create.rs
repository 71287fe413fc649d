//! The rules of CREATE TABLE, and the text that SHOW CREATE TABLE prints.

use anyhow::{Context, Result, bail, ensure};

use super::additions::NO_COMPACTION;
use super::names::{Names, same_column};
use super::schema::{Column, DefaultValue, Schema, Sequence};
use super::types::DataType;
use crate::not_modelled;

const SEQUENCE_COLUMN_PROPERTY: &str = "function_column.sequence_col";

/// A CREATE TABLE as written.
pub struct Definition {
    pub columns: Vec<Column>,
    pub keys: Vec<String>,
    pub comment: String,
    pub hash_columns: Vec<String>,
    pub buckets: String,
    pub properties: Vec<(String, String)>,
}

impl Definition {
    pub fn into_schema(self, names: Names, backends: u8) -> Result<Schema> {
        let Self { mut columns, keys, comment, hash_columns, buckets, properties } = self;
        let is_prefix =
            keys.len() <= columns.len() && keys.iter().zip(&columns).all(|(key, c)| same_column(key, &c.name));
        ensure!(is_prefix, "Key columns should be a ordered prefix of the schema. Keys: {}", keys.join(", "));
        for (slot, column) in columns.iter_mut().enumerate() {
            ensure!(!column.key || slot < keys.len(), "Column[{}] is marked KEY but is not in the key", column.name);
            (column.slot, column.key) = (slot, slot < keys.len());
            column.check(names)?;
        }

        let slot_count = columns.len();
        let sequence = Sequence::None;
        let mut schema = Schema {
            columns,
            slot_count,
            hash_slots: vec![],
            buckets,
            sequence,
            comment,
            properties: vec![],
            views: vec![],
            indexes: vec![],
        };
        for column in &schema.columns {
            ensure!(schema.position(&column.name) == Some(column.slot), "Duplicate column name '{}'", column.name);
        }
        for name in hash_columns {
            let column = schema.column(&name).with_context(|| format!("Distribution column({name}) doesn't exist."))?;
            ensure!(column.key, "Distribution column[{name}] is not key column");
            ensure!(!schema.hash_slots.contains(&column.slot), "Duplicate distribution column {name}");
            schema.hash_slots.push(column.slot);
        }

        let mut replicas = 3;
        for (name, value) in properties {
            match (name.as_str(), value.as_str()) {
                ("replication_num", _) => {
                    replicas =
                        value.parse().ok().filter(|n| *n > 0u16).context("Replication num should be 1 or more")?;
                }
                ("enable_unique_key_merge_on_write" | "light_schema_change", "true") => {}
                (NO_COMPACTION | "enable_mow_light_delete", "true" | "false") => {}
                (SEQUENCE_COLUMN_PROPERTY, _) => {
                    let column = schema
                        .column(&value)
                        .with_context(|| format!("The specified sequence column[{value}] not exists"))?;
                    let (sequence, data_type) = (Sequence::Visible(column.slot), column.data_type);
                    set_sequence(&mut schema, sequence, data_type)?;
                    continue;
                }
                ("function_column.sequence_type", _) => {
                    let data_type = DataType::from_sql(&value, &[])?;
                    set_sequence(&mut schema, Sequence::Hidden(data_type), data_type)?;
                }
                _ => bail!(not_modelled(format_args!("the table property '{name}' = '{value}'"))),
            }
            schema.properties.push((name, value));
        }
        if schema.properties.iter().all(|(name, _)| name != NO_COMPACTION) {
            schema.properties.push((NO_COMPACTION.to_owned(), "false".to_owned()));
        }
        ensure!(
            replicas <= backends.into(),
            "replication num should be less than the number of available backends. replication num is {replicas}, \
             available backend num is {backends}"
        );
        Ok(schema)
    }
}

fn set_sequence(schema: &mut Schema, sequence: Sequence, data_type: DataType) -> Result<()> {
    ensure!(schema.sequence == Sequence::None, "The sequence_col and sequence_type cannot be set at the same time");
    let is_ordered = data_type.integer_bits().is_some() || matches!(data_type, DataType::Date | DataType::DateTime(_));
    ensure!(is_ordered, "sequence type only support integer types and date types");
    schema.sequence = sequence;
    Ok(())
}

/// Defaults are printed unescaped, as Doris prints them, so the text may not parse back.
pub fn print(table: &str, schema: &Schema, old_spellings: bool) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let comment = |before: &str, text: &str| {
        if text.is_empty() { String::new() } else { format!("{before}COMMENT {}", quote(text)) }
    };
    let list = |columns: Vec<&Column>| columns.iter().map(|c| format!("`{}`", c.name)).collect::<Vec<_>>().join(", ");

    let columns = schema.columns.iter().map(|column| {
        let null = if column.nullable { "NULL" } else { "NOT NULL" };
        let default = match &column.default {
            Some(DefaultValue::Constant(text)) => format!(" DEFAULT \"{text}\""),
            Some(clock) => format!(" DEFAULT {clock}"),
            None => String::new(),
        };
        let data_type = column.data_type.spelling(old_spellings);
        format!("  `{}` {data_type} {null}{default}{}", column.name, comment(" ", &column.comment))
    });
    let indexes = schema.indexes.iter().map(|index| {
        let columns = list(index.slots.iter().filter_map(|slot| schema.in_slot(*slot)).collect());
        format!("  INDEX {} ({columns}) USING INVERTED", index.name)
    });
    let properties = (schema.properties.iter().map(|(name, value)| (name.as_str(), value)))
        .chain(schema.sequence_column().map(|column| (SEQUENCE_COLUMN_PROPERTY, &column.name)))
        .map(|(name, value)| format!("\"{name}\" = {}", quote(value)));
    format!(
        "CREATE TABLE `{table}` (\n{}\n) ENGINE=OLAP\nUNIQUE KEY({}){}\n\
         DISTRIBUTED BY HASH({}) BUCKETS {}\nPROPERTIES (\n{}\n);",
        columns.chain(indexes).collect::<Vec<_>>().join(",\n"),
        list(schema.keys().collect()),
        comment("\n", &schema.comment),
        list(schema.hash_slots.iter().filter_map(|slot| schema.in_slot(*slot)).collect()),
        schema.buckets,
        properties.collect::<Vec<_>>().join(",\n"),
    )
}
