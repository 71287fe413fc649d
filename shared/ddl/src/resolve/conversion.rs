//! Whether the rows that a column already holds come through its redefinition with the same values.

use lockstep_table::collation::Outline;
use lockstep_table::{Charset, Column, ColumnId, ColumnType, LobSize, Members, TableDef, Test};

use super::data_type::capacity;
use super::temporal;
use crate::charset::{self, holds_all};
use crate::statement::{Mode, Session};
use crate::syntax::{ColumnSpec, same_name};

/// The tests that find the values which may have changed, or why any value may have.
pub fn misfits(old: &Column, new: &Column, session: &Session) -> Result<Vec<Test>, &'static str> {
    let becomes_required = old.nullable && !new.nullable;
    let is_changed = old.kind != new.kind || becomes_required;
    if old.generated != new.generated || new.generated.is_some() && is_changed {
        return Err("a generated column changed");
    }
    if new.auto_increment && !old.auto_increment {
        return Err("a column became AUTO_INCREMENT");
    }
    let mut tests = if old.kind == new.kind || keeps_values(&old.kind, &new.kind, session) {
        Vec::new()
    } else {
        super::misfits::of(&old.kind, &new.kind, session)
            .ok_or("a column's new type may change its values")?
    };
    if becomes_required && !refuses_nulls(new, session) {
        tests.push(Test::Null);
    }
    Ok(tests)
}

/// The same expression gives other values if its strings took another way, and the earlier way is
/// not known.
pub fn doubt_of_strings(spec: &ColumnSpec) -> Option<&'static str> {
    let expression = spec.generated.as_ref()?;
    let has_foreign_string = !expression.is_ascii() && expression.contains(['\'', '"']);
    has_foreign_string
        .then_some("a generated column's strings may have passed through another character set")
}

/// A generated value can change with the type of a column that it reads, even a wider one.
pub fn doubt_of_inputs(
    column: &Column,
    [old, new]: [&TableDef; 2],
    in_doubt: &[ColumnId],
) -> Option<&'static str> {
    column.generated.as_ref()?;
    let changed = |input: &&Column| {
        in_doubt.contains(&input.id)
            || new
                .column(input.id)
                .is_none_or(|now| now.kind != input.kind || !same_name(&now.name, &input.name))
    };
    let mut inputs = old
        .columns
        .iter()
        .filter(|input| column.may_read(&input.name));
    inputs
        .find(changed)
        .map(|_| "a column that a generated column reads changed")
}

pub fn has_collation(kind: &ColumnType) -> bool {
    use ColumnType::*;
    matches!(
        kind,
        Char { .. } | VarChar { .. } | Text { .. } | Enum(_) | Set(_)
    )
}

pub fn may_be_zero_filled(kind: &ColumnType) -> bool {
    use ColumnType::*;
    match kind {
        Int { unsigned, .. }
        | Decimal { unsigned, .. }
        | Float { unsigned, .. }
        | Double { unsigned, .. } => *unsigned,
        _ => false,
    }
}

/// A lenient mode allows labels that are equal under the column's new collation, and the first then
/// takes the values of them all.
pub fn doubt_of_labels(old: &Column, new: &Column, session: &Session) -> Option<&'static str> {
    use ColumnType::{Enum, Set};
    /// Each is compared with each other.
    const MOST_LABELS: usize = 256;
    let (Enum(held) | Set(held), Enum(members) | Set(members)) = (&old.kind, &new.kind) else {
        return None;
    };
    let has_earlier_twin = |label: &String| {
        let mut earlier = members.labels.iter().take_while(|it| *it != label);
        let outline = Outline::of(label);
        earlier.any(|it| Outline::of(it).may_equal(&outline))
    };
    let is_too_long = held.labels.len().max(members.labels.len()) > MOST_LABELS;
    (!session.is_strict() && (is_too_long || held.labels.iter().any(has_earlier_twin)))
        .then_some("two labels of a column may have become equal")
}

/// A copy of the table computes its stored columns again. The statement's event names a zone only
/// if one was used.
pub fn doubt_of_copy(table: &TableDef, session: &Session) -> Option<&'static str> {
    (session.time_zone.is_some() && lockstep_table::is_stored_in_zone(table))
        .then_some("a stored generated column may have been computed again in another time zone")
}

/// Whether a NULL in a column that becomes NOT NULL would have failed the statement.
fn refuses_nulls(column: &Column, session: &Session) -> bool {
    // MySQL puts the present time or the next number in place of these columns' NULLs.
    let is_filled = column.auto_increment || matches!(column.kind, ColumnType::Timestamp { .. });
    session.is_strict() && !is_filled
}

fn keeps_values(old: &ColumnType, new: &ColumnType, session: &Session) -> bool {
    use ColumnType::*;
    let sign_kept = |was_unsigned: &bool, unsigned: &bool| *was_unsigned || !unsigned;
    match (old, new) {
        (
            Int {
                width: a,
                unsigned: ua,
            },
            Int {
                width: b,
                unsigned: ub,
            },
        ) => b > a && sign_kept(ua, ub) || b >= a && !ua && session.is_strict(),
        (
            Decimal {
                precision: pa,
                scale: sa,
                unsigned: ua,
            },
            Decimal {
                precision: pb,
                scale: sb,
                unsigned: ub,
            },
        ) => sb >= sa && pb.saturating_sub(*sb) >= pa.saturating_sub(*sa) && sign_kept(ua, ub),
        (
            Float { unsigned: a, .. },
            Float {
                digits: None,
                unsigned: b,
            },
        )
        | (
            Float { unsigned: a, .. } | Double { unsigned: a, .. },
            Double {
                digits: None,
                unsigned: b,
            },
        ) => sign_kept(a, b),
        (Bit { bits: a }, Bit { bits: b })
        | (DateTime { fraction: a }, DateTime { fraction: b }) => b >= a,
        // MySQL converts through local time, which merges the two runs of an hour that the zone
        // repeats.
        (Timestamp { fraction: a }, Timestamp { fraction: b }) => {
            b >= a && !temporal::may_repeat_hours(session)
        }
        (Date, DateTime { .. }) => true,
        (Enum(a), Enum(b)) | (Set(a), Set(b)) => appended(a, b),
        (Geometry { .. }, Geometry { .. }) => true,
        (Char { .. }, _) if session.has(Mode::PadCharToFullLength) => false,
        // CHAR drops trailing spaces, so only a CHAR can become one.
        (
            Char {
                chars: a,
                charset: from,
            },
            Char {
                chars: b,
                charset: to,
            },
        ) => b >= a && holds_all(from, to),
        (Char { chars, charset } | VarChar { chars, charset }, _) => {
            holds_text(new, (*chars).into(), charset)
        }
        (
            Text {
                size: a,
                charset: from,
            },
            Text {
                size: b,
                charset: to,
            },
        ) if same_bytes(from, to) => b >= a,
        (Text { size, charset }, _) => holds_text(new, capacity(*size), charset),
        (Binary { bytes } | VarBinary { bytes }, _) => holds_bytes(new, (*bytes).into()),
        (Blob { size }, _) => holds_bytes(new, capacity(*size)),
        _ => false,
    }
}

fn appended(old: &Members, new: &Members) -> bool {
    !old.lossy && new.labels.starts_with(&old.labels) && holds_all(&old.charset, &new.charset)
}

fn same_bytes(from: &Charset, to: &Charset) -> bool {
    from == to || charset::is_utf8(from) && holds_all(from, to)
}

fn holds_text(kind: &ColumnType, needed_chars: u64, from: &Charset) -> bool {
    match kind {
        ColumnType::VarChar { chars, charset } => {
            u64::from(*chars) >= needed_chars && holds_all(from, charset)
        }
        ColumnType::Text { size, charset } => {
            let fits = *size == LobSize::Long
                || capacity(*size) >= needed_chars * charset::max_bytes(charset);
            fits && holds_all(from, charset)
        }
        _ => false,
    }
}

fn holds_bytes(kind: &ColumnType, needed: u64) -> bool {
    match kind {
        ColumnType::VarBinary { bytes } => u64::from(*bytes) >= needed,
        ColumnType::Blob { size } => capacity(*size) >= needed,
        _ => false,
    }
}
