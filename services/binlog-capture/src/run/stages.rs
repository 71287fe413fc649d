//! Holds the stages, and lends each what it needs for a turn.

use super::ddl::DdlPublisher;
use super::definitions::Definitions;
use super::durable::Durable;
use crate::backfill::{Backfill, Output, Results};
use crate::rows::{Router, Routes, RowBuffers, RowStage};
use crate::schema::codecs::Codecs;
use crate::schema::parking::Parking;
use crate::schema::resolver::Resolver;
use crate::source::server::Server;

/// All but `durable` begins anew at each start.
pub struct Stages<'c> {
    pub durable: Durable<'c>,
    pub server: Server,
    pub codecs: Codecs,
    pub resolver: Resolver,
    pub parking: Parking,
    pub routes: Routes,
    row_buffers: RowBuffers,
}

impl<'c> Stages<'c> {
    pub fn new(durable: Durable<'c>, server: Server) -> Self {
        Self {
            durable,
            codecs: Codecs::new(server.clone()),
            server,
            resolver: Resolver::default(),
            parking: Parking::default(),
            routes: Routes::default(),
            row_buffers: RowBuffers::default(),
        }
    }

    pub fn ddl(&mut self) -> DdlPublisher<'_, 'c> {
        DdlPublisher {
            durable: &mut self.durable,
            server: &self.server,
            parking: &mut self.parking,
        }
    }

    pub fn definitions(&mut self) -> Definitions<'_, 'c> {
        Definitions {
            resolver: &mut self.resolver,
            durable: &mut self.durable,
            server: &self.server,
            codecs: &mut self.codecs,
            parking: &mut self.parking,
        }
    }

    pub fn router(&mut self) -> Router<'_> {
        Router {
            routes: &mut self.routes,
            config: self.durable.config,
            server: &self.server,
            upstream: self.durable.upstream.as_mut(),
            catalog: &mut self.durable.catalog,
            codecs: &mut self.codecs,
            resolver: &mut self.resolver,
            parking: &mut self.parking,
            publisher: &mut self.durable.publisher,
        }
    }

    pub fn rows(&mut self) -> RowStage<'_> {
        RowStage {
            buffers: &mut self.row_buffers,
            config: self.durable.config,
            server: &self.server,
            position: &self.durable.stream.position,
            transaction: &mut self.durable.stream.transaction,
            catalog: &mut self.durable.catalog,
            engines: &self.durable.engines,
            snapshots: &mut self.durable.snapshots,
            publisher: &mut self.durable.publisher,
        }
    }

    pub fn backfill(&mut self) -> Backfill<'_> {
        Backfill {
            snapshots: &mut self.durable.snapshots,
            config: self.durable.config,
            server: &self.server,
            position: &self.durable.stream.position,
            transaction: &self.durable.stream.transaction,
            catalog: &mut self.durable.catalog,
            codecs: &mut self.codecs,
            parking: &mut self.parking,
            publisher: &mut self.durable.publisher,
        }
    }

    pub fn results(&mut self) -> Results<'_> {
        Results {
            snapshots: &mut self.durable.snapshots,
            catalog: &mut self.durable.catalog,
            parking: &mut self.parking,
            output: Output {
                config: self.durable.config,
                server: &self.server,
                position: &self.durable.stream.position,
                transaction: &self.durable.stream.transaction,
                upstream: self.durable.upstream.as_mut(),
                publisher: &mut self.durable.publisher,
            },
        }
    }
}
