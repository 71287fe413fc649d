use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

const SECONDS_LENGTH: usize = "2024-02-29 01:02:03".len();
/// What a zero TIMESTAMP becomes in a key. It is no instant, so it does not move.
const ZERO: &str = "0000-";

/// A TIMESTAMP's wire text as wall-clock time in `zone`, with its decimals unchanged.
pub fn utc_to_zone(text: &str, zone: &TimeZone) -> Option<String> {
    if text.starts_with(ZERO) {
        return Some(text.into());
    }
    let (seconds, decimals) = text.split_at_checked(SECONDS_LENGTH)?;
    let instant = Offset::UTC
        .to_timestamp(seconds.parse::<DateTime>().ok()?)
        .ok()?;
    let local = zone.to_datetime(instant);
    Some(format!("{} {}{decimals}", local.date(), local.time()))
}

/// Does as `utc_to_zone`, but gives `None` if the zone's clocks show that time twice.
pub fn unrepeated_in_zone(text: &str, zone: &TimeZone) -> Option<String> {
    let local = utc_to_zone(text, zone)?;
    let is_repeated = zone
        .to_ambiguous_timestamp(local.parse().ok()?)
        .is_ambiguous();
    (!is_repeated).then_some(local)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_daylight_saving() {
        let zone = TimeZone::get("America/New_York").unwrap();
        assert_eq!(
            utc_to_zone("2024-03-10 06:59:59.120", &zone).unwrap(),
            "2024-03-10 01:59:59.120"
        );
        assert_eq!(
            utc_to_zone("2024-03-10 07:00:00", &zone).unwrap(),
            "2024-03-10 03:00:00"
        );
        assert_eq!(
            utc_to_zone("0000-01-01 00:00:00", &zone).unwrap(),
            "0000-01-01 00:00:00"
        );
    }
}
