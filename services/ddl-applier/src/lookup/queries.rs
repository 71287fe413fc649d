//! The SQL that finds a search's rows in Doris. It may find others too, which the sieve leaves out.
//! No I/O happens here.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_doris::{DorisType, StoredColumn, quote_comment};
use lockstep_table::collation::{MERGED_ASCII, fold_ascii, is_printable_ascii};
use lockstep_table::quote_identifier;
use lockstep_wire::SEQUENCE_COLUMN;

use super::spellings::{Spellings, is_plain};
use super::subject::Subject;
use crate::model::step::{from_where, list};

/// Doris takes no more values in an IN list.
const MOST_VALUES: usize = 10_000;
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
            .insert(quote_comment(&start));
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
/// the `wanted` texts at each of its places.
pub fn rows(subject: &Subject, selected: &[usize], mut wanted: Vec<(usize, Texts)>) -> String {
    let items = selected
        .iter()
        .map(|&place| subject.columns[place].selected());
    let mut sql = format!(
        "SELECT {} {}",
        list(items.chain([quote_identifier(SEQUENCE_COLUMN)])),
        from_where(&subject.target, Some(&subject.rows))
    );

    // The column with the most values tells rows apart best.
    wanted.sort_by_key(|(_, texts)| std::cmp::Reverse(texts.len()));
    for (place, texts) in wanted {
        let column = &subject.columns[place];
        // Doris may print a DOUBLE too short, so only this condition compares it exactly.
        let is_needed = column.kind == DorisType::Double;
        if let Some(condition) = among(column, &texts)
            && (is_needed || sql.len() + condition.len() <= MOST_BYTES)
        {
            sql += &format!(" AND {condition}");
        }
    }
    sql
}

/// `None` for values that Doris may read otherwise in SQL than in a load.
fn among(column: &StoredColumn, texts: &Texts) -> Option<String> {
    let has_controls = texts
        .iter()
        .flatten()
        .any(|text| text.contains(char::is_control));
    if column.kind == DorisType::Float || has_controls || texts.len() > MOST_VALUES {
        return None;
    }
    let name = quote_identifier(&column.name);
    let values = list(texts.iter().flatten().map(|text| column.literal(text)));
    Some(match (values.is_empty(), texts.contains(&None)) {
        (true, _) => format!("{name} IS NULL"),
        (false, false) => format!("{name} IN ({values})"),
        (false, true) => format!("({name} IN ({values}) OR {name} IS NULL)"),
    })
}
