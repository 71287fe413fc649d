//! MySQL rows, from binlog or snapshot, as JSON bytes.
#![allow(unused_variables, clippy::ptr_arg)]

mod error;

use std::sync::Arc;

pub use error::{Mismatch, RowError};
use lockstep_table::{Charset, TableDef};
use mysql_async::{Conn, Row, binlog::events::TableMapEvent};

/// What a connection must run before its rows are given to a [`RowCodec`].
pub const SNAPSHOT_SESSION: &str = "SET character_set_results = binary, time_zone = '+00:00', sql_mode = ''";

#[derive(Default, Clone)]
pub struct Charsets {}

impl Charsets {
    pub fn lacks(&self, def: &TableDef) -> bool {
        todo!()
    }
    pub async fn load_for(&mut self, conn: &mut Conn, def: &TableDef) -> Result<(), mysql_async::Error> {
        todo!()
    }
    pub async fn load(&mut self, conn: &mut Conn, charset: &Charset) -> Result<(), mysql_async::Error> {
        todo!()
    }
    pub fn has(&self, charset: &Charset) -> bool {
        todo!()
    }
    pub fn decode(&self, charset: &Charset, bytes: &[u8]) -> Option<String> {
        todo!()
    }
}

pub struct RowCodec {}

impl RowCodec {
    pub fn new(def: &TableDef, charsets: &Charsets) -> Result<Self, RowError> {
        todo!()
    }
    pub fn bind(self: &Arc<Self>, map: &TableMapEvent<'_>) -> Result<BinlogDecoder, Mismatch> {
        todo!()
    }
    pub fn select_list(&self) -> &str {
        todo!()
    }
    pub fn snapshot_row(&self, row: &Row, out: &mut Vec<u8>, key: &mut Vec<u8>) -> Result<(), RowError> {
        todo!()
    }
    pub fn bound_select_list(&self) -> &str {
        todo!()
    }
    pub fn bound_literals(&self, row: &Row) -> Result<Vec<String>, RowError> {
        todo!()
    }
}

pub struct BinlogDecoder {}

impl BinlogDecoder {
    pub fn row(&self, data: &mut &[u8], out: &mut Vec<u8>, key: &mut Vec<u8>) -> Result<(), RowError> {
        todo!()
    }
}
