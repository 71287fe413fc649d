//! Carries a table's tasks through an ALTER that keeps its values. No I/O happens here.

use std::collections::BTreeMap;

use lockstep_table::{Column, ColumnId, ColumnType, TableDef};
use lockstep_wire::{field, fields, json_name, object};

use super::task::Work;

pub struct Alter<'a> {
    pub old: &'a TableDef,
    pub new: &'a TableDef,
    /// The values that existing rows got in added columns.
    pub fills: &'a BTreeMap<ColumnId, String>,
}

impl Alter<'_> {
    /// `None` if a column that the work needs is gone, or its values are now spelt otherwise.
    pub fn carry(&self, work: &Work) -> Option<Work> {
        let image = |image: &Option<String>| match image {
            Some(image) => self.image(image).map(Some),
            None => Some(None),
        };
        Some(match work {
            Work::Children(values) => Work::Children(self.values(values)?),
            Work::Suspect(values) => Work::Suspect(self.values(values)?),
            Work::Arrival(values) => Work::Arrival(self.values(values)?),
            Work::Clear(values) => Work::Clear(self.values(values)?),
            Work::Change {
                before,
                after,
                logged,
            } => Work::Change {
                before: image(before)?,
                after: image(after)?,
                logged: logged.clone(),
            },
        })
    }

    fn values(&self, values: &str) -> Option<String> {
        let mut carried = Vec::new();
        for (name, value) in fields(values.as_bytes()) {
            let was = self
                .old
                .named(&serde_json::from_slice::<String>(name).ok()?)?;
            let now = self
                .new
                .column(was.id)
                .filter(|now| is_spelt_as(now, was))?;
            carried.push((json_name(&now.name), value));
        }
        Some(object(carried))
    }

    fn image(&self, image: &str) -> Option<String> {
        let mut carried = Vec::new();
        for column in &self.new.columns {
            let value = match self.old.column(column.id) {
                Some(was) if is_spelt_as(column, was) => {
                    field(image.as_bytes(), json_name(&was.name).as_bytes())?.to_vec()
                }
                Some(_) => return None,
                None => self.fill(column)?.into_bytes(),
            };
            carried.push((json_name(&column.name), value));
        }
        Some(object(carried))
    }

    fn fill(&self, column: &Column) -> Option<String> {
        use ColumnType::*;
        let Some(text) = self.fills.get(&column.id) else {
            return Some("null".into());
        };
        match column.kind {
            Int { .. } | Year | Bit { .. } | Float { .. } | Double { .. } => Some(text.clone()),
            _ => serde_json::to_string(text).ok(),
        }
    }
}

fn is_spelt_as(now: &Column, was: &Column) -> bool {
    use ColumnType::*;
    match (&was.kind, &now.kind) {
        (Int { .. }, Int { .. })
        | (
            Char { .. } | VarChar { .. } | Text { .. },
            Char { .. } | VarChar { .. } | Text { .. },
        )
        | (Binary { .. } | VarBinary { .. } | Blob { .. }, VarBinary { .. } | Blob { .. })
        | (Enum(_), Enum(_))
        | (Set(_), Set(_)) => true,
        (Decimal { scale, .. }, Decimal { scale: now, .. }) => scale == now,
        (was, now) => was == now,
    }
}

#[cfg(test)]
mod tests {
    use lockstep_wire::Action;

    use super::*;
    use crate::rehearsal::Rehearsal;

    fn carried(clauses: &str, work: &Work) -> Option<Work> {
        let mut rehearsal = Rehearsal::new("", "CREATE TABLE t (a INT, b VARCHAR(5), c DATE)");
        let old = rehearsal.entry("t").definition.clone();
        let change = rehearsal
            .pending_changes(&format!("ALTER TABLE t {clauses}"))
            .remove(0);
        let Action::Alter { fills, .. } = &change.action else {
            panic!("{clauses}")
        };
        Alter {
            old: &old,
            new: &change.definition,
            fills,
        }
        .carry(work)
    }

    fn delete(image: &str) -> Work {
        Work::Change {
            before: Some(image.into()),
            after: None,
            logged: None,
        }
    }

    #[test]
    fn an_image_gets_the_new_columns() {
        let work = delete(r#"{"a":1,"b":"x","c":null}"#);
        let clauses = "ADD n INT DEFAULT 7 FIRST, DROP a, CHANGE b a TEXT, ADD s CHAR(2) DEFAULT '7', ADD z INT";
        assert_eq!(
            carried(clauses, &work),
            Some(delete(r#"{"n":7,"a":"x","c":null,"s":"7","z":null}"#))
        );
        assert_eq!(carried("MODIFY c DATETIME", &work), None);
    }

    #[test]
    fn values_need_only_their_own_columns() {
        let children = |values: &str| Work::Children(values.into());
        let work = children(r#"{"a":1}"#);
        assert_eq!(
            carried("CHANGE a z BIGINT, MODIFY c DATETIME", &work),
            Some(children(r#"{"z":1}"#))
        );
        assert_eq!(carried("DROP a", &work), None);
    }
}
