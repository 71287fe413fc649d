//! CREATE DATABASE, TABLE and INDEX.

use super::{DATABASE, column, key, options, partitions};
use crate::cursor::Cursor;
use crate::statement::{ParseError, Result};
use crate::syntax::{Body, Edits, Existing, KeySpec, Parsed, Target};

pub fn statement(c: &mut Cursor, existing: Existing) -> Result<Parsed> {
    let unless_kept = |c: &mut Cursor| {
        if c.eat("IF NOT EXISTS") {
            Existing::Kept
        } else {
            existing
        }
    };
    if c.eat_any(DATABASE) {
        let existing = unless_kept(c);
        Ok(Parsed::CreateDatabase {
            existing,
            name: c.database_name()?,
            charset: options::database(c)?,
        })
    } else if c.eat("TABLE") {
        let existing = unless_kept(c);
        Ok(Parsed::CreateTable {
            existing,
            name: c.table_name()?,
            body: body(c),
        })
    } else {
        index(c, existing)
    }
}

pub fn printed_table(mut c: Cursor) -> Result<Edits> {
    c.expect("CREATE TABLE")?;
    c.table_parts()?;
    table(&mut c)
}

fn body(c: &mut Cursor) -> Result<Body> {
    if c.at("( LIKE") {
        *c = c.group()?;
    }
    if c.eat("LIKE") {
        let source = c.table_name()?;
        return c.finish().map(|()| Body::Like(source));
    }
    // A query adds columns of its own. With row logging the server spells them out instead.
    if ["SELECT", "TABLE", "VALUES ROW"]
        .iter()
        .any(|phrase| c.contains(phrase))
    {
        return Err(ParseError::Missing("the result of the table's query"));
    }
    table(c).map(|edits| Body::Edits(edits.into()))
}

fn table(c: &mut Cursor) -> Result<Edits> {
    let mut edits = Edits::default();
    c.group()?.list(|c| element(c, &mut edits, false))?;
    while c.eat_any(&[",", "START TRANSACTION"]) || options::table(c, &mut edits)? {}
    if !c.at("PARTITION BY") {
        c.finish()?;
    }
    edits.partitions = partitions::clause(c.clone());
    Ok(edits)
}

/// A column, key or constraint. `optional` is an IF NOT EXISTS that came before it.
pub fn element(c: &mut Cursor, edits: &mut Edits, optional: bool) -> Result<()> {
    if key::constraint(c, edits)? {
        Ok(())
    } else {
        column::definition(c, edits, None, optional)
    }
}

fn index(c: &mut Cursor, existing: Existing) -> Result<Parsed> {
    c.eat_any(&["ONLINE", "OFFLINE"]);
    let kind = key::index_kind(c);
    c.expect("INDEX")?;
    let optional = c.eat("IF NOT EXISTS");
    let index = c.name()?;
    key::index_options(c)?;
    c.expect("ON")?;
    let name = c.table_name()?;
    let mut edits = Edits::default();
    if existing == Existing::Replaced {
        edits.dropped_keys.push(Target {
            name: index.clone(),
            optional: true,
        });
    }
    let edits = key::parts(c).map(|parts| {
        edits.keys.push(KeySpec {
            kind,
            name: Some(index),
            optional,
            parts,
            reference: None,
            declared_by: None,
        });
        edits.into()
    });
    Ok(Parsed::AlterTable {
        name,
        new_name: None,
        edits,
    })
}
