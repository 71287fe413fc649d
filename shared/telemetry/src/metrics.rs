//! Every metric. `docs/monitoring.md` lists them from here; a test keeps the two equal.

use std::sync::LazyLock;

use prometheus::{HistogramVec, IntCounterVec, IntGaugeVec, histogram_opts, opts};
pub use prometheus::{IntCounter, IntGauge};

/// The label values of a metric that has none.
pub const ONLY: &[&str] = &[];

/// The sum of a counter's series.
pub fn total(counter: &IntCounterVec) -> f64 {
    let families = prometheus::core::Collector::collect(counter);
    families
        .iter()
        .flat_map(|family| family.get_metric())
        .map(|series| series.get_counter().get_value())
        .sum()
}

macro_rules! metrics {
    ($(#[doc = $help:literal] $id:ident: $kind:ident($options:ident) = $name:ident [$($label:ident),*];)*) => {
        $(
            #[doc = $help]
            pub static $id: LazyLock<$kind> = LazyLock::new(|| {
                let options = $options!(stringify!($name), $help.trim());
                let metric = $kind::new(options, &[$(stringify!($label)),*]).expect("names are legal");
                prometheus::register(Box::new(metric.clone())).expect("names are distinct");
                metric
            });
        )*
        /// Name, labels and help of each metric.
        pub const REFERENCE: &[(&str, &[&str], &str)] = &[$((stringify!($name), &[$(stringify!($label)),*], $help)),*];
    };
}

metrics! {
    /// Always 1.
    BUILD_INFO: IntGaugeVec(opts) = lockstep_build_info [version];
    /// Times that a service started over after a failure.
    RESTARTS: IntCounterVec(opts) = lockstep_service_restarts_total [service];
    /// 1 while the table is parked. The log names the cause and the fix.
    TABLE_PARKED: IntGaugeVec(opts) = lockstep_table_parked [table, service];
    /// 1 while `lockstep pause` holds the table.
    TABLE_PAUSED: IntGaugeVec(opts) = lockstep_table_paused [table];
    /// How far Doris is behind MySQL. From the applier's process.
    TABLE_LAG_TIME: IntGaugeVec(opts) = lockstep_table_lag_seconds [table];
    /// Rows in Kafka that the writers have yet to load. From the applier's process.
    TABLE_LAG_ROWS: IntGaugeVec(opts) = lockstep_table_lag_rows [table];
    /// `kafka.retention`. Rows that wait for longer cost a snapshot. From the applier's process.
    KAFKA_RETENTION: IntGaugeVec(opts) = lockstep_kafka_retention_seconds [];
    /// Rows sent to the dead-letter topic.
    DEAD_LETTERS: IntCounterVec(opts) = lockstep_dead_letters_total [table, service];
    /// Rows published, by Debezium's `op`: r (snapshot), c, u or d.
    CAPTURE_ROWS: IntCounterVec(opts) = lockstep_capture_rows_total [table, op];
    /// Statements that change no captured table.
    CAPTURE_IGNORED: IntCounterVec(opts) = lockstep_capture_statements_ignored_total [kind];
    /// Snapshots begun.
    CAPTURE_SNAPSHOTS: IntCounterVec(opts) = lockstep_capture_snapshots_total [table, cause];
    /// Tables that await a snapshot or are in one, or some of whose rows are being read or looked up.
    CAPTURE_SNAPSHOTS_PENDING: IntGaugeVec(opts) = lockstep_capture_snapshots_pending [];
    /// The number in the name of the binlog file at the checkpoint.
    CAPTURE_FILE: IntGaugeVec(opts) = lockstep_capture_binlog_file_number [];
    /// The checkpoint's position in that file.
    CAPTURE_POSITION: IntGaugeVec(opts) = lockstep_capture_binlog_position_bytes [];
    /// The time up to which MySQL's changes are in Kafka. Its age is capture's lag.
    CAPTURE_SOURCE_TIME: IntGaugeVec(opts) = lockstep_capture_source_timestamp_seconds [];
    /// How long MySQL keeps its binlog. Absent if for ever, or unknown.
    CAPTURE_BINLOG_RETENTION: IntGaugeVec(opts) = lockstep_capture_binlog_retention_seconds [];
    /// Records on the DDL topic.
    CAPTURE_DDL_RECORDS: IntGaugeVec(opts) = lockstep_capture_ddl_records [];
    /// Records of the DDL topic that are applied.
    APPLIER_DDL_RECORDS: IntGaugeVec(opts) = lockstep_applier_ddl_records [];
    /// Changes applied, by outcome: nothing, create, alter, copy, delete, truncate, drop, keep, adopt, fill, refresh, rebuild or superseded.
    APPLIER_CHANGES: IntCounterVec(opts) = lockstep_applier_changes_total [table, outcome];
    /// Rows that replays have loaded again.
    APPLIER_REPLAYED: IntCounterVec(opts) = lockstep_applier_rows_replayed_total [table];
    /// Rows that Doris shows as loaded.
    WRITER_ROWS: IntCounterVec(opts) = lockstep_writer_rows_loaded_total [table];
    /// Stream Load attempts that failed.
    WRITER_FAILURES: IntCounterVec(opts) = lockstep_writer_load_failures_total [table];
    /// Time from a batch's first attempt until Doris shows it.
    WRITER_LOAD_TIME: HistogramVec(histogram_opts) = lockstep_writer_load_duration_seconds [];
}
