//! What the driver cannot read among a statement's status variables: the list of databases, and MariaDB's clock.
//!
//! The driver misreads every name but the first. Where the server left the list out, as it does for a table that a
//! foreign key refers to, the driver also loses the variables that follow. So the list is cut out before it reads them.

const DATABASES: u8 = 12;
const MARIADB_MICROSECONDS: u8 = 128;
/// A count from here on says that the server did not list them.
const UNLISTED: u8 = 254;

/// The other variables, and the databases of all the tables that the statement used, if they are listed.
pub fn split(variables: &[u8]) -> (Vec<u8>, Option<Vec<String>>) {
    let Some((before, [_, count, rest @ ..])) = find(variables, DATABASES).map(|start| variables.split_at(start))
    else {
        return (variables.to_vec(), None);
    };
    let listed = if *count < UNLISTED { usize::from(*count) } else { 0 };
    let mut parts = rest.splitn(listed + 1, |&byte| byte == 0);
    let names: Vec<_> = parts.by_ref().take(listed).map(|name| String::from_utf8_lossy(name).into_owned()).collect();
    let is_known = listed > 0 && names.iter().all(|name| !name.is_empty());
    ([before, parts.next().unwrap_or_default()].concat(), is_known.then_some(names))
}

pub fn mariadb_microseconds(variables: &[u8]) -> Option<u32> {
    let &[_, low, middle, high] = variables[find(variables, MARIADB_MICROSECONDS)?..].first_chunk()?;
    Some(u32::from_le_bytes([low, middle, high, 0]))
}

/// Steps over the variables that a server writes before the wanted one.
fn find(variables: &[u8], wanted: u8) -> Option<usize> {
    let counted = |at: usize| variables.get(at).map(|&length| 1 + usize::from(length));
    let mut at = 0;
    loop {
        at += 1 + match *variables.get(at)? {
            key if key == wanted => return Some(at),
            7 | 8 => 2,
            0 | 3 | 10 => 4,
            4 => 6,
            1 | 9 => 8,
            5 | 6 => counted(at + 1)?,
            11 => counted(at + 1).and_then(|user| Some(user + counted(at + 1 + user)?))?,
            _ => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &[u8] = b"\x00\x0c\x0c\x0c\x0c\x06\x03std\x0b\x01u\x02hh";
    const AFTER: &[u8] = b"\x0d\x01\x00\x03\x10\x01";

    #[test]
    fn the_variables_around_the_list_are_kept() {
        let around = |list: &[u8]| split(&[BEFORE, list, AFTER].concat());
        let others = [BEFORE, AFTER].concat();
        assert_eq!(around(b"\x0c\x02a\0bc\0"), (others.clone(), Some(vec!["a".into(), "bc".into()])));
        assert_eq!(around(b"\x0c\xfe"), (others.clone(), None));
        assert_eq!(around(b""), (others, None));
    }
}
