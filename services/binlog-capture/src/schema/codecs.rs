//! Row codecs and transforms, with the character sets and collations that they need of the server.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use lockstep_expression::Collations;
use lockstep_rows::{Charsets, RowCodec, RowError};
use lockstep_table::{Charset, Shape, TableDef, TableName};

use super::masks::Masks;
use super::shapes::traits::Traits;
use super::shapes::{self, Program, Shapes};
use crate::source::server::Server;
use crate::transform::Transform;

pub struct Codecs {
    server: Server,
    charsets: Charsets,
    collations: Collations,
    built: HashMap<TableName, (Arc<TableDef>, Arc<RowCodec>)>,
}

impl Codecs {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            charsets: Charsets::default(),
            collations: Collations::default(),
            built: HashMap::new(),
        }
    }

    /// The outer error is MySQL's, the inner one the table's.
    pub async fn get(
        &mut self,
        name: &TableName,
        definition: &Arc<TableDef>,
    ) -> Result<Result<Arc<RowCodec>, RowError>> {
        if let Some((_, codec)) = self
            .built
            .get(name)
            .filter(|(built_for, _)| Arc::ptr_eq(built_for, definition))
        {
            return Ok(Ok(codec.clone()));
        }
        if self.charsets.lacks(definition) {
            self.server
                .control()
                .await?
                .ask(|connection| self.charsets.load_for(connection, definition))
                .await?;
        }
        let facts = &self.server.facts;
        let codec = RowCodec::new(definition, &self.charsets)
            .map(|codec| Arc::new(codec.for_server(facts.is_mariadb, facts.major_version)));
        if let Ok(codec) = &codec {
            self.built
                .insert(name.clone(), (definition.clone(), codec.clone()));
        }
        Ok(codec)
    }

    /// The inner error tells why the table's expressions cannot be evaluated.
    pub async fn transform(
        &mut self,
        masks: &Masks,
        shapes: &Shapes,
        definition: &TableDef,
    ) -> Result<Result<Transform, String>> {
        if definition.shape.is_empty() {
            return Ok(Ok(Transform::of(masks, definition, None)));
        }
        self.load_collations(shapes, &definition.shape).await?;
        let program = Program::new(shapes, definition, &self.collations);
        Ok(program.and_then(|program| {
            let published = definition.shape.results().map(|it| &it.kind);
            if !program.kinds().eq(published) {
                return Err("a computed column has another type now".into());
            }
            Ok(Transform::of(masks, definition, Some(program)))
        }))
    }

    /// Gives its shape to a definition that was read from the server. Returns why it can have none,
    /// if so. `earlier` are as for `shapes::draft`.
    pub async fn bind_shape(
        &mut self,
        shapes: &Shapes,
        (name, definition): (&TableName, &mut TableDef),
        earlier: &[&Shape],
        traits: &Traits,
    ) -> Result<Option<String>> {
        definition.shape = shapes::draft(shapes, (name, definition), earlier, traits);
        self.load_collations(shapes, &definition.shape).await?;
        Ok(shapes::finish(shapes, definition, &self.collations).err())
    }

    async fn load_collations(&mut self, shapes: &Shapes, shape: &Shape) -> Result<()> {
        for name in shapes::collations_of(shapes, shape) {
            if !self.collations.has(name) {
                let mut link = self.server.control().await?;
                link.ask(|connection| self.collations.load(connection, name))
                    .await?;
            }
        }
        Ok(())
    }

    pub fn forget(&mut self, name: &TableName) {
        self.built.remove(name);
    }

    pub async fn decode(&mut self, charset: &Charset, bytes: &[u8]) -> Result<Option<String>> {
        if !self.charsets.has(charset) {
            self.server
                .control()
                .await?
                .ask(|connection| self.charsets.load(connection, charset))
                .await?;
        }
        Ok(self.charsets.decode(charset, bytes))
    }
}
