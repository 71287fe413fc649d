//! Takes the tables of one DDL record through their change: the barrier, the names, the steps and
//! the new version.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use lockstep_control::TableProgress;
use lockstep_wire::{Action, Barrier, Request, SchemaVersion};
use tokio::sync::OwnedMutexGuard;

use super::attempts::complete;
use super::losses::heal_compacted_rows;
use super::phases::Phase;
use super::transfer::{hand_over, regroup};
use crate::observe::names::is_in_a_ring;
use crate::sink::barriers::Rows;
use crate::sink::late_loads::settle_writers_loads;
use crate::sink::task::Task;
use crate::state::record::Stored;

const TELL_WRITERS_AFTER: Duration = Duration::from_secs(1);

/// Each phase plans from what is stored, so all can be repeated after a crash.
pub async fn apply(tasks: &[Task]) -> Result<()> {
    let pass = async |task: &Task| {
        pass_barrier(task).await?;
        let has_earlier_rows = !task.with(|stored| stored.has_watermark_above(task.sequence));
        task.has_earlier_rows
            .store(has_earlier_rows, Ordering::Relaxed);
        anyhow::Ok(())
    };
    try_join_all(tasks.iter().map(pass)).await?;
    // The tables of a record hand their places to each other, so none begins while one is paused.
    for task in tasks {
        task.until_resumed().await;
    }
    let mut turns = Vec::new();
    for task in tasks {
        turns.push(take_turn(task).await);
    }
    // If the writers' offsets were lost now, old rows would come again and meet a half-changed
    // table.
    for task in tasks {
        task.with(|stored| stored.writers.loaded_through = stored.writers.version);
    }
    // A lone table's first step saves it, but a swap also moves a table that has no step.
    if let [first, _, ..] = tasks {
        first
            .sink
            .store
            .save(tasks.iter().map(|task| task.change.table).collect())
            .await?;
    }
    regroup(tasks).await?;
    hand_over(tasks).await?;
    let (dropped, staying): (Vec<_>, Vec<_>) = tasks
        .iter()
        .partition(|task| task.change.action == Action::Drop);
    let wanted: Vec<_> = staying.iter().map(|task| task.name()).collect();
    let in_the_way = staying.iter().copied().filter(|task| {
        let live = task.with(|stored| stored.targets.live.as_ref().map(|live| live.name.clone()));
        let case = task.sink.case;
        let is_wanted =
            |live| wanted.iter().any(|it| case.is_same(it, live)) || is_in_a_ring(task, live);
        live.as_ref()
            .is_some_and(|live| !case.is_same(live, &task.name()) && is_wanted(live))
    });
    let in_the_way: Vec<_> = in_the_way.collect();
    let leaves_database = |task: &&Task| {
        let database = task.name().database;
        task.with(|stored| (stored.targets.target()).is_some_and(|it| it.name.database != database))
    };
    let leaving: Vec<_> = staying.iter().copied().filter(leaves_database).collect();
    for (phase, tasks) in [
        (Phase::Change, &dropped),
        (Phase::CopyColumnsLeft, &leaving),
        (Phase::StepAside, &in_the_way),
        (Phase::TakeName, &staying),
        (Phase::Adopt, &staying),
        (Phase::CopyColumns, &staying),
        (Phase::Change, &staying),
    ] {
        try_join_all(tasks.iter().map(|task| complete(task, phase))).await?;
    }
    Ok(())
}

async fn pass_barrier(task: &Task) -> Result<()> {
    let Some(barrier) = &task.change.barrier else {
        return Ok(());
    };
    let rows = await_rows(task, barrier).await?;
    // A barrier has no offsets if capture could no longer use the topic.
    if rows == Rows::Lost || barrier.offsets.is_empty() {
        settle_writers_loads(&task.sink, task.change.table).await?;
    }
    if rows == Rows::Lost && !task.is_superseded() {
        tracing::warn!(table = %task.change.name, "topic {} has lost rows that were still to load, so a snapshot follows", barrier.topic);
        task.sink
            .sender
            .request(&Request::RowsLost {
                topic: barrier.topic.clone(),
            })
            .await?;
    } else if !task.is_superseded() {
        heal_compacted_rows(&task.sink, &task.change, task.sequence).await?;
    }
    Ok(())
}

/// Tells the writers of the changes that wait, once the wait is so long that a refused row may be
/// its cause.
async fn await_rows(task: &Task, barrier: &Barrier) -> Result<Rows> {
    let mut reached = pin!(task.sink.barriers.wait(barrier));
    let mut told = SchemaVersion::default();
    loop {
        if let Ok(rows) = tokio::time::timeout(TELL_WRITERS_AFTER, &mut reached).await {
            return rows;
        }
        let latest_version = task.with(|stored| {
            // A record that cannot be read has only its offset to place it, and a later watermark
            // may be on another topic.
            let is_elsewhere = stored
                .writers
                .watermark_offsets
                .as_ref()
                .is_none_or(|watermark| watermark.topic != barrier.topic);
            let watermark = stored.writers.watermark;
            if is_elsewhere && watermark >= task.sequence && watermark > stored.since {
                stored.writers.watermark_offsets = Some(barrier.clone());
            }
            stored.writers.latest_version
        });
        if latest_version > told {
            task.sink.store.save(vec![task.change.table]).await?;
            told = latest_version;
        }
    }
}

/// A policy could keep a row that a replay has brought back and has yet to delete, and under a new
/// key that delete would miss. So in those cases the replay ends first.
async fn take_turn(task: &Task) -> OwnedMutexGuard<()> {
    let key = task.change.definition.key_ids();
    let awaits_replay = |stored: &mut Stored| {
        let has_other_key = stored.targets.target().is_some_and(|target| {
            let own = target.layout.identity().filter(|it| !it.is_own());
            !own.map(|it| it.id).eq(key.iter().copied())
        });
        stored.is_replaying()
            && (task.may_keep || has_other_key && !task.change.action.supersedes())
    };
    loop {
        let turn = task.sink.turns.take(task.change.table).await;
        if !task.with(awaits_replay) {
            return turn;
        }
        drop(turn);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
