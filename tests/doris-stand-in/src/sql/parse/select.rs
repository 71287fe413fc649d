//! Parses SELECT and conditions.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use anyhow::{Result, ensure};

use super::table_name;
use super::tokens::Tokens;
use crate::not_modelled;
use crate::sql::statement::{Call, Condition, Item, Select, Selection};

const MAX_BRACKET_DEPTH: usize = 32;
/// The default of Doris's `expr_children_limit`.
const MAX_WIDTH: usize = 10_000;
const COMPARISONS: [(&str, &[Ordering]); 7] = [
    ("=", &[Equal]),
    ("!=", &[Less, Greater]),
    ("<>", &[Less, Greater]),
    ("<", &[Less]),
    ("<=", &[Less, Equal]),
    (">", &[Greater]),
    (">=", &[Greater, Equal]),
];

pub fn select(tokens: &mut Tokens) -> Result<Select> {
    let is_distinct = tokens.eat("DISTINCT");
    let items = tokens.separated(",", |tokens| {
        let start = tokens.position();
        let item = item(tokens)?;
        let heading = if let Item::Column(name) = &item {
            name.clone()
        } else {
            tokens.text_since(start)
        };
        Ok((item, tokens.after("AS", Tokens::name)?.unwrap_or(heading)))
    })?;
    Ok(Select {
        is_distinct,
        items,
        from: tokens.after("FROM", table_name)?,
        selection: selection(tokens)?,
    })
}

fn item(tokens: &mut Tokens) -> Result<Item> {
    Ok(if tokens.eat("*") {
        Item::All
    } else if tokens.eat("COUNT ( * )") {
        Item::Count
    } else if tokens.eat("NULL") {
        Item::Null
    } else if tokens.eat("CAST (") {
        let item = match tokens.literal() {
            Some(literal) => Item::Double(literal.unescaped()),
            None => Item::Computed(tokens.name()?, vec![Call::ToDouble]),
        };
        tokens.expect("AS DOUBLE )").map(|()| item)?
    } else if let Some((column, calls)) = computed(tokens)? {
        Item::Computed(column, calls)
    } else if tokens.eat("@@") {
        Item::Variable(tokens.word()?.to_ascii_lowercase())
    } else if tokens.eat("DATABASE ( )") {
        Item::Function("database".to_owned())
    } else if let Some(digits) = tokens.digits() {
        Item::Integer(digits.to_owned())
    } else if let Some(literal) = tokens.literal() {
        Item::Text(literal.unescaped())
    } else {
        let name = tokens.name()?;
        if tokens.eat("( )") {
            Item::Function(name.to_ascii_lowercase())
        } else if tokens.eat("-") {
            Item::Computed(name, vec![Call::Minus(tokens.integer()?.try_into()?)])
        } else {
            Item::Column(name)
        }
    })
}

/// A column inside calls, which are given innermost first. `None` if no call begins here.
fn computed(tokens: &mut Tokens) -> Result<Option<(String, Vec<Call>)>> {
    const OPENINGS: [&str; 9] = [
        "IFNULL (",
        "NULLIF (",
        "CONVERT_TZ (",
        "DATE_FORMAT (",
        "LEFT (",
        "LOWER (",
        "RTRIM (",
        "REPLACE (",
        "ABS (",
    ];
    let mut open = Vec::new();
    while let Some(opening) = OPENINGS.into_iter().find(|opening| tokens.eat(opening)) {
        open.push(opening);
    }
    if open.is_empty() {
        return Ok(None);
    }
    let (column, mut calls) = (tokens.name()?, Vec::new());
    for opening in open.into_iter().rev() {
        if !matches!(opening, "ABS (" | "LOWER (" | "RTRIM (") {
            tokens.expect(",")?;
        }
        calls.push(match opening {
            "ABS (" => Call::Abs,
            "LOWER (" => Call::Lower,
            "RTRIM (" => Call::RightTrim,
            "REPLACE (" => Call::Replace(
                tokens.text()?,
                tokens.expect(",").and_then(|()| tokens.text())?,
            ),
            "IFNULL (" => Call::IfNull(literal(tokens)?),
            "NULLIF (" => Call::NullIf(tokens.text()?),
            "DATE_FORMAT (" => Call::DateFormat(tokens.text()?),
            "LEFT (" => Call::Left(tokens.integer()?),
            _ => Call::ConvertTz {
                from: tokens.text()?,
                to: tokens.expect(",").and_then(|()| tokens.text())?,
            },
        });
        tokens.expect(")")?;
    }
    Ok(Some((column, calls)))
}

pub fn selection(tokens: &mut Tokens) -> Result<Selection> {
    let sort_key =
        |tokens: &mut Tokens| Ok((tokens.name()?, !tokens.eat("ASC") && tokens.eat("DESC")));
    let condition = tokens.after("WHERE", condition)?;
    let order = tokens
        .after("ORDER BY", |tokens| tokens.separated(",", sort_key))?
        .unwrap_or_default();
    let limit = tokens.after("LIMIT", Tokens::integer)?;
    let offset = if limit.is_some() {
        tokens.after("OFFSET", Tokens::integer)?
    } else {
        None
    };
    Ok(Selection {
        condition,
        order,
        offset: offset.unwrap_or(0),
        limit,
    })
}

pub fn condition(tokens: &mut Tokens) -> Result<Condition> {
    let condition = disjunction(tokens, 0)?;
    ensure!(
        condition.width() <= MAX_WIDTH,
        "Exceeded the maximum children of an expression tree ({MAX_WIDTH})."
    );
    Ok(condition)
}

fn disjunction(tokens: &mut Tokens, depth: usize) -> Result<Condition> {
    ensure!(
        depth < MAX_BRACKET_DEPTH,
        not_modelled("conditions nested this deep")
    );
    let conjunction = |tokens: &mut Tokens| {
        tokens
            .separated("AND", |tokens| predicate(tokens, depth))
            .map(Condition::All)
    };
    tokens.separated("OR", conjunction).map(Condition::Any)
}

fn predicate(tokens: &mut Tokens, depth: usize) -> Result<Condition> {
    if tokens.eat("(") {
        let inner = disjunction(tokens, depth + 1)?;
        return tokens.expect(")").map(|()| inner);
    }
    if tokens.eat("CHAR_LENGTH (") {
        let column = tokens.name()?;
        let chars = tokens.expect(") >").and_then(|()| tokens.integer())?;
        return Ok(Condition::Longer { column, chars });
    }
    let is_cast = tokens.eat("CAST (");
    let (column, calls) = match computed(tokens)? {
        Some(computed) => computed,
        None => (tokens.name()?, Vec::new()),
    };
    if is_cast {
        tokens.expect("AS STRING )")?;
    }
    let expected = !tokens.eat("NOT");
    if !is_cast && tokens.eat("IN") {
        let literals = tokens.list(literal)?;
        Ok(Condition::In {
            column,
            calls: calls.into(),
            literals: literals.into(),
            expected,
        })
    } else if !calls.is_empty() {
        Err(tokens.unexpected("IN"))
    } else if tokens.eat("REGEXP") {
        let pattern = tokens.text()?;
        Ok(Condition::Regexp {
            column,
            pattern,
            is_cast,
            expected,
        })
    } else if is_cast || !expected {
        Err(tokens.unexpected("REGEXP"))
    } else if let Some((_, accepted)) = COMPARISONS
        .into_iter()
        .find(|(symbol, _)| tokens.eat(symbol))
    {
        let literal = literal(tokens)?;
        Ok(Condition::Compare {
            column,
            accepted,
            literal,
        })
    } else if tokens.eat("IS") {
        let expected = !tokens.eat("NOT");
        tokens
            .expect("NULL")
            .map(|()| Condition::IsNull { column, expected })
    } else {
        Err(tokens.unexpected("a comparison, IN or IS"))
    }
}

fn literal(tokens: &mut Tokens) -> Result<String> {
    if let Some(literal) = tokens.literal() {
        return Ok(literal.unescaped());
    }
    let sign = if tokens.eat("-") { "-" } else { "" };
    tokens
        .number()
        .map(|number| format!("{sign}{number}"))
        .ok_or_else(|| tokens.unexpected("a number or a string"))
}
