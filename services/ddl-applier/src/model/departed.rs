//! The shards that have left a merged table, and whose kept or marked rows are still in it.

use std::collections::BTreeMap;

use lockstep_doris::names::same_column;
use lockstep_wire::Sequence;

use super::layout::Layout;
use super::selection::Selection;
use super::tables::{Adopted, DorisTable};

#[derive(Clone, Debug, PartialEq)]
pub struct Departed {
    /// The merged table, with every column that one of them had.
    pub table: DorisTable,
    /// When each left, by its value in the origin column. Later rows are those of a namesake.
    pub origins: BTreeMap<String, Sequence>,
    pub adopted: Option<Adopted>,
}

impl Departed {
    /// Each shard's rows.
    pub fn rows(&self) -> impl Iterator<Item = Selection> {
        self.origins.iter().map(|(origin, &left_at)| Selection {
            origin: Some(origin.clone()),
            ..Selection::below(left_at)
        })
    }

    /// `layout`, widened and extended so that it can hold their values too.
    pub fn added_to(&self, mut layout: Layout) -> Layout {
        for theirs in self.table.layout.columns.iter().filter(|it| !it.is_own()) {
            match layout
                .columns
                .iter_mut()
                .find(|it| same_column(&it.name, &theirs.name))
            {
                Some(ours)
                    if !ours.key
                        && ours.encoding == theirs.encoding
                        && ours.kind.widens_to(theirs.kind) =>
                {
                    ours.kind = theirs.kind;
                }
                Some(_) => {}
                None => layout.push_foreign(theirs),
            }
        }
        layout
    }
}
