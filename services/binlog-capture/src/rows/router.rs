//! Finds the route of an event, and makes it anew if the catalog has changed.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use lockstep_config::{Config, Decimals};
use lockstep_rows::{Mismatch, Zoned};
use lockstep_table::{Engine, TableDef, TableName};
use lockstep_telemetry::metrics::CAPTURE_ROWS;
use lockstep_wire::{Cause, Op};
use mysql_async::binlog::events::TableMapEvent;
use mysql_async::prelude::Queryable;

use super::cascading::Cascading;
use super::decode::{Decoder, Format, UpstreamDecoder};
use super::routes::{Destination, Route, Routes};
use crate::publish::publisher::Publisher;
use crate::schema::catalog::Catalog;
use crate::schema::codecs::Codecs;
use crate::schema::entry::Entry;
use crate::schema::parking::Parking;
use crate::schema::resolver::Resolver;
use crate::source::rows_event::{Encoded, RowsEvent};
use crate::source::server::{Server, binlog_status};
use crate::source::upstream::Upstream;
use crate::transform::Transform;

/// The routes, with what it takes to make one.
pub struct Router<'a> {
    pub routes: &'a mut Routes,
    pub config: &'a Config,
    pub server: &'a Server,
    pub upstream: Option<&'a mut Upstream>,
    pub catalog: &'a mut Catalog,
    pub codecs: &'a mut Codecs,
    pub resolver: &'a mut Resolver,
    pub parking: &'a mut Parking,
    pub publisher: &'a mut Publisher,
}

/// What tells the format of a table's rows.
enum Layout<'a> {
    Mapped(&'a TableMapEvent<'a>),
    Upstream,
}

impl Router<'_> {
    pub async fn route(&mut self, event: &RowsEvent<'_>) -> Result<Arc<Route>> {
        let generation = self.catalog.generation;
        match event.rows {
            Encoded::Binlog(rows) => {
                let mapped = self.routes.mapped(rows.table_id())?;
                if let Some(route) = mapped.route_at(generation) {
                    return Ok(route);
                }
                let map = mapped.event.clone();
                let map = map.read_event()?;
                let route = self
                    .make(self.server.mapped_name(&map), Layout::Mapped(&map))
                    .await?;
                self.routes
                    .mapped(rows.table_id())?
                    .set_route(self.catalog.generation, &route);
                Ok(route)
            }
            Encoded::Upstream { row, .. } => {
                let name = self.server.fold_name(&row.table);
                if let Some((made_for, route)) = self.routes.named.get(&name)
                    && *made_for == generation
                {
                    return Ok(route.clone());
                }
                let route = self.make(name.clone(), Layout::Upstream).await?;
                self.routes
                    .named
                    .insert(name, (self.catalog.generation, route.clone()));
                Ok(route)
            }
        }
    }

    async fn make(&mut self, name: TableName, layout: Layout<'_>) -> Result<Arc<Route>> {
        if self.catalog.get(&name).is_none() && self.catalog.filter.captures(&name) {
            self.catalog.invalidate_schema(
                &name,
                Cause::Unresolved,
                "the binlog has rows of a table that it never created",
            );
        }
        let cascading = Cascading::of(self.catalog, &name);
        let is_worth_decoding = |entry: &&Entry| {
            !entry.is_unresolved() && (entry.streaming().is_some() || cascading.needs_rows())
        };
        let (mut decoder, mut destination) = (None, None);
        if let Some(entry) = self.catalog.get(&name).filter(is_worth_decoding).cloned() {
            let format = match layout {
                Layout::Mapped(map) => self.binlog_format(&name, &entry.definition, map).await?,
                Layout::Upstream => self.upstream_format(&name, &entry.definition).await?,
            };
            if let Some(format) = format {
                let transform = self.transform(&name, &entry).await?;
                destination = transform
                    .as_ref()
                    .and_then(|_| self.destination(&name, &entry));
                decoder = Some(Decoder {
                    format,
                    transform,
                    referenced: cascading.referenced.clone(),
                });
            }
        }
        Ok(Arc::new(Route {
            name,
            decoder,
            destination,
            cascading,
        }))
    }

    /// `None` if the table's rows are not published.
    async fn transform(&mut self, name: &TableName, entry: &Entry) -> Result<Option<Transform>> {
        if entry.streaming().is_none() || entry.definition.engine == Engine::Blackhole {
            return Ok(None);
        }
        let Catalog { masks, shapes, .. } = &*self.catalog;
        let transform = self
            .codecs
            .transform(masks, shapes, &entry.definition)
            .await?;
        Ok(transform
            .map_err(|reason| self.catalog.outdate_shape(name, &reason))
            .ok())
    }

    fn destination(&mut self, name: &TableName, entry: &Entry) -> Option<Destination> {
        let published = entry.streaming()?;
        let label = name.to_string();
        Some(Destination {
            table: published.id,
            version: published.version,
            topic: self.publisher.topic(&published.topic),
            keyed: !entry.definition.key().is_empty(),
            has_chosen_key: !entry.definition.chosen_key.is_empty(),
            zoned: Zoned::of(&entry.definition),
            counters: Op::ALL
                .map(|op| CAPTURE_ROWS.with_label_values(&[label.as_str(), op.code()])),
        })
    }

    /// `None` if the rows cannot be decoded, in which case the table awaits a snapshot.
    async fn binlog_format(
        &mut self,
        name: &TableName,
        definition: &Arc<TableDef>,
        map: &TableMapEvent<'_>,
    ) -> Result<Option<Format>> {
        let codec = match self.codecs.get(name, definition).await? {
            Ok(codec) => codec,
            Err(error) => {
                self.parking.park(self.catalog, name, error.to_string());
                return Ok(None);
            }
        };
        let mut bound = lockstep_rows::bind(&codec, map);
        if bound.is_err()
            && let Ok(decoder) = lockstep_rows::bind_with_row_id(&codec, map)
            && self
                .resolver
                .hides_column(self.server, name, definition)
                .await?
        {
            bound = Ok(decoder);
        }
        match bound {
            Ok(decoder) => return Ok(Some(Format::Binlog(decoder))),
            Err(mismatch @ Mismatch::Unsupported { .. }) => {
                self.parking.park(self.catalog, name, mismatch.to_string())
            }
            Err(mismatch) => {
                self.catalog
                    .invalidate_schema(name, Cause::Unresolved, &mismatch.to_string())
            }
        }
        Ok(None)
    }

    /// `None` if the rows cannot be decoded, in which case the table awaits a snapshot.
    async fn upstream_format(
        &mut self,
        name: &TableName,
        definition: &Arc<TableDef>,
    ) -> Result<Option<Format>> {
        let defaults = match self.known_defaults(name, definition) {
            Some(defaults) => defaults,
            None => self.defaults_for_null(name).await?,
        };
        let decimal_label = match self.config.upstream.decimals {
            Some(Decimals::Text) => Some("string"),
            Some(_) => Some("Decimal"),
            None => None,
        };
        match self.codecs.get(name, definition).await? {
            Ok(codec) => Ok(Some(Format::Upstream(UpstreamDecoder {
                definition: definition.clone(),
                codec,
                defaults,
                decimal_label,
            }))),
            Err(error) => {
                self.parking.park(self.catalog, name, error.to_string());
                Ok(None)
            }
        }
    }

    /// The defaults of the table's earlier route, if that was for the same definition.
    fn known_defaults(
        &self,
        name: &TableName,
        definition: &Arc<TableDef>,
    ) -> Option<HashMap<String, String>> {
        let (_, route) = self.routes.named.get(name)?;
        match &route.decoder.as_ref()?.format {
            Format::Upstream(earlier) if Arc::ptr_eq(&earlier.definition, definition) => {
                Some(earlier.defaults.clone())
            }
            _ => None,
        }
    }

    /// Kafka Connect's JSON converter writes a column's default in place of NULL, unless it is told
    /// not to.
    async fn defaults_for_null(&mut self, name: &TableName) -> Result<HashMap<String, String>> {
        if self.config.upstream.keeps_nulls {
            return Ok(HashMap::new());
        }
        let sql = "SELECT column_name, column_default FROM information_schema.columns WHERE table_schema = ? AND \
                   table_name = ? AND is_nullable = 'YES' AND column_default IS NOT NULL";
        let mut control = self.server.control().await?;
        let found: Vec<(String, Vec<u8>)> = control
            .ask(|it| it.exec(sql, (&name.database, &name.table)))
            .await?;
        let (_, end) = binlog_status(&mut control).await?;
        drop(control);
        if let Some(upstream) = &mut self.upstream {
            upstream.defaults_read_at = end;
        }
        // MariaDB prints them as SQL.
        let plain = |default: &[u8]| match String::from_utf8_lossy(default) {
            text if self.server.facts.is_mariadb => {
                (text != "NULL").then(|| text.trim_matches('\'').replace("''", "'"))
            }
            text => Some(text.into()),
        };
        Ok(found
            .into_iter()
            .filter_map(|(column, default)| Some((column, plain(&default)?)))
            .collect())
    }
}
