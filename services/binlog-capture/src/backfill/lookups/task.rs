//! One piece of work on a table, which waits for a sink's reply or for a read from MySQL.

use lockstep_wire::{Sequence, Source};

/// InnoDB gives up a cascade that goes deeper.
pub const DEEPEST: u8 = 15;

/// Values, keys and images are JSON objects, as on the row topic.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// A cascade may have changed the rows that had these values. A sink tells which they were.
    Children(String),
    /// A cascade may have changed the row of this key, or in a table without one, the rows that have
    /// these values. MySQL tells what they are now.
    Suspect(String),
    /// A cascade may have given these values to rows whose keys it changed. MySQL tells which.
    Arrival(String),
    /// One row of a table without a key. A sink tells the id of a row that equals `before`.
    Change {
        before: Option<String>,
        after: Option<String>,
        logged: Option<Logged>,
    },
    /// The rows with these values leave a table without a key. A sink tells their ids.
    Clear(String),
}

/// Tasks of one lane are done in the order of their ids.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Children,
    Suspects,
    Arrivals,
    Changes,
}

impl Lane {
    pub const ALL: [Self; 4] = [
        Self::Children,
        Self::Suspects,
        Self::Arrivals,
        Self::Changes,
    ];
}

impl Work {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Children(_) => Lane::Children,
            Self::Suspect(_) => Lane::Suspects,
            Self::Arrival(_) => Lane::Arrivals,
            Self::Change { .. } | Self::Clear(_) => Lane::Changes,
        }
    }

    /// What a question or a read looks for.
    pub fn values(&self) -> Option<&str> {
        match self {
            Self::Children(values)
            | Self::Suspect(values)
            | Self::Arrival(values)
            | Self::Clear(values) => Some(values),
            Self::Change { before, .. } => before.as_deref(),
        }
    }

    /// About how much memory its task takes.
    pub fn weight(&self) -> usize {
        let after = match self {
            Self::Change { after, .. } => 128 + after.as_ref().map_or(0, String::len),
            _ => 0,
        };
        192 + self.values().map_or(0, str::len) + after
    }
}

/// Where the binlog has a change.
#[derive(Clone, Debug, PartialEq)]
pub struct Logged {
    pub ts_ms: u64,
    pub server_id: u32,
    pub gtid: Option<String>,
    pub file: String,
    pub pos: u64,
    pub row: u32,
}

impl Logged {
    pub fn new(source: &Source, row: u32) -> Self {
        Self {
            ts_ms: source.ts_ms,
            server_id: source.server_id,
            gtid: source.gtid.map(String::from),
            file: source.file.into(),
            pos: source.pos,
            row,
        }
    }

    pub fn source<'a>(&'a self, pipeline: &'a str) -> Source<'a> {
        Source {
            pipeline,
            snapshot: false,
            ts_ms: self.ts_ms,
            server_id: self.server_id,
            gtid: self.gtid.as_deref(),
            file: &self.file,
            pos: self.pos,
        }
    }
}

/// What a task descends from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Descent {
    /// The number of tasks in a row that came about only because another was pending.
    pub depth: u8,
    /// When the stream met the change. `lockstep wait` goes by it.
    pub since: Sequence,
}

impl Descent {
    pub fn new(since: Sequence) -> Self {
        Self { depth: 0, since }
    }

    /// The descent of a task that does the work of two.
    pub fn join(self, other: Self) -> Self {
        Self {
            depth: self.depth.min(other.depth),
            since: self.since.min(other.since),
        }
    }

    /// `None` where no cascade can have gone on.
    pub fn next(self) -> Option<Self> {
        (self.depth < DEEPEST).then_some(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub work: Work,
    pub descent: Descent,
    /// Only rows below this sequence can be meant. It is not known while a read of the table runs
    /// that began before the change.
    pub below: Option<Sequence>,
}
