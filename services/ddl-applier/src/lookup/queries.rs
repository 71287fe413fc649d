//! The SQL that finds a search's rows in Doris. It may find others too, which the sieve leaves out.
//! No I/O happens here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use lockstep_doris::{DorisType, MOST_VALUES_IN_A_QUERY, StoredColumn, quote_string};
use lockstep_table::collation::{MERGED_ASCII, fold_ascii, is_printable_ascii};
use lockstep_table::quote_identifier;
use lockstep_wire::SEQUENCE_COLUMN;

use super::spellings::{Spellings, is_plain};
use super::subject::Subject;
use crate::model::selection::from_where;
use crate::model::step::list;

/// Past this, further conditions cost more to send than they save.
const MOST_BYTES: usize = 256 << 10;

/// The texts that a column is wanted to have, and `None` for NULL.
pub type Texts = BTreeSet<Option<String>>;

/// Gives the values of a text column that MySQL may take for the wanted ones.
pub fn spellings(subject: &Subject, column: &StoredColumn, wanted: &Spellings) -> String {
    let name = quote_identifier(&column.name);
    let mut folded = format!("LOWER({name})");
    for (from, to) in MERGED_ASCII {
        folded = format!("REPLACE({folded}, '{from}', '{to}')");
    }
    let folded = format!("RTRIM({folded})");

    // Of any other string, only the start is sure to be in an ASCII spelling.
    let mut lists = BTreeMap::<_, BTreeSet<_>>::new();
    for (text, _) in wanted
        .wanted()
        .filter(|(_, outline)| outline.may_be_ascii())
    {
        let start = fold_ascii(
            text.split(|c| !is_printable_ascii(c))
                .next()
                .unwrap_or_default(),
        );
        let operand = if is_plain(text) {
            folded.clone()
        } else {
            format!("LEFT({folded}, {})", start.len())
        };
        lists
            .entry(operand)
            .or_default()
            .insert(quote_string(&start));
    }
    let mut conditions = vec![format!("{name} REGEXP '[^ -~]'")];
    for (operand, values) in lists {
        conditions.push(format!("{operand} IN ({})", list(values)));
    }
    format!(
        "SELECT DISTINCT {name} {} AND ({})",
        from_where(&subject.target, Some(&subject.rows)),
        conditions.join(" OR ")
    )
}

/// Gives the columns at the `selected` places and then the sequence, of the rows that have one of
/// the `wanted` texts at each of its places. The newest come first. `None` if the texts
/// are too many for one query.
pub fn rows(
    subject: &Subject,
    selected: &[usize],
    mut wanted: Vec<(usize, Texts)>,
) -> Option<String> {
    let items = selected
        .iter()
        .map(|&place| subject.columns[place].selected());
    let mut sql = format!(
        "SELECT {} {}",
        list(items.chain([quote_identifier(SEQUENCE_COLUMN)])),
        from_where(&subject.target, Some(&subject.rows))
    );

    // Doris may print a DOUBLE too short, so only its condition compares it exactly.
    let is_needed = |place: usize| subject.columns[place].kind == DorisType::Double;
    // Of the others, the column with the most values tells rows apart best.
    wanted.sort_by_key(|(place, texts)| Reverse((is_needed(*place), texts.len())));
    let mut room = MOST_VALUES_IN_A_QUERY;
    for (place, texts) in wanted {
        // The column's name counts as a value too.
        let left = room.checked_sub(texts.len() + 2);
        match left.zip(among(&subject.columns[place], &texts)) {
            Some((left, condition))
                if is_needed(place) || sql.len() + condition.len() <= MOST_BYTES =>
            {
                sql += &format!(" AND {condition}");
                room = left;
            }
            _ if is_needed(place) => return None,
            _ => {}
        }
    }
    Some(format!(
        "{sql} ORDER BY {} DESC",
        quote_identifier(SEQUENCE_COLUMN)
    ))
}

/// `None` for values that Doris may read otherwise in SQL than in a load.
fn among(column: &StoredColumn, texts: &Texts) -> Option<String> {
    let has_controls = texts
        .iter()
        .flatten()
        .any(|text| text.contains(char::is_control));
    if column.kind == DorisType::Float || has_controls {
        return None;
    }
    let name = quote_identifier(&column.name);
    // Doris 4 would skip pages by a DOUBLE's bounds, which some releases store too short. It does not
    // for a function of the column.
    let is_double = column.kind == DorisType::Double;
    let operand = if is_double {
        format!("ABS({name})")
    } else {
        name.clone()
    };
    let literal = |text: &String| {
        column.kind.literal(if is_double {
            text.trim_start_matches('-')
        } else {
            text
        })
    };
    let values = list(texts.iter().flatten().map(literal));
    Some(match (values.is_empty(), texts.contains(&None)) {
        (true, _) => format!("{name} IS NULL"),
        (false, false) => format!("{operand} IN ({values})"),
        (false, true) => format!("({operand} IN ({values}) OR {name} IS NULL)"),
    })
}
