//! Decides which of the settings' expressions apply to a table, and binds them to its columns.
//!
//! Invariant: a table's rows are published only under a shape that has the expressions of the
//! settings, and that was bound to a definition read from the server. Any other is marked as
//! outdated, and the catalog then has the table read again.

mod binding;
mod checks;
mod program;
#[cfg(test)]
mod tests;
pub mod traits;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use lockstep_config::{Config, Table};
use lockstep_expression::Expression;
use lockstep_table::{Operand, Shape, TableExpression, TableName, fold_as_mysql};
use lockstep_telemetry::Fatal;
use lockstep_wire::{Code, short_hash};

pub use self::binding::{collations_of, draft, finish};
pub use self::checks::{after_alter, conflict};
pub use self::program::Program;
use super::masks::originals;

/// A computed column's folded name. The filter has none.
type Place = Option<String>;

fn place_of(expression: &TableExpression) -> Place {
    expression.name.as_deref().map(fold_as_mysql)
}

/// The settings' expressions. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Shapes {
    /// The sections that have any.
    sections: Arc<[Table]>,
    by_digest: Arc<HashMap<u64, Expression>>,
    zone: String,
}

impl Shapes {
    pub fn new(config: &Config) -> Result<Self> {
        let shapes = Self::of(&config.tables, config.doris.time_zone.clone().into());
        Ok(shapes.map_err(|text| Fatal::new(Code::InvalidConfig, text))?)
    }

    pub fn of(sections: &[Table], zone: String) -> Result<Self, String> {
        let mut by_digest = HashMap::new();
        for (section, number) in sections.iter().zip(1..) {
            for (name, text) in section.expressions() {
                let expression = text.parse().map_err(|refusal| {
                    let setting = name.map_or("where".into(), |it| format!("computed {it:?}"));
                    format!("[[table]] number {number}: {setting}: {refusal}")
                })?;
                by_digest.insert(short_hash(text), expression);
            }
        }
        let sections = sections.iter().filter(|it| it.has_expressions());
        Ok(Self {
            sections: sections.cloned().collect(),
            by_digest: Arc::new(by_digest),
            zone,
        })
    }

    /// The expressions that the settings give the name, each with its section. Of two for one place,
    /// the later counts.
    fn listed(&self, table: &TableName) -> BTreeMap<Place, (TableExpression, &Table)> {
        let mut listed = BTreeMap::new();
        for section in self.sections.iter().filter(|it| it.matches(table)) {
            for (name, text) in section.expressions() {
                let expression = self.unbound(table, name, text);
                listed.insert(place_of(&expression), (expression, section));
            }
        }
        listed
    }

    fn unbound(&self, table: &TableName, name: Option<&String>, text: &str) -> TableExpression {
        let digest = short_hash(text);
        let operand = |name: &str| Operand {
            written: name.into(),
            name: name.into(),
            collation: None,
            is_zerofill: false,
        };
        let columns = self.by_digest[&digest].columns();
        TableExpression {
            name: name.cloned(),
            matched: table.clone(),
            digest,
            operands: columns.into_iter().map(operand).collect(),
            result: None,
        }
    }

    /// The table's expressions, not yet bound. One of `followed` stays for as long as its setting
    /// stands, unless a section that is only for the table's present name has another in its place.
    fn wanted<'a>(
        &self,
        table: &TableName,
        followed: impl IntoIterator<Item = &'a TableExpression>,
    ) -> Vec<TableExpression> {
        let mut wanted = BTreeMap::new();
        for earlier in followed {
            let successor = self.listed(&earlier.matched).remove(&place_of(earlier));
            wanted.extend(successor.map(|(it, _)| (place_of(earlier), it)));
        }
        for name in originals(table).chain([table.clone()]) {
            for (place, (expression, section)) in self.listed(&name) {
                let has_lost = |winner: &TableExpression| {
                    section.matches(&winner.matched) && !winner.is_same_as(&expression)
                };
                if !wanted.get(&place).is_some_and(has_lost) {
                    wanted.insert(place, expression);
                }
            }
        }
        wanted.into_values().collect()
    }

    /// The table's shape under the settings, given the one that it has had.
    pub fn settle(&self, table: &TableName, shape: &Shape) -> Shape {
        self.inherit(table, shape, &[])
    }

    /// Does as `settle` for a table that stands in for one with the `inherited` expressions.
    pub fn inherit(
        &self,
        table: &TableName,
        shape: &Shape,
        inherited: &[TableExpression],
    ) -> Shape {
        let wanted = self.wanted(table, shape.expressions.iter().chain(inherited));
        self.reconcile(wanted, shape, inherited)
    }

    /// Does as `inherit` for a new table. If it was created like another, it has that one's shape,
    /// whose expressions do not follow.
    pub fn settle_new(
        &self,
        table: &TableName,
        shape: &Shape,
        inherited: &[TableExpression],
    ) -> Shape {
        let wanted = self.wanted(table, inherited);
        // Nothing was published under the other table's shape, so there is nothing to take back.
        if wanted.is_empty() {
            return Shape::default();
        }
        self.reconcile(wanted, shape, inherited)
    }

    fn reconcile(
        &self,
        mut expressions: Vec<TableExpression>,
        shape: &Shape,
        inherited: &[TableExpression],
    ) -> Shape {
        if expressions.is_empty() && shape.is_empty() && !shape.is_outdated {
            return Shape::default();
        }
        let mut is_outdated = shape.is_outdated
            || shape.zone != self.zone
            || shape.expressions.len() != expressions.len();
        for wanted in &mut expressions {
            let is_it = |it: &&TableExpression| it.is_same_as(wanted);
            let own = shape.expressions.iter().find(is_it);
            is_outdated |= own.is_none();
            // An inherited one tells at least which columns have been renamed.
            if let Some(bound) = own.or(inherited.iter().find(is_it)) {
                wanted.operands.clone_from(&bound.operands);
                wanted.result.clone_from(&bound.result);
            }
        }
        Shape {
            expressions,
            collation: shape.collation.clone(),
            zone: self.zone.clone(),
            is_outdated,
        }
    }
}
