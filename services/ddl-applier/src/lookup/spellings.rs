//! Finds the wanted strings that MySQL may take a stored one for. No I/O happens here.

use std::collections::{BTreeSet, HashMap};

use lockstep_table::collation::{Outline, fold_ascii, is_printable_ascii};

pub struct Spellings {
    wanted: Vec<(String, Outline)>,
    /// The places of those that are printable ASCII, by their folded text.
    plain: HashMap<String, Vec<usize>>,
    /// The places of all, by whether they are printable ASCII and by their stem.
    by_stem: HashMap<(bool, Option<String>), Vec<usize>>,
}

pub fn is_plain(text: &str) -> bool {
    text.chars().all(is_printable_ascii)
}

impl Spellings {
    pub fn new(texts: BTreeSet<String>) -> Self {
        let mut spellings = Self {
            wanted: Vec::new(),
            plain: HashMap::new(),
            by_stem: HashMap::new(),
        };
        for (place, text) in texts.into_iter().enumerate() {
            let outline = Outline::of(&text);
            if is_plain(&text) {
                spellings
                    .plain
                    .entry(fold_ascii(&text))
                    .or_default()
                    .push(place);
            }
            spellings
                .by_stem
                .entry((is_plain(&text), outline.stem()))
                .or_default()
                .push(place);
            spellings.wanted.push((text, outline));
        }
        spellings
    }

    pub fn wanted(&self) -> impl Iterator<Item = &(String, Outline)> {
        self.wanted.iter()
    }

    pub fn matching(&self, stored: &str) -> Vec<&str> {
        let outline = Outline::of(stored);
        let mut places = Vec::new();
        if is_plain(stored) {
            places.extend(self.plain.get(&fold_ascii(stored)).into_iter().flatten());
            places.extend(self.like(&outline, false));
        } else {
            places.extend(self.like(&outline, true));
            places.extend(self.like(&outline, false));
        }
        places
            .into_iter()
            .map(|place: usize| self.wanted[place].0.as_str())
            .collect()
    }

    fn like(&self, outline: &Outline, among_plain: bool) -> Vec<usize> {
        let groups: Vec<_> = match outline.stem() {
            Some(stem) => [Some(stem), None]
                .into_iter()
                .filter_map(|stem| self.by_stem.get(&(among_plain, stem)))
                .collect(),
            None => self
                .by_stem
                .iter()
                .filter(|((is_plain, _), _)| *is_plain == among_plain)
                .map(|(_, places)| places)
                .collect(),
        };
        let places = groups.into_iter().flatten().copied();
        places
            .filter(|&place| self.wanted[place].1.may_equal(outline))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_string_meets_the_wanted_ones_that_it_may_equal() {
        let wanted = ["a-1", "a1", "Café-2", "ｂ3", "北京"];
        let spellings = Spellings::new(wanted.map(String::from).into());
        for (stored, expected) in [
            ("A-1 ", &["a-1"][..]),
            ("á-1", &["a-1", "a1"]),
            ("CAFE-2", &["Café-2"]),
            ("b3", &["ｂ3"]),
            ("北京", &["北京"]),
            ("南京", &[]),
            ("a-2", &[]),
        ] {
            assert_eq!(spellings.matching(stored), expected, "{stored}");
        }
    }
}
