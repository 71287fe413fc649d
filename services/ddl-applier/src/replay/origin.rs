//! Finds the value that MySQL's ALTERs have left in a column of an old row. Columns are matched by
//! id.

use std::borrow::Cow;

use lockstep_control::Schema;
use lockstep_table::{ColumnId, ColumnType, Test};
use lockstep_wire::{Action, text_of};

pub struct Origin {
    source: Source,
    conversions: Vec<Conversion>,
}

enum Source {
    Field(usize),
    /// It is JSON text.
    Constant(String),
}

/// An ALTER that has not taken every value over as it was spelt.
struct Conversion {
    from: ColumnType,
    misfits: Vec<Test>,
    respell: Option<fn(&str) -> Option<String>>,
}

impl Origin {
    /// The column must be in the last schema, and rows come from the first.
    pub fn of(schemas: &[Schema], id: ColumnId) -> Self {
        let has_column = |schema: &Schema| schema.definition.column(id).is_some();
        let age = schemas
            .iter()
            .position(has_column)
            .expect("the last schema has the column");
        let first = &schemas[age];
        // A new mask can be announced before the snapshot that it brings, and must not be handed the
        // old values.
        if schemas[schemas.len() - 1].definition.mask_of(id) != first.definition.mask_of(id) {
            return Self {
                source: Source::Constant("null".into()),
                conversions: Vec::new(),
            };
        }
        let source = match first.definition.columns.iter().position(|it| it.id == id) {
            Some(place) if age == 0 => Source::Field(place),
            _ => Source::Constant(json(
                first.fills().and_then(|fills| fills.get(&id)).cloned(),
            )),
        };
        let steps = schemas[age..].windows(2);
        Self {
            source,
            conversions: steps
                .filter_map(|it| Conversion::between(&it[0], &it[1], id))
                .collect(),
        }
    }

    /// Whether it is that field as it stands.
    pub fn is_field(&self, place: usize) -> bool {
        matches!(self.source, Source::Field(own) if own == place) && self.conversions.is_empty()
    }

    /// The value as JSON, given the old row's. `None` if an ALTER may have changed it.
    pub fn value<'a>(&'a self, fields: &[&'a [u8]]) -> Option<Cow<'a, [u8]>> {
        let value = match &self.source {
            Source::Field(place) => fields[*place],
            Source::Constant(value) => value.as_bytes(),
        };
        if self.conversions.is_empty() {
            return Some(value.into());
        }
        let mut text = text_of(value);
        for conversion in &self.conversions {
            let is_misfit = |test: &Test| test.is_passed_by(&conversion.from, text.as_deref());
            if conversion.misfits.iter().any(is_misfit) {
                return None;
            }
            if let Some((respell, value)) = conversion.respell.zip(text.as_deref()) {
                text = Some(respell(value)?);
            }
        }
        // Doris reads a number from a string too.
        Some(json(text).into_bytes().into())
    }
}

impl Conversion {
    fn between(old: &Schema, new: &Schema, id: ColumnId) -> Option<Self> {
        use ColumnType::{Date, DateTime, Decimal, Double, Float, Int};
        let (from, to) = (
            &old.definition.column(id)?.kind,
            &new.definition.column(id)?.kind,
        );
        let misfits: Vec<_> = match &new.action {
            Action::Alter { misfits, .. } => {
                let own = misfits.iter().filter(|it| it.column == id);
                own.map(|it| it.test.clone()).collect()
            }
            _ => Vec::new(),
        };
        let respell: Option<fn(&str) -> Option<String>> = match (from, to) {
            // A FLOAT that became a DOUBLE shows more digits.
            (Float { .. }, Double { .. }) => {
                Some(|text| Some(format!("{:?}", f64::from(text.parse::<f32>().ok()?))))
            }
            (Decimal { .. }, Int { .. }) => Some(|text| text.split('.').next().map(String::from)),
            (DateTime { .. }, Date) => Some(|text| text.split(' ').next().map(String::from)),
            _ => None,
        };
        (respell.is_some() || !misfits.is_empty()).then(|| Self {
            from: from.clone(),
            misfits,
            respell,
        })
    }
}

fn json(text: Option<String>) -> String {
    serde_json::Value::from(text).to_string()
}
