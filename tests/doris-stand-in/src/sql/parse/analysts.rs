//! Parses what analysts build on tables: views, materialized views, indexes, users and grants.

use anyhow::{Context, Result, ensure};

use super::ddl::{Ddl, property};
use super::select::select;
use super::table_name;
use super::tokens::Tokens;
use crate::not_modelled;
use crate::sql::statement::{Show, Statement, TableName, Write};
use crate::sql::views::Definition;
use crate::table::additions::{Edit, View};

pub fn statement(tokens: &mut Tokens, ddl: Ddl) -> Result<Option<Statement>> {
    let edit = |table, edit| Statement::Write(table, Write::Edit(edit));
    Ok(Some(if tokens.eat("CREATE VIEW") {
        Statement::View(table_name(tokens)?, view(tokens, false)?)
    } else if tokens.eat("CREATE MATERIALIZED VIEW") {
        let name = table_name(tokens)?;
        if tokens.eat("AS SELECT") {
            let query = select(tokens)?;
            let columns = query
                .columns()
                .context(not_modelled("a view of anything but listed columns"))?;
            let from = query.from.context("a view needs a table")?;
            let view = View {
                name: name.table,
                slots: Vec::new(),
                headings: query
                    .items
                    .into_iter()
                    .map(|(_, heading)| heading)
                    .collect(),
                database: from.database.clone(),
                table: from.table.clone(),
            };
            edit(from, Edit::CreateView { view, columns })
        } else {
            tokens.expect(
                "BUILD IMMEDIATE REFRESH COMPLETE ON MANUAL DISTRIBUTED BY RANDOM BUCKETS 1",
            )?;
            tokens.after("PROPERTIES", |tokens| tokens.list(property))?;
            Statement::View(name, view(tokens, true)?)
        }
    } else if tokens.eat("REFRESH MATERIALIZED VIEW") {
        let name = table_name(tokens)?;
        tokens.expect("COMPLETE")?;
        Statement::View(name, Definition::Refresh)
    } else if tokens.eat("SELECT Name , State FROM mv_infos (") {
        let (_, database) = property(tokens)?;
        tokens.expect(")")?;
        Statement::Show(Show::ViewStates(database))
    } else if let Some(name) = tokens.after("DROP MATERIALIZED VIEW", name_on)? {
        edit(table_name(tokens)?, Edit::DropView(name))
    } else if let Some(name) = tokens.after("CREATE INDEX", name_on)? {
        edit(
            table_name(tokens)?,
            Edit::CreateIndex(ddl.index(name, tokens)?),
        )
    } else if let Some(name) = tokens.after("DROP INDEX", name_on)? {
        edit(table_name(tokens)?, Edit::DropIndex(name))
    } else if tokens.eat("CREATE USER IF NOT EXISTS") {
        Statement::CreateUser(tokens.text()?)
    } else if let Some(user) = tokens.after("CREATE USER", Tokens::name)? {
        tokens.expect("IDENTIFIED BY")?;
        Statement::CreateAccount {
            user,
            password: tokens.text()?,
        }
    } else if tokens.eat("GRANT") {
        grant(tokens)?
    } else {
        return Ok(None);
    }))
}

fn grant(tokens: &mut Tokens) -> Result<Statement> {
    let privileges = tokens.separated(",", |tokens| Ok(tokens.word()?.to_uppercase()))?;
    tokens.expect("ON")?;
    let first = tokens.name()?;
    if let Some(user) = tokens.after(". * TO", Tokens::name)? {
        return Ok(Statement::GrantOnDatabase {
            privileges,
            database: first,
            user,
        });
    }
    ensure!(
        privileges == ["SELECT_PRIV"],
        not_modelled("any privilege on a table but SELECT_PRIV")
    );
    let table = match tokens.after(".", Tokens::name)? {
        Some(table) => TableName {
            database: Some(first),
            table,
        },
        None => TableName {
            database: None,
            table: first,
        },
    };
    tokens.expect("TO")?;
    Ok(Statement::Grant(table, tokens.text()?))
}

fn name_on(tokens: &mut Tokens) -> Result<String> {
    let name = tokens.name()?;
    tokens.expect("ON").map(|()| name)
}

fn view(tokens: &mut Tokens, materialized: bool) -> Result<Definition> {
    tokens.expect("AS SELECT")?;
    Ok(Definition::Create {
        query: Box::new(select(tokens)?),
        materialized,
    })
}
