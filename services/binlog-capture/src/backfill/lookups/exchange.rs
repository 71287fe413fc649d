//! Sends questions to the sinks, and receives their replies.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use lockstep_kafka::{Cluster, Mailbox};
use lockstep_table::TableName;
use lockstep_wire::{PASSING_SINK, Question, Reply, TableId, TableVersion};

use super::planner::Planner;
use super::question::Asking;
use super::queue::Queued;
use super::task::Lane;

/// Each question costs Doris a scan of some columns, so changes that come close together share one.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(150);
const MOST_QUESTION_BYTES: usize = 2 << 20;
/// By then a sink that starts together with capture has made its state topic.
const AWAIT_FIRST_SINK: Duration = Duration::from_secs(2);

pub struct Exchange {
    cluster: Arc<Cluster>,
    /// Most pipelines never ask anything.
    mailbox: Option<Mailbox<Reply>>,
}

impl Exchange {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            mailbox: None,
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Reply> {
        match &mut self.mailbox {
            Some(mailbox) => mailbox.receive().await,
            None => std::future::pending().await,
        }
    }

    /// Sends the questions that are due. Every published row must be committed.
    pub fn ask(&mut self, mut planner: Planner) -> Result<()> {
        if planner.snapshots.lookups.queues.is_empty() {
            return Ok(());
        }
        planner.drop_covered();
        let (queues, now) = (&mut planner.snapshots.lookups.queues, Instant::now());
        queues.retain(|_, queue| !queue.is_empty() || now < queue.questions.not_before);
        let tables: Vec<_> = queues
            .iter()
            .map(|(&table, queue)| (table, queue.name.clone()))
            .collect();
        for (table, name) in tables {
            self.ask_about(&mut planner, table, &name, now)?;
        }
        Ok(())
    }

    fn ask_about(
        &mut self,
        planner: &mut Planner,
        table: TableId,
        name: &TableName,
        now: Instant,
    ) -> Result<()> {
        let queue = planner
            .snapshots
            .lookups
            .queues
            .get_mut(&table)
            .expect("it was just listed");
        let Some(asking) = &mut queue.asking else {
            if now >= queue.questions.not_before
                && let Some(question) = begin(planner, table, name, now)
            {
                self.send(question)?;
            }
            return Ok(());
        };
        if !asking.repeats(now) {
            return Ok(());
        }
        let waited = now - asking.since;
        if waited > Question::PATIENCE {
            planner.give_up(
                table,
                name,
                "no sink has told in ten minutes which of its rows have changed",
            );
        } else if waited >= AWAIT_FIRST_SINK && !self.has_sink()? {
            planner.give_up(
                table,
                name,
                "there is no sink to tell which of its rows have changed",
            );
        } else {
            self.send(&asking.question)?;
        }
        Ok(())
    }

    fn send(&mut self, question: &Question) -> Result<()> {
        let mailbox = match &mut self.mailbox {
            Some(mailbox) => mailbox,
            None => self
                .mailbox
                .insert(Mailbox::open(&self.cluster, Question::KEY, Reply::KEY)?),
        };
        mailbox.send(question);
        Ok(())
    }

    fn has_sink(&self) -> Result<bool> {
        let topics = self.cluster.admin.list_topics()?;
        let mut sinks = topics
            .keys()
            .filter_map(|topic| self.cluster.topics.sink_of(topic));
        Ok(sinks.any(|sink| !sink.starts_with(PASSING_SINK)))
    }
}

/// Makes a question of the table's first tasks, if any is ready.
fn begin<'a>(
    planner: &'a mut Planner,
    table: TableId,
    name: &TableName,
    now: Instant,
) -> Option<&'a Question> {
    let Planner {
        snapshots,
        catalog,
        clock,
    } = planner;
    let version = catalog
        .get(name)
        .filter(|entry| !entry.is_in_scan())?
        .streaming()?
        .version;
    let (oldest_read, stale_since) = (snapshots.oldest_read(table), snapshots.stale.since(table));
    let has_passed = |queued: &Queued| {
        oldest_read.is_none_or(|job| job > queued.job)
            && queued.saved.is_some_and(|(_, commit)| stale_since > commit)
    };
    let lookups = &mut snapshots.lookups;
    lookups.date(table, Lane::Children, clock.tick(), has_passed);

    // A reply to a replaced capture must not pass for one to this.
    let id = RandomState::new().hash_one(clock.now().0);
    let room = MOST_QUESTION_BYTES.min(lookups.largest_record / 2);
    let queue = lookups.queues.get_mut(&table)?;
    let asking = Asking::of(queue, id, TableVersion { id: table, version }, room, now)?;
    queue.questions.not_before = now + BETWEEN_QUESTIONS;
    Some(&queue.asking.insert(asking).question)
}
