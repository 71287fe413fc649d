//! Rows as the lines of a Stream Load body.

use anyhow::{Context, Result};
use bytes::Bytes;
use lockstep_config::Zone;
use lockstep_wire::{
    DELETED_COLUMN, ORIGIN_COLUMN, PARTITION_COLUMN, Row, SEQUENCE_COLUMN, Target, fields,
};

use crate::{Load, LoadError, text_dates, utc_to_zone};

pub(crate) const DELETE_SIGN: &str = "__DORIS_DELETE_SIGN__";
/// Stands for NULL in a partition column, which Doris does not allow. No week or year begins before
/// it.
pub const NO_DATE: &str = "0001-01-01";
/// The lowest default of `string_type_length_soft_limit_bytes`. Doris 4 has ten times as much.
const LOWEST_STRING_LIMIT: usize = 1 << 20;

pub struct Lines {
    target: Target,
    /// Each field's name as JSON, and its zone.
    fields: Vec<(String, Option<Zone>)>,
    /// Whether images can be copied as they stand.
    is_verbatim: bool,
    /// The place of the column whose change moves a row.
    mover: Option<usize>,
    /// What follows the last field, up to the sequence, by `Kind`.
    tails: [String; 3],
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Upsert,
    Removal,
    SoftDelete,
}

impl Lines {
    pub fn new(target: Target) -> Result<Self> {
        let fields = target.columns.iter().map(|column| {
            let zone = column
                .zone
                .clone()
                .map(Zone::try_from)
                .transpose()
                .map_err(anyhow::Error::msg)?;
            Ok((serde_json::to_string(&column.name)?, zone))
        });
        let fields = fields.collect::<Result<_>>()?;
        let mover = target.columns.iter().position(|column| column.moves_row);
        let is_verbatim = mover.is_none()
            && target
                .columns
                .iter()
                .all(|column| column.name == column.source && column.zone.is_none())
            && !target
                .columns
                .iter()
                .any(|column| column.becomes_text || column.gives_partition);
        let origin = target.origin.as_deref().map(serde_json::Value::from);
        let origin = origin
            .map(|origin| format!(",\"{ORIGIN_COLUMN}\":{origin}"))
            .unwrap_or_default();
        let tails = [(0, 0), (1, 0), (0, 1)].map(|(sign, flag)| {
            let flag = if target.soft_delete {
                format!(",\"{DELETED_COLUMN}\":{flag}")
            } else {
                String::new()
            };
            format!("{origin}{flag},\"{DELETE_SIGN}\":{sign},\"{SEQUENCE_COLUMN}\":")
        });
        Ok(Self {
            target,
            fields,
            is_verbatim,
            mover,
            tails,
        })
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Gives the number of lines. Leaves `body` as it was on an error.
    pub fn push(&self, row: &Row, body: &mut Vec<u8>) -> Result<u64> {
        let start = body.len();
        let mut push = || {
            let removals = self.push_removal(row, body)?;
            if !row.deleted {
                self.push_line(row.image, Kind::Upsert, row, body)?;
            }
            Ok(removals + u64::from(!row.deleted))
        };
        push().inspect_err(|_| body.truncate(start))
    }

    /// Does as `push` for only what the row deletes: itself, or its former self in another
    /// partition.
    pub fn push_removal(&self, row: &Row, body: &mut Vec<u8>) -> Result<u64> {
        let (image, kind) = match self.departure(row) {
            Some(before) => (before, Kind::Removal),
            None if !row.deleted || self.leaves_to_snapshot(row) => return Ok(0),
            None => (
                row.image,
                if self.target.soft_delete {
                    Kind::SoftDelete
                } else {
                    Kind::Removal
                },
            ),
        };
        self.push_line(image, kind, row, body).map(|()| 1)
    }

    /// A marked row keeps its values, which such a delete would empty. Capture sends one only until
    /// it hears of this sink's need for old values, and then takes a snapshot, which marks the row.
    pub fn leaves_to_snapshot(&self, row: &Row) -> bool {
        row.is_key_only && self.target.soft_delete
    }

    /// The image that the row had before, if that has another key in Doris.
    pub fn departure<'a>(&self, row: &Row<'a>) -> Option<&'a [u8]> {
        let (place, before) = self.mover.zip(row.before)?;
        let stored = |image| {
            let mut stored = Vec::new();
            self.write_value(place, fields(image).nth(place)?.1, &mut stored)
                .map(|()| stored)
        };
        (stored(before) != stored(row.image)).then_some(before)
    }

    #[inline]
    fn push_line(&self, image: &[u8], kind: Kind, row: &Row, body: &mut Vec<u8>) -> Result<()> {
        let start = body.len();
        if self.is_verbatim && kind != Kind::Removal {
            body.extend_from_slice(&image[..image.len() - 1]);
        } else {
            let rewritten = self
                .rewrite(image, kind, body)
                .context("the row does not have its table's columns");
            rewritten.inspect_err(|_| body.truncate(start))?;
        }
        body.extend_from_slice(self.tails[kind as usize].as_bytes());
        body.extend_from_slice(
            itoa::Buffer::new()
                .format(row.stored_sequence().0)
                .as_bytes(),
        );
        body.extend_from_slice(b"}\n");
        Ok(())
    }

    pub fn load(&self, body: Bytes, lines: u64) -> Load {
        let Target {
            name,
            columns,
            origin,
            soft_delete,
            ..
        } = &self.target;
        let partition = columns
            .iter()
            .find(|column| column.gives_partition)
            .map(|_| PARTITION_COLUMN);
        let own = [
            partition,
            origin.as_ref().map(|_| ORIGIN_COLUMN),
            soft_delete.then_some(DELETED_COLUMN),
        ];
        let columns = columns
            .iter()
            .map(|column| column.name.as_str())
            .chain(own.into_iter().flatten());
        let mut load = Load::new(
            name.clone(),
            columns.chain([SEQUENCE_COLUMN, DELETE_SIGN]),
            body,
            lines,
        );
        load.may_be_misspelt = origin.is_some() && !load.names_its_columns();
        load
    }

    /// The `_lockstep_seq` of the row that a line adds. `None` if it removes one.
    pub fn added_by(&self, line: &[u8]) -> Option<u64> {
        let line = line.strip_suffix(b"}\n")?;
        let (head, digits) = line.split_at(line.iter().rposition(|&byte| byte == b':')? + 1);
        let is_upsert = head.ends_with(self.tails[Kind::Upsert as usize].as_bytes());
        str::from_utf8(digits)
            .ok()?
            .parse()
            .ok()
            .filter(|_| is_upsert)
    }

    /// Whether the lines of one row mark it as deleted.
    pub fn is_soft_delete(&self, lines: &[u8]) -> bool {
        let mark = self.tails[Kind::SoftDelete as usize].as_bytes();
        self.target.soft_delete && lines.windows(mark.len()).any(|it| it == mark)
    }

    /// Names a refused row's key, and its longest value if that can be the cause.
    pub fn describe(&self, lines: &[u8], error: &LoadError) -> String {
        let line = lines
            .trim_ascii_end()
            .rsplit(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let key = fields(line)
            .zip(&self.target.columns)
            .filter(|(_, column)| column.key);
        let key: Vec<_> = key
            .map(|((_, value), _)| String::from_utf8_lossy(value))
            .collect();
        let row = if key.is_empty() {
            "a row".into()
        } else {
            format!("the row with key ({:.200})", key.join(", "))
        };
        match fields(line).max_by_key(|(_, value)| value.len()) {
            Some((column, value))
                if value.len() > LOWEST_STRING_LIMIT && error.may_be_about_length() =>
            {
                format!(
                    "column {} of {row} has about {} bytes, and Doris's backends limit that by \
                 string_type_length_soft_limit_bytes",
                    String::from_utf8_lossy(column),
                    value.len()
                )
            }
            _ => row,
        }
    }

    /// A removal carries only its key, so that a value which Doris refuses cannot keep its row from
    /// going.
    fn rewrite(&self, image: &[u8], kind: Kind, body: &mut Vec<u8>) -> Option<()> {
        let mut values = fields(image).map(|(_, value)| value);
        let mut partition = None;
        for (place, ((name, _), column)) in self.fields.iter().zip(&self.target.columns).enumerate()
        {
            body.push(if place == 0 { b'{' } else { b',' });
            body.extend_from_slice(name.as_bytes());
            body.push(b':');
            let (value, is_needed) = (
                values.next()?,
                kind != Kind::Removal || column.key || column.moves_row,
            );
            self.write_value(place, if is_needed { value } else { b"null" }, body)?;
            if column.gives_partition {
                partition = Some(text_dates::partition_of(
                    str::from_utf8(value).ok()?.trim_matches('"'),
                ));
            }
        }
        if let Some(date) = partition {
            body.extend_from_slice(format!(",\"{PARTITION_COLUMN}\":\"{date}\"").as_bytes());
        }
        values.next().is_none().then_some(())
    }

    fn write_value(&self, place: usize, value: &[u8], body: &mut Vec<u8>) -> Option<()> {
        let mut quoted =
            |text: &str| body.extend([b"\"", text.as_bytes(), b"\""].into_iter().flatten());
        match (&self.fields[place].1, value) {
            (_, b"null") if self.mover == Some(place) => quoted(NO_DATE),
            (Some(zone), [b'"', text @ .., b'"']) => {
                quoted(&utc_to_zone(str::from_utf8(text).ok()?, zone.rules())?)
            }
            (_, [b'"', text @ .., b'"']) if self.target.columns[place].becomes_text => {
                quoted(&text_dates::as_text(str::from_utf8(text).ok()?))
            }
            _ => body.extend_from_slice(value),
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use lockstep_table::TableName;
    use lockstep_wire::{SchemaVersion, Sequence, TableId, TargetColumn};

    use super::*;

    const ROW: Row = Row {
        image: br#"{"id":1}"#,
        deleted: true,
        is_insert: false,
        is_key_only: false,
        row_id: None,
        before: None,
        table: TableId(1),
        version: SchemaVersion(1),
        sequence: Sequence(9),
    };

    fn column(source: &str, name: &str, zone: Option<&str>) -> TargetColumn {
        TargetColumn {
            source: source.into(),
            name: name.into(),
            key: true,
            zone: zone.map(Into::into),
            moves_row: false,
            becomes_text: false,
            gives_partition: false,
        }
    }

    fn target(columns: Vec<TargetColumn>) -> Target {
        Target {
            name: TableName::new("d", "t"),
            columns,
            origin: None,
            soft_delete: false,
            retains_rows: false,
            chosen_key: Vec::new(),
        }
    }

    fn lines(target: Target, before: Option<&str>, image: &str, deleted: bool) -> Result<String> {
        let (image, before, mut body) = (image.as_bytes(), before.map(str::as_bytes), Vec::new());
        let row = Row {
            image,
            deleted,
            before,
            ..ROW
        };
        let count = Lines::new(target)?.push(&row, &mut body)?;
        Ok(String::from_utf8(body)
            .inspect(|body| assert_eq!(body.lines().count() as u64, count))?)
    }

    fn line(name: &str, zone: Option<&str>, image: &str, deleted: bool) -> Result<String> {
        lines(target(vec![column("at", name, zone)]), None, image, deleted)
    }

    #[test]
    fn a_row_that_moves_is_removed_for_good_even_with_soft_deletes() {
        let day = TargetColumn {
            key: false,
            moves_row: true,
            ..column("day", "day", None)
        };
        let target = Target {
            soft_delete: true,
            ..target(vec![column("id", "id", None), day])
        };
        let short = |before, deleted| {
            let lines = lines(
                target.clone(),
                before,
                r#"{"id":1,"day":"2024-01-01"}"#,
                deleted,
            )
            .unwrap();
            lines
                .replace(['"', '_'], "")
                .replace("lockstep", "")
                .replace("DORISDELETESIGN", "sign")
        };
        let stays = "{id:1,day:2024-01-01,deleted:0,sign:0,seq:9}\n";
        assert_eq!(short(Some(r#"{"id":1,"day":"2024-01-01"}"#), false), stays);
        assert_eq!(
            short(Some(r#"{"id":1,"day":null}"#), false),
            "{id:1,day:0001-01-01,deleted:0,sign:1,seq:9}\n".to_owned() + stays
        );
        assert_eq!(
            short(None, true),
            "{id:1,day:2024-01-01,deleted:1,sign:0,seq:9}\n"
        );
    }

    #[test]
    fn a_delete_without_values_removes_a_row_but_marks_none() {
        for (soft_delete, expected) in [(false, 1), (true, 0)] {
            let lines = Lines::new(Target {
                soft_delete,
                ..target(vec![column("id", "id", None)])
            })
            .unwrap();
            assert_eq!(
                lines
                    .push(
                        &Row {
                            is_key_only: true,
                            ..ROW
                        },
                        &mut Vec::new()
                    )
                    .unwrap(),
                expected
            );
        }
    }

    #[test]
    fn every_line_has_the_delete_sign_and_the_sequence() {
        let expected =
            |sign| format!("{{\"at\":1,\"__DORIS_DELETE_SIGN__\":{sign},\"_lockstep_seq\":9}}\n");
        assert_eq!(line("at", None, r#"{"at":1}"#, false).unwrap(), expected(0));
        assert_eq!(line("at", None, r#"{"at":1}"#, true).unwrap(), expected(1));
    }

    #[test]
    fn a_long_value_is_not_blamed_for_another_fault() {
        let lines = Lines::new(target(vec![column("id", "id", None)])).unwrap();
        let line = format!(r#"{{"id":7,"body":"{}"}}"#, "x".repeat(2 << 20));
        for (cause, is_blamed) in [
            (
                "the length of input string is too long than vec schema",
                true,
            ),
            ("[DATA_QUALITY_ERROR]too many filtered rows", true),
            (
                "column(day) value is incorrect while strict mode is true",
                false,
            ),
        ] {
            let described = lines.describe(
                line.as_bytes(),
                &LoadError::Rejected {
                    cause: cause.into(),
                    fix: crate::Rejection::BadValue,
                },
            );
            assert_eq!(
                described.contains("string_type_length_soft_limit_bytes"),
                is_blamed,
                "{described}"
            );
        }
    }

    #[test]
    fn names_and_zones_are_rewritten() {
        let moved = line(
            "x",
            Some("+08:00"),
            r#"{"at":"2024-12-31 20:00:00.5"}"#,
            false,
        )
        .unwrap();
        assert!(
            moved.starts_with(r#"{"x":"2025-01-01 04:00:00.5","#),
            "{moved}"
        );
        assert!(
            line("x", Some("+08:00"), r#"{"at":null}"#, false)
                .unwrap()
                .starts_with(r#"{"x":null,"#)
        );
        assert!(line("x", None, r#"{"at":1,"extra":2}"#, false).is_err());
    }
}
