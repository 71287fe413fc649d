//! A table's `where` and `computed`, which MySQL evaluates for the comparison.

use super::types::SourceColumn;
use crate::sql::identifier;

#[derive(Clone, Debug, Default)]
pub struct Expressions {
    pub filter: Option<String>,
    /// In the order of their names.
    pub computed: Vec<Computed>,
}

#[derive(Clone, Debug)]
pub struct Computed {
    pub name: &'static str,
    pub text: String,
    pub kind: Kind,
}

/// The MySQL type that a computed column stands for.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    TinyInt,
    Decimal { precision: u64, scale: u64 },
    VarChar { length: u64 },
}

impl Expressions {
    pub fn to_toml(&self, pattern: &str) -> String {
        let mut section = format!("[[table]]\nmatch = '{pattern}'\n");
        section.extend(self.filter.iter().map(|it| format!("where = {it:?}\n")));
        for Computed { name, text, .. } in &self.computed {
            section += &format!("computed.{name} = {text:?}\n");
        }
        section
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = SourceColumn> {
        self.computed.iter().map(|computed| {
            let (data_type, length, precision, scale) = match computed.kind {
                Kind::TinyInt => ("tinyint", 0, 0, 0),
                Kind::Decimal { precision, scale } => ("decimal", 0, precision, scale),
                Kind::VarChar { length } => ("varchar", length, 0, 0),
            };
            SourceColumn {
                name: computed.name.to_owned(),
                comment: String::new(),
                data_type: data_type.to_owned(),
                unsigned: false,
                length,
                precision,
                scale,
            }
        })
    }

    /// What follows FROM to give the rows that Doris should have of `source`.
    pub(super) fn applied_to(&self, source: &str) -> String {
        let mut list = "*".to_owned();
        for Computed { name, text, .. } in &self.computed {
            list += &format!(", {text} AS {}", identifier(name));
        }
        let filter = self.filter.as_deref().unwrap_or("TRUE");
        format!("(SELECT {list} FROM {source} WHERE {filter}) shaped")
    }
}
