//! Carries a table's tasks through DDL that needs no snapshot. No I/O happens here.

use std::collections::BTreeMap;

use lockstep_table::{Column, ColumnId, ColumnType, Condition, RemovedRows, TableDef};
use lockstep_wire::{field, fields, json_name, object, text_of};

use super::task::Work;

pub struct Alter<'a> {
    pub old: &'a TableDef,
    pub new: &'a TableDef,
    /// The values that existing rows got in added columns.
    pub fills: &'a BTreeMap<ColumnId, String>,
    pub misfits: &'a [Condition],
}

impl Alter<'_> {
    /// `None` if a column that the work needs is gone, or its values are now spelt otherwise or
    /// may have changed.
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
                .filter(|now| now.kind.is_spelt_as(&was.kind))?;
            carried.push((json_name(&now.name), value));
        }
        Some(object(carried))
    }

    fn image(&self, image: &str) -> Option<String> {
        if self.misfits.iter().any(|it| meets(self.old, image, it)) {
            return None;
        }
        let mut carried = Vec::new();
        for column in &self.new.columns {
            let value = match self.old.column(column.id) {
                Some(was) if column.kind.is_spelt_as(&was.kind) => {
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

/// The removal of partitions. Such a table has no foreign keys, so its tasks are held changes.
pub struct Removal<'a> {
    pub definition: &'a TableDef,
    pub rows: &'a RemovedRows,
}

impl Removal<'_> {
    /// A row that has gone needs no delete, and must not come. `None` if one is in doubt.
    pub fn carry(&self, work: &Work) -> Option<Work> {
        let Work::Change {
            before,
            after,
            logged,
        } = work
        else {
            return None;
        };
        let meets = |image: &str, condition| meets(self.definition, image, condition);
        let mut images = before.iter().chain(after);
        if images.any(|image| self.rows.doubts.iter().any(|it| meets(image, it))) {
            return None;
        }
        let stays = |image: &String| {
            let mut lists = self.rows.any_of.iter();
            !lists.any(|all| all.iter().all(|it| meets(image, it)))
        };
        Some(Work::Change {
            before: before.clone().filter(stays),
            after: after.clone().filter(stays),
            logged: logged.clone(),
        })
    }
}

fn meets(definition: &TableDef, image: &str, condition: &Condition) -> bool {
    definition.column(condition.column).is_some_and(|column| {
        let value = field(image.as_bytes(), json_name(&column.name).as_bytes());
        let value = value.and_then(text_of);
        condition.test.is_passed_by(&column.kind, value.as_deref())
    })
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
        let Action::Alter { fills, misfits, .. } = &change.action else {
            panic!("{clauses}")
        };
        Alter {
            old: &old,
            new: &change.definition,
            fills,
            misfits,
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
    fn an_image_must_fit_a_narrower_type() {
        let [small, large] = [1, 300].map(|a| delete(&format!(r#"{{"a":{a},"b":"x","c":null}}"#)));
        assert_eq!(carried("MODIFY a TINYINT", &small), Some(small));
        assert_eq!(carried("MODIFY a TINYINT", &large), None);
    }

    #[test]
    fn a_change_loses_the_rows_that_went_with_a_partition() {
        let create = "CREATE TABLE t (a INT) PARTITION BY LIST (a) (PARTITION p VALUES IN (1), PARTITION q VALUES IN (2))";
        let change = Rehearsal::new("", create)
            .pending_changes("ALTER TABLE t DROP PARTITION p")
            .remove(0);
        let Action::RemoveRows(rows) = &change.action else {
            panic!("{:?}", change.action)
        };
        let definition = &change.definition;
        let update = |images: [Option<u8>; 2]| {
            let [before, after] = images.map(|a| Some(format!(r#"{{"a":{}}}"#, a?)));
            Work::Change {
                before,
                after,
                logged: None,
            }
        };
        let carried = |images| Removal { definition, rows }.carry(&update(images));
        assert_eq!(carried([Some(1), Some(2)]), Some(update([None, Some(2)])));
        assert_eq!(carried([Some(2), Some(1)]), Some(update([Some(2), None])));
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
