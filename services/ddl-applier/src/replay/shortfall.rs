//! What the sink's own table would lack after a replay, although the topics hold all that they
//! should. No I/O happens here.

use lockstep_control::{Schema, Shortfall};

use crate::model::tables::TargetTables;

/// What Doris has of the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Found {
    Nothing,
    EmptyTable,
    Rows,
}

/// `has_past` tells whether the table had rows before those of the replay, and `is_partial` whether
/// that starts at a time.
pub fn shortfall(
    targets: &TargetTables,
    has_past: bool,
    found: Found,
    is_partial: bool,
) -> Option<Shortfall> {
    if is_partial && found == Found::Nothing {
        return Some("Doris has no such table, so it needs every row; leave out --since".into());
    }
    if is_partial || found == Found::Rows {
        return None;
    }
    let setting = if !targets.kept.is_empty() {
        "keep_on"
    } else if targets.has_retained_rows() && (has_past || targets.adopted.is_some()) {
        "soft_delete"
    } else {
        return None;
    };
    Some(format!(
        "Doris has lost any rows that {setting} kept up to the table's latest snapshot or TRUNCATE, and only a replay \
         with --database can bring those back"
    ))
}

/// A record from before a change of the key does not tell which row it replaces now.
pub fn under_another_key(schemas: &[Schema], since_ms: Option<i64>) -> Option<Shortfall> {
    let key = |schema: &Schema| schema.definition.key_ids();
    let change = schemas.windows(2).rfind(|it| key(&it[0]) != key(&it[1]))?;
    let is_later = since_ms.is_some_and(|since| since > change[1].sequence.unix_millis() as i64);
    (!is_later).then(|| {
        "its key has changed, and only a replay with --database can follow the earlier rows through that".into()
    })
}

#[cfg(test)]
mod tests {
    use lockstep_config::Policy;
    use lockstep_table::TableName;

    use super::*;
    use crate::model::layout::for_test;
    use crate::model::tables::DorisTable;

    fn is_whole(soft_delete: bool, has_past: bool, found: Found) -> bool {
        let layout = for_test(
            "id INT NOT NULL, PRIMARY KEY (id)",
            &Policy {
                soft_delete,
                ..Policy::default()
            },
        );
        let targets = TargetTables {
            live: Some(DorisTable {
                name: TableName::new("d", "t"),
                layout,
            }),
            ..TargetTables::default()
        };
        shortfall(&targets, has_past, found, false).is_none()
    }

    #[test]
    fn marked_rows_come_back_only_if_the_replay_covers_the_whole_past() {
        assert!(is_whole(true, false, Found::Nothing) && is_whole(true, true, Found::Rows));
        assert!(!is_whole(true, true, Found::Nothing) && !is_whole(true, true, Found::EmptyTable));
        assert!(is_whole(false, true, Found::Nothing));
    }
}
