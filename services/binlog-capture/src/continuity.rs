//! Whether a server's binlog goes on where the checkpoint left off.

use anyhow::Result;
use mysql_async::{Row, Value};

use crate::gtid::GtidSet;
use crate::link::Link;
use crate::mariadb::DomainGtids;
use crate::position::Position;
use crate::server::Server;

impl Server {
    /// A server that lacks what we have published may serve its binlog without any error.
    pub async fn holds(&self, checkpoint: &Position, present: &Position) -> Result<bool> {
        let mut link = self.control().await?;
        let is_same_server = checkpoint.server_uuid == present.server_uuid;
        if is_same_server && is_cut_short(checkpoint, &binlog_files(&mut link).await?) {
            return Ok(false);
        }
        // Some rows of this transaction are published too.
        let begun = checkpoint.partial.as_ref().and_then(|partial| partial.gtid.as_deref()).unwrap_or_default();
        let state = self.domain_gtids(&mut link, "@@gtid_binlog_state").await?;
        Ok(
            match (
                checkpoint.gtids.clone().filter(|_| self.facts.uses_gtids),
                checkpoint.domain_gtids.as_ref().zip(state),
            ) {
                (Some(whole), _) => {
                    let published: GtidSet = format!("{},{begun}", String::from(whole)).parse()?;
                    // Any server has all of no transactions.
                    let is_none = published == GtidSet::default();
                    if is_none { is_same_server } else { published.is_within(&logged_gtids(&mut link).await?) }
                }
                (_, Some((whole, state))) => whole.is_within(&state) && begun.parse::<DomainGtids>()?.is_within(&state),
                _ => is_same_server && checkpoint.at <= present.at,
            },
        )
    }

    /// Whether the server no longer has the binlog that follows `position`.
    pub async fn has_purged(&self, position: &Position) -> Result<bool> {
        let mut link = self.control().await?;
        if let Some(gtids) = &position.gtids {
            let purged: Option<String> = link.first("SELECT @@GLOBAL.gtid_purged").await?;
            return Ok(!purged.unwrap_or_default().parse::<GtidSet>()?.is_within(gtids));
        }
        let files = binlog_files(&mut link).await?;
        let oldest = Value::from(files.first().map(|(name, _)| name)).as_sql(false);
        let start = self.domain_gtids(&mut link, &format!("BINLOG_GTID_POS({oldest}, 4)")).await?;
        Ok(match position.domain_gtids.as_ref().zip(start) {
            Some((gtids, start)) => !gtids.has_reached(&start),
            None => files.iter().all(|(name, _)| *name != position.file),
        })
    }
}

/// Each with its size.
pub async fn binlog_files(link: &mut Link) -> Result<Vec<(String, u64)>> {
    let files: Vec<Row> = link.query("SHOW BINARY LOGS").await?;
    Ok(files.iter().filter_map(|file| file.get(0).zip(file.get(1))).collect())
}

/// A power cut can take the end of a binlog that was already sent. The server then gives the same GTIDs out again.
fn is_cut_short(checkpoint: &Position, files: &[(String, u64)]) -> bool {
    let is_inside_next = checkpoint.partial.as_ref().is_some_and(|partial| partial.gtid.is_none());
    // A file that was deleted by hand shows with no size.
    let sizes = 1..checkpoint.at.offset + u64::from(is_inside_next);
    files.iter().any(|(name, size)| *name == checkpoint.file && sizes.contains(size))
}

/// A transaction is owned from when it is logged until it is visible, which a semi-synchronous replica can delay.
async fn logged_gtids(link: &mut Link) -> Result<GtidSet> {
    let owned: String = link.first("SELECT @@GLOBAL.gtid_owned").await?.unwrap_or_default();
    let executed: String = link.first("SELECT @@GLOBAL.gtid_executed").await?.unwrap_or_default();
    // Each number is followed by `#` and its thread.
    let owned = owned.split('#').enumerate().map(|(index, part)| match index {
        0 => part,
        _ => part.trim_start_matches(|c: char| c.is_ascii_digit()),
    });
    format!("{},{executed}", owned.collect::<String>()).parse()
}
