//! What tells a binlog file from another of the same name.
//!
//! After a reset or a restore, a server gives the same file names, offsets and GTIDs out again for
//! other changes.

use anyhow::{Context, Result};
use mysql_async::binlog::events::Event;

use super::dump::Dump;
use super::position::FILE_START;
use super::server::{Server, error_code};

/// The server's answer where no event begins at the offset.
const CANNOT_READ_BINLOG: u16 = 1236;

#[derive(Clone, Debug, PartialEq)]
pub struct Landmark {
    pub file: String,
    /// When the server began the file, in Unix seconds.
    pub created: u32,
    /// Two files may have begun in the same second.
    pub event: Option<Sample>,
    /// Until the file has such an event, the last file that had one serves.
    pub earlier: Option<Box<Landmark>>,
}

/// One event of the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub offset: u32,
    pub seconds: u32,
    pub digest: u32,
}

impl Sample {
    fn of(event: &Event, offset: u32) -> Self {
        let mut crc = flate2::Crc::new();
        crc.update(event.data());
        Self {
            offset,
            seconds: event.header().timestamp(),
            digest: crc.sum(),
        }
    }
}

impl Landmark {
    /// `format` is the file's first event.
    pub fn new(file: &str, format: &Event) -> Self {
        Self {
            file: file.into(),
            created: format.header().timestamp(),
            event: None,
            earlier: None,
        }
    }

    /// The stream has come to this file from the `previous` one.
    pub fn after(mut self, previous: Option<Self>) -> Self {
        self.earlier = match previous {
            Some(previous) if previous.event.is_some() => Some(Box::new(previous)),
            Some(previous) => previous.earlier,
            None => None,
        };
        self
    }

    /// That of the server's file.
    pub async fn read(server: &Server, file: &str) -> Result<Self> {
        let mut dump = Dump::look(server, file, FILE_START).await?;
        Ok(Self::new(
            file,
            &server
                .in_time(dump.next())
                .await??
                .context("a binlog file has no event")?,
        ))
    }

    /// The event begins at `offset` of the file.
    pub fn note(&mut self, event: &Event, offset: u64) {
        if let Ok(offset) = offset.try_into() {
            self.event = Some(Sample::of(event, offset));
            self.earlier = None;
        }
    }

    /// Whether the server's `files`, given with their sizes, have its file, and are the same ones as far
    /// as they go. An earlier file that is gone tells nothing.
    pub async fn is_in(&self, server: &Server, files: &[(String, u64)]) -> Result<bool> {
        if let Some(earlier) = &self.earlier
            && let Some(size) = size_of_file(files, &earlier.file)
        {
            // That file had ended, so no power cut has shortened it.
            let has_event = earlier.event.is_some_and(|it| u64::from(it.offset) < size);
            if !has_event || !earlier.is_file(server, size).await? {
                return Ok(false);
            }
        }
        match size_of_file(files, &self.file) {
            Some(size) => self.is_file(server, size).await,
            None => Ok(false),
        }
    }

    /// The server's file of this name has `size` bytes.
    async fn is_file(&self, server: &Server, size: u64) -> Result<bool> {
        let sample = self.event.filter(|sample| u64::from(sample.offset) < size);
        let mut dump = Dump::look(
            server,
            &self.file,
            sample.map_or(FILE_START, |it| it.offset.into()),
        )
        .await?;
        let format = server
            .in_time(dump.next())
            .await??
            .context("a binlog file has no event")?;
        if format.header().timestamp() != self.created {
            return Ok(false);
        }
        let Some(sample) = sample else {
            return Ok(true);
        };
        match server.in_time(dump.next()).await? {
            Ok(event) => Ok(event.is_some_and(|event| Sample::of(&event, sample.offset) == sample)),
            Err(error) if error_code(&error) == Some(CANNOT_READ_BINLOG) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

/// A file that was deleted by hand shows with no size.
pub fn size_of_file(files: &[(String, u64)], file: &str) -> Option<u64> {
    files
        .iter()
        .find(|(name, size)| name == file && *size > 0)
        .map(|(_, size)| *size)
}
