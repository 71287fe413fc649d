//! Brings the definitions that were read from the server into the catalog.

use anyhow::Result;
use lockstep_table::{TableDef, TableName};
use lockstep_wire::{Action, Cause, Code};

use super::ddl::DdlPublisher;
use super::durable::Durable;
use crate::schema::codecs::Codecs;
use crate::schema::entry::Entry;
use crate::schema::holds::ShownHolds;
use crate::schema::masks::{self, guard};
use crate::schema::parking::Parking;
use crate::schema::resolver::{Found, Reading, Resolver};
use crate::schema::shapes::traits::Traits;
use crate::schema::{ancestors, listing, sizes, text_dates};
use crate::source::server::Server;

pub struct Definitions<'a, 'c> {
    pub resolver: &'a mut Resolver,
    pub durable: &'a mut Durable<'c>,
    pub server: &'a Server,
    pub codecs: &'a mut Codecs,
    pub parking: &'a mut Parking,
}

impl Definitions<'_, '_> {
    /// Has every definition read again.
    pub async fn invalidate_all(&mut self, cause: Cause, reason: &str) -> Result<()> {
        self.resolver.forget_reading();
        listing::list_again(self.server, &mut self.durable.catalog, cause, reason).await
    }

    /// Takes the reading that the stream has passed, and starts the next.
    pub async fn take(&mut self, holds: &mut ShownHolds) -> Result<()> {
        let at = self.durable.stream.position.at;
        self.durable.catalog.ancestors.pass(at);
        let reading = self.resolver.take_valid(at);
        if let Some(reading) = reading.filter(|it| !it.tables.is_empty()) {
            self.take_reading(reading).await?;
        }
        let Durable {
            catalog, snapshots, ..
        } = &mut *self.durable;
        for (name, bytes) in
            sizes::measure(self.server, std::mem::take(&mut catalog.unmeasured)).await?
        {
            catalog.edit(&name, |entry| {
                entry.source_bytes = entry.source_bytes.max(bytes)
            });
        }
        self.resolver.start(catalog, self.server);
        if catalog.has_unshown_holds {
            // A scan that went on would begin a snapshot.
            for (name, _) in catalog.held() {
                snapshots.note_statement(name);
            }
            catalog.has_unshown_holds = self.resolver.is_reading();
            holds.update(catalog, self.resolver.is_reading());
        }
        Ok(())
    }

    async fn take_reading(&mut self, reading: Reading) -> Result<()> {
        let (mut tables, mut traits) = (reading.tables, reading.traits);
        if guard::may_have_lost_one(&self.durable.catalog, tables.iter().map(|(name, _)| name)) {
            // The doubt has come up since the reading began, so the next one has the list.
            let Some(listed) = &reading.listed else {
                return Ok(());
            };
            guard::doubt_unlisted(&mut self.durable.catalog, listed);
        }
        // An online schema change's copy is compared with its original.
        tables.sort_by_key(|(name, _)| masks::originals(name).next().is_some());
        let mut gone = Vec::new();
        for (name, found) in tables {
            if !self.durable.catalog.unresolved.contains(&name) {
                continue;
            }
            match found {
                Found::Table {
                    mut definition,
                    statement,
                    source_bytes,
                    created_at,
                } => {
                    let traits = traits.remove(&name).unwrap_or_default();
                    self.bind_shape(&name, &mut definition, &traits).await?;
                    self.resolve(&name, definition, created_at);
                    self.durable.catalog.edit(&name, |entry| {
                        entry.source_bytes = entry.source_bytes.max(source_bytes);
                        entry.note_create_statement(statement);
                    });
                }
                Found::Nothing | Found::Sequence => gone.push(name),
                Found::Busy => {}
                Found::Unreadable(reason) => {
                    let catalog = &mut self.durable.catalog;
                    ancestors::warn_of_hidden(catalog, &name, &reason);
                    self.parking
                        .show(catalog, &name, Code::TableUnreadable.with(reason));
                }
            }
        }
        // Announcing can commit, and the checkpoint must not have a definition without its hold.
        guard::review(&mut self.durable.catalog);
        ancestors::follow(&mut self.durable.catalog, false);
        if gone.is_empty() {
            return Ok(());
        }
        self.remove(gone).await
    }

    async fn bind_shape(
        &mut self,
        name: &TableName,
        definition: &mut TableDef,
        traits: &Traits,
    ) -> Result<()> {
        let catalog = &mut self.durable.catalog;
        let earlier = catalog.get(name).map(Entry::shapes).unwrap_or_default();
        let refusal = (self.codecs)
            .bind_shape(&catalog.shapes, (name, definition), &earlier, traits)
            .await?;
        catalog.edit(name, |entry| entry.refusal = refusal);
        Ok(())
    }

    fn resolve(&mut self, name: &TableName, mut definition: TableDef, created_at: u64) {
        let durable = &mut *self.durable;
        if let Some(upstream) = &mut durable.upstream {
            upstream.order.note_read(name, durable.stream.position.at);
        }
        durable.snapshots.note_statement(name);
        durable.engines.track(name, &definition);
        if let Err(fault) = durable.catalog.keys.named(name, &definition) {
            tracing::warn!(table = %name, "it is followed as a table without a key, because {fault}");
        }
        self.parking.release(name);
        if let Some(entry) = durable.catalog.get(name) {
            lockstep_table::rank_twins(&mut definition, &entry.definition);
            text_dates::carry_over(entry, &mut definition);
        }
        durable.catalog.resolve(name, definition, created_at);
    }

    /// Drops the tables that the server does not have.
    async fn remove(&mut self, gone: Vec<TableName>) -> Result<()> {
        let mut drops = Vec::new();
        for name in &gone {
            if self
                .durable
                .catalog
                .get(name)
                .and_then(Entry::published)
                .is_some()
            {
                drops.push((name.clone(), Action::Drop, String::new()));
            }
        }
        let mut ddl = DdlPublisher {
            durable: self.durable,
            server: self.server,
            parking: self.parking,
        };
        ddl.publish_steps(drops).await?;
        for name in gone {
            self.durable.catalog.remove_missing(&name);
            self.parking.release(&name);
        }
        guard::review(&mut self.durable.catalog);
        Ok(())
    }
}
