//! Which strings MySQL may take for equal, whatever the collation.
//!
//! Invariant: two strings that a collation takes for equal pass `Outline::may_equal`, if their
//! character set `is_covered`. Others may pass too. A test compares this with the weights of each
//! collation on a real server.

use crate::Charset;

/// What becomes of these lower-case ASCII characters, because some collation takes them for the
/// same. Lithuanian takes `ch` for `c`.
pub const MERGED_ASCII: [(char, &str); 7] = [
    ('j', "i"),
    ('y', "i"),
    ('~', "i"),
    ('v', "u"),
    ('w', "u"),
    ('h', ""),
    ('`', " "),
];

/// The others have a collation that takes unrelated characters for equal.
pub fn is_covered(charset: &Charset) -> bool {
    !["big5", "cp1256", "cp1257", "geostd8", "macce"].contains(&charset.0.as_str())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Slot {
    /// It equals only the characters of this class.
    Exactly(char),
    /// It stands for an ASCII letter, or for nothing.
    MaybeLetter,
    /// It stands for any character, or for nothing.
    MaybeAny,
}

impl Slot {
    fn meets(self, other: Self) -> bool {
        match (self, other) {
            (Self::Exactly(class), Self::Exactly(other)) => class == other,
            (Self::Exactly(class), Self::MaybeLetter)
            | (Self::MaybeLetter, Self::Exactly(class)) => class.is_ascii_alphabetic(),
            _ => true,
        }
    }

    fn is_optional(self) -> bool {
        !matches!(self, Self::Exactly(_))
    }
}

/// What is sure of a string under every collation.
#[derive(Debug)]
pub struct Outline(Vec<Slot>);

impl Outline {
    pub fn of(text: &str) -> Self {
        let mut slots = Vec::new();
        for c in text.chars() {
            match class_of(c) {
                Some(class) => slots.push(Slot::Exactly(class)),
                // Spaces and control characters may be ignored, and a sign may equal a letter.
                None if c.is_ascii() => {}
                None if is_latin_letter(c) => slots.extend([Slot::MaybeLetter; 2]),
                None => slots.extend([Slot::MaybeAny; 6]),
            }
        }
        Self(slots)
    }

    /// Strings that may be equal have the same stem, if both have one.
    pub fn stem(&self) -> Option<String> {
        let mut stem = String::new();
        for slot in &self.0 {
            match *slot {
                Slot::Exactly(class) if !class.is_ascii_alphabetic() => stem.push(class),
                Slot::MaybeAny => return None,
                _ => {}
            }
        }
        Some(stem)
    }

    /// Whether a string of ASCII characters may equal it.
    pub fn may_be_ascii(&self) -> bool {
        !self
            .0
            .iter()
            .any(|slot| matches!(slot, Slot::Exactly(class) if !class.is_ascii()))
    }

    pub fn may_equal(&self, other: &Self) -> bool {
        // It tells which beginnings of the other can equal this one's slots so far.
        let mut reached = vec![true; other.0.len() + 1];
        for (place, slot) in other.0.iter().enumerate() {
            reached[place + 1] = reached[place] && slot.is_optional();
        }
        for &own in &self.0 {
            let mut diagonal = reached[0];
            reached[0] &= own.is_optional();
            for (place, &slot) in other.0.iter().enumerate() {
                let above = reached[place + 1];
                reached[place + 1] = diagonal && own.meets(slot)
                    || above && own.is_optional()
                    || reached[place] && slot.is_optional();
                diagonal = above;
            }
            if !reached.contains(&true) {
                return false;
            }
        }
        reached[other.0.len()]
    }
}

pub fn is_printable_ascii(c: char) -> bool {
    (' '..='~').contains(&c)
}

/// Strings of printable ASCII characters are equal only if this gives the same for them.
pub fn fold_ascii(text: &str) -> String {
    let folded: String = text.chars().filter_map(fold_character).collect();
    folded.trim_end_matches(' ').into()
}

fn fold_character(c: char) -> Option<char> {
    let lower = c.to_ascii_lowercase();
    match MERGED_ASCII.iter().find(|(from, _)| *from == lower) {
        Some((_, to)) => to.chars().next(),
        None => Some(lower),
    }
}

fn is_latin_letter(c: char) -> bool {
    matches!(c, '\u{c0}'..='\u{17f}' | '\u{1ea0}'..='\u{1ef9}')
}

/// The basic letters of common scripts have a class. It stands for all that may equal them.
fn class_of(c: char) -> Option<char> {
    /// Each kana in the order of Unicode, in full size and without its mark of voicing.
    const PLAIN_KANA: &str = "ああいいううええおおかかききくくけけここささししすすせせそそたたちちつつつててととな\
        にぬねのはははひひひふふふへへへほほほまみむめもややゆゆよよらりるれろわわゐゑをん";
    const FIRST_SYLLABLE: u32 = 0xac00;
    const ENDINGS_OF_A_SYLLABLE: u32 = 28;
    let lower = match c {
        'Α'..='Ω' | 'Ё' | 'А'..='Я' => c.to_lowercase().next()?,
        _ => c,
    };
    Some(match lower {
        _ if c.is_ascii() => fold_character(c).filter(char::is_ascii_alphanumeric)?,
        'ς' => 'σ',
        'й' => 'и',
        'ё' => 'е',
        'α'..='ω' | 'а'..='я' => lower,
        // A final Hebrew letter comes just before its usual form.
        '\u{5da}' | '\u{5dd}' | '\u{5df}' | '\u{5e3}' | '\u{5e5}' => {
            char::from_u32(u32::from(c) + 1)?
        }
        '\u{5d0}'..='\u{5ea}' => c,
        // These are the Arabic and the Thai consonants.
        '\u{62a}'..='\u{63a}' | '\u{641}'..='\u{646}' | '\u{e01}'..='\u{e2e}' => c,
        '\u{4e00}'..='\u{9fa5}' => c,
        // These are the consonants of Devanagari, but for three that have a dot.
        '\u{915}'..='\u{939}' if !['\u{929}', '\u{931}', '\u{934}'].contains(&c) => c,
        'ぁ'..='ん' => PLAIN_KANA.chars().nth(c as usize - 'ぁ' as usize)?,
        'ァ'..='ン' => PLAIN_KANA.chars().nth(c as usize - 'ァ' as usize)?,
        // A Korean syllable's ending may also be written as a character of its own.
        '\u{ac00}'..='\u{d7a3}' => {
            char::from_u32(u32::from(c) - (u32::from(c) - FIRST_SYLLABLE) % ENDINGS_OF_A_SYLLABLE)?
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_equal(text: &str, other: &str) -> bool {
        let (outline, other) = (Outline::of(text), Outline::of(other));
        assert_eq!(outline.may_equal(&other), other.may_equal(&outline));
        outline.may_equal(&other)
    }

    #[test]
    fn other_spellings_pass() {
        for (text, other) in [
            ("abc", "ÀBC  "),
            ("straße", "STRASSE"),
            ("straße", "strase"),
            ("müller", "mueller"),
            ("müller", "myller"),
            ("ёж-7", "ЕЖ-7"),
            ("ａ１", "a1"),
            ("a\0b", "ab"),
            ("e\u{301}", "é"),
            ("😀", "😁"),
            ("", " "),
        ] {
            assert!(may_equal(text, other), "{text} {other}");
            let stems = Outline::of(text).stem().zip(Outline::of(other).stem());
            assert!(
                stems.is_none_or(|(stem, other)| stem == other),
                "{text} {other}"
            );
        }
    }

    #[test]
    fn other_keys_do_not() {
        for (text, other) in [
            ("abc", "abd"),
            ("café-7", "café-17"),
            ("josé", "josephine"),
            ("北京", "南京"),
            ("москва", "минск"),
            ("", "a"),
        ] {
            assert!(!may_equal(text, other), "{text} {other}");
        }
    }
}
