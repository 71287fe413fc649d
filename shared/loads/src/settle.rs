//! Sees a load through the journal, from its first request until it is settled.
//!
//! To settle a load is to end its transaction, and to keep out a request that may still be on its
//! way.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use lockstep_doris::{Claim, Ending, Frontend, Label, Load, LoadError, MasterOutOfReach};
use lockstep_kafka::{Cluster, Sender};
use lockstep_telemetry::{Backoff, Note, failpoint};
use lockstep_wire::{Remark, unix_millis};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::journal::Journal;
use crate::ledger::{Entry, OpenLoad};
use crate::tracked::Tracked;
use crate::watcher::{Watch, Watcher};

/// A process's part in a sink's loads. Its watches end when it is dropped, and a successor takes
/// them up.
pub struct Loads {
    shared: Arc<Shared>,
    stop: DropGuard,
}

struct Shared {
    journal: Journal,
    frontend: Arc<Frontend>,
    sender: Sender,
    watched: Mutex<HashSet<String>>,
}

impl Loads {
    pub fn open(cluster: &Cluster, sink: &str, frontend: Arc<Frontend>) -> Result<Self> {
        let journal = Journal::open(cluster, sink)?;
        let shared = Shared {
            journal,
            frontend,
            sender: Sender::new(cluster),
            watched: Mutex::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            stop: CancellationToken::new().drop_guard(),
        })
    }

    /// After an error the service must start over.
    pub fn check(&self) -> Result<()> {
        self.shared.journal.check()
    }

    /// Makes one attempt. After an outer error, no request has left.
    ///
    /// `proof` is awaited once the journal has the request, and must fail if another process may
    /// have taken over. So whoever takes over later finds the load in the journal.
    pub async fn send(
        &self,
        load: &Load,
        tracked: &Tracked,
        proof: impl Future<Output = Result<()>>,
    ) -> Result<Result<(), LoadError>> {
        let entry = Entry::Open(tracked.count_request());
        let cleared = async {
            self.shared.journal.record(&entry).await?;
            proof.await
        };
        if let Err(error) = cleared.await {
            tracked.hold_back();
            return Err(error);
        }
        Ok(tracked.send(load, &self.shared.frontend).await)
    }

    /// Takes a load that will not be sent again, and gives it back if it must be settled.
    pub fn finish(&self, tracked: &Tracked) -> Option<OpenLoad> {
        let (load, is_over) = tracked.outcome();
        if !is_over {
            return Some(load);
        }
        self.shared.journal.close(&load.label, false);
        None
    }

    /// The open loads of all the sink's processes, dead or alive.
    pub async fn open_loads(&self) -> Result<Vec<OpenLoad>> {
        self.shared.journal.open_loads().await
    }

    /// Tries until the load is visible or can no longer commit.
    ///
    /// Its sender would take a label that we have used up for its own success. So the load must be
    /// ours, or the caller must have proved, after `open_loads`, that the load's rows are the
    /// caller's to load now.
    pub async fn settle(&self, mut load: OpenLoad) -> Result<()> {
        if load.watch.is_none() {
            let (mut backoff, mut _retrying) = (Backoff::default(), None);
            while let Err(error) = self.shared.try_to_settle(&mut load).await {
                self.check()?;
                let cause = format!("an earlier load is yet to be settled: {error:#}");
                tracing::warn!(table = %load.name, "{cause}");
                _retrying = Some(Note::new(&load.name, Remark::Retrying(cause)));
                tokio::time::sleep(backoff.next_delay()).await;
            }
            self.shared.journal.close(&load.label, false);
        }
        if let Some(watch) = load.watch
            && self
                .shared
                .watched
                .lock()
                .expect("never poisoned")
                .insert(load.label.clone())
        {
            let shared = self.shared.clone();
            let watching = async move { shared.watch(load, watch).await };
            tokio::spawn(
                self.stop
                    .token()
                    .clone()
                    .run_until_cancelled_owned(watching),
            );
        }
        Ok(())
    }
}

impl Shared {
    fn label<'a>(&'a self, load: &'a OpenLoad) -> Label<'a> {
        Label {
            frontend: &self.frontend,
            table: &load.target,
            text: &load.label,
        }
    }

    /// Ends the load's transaction through a frontend, or else waits for its end through a backend.
    async fn end(&self, load: &mut OpenLoad) -> Result<Ending> {
        let out_of_reach = match self.label(load).end().await {
            Err(error) if error.is::<MasterOutOfReach>() => error,
            other => return other,
        };
        // The backend is asked by another request under the label, so the label proves nothing of
        // the first.
        load.requests += 1;
        self.journal.record(&Entry::Open(load.clone())).await?;
        self.label(load).use_up().await.context(out_of_reach)?;
        Ok(Ending::Unknown)
    }

    /// Leaves the load with a watch if it needs one.
    async fn try_to_settle(&self, load: &mut OpenLoad) -> Result<()> {
        let ending = self.end(load).await?;
        if !load.may_still_arrive(ending != Ending::Unknown, unix_millis()) {
            return Ok(());
        }
        // From here on, a label that Doris knows no longer proves that the load's own request has
        // arrived.
        load.requests += 1;
        self.journal.record(&Entry::Open(load.clone())).await?;
        let claim = self.label(load).claim().await?;
        failpoint!("after-claim");
        anyhow::ensure!(claim != Claim::Running, "its request has just arrived");
        if let Claim::Held(_) = claim {
            anyhow::ensure!(
                self.end(load).await? != Ending::Aborted,
                "its request has just been aborted"
            );
        }
        let mut watcher = Watcher::new(Watch::default(), Instant::now());
        watcher.see(claim, Instant::now());
        let watched = OpenLoad {
            watch: Some(watcher.watch),
            ..load.clone()
        };
        self.journal.record(&Entry::Open(watched.clone())).await?;
        *load = watched;
        Ok(())
    }

    /// Keeps the label in use for as long as the request can arrive. If it gets through, a snapshot
    /// follows.
    async fn watch(&self, mut load: OpenLoad, watch: Watch) {
        let mut watcher = Watcher::new(watch, Instant::now());
        loop {
            tokio::time::sleep(watcher.pause(Instant::now())).await;
            let is_last = !load.may_still_arrive(false, unix_millis());
            match self.look(&mut load, &mut watcher).await {
                Ok(()) if is_last => break,
                Ok(()) => {}
                Err(error) => {
                    tracing::debug!(table = %load.name, "label {} is not checked: {error:#}", load.label)
                }
            }
        }
        if watcher.watch.is_in_doubt {
            self.repair(
                &load,
                "Doris forgets labels too soon to rule out a late load",
            )
            .await;
        }
        self.journal.close(&load.label, true);
        self.watched
            .lock()
            .expect("never poisoned")
            .remove(&load.label);
    }

    async fn look(&self, load: &mut OpenLoad, watcher: &mut Watcher) -> Result<()> {
        let claim = self.label(load).claim().await?;
        let has_landed = match claim {
            Claim::Running => self.label(load).end().await? != Ending::Aborted,
            _ => watcher.see(claim, Instant::now()),
        };
        if has_landed && watcher.note_landing() {
            self.repair(
                load,
                "a late load got through after Doris had forgotten its label",
            )
            .await;
        }
        if load.watch != Some(watcher.watch) {
            load.watch = Some(watcher.watch);
            self.journal.record(&Entry::Open(load.clone())).await?;
        }
        Ok(())
    }

    async fn repair(&self, load: &OpenLoad, reason: &str) {
        tracing::warn!(table = %load.name, "{reason}, so a snapshot follows");
        self.sender
            .ask_for_repair(load.table, vec![load.name.clone()])
            .await;
    }
}
