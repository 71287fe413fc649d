//! Gives an old row today's columns, with the values that MySQL's ALTERs gave it. Columns are matched by id.

use lockstep_table::{Column, ColumnType};
use lockstep_wire::fields;

use crate::lineage::Era;

#[derive(Debug, PartialEq)]
enum Origin {
    Field(usize),
    /// A FLOAT that became a DOUBLE shows more digits.
    WidenedFloat(usize),
    Constant(String),
}

#[derive(Debug)]
pub struct Projection {
    /// Each with its name, as JSON.
    columns: Vec<(String, Origin)>,
    old_width: usize,
}

impl Projection {
    /// From the first era to the last. `None` if the rows can stay as they are.
    pub fn over(eras: &[Era]) -> Option<Self> {
        let (old, new) = (&eras.first()?.definition.columns, &eras.last()?.definition.columns);
        let columns = new.iter().map(|column| (json(&column.name), origin(eras, column)));
        let projection = Self { columns: columns.collect(), old_width: old.len() };
        let is_same = old.iter().map(|column| &column.name).eq(new.iter().map(|column| &column.name))
            && projection.columns.iter().enumerate().all(|(place, (_, origin))| *origin == Origin::Field(place));
        (!is_same).then_some(projection)
    }

    /// `None` if the image is not of the first era.
    pub fn write(&self, image: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let values: Vec<_> = fields(image).map(|(_, value)| value).collect();
        (values.len() == self.old_width).then(|| out.clear())?;
        for (name, origin) in &self.columns {
            out.push(if out.is_empty() { b'{' } else { b',' });
            out.extend_from_slice(name.as_bytes());
            out.push(b':');
            match origin {
                Origin::Constant(value) => out.extend_from_slice(value.as_bytes()),
                Origin::WidenedFloat(place) if values[*place] != b"null" => {
                    out.extend_from_slice(widened(str::from_utf8(values[*place]).ok()?)?.as_bytes())
                }
                Origin::Field(place) | Origin::WidenedFloat(place) => out.extend_from_slice(values[*place]),
            }
        }
        out.push(b'}');
        Some(())
    }
}

fn origin(eras: &[Era], column: &Column) -> Origin {
    let found = eras.iter().enumerate().find_map(|(age, era)| {
        let place = era.definition.columns.iter().position(|was| was.id == column.id)?;
        Some((age, era, place))
    });
    let (age, era, place) = found.expect("the last era has the column");
    let widens = matches!(
        (&era.definition.columns[place].kind, &column.kind),
        (ColumnType::Float { .. }, ColumnType::Double { .. })
    );
    match era.fills().and_then(|fills| fills.get(&column.id)) {
        _ if age == 0 && widens => Origin::WidenedFloat(place),
        _ if age == 0 => Origin::Field(place),
        None => Origin::Constant("null".into()),
        Some(fill) => Origin::Constant(widened(fill).filter(|_| widens).unwrap_or_else(|| json(fill))),
    }
}

fn widened(float: &str) -> Option<String> {
    float.parse::<f32>().ok().map(|number| format!("{:?}", f64::from(number)))
}

fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
