//! Parses the bodies of CREATE TABLE and ALTER TABLE. The order of clauses is fixed, as in Doris.

use anyhow::{Result, bail, ensure};

use super::table_name;
use super::tokens::Tokens;
use crate::not_modelled;
use crate::sql::statement::Source;
use crate::table::alter::{Clause, Position};
use crate::table::create::Definition;
use crate::table::schema::{Column, DefaultValue};
use crate::table::types::DataType;

#[derive(Clone, Copy)]
pub struct Ddl {
    pub unescape_defaults: bool,
}

impl Ddl {
    pub fn source(self, tokens: &mut Tokens) -> Result<Source> {
        if let Some(original) = tokens.after("LIKE", table_name)? {
            return Ok(Source::Like(original));
        }
        let columns = tokens.list(|tokens| self.named_column(tokens))?;
        tokens.eat("ENGINE = OLAP");
        tokens.expect("UNIQUE KEY")?;
        let keys = tokens.list(Tokens::name)?;
        let comment = tokens.after("COMMENT", Tokens::text)?.unwrap_or_default();
        tokens.expect("DISTRIBUTED BY HASH")?;
        let hash_columns = tokens.list(Tokens::name)?;
        tokens.expect("BUCKETS")?;
        let buckets = if tokens.eat("AUTO") { "AUTO".to_owned() } else { tokens.integer()?.to_string() };
        ensure!(buckets != "0", "Number of hash distribution should be greater than zero.");
        Ok(Source::Definition(Definition {
            columns,
            keys,
            comment,
            hash_columns,
            buckets,
            properties: properties(tokens)?,
        }))
    }

    pub fn clauses(self, tokens: &mut Tokens) -> Result<Vec<Clause>> {
        let groups = tokens.separated(",", |tokens| {
            if tokens.eat("ADD COLUMN (") {
                tokens.rest_of_list(|tokens| Ok(Clause::Add(self.named_column(tokens)?, None)))
            } else {
                self.clause(tokens).map(|clause| vec![clause])
            }
        })?;
        Ok(groups.into_iter().flatten().collect())
    }

    fn clause(self, tokens: &mut Tokens) -> Result<Clause> {
        Ok(if tokens.eat("ADD COLUMN") {
            Clause::Add(self.named_column(tokens)?, position(tokens)?)
        } else if tokens.eat("DROP COLUMN") {
            Clause::Drop(tokens.name()?)
        } else if tokens.eat("MODIFY COLUMN") {
            let name = tokens.name()?;
            match tokens.after("COMMENT", Tokens::text)? {
                Some(comment) => Clause::ColumnComment(name, comment),
                None => Clause::Modify(self.column(&name, tokens)?, position(tokens)?),
            }
        } else if tokens.eat("MODIFY COMMENT") {
            Clause::TableComment(tokens.text()?)
        } else if tokens.eat("ORDER BY") {
            Clause::OrderBy(tokens.list(Tokens::name)?)
        } else if tokens.eat("RENAME COLUMN") {
            Clause::RenameColumn(tokens.name()?, tokens.name()?)
        } else if tokens.eat("RENAME") {
            Clause::Rename(tokens.name()?)
        } else if tokens.eat("REPLACE WITH TABLE") {
            let with = tokens.name()?;
            match properties(tokens)?.as_slice() {
                [] => Clause::Replace { with, swap: true },
                [(name, value)] if name == "swap" => Clause::Replace { with, swap: value.eq_ignore_ascii_case("true") },
                _ => bail!(not_modelled("any property of REPLACE but 'swap'")),
            }
        } else {
            return Err(tokens.unexpected("ADD COLUMN, DROP COLUMN, MODIFY, ORDER BY, RENAME or REPLACE WITH TABLE"));
        })
    }

    fn named_column(self, tokens: &mut Tokens) -> Result<Column> {
        self.column(&tokens.name()?, tokens)
    }

    fn column(self, name: &str, tokens: &mut Tokens) -> Result<Column> {
        let type_name = tokens.word()?;
        let arguments = tokens.after("(", |tokens| tokens.rest_of_list(Tokens::integer))?.unwrap_or_default();
        let mut column = Column::new(name, DataType::from_sql(type_name, &arguments)?, 0);
        column.key = tokens.eat("KEY");
        column.nullable = tokens.eat("NULL") || !tokens.eat("NOT NULL");
        if tokens.eat("DEFAULT NULL") {
            ensure!(column.nullable, "Can not set null default value to non nullable column: {name}");
        } else {
            column.default = tokens.after("DEFAULT", |tokens| self.default_value(tokens))?;
        }
        column.comment = tokens.after("COMMENT", Tokens::text)?.unwrap_or_default();
        Ok(column)
    }

    fn default_value(self, tokens: &mut Tokens) -> Result<DefaultValue> {
        Ok(if let Some(literal) = tokens.literal() {
            DefaultValue::Constant(if self.unescape_defaults { literal.unescaped() } else { literal.raw().to_owned() })
        } else if let Some(digits) = tokens.digits() {
            DefaultValue::Constant(digits.to_owned())
        } else if tokens.eat("CURRENT_DATE") {
            DefaultValue::CurrentDate
        } else if tokens.eat("CURRENT_TIMESTAMP") {
            let digits = tokens.after("(", |tokens| tokens.integer().and_then(|n| tokens.expect(")").map(|()| n)))?;
            DefaultValue::CurrentTimestamp(digits.unwrap_or(0))
        } else {
            return Err(tokens.unexpected("a quoted constant, an unsigned integer, CURRENT_TIMESTAMP or CURRENT_DATE"));
        })
    }
}

fn position(tokens: &mut Tokens) -> Result<Option<Position>> {
    if tokens.eat("FIRST") {
        return Ok(Some(Position::First));
    }
    Ok(tokens.after("AFTER", Tokens::name)?.map(Position::After))
}

pub fn property(tokens: &mut Tokens) -> Result<(String, String)> {
    let name = tokens.text()?;
    tokens.expect("=")?;
    Ok((name, tokens.text()?))
}

fn properties(tokens: &mut Tokens) -> Result<Vec<(String, String)>> {
    Ok(tokens.after("PROPERTIES", |tokens| tokens.list(property))?.unwrap_or_default())
}
