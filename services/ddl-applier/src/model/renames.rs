//! What follows a table through a RENAME, and what stays with its name. No I/O happens here.
//!
//! `keep_on` and `soft_delete` follow the table, for as long as the settings for its former name
//! stand. A cut-over is the exception: there a new table stands for the old one, so they stay with
//! the name, and so do the rows that they kept.

use lockstep_config::{Policy, Table};
use lockstep_table::TableName;
use lockstep_table::renames::{Move, former_names};

/// Each table's `retained_as` after the statement.
pub fn retained_names(moves: &[Move], sections: &[Table]) -> Vec<Vec<TableName>> {
    former_names(moves, |name| Policy::of(name, sections).may_keep())
}

/// The settings of a table that has these former names. A shard has only those of its
/// present name, because it must agree with the other shards.
pub fn policy_of(name: &TableName, retained_as: &[TableName], sections: &[Table]) -> Policy {
    let mut policy = Policy::of(name, sections);
    if !policy.merges {
        for former in retained_as.iter().map(|name| Policy::of(name, sections)) {
            policy.soft_delete |= former.soft_delete;
            policy.keep_on.extend(former.keep_on);
        }
    }
    policy
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each move is `from>to`, with former names in front. Only `t` has soft deletes in the
    /// settings.
    fn soft_after(moves: &str) -> String {
        let sections = [serde_json::from_str(r#"{"match": "d.t", "soft_delete": true}"#).unwrap()];
        let parse = |text: &str| {
            let mut names: Vec<_> = text
                .split('>')
                .map(|name| TableName::new("d", name))
                .collect();
            let to = names.pop().filter(|name| !name.table.is_empty());
            Move {
                to,
                from: names.pop().unwrap(),
                former_names: names,
            }
        };
        let moves: Vec<_> = moves.split(' ').map(parse).collect();
        let after = moves.iter().zip(retained_names(&moves, &sections));
        let soft = after.filter_map(|(it, names)| {
            it.to
                .clone()
                .filter(|to| policy_of(to, &names, &sections).soft_delete)
        });
        soft.map(|name| name.table).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_policy_follows_its_table_through_renames_swaps_and_rotations() {
        assert_eq!(soft_after("t>u"), "u");
        assert_eq!(soft_after("t>u>v"), "v");
        assert_eq!(soft_after("t>u u>t"), "u t");
        assert_eq!(soft_after("new>t t>one one>two"), "t one");
        assert_eq!(soft_after("a>b"), "");
    }

    #[test]
    fn a_policy_stays_with_the_name_in_a_cut_over() {
        assert_eq!(soft_after("t>old new>t"), "t");
        assert_eq!(soft_after("t>u>old new>u"), "u");
        assert_eq!(soft_after("t>u> new>u"), "u");
    }
}
