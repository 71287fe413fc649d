//! Keys, indexes and constraints.

use super::{data_type, options};
use crate::cursor::Cursor;
use crate::statement::{ParseError, Result};
use crate::syntax::{Edits, KeyKind, KeySpec, PartSpec, Reference, ReferenceAction};

const CONSTRAINTS: &[&str] = &["PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "REFERENCES"];
const INDEXES: &[&str] = &[
    "UNIQUE",
    "INDEX",
    "KEY",
    "FULLTEXT",
    "SPATIAL",
    "VECTOR INDEX",
    "VECTOR KEY",
    "VECTOR (",
];
const INDEX_FLAGS: &[&str] = &["VISIBLE", "INVISIBLE", "IGNORED", "NOT IGNORED"];
const INDEX_SETTINGS: &[&str] = &[
    "USING",
    "TYPE",
    "COMMENT",
    "KEY_BLOCK_SIZE",
    "WITH PARSER",
    "ENGINE_ATTRIBUTE",
    "SECONDARY_ENGINE_ATTRIBUTE",
];

/// Reads a key or constraint, if one comes next in place of a column.
pub fn constraint(c: &mut Cursor, edits: &mut Edits) -> Result<bool> {
    let mut optional = c.at("CONSTRAINT IF NOT EXISTS");
    let constraint = constraint_name(c)?;
    if c.eat("CHECK") {
        c.group()?;
        c.eat_any(&["ENFORCED", "NOT ENFORCED"]);
        return Ok(true);
    }
    if c.at("PERIOD IF NOT EXISTS FOR") {
        return Err(ParseError::Missing("whether the table has a period"));
    }
    if c.eat("PERIOD FOR") {
        c.name()?;
        edits.period = Some(c.group()?.list(Cursor::name)?);
        return Ok(true);
    }
    let kind = match c.choose(&[
        (&["PRIMARY KEY"], KeyKind::Primary),
        (&["FOREIGN KEY"], KeyKind::Implicit),
    ]) {
        Some(kind) => kind,
        None if c.at_any(INDEXES) => index_kind(c),
        None => return Ok(false),
    };
    c.eat_any(&["INDEX", "KEY"]);
    optional |= c.eat("IF NOT EXISTS");
    let own_name = if c.at_any(&["(", "USING"]) {
        None
    } else {
        Some(c.name()?)
    };
    index_options(c)?;
    let parts = parts(c)?;
    let (name, reference) = if kind == KeyKind::Implicit {
        // Only MariaDB names the constraint after the index.
        let fallback = own_name.clone().filter(|_| c.session.mariadb);
        (
            constraint.clone().or(own_name),
            Some(reference(c, constraint.or(fallback))?),
        )
    } else {
        index_options(c)?;
        (own_name.or(constraint), None)
    };
    edits.keys.push(KeySpec {
        kind,
        name,
        optional,
        parts,
        reference,
        declared_by: None,
    });
    Ok(true)
}

pub fn constraint_name(c: &mut Cursor) -> Result<Option<String>> {
    let named = c.eat_any(&["CONSTRAINT IF NOT EXISTS", "CONSTRAINT"]) && !c.at_any(CONSTRAINTS);
    named.then(|| c.name()).transpose()
}

pub fn index_kind(c: &mut Cursor) -> KeyKind {
    c.eat_any(&["FULLTEXT", "SPATIAL", "VECTOR"]);
    if c.eat("UNIQUE") {
        KeyKind::Unique
    } else {
        KeyKind::Plain
    }
}

pub fn index_options(c: &mut Cursor) -> Result<()> {
    while c.eat_any(INDEX_FLAGS)
        || options::setting(c, INDEX_SETTINGS)?
        || options::engine_setting(c)?
    {}
    Ok(())
}

pub fn parts(c: &mut Cursor) -> Result<Vec<Option<PartSpec>>> {
    c.group()?.list(|c| {
        let part = if c.at("(") {
            c.group().map(|_| None)?
        } else {
            Some(PartSpec {
                column: c.name()?,
                prefix: data_type::length(c)?,
            })
        };
        c.eat_any(&["ASC", "DESC", "WITHOUT OVERLAPS"]);
        Ok(part)
    })
}

pub fn reference(c: &mut Cursor, constraint: Option<String>) -> Result<Reference> {
    c.expect("REFERENCES")?;
    let (database, table) = c.table_parts()?;
    let columns = if c.at("(") {
        c.group()?.list(Cursor::name)?
    } else {
        Vec::new()
    };
    let mut reference = Reference {
        constraint,
        database,
        table,
        columns,
        on_delete: ReferenceAction::Restrict,
        on_update: ReferenceAction::Restrict,
    };
    // MySQL 5.7 ignores whatever follows MATCH.
    let counts = !(options::setting(c, &["MATCH"])? && c.session.is_mysql_5());
    loop {
        if c.eat("ON DELETE") {
            reference.on_delete = action(c, counts)?;
        } else if c.eat("ON UPDATE") {
            reference.on_update = action(c, counts)?;
        } else {
            return Ok(reference);
        }
    }
}

/// InnoDB takes SET DEFAULT for RESTRICT.
fn action(c: &mut Cursor, counts: bool) -> Result<ReferenceAction> {
    use ReferenceAction::*;
    let action = c
        .choose(&[
            (&["CASCADE"], Cascade),
            (&["SET NULL"], SetNull),
            (&["RESTRICT", "NO ACTION", "SET DEFAULT"], Restrict),
        ])
        .ok_or(ParseError::Missing("a foreign key's action"))?;
    Ok(if counts { action } else { Restrict })
}
