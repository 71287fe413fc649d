//! A zone's rules, as the server applies them.

/// A query for the seconds by which `zone`, an SQL expression, is `ahead` of UTC at noon of each day
/// `n` that a TIMESTAMP can hold.
pub fn daily_offsets(zone: &str) -> String {
    let digit =
        "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5)";
    // The days are counted in base 6.
    let days = format!(
        "SELECT a.n + 6 * (b.n + 6 * (c.n + 6 * (d.n + 6 * (e.n + 6 * f.n)))) n
         FROM {digit} a, {digit} b, {digit} c, {digit} d, {digit} e, {digit} f"
    );
    let noon = "TIMESTAMP '1970-01-01 12:00:00' + INTERVAL n DAY";
    let ahead = format!("TIMESTAMPDIFF(SECOND, {noon}, CONVERT_TZ({noon}, '+00:00', {zone}))");
    format!("SELECT n, {ahead} ahead FROM ({days}) days WHERE n < 24855")
}
