//! Decides whether the sinks can follow an ALTER with the rows that they have. No I/O happens here.

use lockstep_table::{Column, ColumnId, ColumnType, Condition, Mask, TableDef, Test};

use crate::schema::masks;

/// The character sets in which no two texts have one Unicode form.
const UNAMBIGUOUS: [&str; 4] = ["utf8mb4", "utf8mb3", "ascii", "latin1"];
/// The zero date is published as the day before this one in a key, and as NULL outside it.
const AFTER_ZERO_DATE: &str = "0000-01-02";

pub struct Alter<'a> {
    pub old: &'a TableDef,
    pub new: &'a TableDef,
    /// Some of the table's rows are yet to be read or looked up by their keys.
    pub is_busy: bool,
}

impl Alter<'_> {
    /// The rows that a sink cannot carry over, given the `misfits` of the columns' new types. An
    /// error tells why the table needs a snapshot in any case.
    pub fn misfits(&self, mut misfits: Vec<Condition>) -> Result<Vec<Condition>, &'static str> {
        if masks::differ(self.old, self.new) {
            return Err("its masks changed");
        }
        misfits.retain(|it| !self.is_unpublished(it.column));
        // A mask leaves NULL as it is.
        let is_hidden = |it: &Condition| match self.new.mask_of(it.column) {
            Some(Mask::Hashed(_) | Mask::Starred) => it.test != Test::Null,
            mask => mask.is_some(),
        };
        if misfits.iter().any(is_hidden) {
            return Err("a masked column's new type may change its values");
        }
        // Waiting keys, and an open snapshot's ranges, are in terms of the old key.
        if self.is_busy && self.changes_keys(&misfits) {
            return Err("its key changed while rows were being read by it");
        }
        if self.old.key_ids() != self.new.key_ids() {
            misfits.extend(self.misfits_of_new_key()?);
        }
        Ok(misfits)
    }

    /// Whether the sinks have anything to learn.
    pub fn is_visible(&self) -> bool {
        let repartitioned = TableDef {
            partitioning: self.new.partitioning.clone(),
            ..self.old.clone()
        };
        repartitioned != *self.new
    }

    /// Whether no published value depends on the column.
    fn is_unpublished(&self, id: ColumnId) -> bool {
        let is_read = |input: &Column| self.new.columns.iter().any(|it| it.may_read(&input.name));
        self.new.mask_of(id) == Some(Mask::Excluded) && !self.new.column(id).is_some_and(is_read)
    }

    fn changes_keys(&self, misfits: &[Condition]) -> bool {
        let (old, new) = (self.old.key(), self.new.key());
        let is_same = |(was, now): (&&Column, &&Column)| {
            was.id == now.id
                && now.kind.is_spelt_as(&was.kind)
                && misfits.iter().all(|it| it.column != now.id)
        };
        old.len() != new.len() || !old.iter().zip(&new).all(is_same)
    }

    fn misfits_of_new_key(&self) -> Result<Vec<Condition>, &'static str> {
        let (old, new) = (self.old.key_ids(), self.new.key_ids());
        if new.is_empty() {
            return Err("it has no key any more");
        }
        let is_enforced = |it: &TableDef| it.chosen_key.is_empty() && it.engine.is_ordinary();
        if !is_enforced(self.old) || !is_enforced(self.new) {
            return Err("the key changed, and MySQL may not enforce the old one or the new one");
        }
        let mut misfits = Vec::new();
        for column in &self.new.columns {
            let enters = new.contains(&column.id) && !old.contains(&column.id);
            let leaves = old.contains(&column.id) && !new.contains(&column.id);
            if enters && !self.can_identify(column) {
                return Err("the sinks' values of a column of its new key may not tell rows apart");
            }
            if let Some(chars) = room_in_key(&column.kind).filter(|_| enters) {
                misfits.push(Test::LongerThan(chars).on(column.id));
            }
            if (enters || leaves) && column.kind.is_date() {
                let zero = match column.kind {
                    ColumnType::Timestamp { .. } => "1970-01-01 00:00:01",
                    _ => AFTER_ZERO_DATE,
                };
                misfits.push(Test::Below(zero.into()).on(column.id));
                misfits.extend(enters.then(|| Test::Null.on(column.id)));
            }
        }
        Ok(misfits)
    }

    /// Whether the sinks have the column, with distinct values wherever MySQL's are distinct.
    fn can_identify(&self, column: &Column) -> bool {
        use ColumnType::*;
        let is_distinct = match &column.kind {
            Char { charset, .. } | VarChar { charset, .. } | Text { charset, .. } => {
                UNAMBIGUOUS.contains(&charset.0.as_str())
            }
            Enum(_) | Set(_) => false,
            _ => true,
        };
        is_distinct
            && self.old.column(column.id).is_some()
            && self.new.mask_of(column.id).is_none()
            && column.generated.is_none()
    }
}

/// The characters that Doris surely holds of the type in a key, if a value can have more. A copy
/// would cut such a value.
fn room_in_key(kind: &ColumnType) -> Option<u64> {
    use ColumnType::*;
    const MOST_BYTES: u64 = 65_533;
    match *kind {
        VarChar { chars, .. } if u64::from(chars) <= MOST_BYTES / 4 => None,
        VarBinary { bytes } if u64::from(bytes) <= MOST_BYTES / 4 * 3 => None,
        VarChar { .. } | Text { .. } => Some(MOST_BYTES / 4),
        // These are stored as base64, which has one byte for each character.
        VarBinary { .. } | Blob { .. } | Geometry { .. } => Some(MOST_BYTES),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use lockstep_wire::Action;

    use crate::rehearsal::Rehearsal;

    /// The tests of the ALTER's misfits, or `None` if it begins a snapshot.
    fn tests(clauses: &str, is_busy: bool) -> Option<String> {
        let mut rehearsal = Rehearsal::new(
            "{'match': 'd.t', 'mask_columns': 'secret', 'exclude_columns': ['gone', 'hidden']}",
            "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, day DATE NOT NULL, \
             s CHAR(3) CHARSET gbk NOT NULL, secret INT, gone INT, hidden INT, shown INT AS (hidden), \
             body TEXT NOT NULL, data BLOB NOT NULL)",
        );
        rehearsal.is_busy = is_busy;
        let change = rehearsal.pending_changes(&format!("ALTER TABLE t {clauses}"));
        let Action::Alter { misfits, .. } = &change[0].action else {
            return None;
        };
        Some(format!(
            "{:?}",
            Vec::from_iter(misfits.iter().map(|it| &it.test))
        ))
    }

    #[test]
    fn a_new_key_over_columns_that_the_sinks_have_needs_no_snapshot() {
        let rekey = |key| tests(&format!("DROP PRIMARY KEY, ADD PRIMARY KEY ({key})"), false);
        assert_eq!(rekey("n, id").unwrap(), "[]");
        assert_eq!(rekey("id, day").unwrap(), r#"[Below("0000-01-02"), Null]"#);
        assert_eq!(
            rekey("body(9), data(9)").unwrap(),
            "[LongerThan(16383), LongerThan(65533)]"
        );
        assert_eq!([rekey("s"), rekey("secret")], [None, None]);
        assert_eq!(tests("DROP PRIMARY KEY", false), None);
        assert_eq!(tests("DROP id, ADD k INT PRIMARY KEY", false), None);
    }

    #[test]
    fn keys_that_wait_for_a_read_survive_only_a_change_that_keeps_their_spelling() {
        assert!(tests("MODIFY id BIGINT", true).is_some());
        assert!(tests("MODIFY n TINYINT NOT NULL", true).is_some());
        for clauses in [
            "MODIFY id TINYINT",
            "MODIFY id CHAR(20)",
            "DROP id, ADD PRIMARY KEY (n)",
        ] {
            assert!(tests(clauses, false).is_some(), "{clauses}");
            assert_eq!(tests(clauses, true), None, "{clauses}");
        }
    }

    #[test]
    fn no_sink_can_test_a_masked_value() {
        assert_eq!(tests("MODIFY secret TINYINT", false), None);
        assert_eq!(tests("MODIFY gone TINYINT", false).unwrap(), "[]");
        assert_eq!(tests("MODIFY hidden INT NOT NULL", false), None);
    }
}
