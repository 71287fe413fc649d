//! The state of each table, as `status`, `wait` and the page tell it.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use lockstep_binlog_capture::CapturedTable;
use lockstep_control::{SinkTable, TableHistory, TableProgress};
use lockstep_ddl_applier::InDoris;
use lockstep_table::TableName;
use lockstep_wire::{Code, Problem, Remark, Report, SchemaVersion, Sequence, unix_millis};
use serde::Serialize;

use super::lag::{Lag, lags};
use super::losses::lost_records;
use super::{Paused, SERVICES, View};
use crate::output::time;

const UNTIL_RESUMED: &str = "until `lockstep resume`";

#[derive(Serialize)]
pub struct Status {
    pub sink: String,
    /// How many of each are running.
    pub services: BTreeMap<&'static str, usize>,
    pub capture_lag_seconds: Option<u64>,
    pub rows_published_per_second: u64,
    pub rows_loaded_per_second: u64,
    pub tables: Vec<TableStatus>,
}

#[derive(Serialize)]
pub struct TableStatus {
    pub table: String,
    pub state: State,
    /// What it waits for, or why it is stale or parked.
    pub detail: Option<String>,
    /// Set if it is parked.
    pub code: Option<Code>,
    /// How far a snapshot has come, by the rows that are in Doris.
    pub percent: Option<u64>,
    /// Unknown while capture is not running and nothing waits in Kafka.
    pub lag_seconds: Option<u64>,
    pub lag_rows: u64,
    pub latest_ddl: Option<Ddl>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Streaming,
    Snapshotting,
    Replaying,
    Waiting,
    Stale,
    Paused,
    Parked,
}

#[derive(Serialize)]
pub struct Ddl {
    pub at: String,
    pub statement: String,
    /// Absent until it is applied.
    outcome: Option<String>,
}

fn first_problem<'a>(remarks: &[&'a Remark]) -> Option<&'a Problem> {
    remarks.iter().find_map(|remark| match remark {
        Remark::Parked(problem) => Some(problem),
        _ => None,
    })
}

impl Status {
    pub fn of(view: &View, names: &[TableName]) -> Result<Self> {
        let [capture, _, writers] = SERVICES.map(|service| view.reports_of(service));
        let rate = |reports: &[&Report], of: fn(&Report) -> f64| {
            reports.iter().map(|report| of(report)).sum::<f64>().ceil() as u64
        };
        let mut status = Self {
            sink: view.sink.clone(),
            services: SERVICES
                .map(|service| (service, view.reports_of(service).len()))
                .into(),
            capture_lag_seconds: capture
                .first()
                .and_then(|report| report.capture_lag_seconds),
            rows_published_per_second: rate(&capture, |report| report.rows_published_per_second),
            rows_loaded_per_second: rate(&writers, |report| report.rows_loaded_per_second),
            tables: Vec::new(),
        };
        let entries = names
            .iter()
            .filter_map(|name| Some((name, view.checkpoint.table(name)?)));
        let paused = view.paused();
        let tables: Vec<_> = entries
            .map(|(name, entry)| Table::of(view, &paused, name, entry))
            .collect();
        let (lags, remarks) = (
            lags(view, tables.iter().flat_map(Table::topics))?,
            view.remarks(),
        );
        status.tables = tables
            .iter()
            .map(|table| table.status(&status, &lags, &remarks(table.name)))
            .collect();
        let wanted: std::collections::HashSet<_> = names.iter().collect();
        let lost = lost_records(view, |name| wanted.contains(name))?;
        for (table, shown) in tables.iter().zip(&mut status.tables) {
            if let Some(topic) = lost.get(table.name) {
                shown.state = State::Parked;
                shown.detail = Some(format!(
                    "topic {topic} has lost records; binlog-capture heals that, or says how"
                ));
            }
        }
        for name in names
            .iter()
            .filter(|name| paused.contains(name) && view.checkpoint.table(name).is_none())
        {
            status.tables.push(TableStatus::paused_and_gone(name));
        }
        Ok(status)
    }

    fn absent(&self, service: &'static str) -> Option<String> {
        (self.services[service] == 0).then(|| format!("for {service}, which is not running"))
    }
}

/// All that is known of one table.
struct Table<'a> {
    view: &'a View,
    paused: &'a Paused,
    name: &'a TableName,
    entry: &'a CapturedTable,
    history: Option<&'a TableHistory>,
    stored: Option<&'a SinkTable>,
}

impl<'a> Table<'a> {
    fn of(
        view: &'a View,
        paused: &'a Paused,
        name: &'a TableName,
        entry: &'a CapturedTable,
    ) -> Self {
        let id = entry.published.as_ref().map(|published| published.id);
        let (history, stored) = (
            id.and_then(|id| view.history.table(id)),
            id.and_then(|id| view.state.tables.get(&id)),
        );
        Self {
            view,
            paused,
            name,
            entry,
            history,
            stored,
        }
    }

    /// Rows can still wait in the topic of its former name.
    fn topics(&self) -> impl Iterator<Item = &'a String> + use<'a> {
        let latest = self
            .entry
            .published
            .as_ref()
            .map(|published| &published.topic);
        let former = self
            .stored
            .and_then(|stored| stored.writers.topic.as_ref())
            .filter(|&topic| Some(topic) != latest);
        latest.into_iter().chain(former)
    }

    /// When the oldest change that is not applied was published.
    fn unapplied(&self) -> Option<Sequence> {
        let applied = self.stored.map(|stored| stored.writers.version);
        self.history?.sequence_after(applied.unwrap_or_default())
    }

    fn status(
        &self,
        all: &Status,
        lags: &HashMap<String, Lag>,
        remarks: &[&Remark],
    ) -> TableStatus {
        let lags: Vec<_> = self
            .topics()
            .filter_map(|topic| lags.get(topic).copied())
            .collect();
        let lag_rows = lags.iter().map(|lag| lag.rows).sum();
        let percent = self.percent(lags.first().copied().unwrap_or_default(), remarks);
        let (state, detail) = self.state(all, lag_rows, percent.is_some(), remarks);

        let lacking = [
            self.unapplied(),
            self.entry.lacks_since(),
            self.view.checkpoint.stale_since(self.name),
        ];
        let oldest = lacking
            .into_iter()
            .flatten()
            .map(Sequence::unix_millis)
            .chain(lags.iter().filter_map(|lag| lag.oldest_millis));
        let waited = oldest
            .min()
            .map(|millis| unix_millis().saturating_sub(millis) / 1000);
        let lag_seconds = waited.max(all.capture_lag_seconds);
        TableStatus {
            table: self.name.to_string(),
            state,
            detail,
            code: first_problem(remarks)
                .filter(|_| state == State::Parked)
                .map(|problem| problem.code),
            percent,
            lag_seconds,
            lag_rows,
            latest_ddl: self.latest_ddl(),
        }
    }

    fn state(
        &self,
        all: &Status,
        lag_rows: u64,
        is_in_snapshot: bool,
        remarks: &[&Remark],
    ) -> (State, Option<String>) {
        let retrying = remarks.iter().find_map(|remark| {
            if let Remark::Retrying(cause) = remark {
                Some(cause)
            } else {
                None
            }
        });
        let is_replaying = self.stored.is_some_and(SinkTable::is_replaying);
        let [capture, applier, writer] = SERVICES.map(|service| all.absent(service));
        let absent = applier
            .filter(|_| self.unapplied().is_some() || is_replaying)
            .or(writer.filter(|_| lag_rows > 0))
            .or(capture);
        let statement = self.stored.and_then(|stored| {
            stored.plan.as_ref()?;
            InDoris::of(stored).ok()?.next_statement()
        });
        let paused_holder = self
            .paused
            .in_the_way_of(self.name)
            .filter(|_| self.unapplied().is_some());
        let waiting = |detail| (State::Waiting, Some(detail));
        if self.paused.contains(self.name) {
            (State::Paused, Some(UNTIL_RESUMED.into()))
        } else if let Some(other) = paused_holder {
            waiting(format!("for {other}, which had its name and is paused"))
        } else if let Some(problem) = first_problem(remarks) {
            (State::Parked, Some(problem.text.clone()))
        } else if let Some(cause) = retrying {
            waiting(format!("for Doris: {cause}"))
        } else if let Some(absent) = absent {
            waiting(absent)
        } else if let Some(statement) = statement {
            waiting(format!("for Doris to finish {statement:.200}"))
        } else if is_in_snapshot {
            (State::Snapshotting, None)
        } else if self.entry.published.is_none() {
            waiting("for its first snapshot to begin".into())
        } else if let Some(need) = &self.entry.need {
            (
                State::Stale,
                Some(format!("until its next snapshot: {need}")),
            )
        } else if self.unapplied().is_some() {
            waiting("for earlier rows and DDL, before its next change".into())
        } else if is_replaying {
            (State::Replaying, None)
        } else {
            (State::Streaming, None)
        }
    }

    /// `None` unless the sink is in a snapshot.
    fn percent(&self, lag: Lag, remarks: &[&Remark]) -> Option<u64> {
        let whole = self
            .stored
            .map_or(SchemaVersion(0), |stored| stored.whole_at.0);
        let snapshot = self
            .history?
            .snapshot()
            .filter(|snapshot| snapshot.version > whole)?;
        let estimate = remarks.iter().find_map(|remark| {
            if let Remark::Reading(rows) = remark {
                Some(*rows as i64)
            } else {
                None
            }
        });
        let total = snapshot.end.map_or_else(
            || (lag.end - snapshot.begin).max(estimate.unwrap_or(0)),
            |end| end - snapshot.begin,
        );
        Some(((lag.committed - snapshot.begin) * 100 / total.max(1)).clamp(0, 99) as u64)
    }

    fn latest_ddl(&self) -> Option<Ddl> {
        let (history, id) = (self.history?, self.entry.published.as_ref()?.id);
        let schema = history.latest_statement()?;
        let outcome = self
            .view
            .state
            .applied(id, schema.version)
            .map(|applied| applied.outcome.to_string());
        Some(Ddl {
            at: time(schema.sequence.unix_millis()),
            statement: schema.statement.as_deref()?.into(),
            outcome,
        })
    }
}

impl TableStatus {
    fn paused_and_gone(name: &TableName) -> Self {
        Self {
            table: name.to_string(),
            state: State::Paused,
            detail: Some(format!("{UNTIL_RESUMED}, and no longer captured")),
            code: None,
            percent: None,
            lag_seconds: None,
            lag_rows: 0,
            latest_ddl: None,
        }
    }

    /// Such as `snapshotting 40%`.
    pub fn label(&self) -> String {
        let percent = self
            .percent
            .filter(|_| self.state == State::Snapshotting)
            .map(|percent| format!(" {percent}%"));
        format!("{:?}{}", self.state, percent.unwrap_or_default()).to_lowercase()
    }

    pub fn summary(&self) -> String {
        match (&self.detail, self.state) {
            (Some(detail), State::Parked) => format!("parked: {detail}"),
            (Some(detail), _) => format!("{} {detail}", self.label()),
            (None, _) => self.label(),
        }
    }
}
