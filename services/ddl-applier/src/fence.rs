//! Waits until the writers have committed the rows that came before a change.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_kafka::{Offsets, partitions_of};
use lockstep_wire::Fence;
use tokio::sync::oneshot;

const QUICK_POLL: Duration = Duration::from_millis(10);
const SLOW_POLL: Duration = Duration::from_millis(250);

type Waiter = (Fence, oneshot::Sender<()>);

pub struct Fences(mpsc::Sender<Waiter>);

impl Fences {
    /// One thread asks Kafka on behalf of all lanes.
    pub fn start(group: Offsets) -> Self {
        let (sender, arrivals) = mpsc::channel();
        std::thread::spawn(move || {
            let (mut waiting, mut newest) = (Vec::new(), Instant::now());
            loop {
                match arrivals.recv_timeout((newest.elapsed() / 10).clamp(QUICK_POLL, SLOW_POLL)) {
                    Ok(waiter) => {
                        waiting.extend(std::iter::once(waiter).chain(arrivals.try_iter()));
                        newest = Instant::now();
                    }
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                }
                if let Err(error) = release_reached(&group, &mut waiting) {
                    tracing::warn!("DDL waits: {error:#}");
                }
            }
        });
        Self(sender)
    }

    pub async fn wait(&self, fence: &Fence) -> Result<()> {
        let (sender, reached) = oneshot::channel();
        self.0.send((fence.clone(), sender)).ok();
        reached.await.context("the fence watcher ended")
    }
}

fn release_reached(group: &Offsets, waiting: &mut Vec<Waiter>) -> Result<()> {
    let partitions = waiting.iter().flat_map(|(fence, _)| partitions_of(&fence.topic, fence.offsets.len()));
    let committed = group.committed(&partitions.collect::<Vec<_>>())?;
    let mut rest = &committed[..];
    let is_reached = |(fence, _): &mut Waiter| {
        let own = rest.split_off(..fence.offsets.len()).unwrap_or_default();
        own.iter().zip(&fence.offsets).all(|(committed, needed)| committed >= needed)
    };
    for (_, reached) in waiting.extract_if(.., is_reached) {
        reached.send(()).ok();
    }
    Ok(())
}
