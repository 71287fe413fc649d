//! What the settings make of a row between MySQL and Kafka. No I/O happens here.
//!
//! Invariant: each image passes here as soon as it is decoded, whether it comes from the binlog,
//! from a read or from another producer. So a step that changes images holds on every path. One
//! that leaves rows out must also tell `rows::decode` and `backfill::rows`, because an update whose
//! new image is left out becomes a delete.

use lockstep_table::TableDef;

use crate::schema::masks::{Masker, Masks};

#[derive(Clone)]
pub struct Transform {
    masker: Option<Masker>,
}

impl Transform {
    pub fn of(masks: &Masks, definition: &TableDef) -> Self {
        Self {
            masker: masks.masker(definition),
        }
    }

    /// `image` is a row's JSON object, or is empty.
    #[inline]
    pub fn apply(&self, image: &mut Vec<u8>) {
        if let Some(masker) = &self.masker {
            masker.apply_masks(image);
        }
    }
}
