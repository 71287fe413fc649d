//! ALTER DATABASE and TABLE.

use lockstep_table::TableName;

use super::{DATABASE, column, create, ignored, literal, lock_wait, options, partitions, target};
use crate::cursor::Cursor;
use crate::statement::{Change, ParseError, Result};
use crate::syntax::{Edits, Parsed, PartitionEdit, Target};

/// Clauses that leave the definition and the rows as they are.
const HARMLESS: &[&str] = &[
    "FORCE",
    "ENABLE KEYS",
    "DISABLE KEYS",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
    "DISCARD TABLESPACE",
    "SECONDARY_LOAD",
    "SECONDARY_UNLOAD",
    "UPGRADE PARTITIONING",
];

/// The clauses that take up the rest of the statement, and leave the columns and the rows as they
/// are.
const HARMLESS_TAILS: &[&str] = &[
    "ORDER BY",
    "PARTITION BY",
    "REMOVE PARTITIONING",
    "ADD PARTITION",
    "COALESCE PARTITION",
    "REORGANIZE PARTITION",
    "REBUILD PARTITION",
    "ANALYZE PARTITION",
    "CHECK PARTITION",
    "OPTIMIZE PARTITION",
    "REPAIR PARTITION",
    "DISCARD PARTITION",
];

pub fn statement(c: &mut Cursor) -> Result<Parsed> {
    if c.eat_any(DATABASE) {
        return database(c);
    }
    let mut edits = Edits::default();
    while c.at_any(&["ONLINE", "OFFLINE", "IGNORE"]) {
        if c.at("IGNORE") {
            edits.rewrite = Some("ALTER IGNORE may remove or change rows");
        }
        c.advance();
    }
    c.expect("TABLE")?;
    c.eat("IF EXISTS");
    let name = c.table_name()?;
    lock_wait(c)?;
    if let Some(moved) = moved_rows(c.clone(), &name)? {
        return Ok(moved);
    }
    // Found apart from the other clauses, so that one that is not understood cannot hide it.
    let new_name = new_name(c.clone())?.filter(|new_name| *new_name != name);
    let names_another_table = c.contains("TABLE");
    match clauses(c, &mut edits) {
        Err(error) if names_another_table => Err(error),
        outcome => Ok(Parsed::AlterTable {
            name,
            new_name,
            edits: outcome.map(|()| edits.into()),
        }),
    }
}

fn database(c: &mut Cursor) -> Result<Parsed> {
    let unnamed = options::database(&mut c.clone()).is_ok();
    let name = if unnamed {
        c.current_database()?
    } else {
        c.database_name()?
    };
    if c.eat("UPGRADE DATA DIRECTORY NAME") {
        return ignored("maintenance");
    }
    Ok(Parsed::AlterDatabase {
        name,
        charset: options::database(c)?,
    })
}

/// Clauses that take up the rest of the statement, and change rows without logging them.
fn moved_rows(mut c: Cursor, name: &TableName) -> Result<Option<Parsed>> {
    let is_unchecked = c.contains("WITHOUT VALIDATION");
    // Only ALGORITHM, LOCK and VALIDATION can come before these clauses.
    while c.at_any(&["ALGORITHM", "LOCK", "WITH", "WITHOUT"]) {
        c.seek(",");
    }
    let changed = |name: &TableName, reason: &str| Change::RowsChanged {
        name: name.clone(),
        reason: reason.into(),
    };
    let other_table = |c: &mut Cursor| {
        c.seek("TABLE");
        c.table_name()
    };
    // Rows that fit no new list partition are deleted.
    let relists = c.at("REORGANIZE PARTITION") && c.contains("VALUES IN");
    let (edit, removes, others) = if relists || c.at_any(&["DROP PARTITION", "TRUNCATE PARTITION"])
    {
        (partitions::clause(c), true, Vec::new())
    } else if c.at_any(&["IMPORT TABLESPACE", "IMPORT PARTITION"]) {
        (
            Some(PartitionEdit::TakeUnchecked),
            false,
            vec![changed(name, "a tablespace was imported")],
        )
    } else if c.eat("EXCHANGE PARTITION") {
        let other = changed(&other_table(&mut c)?, "it was exchanged with a partition");
        let edit = is_unchecked.then_some(PartitionEdit::TakeUnchecked);
        (edit, true, vec![other])
    } else if c.eat("CONVERT PARTITION") {
        let other = Change::unknown(other_table(&mut c)?, "a partition became a table");
        (Some(PartitionEdit::Unreadable), true, vec![other])
    } else if c.eat("CONVERT TABLE") {
        let others = vec![
            changed(name, "a table became a partition"),
            Change::Dropped {
                name: c.table_name()?,
            },
        ];
        let edit = if is_unchecked {
            PartitionEdit::TakeUnchecked
        } else {
            PartitionEdit::Unreadable
        };
        (Some(edit), false, others)
    } else {
        return Ok(None);
    };
    Ok(Some(Parsed::MoveRows {
        name: name.clone(),
        edit,
        removes,
        others,
    }))
}

fn new_name(mut c: Cursor) -> Result<Option<TableName>> {
    let mut name = None;
    while c.seek("RENAME") {
        if !c.at_any(&["COLUMN", "INDEX", "KEY"]) {
            name = Some(rename_target(&mut c)?);
        }
    }
    Ok(name)
}

fn rename_target(c: &mut Cursor) -> Result<TableName> {
    c.eat_any(&["TO", "AS", "="]);
    c.table_name()
}

fn clauses(c: &mut Cursor, edits: &mut Edits) -> Result<()> {
    while !c.is_empty() && !c.at_any(HARMLESS_TAILS) {
        if c.eat_any(HARMLESS) || options::table(c, edits)? {
            c.eat(",");
            continue;
        }
        clause(c, edits)?;
        if !c.eat(",") && !c.at_any(HARMLESS_TAILS) {
            c.finish()?;
        }
    }
    // The columns of an ORDER BY can stand before the partitions' clause.
    while edits.partitions.is_none() && !c.is_empty() {
        edits.partitions = partitions::clause(c.clone());
        c.advance();
    }
    Ok(())
}

fn clause(c: &mut Cursor, edits: &mut Edits) -> Result<()> {
    if c.at_any(&["ADD SYSTEM VERSIONING", "DROP SYSTEM VERSIONING"]) {
        return Err(ParseError::Versioned);
    } else if c.eat("ADD") {
        c.eat("COLUMN");
        let optional = c.eat("IF NOT EXISTS");
        if c.at("(") {
            c.group()?.list(|c| create::element(c, edits, optional))?;
        } else {
            create::element(c, edits, optional)?;
        }
    } else if c.eat_any(&["CHANGE COLUMN", "CHANGE"]) {
        let Target { name, optional } = target(c)?;
        column::definition(c, edits, Some(name), optional)?;
    } else if c.eat_any(&["MODIFY COLUMN", "MODIFY"]) {
        let optional = c.eat("IF EXISTS");
        let name = c.clone().column_name()?;
        column::definition(c, edits, Some(name), optional)?;
    } else if c.eat("DROP") {
        drop_clause(c, edits)?;
    } else if c.eat("ALTER") {
        alter_clause(c, edits)?;
    } else if c.eat("RENAME COLUMN") {
        edits.renamed_columns.push(renaming(c)?);
    } else if c.eat_any(&["RENAME INDEX", "RENAME KEY"]) {
        edits.renamed_keys.push(renaming(c)?);
    } else if c.eat("RENAME") {
        rename_target(c)?;
    } else if c.eat("CONVERT TO") && options::charset(c, &mut edits.convert)? {
        options::charset(c, &mut edits.convert)?;
    } else {
        return c.expected("a clause of ALTER TABLE");
    }
    Ok(())
}

fn renaming(c: &mut Cursor) -> Result<(Target, String)> {
    let old = target(c)?;
    c.expect("TO")?;
    Ok((old, c.name()?))
}

fn drop_clause(c: &mut Cursor, edits: &mut Edits) -> Result<()> {
    if c.eat("PRIMARY KEY") {
        edits.dropped_keys.push(Target {
            name: "PRIMARY".into(),
            optional: false,
        });
    } else if c.eat_any(&["INDEX", "KEY"]) {
        edits.dropped_keys.push(target(c)?);
    } else if c.eat("FOREIGN KEY") {
        edits.dropped_foreign_keys.push(target(c)?);
    } else if c.eat("CONSTRAINT") {
        edits.dropped_constraints.push(target(c)?.name);
    } else if c.eat("CHECK") {
        target(c)?;
    } else if c.at("PERIOD IF EXISTS FOR") {
        return Err(ParseError::Missing("the name of the table's period"));
    } else if c.eat("PERIOD FOR") {
        target(c)?;
        edits.period.get_or_insert_default();
    } else {
        c.eat("COLUMN");
        edits.dropped_columns.push(target(c)?);
        c.eat_any(&["RESTRICT", "CASCADE"]);
    }
    Ok(())
}

fn alter_clause(c: &mut Cursor, edits: &mut Edits) -> Result<()> {
    if c.eat_any(&["INDEX", "KEY", "CHECK", "CONSTRAINT"]) {
        target(c)?;
        c.eat("NOT");
        c.eat_any(&["VISIBLE", "INVISIBLE", "IGNORED", "ENFORCED"]);
        return Ok(());
    }
    c.eat("COLUMN");
    let name = target(c)?.name;
    if let Some(invisible) = c.choose(&[(&["SET INVISIBLE"], true), (&["SET VISIBLE"], false)]) {
        edits.hidden_columns.push((name, invisible));
        return Ok(());
    }
    edits.altered_columns.push(name);
    if !c.eat("DROP DEFAULT") {
        c.expect("SET DEFAULT")?;
        literal::value(c)?;
    }
    Ok(())
}
