//! The ALTERs that take one layout to another. Columns are matched by id, never by name.

use std::collections::{BTreeMap, HashSet};

use lockstep_table::{ColumnId, fold_as_doris};
use lockstep_wire::SEQUENCE_COLUMN;

use super::defaults;
use crate::model::layout::{Layout, LayoutColumn};
use crate::model::step::Operation;

/// Returns the operations and the layout that they leave, or why only a new table can get there.
pub fn plan_alter(
    old: &Layout,
    mut new: Layout,
    fills: &BTreeMap<ColumnId, String>,
) -> Result<(Vec<Operation>, Layout), String> {
    let identity = |column: &LayoutColumn| (column.id, column.kind);
    if !old.key().map(identity).eq(new.key().map(identity)) {
        return Err("Doris cannot change a table's key".into());
    }
    if !old.has_settings_of(&new) {
        return Err("its partition column or its settings changed".into());
    }
    for column in &mut new.columns {
        column.default = match old.column(column.id) {
            Some(was) if was.kind.widens_to(column.kind) && was.encoding == column.encoding => {
                was.default.clone()
            }
            Some(was) => {
                return Err(format!(
                    "Doris cannot convert column {:?} from {} to {}",
                    column.name, was.kind, column.kind
                ));
            }
            None => fills
                .get(&column.id)
                .map(|fill| defaults::for_fill(column, fill))
                .transpose()?,
        };
    }
    let kept: Vec<_> = old
        .columns
        .iter()
        .filter_map(|was| Some((was, new.column(was.id)?)))
        .collect();

    let dropped = old
        .columns
        .iter()
        .filter(|was| new.column(was.id).is_none());
    let mut operations: Vec<_> = dropped
        .map(|was| Operation::DropColumn {
            name: was.name.clone(),
        })
        .collect();
    operations.extend(renames(&kept));
    let retyped: Vec<_> = kept
        .iter()
        .filter(|(was, now)| was.kind != now.kind)
        .map(|&(_, now)| now.clone())
        .collect();
    if !retyped.is_empty() {
        operations.push(Operation::ModifyColumns { columns: retyped });
    }
    let mut after = SEQUENCE_COLUMN;
    for column in &new.columns {
        if old.column(column.id).is_none() {
            operations.push(Operation::AddColumn {
                column: column.clone(),
                after: after.into(),
            });
        }
        after = &column.name;
    }
    let kept_in_new_order = new
        .columns
        .iter()
        .filter(|column| old.column(column.id).is_some());
    if !kept_in_new_order
        .map(|column| column.id)
        .eq(kept.iter().map(|(was, _)| was.id))
    {
        operations.push(Operation::Reorder { names: new.names() });
    }
    operations.extend(comments(kept.into_iter(), old, &new));
    Ok((operations, new))
}

/// `pairs` are the columns as they are and as they should be.
pub fn comments<'a>(
    pairs: impl Iterator<Item = (&'a LayoutColumn, &'a LayoutColumn)>,
    old: &Layout,
    new: &Layout,
) -> Vec<Operation> {
    let changed = pairs.filter(|(was, now)| was.comment != now.comment);
    let columns = changed.map(|(_, now)| Operation::CommentColumn {
        name: now.name.clone(),
        comment: now.comment.clone(),
    });
    columns
        .chain(
            (old.comment != new.comment).then(|| Operation::CommentTable {
                comment: new.comment.clone(),
            }),
        )
        .collect()
}

/// Doris ignores case and cannot swap, so a column whose new name is in use steps aside first.
fn renames(kept: &[(&LayoutColumn, &LayoutColumn)]) -> Vec<Operation> {
    let in_use: HashSet<_> = kept
        .iter()
        .map(|(was, _)| fold_as_doris(&was.name))
        .collect();
    let (mut first, mut second) = (Vec::new(), Vec::new());
    for (was, now) in kept.iter().filter(|(was, now)| was.name != now.name) {
        let (from, to) = (was.name.clone(), now.name.clone());
        if in_use.contains(&fold_as_doris(&to)) {
            let aside = format!("_lockstep_aside_{}", was.id.0);
            first.push(Operation::RenameColumn {
                from,
                to: aside.clone(),
            });
            second.push(Operation::RenameColumn { from: aside, to });
        } else {
            first.push(Operation::RenameColumn { from, to });
        }
    }
    first.into_iter().chain(second).collect()
}

#[cfg(test)]
mod tests {
    use lockstep_config::Zone;
    use lockstep_ddl::{Change, Schema, Session, Statement};
    use lockstep_table::{Charset, TableDef, TableName};

    use super::*;

    struct One(TableDef);

    impl Schema for One {
        fn table(&self, _: &TableName) -> Option<&TableDef> {
            Some(&self.0)
        }

        fn database_charset(&self, _: &str) -> Option<&Charset> {
            Some(&self.0.charset)
        }
    }

    fn plan(clauses: &str) -> Result<Vec<String>, String> {
        let name = TableName::new("d", "t");
        let create = "CREATE TABLE t (a INT, id INT NOT NULL, b VARCHAR(4), PRIMARY KEY (id)) DEFAULT CHARSET=utf8mb4";
        let schema = One(lockstep_ddl::definition(create, &name, false).unwrap());
        let statement = lockstep_ddl::interpret(
            &format!("ALTER TABLE d.t {clauses}"),
            &Session::default(),
            &schema,
        );
        let Statement::Changes(changes) = statement else {
            panic!("not DDL")
        };
        let Change::Altered {
            definition, fills, ..
        } = &changes[0]
        else {
            panic!("not an ALTER")
        };
        let zone = Zone::default();
        let layout = |definition| Layout::of(definition, &zone, &Default::default(), None);
        let (operations, _) = plan_alter(&layout(&schema.0)?, layout(definition)?, fills)?;
        Ok(operations
            .into_iter()
            .map(|operation| {
                operation
                    .on(&name)
                    .sql("")
                    .replace("ALTER TABLE `d`.`t` ", "")
            })
            .collect())
    }

    #[test]
    fn a_first_column_goes_after_the_key() {
        assert_eq!(
            plan("ADD c INT NOT NULL FIRST").unwrap(),
            ["ADD COLUMN `c` INT NULL DEFAULT '0' AFTER `id`"]
        );
    }

    #[test]
    fn a_float_default_is_spelt_in_full() {
        assert!(
            plan("ADD c FLOAT DEFAULT 0.1").unwrap()[0].contains("DEFAULT '0.10000000149011612'")
        );
    }

    #[test]
    fn a_column_dropped_and_added_is_a_new_one() {
        assert_eq!(
            plan("DROP a, ADD a INT").unwrap(),
            ["DROP COLUMN `a`", "ADD COLUMN `a` INT NULL AFTER `b`"]
        );
    }

    #[test]
    fn swapped_names_step_aside() {
        let steps = plan("RENAME COLUMN a TO b, RENAME COLUMN b TO a").unwrap();
        assert_eq!(steps.len(), 4);
        assert!(
            steps[..2]
                .iter()
                .all(|step| step.contains("` `_lockstep_aside_")),
            "{steps:?}"
        );
    }

    #[test]
    fn of_two_names_that_doris_takes_for_equal_the_newer_is_mapped() {
        // The digests are from `sha256sum`.
        assert_eq!(
            plan("ADD `ıd` INT FIRST").unwrap(),
            ["ADD COLUMN `ıd__556cecab281f` INT NULL AFTER `id`"]
        );
        assert_eq!(
            plan("RENAME COLUMN a TO `ıd`").unwrap(),
            ["RENAME COLUMN `a` `ıd__556cecab281f`"]
        );
    }

    #[test]
    fn a_name_that_only_doris_takes_for_the_old_one_steps_aside() {
        let steps = [
            "RENAME COLUMN `id` `_lockstep_aside_1`",
            "RENAME COLUMN `_lockstep_aside_1` `ıd`",
        ];
        assert_eq!(plan("RENAME COLUMN id TO `ıd`").unwrap(), steps);
    }

    #[test]
    fn widening_and_moving_keep_the_rows() {
        let expected = [
            "MODIFY COLUMN `b` VARCHAR(36) NULL",
            "ORDER BY (`id`, `b`, `a`, `_lockstep_seq`)",
        ];
        assert_eq!(plan("MODIFY b VARCHAR(9) FIRST").unwrap(), expected);
        assert_eq!(plan("ADD INDEX (a)").unwrap(), [""; 0]);
    }

    #[test]
    fn what_doris_cannot_do_needs_a_rebuild() {
        assert!(plan("MODIFY id BIGINT").unwrap_err().contains("key"));
        assert!(
            plan("MODIFY a DECIMAL(20,0)")
                .unwrap_err()
                .contains("cannot convert")
        );
        assert!(
            plan(r"ADD c VARCHAR(9) DEFAULT 'a\\b'")
                .unwrap_err()
                .contains("no spelling")
        );
    }
}
