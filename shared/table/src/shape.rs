//! What `table.where` and `table.computed` make of a table.
//!
//! An expression's text stays in the settings, because its literals may be values that are masked.

use serde::{Deserialize, Serialize};

use crate::{Column, ColumnId, TableName, same_column};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub expressions: Vec<TableExpression>,
    /// The collation of the expressions' own text.
    pub collation: String,
    /// The zone in which the expressions read a TIMESTAMP.
    pub zone: String,
    /// The expressions cannot be evaluated until the table is read from the server, because only that
    /// tells a column's collation.
    pub is_outdated: bool,
}

/// An expression of the settings, as it applies to one table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableExpression {
    /// The computed column's name in the settings. The filter has none.
    pub name: Option<String>,
    /// What the table was called when the settings matched it. The expression follows its renames.
    pub matched: TableName,
    /// Tells the expression's text from any other.
    pub digest: u64,
    pub operands: Vec<Operand>,
    /// The column that is published. It has the id of a MySQL column if it replaces that one.
    pub result: Option<Column>,
}

/// A column that an expression reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operand {
    /// What the expression calls it.
    pub written: String,
    /// What the table calls it now.
    pub name: String,
    pub collation: Option<String>,
    pub is_zerofill: bool,
}

impl ColumnId {
    /// No table reaches this many columns in its life.
    const FIRST_COMPUTED: u32 = 1 << 30;

    /// The id of a column that MySQL lacks, by its place among the table's expressions.
    pub fn computed(place: usize) -> Self {
        Self(Self::FIRST_COMPUTED + place as u32)
    }

    pub fn is_computed(self) -> bool {
        self.0 >= Self::FIRST_COMPUTED
    }
}

impl Shape {
    pub fn is_empty(&self) -> bool {
        self.expressions.is_empty()
    }

    pub fn filter(&self) -> Option<&TableExpression> {
        self.expressions.iter().find(|it| it.name.is_none())
    }

    /// The computed columns, both the added ones and those that replace one of MySQL's.
    pub fn results(&self) -> impl Iterator<Item = &Column> {
        self.expressions.iter().filter_map(|it| it.result.as_ref())
    }

    pub fn added(&self) -> impl Iterator<Item = &Column> {
        self.results().filter(|it| it.id.is_computed())
    }

    pub fn replaces(&self, column: ColumnId) -> bool {
        self.results().any(|it| it.id == column)
    }

    pub fn reads(&self, column: &Column) -> bool {
        self.expressions.iter().any(|it| it.reads(column))
    }

    /// Follows the columns that an ALTER has renamed. `renamed` gives the new name for an old one.
    pub fn follow_renames(&mut self, renamed: impl Fn(&str) -> Option<String>) {
        for expression in &mut self.expressions {
            let operands = expression.operands.iter_mut().map(|it| &mut it.name);
            let replaced = expression.result.as_mut().filter(|it| !it.id.is_computed());
            for name in operands.chain(replaced.map(|it| &mut it.name)) {
                if let Some(new) = renamed(name) {
                    *name = new;
                }
            }
        }
    }

    /// Makes MySQL's columns into those that are published. To do so twice changes nothing more.
    pub(crate) fn apply(&self, columns: &mut Vec<Column>) {
        for result in self.results() {
            match columns.iter_mut().find(|it| it.id == result.id) {
                Some(column) => {
                    column.kind = result.kind.clone();
                    column.nullable = true;
                }
                None if result.id.is_computed() => columns.push(result.clone()),
                None => {}
            }
        }
    }
}

impl TableExpression {
    pub fn reads(&self, column: &Column) -> bool {
        let is_it = |operand: &Operand| same_column(&operand.name, &column.name);
        self.operands.iter().any(is_it)
    }

    /// Whether the two stand for one setting with one text.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, self.digest) == (&other.name, other.digest)
    }

    /// The setting, as messages name it.
    pub fn label(&self) -> String {
        match &self.name {
            Some(name) => format!("table.computed {name:?}"),
            None => "table.where".into(),
        }
    }
}
