//! The shapes that capture would give the tables, for `lockstep check` and `lockstep plan`.

use anyhow::Result;
use lockstep_table::{Shape, TableDef, TableName};

use super::Definition;
use super::masks::Holds;
use crate::checkpoint::Checkpoint;
use crate::schema::codecs::Codecs;
use crate::schema::shapes::{self, Shapes, traits};
use crate::source::server::Server;

pub struct Binder<'a> {
    pub server: &'a Server,
    pub shapes: &'a Shapes,
    pub codecs: &'a mut Codecs,
}

impl Binder<'_> {
    /// Gives the tables their shapes, and adds to `holds` those whose expressions are refused.
    pub async fn bind_all(
        &mut self,
        checkpoint: &Checkpoint,
        tables: &mut [(TableName, Definition)],
        holds: &mut Holds,
    ) -> Result<()> {
        for (name, definition) in tables {
            let Ok((definition, _)) = definition else {
                continue;
            };
            let known = checkpoint.table(name).map(|it| it.definition.shape.clone());
            let known = known.unwrap_or_default();
            if let Some(reason) = self.bind(name, definition, &known).await? {
                holds.add(name, &reason);
            }
        }
        Ok(())
    }

    async fn bind(
        &mut self,
        name: &TableName,
        definition: &mut TableDef,
        known: &Shape,
    ) -> Result<Option<String>> {
        if self.shapes.settle(name, known).is_empty() {
            return Ok(None);
        }
        let traits = traits::read(&mut self.server.control().await?, name).await?;
        let refusal = (self.codecs)
            .bind_shape(self.shapes, (name, definition), &[known], &traits)
            .await?;
        Ok(refusal.or_else(|| shapes::conflict(definition)))
    }
}
