//! Takes masked values out of a table's rows.

use std::collections::BTreeMap;

use lockstep_table::{ColumnId, Mask, TableDef};
use lockstep_wire::fields;

use super::Masks;

#[derive(Clone)]
pub struct Masker {
    masks: Masks,
    /// Each column's mask, in the order of a row image.
    columns: Vec<(ColumnId, Option<Mask>)>,
}

impl Masker {
    pub(super) fn new(masks: Masks, definition: &TableDef) -> Self {
        Self {
            masks,
            columns: (definition.columns.iter())
                .chain(definition.shape.added())
                .map(|it| (it.id, definition.mask_of(it.id)))
                .collect(),
        }
    }

    /// What stands for a value's text, if anything does.
    fn masked(&self, mask: Mask, text: &[u8]) -> Option<String> {
        match mask {
            Mask::Excluded => None,
            Mask::Starred => Some(Mask::STARS.into()),
            Mask::Hashed(_) => Some(self.masks.hash(text)),
        }
    }

    pub fn apply_masks(&self, image: &mut Vec<u8>) {
        let mut out = Vec::with_capacity(image.len());
        for ((name, value), &(_, mask)) in fields(image)
            .zip(&self.columns)
            .filter(|(_, it)| it.1 != Some(Mask::Excluded))
        {
            out.push(if out.is_empty() { b'{' } else { b',' });
            out.extend([name, b":"].into_iter().flatten());
            let masked = mask.filter(|_| value != b"null").and_then(|mask| {
                self.masked(
                    mask,
                    &serde_json::from_slice::<String>(value)
                        .map_or_else(|_| value.into(), Vec::from),
                )
            });
            match masked {
                Some(text) => out.extend([b"\"", text.as_bytes(), b"\""].into_iter().flatten()),
                None => out.extend_from_slice(value),
            }
        }
        if !out.is_empty() {
            out.push(b'}');
        }
        *image = out;
    }

    /// Masks the values that existing rows got in added columns.
    pub fn mask_fills(&self, fills: &mut BTreeMap<ColumnId, String>) {
        for (column, mask) in self
            .columns
            .iter()
            .filter_map(|&(column, mask)| Some((column, mask?)))
        {
            let masked = fills
                .remove(&column)
                .and_then(|fill| self.masked(mask, fill.as_bytes()));
            fills.extend(masked.map(|masked| (column, masked)));
        }
    }
}
