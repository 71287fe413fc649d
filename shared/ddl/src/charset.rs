//! What is known of MySQL's character sets without their conversion tables.

use lockstep_table::Charset;

const BY_BYTES_PER_CHAR: [&str; 4] = [
    "armscii8 ascii binary cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 dec8 geostd8 greek hebrew hp8 keybcs2 \
     koi8r koi8u latin1 latin2 latin5 latin7 macce macroman swe7 tis620",
    "big5 cp932 euckr gb2312 gbk sjis ucs2",
    "eucjpms ujis utf8mb3",
    "gb18030 utf16 utf16le utf32 utf8mb4",
];

pub fn of(name: &str) -> Charset {
    Charset(name.into())
}

pub fn named(name: &str) -> Option<Charset> {
    let charset = if name.eq_ignore_ascii_case("utf8") {
        of("utf8mb3")
    } else {
        Charset(name.to_ascii_lowercase())
    };
    (max_bytes(&charset) > 0).then_some(charset)
}

/// The longest character, in bytes; 0 for a name that is no character set.
pub fn max_bytes(charset: &Charset) -> u64 {
    let found = BY_BYTES_PER_CHAR
        .iter()
        .zip(1..)
        .find(|(names, _)| names.split(' ').any(|name| name == charset.0));
    found.map_or(0, |(_, bytes)| bytes)
}

pub fn is_binary(charset: &Charset) -> bool {
    charset.0 == "binary"
}

pub fn is_utf8(charset: &Charset) -> bool {
    charset.0.starts_with("utf8")
}

/// Whether it has the characters beyond U+FFFF.
pub fn has_all_planes(charset: &Charset) -> bool {
    max_bytes(charset) == 4
}

/// Whether `text` is stored as the bytes that it has in UTF-8.
pub fn stores_as_utf8(charset: &Charset, text: &str) -> bool {
    let wide = matches!(charset.0.as_str(), "ucs2" | "utf16" | "utf16le" | "utf32");
    holds(charset, text) && (is_utf8(charset) || text.is_ascii() && !wide)
}

/// Whether `text` certainly survives being stored. MySQL turns what does not into `?`.
pub fn holds(charset: &Charset, text: &str) -> bool {
    has_all_planes(charset)
        || text.chars().all(|c| match charset.0.as_str() {
            "utf8mb3" | "ucs2" => c <= '\u{ffff}',
            "latin1" => matches!(c, '\0'..='\x7f' | '\u{a0}'..='\u{ff}'),
            "gbk" => matches!(c, '\0'..='\x7f' | '\u{4e00}'..='\u{9fa5}'),
            "swe7" => c.is_ascii_alphanumeric(),
            "sjis" => c.is_ascii() && c != '\\',
            _ => c.is_ascii(),
        })
}

/// Whether every text of one set survives being stored in the other.
pub fn holds_all(from: &Charset, to: &Charset) -> bool {
    let covers = has_all_planes(to) || !has_all_planes(from);
    from == to || is_utf8(to) && covers && !is_binary(from)
}
