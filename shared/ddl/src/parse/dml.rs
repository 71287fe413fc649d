//! Finds the tables of a statement that was logged in place of its rows.

use std::collections::BTreeSet;

use lockstep_table::{SYSTEM_DATABASES, TableName};

use crate::cursor::Cursor;
use crate::statement::{Change, Result};

const MODIFIERS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE"];
const QUERY: &[&str] = &["( SELECT", "( WITH", "( VALUES", "( TABLE"];

pub fn statement(c: &mut Cursor) -> Result<Vec<Change>> {
    let tables = tables(c)?;
    // Hosted servers write heartbeats to their own tables in this way, and no trigger leads out of those.
    let used = &c.session.used_databases;
    let mut databases = tables.iter().map(|name| &name.database).chain(used.iter().flatten());
    let is_internal = !tables.is_empty() && databases.all(|name| SYSTEM_DATABASES.contains(&name.as_str()));
    let unnamed = (!is_internal).then(|| Change::AnyRowsChanged { databases: used.clone() });
    let reason = "a statement was logged in place of its rows";
    Ok(tables.into_iter().map(|name| Change::RowsChanged { name, reason: reason.into() }).chain(unnamed).collect())
}

/// The tables that the statement names and may write. For a join, those are all of its tables.
fn tables(c: &mut Cursor) -> Result<BTreeSet<TableName>> {
    // This is how the server logs a call of a function that writes.
    if c.at_any(&["SELECT", "DO"]) {
        return Ok(BTreeSet::new());
    }
    if c.eat("WITH") {
        while !c.at_any(&["UPDATE", "DELETE"]) {
            if !c.eat(",") {
                c.skip_value()?;
            }
        }
    }
    if c.eat_any(&["INSERT", "REPLACE"]) {
        while c.eat_any(MODIFIERS) {}
        c.eat("INTO");
        Ok([c.table_name()?].into())
    } else if c.eat_any(&["LOAD DATA", "LOAD XML"]) {
        c.seek("INTO TABLE");
        Ok([c.table_name()?].into())
    } else if c.eat("UPDATE") {
        while c.eat_any(MODIFIERS) {}
        joined(c)
    } else if c.eat("DELETE") {
        c.seek("FROM");
        // In `DELETE FROM a, b USING tables`, the first list holds aliases.
        let mut ahead = c.clone();
        while ahead.name().is_ok() && ahead.eat_any(&[". * ,", ". *", ".", ","]) && !ahead.at("USING") {}
        joined(if ahead.eat("USING") { &mut ahead } else { c })
    } else {
        c.expected("a known statement")
    }
}

fn joined(c: &mut Cursor) -> Result<BTreeSet<TableName>> {
    let mut tables = BTreeSet::new();
    loop {
        while !c.at_any(QUERY) && c.eat_any(&["(", "{ OJ", "LATERAL"]) {}
        if !c.at_any(QUERY) && !c.at("JSON_TABLE (") {
            tables.insert(c.table_name()?);
        }
        // Aliases, index hints and conditions lie before the next table.
        while !c.eat_any(&[",", "JOIN", "STRAIGHT_JOIN"]) {
            if c.is_empty() || c.at_any(&["SET", "WHERE", "ORDER", "LIMIT", "RETURNING"]) {
                return if tables.is_empty() { c.expected("a table") } else { Ok(tables) };
            }
            if c.at("(") {
                c.group()?;
            } else if !c.eat_any(&["FOR JOIN", "FOR ORDER BY"]) {
                c.advance();
            }
        }
    }
}
