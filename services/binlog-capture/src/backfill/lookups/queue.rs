//! One table's tasks, with the question and the read that are under way for some of them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use lockstep_table::{TableDef, TableName};
use lockstep_wire::Sequence;

use super::question::Asking;
use super::task::{Descent, Lane, Task};

/// Doris takes 10,000 values in an IN list.
pub const MOST_AT_ONCE: usize = 4000;
/// Past this, the running read is given up and ordered again.
const MOST_CHANGED_BYTES: usize = 32 << 20;

pub struct Queued {
    pub task: Task,
    /// The newest read of any table when the task came.
    pub job: u64,
    /// Its page in the checkpoint, and the commit that first had it.
    pub saved: Option<(usize, Sequence)>,
}

pub struct Reading {
    pub job: u64,
    pub lane: Lane,
    pub tasks: Vec<Sequence>,
    /// The keys that have been published since, or in a table without a key the logged images.
    pub changed: HashSet<Vec<u8>>,
    changed_bytes: usize,
}

/// How many tasks to take at once, and when.
pub struct Gait {
    pub most: usize,
    pub not_before: Instant,
}

impl Gait {
    fn new() -> Self {
        Self {
            most: MOST_AT_ONCE,
            not_before: Instant::now(),
        }
    }

    /// So many tasks gave too much. False if it was only one.
    pub fn halve(&mut self, tasks: usize) -> bool {
        self.most = (tasks / 2).max(1);
        tasks > 1
    }

    pub fn recover(&mut self) {
        self.most = (self.most + self.most.div_ceil(4)).min(MOST_AT_ONCE);
    }
}

pub struct Queue {
    pub name: TableName,
    /// The tasks' values are in terms of it.
    pub definition: Arc<TableDef>,
    lanes: [BTreeMap<Sequence, Queued>; 4],
    /// How many of the tasks that follow a cascade have each descent.
    descents: BTreeMap<Descent, usize>,
    pub asking: Option<Asking>,
    pub reading: Option<Reading>,
    pub questions: Gait,
    pub reads: Gait,
}

impl Queue {
    pub fn new(name: TableName, definition: Arc<TableDef>) -> Self {
        Self {
            name,
            definition,
            lanes: Default::default(),
            descents: BTreeMap::new(),
            asking: None,
            reading: None,
            questions: Gait::new(),
            reads: Gait::new(),
        }
    }

    pub fn is_keyless(&self) -> bool {
        self.definition.key().is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().all(BTreeMap::is_empty)
    }

    pub fn lane(&self, lane: Lane) -> &BTreeMap<Sequence, Queued> {
        &self.lanes[lane as usize]
    }

    /// The tasks' descents must stay as they are.
    pub fn lane_mut(&mut self, lane: Lane) -> impl Iterator<Item = &mut Queued> {
        self.lanes[lane as usize].values_mut()
    }

    pub fn get_mut(&mut self, id: Sequence) -> Option<&mut Queued> {
        self.lanes.iter_mut().find_map(|lane| lane.get_mut(&id))
    }

    pub fn ids(&self) -> Vec<Sequence> {
        self.lanes
            .iter()
            .flat_map(BTreeMap::keys)
            .copied()
            .collect()
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.lanes
            .iter()
            .flat_map(BTreeMap::values)
            .map(|it| &it.task)
    }

    /// The shallowest and then oldest descent among the tasks that follow a cascade.
    pub fn cascade(&self) -> Option<Descent> {
        self.descents.keys().next().copied()
    }

    pub fn insert(&mut self, id: Sequence, queued: Queued) {
        let lane = queued.task.work.lane();
        if lane != Lane::Changes {
            *self.descents.entry(queued.task.descent).or_default() += 1;
        }
        self.lanes[lane as usize].insert(id, queued);
    }

    pub fn remove(&mut self, id: Sequence) -> Option<Queued> {
        let queued = self.lanes.iter_mut().find_map(|lane| lane.remove(&id))?;
        if queued.task.work.lane() != Lane::Changes
            && let Some(count) = self.descents.get_mut(&queued.task.descent)
        {
            *count -= 1;
            if *count == 0 {
                self.descents.remove(&queued.task.descent);
            }
        }
        Some(queued)
    }

    /// The lane whose first task has waited longest for a read, if a read may begin.
    pub fn lane_to_read(&self, now: Instant) -> Option<Lane> {
        let first = |lane| Some((*self.lane(lane).keys().next()?, lane));
        let lanes = [Lane::Suspects, Lane::Arrivals]
            .into_iter()
            .filter_map(first);
        let (_, lane) = lanes.min_by_key(|(id, _)| *id)?;
        (self.reading.is_none() && now >= self.reads.not_before).then_some(lane)
    }

    /// Gives the values to read, in at most about `room` bytes.
    pub fn begin_read(&mut self, lane: Lane, job: u64, mut room: usize) -> Vec<String> {
        let (mut tasks, mut values) = (Vec::new(), HashSet::new());
        for (&id, queued) in self.lane(lane).iter().take(self.reads.most) {
            let wanted = queued.task.work.values().unwrap_or_default();
            tasks.push(id);
            values.insert(wanted.to_owned());
            let Some(left) = room.checked_sub(wanted.len() + 48) else {
                break;
            };
            room = left;
        }
        self.reading = Some(Reading {
            job,
            lane,
            tasks,
            changed: HashSet::new(),
            changed_bytes: 0,
        });
        values.into_iter().collect()
    }

    pub fn note_changed(&mut self, key: &[u8]) {
        if let Some(reading) = &mut self.reading
            && reading.changed.insert(key.into())
        {
            reading.changed_bytes += key.len() + 48;
            self.reading
                .take_if(|it| it.changed_bytes > MOST_CHANGED_BYTES);
        }
    }
}
