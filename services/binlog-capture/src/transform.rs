//! What the settings make of a row between MySQL and Kafka. No I/O happens here.
//!
//! Invariant: each image passes here as soon as it is decoded, whether it comes from the binlog,
//! from a read or from another producer. So a step that changes images holds on every path.

use lockstep_rows::RowError;
use lockstep_table::TableDef;

use crate::schema::masks::{Masker, Masks};
use crate::schema::shapes::Program;

#[derive(Clone)]
pub struct Transform {
    program: Option<Program>,
    masker: Option<Masker>,
}

impl Transform {
    pub fn of(masks: &Masks, definition: &TableDef, program: Option<Program>) -> Self {
        Self {
            program,
            masker: masks.masker(definition),
        }
    }

    /// `image` is a row's JSON object. Returns false if the filter leaves the row out. The image is
    /// then not masked, and must not be published.
    #[inline]
    pub fn apply(&self, image: &mut Vec<u8>) -> Result<bool, RowError> {
        if let Some(program) = &self.program
            && !program.apply(image)?
        {
            return Ok(false);
        }
        self.mask(image);
        Ok(true)
    }

    /// Does as `apply` for an image that tells only its key, so that no filter can judge it.
    pub fn apply_to_key(&self, image: &mut Vec<u8>) {
        if let Some(program) = &self.program {
            program.apply_to_key(image);
        }
        self.mask(image);
    }

    #[inline]
    fn mask(&self, image: &mut Vec<u8>) {
        if let Some(masker) = &self.masker {
            masker.apply_masks(image);
        }
    }
}
