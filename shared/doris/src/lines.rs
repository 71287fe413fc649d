//! Rows as the lines of a Stream Load body.

use anyhow::{Context, Result};
use bytes::Bytes;
use lockstep_config::Zone;
use lockstep_wire::{ROW_WITH_KEY, Row, SEQUENCE_COLUMN, Target, fields};

use crate::{Load, utc_to_zone};

const DELETE_SIGN: &str = "__DORIS_DELETE_SIGN__";
/// Doris's default for `string_type_length_soft_limit_bytes`.
const DEFAULT_STRING_LIMIT: usize = 1 << 20;

pub struct Lines {
    target: Target,
    /// Each field's name as JSON, and its zone.
    fields: Vec<(String, Option<Zone>)>,
    /// Whether images can be copied as they stand.
    is_verbatim: bool,
    /// What follows the last field, up to the sequence, for an upsert and for a delete.
    tails: [String; 2],
}

impl Lines {
    pub fn new(target: Target) -> Result<Self> {
        let fields = target.columns.iter().map(|column| {
            let zone = column.zone.clone().map(Zone::try_from).transpose().map_err(anyhow::Error::msg)?;
            Ok((serde_json::to_string(&column.name)?, zone))
        });
        let fields = fields.collect::<Result<_>>()?;
        let is_verbatim = target.columns.iter().all(|column| column.name == column.source && column.zone.is_none());
        let tails = [0, 1].map(|sign| format!(",\"{DELETE_SIGN}\":{sign},\"{SEQUENCE_COLUMN}\":"));
        Ok(Self { target, fields, is_verbatim, tails })
    }

    /// Leaves `body` as it was on an error.
    pub fn push(&self, row: &Row, body: &mut Vec<u8>) -> Result<()> {
        let start = body.len();
        if self.is_verbatim && !row.deleted {
            body.extend_from_slice(&row.image[..row.image.len() - 1]);
        } else {
            let rewritten = self.rewrite(row, body).context("the row does not have its table's columns");
            rewritten.inspect_err(|_| body.truncate(start))?;
        }
        body.extend_from_slice(self.tails[usize::from(row.deleted)].as_bytes());
        body.extend_from_slice(itoa::Buffer::new().format(row.sequence.0).as_bytes());
        body.extend_from_slice(b"}\n");
        Ok(())
    }

    pub fn load(&self, body: Bytes, rows: u64) -> Load {
        let columns = self.target.columns.iter().map(|column| column.name.as_str());
        Load::new(self.target.name.clone(), columns.chain([SEQUENCE_COLUMN, DELETE_SIGN]), body, rows)
    }

    /// Names a refused line's key, and its over-long value if it has one.
    pub fn describe(&self, line: &[u8]) -> String {
        let key = fields(line).zip(&self.target.columns).filter(|(_, column)| column.key);
        let key: Vec<_> = key.map(|((_, value), _)| String::from_utf8_lossy(value)).collect();
        let row = if key.is_empty() { "a row".into() } else { format!("{ROW_WITH_KEY} ({:.200})", key.join(", ")) };
        match fields(line).max_by_key(|(_, value)| value.len()) {
            Some((column, value)) if value.len() > DEFAULT_STRING_LIMIT => format!(
                "column {} of {row} has about {} bytes, and Doris's backends limit that by \
                 string_type_length_soft_limit_bytes",
                String::from_utf8_lossy(column),
                value.len()
            ),
            _ => row,
        }
    }

    /// A delete carries only its key, so that a value which Doris refuses cannot keep its row from going.
    fn rewrite(&self, row: &Row, body: &mut Vec<u8>) -> Option<()> {
        let mut values = fields(row.image).map(|(_, value)| value);
        for (position, ((name, zone), column)) in self.fields.iter().zip(&self.target.columns).enumerate() {
            body.push(if position == 0 { b'{' } else { b',' });
            body.extend_from_slice(name.as_bytes());
            body.push(b':');
            match (zone, values.next()?) {
                _ if row.deleted && !column.key => body.extend_from_slice(b"null"),
                (Some(zone), [b'"', text @ .., b'"']) => {
                    body.push(b'"');
                    body.extend_from_slice(utc_to_zone(str::from_utf8(text).ok()?, zone.rules())?.as_bytes());
                    body.push(b'"');
                }
                (_, value) => body.extend_from_slice(value),
            }
        }
        values.next().is_none().then_some(())
    }
}

#[cfg(test)]
mod tests {
    use lockstep_table::TableName;
    use lockstep_wire::{SchemaVersion, Sequence, TableId, TargetColumn};

    use super::*;

    fn line(name: &str, zone: Option<&str>, image: &str, deleted: bool) -> Result<String> {
        let column = TargetColumn { source: "at".into(), name: name.into(), key: true, zone: zone.map(Into::into) };
        let lines = Lines::new(Target { name: TableName::new("d", "t"), columns: vec![column] })?;
        let row = Row {
            image: image.as_bytes(),
            deleted,
            table: TableId(1),
            version: SchemaVersion(1),
            sequence: Sequence(9),
        };
        let mut body = Vec::new();
        lines.push(&row, &mut body)?;
        Ok(String::from_utf8(body)?)
    }

    #[test]
    fn every_line_has_the_delete_sign_and_the_sequence() {
        let expected = |sign| format!("{{\"at\":1,\"__DORIS_DELETE_SIGN__\":{sign},\"_lockstep_seq\":9}}\n");
        assert_eq!(line("at", None, r#"{"at":1}"#, false).unwrap(), expected(0));
        assert_eq!(line("at", None, r#"{"at":1}"#, true).unwrap(), expected(1));
    }

    #[test]
    fn names_and_zones_are_rewritten() {
        let moved = line("x", Some("+08:00"), r#"{"at":"2024-12-31 20:00:00.5"}"#, false).unwrap();
        assert!(moved.starts_with(r#"{"x":"2025-01-01 04:00:00.5","#), "{moved}");
        assert!(line("x", Some("+08:00"), r#"{"at":null}"#, false).unwrap().starts_with(r#"{"x":null,"#));
        assert!(line("x", None, r#"{"at":1,"extra":2}"#, false).is_err());
    }
}
