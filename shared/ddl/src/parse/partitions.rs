//! The clauses that define, divide and remove partitions.

use lockstep_table::PartitionFunction;

use super::literal;
use crate::cursor::Cursor;
use crate::statement::Result;
use crate::syntax::{BoundSpec, Literal, PartitionEdit, PartitionSpec};

const FUNCTIONS: [(&[&str], PartitionFunction); 4] = [
    (&["YEAR"], PartitionFunction::Year),
    (&["TO_DAYS"], PartitionFunction::ToDays),
    (&["TO_SECONDS"], PartitionFunction::ToSeconds),
    (&["UNIX_TIMESTAMP"], PartitionFunction::UnixTimestamp),
];

/// `None` unless such a clause comes next. A clause that is not understood leaves the rest of the
/// definition as sure as it was, so it is no error.
pub fn clause(mut c: Cursor) -> Option<PartitionEdit> {
    let c = &mut c;
    let edit = if c.eat("PARTITION BY") {
        scheme(c)
    } else if c.eat("REMOVE PARTITIONING") {
        Ok(PartitionEdit::Unbound)
    } else if c.eat("ADD PARTITION") {
        c.eat("IF NOT EXISTS");
        reorganize(c, Vec::new())
    } else if c.eat("REORGANIZE PARTITION") {
        names(c).and_then(|replaced| c.expect("INTO").and_then(|()| reorganize(c, replaced)))
    } else if c.eat("DROP PARTITION") {
        let optional = c.eat("IF EXISTS");
        names(c).map(|names| PartitionEdit::Drop { names, optional })
    } else if c.eat("TRUNCATE PARTITION ALL") {
        Ok(PartitionEdit::TruncateAll)
    } else if c.eat("TRUNCATE PARTITION") {
        names(c).map(PartitionEdit::Truncate)
    } else {
        return None;
    };
    Some(edit.unwrap_or(PartitionEdit::Unreadable))
}

fn names(c: &mut Cursor) -> Result<Vec<String>> {
    let mut names = vec![c.name()?];
    while c.eat(",") {
        names.push(c.name()?);
    }
    Ok(names)
}

fn reorganize(c: &mut Cursor, replaced: Vec<String>) -> Result<PartitionEdit> {
    let added = c.group()?.list(partition)?;
    Ok(PartitionEdit::Reorganize { replaced, added })
}

fn scheme(c: &mut Cursor) -> Result<PartitionEdit> {
    if !c.eat_any(&["RANGE", "LIST"]) {
        return Ok(PartitionEdit::Unbound);
    }
    let (function, columns) = if c.eat_any(&["COLUMNS", "FIELDS"]) {
        (None, c.group()?.list(Cursor::column_name)?)
    } else if let Ok((function, column)) = expression(c.group()?) {
        (function, vec![column])
    } else {
        return Ok(PartitionEdit::Unbound);
    };
    // The number of partitions, and the subpartitions' scheme, come before the definitions.
    while !c.at("(") {
        if c.eat_any(&["HASH", "KEY"]) {
            while !c.at("(") {
                c.skip_item()?;
            }
        }
        c.skip_item()?;
    }
    Ok(PartitionEdit::Define {
        columns,
        function,
        partitions: c.group()?.list(partition)?,
    })
}

/// A column, or one of the functions of a column.
fn expression(mut c: Cursor) -> Result<(Option<PartitionFunction>, String)> {
    if c.at("FLOOR (") {
        c.advance();
        let inside = c.group()?;
        c.finish()?;
        c = inside;
    }
    let function = call(&mut c);
    if function.is_some() {
        let inside = c.group()?;
        c.finish()?;
        c = inside;
    }
    let column = c.column_name()?;
    c.finish().map(|()| (function, column))
}

/// Takes a function's name if its arguments follow, because a column can be called `year`.
fn call(c: &mut Cursor) -> Option<PartitionFunction> {
    c.rest().get(1).filter(|next| next.is("("))?;
    c.choose(&FUNCTIONS)
}

fn partition(c: &mut Cursor) -> Result<PartitionSpec> {
    // MariaDB allows the word to be left out.
    c.eat("PARTITION");
    let name = c.name()?;
    let is_list = c.eat("VALUES IN");
    let tuples = if is_list {
        c.group()?.list(tuple)?
    } else {
        c.expect("VALUES LESS THAN")?;
        vec![tuple(c)?]
    };
    while !c.is_empty() && !c.at(",") {
        c.skip_item()?;
    }
    Ok(PartitionSpec {
        name,
        is_list,
        tuples,
    })
}

fn tuple(c: &mut Cursor) -> Result<Vec<BoundSpec>> {
    if c.at("(") {
        c.group()?.list(bound)
    } else {
        Ok(vec![bound(c)?])
    }
}

fn bound(c: &mut Cursor) -> Result<BoundSpec> {
    let function = call(c);
    let value = if function.is_some() {
        let mut argument = c.group()?;
        let value = literal::value(&mut argument)?;
        argument.finish().map(|()| value)?
    } else if c.eat("MAXVALUE") {
        Literal::Null
    } else {
        literal::value(c)?
    };
    Ok(BoundSpec { function, value })
}
