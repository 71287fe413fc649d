//! Gives an old row today's columns, and tells whether DDL has removed it since.

use lockstep_control::Schema;
use lockstep_table::{ColumnType, Condition, Test};
use lockstep_wire::{Action, fields, json_name, text_of};

use super::origin::Origin;

/// What has become of a row.
#[derive(Debug, PartialEq)]
pub enum Fate {
    Stays,
    /// It has left with its partition.
    Removed,
    /// Its key does not fit the table any more, so MySQL had deleted it by then.
    Obsolete,
}

struct Projected {
    /// It is JSON text.
    name: String,
    origin: Origin,
    is_in_key: bool,
}

/// A test of the value that a column had when a partition was removed.
struct Bound {
    origin: Origin,
    kind: ColumnType,
    test: Test,
}

pub struct Projection {
    columns: Vec<Projected>,
    /// A row is gone if it meets all bounds of any one list.
    removals: Vec<Vec<Bound>>,
    old_width: usize,
}

impl Projection {
    /// Projects rows from the first schema to the last. `None` if the rows can stay as they are.
    pub fn over(schemas: &[Schema]) -> Option<Self> {
        let (old, new) = (&schemas.first()?.definition, &schemas.last()?.definition);
        let key = new.key();
        let columns = new.columns.iter().map(|column| Projected {
            name: json_name(&column.name),
            origin: Origin::of(schemas, column.id),
            is_in_key: key.contains(&column),
        });
        let projection = Self {
            columns: columns.collect(),
            removals: removals(schemas),
            old_width: old.columns.len(),
        };
        let names = old.columns.iter().map(|column| &column.name);
        let mut places = projection.columns.iter().enumerate();
        let is_same = names.eq(new.columns.iter().map(|column| &column.name))
            && places.all(|(place, column)| column.origin.is_field(place))
            && projection.removals.is_empty();
        (!is_same).then_some(projection)
    }

    /// `None` if the image is not of the first schema.
    pub fn write(&self, image: &[u8], out: &mut Vec<u8>) -> Option<Fate> {
        let values: Vec<_> = fields(image).map(|(_, value)| value).collect();
        (values.len() == self.old_width).then(|| out.clear())?;
        for column in &self.columns {
            out.push(if out.is_empty() { b'{' } else { b',' });
            out.extend_from_slice(column.name.as_bytes());
            out.push(b':');
            match column.origin.value(&values) {
                Some(value) => out.extend_from_slice(&value),
                None if column.is_in_key => return Some(Fate::Obsolete),
                // Doris may refuse the value, and a later record of the row has the right one.
                None => out.extend_from_slice(b"null"),
            }
        }
        out.push(b'}');
        let is_met = |bound: &Bound| {
            let passes = |value: &[u8]| {
                bound
                    .test
                    .is_passed_by(&bound.kind, text_of(value).as_deref())
            };
            bound
                .origin
                .value(&values)
                .is_some_and(|value| passes(&value))
        };
        let is_removed = self.removals.iter().any(|all| all.iter().all(is_met));
        Some(if is_removed {
            Fate::Removed
        } else {
            Fate::Stays
        })
    }
}

fn removals(schemas: &[Schema]) -> Vec<Vec<Bound>> {
    let mut removals = Vec::new();
    for (age, schema) in schemas.iter().enumerate().skip(1) {
        let Action::RemoveRows(rows) = &schema.action else {
            continue;
        };
        let bound = |Condition { column, test }: &Condition| {
            Some(Bound {
                kind: schema.definition.column(*column)?.kind.clone(),
                origin: Origin::of(&schemas[..=age], *column),
                test: test.clone(),
            })
        };
        let lists = rows.any_of.iter();
        removals.extend(lists.filter_map(|all| all.iter().map(bound).collect()));
    }
    removals
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lockstep_control::{Entry, Place, SchemaHistory};
    use lockstep_table::{Mask, MaskedColumn, TableDef, TableName};
    use lockstep_wire::{Action, DdlRecord, SchemaVersion, Sequence, TableChange, TableId};

    use super::*;

    /// Projects a row from the first of two versions, which differ in the mask of `mail`.
    fn projected(masks: [Option<Mask>; 2]) -> String {
        let (name, mut schema_history) = (TableName::new("d", "t"), SchemaHistory::default());
        let create =
            "CREATE TABLE t (id INT NOT NULL, mail TEXT, PRIMARY KEY (id)) CHARSET=utf8mb4";
        let plain = lockstep_ddl::definition(create, &name, false).unwrap();
        for (version, mask) in (1..).zip(masks) {
            let (column, rule) = (plain.columns[1].id, (name.clone(), "mail".to_owned()));
            let masked = Vec::from_iter(mask.map(|mask| MaskedColumn {
                column,
                name: "mail".into(),
                mask,
                rule,
                other_rules: Default::default(),
            }));
            let change = TableChange {
                table: TableId(1),
                version: SchemaVersion(version),
                name: name.clone(),
                topic: "t".into(),
                definition: Arc::new(TableDef {
                    masked,
                    ..plain.clone()
                }),
                barrier: None,
                action: Action::alter(Default::default()),
                former_names: Vec::new(),
                lives_on: false,
            };
            let record = DdlRecord {
                sequence: Sequence(version.into()),
                changes: vec![change],
                is_logged: true,
            };
            schema_history.read(&Entry::new(Place::default(), record, ""));
        }
        let image = br#"{"id":1,"mail":"old"}"#;
        let mut out = image.to_vec();
        let schemas = schema_history.table(TableId(1)).unwrap().schemas();
        if let Some(projection) = Projection::over(schemas) {
            projection.write(image, &mut out).unwrap();
        }
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_value_does_not_pass_a_change_of_its_mask() {
        let (old_key, new_key) = (Some(Mask::Hashed(1)), Some(Mask::Hashed(2)));
        for masks in [
            [None, Some(Mask::Starred)],
            [None, new_key],
            [old_key, new_key],
        ] {
            assert_eq!(projected(masks), r#"{"id":1,"mail":null}"#);
        }
        assert_eq!(projected([old_key; 2]), r#"{"id":1,"mail":"old"}"#);
    }
}
