//! Key columns that hold their dates as text, because some are invalid. No I/O happens here.

use lockstep_doris::names::same_column;
use lockstep_doris::text_dates::{ZERO_DATE, ZERO_DATE_IN_KEY};
use lockstep_doris::{DorisType, quote_string};
use lockstep_table::{ColumnId, quote_identifier as quoted};
use lockstep_wire::PARTITION_COLUMN;

use super::layout::{Encoding, Layout, LayoutColumn, PARTITION};

/// Midnight, with all the decimals that there can be.
const MIDNIGHT: &str = " 00:00:00.000000";

/// The length of the text that MySQL prints for a value of a DATE or DATETIME type.
fn length(kind: DorisType) -> usize {
    match kind {
        DorisType::DateTime { fraction: 0 } => 19,
        DorisType::DateTime { fraction } => 20 + usize::from(fraction),
        _ => 10,
    }
}

/// Doris partitions by dates alone, so such a partition column gets a second column that holds
/// one.
pub fn make_text(layout: &mut Layout, id: ColumnId) {
    let is_date =
        |column: &&LayoutColumn| column.kind.is_temporal() && column.encoding == Encoding::Plain;
    let Some(native) = layout
        .identity()
        .filter(is_date)
        .find(|column| column.id == id)
        .cloned()
    else {
        return;
    };
    for column in layout.columns.iter_mut().filter(|column| column.id == id) {
        column.kind = DorisType::Varchar {
            bytes: length(native.kind) as u64,
        };
        column.encoding = Encoding::DateText(native.kind);
    }
    if layout
        .partition
        .is_some_and(|partition| partition.column == id && partition.unit.is_some())
    {
        let place = layout.key().filter(|column| !column.is_own()).count();
        let name = PARTITION_COLUMN.into();
        layout.columns.insert(
            place,
            LayoutColumn {
                id: PARTITION,
                name,
                comment: String::new(),
                ..native
            },
        );
    }
}

/// Gives the layout text wherever one of the others has it, whether or not its own table holds an
/// invalid date.
pub fn with_text_of<'a>(
    mut layout: Layout,
    others: impl IntoIterator<Item = &'a Layout>,
) -> Layout {
    for text in others
        .into_iter()
        .flat_map(Layout::key)
        .filter(|column| column.is_text_date())
    {
        let same = layout
            .key()
            .find(|column| same_column(&column.name, &text.name))
            .map(|column| column.id);
        if let Some(id) = same {
            make_text(&mut layout, id);
        }
    }
    layout
}

/// The SQL for the text that `now` holds for a date in `was`, if that is how the column has
/// changed.
pub fn carried_text(was: &LayoutColumn, now: &LayoutColumn) -> Option<String> {
    let Encoding::DateText(native) = now.encoding else {
        return None;
    };
    if was.encoding != Encoding::Plain || !was.kind.widens_to(native) {
        return None;
    }
    let length = length(native);
    let text = format!(
        "LEFT(DATE_FORMAT({}, '%Y-%m-%d %H:%i:%s.%f'), {length})",
        quoted(&was.name)
    );
    let [stand_in, zero] = [ZERO_DATE_IN_KEY, ZERO_DATE]
        .map(|day| quote_string(&format!("{day}{MIDNIGHT}")[..length]));
    Some(format!("IFNULL(NULLIF({text}, {stand_in}), {zero})"))
}

#[cfg(test)]
mod tests {
    use lockstep_config::{Policy, Unit};

    use super::*;
    use crate::model::layout::for_test;

    const COLUMNS: &str = "id INT NOT NULL, at DATETIME(2) NOT NULL, v DATE, PRIMARY KEY (at, id)";

    fn with_text(policy: &Policy) -> Layout {
        let mut layout = for_test(COLUMNS, policy);
        for id in layout
            .columns
            .iter()
            .map(|column| column.id)
            .collect::<Vec<_>>()
        {
            make_text(&mut layout, id);
        }
        layout
    }

    #[test]
    fn a_partitioned_text_has_a_date_beside_it() {
        let policy = Policy {
            partition: Some(("at".into(), Unit::Day)),
            merges: true,
            ..Policy::default()
        };
        let layout = with_text(&policy);
        let columns: Vec<_> = layout
            .columns
            .iter()
            .map(|column| format!("{} {}", column.name, column.kind))
            .collect();
        assert_eq!(
            columns.join(", "),
            "at VARCHAR(22), id INT, _lockstep_partition DATETIME(2), _lockstep_origin VARCHAR(520), v DATE"
        );
        assert_eq!(layout.outdated_by(&Default::default(), &policy), None);
        assert!(!layout.needs_old_values());
        assert_eq!(
            with_text_of(for_test(COLUMNS, &policy), [&layout, &layout]),
            layout
        );
    }

    #[test]
    fn a_carried_zero_date_gets_its_own_spelling() {
        let (old, new) = (
            for_test(COLUMNS, &Policy::default()),
            with_text(&Policy::default()),
        );
        assert_eq!(
            carried_text(&old.columns[0], &new.columns[0]).unwrap(),
            "IFNULL(NULLIF(LEFT(DATE_FORMAT(`at`, '%Y-%m-%d %H:%i:%s.%f'), 22), '0000-01-01 00:00:00.00'), \
             '0000-00-00 00:00:00.00')"
        );
        assert_eq!(carried_text(&new.columns[0], &new.columns[0]), None);
    }
}
