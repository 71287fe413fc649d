//! Notices a reset of the binlog under an open stream.
//!
//! The server does not end the stream. It may send heartbeats for ever, or go on with the new
//! history's next file. Starting over is enough, since a start compares the checkpoint with the
//! binlog.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::continuity::binlog_files;
use super::position::Position;
use super::server::{Server, binlog_end};

/// A RESET is counted when it begins, and may then wait for a lock.
const DOUBT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct ResetWatch {
    /// The server's count of RESET statements. Those of a replica or a query cache count too.
    resets: Option<u64>,
    doubts_until: Instant,
}

impl ResetWatch {
    /// Must come before the checkpoint is compared with the binlog.
    pub async fn start(server: &Server) -> Result<Self> {
        Ok(Self {
            resets: count(server).await?,
            doubts_until: Instant::now(),
        })
    }

    /// `read` is where the stream was before this call.
    pub async fn check(&mut self, server: &Server, read: &Position) -> Result<()> {
        let end = binlog_end(&mut server.control().await?).await?;
        ensure!(
            end >= read.at,
            "MySQL's binlog now ends before what was read of it"
        );
        let resets = count(server).await?;
        if resets != self.resets {
            *self = Self {
                resets,
                doubts_until: Instant::now() + DOUBT,
            };
        }
        if Instant::now() < self.doubts_until {
            ensure!(
                has_landmark(server, read).await?,
                "MySQL has run a RESET, and its binlog may be another one"
            );
        }
        Ok(())
    }
}

async fn count(server: &Server) -> Result<Option<u64>> {
    let status: Option<(String, u64)> = server
        .control()
        .await?
        .first("SHOW GLOBAL STATUS LIKE 'Com_reset'")
        .await?;
    Ok(status.map(|(_, count)| count))
}

async fn has_landmark(server: &Server, read: &Position) -> Result<bool> {
    let Some(landmark) = &read.landmark else {
        return Ok(false);
    };
    let files = binlog_files(&mut server.control().await?).await?;
    landmark.is_in(server, &files).await
}
