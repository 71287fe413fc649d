//! Rows that a repair has found only in Doris. Their deletes go through Kafka, so that a replay and
//! every sink has them.
//!
//! Each key is read like any stale key, and deleted only if MySQL lacks it. So a row that MySQL
//! gains meanwhile stays. Nothing here is stored: after a restart or DDL, a stale key whose row is
//! gone costs a snapshot, which repairs it too.

use std::collections::{HashMap, HashSet};

use lockstep_table::TableDef;
use lockstep_wire::{TableId, fields};

#[derive(Default)]
pub struct ExtraRows(HashMap<TableId, HashSet<Vec<u8>>>);

impl ExtraRows {
    pub fn add(&mut self, table: TableId, key: &[u8]) {
        self.0.entry(table).or_default().insert(key.into());
    }

    pub fn forget(&mut self, table: TableId) {
        self.0.remove(&table);
    }

    /// Whether each of the keys was expected to have no row.
    pub fn explain<'a>(&self, table: TableId, gone: impl IntoIterator<Item = &'a Vec<u8>>) -> bool {
        gone.into_iter()
            .all(|key| self.0.get(&table).is_some_and(|extra| extra.contains(key)))
    }

    pub(super) fn remove(&mut self, table: TableId, key: &[u8]) {
        if let Some(extra) = self.0.get_mut(&table) {
            extra.remove(key);
        }
    }
}

/// The image of a delete that was logged with only its key. `None` unless the key is one of this
/// table's.
pub fn key_image(definition: &TableDef, key: &[u8]) -> Option<Vec<u8>> {
    let quoted = |name: &str| serde_json::Value::from(name).to_string().into_bytes();
    let parts: Vec<_> = fields(key).collect();
    let names: Vec<_> = definition
        .key()
        .iter()
        .map(|column| quoted(&column.name))
        .collect();
    if names.is_empty()
        || !names
            .iter()
            .map(Vec::as_slice)
            .eq(parts.iter().map(|&(name, _)| name))
    {
        return None;
    }
    let mut image = Vec::new();
    for column in &definition.columns {
        let name = quoted(&column.name);
        image.push(if image.is_empty() { b'{' } else { b',' });
        image.extend_from_slice(&name);
        image.push(b':');
        image.extend_from_slice(
            parts
                .iter()
                .find(|(part, _)| *part == name)
                .map_or(b"null", |&(_, value)| value),
        );
    }
    image.push(b'}');
    Some(image)
}

#[cfg(test)]
mod tests {
    use lockstep_table::TableName;

    use super::*;

    #[test]
    fn a_delete_has_every_column_and_only_the_key_s_values() {
        let create = "CREATE TABLE t (n INT NOT NULL, v INT, w CHAR(9) NOT NULL, PRIMARY KEY (w, n)) CHARSET=utf8mb4";
        let definition =
            lockstep_ddl::definition(create, &TableName::new("d", "t"), false).unwrap();
        let image = |key: &str| {
            key_image(&definition, key.as_bytes()).map(|image| String::from_utf8(image).unwrap())
        };
        assert_eq!(
            image(r#"{"w":"a,\"","n":1}"#).as_deref(),
            Some(r#"{"n":1,"v":null,"w":"a,\""}"#)
        );
        assert_eq!(
            [
                image(r#"{"n":1,"w":"a"}"#),
                image(r#"{"w":"a"}"#),
                image("")
            ],
            [None, None, None]
        );
    }

    #[test]
    fn only_a_key_that_a_repair_named_may_be_gone() {
        let (mut extra, table) = (ExtraRows::default(), TableId(1));
        extra.add(table, b"a");
        assert!(extra.explain(table, &[b"a".into()]) && extra.explain(TableId(2), &[]));
        assert!(
            !extra.explain(table, &[b"a".into(), b"b".into()])
                && !extra.explain(TableId(2), &[b"a".into()])
        );
    }
}
