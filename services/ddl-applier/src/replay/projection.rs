//! Gives an old row today's columns, with the values that MySQL's ALTERs gave it. Columns are
//! matched by id.

use lockstep_control::Schema;
use lockstep_table::{Column, ColumnType};
use lockstep_wire::fields;

#[derive(Debug, PartialEq)]
enum Origin {
    Field(usize),
    /// A FLOAT that became a DOUBLE shows more digits.
    WidenedFloat(usize),
    Constant(String),
}

#[derive(Debug)]
pub struct Projection {
    /// Each column's name as JSON, and where its value comes from.
    columns: Vec<(String, Origin)>,
    old_width: usize,
}

impl Projection {
    /// Projects rows from the first schema to the last. `None` if the rows can stay as they are.
    pub fn over(schemas: &[Schema]) -> Option<Self> {
        let (old, new) = (
            &schemas.first()?.definition.columns,
            &schemas.last()?.definition.columns,
        );
        let columns = new
            .iter()
            .map(|column| (json(&column.name), origin(schemas, column)));
        let projection = Self {
            columns: columns.collect(),
            old_width: old.len(),
        };
        let is_same = old
            .iter()
            .map(|column| &column.name)
            .eq(new.iter().map(|column| &column.name))
            && projection
                .columns
                .iter()
                .enumerate()
                .all(|(place, (_, origin))| *origin == Origin::Field(place));
        (!is_same).then_some(projection)
    }

    /// `None` if the image is not of the first schema.
    pub fn write(&self, image: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let values: Vec<_> = fields(image).map(|(_, value)| value).collect();
        (values.len() == self.old_width).then(|| out.clear())?;
        for (name, origin) in &self.columns {
            out.push(if out.is_empty() { b'{' } else { b',' });
            out.extend_from_slice(name.as_bytes());
            out.push(b':');
            match origin {
                Origin::Constant(value) => out.extend_from_slice(value.as_bytes()),
                Origin::WidenedFloat(place) if values[*place] != b"null" => {
                    out.extend_from_slice(widened(str::from_utf8(values[*place]).ok()?)?.as_bytes())
                }
                Origin::Field(place) | Origin::WidenedFloat(place) => {
                    out.extend_from_slice(values[*place])
                }
            }
        }
        out.push(b'}');
        Some(())
    }
}

fn origin(schemas: &[Schema], column: &Column) -> Origin {
    let found = schemas.iter().enumerate().find_map(|(age, schema)| {
        let place = schema
            .definition
            .columns
            .iter()
            .position(|was| was.id == column.id)?;
        Some((age, schema, place))
    });
    let (age, schema, place) = found.expect("the last era has the column");
    // A new mask can be announced before the snapshot that it brings, and must not be handed the
    // old values.
    if schemas.last().is_some_and(|last| {
        last.definition.mask_of(column.id) != schema.definition.mask_of(column.id)
    }) {
        return Origin::Constant("null".into());
    }
    let widens = matches!(
        (&schema.definition.columns[place].kind, &column.kind),
        (ColumnType::Float { .. }, ColumnType::Double { .. })
    );
    match schema.fills().and_then(|fills| fills.get(&column.id)) {
        _ if age == 0 && widens => Origin::WidenedFloat(place),
        _ if age == 0 => Origin::Field(place),
        None => Origin::Constant("null".into()),
        Some(fill) => Origin::Constant(
            widened(fill)
                .filter(|_| widens)
                .unwrap_or_else(|| json(fill)),
        ),
    }
}

fn widened(float: &str) -> Option<String> {
    float
        .parse::<f32>()
        .ok()
        .map(|number| format!("{:?}", f64::from(number)))
}

fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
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
