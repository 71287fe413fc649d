//! Collects the rows that some searches want, from Doris's rows and then from the records that
//! follow them. No I/O happens here.

use std::collections::{BTreeSet, HashMap, HashSet};

use lockstep_doris::{DorisType, StoredColumn};
use lockstep_table::{ColumnId, ColumnType};
use lockstep_wire::{
    Finding, FoundRow, Purpose, Row, Search, Sequence, fields, json_name, keyless_key, object,
};

use super::queries::Texts;
use super::spellings::Spellings;
use super::subject::Subject;

const BYTES_PER_ROW: usize = 32;

/// It takes searches of one purpose on the same columns.
pub struct Sieve<'a> {
    subject: &'a Subject,
    purpose: Purpose,
    /// Each with its place in the question.
    searches: Vec<(usize, &'a Search)>,
    /// The places of the columns that are compared, and of those that a found row gives.
    compared: Vec<usize>,
    given: Vec<usize>,
    /// The searches, by their cells.
    wanted: HashMap<Vec<u8>, Vec<usize>>,
    /// The text columns that are compared loosely, by their places.
    pub loose: HashMap<usize, Spellings>,
    /// The rows by their keys on the topic, each with the searches that want it.
    found: HashMap<Vec<u8>, (FoundRow, Vec<usize>)>,
    counts: Vec<usize>,
    /// How many of the found rows the records may yet remove.
    unloaded: usize,
    room: usize,
}

impl<'a> Sieve<'a> {
    /// Gives a sieve for each kind of search. `room` is the most bytes that a reply may have.
    pub fn all(
        subject: &'a Subject,
        searches: &'a [Search],
        unloaded: usize,
        room: usize,
    ) -> Result<Vec<Self>, Finding> {
        let names: HashMap<_, _> = subject
            .columns
            .iter()
            .zip(0..)
            .map(|(it, place)| (json_name(&it.source.name).into_bytes(), place))
            .collect();
        let (mut kinds, mut doubles) = (HashMap::<_, Vec<_>>::new(), Doubles::default());
        for (number, search) in searches.iter().enumerate() {
            let places: Option<Vec<usize>> = fields(search.values.as_bytes())
                .map(|(name, _)| names.get(name).copied())
                .collect();
            let places = places.ok_or_else(|| unsure("the sink lacks one of its columns"))?;
            let purpose = match search.purpose {
                Purpose::Copies { .. } => Purpose::Copies { most: 0 },
                other => other,
            };
            let columns = places.iter().map(|&place| &subject.columns[place]);
            let round = doubles
                .round_for(columns.zip(fields(search.values.as_bytes()).map(|(_, json)| json)));
            kinds
                .entry((purpose, places, round))
                .or_default()
                .push((number, search));
        }
        let sieves = kinds.into_iter().map(|((purpose, compared, _), searches)| {
            let given = match purpose {
                Purpose::Children if subject.key.is_empty() => compared.clone(),
                Purpose::Children => subject.key.clone(),
                Purpose::Copies { .. } => Vec::new(),
                Purpose::Group => (0..subject.columns.len()).collect(),
            };
            let counts = vec![0; searches.len()];
            let (wanted, loose, found) = Default::default();
            Self {
                subject,
                purpose,
                searches,
                compared,
                given,
                wanted,
                loose,
                found,
                counts,
                unloaded,
                room,
            }
            .prepared()
        });
        Ok(sieves.collect())
    }

    fn prepared(mut self) -> Self {
        for (number, (_, search)) in self.searches.iter().enumerate() {
            let mut cells = Vec::new();
            for (column, json) in self.values_of(search) {
                column.push_json(json, &mut cells);
            }
            self.wanted.entry(cells).or_default().push(number);
        }
        for (place, texts) in self.wanted_texts() {
            let column = &self.subject.columns[place];
            let is_text = matches!(
                column.source.kind,
                ColumnType::Char { .. } | ColumnType::VarChar { .. }
            );
            if is_text && self.purpose == Purpose::Children {
                self.loose
                    .insert(place, Spellings::new(texts.into_iter().flatten().collect()));
            }
        }
        self
    }

    fn values_of(
        &self,
        search: &'a Search,
    ) -> impl Iterator<Item = (&'a StoredColumn, &'a [u8])> + use<'a> {
        let subject = self.subject;
        let columns = self
            .compared
            .clone()
            .into_iter()
            .map(move |place| &subject.columns[place]);
        columns.zip(fields(search.values.as_bytes()).map(|(_, json)| json))
    }

    /// What the searches want of each compared column.
    pub fn wanted_texts(&self) -> Vec<(usize, Texts)> {
        let mut all: Vec<_> = self
            .compared
            .iter()
            .map(|&place| (place, Texts::new()))
            .collect();
        for (_, search) in &self.searches {
            for ((column, json), (_, texts)) in self.values_of(search).zip(&mut all) {
                texts.insert(column.loaded_text(json).map(String::from));
            }
        }
        all
    }

    /// The places of the columns that `take_stored` needs.
    pub fn selected(&self) -> Vec<usize> {
        let places: BTreeSet<_> = self.compared.iter().chain(&self.given).copied().collect();
        places.into_iter().collect()
    }

    /// `printed` has a value for each column, as Doris prints it. Only the selected ones count.
    /// The newest rows must come first.
    pub fn take_stored(&mut self, printed: &[Option<&[u8]>], id: Sequence) -> Result<(), Finding> {
        let columns = &self.subject.columns;
        let mut searches = self.searches_for(id, |place| printed[place].map(Into::into));
        searches.retain(|&number| self.counts[number] < self.most_rows(number));
        if searches.is_empty() {
            return Ok(());
        }
        let mut values = Vec::new();
        for &place in &self.given {
            let (column, mut cell) = (&columns[place], Vec::new());
            column.push(printed[place], &mut cell);
            let json = lockstep_doris::cells(&cell)
                .next()
                .and_then(|cell| column.wire_value(cell));
            let json = json.ok_or_else(|| {
                unsure(&format!(
                    "Doris does not tell the value that column {:?} has in MySQL",
                    column.source.name
                ))
            })?;
            values.push((json_name(&column.source.name), json));
        }
        let row = FoundRow(id, object(values));
        let key = if self.subject.key.is_empty() {
            keyless_key(id)
        } else {
            row.1.clone()
        };
        self.add(key.into_bytes(), row, searches)
    }

    /// Takes one of the table's records, in the order of its partition.
    pub fn take_record(&mut self, key: &[u8], row: &Row) -> Result<(), Finding> {
        self.found.remove(key);
        let (columns, values): (_, Vec<_>) = (&self.subject.columns, fields(row.image).collect());
        if row.deleted || values.len() != columns.len() {
            return Ok(());
        }
        let id = row.stored_sequence();
        let loaded = |place: usize| {
            Some(
                columns[place]
                    .loaded_text(values[place].1)?
                    .into_owned()
                    .into_bytes(),
            )
        };
        let mut searches = self.searches_for(id, loaded);
        // The record tells apart the values that Doris holds alike.
        searches.retain(|&number| {
            let search = self.searches[number].1;
            match self.purpose {
                Purpose::Children => true,
                Purpose::Copies { .. } => search.values.as_bytes() == row.image,
                Purpose::Group => {
                    (self.values_of(search).zip(&self.compared)).all(|((column, json), &place)| {
                        !column.is_ambiguous(json) || json == values[place].1
                    })
                }
            }
        });
        if searches.is_empty() {
            return Ok(());
        }
        let given = object(self.given.iter().map(|&place| values[place]));
        self.add(key.into(), FoundRow(id, given), searches)
    }

    /// A second copy can show that the choice is in doubt.
    fn most_rows(&self, number: usize) -> usize {
        match self.searches[number].1.purpose {
            Purpose::Copies { most } => most.max(2).saturating_add(self.unloaded),
            Purpose::Children | Purpose::Group => usize::MAX,
        }
    }

    /// The searches that want a row, whose column at each place has the text that `text_at` gives.
    fn searches_for(&self, id: Sequence, text_at: impl Fn(usize) -> Option<Vec<u8>>) -> Vec<usize> {
        let mut readings = vec![Vec::new()];
        for place in &self.compared {
            let (column, text) = (&self.subject.columns[*place], text_at(*place));
            let Some((spellings, text)) = self.loose.get(place).zip(text.as_ref()) else {
                for cells in &mut readings {
                    column.push(text.as_deref(), cells);
                }
                continue;
            };
            let earlier = std::mem::take(&mut readings);
            for wanted in spellings.matching(&String::from_utf8_lossy(text)) {
                for mut cells in earlier.iter().cloned() {
                    column.push(Some(wanted.as_bytes()), &mut cells);
                    readings.push(cells);
                }
            }
        }
        let numbers = readings
            .iter()
            .filter_map(|cells| self.wanted.get(cells))
            .flatten();
        numbers
            .copied()
            .filter(|&number| id < self.searches[number].1.below)
            .collect()
    }

    fn add(&mut self, key: Vec<u8>, row: FoundRow, searches: Vec<usize>) -> Result<(), Finding> {
        let bytes = (row.1.len() + BYTES_PER_ROW) * searches.len();
        self.room = self.room.checked_sub(bytes).ok_or(Finding::TooMany)?;
        for &number in &searches {
            self.counts[number] += 1;
        }
        self.found.insert(key, (row, searches));
        Ok(())
    }

    /// Puts each search's rows at its place in the question.
    pub fn pour_into(mut self, all: &mut [Vec<FoundRow>]) -> Result<(), Finding> {
        for (row, searches) in std::mem::take(&mut self.found).into_values() {
            for number in searches {
                all[self.searches[number].0].push(row.clone());
            }
        }
        for &(place, search) in &self.searches {
            let rows = &mut all[place];
            rows.sort_by(|a, b| b.cmp(a));
            match search.purpose {
                Purpose::Copies { most } => {
                    let is_ambiguous = self
                        .values_of(search)
                        .any(|(column, json)| column.is_ambiguous(json));
                    if is_ambiguous && rows.len() > 1 {
                        return Err(unsure("Doris holds rows alike that differ in MySQL"));
                    }
                    rows.truncate(most);
                }
                Purpose::Children => {
                    let mut seen = HashSet::new();
                    rows.retain(|row| seen.insert(row.1.clone()));
                }
                Purpose::Group => {}
            }
        }
        Ok(())
    }
}

pub fn unsure(reason: &str) -> Finding {
    Finding::Unsure(reason.into())
}

/// Keeps apart the searches for DOUBLE values that Doris prints alike, so that only the query
/// compares those. Each round has the number that a column's cell stands for in it.
#[derive(Default)]
struct Doubles(Vec<Round>);

type Round = HashMap<(ColumnId, Vec<u8>), Option<f64>>;

impl Doubles {
    fn round_for<'a>(
        &mut self,
        values: impl Iterator<Item = (&'a StoredColumn, &'a [u8])>,
    ) -> usize {
        let mut numbers = Vec::new();
        for (column, json) in values.filter(|(column, _)| column.kind == DorisType::Double) {
            // The query does not compare the signs.
            let (mut cell, json) = (Vec::new(), json.strip_prefix(b"-").unwrap_or(json));
            column.push_json(json, &mut cell);
            let number = column.loaded_text(json).and_then(|text| text.parse().ok());
            numbers.push(((column.source.id, cell), number));
        }
        let fits = |round: &HashMap<_, _>| {
            numbers
                .iter()
                .all(|(cell, number)| round.get(cell).is_none_or(|known| known == number))
        };
        let round = self.0.iter().position(fits).unwrap_or(self.0.len());
        self.0.resize(self.0.len().max(round + 1), HashMap::new());
        self.0[round].extend(numbers);
        round
    }
}

#[cfg(test)]
#[path = "sieve_tests.rs"]
mod tests;
