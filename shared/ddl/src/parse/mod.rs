//! The grammar of MySQL 5.7 to 9 and MariaDB. This file tells statements apart.

mod alter;
mod column;
mod create;
mod data_type;
mod dml;
mod insert;
mod key;
mod literal;
mod objects;
mod options;
mod partitions;
mod scan;

pub use create::printed_table;
pub use insert::keyed as keyed_insert;
use lockstep_table::TableName;
pub use objects::changes as object_changes;
pub use scan::footprint;

use crate::cursor::Cursor;
use crate::statement::{Change, Result, Statement};
use crate::syntax::{Edits, Existing, Parsed, Target};

/// Statements that change no table, by their first words.
const HARMLESS_STATEMENTS: &[(&[&str], &str)] = &[
    (&["SAVEPOINT", "RELEASE SAVEPOINT"], "savepoint"),
    (&["XA END"], "xa_end"),
    (&["XA PREPARE"], "xa_prepare"),
    (
        &[
            "GRANT",
            "REVOKE",
            "RENAME USER",
            "SET PASSWORD",
            "SET DEFAULT ROLE",
        ],
        "account",
    ),
    (&["ANALYZE", "OPTIMIZE", "REPAIR", "FLUSH"], "maintenance"),
    (&["INSTALL", "UNINSTALL"], "server"),
];

/// What can be created, altered and dropped with no effect on a table.
const HARMLESS_OBJECTS: &[(&[&str], &str)] = &[
    (&["TEMPORARY"], "temporary_table"),
    (
        &["VIEW", "JSON DUALITY VIEW", "JSON RELATIONAL DUALITY VIEW"],
        "view",
    ),
    (
        &[
            "PROCEDURE",
            "FUNCTION",
            "AGGREGATE FUNCTION",
            "PACKAGE",
            "LIBRARY",
        ],
        "routine",
    ),
    (&["TRIGGER"], "trigger"),
    (&["EVENT"], "event"),
    (&["USER", "ROLE"], "account"),
    (&["SEQUENCE"], "sequence"),
    (
        &["TABLESPACE", "UNDO TABLESPACE", "LOGFILE GROUP"],
        "tablespace",
    ),
    (
        &[
            "SERVER",
            "INSTANCE",
            "RESOURCE GROUP",
            "SPATIAL REFERENCE SYSTEM",
        ],
        "server",
    ),
];

const DATABASE: &[&str] = &["DATABASE", "SCHEMA"];

pub fn statement(mut c: Cursor) -> Parsed {
    dispatch(&mut c).unwrap_or_else(|error| {
        changes([Change::Unclear {
            reason: error.to_string(),
        }])
    })
}

fn changes(changes: impl IntoIterator<Item = Change>) -> Parsed {
    Parsed::Complete(Statement::Changes(changes.into_iter().collect()))
}

fn ignored(kind: &'static str) -> Result<Parsed> {
    Ok(Parsed::Complete(Statement::Ignored(kind)))
}

fn dispatch(c: &mut Cursor) -> Result<Parsed> {
    if c.is_empty() {
        return ignored("empty");
    }
    while c.eat("SET STATEMENT") {
        c.seek("FOR");
    }
    if let Some(statement) = transaction(c) {
        Ok(Parsed::Complete(statement))
    } else if let Some(names) = rebuilt_tables(c.clone()) {
        Ok(Parsed::Rebuilt(names))
    } else if let Some(kind) = c.choose(HARMLESS_STATEMENTS) {
        ignored(kind)
    } else if c.at_any(&["CREATE", "ALTER", "DROP"]) {
        object(c)
    } else if c.eat_any(&["RENAME TABLE", "RENAME TABLES"]) {
        if c.eat("IF EXISTS") {
            return c.list(rename).map(Parsed::RenameExisting);
        }
        Ok(changes(
            c.list(rename)?
                .into_iter()
                .map(|(from, to)| Change::Renamed { from, to }),
        ))
    } else if c.eat("TRUNCATE") {
        c.eat("TABLE");
        let name = c.table_name()?;
        lock_wait(c)?;
        c.finish().map(|()| changes([Change::Truncated { name }]))
    } else {
        dml::statement(c).map(changes)
    }
}

fn rebuilt_tables(mut c: Cursor) -> Option<Vec<lockstep_table::TableName>> {
    if !c.eat_any(&["OPTIMIZE", "REPAIR"]) {
        return None;
    }
    c.eat_any(&["TABLE", "TABLES"]);
    c.list(Cursor::table_name).ok()
}

fn transaction(c: &mut Cursor) -> Option<Statement> {
    if c.eat_any(&["BEGIN WORK", "START TRANSACTION"]) || c.rest().len() == 1 && c.eat("BEGIN") {
        Some(Statement::Begin)
    } else if c.eat("COMMIT") {
        Some(Statement::Commit)
    } else if c.eat_any(&["ROLLBACK TO", "ROLLBACK WORK TO"]) {
        Some(Statement::RollbackToSavepoint)
    } else if c.eat("ROLLBACK") {
        Some(Statement::Rollback)
    } else if c.eat_any(&["XA START", "XA BEGIN"]) {
        Some(Statement::XaStart(xid(c)))
    } else if c.eat("XA COMMIT") {
        Some(Statement::XaCommit(xid(c)))
    } else {
        c.eat("XA ROLLBACK").then(|| Statement::XaRollback(xid(c)))
    }
}

fn xid(c: &mut Cursor) -> String {
    let start = c.clone();
    while !c.at_any(&["ONE PHASE", "JOIN", "RESUME"]) && c.advance().is_some() {}
    start.text_until(c).into()
}

fn rename(c: &mut Cursor) -> Result<(TableName, TableName)> {
    let from = c.table_name()?;
    lock_wait(c)?;
    c.expect("TO")?;
    Ok((from, c.table_name()?))
}

/// MariaDB's limit on waiting for a lock.
fn lock_wait(c: &mut Cursor) -> Result<()> {
    c.eat("NOWAIT");
    if c.eat("WAIT") {
        c.skip_value()
    } else {
        Ok(())
    }
}

fn target(c: &mut Cursor) -> Result<Target> {
    let optional = c.eat("IF EXISTS");
    Ok(Target {
        name: c.column_name()?,
        optional,
    })
}

fn object(c: &mut Cursor) -> Result<Parsed> {
    let (creates, alters) = (c.at("CREATE"), c.at("ALTER"));
    c.advance();
    let replace = c.eat("OR REPLACE");
    routine_prefix(c)?;
    if replace && c.eat("SEQUENCE") {
        Ok(changes([Change::Dropped {
            name: c.table_name()?,
        }]))
    } else if let Some(kind) = c.choose(HARMLESS_OBJECTS) {
        ignored(kind)
    } else if creates {
        create::statement(
            c,
            if replace {
                Existing::Replaced
            } else {
                Existing::Fails
            },
        )
    } else if alters {
        alter::statement(c)
    } else {
        drop_statement(c)
    }
}

/// Skips what may stand between CREATE and VIEW, TRIGGER or the like.
fn routine_prefix(c: &mut Cursor) -> Result<()> {
    loop {
        if c.eat_any(&["ALGORITHM =", "SQL SECURITY"]) {
            c.skip_value()?;
        } else if c.eat("DEFINER =") {
            c.skip_value()?;
            c.eat("( )");
            while c.eat_any(&["@", ".", "-"]) {
                c.skip_value()?;
            }
        } else {
            return Ok(());
        }
    }
}

fn drop_statement(c: &mut Cursor) -> Result<Parsed> {
    if c.eat_any(DATABASE) {
        c.eat("IF EXISTS");
        let name = c.database_name()?;
        return c
            .finish()
            .map(|()| changes([Change::DatabaseDropped { name }]));
    }
    if c.eat_any(&["TABLE", "TABLES"]) {
        c.eat("IF EXISTS");
        let dropped = c.list(|c| {
            let name = c.table_name()?;
            lock_wait(c)?;
            c.eat_any(&["RESTRICT", "CASCADE"]);
            Ok(Change::Dropped { name })
        });
        return dropped.map(changes);
    }
    c.eat_any(&["ONLINE", "OFFLINE"]);
    c.expect("INDEX")?;
    let edits = Edits {
        dropped_keys: vec![target(c)?],
        ..Edits::default()
    };
    c.expect("ON")?;
    Ok(Parsed::AlterTable {
        name: c.table_name()?,
        new_name: None,
        edits: Ok(edits.into()),
    })
}
