//! The order in which a key's index holds its rows.
//!
//! An index can be read forwards or backwards. If its columns go in different directions, neither
//! gives the rows in ascending order, and MySQL would sort all that is left of the table to find
//! the end of each chunk.

use std::cmp::Ordering;

use lockstep_table::{TableDef, quote_identifier, same_column};

/// One row of `SHOW INDEX`.
pub struct IndexPart {
    pub index: String,
    pub column: String,
    pub is_descending: bool,
}

/// Tells for each key column whether ranges run down it. It is empty if they all run up.
#[derive(Debug, Default, PartialEq)]
pub struct IndexOrder(Vec<bool>);

impl IndexOrder {
    /// `parts` are those of all the table's indexes, each index's in turn.
    pub fn of(key: &[&str], parts: &[IndexPart]) -> Self {
        let is_on_key = |index: &&[IndexPart]| {
            index.len() == key.len()
                && index
                    .iter()
                    .zip(key)
                    .all(|(part, column)| same_column(&part.column, column))
        };
        let Some(index) = parts
            .chunk_by(|part, next| part.index == next.index)
            .find(is_on_key)
        else {
            return Self::default();
        };
        if index
            .iter()
            .all(|part| part.is_descending == index[0].is_descending)
        {
            return Self::default();
        }
        Self(index.iter().map(|part| part.is_descending).collect())
    }

    /// How a column's values compare when its rows lie on this `side` of each other in the ranges.
    pub fn of_values(&self, part: usize, side: Ordering) -> Ordering {
        if self.is_descending(part) {
            side.reverse()
        } else {
            side
        }
    }

    pub fn order_by(&self, key: &[&str]) -> String {
        let mut items = Vec::new();
        for (part, column) in key.iter().enumerate() {
            items.push(
                quote_identifier(column)
                    + if self.is_descending(part) {
                        " DESC"
                    } else {
                        ""
                    },
            );
        }
        items.join(", ")
    }

    /// Tells this order from others in the checkpoint. It is empty for the ascending one.
    pub fn mark(&self) -> String {
        self.0
            .iter()
            .map(|&is_descending| if is_descending { '>' } else { '<' })
            .collect()
    }

    fn is_descending(&self, part: usize) -> bool {
        self.0.get(part) == Some(&true)
    }
}

/// A select list of the key's columns as its index has them, if that has only a prefix of one. MySQL
/// uses such an index for no range whose bound is longer.
pub fn prefixes_of_key(definition: &TableDef) -> Option<String> {
    let (mut items, mut has_prefix) = (Vec::new(), false);
    for column in definition.key() {
        let name = quote_identifier(&column.name);
        let parts = definition.unique_keys.iter().flat_map(|index| &index.parts);
        let lengths = parts
            .filter(|part| part.column == column.id)
            .filter_map(|part| part.prefix);
        match lengths.min() {
            Some(length) => {
                has_prefix = true;
                items.push(format!("LEFT({name}, {length}) AS {name}"));
            }
            None => items.push(name),
        }
    }
    has_prefix.then(|| items.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(parts: &[(&str, &str, bool)]) -> IndexOrder {
        let part = |&(index, column, is_descending): &(&str, &str, bool)| IndexPart {
            index: index.into(),
            column: column.into(),
            is_descending,
        };
        IndexOrder::of(&["a", "b"], &parts.iter().map(part).collect::<Vec<_>>())
    }

    #[test]
    fn only_the_keys_own_index_counts_and_only_if_its_directions_differ() {
        let mixed = order(&[
            ("other", "b", true),
            ("PRIMARY", "A", true),
            ("PRIMARY", "b", false),
        ]);
        assert_eq!(
            (mixed.order_by(&["a", "b"]), mixed.mark()),
            ("`a` DESC, `b`".into(), "><".into())
        );
        assert_eq!(
            [0, 1].map(|part| mixed.of_values(part, Ordering::Less)),
            [Ordering::Greater, Ordering::Less]
        );
        assert_eq!(
            order(&[("PRIMARY", "a", true), ("PRIMARY", "b", true)]),
            IndexOrder::default()
        );
        assert_eq!(
            order(&[("other", "b", true), ("other", "a", false)]),
            IndexOrder::default()
        );
    }
}
