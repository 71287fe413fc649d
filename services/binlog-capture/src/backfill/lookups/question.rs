//! Makes a question of a table's first tasks. No I/O happens here.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use lockstep_wire::{Purpose, Question, Search, Sequence, TableVersion};

use super::queue::{Queue, Queued};
use super::task::{Lane, Work};

/// Where changes share a search, the rows that came between them take some of its places.
const SPARE_COPIES: usize = 1000;
const FIRST_REPEAT: Duration = Duration::from_secs(1);
const LONGEST_REPEAT: Duration = Duration::from_secs(8);

/// A task's id, and the place of its search in the question.
pub type Asked = (Sequence, Option<usize>);

pub struct Asking {
    pub question: Question,
    pub children: Vec<Asked>,
    pub changes: Vec<Asked>,
    pub since: Instant,
    sent: Instant,
}

impl Asking {
    /// `None` if no task is ready. The question takes at most about `room` bytes.
    pub fn of(
        queue: &Queue,
        id: u64,
        table: TableVersion,
        room: usize,
        now: Instant,
    ) -> Option<Self> {
        let is_ready = |queued: &Queued| queued.saved.is_some() && queued.task.below.is_some();
        // A held change may bring a row that an earlier cascade has changed.
        let first_change = queue.lane(Lane::Changes).keys().next().copied();
        let has_earlier_rows =
            |queued: &Queued| first_change.is_none_or(|first| queued.task.below < Some(first));
        let most = queue.questions.most;
        let children = first(queue, Lane::Children, most, room / 2, |it| {
            is_ready(it) && has_earlier_rows(it)
        });
        let changes = first(
            queue,
            Lane::Changes,
            most - children.len().min(most - 1),
            room / 2,
            is_ready,
        );
        if children.is_empty() && changes.is_empty() {
            return None;
        }

        // A group may take away any number of the copies.
        let wants_all_copies = changes
            .iter()
            .any(|(_, it)| matches!(it.task.work, Work::Clear(_)));
        let mut searches = Searches {
            wants_all_copies,
            ..Searches::default()
        };
        let [children, changes] = [children, changes].map(|tasks| {
            tasks
                .into_iter()
                .map(|(id, it)| (id, searches.add(it)))
                .collect()
        });
        Some(Self {
            question: Question {
                id,
                table,
                searches: searches.all,
            },
            children,
            changes,
            since: now,
            sent: now,
        })
    }

    /// Whether it is time to send the question again, which then counts as done.
    pub fn repeats(&mut self, now: Instant) -> bool {
        let is_due =
            now - self.sent >= (self.sent - self.since).clamp(FIRST_REPEAT, LONGEST_REPEAT);
        if is_due {
            self.sent = now;
        }
        is_due
    }
}

fn first(
    queue: &Queue,
    lane: Lane,
    most: usize,
    mut room: usize,
    is_ready: impl Fn(&Queued) -> bool,
) -> Vec<(Sequence, &Queued)> {
    let mut tasks = Vec::new();
    for (&id, queued) in queue.lane(lane).iter().take(most) {
        let bytes = queued
            .task
            .work
            .values()
            .map_or(0, |values| 2 * values.len() + 96);
        if !is_ready(queued) || bytes > room && !tasks.is_empty() {
            break;
        }
        room = room.saturating_sub(bytes);
        tasks.push((id, queued));
    }
    tasks
}

#[derive(Default)]
struct Searches<'a> {
    all: Vec<Search>,
    /// Changes of equal rows share a search, which has this place.
    copies: HashMap<&'a str, usize>,
    wants_all_copies: bool,
}

impl<'a> Searches<'a> {
    fn add(&mut self, Queued { task, .. }: &'a Queued) -> Option<usize> {
        let (values, below) = task.work.values().zip(task.below)?;
        let (purpose, place) = match task.work {
            Work::Children(_) => (Purpose::Children, self.all.len()),
            Work::Clear(_) => (Purpose::Group, self.all.len()),
            _ => (
                Purpose::Copies { most: 0 },
                *self.copies.entry(values).or_insert(self.all.len()),
            ),
        };
        if place == self.all.len() {
            self.all.push(Search {
                purpose,
                values: values.into(),
                below,
            });
        }
        let search = &mut self.all[place];
        search.below = search.below.max(below);
        if let Purpose::Copies { most } = &mut search.purpose {
            *most = match *most {
                _ if self.wants_all_copies => usize::MAX,
                0 => 1,
                1 => 2 + SPARE_COPIES,
                more => more + 1,
            };
        }
        Some(place)
    }
}
