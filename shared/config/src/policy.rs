//! What the `[[table]]` sections say about one table.

use lockstep_table::TableName;

use crate::{Removal, Table};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub keep_on: Vec<Removal>,
    pub dead_letters: bool,
}

impl Policy {
    pub fn of(name: &TableName, sections: &[Table]) -> Self {
        let mut policy = Self::default();
        for section in sections.iter().filter(|section| section.patterns.iter().any(|pattern| pattern.matches(name))) {
            policy.keep_on.extend(&section.keep_on);
            policy.dead_letters |= section.dead_letters;
        }
        policy
    }
}
