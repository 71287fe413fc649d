//! Answers capture's questions about the rows that it has published. Nothing here changes Doris.
//!
//! Invariant: a reply is what the table would hold if the writers had loaded every committed row.
//! It comes from Doris, and from the records that the writers have yet to load. So every sink gives
//! the same reply, however far its writers are. A sink that may lack rows says so instead.

mod letters;
mod queries;
mod searcher;
mod sieve;
mod spellings;
mod subject;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use lockstep_kafka::Mailbox;
use lockstep_wire::{Question, Reply, TableId};
use tokio::task::{AbortHandle, JoinSet, block_in_place};

use self::searcher::Searcher;
use crate::sink::Sink;

pub async fn serve(sink: Arc<Sink>) -> Result<Infallible> {
    let mut mailbox =
        block_in_place(|| Mailbox::<Question>::open(&sink.cluster, Reply::KEY, Question::KEY))?;
    let searcher = Arc::new(Searcher::new(sink));
    let mut running = JoinSet::new();
    // Capture has one open question for each table, and repeats it until it hears a reply.
    let mut latest = HashMap::<TableId, (u64, AbortHandle)>::new();
    loop {
        tokio::select! {
            question = mailbox.receive() => {
                let question = question?;
                let (table, id) = (question.table.id, question.id);
                match latest.get(&table) {
                    Some((known, _)) if *known == id => continue,
                    Some((_, outdated)) => outdated.abort(),
                    None => {}
                }
                let task = running.spawn(searcher.clone().reply(question));
                latest.insert(table, (id, task));
            }
            Some(ended) = running.join_next() => {
                latest.retain(|_, (_, task)| !task.is_finished());
                match ended {
                    Ok(Some(reply)) => mailbox.send(&reply),
                    Err(error) if error.is_panic() => return Err(error.into()),
                    Ok(None) | Err(_) => {}
                }
            }
        }
    }
}
