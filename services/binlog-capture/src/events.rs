//! Binlog events: their checks, their positions and the transactions that they form.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use lockstep_table::TableName;
use mysql_async::binlog::events::{Event, EventData, GtidEvent, RotateEvent};
use mysql_async::binlog::{BinlogChecksumAlg, EventFlags, EventType};
use mysql_common::proto::MySerialize;

use crate::capture::Capture;
use crate::catalog::Cause;
use crate::gtid::Gtid;
use crate::mariadb::{self, Opening};
use crate::position::FilePosition;
use crate::transaction::{MOST_XA_BYTES, Transaction, Withheld};

const HEARTBEAT_V2: u8 = 41;

/// The driver reads checksums but never checks them. Events inside a compressed transaction have
/// no position, and are covered by its checksum.
fn verify(event: &Event) -> Result<()> {
    if let Some(checksum) = event.checksum().filter(|_| event.header().log_pos() != 0)
        && let Ok(Some(algorithm @ BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32)) = event.footer().get_checksum_alg()
    {
        ensure!(
            u32::from_le_bytes(checksum) == event.calc_checksum(algorithm),
            "the binlog event that ends at {} fails its checksum; if this repeats the file is damaged, so purge it",
            event.header().log_pos()
        );
    }
    Ok(())
}

/// The server makes up a rotation before each file, and there the driver can only guess whether it has a checksum.
pub fn file_name(event: &Event, name: &[u8]) -> String {
    let cut = event.checksum().map(Vec::from).unwrap_or_default();
    let mut bytes = Vec::new();
    event.header().serialize(&mut bytes);
    bytes.extend([event.data(), &cut].concat());
    let (content, last) = bytes.split_last_chunk().expect("a header is longer");
    let mut crc = flate2::Crc::new();
    crc.update(content);
    let whole = [name, &cut].concat();
    let checksum_len = if crc.sum() == u32::from_le_bytes(*last) { last.len() } else { 0 };
    String::from_utf8_lossy(&whole[..whole.len().saturating_sub(checksum_len)]).into()
}

pub fn opens_transaction(event: &Event) -> bool {
    use EventType::*;
    let header = event.header();
    matches!(header.event_type(), Ok(ANONYMOUS_GTID_EVENT | GTID_EVENT | GTID_TAGGED_LOG_EVENT))
        || header.event_type_raw() == mariadb::GTID_EVENT
}

/// MySQL's kind.
pub fn gtid_of(event: &Event) -> Result<Option<Gtid>> {
    let Ok(EventType::GTID_EVENT | EventType::GTID_TAGGED_LOG_EVENT) = event.header().event_type() else {
        return Ok(None);
    };
    let event: GtidEvent = event.read_event()?;
    let tag = event.tag().map(|tag| tag.to_string()).unwrap_or_default();
    Ok(Some(Gtid { origin: (uuid::Uuid::from_bytes(event.sid()), tag), number: event.gno() }))
}

impl Capture<'_> {
    pub async fn on_event(&mut self, event: Event) -> Result<()> {
        use EventType::*;
        // Damage can also make an event look like a heartbeat.
        verify(&event)?;
        let header = event.header();
        let code = header.event_type_raw();
        if code == HEARTBEAT_V2 {
            return Ok(());
        }
        if code == HEARTBEAT_EVENT as u8 {
            if event.data() == self.position.file.as_bytes() {
                self.advance(header.log_pos());
            }
            // The server also sends one after skipping transactions that we have, and then it is not idle.
            if self.last_event.elapsed() > crate::server::HEARTBEAT / 2 {
                self.source_seconds =
                    self.monitor.source_seconds(self.source_seconds, lockstep_wire::unix_millis() / 1000);
            }
            return Ok(());
        }
        let is_opening = opens_transaction(&event);
        if is_opening {
            self.open_transaction(&event)?;
        }
        self.advance(header.log_pos());
        // Events inside a compressed transaction have no place of their own.
        if header.log_pos() != 0 {
            self.transaction.event_start = self.cursor.offset.saturating_sub(header.event_size().into());
        }
        if is_opening {
            let (seconds, is_local) = (header.timestamp().into(), header.server_id() == self.server.facts.server_id);
            self.source_seconds =
                if is_local { self.monitor.source_seconds(self.source_seconds, seconds) } else { seconds };
            return Ok(());
        }
        let event = mariadb::expand(&event)?.unwrap_or(event);
        let Ok(kind) = event.header().event_type() else {
            let is_ignorable = header.flags().contains(EventFlags::LOG_EVENT_IGNORABLE_F);
            ensure!(is_ignorable || mariadb::NOTES.contains(&code), "binlog event type {code} is not supported");
            return Ok(());
        };
        match kind {
            ROTATE_EVENT => {
                let rotate: RotateEvent = event.read_event()?;
                self.position.file = file_name(&event, rotate.name_raw());
                self.cursor = FilePosition::new(&self.position.file, rotate.position());
                self.advance(0);
            }
            XID_EVENT => self.end_transaction(),
            XA_PREPARE_LOG_EVENT => self.prepare_xa(event.data().first() == Some(&1)).await?,
            INCIDENT_EVENT => {
                self.distrust_all(Cause::Unresolved, "MySQL reported that its binlog lacks changes").await?
            }
            QUERY_EVENT | EXECUTE_LOAD_QUERY_EVENT => self.on_statement(&event).await?,
            _ => self.on_data(event).await?,
        }
        Ok(())
    }

    async fn on_data(&mut self, event: Event) -> Result<()> {
        let is_map = event.header().event_type_raw() == EventType::TABLE_MAP_EVENT as u8;
        if self.transaction.xa.is_some() {
            if is_map {
                self.transaction.note_table(&self.mapped_name(&event.read_event()?));
            }
            let room = MOST_XA_BYTES.saturating_sub(self.withheld.values().map(|withheld| withheld.bytes).sum());
            self.transaction.xa.iter_mut().zip([event]).for_each(|((_, withheld), event)| withheld.push(event, room));
            return Ok(());
        }
        if is_map {
            return self.routes.remember(event);
        }
        match event.read_data()? {
            Some(EventData::RowsEvent(rows)) => {
                if !self.transaction.is_repeating() {
                    self.on_rows(&event, &rows).await?;
                } else {
                    let route = self.route(rows.table_id()).await?;
                    self.transaction.note_table(&route.name);
                }
                self.transaction.events += 1;
            }
            Some(
                EventData::PreGaWriteRowsEvent(_)
                | EventData::PreGaUpdateRowsEvent(_)
                | EventData::PreGaDeleteRowsEvent(_),
            ) => {
                bail!("the binlog has row events from before MySQL 5.1.18, which are not supported");
            }
            _ => {}
        }
        Ok(())
    }

    fn advance(&mut self, end: u32) {
        self.cursor = self.cursor.after_event(end);
        if !self.transaction.is_open {
            self.position.at = self.cursor;
        }
    }

    fn open_transaction(&mut self, event: &Event) -> Result<()> {
        let header = event.header();
        if header.event_type_raw() == mariadb::GTID_EVENT {
            let Opening { gtid, has_begun, xid, is_void } =
                Opening::read(header.server_id(), event.data()).context("a GTID event is cut short")?;
            self.begin_transaction(Some(gtid.to_string()));
            let open = &mut self.transaction;
            (open.domain_gtid, open.has_begun, open.is_void) = (Some(gtid), has_begun, is_void);
            open.xa = xid.map(|xid| (xid, Withheld::default()));
        } else {
            let gtid = gtid_of(event)?;
            self.begin_transaction(gtid.as_ref().map(Gtid::to_string));
            self.transaction.gtid = gtid;
        }
        Ok(())
    }

    fn begin_transaction(&mut self, gtid_text: Option<String>) {
        let resumed = self.position.partial.take_if(|partial| partial.gtid.is_none() || partial.gtid == gtid_text);
        let is_recut = resumed.as_ref().is_some_and(|partial| partial.server_uuid != self.position.server_uuid);
        let published = resumed.filter(|_| !is_recut).map_or(0, |partial| partial.events);
        self.transaction =
            Transaction { is_open: true, gtid_text, start: self.cursor, published, is_recut, ..Transaction::default() };
    }

    pub fn end_transaction(&mut self) {
        if let (Some(gtids), Some(gtid)) = (&mut self.position.gtids, &self.transaction.gtid) {
            gtids.add(gtid);
        }
        if let (Some(gtids), Some(gtid)) = (&mut self.position.domain_gtids, self.transaction.domain_gtid) {
            gtids.advance(gtid);
        }
        self.transaction = Transaction::default();
        self.routes.trim();
        self.advance(0);
    }

    async fn prepare_xa(&mut self, one_phase: bool) -> Result<()> {
        if let Some((xid, withheld)) = self.transaction.xa.take() {
            self.prepared.insert(xid.clone(), std::mem::take(&mut self.transaction.tables));
            self.withheld.insert(xid.clone(), withheld);
            if one_phase {
                self.commit_xa(&xid).await?;
            }
        }
        self.end_transaction();
        Ok(())
    }

    /// No checkpoint falls among the rows, so a restart finds all of them published or none.
    pub async fn commit_xa(&mut self, xid: &str) -> Result<()> {
        const REASON: &str = "an XA transaction was prepared before capture started, or was too large to hold";
        let Some(tables) = self.prepared.remove(xid) else {
            let all = self.catalog.names_where(|_, _| true);
            self.refresh(all.into_iter().collect(), REASON);
            return Ok(());
        };
        match self.withheld.remove(xid) {
            Some(Withheld { events, overflowed: false, .. }) => {
                for event in events {
                    self.on_data(event).await?;
                }
            }
            _ => self.refresh(tables, REASON),
        }
        Ok(())
    }

    /// The tables' rows changed in a way that their events do not tell.
    pub fn refresh(&mut self, tables: BTreeSet<TableName>, reason: &str) {
        let reached: BTreeSet<_> = tables.iter().flat_map(|table| self.catalog.cascades_from(table)).collect();
        for table in reached {
            self.catalog.want(&table, Cause::Unlogged, reason);
            self.snapshots.note_event(&table, || self.transaction.mark());
        }
    }
}
