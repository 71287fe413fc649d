//! Computes a partition's bound as the server does, and finds the column's value at that bound.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use lockstep_table::{ColumnType, PartitionFunction};

use crate::resolve::temporal;
use crate::statement::Session;
use crate::syntax::{BoundSpec, Literal};

const DAY: i128 = 86_400;
/// The result of `TO_DAYS('1970-01-01')`.
const EPOCH_DAYS: i128 = 719_528;
const SECONDS: ColumnType = ColumnType::DateTime { fraction: 0 };

/// Where a bound lies among a column's values.
#[derive(Clone, Debug, PartialEq)]
pub enum Edge {
    /// It is among the values that stand for a zero date or for NULL, or below them.
    Floor,
    At(String),
    /// It is above every value.
    Top,
}

/// The bound as the server prints it. The inner `None` is NULL or MAXVALUE, and the outer one
/// means that only the server can tell.
pub fn evaluate(bound: &BoundSpec, session: &Session) -> Option<Option<String>> {
    let (text, function) = match (&bound.value, bound.function) {
        (Literal::Null, None) => return Some(None),
        (Literal::Number(number), None) => {
            return Some(Some(number.parse::<i128>().ok()?.to_string()));
        }
        (Literal::Text(text), None) => return Some(Some(text.clone())),
        (Literal::Text(text) | Literal::Number(text), Some(function)) => (text, function),
        _ => return None,
    };
    let kind = match function {
        PartitionFunction::UnixTimestamp => ColumnType::Timestamp { fraction: 0 },
        _ => SECONDS,
    };
    let time: DateTime = temporal::date(text, &kind, session)??.parse().ok()?;
    let seconds = unix_seconds(time)?;
    let result = match function {
        PartitionFunction::Year => time.year().into(),
        PartitionFunction::ToDays => seconds.div_euclid(DAY) + EPOCH_DAYS,
        PartitionFunction::ToSeconds => seconds + EPOCH_DAYS * DAY,
        // Servers differ on a time outside these years.
        PartitionFunction::UnixTimestamp => {
            i32::try_from(seconds).ok().filter(|&it| it > 0)?.into()
        }
    };
    Some(Some(result.to_string()))
}

/// The lowest value of a date or time that surely stands for itself in Doris.
pub fn floor(kind: &ColumnType) -> &'static str {
    match kind {
        ColumnType::Timestamp { .. } => "1970-01-01 00:00:01",
        ColumnType::Date => "0001-01-02",
        _ => "0001-01-02 00:00:00",
    }
}

/// The lowest value of a column for which `function` gives at least `bound`. `None` for a type
/// whose order is not known here.
pub fn edge(bound: &str, function: Option<PartitionFunction>, kind: &ColumnType) -> Option<Edge> {
    use ColumnType::{Date as Day, DateTime as Time, Int, Timestamp, Year};
    use PartitionFunction::{ToDays, ToSeconds, UnixTimestamp};
    let number = bound.parse::<i128>().ok().map(|it| it.min(u64::MAX.into()));
    let seconds = match (function, kind) {
        (None, Int { .. } | Year) => return number.map(|_| Edge::At(bound.into())),
        (None, Day | Time { .. }) => {
            let time = temporal::date(bound, &SECONDS, &Session::default())??;
            unix_seconds(time.parse().ok()?)?
        }
        (Some(PartitionFunction::Year), Day | Time { .. }) => match number? {
            ..=0 => return Some(Edge::Floor),
            10_000.. => return Some(Edge::Top),
            year => unix_seconds(Date::new(year as i16, 1, 1).ok()?.into())?,
        },
        (Some(ToDays), Day | Time { .. }) => (number? - EPOCH_DAYS) * DAY,
        (Some(ToSeconds), Day | Time { .. }) => number? - EPOCH_DAYS * DAY,
        (Some(UnixTimestamp), Timestamp { .. }) => number?,
        _ => return None,
    };
    at_second(seconds, kind)
}

fn at_second(seconds: i128, kind: &ColumnType) -> Option<Edge> {
    if seconds < unix_seconds(floor(kind).parse().ok()?)? {
        return Some(Edge::Floor);
    }
    let since_epoch = jiff::SignedDuration::from_secs(seconds.min(i64::MAX.into()) as i64);
    let epoch = TimeZone::UTC.to_datetime(jiff::Timestamp::UNIX_EPOCH);
    let Ok(time) = epoch.checked_add(since_epoch) else {
        return Some(Edge::Top);
    };
    match kind {
        ColumnType::Date => (seconds % DAY == 0).then(|| Edge::At(time.date().to_string())),
        _ => Some(Edge::At(format!("{} {}", time.date(), time.time()))),
    }
}

fn unix_seconds(time: DateTime) -> Option<i128> {
    let epoch = Date::new(1970, 1, 1).ok()?;
    Some(time.duration_since(epoch.into()).as_secs().into())
}
