//! Applies what a statement changes, whether the binlog or another producer has brought it.

use std::collections::BTreeSet;

use anyhow::Result;
use lockstep_ddl::{Change, Session, Statement, without_secrets};
use lockstep_table::TableName;
use lockstep_telemetry::metrics::CAPTURE_IGNORED;
use lockstep_wire::Cause;

use super::durable::Durable;
use super::stages::Stages;
use super::unlogged::{note_unlogged, refresh_written};
use crate::schema::statement::{Logged, doubt};
use crate::schema::{changes, engines, objects};
use crate::source::origin::Stamp;

/// Interprets the statement at the cursor, and must be called only once for it.
pub fn interpret(durable: &mut Durable<'_>, text: &str, session: &Session) -> Statement {
    let statement =
        durable
            .objects
            .interpret(text, session, durable.stream.cursor, &durable.catalog);
    if let Some(reliance) = durable.objects.take_broken() {
        tracing::warn!(
            "a trigger, view or routine that an earlier statement may have used is gone or changed"
        );
        let written = durable
            .catalog
            .names_in(reliance.into_databases().as_deref());
        refresh_written(durable, written);
    }
    statement
}

pub async fn apply(
    stages: &mut Stages<'_>,
    mut changes: Vec<Change>,
    logged: &Logged,
    stamp: Stamp,
) -> Result<()> {
    let durable = &mut stages.durable;
    if let Some((_, xa_buffer)) = &mut durable.stream.transaction.xa {
        // Only statement-format DML can be here, and it counts at the commit.
        xa_buffer.overflowed = true;
        let written = changes.into_iter().flat_map(|change| match change {
            Change::RowsChanged { name, .. } => vec![name],
            Change::AnyRowsChanged { databases } => durable.catalog.names_in(databases.as_deref()),
            _ => durable.catalog.names_where(|_, _| true),
        });
        durable.stream.transaction.tables.extend(written);
        return Ok(());
    }
    if !durable.stream.transaction.is_repeating() {
        // A temporary table's DROP is logged as DROP TEMPORARY TABLE.
        let may_be_temporary =
            logged.may_be_temporary && !matches!(changes[..], [Change::Dropped { .. }, ..]);
        let temporary = may_be_temporary
            .then_some("its statement may have meant a temporary table of the same name");
        if let Some(reason) = logged.doubt.or(temporary) {
            changes::suspect_renames(&mut durable.catalog, &changes);
            changes = doubt(changes, reason);
        }
        // A barrier needs the earlier rows committed, and with them the catalog as it was before.
        if !changes.iter().all(objects::is_about_rows) {
            durable.commit_rows()?;
        }
        if durable.upstream.is_some() {
            forget_bounds(&mut changes);
        }
        let is_busy = alters_busy_table(durable, &changes);
        let outcome = changes::apply(&mut durable.catalog, changes, is_busy);
        for name in &outcome.touched {
            stages.resolver.note_statement(name, durable.stream.cursor);
            durable.snapshots.note_statement(name);
            stages.codecs.forget(name);
        }
        for name in &outcome.written {
            durable
                .snapshots
                .note_event(name, || durable.stream.transaction.mark());
        }
        follow_engines(durable, &outcome.touched, &outcome.written);
        durable.planner().note_unlinked(&outcome.unlinked);
        stages.parking.release_dropped(&durable.catalog);
        if outcome.pending_changes.is_empty() {
            CAPTURE_IGNORED
                .with_label_values(&["no_captured_change"])
                .inc();
        } else {
            let text = without_secrets(&logged.text, &logged.session);
            stages
                .ddl()
                .publish_statement(outcome.pending_changes, stamp, &text)
                .await?;
        }
        if let Some(reason) = outcome.unclear {
            stages
                .definitions()
                .invalidate_all(Cause::Unresolved, &reason)
                .await?;
        }
    }
    stages.durable.stream.transaction.events += 1;
    Ok(())
}

/// Another producer sends NULL for an invalid date without a word, so a sink cannot tell which
/// partition such a row is in.
fn forget_bounds(changes: &mut [Change]) {
    for change in changes {
        if let Change::PartitionRemoved { rows, .. } = change {
            *rows = None;
        }
    }
}

/// Another producer's records can come late, so a table of theirs is never known to be at rest.
fn alters_busy_table(durable: &Durable<'_>, changes: &[Change]) -> bool {
    changes.iter().any(|change| {
        let Change::Altered { name, .. } = change else {
            return false;
        };
        durable.upstream.is_some() || durable.snapshots.is_busy_with(&durable.catalog, name)
    })
}

/// A statement may have changed the definitions of `touched`, and the rows of those and of
/// `written`.
fn follow_engines(durable: &mut Durable<'_>, touched: &[TableName], written: &[TableName]) {
    let mut stale: BTreeSet<_> = written
        .iter()
        .flat_map(|name| durable.engines.reached_by(name))
        .collect();
    for name in touched {
        stale.extend(durable.engines.note_statement(&durable.catalog, name));
    }
    note_unlogged(durable, stale, engines::REASON);
}
